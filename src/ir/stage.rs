//! One interface for everything that ops can be applied to: graphs, kernels, transforms and tensors.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::{Graph, Nested, Op};
use crate::base::{Location, Result, TensorType, raise};
use crate::ops::{Emit, Id, Ids, Primitive, Val};

pub(crate) type Values<V> = SmallVec<[V; 2]>;

/// Gives ops a meaning. Transforms are stages over other stages, which is how they nest.
pub(crate) trait Stage {
    type Value: Clone;

    fn ty(&self, value: &Self::Value) -> TensorType;

    fn primitive(&self, op: &dyn Primitive, args: &[&Self::Value], at: Location) -> Result<Values<Self::Value>>;

    fn nested(&self, op: &Nested, args: &[&Self::Value], at: Location) -> Result<Values<Self::Value>>;

    fn apply(&self, op: &Op, args: &[&Self::Value], at: Location) -> Result<Values<Self::Value>> {
        match op {
            Op::Primitive(op) => self.primitive(&**op, args, at),
            Op::Nested(op) => self.nested(op, args, at),
        }
    }

    /// Computes one value from others with the methods that rules use.
    fn compute(
        &self,
        args: &[&Self::Value],
        at: Location,
        rule: impl for<'e> FnOnce(&'e dyn Emit, &[Val<'e>]) -> Val<'e>,
    ) -> Self::Value
    where
        Self: Sized,
    {
        let scope = Scope::new(self, at);
        let args: SmallVec<[Val; 3]> = args.iter().map(|&arg| scope.val(arg.clone())).collect();
        scope.get(rule(&scope, &args))
    }

    fn zeros(&self, ty: &TensorType, at: Location) -> Self::Value
    where
        Self: Sized,
    {
        self.compute(&[], at, |to, _| Val::filled(to, 0.0, ty))
    }
}

/// A list of references, as stages take operands.
pub(crate) fn refs<V>(values: &[V]) -> SmallVec<[&V; 4]> {
    values.iter().collect()
}

/// Applies each of a graph's ops in `stage`. A value is dropped after its last use.
pub(crate) fn replay<S: Stage>(
    graph: &Graph,
    stage: &S,
    inputs: impl IntoIterator<Item = S::Value>,
) -> Result<Vec<S::Value>> {
    let mut uses = graph.use_counts();
    let mut values: Vec<Option<S::Value>> = vec![None; uses.len()];
    for (input, value) in graph.inputs().iter().zip(inputs) {
        values[input.index()] = Some(value);
    }
    for node in graph.nodes() {
        let args: SmallVec<[_; 4]> =
            node.args.iter().map(|arg| values[arg.index()].as_ref().expect("made before use")).collect();
        let results = stage.apply(&node.op, &args, node.at).map_err(|error| error.at(node.at))?;
        drop(args);
        for arg in &node.args {
            uses[arg.index()] -= 1;
            values[arg.index()].take_if(|_| uses[arg.index()] == 0);
        }
        for (id, result) in node.results().zip(results).filter(|(id, _)| uses[id.index()] > 0) {
            values[id.index()] = Some(result);
        }
    }
    Ok(graph.outputs().iter().map(|output| values[output.index()].clone().expect("outputs are kept")).collect())
}

/// Lets a rule run in a stage, by numbering the stage's values for as long as the rule runs.
pub(crate) struct Scope<'s, S: Stage> {
    stage: &'s S,
    at: Location,
    values: RefCell<SmallVec<[S::Value; 8]>>,
}

impl<'s, S: Stage> Scope<'s, S> {
    pub fn new(stage: &'s S, at: Location) -> Self {
        Self { stage, at, values: RefCell::default() }
    }

    pub fn val(&self, value: S::Value) -> Val<'_> {
        let mut values = self.values.borrow_mut();
        values.push(value);
        Val::new(self, Id(values.len() as u32 - 1))
    }

    pub fn get(&self, value: Val) -> S::Value {
        self.values.borrow()[value.id.index()].clone()
    }
}

impl<S: Stage> Emit for Scope<'_, S> {
    fn emit(&self, op: &dyn Primitive, args: &[Id]) -> Ids {
        let results = {
            let values = self.values.borrow();
            self.stage.primitive(
                op,
                &args.iter().map(|arg| &values[arg.index()]).collect::<SmallVec<[_; 4]>>(),
                self.at,
            )
        };
        results.unwrap_or_else(|error| raise(error.at(self.at))).into_iter().map(|result| self.val(result).id).collect()
    }

    fn ty(&self, value: Id) -> TensorType {
        self.stage.ty(&self.values.borrow()[value.index()])
    }

    fn location(&self) -> Location {
        self.at
    }
}
