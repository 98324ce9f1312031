//! Checks of dtypes, axes and sizes, reported under the name that the user called.

use super::arguments::{Axes, Axis};
use crate::base::{DType, Dims, OrRaise, TensorType};
use crate::tensor::Tensor;

/// Raises a misuse error, with the remedy after a semicolon.
macro_rules! refuse {
    ($($message:expr),+ $(; $($help:expr),+)?) => {
        $crate::base::raise($crate::base::misuse!($($message),+)$(.help(format_args!($($help),+)))?)
    };
}
pub(crate) use refuse;

/// Calls [`refuse`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($rest:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::tensor::methods::check::refuse!($($rest)+);
        }
    };
}
pub(crate) use require;

/// The dtypes that an op takes.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Any,
    Bool,
    Integer,
    Float,
    /// Floats and complex numbers.
    Inexact,
    /// Integers and floats.
    Number,
    /// Those, and complex numbers.
    Arithmetic,
    /// All but complex numbers.
    Ordered,
    /// Integers and booleans.
    Bits,
}

impl Kind {
    #[inline]
    pub fn admits(self, dtype: DType) -> bool {
        match self {
            Self::Any => true,
            Self::Bool => dtype == DType::Bool,
            Self::Integer => dtype.is_integer(),
            Self::Float => dtype.is_float(),
            Self::Inexact => dtype.is_inexact(),
            Self::Number => dtype != DType::Bool && !dtype.is_complex(),
            Self::Arithmetic => dtype != DType::Bool,
            Self::Ordered => !dtype.is_complex(),
            Self::Bits => !dtype.is_inexact(),
        }
    }

    #[inline]
    #[track_caller]
    pub fn expect(self, op: &str, x: &Tensor) {
        if !self.admits(x.dtype()) {
            self.refuse(op, x.ty());
        }
    }

    /// Checks the `dtype` argument of an op that makes a tensor.
    #[track_caller]
    pub fn expect_dtype(self, op: &str, dtype: DType) {
        let (name, example) = self.description();
        require!(self.admits(dtype), "{op}: needs {name} dtype, not {dtype}"; "pass one such as `DType::{example:?}`");
    }

    #[cold]
    #[track_caller]
    pub fn refuse(self, op: &str, ty: &TensorType) -> ! {
        let (name, example) = self.description();
        require!(!ty.dtype.is_complex(), "{op}: needs {name} tensor, not {ty}"; "take `real`, `imag` or `abs` first");
        refuse!("{op}: needs {name} tensor, not {ty}"; "convert it first, as with `cast(DType::{example:?})`")
    }

    fn description(self) -> (&'static str, DType) {
        match self {
            Self::Ordered => ("a real", DType::F32),
            Self::Any | Self::Number | Self::Arithmetic => ("an integer or float", DType::F32),
            Self::Bool => ("a bool", DType::Bool),
            Self::Integer => ("an integer", DType::I64),
            Self::Float | Self::Inexact => ("a float", DType::F32),
            Self::Bits => ("an integer or bool", DType::I64),
        }
    }
}

/// `position` counted from the front, if it is in `-len..len`.
pub(super) fn wrapped(position: i128, len: usize) -> Option<usize> {
    let position = if position < 0 { position + len as i128 } else { position };
    usize::try_from(position).ok().filter(|&position| position < len)
}

/// One axis of `x`, counted from the front.
#[track_caller]
pub(crate) fn axis(op: &str, x: &Tensor, axis: impl Axis) -> usize {
    axis_among(op, x, x.rank(), axis.get())
}

/// An axis of a result that has `rank` axes.
#[track_caller]
pub(super) fn axis_among(op: &str, x: &Tensor, rank: usize, axis: i128) -> usize {
    match wrapped(axis, rank) {
        Some(axis) => axis,
        None if rank == 0 => refuse!("{op}: axis {axis} is out of range for {}, which has no axes", x.ty()),
        None => refuse!("{op}: axis {axis} is out of range for {}", x.ty(); "use an axis from -{rank} to {}", rank - 1),
    }
}

/// Distinct axes of `x`, in the order given.
#[track_caller]
pub(super) fn axes(op: &str, x: &Tensor, axes: &impl Axes) -> Dims {
    axes_among(op, x, x.rank(), axes)
}

/// Distinct axes of a result that has `rank` axes.
#[track_caller]
pub(super) fn axes_among(op: &str, x: &Tensor, rank: usize, axes: &impl Axes) -> Dims {
    let Some(listed) = axes.listed() else { return (0..rank).collect() };
    let mut resolved = Dims::new();
    for &given in &listed {
        let axis = axis_among(op, x, rank, given);
        require!(!resolved.contains(&axis), "{op}: {listed:?} repeats axis {axis} of {}", x.ty(); "name each axis once");
        resolved.push(axis);
    }
    resolved
}

/// Refuses a result past the limits on rank and element count.
#[track_caller]
pub(crate) fn limits(op: &str, dtype: DType, shape: &[usize]) {
    TensorType::new(dtype, shape).check_limits(op).or_raise();
}

#[track_caller]
pub(crate) fn least_rank(op: &str, x: &Tensor, rank: usize) {
    require!(x.rank() >= rank, "{op}: needs rank {rank} or more, not {}", x.ty(); "add axes with `expand_dims`");
}

#[track_caller]
pub(crate) fn same_dtype(op: &str, a: &Tensor, b: &Tensor) {
    let breadth = |x: &Tensor| (x.dtype().is_complex(), x.dtype().is_float());
    require!(
        a.dtype() == b.dtype(), "{op}: {} and {} have different dtypes", a.ty(), b.ty();
        "convert one of them, as with `cast(DType::{:?})`", if breadth(b) > breadth(a) { b } else { a }.dtype()
    );
}
