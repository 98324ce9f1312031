//! A call that fails leaves its `&mut` arguments as they were.

use tracewright::debug::{assert, host_call};
use tracewright::nn::{self, KvCache};
use tracewright::prelude::*;
use tracewright::{ErrorKind, Result};

use crate::compare::numbers;

type Step = fn(&mut Tensor, &Tensor) -> Result<()>;

/// Takes good steps around bad ones, by when the weights are in memory that a call overwrites.
#[track_caller]
fn assert_survives(step: Step, mut weights: Tensor, good: &Tensor, bad: &Tensor, kind: ErrorKind) {
    for _ in 0..2 {
        let start = numbers(&weights);
        (0..2).for_each(|_| step(&mut weights, good).unwrap());
        let before = numbers(&weights);
        assert_ne!(before, start);
        assert_eq!(step(&mut weights, bad).unwrap_err().kind(), kind);
        assert_eq!(numbers(&weights), before);
    }
}

fn weights() -> Tensor {
    Tensor::ones([64, 64], DType::F32)
}

#[test]
fn weights_survive_a_bad_label() {
    #[trace]
    fn step(w: &mut Tensor, labels: &Tensor) -> Result<()> {
        *w = &*w - grad(|w: &Tensor| nn::cross_entropy(&w.i(labels / 2), labels).sum(..), w);
        Ok(())
    }
    let (good, bad) = (Tensor::from([1, 2]), Tensor::from([1, 64]));
    assert_survives(step, weights(), &good, &bad, ErrorKind::Misuse);
    assert_survives(|w, labels| lazy(|| step(w, labels)), weights(), &good, &bad, ErrorKind::Misuse);
    let plain_and_lazy: Step = |w, labels| {
        catch(|| lazy(|| *w = &*w - grad(|w: &Tensor| w.i(labels.cast(DType::U8) + 1).sum(..), w))).and(barrier())
    };
    assert_survives(plain_and_lazy, weights(), &good, &bad, ErrorKind::Misuse);
    let device = devices().unwrap()[1];
    assert_survives(
        step,
        weights().to_device(device),
        &good.to_device(device),
        &bad.to_device(device),
        ErrorKind::Misuse,
    );
}

#[test]
fn weights_survive_an_assertion_on_what_the_step_computes() {
    #[trace]
    fn step(w: &mut Tensor, x: &Tensor) -> Result<()> {
        *w = &*w + x;
        assert(&w.matmul(&w).isfinite(), "the weights are finite");
        Ok(())
    }
    for weights in [weights(), weights().to_device(devices().unwrap()[1])] {
        assert_survives(step, weights, &Tensor::from(1f32), &Tensor::from(1e30f32), ErrorKind::Execution);
    }
}

#[test]
fn weights_survive_a_host_call_that_panics() {
    #[trace]
    fn step(w: &mut Tensor, x: &Tensor) -> Result<()> {
        *w = &*w + x;
        host_call(|least: Tensor| assert!(least.item::<f32>().unwrap() > 0.), &w.min(..), &());
        Ok(())
    }
    assert_survives(step, weights(), &Tensor::from(1f32), &Tensor::from(-99f32), ErrorKind::Execution);
}

#[test]
fn weights_survive_running_out_of_memory() {
    #[trace]
    fn in_working_memory(w: &mut Tensor, x: &Tensor) -> Result<()> {
        let pairs = x.matmul(x.transpose());
        *w = &*w + pairs.matmul(&pairs).sum(..);
        Ok(())
    }
    #[trace]
    fn in_a_kernel(w: &mut Tensor, x: &Tensor) -> Result<()> {
        *w = &*w + x.broadcast_to([x.dim(0), x.dim(0)]).argmax(0).sum(..).cast(DType::F32) + 1.0;
        Ok(())
    }
    #[trace]
    fn in_xla(w: &mut Tensor, x: &Tensor) -> Result<()> {
        let pairs = while_loop(|pairs| pairs.sum(..).lt(1e3), |pairs: Tensor| pairs * 2.0, x + x.transpose());
        *w = &*w + pairs.sum(..);
        Ok(())
    }
    let batch = |size: usize| Tensor::ones([size, 1], DType::F32);
    for step in [in_working_memory as Step, in_a_kernel, in_xla, |w, x| lazy(|| in_working_memory(w, x))] {
        assert_survives(step, weights(), &batch(40), &batch(1 << 22), ErrorKind::OutOfMemory);
    }
}

#[test]
fn a_full_cache_is_an_error_and_stays_usable() {
    #[trace]
    fn traced(cache: &mut KvCache, x: &Tensor) -> Result<Tensor> {
        Ok(cache.attend(x, x, x, None))
    }
    let eager = |cache: &mut KvCache, x: &Tensor| catch(|| cache.attend(x, x, x, None));
    for attend in [traced, eager] {
        let (mut cache, tokens) = (KvCache::new([1, 5, 4], DType::F32), Tensor::ones([1, 2, 4], DType::F32));
        (0..2).for_each(|_| drop(attend(&mut cache, &tokens).unwrap()));
        let text = attend(&mut cache, &tokens).unwrap_err().to_string();
        assert!(text.contains("holds 4 positions, so 2 more would exceed its capacity of 5"), "{text}");
        assert!(text.contains(file!()), "{text}");
        assert!(numbers(&attend(&mut cache, &tokens.i((.., ..1))).unwrap()).iter().all(|y| (y - 1.).abs() < 1e-6));
    }
}
