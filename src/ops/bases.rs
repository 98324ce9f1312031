//! What the rules of `Qr`, `Eigh` and `Svd` share. A basis is the columns of a matrix, and is chosen as the kernels choose it.

use super::matrices::{part, sizes};
use super::*;
use crate::base::{DType, Dims, Result, TensorType, ensure};
use crate::kernels::Reduction;
use crate::kernels::linalg::orthogonal::LEADING_SHARE;

/// The rows and columns of an operand.
pub(super) fn checked(name: &str, a: &TensorType) -> Result<[usize; 2]> {
    ensure!(!a.dtype.is_half(), "{name}: cannot take {a}");
    matrix_size(name, a)
}

/// The type with the batch axes of `a`, and then these.
pub(super) fn for_each(a: &TensorType, dtype: DType, last: &[usize]) -> TensorType {
    TensorType::new(dtype, &Dims::from_iter(a.shape[..a.rank() - 2].iter().chain(last).copied()))
}

pub(super) fn all_empty<'e>(to: &'e dyn Emit, types: &[TensorType]) -> Vals<'e> {
    types.iter().map(|ty| Val::filled(to, 0.0, ty)).collect()
}

pub(super) fn diagonal(a: Val) -> Val {
    part(a, Binary::Eq).sum(&[a.rank() - 1])
}

/// One of the `values` for each column of `like`, repeated down it.
pub(super) fn by_column<'e>(values: Val<'e>, like: Val<'e>) -> Val<'e> {
    values.unreduce(&like.shape(), &[like.rank() - 2])
}

pub(super) fn by_row<'e>(values: Val<'e>, like: Val<'e>) -> Val<'e> {
    values.unreduce(&like.shape(), &[like.rank() - 1])
}

pub(super) fn squares(a: Val) -> Val {
    if a.dtype().is_complex() { a.real().square() + a.imag().square() } else { a.square() }
}

/// Numbers of magnitude 1 in the directions of `x`, and 1 for 0.
pub(super) fn phases(x: Val) -> Val {
    let size = sizes(x);
    let near = size.ne(0.0).select(x / size.convert(x.dtype()), 1.0);
    near / squares(near).unary(Unary::Sqrt).convert(x.dtype())
}

/// `1 / x`, or 0 where rounding could have made `x` of a zero, given the `values` of each matrix's spectrum.
pub(super) fn inverse_unless_noise<'e>(x: Val<'e>, values: Val<'e>) -> Val<'e> {
    let last = values.rank() - 1;
    let noise = x.dtype().epsilon() * 4.0 * (values.shape()[last] as f64).sqrt();
    let is_noise =
        x.abs().binary(Binary::Le, (values.abs().reduce(Reduction::Max, &[last]) * noise).spread(&x.shape()));
    is_noise.select(x.full(0.0), 1.0 / is_noise.select(x.full(1.0), x))
}

/// For each column of `basis`, the entry of `x` that is where its leading one is.
pub(super) fn at_leading<'e>(basis: Val<'e>, x: Val<'e>) -> Val<'e> {
    let axis = basis.rank() - 2;
    let squares = squares(basis);
    let is_large = squares.ge(by_column(squares.reduce(Reduction::Max, &[axis]) * LEADING_SHARE, basis));
    let first = is_large.convert(DType::I32).apply(&ArgReduce { kind: Reduction::Max, axis }, &[]);
    Val::iota(x.to, DType::I64, &x.shape(), axis).eq(by_column(first, x)).select(x, 0.0).sum(&[axis])
}

/// The factor for each column that makes its leading entry positive.
pub(super) fn turns(basis: Val) -> Val {
    phases(at_leading(basis, basis)).conj()
}

/// How fast each column of a complex `basis` must turn for its leading entry to stay real, as it moves by `tangent`.
pub(super) fn turning<'e>(basis: Val<'e>, tangent: Val<'e>) -> Val<'e> {
    let leading = at_leading(basis, basis).real();
    leading.full(0.0).with_imag(-at_leading(basis, tangent).imag() / leading)
}

/// What is taken off each matrix before it is factored, so that no square is out of range and every iteration ends.
pub(super) struct Measure<'e> {
    /// A power of two near the greatest entry.
    unit: Val<'e>,
    is_finite: Val<'e>,
}

impl<'e> Measure<'e> {
    /// With `a` in those units, or zeros if it is not finite.
    pub fn of(a: Val<'e>) -> (Self, Val<'e>) {
        let axes = [a.rank() - 2, a.rank() - 1];
        let dtype = a.dtype().real();
        let (limit, exponent_bits) = dtype.units_of_measure();
        let greatest = sizes(a).reduce(Reduction::Max, &axes).max(limit.recip()).min(limit);
        let bits = greatest.apply(&Bitcast(dtype.unsigned()), &[]) & exponent_bits as f64;
        let unit = bits.apply(&Bitcast(dtype), &[]);
        let is_finite = a.unary(Unary::IsFinite).reduce(Reduction::Min, &axes);
        (Self { unit, is_finite }, is_finite.spread(&a.shape()).select(a.scaled((1.0 / unit).spread(&a.shape())), 0.0))
    }

    /// A result that does not grow with the matrix.
    pub fn checked(&self, x: Val<'e>) -> Val<'e> {
        self.is_finite.spread(&x.shape()).select(x, f64::NAN)
    }

    /// One that does.
    pub fn restored(&self, x: Val<'e>) -> Val<'e> {
        self.checked(x.scaled(self.unit.spread(&x.shape())))
    }
}
