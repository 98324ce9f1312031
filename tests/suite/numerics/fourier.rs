//! Fourier transforms.

use std::f64::consts::TAU;

use tracewright::prelude::*;

use super::{assert_as_recorded, assert_near, eager_and_traced, random, recorded, recorded_complex};
use crate::compare::plain_and_optimised;
use crate::support::message;

#[test]
fn transforms_give_what_numpy_gives() {
    let all = |z: &[Tensor]| {
        let (z, x) = (&z[0], z[0].real());
        let window = x.i((0, ..4));
        let rearranged = [x.fftshift(..), x.ifftshift(..), x.stft(&window, 2)];
        [&[z.fft(-1), z.ifft(0), z.fft(..), x.rfft(..), z.irfft(4, -1), z.irfft(15, [0, 1])][..], &rearranged].concat()
    };
    let names = "fft ifft.first fftn rfftn irfft.cut irfftn.padded fftshift ifftshift stft";
    let signal = recorded_complex("signal").reshape([3, 7]);
    plain_and_optimised(|| {
        assert_as_recorded(all, vec![signal.clone()], "", names, 1e-14);
        assert_as_recorded(all, vec![signal.cast(DType::C64)], "", names, 3e-6);
    });
    for (name, frequencies) in [("fftfreq", Tensor::fftfreq as fn(_, _, _) -> _), ("rfftfreq", Tensor::rfftfreq)] {
        assert_near(
            name,
            &Tensor::concat([1, 4, 5].map(|n| frequencies(n, 0.1, DType::F64)), 0),
            &recorded(name),
            1e-15,
        );
    }
}

#[test]
fn any_length_matches_the_definition_and_comes_back() {
    for len in [1, 2, 3, 16, 45, 97, 250, 257] {
        let x = random(0, &[40, len], DType::F64);
        let steps = Tensor::arange(len, DType::I64);
        let matrix = Tensor::complex(0, (steps.outer(&steps) % len).cast(DType::F64) * (-TAU / len as f64)).exp();
        let expected = x.cast(DType::C128).matmul(matrix);
        let all = |x: &Tensor| {
            vec![x.fft(1), x.rfft(1), x.fft(1).ifft(1).real(), x.transpose().rfft(0).irfft(x.dim(1), 0).transpose()]
        };
        for found in eager_and_traced(all, &x) {
            for (found, expected) in found.iter().zip([&expected, &expected.i((.., ..len / 2 + 1)), &x, &x]) {
                assert_near(&format!("length {len}"), found, expected, 1e-12);
            }
        }
    }
}

#[test]
fn bad_arguments_are_refused() {
    let x = Tensor::ones([0, 4], DType::F32);
    assert_eq!(x.rfft(1).shape(), [0, 3]);
    assert!(message(|| x.fft(0)).contains("nothing to transform"));
    assert!(message(|| x.cast(DType::I32).fft(1)).contains("fft: needs a float tensor"));
    assert!(message(|| x.irfft(0, 1)).contains("cannot give 0 entries"));
    assert!(message(|| x.irfft(usize::MAX, 1)).contains("limit"));
    assert!(message(|| x.stft(&Tensor::ones([5], DType::F32), 1)).contains("is not a window"));
    assert!(message(|| x.stft(&Tensor::ones([2], DType::F32), 0)).contains("0 entries apart"));
    assert!(message(|| Tensor::fftfreq(0, 1.0, DType::F32)).contains("no frequencies"));
}
