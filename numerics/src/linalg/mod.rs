//! Factoring one matrix, which is not empty. Unless its strides are given, it lies column by column.

mod householder;
mod spectral;
mod strips;
mod threads;
mod triangular;

use faer::c64;
use faer::dyn_stack::{MemBuffer, StackReq};

/// Why there is no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The matrix has none, or an iteration did not converge. The outputs hold anything.
    NoAnswer,
    /// So many bytes of working memory could not be allocated.
    NoMemory(usize),
}

/// Whether the outputs were written.
pub type Outcome = Result<(), Failure>;

/// Runs a task for each index below a count, on any threads.
pub type Share = fn(usize, &(dyn Fn(usize) + Sync));

/// One triangle of a square matrix.
#[derive(Clone, Copy)]
pub struct Triangle<'a, T> {
    /// From the matrix's first element to its last.
    pub data: &'a [T],
    /// Its number of rows.
    pub side: usize,
    /// Whether it lies row by row.
    pub is_row_major: bool,
    /// Which triangle is read.
    pub is_lower: bool,
    /// Whether the diagonal is taken as 1.
    pub has_unit_diagonal: bool,
}

/// An element of a matrix. Each function may use as many `threads` as it is given, which must be 1 or always the same.
pub trait Factor: Sized {
    /// The type of its magnitude.
    type Real;

    /// Replaces the lower triangle by its Cholesky factor, and the rest by zeros.
    fn cholesky(a: &mut [Self], side: usize, share: Share) -> Outcome;

    /// Replaces `a` by its factors with partial pivoting, of whose product row `i` was row `rows[i]`. A singular matrix has no answer.
    fn lu(a: &mut [Self], rows: &mut [i64], share: Share) -> Outcome;

    /// Replaces `b`, which lies row by row, by the `x` with `a x = b`.
    fn solve_triangular(a: Triangle<'_, Self>, b: &mut [Self], threads: usize);

    /// Writes the reduced factors of `a`, which has so many `rows`, and is overwritten.
    fn qr(a: &mut [Self], rows: usize, q: &mut [Self], r: &mut [Self], threads: usize) -> Outcome;

    /// Writes the eigenvalues, ascending, of the finite Hermitian matrix with this lower triangle.
    fn eigh(a: &[Self], values: &mut [Self::Real], vectors: Option<&mut [Self]>, threads: usize) -> Outcome;

    /// Writes the singular values, descending, of the finite `a`, which is not wide, and is overwritten. The `vectors` are the
    /// left ones and the right ones.
    fn svd(a: &mut [Self], values: &mut [Self::Real], vectors: Option<[&mut [Self]; 2]>, threads: usize) -> Outcome;
}

macro_rules! factors {
    ($($T:ident: $Real:ident),*) => {$(
        impl Factor for $T {
            type Real = $Real;

            fn cholesky(a: &mut [Self], side: usize, share: Share) -> Outcome {
                strips::cholesky(a, side, share)
            }

            fn lu(a: &mut [Self], rows: &mut [i64], share: Share) -> Outcome {
                strips::lu(a, rows, share)
            }

            fn solve_triangular(a: Triangle<'_, Self>, b: &mut [Self], threads: usize) {
                triangular::solve_triangular(a, b, threads);
            }

            fn qr(a: &mut [Self], rows: usize, q: &mut [Self], r: &mut [Self], threads: usize) -> Outcome {
                householder::qr(a, rows, q, r, threads)
            }

            fn eigh(a: &[Self], values: &mut [$Real], vectors: Option<&mut [Self]>, threads: usize) -> Outcome {
                spectral::eigh(a, values, vectors, threads)
            }

            fn svd(a: &mut [Self], values: &mut [$Real], vectors: Option<[&mut [Self]; 2]>, threads: usize) -> Outcome {
                spectral::svd(a, values, vectors, threads)
            }
        }
    )*};
}
factors!(f32: f32, f64: f64, c64: f64);

fn working_memory(needs: StackReq) -> Result<MemBuffer, Failure> {
    MemBuffer::try_new(needs).map_err(|_| Failure::NoMemory(needs.size_bytes()))
}
