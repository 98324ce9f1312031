//! Complex numbers.

use tracewright::optim::{Adam, Sgd, clip_by_global_norm};
use tracewright::prelude::*;

use super::{assert_as_recorded, assert_near, eager_and_traced, random, recorded_complex};
use crate::compare::{assert_all_close, numbers};
use crate::support::message;

fn number(real: f64, imag: f64) -> Tensor {
    Tensor::from(Complex::new(real, imag))
}

#[test]
fn functions_give_what_numpy_gives_on_both_sides_of_their_cuts() {
    let all = |z: &[Tensor]| {
        let z = &z[0];
        let exponential = [z.exp(), z.expm1(), z.log(), z.log1p(), z.sqrt()];
        let circular = [z.sin(), z.cos(), z.tan(), z.asin(), z.acos(), z.atan()];
        let hyperbolic = [z.sinh(), z.cosh(), z.tanh(), z.asinh(), z.acosh(), z.atanh()];
        let others = [z.pow(Complex::new(0.7, -0.2)), z / z.flip(0), z.abs(), z.angle(), z.prod(0), z.var(0)];
        [&exponential[..], &circular, &hyperbolic, &others].concat()
    };
    let names = "exp expm1 log log1p sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh pow div abs angle prod var";
    assert_as_recorded(all, vec![recorded_complex("z")], "z.", names, 1e-14);
    assert_as_recorded(all, vec![recorded_complex("z").cast(DType::C64)], "z.", names, 5e-6);
}

#[test]
fn nothing_overflows_or_cancels_on_the_way() {
    let ratios =
        |z: &Tensor| vec![z / z.conj(), (z.abs() / z.real()).cast(z.dtype()), z.sqrt().square() / z, z.log().exp() / z];
    let z = Tensor::complex(Tensor::from([3e300, 3e-300]), Tensor::from([4e300, 4e-300]));
    for found in eager_and_traced(ratios, &z) {
        for (found, expected) in found.iter().zip([(-0.28, 0.96), (5.0 / 3.0, 0.0), (1.0, 0.0), (1.0, 0.0)]) {
            assert_near("a ratio", found, &number(expected.0, expected.1), 1e-12);
        }
    }
    let tiny = number(1e-20, 2e-20);
    for found in [tiny.expm1(), tiny.log1p(), tiny.asin(), tiny.atanh(), tiny.tanh()] {
        assert_near("near zero", &(found / &tiny), &number(1.0, 0.0), 1e-15);
    }
    assert_eq!(numbers(&number(800.0, 0.0).exp()), [f64::INFINITY, 0.0]);
    assert_eq!(numbers(&number(800.0, 1.0).tanh()), [1.0, 0.0]);
    assert_eq!(numbers(&number(0.0, 0.0).pow(Tensor::from([0.0, 2.5]).cast(DType::C128))), [1.0, 0.0, 0.0, 0.0]);
    assert_eq!(numbers(&(number(1.0, -1.0) / 0)), [f64::INFINITY, f64::NEG_INFINITY]);
}

#[test]
fn large_and_strided_tensors_give_the_same() {
    let z = random(0, &[70, 90], DType::C64);
    let all = |z: &Tensor| {
        vec![z.transpose().sqrt(), z.i((.., Step(.., 2))) / z.i((0, 0)), z.flip(1).isfinite(), z.matmul(z.adjoint())]
    };
    let [eager, traced] = eager_and_traced(all, &z);
    assert_all_close("modes", &traced, &eager, 1e-4);
    assert_near("a root", &eager[0].square(), &z.transpose(), 1e-6);
}

#[test]
fn gradients_follow_jax() {
    let z = number(3.0, 4.0);
    assert_eq!(numbers(&grad(|z| (z * z.conj()).real(), &z)), [6.0, -8.0]);
    assert_eq!(numbers(&grad(|z| z.square().real(), &z)), [6.0, 8.0]);
    assert_eq!(numbers(&grad(Tensor::imag, &z)), [0.0, -1.0]);
    assert_eq!(numbers(&grad(Tensor::abs, &z.zeros_like())), [0.0, 0.0]);
    assert_eq!(numbers(&jvp(Tensor::square, &z, &number(0.0, 1.0)).1), [-8.0, 6.0]);
    assert_eq!(numbers(&jacobian(|z| z.square().real().tile([2]), &z)), [6.0, 8.0, 6.0, 8.0]);
    assert_eq!(
        numbers(&jacobian(|x| Tensor::complex(x.i(0), x.i(1) * 2), &Tensor::from([1.0, 1.0]))),
        [1.0, 0.0, 0.0, 2.0]
    );
    assert!(message(|| grad(Tensor::square, &z)).contains("must give one float"));
    assert!(message(|| jacobian(Tensor::square, &z)).contains("holomorphic"));
    let guarded = |z: &Tensor| vmap(|z| cond(&z.ne(0), || z.sqrt(), || z.clone()), z).real().sum(..);
    assert_eq!(numbers(&grad(guarded, &Tensor::from([0.0, 4.0]).cast(DType::C128))), [1.0, 0.0, 0.25, 0.0]);
}

#[test]
fn optimizers_descend() {
    let goal = number(1.0, -2.0);
    let slope = |z: &Tensor| clip_by_global_norm(&grad(|z| (z - &goal).abs().square(), z), 1.0);
    let [mut by_adam, mut by_sgd] = [(); 2].map(|()| goal.zeros_like());
    let mut adam = Adam::new(&by_adam);
    let mut sgd = Sgd::new(&by_sgd, 0.5);
    for _ in 0..150 {
        let slopes = [slope(&by_adam), slope(&by_sgd)];
        adam.step(&mut by_adam, &slopes[0], 0.1);
        sgd.step(&mut by_sgd, &slopes[1], 0.1);
    }
    assert_near("Adam", &by_adam, &goal, 1e-2);
    assert_near("Sgd", &by_sgd, &goal, 1e-9);
}

#[test]
fn a_compiled_loop_keeps_the_parts_apart() {
    let orbit = |c: Tensor| fori_loop(0..5, |_, z: Tensor| z.square() + &c, c.clone()).abs().lt(2);
    let c = random(1, &[2000], DType::C64);
    let traced = jit(orbit);
    assert_eq!(traced.call(c.clone()).to_vec::<bool>().unwrap(), orbit(c.clone()).to_vec::<bool>().unwrap());
    assert!(!traced.lower(&c).unwrap().stablehlo().contains("stablehlo.complex"));
}

#[test]
fn they_print() {
    let z = Tensor::from([Complex::new(1.5f32, -2.0), Complex::new(-10.0, 0.25)]);
    assert_eq!(format!("{z} {:.1} {}", z, z.i(0)), "[  1.5-2.i   -10. +0.25i] [  1.5-2.0i -10.0+0.2i] 1.5-2.0i");
}

#[cfg(all(feature = "npy", feature = "safetensors"))]
#[test]
fn they_are_saved_and_read() {
    use tracewright::{data, io};
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("z");
    let wide = random(2, &[2, 3], DType::C128);
    let narrow = wide.cast(DType::C64);
    for z in [&wide, &narrow] {
        data::write_npy(&path, z).unwrap();
        assert_all_close(".npy", &[data::read_npy(&path).unwrap()], std::slice::from_ref(z), 0.0);
    }
    io::save(&path, &narrow).unwrap();
    assert!(io::save(&path, &wide).unwrap_err().to_string().contains("safetensors cannot hold"));
    assert_all_close("safetensors", &[io::load_like(&path, &narrow).unwrap()], &[narrow], 0.0);
}

#[test]
fn what_needs_real_numbers_says_so() {
    let z = random(3, &[1, 4, 2], DType::C64);
    let misuses: [fn(&Tensor) -> Tensor; 16] = [
        |z| z.cast(DType::F32),
        |z| z.lt(0),
        |z| z.maximum(z),
        |z| z.clip(0, 1),
        |z| z.max(..),
        |z| z.argmin(0),
        |z| z.cummax(0),
        |z| z.sort(0),
        |z| z.floor(),
        |z| z.relu(),
        |z| z.softmax(0),
        |z| z.logsumexp(0),
        |z| z.median(0),
        |z| z % 2,
        |z| !z,
        |z| z.rfft(0),
    ];
    for misuse in misuses {
        let error = message(|| misuse(&z));
        assert!(error.contains("c64[1, 4, 2]") && error.contains("`real`"), "{error}");
    }
    assert!(message(|| z.real() * Complex::<f64>::I).contains("0.0+1.0i does not fit f32"));
    assert!(message(|| z.real() * &z).contains("cast(DType::C64)"));
    assert!(message(|| z.bitcast(DType::F64)).contains("bitcast"));
}
