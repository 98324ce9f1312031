//! Autodiff and batching, as stages over other stages. Rules for primitives are in `ops`; those for subgraphs are here.

mod adjoint;
mod batch;
mod forward;
mod reach;
mod reverse;
mod reverse_scan;
mod sums;
mod transpose;

pub(crate) use batch::batch;
pub(crate) use forward::{Dual, Forward};
pub(crate) use reverse::{Reverse, Tape};
pub(crate) use transpose::transpose;

/// The items whose flag is set.
pub(crate) fn chosen<T: Clone>(items: &[T], flags: &[bool]) -> Vec<T> {
    items.iter().zip(flags).filter(|&(_, &flag)| flag).map(|(item, _)| item.clone()).collect()
}

fn count(flags: &[bool]) -> usize {
    flags.iter().filter(|&&flag| flag).count()
}
