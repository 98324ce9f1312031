//! Ops whose result's shape depends on the data. They read values, which splits a traced function.

use super::check;
use crate::base::{DType, Element, Error, ErrorKind, raise, shape};
use crate::tensor::{Mode, Tensor};

/// The distinct elements of a tensor and where they occur, from [`Tensor::unique_all`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique {
    /// The distinct elements, ascending. Each NaN is distinct.
    pub values: Tensor,
    /// The row-major position where each value first occurs.
    pub indices: Tensor,
    /// For each element of the tensor, its position in `values`.
    pub inverse_indices: Tensor,
    /// How often each value occurs.
    pub counts: Tensor,
}

const FIXED_NONZERO: &str = "keep the shape fixed with `mask.select(a, b)`, `count_nonzero`, or `top_k` of the mask";

impl Tensor {
    /// The `I64` coordinates of the nonzero or true elements, one vector for each axis.
    #[track_caller]
    pub fn nonzero(&self) -> Vec<Tensor> {
        check::least_rank("nonzero", self, 1);
        coordinates("nonzero", &self.cast(DType::Bool), FIXED_NONZERO)
    }

    /// The `I64` coordinates of the nonzero or true elements, one row for each.
    #[track_caller]
    pub fn argwhere(&self) -> Tensor {
        check::least_rank("argwhere", self, 1);
        Tensor::stack(coordinates("argwhere", &self.cast(DType::Bool), FIXED_NONZERO), 1)
    }

    /// The distinct elements, ascending. Each NaN is distinct.
    #[doc(alias = "unique_values")]
    #[track_caller]
    pub fn unique(&self) -> Tensor {
        let sorted = self.flatten().sort(0);
        sorted.i(run_starts("unique", &sorted).1)
    }

    /// The distinct elements with their first positions, inverse and counts.
    #[doc(alias = "unique_counts", alias = "unique_inverse")]
    #[track_caller]
    pub fn unique_all(&self) -> Unique {
        let order = self.flatten().argsort(0);
        let sorted = self.flatten().i(&order);
        let (is_start, starts) = run_starts("unique_all", &sorted);
        Unique {
            values: sorted.i(&starts),
            indices: order.i(&starts),
            inverse_indices: order.at(&order).set(is_start.cumsum(0) - 1).reshaped(self.shape()),
            counts: starts.pad([(0, 1)], self.size()).diff(1, 0),
        }
    }
}

/// Where each run of equal elements of a vector starts: as a mask, and as positions.
#[track_caller]
fn run_starts(op: &str, sorted: &Tensor) -> (Tensor, Tensor) {
    let is_start = sorted.ne(sorted.roll(1, 0)) | Tensor::arange(sorted.size(), DType::I64).eq(0);
    let alternative = "keep the shape fixed: `sort`, and mark where neighbours differ with `ne`";
    let starts = coordinates(op, &is_start, alternative).remove(0);
    (is_start, starts)
}

/// The coordinates at which a mask is true, one vector for each axis.
#[track_caller]
pub(super) fn coordinates(op: &str, mask: &Tensor, alternative: &str) -> Vec<Tensor> {
    if mask.is_traced() && Mode::current().recording {
        return traced_coordinates(op, mask, alternative);
    }
    let flags: Vec<bool> = read_for_shape(op, mask, alternative);
    let positions: Vec<usize> = (0..flags.len()).filter(|&position| flags[position]).collect();
    let along = |(size, stride): (&usize, usize)| {
        Tensor::from(positions.iter().map(|position| (position / stride % size) as i64).collect::<Vec<_>>())
    };
    mask.shape().iter().zip(shape::row_major(mask.shape())).map(along).collect()
}

/// Only the count is read, so that masks with equally many true elements share their programs.
#[track_caller]
fn traced_coordinates(op: &str, mask: &Tensor, alternative: &str) -> Vec<Tensor> {
    let flags = mask.flatten();
    let count = read_for_shape::<i64>(op, &flags.count_nonzero(..), alternative)[0];
    let ranks = flags.select(flags.cast(DType::I64).cumsum(0) - 1, count);
    let empty = Tensor::zeros([count as usize], DType::I64);
    let positions =
        if count == 0 { empty } else { empty.at(&ranks).dropping().set(Tensor::arange(flags.size(), DType::I64)) };
    let mut coordinates = Vec::new();
    for (axis, (&size, stride)) in mask.shape().iter().zip(shape::row_major(mask.shape())).enumerate() {
        let steps = if stride > 1 { positions.floor_divide(stride) } else { positions.clone() };
        coordinates.push(if axis > 0 && size > 0 { steps.remainder(size) } else { steps });
    }
    coordinates
}

/// The values of `x`, which decide a shape. If they cannot be read, the error names the `alternative`.
#[track_caller]
pub(super) fn read_for_shape<T: Element>(op: &str, x: &Tensor, alternative: &str) -> Vec<T> {
    match x.to_vec() {
        Ok(values) => values,
        Err(error) if error.kind() == ErrorKind::Trace => {
            let message = format!(
                "{op}: the result's shape depends on values: {}",
                error.message().trim_start_matches("to_vec: ")
            );
            raise(
                Error::new(ErrorKind::Trace, message).help(format_args!("{alternative}; or call it outside the trace")),
            )
        }
        Err(error) => raise(error.context(op)),
    }
}
