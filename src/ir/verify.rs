//! Checking what a builder takes on trust: that the ops with subgraphs fit their operands.

use petgraph::graph::Edge;

use super::{Form, Graph, Nested};
use crate::base::{DType, TensorType};

impl Graph {
    /// Panics, naming `maker`, if the graph is ill-formed. Primitives were checked as they were added.
    pub fn verify(&self, maker: &str) {
        let runs_forward = |edge: &Edge<()>| edge.source() < edge.target();
        assert!(self.parts().dag.raw_edges().iter().all(runs_forward), "{maker} used a value before making it");
        for node in self.nodes() {
            let Some(op) = node.op.nested() else { continue };
            assert!(
                op.fits(&self.types(&node.args)),
                "{maker} made a {} that does not fit its operands:\n{self}",
                op.form.name()
            );
            op.bodies.iter().for_each(|body| body.verify(maker));
        }
    }
}

impl Nested {
    fn fits(&self, args: &[TensorType]) -> bool {
        let same =
            |a: &[TensorType], b: &[TensorType]| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.matches(b));
        let all_take = |args: &[TensorType]| self.bodies.iter().all(|body| same(&body.input_types(), args));
        let inputs = self.body().input_types();
        let outputs = self.body().output_types();
        let predicate = [TensorType::new(DType::Bool, &[])];
        match self.form {
            Form::Call | Form::Checkpoint | Form::Native { .. } => all_take(args),
            Form::Cond => {
                same(&args[..1], &predicate) && all_take(&args[1..]) && same(&outputs, &self.bodies[1].output_types())
            }
            Form::While { carries } => {
                all_take(args) && same(&outputs, &predicate) && same(&self.bodies[1].output_types(), &args[..carries])
            }
            Form::Scan(scan) => {
                let mut expected = inputs;
                expected[scan.carries..scan.constants()].iter_mut().for_each(|entry| *entry = scan.stacked(entry));
                same(&expected, args) && same(&outputs[..scan.carries], &args[..scan.carries])
            }
            Form::CustomVjp { outputs: ys, inputs: xs, .. } => {
                same(&inputs, &[&args[ys + xs..], &args[..ys]].concat()) && same(&outputs, &args[ys..ys + xs])
            }
            Form::CustomJvp { outputs: ys, inputs: xs } => {
                same(&inputs, &[args, &args[ys..ys + xs]].concat()) && same(&outputs, &args[..ys])
            }
            Form::LinearSolve { unknowns } => {
                all_take(args) && self.bodies.iter().all(|body| same(&body.output_types(), &args[..unknowns]))
            }
            Form::TapedWhile { .. } => same(&outputs, &args[..outputs.len()]),
            Form::Pullback { known, .. } => same(&inputs[..known], &args[..known]) && same(&outputs, &args[known..]),
        }
    }
}
