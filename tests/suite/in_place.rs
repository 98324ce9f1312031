//! Donated arguments that the native kernels overwrite.

use tracewright::prelude::*;

use crate::compare::assert_all_close;

type State = [Tensor; 3];

/// Each gives the next state, with reads of the old one that a careless update in place would spoil.
const UPDATES: [fn(&State) -> State; 8] = [
    |[a, b, c]| [a * 0.5 + b, b * 0.5 - a, c.tanh() + a * b],
    |[a, b, c]| [b + 0.5, a - 0.5, c.clone()],
    |[a, b, c]| [a.transpose() * 0.5 + a, b - b.flip(0), c - c.i(0)],
    |[a, b, c]| [a.matmul(b) * 0.1 + a, b - a.transpose().matmul(c) * 0.01, c.matmul(b) * 0.1],
    |[a, b, c]| [a.softmax(-1) + a, b - b.mean(keep(0)), c / c.square().sum(keep(-1)).sqrt()],
    |[a, b, c]| [a.transpose(), (b + 1.0).transpose(), (a * c).cumsum(0) * 0.1],
    |[a, b, c]| [a * 0.9, b + (a * 0.9).matmul(a) * 0.01, c + a.sum(..) * 0.001],
    |state| {
        let gradients = grad(|[a, b, c]| c.matmul(a).tanh().matmul(b).square().mean(..), state);
        state.zip_map(&gradients, |p, g| p - g * 0.1)
    },
];

#[test]
fn updates_in_place_give_the_eager_results() {
    for (number, update) in UPDATES.into_iter().enumerate() {
        let start = || -> State { std::array::from_fn(|k| Key::new(k as u64).normal([72, 72], DType::F32) * 0.5) };
        let (step, mut traced, mut eager) = (jit(move |state: State| update(&state)), start(), start());
        for round in 0..4 {
            // A clone must survive the call, whether or not others are donated.
            let kept = (round == 2).then(|| (traced[0].clone(), eager[0].clone()));
            (traced, eager) = (step.call(traced), update(&eager));
            assert_all_close(&format!("update {number}, round {round}"), &traced, &eager, 1e-3);
            kept.into_iter().for_each(|(traced, eager)| assert_all_close("the clone", &[traced], &[eager], 1e-3));
        }
        assert_eq!(step.stats().native_executions, 4);
        // `scripts/valgrind.sh` relies on this test to reach such writes.
        let program = step.lower(&traced).unwrap().optimized_ir().unwrap();
        let overwrites = program.split("in_place: ").skip(1).any(|count| !count.starts_with('0'));
        assert!(overwrites, "update {number} overwrites no argument:\n{program}");
    }
}

#[test]
fn large_results_keep_their_recycled_memory_for_as_long_as_they_live() {
    let (shifted, x) =
        (jit(|(x, by): (Tensor, Tensor)| (&x + &by, (x - by).sort(0))), Tensor::zeros([1 << 15], DType::F32));
    let mut kept = Vec::new();
    for by in 0..12u8 {
        let results = shifted.call((x.clone(), Tensor::from(f32::from(by))));
        // This takes any block that was freed too early.
        drop(Tensor::full([1 << 15], 99, DType::F32));
        kept.extend((by % 2 == 1).then_some((by, shifted.call((results.0, Tensor::from(0f32))).0, results.1)));
    }
    for (by, up, down) in kept {
        assert!((up.eq(by) & (-down).eq(by)).all(..).item::<bool>().unwrap(), "{by}");
    }
}
