//! Autodiff and batching, as stages over other stages. Rules for primitives are in `ops`; those for subgraphs are here.

mod batch;
mod custom_jvp;
mod derivative;
mod forward;
mod forward_nested;
mod linear_ops;
mod linear_solve;
mod linearize;
mod linearize_scan;
mod linearize_while;
mod push_forward;
mod reach;
mod reverse;
mod silence;
mod sums;
mod transpose;
mod transpose_nested;
mod transpose_op;
mod transpose_while;

pub(crate) use batch::batch;
pub(crate) use derivative::Derivative;
pub(crate) use forward::{Dual, Forward};
pub(crate) use linearize::differentiable_inputs;
pub(crate) use push_forward::push_forward;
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
