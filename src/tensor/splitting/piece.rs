//! The ops between two reads of a traced function, as a program.

use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use crate::base::{Result, lock};
use crate::compile::{Counters, Donation, Route};
use crate::tensor::execute::Tensors;
use crate::tensor::{Argument, CallOptions, Callable, Promotions, Recording, Tensor};

/// A piece as it was recorded. Its graph takes all of the function's arguments, then the `carried` values, and then its
/// captures. A value that a piece leaves for later ones is known by its position among all of a call's.
pub(crate) struct Cut {
    pub recording: Recording,
    pub carried: Vec<usize>,
    /// The carried values that no later piece can use, in ascending order.
    pub released: Vec<usize>,
}

pub(crate) struct Piece {
    pub callable: Callable,
    carried: Vec<usize>,
    released: Vec<usize>,
}

/// What the pieces of one function share.
pub(crate) struct PieceMaker {
    pub promotions: Arc<Mutex<Promotions>>,
    pub counters: Arc<Counters>,
    pub background: bool,
}

impl PieceMaker {
    /// `donations` are those of the function's `args`.
    pub fn make(&self, cut: Cut, args: &[&Tensor], mut donations: Vec<Donation>, route: Route) -> Piece {
        let Cut { recording, carried, released } = cut;
        let donation = |value| if released.binary_search(value).is_ok() { Donation::Likely } else { Donation::Never };
        donations.extend(carried.iter().map(donation));
        let options = CallOptions { donations, background: self.background, route, counters: self.counters.clone() };
        Piece { callable: Callable::new(recording, args, &mut lock(&self.promotions), options), carried, released }
    }

    /// A piece that leaves the function's `args` as they are.
    pub(super) fn make_without_donations(&self, cut: Cut, args: &[&Tensor]) -> Piece {
        self.make(cut, args, vec![Donation::Never; args.len()], Route::DirectIfPossible)
    }
}

impl Piece {
    #[inline]
    #[track_caller]
    pub fn run(&self, args: &mut [Argument], carried: &mut [Option<Tensor>]) -> Result<Tensors> {
        if carried.is_empty() {
            return self.callable.call(args);
        }
        let mut taken: Tensors = self
            .carried
            .iter()
            .map(|&value| carried[value].clone().expect("it is released after its last use"))
            .collect();
        self.released.iter().for_each(|&value| carried[value] = None);
        let mut operands: SmallVec<[Argument; 16]> = args.iter_mut().map(Argument::reborrow).collect();
        operands.extend(taken.iter_mut().map(Argument::Donatable));
        self.callable.call(&mut operands)
    }

    /// Whether running it does what running `cut` would, if its closures are those of the same source lines.
    pub(super) fn stands_for(&self, cut: &Cut) -> bool {
        self.carried == cut.carried
            && self.released == cut.released
            && self.callable.graph().is_like(&cut.recording.graph)
    }
}
