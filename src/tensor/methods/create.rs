//! Making tensors: from Rust values, filled with one value, and as ranges and grids.

use super::arguments::{Shape, TensorList};
use super::check::{self, Kind, refuse, require};
use super::operand::{Operand, Value, stretch};
use crate::base::{Array, DType, Dims, Element, Scalar, TensorType, shape};
use crate::raw;
use crate::tensor::Tensor;

impl Tensor {
    /// A tensor of `values` in row-major order.
    #[track_caller]
    pub fn from_vec<T: Element>(values: Vec<T>, shape: impl Shape) -> Tensor {
        from_values("from_vec", &values, shape.sizes())
    }

    /// A tensor of a copy of `values`, in row-major order.
    #[track_caller]
    pub fn from_slice<T: Element>(values: &[T], shape: impl Shape) -> Tensor {
        from_values("from_slice", values, shape.sizes())
    }

    /// A tensor of zeros.
    #[doc(alias = "empty")]
    #[track_caller]
    pub fn zeros(shape: impl Shape, dtype: DType) -> Tensor {
        fill("zeros", shape.sizes(), 0, dtype)
    }

    /// A tensor of ones.
    #[track_caller]
    pub fn ones(shape: impl Shape, dtype: DType) -> Tensor {
        fill("ones", shape.sizes(), 1, dtype)
    }

    /// A tensor filled with `value`: a scalar that fits `dtype`, or a tensor, which is cast and broadcast.
    #[track_caller]
    pub fn full(shape: impl Shape, value: impl Operand, dtype: DType) -> Tensor {
        fill("full", shape.sizes(), value, dtype)
    }

    /// Zeros of this tensor's shape and dtype.
    #[doc(alias = "empty_like")]
    #[track_caller]
    pub fn zeros_like(&self) -> Tensor {
        fill("zeros_like", self.shape(), 0, self.dtype()).placed(&self.ty().placement)
    }

    /// Ones of this tensor's shape and dtype.
    #[track_caller]
    pub fn ones_like(&self) -> Tensor {
        fill("ones_like", self.shape(), 1, self.dtype()).placed(&self.ty().placement)
    }

    /// [`full`](Tensor::full) with this tensor's shape and dtype.
    #[track_caller]
    pub fn full_like(&self, value: impl Operand) -> Tensor {
        fill("full_like", self.shape(), value, self.dtype()).placed(&self.ty().placement)
    }

    /// `0, 1, ..., n - 1`, all of which must fit `dtype`.
    #[track_caller]
    pub fn arange(n: usize, dtype: DType) -> Tensor {
        Kind::Number.expect_dtype("arange", dtype);
        check::limits("arange", dtype, &[n]);
        expect_fit("arange", Scalar::Int(n.saturating_sub(1) as i128), dtype);
        raw::iota(&[n], 0, dtype)
    }

    /// `start, start + step, ...` up to but not including `stop`. The three are Rust scalars, since they fix the shape.
    #[track_caller]
    pub fn arange_step(start: impl Operand, stop: impl Operand, step: impl Operand, dtype: DType) -> Tensor {
        Kind::Number.expect_dtype("arange_step", dtype);
        let (Value::Scalar(start, _), Value::Scalar(stop, _), Value::Scalar(step, _)) =
            (start.value(), stop.value(), step.value())
        else {
            refuse!("arange_step: the bounds and step fix the shape, so they cannot be tensors"; "scale and shift an `arange`");
        };
        require!(
            step.to_f64() != 0.0 && [start, stop, step].iter().all(|value| value.to_f64().is_finite() && value.imag() == 0.0),
            "arange_step: cannot count from {start} to {stop} by {step}"; "give finite bounds and a step other than 0"
        );
        expect_fit("arange_step", start, dtype);
        if dtype.is_float() {
            let n = ((stop.to_f64() - start.to_f64()) / step.to_f64()).ceil() as usize;
            return progression("arange_step", start.to_f64(), step.to_f64(), n).cast(dtype);
        }
        let (Scalar::Int(start), Scalar::Int(stop), Scalar::Int(step)) = (start, stop, step) else {
            refuse!("arange_step: the bounds and step of a range of {dtype} must be integers"; "use a float dtype");
        };
        let span = if (stop > start) == (step > 0) { stop.abs_diff(start) } else { 0 };
        let n = usize::try_from(span.div_ceil(step.unsigned_abs())).unwrap_or(usize::MAX);
        check::limits("arange_step", dtype, &[n]);
        expect_fit("arange_step", Scalar::Int(start + n.saturating_sub(1) as i128 * step), dtype);
        // Wrapping arithmetic on the low 64 bits is right for signed and unsigned results alike.
        (raw::iota(&[n], 0, DType::I64) * step as i64 + start as i64).cast(dtype)
    }

    /// `n` evenly spaced values from `start` to `stop`, both included.
    #[track_caller]
    pub fn linspace(start: f64, stop: f64, n: usize, dtype: DType) -> Tensor {
        Kind::Float.expect_dtype("linspace", dtype);
        let values = progression("linspace", start, (stop - start) / (n.max(2) - 1) as f64, n);
        // Rounding could miss the last value.
        if n > 1 { values.at(-1).set(stop) } else { values }.cast(dtype)
    }

    /// The identity matrix of size `n`.
    #[doc(alias = "identity")]
    #[track_caller]
    pub fn eye(n: usize, dtype: DType) -> Tensor {
        diagonal_numbers("eye", n, n).eq(0).cast(dtype)
    }

    /// A matrix with ones on the diagonal `offset` places above the main one, and zeros elsewhere.
    #[track_caller]
    pub fn eye_offset(rows: usize, columns: usize, offset: isize, dtype: DType) -> Tensor {
        diagonal_numbers("eye_offset", rows, columns).eq(offset).cast(dtype)
    }

    /// A square matrix with ones on and below the diagonal: as `Bool`, a causal mask.
    #[track_caller]
    pub fn tri(n: usize, dtype: DType) -> Tensor {
        diagonal_numbers("tri", n, n).le(0).cast(dtype)
    }

    /// Coordinate grids from vectors, in NumPy's default `xy` order: the first vector runs along axis 1.
    #[track_caller]
    pub fn meshgrid(vectors: impl TensorList) -> Vec<Tensor> {
        let vectors = vectors.members();
        let mut axes: Dims = (0..vectors.len()).collect();
        if axes.len() > 1 {
            axes.swap(0, 1);
        }
        grids("meshgrid", &vectors, &axes)
    }

    /// Coordinate grids from vectors, in `ij` order: vector `k` runs along axis `k`.
    #[track_caller]
    pub fn meshgrid_ij(vectors: impl TensorList) -> Vec<Tensor> {
        let vectors = vectors.members();
        grids("meshgrid_ij", &vectors, &(0..vectors.len()).collect::<Dims>())
    }
}

#[track_caller]
fn from_values<T: Element>(op: &str, values: &[T], shape: &[usize]) -> Tensor {
    let ty = TensorType::new(T::DTYPE, shape);
    check::limits(op, T::DTYPE, shape);
    require!(
        values.len() == ty.len(), "{op}: {} values cannot fill {ty}, which has {} elements", values.len(), ty.len();
        "give a shape whose sizes multiply to {}", values.len()
    );
    Tensor::from_array(Array::from_slice(values, shape))
}

#[track_caller]
fn fill(op: &str, shape: &[usize], value: impl Operand, dtype: DType) -> Tensor {
    check::limits(op, dtype, shape);
    match value.value() {
        Value::Tensor(x) => stretch(op, &x.cast(dtype), shape).into_owned(),
        Value::Scalar(value, _) => {
            expect_fit(op, value, dtype);
            Tensor::filled(value, dtype, shape)
        }
    }
}

#[track_caller]
fn expect_fit(op: &str, value: Scalar, dtype: DType) {
    require!(value.fits(dtype), "{op}: the value {value} does not fit {dtype}"; "choose a dtype that holds it");
}

/// `start + k * step` for each `k` below `n`, as `F64`.
#[track_caller]
fn progression(op: &str, start: f64, step: f64, n: usize) -> Tensor {
    check::limits(op, DType::F64, &[n]);
    raw::iota(&[n], 0, DType::F64) * step + start
}

/// A matrix that holds, at each place, its column less its row.
#[track_caller]
pub(super) fn diagonal_numbers(op: &str, rows: usize, columns: usize) -> Tensor {
    check::limits(op, DType::I64, &[rows, columns]);
    raw::iota(&[rows, columns], 1, DType::I64) - raw::iota(&[rows, columns], 0, DType::I64)
}

/// Each vector broadcast along its axis of the grid. `axes` is its own inverse.
#[track_caller]
fn grids(op: &str, vectors: &[&Tensor], axes: &[usize]) -> Vec<Tensor> {
    let shape = shape::pick(&vectors.iter().map(|vector| vector.size()).collect::<Dims>(), axes);
    let mut grids = Vec::new();
    for (vector, &axis) in vectors.iter().zip(axes) {
        require!(vector.rank() == 1, "{op}: needs vectors, not {}", vector.ty(); "`flatten` it first");
        check::limits(op, vector.dtype(), &shape);
        grids.push(raw::broadcast(vector, &shape, &[axis]));
    }
    grids
}

macro_rules! conversions {
    ($($(#[$doc:meta])* [$($N:ident)*] $From:ty, |$x:ident| $values:expr, $shape:expr;)*) => {$(
        $(#[$doc])*
        impl<T: Element, $(const $N: usize),*> From<$From> for Tensor {
            #[track_caller]
            fn from($x: $From) -> Tensor {
                Tensor::from_array(Array::from_slice($values, &$shape))
            }
        }
    )*};
}

conversions! {
    /// A tensor of rank 0.
    [] T, |x| &[x], [];
    [] Vec<T>, |x| &x, [x.len()];
    [] &[T], |x| x, [x.len()];
    [A] [T; A], |x| &x, [A];
    [A B] [[T; B]; A], |x| x.as_flattened(), [A, B];
    [A B C] [[[T; C]; B]; A], |x| x.as_flattened().as_flattened(), [A, B, C];
    [A B C D] [[[[T; D]; C]; B]; A], |x| x.as_flattened().as_flattened().as_flattened(), [A, B, C, D];
}
