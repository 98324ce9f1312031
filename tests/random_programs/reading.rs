//! Running a program as ordinary Rust would: with `if` and `while` on values that it reads.

use tracewright::prelude::*;

use crate::program::{Plain, Scope, Semantics, Step};
use crate::row::Row;

/// The most elements of a result that goes through Rust.
const MOST_COPIED: usize = 64;

/// Gives the results that `Plain` does.
pub struct Reading;

impl Semantics for Reading {
    fn op(&self, step: &Step, row: &Row, seed: u64, scope: &Scope) -> Tensor {
        let result = Plain.op(step, row, seed, scope);
        match seed % 6 {
            _ if scope.is_recorded => result,
            0 if !scope.is_differentiated && result.size() <= MOST_COPIED => through_rust(&result),
            1 if result.size() > 0 => by_mask(&result),
            // A read that nothing uses still splits the function, here or under a derivative.
            2 if result.cast(DType::Bool).count_nonzero(..).item::<i64>().unwrap() % 2 == 0 => result.flip(..).flip(..),
            _ => result,
        }
    }

    fn reads(&self) -> bool {
        true
    }
}

/// The same values, as constants of what follows. A program that is reused for other values gives these.
fn through_rust(x: &Tensor) -> Tensor {
    let copy = match x.dtype().is_float() {
        true => Tensor::from_vec(x.cast(DType::F64).to_vec::<f64>().unwrap(), x.shape()),
        false => Tensor::from_vec(x.cast(DType::I64).to_vec::<i64>().unwrap(), x.shape()),
    };
    copy.cast(x.dtype())
}

/// The same values, some of them by way of a shape that depends on the data.
fn by_mask(x: &Tensor) -> Tensor {
    let flat = x.flatten();
    let mask = flat.cast(DType::Bool);
    flat.at(&mask).set(flat.i(&mask)).reshape(x.shape())
}
