//! The tests' generated programs, grown from inputs that are large enough to time. A seed means another program here.

use fastrand::Rng;
use tracewright::prelude::*;

use crate::draw::Type;
use crate::generate::generate_from;
use crate::inputs::{first_type, weighted};
use crate::program::{Passing, Plain, Program};

/// The bounds on the elements of a program's first input.
const FEWEST: usize = 1 << 15;
const MOST: usize = 1 << 19;

pub fn program(seed: u64) -> Program {
    let mut program = generate_from(seed, |rng| Type { dtype: first_type(rng).dtype, shape: shape(rng) });
    // Timing calls it again and again, on the same arguments.
    program.inputs.iter_mut().for_each(|input| input.passing = Passing::Shared);
    program
}

pub fn compiled(program: &Program) -> Jit<Vec<Tensor>, Vec<Tensor>> {
    let program = program.clone();
    jit(move |inputs: Vec<Tensor>| program.run(&Plain, inputs))
}

/// Short and middling axes in any order, and one that makes up the count of elements.
fn shape(rng: &mut Rng) -> Vec<usize> {
    let rank = weighted(rng, &[(1, 1), (2, 5), (3, 3), (4, 2)]);
    let mut left = log_uniform(rng, FEWEST, MOST);
    let mut shape = Vec::new();
    for _ in 1..rank {
        let size = match rng.u8(..4) {
            0 => rng.usize(2..=5),
            1 => log_uniform(rng, 8, 512).next_power_of_two(),
            _ => log_uniform(rng, 6, 1000),
        };
        let size = size.min(left.div_ceil(2));
        shape.push(size);
        left = left.div_ceil(size);
    }
    shape.push(left);
    rng.shuffle(&mut shape);
    shape
}

/// As likely to fall in one doubling as in another.
fn log_uniform(rng: &mut Rng, low: usize, high: usize) -> usize {
    (low as f64 * (high as f64 / low as f64).powf(rng.f64())) as usize
}
