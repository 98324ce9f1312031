//! Joining tensors, splitting them, and repeating their entries.

use smallvec::SmallVec;

use super::arguments::{Axis, Shape, TensorList};
use super::check::{self, Kind, refuse, require};
use super::operand::{Operand, Value, stretch};
use super::unique::read_for_shape;
use crate::base::{DType, Dims, shape};
use crate::raw;
use crate::tensor::Tensor;

impl Tensor {
    /// Joins tensors along an existing axis. Their dtypes, and their sizes on the other axes, must agree.
    #[doc(alias = "concatenate", alias = "cat")]
    #[track_caller]
    pub fn concat(tensors: impl TensorList, axis: impl Axis) -> Tensor {
        let tensors = tensors.members();
        let first = first_of_one_dtype("concat", &tensors);
        let axis = check::axis("concat", first, axis);
        let mut total = 0usize;
        for x in &tensors {
            require!(
                x.rank() == first.rank() && shape::resized(x.shape(), axis, 0) == shape::resized(first.shape(), axis, 0),
                "concat: cannot join {} and {} along axis {axis}", first.ty(), x.ty();
                "the ranks, and the sizes of all other axes, must be equal"
            );
            total = total.saturating_add(x.shape()[axis]);
        }
        check::limits("concat", first.dtype(), &shape::resized(first.shape(), axis, total));
        let filled: SmallVec<[&Tensor; 4]> = tensors.iter().copied().filter(|x| x.shape()[axis] > 0).collect();
        match filled[..] {
            [] => first.clone(),
            [only] => only.clone(),
            _ => raw::concat(&filled, axis),
        }
    }

    /// Joins tensors of one dtype and shape along a new axis.
    #[track_caller]
    pub fn stack(tensors: impl TensorList, axis: impl Axis) -> Tensor {
        let tensors = tensors.members();
        let first = first_of_one_dtype("stack", &tensors);
        let axis = check::axis_among("stack", first, first.rank() + 1, axis.get());
        let shape = shape::join(&[&first.shape()[..axis], &[1], &first.shape()[axis..]]);
        check::limits("stack", first.dtype(), &shape::resized(&shape, axis, tensors.len()));
        let mut layers = Vec::with_capacity(tensors.len());
        for x in &tensors {
            require!(
                x.shape() == first.shape(), "stack: {} and {} have different shapes", first.ty(), x.ty();
                "`pad` them to one shape, or join them along an existing axis with `concat`"
            );
            layers.push(x.reshaped(&shape));
        }
        Tensor::concat(layers, axis)
    }

    /// The entries along `axis`, each without that axis.
    #[doc(alias = "unbind")]
    #[track_caller]
    pub fn unstack(&self, axis: impl Axis) -> Vec<Tensor> {
        let axis = check::axis("unstack", self, axis);
        let mut entries = Vec::new();
        for position in 0..self.shape()[axis] {
            entries.push(self.narrowed(axis, position, 1).squeeze(axis));
        }
        entries
    }

    /// Cuts `axis` into `parts` pieces of equal size.
    #[doc(alias = "chunk")]
    #[track_caller]
    pub fn split(&self, parts: usize, axis: impl Axis) -> Vec<Tensor> {
        let axis = check::axis("split", self, axis);
        let size = self.shape()[axis];
        require!(
            parts > 0 && size.is_multiple_of(parts),
            "split: axis {axis} of {} does not divide into {parts} equal parts", self.ty();
            "give the cuts with `split_at`"
        );
        self.split_at((1..parts).map(|part| part * (size / parts)).collect::<Vec<_>>(), axis)
    }

    /// Cuts `axis` before each of the positions `cuts`, which must not decrease, giving one piece more than cuts.
    #[track_caller]
    pub fn split_at(&self, cuts: impl Shape, axis: impl Axis) -> Vec<Tensor> {
        let axis = check::axis("split_at", self, axis);
        let bounds = shape::join(&[&[0], cuts.sizes(), &[self.shape()[axis]]]);
        require!(
            bounds.is_sorted(), "split_at: cannot cut axis {axis} of {} at {:?}", self.ty(), cuts.sizes();
            "give increasing positions, up to {}", self.shape()[axis]
        );
        let mut pieces = Vec::new();
        for piece in bounds.windows(2) {
            pieces.push(self.narrowed(axis, piece[0], piece[1] - piece[0]));
        }
        pieces
    }

    /// Shifts the entries along `axis` toward the end; those that fall off come back at the start.
    #[track_caller]
    pub fn roll(&self, shift: isize, axis: impl Axis) -> Tensor {
        let axis = check::axis("roll", self, axis);
        let size = self.shape()[axis];
        let shift = shift.rem_euclid(size.max(1) as isize) as usize;
        Tensor::concat([self.narrowed(axis, size - shift, shift), self.narrowed(axis, 0, size - shift)], axis)
    }

    /// Repeats the whole tensor `counts[k]` times along each axis. Counts and axes are aligned from the last.
    #[track_caller]
    pub fn tile(&self, counts: impl Shape) -> Tensor {
        let counts = counts.sizes();
        let added = Dims::from_elem(1, counts.len().saturating_sub(self.rank()));
        let shape = shape::join(&[&added, self.shape()]);
        check::limits("tile", self.dtype(), &shape);
        let mut x = self.reshaped(&shape);
        for (axis, &count) in (shape.len() - counts.len()..).zip(counts) {
            x = x.copied("tile", axis, axis, count);
        }
        x
    }

    /// Repeats each entry along `axis`, next to itself. `counts` is a Rust integer, or a vector with a count for each
    /// entry. A vector decides the result's shape, so it cannot be a traced value.
    #[doc(alias = "repeat_interleave")]
    #[track_caller]
    pub fn repeat(&self, counts: impl Operand, axis: impl Axis) -> Tensor {
        let axis = check::axis("repeat", self, axis);
        let counts = match counts.value() {
            Value::Tensor(counts) => counts,
            Value::Scalar(count, _) => {
                require!(count.fits(DType::U64), "repeat: cannot repeat {} {count} times", self.ty(); "give a count of 0 or more");
                return self.copied("repeat", axis, axis + 1, count.to_f64() as usize);
            }
        };
        Kind::Integer.expect("repeat", counts);
        let counts = stretch("repeat", counts, &[self.shape()[axis]]).cast(DType::I64);
        let counts: Vec<i64> =
            read_for_shape("repeat", &counts, "give one Rust integer, or `take` a fixed number of indices");
        let Some(total) = counts.iter().try_fold(0usize, |total, &n| Some(total.saturating_add(n.try_into().ok()?)))
        else {
            refuse!("repeat: a count for axis {axis} of {} is negative", self.ty(); "give counts of 0 or more");
        };
        check::limits("repeat", self.dtype(), &shape::resized(self.shape(), axis, total));
        let ends = Tensor::from(counts).cumsum(0);
        self.take(ends.searchsorted_right(&Tensor::arange(total, DType::I64)), axis)
    }

    /// Broadcasts along a new axis at `beside`, which is `axis` or the next, and merges the two.
    #[track_caller]
    fn copied(&self, op: &str, axis: usize, beside: usize, count: usize) -> Tensor {
        if count == 1 {
            return self.clone();
        }
        let result = shape::resized(self.shape(), axis, self.shape()[axis].saturating_mul(count));
        let spread = shape::join(&[&self.shape()[..beside], &[count], &self.shape()[beside..]]);
        check::limits(op, self.dtype(), &spread);
        raw::broadcast(self, &spread, &shape::others(spread.len(), &[beside])).reshaped(&result)
    }
}

#[track_caller]
fn first_of_one_dtype<'a>(op: &str, tensors: &[&'a Tensor]) -> &'a Tensor {
    require!(!tensors.is_empty(), "{op}: the list of tensors is empty"; "give at least one tensor");
    for x in tensors {
        check::same_dtype(op, tensors[0], x);
    }
    tensors[0]
}
