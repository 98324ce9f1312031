//! The backward pass: a tape's linear ops, transposed, last first.

use smallvec::SmallVec;

use super::sums::Sums;
use crate::base::{Location, Result};
use crate::ir::{Form, Graph, Op, Scope, Stage, replay};
use crate::ops::{Id, Linear, Slice};

/// From the cotangents of the outputs of `linear`, those of its seeds. `None` is zero. Each residual is dropped once
/// it has been used.
pub(crate) fn transpose<S: Stage>(
    linear: &Graph,
    stage: &S,
    residuals: Vec<S::Value>,
    cotangents: impl IntoIterator<Item = S::Value>,
    at: Location,
) -> Result<Vec<Option<S::Value>>> {
    let (seeds, known_inputs) = linear.inputs().split_at(linear.inputs().len() - residuals.len());
    let mut known = vec![None; linear.value_count()];
    known_inputs.iter().zip(residuals).for_each(|(input, residual)| known[input.index()] = Some(residual));
    let mut sums = Sums::new(stage, linear);
    linear.outputs().iter().zip(cotangents).try_for_each(|(&output, cotangent)| sums.add(output, cotangent, at))?;

    for node in linear.nodes().rev() {
        let args: SmallVec<[Option<S::Value>; 3]> = node.args.iter().map(|arg| known[arg.index()].take()).collect();
        let mut arriving: SmallVec<[_; 1]> =
            node.results().map(|result| sums.take(result, node.at)).collect::<Result<_>>()?;
        if arriving.iter().all(Option::is_none) {
            continue;
        }
        if let Some(run) = node.op.downcast::<Slice>().and_then(|slice| slice.run(&linear.ty(node.args[0]).shape)) {
            sums.add_run(node.args[0], run, arriving[0].take().expect("a slice has one result"), node.at)?;
            continue;
        }
        match &node.op {
            Op::Primitive(op) => {
                let scope = Scope::new(stage, node.at);
                let operand = |(value, &id): (Option<S::Value>, &Id)| {
                    value
                        .map_or_else(|| Linear::Unknown(linear.ty(id).clone()), |value| Linear::Known(scope.val(value)))
                };
                let args: SmallVec<[Linear; 3]> = args.into_iter().zip(&node.args).map(operand).collect();
                let cotangent = scope.val(arriving[0].take().expect("a linear primitive has one result"));
                for (&arg, share) in node.args.iter().zip(op.transpose(&args, cotangent)) {
                    share.map_or(Ok(()), |share| sums.add(arg, scope.get(share), node.at))?;
                }
            }
            Op::Nested(op) => {
                let Form::Pullback { known } = op.form else { unreachable!("tapes hold no other subgraphs") };
                let or_zeros =
                    |(value, id): (Option<S::Value>, Id)| value.unwrap_or_else(|| stage.zeros(linear.ty(id), node.at));
                let inputs = args.into_iter().flatten().chain(arriving.into_iter().zip(node.results()).map(or_zeros));
                for (&arg, share) in node.args[known..].iter().zip(replay(op.body(), stage, inputs)?) {
                    sums.add(arg, share, node.at)?;
                }
            }
        }
    }
    seeds.iter().map(|&seed| sums.take(seed, at)).collect()
}
