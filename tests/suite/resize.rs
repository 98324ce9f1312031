//! Resampling.

use tracewright::ResizeMode::*;
use tracewright::prelude::*;

use crate::modes::{assert_in_every_mode, vector};
use crate::pytorch::{assert_as_recorded, assert_near, assert_refused, recorded};

const MODES: [(ResizeMode, &str, &str); 6] = [
    (Nearest, "resize.nearest.y", "resize.nearest.gradient"),
    (NearestExact, "resize.nearest-exact.y", "resize.nearest-exact.gradient"),
    (Linear, "resize.bilinear.y", "resize.bilinear.gradient"),
    (Cubic, "resize.bicubic.y", "resize.bicubic.gradient"),
    (LinearAntialiased, "resize.bilinear-antialias.y", "resize.bilinear-antialias.gradient"),
    (CubicAntialiased, "resize.bicubic-antialias.y", "resize.bicubic-antialias.gradient"),
];

#[test]
fn values_and_gradients_agree_with_pytorch() {
    assert_as_recorded(|values| {
        let x = &values["resize.x"];
        let case = |(mode, value, gradient)| {
            let slope = grad(|x| (x.resize([6, 12], [-2, -1], mode) * &values["resize.cotangent"]).sum(..), x);
            [(value, x.resize([6, 12], [2, 3], mode)), (gradient, slope)]
        };
        MODES.into_iter().flat_map(case).collect()
    });
}

#[test]
fn any_axes_and_float_dtypes_give_the_same_image() {
    let channels_last = recorded("resize.x").permute_dims([0, 2, 3, 1]);
    for (mode, name, _) in MODES {
        for (dtype, tolerance) in [(DType::F64, 1e-5), (DType::F16, 2e-3), (DType::BF16, 2e-2)] {
            let resized = vmap(|image| image.resize([12, 6], [1, 0], mode), &channels_last.cast(dtype));
            assert_eq!(resized.dtype(), dtype);
            assert_near(name, &resized.permute_dims([0, 3, 1, 2]), &recorded(name), tolerance);
        }
    }
}

#[test]
fn integers_are_rounded_and_clipped() {
    let resized = || {
        vec![
            Tensor::from([0u8, 7]).resize([4], 0, Linear),
            Tensor::from([0u8, 0, 255, 255]).resize([8], 0, Cubic),
            Tensor::from([1i32 << 30, (1 << 30) + 4]).resize([4], 0, Linear) - (1 << 30),
            Tensor::from([true, false]).resize([3], 0, Nearest),
        ]
    };
    let step = [0.0, 0.0, 0.0, 58.0, 197.0, 255.0, 255.0, 255.0];
    assert_in_every_mode(resized, &[&[0.0, 2.0, 5.0, 7.0], &step, &[0.0, 1.0, 3.0, 4.0], &[1.0, 1.0, 0.0]]);
}

#[test]
fn nan_and_infinity_reach_only_where_they_have_weight() {
    let resized = || {
        let holed = vector([0.0, 0.0, f32::NAN, 0.0, 0.0, 0.0]);
        vec![
            vector([f32::INFINITY, 3.0, 6.0]).resize([9], 0, Linear).minimum(99.0).round(),
            holed.resize([2], 0, Cubic).isnan(),
            holed.resize([3], 0, LinearAntialiased).isnan(),
        ]
    };
    let line = [99.0, 99.0, 99.0, 99.0, 3.0, 4.0, 5.0, 6.0, 6.0];
    assert_in_every_mode(resized, &[&line, &[0.0, 0.0], &[1.0, 1.0, 0.0]]);
}

#[test]
fn a_constant_stays_constant_between_any_sizes() {
    for (mode, name, _) in MODES {
        for (old, new) in (1..12).flat_map(|old| (0..12).map(move |new| (old, new))).chain([(100_000, 50_001)]) {
            let resized = Tensor::ones([old], DType::F64).resize([new], 0, mode);
            assert_near(&format!("{name}, {old} to {new}"), &resized, &Tensor::ones([new], DType::F64), 1e-12);
        }
    }
}

#[test]
fn misuse_is_refused() {
    let x = Tensor::zeros([2, 3], DType::F32);
    assert_refused(|| x.resize([4], .., Linear), "resize: the sizes [4] do not suit axes [0, 1] of f32[2, 3]");
    assert_refused(|| x.resize([4], 2, Linear), "resize: axis 2 is out of range");
    assert_refused(|| x.resize([4, 4], [1, -1], Linear), "repeats axis 1");
    assert_refused(|| x.i(..0).resize([4], 0, Nearest), "axis 0 of f32[0, 3] has no entry");
    assert_refused(|| x.gt(0).resize([4], 0, Cubic), "resize: needs an integer or float tensor");
    assert_refused(|| x.resize([usize::MAX], 0, Linear), "resize: ");
}
