//! Poisson's equation on a grid, solved without a matrix.

use tracewright::prelude::*;

#[allow(clippy::reversed_empty_ranges, reason = "a negative end counts from the end of the axis")]
pub fn laplacian(u: &Tensor) -> Tensor {
    let e = u.pad([(1, 1), (1, 1)], 0.0);
    4.0 * u - e.i((2.., 1..-1)) - e.i((..-2, 1..-1)) - e.i((1..-1, 2..)) - e.i((1..-1, ..-2))
}

pub fn conjugate_gradients(apply: impl Fn(&Tensor) -> Tensor, b: &Tensor) -> Tensor {
    let dot = |a: &Tensor, b: &Tensor| (a * b).sum(..);
    let limit = dot(b, b) * 1e-16;
    let step = |(x, residual, direction, error): (Tensor, Tensor, Tensor, Tensor)| {
        let applied = apply(&direction);
        let length = &error / dot(&direction, &applied);
        let x = x + &length * &direction;
        let residual = residual - length * applied;
        let new_error = dot(&residual, &residual);
        (x, residual.clone(), residual + &new_error / error * direction, new_error)
    };
    while_loop(|state| state.3.gt(&limit), step, (b.zeros_like(), b.clone(), b.clone(), dot(b, b))).0
}
