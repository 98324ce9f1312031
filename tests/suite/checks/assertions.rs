//! `debug::assert`, and when a failure shows.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tracewright::debug::{assert, host_call};
use tracewright::prelude::*;

use super::{assert_fails, assert_gives};
use crate::support::message;

#[test]
fn an_assertion_holds_for_every_element_or_fails_with_its_message() {
    assert_gives(|x| (assert(&x.gt(0.0), "positive"), x * 2.0).1, [1f32, 2.], &[2., 4.]);
    assert_fails(|x| (assert(&x.gt(0.0), "x is \"positive\""), x * 2.0).1, [1f32, -2.], "failed: x is \"positive\"");
    assert_fails(|x| grad(|x: &Tensor| (assert(&x.gt(0.0), "positive"), x.sum(..)).1, x), [-2f32], "positive");
    assert_fails(|x| checkpoint(|x: &Tensor| (assert(&x.gt(0.0), "positive"), -x).1, x), [-2f32], "positive");
    assert!(message(|| assert(&Tensor::from(1), "")).contains("needs a bool tensor"));
}

#[test]
fn a_function_that_only_asserts_still_fails() {
    let f = jit(|x: Tensor| assert(&x.matmul(&x).isfinite(), "finite"));
    let x = Tensor::from([[1e30f32]]);
    assert!(f.try_call(x.clone()).is_err() && f.try_call(x.to_device(devices().unwrap()[1])).is_err());
    assert!(message(|| lazy(|| f.call(x))).contains("finite"));
}

#[test]
fn a_failure_on_a_device_is_not_lost_with_the_results_that_carry_it() {
    let x = Tensor::from([1f32, -2.]).to_device(devices().unwrap()[0]);
    let f = jit(|x: Tensor| (assert(&x.gt(0.0), "positive"), (x.clone(), (&x * &x).sum(..))).1);
    assert!(message(|| grad(|x| f.call(x.clone()).1, &x).to_host()).contains("positive"));
    assert!(message(|| f.call(x.clone()).0.to_host()).contains("positive"));
}

#[test]
fn on_a_device_a_failure_reaches_all_that_is_computed_from_the_call() {
    let step = jit(|x: Tensor| (assert(&x.lt(5.0), "below 5"), x + 1.0).1);
    let [first, second, ..] = devices().unwrap()[..] else { panic!("two devices") };
    let after = |steps: usize| (0..steps).fold(Tensor::from(0f32).to_device(first), |x, _| step.call(x));
    assert_eq!(after(5).item::<f32>().unwrap(), 5.);
    for late in [after(6), after(40), step.call(after(6) * 0.0), after(6).to_device(second)] {
        assert!(late.wait().is_err() && late.item::<f32>().unwrap_err().to_string().contains("below 5"));
    }
}

#[test]
fn effects_before_a_failure_happen_and_later_ones_do_not() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let f = jit(move |xs: Tensor| {
        let step = |(), x: &Tensor| {
            let calls = counted.clone();
            host_call(move |()| _ = calls.fetch_add(1, Relaxed), &(), &());
            (assert(&x.gt(0), "positive"), ())
        };
        scan(step, (), &xs);
    });
    assert!(f.try_call(Tensor::from([1, 1, 0, 1, 1])).is_err());
    assert_eq!(calls.load(Relaxed), 3);
}

#[test]
fn the_message_stays_text_and_an_export_has_no_checks() {
    let f = jit(|x: Tensor| (assert(&x.gt(0), "\"]\n}"), x + 1).1);
    let lowered = f.lower(&Tensor::from(0)).unwrap();
    assert!(lowered.ir().contains(r#"check<"\"]\n}">"#), "{}", lowered.ir());
    assert!(!lowered.stablehlo().contains("compare"));
}
