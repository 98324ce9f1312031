//! Seeded tests of the kernels against plain loops, and what those tests share.

mod attention;
mod convolution;
mod elementwise;
mod indexing;
mod linalg;
mod movement;
mod pooling;
mod product;
mod quantized;
mod reduce;
mod rows;

use fastrand::Rng;

use super::elementwise::convert;
use super::scratch::temporary;
use super::{Reduction, contiguous, simd};
use crate::base::{Array, DType, Dims, Output, shape};

const KINDS: [Reduction; 4] = [Reduction::Sum, Reduction::Prod, Reduction::Max, Reduction::Min];

/// One type of each size and family.
const DTYPES: [DType; 7] = [DType::Bool, DType::I8, DType::U32, DType::I64, DType::BF16, DType::F32, DType::F64];

/// Runs `case` with each of `count` seeds.
fn for_seeds(count: u64, case: impl Fn(&mut Rng)) {
    (0..count).for_each(|seed| case(&mut Rng::with_seed(seed)));
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

/// Sizes on both sides of the vector widths, now and then empty.
fn some_shape(rng: &mut Rng, rank: usize) -> Dims {
    loop {
        let mut size = || if rng.u8(..30) == 0 { 0 } else { pick(rng, &[1, 2, 3, 5, 8, 10, 17, 33, 70]) };
        let shape: Dims = (0..rank).map(|_| size()).collect();
        if shape.iter().map(|&size| size.max(1)).product::<usize>() <= 1200 {
            return shape;
        }
    }
}

/// An array of values from `draw`, which is dense, transposed, stepped or broadcast.
fn some_array(rng: &mut Rng, dtype: DType, shape: &[usize], draw: impl Fn(&mut Rng) -> f64) -> Array {
    let mut order: Dims = (0..shape.len()).collect();
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    let (mut strides, mut len) = (Dims::from_slice(shape), 1);
    for &axis in order.iter().rev() {
        let step = pick(rng, &[0, 1, 1, 1, 1, 1, 1, 1, 1, 2]);
        strides[axis] = len * step;
        len *= (shape[axis] * step).max(1);
    }
    let values: Vec<f64> = (0..=len).map(|_| draw(rng)).collect();
    array(dtype, &[len + 1], &values).view(shape.into(), strides, 1)
}

/// Small whole numbers, on which arithmetic is exact in any order, and a few NaNs among floats.
fn whole_numbers(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Array {
    let with_nan = dtype.is_float() && rng.u8(..4) == 0;
    some_array(rng, dtype, shape, |rng| if with_nan && rng.u8(..20) == 0 { f64::NAN } else { rng.i8(-3..4).into() })
}

fn array(dtype: DType, shape: &[usize], values: &[f64]) -> Array {
    contiguous(&convert(&Array::from_slice(values, shape), dtype)).into_owned()
}

fn values(x: &Array) -> Vec<f64> {
    (0..x.len()).map(|position| x.get(position).to_f64()).collect()
}

/// An output whose unwritten elements will be noticed.
fn dirty(dtype: DType, shape: &[usize]) -> Output {
    let mut out = Output::new(dtype, shape).unwrap();
    out.bytes_mut().fill(0x55);
    out
}

fn run(dtype: DType, shape: &[usize], kernel: impl FnOnce(&mut Output)) -> Array {
    temporary(dtype, shape, |out| {
        *out = dirty(dtype, shape);
        kernel(out);
    })
}

/// The result on all threads, which each instruction set must also give on one.
#[track_caller]
fn same_at_every_level(compute: impl Fn() -> Array) -> Array {
    let result = compute();
    for level in simd::Level::ALL.iter().filter(|&&level| level < simd::level()) {
        let other = simd::serially_at(*level, &compute);
        if other.bytes() != result.bytes() {
            assert_close(&other, &values(&result), 0.0);
        }
    }
    result
}

/// Runs `case` on all threads, or on one with another instruction set.
fn at_some_level(rng: &mut Rng, case: impl FnOnce(&mut Rng)) {
    let level = pick(rng, simd::Level::ALL);
    if level < simd::level() { simd::serially_at(level, || case(rng)) } else { case(rng) }
}

fn coordinates(shape: &[usize], position: usize) -> Dims {
    shape.iter().zip(shape::row_major(shape)).map(|(size, stride)| position / stride % size).collect()
}

fn position(shape: &[usize], coordinates: &[usize]) -> usize {
    shape.iter().zip(coordinates).fold(0, |position, (size, at)| position * size + at)
}

fn combine(kind: Reduction, a: f64, b: f64) -> f64 {
    match kind {
        _ if a.is_nan() || b.is_nan() => f64::NAN,
        Reduction::Sum => a + b,
        Reduction::Prod => a * b,
        Reduction::Max => a.max(b),
        Reduction::Min => a.min(b),
    }
}

/// Operands on which `kind` is exact in any order, for as long as it stays in range.
fn operands_for(rng: &mut Rng, kind: Reduction, dtype: DType, shape: &[usize]) -> Array {
    match kind {
        Reduction::Prod => some_array(rng, dtype, shape, |rng| if rng.u8(..8) == 0 { -1.0 } else { 1.0 }),
        _ => whole_numbers(rng, dtype, shape),
    }
}

/// Compares with `expected` as `actual`'s dtype holds it, where `i8` wraps.
#[track_caller]
fn assert_close(actual: &Array, expected: &[f64], tolerance: f64) {
    let wrap = |&value: &f64| if actual.dtype() == DType::I8 { (value as i64 as i8).into() } else { value };
    let expected: Vec<f64> = expected.iter().map(wrap).collect();
    assert_eq!(actual.len(), expected.len());
    for (at, (a, b)) in
        values(actual).into_iter().zip(values(&array(actual.dtype(), actual.shape(), &expected))).enumerate()
    {
        let close = a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() / b.abs().max(1.0) <= tolerance;
        assert!(close, "element {at} of {} is {a}, not {b}", actual.ty());
    }
}
