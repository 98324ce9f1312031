//! Finding the layers that exporters spell as small ops, where the compiler would not.
//!
//! It fuses GELU and RMS norms as they are spelled, and finds plain attention itself. A match replaces only its last node, so
//! any other user of a step still has it.

use std::collections::{BTreeMap, HashMap};

use tracewright::{DType, Tensor};

use crate::graph::{Attribute, Graph, Node};
use crate::ops::{GUARDED_ATTENTION, Op, STANDARDIZE};

pub(super) fn patterns(graph: &mut Graph) {
    let sources = graph.nodes.iter().filter_map(|node| Some((node.outputs.first()?.as_str(), node))).collect();
    let finder = Finder { graph, sources };
    let fused = |(position, node)| Some((position, finder.layer_norm(node).or_else(|| finder.attention(node))?));
    for (position, node) in Vec::from_iter(graph.nodes.iter().enumerate().filter_map(fused)) {
        graph.nodes[position] = node;
    }
}

struct Finder<'a> {
    graph: &'a Graph,
    /// By its first output.
    sources: HashMap<&'a str, &'a Node>,
}

impl<'a> Finder<'a> {
    /// `(x - mean) / sqrt(mean((x - mean)²) + epsilon)`
    fn layer_norm(&self, last: &'a Node) -> Option<Node> {
        let [centred, deviation] = operands(last, "Div")?;
        let [x, mean] = self.made_by(centred, "Sub")?;
        let [shifted] = self.made_by(deviation, "Sqrt")?;
        let [first, second] = self.made_by(shifted, "Add")?;
        let (variance, epsilon) =
            [(first, second), (second, first)].into_iter().find_map(|(a, b)| Some((a, self.number(b)?)))?;
        let (of_mean, axes) = self.mean(mean)?;
        let (squares, variance_axes) = self.mean(variance)?;
        let is_power = self
            .made_by(squares, "Pow")
            .is_some_and(|[base, power]| base == centred && self.number(power) == Some(2.0));
        let is_square = is_power || self.made_by(squares, "Mul") == Some([centred; 2]);
        let attributes =
            [("epsilon".into(), Attribute::Floats(vec![epsilon])), ("axes".into(), Attribute::Ints(axes.clone()))];
        (is_square && of_mean == x && axes == variance_axes && epsilon >= 0.0)
            .then(|| instead_of(last, &STANDARDIZE, &[x], attributes.into()))
    }

    /// `softmax(q kᵀ + mask) v`, with zeros for the NaN of a query that sees no key, as PyTorch exports its own attention.
    fn attention(&self, last: &'a Node) -> Option<Node> {
        let [weights, v] = operands(last, "MatMul")?;
        let [is_nan, zero, softmax] = self.made_by(weights, "Where")?;
        let [scores] = self.made_by(softmax, "Softmax")?;
        let is_guard = self.made_by(is_nan, "IsNaN") == Some([softmax]) && self.number(zero) == Some(0.0);
        let is_over_keys = self.sources[softmax].int("axis", if last.opset < 13 { 1 } else { -1 }) == -1;
        let [product, mask] = self.made_by(scores, "Add")?;
        let [q, turned_k] = self.made_by(product, "MatMul")?;
        (is_guard && is_over_keys)
            .then(|| instead_of(last, &GUARDED_ATTENTION, &[q, turned_k, v, mask], BTreeMap::new()))
    }

    fn made_by<const N: usize>(&self, value: &str, op: &str) -> Option<[&'a str; N]> {
        operands(self.sources.get(value)?, op)
    }

    /// The operand and the axes of a mean that keeps them.
    fn mean(&self, value: &str) -> Option<(&'a str, Vec<i64>)> {
        let node =
            self.sources.get(value).filter(|node| node.op.name == "ReduceMean" && node.flag("keepdims", true))?;
        let given = || self.constant(node.inputs.get(1)?)?.to_vec().ok();
        let axes = node.ints("axes").map(Vec::from).or_else(given).filter(|axes| !axes.is_empty())?;
        Some((&node.inputs[0], axes))
    }

    fn constant(&self, value: &str) -> Option<&'a Tensor> {
        match self.sources.get(value).filter(|node| node.op.name == "Constant") {
            Some(node) => {
                if let Attribute::Tensor(tensor) = node.attributes.get("value")? {
                    Some(tensor)
                } else {
                    None
                }
            }
            None => self.graph.constants.get(value),
        }
    }

    /// A constant that does not change the shape of what it meets.
    fn number(&self, value: &str) -> Option<f32> {
        self.constant(value).filter(|tensor| tensor.rank() <= 1 && tensor.size() == 1)?.cast(DType::F32).item().ok()
    }
}

fn operands<'a, const N: usize>(node: &'a Node, op: &str) -> Option<[&'a str; N]> {
    let inputs: &[String; N] = node.inputs[..].try_into().ok().filter(|_| node.op.name == op)?;
    Some(inputs.each_ref().map(String::as_str))
}

fn instead_of(last: &Node, op: &'static Op, inputs: &[&str], attributes: BTreeMap<String, Attribute>) -> Node {
    let inputs = inputs.iter().map(|&name| name.into()).collect();
    Node { op, opset: last.opset, name: last.name.clone(), inputs, outputs: last.outputs.clone(), attributes }
}
