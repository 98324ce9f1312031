//! Finding and copying parts of a graph.

use super::{Builder, Graph, Node};
use crate::ops::{Class, Id};

impl Graph {
    /// The graph that computes `outputs` from `inputs`, which may be any values that they depend on, and nothing else.
    pub fn extract(&self, inputs: &[Id], outputs: &[Id]) -> Self {
        self.copy(inputs, outputs, false)
    }

    /// As `extract`, but every op with an effect or a check is kept too.
    pub fn extract_with_effects(&self, inputs: &[Id], outputs: &[Id]) -> Self {
        self.copy(inputs, outputs, true)
    }

    /// Without the ops that no output, effect or check needs.
    pub fn pruned(&self) -> Self {
        self.extract_with_effects(self.inputs(), self.outputs())
    }

    /// For each value, whether `outputs`, or effects and checks if those count, need it. The search stops at `given` values.
    pub fn needed(&self, given: &[Id], outputs: &[Id], effects: bool) -> Vec<bool> {
        let given = self.marks(given);
        let mut needed = self.marks(outputs);
        for node in self.nodes().rev() {
            if runs(node, &given, &needed, effects) {
                node.args.iter().for_each(|arg| needed[arg.index()] = true);
            }
        }
        needed
    }

    /// For each value, whether it depends on a `marked` input through nodes that `passes` it on to that value.
    pub fn reached(&self, marked: &[bool], passes: impl Fn(&Node, Id) -> bool) -> Vec<bool> {
        let mut reached = vec![false; self.value_count()];
        self.inputs().iter().zip(marked).for_each(|(input, &marked)| reached[input.index()] = marked);
        for node in self.nodes() {
            if node.args.iter().any(|arg| reached[arg.index()]) {
                node.results().for_each(|result| reached[result.index()] = passes(node, result));
            }
        }
        reached
    }

    /// For each value, whether it may differ between the steps of a loop whose inputs from `constants` on never change.
    pub fn varying(&self, constants: usize) -> Vec<bool> {
        let mut varying = self.marks(&self.inputs()[..constants]);
        for node in self.nodes() {
            let varies = node.op.class() == Class::Effect || node.args.iter().any(|arg| varying[arg.index()]);
            node.results().for_each(|result| varying[result.index()] = varies);
        }
        varying
    }

    /// For each value, whether it is one of `values`.
    pub fn marks(&self, values: &[Id]) -> Vec<bool> {
        let mut marks = vec![false; self.value_count()];
        values.iter().for_each(|value| marks[value.index()] = true);
        marks
    }

    fn copy(&self, inputs: &[Id], outputs: &[Id], effects: bool) -> Self {
        let given = self.marks(inputs);
        let needed = self.needed(inputs, outputs, effects);
        let is_whole = || self.nodes().all(|node| runs(node, &given, &needed, effects));
        let has_inputs_first = || inputs.iter().zip(0..).all(|(input, position)| input.0 == position);
        if inputs == self.inputs() && outputs == self.outputs() && has_inputs_first() && is_whole() {
            return self.detached();
        }
        let builder = if effects { Builder::sized_for(self) } else { Builder::default() };
        let mut copies = vec![None; self.value_count()];
        for &input in inputs {
            let copy = builder.input(self.ty(input).clone());
            copies[input.index()].get_or_insert(copy);
        }
        let copy_of = |copies: &[Option<Id>], value: &Id| copies[value.index()].expect("the inputs are enough");
        for node in self.nodes().filter(|node| runs(node, &given, &needed, effects)) {
            let args = node.args.iter().map(|arg| copy_of(&copies, arg)).collect();
            let results = builder.push_copy(self, node, args).expect("the op was accepted before");
            for (result, copy) in node.results().zip(results) {
                copies[result.index()].get_or_insert(copy);
            }
        }
        builder.finish(outputs.iter().map(|output| copy_of(&copies, output)).collect::<Vec<_>>())
    }
}

fn runs(node: &Node, given: &[bool], needed: &[bool], effects: bool) -> bool {
    node.results().any(|result| needed[result.index()] && !given[result.index()])
        || (effects && (node.op.class() == Class::Effect || node.op.has_checks()))
}
