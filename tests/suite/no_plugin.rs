//! Traced and lazy code on a system for which there is no plugin.

use tracewright::debug;
use tracewright::prelude::*;

use crate::support::{in_own_process, message};

#[trace]
fn step(w: &mut Tensor, x: &Tensor) -> Tensor {
    let (loss, gradient) = value_and_grad(|w| (x.matmul(w) - 1.0).square().mean(..), w);
    *w -= gradient * 0.1;
    loss
}

#[test]
fn everything_but_devices_runs_and_one_line_says_so() {
    let output = in_own_process(&[("TRACEWRIGHT_PLUGIN", "none"), ("HOME", ""), ("PATH", "")], || {
        let mut w = Tensor::zeros([2, 1], DType::F32);
        let losses = [(); 2].map(|()| step(&mut w, &Tensor::ones([3, 2], DType::F32)).item::<f32>().unwrap());
        assert!(losses[0] == 1.0 && (losses[1] - 0.36).abs() < 1e-6 && stats().traces == 1, "{losses:?}");
        assert_eq!(lazy(|| (Tensor::from([1, 2]) * 3).sum(..).item::<i32>()).unwrap(), 9);
        let squares = Dataset::range(4).map(|n| &n * &n).batch(4);
        assert_eq!(squares.iter().next().unwrap().unwrap().to_vec::<i64>().unwrap(), [0, 1, 4, 9]);

        // One plan cannot run a print, so this takes the way of a CPU that has no emitter.
        let pick = jit(|(x, at): (Tensor, Tensor)| {
            let doubled = while_loop(|x| x.sum(..).lt(20), |x| x * 2, x);
            debug::print("doubled", &doubled);
            doubled.i(&(at + doubled.i(0) - 8))
        });
        assert_eq!(pick.call((Tensor::from([1, 2]), Tensor::from(1))).item::<i32>().unwrap(), 16);
        assert!(message(|| pick.call((Tensor::from([1, 2]), Tensor::from(2)))).contains("out of range"));
        assert!(devices().unwrap_err().to_string().contains("need a plugin"));
        assert!(!std::fs::read_to_string("/proc/self/maps").unwrap_or_default().contains("pjrt"));
    });
    if let Some(output) = output {
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(said.matches("there is no XLA plugin").count() == 1 && said.contains("doubled"), "{said}");
    }
}
