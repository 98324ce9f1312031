//! Forward-mode autodiff: each op is followed by its tangent.

use smallvec::SmallVec;

use super::derivative::Derivative;
use super::forward_nested;
use super::transpose_op::ignores_known_floats;
use crate::base::{Location, Result, TensorType};
use crate::ir::{Nested, Scope, Stage, Values};
use crate::ops::{Class, Primitive, Tangents, Vals};

/// A value, and its tangent unless that is zero.
#[derive(Clone)]
pub(crate) struct Dual<V, T> {
    pub primal: V,
    pub tangent: Option<T>,
}

impl<V, T> Dual<V, T> {
    pub fn constant(primal: V) -> Self {
        Self { primal, tangent: None }
    }

    pub(super) fn primals<'a>(args: &[&'a Self]) -> SmallVec<[&'a V; 4]> {
        args.iter().map(|arg| &arg.primal).collect()
    }

    pub(super) fn activity(args: &[&Self]) -> Vec<bool> {
        args.iter().map(|arg| arg.tangent.is_some()).collect()
    }

    /// Pairs results with tangents, of which trailing zeros may be missing.
    pub(super) fn zip(
        primals: impl IntoIterator<Item = V>,
        tangents: impl IntoIterator<Item = Option<T>>,
    ) -> Values<Self> {
        let mut tangents = tangents.into_iter();
        primals.into_iter().map(|primal| Self { primal, tangent: tangents.next().flatten() }).collect()
    }
}

/// Runs a primitive's `jvp` rule in `stage`, if anything has a tangent and anything can take one.
pub(super) fn tangents<S: Stage>(
    stage: &S,
    op: &dyn Primitive,
    args: impl Iterator<Item = Dual<S::Value, S::Value>>,
    results: impl Iterator<Item = S::Value>,
    at: Location,
) -> Values<Option<S::Value>> {
    let scope = Scope::new(stage, at);
    let (args, tangents): (Vals, Tangents) =
        args.map(|arg| (scope.val(arg.primal), arg.tangent.map(|t| scope.val(t)))).unzip();
    let results: Vals = results.map(|result| scope.val(result)).collect();
    if tangents.iter().all(Option::is_none) || !results.iter().any(|result| result.dtype().is_float()) {
        return Values::new();
    }
    let tangents = op.jvp(&args, &results, &tangents).into_iter().zip(results);
    tangents.map(|(tangent, result)| tangent.filter(|_| result.dtype().is_float()).map(|t| scope.get(t))).collect()
}

/// Computes tangents beside values, in the same stage.
pub(crate) struct Forward<'s, S>(pub &'s S);

/// A value with a tangent of its own dtype, which is live as a whole or not at all.
pub(super) type Pair<V> = Dual<V, Derivative<V>>;

impl<S: Stage> Stage for Forward<'_, S> {
    type Value = Pair<S::Value>;

    fn ty(&self, value: &Self::Value) -> TensorType {
        self.0.ty(&value.primal)
    }

    fn primitive(&self, op: &dyn Primitive, args: &[&Self::Value], at: Location) -> Result<Values<Self::Value>> {
        let results = self.0.primitive(op, &Dual::primals(args), at)?;
        let tangents = self.tangents(op, args, &results, at);
        Ok(Dual::zip(results, tangents))
    }

    fn nested(&self, op: &Nested, args: &[&Self::Value], at: Location) -> Result<Values<Self::Value>> {
        if args.iter().all(|arg| arg.tangent.is_none()) {
            return Ok(Dual::zip(self.0.nested(op, &Dual::primals(args), at)?, []));
        }
        forward_nested::apply(op, self.0, args, at).map(Values::from)
    }
}

impl<S: Stage> Forward<'_, S> {
    fn tangents(
        &self,
        op: &dyn Primitive,
        args: &[&Pair<S::Value>],
        results: &[S::Value],
        at: Location,
    ) -> Values<Option<Derivative<S::Value>>> {
        // The part of the results' tangents that is due to those of some operands.
        let due_to = |included: &dyn Fn(usize) -> bool| {
            let args = args.iter().enumerate().map(|(position, arg)| Dual {
                primal: arg.primal.clone(),
                tangent: arg.tangent.as_ref().filter(|_| included(position)).map(|tangent| tangent.value.clone()),
            });
            tangents(self.0, op, args, results.iter().cloned(), at).into_iter()
        };
        let live_of = |position: usize| args[position].tangent.as_ref()?.live.as_ref();
        if op.class() == Class::View || ignores_known_floats(op) {
            // Moving a zero leaves it a zero.
            let lives = args.iter().filter_map(|arg| arg.tangent.as_ref()).map(|tangent| tangent.live.clone());
            let any = |a: S::Value, b: S::Value| self.0.compute(&[&a, &b], at, |_, x| x[0] | x[1]);
            let live = lives.collect::<Option<Values<_>>>().and_then(|lives| lives.into_iter().reduce(any));
            return due_to(&|_| true).map(|value| Some(Derivative { value: value?, live: live.clone() })).collect();
        }
        let mut sums: Values<_> =
            due_to(&|position| live_of(position).is_none()).map(|value| value.map(Derivative::certain)).collect();
        for (operand, live) in (0..args.len()).filter_map(|position| Some((position, live_of(position)?))) {
            sums.resize(results.len(), None);
            for (sum, term) in sums.iter_mut().zip(due_to(&|position| position == operand)) {
                let Some(term) = term else { continue };
                let value = self.0.compute(&[live, &term], at, |_, x| x[0].choose(x[1], 0.0));
                let (dtype, term) = (self.0.ty(&value).dtype, Derivative { value, live: Some(live.clone()) });
                *sum = Some(match sum.take() {
                    Some(earlier) => earlier.plus(term, self.0, at).rounded(dtype, self.0, at),
                    None => term,
                });
            }
        }
        sums
    }
}
