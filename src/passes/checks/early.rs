//! Checks that are made on the host before a program starts.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::base::{Array, Placement, Result};
use crate::ir::{Graph, Interpreter, Node, replay};
use crate::ops::{Check, Class, DynamicSlice, Gather, Id};

/// The most ops that are run ahead of a program for one check. The program repeats those that it needs.
const MOST_OPS: usize = 32;

#[derive(Default)]
pub(crate) struct EarlyChecks {
    /// Those of the input at a position. They are the usual ones, and need no interpreter.
    of_inputs: Vec<(usize, Check)>,
    /// The others, with the positions of the inputs that they take.
    computed: Option<(Graph, Vec<usize>)>,
}

impl EarlyChecks {
    pub(super) fn of(graph: &Graph, checks: &[&Node]) -> Self {
        let mut of_inputs = Vec::new();
        let mut others = Vec::new();
        for node in checks {
            match graph.inputs().iter().position(|&input| input == node.args[0]).zip(node.op.downcast::<Check>()) {
                Some((position, check)) => of_inputs.push((position, check.clone())),
                None => others.push(node.result()),
            }
        }
        let needed = graph.needed(&[], &others, false);
        let (positions, inputs): (Vec<usize>, Vec<Id>) =
            graph.inputs().iter().enumerate().filter(|(_, input)| needed[input.index()]).unzip();
        Self { of_inputs, computed: (!others.is_empty()).then(|| (graph.extract(&inputs, &others), positions)) }
    }

    /// `read` gives the program's input at a position.
    #[inline]
    pub fn run(&self, read: impl Fn(usize) -> Result<Array>) -> Result<()> {
        self.of_inputs.iter().try_for_each(|(position, check)| check.verify(&read(*position)?))?;
        let Some((graph, positions)) = &self.computed else { return Ok(()) };
        let arrays = positions.iter().map(|&position| read(position)).collect::<Result<SmallVec<[Array; 4]>>>()?;
        replay(graph, &Interpreter::default(), arrays).map(drop)
    }
}

/// The bytes that are read and written to give `check` its operand on the host, if a few light ops do that.
pub(super) fn bytes_behind(graph: &Graph, check: &Node) -> Option<usize> {
    let mut unvisited = check.args.to_vec();
    let mut seen = FxHashSet::default();
    let mut ops = 0;
    let mut bytes = 0usize;
    while let Some(value) = unvisited.pop() {
        if !seen.insert(value) {
            continue;
        }
        let ty = graph.ty(value);
        let Some(node) = graph.producer(value) else {
            bytes = bytes.saturating_add(if ty.placement == Placement::Host { 0 } else { ty.bytes() });
            continue;
        };
        let picks = node.op.downcast::<Gather>().is_some() || node.op.downcast::<DynamicSlice>().is_some();
        let read = node.args.iter().skip(picks.into()).map(|&arg| graph.ty(arg).bytes());
        match node.op.class() {
            Class::View => {}
            Class::Source => bytes = bytes.saturating_add(ty.bytes()),
            Class::Effect => return None,
            Class::Opaque if node.op.nested().is_some() || ty.dtype.is_inexact() => return None,
            Class::Elementwise | Class::Reduction | Class::Opaque => {
                bytes = read.fold(bytes.saturating_add(ty.bytes()), usize::saturating_add);
                ops += 1;
            }
        }
        if ops > MOST_OPS {
            return None;
        }
        unvisited.extend(&node.args);
    }
    Some(bytes)
}
