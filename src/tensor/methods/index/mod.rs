//! NumPy's indexing: reading with `i` and `take`, and updating with `at`.

mod bounds;
mod selection;
mod subscript;
mod update;

pub use subscript::{Ellipsis, NewAxis, Step, Subscript, Subscripts};
pub use update::At;

use self::bounds::OutOfRange;
use self::selection::Selection;
use self::subscript::{Item, Items};
use super::arguments::Axis;
use super::check::{self, Kind, refuse, require};
use super::operand::{Operand, Value, stretch};
use crate::base::{DType, Dims, Scalar, shape};
use crate::raw;
use crate::tensor::Tensor;

impl Tensor {
    /// Indexes as NumPy does, with one [`Subscript`] or a tuple of them.
    ///
    /// Negative indices count from the end. An index or range that is out of range is an error, also in a tensor and in
    /// compiled code; [`at`](Tensor::at) can clamp or fill instead. A `Bool` mask decides the result's shape, so it cannot be a traced value.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let x = Tensor::arange(24, DType::I32).reshape([2, 3, 4]);
    /// assert_eq!(x.i((.., -1, 1..3, NewAxis)).shape(), [2, 2, 1]);
    /// assert_eq!(x.i((0, 0, Step(.., -2))).to_vec::<i32>()?, [3, 1]);
    /// assert_eq!(x.i((Ellipsis, &Tensor::from([3, 0, 3]))).shape(), [2, 3, 3]);
    /// assert_eq!(x.i(x.gt(21)).to_vec::<i32>()?, [22, 23]);
    /// # tracewright::Result::<()>::Ok(())
    /// ```
    #[doc(alias = "index", alias = "gather", alias = "slice")]
    #[track_caller]
    pub fn i(&self, subscripts: impl Subscripts) -> Tensor {
        Selection::new("i", self, subscripts.items(), OutOfRange::Fail).read(self)
    }

    /// Indexes one axis, and leaves the others whole.
    #[doc(alias = "index_select", alias = "narrow")]
    #[track_caller]
    pub fn take(&self, subscript: impl Subscript, axis: impl Axis) -> Tensor {
        let mut items = Items::from_elem(Item::ALL, check::axis("take", self, axis));
        items.push(subscript.item());
        Selection::new("take", self, items, OutOfRange::Fail).read(self)
    }

    /// Picks along `axis` at `indices`, which has this tensor's rank. The other axes of the two broadcast.
    #[track_caller]
    pub fn take_along_axis(&self, indices: &Tensor, axis: impl Axis) -> Tensor {
        let (axis, _) = self.shape_along("take_along_axis", indices, axis);
        self.take_clamped(&bounds::checked_indices("take_along_axis", self, axis, indices), axis)
    }

    /// [`take_along_axis`](Tensor::take_along_axis), for indices that need no check.
    #[track_caller]
    pub(crate) fn take_clamped(&self, indices: &Tensor, axis: impl Axis) -> Tensor {
        let op = "take_along_axis";
        let (axis, shape) = self.shape_along(op, indices, axis);
        let last = self.rank() - 1;
        let rows = stretch(op, self, &shape::resized(&shape, axis, self.shape()[axis])).moved(axis, last);
        if shape.contains(&0) {
            return Tensor::zeros(&shape[..], self.dtype());
        }
        raw::gather(&rows, &stretch(op, indices, &shape).moved(axis, last).expand_dims(-1), last).moved(last, axis)
    }

    /// The `len` entries of `axis` from `start`, a Rust integer or a rank-0 integer tensor. A tensor may be traced. A
    /// negative start counts from the end. A slice that does not fit is an error; [`raw::dynamic_slice`] moves it to fit.
    #[track_caller]
    pub fn dynamic_slice(&self, start: impl Operand, len: usize, axis: impl Axis) -> Tensor {
        let axis = check::axis("dynamic_slice", self, axis);
        match self.window_start("dynamic_slice", start.value(), len, axis) {
            Start::Fixed(start) => self.narrowed(axis, start, len),
            Start::Computed(start) => raw::dynamic_slice(self, &start, len, axis),
        }
    }

    /// This tensor with `update` written along `axis` from `start`, which is as for
    /// [`dynamic_slice`](Tensor::dynamic_slice). The other axes of `update` must equal this tensor's.
    #[track_caller]
    pub fn dynamic_update_slice(&self, update: &Tensor, start: impl Operand, axis: impl Axis) -> Tensor {
        let op = "dynamic_update_slice";
        let axis = check::axis(op, self, axis);
        check::same_dtype(op, self, update);
        require!(
            update.rank() == self.rank() && shape::resized(update.shape(), axis, 0) == shape::resized(self.shape(), axis, 0),
            "{op}: cannot write {} into {} along axis {axis}", update.ty(), self.ty();
            "the ranks, and the sizes of all other axes, must be equal"
        );
        match self.window_start(op, start.value(), update.shape()[axis], axis) {
            Start::Fixed(start) => self.overwritten(update, start, axis),
            Start::Computed(start) => raw::dynamic_update_slice(self, update, &start, axis),
        }
    }

    #[track_caller]
    fn overwritten(&self, update: &Tensor, start: usize, axis: usize) -> Tensor {
        raw::dynamic_update_slice(self, update, &Tensor::literal(Scalar::Int(start as i128), DType::I64), axis)
    }

    #[track_caller]
    fn window_start(&self, op: &str, start: Value, len: usize, axis: usize) -> Start {
        let size = self.shape()[axis];
        require!(len <= size, "{op}: {len} entries do not fit in axis {axis} of {}", self.ty(); "use at most {size}");
        match start {
            Value::Tensor(start) => {
                Kind::Integer.expect(op, start);
                require!(start.rank() == 0, "{op}: the start must have rank 0, not {}", start.ty(); "use `vmap` for many starts");
                Start::Computed(bounds::checked_start(op, self, axis, start, len))
            }
            Value::Scalar(Scalar::Int(start), _) => match subscript::boundary(start, size) {
                Some(first) if first + len <= size => Start::Fixed(first),
                _ => refuse!(
                    "{op}: {len} entries from {start} are out of range for axis {axis} of {}", self.ty();
                    "start at {} or before", size - len
                ),
            },
            Value::Scalar(start, _) => refuse!("{op}: the start {start} is not an integer"; "pass an integer"),
        }
    }

    /// The axis, and the shape of what `indices` picks along it.
    #[track_caller]
    fn shape_along(&self, op: &str, indices: &Tensor, axis: impl Axis) -> (usize, Dims) {
        let axis = check::axis(op, self, axis);
        Kind::Integer.expect(op, indices);
        let shape = shape::broadcast(&shape::resized(self.shape(), axis, 1), indices.shape());
        let Some(shape) = shape.filter(|_| indices.rank() == self.rank()) else {
            refuse!(
                "{op}: cannot index axis {axis} of {} with {}", self.ty(), indices.ty();
                "the ranks must be equal and the other axes must broadcast; add an axis with `expand_dims`"
            );
        };
        selection::expect_entries(op, self, axis, &shape);
        (axis, shape)
    }
}

enum Start {
    Fixed(usize),
    Computed(Tensor),
}
