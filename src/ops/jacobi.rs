//! Singular values and eigenvalues in StableHLO, by Hestenes's one-sided Jacobi method. XLA's own `Eigh` stops at the precision
//! of `f32`.
//!
//! Pairs of columns are rotated until all are orthogonal. Their lengths are then the values, and the product of the rotations
//! the right vectors. Each step rotates disjoint pairs at once, and moves the columns on as in a round-robin tournament.

use smallvec::smallvec;

use super::bases::{by_column, diagonal, phases, squares};
use super::matrices::{region, reorder, sizes};
use super::*;
use crate::base::{DType, Scalar, shape};
use crate::kernels::Reduction;

/// It takes about ten.
const MOST_SWEEPS: usize = 40;

/// The values, and the left and right vectors, of finite matrices that are not wide and whose squares are in range.
pub(super) fn decomposed<'e>(to: &'e Lowering, a: Val<'e>) -> [Val<'e>; 3] {
    let [rows, columns] = [a.rank() - 2, a.rank() - 1];
    let n = a.shape()[columns];
    // Rotating the rows of `R` takes fewer sweeps than its columns would, and gives the left vectors of `R`.
    let factors = a.emit(&Qr, &[a]);
    let r = factors[1];
    let lines = orthogonalised(to, r);

    let lengths = squares(lines.narrow(columns, 0, n)).sum(&[columns]).unary(Unary::Sqrt);
    let order = lengths.apply(&ArgSort { descending: true, count: n }, &[]);
    let sorted = reorder(lines, order).matrix_transpose();
    // Dividing by the lengths would give no direction for a value of zero.
    let scaled = sorted.narrow(rows, 0, n);
    let right = scaled.emit(&Qr, &[scaled]);
    [
        reorder(lengths, order),
        factors[0].matmul(sorted.narrow(rows, n, n)),
        right[0] * by_column(phases(diagonal(right[1])), r),
    ]
}

/// The eigenvalues, ascending, and the eigenvectors, of finite Hermitian matrices whose squares are in range.
pub(super) fn diagonalised<'e>(to: &'e Lowering, a: Val<'e>) -> [Val<'e>; 2] {
    let [rows, columns] = [a.rank() - 2, a.rank() - 1];
    let n = a.shape()[columns];
    // After a shift by a norm, no value is negative, and the singular vectors are the eigenvectors.
    let by_rows = sizes(a).sum(&[columns]).reduce(Reduction::Max, &[rows]);
    let shift = by_rows.min(squares(a).sum(&[rows, columns]).unary(Unary::Sqrt)).convert(a.dtype());
    let shifted = region(a, Binary::Eq).select(a + shift.spread(&a.shape()), a);
    let vectors = orthogonalised(to, shifted).narrow(columns, n, n);
    let values = (vectors.conj().matmul(a) * vectors).real().sum(&[columns]);
    let order = values.apply(&ArgSort { descending: false, count: n }, &[]);
    [reorder(values, order), reorder(vectors, order).matrix_transpose()]
}

/// A line, in `[B.., n, 2n]`, for each column of the adjoint of the square `a`: that column once it is rotated, and then the same
/// column of the product of the rotations.
fn orthogonalised<'e>(to: &'e Lowering, a: Val<'e>) -> Val<'e> {
    let axis = a.rank() - 2;
    let n = a.shape()[axis];
    let lines = Val::concat(&[a.conj(), region(a, Binary::Eq).convert(a.dtype())], axis + 1);
    if n == 1 {
        return lines;
    }
    let pairs = n.div_ceil(2);
    // A line of zeros is never rotated, and a whole sweep brings every line back to its place.
    let padded = if n == 2 * pairs { lines } else { Val::concat(&[lines, lines.narrow(axis, 0, 1).full(0.0)], axis) };
    let flag = |value: i128| Val::scalar(to, Scalar::Int(value), DType::Bool);
    let start = [
        Val::scalar(to, Scalar::Int(0), DType::I64),
        flag(1),
        padded.narrow(axis, 0, pairs),
        padded.narrow(axis, pairs, pairs),
    ];
    let sweep = |state: &[Val<'e>]| {
        let swept = to.repeat(2 * pairs - 1, &[flag(0), state[2], state[3]], |_, state| {
            let [has_turned, first, second] = rotated(state[1], state[2], n);
            let [first, second] = moved_on(first, second);
            smallvec![state[0] | has_turned, first, second]
        });
        [state[0] + 1.0].into_iter().chain(swept).collect()
    };
    let done = to.while_loop(&start, |state| state[0].lt(MOST_SWEEPS as f64) & state[1], sweep);
    Val::concat(&done[2..], axis).narrow(axis, 0, n)
}

/// Whether any pair was not yet orthogonal in its first `n` entries, and the pairs once they are.
fn rotated<'e>(first: Val<'e>, second: Val<'e>, n: usize) -> [Val<'e>; 3] {
    let last = first.rank() - 1;
    let [x, y] = [first, second].map(|lines| lines.narrow(last, 0, n));
    let [of_x, of_y] = [x, y].map(|lines| squares(lines).sum(&[last]));
    let product = (x.conj() * y).sum(&[last]);
    let phase = phases(product);
    let overlap = (product * phase.conj()).real();
    let epsilon = overlap.dtype().epsilon();
    // What is left of a dependent column only shrinks, so it is let be once it is far below rounding.
    let is_slanted = overlap.gt(of_x.unary(Unary::Sqrt) * of_y.unary(Unary::Sqrt) * (epsilon * (n as f64).sqrt()))
        & of_x.min(of_y).gt(of_x.max(of_y) * epsilon.powi(4));
    let cotangent = (of_y - of_x) / (overlap * 2.0);
    let size = 1.0 / (cotangent.abs() + (cotangent.square() + 1.0).unary(Unary::Sqrt));
    let tangent = is_slanted.select(cotangent.lt(0.0).select(-size, size), 0.0);
    let cosine = 1.0 / (tangent.square() + 1.0).unary(Unary::Sqrt);
    let [cosine, sine] = [cosine, phase.scaled(cosine * tangent)].map(|x| x.spread(&first.shape()));
    let has_turned = (is_slanted & tangent.ne(0.0)).reduce(Reduction::Max, &shape::others(last, &[]));
    [has_turned, first.scaled(cosine) - second * sine.conj(), first * sine + second.scaled(cosine)]
}

/// The first line stays, and the others go one place round.
fn moved_on<'e>(first: Val<'e>, second: Val<'e>) -> [Val<'e>; 2] {
    let axis = first.rank() - 2;
    let pairs = first.shape()[axis];
    if pairs == 1 {
        return [first, second];
    }
    let mut top = vec![first.narrow(axis, 0, 1), second.narrow(axis, 0, 1)];
    top.extend((pairs > 2).then(|| first.narrow(axis, 1, pairs - 2)));
    [Val::concat(&top, axis), Val::concat(&[second.narrow(axis, 1, pairs - 1), first.narrow(axis, pairs - 1, 1)], axis)]
}
