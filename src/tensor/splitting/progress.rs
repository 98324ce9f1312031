//! How far one call of a function that reads values has come.

use std::sync::Arc;

use super::{Cut, Piece, PieceMaker};
use crate::base::{Array, Location, Result, TensorType};
use crate::ir::refs;
use crate::tensor::execute::Tensors;
use crate::tensor::{Argument, Tensor, pending};

/// How much the reads of one function may weigh, for one signature. This bounds what is cached, and the time that a first
/// call spends on pieces that are never run again.
const MOST_WEIGHT: usize = 2_048;
/// A float seldom comes twice, so few are worth remembering.
const FLOAT_WEIGHT: usize = 64;
const BYTES_PER_WEIGHT: usize = 1 << 10;

/// A read, with the piece that computes its value, unless an earlier one has.
pub(crate) struct Fork {
    pub(super) piece: Option<Piece>,
    pub(super) read: Slot,
    pub at: Location,
}

/// Where a call has a value between pieces.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::tensor) enum Slot {
    Argument(usize),
    Carried(usize),
}

#[derive(Default)]
pub(crate) struct Progress {
    /// The results of the pieces so far, until they are released.
    pub(super) carried: Vec<Option<Tensor>>,
    /// The forks that have been passed, each with the value that was read there.
    pub trail: Vec<(Arc<Fork>, Array)>,
}

impl Fork {
    /// What remembering a read of this type counts towards the limit.
    pub fn weight(ty: &TensorType) -> usize {
        let least = if ty.dtype.is_inexact() { FLOAT_WEIGHT } else { 1 };
        least + ty.bytes() / BYTES_PER_WEIGHT
    }

    pub fn is_too_much(weight: usize) -> bool {
        weight > MOST_WEIGHT
    }

    pub fn captures_traced(&self) -> bool {
        self.piece.as_ref().is_some_and(|piece| piece.callable.captures_traced())
    }
}

impl Progress {
    /// Runs the fork's piece, and gives the value that it reads. The arguments are left as they are.
    pub fn pass(&mut self, fork: Arc<Fork>, args: &[&Tensor]) -> Result<&Array> {
        if let Some(piece) = &fork.piece {
            let results = piece.run(&mut Argument::all_shared(args), &mut self.carried)?;
            // In lazy mode the piece may be waiting, and the read may not need it.
            if piece.callable.graph().has_checks() {
                pending::compute_results(&refs(&results))?;
            }
            self.carried.extend(results.into_iter().map(Some));
        }
        let value = self.get(fork.read, args).read_at(fork.at)?;
        self.trail.push((fork, value));
        Ok(&self.trail[self.trail.len() - 1].1)
    }

    /// Runs the piece that comes after the last read.
    #[inline]
    #[track_caller]
    pub fn finish(mut self, last: &Piece, args: &mut [Argument]) -> Result<Tensors> {
        // What was read may be a view of what the piece could overwrite.
        self.trail.clear();
        last.run(args, &mut self.carried)
    }

    /// Runs the prints and checks of a body that has failed since its last read.
    #[track_caller]
    pub fn finish_failed(self, last: Cut, maker: &PieceMaker, args: &[&Tensor]) -> Result<()> {
        if !last.recording.graph.has_effects() && !last.recording.graph.has_checks() {
            return Ok(());
        }
        self.finish(&maker.make_without_donations(last, args), &mut Argument::all_shared(args)).map(drop)
    }

    pub(super) fn get<'a>(&'a self, slot: Slot, args: &[&'a Tensor]) -> &'a Tensor {
        match slot {
            Slot::Argument(position) => args[position],
            Slot::Carried(value) => self.carried[value].as_ref().expect("it is released after its last use"),
        }
    }
}
