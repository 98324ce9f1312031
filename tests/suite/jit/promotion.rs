//! A float that changes between traces becomes a parameter, so that it stops costing compiles.

use tracewright::prelude::*;

use super::programs;
use crate::support::{scalar, value};

#[test]
fn a_thousand_values_cost_two_compiles() {
    let f = jit(|(x, rate): (Tensor, f32)| x * rate + 977.0);
    for rate in (0..1000).map(|step| 0.125 * step as f32 + 2.0) {
        assert_eq!(value(&f.call((scalar(2.), rate))), 2. * rate + 977.);
    }
    assert_eq!((f.stats().traces, programs(f.stats())), (1000, 2));
}

#[test]
fn special_and_coinciding_values_stay_right() {
    let f = jit(|(x, a, b): (Tensor, f32, f32)| (&x * a + b, x.pow(a) * b));
    let values = [-1., 0., 1., 2., 0.5];
    for (a, b) in values.iter().flat_map(|&a| values.map(|b| (a, b))) {
        let (affine, power) = f.call((scalar(4.), a, b));
        assert_eq!(value(&affine), 4. * a + b, "a = {a}, b = {b}");
        assert!((value(&power) - 4f32.powf(a) * b).abs() < 1e-5, "a = {a}, b = {b}");
    }
    // Three as `b` and then `a` start to vary, and two more because `pow(2.0)` is traced as a product.
    assert!(programs(f.stats()) <= 5, "{:?}", f.stats());
}

#[test]
fn a_float_is_promoted_through_inner_calls_and_gradients() {
    #[trace]
    fn decay(w: &Tensor, rate: f32) -> Tensor {
        w.square() * rate
    }
    let step = jit(|(w, rate): (Tensor, f32)| &w - grad(|w| decay(w, rate), &w) * rate);
    for rate in (0..12).map(|step| step as f32 / 4.) {
        assert_eq!(value(&step.call((scalar(1.), rate))), 1. - 2. * rate * rate);
    }
    assert!(programs(step.stats()) <= 2, "{:?}", step.stats());
}

#[test]
fn a_branch_on_the_value_is_still_followed() {
    let f = jit(|(x, rate): (Tensor, f32)| if rate < 0. { x - rate } else { x * rate });
    assert_eq!([2., 3., -2., 4., -3.].map(|rate| value(&f.call((scalar(5.), rate)))), [10., 15., 7., 20., 8.]);
}
