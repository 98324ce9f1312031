//! Indexed updates, which return a changed copy, and reads that allow indices out of range.

use super::bounds::{OutOfRange, as_i64};
use super::selection::{Picks, Selection, Window, cut, expect_mask};
use super::subscript::{Item, Items, Subscripts};
use crate::base::{DType, Dims, Scalar, shape};
use crate::raw::{self, Reduction};
use crate::tensor::Tensor;
use crate::tensor::methods::arguments::Axis;
use crate::tensor::methods::check::Kind;
use crate::tensor::methods::operand::{Operand, Value};

/// An update of at most one element in so many is worth more indices, to be made in place.
const SMALL_PART: usize = 4;

/// The elements of a tensor that an index selects, from [`Tensor::at`].
///
/// Each update returns the whole tensor with those elements changed. The values broadcast to the shape that
/// [`Tensor::i`] would give. Where indices repeat, every value is applied; with `set`, which one stays is unspecified.
///
/// An index out of range is an error, unless the selection is [`clamped`](At::clamped) or [`dropping`](At::dropping).
/// Those apply to index tensors and lists: a single Rust integer or a range must always fit.
///
/// ```
/// use tracewright::prelude::*;
///
/// let (x, indices) = (Tensor::from([10, 20, 30]), Tensor::from([0, 3, 99]));
/// assert!(catch(|| x.at(&indices).add(1)).is_err());
/// assert_eq!(x.at(&indices).clamped().add(1).to_vec::<i32>()?, [11, 20, 32]);
/// assert_eq!(x.at(&indices).dropping().add(1).to_vec::<i32>()?, [11, 20, 30]);
/// assert_eq!(x.at(&indices).clamped().get().to_vec::<i32>()?, [10, 30, 30]);
/// assert_eq!(x.at(&indices).get_or(-1).to_vec::<i32>()?, [10, -1, -1]);
/// # tracewright::Result::<()>::Ok(())
/// ```
#[must_use = "call `set`, `add`, `mul`, `max`, `min` or `get`, and use the tensor that it returns"]
pub struct At<'a> {
    op: &'static str,
    target: &'a Tensor,
    items: Items,
    out_of_range: OutOfRange,
}

impl Tensor {
    /// Selects elements to update, as JAX's `x.at[...]` does. The subscripts are those of [`i`](Tensor::i).
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let counts = Tensor::zeros([4], DType::I32).at(&Tensor::from([1, 3, 1])).add(1);
    /// assert_eq!(counts.at(..1).set(9).to_vec::<i32>()?, [9, 2, 0, 1]);
    /// # tracewright::Result::<()>::Ok(())
    /// ```
    #[doc(alias = "scatter")]
    pub fn at(&self, subscripts: impl Subscripts) -> At<'_> {
        At { op: "at", target: self, items: subscripts.items(), out_of_range: OutOfRange::Fail }
    }

    /// Selects for update the elements that [`take_along_axis`](Tensor::take_along_axis) would read.
    #[doc(alias = "put_along_axis")]
    #[track_caller]
    pub fn at_along_axis(&self, indices: &Tensor, axis: impl Axis) -> At<'_> {
        let (axis, _) = self.shape_along("at_along_axis", indices, axis);
        let mut items = Items::new();
        for (other, &size) in self.shape().iter().enumerate() {
            let line = shape::resized(&Dims::from_elem(1, self.rank()), other, size);
            items.push(Item::Tensor(if other == axis { indices.clone() } else { raw::iota(&line, other, DType::I64) }));
        }
        At { op: "at_along_axis", target: self, items, out_of_range: OutOfRange::Fail }
    }
}

impl At<'_> {
    /// Moves each index that is out of range to the nearest end, after counting negative ones from the end.
    #[doc(alias = "clip")]
    pub fn clamped(self) -> Self {
        Self { out_of_range: OutOfRange::Clamp, ..self }
    }

    /// Leaves out each index that is out of range: it updates nothing, and reads as zero.
    #[doc(alias = "drop")]
    pub fn dropping(self) -> Self {
        Self { out_of_range: OutOfRange::Drop, ..self }
    }

    /// The elements.
    #[track_caller]
    pub fn get(&self) -> Tensor {
        match self.out_of_range {
            OutOfRange::Drop => self.get_or(Tensor::zeros([], self.target.dtype())),
            out_of_range => Selection::new(self.op, self.target, self.items.clone(), out_of_range).read(self.target),
        }
    }

    /// The elements, with `fill` where an index is out of range.
    #[doc(alias = "fill")]
    #[track_caller]
    pub fn get_or(&self, fill: impl Operand) -> Tensor {
        let selection = Selection::new(self.op, self.target, self.items.clone(), OutOfRange::Drop);
        let elements = selection.read(self.target);
        let fill = fill.value().conform(self.op, self.target.dtype(), selection.shape());
        let Some(picks) = &selection.picks else { return elements };
        raw::select(&picks.spread(&picks.in_range(&selection.view)).permuted(&picks.arrangement), &elements, &fill)
    }

    /// Replaces the elements with `values`.
    #[track_caller]
    pub fn set(&self, values: impl Operand) -> Tensor {
        self.update(Kind::Any, None, values.value())
    }

    /// Adds `values` to the elements.
    #[track_caller]
    pub fn add(&self, values: impl Operand) -> Tensor {
        self.update(Kind::Arithmetic, Some(Reduction::Sum), values.value())
    }

    /// Multiplies the elements by `values`.
    #[track_caller]
    pub fn mul(&self, values: impl Operand) -> Tensor {
        self.update(Kind::Number, Some(Reduction::Prod), values.value())
    }

    /// Raises the elements to at least `values`.
    #[track_caller]
    pub fn max(&self, values: impl Operand) -> Tensor {
        self.update(Kind::Ordered, Some(Reduction::Max), values.value())
    }

    /// Lowers the elements to at most `values`.
    #[track_caller]
    pub fn min(&self, values: impl Operand) -> Tensor {
        self.update(Kind::Ordered, Some(Reduction::Min), values.value())
    }

    #[track_caller]
    fn update(&self, kind: Kind, reduction: Option<Reduction>, values: Value) -> Tensor {
        let op = self.op;
        let x = self.target;
        kind.expect(op, x);
        // As in other arithmetic, a scalar keeps its precision until a 16-bit result is rounded.
        let widens = matches!((reduction, values), (Some(Reduction::Sum | Reduction::Prod), Value::Scalar(..)));
        let working_dtype = if widens { x.dtype().widened() } else { x.dtype() };
        // One value under a mask needs no count of the mask, so it traces.
        if let ([Item::Tensor(mask)], []) = (&self.items[..], values.shape())
            && mask.dtype() == DType::Bool
        {
            expect_mask(op, x, 0, mask);
            let mask = raw::broadcast(mask, x.shape(), &(0..mask.rank()).collect::<Dims>());
            return mask.select(
                combine(reduction, &x.cast(working_dtype), &values.conform(op, working_dtype, x.shape()))
                    .cast(x.dtype()),
                x,
            );
        }
        let selection = Selection::new(op, x, self.items.clone(), self.out_of_range);
        let values = values.conform(op, working_dtype, selection.shape());
        if values.size() == 0 || x.size() == 0 {
            return x.clone();
        }
        let window = cut(x, &selection.windows);
        let view = window.reshaped(&selection.view).cast(working_dtype);
        let changed = match &selection.picks {
            None => combine(reduction, &view, &values),
            Some(picks) => {
                let values = values.permuted(&shape::invert(&picks.arrangement));
                let target = view.permuted(&picks.order);
                let (indices, values) = match self.out_of_range {
                    OutOfRange::Drop => harmless(picks, &picks.in_range(&selection.view), &target, &values, reduction),
                    _ => (picks.indices.clone(), values),
                };
                let picked = &picks.order[..indices.dim(-1)];
                if !shape::is_identity(picked) && values.size() <= view.size() / SMALL_PART {
                    let indices = with_skipped_axes(&indices, picked, view.shape());
                    raw::scatter(&view, &indices, &values, 0, reduction)
                } else {
                    raw::scatter(&target, &indices, &values, 0, reduction).permuted(&shape::invert(&picks.order))
                }
            }
        };
        paste(x, &selection.windows, 0, changed.cast(x.dtype()).reshaped(window.shape()))
    }
}

/// Coordinates for all the axes of `sizes` up to the last that is `picked`. Those that `indices` lack are counted through,
/// as further axes. A scatter then needs no transposes around it, which would keep it from being made in place.
#[track_caller]
fn with_skipped_axes(indices: &Tensor, picked: &[usize], sizes: &[usize]) -> Tensor {
    let last = indices.rank() - 1;
    let count = picked[picked.len() - 1] + 1;
    let skipped = shape::others(count, picked);
    let whole = shape::join(&[&indices.shape()[..last], &shape::pick(sizes, &skipped), &[1]]);
    let own_axes: Dims = (0..last).chain([whole.len() - 1]).collect();
    let coordinate = |axis: usize| match picked.binary_search(&axis) {
        Ok(which) => raw::broadcast(&as_i64(&indices.take(which..which + 1, -1)), &whole, &own_axes),
        Err(picked_before) => raw::iota(&whole, last + axis - picked_before, DType::I64),
    };
    let coordinates = Vec::from_iter((0..count).map(coordinate));
    raw::concat(&Vec::from_iter(&coordinates), whole.len() - 1)
}

/// The indices and values of a scatter into `target`, changed so that those not `in_range` make no difference.
#[track_caller]
fn harmless(
    picks: &Picks,
    in_range: &Tensor,
    target: &Tensor,
    values: &Tensor,
    reduction: Option<Reduction>,
) -> (Tensor, Tensor) {
    let dtype = values.dtype();
    let mask = picks.spread(in_range);
    if let Some(kind) = reduction {
        // Adding +0 would change -0.
        let neutral = if kind == Reduction::Sum { Scalar::Float(-0.0) } else { kind.identity(dtype) };
        return (picks.indices.clone(), mask.select(values, Tensor::literal(neutral, dtype)));
    }
    // They repeat the last write that is in range. If there is none, they write back what is there.
    let last = -1 - in_range.flatten().flip(0).argmax(0);
    let entry = |x: &Tensor| {
        let entries = x.reshaped(&shape::join(&[&[in_range.size()], &x.shape()[in_range.rank()..]]));
        raw::gather(&entries, &last.expand_dims(0), 0)
    };
    let index = entry(&picks.indices);
    let value = entry(in_range).select(entry(values), raw::gather(target, &index, 0));
    (in_range.expand_dims(-1).select(&picks.indices, index), mask.select(values, value))
}

#[track_caller]
fn combine(reduction: Option<Reduction>, old: &Tensor, values: &Tensor) -> Tensor {
    match reduction {
        None => values.clone(),
        Some(Reduction::Sum) => old + values,
        Some(Reduction::Prod) => old * values,
        Some(Reduction::Max) => old.maximum(values),
        Some(Reduction::Min) => old.minimum(values),
    }
}

/// Writes `patch` into the windows of `x` on the axes from `axis` on. Earlier axes of `x` are already cut.
#[track_caller]
fn paste(x: &Tensor, windows: &[Window], axis: usize, patch: Tensor) -> Tensor {
    let Some(&window) = windows.get(axis) else { return patch };
    let mut only_this_axis: Vec<_> = x.shape().iter().map(|&size| Window::whole(size)).collect();
    only_this_axis[axis] = window;
    let mut band = paste(&cut(x, &only_this_axis), windows, axis + 1, patch);
    if window.reversed {
        band = band.flip(axis);
    }
    if window.len == x.shape()[axis] {
        band
    } else if window.step == 1 {
        x.overwritten(&band, window.first, axis)
    } else {
        let positions = raw::iota(&[window.len, 1], 0, DType::I64) * window.step + window.first;
        raw::scatter(&x.moved(axis, 0), &positions, &band.moved(axis, 0), 0, None).moved(0, axis)
    }
}
