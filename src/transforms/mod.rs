//! Autodiff and batching, as stages over other stages. Rules for primitives are in `ops`; those for subgraphs are here.

mod batch;
mod derivative;
mod forward;
mod forward_nested;
mod linear_ops;
mod linearize;
mod linearize_scan;
mod reach;
mod reverse;
mod silence;
mod sums;
mod transpose;
mod transpose_nested;
mod transpose_op;

pub(crate) use batch::batch;
pub(crate) use derivative::Derivative;
pub(crate) use forward::{Dual, Forward};
pub(crate) use linearize::differentiable_inputs;
pub(crate) use reverse::{Reverse, Tape};
pub(crate) use silence::checked_only_if;
pub(crate) use transpose::transpose;

/// The items whose flag is set.
pub(crate) fn chosen<T: Clone>(items: &[T], flags: &[bool]) -> Vec<T> {
    items.iter().zip(flags).filter(|&(_, &flag)| flag).map(|(item, _)| item.clone()).collect()
}

fn count(flags: &[bool]) -> usize {
    flags.iter().filter(|&&flag| flag).count()
}
