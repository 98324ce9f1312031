//! Random programs. A program is made as it runs, from a seed and its operands' shapes, so it is the same in any mode.

use fastrand::Rng;
use tracewright::prelude::*;

/// What a program is made of, and so how closely the modes must agree on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    /// Only ops that give the same bits everywhere, down to the sign of a zero.
    Signed,
    /// Also sums and products, on whole numbers, NaN and infinities. Nothing is rounded.
    Exact,
    /// Also control flow.
    Branching,
    /// Also functions that round, on finite numbers.
    Smooth,
}

/// The operands of a program: matrices, stacks of them, vectors and scalars, over a few shared sizes.
pub fn operands(seed: u64, flavour: Flavour) -> Vec<Tensor> {
    let rng = &mut Rng::with_seed(seed);
    let choices: &[usize] = if rng.u8(..4) == 0 { &[4, 33, 64, 130] } else { &[1, 2, 3, 5, 8] };
    let [batch, rows, columns] =
        [rng.usize(1..4), choices[rng.usize(..choices.len())], choices[rng.usize(..choices.len())]];
    let shapes: [&[usize]; 6] =
        [&[], &[columns], &[rows, 1], &[columns, columns], &[rows, columns], &[batch, rows, columns]];
    let special = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0, -0.0, 0.0];
    let mut operand = |shape: &[usize]| {
        let len: usize = shape.iter().product();
        let value = |_| match flavour {
            Flavour::Smooth => 3.0 * rng.f32() - 1.5,
            _ if rng.usize(..len + 3) == 0 => special[rng.usize(..special.len())],
            _ => rng.i8(-2..3).into(),
        };
        Tensor::from_vec((0..len).map(value).collect(), shape)
    };
    shapes.map(&mut operand).into()
}

/// Runs the program of `seed`.
pub fn run(seed: u64, flavour: Flavour, operands: &[Tensor]) -> Vec<Tensor> {
    let mut program = Program { rng: Rng::with_seed(!seed), flavour, values: operands.to_vec(), depth: 0 };
    let steps = program.rng.usize(4..16);
    let last = program.extend(steps);
    vec![last, program.any(), program.any()]
}

struct Program {
    rng: Rng,
    flavour: Flavour,
    values: Vec<Tensor>,
    /// How many loops and branches surround it.
    depth: usize,
}

impl Program {
    fn extend(&mut self, steps: usize) -> Tensor {
        for _ in 0..steps {
            let x = self.any();
            let kinds = match self.flavour {
                Flavour::Signed => 3,
                Flavour::Exact => 7,
                Flavour::Branching => 8,
                Flavour::Smooth => 12,
            };
            let next = match self.rng.usize(..kinds) {
                0 | 1 => self.elementwise(&x),
                2 => self.rearrange(&x),
                3 => self.arithmetic(&x),
                4 => self.reduce(&x),
                5 => self.multiply(&x),
                6 => self.local(&x),
                7 if self.depth < 2 => self.control(&x),
                7 => self.arithmetic(&x),
                8 => self.rows(&x),
                9 => self.multiply(&x),
                _ => self.round(&x),
            };
            self.values.push(next);
        }
        self.values[self.values.len() - 1].clone()
    }

    /// Mostly a recent value, which makes chains.
    fn any(&mut self) -> Tensor {
        let back = if self.rng.u8(..3) == 0 { self.values.len() } else { 2 };
        self.values[self.values.len() - 1 - self.rng.usize(..back)].clone()
    }

    fn such_that(&mut self, test: impl Fn(&[usize]) -> bool) -> Option<Tensor> {
        let fitting: Vec<&Tensor> = self.values.iter().filter(|value| test(value.shape())).collect();
        self.rng.choice(fitting).cloned()
    }

    /// A value that broadcasts to `x`'s shape.
    fn partner(&mut self, x: &Tensor) -> Tensor {
        let fits = |(&own, &size): (&usize, &usize)| own == size || own == 1;
        let within =
            |shape: &[usize]| shape.len() <= x.rank() && shape.iter().rev().zip(x.shape().iter().rev()).all(fits);
        self.such_that(within).expect("there is a scalar")
    }

    fn constant(&mut self) -> f64 {
        self.rng.choice([0.0, 1.0, 1.0, -1.0, 2.0, -2.0]).unwrap()
    }

    /// A scalar condition on the operands.
    fn test(&mut self) -> Tensor {
        let bound = self.constant();
        self.values[0].gt(bound)
    }

    /// `x` with at least one axis, and one of its axes.
    fn with_axis(&mut self, x: &Tensor) -> (Tensor, usize) {
        let x = if x.rank() == 0 { x.broadcast_to([2]) } else { x.clone() };
        let axis = self.rng.usize(..x.rank());
        (x, axis)
    }

    fn elementwise(&mut self, x: &Tensor) -> Tensor {
        let y = self.partner(x);
        match self.rng.usize(..9) {
            0 => -x,
            1 => x.abs(),
            2 => x.relu(),
            3 => x * self.constant(),
            4 => x * y,
            5 => y - x,
            6 => x.maximum(y),
            7 => y.minimum(x),
            _ => self.test().select(x, y),
        }
    }

    fn arithmetic(&mut self, x: &Tensor) -> Tensor {
        let y = self.partner(x);
        match self.rng.usize(..7) {
            0 => x + self.constant(),
            1 => self.constant() - x,
            2 => x / self.rng.choice([1.0, -1.0, 2.0]).unwrap(),
            3 => x.stop_gradient() * x,
            4 => x.gt(0.3).select(y, x),
            _ => x + y,
        }
    }

    fn round(&mut self, x: &Tensor) -> Tensor {
        match self.rng.usize(..9) {
            0 => x.tanh(),
            1 => x.sigmoid(),
            2 => x.gelu(),
            3 => x.sin(),
            4 => (-x.square()).exp(),
            5 => (x.square() + 1.0).log(),
            6 => (x.square() + 0.5).rsqrt(),
            7 => x.pow(2.0) * 0.3,
            _ => self.partner(x) / (x.square() + 1.0),
        }
    }

    fn rows(&mut self, x: &Tensor) -> Tensor {
        let (x, axis) = self.with_axis(x);
        let axis = if self.rng.bool() { x.rank() - 1 } else { axis };
        match self.rng.usize(..5) {
            0 => x.softmax(axis),
            1 => x.log_softmax(axis),
            2 => x.standardize(axis, 0.1),
            3 => x.logsumexp(axis),
            _ => (&x - x.mean(keep(axis))) * (x.var(keep(axis)) + 0.1).rsqrt(),
        }
    }

    fn rearrange(&mut self, x: &Tensor) -> Tensor {
        let (x, axis) = self.with_axis(x);
        let (len, mut order) = (x.dim(axis), (0..x.rank()).collect::<Vec<_>>());
        self.rng.shuffle(&mut order);
        let (cut, small) = (self.rng.usize(..len), x.rank() < 4 && x.size() < 10_000);
        match self.rng.usize(..10) {
            0 if small => x.broadcast_to(&[&[2], x.shape()].concat()[..]),
            1 if small => Tensor::stack([&x, &self.partner(&x).broadcast_to(x.shape())], axis),
            2 => x.reshape((-1, x.dim(-1))),
            3 => x.reshape(&order.iter().map(|&axis| x.dim(axis)).collect::<Vec<_>>()[..]),
            4 => x.flip(axis),
            5 => x.take(cut.., axis),
            6 => Tensor::concat(&[x.take(cut.., axis), x.take(..cut, axis)], axis),
            7 => x.take(Tensor::from_vec((0..len).map(|_| self.rng.i32(-3..9)).collect(), [len]), axis),
            _ => x.permute_dims(&order[..]),
        }
    }

    fn reduce(&mut self, x: &Tensor) -> Tensor {
        let (x, axis) = self.with_axis(x);
        let axes: Vec<usize> = (0..x.rank()).filter(|&other| other == axis || self.rng.u8(..3) == 0).collect();
        match self.rng.usize(..7) {
            0 => x.max(&axes[..]),
            1 => &x - x.min(keep(&axes[..])),
            2 if x.dim(axis) < 4 => x.prod(axis),
            3 => x.cumsum(axis),
            4 => x.sum(keep(&axes[..])),
            5 if self.flavour == Flavour::Smooth => x.mean(&axes[..]),
            _ => x.sum(&axes[..]),
        }
    }

    fn multiply(&mut self, x: &Tensor) -> Tensor {
        let x = self.with_axis(x).0;
        let (inner, batch) = (x.dim(-1), &x.shape()[..x.rank().saturating_sub(2)]);
        let takes = |shape: &[usize]| match shape {
            [.., 0] | [] => false,
            [size] => *size == inner,
            [other @ .., rows, columns] => (other.is_empty() || other == batch) && [rows, columns].contains(&&inner),
        };
        let product = match self.such_that(takes) {
            Some(y) if y.rank() > 1 && (y.dim(-2) != inner || (y.dim(-1) == inner && self.rng.bool())) => {
                x.matmul(&y.matrix_transpose())
            }
            Some(y) => x.matmul(&y),
            None => x,
        };
        if self.flavour == Flavour::Smooth && self.rng.bool() { product / (inner as f64).sqrt() } else { product }
    }

    /// Ops on a part of a tensor, or on each part in turn.
    fn local(&mut self, x: &Tensor) -> Tensor {
        let (x, axis) = self.with_axis(x);
        let (y, start) = (self.partner(&x).broadcast_to(x.shape()), self.test().cast(DType::I32));
        let (images, window) = (x.reshape((-1, 1, x.dim(-1))), PoolOptions::new(2).stride(1).padding(Padding::Same));
        match self.rng.usize(..6) {
            0 => x.dynamic_update_slice(&y.dynamic_slice(&start, x.dim(axis).div_ceil(2), axis), &start, axis),
            1 => x.at(Tensor::from_vec((0..x.dim(0)).map(|_| self.rng.i32(-2..4)).collect(), [x.dim(0)])).add(y),
            2 => images.max_pool(&window).reshape(x.shape()),
            3 => images.avg_pool(&window).reshape(x.shape()),
            4 if self.flavour == Flavour::Smooth => {
                let kernel = self.values[1].take(Tensor::from([0, 1, 2]), 0).reshape([1, 1, 3]);
                images.conv(&kernel, &ConvOptions::new().padding(1)).reshape(x.shape())
            }
            _ => x.sort(axis),
        }
    }

    /// A few steps from `start` that may use any earlier value, and end in `start`'s shape.
    fn body(&self, seed: u64, start: &Tensor, also: &Tensor) -> Tensor {
        let values = [&self.values[..], &[also.clone(), start.clone()]].concat();
        let mut inner = Self { rng: Rng::with_seed(seed), values, depth: self.depth + 1, ..*self };
        let last = inner.extend(3);
        let result = if last.shape() == start.shape() { last } else { inner.partner(start) + start };
        // Bounded, so that repeating it stays exact or well conditioned.
        if self.flavour == Flavour::Smooth { result.tanh() } else { result.clip(-3, 3) }
    }

    fn control(&mut self, x: &Tensor) -> Tensor {
        let (seed, test) = (self.rng.u64(..), self.test());
        let (rows, y) = (self.with_axis(x).0, self.any());
        match self.rng.usize(..6) {
            0 => cond(&test, || self.body(seed, x, &y), || self.body(!seed, x, &y)),
            1 if rows.dim(0) <= 8 => {
                let step = |carry: Tensor, row: &Tensor| (self.body(seed, &carry, row), carry * row);
                let (last, each) = scan(step, rows.i(0), &rows);
                each + last
            }
            2 if rows.dim(0) <= 8 => vmap(|row: &Tensor| self.body(seed, row, &y), &rows),
            3 => {
                // A recurrent layer, whose products the loop passes move.
                let weights = &self.values[3];
                let step = |state: Tensor, input: &Tensor| {
                    let next =
                        self.body(seed, &(state.matmul(weights) + input.matmul(&weights.matrix_transpose())), &y);
                    (next.clone(), next.matmul(weights))
                };
                let (last, each) = scan(step, self.values[4].clone(), &self.values[5]);
                if seed % 2 == 0 { last } else { each }
            }
            4 => checkpoint(|x: &Tensor| self.body(seed, x, &y), x),
            _ => {
                // Reverse mode does not pass through a loop of unknown length, so its inputs are held constant.
                let held =
                    Self { values: self.values.map_tensors(Tensor::stop_gradient), rng: self.rng.fork(), ..*self };
                let step = |(count, x): (Tensor, Tensor)| (count + 1, held.body(seed, &x, &x));
                x + while_loop(
                    |(count, _): &(Tensor, Tensor)| count.lt(2),
                    step,
                    (test.cast(DType::I32), x.stop_gradient()),
                )
                .1
            }
        }
    }
}
