//! The innermost loops of products, for kernels that cut their work into cache-sized tiles themselves.
//!
//! # Safety
//! Every function needs matrices that are valid for the sizes that it is given, and a result that nothing else uses.

use super::micro::{Factor, Panel};
use super::offsets::Offsets;
use super::pack::Pack;
use super::worker::pieces;
use crate::kernels::prefetch::Upcoming;

/// A matrix with any strides.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct Strided<T> {
    pub start: *const T,
    pub row_stride: usize,
    pub column_stride: usize,
}

impl<T> Strided<T> {
    pub fn by_rows(start: *const T, row_stride: usize) -> Self {
        Self { start, row_stride, column_stride: 1 }
    }

    pub fn transposed(self) -> Self {
        Self { start: self.start, row_stride: self.column_stride, column_stride: self.row_stride }
    }

    /// Without so many rows at the top.
    pub fn below(self, rows: usize) -> Self {
        Self { start: self.start.wrapping_add(rows * self.row_stride), ..self }
    }
}

/// A result, whose columns lie side by side.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct Written<T> {
    pub start: *mut T,
    pub row_stride: usize,
    /// Whether to add to it instead of replacing it.
    pub accumulate: bool,
}

impl<T> Written<T> {
    pub fn replacing(start: *mut T, row_stride: usize) -> Self {
        Self { start, row_stride, accumulate: false }
    }

    pub fn adding(start: *mut T, row_stride: usize) -> Self {
        Self { start, row_stride, accumulate: true }
    }
}

fn panel<'a, T>([rows, depth, width]: [usize; 3], a: Strided<T>, b: Strided<T>, c: Written<T>) -> Panel<'a, T> {
    Panel {
        rows,
        depth,
        width,
        a: a.start,
        a_rows: Offsets::Even(a.row_stride),
        a_depth: Offsets::Even(a.column_stride),
        b: b.start,
        b_stride: b.row_stride,
        c: c.start,
        c_rows: Offsets::Even(c.row_stride),
        accumulate: c.accumulate,
        upcoming: None,
    }
}

/// `a [M, K]` times `b [K, N]`, whose columns lie side by side and are read in whole vectors.
pub(in crate::kernels) unsafe fn multiply<T: Factor>(sizes: [usize; 3], a: Strided<T>, b: Strided<T>, c: Written<T>) {
    // SAFETY: see the module.
    unsafe { multiply_fetching(sizes, a, b, c, None) }
}

/// `multiply`, which meanwhile asks for what is `upcoming`.
pub(in crate::kernels) unsafe fn multiply_fetching<T: Factor>(
    sizes: [usize; 3],
    a: Strided<T>,
    b: Strided<T>,
    c: Written<T>,
    upcoming: Option<&Upcoming>,
) {
    let kernels = T::kernels();
    let whole = Panel { upcoming, ..panel(sizes, a, b, c) };
    for columns in pieces(0..whole.width, kernels.width) {
        let b = whole.b.wrapping_add(columns.start);
        let c = whole.c.wrapping_add(columns.start);
        // SAFETY: see the module.
        unsafe { kernels.outer[kernels.vectors(columns.len()) - 1](&Panel { width: columns.len(), b, c, ..whole }) };
    }
}

/// `a [M, K]` times the transpose of `b [N, K]`. The columns of both lie side by side.
pub(in crate::kernels) unsafe fn dot_rows<T: Factor>(sizes: [usize; 3], a: Strided<T>, b: Strided<T>, c: Written<T>) {
    // SAFETY: see the module.
    unsafe { (T::kernels().dots)(&panel(sizes, a, b, c)) }
}

/// Writes the transpose of `source [rows, columns]`. The target's rows are filled up to whole vectors with their last
/// element.
pub(in crate::kernels) unsafe fn transpose<T: Factor>([rows, columns]: [usize; 2], source: Strided<T>, to: Written<T>) {
    let job = Pack {
        depth: columns,
        width: rows,
        source: source.start,
        rows: Offsets::Even(source.column_stride),
        column_stride: source.row_stride,
        target: to.start,
    };
    // SAFETY: see the module.
    unsafe { (T::kernels().copy)(&job, to.row_stride) }
}
