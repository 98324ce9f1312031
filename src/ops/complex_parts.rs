//! Ops on complex numbers as ops on their parts. Every mode computes them so, and fuses them as it does real ones.

use super::complex_functions::{Pair, of_one, of_two};
use super::reduce::neutral;
use super::*;
use crate::base::{DType, shape};
use crate::kernels::Reduction;

/// `op`'s results, by ops that are real but for `Part` and `Complex`. There are none if the op is real already, or takes
/// complex numbers whole, as transforms and factorisations do.
pub(crate) fn on_parts<'e>(op: &dyn Primitive, args: &[Val<'e>]) -> Option<Vals<'e>> {
    if let Some(&Convert(dtype)) = op.downcast() {
        return converted(args[0], dtype).map(one);
    }
    if !args.iter().any(|arg| arg.dtype().is_complex()) {
        return None;
    }
    if keeps_parts_apart(op) {
        let part = |part: Part| {
            let of = |&arg: &Val<'e>| if arg.dtype().is_complex() { arg.apply(&part, &[]) } else { arg };
            args[0].emit(op, &args.iter().map(of).collect::<Vals>())
        };
        return Some(
            part(Part::Real).into_iter().zip(part(Part::Imaginary)).map(|(re, im)| re.with_imag(im)).collect(),
        );
    }
    if op.downcast::<Solve>().is_some() {
        return op.decompose(args);
    }
    let x = args[0];
    let result = if let Some(&op) = op.downcast() {
        let z = Pair::of(x);
        if op == Unary::IsFinite { z.re.unary(op) & z.im.unary(op) } else { of_one(op)?(z).joined() }
    } else if let Some(&op) = op.downcast() {
        let [a, b] = [x, args[1]].map(Pair::of);
        match op {
            Binary::Eq => a.re.eq(b.re) & a.im.eq(b.im),
            Binary::Ne => a.re.ne(b.re) | a.im.ne(b.im),
            _ => of_two(op)?(a, b).joined(),
        }
    } else if op.downcast::<MatMul>().is_some() || op.downcast::<Conv>().is_some() {
        let [a, b] = [x, args[1]].map(Pair::of);
        let product = |a: Val<'e>, b| a.apply(op, &[b]);
        (product(a.re, b.re) - product(a.im, b.im)).with_imag(product(a.re, b.im) + product(a.im, b.re))
    } else if let Some(Reduce { axes, .. }) = op.downcast() {
        product(x, axes)
    } else {
        running_product(x, op.downcast()?)
    };
    Some(one(result))
}

/// Whether `op` is linear with real coefficients in its complex operands together.
fn keeps_parts_apart(op: &dyn Primitive) -> bool {
    use Structure::*;
    match op.structure() {
        View(_) | Reversed(_) | Joined(_) | Bordered(_) | Lookup(_) | Window(_) | Update | Fold(Reduction::Sum, _) => {
            true
        }
        Fence => op.downcast::<Barrier>().is_some(),
        Map => op.downcast::<Select>().is_some() || op.downcast::<Choose>().is_some(),
        _ => op.downcast::<Cumulative>().is_some_and(|running| running.kind == Reduction::Sum),
    }
}

fn converted(x: Val, dtype: DType) -> Option<Val> {
    if !x.dtype().is_complex() && !dtype.is_complex() {
        return None;
    }
    if dtype == DType::Bool {
        return Some(Pair::of(x).is_nonzero());
    }
    let real = x.real().convert(dtype.real());
    Some(match x.dtype().is_complex() {
        _ if !dtype.is_complex() => real,
        true => real.with_imag(x.imag().convert(dtype.real())),
        false => real.with_imag(real.full(0.0)),
    })
}

/// By multiplying one half by the other until one element is left.
fn product<'e>(x: Val<'e>, axes: &[usize]) -> Val<'e> {
    let kept = shape::others(x.rank(), axes);
    let result = shape::pick(&x.shape(), &kept);
    let mut len: usize = shape::pick(&x.shape(), axes).iter().product();
    if len == 0 {
        return Val::filled(x.to, 1.0, &x.ty().with_shape(&result));
    }
    let mut rows = x.transpose(&shape::join(&[axes, &kept])).reshape(&shape::join(&[&[len], &result]));
    while len > 1 {
        let half = len / 2;
        let products = rows.narrow(0, 0, half) * rows.narrow(0, half, half);
        rows = if len == 2 * half { products } else { Val::concat(&[products, rows.narrow(0, 2 * half, 1)], 0) };
        len -= half;
    }
    rows.reshape(&result)
}

/// By doubling the length of each product.
fn running_product<'e>(mut x: Val<'e>, running: &Cumulative) -> Val<'e> {
    let one = neutral(x.to, Reduction::Prod, x.dtype());
    let len = x.shape()[running.axis];
    let mut distance = 1;
    while distance < len {
        x = x * running.shift(x, distance, one);
        distance *= 2;
    }
    x
}
