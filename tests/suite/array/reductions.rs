//! Reductions, sorting, searching and products, against the values that NumPy gives.

use tracewright::prelude::*;

use super::{INF, NAN, cases, check_smooth, check_values};

#[test]
fn reductions_match_numpy() {
    check_smooth(cases! { { x, m, t }
        x.sum(..) => F32 [] [0.4];
        x.sum(keep(-1)) => F32 [2, 1] [2, -1.6];
        t.sum([2, 0]) => F32 [2] [24, 42];
        t.mean(keep([0, -1])) => F32 [1, 2, 1] [4, 7];
        x.prod(0) => F32 [3] [-1.7, -2, 0.55];
        x.max(1) => F32 [2] [2.75, 1.6];
        x.min(keep(..)) => F32 [1, 1] [-3.4];
        x.var(1) => F32 [2] [2.68056, 4.43556];
        x.std(..) => F32 [] [1.97941];
        x.var_ddof(0, 1) => F32 [3] [7.605, 4.06125, 3.25125];
        x.std_ddof(keep(1), 1) => F32 [2, 1] [2.0052, 2.57941];
        x.norm(1) => F32 [2] [3.06186, 3.76298];
        x.logsumexp(0) => F32 [3] [0.52004, 1.65623, 2.82518];
        (x * 100).logsumexp(keep(..)) => F32 [1, 1] [275];
        x.cumsum(1) => F32 [2, 3] [0.5, -0.75, 2, -3.4, -1.8, -1.6];
        x.cumprod(0) => F32 [2, 3] [0.5, -1.25, 2.75, -1.7, -2, 0.55];
        x.cummax(-1) => F32 [2, 3] [0.5, 0.5, 2.75, -3.4, 1.6, 1.6];
        x.cummin(0) => F32 [2, 3] [0.5, -1.25, 2.75, -3.4, -1.25, 0.2];
        x.diff(1, 0) => F32 [1, 3] [-3.9, 2.85, -2.55];
        x.diff(2, 1) => F32 [2, 1] [5.75, -6.4];
        x.diff(5, 1) => F32 [2, 0] [];
        x.sort(-1) => F32 [2, 3] [-1.25, 0.5, 2.75, -3.4, 0.2, 1.6];
        x.sort_descending(0) => F32 [2, 3] [0.5, 1.6, 2.75, -3.4, -1.25, 0.2];
        m.top_k(2, 0).0 => F32 [2, 3] [2, 4, 3, 1.1, -0.9, 0.3];
    });
}

#[test]
fn counting_and_searching_match_numpy() {
    check_values(cases! { { x, y, s, n, d }
        x.argmax(1) => I64 [2] [2, 1];
        x.argmin(..) => I64 [] [3];
        x.argmax(keep(0)) => I64 [1, 3] [0, 1, 0];
        n.argmax(0) => I64 [] [0];
        n.sum(0) => I32 [] [7];
        x.gt(0).sum(1) => I64 [2] [2, 2];
        n.gt(0).cumsum(0) => I64 [6] [1, 1, 2, 2, 2, 3];
        n.gt(0).diff(1, 0) => Bool [5] [1, 1, 1, 0, 1];
        n.count_nonzero(..) => I64 [] [5];
        x.gt(2).any(1) => Bool [2] [1, 0];
        n.all(..) => Bool [] [0];
        x.i((.., ..0)).all(1) => Bool [2] [1, 1];
        x.i((.., ..0)).sum(1) => F32 [2] [0, 0];
        x.i((.., ..0)).mean(1) => F32 [2] [NAN, NAN];
        x.i((.., ..0)).logsumexp(1) => F32 [2] [-INF, -INF];
        s.max(0) => F32 [] [NAN];
        s.i(..2).logsumexp(0) => F32 [] [-200];
        s.i(..1).logsumexp(0) => F32 [] [-INF];
        s.i(..6).logsumexp(0) => F32 [] [INF];
        s.logsumexp(0) => F32 [] [NAN];
        (-s).sort(0) => F32 [7] [-INF, -200, 0, 0, 200, INF, NAN];
        n.argsort(0) => I64 [6] [1, 3, 4, 2, 0, 5];
        n.argsort_descending(0) => I64 [6] [0, 5, 2, 4, 3, 1];
        n.top_k(3, 0).1 => I64 [3] [0, 5, 2];
        n.sort(0).searchsorted(d) => I64 [6] [3, 3, 2, 2, 4, 0];
        n.sort(0).searchsorted(n) => I64 [6] [4, 0, 3, 1, 2, 4];
        n.sort(0).searchsorted_right(n) => I64 [6] [6, 1, 4, 2, 3, 6];
        s.searchsorted(s) => I64 [7] [0, 1, 2, 2, 4, 5, 6];
        s.searchsorted_right(s) => I64 [7] [1, 2, 4, 4, 5, 6, 7];
        y.i(..0).searchsorted(x) => I64 [2, 3] [0, 0, 0, 0, 0, 0];
        n.isin(d) => Bool [6] [0, 1, 0, 0, 0, 0];
        n.matmul(d) => I32 [] [-49];
    });
}

#[test]
fn products_match_numpy() {
    check_smooth(cases! { { x, y, p, m, t }
        x.matmul(m) => F32 [2, 3] [3.275, -7.975, 11.525, -5.62, 9.62, -4.42];
        x.matmul(y) => F32 [2] [7.675, -5.78];
        y.matmul(m) => F32 [3] [5, -6.28, 8.8];
        y.matmul(y) => F32 [] [7.58];
        t.matmul(x.transpose()) => F32 [2, 2, 2] [4.25, 2, 10.25, -2.8, 16.25, -7.6, 22.25, -12.4];
        x.matmul(t.matrix_transpose()) => F32 [2, 2, 2] [4.25, 10.25, 2, -2.8, 16.25, 22.25, -7.6, -12.4];
        y.matmul(t.matrix_transpose()) => F32 [2, 2] [3.7, 12.7, 21.7, 30.7];
        t.i((.., NewAxis, ..1)).matmul(t.matrix_transpose()) => F32 [2, 2, 1, 2] [5, 14, 23, 32, 23, 86, 149, 212];
        x.i((.., ..0)).matmul(m.i(..0)) => F32 [2, 3] [0, 0, 0, 0, 0, 0];
        x.dot(t.swapaxes(1, 2)) => F32 [2, 2, 2] [4.25, 10.25, 16.25, 22.25, 2, -2.8, -7.6, -12.4];
        t.tensordot(x, [0, 2], [0, 1]) => F32 [2] [-3.35, -2.15];
        t.tensordot(x, 1, 0).i(0) => F32 [3, 3] [-10.2, 4.8, 0.6, -13.1, 5.15, 3.55, -16, 5.5, 6.5];
        x.vecdot(y, -1) => F32 [2] [7.675, -5.78];
        y.outer(p) => F32 [3, 3] [0.15, 0.675, 1.2, -0.07, -0.315, -0.56, 0.22, 0.99, 1.76];
        m.trace() => F32 [] [9];
        Tensor::einsum("ij,jk->ki", [x, m]) => F32 [3, 2] [3.275, -5.62, -7.975, 9.62, 11.525, -4.42];
        Tensor::einsum("ii", [m]) => F32 [] [9];
        Tensor::einsum("ii->i", [m]) => F32 [3] [2, 4, 3];
        Tensor::einsum("ba", [x]) => F32 [3, 2] [0.5, -3.4, -1.25, 1.6, 2.75, 0.2];
        Tensor::einsum("ij,ij->i", [x, x]) => F32 [2] [9.375, 14.16];
        Tensor::einsum("ij,k->i", [x, y]) => F32 [2] [6, -4.8];
        Tensor::einsum("i,j", [y, p]) => F32 [3, 3] [0.15, 0.675, 1.2, -0.07, -0.315, -0.56, 0.22, 0.99, 1.76];
        Tensor::einsum("...j,j", [t, y]) => F32 [2, 2] [3.7, 12.7, 21.7, 30.7];
        Tensor::einsum("b...j, ...j -> ...b", [t, x]) => F32 [2, 2] [4.25, 16.25, -2.8, -12.4];
        Tensor::einsum("ij,ij->ij", [&x.i(..1), x]) => F32 [2, 3] [0.25, 1.5625, 7.5625, -1.7, -2, 0.55];
        Tensor::einsum("ij,jk,lk,l->i", [x, m, m, y]) => F32 [2] [167.878, -127.41];
        Tensor::einsum("iji->j", [&t.i((.., .., 1..))]) => F32 [2] [9, 15];
        Tensor::einsum("iii->i", [&t.i((.., .., 1..))]) => F32 [2] [1, 11];
    });
}
