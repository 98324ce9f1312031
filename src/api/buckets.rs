//! Padding an axis whose size varies to one of a few, so that few programs are compiled.

use crate::base::{Placement, misuse, raise, shape};
use crate::tensor::{Mode, Tensor, TensorGroup, isolated};

/// Calls `f` on `x` with `axis` of each tensor padded with zeros to the first of `sizes` that holds it, or past the last
/// to a multiple of that. `f` is also given the true length, as an `I64` scalar, to mask the padding with.
///
/// `f` gives two groups. The first has the padded axis too, and is cut back to the true length; the second is left whole.
///
/// ```
/// use tracewright::prelude::*;
///
/// #[trace]
/// fn center(x: &Tensor, length: &Tensor) -> (Tensor, Tensor) {
///     let mean = x.sum(0) / length.cast(DType::F32);
///     (x - &mean, mean)
/// }
///
/// for values in [vec![1f32, 2.0, 3.0], vec![2.0; 7]] {
///     let (centered, mean) = tracewright::bucketed(center, &Tensor::from(values.clone()), 0, &[8, 64]);
///     assert_eq!((centered.shape(), mean.item::<f32>()?), (&[values.len()][..], 2.0));
/// }
/// assert_eq!(tracewright::stats_of(center).traces, 1);
/// # Ok::<(), tracewright::Error>(())
/// ```
#[track_caller]
pub fn bucketed<X: TensorGroup, Along: TensorGroup, Whole>(
    f: impl FnOnce(&X, &Tensor) -> (Along, Whole),
    x: &X,
    axis: usize,
    sizes: &[usize],
) -> (Along, Whole) {
    let tensors = x.tensors();
    let Some(&length) = tensors.first().and_then(|first| first.shape().get(axis)) else {
        raise(misuse!("bucketed: the argument has no axis {axis}").help("give tensors that all have that axis"))
    };
    expect_size("the argument", &tensors, axis, length);
    let size = bucket(length, sizes);
    let pad = |tensor: &Tensor| {
        let zeros = Tensor::zeros(&shape::resized(tensor.shape(), axis, size - length)[..], tensor.dtype());
        Tensor::concat([tensor, &zeros], axis)
    };
    let padded = if size == length { x.clone() } else { x.map_tensors(|tensor| without_compiling(tensor, pad)) };
    let (along, whole) = f(&padded, &Tensor::from(length as i64));
    expect_size("the first result", &along.tensors(), axis, size);
    let cut = |result: &Tensor| result.narrowed(axis, 0, length);
    (if size == length { along } else { along.map_tensors(|result| without_compiling(result, cut)) }, whole)
}

/// On a device or in lazy mode, each length would have a program of its own, so `resize` runs eagerly on the host.
fn without_compiling(tensor: &Tensor, resize: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
    if Mode::current().depth > 0 {
        return resize(tensor);
    }
    isolated(|| resize(&tensor.clone().placed(&Placement::Host)).placed(&tensor.ty().placement))
}

#[track_caller]
fn bucket(length: usize, sizes: &[usize]) -> usize {
    match sizes {
        [first, ..] if *first > 0 && sizes.is_sorted() => {
            let past_the_last = || length.next_multiple_of(sizes[sizes.len() - 1]);
            sizes.iter().copied().find(|&size| size >= length).unwrap_or_else(past_the_last)
        }
        _ => raise(
            misuse!("bucketed: cannot pad to {sizes:?}").help("give one or more sizes above 0, in ascending order"),
        ),
    }
}

#[track_caller]
fn expect_size(what: &str, tensors: &[Tensor], axis: usize, size: usize) {
    if let Some(other) = tensors.iter().find(|tensor| tensor.shape().get(axis) != Some(&size)) {
        let error = misuse!("bucketed: {what} holds {}, whose axis {axis} is not of size {size}", other.ty());
        raise(error.help("capture the arguments that lack the axis, and give such results second"));
    }
}
