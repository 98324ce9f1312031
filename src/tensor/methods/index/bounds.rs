//! What happens to an index that is out of range. The primitives clamp, so a check comes before them.

use crate::base::DType;
use crate::ops::Complaint;
use crate::tensor::Tensor;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OutOfRange {
    Fail,
    Clamp,
    Drop,
}

/// `indices`, on condition that they are in range for an `axis` of `x`.
#[track_caller]
pub(super) fn checked_indices(op: &str, x: &Tensor, axis: usize, indices: &Tensor) -> Tensor {
    let size = x.shape()[axis] as i128;
    // The shapes alone decide whether an empty axis can be indexed.
    if size == 0 {
        return indices.clone();
    }
    indices.checked(-size..=size - 1, || Complaint::Value {
        before: format!("{op}: index "),
        after: format!(" is out of range for axis {axis} of {}, whose size is {size}", x.ty()),
        help: format!("use indices in -{size}..{size}, or `at(..)` with `clamped`, `dropping` or `get_or`"),
    })
}

/// `start`, on condition that `len` entries from there fit in an `axis` of `x`.
#[track_caller]
pub(super) fn checked_start(op: &str, x: &Tensor, axis: usize, start: &Tensor, len: usize) -> Tensor {
    let size = x.shape()[axis] as i64;
    let len = len as i64;
    let complaint = || Complaint::Value {
        before: format!("{op}: {len} entries from "),
        after: format!(" are out of range for axis {axis} of {}, whose size is {size}", x.ty()),
        help: format!("start at {} or before; `raw::{op}` moves a slice to fit", size - len),
    };
    let start = start.checked((-size).into()..=(size - len).into(), complaint);
    if len <= 1 || !start.dtype().is_signed_integer() {
        return start;
    }
    // A start that counts from the end must leave room too.
    let (start, from_end) = (start.cast(DType::I64), start.lt(0));
    from_end.select(from_end.select(&start, -size).checked((-size).into()..=(-len).into(), complaint), &start)
}

/// The greatest `U64`s would turn negative, so they are lowered first.
#[track_caller]
pub(super) fn as_i64(indices: &Tensor) -> Tensor {
    if indices.dtype() == DType::U64 { indices.minimum(i64::MAX) } else { indices.clone() }.cast(DType::I64)
}
