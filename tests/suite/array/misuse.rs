//! Misuse is reported at the caller's line, under the name that the caller used.

use tracewright::PadMode;
use tracewright::prelude::*;

use super::{Inputs, inputs};

/// Rows of `expression => "name: ...", "more text";`. Each runs eagerly and in a trace.
macro_rules! refused {
    ($inputs:pat, $($expression:expr => $start:literal $(, $more:literal)*;)*) => {$({
        #[allow(unused_variables)]
        let run = |$inputs: &Inputs| _ = $expression;
        let traced = jit(move |inputs: Inputs| run(&inputs)).try_call(inputs());
        for outcome in [catch(|| run(&inputs())), traced] {
            let error = outcome.expect_err(stringify!($expression));
            let text = error.to_string();
            assert_eq!(error.kind(), ErrorKind::Misuse, "{text}");
            assert!(text.starts_with($start) && text.contains(file!()) $(&& text.contains($more))*, "{text}");
        }
    })*};
}

#[test]
fn the_message_names_the_op_the_types_the_line_and_the_remedy() {
    let (a, b) = (Tensor::zeros([32, 64], DType::F32), Tensor::zeros([10, 64], DType::F32));
    let (error, line) = (catch(|| a.matmul(&b)).unwrap_err(), line!());
    let expected = "matmul: cannot multiply f32[32, 64] by f32[10, 64]: the inner sizes 64 and 10 differ";
    assert_eq!(
        error.to_string(),
        format!("{expected}\n  at {}:{line}:37\n  help: transpose the second operand", file!())
    );
}

#[test]
fn wrong_dtypes_and_scalars() {
    refused! { Inputs { x, y, n, i, .. },
        y + n.i(..3) => "add:", "f32[3] and i32[3]", "cast(DType::F32)";
        n * 0.5 => "mul:", "0.5", "cast";
        0.5 * n => "mul:", "i32[6]";
        n.cast(DType::U8) - 256 => "sub:", "256";
        x.cast(DType::F16).maximum(1e9) => "maximum:", "f16[2, 3]";
        x.gt(0) + x.gt(1) => "add:", "bool[2, 3]";
        x & x => "bitand:";
        !x => "not:";
        x << 1 => "shl:";
        n.sigmoid() => "sigmoid:", "cast";
        n.silu() => "silu:";
        n.mean(0) => "mean:", "i32[6]";
        n.std(0) => "std:";
        n.softmax(0) => "softmax:";
        n.pow(-1) => "pow:";
        n.pow(0.5) => "pow:";
        n.hypot(n) => "hypot:";
        x.clip(0, n) => "clip:";
        x.select(1, 2) => "select:", "bool";
        y.gt(0).select(y, n.i(..3)) => "select:", "cast";
        x.one_hot(3, DType::F32) => "one_hot:";
        x.bitcast(DType::I64) => "bitcast:";
        y.matmul(i.i(..3)) => "matmul:", "cast";
        y.searchsorted(n) => "searchsorted:";
        Tensor::concat([y, n], 0) => "concat:", "cast";
        Tensor::full([1], -1, DType::U8) => "full:";
        Tensor::arange(300, DType::U8) => "arange:", "299";
        Tensor::arange_step(0, 1, 0, DType::F32) => "arange_step:";
        Tensor::arange_step(0, 1, 0.5, DType::I32) => "arange_step:";
        Tensor::linspace(0.0, 1.0, 3, DType::I32) => "linspace:";
        x.pad([(1, 1)], n.i(0)) => "pad:", "cast";
        x.at(0).set(n.i(0)) => "at:", "cast";
    }
}

#[test]
fn wrong_shapes_and_axes() {
    refused! { Inputs { x, y, m, t, .. },
        x + m => "add:", "f32[2, 3] and f32[3, 3]";
        x.logaddexp(m) => "logaddexp:";
        x.gt(0).select(m, 0) => "select:", "bool[2, 3] and f32[3, 3]";
        x.dim(2) => "dim:", "-2 to 1";
        x.sum([1, -1]) => "sum:", "repeats";
        x.var(-3) => "var:";
        x.logsumexp(u64::MAX) => "logsumexp:";
        x.sum(..).softmax(0) => "softmax:", "no axes";
        x.i(..0).max(0) => "max:", "empty";
        x.i(..0).argmax(..) => "argmax:";
        x.standardize(1, -1.0) => "standardize:";
        x.reshape([4, -1]) => "reshape:", "f32[2, 3]";
        x.reshape([-1, -1]) => "reshape:";
        x.reshape([7]) => "reshape:";
        x.i(..0).reshape([0, -1]) => "reshape:";
        x.expand_dims(3) => "expand_dims:";
        x.squeeze(0) => "squeeze:";
        t.permute_dims([1, 0]) => "permute_dims:";
        x.swapaxes(0, 2) => "swapaxes:";
        t.moveaxis([0, 1], 2) => "moveaxis:";
        y.matrix_transpose() => "matrix_transpose:";
        x.broadcast_to([3]) => "broadcast_to:";
        Tensor::from_vec(vec![1, 2, 3], [2, 2]) => "from_vec:", "3 values";
        Tensor::concat(&[], 0) => "concat:", "empty";
        Tensor::concat([x, m], 1) => "concat:";
        Tensor::stack([x, m], 0) => "stack:";
        Tensor::meshgrid([x]) => "meshgrid:";
        x.split(2, 1) => "split:";
        x.split_at([2, 1], 1) => "split_at:";
        x.repeat(-1, 0) => "repeat:";
        t.pad([(1, 1), (1, 1)], 0) => "pad:";
        x.i(..0).pad_with([(1, 1)], PadMode::Wrap) => "pad_with:";
        y.tril(0) => "tril:";
        y.trace() => "trace:";
        y.top_k(4, 0) => "top_k:";
        x.searchsorted(y) => "searchsorted:";
        x.matmul(y.sum(0)) => "matmul:";
        t.matmul(m.broadcast_to([3, 3, 3])) => "matmul:", "batch";
        x.tensordot(m, 0, 0) => "tensordot:";
        x.vecdot(m, 0) => "vecdot:";
        Tensor::einsum("ij,jk->ik", [x, x]) => "einsum:", "'j'";
        Tensor::einsum("ij,jk", [x]) => "einsum:", "2 operands";
        Tensor::einsum("ijk", [x]) => "einsum:";
        Tensor::einsum("ii", [x]) => "einsum:";
        Tensor::einsum("ij->ik", [x]) => "einsum:", "'k'";
        Tensor::einsum("i.é", [x]) => "einsum:";
    }
}

#[test]
fn wrong_indices() {
    refused! { Inputs { x, y, m, i, .. },
        x.i(2) => "i:", "index 2", "axis 0";
        x.i((0, -4)) => "i:", "axis 1";
        x.i((0, 0, 0)) => "i:", "too many";
        y.i(1..5) => "i:", "1..5";
        y.i(..=3) => "i:";
        y.i(Step(0..2, -1)) => "i:";
        y.i(Step(.., 0)) => "i:";
        y.i([0, 3]) => "i:";
        y.i((Ellipsis, Ellipsis)) => "i:";
        y.i(y) => "i:", "integer";
        x.i(y.gt(0)) => "i:", "mask";
        m.i((i, i.i(..3))) => "i:", "broadcast";
        y.i(..0).i(i) => "i:", "empty";
        y.take(3, 0) => "take:";
        x.take_along_axis(i, 1) => "take_along_axis:", "expand_dims";
        x.at_along_axis(i, 1) => "at_along_axis:";
        x.at(0).add(x) => "at:", "broadcast";
        y.dynamic_slice(2, 2, 0) => "dynamic_slice:";
        y.dynamic_slice(i.i(0), 4, 0) => "dynamic_slice:";
        y.dynamic_slice(i, 1, 0) => "dynamic_slice:";
        x.dynamic_update_slice(y, 0, 0) => "dynamic_update_slice:";
        m.dynamic_update_slice(x, 2, 0) => "dynamic_update_slice:";
    }
}

#[test]
fn sizes_past_the_limits() {
    const HUGE: usize = usize::MAX / 2;
    refused! { Inputs { x, y, i, .. },
        Tensor::zeros([HUGE, HUGE], DType::F32) => "zeros:", "limit";
        Tensor::ones([1; 40], DType::F32) => "ones:", "limit";
        Tensor::eye(HUGE, DType::F32) => "eye:";
        Tensor::arange(HUGE, DType::F32) => "arange:";
        Tensor::arange_step(i128::MIN, i128::MAX, 1, DType::F64) => "arange_step:";
        x.broadcast_to([HUGE, 2, 3]) => "broadcast_to:";
        x.i(..0).reshape([0, HUGE, HUGE]) => "reshape:";
        x.tile([HUGE, HUGE]) => "tile:";
        x.repeat(HUGE, 1) => "repeat:";
        y.pad([(HUGE, usize::MAX)], 0) => "pad:";
        i.one_hot(HUGE, DType::Bool) => "one_hot:";
    }
}

#[test]
fn wrong_random_arguments() {
    refused! { Inputs { x, n, .. },
        Key::new(0).normal([2], DType::I32) => "normal:", "float";
        Key::new(0).bits([2], DType::F32) => "bits:";
        Key::new(0).uniform([usize::MAX], DType::F32) => "uniform:";
        Key::new(0).uniform_in(1, 1, [2], DType::F32) => "uniform_in:", "empty";
        Key::new(0).uniform_in(0, f64::INFINITY, [2], DType::F32) => "uniform_in:";
        Key::new(0).truncated_normal(x, 2, [2], DType::F32) => "truncated_normal:";
        Key::new(0).bernoulli(1.5, [2]) => "bernoulli:";
        Key::new(0).bernoulli(x, [2]) => "bernoulli:";
        Key::new(0).randint(0, 257, [2], DType::U8) => "randint:";
        Key::new(0).randint(3, 3, [2], DType::I32) => "randint:";
        Key::new(0).categorical(n, 0) => "categorical:";
        Key::new(0).fold_in(x) => "fold_in:";
        Key::new(0).split_n(2).normal([2], DType::F32) => "normal:", "vmap";
    }
}
