//! Traced functions that read values.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tracewright::prelude::*;
use tracewright::{Error, Result, debug, stats_of};

use super::{ones, programs};
use crate::support::{in_own_process, scalar, value};

fn holds(x: Tensor) -> bool {
    x.item().unwrap()
}

fn floats(x: &Tensor) -> Vec<f32> {
    x.cast(DType::F32).to_vec().unwrap()
}

/// A host call that counts itself, and gives the count.
fn tick(count: &Arc<AtomicUsize>, x: &Tensor) -> Tensor {
    let count = count.clone();
    debug::host_call(move |_: Tensor| scalar(count.fetch_add(1, Relaxed) as f32), x, &scalar(0.))
}

#[test]
fn a_function_with_one_branch_runs_its_body_twice() {
    #[trace]
    fn step(w: &mut Tensor, skipped: &mut Tensor, x: &Tensor) -> Result<bool> {
        let gradient = grad(|w| (w * x).sum(..), w);
        let is_finite = gradient.isfinite().all(..).item::<bool>()?;
        if is_finite {
            *w = &*w - gradient;
        } else {
            *skipped = &*skipped + 1;
        }
        Ok(is_finite)
    }
    let (mut w, mut skipped) = (ones(2_000), Tensor::from(0));
    let inputs = [ones(2_000), ones(2_000) * f32::NAN];
    for call in 0..1_000 {
        assert_eq!(step(&mut w, &mut skipped, &inputs[usize::from(call % 10 == 9)]).unwrap(), call % 10 != 9);
    }
    assert_eq!((floats(&w), skipped.item::<i32>().unwrap()), (vec![-899.; 2_000], 100));
    assert_eq!((stats_of(step).traces, stats_of(step).hits), (2, 999));
}

fn collatz_steps(start: &Tensor) -> (Tensor, usize) {
    let (mut n, mut peak, mut steps) = (start.clone(), start.clone(), 0);
    while holds(n.gt(1)) {
        n = if holds(n.remainder(2).eq(0)) { n.floor_divide(2) } else { n * 3 + 1 };
        peak = peak.maximum(&n);
        steps += 1;
    }
    (peak, steps)
}

#[test]
fn loops_and_branches_give_the_eager_result_in_any_order_and_the_tree_is_bounded() {
    let traced = jit(|n: Tensor| collatz_steps(&n));
    let starts = [6, 7, 6, 1, 12, 7, 27].into_iter().chain(1..200).chain([6, 7]);
    for start in starts.map(Tensor::from) {
        let ((peak, steps), expected) = (traced.call(start.clone()), collatz_steps(&start));
        assert_eq!((floats(&peak), steps), (floats(&expected.0), expected.1));
    }
    assert!(programs(traced.stats()) < 20, "{:?}", traced.stats());
}

#[test]
fn a_solver_that_reads_a_bool_is_traced_once_for_each_count_of_turns() {
    let root = jit(|a: Tensor| {
        let mut x = a.clone();
        while holds((x.square() - &a).abs().max(..).gt(1e-3)) {
            x = (&x + &a / &x) * 0.5;
        }
        x
    });
    let solve = |a: f32| assert!((value(&root.call(ones(1) * a)) - a.sqrt()).abs() < 1e-3);
    (2..200).for_each(|a| solve(a as f32));
    assert!(root.stats().traces <= 6, "{:?}", root.stats());
    assert_no_compiles(|| (2..200).for_each(|a| solve(a as f32 + 0.25)));
}

#[test]
fn a_float_that_always_differs_does_not_compile_for_ever() {
    #[trace]
    fn normalize(total: &mut Tensor, x: &Tensor) -> Result<(Tensor, f32)> {
        let largest = x.max(..).item::<f32>()?;
        *total = &*total + x;
        Ok((x / largest, largest))
    }
    let mut total = ones(1_000);
    let mut call = |n: i32| {
        let (scaled, largest) = normalize(&mut total, &(ones(1_000) * n)).unwrap();
        assert!(!scaled.is_pending() && floats(&scaled) == [1.; 1_000] && largest == n as f32);
    };
    (1..=20).for_each(&mut call);
    assert_no_compiles(|| (21..=300).for_each(&mut call));
    assert_eq!(floats(&total), [45_151.; 1_000]);
    assert!(tracewright::report().to_string().contains("runs lazily on each call"));
}

#[test]
fn a_first_call_with_very_many_reads_goes_on_lazily() {
    let count = Arc::new(AtomicUsize::new(0));
    let ticks = count.clone();
    let f = jit(move |x: Tensor| {
        let (held, mut y) = (&x * 3.0, x.clone());
        while value(&y.sum(..)) < 1_000.0 {
            y += &x;
        }
        tick(&ticks, &y);
        grad(|x| (x * &y).sum(..), &x) + held
    });
    for call in 1..=3 {
        assert_eq!(floats(&f.call(ones(2))), [503.; 2]);
        assert_eq!(count.load(Relaxed), call);
    }
}

#[test]
fn effects_happen_once_a_call_also_when_a_guard_misses() {
    let [before, between, after] = [(); 3].map(|()| Arc::new(AtomicUsize::new(0)));
    let counts = [before.clone(), between.clone(), after.clone()];
    let f = jit(move |(x, n): (Tensor, Tensor)| {
        let call = tick(&before, &x);
        let x = if holds(x.gt(0)) { x } else { -x };
        tick(&between, &x);
        let turns = n.item::<i32>().unwrap();
        tick(&after, &x);
        (call, x + turns)
    });
    for call in 0..150 {
        let (x, n) = (if call % 3 == 0 { -1. } else { 1. }, call * call % 97);
        let (seen, y) = f.call((scalar(x), Tensor::from(n)));
        assert_eq!((value(&seen), value(&y)), (call as f32, 1. + n as f32));
        assert!(counts.iter().all(|count| count.load(Relaxed) == call as usize + 1));
    }
}

#[test]
fn prints_happen_once_and_in_order_even_if_the_body_then_fails() {
    #[trace]
    fn checked(total: &mut Tensor, x: &Tensor) -> Result<()> {
        debug::print("given", x);
        *total = &*total + x;
        if x.lt(0).item()? {
            debug::print("refused", x);
            return Err(Error::new(ErrorKind::Data, "negative"));
        }
        Ok(())
    }
    let output = in_own_process(&[], || {
        let mut total = Tensor::from(0);
        let outcomes = [-1, 2, -3, 4].map(|x| checked(&mut total, &Tensor::from(x)).is_ok());
        assert_eq!((outcomes, total.item::<i32>().unwrap()), ([false, true, false, true], 6));
    });
    let Some(output) = output else { return };
    let printed = "given: -1\nrefused: -1\ngiven: 2\ngiven: -3\nrefused: -3\ngiven: 4\n";
    assert!(String::from_utf8_lossy(&output.stdout).contains(printed), "{output:?}");
}

#[test]
fn a_check_that_fails_in_any_piece_leaves_mutable_arguments_alone() {
    #[trace]
    fn pick(total: &mut Tensor, first: &Tensor, second: &Tensor) -> Result<()> {
        *total = &*total + 1.0;
        if total.i((first * 1.0).cast(DType::I32)).gt(0).item()? {
            *total = &*total + total.i((second * 1.0).cast(DType::I32));
        }
        Ok(())
    }
    let mut total = ones(2_000);
    let mut expected = 1.0;
    for (first, second) in [(1e6, 0.), (0., 1e6), (0., 0.), (1e6, 0.), (0., 1e6), (0., 0.)] {
        let outcome = pick(&mut total, &scalar(first), &scalar(second));
        assert_eq!(outcome.is_ok(), first + second == 0.);
        expected = if outcome.is_ok() { 2.0 * (expected + 1.0) } else { expected };
        assert_eq!(floats(&total), [expected; 2_000]);
    }
}

#[trace]
fn power(x: &Tensor, n: &Tensor) -> Tensor {
    if holds(n.eq(0)) { x.ones_like() } else { x * power(x, &(n - 1)) }
}

#[test]
fn a_function_may_recurse_on_a_value_and_be_differentiated() {
    let inside = jit(|(x, n): (Tensor, Tensor)| grad(|x| power(x, &n), &x));
    for n in [3, 5, 0, 3, 9, 5] {
        let (x, exponent) = (scalar(2.), Tensor::from(n));
        let slope = n as f32 * 2f32.powi(n - 1);
        assert_eq!(value(&power(&x, &exponent)), 2f32.powi(n));
        assert_eq!(value(&lazy(|| power(&x, &exponent))), 2f32.powi(n));
        assert_eq!(value(&grad(|x| power(x, &exponent), &x)), slope);
        assert_eq!(value(&jvp(|x| power(x, &exponent), &x, &scalar(1.)).1), slope);
        assert_eq!(value(&inside.call((x, exponent))), slope);
    }
    assert_eq!(inside.stats().traces, 4);
    #[trace]
    fn distinct(x: &Tensor) -> Tensor {
        if x.size() == 0 { Tensor::from(0) } else { distinct(&x.i(x.gt(x.min(..)))) + 1 }
    }
    assert_eq!(distinct(&Tensor::arange(140, DType::I32)).item::<i32>().unwrap(), 140);
    assert_eq!(value(&power(&scalar(1.), &Tensor::from(300))), 1.);
}

#[test]
fn a_function_that_runs_lazily_can_be_differentiated_and_traced_by_another() {
    let scaled = jit(|x: Tensor| &x * &x / value(&x.max(..)));
    let outer = {
        let scaled = scaled.clone();
        jit(move |x: Tensor| scaled.call(x) + 1.0)
    };
    for n in 1..30 {
        let x = ones(3) * n;
        assert_eq!(floats(&grad(|x| scaled.call(x.clone()).sum(..), &x)).iter().map(|x| x.round()).sum::<f32>(), 6.);
        assert_eq!(floats(&outer.call(x)), [n as f32 + 1.; 3]);
    }
}

#[test]
fn shapes_may_depend_on_the_data() {
    let ops: [fn(Tensor) -> Tensor; 7] = [
        |x| x.i(x.gt(1)),
        |x| x.at(x.gt(1)).set(x.i(x.gt(1)) * 2),
        |x| x.reshape([2, 3]).nonzero().remove(1),
        |x| x.reshape([3, 1, 2]).argwhere(),
        |x| x.unique(),
        |x| x.unique_all().counts,
        |x| x.repeat(&x, 0),
    ];
    for op in ops {
        let traced = jit(op);
        for x in [[1, 2, 0, 3, 3, 0], [0, 3, 3, 2, 0, 1], [0; 6], [2; 6], [1, 2, 0, 3, 3, 0]].map(Tensor::from) {
            let (actual, expected) = (traced.call(x.clone()), op(x));
            assert_eq!((actual.shape(), floats(&actual)), (expected.shape(), floats(&expected)));
        }
    }
    let slope = jit(|x: Tensor| grad(|x| x.i(x.gt(0)).square().sum(..), &x));
    assert_eq!(floats(&slope.call(Tensor::from([1f32, -2., 3.]))), [2., 0., 6.]);
    assert_eq!(floats(&slope.call(Tensor::from([-1f32, 2., 3.]))), [0., 4., 6.]);
    assert_eq!(slope.stats().traces, 1);
}

#[test]
fn a_loop_body_may_read_what_it_captures() {
    let f = jit(|(xs, n): (Tensor, Tensor)| {
        let n = n + 1;
        vmap(|x| (0..n.item::<i32>().unwrap()).fold(x.clone(), |x, _| x * 2.0), &xs)
    });
    for n in [1, 2, 1] {
        assert_eq!(floats(&f.call((ones(2), Tensor::from(n)))), [2f32.powi(n + 1); 2]);
    }
}

#[test]
fn a_body_that_records_other_ops_the_next_time_gives_no_mixture_of_the_two() {
    let changing = |has_effect: bool| {
        let (traces, count) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
        jit(move |x: Tensor| {
            if has_effect {
                tick(&count, &x);
            }
            let (sum, difference) = match traces.fetch_add(1, Relaxed) % 2 {
                0 => (&x + 10.0, &x - 10.0),
                _ => {
                    let difference = &x - 10.0;
                    (&x + 10.0, difference)
                }
            };
            if x.sin().gt(0).item().unwrap_or(false) { sum } else { difference }
        })
    };
    let f = changing(false);
    assert_eq!([1., -1., 1., -1.].map(|x| value(&f.call(scalar(x)))), [11., -11., 11., -11.]);
    let f = changing(true);
    assert_eq!(value(&f.call(scalar(1.))), 11.);
    assert!(f.try_call(scalar(-1.)).unwrap_err().to_string().contains("recorded other ops than before"));
}

#[test]
fn threads_share_one_tree() {
    let f = jit(|n: Tensor| collatz_steps(&n));
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let f = &f;
            scope.spawn(move || {
                for start in (0..60).map(|call| Tensor::from(1 + (call * 7 + thread) % 26)) {
                    assert_eq!(f.call(start.clone()).1, collatz_steps(&start).1);
                }
            });
        }
    });
}

#[test]
fn functions_may_recurse_through_each_other_and_make_each_host_call_once() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    fn is_zero(n: &Tensor) -> bool {
        debug::host_call(|_: Tensor| _ = CALLS.fetch_add(1, Relaxed), n, &());
        holds(n.eq(0))
    }
    #[trace]
    fn even(n: &Tensor) -> bool {
        is_zero(n) || odd(&(n - 1))
    }
    #[trace]
    fn odd(n: &Tensor) -> bool {
        !is_zero(n) && even(&(n - 1))
    }
    for (call, n) in [1, 3, 3, 5, 8, 0, 9, 3, 4, 8].into_iter().enumerate() {
        CALLS.store(0, Relaxed);
        let is_even = if call % 3 == 0 { even(&Tensor::from(n)) } else { !odd(&Tensor::from(n)) };
        assert_eq!((is_even, CALLS.load(Relaxed)), (n % 2 == 0, n as usize + 1));
    }
}

#[test]
fn a_caller_of_a_function_that_reads_settles_too() {
    let inner = jit(|x: Tensor| if holds(x.gt(0)) { x } else { -x });
    let outer = jit(move |x: Tensor| inner.call(x - 1.0) * 2.0);
    (0..100).for_each(|call| assert_eq!(value(&outer.call(scalar(call as f32 % 2. * 3.))), 2. + call as f32 % 2. * 2.));
    assert_eq!(outer.stats().traces, 3);
}

#[test]
fn a_call_that_runs_lazily_still_fails_on_every_check() {
    #[trace]
    fn validate(x: &Tensor) -> Tensor {
        debug::assert(&x.ge(0.0), "negative");
        x.sqrt()
    }
    #[trace]
    fn add(total: &mut Tensor, x: &Tensor, index: &Tensor, reads: usize) -> Result<()> {
        let amount = (0..reads).try_fold(0.0, |_, turn| (x.abs() * (turn + 1)).item::<f32>())?;
        validate(x);
        *total = &*total + amount * 0.0 + total.i((index * 1.0).cast(DType::I32)).sign();
        Ok(())
    }
    // With many reads, the first call gives up half-way.
    for (reads, (first_x, first_index)) in [(1, (-1., 0.)), (40, (-1., 0.)), (41, (1., 1e6))] {
        let mut total = ones(2);
        assert!(add(&mut total, &scalar(first_x), &scalar(first_index), reads).is_err());
        (1..=20).for_each(|x| add(&mut total, &scalar(x as f32), &scalar(0.), reads).unwrap());
        assert!(add(&mut total, &scalar(-1.), &scalar(0.), reads).is_err());
        assert!(add(&mut total, &scalar(1.), &scalar(1e6), reads).is_err());
        assert_eq!(floats(&total), [21.; 2]);
    }
}

#[test]
fn a_function_that_is_only_differentiated_gives_up_for_good() {
    let f = jit(|x: Tensor| (0..40).fold(x, |x, _| &x * (value(&x.sum(..)) * 0. + 1.)).sum(..));
    let slopes = || assert_eq!(floats(&grad(|x| f.call(x.clone()), &ones(2))), [1.; 2]);
    slopes();
    let compiled = programs(f.stats());
    (0..3).for_each(|_| slopes());
    assert_eq!((f.stats().hits, programs(f.stats())), (3, compiled));
}

#[test]
fn a_host_call_of_a_first_call_may_wait_for_another_caller() {
    let meeting = Arc::new(std::sync::Barrier::new(2));
    let f = jit(move |x: Tensor| {
        let meeting = meeting.clone();
        debug::host_call(move |_: Tensor| _ = meeting.wait(), &x, &());
        holds(x.gt(0))
    });
    std::thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(|| assert!(f.call(scalar(1.)))))));
}

#[test]
fn what_comes_before_a_read_or_a_misuse_happens_first() {
    #[trace]
    fn look_up(n: &Tensor) -> Result<i32> {
        debug::assert(&n.lt(3), "too large");
        Ok([5, 6, 7][n.item::<i32>()? as usize])
    }
    assert!(look_up(&Tensor::from(5)).unwrap_err().to_string().contains("too large"));
    assert_eq!(look_up(&Tensor::from(1)).unwrap(), 6);

    let count = Arc::new(AtomicUsize::new(0));
    let ticks = count.clone();
    let f = jit(move |x: Tensor| {
        let positive = x.i(x.gt(0));
        tick(&ticks, &positive);
        positive + ones(2)
    });
    assert_eq!((f.try_call(ones(3)).unwrap_err().kind(), count.load(Relaxed)), (ErrorKind::Misuse, 1));
}

#[test]
fn refused_inputs_do_not_cost_a_function_its_programs() {
    #[trace]
    fn root(x: &Tensor) -> Result<Tensor> {
        if x.lt(0).item()? { Err(Error::new(ErrorKind::Data, "negative")) } else { Ok(x.sqrt()) }
    }
    (0..10).for_each(|_| assert!(root(&scalar(-1.)).is_err()));
    (0..10).for_each(|_| assert_eq!(value(&root(&scalar(4.)).unwrap()), 2.));
    assert_eq!(stats_of(root).traces, 11);
}

#[test]
fn a_caller_settles_whatever_the_cache_of_a_function_that_reads_holds() {
    let inner = jit(|(x, k): (Tensor, i32)| if holds(x.gt(0)) { x * k } else { -x }).cache_limit(1);
    let count = Arc::new(AtomicUsize::new(0));
    let ticks = count.clone();
    let outer = jit(move |(x, k, flag): (Tensor, Tensor, Tensor)| {
        tick(&ticks, &x);
        let y = inner.call((x + 1.0, k.item().unwrap()));
        if holds(flag) { y } else { -y }
    });
    for call in 0..60 {
        let y = outer.call((scalar(1.), Tensor::from(call % 5), Tensor::from(call < 30)));
        assert_eq!(value(&y), (2 * (call % 5) * if call < 30 { 1 } else { -1 }) as f32);
    }
    assert_eq!((count.load(Relaxed), outer.stats().traces), (60, 15));
}

#[test]
fn a_check_before_a_read_is_made_in_lazy_mode_too() {
    #[trace]
    fn advance(total: &mut Tensor, index: &Tensor, flag: &Tensor) -> Result<()> {
        let _unused = total.i(index);
        if flag.item()? {
            *total += 1.0;
        }
        Ok(())
    }
    let mut total = ones(2);
    let outcomes =
        [9, 0, 9].map(|index| lazy(|| advance(&mut total, &Tensor::from(index), &Tensor::from(true))).is_ok());
    assert_eq!((outcomes, floats(&total)), ([false, true, false], vec![2.; 2]));
}
