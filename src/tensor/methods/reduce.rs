//! Reductions, statistics and running totals.

use super::arguments::{Axes, Axis};
use super::check::{self, Kind, require};
use crate::base::{DType, Dims, shape};
use crate::raw::{self, Reduction};
use crate::tensor::Tensor;

impl Tensor {
    /// The sum over `axes`. Booleans are counted as `I64`, and integers of 8 or 16 bits widen to `I64`, or to `U64` if
    /// unsigned. Wider integers keep their dtype and wrap.
    #[track_caller]
    pub fn sum(&self, axes: impl Axes) -> Tensor {
        Over::new("sum", self, &axes).accumulate(Reduction::Sum, self)
    }

    /// The product over `axes`, in the dtype of [`sum`](Tensor::sum).
    #[track_caller]
    pub fn prod(&self, axes: impl Axes) -> Tensor {
        Over::new("prod", self, &axes).accumulate(Reduction::Prod, self)
    }

    /// The greatest element over `axes`, none of which may be empty. NaN propagates, and ties share the gradient.
    #[doc(alias = "amax")]
    #[track_caller]
    pub fn max(&self, axes: impl Axes) -> Tensor {
        Over::nonempty("max", self, &axes).reduce(Reduction::Max, self)
    }

    /// The least element over `axes`, none of which may be empty. NaN propagates, and ties share the gradient.
    #[doc(alias = "amin")]
    #[track_caller]
    pub fn min(&self, axes: impl Axes) -> Tensor {
        Over::nonempty("min", self, &axes).reduce(Reduction::Min, self)
    }

    /// Whether any element over `axes` is nonzero or true.
    #[track_caller]
    pub fn any(&self, axes: impl Axes) -> Tensor {
        Over::new("any", self, &axes).reduce(Reduction::Max, &self.cast(DType::Bool))
    }

    /// Whether every element over `axes` is nonzero or true.
    #[track_caller]
    pub fn all(&self, axes: impl Axes) -> Tensor {
        Over::new("all", self, &axes).reduce(Reduction::Min, &self.cast(DType::Bool))
    }

    /// How many elements over `axes` are nonzero or true, as `I64`.
    #[track_caller]
    pub fn count_nonzero(&self, axes: impl Axes) -> Tensor {
        Over::new("count_nonzero", self, &axes).accumulate(Reduction::Sum, &self.cast(DType::Bool))
    }

    /// The mean over `axes`.
    #[track_caller]
    pub fn mean(&self, axes: impl Axes) -> Tensor {
        let over = Over::inexact("mean", self, &axes);
        (over.reduce(Reduction::Sum, &self.widened()) / over.count).cast(self.dtype())
    }

    /// The variance over `axes`, dividing by the number of elements.
    #[track_caller]
    pub fn var(&self, axes: impl Axes) -> Tensor {
        Over::inexact("var", self, &axes).variance(self, 0).cast(self.dtype().real())
    }

    /// The standard deviation over `axes`, dividing by the number of elements. Of equal values, its gradient is 0.
    #[track_caller]
    pub fn std(&self, axes: impl Axes) -> Tensor {
        Over::inexact("std", self, &axes).deviation(self, 0).cast(self.dtype().real())
    }

    /// The variance over `axes`, dividing by the number of elements less `ddof`: 1 gives the sample variance.
    #[track_caller]
    pub fn var_ddof(&self, axes: impl Axes, ddof: usize) -> Tensor {
        Over::inexact("var_ddof", self, &axes).variance(self, ddof).cast(self.dtype().real())
    }

    /// The square root of [`var_ddof`](Tensor::var_ddof).
    #[track_caller]
    pub fn std_ddof(&self, axes: impl Axes, ddof: usize) -> Tensor {
        Over::inexact("std_ddof", self, &axes).deviation(self, ddof).cast(self.dtype().real())
    }

    /// The Euclidean norm over `axes`, without overflow or underflow on the way. Its gradient at 0 is 0.
    #[doc(alias = "vector_norm")]
    #[track_caller]
    pub fn norm(&self, axes: impl Axes) -> Tensor {
        let over = Over::inexact("norm", self, &axes);
        let (measured, unit) = over.measure(self);
        (over.reduce(Reduction::Sum, &measured.squared_magnitude()).root_of_squares() * unit).cast(self.dtype().real())
    }

    /// `log(sum(exp(x)))` over `axes`, without overflow. Where the result is infinite, its gradient is that of `max`.
    #[track_caller]
    pub fn logsumexp(&self, axes: impl Axes) -> Tensor {
        Kind::Float.expect("logsumexp", self);
        let over = Over::new("logsumexp", self, &axes);
        let x = self.widened();
        let peak = over.reduce(Reduction::Max, &x);
        let finite = peak.isfinite();
        let shift = peak.stop_gradient();
        let shifted = over.restore(&finite).select(&x - over.restore(&shift), 0);
        (over.reduce(Reduction::Sum, &shifted.exp()).log() + finite.select(shift, peak)).cast(self.dtype())
    }

    /// The position of the first greatest element along an axis, as `I64`; NaN counts as greatest. Over several axes, or
    /// `..`, it is the row-major position among them.
    #[track_caller]
    pub fn argmax(&self, axes: impl Axes) -> Tensor {
        Over::nonempty("argmax", self, &axes).position(Reduction::Max, self)
    }

    /// The position of the first least element, or of the first NaN. See [`argmax`](Tensor::argmax).
    #[track_caller]
    pub fn argmin(&self, axes: impl Axes) -> Tensor {
        Over::nonempty("argmin", self, &axes).position(Reduction::Min, self)
    }

    /// The running sum along `axis`, in the dtype of [`sum`](Tensor::sum).
    #[doc(alias = "cumulative_sum")]
    #[track_caller]
    pub fn cumsum(&self, axis: impl Axis) -> Tensor {
        self.running_total(Reduction::Sum, check::axis("cumsum", self, axis))
    }

    /// The running product along `axis`, in the dtype of [`sum`](Tensor::sum).
    #[doc(alias = "cumulative_prod")]
    #[track_caller]
    pub fn cumprod(&self, axis: impl Axis) -> Tensor {
        self.running_total(Reduction::Prod, check::axis("cumprod", self, axis))
    }

    /// The running maximum along `axis`.
    #[track_caller]
    pub fn cummax(&self, axis: impl Axis) -> Tensor {
        Kind::Ordered.expect("cummax", self);
        raw::cumulative(Reduction::Max, self, check::axis("cummax", self, axis), false)
    }

    /// The running minimum along `axis`.
    #[track_caller]
    pub fn cummin(&self, axis: impl Axis) -> Tensor {
        Kind::Ordered.expect("cummin", self);
        raw::cumulative(Reduction::Min, self, check::axis("cummin", self, axis), false)
    }

    /// Each element less the one before it along `axis`, `n` times over. For booleans, whether the two differ.
    #[track_caller]
    pub fn diff(&self, n: usize, axis: impl Axis) -> Tensor {
        let axis = check::axis("diff", self, axis);
        let mut x = if n > 1 { self.widened() } else { self.clone() };
        for len in (0..self.shape()[axis]).rev().take(n) {
            let later = x.narrowed(axis, 1, len);
            let earlier = x.narrowed(axis, 0, len);
            x = if x.dtype() == DType::Bool { later ^ earlier } else { later - earlier };
        }
        x.cast(self.dtype())
    }

    #[track_caller]
    fn running_total(&self, reduction: Reduction, axis: usize) -> Tensor {
        let dtype = total_dtype(self.dtype());
        raw::cumulative(reduction, &self.cast(dtype).widened(), axis, false).cast(dtype)
    }
}

pub(super) fn total_dtype(dtype: DType) -> DType {
    match dtype {
        DType::Bool | DType::I8 | DType::I16 => DType::I64,
        DType::U8 | DType::U16 => DType::U64,
        _ => dtype,
    }
}

/// The checked axes of one reduction.
struct Over {
    /// Increasing.
    axes: Dims,
    /// The operand's shape, with 1 for each reduced axis.
    kept_shape: Dims,
    keep: bool,
    /// How many elements make each result.
    count: usize,
}

impl Over {
    #[track_caller]
    fn new(op: &str, x: &Tensor, given: &impl Axes) -> Self {
        let mut axes = check::axes(op, x, given);
        axes.sort_unstable();
        let mut kept_shape = Dims::from_slice(x.shape());
        let count = axes.iter().map(|&axis| std::mem::replace(&mut kept_shape[axis], 1)).product();
        Self { axes, kept_shape, keep: given.kept(), count }
    }

    #[track_caller]
    fn inexact(op: &str, x: &Tensor, given: &impl Axes) -> Self {
        Kind::Inexact.expect(op, x);
        Self::new(op, x, given)
    }

    #[track_caller]
    fn nonempty(op: &str, x: &Tensor, given: &impl Axes) -> Self {
        Kind::Ordered.expect(op, x);
        let over = Self::new(op, x, given);
        require!(
            over.count > 0, "{op}: {} is empty over the axes {:?}, so there is no element to choose", x.ty(), over.axes;
            "check the size first, or `pad` the axis with a starting value"
        );
        over
    }

    #[track_caller]
    fn reduce(&self, reduction: Reduction, x: &Tensor) -> Tensor {
        if self.axes.is_empty() { x.clone() } else { self.finish(raw::reduce(reduction, x, &self.axes)) }
    }

    #[track_caller]
    fn accumulate(&self, reduction: Reduction, x: &Tensor) -> Tensor {
        let dtype = total_dtype(x.dtype());
        self.reduce(reduction, &x.cast(dtype).widened()).cast(dtype)
    }

    /// Left widened, so that a square root can follow before rounding.
    #[track_caller]
    fn variance(&self, x: &Tensor, ddof: usize) -> Tensor {
        let x = x.widened();
        let mean = self.reduce(Reduction::Sum, &x) / self.count;
        self.reduce(Reduction::Sum, &(x - self.restore(&mean)).squared_magnitude()) / self.count.saturating_sub(ddof)
    }

    #[track_caller]
    fn deviation(&self, x: &Tensor, ddof: usize) -> Tensor {
        let (measured, unit) = self.measure(x);
        self.variance(&measured, ddof).root_of_squares() * unit
    }

    /// `x`, widened, in units that keep its squares in range, and the unit of each result.
    #[track_caller]
    fn measure(&self, x: &Tensor) -> (Tensor, Tensor) {
        let x = x.widened();
        let unit = self.reduce(Reduction::Sum, &x.stop_gradient().rough_magnitude()).unit_of_measure();
        (x.scaled(&self.restore(&unit.reciprocal())), unit)
    }

    #[track_caller]
    fn position(&self, reduction: Reduction, x: &Tensor) -> Tensor {
        self.finish(match self.axes[..] {
            [axis] => raw::arg_reduce(reduction, x, axis),
            _ => raw::arg_reduce(reduction, &x.merged_last(&self.axes).0, shape::others(x.rank(), &self.axes).len()),
        })
    }

    #[track_caller]
    fn finish(&self, reduced: Tensor) -> Tensor {
        if self.keep { self.restore(&reduced) } else { reduced }
    }

    /// A result with the reduced axes back in place, so that it broadcasts against the operand.
    #[track_caller]
    fn restore(&self, reduced: &Tensor) -> Tensor {
        reduced.reshaped(&self.kept_shape)
    }
}
