//! `cond`, `while_loop` and `scan`, alone and under the transforms.

use tracewright::prelude::*;

use crate::compare::assert_all_close;
use crate::modes::{assert_in_every_mode, matrix, vector};
use crate::support::{message, scalar};

fn count_to(limit: &Tensor) -> Tensor {
    while_loop(|i: &Tensor| i.lt(limit), |i| i + 1, Tensor::from(0))
}

/// `x` squared until it reaches 100.
fn grow(x: &Tensor) -> Tensor {
    while_loop(|y: &Tensor| y.lt(100.0), |y| y * x, x.clone())
}

fn root_or_square(x: &Tensor) -> Tensor {
    cond(&x.gt(0.0), || x.sqrt(), || x.square())
}

#[test]
fn branches_and_loops_give_the_known_values() {
    assert_in_every_mode(
        || {
            let (x, empty) = (scalar(20.0), Tensor::zeros([0, 2], DType::F32));
            let (last, before) = scan(|a: Tensor, _| (&a * 2.0 + 1.0, a), scalar(3.0), &Tensor::arange(4, DType::I32));
            let (unchanged, nothing) = scan(|a: Tensor, x: &Tensor| (a + x.sum(..), x.clone()), scalar(7.0), &empty);
            assert_eq!(nothing.shape(), [0, 2]);
            vec![
                cond(&Tensor::from(false), || &x + 10.0, || &x - 9.0),
                count_to(&Tensor::from(300)),
                last,
                before,
                unchanged,
            ]
        },
        &[&[11.], &[300.], &[63.], &[3., 7., 15., 31.], &[7.]],
    );
}

#[test]
fn a_loop_is_compiled_once_whatever_its_trip_count() {
    let count = jit(|limit: Tensor| count_to(&limit));
    assert_eq!([10, 300].map(|limit| count.call(Tensor::from(limit)).item::<i32>().unwrap()), [10, 300]);
    assert_eq!(count.stats().traces, 1);
    let sum = jit(|xs: Tensor| grad(|xs| scan(|a: Tensor, x| ((a * x).tanh(), ()), scalar(1.0), xs).0, &xs));
    let lines = |steps: usize| sum.lower(&Tensor::zeros([steps], DType::F32)).unwrap().stablehlo().lines().count();
    assert_eq!(lines(10), lines(100_000));
}

#[test]
fn control_flow_is_batched() {
    assert_in_every_mode(
        || {
            let (xs, rows) = (vector([4., -3.]), matrix([[1., 2., 3.], [4., 5., 6.]]));
            let running = |start: &Tensor, xs: &Tensor| scan(|a: Tensor, x| (&a + x, a), start.clone(), xs).1;
            vec![
                vmap(root_or_square, &xs),
                vmap(|x| cond(&Tensor::from(true), || x + 1.0, || scalar(0.0)), &xs),
                vmap(count_to, &Tensor::from([3, 0, 5])),
                vmap(
                    |x| {
                        while_loop(
                            |(i, _): &(Tensor, Tensor)| i.lt(2),
                            |(i, a)| (i + 1, a + x),
                            (Tensor::from(0), scalar(1.0)),
                        )
                        .1
                    },
                    &xs,
                ),
                vmap(|row| running(&scalar(0.0), row), &rows),
                vmap(|start| running(start, &rows.i(0)), &xs),
            ]
        },
        &[&[2., 9.], &[5., -2.], &[3., 0., 5.], &[9., -5.], &[0., 1., 3., 0., 4., 9.], &[4., 5., 7., -3., -2., 0.]],
    );
}

#[test]
fn control_flow_is_differentiated() {
    assert_in_every_mode(
        || {
            let (xs, one) = (vector([2., 3., 4.]), scalar(1.0));
            let product = |xs: &Tensor| scan(|a: Tensor, x| (a * x, ()), scalar(1.0), xs).0;
            let horner = |z: &Tensor| scan(|a: Tensor, x| (&a * z + x, a), scalar(0.0), &xs);
            vec![
                grad(root_or_square, &scalar(4.0)),
                grad(root_or_square, &scalar(-3.0)),
                grad(|x| grad(root_or_square, x), &scalar(-3.0)),
                jvp(root_or_square, &scalar(4.0), &one).1,
                // The branch that is not taken would give NaN.
                grad(|xs| vmap(root_or_square, xs).sum(..), &vector([4., -3.])),
                jvp(grow, &scalar(5.0), &one).1,
                grad(product, &xs),
                jvp(product, &xs, &xs).1,
                hessian(product, &xs),
                grad(|z| horner(z).0, &scalar(10.0)),
                grad(|z| horner(z).1.sum(..), &scalar(10.0)),
                vmap(|z| grad(|z| horner(z).0, z), &vector([0., 10.])),
                grad(|x| x * count_to(&x.cast(DType::I32)).cast(DType::F32), &scalar(3.0)),
                grad(|xs| scan(|a: Tensor, x| (a + root_or_square(&(x - 3.0)), ()), scalar(0.0), xs).0, &xs),
            ]
        },
        &[
            &[0.25],
            &[-6.],
            &[2.],
            &[0.25],
            &[0.25, -6.],
            &[75.],
            &[12., 8., 6.],
            &[72.],
            &[0., 4., 3., 4., 0., 2., 3., 2., 0.],
            &[43.],
            &[2.],
            &[3., 43.],
            &[3.],
            &[-2., 0., 0.5],
        ],
    );
}

#[test]
fn a_recurrent_network_has_the_gradients_of_its_unrolled_loop() {
    type Inputs = [Tensor; 5];
    fn step([input, hidden, output, ..]: &Inputs, h: Tensor, x: &Tensor) -> (Tensor, Tensor) {
        let h = (x.matmul(input) + h.matmul(&(hidden * 0.5))).tanh();
        (h.clone(), h.matmul(output).sigmoid())
    }
    fn scanned(p: &Inputs) -> Tensor {
        let (last, ys) = scan(|h, x| step(p, h, x), p[3].clone(), &p[4]);
        last.square().sum(..) + ys.square().sum(..)
    }
    fn unrolled(p: &Inputs) -> Tensor {
        let (last, total) = p[4].unstack(0).iter().fold((p[3].clone(), scalar(0.0)), |(h, total), x| {
            let (h, y) = step(p, h, x);
            (h, total + y.square().sum(..))
        });
        last.square().sum(..) + total
    }
    // An odd and an even number of steps, with tensors for XLA and for the native kernels.
    for (steps, batch, width) in [(3, 2, 3), (5, 8, 24), (4, 8, 24)] {
        let shapes = [&[7, width][..], &[width, width], &[width, 5], &[batch, width], &[steps, batch, 7]];
        let inputs: Inputs = std::array::from_fn(|k| Key::new(k as u64).normal(shapes[k], DType::F32) * 0.3);
        let expected = value_and_grad(unrolled, &inputs).tensors();
        assert_all_close("eager", &value_and_grad(scanned, &inputs).tensors(), &expected, 1e-4);
        assert_all_close(
            "traced",
            &jit(|p: Inputs| value_and_grad(scanned, &p)).call(inputs).tensors(),
            &expected,
            1e-4,
        );
    }
}

#[test]
fn a_carry_that_changes_is_an_error_in_every_mode() {
    type Case = fn() -> Tensor;
    let cases: [(Case, &str); 5] = [
        (
            || scan(|(a, n): (Tensor, u8), _| ((a, n + 1), ()), (scalar(0.0), 0), &vector([1.])).0.0,
            "scan: the carry changes",
        ),
        (
            || scan(|a: Tensor, _| (a.expand_dims(0), ()), scalar(0.0), &vector([1.])).0,
            "it is f32[1], but must be f32[]",
        ),
        (
            || while_loop(|c: &(Tensor, u8)| c.0.lt(1), |(a, n)| (a + 1, n + 1), (scalar(0.0), 0)).0,
            "while_loop: the carry changes",
        ),
        (|| while_loop(Tensor::clone, |a| a, scalar(0.0)), "the condition is f32[], but must be one bool"),
        (|| cond(&Tensor::from([true]), || scalar(0.0), || scalar(1.0)), "the condition is bool[1]"),
    ];
    for (case, expected) in cases {
        for text in [message(case), message(|| lazy(case)), message(|| jit(move |()| case()).call(()))] {
            assert!(text.contains(expected) && text.contains(file!()), "{text}");
        }
    }
    let uneven = jit(|x: Tensor| cond(&x.gt(0), || x.clone(), || x.cast(DType::I32)));
    assert!(message(|| uneven.call(scalar(1.0))).contains("the second branch is not like the first"));
}

/// The number of halvings down to 1, which never comes for 0.
fn halvings(x: &Tensor) -> Tensor {
    while_loop(|(x, _): &(Tensor, Tensor)| x.ne(1), |(x, count)| (x / 2, count + 1), (x.clone(), Tensor::from(0))).1
}

#[test]
fn a_batched_branch_sees_only_values_that_take_it() {
    assert_in_every_mode(
        || {
            let guarded = |x: &Tensor| cond(&x.gt(0), || halvings(x), || x - 1);
            let scaled_roots =
                |w: &Tensor| vmap(|x| cond(&x.gt(0.0), || (x * w).sqrt(), || x * w), &vector([-1., 4.])).sum(..);
            vec![
                vmap(guarded, &Tensor::from([0, 8, 1])),
                vmap(guarded, &Tensor::from([0, 0])),
                grad(scaled_roots, &scalar(4.0)),
            ]
        },
        &[&[-1., 3., 0.], &[-1., -1.], &[-0.5]],
    );
}

#[test]
fn a_dataset_never_shows_a_loop_or_an_effect_the_elements_it_dropped() {
    static CALLS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    let count = |x: Tensor| {
        CALLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        x
    };
    let positive = Dataset::from_slices(Tensor::from([0, 4, 0, 2, 1])).filter(|x| x.gt(0));
    let values = |data: Dataset<Tensor>| data.iter().map(|x| x.unwrap().item().unwrap()).collect::<Vec<i32>>();
    assert_eq!(values(positive.map(|x| halvings(&x))), [2, 1, 0]);
    assert_eq!(values(positive.map(move |x| tracewright::debug::host_call(count, &x, &x))), [4, 2, 1]);
    assert_eq!(CALLS.load(std::sync::atomic::Ordering::Relaxed), 3);
}
