//! The values that rules compute with, and the ops on them as methods and operators.

use std::ops;

use smallvec::SmallVec;

use super::*;
use crate::base::{Array, DType, Dims, Scalar, TensorType, shape};
use crate::kernels::Reduction;

/// A value in a rule. Shapes must agree exactly, but a plain number stands for a tensor full of it.
#[derive(Clone, Copy)]
pub(crate) struct Val<'e> {
    pub to: &'e dyn Emit,
    pub id: Id,
}

pub(crate) type Vals<'e> = SmallVec<[Val<'e>; 2]>;

/// A value, or a number that takes the type of the other operand.
pub(crate) trait Like<'e> {
    fn like(self, other: Val<'e>) -> Val<'e>;
}

impl<'e> Like<'e> for Val<'e> {
    fn like(self, _: Val<'e>) -> Val<'e> {
        self
    }
}

impl<'e> Like<'e> for f64 {
    fn like(self, other: Val<'e>) -> Val<'e> {
        other.full(self)
    }
}

impl<'e> Val<'e> {
    pub fn new(to: &'e dyn Emit, id: Id) -> Self {
        Self { to, id }
    }

    pub fn constant(to: &'e dyn Emit, array: Array) -> Self {
        Self::new(to, to.emit(&Constant(array), &[])[0])
    }

    pub fn scalar(to: &'e dyn Emit, value: Scalar, dtype: DType) -> Self {
        Self::constant(to, Array::scalar(value, dtype))
    }

    pub fn filled(to: &'e dyn Emit, value: f64, ty: &TensorType) -> Self {
        Self::scalar(to, Scalar::Float(value), ty.dtype).broadcast(&ty.shape, &[])
    }

    pub fn iota(to: &'e dyn Emit, dtype: DType, shape: &[usize], axis: usize) -> Self {
        Self::new(to, to.emit(&Iota { dtype, shape: shape.into(), axis }, &[])[0])
    }

    pub fn ty(self) -> TensorType {
        self.to.ty(self.id)
    }

    pub fn shape(self) -> Dims {
        self.ty().shape
    }

    pub fn dtype(self) -> DType {
        self.ty().dtype
    }

    pub fn rank(self) -> usize {
        self.ty().rank()
    }

    /// Applies `op` to `args`, wherever this value is.
    pub fn emit(self, op: &dyn Primitive, args: &[Self]) -> Vals<'e> {
        let args: Ids = args.iter().map(|arg| arg.id).collect();
        self.to.emit(op, &args).into_iter().map(|id| Self::new(self.to, id)).collect()
    }

    /// The first result of `op` on this value and `rest`.
    pub fn apply(self, op: &dyn Primitive, rest: &[Self]) -> Self {
        let args: Ids = [self].iter().chain(rest).map(|arg| arg.id).collect();
        Self::new(self.to, self.to.emit(op, &args)[0])
    }

    /// A tensor of this one's type, full of `value`.
    pub fn full(self, value: f64) -> Self {
        Self::filled(self.to, value, &self.ty())
    }

    /// `tangent`, or zeros of this value's type.
    pub fn or_zeros(self, tangent: Option<Self>) -> Self {
        tangent.unwrap_or_else(|| self.full(0.0))
    }

    /// The sum of the terms that are there.
    pub fn total(terms: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        terms.into_iter().flatten().reduce(|sum, term| sum + term)
    }

    pub fn unary(self, op: Unary) -> Self {
        self.apply(&op, &[])
    }

    pub fn binary(self, op: Binary, other: impl Like<'e>) -> Self {
        self.apply(&op, &[other.like(self)])
    }

    /// `yes` where this mask is set, and `no` elsewhere.
    pub fn select(self, yes: Self, no: impl Like<'e>) -> Self {
        self.apply(&Select, &[yes, no.like(yes)])
    }

    /// `select` that leaves what it does not choose out of gradients, with a mask that may have only the leading axes.
    pub fn choose(self, yes: Self, no: impl Like<'e>) -> Self {
        self.spread(&yes.shape()).apply(&Choose, &[yes, no.like(yes)])
    }

    /// Repeats to `shape`, of which this value has the leading axes.
    pub fn spread(self, shape: &[usize]) -> Self {
        self.broadcast(shape, &Dims::from_iter(0..self.rank()))
    }

    pub fn convert(self, dtype: DType) -> Self {
        if self.dtype() == dtype { self } else { self.apply(&Convert(dtype), &[]) }
    }

    /// Repeats to `shape`; axis `k` becomes axis `axes[k]`.
    pub fn broadcast(self, shape: &[usize], axes: &[usize]) -> Self {
        if *self.shape() == *shape {
            self
        } else {
            self.apply(&Broadcast { shape: shape.into(), axes: axes.into() }, &[])
        }
    }

    /// Puts back the `axes` that a reduction took from `shape`.
    pub fn unreduce(self, shape: &[usize], axes: &[usize]) -> Self {
        self.broadcast(shape, &shape::others(shape.len(), axes))
    }

    /// Repeats along a new first axis.
    pub fn repeat(self, size: usize) -> Self {
        self.unreduce(&shape::join(&[&[size], &self.shape()]), &[0])
    }

    pub fn reshape(self, shape: &[usize]) -> Self {
        if *self.shape() == *shape { self } else { self.apply(&Reshape(shape.into()), &[]) }
    }

    pub fn transpose(self, permutation: &[usize]) -> Self {
        if shape::is_identity(permutation) { self } else { self.apply(&Transpose(permutation.into()), &[]) }
    }

    pub fn move_axis(self, from: usize, to: usize) -> Self {
        self.transpose(&shape::moving(self.rank(), from, to))
    }

    /// Swaps the last two axes.
    pub fn matrix_transpose(self) -> Self {
        self.move_axis(self.rank() - 1, self.rank() - 2)
    }

    /// `len` entries of one axis, from `start`.
    pub fn narrow(self, axis: usize, start: usize, len: usize) -> Self {
        let shape = self.shape();
        let starts = shape::resized(&Dims::from_elem(0, shape.len()), axis, start);
        let limits = shape::resized(&shape, axis, start + len);
        let steps = Dims::from_elem(1, shape.len());
        if len == shape[axis] { self } else { self.apply(&Slice { starts, limits, steps }, &[]) }
    }

    pub fn concat(parts: &[Self], axis: usize) -> Self {
        parts[0].apply(&Concat(axis), &parts[1..])
    }

    pub fn reduce(self, kind: Reduction, axes: &[usize]) -> Self {
        if axes.is_empty() { self } else { self.apply(&Reduce { kind, axes: axes.into() }, &[]) }
    }

    pub fn sum(self, axes: &[usize]) -> Self {
        self.reduce(Reduction::Sum, axes)
    }

    pub fn matmul(self, other: Self) -> Self {
        self.apply(&MatMul, &[other])
    }

    pub fn square(self) -> Self {
        self * self
    }
}

macro_rules! methods {
    ($($unary:ident $Unary:ident),*; $($binary:ident $Binary:ident),*) => {
        impl<'e> Val<'e> {
            $(pub fn $unary(self) -> Self {
                self.unary(Unary::$Unary)
            })*
            $(pub fn $binary(self, other: impl Like<'e>) -> Self {
                self.binary(Binary::$Binary, other)
            })*
        }
    };
}
methods!(exp Exp, log Log, rsqrt Rsqrt, abs Abs; eq Eq, ne Ne, lt Lt, gt Gt, ge Ge, max Max, min Min);

macro_rules! operators {
    ($($Trait:ident $method:ident $op:ident),*) => {$(
        impl<'e, R: Like<'e>> ops::$Trait<R> for Val<'e> {
            type Output = Self;
            fn $method(self, other: R) -> Self {
                self.binary(Binary::$op, other)
            }
        }

        impl<'e> ops::$Trait<Val<'e>> for f64 {
            type Output = Val<'e>;
            fn $method(self, other: Val<'e>) -> Val<'e> {
                other.full(self).binary(Binary::$op, other)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl ops::Neg for Val<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}
