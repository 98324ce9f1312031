//! Roots of sums of squares that neither overflow nor underflow on the way, and have a gradient at 0.

use crate::tensor::Tensor;

impl Tensor {
    /// For this `F32` or `F64` sum of some values' magnitudes, a power of two to measure them in. Dividing by it is
    /// exact, and brings their squares well into range, even if the sum has overflowed. It has no gradient.
    #[track_caller]
    pub(crate) fn unit_of_measure(&self) -> Tensor {
        let (limit, exponent_bits) = self.dtype().units_of_measure();
        let bounded = self.stop_gradient().clip(limit.recip(), limit);
        (bounded.bitcast(self.dtype().unsigned()) & exponent_bits).bitcast(self.dtype())
    }

    /// The square root of this sum of squares, with gradient 0 at 0.
    #[track_caller]
    pub(crate) fn root_of_squares(&self) -> Tensor {
        let zero = self.eq(0);
        zero.select(0, zero.select(1, self).sqrt())
    }
}
