//! Distribution functions, as `Tensor` methods that need loops or derivatives of their own.
//!
//! Each is computed in `F64` and rounded at the end, with the same steps for every value. `select` computes both of its
//! sides, so each side is given harmless arguments where it is not chosen: otherwise a NaN would reach the gradient.

mod beta;
pub(crate) mod densities;
pub(crate) mod gamma;
mod normal;
pub(crate) mod precision;
mod stirling;
mod tail;

use crate::tensor::Tensor;
use crate::tensor::methods::check::Kind;
use crate::tensor::methods::operand::{Value, common_dtype, common_shape};

/// `first` and the `others`, which are tensors of its dtype or Rust numbers, as `F64`s of one shape.
#[track_caller]
fn operands<const N: usize>(op: &str, first: &Tensor, others: [Value; N]) -> (Tensor, [Tensor; N]) {
    let first = Value::Tensor(first);
    let shape = common_shape(op, &[&[first], &others[..]].concat());
    for other in others {
        common_dtype(op, Kind::Float, first, other);
    }
    (first.in_f64(op, &shape), others.map(|other| other.in_f64(op, &shape)))
}
