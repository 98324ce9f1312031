//! Softmax and normalisation over the last axis, and their derivatives, in `f32` and `f64`.

mod function;
mod loops;

use std::borrow::Cow;

pub(crate) use function::{Centre, RowFunction};
pub(super) use loops::peak;
use smallvec::SmallVec;

use super::movement::contiguous;
use super::number::with_float;
use super::parallel;
use crate::base::{Array, Output};

/// The work on one element, in the units of `parallel::GRAIN`.
const COST: usize = 2;

pub(crate) fn softmax(x: &Array, out: &mut Output) {
    run(RowFunction::Softmax, &[x], out, &mut []);
}

pub(crate) fn log_softmax(x: &Array, out: &mut Output) {
    run(RowFunction::LogSoftmax, &[x], out, &mut []);
}

/// `y * (t - sum(y * t))`
pub(crate) fn softmax_tangent(y: &Array, t: &Array, out: &mut Output) {
    run(RowFunction::SoftmaxTangent, &[y, t], out, &mut []);
}

/// `(x - centre(x)) * scale`, where `scale`, which lacks the last axis, is `rsqrt(mean((x - centre(x))²) + eps)`.
pub(crate) fn normalize(x: &Array, centre: Centre, eps: f64, out: &mut Output, scale: &mut Output) {
    if x.len() == 0 {
        with_float!(x.dtype(), T => scale.data_mut().fill(T::NAN));
    }
    run(RowFunction::Normalize(centre, eps), &[x], out, scale.bytes_mut());
}

/// `scale * (t - centre(t) - y * mean(y * t))`
pub(crate) fn normalize_tangent(y: &Array, scale: &Array, t: &Array, centre: Centre, out: &mut Output) {
    run(RowFunction::NormalizeTangent(centre), &[y, scale, t], out, &mut []);
}

/// Shares runs of rows among the threads.
fn run(function: RowFunction, args: &[&Array], out: &mut Output, scales: &mut [u8]) {
    let dtype = out.dtype();
    let len = args[0].shape()[args[0].rank() - 1];
    let args: SmallVec<[Cow<Array>; 3]> = args.iter().map(|arg| contiguous(arg)).collect();
    let width = len * dtype.size();
    let scale_width = if scales.is_empty() { 0 } else { dtype.size() };
    parallel::for_each_row_pair((out.bytes_mut(), width), (scales, scale_width), COST * len, |first, out, scales| {
        let mut runs: [&[u8]; 3] = [&[]; 3];
        for (run, arg) in runs.iter_mut().zip(&args) {
            *run = &arg.bytes()[first * if arg.rank() == args[0].rank() { width } else { dtype.size() }..];
        }
        function.apply(dtype, len, runs, out, scales);
    });
}
