//! The methods for convolution, pooling and linear systems: layouts, options and refusals.

use fastrand::Rng;
use tracewright::prelude::*;

use crate::compare::{assert_all_close, numbers};
use crate::support::message;

fn tensor(values: &[f64], shape: &[usize]) -> Tensor {
    Tensor::from_vec(values.to_vec(), shape)
}

fn random(seed: u64, shape: &[usize]) -> Tensor {
    let mut rng = Rng::with_seed(seed);
    Tensor::from_vec((0..shape.iter().product()).map(|_| rng.f64() - 0.5).collect(), shape)
}

/// One image of one channel.
fn line(values: &[f64]) -> Tensor {
    tensor(values, &[1, 1, values.len()])
}

#[test]
fn convolution_slides_the_kernel_without_flipping_it() {
    let image = tensor(&[1., 0., 0., 0., 1., 0., 0., 0., 0.], &[1, 3, 3, 1]);
    let y = image.conv(Tensor::ones([2, 2, 1, 1], DType::F64), &ConvOptions::new().channels_last(true));
    assert_eq!((y.shape(), numbers(&y)), (&[1, 2, 2, 1][..], vec![2., 1., 1., 1.]));

    let conv = |options: ConvOptions| numbers(&line(&[1., 2., 3., 4.]).conv(line(&[10., 1.]), &options));
    let plain = ConvOptions::new;
    assert_eq!(conv(plain()), [12., 23., 34.]);
    assert_eq!(conv(plain().padding(Padding::Same)), [12., 23., 34., 40.]);
    assert_eq!(conv(plain().padding(Padding::SameLower)), [1., 12., 23., 34.]);
    assert_eq!(conv(plain().padding(1).stride(2)), [1., 23., 40.]);
    assert_eq!(conv(plain().padding(Padding::Explicit(vec![(2, 0)])).dilation([2])), [1., 2., 13., 24.]);
}

#[test]
fn groups_convolve_their_own_channels_in_either_layout() {
    let (x, kernel) = (random(0, &[2, 4, 5, 6]), random(1, &[6, 2, 2, 3]));
    let options = ConvOptions::new().stride([2, 1]).padding([1, 0]);
    let apart =
        [0, 1].map(|group| x.i((.., 2 * group..2 * group + 2)).conv(kernel.i(3 * group..3 * group + 3), &options));
    let options = options.groups(2);
    let last = x.moveaxis(1, -1).conv(kernel.permute_dims([2, 3, 1, 0]), &options.clone().channels_last(true));
    let expected = Tensor::concat(&apart, 1);
    assert_all_close(
        "groups",
        &[x.conv(&kernel, &options), last.moveaxis(-1, 1)],
        &[expected.clone(), expected],
        1e-12,
    );
}

#[test]
fn transposed_convolution_is_the_gradient_of_convolution() {
    let (x, plain) = (random(0, &[2, 4, 6, 9]), ConvOptions::new().groups(2).stride([2, 3]));
    let cases = [
        (plain.clone().padding(1), [1, 0]),
        (plain.clone().dilation(2), [1, 0]),
        (plain.padding(Padding::Same), [0, 0]),
    ];
    for (options, extra) in cases {
        let kernel = random(1, &[6, 2, 3, 2]);
        let (y, pullback) = vjp(|x: &Tensor| x.conv(&kernel, &options), &x);
        let transposed = y.conv_transpose(&kernel, &options.output_padding(extra));
        assert_all_close("conv_transpose", &[transposed], &[pullback.call(&y)], 1e-12);
    }
}

#[test]
fn max_pooling_gives_the_first_greatest_value_its_index_and_the_gradient() {
    let (x, options) = (line(&[3., 3., 1., 2., 5.]), PoolOptions::new(2));
    assert_eq!(numbers(&x.max_pool(&options)), [3., 2.]);
    assert_eq!(numbers(&x.max_pool(&options.clone().ceil_mode(true))), [3., 2., 5.]);
    assert_eq!(numbers(&grad(|x| x.max_pool(&options).sum(..), &x)), [1., 0., 0., 1., 0.]);

    // Zeros tie with the padding of an unsigned type, which must not be what an index points to.
    let image = tensor(&[0., 0., 7., 0., 0., 0.], &[1, 1, 2, 3]).cast(DType::U8);
    let (values, indices) = image.max_pool_with_indices(&PoolOptions::new(2).padding(1));
    assert_eq!((numbers(&values), numbers(&indices)), (vec![0., 7., 0., 0.], vec![0., 2., 3., 4.]));
}

#[test]
fn average_pooling_counts_padding_if_asked_but_never_what_lies_past_it() {
    let mean = |options: PoolOptions| numbers(&line(&[6., 12., 18., 24.]).avg_pool(&options));
    let padded = || PoolOptions::new(3).stride(2).padding(1);
    assert_eq!(mean(padded()), [6., 18.]);
    assert_eq!(mean(padded().count_include_pad(false)), [9., 18.]);
    assert_eq!(mean(padded().ceil_mode(true)), [6., 18., 12.]);
    assert_eq!(mean(PoolOptions::new(2).stride(1).dilation(3)), [15.]);
    let ones = Tensor::ones([1, 4, 5, 3, 2], DType::F16) * 60000;
    let options = PoolOptions::new(3).stride(1).padding(Padding::Same).count_include_pad(false).channels_last(true);
    assert_all_close("avg_pool", &[ones.avg_pool(&options)], &[ones], 0.0);
}

#[test]
fn solving_inverts_multiplying_and_broadcasts_batches() {
    let (a, x, vector) = (random(0, &[3, 1, 5, 5]), random(1, &[2, 5, 4]), random(2, &[5]));
    let (single, lower) = (a.i((0, 0)), a.tril(0));
    let solved =
        [a.solve(a.matmul(&x)), single.solve(single.matmul(&vector)), a.solve_triangular(lower.matmul(&x), true)];
    let all = x.broadcast_to([3, 2, 5, 4]);
    assert_all_close("solve", &solved, &[all.clone(), vector, all], 1e-8);
    assert!(!numbers(&Tensor::ones([2, 2], DType::F32).solve(Tensor::from([1f32, 2.])))[1].is_finite());
}

#[test]
fn cholesky_has_a_symmetric_gradient() {
    let a = tensor(&[4., 2., 2., 10.], &[2, 2]);
    assert_eq!(numbers(&a.cholesky()), [2., 0., 1., 3.]);
    let log_determinant = |a: &Tensor| (a.cholesky() * Tensor::eye(2, DType::F64)).sum(0).log().sum(..) * 2;
    assert_all_close("inverse", &[grad(log_determinant, &a)], &[a.solve(Tensor::eye(2, DType::F64))], 1e-12);
}

#[test]
fn misuse_names_the_op_the_operands_and_the_line() {
    let (x, kernel, plain) = (random(0, &[2, 3, 8, 8]), random(0, &[4, 3, 3, 3]), ConvOptions::new);
    let conv = |options: ConvOptions| message(|| x.conv(&kernel, &options));
    let refusals = [
        (
            conv(plain().groups(2)),
            "conv: cannot convolve f64[2, 3, 8, 8] with f64[4, 3, 3, 3]: the input has 3 channels",
        ),
        (conv(plain().groups(0)), "0 groups"),
        (conv(plain().stride(0)), "the stride [0, 0] must be from 1"),
        (conv(plain().stride([1, 2, 3])), "one entry for each of 2 spatial axes"),
        (conv(plain().padding([1])), "one entry for each of 2 spatial axes"),
        (conv(plain().padding(usize::MAX)), "2^31 - 1"),
        (conv(plain().padding(1 << 30).stride(1 << 30)), "limit of 2^48"),
        (conv(plain().dilation(4)), "the window spans 9 of spatial axis 0, which has 8"),
        (conv(plain().output_padding(1)), "only for `conv_transpose`"),
        (message(|| x.conv(kernel.cast(DType::F32), &plain())), "`cast`"),
        (message(|| x.i(0).conv(&kernel, &plain())), "the same number of axes"),
        (message(|| x.conv_transpose(kernel.swapaxes(0, 1), &plain().padding(5))), "leaves nothing"),
        (
            message(|| x.i((0, 0)).max_pool(&PoolOptions::new(2))),
            "max_pool: cannot pool f64[8, 8]: there must be 1 to 3",
        ),
        (message(|| x.cast(DType::I32).avg_pool(&PoolOptions::new(2))), "avg_pool: needs a float"),
        (message(|| x.i((.., .., 0)).cholesky()), "cholesky: f64[2, 3, 8] is not a square matrix"),
        (message(|| x.solve(&kernel)), "solve: cannot solve f64[2, 3, 8, 8] for f64[4, 3, 3, 3], which needs 8 rows"),
        (message(|| x.solve_triangular(x.swapaxes(0, 1), true)), "do not broadcast"),
    ];
    for (text, expected) in refusals {
        assert!(text.contains(expected) && text.contains(file!()), "{text}");
    }
}
