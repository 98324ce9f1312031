//! Gradients, and the transforms that nest with them, in every mode.

use tracewright::prelude::*;

use crate::compare::plain_and_optimised;
use crate::modes::{assert_in_every_mode, matrix, vector};
use crate::support::{message, scalar, value};

type Pair = (Tensor, Tensor);

#[test]
fn arithmetic_has_the_known_pullbacks() {
    let ops: [fn(&Pair) -> Tensor; 4] = [|(a, b)| a + b, |(a, b)| a - b, |(a, b)| a * b, |(a, b)| a / b];
    let pull = |f: fn(&Pair) -> Tensor, at: Pair, dy: Tensor| vjp(f, &at).1.call(&dy).tensors();
    assert_in_every_mode(
        move || {
            let mut results: Vec<_> =
                ops.iter().flat_map(|&op| pull(op, (vector([1.0]), vector([10.0])), vector([1.0]))).collect();
            results.extend(pull(|(a, b)| a.matmul(b), (matrix([[1.0]]), matrix([[10.0]])), matrix([[1.0]])));
            results
        },
        &[&[1.0], &[1.0], &[1.0], &[-1.0], &[10.0], &[1.0], &[0.1], &[-0.01], &[10.0], &[1.0]],
    );
}

#[test]
fn reductions_and_activations_have_the_known_gradients() {
    assert_in_every_mode(
        || {
            let ones = Tensor::ones([2, 2], DType::F32);
            let softmax = vjp(|x| x.softmax(-1), &ones).1;
            let factors = Tensor::from([[[3f32, 4.], [5., 6.], [7., 8.]], [[3., 5.], [0., 6.], [5., 6.]]]);
            vec![
                grad(|x| x.square().sum(..), &vector([0.1, 0.2, 0.3])),
                vjp(|x| x.sum(..), &ones).1.call(&scalar(3.0)),
                grad(|x| x.mean(..), &ones),
                softmax.call(&ones),
                softmax.call(&matrix([[1., 2.], [4., 1.]])),
                grad(|x| x.var(..), &matrix([[1., 2.], [3., 4.]])),
                grad(|x| x.prod(1).sum(..), &factors),
                grad(|x| x.sigmoid().sum(..), &vector([-1., 0., 1.])),
                grad(|x| x.log_softmax(0).mean(..), &vector([3., 4.])),
            ]
        },
        &[
            &[0.2, 0.4, 0.6],
            &[3.0; 4],
            &[0.25; 4],
            &[0.0; 4],
            &[-0.25, 0.25, 0.75, -0.75],
            &[-0.75, -0.25, 0.25, 0.75],
            &[35., 48., 21., 32., 15., 24., 0., 36., 15., 30., 0., 30.],
            &[0.1966119, 0.25, 0.1966119],
            &[0.23105857, -0.2310586],
        ],
    );
}

#[test]
fn kinks_have_gradient_zero_and_ties_share_it() {
    let of_maximum = |at: Pair| grad(|(a, b)| a.maximum(b).sum(..), &at).tensors();
    assert_in_every_mode(
        move || {
            let single = [
                grad(|x| x.relu().sum(..), &vector([5., -5., 0.])),
                grad(|x| x.abs().sum(..), &vector([3., -3., 0.])),
                grad(|x| x.max(0).sum(..), &matrix([[0., 1., 2.], [2., 1., 0.]])),
                grad(|x| x.pow(vector([0., 1., 2.])).sum(..), &scalar(0.0)),
                grad(|x| x.log_sigmoid(), &scalar(0.0)),
                grad(|x| (x * Tensor::zeros([0], DType::F32)).sum(..), &vector([2.0])),
            ];
            let equal = of_maximum((vector([4., 5., 3.]), vector([4., 2., 6.])));
            [&single[..], &equal, &of_maximum((matrix([[3., -2.], [0.3, 10.]]), vector([9., -3.])))].concat()
        },
        &[
            &[1., 0., 0.],
            &[1., -1., 0.],
            &[0., 0.5, 1., 1., 0.5, 0.],
            &[1.],
            &[0.5],
            &[0.],
            &[0.5, 1., 0.],
            &[0.5, 0., 1.],
            &[0., 1., 0., 1.],
            &[2., 0.],
        ],
    );
}

#[test]
fn a_value_used_many_times_sums_its_cotangents() {
    assert_in_every_mode(
        || {
            let square = vjp(|x| x * 1.0 * 1.0 * x, &scalar(3.0)).1;
            let pair = (Tensor::from(3f64), Tensor::from(3f64));
            let results = [
                vjp(|x| (0..3).fold(x.clone(), |a, _| a + x), &vector([4., 5.])).1.call(&vector([1., 1.])),
                grad(|x| x * x * x, &scalar(4.0)),
                vjp(|x| (x + 3.0).square(), &scalar(1.0)).1.call(&scalar(2.0)),
                square.call(&scalar(2.0)),
                square.call(&scalar(3.0)),
                grad(|x| (x.i(..2) * x.i(3..) + x.i(1..3) * 10.0).sum(..), &vector([1., 2., 3., 4., 5.])),
            ];
            [&results[..], &grad(|(x, _)| x * 4.0, &pair).tensors(), &grad(|(_, y)| y + 2.0, &pair).tensors()].concat()
        },
        &[&[4., 4.], &[48.], &[16.], &[12.], &[18.], &[4., 15., 10., 1., 2.], &[4.], &[0.], &[0.], &[1.]],
    );
}

#[test]
fn the_cotangents_of_a_16_bit_value_are_summed_in_f32() {
    // A 16-bit sum of ones stops at 256 in bf16, and at 2,048 in f16.
    plain_and_optimised(|| {
        for (dtype, steps) in [(DType::BF16, 1024), (DType::F16, 4096)] {
            let gradients = move || {
                let (w, xs) = (Tensor::ones([1, 1], dtype), Tensor::ones([steps, 1, 1], dtype));
                let of = |f: &dyn Fn(&Tensor) -> Tensor| grad(|w| f(w).sum(..), &w);
                let add = |sum: Tensor, term: Tensor| (sum + term, ());
                let scanned = |w: &Tensor| scan(|sum, x| add(sum, w * x), w.zeros_like(), &xs).0;
                let carried = |(sum, w): Pair, x: &Tensor| ((sum + &w * x, w), ());
                let branching = |w: &Tensor, x: &Tensor| cond(&x.sum(..).gt(0), || w * x, || x.clone());
                let blocks = xs.reshape([steps / 2, 2, 1, 1]);
                let nested = |w: &Tensor, sum, block: &Tensor| (scan(|sum, x| add(sum, w * x), sum, block).0, ());
                let results = vec![
                    of(&scanned),
                    of(&|w| scan(|sum, x: &Tensor| add(sum, x.matmul(w)), w.zeros_like(), &xs).0),
                    of(&|w| scan(carried, (w.zeros_like(), w.clone()), &xs).0.0),
                    of(&|w| scan(|sum, x| add(sum, branching(w, x)), w.zeros_like(), &xs).0),
                    of(&|w| scan(|sum, block| nested(w, sum, block), w.zeros_like(), &blocks).0),
                    of(&|w| checkpoint(scanned, w)),
                    vmap(|w| grad(|w| scanned(w).sum(..), w), &w.expand_dims(0)),
                ];
                assert!(results.iter().all(|result| result.dtype() == dtype));
                results
            };
            assert_in_every_mode(gradients, &[&[steps as f64][..]; 7]);
        }
    });
    assert_in_every_mode(
        || {
            let w = Tensor::ones([2], DType::BF16);
            let unrolled =
                |term: &dyn Fn(&Tensor) -> Tensor| grad(|w| (1..300).fold(term(w), |sum, _| sum + term(w)).sum(..), &w);
            let compiled = jit(|w: Tensor| -w);
            vec![
                unrolled(&|w| w.clone()),
                unrolled(&|w| w.cast(DType::F32)),
                unrolled(&|w| w.i(1)),
                unrolled(&|w| compiled.call(w.clone())),
            ]
        },
        &[&[300., 300.], &[300., 300.], &[0., 300.], &[-300., -300.]],
    );
}

#[test]
fn a_function_under_grad_can_read_values_and_recurse() {
    fn factorial(x: &Tensor) -> Tensor {
        if value(x) == 1.0 { scalar(1.0) } else { x * factorial(&(x - 1.0)) }
    }
    let slopes = || [1., 2., 3., 4., 5.].map(|x| value(&grad(factorial, &scalar(x))));
    assert_eq!(slopes(), [0., 1., 5., 26., 154.]);
    assert_eq!(value(&grad(|x| grad(factorial, x), &scalar(4.0))), 18.0);
}

#[derive(Clone, TensorGroup)]
struct Dense {
    weight: Tensor,
    bias: Tensor,
    name: String,
}

impl Dense {
    fn new(key: &Key, inputs: usize, outputs: usize) -> Self {
        let weight = key.normal([inputs, outputs], DType::F32) * 0.7;
        Self { weight, bias: Tensor::full([outputs], 0.1, DType::F32), name: format!("{inputs} to {outputs}") }
    }

    fn apply(&self, x: &Tensor) -> Tensor {
        x.matmul(&self.weight) + &self.bias
    }
}

#[test]
fn a_struct_has_the_gradients_of_its_parts() {
    let ([a, b], x) = (Key::new(0).split(), Tensor::ones([2, 3], DType::F32));
    let layers = (Dense::new(&a, 3, 4), Dense::new(&b, 4, 5));
    let loss = |first: &Dense, second: &Dense| second.apply(&first.apply(&x).relu()).sigmoid().sum(..);
    let whole = grad(|(first, second)| loss(first, second), &layers);
    let parts = (grad(|first| loss(first, &layers.1), &layers.0), grad(|second| loss(&layers.0, second), &layers.1));
    assert_eq!(whole.1.name, "4 to 5");
    for (whole, part) in whole.tensors().iter().zip(parts.tensors()) {
        assert_eq!(whole.to_vec::<f32>().unwrap(), part.to_vec::<f32>().unwrap());
    }
    let summed = grad(|layer| layer.apply(&Tensor::ones([2, 2], DType::F32)).sum(..), &Dense::new(&a, 2, 2));
    assert_eq!(
        (summed.weight.to_vec::<f32>().unwrap(), summed.bias.to_vec::<f32>().unwrap()),
        (vec![2.0; 4], vec![2.0; 2])
    );
}

#[test]
fn a_small_network_learns_xor() {
    type Network = (Dense, Dense);
    let (x, y) = (matrix([[0., 0.], [0., 1.], [1., 0.], [1., 1.]]), matrix([[0.], [1.], [1.], [0.]]));
    let predict = |(first, second): &Network, x: &Tensor| second.apply(&first.apply(x).relu()).relu();
    let step = jit(move |(network, x, y): (Network, Tensor, Tensor)| {
        network.zip_map(&grad(|network| (predict(network, &x) - &y).square().mean(..), &network), |p, g| p - g * 0.02)
    });
    let [a, b] = Key::new(3).split();
    // Positive output weights keep the last relu alive at the start.
    let start = (Dense::new(&a, 2, 4), Dense::new(&b, 4, 1).map_tensors(Tensor::abs));
    let network = (0..3000).fold(start, |network, _| step.call((network, x.clone(), y.clone())));
    assert_eq!(predict(&network, &x).round().to_vec::<f32>().unwrap(), [0., 1., 1., 0.]);
    assert_eq!(step.stats().traces, 1);
}

#[test]
fn auxiliary_outputs_and_errors_pass_through_value_and_grad() {
    let ((loss, (doubled, note)), slope) = value_and_grad(|x| (x.square(), (x * 2.0, "kept".to_owned())), &scalar(3.0));
    assert_eq!((value(&loss), value(&doubled), note.as_str(), value(&slope)), (9.0, 6.0, "kept", 6.0));
    let (loss, slope) = value_and_grad(|x| Ok(x * x.item::<f32>()?), &scalar(3.0)).unwrap();
    assert_eq!((value(&loss), value(&slope)), (9.0, 3.0));
    assert!(value_and_grad(|x| Ok(x * x.item::<f64>()?), &scalar(3.0)).is_err());
}

#[test]
fn transforms_nest_in_any_order() {
    assert_in_every_mode(
        || {
            let (cube, xs, one) = (|x: &Tensor| x * x * x, vector([1., 2., 3.]), scalar(1.0));
            let compiled = jit(|x: Tensor| &x * &x * &x);
            vec![
                grad(|x| grad(|x| grad(cube, x), x), &scalar(2.0)),
                jvp(|x| grad(cube, x), &scalar(2.0), &one).1,
                grad(|x| jvp(cube, x, &one).1, &scalar(2.0)),
                vmap(|x| grad(cube, x), &xs),
                grad(|xs| vmap(cube, xs).sum(..), &xs),
                vmap(|a| vmap(|b| a * b, &xs), &xs.i(1..)),
                // The inner derivative must not see the outer one's perturbation.
                grad(|x| x * grad(|y| x + y, &one), &one),
                grad(|x| grad(|x| compiled.call(x.clone()), x), &scalar(2.0)),
                jvp(|x| compiled.call(x.clone()), &scalar(2.0), &one).1,
                vmap(|x| compiled.call(x.clone()), &xs),
                jacobian(|x| x.cumsum(0) * x.i(0), &xs),
                hessian(|x| x.prod(..), &xs),
                hessian(|(a, b)| a * a * b, &(scalar(2.0), scalar(3.0))).0,
            ]
        },
        &[
            &[6.],
            &[12.],
            &[12.],
            &[3., 12., 27.],
            &[3., 12., 27.],
            &[2., 4., 6., 3., 6., 9.],
            &[1.],
            &[12.],
            &[12.],
            &[1., 8., 27.],
            &[2., 0., 0., 4., 1., 0., 7., 1., 1.],
            &[0., 3., 2., 3., 0., 1., 2., 1., 0.],
            &[6., 4.],
        ],
    );
}

#[test]
fn a_custom_rule_holds_under_every_transform() {
    fn tripled(x: &Tensor) -> Tensor {
        let scale = scalar(3.0);
        custom_vjp(|x| (x.square(), x.clone()), |x, dy| dy * x * &scale, x)
    }
    assert_in_every_mode(
        || {
            let (xs, clipped) =
                (vector([1., 2.]), |x: &Tensor| custom_vjp(|x| (x.clone(), ()), |(), dy| dy.clip(-1.0, 1.0), x));
            let compiled = jit(|x: Tensor| tripled(&x));
            vec![
                tripled(&xs),
                grad(tripled, &scalar(2.0)),
                grad(|x| compiled.call(x.clone()), &scalar(2.0)),
                grad(|xs| vmap(tripled, xs).sum(..), &xs),
                vmap(|x| grad(tripled, x), &xs),
                grad(|x| grad(tripled, x), &scalar(2.0)),
                jvp(tripled, &scalar(2.0), &scalar(1.0)).1,
                grad(|x| (clipped(x) * vector([5., 0.5])).sum(..), &xs),
                grad(|xs| scan(|sum: Tensor, x| (sum + tripled(x), ()), scalar(0.0), xs).0, &xs),
            ]
        },
        &[&[1., 4.], &[6.], &[6.], &[3., 6.], &[3., 6.], &[3.], &[6.], &[1., 0.5], &[3., 6.]],
    );
}

fn scaled_by_capture(x: &Tensor, w: &Tensor) -> Tensor {
    custom_vjp(|x| (x * w, ()), |(), dy| dy * w, x)
}

#[test]
fn a_gradient_that_a_custom_rule_would_drop_is_an_error() {
    let cases: [fn() -> Tensor; 7] = [
        || grad(|w| scaled_by_capture(&scalar(2.0), w), &scalar(3.0)),
        || grad(|(x, w)| scaled_by_capture(x, w), &(scalar(2.0), scalar(3.0))).1,
        || grad(|x| scaled_by_capture(x, &(x * 2.0)), &scalar(3.0)),
        || jvp(|w| scaled_by_capture(&scalar(2.0), w), &scalar(3.0), &scalar(1.0)).1,
        || grad(|w| jit(|(x, w): Pair| scaled_by_capture(&x, &w)).call((scalar(2.0), w.clone())), &scalar(3.0)),
        || grad(|w| vmap(|x| scaled_by_capture(x, w), &vector([1., 2.])).sum(..), &scalar(3.0)),
        || grad(|w| scan(|a, _| (scaled_by_capture(&a, w), ()), scalar(1.0), &vector([1., 2.])).0, &scalar(3.0)),
    ];
    for case in cases {
        let pending = || lazy(case).to_vec::<f32>().map_err(|error| error.to_string());
        let lazily = catch(pending).map_err(|error| error.to_string()).flatten().unwrap_err();
        for text in [message(case), message(|| jit(move |()| case()).call(())), lazily] {
            let names_cause = text.contains("custom_vjp: the forward function captures") && text.contains("help: ");
            assert!(names_cause && text.contains(file!()), "{text}");
        }
    }
}

#[test]
fn a_custom_rule_may_capture_what_needs_no_gradient_through_it() {
    assert_in_every_mode(
        || {
            let (two, three) = (scalar(2.0), scalar(3.0));
            let compiled = jit(|(x, w): Pair| scaled_by_capture(&x, &w));
            let held = |x: &Tensor, w: &Tensor| custom_vjp(|x| (x * w.stop_gradient(), w.clone()), |w, dy| dy * w, x);
            vec![
                grad(|x| compiled.call((x.clone(), three.clone())), &two),
                jvp(|x| compiled.call((x.clone(), three.clone())), &two, &scalar(1.0)).1,
                vmap(|w| grad(|x| scaled_by_capture(x, w), &two), &vector([1., 5.])),
                grad(|x| held(x, &(x * 2.0)), &two),
                grad(|x| custom_vjp(|_| (x.square(), ()), |(), dy| dy * 7.0, x), &two),
                value_and_grad(|w| (w * 4.0, scaled_by_capture(&two, w)), &three).1,
                grad(|w| grad(|x| scaled_by_capture(x, w), &two), &three),
            ]
        },
        &[&[3.], &[3.], &[1., 5.], &[4.], &[7.], &[4.], &[1.]],
    );
}

#[test]
fn a_derivative_needs_a_float_tensor() {
    let cases = [
        ("grad", message(|| grad(|x| Tensor::from(*x), &3.0f64))),
        ("grad", message(|| value_and_grad(|x| Tensor::from(x.0), &(3.0f32, 2u8)))),
        ("grad", message(|| grad(|_| scalar(1.0), &Vec::<Tensor>::new()))),
        ("vjp", message(|| vjp(|x| Tensor::from(*x), &3.0f64))),
        ("jvp", message(|| jvp(|x| Tensor::from(*x), &3.0f64, &3.0))),
        ("jacobian", message(|| jacobian(|x| Tensor::from(*x), &3.0f64))),
        ("hessian", message(|| hessian(|x| Tensor::from(*x), &3.0f64))),
        ("grad", message(|| jit(|x: f64| grad(|x| Tensor::from(*x), &x)).call(3.0))),
    ];
    for (name, text) in cases {
        assert!(text.starts_with(&format!("{name}: cannot differentiate with respect to `")), "{text}");
        assert!(text.contains("help: a plain number") && text.contains(file!()), "{text}");
    }
}

#[test]
fn a_checkpoint_changes_no_derivative() {
    assert_in_every_mode(
        || {
            let f = |(x, w): &Pair| checkpoint(|x| x * x * w, x);
            let at = (scalar(3.0), scalar(2.0));
            let others = [
                grad(|at| grad(f, at).0, &at).0,
                jvp(f, &at, &at).1,
                vmap(|x| grad(f, &(x.clone(), scalar(2.0))).0, &vector([1., 2.])),
            ];
            [grad(f, &at).tensors(), others.into()].concat()
        },
        &[&[12.], &[9.], &[4.], &[54.], &[4., 8.]],
    );
}

#[test]
fn checkpoints_lower_the_planned_memory() {
    let bytes = |recompute: bool| {
        let f = jit(move |(w, x): Pair| {
            let block = |w: &Tensor, x: &Tensor| (0..6).fold(x.clone(), |x, _| x.matmul(w).tanh());
            let deep = |w: &Tensor| {
                (0..6).fold(x.clone(), |x, _| if recompute { checkpoint(|x| block(w, x), &x) } else { block(w, &x) })
            };
            grad(|w| deep(w).sum(..), &w)
        });
        f.lower(&(Tensor::zeros([16, 16], DType::F32), Tensor::zeros([2048, 16], DType::F32)))
            .unwrap()
            .temporary_bytes()
            .unwrap()
    };
    let (stored, recomputed) = (bytes(false), bytes(true));
    assert!(recomputed * 2 < stored, "{recomputed} bytes with checkpoints, and {stored} without");
}

#[test]
fn misuse_of_a_transform_names_its_cause() {
    let xs = vector([1., 2.]);
    let cases = [
        (message(|| grad(Tensor::clone, &xs)), "grad: the function gives f32[2], but must give one float"),
        (message(|| grad(|x| x.cast(DType::F32), &Tensor::from(1))), "cannot differentiate with respect to i32[]"),
        (message(|| vjp(Tensor::clone, &xs).1.call(&scalar(1.0))), "it is f32[], but must be f32[2]"),
        (message(|| jvp(Tensor::clone, &xs, &scalar(1.0))), "jvp: the tangent is not like the argument"),
        (
            message(|| vmap(|(a, b)| a + b, &(xs.clone(), vector([1.])))),
            "vmap: the first axes of f32[2] and f32[1] differ",
        ),
        (message(|| vmap(Tensor::clone, &scalar(1.0))), "vmap: f32[] has no axis"),
        (
            message(|| grad(|x| custom_vjp(|x| (x.sum(..), ()), |(), dy| dy.clone(), x), &xs)),
            "custom_vjp: the backward rule's result",
        ),
    ];
    for (message, expected) in cases {
        assert!(message.contains(expected) && message.contains(file!()), "{message}");
    }
}

#[test]
fn a_tensor_that_escapes_its_derivative_is_an_error() {
    let mut escaped = None;
    grad(|x| escaped.insert(x * 2.0).clone(), &scalar(1.0));
    let text = message(|| escaped.unwrap() + 1.0);
    assert!(text.contains("after its trace ended") && text.contains(&format!("made at {}", file!())), "{text}");
}

#[test]
fn a_long_chain_is_differentiated_on_a_small_stack() {
    let slope = || value(&grad(|x| (0..100_000).fold(x.clone(), |y, _| -y), &scalar(1.0)));
    assert_eq!(std::thread::Builder::new().stack_size(2 << 20).spawn(slope).unwrap().join().unwrap(), 1.0);
}

#[test]
fn a_custom_rule_drops_no_gradient_of_a_capture_that_is_also_its_argument_or_to_second_order() {
    let squared = |w: &Tensor| scaled_by_capture(w, w);
    let through_a_copy = |w: &Tensor| scaled_by_capture(&(w * 1.0), w);
    let second = jit(move |w: Tensor| grad(|w| grad(through_a_copy, w), &w));
    for text in [message(|| grad(squared, &scalar(2.))), message(|| second.call(scalar(2.)))] {
        assert!(text.contains("the forward function captures"), "{text}");
    }
}
