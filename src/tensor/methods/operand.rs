//! Operands that are tensors or Rust scalars, and the broadcasting that brings them to one type.

use std::borrow::Cow;

use half::{bf16, f16};
use num_complex::Complex;

use super::arguments::for_integers;
use super::check::{self, Kind, refuse, require};
use crate::base::{DType, Dims, Scalar, TensorType, shape};
use crate::raw::{self, Binary};
use crate::tensor::Tensor;

/// A tensor, a reference to one, or a Rust number or `bool`. A Rust scalar takes the dtype of the tensor that it meets,
/// but is computed with as an `f32` where that is a 16-bit float.
pub trait Operand: sealed::Operand {}
impl<T: sealed::Operand> Operand for T {}

/// What an [`Operand`] holds.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Tensor(&'a Tensor),
    /// With the dtype that it takes when it meets no tensor.
    Scalar(Scalar, DType),
}

pub(crate) mod sealed {
    pub trait Operand {
        fn value(&self) -> super::Value<'_>;
    }
}

macro_rules! operands {
    ($($(<$P:ident>)? for $T:ty, |$x:ident| $value:expr;)*) => {$(
        impl<$($P: sealed::Operand)?> sealed::Operand for $T {
            #[inline]
            fn value(&self) -> Value<'_> {
                let $x = self;
                $value
            }
        }
    )*};
}

operands! {
    for Tensor, |x| Value::Tensor(x);
    for Value<'_>, |x| *x;
    <T> for &T, |x| (**x).value();
    <T> for &mut T, |x| (**x).value();
    for bool, |x| Value::Scalar(Scalar::Int((*x).into()), DType::Bool);
    for f16, |x| Value::Scalar(Scalar::Float((*x).into()), DType::F32);
    for bf16, |x| Value::Scalar(Scalar::Float((*x).into()), DType::F32);
    for f32, |x| Value::Scalar(Scalar::Float((*x).into()), DType::F32);
    for f64, |x| Value::Scalar(Scalar::Float(*x), DType::F32);
    for Complex<f32>, |x| Value::Scalar(Scalar::Complex(x.re.into(), x.im.into()), DType::C64);
    for Complex<f64>, |x| Value::Scalar(Scalar::Complex(x.re, x.im), DType::C64);
    for i128, |x| Value::Scalar(Scalar::Int(*x), DType::I64);
    for u128, |x| Value::Scalar(i128::try_from(*x).map_or(Scalar::Float(*x as f64), Scalar::Int), DType::U64);
}

macro_rules! integer_operands {
    ($($T:ident)*) => {
        operands! { $(for $T, |x| Value::Scalar(Scalar::Int(*x as i128), integer_dtype(size_of::<$T>(), $T::MIN != 0));)* }
    };
}
for_integers!(integer_operands);

pub(super) const fn integer_dtype(size: usize, signed: bool) -> DType {
    let dtype = match size {
        1 => DType::I8,
        2 => DType::I16,
        4 => DType::I32,
        _ => DType::I64,
    };
    if signed { dtype } else { dtype.unsigned() }
}

impl<'a> Value<'a> {
    pub(crate) fn shape(self) -> &'a [usize] {
        match self {
            Self::Tensor(x) => x.shape(),
            Self::Scalar(..) => &[],
        }
    }

    /// This operand broadcast to `shape`. A tensor must have `dtype` already, and a scalar must fit it.
    #[track_caller]
    pub(crate) fn conform(self, op: &str, dtype: DType, shape: &[usize]) -> Cow<'a, Tensor> {
        match self {
            Self::Tensor(x) => {
                require!(
                    x.dtype() == dtype, "{op}: got {} where the dtype must be {dtype}", x.ty();
                    "convert it with `cast(DType::{dtype:?})`"
                );
                stretch(op, x, shape)
            }
            Self::Scalar(value, _) => {
                expect_fit(op, value, dtype, shape);
                let scalar = Tensor::literal(value, dtype);
                Cow::Owned(if shape.is_empty() { scalar } else { stretch(op, &scalar, shape).into_owned() })
            }
        }
    }

    /// As [`conform`](Self::conform), but as `F32` if `dtype` is a 16-bit float, to which a scalar is then never rounded.
    #[track_caller]
    pub(crate) fn conform_widened(self, op: &str, dtype: DType, shape: &[usize]) -> Tensor {
        match self {
            Self::Tensor(x) => stretch(op, &self.conform(op, dtype, x.shape()).widened(), shape).into_owned(),
            Self::Scalar(..) => self.conform(op, dtype.widened(), shape).into_owned(),
        }
    }

    /// This operand as `F64`, whatever its dtype, broadcast to `shape`.
    #[track_caller]
    pub(crate) fn in_f64(self, op: &str, shape: &[usize]) -> Tensor {
        match self {
            Self::Tensor(x) => {
                // The first checks under the caller's dtype. The second sums the gradient before it is rounded.
                stretch(op, x, shape);
                stretch(op, &x.cast(DType::F64), shape).into_owned()
            }
            Self::Scalar(..) => self.conform(op, DType::F64, shape).into_owned(),
        }
    }
}

#[track_caller]
fn expect_fit(op: &str, value: Scalar, dtype: DType, shape: &[usize]) {
    require!(
        value.fits(dtype), "{op}: the scalar {value} does not fit {}", TensorType::new(dtype, shape);
        "a scalar takes the tensor's dtype; `cast` the tensor to one that holds it"
    );
}

/// `x` broadcast to `shape` by NumPy's rule.
#[track_caller]
pub(crate) fn stretch<'a>(op: &str, x: &'a Tensor, shape: &[usize]) -> Cow<'a, Tensor> {
    if x.shape() == shape {
        return Cow::Borrowed(x);
    }
    require!(
        shape::broadcast(x.shape(), shape).is_some_and(|both| both[..] == *shape),
        "{op}: cannot broadcast {} to the shape {shape:?}", x.ty();
        "aligned from the last axis, each size must equal the new one or be 1"
    );
    check::limits(op, x.dtype(), shape);
    Cow::Owned(raw::broadcast(x, shape, &(shape.len() - x.rank()..shape.len()).collect::<Dims>()))
}

/// The shape that `values` broadcast to.
#[track_caller]
pub(crate) fn common_shape(op: &str, values: &[Value]) -> Dims {
    let mut common = Dims::new();
    for value in values {
        let Some(both) = shape::broadcast(&common, value.shape()) else {
            let types = values.iter().filter_map(|value| match value {
                Value::Tensor(x) => Some(x.ty().to_string()),
                Value::Scalar(..) => None,
            });
            refuse!(
                "{op}: cannot broadcast {} together", types.collect::<Vec<_>>().join(" and ");
                "aligned from the last axis, sizes must be equal or 1; add axes with `expand_dims` or `NewAxis`"
            );
        };
        common = both;
    }
    common
}

/// The dtype in which two operands meet.
#[track_caller]
pub(crate) fn common_dtype(op: &str, kind: Kind, a: Value, b: Value) -> DType {
    match (a, b) {
        (Value::Scalar(_, a), Value::Scalar(_, b)) => {
            if (b.is_inexact() && !a.is_complex()) || a == DType::Bool {
                b
            } else {
                a
            }
        }
        (Value::Tensor(x), other) | (other, Value::Tensor(x)) => {
            if let Value::Tensor(other) = other {
                check::same_dtype(op, x, other);
            }
            kind.expect(op, x);
            x.dtype()
        }
    }
}

/// Two operands as tensors of one dtype and shape.
#[track_caller]
fn pair<'a>(op: &str, kind: Kind, a: Value<'a>, b: Value<'a>) -> (Cow<'a, Tensor>, Cow<'a, Tensor>) {
    let dtype = common_dtype(op, kind, a, b);
    let shape = common_shape(op, &[a, b]);
    (a.conform(op, dtype, &shape), b.conform(op, dtype, &shape))
}

/// As [`pair`], but with 16-bit floats as `F32`.
#[track_caller]
pub(super) fn widened_pair(op: &str, kind: Kind, a: Value, b: Value) -> (Tensor, Tensor) {
    let dtype = common_dtype(op, kind, a, b);
    let shape = common_shape(op, &[a, b]);
    (a.conform_widened(op, dtype, &shape), b.conform_widened(op, dtype, &shape))
}

/// A binary primitive with broadcasting and scalars.
#[inline]
#[track_caller]
pub(super) fn binary(op: &str, kind: Kind, primitive: Binary, a: Value, b: Value) -> Tensor {
    match (a, b) {
        (Value::Tensor(a), Value::Tensor(b)) if a.ty().matches(b.ty()) && kind.admits(a.dtype()) => {
            raw::binary(primitive, a, b)
        }
        _ => broadcast_binary(op, kind, primitive, a, b),
    }
}

#[track_caller]
fn broadcast_binary(op: &str, kind: Kind, primitive: Binary, a: Value, b: Value) -> Tensor {
    // The ops are the same for every value of the scalar, so that a changing one does not change the program.
    if let (Value::Tensor(x), Value::Scalar(..)) | (Value::Scalar(..), Value::Tensor(x)) = (a, b)
        && x.dtype().is_half()
        && primitive != Binary::NextAfter
    {
        // A bound that every result would reach must fit, as a scalar that is stored must.
        if let Value::Scalar(bound, _) = b
            && primitive == if bound.to_f64() > 0.0 { Binary::Max } else { Binary::Min }
        {
            expect_fit(op, bound, x.dtype(), x.shape());
        }
        let (a, b) = widened_pair(op, kind, a, b);
        let result = raw::binary(primitive, &a, &b);
        return if result.dtype().is_float() { result.cast(x.dtype()) } else { result };
    }
    let (a, b) = pair(op, kind, a, b);
    raw::binary(primitive, &a, &b)
}
