//! Handing a stack of matrices to faer, which wants each to lie column by column.

use tracewright_numerics::linalg::{Failure, Outcome};

use super::entry::Entry;
use super::side;
use crate::base::{Array, DType, Error, OrRaise, Output, Plain, raise, shape};
use crate::kernels::elementwise::convert;
use crate::kernels::movement::{contiguous, copy};
use crate::kernels::parallel::{self, Disjoint};
use crate::kernels::simd;

/// What faer computes a dtype in. It takes a minute to compile for each type, so `C64` has none of its own.
pub(super) fn working(dtype: DType) -> DType {
    if dtype.is_complex() { DType::C128 } else { dtype.widened() }
}

/// Evaluates `$body` with `$T` as the Rust type of a `working` dtype.
#[rustfmt::skip]
macro_rules! with_working {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::base::DType::C128 => { type $T = ::num_complex::Complex64; $body }
            float => $crate::kernels::number::with_float!(float, $T => $body),
        }
    };
}
pub(super) use with_working;

pub(super) fn transposed(a: &Array) -> Array {
    a.permute(&shape::moving(a.rank(), a.rank() - 1, a.rank() - 2))
}

/// Room for a result of each of the matrices `a`, with these last axes.
pub(super) fn room(a: &Array, dtype: DType, last: &[usize]) -> Output {
    Output::new(dtype, &shape::join(&[&a.shape()[..a.rank() - 2], last])).or_raise()
}

/// A copy of `a`, in its `working` dtype.
pub(super) fn by_columns(a: &Array) -> Output {
    let turned = transposed(&convert(a, working(a.dtype())));
    let mut out = Output::new(turned.dtype(), turned.shape()).or_raise();
    copy(&turned, &mut out);
    out
}

/// `by_columns` of the Hermitian part of `a`, of which only the lower triangle is right.
pub(super) fn hermitian_by_columns(a: &Array) -> Output {
    let n = side(a);
    let a = convert(a, working(a.dtype()));
    let mut out = by_columns(&a);
    let mirrored = contiguous(&a);
    with_working!(a.dtype(), T => parallel::for_each_rows(out.data_mut::<T>(), n, n, |first, columns| {
        let rows = mirrored.data::<T>()[first * n..].chunks(n);
        simd::wide(#[inline(always)] || {
            for ((column, row), index) in columns.chunks_mut(n).zip(rows).zip(first..) {
                for (entry, &mirrored) in column[index % n..].iter_mut().zip(&row[index % n..]) {
                    *entry = entry.averaged(mirrored);
                }
            }
        });
    }));
    out
}

/// The matrices that lie `by_columns` in `out`, as `dtype`.
pub(super) fn from_columns(out: Output, dtype: DType) -> Array {
    convert(&transposed(&out.finish()), dtype).into_owned()
}

/// Calls `factor` for each of the matrices `a`, with its equal share of each output, and the threads that it may use.
pub(super) fn for_each_matrix<const N: usize>(
    a: &Array,
    outputs: [&mut Output; N],
    factor: impl Fn(usize, [&mut [u8]; N], usize) + Sync,
) {
    let (batch, &[rows, columns]) = a.shape().split_last_chunk().expect("a matrix has two axes");
    let count: usize = batch.iter().product();
    let threads = if count == 1 { parallel::threads() } else { 1 };
    let outputs = outputs.map(|out| Disjoint::new(out.bytes_mut()));
    parallel::for_each_range(count, (rows * columns).saturating_mul(columns), &|indices| {
        for index in indices {
            // SAFETY: each matrix has its own share, and is in one range.
            let shares =
                outputs.each_ref().map(|out| unsafe { out.slice(index * (out.len() / count), out.len() / count) });
            // faer's complex reciprocal passes through subnormal numbers for ordinary operands.
            simd::keeping_subnormals(|| factor(index, shares, threads));
        }
    });
}

pub(super) fn typed<T: Plain>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}

pub(super) fn has_answer(outcome: Outcome) -> bool {
    match outcome {
        Err(Failure::NoMemory(bytes)) => raise(Error::out_of_memory(bytes)),
        outcome => outcome.is_ok(),
    }
}
