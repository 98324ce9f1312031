//! Values and gradients that have a finite answer, at zeros, infinities and the ends of the range.

use tracewright::prelude::*;
use tracewright::{nn, optim};

use crate::compare::plain_and_optimised;
use crate::modes::{assert_at_every_size, matrix, vector};

const INF: f32 = f32::INFINITY;
const LN_2: f64 = std::f64::consts::LN_2;

/// `f(x)` and the gradient of its sum.
fn with_gradient(f: impl Fn(&Tensor) -> Tensor, x: &Tensor) -> Vec<Tensor> {
    vec![f(x), grad(|x| f(x).sum(..), x)]
}

#[test]
fn lengths_and_angles_have_gradient_zero_at_zero() {
    plain_and_optimised(|| {
        let inputs = [vector([2., 2., 2.]), vector([0., 0., 0.])];
        let gradients = |x: &[Tensor]| {
            let (of_y, of_x) = grad(|(y, x)| y.atan2(x).sum(..), &(x[1].clone(), x[1].clone()));
            vec![
                grad(|x| x.std(..), &x[0]),
                grad(|x| x.std_ddof(0, 1), &x[0]),
                grad(|x| x.cast(DType::BF16).std(..), &x[0]),
                grad(|x| x.norm(..), &x[1]),
                grad(|x| x.hypot(x).sum(..), &x[1]),
                grad(optim::global_norm, &x[1]),
                grad(|x| optim::clip_by_global_norm(x, 1.0).sum(..), &x[1]) - 1,
                of_y,
                of_x,
            ]
        };
        assert_at_every_size(&inputs, gradients, &[&[0.0][..]; 9], 0.0);
    });
}

#[test]
fn angles_and_powers_have_gradients_at_the_ends_of_the_range() {
    plain_and_optimised(|| {
        let inputs = [vector([3e-30, 3e20, INF, 1.]), vector([4e-30, 4e20, 1., -INF])];
        let gradients = |x: &[Tensor]| {
            let mut gradients = grad(|x| x[0].atan2(&x[1]).sum(..), &x.to_vec());
            gradients.push(grad(|power| x[0].i(2).pow(-power), &x[1].i(2)));
            gradients
        };
        assert_at_every_size(
            &inputs,
            gradients,
            &[&[1.6e29, 1.6e-21, 0., 0.], &[-1.2e29, -1.2e-21, 0., 0.], &[0.]],
            1e-5,
        );
    });
}

#[test]
fn norms_neither_overflow_nor_underflow() {
    plain_and_optimised(|| {
        let rows = [matrix([[3e19, 4e19], [3e-30, -4e-30], [1.8e38, 2.4e38], [3., 4.]])];
        let slopes = [0.6, 0.8, 0.6, -0.8, 0.6, 0.8, 0.6, 0.8];
        assert_at_every_size(
            &rows,
            |x| with_gradient(|x| x.norm(-1), &x[0]),
            &[&[5e19, 5e-30, 3e38, 5.], &slopes],
            1e-6,
        );
        let slopes = [-0.5, 0.5, 0.5, -0.5, -0.5, 0.5, -0.5, 0.5];
        assert_at_every_size(
            &rows,
            |x| with_gradient(|x| x.std(-1), &x[0]),
            &[&[5e18, 3.5e-30, 3e37, 0.5], &slopes],
            1e-5,
        );
        let doubles = [Tensor::from([[3e300, 4e300], [3e-300, 4e-300], [f64::INFINITY, 1.], [f64::NAN, 1.]])];
        assert_at_every_size(&doubles, |x| vec![x[0].norm(-1)], &[&[5e300, 5e-300, f64::INFINITY, f64::NAN]], 1e-15);
    });
}

#[test]
fn norm_layers_take_rows_whose_squares_overflow() {
    plain_and_optimised(|| {
        let normalised = |x: &[Tensor]| {
            let (layer, rms) = (nn::LayerNorm::new(2), nn::RmsNorm { eps: 0.0, ..nn::RmsNorm::new(2) });
            let (layer, rms) = (layer, rms).cast_weights(x[0].dtype());
            let first = |x: &Tensor| rms.forward(x).i((.., 0)).sum(..);
            vec![layer.forward(&x[0]), rms.forward(&x[0]), grad(first, &x[0]) * &x[0]]
        };
        let expected = [&[-1., 1.][..], &[0.2, 1.4], &[0.196, -0.196]];
        assert_at_every_size(&[matrix([[1e20, 7e20], [1e30, 7e30], [1., 7.]])], normalised, &expected, 1e-5);
        assert_at_every_size(&[Tensor::from([[1e300, 7e300]])], normalised, &expected, 1e-12);
    });
}

#[test]
fn clipping_keeps_the_direction_of_huge_and_tiny_gradients() {
    plain_and_optimised(|| {
        let clipped = |x: &[Tensor]| {
            let mut results = optim::clip_by_global_norm(&x.to_vec(), 1e-3);
            results.push(optim::global_norm(&x.to_vec()));
            results
        };
        let pair = |a: f32, b: f32| [vector([a]), vector([b])];
        assert_at_every_size(&pair(3e19, -4e19), clipped, &[&[6e-4], &[-8e-4], &[5e19]], 1e-6);
        assert_at_every_size(&pair(2.4e38, 3.2e38), clipped, &[&[6e-4], &[8e-4], &[f64::INFINITY]], 1e-6);
        assert_at_every_size(&pair(3e-30, 4e-30), clipped, &[&[3e-30], &[4e-30], &[5e-30]], 1e-6);
        assert_at_every_size(&pair(f32::NAN, 1.), clipped, &[&[f64::NAN][..]; 3], 0.0);
    });
}

#[test]
fn activations_have_their_limits_at_infinity() {
    plain_and_optimised(|| {
        let gated = |x: &[Tensor]| {
            let activations = [Tensor::silu, Tensor::gelu, Tensor::gelu_exact, Tensor::mish, Tensor::hard_silu];
            activations.into_iter().flat_map(|f| with_gradient(f, &x[0])).collect()
        };
        let ends = [vector([-INF, INF])];
        assert_at_every_size(&ends, gated, &[&[0., f64::INFINITY][..], &[0., 1.]].repeat(5), 0.0);
        assert_at_every_size(&ends, |x| with_gradient(Tensor::soft_sign, &x[0]), &[&[-1., 1.], &[0.]], 0.0);
        let rows = [matrix([[INF, 1., -INF], [INF, 0., INF], [INF, f32::NAN, 0.]])];
        let (nan, never) = (f64::NAN, f64::NEG_INFINITY);
        let shares =
            [&[1., 0., 0., 0.5, 0., 0.5, nan, nan, nan][..], &[0., never, never, -LN_2, never, -LN_2, nan, nan, nan]];
        assert_at_every_size(&rows, |x| vec![x[0].softmax(-1), x[0].log_softmax(-1)], &shares, 1e-6);
    });
}

#[test]
fn a_sure_and_right_logit_has_no_loss_and_padding_no_gradient() {
    plain_and_optimised(|| {
        let logits = matrix([[INF, 0.], [0., -INF], [0., 0.], [f32::NAN, 0.], [-INF, -INF], [INF, 0.]]);
        let probabilities = matrix([[1., 0.], [1., 0.], [1., 0.], [0., 0.], [0., 0.], [0., 1.]]);
        let expected =
            [&[0., 0., LN_2, 0., 0., f64::INFINITY][..], &[0., 0., 0., 0., -0.5, 0.5, 0., 0., 0., 0., 1., -1.]];
        for targets in [Tensor::from([0, 0, 0, -1, -100, 1]), probabilities] {
            let loss = |x: &[Tensor]| with_gradient(|logits| nn::cross_entropy(logits, &x[1]), &x[0]);
            assert_at_every_size(&[logits.clone(), targets], loss, &expected, 1e-6);
        }
        let inputs = [vector([INF, -INF, INF, 0.]), vector([1., 0., 0., 1.])];
        let binary = |x: &[Tensor]| with_gradient(|logits| nn::binary_cross_entropy(logits, &x[1]), &x[0]);
        assert_at_every_size(&inputs, binary, &[&[0., 0., f64::INFINITY, LN_2], &[0., 0., 1., -0.5]], 1e-6);
        let huber = |x: &[Tensor]| vec![grad(|y| nn::huber_loss(y, &x[1], 2.0).sum(..), &x[0])];
        assert_at_every_size(&inputs, huber, &[&[2., -2., 2., -1.]], 0.0);
    });
}

#[test]
fn a_hidden_attention_row_is_zero_and_harms_no_gradient() {
    plain_and_optimised(|| {
        let (q, k, v) = (matrix([[1.], [f32::NAN]]), matrix([[2.], [2.], [5.]]), matrix([[1.], [3.], [9.]]));
        let allowed = Tensor::from([[true, true, false], [false; 3]]);
        for mask in [allowed.select(0.0, -INF), allowed] {
            let attend = |x: &[Tensor]| {
                let f = |qkv: &Vec<Tensor>| nn::attention(&qkv[0], &qkv[1], &qkv[2], Some(&x[3]));
                [vec![f(&x[..3].to_vec())], grad(|qkv| f(qkv).sum(..), &x[..3].to_vec())].concat()
            };
            let expected = [&[2., 0.][..], &[0., 0.], &[-0.5, 0.5, 0.], &[0.5, 0.5, 0.]];
            assert_at_every_size(&[q.clone(), k.clone(), v.clone(), mask], attend, &expected, 1e-6);
        }
    });
}
