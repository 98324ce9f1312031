//! Attention and its derivatives, in memory that is linear in the lengths.
//!
//! Queries are `[B.., Q, D]`, keys `[B.., K, D]` and values `[B.., K, E]`. Scores exist only a tile at a time. Beside its
//! result, each query leaves two *statistics*, its greatest score and the weight of that, from which the derivatives make
//! its weights again. One logarithm in their place would lose the weights of a row whose scores are all huge.

mod backward;
mod forward;
mod problem;
mod row;
mod sight;
mod tangent;
mod tile;

use problem::Problem;

use super::vector::with_float_vector;
use crate::base::{Array, Output};

/// What becomes of a key that a query may not look at.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Hidden {
    /// It has no part in the result, and a query that sees no key gives zeros. A float mask hides with negative infinity.
    Ignored,
    /// Its score is replaced with the `f64` that has these bits, and a float mask is only added. That is attention as it
    /// is written by hand, with all that this does to NaN.
    Scored(u64),
}

pub(crate) struct Attending<'a> {
    /// `f32` or `f64`.
    pub queries: &'a Array,
    /// These two may be 16-bit floats beside `f32` queries.
    pub keys: &'a Array,
    pub values: &'a Array,
    /// `I32`, `[B.., Q]`: the keys from this position on are hidden.
    pub ends: Option<&'a Array>,
    /// `[B.., Q, K]`: `Bool`, or of the queries' dtype.
    pub mask: Option<&'a Array>,
    pub scale: f64,
    pub hidden: Hidden,
}

/// What `attention` gave.
pub(crate) struct Attended<'a> {
    pub result: &'a Array,
    pub statistics: &'a Array,
}

/// Writes `[B.., Q, E]`, and the statistics `[B.., Q, 2]`.
pub(crate) fn attention(of: &Attending, result: &mut Output, statistics: &mut Output) {
    with_float_vector!(of.queries.dtype(), V of T => match Problem::<T>::with_shared_keys(of) {
        // SAFETY: `V` was chosen for the CPU.
        Some(problem) => unsafe { forward::run::<V, T>(&problem, result.data_mut(), statistics.data_mut()) },
        None => zero([result, statistics]),
    });
}

/// The change of the result for these changes of the queries, keys and values. Hidden keys must be `Ignored`.
pub(crate) fn attention_tangent(of: &Attending, attended: &Attended, tangents: [&Array; 3], out: &mut Output) {
    with_float_vector!(of.queries.dtype(), V of T => match Problem::<T>::new(of) {
        // SAFETY: `V` was chosen for the CPU.
        Some(problem) => unsafe { tangent::run::<V, T>(&problem, attended, tangents, out.data_mut()) },
        None => zero([out]),
    });
}

/// The cotangents of the queries, keys and values. Hidden keys must be `Ignored`.
pub(crate) fn attention_gradients(of: &Attending, attended: &Attended, cotangent: &Array, out: &mut [Output; 3]) {
    zero(out.each_mut());
    with_float_vector!(of.queries.dtype(), V of T => if let Some(problem) = Problem::<T>::new(of) {
        // SAFETY: `V` was chosen for the CPU.
        unsafe { backward::run::<V, T>(&problem, attended, cotangent, out.each_mut().map(Output::data_mut)) };
    });
}

fn zero<const N: usize>(outputs: [&mut Output; N]) {
    outputs.into_iter().for_each(|output| output.bytes_mut().fill(0));
}
