//! Lazy mode.

use tracewright::prelude::*;

use crate::modes::{matrix, vector};
use crate::support::{in_own_process, message, scalar, value};

/// The programs that were compiled or loaded, and those that ran, during `f`.
fn counted(f: impl FnOnce()) -> (u64, u64) {
    let before = stats();
    f();
    let after = stats();
    (after.compiles + after.disk_hits - before.compiles - before.disk_hits, after.executions - before.executions)
}

#[test]
fn a_value_is_pending_until_it_is_read() {
    lazy(|| {
        let (w, a) = (scalar(10.0) + scalar(2.0) * 3.0, scalar(5.0));
        let sum = (1..=10).fold(scalar(0.0), |sum, term| sum + term);
        assert!(w.is_pending() && sum.is_pending());
        assert_eq!([value(&w), value(&sum)], [16.0, 55.0]);
        assert_eq!([true, false].map(|add| value(&if add { &a + &a } else { &a * &a })), [10.0, 25.0]);
        let product = scalar(20.0) * 30.0;
        barrier().unwrap();
        assert!(!product.is_pending() && value(&product) == 600.0);
    });
}

#[test]
fn a_read_runs_what_it_needs_and_keeps_live_values_on_the_way() {
    lazy(|| {
        let c = scalar(3.0);
        let x = scalar(10.0) + 2.0 + &c;
        let y = &x * &c;
        let z = &y / (&x - &c);
        assert_eq!(value(&y), 45.0);
        assert!(!x.is_pending() && z.is_pending());
        assert_eq!(value(&z), 3.75);
    });
}

#[test]
fn shapes_are_known_without_running_anything() {
    lazy(|| {
        let (column, row) = (matrix([[1.], [2.], [3.]]), matrix([[1., 2., 3.]]));
        let w = &column * &row;
        let (x, turned, filled) = (&w * &row, column.reshape([1, 3]), Tensor::full([4, 5, 6], 5, DType::F32));
        assert_eq!([w.shape(), x.shape(), turned.shape(), filled.shape()], [&[3, 3][..], &[3, 3], &[1, 3], &[4, 5, 6]]);
        assert!([&w, &x, &turned, &filled].iter().all(|tensor| tensor.is_pending()));
        assert_eq!(x.to_vec::<f32>().unwrap()[8], 27.0);
        assert!(!w.is_pending() && filled.is_pending());
        assert!(message(|| &w + vector([1., 2.])).contains(file!()));
    });
}

#[test]
fn pending_tensors_work_outside_their_scope_and_thread() {
    let y = lazy(|| scalar(10.0) + 10.0);
    let captured = y.clone();
    assert_eq!(value(&jit(move |x: Tensor| x * &captured).call(scalar(5.0))), 100.0);
    let z = lazy(|| &y * 2.0 + 1.0);
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| assert_eq!(value(&(&z + 1.0)), 42.0)))));
}

#[test]
fn scalars_become_parameters_once_they_change() {
    in_own_process(&[], || {
        let product = |a: f32, b: f32| counted(|| assert_eq!(value(&lazy(|| scalar(a) * b)), a * b));
        assert_eq!(
            [product(1.0, 2.0), product(3.0, 4.0), product(5.0, 5.0), product(0.0, -1.0)],
            [(1, 1), (1, 1), (0, 1), (0, 1)]
        );
        let (three, seven) = lazy(|| (scalar(1.0) + 2.0, scalar(3.0) + 4.0));
        assert_eq!(counted(|| barrier().unwrap()).1, 1);
        assert_eq!(counted(|| assert_eq!([value(&three), value(&seven)], [3.0, 7.0])), (0, 0));
    });
}

#[test]
fn a_training_loop_stops_compiling() {
    #[trace]
    fn predict(w: &Tensor, x: &Tensor) -> Tensor {
        x.matmul(w).tanh()
    }
    let x = Key::new(0).normal([8, 4], DType::F32);
    let step = |w: Tensor, step: i32| {
        let w = &w - grad(|w| (predict(w, &x) - 0.5).square().mean(..), &w) * (0.5 / f64::from(step + 1));
        barrier().unwrap();
        w
    };
    let start = Tensor::ones([4, 2], DType::F32) * 0.1;
    let warm = lazy(|| (0..4).fold(start.clone(), step));
    let lazily = assert_no_compiles(|| lazy(|| (4..30).fold(warm, step)));
    assert!(lazily.isclose((0..30).fold(start, step), 1e-4, 1e-5).all(..).item::<bool>().unwrap());
}

#[test]
fn a_loop_without_barriers_is_cut_where_it_repeats() {
    in_own_process(&[], || {
        let run = || {
            let sum = lazy(|| (0..33_334).fold(vector([0., 1.]), |x, _| -(-x - 1.0)));
            assert_eq!(sum.to_vec::<f32>().unwrap(), [33_334.0, 33_335.0]);
        };
        let small_stack = std::thread::Builder::new().stack_size(2 << 20);
        let (compiles, executions) = counted(|| small_stack.spawn(run).unwrap().join().unwrap());
        assert!(compiles <= 4 && executions >= 20, "{compiles} compiles for {executions} cuts");
    });
}

#[test]
fn a_chain_that_is_never_read_is_dropped_on_a_small_stack() {
    // Each thread adds too few ops to be cut.
    let extend = |x: Tensor| std::thread::spawn(|| lazy(|| (0..1_000).fold(x, |x, _| -x))).join().unwrap();
    let chain = (0..100).fold(scalar(1.0), |x, _| extend(x));
    assert!(chain.is_pending());
    std::thread::Builder::new().stack_size(2 << 20).spawn(|| drop(chain)).unwrap().join().unwrap();
}

#[test]
fn minibatches_may_move_through_the_data_without_compiles() {
    let data = Tensor::arange(640, DType::F32).reshape([320, 2]);
    let step = |total: Tensor, batch: usize| {
        let total = total + data.i(batch * 32..batch * 32 + 32).sum(0) + data.i(batch);
        barrier().unwrap();
        total
    };
    let warm = lazy(|| (0..3).fold(vector([0., 0.]), step));
    let total = assert_no_compiles(|| lazy(|| (3..10).fold(warm, step)));
    assert_eq!(total.to_vec::<f32>().unwrap(), [102_170., 102_500.]);
}

#[test]
fn a_tensor_that_steps_only_pass_on_leaves_no_chain() {
    #[trace]
    fn step(state: &mut (Tensor, Tensor)) {
        state.0 += 1.0;
    }
    let mut state = (scalar(0.0), Tensor::ones([32], DType::F32));
    for _ in 0..3_000 {
        lazy(|| step(&mut state));
        barrier().unwrap();
    }
    assert_eq!(value(&state.0), 3_000.0);
    std::thread::Builder::new().stack_size(64 << 10).spawn(|| drop(state)).unwrap().join().unwrap();
}

#[test]
fn a_loop_that_reads_only_part_of_its_state_stops_compiling() {
    let step = |(total, x): (Tensor, Tensor), step: i32| {
        let next = (&x + step).sin();
        assert!(value(&next.sum(..)).is_finite());
        (total + x, next)
    };
    let start = (Tensor::zeros([2_000], DType::F32), Tensor::ones([2_000], DType::F32));
    let warm = lazy(|| (0..6).fold(start.clone(), step));
    let (total, _) = assert_no_compiles(|| lazy(|| (6..40).fold(warm, step)));
    assert_eq!(total.to_vec::<f32>().unwrap(), (0..40).fold(start, step).0.to_vec::<f32>().unwrap());
}

#[test]
fn what_a_read_leaves_keeps_what_it_needs() {
    let x = Tensor::arange(4_000, DType::F32);
    let (first, second, third) = lazy(|| {
        let (input, doubled) = (x.clone() + 0.0, &x * 2.0);
        barrier().unwrap();
        let shared = &input + 1.0;
        (shared.sum(..), &shared * &doubled, input - 1.0)
    });
    assert_eq!(value(&first), 8_002_000.0);
    assert!(second.is_pending() && third.is_pending());
    assert_eq!([value(&third.i(10)), value(&second.i(10))], [9.0, 220.0]);
}

#[test]
fn a_tensor_that_is_still_held_is_never_overwritten() {
    let mut history = Vec::new();
    let mut x = Tensor::zeros([4_000], DType::F32);
    for step in 0..30 {
        if step % 7 == 6 {
            history.extend([(step, x.clone()), (step, x.i(..10))]);
        }
        x = lazy(|| x.at(Tensor::from([3])).add(1.0));
        barrier().unwrap();
    }
    history.iter().for_each(|(step, x)| assert_eq!(value(&x.i(3)), *step as f32));
    assert_eq!(value(&x.sum(..)), 30.0);
}

#[test]
fn a_failed_read_in_a_loop_spoils_nothing_else() {
    let table = Tensor::arange(2_000, DType::F32);
    lazy(|| {
        let bad = table.i((scalar(1e6) * 2.0).cast(DType::I32));
        let mut x = &table + 0.0;
        for _ in 0..8 {
            x += 1.0;
            assert!(value(&x.i(0)) > 0.0);
        }
        assert_eq!(value(&(0..5_000).fold(scalar(0.0), |sum, _| sum + 1.0)), 5_000.0);
        assert!(bad.item::<f32>().is_err() && barrier().is_err());
        assert_eq!(value(&x.i(5)), 13.0);
    });
}

#[test]
fn strided_windows_may_move_without_compiles() {
    let image = Tensor::arange(60 * 100, DType::F32).reshape([60, 100]);
    let window = |left: usize| value(&image.i((1..59, Step(left..left + 80, 2))).mean(..));
    (0..3).for_each(|left| assert_eq!(lazy(|| window(left)), window(left)));
    for left in 3..20 {
        assert_eq!(assert_no_compiles(|| lazy(|| window(left))), window(left));
    }
}

#[test]
fn shapes_that_never_repeat_stop_compiling() {
    in_own_process(&[], || {
        let sums = |lens: std::ops::Range<usize>| {
            lens.for_each(|len| assert_eq!(value(&lazy(|| Tensor::ones([len], DType::F32).sum(..))), len as f32));
        };
        sums(1..100);
        assert_eq!(counted(|| sums(100..300)).0, 0);
        assert_eq!(counted(|| (0..5).for_each(|_| sums(1_000..1_001))).0, 1);
    });
}

#[test]
fn a_hot_loop_of_tiny_steps_is_computed_at_once() {
    let step = |x: Tensor, _| {
        let next = x + 1.0;
        let was_pending = next.is_pending();
        value(&next);
        (next, was_pending)
    };
    let (x, were_pending) = lazy(|| (0..40).fold((scalar(0.0), true), |(x, _), turn| step(x, turn)));
    assert!(value(&x) == 40.0 && !were_pending);
}

#[test]
fn threads_may_read_what_another_is_still_recording() {
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            lazy(|| {
                let mut x = Tensor::zeros([2_000], DType::F32);
                for step in 1..300 {
                    x += 1.0;
                    sender.send((step, &x * 2.0)).unwrap();
                }
            })
        });
        receiver.iter().for_each(|(step, x)| assert_eq!(value(&lazy(|| x.max(..))), 2.0 * step as f32));
    });
}
