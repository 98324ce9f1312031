//! Derivatives of random programs with control flow, against the same programs written with Rust's `if` and `for`.
//!
//! The programs are full of roots of zero and of negative numbers, so each must also be NaN or infinite just where its
//! plain twin is.

use fastrand::Rng;
use tracewright::prelude::*;

use crate::compare::numbers;

/// Each step appends its results to the values so far, which operands and `results` index.
#[derive(Clone, Debug)]
struct Block {
    steps: Vec<Step>,
    results: Vec<usize>,
}

#[derive(Clone, Debug)]
enum Step {
    Constant(f64),
    Root(usize),
    CustomRoot(usize),
    Sine(usize),
    Sum(usize, usize),
    Product(usize, usize),
    MatrixProduct(usize, usize),
    Branch { tested: usize, above: f64, yes: Block, no: Block },
    Loop { carries: [usize; 2], first_entry: usize, length: u8, body: Block },
    SumOverBatch { entries: [usize; 2], body: Block },
    Checkpoint(Block),
}

/// Most often a recent value, so that chains are long.
fn operand(rng: &mut Rng, known: usize) -> usize {
    if rng.bool() { rng.usize(known.saturating_sub(3)..known) } else { rng.usize(..known) }
}

impl Block {
    fn random(rng: &mut Rng, mut known: usize, depth: u32, results: usize) -> Self {
        let mut steps = Vec::new();
        for _ in 0..rng.usize(1..5) {
            let [a, b, c] = [(); 3].map(|()| operand(rng, known));
            let (kind, choice) = (rng.u8(..if depth == 0 { 8 } else { 15 }), rng.u8(..3));
            let mut block = |inputs: usize, results| Self::random(rng, known + inputs, depth - 1, results);
            let (step, made) = match kind {
                0 => (Step::Constant(choice.into()), 1),
                1 | 2 => (Step::Root(a), 1),
                3 => (Step::CustomRoot(a), 1),
                4 => (Step::Sine(a), 1),
                5 => (Step::Sum(a, b), 1),
                6 => (Step::Product(a, b), 1),
                7 => (Step::MatrixProduct(a, b), 1),
                8..=10 => {
                    let above = [0.001, 0.77, -0.51][usize::from(choice)];
                    (Step::Branch { tested: a, above, yes: block(0, 2), no: block(0, 2) }, 2)
                }
                11 | 12 => (Step::Loop { carries: [a, b], first_entry: c, length: choice + 1, body: block(3, 3) }, 3),
                13 => (Step::SumOverBatch { entries: [a, b], body: block(1, 1) }, 1),
                _ => (Step::Checkpoint(block(0, 2)), 2),
            };
            steps.push(step);
            known += made;
        }
        Self { steps, results: (0..results).map(|_| operand(rng, known)).collect() }
    }

    fn run(&self, outer: &[Tensor], inputs: &[Tensor], plain: bool) -> Vec<Tensor> {
        let mut values = [outer, inputs].concat();
        for step in &self.steps {
            values.extend(step.run(&values, plain));
        }
        self.results.iter().map(|&result| values[result].clone()).collect()
    }
}

impl Step {
    fn run(&self, values: &[Tensor], plain: bool) -> Vec<Tensor> {
        let run = |block: &Block, inputs: &[Tensor]| block.run(values, inputs, plain);
        match self {
            &Self::Constant(value) => vec![Tensor::from(value)],
            &Self::Root(a) => vec![values[a].sqrt()],
            &Self::CustomRoot(a) => vec![custom_vjp(|x| (x.sqrt(), x.sqrt()), |y, dy| dy * 0.5 / y, &values[a])],
            &Self::Sine(a) => vec![values[a].sin()],
            &Self::Sum(a, b) => vec![&values[a] + &values[b]],
            &Self::Product(a, b) => vec![&values[a] * &values[b]],
            &Self::MatrixProduct(a, b) => vec![values[a].reshape([1, 1]).matmul(values[b].reshape([1, 1])).sum(..)],
            Self::Branch { tested, above, yes, no } => match values[*tested].gt(*above) {
                taken if plain => run(if taken.item().unwrap() { yes } else { no }, &[]),
                taken => cond(&taken, || run(yes, &[]), || run(no, &[])),
            },
            Self::Checkpoint(body) if plain => run(body, &[]),
            Self::Checkpoint(body) => checkpoint(|()| run(body, &[]), &()),
            Self::SumOverBatch { entries, body } => {
                let each = |entry: &Tensor| run(body, std::slice::from_ref(entry)).swap_remove(0);
                let [a, b] = entries.map(|entry| values[entry].clone());
                vec![if plain { each(&a) + each(&b) } else { vmap(each, &Tensor::stack([a, b], 0)).sum(..) }]
            }
            Self::Loop { carries, first_entry, length, body } => {
                let step = |mut carries: Vec<Tensor>, entry: &Tensor| {
                    carries.push(entry.clone());
                    let mut results = run(body, &carries);
                    let y = results.swap_remove(2);
                    (results, y)
                };
                let entries: Vec<Tensor> = (0..*length).map(|k| &values[*first_entry] + f64::from(k)).collect();
                let start = carries.map(|carry| values[carry].clone()).to_vec();
                let (last, total) = if plain {
                    entries.iter().fold((start, Tensor::from(0f64)), |(carries, total), entry| {
                        let (carries, y) = step(carries, entry);
                        (carries, total + y)
                    })
                } else {
                    let (last, ys) = scan(step, start, &Tensor::stack(entries, 0));
                    (last, ys.sum(..))
                };
                [last, vec![total]].concat()
            }
        }
    }
}

/// First and second derivatives, by each mode and each pair of modes.
fn derivatives(program: &Block, at: &[Tensor; 2], plain: bool) -> Vec<Tensor> {
    let whole = |x: &[Tensor; 2]| program.run(x, &[], plain).swap_remove(0);
    // A checkpoint records its branches, as a trace does, but needs no compile.
    let f = |x: &[Tensor; 2]| if plain { whole(x) } else { checkpoint(whole, x) };
    let direction = [Tensor::from(1f64), Tensor::from(0.5f64)];
    let summed_gradient = |x: &[Tensor; 2]| grad(f, x).into_iter().reduce(|a, b| a + b).unwrap();
    let slope = |x: &[Tensor; 2]| jvp(f, x, &direction).1;
    let second = (grad(summed_gradient, at), jvp(|x| grad(f, x), at, &direction).1, grad(slope, at));
    (grad(f, at), slope(at), second).tensors()
}

#[test]
fn control_flow_has_the_derivatives_of_plain_rust() {
    let (mut finite, mut others) = (0, 0);
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let program = Block::random(rng, 2, 2, 1);
        let at = [(); 2].map(|()| Tensor::from([0f64, 0., -1., 1., 4.][rng.usize(..5)]));
        let (expected, case) = (derivatives(&program, &at, true), format!("seed {seed}, at {at:?}: {program:?}"));
        let found = match seed % 25 {
            0 => jit(move |at| derivatives(&program, &at, false)).call(at),
            _ => derivatives(&program, &at, false),
        };
        let [found, expected] = [found, expected].map(|all| Vec::from_iter(all.iter().flat_map(numbers)));
        for (a, b) in found.iter().zip(&expected) {
            let agrees = if b.is_finite() { (a - b).abs() <= 1e-6 * (1.0 + b.abs()) } else { !a.is_finite() };
            assert!(agrees, "{found:?} is not {expected:?} for {case}");
            *(if b.is_finite() { &mut finite } else { &mut others }) += 1;
        }
    }
    assert!(finite > others && others > 20, "{finite} finite derivatives, and {others} others");
}

#[test]
fn loops_over_a_large_matrix_give_the_eager_values_and_gradients() {
    let loss = |[w, h]: &[Tensor; 2]| {
        let scanned =
            scan(|h: Tensor, _: &Tensor| (h.matmul(w).tanh(), ()), h.clone(), &Tensor::arange(9, DType::I32)).0;
        let step = |(h, count): (Tensor, Tensor)| (h.matmul(w.transpose()).tanh(), count + 1);
        while_loop(|(_, count)| count.lt(3), step, (scanned, Tensor::from(0))).0.square().mean(..)
    };
    let args = [Key::new(0).normal([260, 260], DType::F32) / 16, Key::new(1).normal([5, 260], DType::F32)];
    let both = move |args: [Tensor; 2]| value_and_grad(loss, &args).tensors();
    crate::compare::assert_all_close("two loops", &jit(both).call(args.clone()), &both(args), 1e-4);
}
