//! Straight lines between known values.

use super::check::{self, Kind, require};
use crate::tensor::Tensor;

impl Tensor {
    /// The piecewise linear function through the points `(xp, fp)`, at each element. As in NumPy, it is constant before
    /// the first point and after the last.
    ///
    /// `xp` and `fp` are vectors of one length. An `xp` that decreases or is not finite is an error in every mode; where it
    /// repeats, the function jumps to the later value.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let y = Tensor::from([-1f32, 0.5, 9.0]).interp(&Tensor::from([0f32, 2.0]), &Tensor::from([10f32, 30.0]));
    /// assert_eq!(y.to_vec::<f32>()?, [10.0, 15.0, 30.0]);
    /// # Ok::<(), tracewright::Error>(())
    /// ```
    #[track_caller]
    pub fn interp(&self, xp: &Tensor, fp: &Tensor) -> Tensor {
        let op = "interp";
        Kind::Float.expect(op, self);
        check::same_dtype(op, self, xp);
        check::same_dtype(op, self, fp);
        require!(
            xp.rank() == 1 && xp.size() > 0 && xp.shape() == fp.shape(),
            "{op}: cannot take {} and {} as the coordinates of points", xp.ty(), fp.ty();
            "give two vectors of one length, with at least one point; use `vmap` for many functions"
        );
        xp.isfinite().expect_all(op, xp, "not finite", "give points at finite positions");
        xp.expect_ascending(op, "sort the points by `xp`, as with `argsort`");

        let x = self.widened();
        let xp = xp.widened();
        let fp = fp.widened();
        let before = (xp.searchsorted_right(&x) - 1).clip(0, xp.size().saturating_sub(2));
        let after = &before + 1;
        let start = xp.at(&before).clamped().get();
        let end = xp.at(&after).clamped().get();
        // Only the first and last pieces can have no width, and no element is then within them.
        let is_point = start.eq(&end);
        let is_past = x.gt(&end) | (&is_point & x.eq(&end));
        let offset = (x.lt(&start) | &is_past).select(0, &x - &start);
        let fraction = is_past.select(1, offset / is_point.select(1, end - start));
        between(&fp.at(&before).clamped().get(), &fp.at(&after).clamped().get(), &fraction).cast(self.dtype())
    }
}

/// The value a `fraction` of the way from `low` to `high`. It is exact at both ends, whatever the other end is.
#[track_caller]
pub(super) fn between(low: &Tensor, high: &Tensor, fraction: &Tensor) -> Tensor {
    let rise = high - low;
    let is_finite = rise.isfinite();
    let rise = is_finite.select(rise, 0);
    let from_nearer_end = fraction.lt(0.5).select(low + &rise * fraction, high - rise * (1.0 - fraction));
    // Weighing the ends cannot overflow, and gives an infinite one its due.
    let weight = fraction.stop_gradient();
    let weighed = weight.eq(1).select(0, low) * (1.0 - &weight) + weight.eq(0).select(0, high) * &weight;
    is_finite.select(from_nearer_end, weighed)
}
