//! Both modes of autodiff for a function with a rule for its tangents.
//!
//! The rule is linear in its last inputs, so it is its own derivative in them, taken where they are zero. Differentiating
//! it so leaves out the terms of the operands that have no tangent.

use std::ops::Range;

use super::derivative::Derivative;
use super::forward::{Dual, Pair};
use super::forward_nested::tangents_alone;
use super::linearize::Linearized;
use crate::base::{Location, Result, TensorType};
use crate::ir::{Graph, Nested, Stage, refs, replay};

/// The tangents of `results`. `args` are the operands after those that the results stand for, and the rule covers the
/// first `inputs` of them.
pub(super) fn tangents<S: Stage>(
    rule: &Graph,
    stage: &S,
    results: &[S::Value],
    args: &[&Pair<S::Value>],
    inputs: usize,
    at: Location,
) -> Result<Vec<Option<Derivative<S::Value>>>> {
    let values = results.iter().chain(args.iter().map(|arg| &arg.primal)).cloned().map(Dual::constant);
    let at_zero =
        |x: &&Pair<S::Value>| Dual { primal: stage.zeros(&stage.ty(&x.primal), at), tangent: x.tangent.clone() };
    tangents_alone(rule, stage, &Vec::from_iter(values.chain(args[..inputs].iter().map(at_zero))), at)
}

/// The rule covers the operands at `xs`, and no others are `active`.
pub(super) fn linearize(
    op: &Nested,
    xs: Range<usize>,
    types: &[TensorType],
    active: &[bool],
    at: Location,
) -> Result<Linearized> {
    let rule = Linearized::of(op.body(), &[&vec![false; types.len()], &active[xs.clone()]].concat())?;
    let forward = Graph::build(types.to_vec(), |builder, args| {
        // The rule reads the results, not the operands that they stand for, so that it is differentiated by itself.
        let results = builder.nested(op, &refs(args), at)?.into_vec();
        let zeros = Vec::from_iter(types[xs.clone()].iter().map(|ty| builder.zeros(ty, at)));
        let residuals = replay(&rule.residual_graph(), builder, [&results, &args[xs.start..], &zeros].concat())?;
        Ok([results, residuals].concat())
    })?;
    Ok(Linearized { forward: forward.pruned(), ..rule })
}
