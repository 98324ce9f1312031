//! Seeing inside compiled functions.

use std::sync::{Arc, Mutex};

use tracewright::debug;
use tracewright::prelude::*;

use crate::modes::vector;
use crate::support::{in_own_process, message, scalar, value};

#[test]
fn prints_come_in_order_from_branches_and_loops() {
    let printed = in_own_process(&[], || {
        let f = jit(|xs: Tensor| {
            debug::print("@start", &());
            let (sum, ()) = scan(
                |sum: Tensor, x: &Tensor| {
                    debug::print("@x", x);
                    cond(&x.gt(1), || debug::print("@big", x), || ());
                    (sum + x, ())
                },
                Tensor::from(0),
                &xs,
            );
            let tested = |i: &Tensor| {
                debug::print("@test", i);
                i.lt(4)
            };
            debug::print("@end", &(while_loop(tested, |i| i + 1, sum), xs.i(0)));
        });
        (0..2).for_each(|_| f.call(Tensor::from([1, 2])));
    });
    let Some(printed) = printed else { return };
    let text = String::from_utf8(printed.stdout).unwrap();
    let lines: Vec<&str> = text.lines().filter_map(|line| Some(line.split_once('@')?.1)).collect();
    assert_eq!(lines, ["start", "x: 1", "x: 2", "big: 2", "test: 3", "test: 4", "end.0: 4", "end.1: 1"].repeat(2));
}

#[test]
fn a_host_call_runs_at_each_call_and_may_keep_its_argument() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let kept = seen.clone();
    let doubled = move |x: &Tensor| {
        let kept = kept.clone();
        let double = move |x: Tensor| {
            kept.lock().unwrap().push(x.clone());
            scalar(value(&x) * 2.0)
        };
        debug::host_call(double, x, x)
    };
    let f = jit(move |xs: Tensor| vmap(&doubled, &(xs + 1.0)) + 1.0);
    assert_eq!(f.call(vector([1., 2.])).to_vec::<f32>().unwrap(), [5., 7.]);
    assert_eq!(f.call(vector([3., 4.])).to_vec::<f32>().unwrap(), [9., 11.]);
    assert_eq!(seen.lock().unwrap().iter().map(value).collect::<Vec<_>>(), [2., 3., 4., 5.]);
}

#[test]
fn a_failing_host_call_is_an_error_and_the_next_call_works() {
    let checked = |x: Tensor| {
        assert!(value(&x) > 0.0, "not positive");
        if value(&x) > 9.0 { x.expand_dims(0) } else { x }
    };
    let f = jit(move |x: Tensor| debug::host_call(checked, &x, &x) * 2.0);
    let error = f.try_call(scalar(-1.0)).unwrap_err();
    assert!(error.kind() == ErrorKind::Execution && error.to_string().contains("not positive"), "{error}");
    assert!(f.try_call(scalar(10.0)).unwrap_err().to_string().contains("it is f32[1], but must be f32[]"));
    assert_eq!(value(&f.call(scalar(2.0))), 4.0);
    assert!(message(|| grad(|x| debug::host_call(checked, x, x), &scalar(1.0))).contains("custom_vjp"));
    let with_rule = |x: &Tensor| custom_vjp(|x| (debug::host_call(checked, x, x), ()), |(), dy| dy * 3.0, x);
    assert_eq!(value(&grad(with_rule, &scalar(1.0))), 3.0);
}

#[test]
fn the_nan_check_names_the_op_and_its_line() {
    let (line, root) = (line!(), |x: &Tensor| (x - 2.0).sqrt() * 3.0);
    let traced = jit(move |x: Tensor| scan(|a: Tensor, x| (a + root(x), ()), scalar(0.0), &x).0);
    let modes: [&dyn Fn(Tensor) -> Tensor; 3] =
        [&|x| root(&x).sum(..), &|x| traced.call(x), &|x| lazy(|| root(&x).sum(..))];
    for mode in modes {
        assert_eq!(debug::check_nans(|| value(&mode(vector([3., 6.])))).unwrap(), 9.0);
        let text = debug::check_nans(|| mode(vector([3., 1.])).item::<f32>()).flatten().unwrap_err().to_string();
        assert!(text.contains("sqrt: made a NaN") && text.contains(&format!("{}:{line}:", file!())), "{text}");
    }
}

#[test]
fn lowering_shows_every_stage() {
    let f = jit(|(x, w): (Tensor, Tensor)| (x.matmul(&w) * 1.0).tanh());
    let lowered = f.lower(&(Tensor::zeros([8, 16], DType::F32), Tensor::zeros([16, 12], DType::F32))).unwrap();
    let optimized = lowered.optimized_ir().unwrap();
    assert!(lowered.ir().contains("multiply") && lowered.ir().contains(file!()), "{}", lowered.ir());
    assert!(optimized.contains("tanh") && !optimized.contains("multiply"), "{optimized}");
    assert!(lowered.dot().starts_with("digraph") && lowered.dot().contains("tanh"));
    assert!(lowered.stablehlo().contains("stablehlo.dot_general") && lowered.stablehlo().contains(file!()));
    assert!(lowered.optimized_hlo().unwrap().contains("ENTRY"));
    assert_eq!(lowered.flops().unwrap(), 2.0 * 8.0 * 16.0 * 12.0);

    let large = f.lower(&(Tensor::zeros([64, 64], DType::F32), Tensor::zeros([64, 64], DType::F32))).unwrap();
    assert!(large.optimized_ir().unwrap().contains("native") && !large.stablehlo().contains("custom_call"));
    assert!(large.nests().unwrap().contains("matmul"), "{}", large.nests().unwrap());
}

#[test]
fn a_host_closure_is_dropped_with_its_jit() {
    type Use = fn(&Jit<Tensor, Tensor>, Tensor) -> Tensor;
    let uses: [Use; 7] = [
        |f, x| f.call(x),
        |f, x| f.lower(&x).unwrap().temporary_bytes().map(|_| x).unwrap(),
        |f, x| grad(|x| f.call(x.clone()).sum(..), &x),
        |f, x| jvp(|x| f.call(x.clone()), &x, &x).1,
        |f, x| vmap(|x| f.call(x.clone()), &x),
        |f, x| lazy(|| f.call(x + 1.0) * 2.0),
        |f, x| {
            let f = f.clone();
            jit(move |x: Tensor| scan(|(), x| ((), f.call(x.clone())), (), &x).1).call(x)
        },
    ];
    for (index, use_it) in uses.into_iter().enumerate() {
        let held = std::sync::Arc::new(());
        let watched = std::sync::Arc::downgrade(&held);
        let f = jit(move |x: Tensor| {
            let held = held.clone();
            tracewright::debug::host_call(move |_: Tensor| drop(held.clone()), &x, &());
            x.square()
        });
        let result = use_it(&f, Tensor::from([1f32, 2.0]));
        result.wait().unwrap();
        assert!(watched.strong_count() > 1, "use {index}");
        drop(f);
        assert_eq!(watched.strong_count(), 0, "use {index}");
    }
}
