//! What the rules of factorisations share. Matrices are the last two axes.

use super::*;
use crate::base::{DType, Result, TensorType, ensure, misuse, shape};

/// The rows and columns of a stack of float or complex matrices.
pub(crate) fn matrix_size(name: &str, a: &TensorType) -> Result<[usize; 2]> {
    let Some(&size) = a.shape.last_chunk() else {
        return Err(misuse!("{name}: {a} is not a matrix, or a stack of them"));
    };
    if !a.dtype.is_inexact() {
        return Err(misuse!("{name}: cannot take {a}").help("convert it to a float type with `cast`"));
    }
    Ok(size)
}

/// The side of a stack of square ones.
pub(crate) fn side(name: &str, a: &TensorType) -> Result<usize> {
    ensure!(
        matches!(a.shape[..], [.., rows, columns] if rows == columns),
        "{name}: {a} is not a square matrix, or a stack of them"
    );
    matrix_size(name, a).map(|[side, _]| side)
}

/// Checks the operands of `a x = b`, and gives the type of `x`.
pub(super) fn solution(name: &str, a: &TensorType, b: &TensorType) -> Result<Types> {
    let n = side(name, a)?;
    ensure!(
        a.rank() == b.rank() && a.matches(&b.with_shape(&shape::resized(&b.shape, b.rank() - 1, n))),
        "{name}: cannot solve {a} for {b}: they may differ only in the size of the last axis"
    );
    Ok(one(b.clone()))
}

/// The batching rule of an op that solves for its last operand. A shared matrix is not repeated: the batch becomes more columns.
pub(super) fn batch_of_systems<'e>(op: &dyn Primitive, args: &Lanes<'_, 'e>) -> Vals<'e> {
    let (b, matrices) = args.values.split_last().expect("it has operands");
    if args.batched[..matrices.len()].contains(&true) {
        return args.apply(op);
    }
    let last = b.rank() - 1;
    let b = b.move_axis(0, last);
    let shape = b.shape();
    let columns = b.reshape(&shape::resized(&shape[..last], last - 1, shape[last - 1] * args.size));
    one(b.emit(op, &[matrices, &[columns]].concat())[0].reshape(&shape).move_axis(last, 0))
}

/// Where an entry's row number compares to its column number as `test` asks.
pub(super) fn region(a: Val, test: Binary) -> Val {
    let [row, column] = [2, 1].map(|back| Val::iota(a.to, DType::I32, &a.shape(), a.rank() - back));
    row.binary(test, column)
}

/// `a` in that region, and 0 elsewhere.
pub(super) fn part(a: Val, test: Binary) -> Val {
    region(a, test).select(a, 0.0)
}

/// The mean of `a` and its adjoint.
pub(super) fn hermitian_part(a: Val) -> Val {
    let halved = a.scaled(a.real().full(0.5));
    halved + halved.adjoint()
}

/// The rows of each matrix in another order.
pub(super) fn reorder<'e>(a: Val<'e>, order: Val<'e>) -> Val<'e> {
    a.apply(&Gather { batch: order.rank() - 1 }, &[order.reshape(&shape::join(&[&order.shape(), &[1]]))])
}

/// The sum of the magnitudes of each entry's parts.
pub(super) fn sizes(a: Val) -> Val {
    if a.dtype().is_complex() { a.real().abs() + a.imag().abs() } else { a.abs() }
}
