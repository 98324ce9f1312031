//! Derivatives of the `x` with `A x = b`, which take one more solve: `A dx = db - dA x`.

use super::derivative::Derivative;
use super::forward::{Dual, Pair};
use super::forward_nested::tangents_alone;
use super::linearize::{Linearized, with_zeros};
use super::{chosen, count};
use crate::base::{Location, Result, TensorType};
use crate::ir::{Graph, Nested, Stage, refs, replay};

/// The position of `A` among the bodies.
const MAP: usize = 1;

/// The tangents of the `solution`.
pub(super) fn tangents<S: Stage>(
    op: &Nested,
    stage: &S,
    solution: &[S::Value],
    args: &[&Pair<S::Value>],
    at: Location,
) -> Result<Vec<Option<Derivative<S::Value>>>> {
    let (b, constants) = args.split_at(solution.len());
    let map_args = solution.iter().cloned().map(Dual::constant).chain(constants.iter().copied().cloned());
    let shifts = tangents_alone(&op.bodies[MAP], stage, &Vec::from_iter(map_args), at)?;
    let right_side = |(b, shift): (&&Pair<S::Value>, Option<Derivative<S::Value>>)| {
        let db = b.tangent.clone().map_or_else(|| stage.zeros(&stage.ty(&b.primal), at), |db| db.value);
        shift.map_or(db.clone(), |shift| stage.compute(&[&db, &shift.value], at, |_, x| x[0] - x[1]))
    };
    let operands = b.iter().zip(shifts).map(right_side).chain(constants.iter().map(|constant| constant.primal.clone()));
    let tangents = stage.nested(op, &refs(&Vec::from_iter(operands)), at)?;
    Ok(tangents.into_iter().map(Derivative::certain).map(Some).collect())
}

pub(super) fn linearize(
    op: &Nested,
    unknowns: usize,
    types: &[TensorType],
    active: &[bool],
    at: Location,
) -> Result<Linearized> {
    let every = vec![true; unknowns];
    let map =
        Linearized::of(&op.bodies[MAP], &[&vec![false; unknowns], &active[unknowns..]].concat())?.giving(&every, at)?;
    let forward = Graph::build(types.to_vec(), |builder, args| {
        let solution = builder.nested(op, &refs(args), at)?.into_vec();
        let residuals = replay(&map.residual_graph(), builder, [&solution, &args[unknowns..]].concat())?;
        Ok([&solution, &residuals, &args[unknowns..]].concat())
    })?;
    let known = forward.types(&forward.outputs()[unknowns..]);
    let linear = Graph::build([chosen(types, active), known].concat(), |builder, inputs| {
        let (db, rest) = inputs.split_at(count(&active[..unknowns]));
        let (map_inputs, constants) = rest.split_at(map.linear.inputs().len());
        let db = with_zeros(builder, db, types, [active, &every], at);
        let shifts = replay(&map.linear, builder, map_inputs.to_vec())?;
        let right_side =
            db.iter().zip(&shifts).map(|(db, shift)| builder.compute(&[db, shift], at, |_, x| x[0] - x[1]));
        Ok(builder.nested(op, &refs(&Vec::from_iter(right_side.chain(constants.iter().copied()))), at)?.into_vec())
    })?;
    Ok(Linearized { forward, linear, active_outputs: every })
}

/// From the constants, and then the cotangents of the solution, to those of `b`.
pub(super) fn backward_rule(op: &Nested, unknowns: usize, at: Location) -> Result<Graph> {
    let mut transposed = op.clone();
    transposed.bodies.rotate_left(2);
    let mut types = op.body().input_types();
    types.rotate_left(unknowns);
    Graph::build(types, |builder, inputs| {
        let mut args = inputs.to_vec();
        args.rotate_right(unknowns);
        Ok(builder.nested(&transposed, &refs(&args), at)?.into_vec())
    })
}
