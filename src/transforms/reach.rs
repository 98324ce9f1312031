//! Which operands and results of an op with subgraphs have a tangent, or a batch axis.

use crate::ir::{Form, Graph, Nested, Node};
use crate::ops::{Id, StopGradient};

/// What spreads from operands to results.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Tangent,
    Batch,
}

impl Mark {
    /// The outputs of `graph` that the marked inputs may reach.
    pub fn outputs(self, graph: &Graph, inputs: &[bool]) -> Vec<bool> {
        let passes = |node: &Node, result: Id| {
            self == Self::Batch || (graph.ty(result).dtype.is_inexact() && node.op.downcast::<StopGradient>().is_none())
        };
        let reached = graph.reached(inputs, passes);
        graph.outputs().iter().map(|output| reached[output.index()]).collect()
    }

    /// The marks of `op`'s operands and results. A loop's carry is marked at both ends if any step marks it.
    pub fn through(self, op: &Nested, mut args: Vec<bool>) -> (Vec<bool>, Vec<bool>) {
        let (body, carries) = match op.form {
            Form::Cond => {
                let [first, second] = [0, 1].map(|branch| self.outputs(&op.bodies[branch], &args[1..]));
                return (args, first.iter().zip(second).map(|(first, second)| first | second).collect());
            }
            Form::While { carries } => (&op.bodies[1], carries),
            Form::Scan(scan) => (op.body(), scan.carries),
            _ => (op.body(), 0),
        };
        loop {
            let mut results = self.outputs(body, &args);
            results.iter_mut().zip(&args[..carries]).for_each(|(result, arg)| *result |= arg);
            if results[..carries] == args[..carries] {
                return (args, results);
            }
            args[..carries].copy_from_slice(&results[..carries]);
        }
    }
}
