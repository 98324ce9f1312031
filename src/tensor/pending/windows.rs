//! Slices of computed tensors in lazy mode.
//!
//! Most are taken at once, as views, so that they can move from step to step, as a minibatch does. But a program would
//! have to copy a view with gaps, as a stencil's are. So these wait too, with their starts as scalars, which are constants
//! until they change.

use super::defer_one;
use crate::base::{Array, DType, Dims, Location, Result, Scalar};
use crate::ops::{DynamicSlice, Slice};
use crate::tensor::Tensor;

/// Fewer elements are copied faster than their starts are recorded.
const WORTH_DEFERRING: usize = 1 << 10;
/// A part of less than one element in so many is not worth giving a program the whole.
const SMALL_PART: usize = 8;

/// Whether `view`, a slice of `whole`, should rather be made by a program.
pub(in crate::tensor) fn is_worth_deferring(whole: &Array, view: &Array) -> bool {
    view.len() >= WORTH_DEFERRING.max(whole.len() / SMALL_PART) && whole.is_contiguous() && !view.is_contiguous()
}

/// `slice` must be in range.
pub(in crate::tensor) fn defer_slice(slice: &Slice, whole: &Tensor, at: Location) -> Result<Tensor> {
    let lens: Dims = slice.limits.iter().zip(&slice.starts).map(|(limit, start)| limit - start).collect();
    let mut window = whole.clone();
    for (axis, &len) in lens.iter().enumerate().filter(|&(axis, &len)| len < whole.shape()[axis]) {
        let start = Tensor::literal(Scalar::Int(slice.starts[axis] as i128), DType::I64);
        window = defer_one(&DynamicSlice { axis, len }, &[&window, &start], at)?;
    }
    if slice.steps.iter().all(|&step| step == 1) {
        return Ok(window);
    }
    let stride = Slice { starts: Dims::from_elem(0, lens.len()), limits: lens, steps: slice.steps.clone() };
    defer_one(&stride, &[&window], at)
}
