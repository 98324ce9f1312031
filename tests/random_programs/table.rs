//! The ops that programs are made of. A new op joins by one row; `row.rs` explains the columns.

use tracewright::nn;
use tracewright::prelude::*;

use crate::row::{Mark, Rounding, Row, rows};

/// `indices` brought into `0..len`.
fn within(indices: &Tensor, len: usize) -> Tensor {
    indices.remainder(len)
}

/// A matrix as one image of one channel. Any other tensor is as it was.
fn images(x: &Tensor) -> Tensor {
    if x.rank() == 2 { x.expand_dims([0, 1]) } else { x.clone() }
}

/// The square matrices of `x`, made symmetric, positive definite and well conditioned.
fn definite(x: &Tensor) -> Tensor {
    let bounded = x.tanh();
    (&bounded + bounded.matrix_transpose()) + Tensor::eye(x.dim(-1), x.dtype()) * (3 * x.dim(-1))
}

/// Square matrices of up to six rows, whose values are so far apart that their vectors are well conditioned.
fn graded(x: &Tensor, side: usize) -> Tensor {
    let side = side.min(6);
    let steps = Tensor::arange(side, DType::I32) + 1;
    x.i((Ellipsis, ..side, ..side)).tanh() / (4 * side) + steps.diag().cast(x.dtype())
}

fn bounded(real: &Tensor, imag: &Tensor) -> Tensor {
    Tensor::complex(real.tanh(), imag.tanh())
}

/// A layer whose weights are the same in every mode, since they are whole numbers that need no rounding.
fn quantized(inputs: usize, outputs: usize) -> nn::QuantizedLinear {
    let rows = Tensor::arange(inputs, DType::I32).expand_dims(1);
    let weight = (&rows % 32).eq(0).select(-8, (rows + Tensor::arange(outputs, DType::I32)) % 3 - 1);
    nn::Linear { weight: weight.cast(DType::F32) / 8, bias: None }.quantize(nn::Quantization::int4())
}

/// The sign of a NaN is unspecified, and so are the rest of its bits.
fn without_nan(x: &Tensor) -> Tensor {
    x.isnan().select(x.zeros_like(), x)
}

/// The bits of a 16-bit float depend on whether it was rounded.
fn at_least_32_bits(x: &Tensor) -> Tensor {
    if x.dtype().is_float() && x.dtype().size() == 2 { x.cast(DType::F32) } else { x.clone() }
}

#[allow(clippy::reversed_empty_ranges)]
pub static ROWS: &[Row] = rows! {
    arithmetic {
        Exact: |x| -x;
        Exact: |x| x.abs();
        Once Common: |x, y = like(x)| x + y;
        Once Common: |x, y = like(x)| y - x;
        Product Common: |x, y = like(x)| x * y;
        Once Steep: |x, y = like(x)| y / x;
        Relative: |x, y = like(x)| y / (x.abs() + 1);
        Once Common: |x; c = scalar(x)| x + c;
        Once Common: |x; c = scalar(x)| c - x;
        Product Common: |x; c = scalar(x)| x * c;
        Once Common: |x; c = scalar(x)| x / c;
        Once Steep: |x; c = scalar(x)| c / x;
        Once Steep: |x, y = like(x)| x % y;
        Once Steep: |x; c = scalar(x)| x.remainder(c);
        Relative Steep: |x, y = like(x)| x.floor_divide(y);
        Product: |x| x.square();
        Relative: |x; n = among(&[0, 1, 2, 3, 4])| x.pow(n);
        Relative Steep: |x; c = among(&[-1.0, 0.0, 0.5, 1.0, 2.0, 2.5, 4.0])| x.pow(c);
        Relative Steep: |x, y = like(x)| x.pow(y);
        Once Steep: |x| x.sqrt();
        Picked Common: |x, y = like(x)| x.maximum(y);
        Picked: |x, y = like(x)| y.minimum(x);
        Picked: |x; low = among(&[-3, 0, 1])| x.clip(low, 3);
        Picked Common: |x| x.relu();
        Exact: |x| x.stop_gradient();
        Once: |x; axis = axis(x)| x + Tensor::arange(x.dim(axis), DType::I32).cast(x.dtype());
    }
    functions {
        Relative Common: |x| x.tanh();
        Relative: |x| x.exp();
        Relative: |x| x.expm1();
        Relative: |x| x.exp2();
        Relative: |x| x.sigmoid();
        Relative: |x| x.sin();
        Relative: |x| x.cos();
        Relative: |x| x.atan();
        Relative: |x| x.sinh();
        Relative: |x| x.cosh();
        Relative: |x| x.asinh();
        Relative: |x| x.erf();
        Relative: |x| x.abs().log1p();
        Relative: |x| (x.square() + 0.5).rsqrt();
        Relative: |x, y = like(x)| x.hypot(y);
        Relative Steep: |x| x.log();
        Relative Steep: |x| x.log1p();
        Relative Steep: |x| x.log2();
        Relative Steep: |x| x.rsqrt();
        Relative Steep: |x| x.cbrt();
        Relative Steep: |x| x.tan();
        Relative Steep: |x| x.asin();
        Relative Steep: |x| x.acos();
        Relative Steep: |x| x.acosh();
        Relative Steep: |x| x.atanh();
        Relative Steep: |x, y = like(x)| x.atan2(y);
        Absolute: |x| x.erfc();
        Absolute Steep: |x| x.erfinv();
        Absolute: |x| (x.abs() + 0.25).lgamma();
        Absolute: |x| (x.abs() + 0.25).digamma();
        Absolute Common: |x| x.gelu();
        Absolute: |x| x.gelu_exact();
        Absolute: |x| x.silu();
        Absolute: |x| x.softplus();
        Absolute: |x| x.elu(1.0);
        Absolute: |x, y = like(x)| x.logaddexp(y);
    }
    comparisons {
        Exact Steep: |x, y = like(x)| x.eq(y);
        Exact Steep: |x, y = like(x)| x.ne(y);
        Exact Steep: |x, y = like(x)| x.lt(y);
        Exact Steep: |x, y = like(x)| x.ge(y);
        Exact Steep: |x; c = scalar(x)| x.gt(c);
        Exact Steep: |x; c = scalar(x)| x.le(c);
        Exact Steep Common: |x, y = like(x); c = scalar(x)| x.gt(c).select(y, x);
        Exact Common: |x, y = like(x), mask = mask(x)| mask.select(x, y);
        Exact: |mask, x = data_like(mask); c = scalar(x)| mask.select(x, c);
        Exact: |x| x.isnan();
        Exact: |x| x.isfinite();
        Exact Steep: |x| x.nan_to_num().clip(-1e4, 1e4);
        Exact Steep: |x| x.sign();
        Exact Steep: |x| x.floor();
        Exact Steep: |x| x.ceil();
        Exact Steep: |x| x.round();
        Exact Steep: |x| x.trunc();
        Exact Steep: |x| without_nan(x).signbit();
        Exact Steep: |x, y = like(x)| x.copysign(without_nan(y));
    }
    composed {
        Absolute: |x; axis = axis(x), steps = among(&[1, 2, 12])|
            (0..steps).fold(x.clone(), |y, _| &y + (y.roll(1, axis) + y.roll(-1, axis) - &y * 2) * 0.1);
        Absolute: |x, y = same(x); n = side(x)| nn::attention(&x.take(..n, -2).tanh(), &y.tanh(), y, None);
        Absolute: |x, i = index()| nn::cross_entropy(x, &within(i, x.dim(-1)).broadcast_to(&x.shape()[..x.rank() - 1]));
        Exact: |x; seed = among(&[0, 7])| Key::new(seed).bernoulli(0.7, x.shape()).select(x, x.zeros_like());
        Exact: |x| custom_vjp(|own| (-own, own.isnan()), |hidden, dy| hidden.select(-dy, dy), x);
    }
    casts {
        Once Common: |x; dtype = float_dtype()| x.cast(dtype);
        Exact Steep Common: |x; dtype = exact_dtype()| x.cast(dtype);
        Exact Steep: |x; dtype = integer_dtype()| without_nan(&at_least_32_bits(x)).bitcast(dtype);
        Exact Steep: |x; classes = among(&[1, 3, 17]), dtype = float_dtype()| within(x, classes).one_hot(classes, dtype);
    }
    bits {
        Exact: |x| !x;
        Exact: |x, y = like(x)| x & y;
        Exact: |x, y = like(x)| x | y;
        Exact: |x, y = like(x)| x ^ y;
        Exact: |x, y = like(x)| x << y;
        Exact: |x, y = like(x)| x >> y;
        Exact: |x; n = among(&[0, 1, 7, 8, 31, 32, 64])| x << n;
        Exact: |x; n = among(&[0, 1, 7, 8, 31, 32, 64])| x >> n;
        Exact Steep: |x, y = like(x)| x.logical_xor(y);
    }
    views {
        Exact Common Transposing: |x| x.transpose();
        Exact Transposing: |x| x.matrix_transpose();
        Exact Common: |x; order = order(x)| x.permute_dims(order);
        Exact Common: |x; shape = reshaped(x)| x.reshape(shape);
        Exact: |x; shape = stretched(x)| x.broadcast_to(shape);
        Exact: |x; axis = gap(x)| x.expand_dims(axis);
        Exact: |x; axes = axes(x)| x.flip(axes);
        Exact: |x; axis = axis(x), at = position(x, axis)| x.take(at, axis);
        Exact Common: |x; axis = axis(x), range = range(x, axis)| x.take(range, axis);
        Exact: |x; axis = axis(x), step = among(&[2, 3, -1, -2])| x.take(Step(.., step), axis);
        Exact: |x; offset = among(&[-1, 0, 1])| x.diagonal(offset);
    }
    joins {
        Exact Common: |x, y = same(x); axis = axis(x)| Tensor::concat([x, y], axis);
        Exact: |x; axis = axis(x), range = range(x, axis)| Tensor::concat([&x.take(range, axis), x, x], axis);
        Exact: |x, y = same(x); axis = gap(x)| Tensor::stack([x, y], axis);
        Exact Common: |x; axis = axis(x), shift = among(&[-1, 1, 2, 17])| x.roll(shift, axis);
        Exact: |x; widths = widths(x), c = among(&[0, 1])| x.pad(widths, c);
        Exact: |x; widths = widths(x), mode = among(&[PadMode::Edge, PadMode::Reflect, PadMode::Wrap])| x.pad_with(widths, mode);
        Exact: |x; axis = axis(x)| x.repeat(2, axis);
        Exact: |x| x.tile([2]);
        Exact: |x; offset = among(&[-1, 0, 1])| x.tril(offset);
    }
    indexing {
        Exact Common: |x, i = indices(); axis = axis(x)| x.take(within(i, x.dim(axis)), axis);
        Exact: |x, i = indices()| x.i((within(i, x.dim(0)), within(&(i + 1), x.dim(1))));
        Exact: |x, i = indices_like(x); axis = axis(x)| x.take_along_axis(&within(i, x.dim(axis)), axis);
        Exact: |x, i = index(); axis = axis(x), len = length(x, axis)| x.dynamic_slice(within(i, x.dim(axis) - len + 1), len, axis);
        Sums Common: |x, i = indices(), y = entry(x)| x.at(within(i, x.dim(0))).add(y);
        Picked: |x, i = indices(), y = entry(x)| x.at(within(i, x.dim(0))).max(y);
        Sums: |x, i = indices_like(x), y = same(x); axis = axis(x)| x.at_along_axis(&within(i, x.dim(axis)), axis).add(y);
        Exact: |x, i = indices_like(x), y = same(x); axis = axis(x)| x.at_along_axis(&i.argsort(axis), axis).set(y);
        Exact: |x, i = index(), y = entry(x)| x.at(within(i, x.dim(0))).set(y);
    }
    updates {
        Exact Common: |x| x.at(1..).set(x.i(..-1));
        Exact: |x| x.at(..-1).set(x.i(1..));
        Exact: |x| x.at((Ellipsis, 1..)).set(x.i((Ellipsis, ..-1)));
        Exact: |x| x.i(0).at(1..).set(x.i(0).i(..-1));
        Exact: |x| x.at(Step(.., 2)).set(x.i(Step(.., -2)));
        Exact: |x| x.at(0).set(x.i((.., 0)));
        Once: |x| x.at(1..).add(x.i(..-1));
        Exact: |x, y = same(x); range = range(x, 0)| x.at(range.clone()).set(y.i(range));
        Exact Common: |x, i = index(); axis = axis(x), range = range(x, axis)|
            x.dynamic_update_slice(&x.take(range.clone(), axis), within(i, x.dim(axis) - range.len() + 1), axis);
        Exact: |x, y = same(x), i = index(); axis = axis(x), len = length(x, axis)|
            x.dynamic_update_slice(&y.take(..len, axis), within(i, x.dim(axis) - len + 1), axis);
    }
    reductions {
        Sums Common: |x; axes = axes(x)| x.sum(axes);
        Sums Common: |x; axes = axes(x)| x.sum(keep(axes));
        Sums: |x; axes = axes(x)| x.mean(keep(axes));
        Picked Common: |x; axes = axes(x)| x.max(keep(axes));
        Picked: |x; axes = axes(x)| x.min(axes);
        Relative: |x; axis = short_axis(x)| x.prod(axis);
        Absolute: |x; axes = axes(x)| x.clip(-1, 1).prod(axes);
        Absolute: |x; axes = axes(x)| x.var(keep(axes));
        Relative: |x; axes = axes(x)| x.norm(axes);
        Exact Steep: |x; axes = axes(x)| x.any(axes);
        Exact Steep: |x; axes = axes(x)| x.all(axes);
        Exact Steep: |x; axes = axes(x)| x.count_nonzero(axes);
        Exact Steep: |x; axes = axes(x)| x.argmax(axes);
        Exact Steep: |x; axis = axis(x)| x.argmin(keep(axis));
    }
    cumulative {
        Sums Common: |x; axis = axis(x)| x.cumsum(axis);
        Relative: |x; axis = short_axis(x)| x.cumprod(axis);
        Picked: |x; axis = axis(x)| x.cummax(axis);
        Picked: |x; axis = axis(x)| x.cummin(axis);
        Once: |x; axis = axis(x)| x.diff(1, axis);
    }
    normalising {
        Relative Common: |x; axis = axis(x)| x.softmax(axis);
        Absolute: |x; axis = axis(x)| x.log_softmax(axis);
        Absolute: |x; axes = axes(x)| x.logsumexp(axes);
        Absolute: |x; axes = axes(x)| x.standardize(axes, 0.1);
        Absolute: |x; axis = axis(x)| (x - x.mean(keep(axis))) * (x.var(keep(axis)) + 0.1).rsqrt();
    }
    products {
        Sums Common: |x, y = factor(x)| x.matmul(y);
        Sums Common: |x, y = transposed_factor(x)| x.matmul(y.matrix_transpose());
        Sums: |x, y = factor(x)| x.matmul_as(y, if x.dtype().is_float() { DType::F32 } else { DType::I32 });
        Sums: |x, y = transposed_factor(x)| y.matmul(x.matrix_transpose());
        Sums: |x, y = like(x); axis = among(&[-1, -2])| x.vecdot(y, axis);
        Sums: |x, y = factor(x)| Tensor::einsum("...ij,...jk->k...i", [x, y]);
        Sums: |x, y = factor(x)| Tensor::einsum("bij,bjk->ibk", [x, y]);
        Sums: |x, y = same(x)| Tensor::einsum("...i,...i->i", [x, y]);
    }
    layers {
        Absolute Spreading: |x, y = transposed_factor(x)| nn::attention(&x.tanh(), &y.tanh(), y, None);
        Absolute Spreading: |x, y = transposed_factor(x)| nn::causal_attention(&x.tanh(), &y.tanh(), y, None);
        Absolute Spreading: |x| nn::attention(&x.tanh(), &x.tanh(), x, Some(&nn::causal_mask(x.dim(-2))));
        Absolute: |x, y = transposed_factor(x)|
            (x.tanh().matmul(y.tanh().matrix_transpose()) * 0.125).softmax(-1).matmul(y.tanh());
        Absolute Spreading: |x; outputs = among(&[1, 5, 50])| quantized(x.dim(-1), outputs).forward(&x.tanh());
        Absolute Spreading: |x; rows = among(&[2, 5])| recurrent(&x.tanh().mean(..), rows);
    }
    windows {
        Sums Spreading Common: |x, kernel = kernel(&images(x)); options = convolution(&images(x), kernel)|
            images(x).conv(kernel, &options);
        Sums Spreading: |x, kernel = transposed_kernel(&images(x)); stride = among(&[1, 2])|
            images(x).conv_transpose(kernel, &ConvOptions::new().stride(stride));
        Picked: |x; options = pooling()| images(x).max_pool(&options);
        Relative: |x; options = pooling()| images(x).avg_pool(&options);
    }
    sorting {
        Exact Steep Common: |x; axis = axis(x)| x.sort(axis);
        Exact Steep: |x; axis = axis(x)| x.argsort(axis);
        Exact Steep: |x; axis = axis(x)| x.argsort_descending(axis);
        Exact Steep: |x; axis = axis(x), k = length(x, axis)| x.top_k(k, axis).0;
        Exact Steep: |x; axis = axis(x), k = length(x, axis)| x.top_k(k, axis).1;
        Exact Steep: |x, y = like(x)| y.flatten().sort(0).searchsorted(x);
    }
    solving {
        Absolute Spreading: |x; n = side(x)| definite(&x.i((Ellipsis, ..n, ..n))).cholesky();
        Absolute Spreading: |x; n = side(x)| definite(&x.i((Ellipsis, ..n, ..n))).flip(-2).solve(x.take(..n, -2).tanh());
        Absolute Spreading: |x; n = side(x), lower = among(&[false, true])|
            definite(&x.i((Ellipsis, ..n, ..n))).solve_triangular(x.take(..n, -2).tanh(), lower);
        Absolute Spreading: |x; n = side(x)| definite(&x.i((Ellipsis, ..n, ..n))).slogdet().1;
        Absolute Spreading: |x; n = side(x)| graded(x, n).qr().0;
        Absolute Spreading: |x; n = side(x)| graded(x, n).eigh().1;
        Absolute Spreading: |x; n = side(x)| graded(x, n).svd().0;
    }
    complex {
        Absolute Spreading: |x, y = like(x)| (bounded(x, y) * bounded(y, x).exp()).imag();
        Absolute Spreading: |x, y = like(x); axis = axis(x)| (bounded(x, y).cumsum(axis) / (bounded(y, x) + 2)).real();
        Absolute Spreading: |x, y = like(x); axis = axis(x)| (bounded(x, y).fft(axis).imag() / x.dim(axis)).tanh();
        Absolute Spreading: |x; axis = axis(x)| x.tanh().rfft(axis).conj().irfft(x.dim(axis), axis);
    }
};

/// A scan over a matrix so large that it is laid out anew for the steps. They shrink any error.
fn recurrent(input: &Tensor, rows: usize) -> Tensor {
    let waves = |shape: [usize; 2]| Tensor::arange(shape[0] * shape[1], DType::F32).reshape(shape).sin();
    let (weights, first) = tracewright::eagerly(|| (waves([256, 256]) / 512, waves([rows, 256])));
    let step = |state: Tensor, _: &Tensor| ((state.matmul(&weights) + &first * input.cast(DType::F32)).tanh(), ());
    scan(step, first.clone(), &Tensor::arange(8, DType::I32)).0
}
