//! Indexed updates, which return a changed copy.

use super::plan::{Plan, Window, cut, expect_mask};
use super::subscript::{Item, Items, Subscripts};
use crate::base::{DType, Dims, shape};
use crate::raw::{self, Reduction};
use crate::tensor::Tensor;
use crate::tensor::methods::arguments::Axis;
use crate::tensor::methods::check::Kind;
use crate::tensor::methods::operand::{Operand, Value};

/// The elements of a tensor that an index selects, from [`Tensor::at`].
///
/// Each method returns the whole tensor with those elements changed. The values broadcast to the shape that
/// [`Tensor::i`] would give. Where indices repeat, every value is applied; with `set`, which one stays is unspecified.
#[must_use = "call `set`, `add`, `mul`, `max` or `min`, and use the tensor that it returns"]
pub struct At<'a> {
    op: &'static str,
    target: &'a Tensor,
    items: Items,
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
        At { op: "at", target: self, items: subscripts.items() }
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
        At { op: "at_along_axis", target: self, items }
    }
}

impl At<'_> {
    /// Replaces the elements with `values`.
    #[track_caller]
    pub fn set(&self, values: impl Operand) -> Tensor {
        self.update(Kind::Any, None, values.value())
    }

    /// Adds `values` to the elements.
    #[track_caller]
    pub fn add(&self, values: impl Operand) -> Tensor {
        self.update(Kind::Number, Some(Reduction::Sum), values.value())
    }

    /// Multiplies the elements by `values`.
    #[track_caller]
    pub fn mul(&self, values: impl Operand) -> Tensor {
        self.update(Kind::Number, Some(Reduction::Prod), values.value())
    }

    /// Raises the elements to at least `values`.
    #[track_caller]
    pub fn max(&self, values: impl Operand) -> Tensor {
        self.update(Kind::Any, Some(Reduction::Max), values.value())
    }

    /// Lowers the elements to at most `values`.
    #[track_caller]
    pub fn min(&self, values: impl Operand) -> Tensor {
        self.update(Kind::Any, Some(Reduction::Min), values.value())
    }

    #[track_caller]
    fn update(&self, kind: Kind, reduction: Option<Reduction>, values: Value) -> Tensor {
        let (op, x) = (self.op, self.target);
        kind.expect(op, x);
        // One value under a mask needs no count of the mask, so it traces.
        if let ([Item::Tensor(mask)], []) = (&self.items[..], values.shape())
            && mask.dtype() == DType::Bool
        {
            expect_mask(op, x, 0, mask);
            let mask = raw::broadcast(mask, x.shape(), &(0..mask.rank()).collect::<Dims>());
            return mask.select(combine(reduction, x, &values.conform(op, x.dtype(), x.shape())), x);
        }
        let plan = Plan::new(op, x, self.items.clone());
        let values = values.conform(op, x.dtype(), plan.shape());
        if values.size() == 0 {
            return x.clone();
        }
        let window = cut(x, &plan.windows);
        let view = window.reshaped(&plan.view);
        let changed = match &plan.picks {
            None => combine(reduction, &view, &values),
            Some(picks) => {
                let values = values.permuted(&shape::invert(&picks.arrangement));
                let scattered = raw::scatter(&view.permuted(&picks.order), &picks.indices, &values, 0, reduction);
                scattered.permuted(&shape::invert(&picks.order))
            }
        };
        paste(x, &plan.windows, 0, changed.reshaped(window.shape()))
    }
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
