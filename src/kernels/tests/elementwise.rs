//! Elementwise loops over any layout, and the accuracy of the `f32` functions.

use super::*;
use crate::kernels::{Kernel, kernel, map, math, retried};

#[test]
fn maps_pair_up_elements_of_any_two_layouts() {
    let subtract = kernel!(|a, b| float: a - b);
    for_seeds(300, |rng| {
        let (dtype, rank) = (pick(rng, &[DType::F16, DType::F32, DType::F64]), rng.usize(..5));
        let large = pick(rng, &[[3, 11, 1100], [200, 2, 130], [40, 300, 3]]);
        let shape = if rng.u8(..20) == 0 { large[..].into() } else { some_shape(rng, rank) };
        let [a, b] = [(); 2].map(|()| some_array(rng, dtype, &shape, |rng| rng.u8(..).into()));
        let expected: Vec<f64> = values(&a).iter().zip(values(&b)).map(|(a, b)| a - b).collect();
        assert_close(&run(dtype, &shape, |out| map(subtract(dtype).unwrap(), &[&a, &b], out)), &expected, 0.0);
    });
}

#[test]
fn single_precision_functions_are_within_a_few_units_of_double_precision() {
    macro_rules! both {
        ($($name:ident)*) => { [$((stringify!($name), math::$name as fn(f32) -> f32, math::$name as fn(f64) -> f64)),*] };
    }
    let rng = &mut Rng::with_seed(0);
    let mut inputs = vec![0.0, -0.0, 1.0, -1.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX, 88.7, -103.0];
    inputs
        .extend((0..3000).flat_map(|_| [f32::from_bits(rng.u32(..)), 2.0 * rng.f32() - 1.0, 24.0 * rng.f32() - 12.0]));
    for (name, single, double) in both!(exp expm1 log log1p tanh erf erfc logistic) {
        for &x in &inputs {
            let (actual, expected) = (single(x), double(x.into()) as f32);
            let units = actual.to_bits().abs_diff(expected.to_bits());
            assert!(
                units <= 6 || (actual.is_nan() && expected.is_nan()),
                "{name}({x:e}) is {actual:e}, not {expected:e}"
            );
        }
    }
}

#[test]
fn special_functions_have_their_known_values() {
    const EULER: f64 = 0.577_215_664_901_532_9;
    let actual = [math::exact::digamma(1.0), math::exact::digamma(-0.5)];
    let expected = [-EULER, 2.0 - EULER - 4f64.ln()];
    assert_close(&array(DType::F64, &[2], &actual), &expected, 1e-14);
    let x = [1e-9f64, 0.3, -0.9, 0.9998, 0.99985, 0.99999, 1.0 - 1e-15];
    let inverses = run(DType::F64, &[7], |out| {
        map(retried!(erf_inv(x))(DType::F64).unwrap(), &[&array(DType::F64, &[7], &x)], out)
    });
    for (x, inverse) in x.into_iter().zip(values(&inverses)) {
        assert!(
            (libm::erfc(inverse) / (1.0 - x) - 1.0).abs() < 1e-13 && (libm::erf(inverse) / x - 1.0).abs() < 1e-15,
            "{x}"
        );
    }
}

#[test]
fn single_precision_gelu_follows_double_precision() {
    use crate::kernels::math::{gelu, gelu_slope};
    for x in (-12_000..12_000).map(|step| step as f32 * 1e-3) {
        // In the negative tail a change of one ulp in `x` changes the result by many.
        let tolerance = f64::from(f32::EPSILON * (2.0 - 3.0 * x.min(0.0) - 0.15 * x.min(0.0).powi(3)));
        let (value, slope) = (gelu(f64::from(x)), gelu_slope(f64::from(x)));
        assert!((f64::from(gelu(x)) - value).abs() <= tolerance * value.abs() + 1e-36, "gelu({x})");
        let scale = slope.abs().max(if x > -2.0 { 1.0 } else { 0.0 });
        assert!((f64::from(gelu_slope(x)) - slope).abs() <= 2.0 * tolerance * scale + 1e-35, "slope at {x}");
    }
    let ends = [f32::NEG_INFINITY, -1e30, -0.0, 1e30, f32::INFINITY];
    assert_eq!(ends.map(|x| gelu(x).to_bits()), [-0.0, -0.0, -0.0, 1e30, f32::INFINITY].map(f32::to_bits));
    assert_eq!(ends.map(gelu_slope), [0.0, 0.0, 0.5, 1.0, 1.0]);
    assert!(gelu(f32::NAN).is_nan() && gelu_slope(f32::NAN).is_nan());
}

/// Special values, any bits, and numbers of everyday sizes.
fn awkward_numbers(rng: &mut Rng) -> Vec<f64> {
    let special = [0.0, 1.0, 2.0, 3.0, 0.5, 709.7, 745.0, 1e5, 1e-310, f64::MAX, f64::INFINITY, f64::NAN];
    let mut numbers: Vec<f64> = special.iter().flat_map(|&x| [x, -x]).collect();
    numbers.extend((0..300).map(|_| f64::from_bits(rng.u64(..))));
    numbers.extend((0..300).map(|_| f64::from(rng.u32(..70_000)) * std::f64::consts::FRAC_PI_2));
    numbers.extend((0..3000).map(|_| (2.0 * rng.f64() - 1.0) * pick(rng, &[1e-3, 1.0, 2.0, 8.0, 750.0, 2e5, 2e9])));
    numbers
}

/// Compares a kernel with `exact`, in units of the last place of `dtype`.
#[track_caller]
fn assert_within(units: u64, kernel: Option<Kernel>, dtype: DType, args: &[&[f64]], exact: impl Fn(&[f64]) -> f64) {
    let arrays: Vec<Array> = args.iter().map(|arg| array(dtype, &[arg.len()], arg)).collect();
    let result = run(dtype, arrays[0].shape(), |out| map(kernel.unwrap(), &arrays.iter().collect::<Vec<_>>(), out));
    let bits = |x: f64| if dtype == DType::F32 { (x as f32).to_bits().into() } else { x.to_bits() };
    for (at, actual) in values(&result).into_iter().enumerate() {
        let operands: Vec<f64> = arrays.iter().map(|array| array.get(at).to_f64()).collect();
        let expected = exact(&operands);
        let close = bits(actual).abs_diff(bits(expected)) <= units || (actual.is_nan() && expected.is_nan());
        assert!(close, "{dtype} {operands:?} gives {actual:e}, not {expected:e}");
    }
}

#[test]
fn double_precision_functions_are_within_a_few_units_of_libm() {
    let x = awkward_numbers(&mut Rng::with_seed(0));
    macro_rules! check {
        ($($name:ident)*) => {$(
            assert_within(3, kernel!(|x| float: math::$name(x))(DType::F64), DType::F64, &[&x], |x| libm::$name(x[0]));
        )*};
    }
    check!(exp expm1 log log1p tanh erf);
    assert_within(4, kernel!(|x| float: math::erfc(x))(DType::F64), DType::F64, &[&x], |x| libm::erfc(x[0]));
}

#[test]
fn functions_that_give_up_on_rare_arguments_are_accurate_for_all() {
    let x = awkward_numbers(&mut Rng::with_seed(1));
    let mut others = x.clone();
    Rng::with_seed(2).shuffle(&mut others[24..]);
    others.rotate_left(1);
    for dtype in [DType::F32, DType::F64] {
        macro_rules! check {
            ($($name:ident $units:literal)*) => {$(
                assert_within($units, retried!($name(x))(dtype), dtype, &[&x], |x| math::exact::$name(x[0]));
            )*};
        }
        check!(tan 3 asin 3 acos 3 atan 2 sinh 3 cosh 2 asinh 3 acosh 3 atanh 3);
        let positive = Vec::from_iter(x.iter().map(|x| x.abs()));
        assert_within(4, retried!(lgamma(x))(dtype), dtype, &[&positive], |x| libm::lgamma(x[0]));
        assert_within(2, retried!(atan2(a, b))(dtype), dtype, &[&x, &others], |x| libm::atan2(x[0], x[1]));
        assert_within(0, retried!(fmod(a, b))(dtype), dtype, &[&x, &others], |x| x[0] % x[1]);
    }
    let inside = Vec::from_iter((-999..1000).map(|step| f64::from(step) / 1000.0));
    assert_within(4, retried!(erf_inv(x))(DType::F32), DType::F32, &[&inside], |x| math::quick::erf_inv(x[0]));
}

#[test]
fn a_power_that_is_a_float_is_exact() {
    for (dtype, bits) in [(DType::F32, 24), (DType::F64, 53)] {
        let pairs = (2..200u64).flat_map(|base| (0..60).map(move |exponent| (base, exponent)));
        let exact =
            pairs.filter(|&(base, exponent)| base.checked_pow(exponent).is_some_and(|power| power >> bits == 0));
        let (bases, exponents): (Vec<f64>, Vec<f64>) =
            exact.map(|(base, exponent)| (base as f64, f64::from(exponent))).unzip();
        assert_within(0, retried!(pow(a, b))(dtype), dtype, &[&bases, &exponents], |x| x[0].powi(x[1] as i32));
        let squares = Vec::from_iter(bases.iter().map(|base| base * base));
        assert_within(0, retried!(pow(a, b))(dtype), dtype, &[&squares, &vec![0.5; bases.len()]], |x| x[0].sqrt());
    }
}

#[test]
fn sines_and_powers_are_accurate_for_every_argument() {
    let x = awkward_numbers(&mut Rng::with_seed(0));
    let pairs = (0..24 * 24).map(|pair| (x[pair / 24], x[pair % 24]));
    let pairs =
        pairs.chain(x.windows(2).flat_map(|pair| [(pair[0].abs(), pair[1] % 9.0), (pair[0], pair[1].round() % 9.0)]));
    let (bases, exponents): (Vec<f64>, Vec<f64>) = pairs.unzip();
    for dtype in [DType::F32, DType::F64] {
        assert_within(2, retried!(sin(x))(dtype), dtype, &[&x], |x| libm::sin(x[0]));
        assert_within(2, retried!(cos(x))(dtype), dtype, &[&x], |x| libm::cos(x[0]));
        assert_within(1, retried!(pow(a, b))(dtype), dtype, &[&bases, &exponents], |x| libm::pow(x[0], x[1]));
    }
}
