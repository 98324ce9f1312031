//! The backward pass: a tape's linear ops, transposed, last first.

use smallvec::SmallVec;

use crate::base::{Location, Result};
use crate::ir::{Form, Graph, Op, Scope, Stage, replay};
use crate::ops::{Binary, Id, Linear};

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
    let mut sums = Sums { stage, sums: vec![None; linear.value_count()] };
    linear.outputs().iter().zip(cotangents).try_for_each(|(&output, cotangent)| sums.add(output, cotangent, at))?;

    for node in linear.nodes().rev() {
        let args: SmallVec<[Option<S::Value>; 3]> = node.args.iter().map(|arg| known[arg.index()].take()).collect();
        let mut arriving: SmallVec<[_; 1]> = node.results().map(|result| sums.sums[result.index()].take()).collect();
        if arriving.iter().all(Option::is_none) {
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
    Ok(seeds.iter().map(|seed| sums.sums[seed.index()].take()).collect())
}

/// The cotangent of each value so far.
struct Sums<'s, S: Stage> {
    stage: &'s S,
    sums: Vec<Option<S::Value>>,
}

impl<S: Stage> Sums<'_, S> {
    fn add(&mut self, value: Id, share: S::Value, at: Location) -> Result<()> {
        let sum = &mut self.sums[value.index()];
        *sum = match sum.take() {
            Some(earlier) => self.stage.primitive(&Binary::Add, &[&earlier, &share], at)?.pop(),
            None => Some(share),
        };
        Ok(())
    }
}
