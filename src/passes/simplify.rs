//! One sweep that inlines calls, merges equal ops, and applies the local rules as each op is copied.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::{algebra, attention, complex, indexing, layout};
use crate::base::{Array, Location, OrRaise, Result, TensorType};
use crate::ir::{Builder, Form, Graph, Nested, Node, Op, Stage};
use crate::ops::{Broadcast, Class, Constant, Emit, Id, Ids, Primitive, Val, Vals};

pub(super) fn run(graph: &Graph) -> Result<Graph> {
    Simplifier::new(true).rebuild(graph)
}

/// Only inlines calls.
pub(super) fn inline(graph: &Graph) -> Result<Graph> {
    if graph.nodes().all(|node| node.op.nested().is_none()) {
        return Ok(graph.pruned());
    }
    Simplifier::new(false).rebuild(graph)
}

/// Builds the new graph. The ops that rules emit are simplified in turn.
pub(super) struct Simplifier {
    rewrites: bool,
    builder: Builder,
    made: RefCell<FxHashMap<(Op, Ids), Ids>>,
    /// How often the old graph used what each value stands for.
    uses: RefCell<FxHashMap<Id, u32>>,
    at: Cell<Location>,
}

impl Simplifier {
    fn new(rewrites: bool) -> Self {
        let (builder, made, uses) = Default::default();
        Self { rewrites, builder, made, uses, at: Cell::new(std::panic::Location::caller()) }
    }

    /// The op that made `value` and its operands, if that was a `T`.
    pub fn made_by<T: Primitive + Clone>(&self, value: Val) -> Option<(T, Vals<'_>)> {
        self.builder.producer(value.id, |node| Some((node.op.downcast::<T>()?.clone(), self.operands(node))))
    }

    /// The elementwise op that made `value` and its operands, if nothing else uses `value`.
    pub fn lone_map(&self, value: Val) -> Option<(Arc<dyn Primitive>, Vals<'_>)> {
        self.builder.producer(value.id, |node| match &node.op {
            Op::Primitive(op) if op.class() == Class::Elementwise && self.has_one_use(value) => {
                Some((op.clone(), self.operands(node)))
            }
            _ => None,
        })
    }

    fn operands(&self, node: &Node) -> Vals<'_> {
        node.args.iter().map(|&arg| Val::new(self, arg)).collect()
    }

    pub fn constant(&self, value: Val) -> Option<Array> {
        self.made_by::<Constant>(value).map(|(constant, _)| constant.0)
    }

    /// The scalar that `value` repeats, or is.
    pub fn splat<'e>(&'e self, value: Val<'e>) -> Option<Val<'e>> {
        Some(self.made_by::<Broadcast>(value).map_or(value, |(_, args)| args[0])).filter(|scalar| scalar.rank() == 0)
    }

    /// The number that `value` is full of, if that is known.
    pub fn number(&self, value: Val) -> Option<f64> {
        self.constant(self.splat(Val::new(self, value.id))?).map(|scalar| scalar.get(0).to_f64())
    }

    /// Whether rewriting its one use leaves `value` unused.
    pub fn has_one_use(&self, value: Val) -> bool {
        self.uses.borrow().get(&value.id).is_none_or(|&uses| uses <= 1)
    }

    fn rebuild(mut self, graph: &Graph) -> Result<Graph> {
        self.builder = Builder::sized_for(graph);
        self.made.get_mut().reserve(graph.nodes().len());
        self.uses.get_mut().reserve(graph.value_count());
        let outputs = self.copy(graph, &self.builder.inputs(graph.input_types()))?;
        Ok(self.builder.finish(outputs).pruned())
    }

    fn copy(&self, graph: &Graph, args: &[Id]) -> Result<Vec<Id>> {
        let (uses, mut copies) = (graph.use_counts(), vec![Id(0); graph.value_count()]);
        graph.inputs().iter().zip(args).for_each(|(input, &arg)| copies[input.index()] = arg);
        for node in graph.nodes() {
            let args: Ids = node.args.iter().map(|arg| copies[arg.index()]).collect();
            self.at.set(node.at);
            let results = match &node.op {
                Op::Primitive(op) => self.rewrite(&**op, &args).map_or_else(|| self.push(node.op.clone(), args), Ok)?,
                Op::Nested(op) => self.nested(op, &args)?,
            };
            for (result, copy) in node.results().zip(results) {
                copies[result.index()] = copy;
                *self.uses.borrow_mut().entry(copy).or_default() += uses[result.index()];
            }
        }
        Ok(graph.outputs().iter().map(|output| copies[output.index()]).collect())
    }

    fn rewrite(&self, op: &dyn Primitive, args: &[Id]) -> Option<Ids> {
        if !self.rewrites || args.is_empty() {
            return None;
        }
        let args: Vals = args.iter().map(|&arg| Val::new(self, arg)).collect();
        if let Some(results) = attention::rewrite(self, op, &args) {
            return Some(results.iter().map(|result| result.id).collect());
        }
        let result = [algebra::rewrite, layout::rewrite, indexing::rewrite, complex::cancel]
            .iter()
            .find_map(|rule| rule(self, op, &args))?;
        Some([result.id].into_iter().collect())
    }

    fn push(&self, op: Op, args: Ids) -> Result<Ids> {
        let (mergeable, key) = (self.rewrites && op.class() != Class::Effect, (op, args));
        if let Some(results) = self.made.borrow().get(&key) {
            return Ok(results.clone());
        }
        let results: Ids = self.builder.push(key.0.clone(), key.1.clone(), self.at.get())?.into_iter().collect();
        if mergeable {
            self.made.borrow_mut().insert(key, results.clone());
        }
        Ok(results)
    }

    fn nested(&self, op: &Nested, args: &[Id]) -> Result<Ids> {
        let (skipped, own) = match op.form {
            Form::Call | Form::Checkpoint | Form::LinearSolve { .. } | Form::Native { .. } => {
                return self.copy(op.body(), args).map(Ids::from);
            }
            Form::CustomVjp { outputs, .. } | Form::CustomJvp { outputs, .. } => return Ok(args[..outputs].into()),
            Form::Cond => match self.number(Val::new(self, args[0])).filter(|_| self.rewrites) {
                Some(predicate) => {
                    return self.copy(&op.bodies[usize::from(predicate == 0.0)], &args[1..]).map(Ids::from);
                }
                None => (1, 0),
            },
            Form::While { carries } => (0, carries),
            Form::Scan(scan) => (0, scan.constants()),
            Form::Pullback { .. } | Form::TapedWhile { .. } => unreachable!("tapes are never run as they are"),
        };
        let (first, shared) = args.split_at(skipped + own);
        let (bodies, shared) = self.bodies(op, own, shared)?;
        let args = [first, &shared].concat();
        // What only passes through is taken from before the op.
        let passed = |position: usize| {
            let input =
                |body: &Graph| body.inputs().iter().position(|input| Some(input) == body.outputs().get(position));
            match op.form {
                Form::Cond => {
                    input(&bodies[0]).filter(|&index| input(&bodies[1]) == Some(index)).map(|index| index + 1)
                }
                Form::Scan(scan) if position >= scan.carries => {
                    input(&bodies[0]).filter(|index| (scan.carries..scan.constants()).contains(index))
                }
                _ => input(&bodies[bodies.len() - 1]).filter(|&index| index == position),
            }
        };
        let results = self.push(op.form.with(bodies.clone()).share(), args[..].into())?;
        Ok(results
            .into_iter()
            .enumerate()
            .map(|(position, result)| passed(position).map_or(result, |index| args[index]))
            .collect())
    }

    /// `op`'s bodies, simplified, and the values that they need in place of the `shared` ones that follow their `own`
    /// inputs. Constants and broadcasts move inside, where they take no memory.
    fn bodies(&self, op: &Nested, own: usize, shared: &[Id]) -> Result<(Vec<Graph>, Vec<Id>)> {
        let split = |&value: &Id| {
            let repeated = self.made_by::<Broadcast>(Val::new(self, value));
            let root = repeated.as_ref().map_or(value, |(_, args)| args[0].id);
            (
                root,
                self.builder.producer(root, |node| Some(node.op.clone())).filter(|op| op.class() == Class::Source),
                repeated.map(|(op, _)| op),
            )
        };
        let parts: Vec<_> = shared.iter().map(split).collect();
        let roots: IndexSet<Id> =
            parts.iter().filter(|(_, source, _)| source.is_none()).map(|(root, ..)| *root).collect();
        let mut bodies = Vec::new();
        for body in &op.bodies {
            let inner = Self::new(self.rewrites);
            inner.at.set(self.at.get());
            let mut args = inner.builder.inputs(body.types(&body.inputs()[..own]));
            let given = inner.builder.inputs(roots.iter().map(|root| self.builder.ty(root)));
            for (root, source, repeat) in &parts {
                let value = match source {
                    Some(source) => inner.push(source.clone(), Ids::new())?[0],
                    None => given[roots.get_index_of(root).expect("collected above")],
                };
                args.push(repeat.as_ref().map_or(value, |repeat| inner.emit(repeat, &[value])[0]));
            }
            let outputs = inner.copy(body, &args)?;
            bodies.push(inner.builder.finish(outputs));
        }
        let needs: Vec<Vec<bool>> = bodies.iter().map(|body| body.needed(&[], body.outputs(), true)).collect();
        let is_used =
            |&position: &usize| bodies.iter().zip(&needs).any(|(body, needs)| needs[body.inputs()[position].index()]);
        let used: Vec<usize> = (0..own).chain((own..own + roots.len()).filter(is_used)).collect();
        let trim = |body: &Graph| {
            body.extract_with_effects(&Vec::from_iter(used.iter().map(|&k| body.inputs()[k])), body.outputs())
        };
        Ok((bodies.iter().map(trim).collect(), used[own..].iter().map(|position| roots[position - own]).collect()))
    }
}

impl Emit for Simplifier {
    fn emit(&self, op: &dyn Primitive, args: &[Id]) -> Ids {
        self.rewrite(op, args).unwrap_or_else(|| self.push(Op::Primitive(op.share()), args.into()).or_raise())
    }

    fn ty(&self, value: Id) -> TensorType {
        self.builder.ty(&value)
    }

    fn location(&self) -> Location {
        self.at.get()
    }
}
