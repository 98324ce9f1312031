//! Cholesky and LU factors, a strip of columns at a time, on the caller's threads.
//!
//! Once a strip is factored, each later one is updated from it in a task of its own. The task of the next strip also factors
//! that, so no thread waits for it. faer shares out each product instead, which gains nothing below a thousand rows. The strips
//! are the same for any number of threads, and so are the bits.

use std::sync::{Mutex, PoisonError};

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::ComplexField;
use faer::traits::math_utils::{is_finite, one, recip, zero};
use faer::{Accum, MatMut, MatRef, Par};

use super::{Failure, Outcome, Share, working_memory};

/// Wide enough for products to run at full speed.
const WIDTH: usize = 96;
/// A matrix up to this side is one strip.
const WHOLE: usize = 2 * WIDTH;

/// The columns from `start`, with all their rows.
struct Strip<'a, T> {
    start: usize,
    columns: MatMut<'a, T>,
}

/// How a factorisation treats its strips. `Found` is what factoring one gives besides its entries.
struct Method<T, Found> {
    factor: fn(&mut Strip<T>) -> Result<Found, Failure>,
    /// Brings any other strip up to date with the factored one, which starts at this column.
    update: fn(&mut Strip<T>, usize, MatRef<T>, &Found),
}

impl<T: ComplexField, Found: Send + Sync> Method<T, Found> {
    /// What was found for each strip.
    fn run(&self, a: &mut [T], side: usize, share: Share) -> Result<Vec<Found>, Failure> {
        let width = if side <= WHOLE { side } else { WIDTH };
        let strip = |(index, entries): (usize, _)| {
            let columns = MatMut::from_column_major_slice_mut(entries, side, width.min(side - index * width));
            Mutex::new(Strip { start: index * width, columns })
        };
        let strips = Vec::from_iter(a.chunks_mut(width * side).enumerate().map(strip));
        let lock = |index: usize| strips[index].lock().unwrap_or_else(PoisonError::into_inner);
        let mut found = vec![(self.factor)(&mut lock(0))?];
        for current in 0..strips.len() {
            let factored = lock(current);
            let next = Mutex::new(None);
            // The later strips, which are the work, come first.
            share(strips.len() - 1, &|task| {
                let index = (current + 1 + task) % strips.len();
                let mut strip = lock(index);
                (self.update)(&mut strip, factored.start, factored.columns.rb(), &found[current]);
                if index == current + 1 {
                    *next.lock().unwrap_or_else(PoisonError::into_inner) = Some((self.factor)(&mut strip));
                }
            });
            found.extend(next.into_inner().unwrap_or_else(PoisonError::into_inner).transpose()?);
        }
        Ok(found)
    }
}

pub(super) fn cholesky<T: ComplexField>(a: &mut [T], side: usize, share: Share) -> Outcome {
    Method { factor: factor_cholesky, update: update_cholesky }.run(a, side, share)?;
    a.chunks_mut(side).enumerate().for_each(|(index, column)| column[..index].fill(zero()));
    Ok(())
}

fn factor_cholesky<T: ComplexField>(strip: &mut Strip<T>) -> Outcome {
    let width = strip.columns.ncols();
    let (mut square, below) = strip.columns.rb_mut().get_mut(strip.start.., ..).split_at_row_mut(width);
    let mut memory = working_memory(cholesky_in_place_scratch::<T>(width, Par::Seq, Default::default()))?;
    cholesky_in_place(square.rb_mut(), Default::default(), Par::Seq, MemStack::new(&mut memory), Default::default())
        .map_err(|_| Failure::NoAnswer)?;
    solve_lower_triangular_in_place(square.rb().conjugate(), below.transpose_mut(), Par::Seq);
    Ok(())
}

fn update_cholesky<T: ComplexField>(strip: &mut Strip<T>, start: usize, factored: MatRef<T>, (): &()) {
    if strip.start > start {
        let beside = factored.get(strip.start.., ..);
        let level = beside.subrows(0, strip.columns.ncols());
        matmul(
            strip.columns.rb_mut().get_mut(strip.start.., ..),
            Accum::Add,
            beside,
            level.adjoint(),
            -one::<T>(),
            Par::Seq,
        );
    }
}

/// The rows that pivoting moves: where to, and where from.
type Moves = Vec<[usize; 2]>;

pub(super) fn lu<T: ComplexField>(a: &mut [T], rows: &mut [i64], share: Share) -> Outcome {
    let side = rows.len();
    rows.iter_mut().zip(0..).for_each(|(slot, row)| *slot = row);
    for moves in (Method { factor: factor_lu, update: update_lu }).run(a, side, share)? {
        rearrange(rows, &moves, &mut Vec::new());
    }
    Ok(())
}

fn factor_lu<T: ComplexField>(strip: &mut Strip<T>) -> Result<Moves, Failure> {
    let start = strip.start;
    let mut panel = strip.columns.rb_mut().get_mut(start.., ..);
    let (height, width) = panel.shape();
    let [mut order, mut inverse] = [(); 2].map(|()| vec![0usize; height]);
    let mut memory = working_memory(lu_in_place_scratch::<usize, T>(height, width, Par::Seq, Default::default()))?;
    lu_in_place(panel.rb_mut(), &mut order, &mut inverse, Par::Seq, MemStack::new(&mut memory), Default::default());
    // faer multiplies by the reciprocal of each pivot.
    if !(0..width).all(|index| is_finite(&recip(&panel[(index, index)]))) {
        return Err(Failure::NoAnswer);
    }
    Ok(order
        .into_iter()
        .enumerate()
        .filter(|(to, from)| to != from)
        .map(|(to, from)| [start + to, start + from])
        .collect())
}

fn update_lu<T: ComplexField>(strip: &mut Strip<T>, start: usize, factored: MatRef<T>, moves: &Moves) {
    let mut held = Vec::new();
    for column in strip.columns.rb_mut().col_iter_mut() {
        rearrange(column.try_as_col_major_mut().expect("columns are runs").as_slice_mut(), moves, &mut held);
    }
    if strip.start > start {
        let (square, beside) = factored.get(start.., ..).split_at_row(factored.ncols());
        let (mut level, below) = strip.columns.rb_mut().get_mut(start.., ..).split_at_row_mut(factored.ncols());
        solve_unit_lower_triangular_in_place(square, level.rb_mut(), Par::Seq);
        matmul(below, Accum::Add, beside, level.rb(), -one::<T>(), Par::Seq);
    }
}

fn rearrange<T: Clone>(column: &mut [T], moves: &Moves, held: &mut Vec<T>) {
    held.extend(moves.iter().map(|&[_, from]| column[from].clone()));
    moves.iter().zip(held.drain(..)).for_each(|(&[to, _], entry)| column[to] = entry);
}
