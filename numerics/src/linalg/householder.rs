//! QR factors, from faer's Householder reflections.
//!
//! faer's own driver takes a column for dependent once less than `16 * rows * epsilon` of it is left, and drops that rest:
//! a fiftieth of the column, for 10,000 rows of `f32`. This one reflects every column.

use faer::dyn_stack::MemStack;
use faer::linalg::householder::{
    apply_block_householder_on_the_left_in_place_with_conj as reflect_back,
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflecting_needs,
    apply_block_householder_transpose_on_the_left_in_place_with_conj as reflect, make_householder_in_place,
    upgrade_householder_factor,
};
use faer::linalg::matmul::dot::inner_prod;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::ComplexField;
use faer::traits::math_utils::{from_real, mul_real, one, recip, zero};
use faer::{ColMut, Conj, Mat, MatMut, MatRef, Par, unzip, zip};

use super::threads::on_threads;
use super::{Outcome, working_memory};

/// Up to this many columns are reflected one by one.
const NARROW: usize = 8;
/// From this many multiply-adds on, several threads are faster.
pub(super) const SHARED_WORK: usize = 1 << 30;

pub(super) fn qr<T: ComplexField>(a: &mut [T], rows: usize, q: &mut [T], r: &mut [T], threads: usize) -> Outcome {
    let columns = a.len() / rows;
    let rank = rows.min(columns);
    on_threads(threads, a.len().saturating_mul(rank) >= SHARED_WORK, &mut |par| {
        let reflections = Reflections::of(MatMut::from_column_major_slice_mut(a, rows, columns), par)?;
        r.fill(zero());
        MatMut::from_column_major_slice_mut(r, rank, columns).copy_from_triangular_upper(reflections.upper());
        q.fill(zero());
        q.iter_mut().step_by(rows + 1).for_each(|entry| *entry = one());
        reflections.multiply(MatMut::from_column_major_slice_mut(q, rows, rank), true, par)
    })
}

/// A factored matrix.
pub(super) struct Reflections<'a, T> {
    /// `R` on and above the diagonal, and the vectors of the reflections below it.
    packed: MatRef<'a, T>,
    /// Side by side, the triangular factor of each block of reflections.
    blocks: Mat<T>,
}

impl<'a, T: ComplexField> Reflections<'a, T> {
    pub fn of(mut a: MatMut<'a, T>, par: Par) -> Result<Self, super::Failure> {
        let rank = a.nrows().min(a.ncols());
        let width = (rank / 8).next_power_of_two().clamp(2 * NARROW, 64).min(rank);
        let mut blocks = Mat::zeros(width, rank);
        let mut memory = working_memory(reflecting_needs::<T>(a.nrows(), width, a.ncols()))?;
        factor_blocks(a.rb_mut(), blocks.as_mut(), par, MemStack::new(&mut memory));
        Ok(Self { packed: faer::reborrow::IntoConst::into_const(a), blocks })
    }

    /// Its upper triangle is `R`.
    pub fn upper(&self) -> MatRef<'a, T> {
        self.packed.subrows(0, self.blocks.ncols())
    }

    /// Multiplies `x` by `Q`. If it `is_triangular`, upper, each block leaves the columns before it as they are.
    pub fn multiply(&self, mut x: MatMut<'_, T>, is_triangular: bool, par: Par) -> Outcome {
        let (width, rank) = self.blocks.shape();
        let mut memory = working_memory(reflecting_needs::<T>(x.nrows(), width, x.ncols()))?;
        for start in (0..rank).step_by(width).rev() {
            let end = rank.min(start + width);
            let block = self.blocks.as_ref().get(..end - start, start..end);
            let part = x.rb_mut().get_mut(start.., if is_triangular { start } else { 0 }..);
            reflect_back(self.packed.get(start.., start..end), block, Conj::No, part, par, MemStack::new(&mut memory));
        }
        Ok(())
    }
}

/// Factors `a` in blocks of as many columns as `blocks` has rows.
fn factor_blocks<T: ComplexField>(mut a: MatMut<'_, T>, mut blocks: MatMut<'_, T>, par: Par, stack: &mut MemStack) {
    let (width, rank) = blocks.shape();
    for start in (0..rank).step_by(width) {
        let len = width.min(rank - start);
        let (mut panel, rest) = a.rb_mut().get_mut(start.., start..).split_at_col_mut(len);
        let mut block = blocks.rb_mut().get_mut(..len, start..start + len);
        if len <= NARROW {
            factor_columns(panel.rb_mut(), block.rb_mut().diagonal_mut().column_vector_mut());
        } else {
            let inner = NARROW.max(len / 4);
            factor_blocks(panel.rb_mut(), block.rb_mut().subrows_mut(0, inner), Par::Seq, stack);
            // Only the diagonals of the inner blocks are kept, and the rest is made from them.
            for column in inner..len {
                block[(column, column)] = block[(column % inner, column)].clone();
            }
        }
        upgrade_householder_factor(block.rb_mut(), panel.rb(), len, 1, Par::Seq);
        if rest.ncols() > 0 {
            reflect(panel.rb(), block.rb(), Conj::Yes, rest, par, stack);
        }
    }
}

/// A reflection is `I - v v* / divisor`, where `v` is 1 and then what is left below the diagonal.
fn factor_columns<T: ComplexField>(mut a: MatMut<'_, T>, mut divisors: ColMut<'_, T>) {
    for index in 0..a.ncols() {
        let (mut head, mut row, tail, mut rest) = a.rb_mut().get_mut(index.., index..).split_at_mut(1, 1);
        let mut vector = tail.col_mut(0);
        let divisor = make_householder_in_place(&mut head[(0, 0)], vector.rb_mut()).tau;
        divisors[index] = from_real(&divisor);
        let scale = recip(&divisor);
        for column in 0..rest.ncols() {
            let below = rest.rb_mut().col_mut(column);
            let along = &row[(0, column)] + inner_prod(vector.rb().transpose(), Conj::Yes, below.rb(), Conj::No);
            let amount = mul_real(&along, &scale);
            row[(0, column)] -= &amount;
            zip!(below, vector.rb()).for_each(|unzip!(entry, part)| *entry -= &amount * part);
        }
    }
}
