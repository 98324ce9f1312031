//! Order statistics.

use super::arguments::Axes;
use super::check::{self, Kind, require};
use super::interpolate::between;
use super::operand::sealed::Operand as _;
use super::operand::{Operand, Value};
use crate::base::{DType, Dims, shape};
use crate::tensor::Tensor;

impl Tensor {
    /// The middle element over `axes`, or the mean of the middle two: the [`quantile`](Tensor::quantile) at a half.
    #[track_caller]
    pub fn median(&self, axes: impl Axes) -> Tensor {
        self.quantile_as("median", 0.5.value(), &axes)
    }

    /// The value a fraction `q` of the way through the sorted elements over `axes`, on the straight line between the two
    /// nearest, as NumPy's default method gives. NaN propagates, and no axis may be empty.
    ///
    /// `q` is a Rust number, or a tensor of this dtype whose axes come first in the result. One outside 0 to 1 is an
    /// error in every mode. Between an infinity and a number the result is that infinity.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let x = Tensor::from([4f32, 1.0, 2.0]);
    /// assert_eq!(x.quantile(Tensor::from([0.25f32, 1.0]), 0).to_vec::<f32>()?, [1.5, 4.0]);
    /// # Ok::<(), tracewright::Error>(())
    /// ```
    #[doc(alias = "percentile")]
    #[track_caller]
    pub fn quantile(&self, q: impl Operand, axes: impl Axes) -> Tensor {
        self.quantile_as("quantile", q.value(), &axes)
    }

    #[track_caller]
    fn quantile_as(&self, op: &str, q: Value, given: &impl Axes) -> Tensor {
        Kind::Float.expect(op, self);
        let axes = check::axes(op, self, given);
        let (rows, _) = self.merged_last(&axes);
        let count = rows.dim(-1);
        require!(
            count > 0, "{op}: {} is empty over the axes {axes:?}, so there is no element to choose", self.ty();
            "check the size first"
        );
        let remaining = (0..self.rank()).filter_map(|axis| match axes.contains(&axis) {
            true => given.kept().then_some(1),
            false => Some(self.shape()[axis]),
        });
        let shape = shape::join(&[q.shape(), &remaining.collect::<Dims>()]);
        check::limits(op, self.dtype(), &shape);

        // The bound is never reached. It keeps the product from being fused into the difference below, which would move
        // a whole position off its element, and perhaps towards an infinity.
        let position = (fractions(op, self, q) * (count - 1)).minimum(count);
        let lower = position.floor().minimum(count.saturating_sub(2));
        let index = lower.cast(DType::I64);
        let sorted = rows.sort(-1).widened().moved(rows.rank() - 1, 0);
        let columns = sorted.reshaped(&[count, self.size() / count]);
        let low = columns.at(&index).clamped().get();
        let high = columns.at(&(index + 1)).clamped().get();
        let value = between(&low, &high, &(position - lower).cast(low.dtype()).expand_dims(-1));
        // NaN sorts last.
        let last = columns.i(-1);
        last.isnan().select(&last, value).reshaped(&shape).cast(self.dtype())
    }
}

/// `q` as a vector of `F64`s, on condition that they are from 0 to 1.
#[track_caller]
fn fractions(op: &str, x: &Tensor, q: Value) -> Tensor {
    const HELP: &str = "give numbers from 0 to 1; divide a percentage by 100";
    match q {
        Value::Scalar(q, _) => {
            require!((0.0..=1.0).contains(&q.to_f64()), "{op}: {q} is not a fraction from 0 to 1"; "{HELP}");
        }
        Value::Tensor(q) => {
            check::same_dtype(op, x, q);
            (q.ge(0) & q.le(1)).expect_all(op, q, "not a fraction from 0 to 1", HELP);
        }
    }
    q.in_f64(op, q.shape()).flatten()
}
