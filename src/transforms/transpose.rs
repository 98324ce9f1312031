//! The backward pass: a tape's linear ops, transposed, last first.

use smallvec::SmallVec;

use super::derivative::Derivative;
use super::sums::Sums;
use super::{transpose_nested, transpose_op};
use crate::base::{Location, Result};
use crate::ir::{Graph, Op, Scope, Stage};
use crate::ops::{Class, Id, Linear, Slice};

/// From the cotangents of the first outputs of `linear`, those of its seeds, which its residuals follow. `None` is zero.
pub(crate) fn transpose<S: Stage>(
    linear: &Graph,
    stage: &S,
    residuals: Vec<S::Value>,
    cotangents: impl IntoIterator<Item = S::Value>,
    at: Location,
) -> Result<Vec<Option<S::Value>>> {
    let seeds = &linear.inputs()[..linear.inputs().len() - residuals.len()];
    let inputs = seeds.iter().map(|_| None).chain(residuals.into_iter().map(Some));
    let shares = propagate(linear, stage, inputs, cotangents.into_iter().map(Derivative::certain).map(Some), at)?;
    let round =
        |(share, &seed): (Option<Derivative<_>>, &Id)| Some(share?.rounded(linear.ty(seed).dtype, stage, at).value);
    Ok(shares.into_iter().zip(seeds).map(round).collect())
}

/// The cotangents of those `inputs` of `linear` that are not given. Each given one is dropped after its last use.
pub(super) fn propagate<S: Stage>(
    linear: &Graph,
    stage: &S,
    inputs: impl Iterator<Item = Option<S::Value>>,
    cotangents: impl IntoIterator<Item = Option<Derivative<S::Value>>>,
    at: Location,
) -> Result<Vec<Option<Derivative<S::Value>>>> {
    let mut known = vec![None; linear.value_count()];
    let mut uses = linear.use_counts();
    linear.inputs().iter().zip(inputs).for_each(|(input, value)| known[input.index()] = value);
    let seeds: Vec<Id> = linear.inputs().iter().copied().filter(|input| known[input.index()].is_none()).collect();
    let mut sums = Sums::new(stage, linear);
    for (&output, cotangent) in linear.outputs().iter().zip(cotangents) {
        cotangent.into_iter().for_each(|cotangent| sums.add(output, cotangent, at));
    }

    for node in linear.nodes().rev() {
        let operand = |arg: &Id| {
            uses[arg.index()] -= 1;
            if uses[arg.index()] == 0 { known[arg.index()].take() } else { known[arg.index()].clone() }
        };
        let args: SmallVec<[Option<S::Value>; 3]> = node.args.iter().map(operand).collect();
        let mut arriving: SmallVec<[_; 1]> = node.results().map(|result| sums.take(result, node.at)).collect();
        // The only constant in a linear graph is zero.
        if arriving.iter().all(Option::is_none) || node.op.class() == Class::Source {
            continue;
        }
        match &node.op {
            Op::Primitive(op) => {
                let cotangent = arriving[0].take().expect("a linear primitive has one result");
                if let Some(run) = op.downcast::<Slice>().and_then(|slice| slice.run(&linear.ty(node.args[0]).shape)) {
                    sums.add_run(node.args[0], run, cotangent, node.at);
                    continue;
                }
                let scope = Scope::new(stage, node.at);
                let operand = |(value, &id): (Option<S::Value>, &Id)| {
                    value
                        .map_or_else(|| Linear::Unknown(linear.ty(id).clone()), |value| Linear::Known(scope.val(value)))
                };
                let args = args.into_iter().zip(&node.args).map(operand).collect();
                let cotangent = cotangent.map(|value| scope.val(value));
                let shares = transpose_op::shares(&**op, args, linear.ty(node.result()), cotangent);
                for (&arg, share) in node.args.iter().zip(shares) {
                    share.into_iter().for_each(|share| sums.add(arg, share.map(|value| scope.get(value)), node.at));
                }
            }
            Op::Nested(op) => {
                let tangents: Vec<Id> =
                    node.args.iter().zip(&args).filter(|(_, value)| value.is_none()).map(|(&arg, _)| arg).collect();
                let shares = transpose_nested::shares(op, stage, args.into_vec(), arriving.into_vec(), node.at)?;
                for (arg, share) in tangents.into_iter().zip(shares) {
                    share.into_iter().for_each(|share| sums.add(arg, share, node.at));
                }
            }
        }
    }
    Ok(seeds.into_iter().map(|seed| sums.take(seed, at)).collect())
}
