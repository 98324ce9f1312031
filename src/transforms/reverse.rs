//! The forward pass of reverse-mode autodiff. Values are computed at once, and the ops on tangents, which are linear,
//! go on a tape to be transposed.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::Dual;
use super::forward::tangents;
use super::linearize::Linearized;
use crate::base::{Location, Result, TensorType};
use crate::ir::{Builder, Form, Graph, Nested, Stage, Values, refs, replay};
use crate::ops::{Id, Ids, Primitive};

/// A linear graph being built. Its inputs are the seeds, and then one for each use of a value of the forward pass.
pub(crate) struct Tape<V> {
    linear: Builder,
    residuals: RefCell<Vec<V>>,
}

impl<V> Tape<V> {
    pub fn new() -> Self {
        Self { linear: Builder::default(), residuals: RefCell::default() }
    }

    /// The tangent of an input. All must be made before the first op.
    pub fn seed(&self, ty: TensorType) -> Id {
        self.linear.input(ty)
    }

    /// The linear graph from the seeds to `outputs`, and its residuals.
    pub fn finish(&self, outputs: Vec<Id>) -> (Graph, Vec<V>) {
        (self.linear.finish(outputs), self.residuals.take())
    }
}

pub(crate) struct Reverse<'s, S: Stage> {
    pub base: &'s S,
    pub tape: &'s Tape<S::Value>,
}

type Taped<S> = Dual<<S as Stage>::Value, Id>;

impl<S: Stage> Stage for Reverse<'_, S> {
    type Value = Taped<S>;

    fn ty(&self, value: &Taped<S>) -> TensorType {
        self.base.ty(&value.primal)
    }

    fn primitive(&self, op: &dyn Primitive, args: &[&Taped<S>], at: Location) -> Result<Values<Taped<S>>> {
        let results = self.base.primitive(op, &Dual::primals(args), at)?;
        let args = args
            .iter()
            .map(|arg| Dual { primal: Slot::Known(arg.primal.clone()), tangent: arg.tangent.map(Slot::Linear) });
        let tangents = tangents(&Split(self), op, args, results.iter().cloned().map(Slot::Known), at);
        // A tangent that depends on no other is zero.
        Ok(Dual::zip(results, tangents.into_iter().map(|tangent| tangent.and_then(Slot::linear))))
    }

    fn nested(&self, op: &Nested, args: &[&Taped<S>], at: Location) -> Result<Values<Taped<S>>> {
        let mut active = Dual::activity(args);
        let primals = Dual::primals(args);
        if let Form::CustomVjp { outputs, inputs, .. } | Form::CustomJvp { outputs, inputs } = op.form {
            // The rule takes the place of however the results and the saved values came about.
            active
                .iter_mut()
                .enumerate()
                .for_each(|(position, active)| *active &= (outputs..outputs + inputs).contains(&position));
        }
        let tangents: Ids =
            args.iter().zip(&active).filter_map(|(arg, &active)| arg.tangent.filter(|_| active)).collect();
        if tangents.is_empty() {
            return Ok(Dual::zip(self.base.nested(op, &primals, at)?, []));
        }
        let types: Vec<TensorType> = args.iter().map(|arg| self.ty(arg)).collect();
        let Linearized { forward, linear, active_outputs } = Linearized::of_op(op, &types, &active, at)?;
        let mut results = replay(&forward, self.base, primals.into_iter().cloned())?;
        let known = results.drain(active_outputs.len()..).map(|residual| self.residual(residual));
        let inputs: Ids = tangents.into_iter().chain(known).collect();
        let mut tangents = replay(&linear, &self.tape.linear, inputs)?.into_iter();
        let tangents = active_outputs.iter().map(|&active| if active { tangents.next() } else { None });
        Ok(Dual::zip(results, tangents))
    }
}

impl<S: Stage> Reverse<'_, S> {
    fn residual(&self, value: S::Value) -> Id {
        let id = self.tape.linear.input(self.base.ty(&value));
        self.tape.residuals.borrow_mut().push(value);
        id
    }
}

/// A value in a `jvp` rule.
#[derive(Clone)]
enum Slot<V> {
    Known(V),
    Linear(Id),
}

impl<V> Slot<V> {
    fn linear(self) -> Option<Id> {
        if let Self::Linear(id) = self { Some(id) } else { None }
    }
}

/// Where `jvp` rules run: ops on known values go to the base stage, and the others to the tape.
struct Split<'r, 's, S: Stage>(&'r Reverse<'s, S>);

impl<S: Stage> Stage for Split<'_, '_, S> {
    type Value = Slot<S::Value>;

    fn ty(&self, value: &Self::Value) -> TensorType {
        match value {
            Slot::Known(value) => self.0.base.ty(value),
            Slot::Linear(id) => self.0.tape.linear.ty(id),
        }
    }

    fn primitive(&self, op: &dyn Primitive, args: &[&Self::Value], at: Location) -> Result<Values<Self::Value>> {
        let known = args.iter().map(|arg| if let Slot::Known(value) = arg { Some(value) } else { None });
        if let Some(known) = known.collect::<Option<SmallVec<[_; 4]>>>() {
            return Ok(self.0.base.primitive(op, &known, at)?.into_iter().map(Slot::Known).collect());
        }
        let on_tape = |arg: &&Self::Value| match arg {
            Slot::Known(value) => self.0.residual(value.clone()),
            Slot::Linear(id) => *id,
        };
        let args: Ids = args.iter().map(on_tape).collect();
        Ok(self.0.tape.linear.primitive(op, &refs(&args), at)?.into_iter().map(Slot::Linear).collect())
    }

    fn nested(&self, _: &Nested, _: &[&Self::Value], _: Location) -> Result<Values<Self::Value>> {
        unreachable!("rules use only primitives")
    }
}
