//! Forward-mode autodiff: each op is followed by its tangent.

use smallvec::SmallVec;

use super::adjoint::Adjoint;
use super::count;
use super::reach::Mark;
use crate::base::{Location, Result, TensorType};
use crate::ir::{Form, Graph, Nested, Scan, Scope, Stage, Values, refs, replay};
use crate::ops::{Primitive, Tangents, Vals};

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

type Pair<S> = Dual<<S as Stage>::Value, <S as Stage>::Value>;

impl<S: Stage> Stage for Forward<'_, S> {
    type Value = Pair<S>;

    fn ty(&self, value: &Pair<S>) -> TensorType {
        self.0.ty(&value.primal)
    }

    fn primitive(&self, op: &dyn Primitive, args: &[&Pair<S>], at: Location) -> Result<Values<Pair<S>>> {
        let results = self.0.primitive(op, &Dual::primals(args), at)?;
        let tangents = tangents(self.0, op, args.iter().copied().cloned(), results.iter().cloned(), at);
        Ok(Dual::zip(results, tangents))
    }

    fn nested(&self, op: &Nested, args: &[&Pair<S>], at: Location) -> Result<Values<Pair<S>>> {
        let active = Dual::activity(args);
        if !active.contains(&true) {
            return Ok(Dual::zip(self.0.nested(op, &Dual::primals(args), at)?, []));
        }
        if let Form::CustomVjp { outputs, inputs } = op.form {
            let results = self.0.nested(op, &Dual::primals(args), at)?;
            return Ok(Dual::zip(results, self.custom_tangents(op.body(), &args[outputs..], inputs, at)?));
        }
        let (active, results) = Mark::Tangent.through(op, active);
        let doubled_op = double_op(op, &active, &results, at)?;
        let values = self.0.nested(&doubled_op, &refs(&self.interleave(args, &active, at)), at)?;
        Ok(pair_up(values, &results).into())
    }
}

impl<S: Stage> Forward<'_, S> {
    /// Each value, followed by its tangent if it is `active`.
    fn interleave(&self, values: &[&Pair<S>], active: &[bool], at: Location) -> Vec<S::Value> {
        let tangent = |value: &Pair<S>| value.tangent.clone().unwrap_or_else(|| self.0.zeros(&self.ty(value), at));
        let both = |(&value, &active): (&&Pair<S>, &bool)| [Some(value.primal.clone()), active.then(|| tangent(value))];
        values.iter().zip(active).flat_map(both).flatten().collect()
    }

    /// Forward mode for a rule given only backwards: the transpose of that rule, taken where its cotangents are zero.
    fn custom_tangents(
        &self,
        rule: &Graph,
        args: &[&Pair<S>],
        inputs: usize,
        at: Location,
    ) -> Result<Vec<Option<S::Value>>> {
        let (xs, saved, types) = (&args[..inputs], &args[inputs..], rule.input_types());
        let cotangents: Vec<bool> =
            types.iter().enumerate().map(|(index, ty)| index >= saved.len() && ty.dtype.is_float()).collect();
        let adjoint = Adjoint::of(rule, &cotangents, &Dual::activity(xs), at)?;
        let zeros = types[saved.len()..].iter().map(|ty| self.0.zeros(ty, at));
        let residuals = replay(&adjoint.forward, self.0, saved.iter().map(|value| value.primal.clone()).chain(zeros))?;
        let seeds = xs.iter().filter_map(|x| x.tangent.clone());
        let mut tangents =
            replay(&adjoint.backward, self.0, residuals.into_iter().skip(inputs).chain(seeds))?.into_iter();
        Ok(cotangents[saved.len()..].iter().map(|&active| if active { tangents.next() } else { None }).collect())
    }
}

/// Undoes `interleave`.
fn pair_up<V>(values: impl IntoIterator<Item = V>, active: &[bool]) -> Vec<Dual<V, V>> {
    let mut values = values.into_iter();
    let mut next = || values.next().expect("one for each primal and active tangent");
    active.iter().map(|&active| Dual { primal: next(), tangent: active.then(&mut next) }).collect()
}

/// `op` with each active operand and result followed by its tangent.
fn double_op(op: &Nested, args: &[bool], results: &[bool], at: Location) -> Result<Nested> {
    let widened = |flags: &[bool]| flags.len() + count(flags);
    let body = |index: usize, args, results| double(&op.bodies[index], args, results, at);
    Ok(match op.form {
        Form::Cond => Form::Cond.with([body(0, &args[1..], results)?, body(1, &args[1..], results)?]),
        Form::While { carries } => {
            Form::While { carries: widened(&args[..carries]) }.with([body(0, args, &[false])?, body(1, args, results)?])
        }
        Form::Scan(scan) => {
            let (carries, sequences) = (widened(&args[..scan.carries]), widened(&args[scan.carries..scan.constants()]));
            Form::Scan(Scan { carries, sequences, ..scan }).with([body(0, args, results)?])
        }
        form => form.with([op.body().derived(args, || body(0, args, results))?]),
    })
}

fn double(graph: &Graph, inputs: &[bool], outputs: &[bool], at: Location) -> Result<Graph> {
    let types = graph.input_types().into_iter().zip(inputs).flat_map(|(ty, &active)| vec![ty; 1 + usize::from(active)]);
    let doubled = Graph::build(types, |builder, values| {
        let forward = Forward(builder);
        let results = replay(graph, &forward, pair_up(values.iter().copied(), inputs))?;
        Ok(forward.interleave(&refs(&results), outputs, at))
    })?;
    Ok(doubled.pruned())
}
