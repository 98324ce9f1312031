//! The shapes and the values of a program's inputs.

use fastrand::Rng;
use tracewright::prelude::*;

use crate::draw::{FLOATS, INTEGERS, Type};

/// Lengths of one axis at which the passes or the kernels change their ways: tiny rows, vector widths, short and long
/// rows, panels and blocks of products. A size is drawn at one of these or beside it.
const LENGTHS: [usize; 11] = [4, 8, 12, 16, 32, 48, 64, 128, 192, 256, 1024];

/// Likewise for counts of elements, each with how often it is drawn: the least work for a native node, updates in place,
/// tiles, recycled results and updates that XLA makes, parallel tasks, values known while planning, and XLA's own threads.
const COUNTS: [(usize, usize); 9] =
    [(1000, 8), (1024, 8), (2048, 6), (4096, 6), (8192, 3), (1 << 14, 6), (50_000, 1), (1 << 16, 1), (1 << 17, 1)];

pub fn weighted<T: Copy>(rng: &mut Rng, choices: &[(T, usize)]) -> T {
    let mut left = rng.usize(..choices.iter().map(|choice| choice.1).sum::<usize>());
    let mut reached = choices.iter().skip_while(|choice| left.checked_sub(choice.1).map(|rest| left = rest).is_some());
    reached.next().expect("the draw is below the sum of the weights").0
}

/// The type of a program's first input, from which the others follow.
pub fn first_type(rng: &mut Rng) -> Type {
    let dtype = match rng.u8(..20) {
        0..8 => DType::F32,
        8..14 => FLOATS[rng.usize(..FLOATS.len())],
        14..19 => INTEGERS[rng.usize(..INTEGERS.len())],
        _ => DType::Bool,
    };
    Type { dtype, shape: shape(rng) }
}

fn shape(rng: &mut Rng) -> Vec<usize> {
    let tiny = |rng: &mut Rng| weighted(rng, &[(0, 1), (1, 4), (2, 5), (3, 5), (4, 3), (5, 3)]);
    let near = |rng: &mut Rng, lengths: &[usize]| lengths[rng.usize(..lengths.len())] + rng.usize(..3) - 1;
    let mut shape = match rng.u8(..10) {
        0..3 => return (0..weighted(rng, &[(0, 1), (1, 3), (2, 6), (3, 4), (4, 2)])).map(|_| tiny(rng)).collect(),
        3 | 4 => vec![near(rng, &LENGTHS[..8]); 2],
        5 => vec![near(rng, &LENGTHS[..7]), near(rng, &LENGTHS[..7])],
        6 => vec![tiny(rng), near(rng, &LENGTHS)],
        _ => {
            let count = weighted(rng, &COUNTS);
            let columns = match rng.u8(..6) {
                0 => return vec![near(rng, &[count])],
                1 => tiny(rng).max(1),
                _ => near(rng, &LENGTHS[..10]),
            };
            vec![count / columns + rng.usize(..2), columns]
        }
    };
    if rng.u8(..4) == 0 {
        shape.reverse();
    }
    while shape.len() < 4 && rng.u8(..4) == 0 {
        let batch = if shape.iter().product::<usize>() <= 2048 { tiny(rng) } else { 1 };
        shape.insert(rng.usize(..2), batch);
    }
    shape
}

/// What a program's float inputs hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Palette {
    /// Small whole numbers, on which sums and products are exact.
    Whole,
    /// Those, and a few NaNs, infinities and negative zeros.
    Special,
    /// Fractions of about 1.
    Smooth,
    /// Magnitudes from 1e-8 to 1e11.
    Wide,
}

pub fn values(rng: &mut Rng, ty: &Type, palette: Palette) -> Tensor {
    let len: usize = ty.shape.iter().product();
    let flat = if ty.dtype.is_float() {
        Tensor::from((0..len).map(|_| float(rng, palette, len)).collect::<Vec<f64>>())
    } else {
        let has_extremes = palette != Palette::Whole && rng.bool();
        Tensor::from((0..len).map(|_| integer(rng, ty.dtype, has_extremes)).collect::<Vec<i64>>())
    };
    flat.cast(ty.dtype).reshape(&ty.shape)
}

fn float(rng: &mut Rng, palette: Palette, len: usize) -> f64 {
    const SPECIAL: [f64; 5] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, -0.0];
    const LANDMARKS: [f64; 8] = [0.0, 1.0, 1.0, -1.0, 41.0, 82.0, 1e8, 1.1e11];
    match palette {
        // A few to a tensor, so that not every sum is NaN.
        Palette::Special if rng.usize(..len + 8) < 4 => SPECIAL[rng.usize(..SPECIAL.len())],
        Palette::Whole | Palette::Special => rng.i8(-3..=4).into(),
        Palette::Smooth => 3.0 * rng.f64() - 1.5,
        Palette::Wide if rng.bool() => LANDMARKS[rng.usize(..LANDMARKS.len())],
        Palette::Wide => (2.0 * rng.f64() - 1.0) * 10f64.powi(rng.i32(-8..=8)),
    }
}

/// The cast to `dtype` wraps it.
fn integer(rng: &mut Rng, dtype: DType, has_extremes: bool) -> i64 {
    let sign_bit = 1i64 << (8 * dtype.size() - 1);
    match rng.u8(..8) {
        _ if dtype == DType::Bool => rng.i64(0..2),
        0 if has_extremes => [sign_bit, !sign_bit, -1][rng.usize(..3)],
        1 if has_extremes => rng.i64(..),
        _ if matches!(dtype, DType::U8 | DType::U16 | DType::U32 | DType::U64) => rng.i64(0..=9),
        _ => rng.i64(-4..=7),
    }
}
