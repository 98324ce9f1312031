//! A traced function's last program, and how its results get back to the caller.

use std::any::Any;

use smallvec::SmallVec;

use super::argument::{Access, Argument, Parts};
use crate::base::Result;
use crate::compile::Donation;
use crate::tensor::group::{Part, Path, TensorGroup, same_statics, template};
use crate::tensor::splitting::{Piece, PieceMaker, Progress, SplitTrace, record_in_pieces, record_whole};
use crate::tensor::{self, Callable, Tensor};

/// What comes after the function's last read, which is all of it if it reads nothing.
pub(super) struct Ending {
    piece: Piece,
    templates: Box<dyn Any + Send + Sync>,
}

/// Where the program's results go: first into the output, then into the `&mut` arguments.
pub(super) struct TracedBody<O, W> {
    output: O,
    /// `None` if the body changed only their tensors, which can then be replaced where they are.
    written: Option<W>,
}

/// The ops of a trace, and what the body gave.
type Traced<O, W, E> = (Result<SplitTrace>, Result<TracedBody<O, W>, E>);

/// Each way records the body on a copy of the arguments, so that a failure leaves the caller's as they were.
impl<O: TensorGroup, W: TensorGroup> TracedBody<O, W> {
    #[track_caller]
    pub fn whole<A: Argument<Written = W>, E>(
        within: &'static str,
        arguments: &A,
        body: impl FnOnce(A::Lent<'_>) -> Result<O, E>,
    ) -> Traced<O, W, E> {
        let copy = arguments.copy();
        let mut outcome = None;
        let trace =
            record_whole(within, &copy.tensors(), |inputs| Self::run::<A, E>(&copy, inputs, body, &mut outcome));
        (trace, outcome.expect("the body ran"))
    }

    #[track_caller]
    pub fn in_pieces<A: Argument<Written = W>, E>(
        maker: PieceMaker,
        so_far: Progress,
        on_first_read: Box<dyn FnOnce()>,
        arguments: &A,
        body: impl FnOnce(A::Lent<'_>) -> Result<O, E>,
    ) -> Traced<O, W, E> {
        let copy = arguments.copy();
        let mut outcome = None;
        let run = |inputs| Self::run::<A, E>(&copy, inputs, body, &mut outcome);
        let trace = record_in_pieces(copy.tensors(), maker, so_far, on_first_read, run);
        (trace, outcome.expect("the body ran"))
    }

    pub fn ending(self, piece: Piece) -> Ending {
        Ending { piece, templates: Box::new(self) }
    }

    /// Gives the tensors of the body's results, and leaves the rest of them in `outcome`.
    fn run<A: Argument<Written = W>, E>(
        copy: &A::Copy,
        stand_ins: Vec<Tensor>,
        body: impl FnOnce(A::Lent<'_>) -> Result<O, E>,
        outcome: &mut Option<Result<Self, E>>,
    ) -> Vec<Tensor> {
        let mut traced = copy.with_tensors(stand_ins);
        let results = body(A::lend(&mut traced)).map(|output| (output, A::written(traced)));
        let tensors = results.as_ref().map(TensorGroup::tensors).unwrap_or_default();
        *outcome = Some(results.map(|results| {
            let (output, written) = template(&results);
            Self { output, written: Some(written).filter(|written| !same_statics(written, &A::written(copy.clone()))) }
        }));
        tensors
    }
}

impl Ending {
    pub fn callable(&self) -> &Callable {
        &self.piece.callable
    }

    #[inline]
    #[track_caller]
    pub fn run<A: Argument, O: TensorGroup>(&self, arguments: &mut A, progress: Progress) -> Result<O> {
        let mut operands = SmallVec::<[tensor::Argument<'_>; 16]>::new();
        arguments.access(&mut |access| {
            operands.push(match access {
                Access::Shared(tensor) => tensor::Argument::Shared(tensor),
                Access::Owned(tensor) | Access::WrittenBack(tensor) => tensor::Argument::Donatable(tensor),
            });
        });
        let mut results = progress.finish(&self.piece, &mut operands)?.into_iter();
        drop(operands);

        let output = self.output::<A, O>(&mut results);
        if let Some(written) = &self.templates::<A, O>().written {
            arguments.write_back(written.clone());
        }
        arguments.access(&mut |access| {
            if let Access::WrittenBack(tensor) = access {
                *tensor = results.next().expect("a result for each placeholder");
            }
        });
        Ok(output)
    }

    /// The function's output, from the first of `results`.
    #[inline]
    pub fn output<A: Argument, O: TensorGroup>(&self, results: &mut impl Iterator<Item = Tensor>) -> O {
        let mut output = self.templates::<A, O>().output.clone();
        output.__visit_mut(&mut |tensor| *tensor = results.next().expect("a result for each placeholder"));
        output
    }

    #[inline]
    fn templates<A: Argument, O: TensorGroup>(&self) -> &TracedBody<O, A::Written> {
        self.templates.downcast_ref().expect("a function has one type")
    }
}

/// The tensors of the arguments, in the order that programs take them.
pub(super) fn tensors(arguments: &dyn Parts) -> SmallVec<[&Tensor; 16]> {
    let mut tensors = SmallVec::new();
    arguments.visit(&Path::ROOT, &mut |_, part| {
        if let Part::Tensor(tensor) = part {
            tensors.push(tensor);
        }
    });
    tensors
}

/// For each tensor of the arguments, whether this caller gives it up.
pub(super) fn donations<A: Argument>(arguments: &mut A) -> Vec<Donation> {
    let mut donations = Vec::new();
    arguments.access(&mut |access| {
        donations.push(match access {
            Access::Shared(_) => Donation::Never,
            Access::Owned(tensor) if tensor.has_clones() => Donation::Possible,
            Access::Owned(_) => Donation::Likely,
            Access::WrittenBack(_) => Donation::UnlessFailed,
        })
    });
    donations
}
