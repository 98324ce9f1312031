//! Long scans of small steps, which are split by rows among threads wherever the rows never meet.

use fastrand::Rng;
use tracewright::prelude::*;

use crate::compare::assert_all_close;

/// From the carry, an entry of the sequence, a square matrix and the step's number, to a tensor like the carry.
type Op = fn(&Tensor, &Tensor, &Tensor, &Tensor) -> Tensor;

const APART: [Op; 16] = [
    |h, x, _, _| h + x,
    |h, _, w, _| h.matmul(w),
    |h, _, w, _| h * w.i(0),
    |h, _, _, t| h + t.cast(DType::F64).cos(),
    |h, _, _, _| h.softmax(-1) * 8.0,
    |h, _, _, _| h - h.mean(keep(1)),
    |h, _, _, _| h.roll(3, 1),
    |h, _, _, _| h.flip(1),
    |h, _, _, _| h.i((.., 1..)).pad([(0, 0), (1, 0)], 0.5),
    |h, _, _, _| h.reshape((-1, 4)).flip(1).reshape(h.shape()),
    |h, _, _, _| h.reshape((h.dim(0), 4, -1)).swapaxes(1, 2).reshape(h.shape()),
    |h, _, _, _| h + Tensor::arange(h.dim(0), DType::F64).expand_dims(1) / 8.0,
    |h, _, _, t| h * h.dynamic_slice(t % 4, 1, 1),
    |h, x, _, _| h.take_along_axis(&x.gt(0).cast(DType::I32), 1) + h,
    |h, x, w, _| h + w.take(x.i((.., 0)).gt(0).cast(DType::I32), 0),
    |h, x, _, _| h.reshape((h.dim(0), -1, 4)).matmul(x.i((.., ..16)).reshape((-1, 4, 4))).reshape(h.shape()),
];

const MEETING: [Op; 8] = [
    |h, _, _, _| h.roll(1, 0),
    |h, _, _, _| h.flip(0),
    |h, _, _, _| h - h.mean(keep(0)),
    |h, _, _, _| h + h.i(0),
    |h, _, _, _| h.transpose().reshape(h.shape()),
    |h, x, _, _| h.matmul(x.transpose().matmul(h)) * 0.05,
    |h, _, _, t| h * h.dynamic_slice(t % 4, 1, 0),
    |h, _, _, _| h.i(1..).pad([(1, 0), (0, 0)], 0.5),
];

#[test]
fn scans_give_the_eager_results_whether_or_not_they_are_split() {
    let mut split = 0;
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let rows = rng.choice([8, 12, 15, 16, 40]).unwrap();
        let mut ops = vec![APART[seed as usize % APART.len()], rng.choice(APART).unwrap(), APART[1]];
        ops.extend((seed >= 32).then(|| MEETING[seed as usize % MEETING.len()]));
        rng.shuffle(&mut ops);
        let run = move |[h, xs, w]: [Tensor; 3]| {
            let step = |(h, t): (Tensor, Tensor), x: &Tensor| {
                let h = ops.iter().fold(h, |h, op| op(&h, x, &w, &t)).sin() * 0.25;
                ((h.clone(), &t + 1), (h.sum(1), t))
            };
            scan(step, (h, Tensor::from(0)), &xs).tensors()
        };
        let draw = |number: u64, shape: &[usize]| Key::new(seed * 3 + number).normal(shape, DType::F64) * 0.2;
        let args = [draw(0, &[rows, 64]), draw(1, &[48, rows, 64]), draw(2, &[64, 64]) * 0.5];
        let expected = run(args.clone());
        let compiled = jit(run);
        assert_all_close(&format!("seed {seed}"), &compiled.call(args.clone()), &expected, 1e-9);
        let scans = compiled.lower(&args).unwrap().nests().unwrap().matches("= scan(").count();
        assert!(seed < 32 || scans <= 1, "seed {seed} was split");
        split += usize::from(scans == 2);
    }
    assert!(split >= 20 || !cfg!(target_arch = "x86_64"), "only {split} were split");
}
