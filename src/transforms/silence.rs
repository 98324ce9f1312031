//! Checks that are silent for an element which only goes through the motions.

use crate::base::{DType, Result, Scalar, TensorType};
use crate::ir::{Form, Graph, Nested, Stage, refs, replay};
use crate::ops::{Check, Val};

/// `graph` with a last input, one bool. Where that is false, none of its checks fails, and their results are of no use.
pub(crate) fn checked_only_if(graph: &Graph) -> Result<Graph> {
    let types = graph.input_types().into_iter().chain([TensorType::new(DType::Bool, &[])]);
    let widened = Graph::build(types, |builder, inputs| replay(graph, builder, inputs.to_vec()))?;
    // A copy numbers its inputs as the original does.
    let counts = widened.inputs()[graph.inputs().len()];
    widened.rewrite(|builder, node, args| {
        if let Some(check) = node.op.downcast::<Check>() {
            let operand = builder.compute(&[&counts, &args[0]], node.at, |to, x| {
                let shape = x[1].shape();
                let nearest_to_zero = 0.max(*check.allowed.start()).min(*check.allowed.end());
                let harmless = Val::scalar(to, Scalar::Int(nearest_to_zero), x[1].dtype());
                x[0].broadcast(&shape, &[]).select(x[1], harmless.broadcast(&shape, &[]))
            });
            return Ok(Some(builder.primitive(check, &[&operand], node.at)?.into_vec()));
        }
        // A rule for derivatives does not run here.
        let is_rule = |op: &Nested| matches!(op.form, Form::CustomVjp { .. } | Form::CustomJvp { .. });
        let runs_checks = |op: &&Nested| node.op.has_checks() && !is_rule(op);
        let Some(op) = node.op.nested().filter(runs_checks) else { return Ok(None) };
        let op = op.form.with(op.bodies.iter().map(checked_only_if).collect::<Result<Vec<_>>>()?);
        Ok(Some(builder.nested(&op, &refs(&[args, &[counts]].concat()), node.at)?.into_vec()))
    })
}
