//! QR factors, eigenvalues and singular values on faer. No array is empty.
//!
//! A matrix that is not finite has only NaN for results. Each vector has a free sign, or phase, which is chosen so that its
//! leading entry is positive: then every backend gives the same vectors.

use tracewright_numerics::linalg::Factor;

use super::entry::Entry;
use super::side;
use super::stacks::{
    by_columns, for_each_matrix, from_columns, has_answer, hermitian_by_columns, room, typed, with_working,
};
use crate::base::{Array, Output};
use crate::kernels::elementwise::convert;
use crate::kernels::fold::Max;
use crate::kernels::lanes::fold_pairs;
use crate::kernels::math::Real;
use crate::kernels::number::{Float, Number};
use crate::kernels::simd;

/// A vector's leading entry is the first whose square is this share of the greatest. The greatest itself is often tied, and
/// this is near no simple ratio.
pub(crate) const LEADING_SHARE: f64 = 0.4321;

/// The reduced factors. The diagonal of a real `R` has LAPACK's signs, and that of a complex one is not negative.
pub(crate) fn qr(a: &Array) -> [Array; 2] {
    let [rows, columns] = [a.shape()[a.rank() - 2], side(a)];
    let rank = rows.min(columns);
    let is_complex = a.dtype().is_complex();
    let mut work = by_columns(a);
    let [mut q, mut r] = [[rank, rows], [columns, rank]].map(|last| room(a, work.dtype(), &last));
    with_working!(work.dtype(), T => for_each_matrix(a, [&mut work, &mut q, &mut r], |_, parts, threads| {
        let [a, q, r] = parts.map(typed::<T>);
        let Some(unit) = measure(a).filter(|_| has_answer(T::qr(a, rows, q, r, threads))) else {
            return [q, r].into_iter().for_each(spoil);
        };
        for index in (0..rank).filter(|_| is_complex) {
            let turn = turn_to_positive(r[index * rank + index]);
            multiply(&mut q[index * rows..][..rows], turn.conjugate());
            r[index..].iter_mut().step_by(rank).skip(index).for_each(|entry| *entry *= turn);
            r[index * rank + index] = T::from_part(r[index * rank + index].real());
        }
        multiply(r, T::from_part(unit));
    }));
    [q, r].map(|factor| from_columns(factor, a.dtype()))
}

/// The eigenvalues of the Hermitian part, ascending, and perhaps its eigenvectors.
pub(crate) fn eigh(a: &Array, gives_vectors: bool) -> Vec<Array> {
    let n = side(a);
    let mut work = hermitian_by_columns(a);
    let mut values = room(a, work.dtype().real(), &[n]);
    let mut vectors = room(a, work.dtype(), &[n * usize::from(gives_vectors), n]);
    with_working!(work.dtype(), T => for_each_matrix(a, [&mut work, &mut values, &mut vectors], |_, [a, values, vectors], threads| {
        let [a, vectors] = [a, vectors].map(typed::<T>);
        let values = typed(values);
        a.chunks_mut(n).enumerate().for_each(|(index, column)| column[..index].fill(T::number(0.0)));
        let unit = measure(a).filter(|_| has_answer(T::eigh(a, values, gives_vectors.then_some(vectors), threads)));
        let Some(unit) = unit else {
            spoil(values);
            return spoil(vectors);
        };
        multiply(values, unit);
        vectors.chunks_mut(n).for_each(|vector| multiply(vector, turn_to_positive(leading(vector))));
    }));
    results(a, values, gives_vectors.then_some([vectors]))
}

/// The singular values of matrices that are not wide, descending, and perhaps the left vectors and the right ones, as columns.
pub(crate) fn svd(a: &Array, gives_vectors: bool) -> Vec<Array> {
    let [rows, n] = [a.shape()[a.rank() - 2], side(a)];
    let mut work = by_columns(a);
    let mut values = room(a, work.dtype().real(), &[n]);
    let [mut left, mut right] = [rows, n].map(|len| room(a, work.dtype(), &[n * usize::from(gives_vectors), len]));
    let dtype = work.dtype();
    let outputs = [&mut work, &mut values, &mut left, &mut right];
    with_working!(dtype, T => for_each_matrix(a, outputs, |_, [a, values, left, right], threads| {
        let [a, left, right] = [a, left, right].map(typed::<T>);
        let values = typed(values);
        let unit = measure(a).filter(|_| has_answer(T::svd(a, values, gives_vectors.then_some([&mut *left, &mut *right]), threads)));
        let Some(unit) = unit else {
            spoil(values);
            return [left, right].into_iter().for_each(spoil);
        };
        multiply(values, unit);
        for (left, right) in left.chunks_mut(rows).zip(right.chunks_mut(n)) {
            let turn = turn_to_positive(leading(right));
            multiply(left, turn);
            multiply(right, turn);
        }
    }));
    results(a, values, gives_vectors.then_some([left, right]))
}

fn results<const N: usize>(a: &Array, values: Output, vectors: Option<[Output; N]>) -> Vec<Array> {
    let values = convert(&values.finish(), a.dtype().real()).into_owned();
    [values].into_iter().chain(vectors.into_iter().flatten().map(|vectors| from_columns(vectors, a.dtype()))).collect()
}

/// Divides a finite matrix by a power of two near its greatest entry, which it gives, so that no square is out of range.
fn measure<T: Entry>(matrix: &mut [T]) -> Option<T::Part> {
    let parts: &[T::Part] = bytemuck::cast_slice(matrix);
    let greatest = simd::wide(
        #[inline(always)]
        || fold_pairs::<Max, T::Part>(parts, parts, |part, _| part.abs()).to_f64(),
    );
    let limit = if size_of::<T::Part>() == size_of::<f32>() { 2f64.powi(120) } else { 2f64.powi(1000) };
    let unit = f64::from_bits(greatest.clamp(limit.recip(), limit).to_bits() & f64::INFINITY.to_bits());
    greatest.is_finite().then(|| {
        multiply(matrix, T::number(unit.recip()));
        T::Part::of(unit)
    })
}

fn leading<T: Entry>(vector: &[T]) -> T {
    let parts: &[T::Part] = bytemuck::cast_slice(vector);
    let square = |entry: T| (entry * entry.conjugate()).real();
    let greatest = match parts.len() == vector.len() {
        true => simd::wide(
            #[inline(always)]
            || fold_pairs::<Max, T::Part>(parts, parts, T::Part::times),
        ),
        false => vector.iter().fold(T::Part::ZERO, |greatest, &entry| greatest.greater(square(entry))),
    };
    vector.iter().copied().find(|&entry| square(entry) >= greatest * T::Part::of(LEADING_SHARE)).unwrap_or(vector[0])
}

/// The number of magnitude 1 whose product with `entry` is not negative.
fn turn_to_positive<T: Entry>(entry: T) -> T {
    if entry == T::number(0.0) {
        return T::number(1.0);
    }
    let near = entry.over(T::from_part(entry.size())).conjugate();
    near.over(T::from_part((near * near.conjugate()).real().sqrt()))
}

fn multiply<T: Entry>(entries: &mut [T], factor: T) {
    if factor != T::number(1.0) {
        simd::wide(
            #[inline(always)]
            || entries.iter_mut().for_each(|entry| *entry = *entry * factor),
        );
    }
}

fn spoil<T: Entry>(entries: &mut [T]) {
    entries.fill(T::number(f64::NAN));
}
