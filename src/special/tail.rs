//! The mass on one side of a point, by a fixed number of steps: a series near the origin, and quadrature elsewhere.

use std::f64::consts::PI;
use std::sync::LazyLock;

use crate::api::scan;
use crate::base::DType;
use crate::tensor::Tensor;

/// Enough for a tail that bends within one unit and then decays for forty, as that of a shape parameter near 1 does.
const NODES: usize = 44;

/// The integral ends where the log density has fallen by this much.
const NEGLIGIBLE_FALL: f64 = 38.0;

/// The mass on one side of a point, held so that the mass on the other side keeps its relative precision too.
pub(super) struct Tail {
    pub log_mass: Tensor,
    pub is_upper: Tensor,
}

impl Tail {
    /// The mass above the point where `upper` is true, and below it elsewhere.
    #[track_caller]
    pub fn mass(&self, upper: &Tensor) -> Tensor {
        self.is_upper.eq(upper).select(self.log_mass.exp(), 0.0 - self.log_mass.expm1())
    }
}

/// `log(1 + a Σ factor(1) ⋯ factor(n) / (a + n))` over `n` from 1 to `terms`: what is left of the integral of
/// `t^(a - 1)` times a power series, after that of the power alone.
#[track_caller]
pub(super) fn log_series(a: &Tensor, terms: usize, factor: impl Fn(&Tensor) -> Tensor) -> Tensor {
    let nest = |inner: Tensor, n: &Tensor| (factor(n) * ((a + n).reciprocal() + inner), ());
    let (sum, ()) = scan(nest, a.zeros_like(), &Tensor::arange_step(terms, 0, -1, DType::F64));
    (a * sum).log1p()
}

/// The logarithm of the integral of `exp(exponent(s))` from 0 away from its peak: upwards where `slope` is not positive.
///
/// `exponent` is concave, and 0 at 0, where its first two derivatives are `slope` and `-curvature`. The curvature is at
/// least a half, and changes by at most a factor of e for each unit.
#[track_caller]
pub(super) fn log_integral(exponent: impl Fn(&Tensor) -> Tensor, slope: &Tensor, curvature: &Tensor) -> Tensor {
    static RULE: LazyLock<(Vec<f64>, Vec<f64>)> = LazyLock::new(|| (0..NODES).map(gauss_legendre).unzip());
    let end = negligible_from(&exponent, &slope.stop_gradient(), &curvature.stop_gradient());
    let rule = (Tensor::from_slice(&RULE.0, [NODES]), Tensor::from_slice(&RULE.1, [NODES]));
    let add = |sum: Tensor, (node, weight): &(Tensor, Tensor)| (sum + exponent(&(&end * node)).exp() * weight, ());
    let (mean, ()) = scan(add, end.zeros_like(), &rule);
    mean.log() + end.abs().log()
}

/// A point just past where `exponent` has fallen by [`NEGLIGIBLE_FALL`]. Moving it changes nothing, so it has no gradient.
#[track_caller]
fn negligible_from(exponent: impl Fn(&Tensor) -> Tensor, slope: &Tensor, curvature: &Tensor) -> Tensor {
    // It is between a quarter of the distance at which a parabola falls so far and 8 times that: five octaves to bisect.
    const FURTHEST: f64 = 8.0;
    let shrinkings = Tensor::from([2.5, 1.25, 0.625, 0.3125, 0.15625].map(|octaves: f64| (-octaves).exp2()));
    let half_slope = slope.abs() * 0.5;
    let bend = curvature.sqrt() * (0.5 * NEGLIGIBLE_FALL).sqrt();
    let distance = FURTHEST * NEGLIGIBLE_FALL / (half_slope.hypot(bend) + half_slope);
    let bisect = |end: Tensor, shrinking: &Tensor| {
        let nearer = &end * shrinking;
        (exponent(&nearer).lt(-NEGLIGIBLE_FALL).select(nearer, end), ())
    };
    scan(bisect, slope.gt(0).select(-&distance, &distance), &shrinkings).0.stop_gradient()
}

/// A node and its weight in the Gauss-Legendre rule from 0 to 1, by Newton's method on the Legendre polynomial.
fn gauss_legendre(index: usize) -> (f64, f64) {
    let degree = NODES as f64;
    let mut root = libm::cos(PI * (index as f64 + 0.75) / (degree + 0.5));
    let mut slope = 0.0;
    for _ in 0..6 {
        let mut previous = 1.0;
        let mut value = root;
        for order in (2..=NODES).map(|order| order as f64) {
            let next = ((2.0 * order - 1.0) * root * value - (order - 1.0) * previous) / order;
            previous = value;
            value = next;
        }
        slope = degree * (previous - root * value) / ((1.0 - root) * (1.0 + root));
        root -= value / slope;
    }
    ((1.0 - root) / 2.0, 1.0 / ((1.0 - root) * (1.0 + root) * slope * slope))
}
