//! What a branch, a loop or a call leaves unused adds nothing to a derivative, even where its own slope is infinite.

use tracewright::prelude::*;

use crate::compare::{assert_all_close, plain_and_optimised};
use crate::modes::{assert_in_every_mode, matrix, vector};
use crate::support::scalar;

/// The root has an infinite slope at 0 and none below, where it is not used.
fn guarded_root(x: &Tensor) -> Tensor {
    let root = x.sqrt();
    cond(&x.gt(0), || root.clone(), || x * 2.0)
}

fn nested_guard(x: &Tensor) -> Tensor {
    let root = x.sqrt();
    cond(&x.ge(0), || cond(&x.gt(0), || root.clone(), || x * x + x * 3.0), || x * 2.0)
}

#[test]
fn a_branch_that_is_not_taken_adds_nothing() {
    plain_and_optimised(|| {
        assert_in_every_mode(
            || {
                let (zero, one) = (scalar(0.0), scalar(1.0));
                let compiled = jit(|x: Tensor| guarded_root(&x));
                let choosing = jit(|(x, root): (Tensor, Tensor)| cond(&x.gt(0), || root.clone(), || &x * 2.0));
                let twice = |x: &Tensor| {
                    let root = x.sqrt();
                    cond(&x.gt(0), || root.clone(), || x * 2.0) + cond(&x.gt(1), || &root * 4.0, || x.clone())
                };
                let custom_root = |x: &Tensor| custom_vjp(|x| (x.sqrt(), x.sqrt()), |y, dy| dy * 0.5 / y, x);
                let guarded_custom = |x: &Tensor| {
                    let root = custom_root(x);
                    cond(&x.gt(0), || root.clone(), || x * 2.0)
                };
                vec![
                    Tensor::stack([-1.0, 0.0, 4.0].map(|x| grad(guarded_root, &scalar(x))), 0),
                    Tensor::stack([-1.0, 0.0, 4.0].map(|x| grad(nested_guard, &scalar(x))), 0),
                    Tensor::stack([0.0, 0.25, 4.0].map(|x| grad(twice, &scalar(x))), 0),
                    grad(|x| compiled.call(x.clone()), &zero),
                    grad(|x| choosing.call((x.clone(), x.sqrt())), &zero),
                    grad(|x| checkpoint(guarded_root, x), &zero),
                    grad(|x| choosing.call((x.clone(), checkpoint(Tensor::sqrt, x))), &zero),
                    grad(guarded_custom, &zero),
                    grad(|xs| vmap(guarded_custom, xs).sum(..), &vector([0., 4.])),
                    grad(|x| grad(nested_guard, x), &zero),
                    grad(|x| grad(|x| grad(nested_guard, x), x), &zero),
                    jvp(|x| grad(nested_guard, x), &zero, &one).1,
                    grad(|x| jvp(nested_guard, x, &one).1, &zero),
                    hessian(nested_guard, &scalar(4.0)),
                ]
            },
            &[
                &[2., 2., 0.25],
                &[2., 3., 0.25],
                &[3., 2., 1.25],
                &[2.],
                &[2.],
                &[2.],
                &[2.],
                &[2.],
                &[2., 0.25],
                &[2.],
                &[0.],
                &[2.],
                &[2.],
                &[-0.03125],
            ],
        );
    });
}

#[test]
fn a_branch_that_is_taken_keeps_its_infinity_and_its_nan() {
    let slopes = |x: Tensor| {
        let root = x.sqrt();
        (cond(&x.ge(0), || root.clone(), || x.clone()), cond(&x.ge(0), || &root * 0.0, || x.clone()))
    };
    let both = move |x: Tensor| vec![grad(|x| slopes(x.clone()).0, &x), grad(|x| slopes(x.clone()).1, &x)];
    let expected = [scalar(f32::INFINITY), scalar(f32::NAN)];
    assert_all_close("eager", &both(scalar(0.0)), &expected, 0.0);
    assert_all_close("traced", &jit(both).call(scalar(0.0)), &expected, 0.0);
}

#[test]
fn an_unused_result_of_a_call_adds_nothing() {
    assert_in_every_mode(
        || {
            let (zero, both) = (scalar(0.0), |x: &Tensor| (x * 2.0, x.sqrt()));
            let compiled = jit(move |x: Tensor| both(&x));
            let looping = jit(|x: Tensor| (&x * 2.0, while_loop(|y: &Tensor| y.lt(3), |y| y + 1.0, x)));
            vec![
                grad(|x| compiled.call(x.clone()).0, &zero),
                grad(|x| checkpoint(both, x).0, &zero),
                grad(|x| cond(&x.ge(0), || both(x), || (x.clone(), x.clone())).0, &zero),
                value_and_grad(|x| compiled.call(x.clone()), &zero).1,
                grad(|x| looping.call(x.clone()).0, &zero),
            ]
        },
        &[&[2.0][..]; 5],
    );
}

#[test]
fn what_a_scan_leaves_unused_adds_nothing() {
    plain_and_optimised(|| {
        assert_in_every_mode(
            || {
                let (xs, zero) = (vector([0., 4., 0.]), scalar(0.0));
                let from = |start: f32| scalar(start);
                let guarded_capture = |w: &Tensor| {
                    let root = w.sqrt();
                    scan(|a: Tensor, x| (a + cond(&x.gt(9), || root.clone(), || w * x), ()), from(0.), &xs).0
                };
                let guarded_entries = |xs: &Tensor| {
                    let step =
                        |a: Tensor, (x, root): &(Tensor, Tensor)| (a + cond(&x.gt(0), || root.clone(), || x * 2.0), ());
                    scan(step, from(0.), &(xs.clone(), xs.sqrt())).0
                };
                let two_carries = |xs: &Tensor| {
                    scan(|(a, b): (Tensor, Tensor), x| ((a + x, b + x.sqrt()), ()), (from(0.), from(0.)), xs).0.0
                };
                let behind_a_branch = |xs: &Tensor| {
                    let (total, roots) = scan(|a: Tensor, x| (a + x.sqrt(), x.sqrt()), from(0.), xs);
                    cond(&xs.i(0).gt(0), || &total + roots.sum(..), || xs.sum(..))
                };
                let last_root = |xs: &Tensor| scan(|_: Tensor, x| (x.sqrt(), ()), from(0.), xs).0;
                vec![
                    grad(|xs| scan(|a: Tensor, x| (a + x, x.sqrt()), from(0.), xs).0, &xs),
                    grad(two_carries, &xs),
                    // Only the last carry is unused, and then all but the last.
                    grad(|xs| scan(|a: Tensor, x| (x.sqrt(), a), from(0.), xs).1.sum(..), &vector([4., 1., 0.])),
                    grad(last_root, &vector([0., 0., 4.])),
                    grad(|xs| grad(last_root, xs).sum(..), &vector([0., 0., 4.])),
                    grad(|w| scan(|_: Tensor, x| (w * x, ()), w.sqrt(), &vector([1., 3.])).0, &zero),
                    grad(|xs| scan(|a: Tensor, (x, _)| (a + x, ()), from(0.), &(xs.clone(), xs.sqrt())).0, &xs),
                    grad(|w| scan(|a: Tensor, _| (a * w.sqrt(), ()), w * 2.0, &xs.i(..0)).0, &zero),
                    grad(guarded_capture, &zero),
                    grad(guarded_entries, &xs),
                    grad(behind_a_branch, &xs),
                    grad(|rows| vmap(guarded_entries, rows).sum(..), &matrix([[0., 4.], [1., 0.]])),
                ]
            },
            &[
                &[1., 1., 1.],
                &[1., 1., 1.],
                &[0.25, 0.5, 0.],
                &[0., 0., 0.25],
                &[0., 0., -0.03125],
                &[3.],
                &[1., 1., 1.],
                &[2.],
                &[4.],
                &[2., 0.25, 2.],
                &[1., 1., 1.],
                &[2., 0.25, 0.5, 2.],
            ],
        );
    });
}

#[test]
fn each_entry_of_a_batch_leaves_its_own_values_unused() {
    plain_and_optimised(|| {
        assert_in_every_mode(
            || {
                let (xs, rows) = (vector([-1., 0., 4.]), matrix([[0., 4.], [1., -1.]]));
                vec![
                    vmap(|x| grad(guarded_root, x), &xs),
                    grad(|xs| vmap(guarded_root, xs).sum(..), &xs),
                    grad(|xs| vmap(nested_guard, xs).sum(..), &xs),
                    grad(|xs| vmap(|x| checkpoint(nested_guard, x), xs).sum(..), &xs),
                    grad(|rows| vmap(|row| vmap(guarded_root, row), rows).sum(..), &rows),
                    jacobian(|xs| vmap(guarded_root, xs), &vector([0., 4.])),
                    hessian(|xs| vmap(nested_guard, xs).sum(..), &vector([0., 4.])),
                ]
            },
            &[
                &[2., 2., 0.25],
                &[2., 2., 0.25],
                &[2., 3., 0.25],
                &[2., 3., 0.25],
                &[2., 0.25, 0.5, 2.],
                &[2., 0., 0., 0.25],
                &[2., 0., 0., -0.03125],
            ],
        );
    });
}

#[test]
fn a_constant_out_of_a_branch_or_into_a_loop_has_no_tangent() {
    plain_and_optimised(|| {
        assert_in_every_mode(
            || {
                let slope = |f: &dyn Fn(&Tensor) -> Tensor, x: f32| jvp(f, &scalar(x), &scalar(1.0)).1;
                let positive = |x: &Tensor| cond(&x.gt(0), || x.clone(), || scalar(0.0));
                let root = |x: &Tensor| positive(x).sqrt() + x * 2.0;
                let custom_root = |x: &Tensor| custom_vjp(|x| (x.sqrt(), x.sqrt()), |y, dy| dy * 0.5 / y, x);
                let steps = vector([1., 1.]);
                let scanned = |x: &Tensor| scan(|a: Tensor, _| (a.sqrt() + x, ()), scalar(0.0), &steps).0;
                let looped = |x: &Tensor| while_loop(|a: &Tensor| a.lt(5), |a| a.sqrt() + x, scalar(0.0));
                let stacked = |x: &Tensor| scan(|(), y| ((), y.sqrt()), (), &(positive(x) * &steps)).1.sqrt();
                vec![
                    slope(&root, -1.0),
                    slope(&root, 4.0),
                    slope(&|x| checkpoint(Tensor::sqrt, &positive(x)), -1.0),
                    slope(&|x| custom_root(&positive(x)), -1.0),
                    slope(&|x| positive(x).sqrt() * positive(&-x), -1.0),
                    slope(&|x| positive(x) * positive(&(x + 1.0)), 2.0),
                    slope(&scanned, 4.0),
                    slope(&looped, 4.0),
                    slope(&stacked, -1.0),
                    slope(&stacked, 16.0),
                    vmap(|x| jvp(root, x, &scalar(1.0)).1, &vector([-1., 4.])),
                    grad(|x| jvp(root, x, &scalar(1.0)).1, &scalar(-1.0)),
                    jvp(|xs| vmap(root, xs), &vector([-1., 4.]), &steps).1,
                    jvp(|xs| vmap(|x| (positive(x) * &steps).sum(..).sqrt(), xs), &vector([-1., 2.]), &steps).1,
                ]
            },
            &[
                &[2.],
                &[2.25],
                &[0.],
                &[0.],
                &[0.],
                &[5.],
                &[1.25],
                &[1.25],
                &[0.; 2],
                &[0.03125; 2],
                &[2., 2.25],
                &[0.],
                &[2., 2.25],
                &[0., 0.5],
            ],
        );
    });
}

/// Each kind of linear op lies between a logarithm, which is NaN for the entries that skip it, and the branch.
#[test]
fn a_batched_branch_has_the_gradients_of_a_loop_over_its_entries() {
    type Layer = fn(&Tensor, &Tensor) -> Tensor;
    let layers: [Layer; 8] = [
        |x, w| x * w,
        |x, w| x.matmul(w).tanh(),
        |x, w| w.matmul(x).transpose(),
        |x, w| x.matmul(&(x * w)),
        |x, w| (x + w).softmax(-1) * x.standardize(-1, 1e-3),
        |x, w| Tensor::concat([x.i(1..), w.i(..1)], 0).cumsum(0).square(),
        |x, w| x.i([1, 0, 1]).max(0) / (w.square() + 1.0),
        |x, w| {
            let side = x.shape()[0];
            x.reshape([1, 1, side, side]).conv(w.i((..2, ..2)).reshape([1, 1, 2, 2]), &Default::default()).sin()
        },
    ];
    for (layer, side) in layers.into_iter().flat_map(|layer| [(layer, 3), (layer, 40)]) {
        let entry = move |x: &Tensor, w: &Tensor| {
            let y = layer(&x.log(), w);
            cond(&x.min(..).gt(0), || y.square().mean(..), || (x * w).mean(..))
        };
        let signs = vector([1., 0., -1., 1.]).reshape([4, 1, 1]);
        let xs = (Key::new(0).uniform([4, side, side], DType::F32) + 0.5) * signs;
        let at = (xs, Key::new(1).normal([side, side], DType::F32) * 0.3);
        let looped = |(xs, w): &(Tensor, Tensor)| xs.unstack(0).iter().fold(scalar(0.0), |sum, x| sum + entry(x, w));
        let batched = move |(xs, w): &(Tensor, Tensor)| vmap(|x| entry(x, w), xs).sum(..);
        let expected = grad(looped, &at).tensors();
        assert!(expected[1].isfinite().all(..).item::<bool>().unwrap());
        assert_all_close("eager", &grad(batched, &at).tensors(), &expected, 1e-4);
        assert_all_close("traced", &jit(move |at| grad(batched, &at)).call(at.clone()).tensors(), &expected, 1e-4);
        if side == 3 {
            let traced = jit(move |(xs, w): (Tensor, Tensor)| {
                let looped = |(xs, w): &(Tensor, Tensor)| (0..4).fold(scalar(0.0), |sum, k| sum + entry(&xs.i(k), w));
                grad(looped, &(xs, w))
            });
            assert_all_close("unrolled", &traced.call(at).tensors(), &expected, 1e-4);
        }
    }
}

#[test]
fn a_gradient_without_branches_masks_nothing() {
    let recurrent = jit(|(w, xs): (Tensor, Tensor)| {
        let step = |w: &Tensor, h: Tensor, x: &Tensor| (h.matmul(w) + x).tanh();
        let inner = jit(move |(w, h, x): (Tensor, Tensor, Tensor)| step(&w, h, &x));
        let outputs = |w: &Tensor| {
            let twice = |h: Tensor| (h.clone(), h);
            scan(|h, x: &Tensor| twice(inner.call((w.clone(), h, x.clone()))), xs.i(0), &xs).1
        };
        grad(|w| outputs(w).square().sum(..), &w)
    });
    let args = (Tensor::zeros([3, 3], DType::F32), Tensor::zeros([5, 2, 3], DType::F32));
    let text = recurrent.lower(&args).unwrap().to_string();
    assert!(text.contains("scan") && !text.contains("choose"), "{text}");
    let branching = jit(|x: Tensor| grad(guarded_root, &x));
    assert!(branching.lower(&scalar(0.0)).unwrap().to_string().contains("choose"));
}

#[test]
fn a_flip_keeps_unused_entries_apart() {
    let total = |x: &Tensor| {
        let guarded = |(y, root): &(Tensor, Tensor)| cond(&y.gt(0), || root.clone(), || y * 2.0);
        vmap(guarded, &(x.flip(0), x.sqrt().flip(0))).sum(..)
    };
    assert_in_every_mode(move || vec![grad(total, &vector([0., 4.]))], &[&[2., 0.25]]);
}
