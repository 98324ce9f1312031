//! Deciding whether another mode's results agree with the eager ones.
//!
//! An element agrees if it has the same bits, with all NaNs alike. One that does not must be explained by shaken runs:
//! rounding alone has to move that very element at least a quarter as far. So there is no fixed tolerance, and an
//! element that no rounding reaches must be exact.

use tracewright::prelude::*;

use crate::draw::Type;
use crate::program::{Plain, Program};
use crate::shake::shaken;

/// How many shaken runs a difference must outlast to be reported. They stop once it is explained.
pub const THOROUGH: u64 = 200;
/// Enough runs to explain nearly every difference that can be.
pub const HASTY: u64 = 8;
/// How many times further than a shaken run a result may lie from the eager one.
const MARGIN: f64 = 4.0;
/// A difference above this share of the greatest element of its result, and of 1, is too large to call agreement.
const LOOSE: f64 = 1.0 / 16.0;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Identical,
    Rounded,
    /// This many elements differ where rounding alone changes an integer, a NaN, an infinity or the leading digits.
    /// All the others agree.
    Unjudged(usize),
    Wrong(String),
}

pub fn floats(x: &Tensor) -> Vec<f64> {
    x.cast(DType::F64).to_vec().unwrap()
}

/// Words that are equal only if the elements are.
pub fn words(x: &Tensor) -> Vec<u64> {
    if x.dtype().is_float() {
        floats(x).into_iter().map(|value| if value.is_nan() { f64::NAN } else { value }.to_bits()).collect()
    } else {
        x.cast(DType::U64).to_vec().unwrap()
    }
}

/// An element in which the results differ.
struct Difference {
    at: usize,
    expected: u64,
    actual: u64,
}

/// The differences in one result that are not yet explained.
struct Doubts {
    dtype: DType,
    /// The greatest finite magnitude of the eager result, or 1.
    scale: f64,
    differences: Vec<Difference>,
}

pub fn judge(program: &Program, actual: &[Tensor], most_runs: u64) -> Verdict {
    let expected = program.run(&Plain, program.input_values());
    let types = |results: &[Tensor]| results.iter().map(Type::of).collect::<Vec<_>>();
    if types(actual) != types(&expected) {
        return Verdict::Wrong(format!("the results are {:?}, not {:?}", types(actual), types(&expected)));
    }
    let mut doubts: Vec<Doubts> = expected.iter().zip(actual).map(Doubts::new).collect();
    let are_settled = |doubts: &[Doubts]| doubts.iter().all(|doubts| doubts.differences.is_empty());
    if are_settled(&doubts) {
        return Verdict::Identical;
    }
    let mut unjudged = 0;
    for run in 0..most_runs {
        unjudged += doubts.iter_mut().zip(shaken(program, run)).map(|(doubts, x)| doubts.explain(&x)).sum::<usize>();
        if are_settled(&doubts) {
            return if unjudged == 0 { Verdict::Rounded } else { Verdict::Unjudged(unjudged) };
        }
    }
    let complaints = doubts.iter().enumerate().filter_map(|(result, doubts)| doubts.complaint(result));
    Verdict::Wrong(complaints.collect::<Vec<_>>().join("\n"))
}

impl Doubts {
    fn new((expected, actual): (&Tensor, &Tensor)) -> Self {
        let pairs = words(expected).into_iter().zip(words(actual)).enumerate();
        let differing = pairs.filter(|(_, (expected, actual))| expected != actual);
        let differences = differing.map(|(at, (expected, actual))| Difference { at, expected, actual }).collect();
        let scale = floats(expected).into_iter().filter(|value| value.is_finite()).map(f64::abs).fold(1.0, f64::max);
        Self { dtype: expected.dtype(), scale, differences }
    }

    /// Drops the differences that this shaken result explains, and counts those of them that cannot be judged.
    fn explain(&mut self, shaken: &Tensor) -> usize {
        let shaken = words(&shaken.cast(self.dtype));
        let mut unjudged = 0;
        self.differences.retain(|difference| {
            let shaken = shaken[difference.at];
            if shaken == difference.expected {
                return true;
            }
            let [expected, actual, shaken] = [difference.expected, difference.actual, shaken].map(f64::from_bits);
            if !(self.dtype.is_float() && expected.is_finite() && shaken.is_finite()) {
                unjudged += 1;
                return false;
            }
            let distance = (actual - expected).abs();
            let is_explained = distance <= MARGIN * (shaken - expected).abs();
            unjudged += usize::from(is_explained && distance > LOOSE * self.scale);
            !is_explained
        });
        unjudged
    }

    fn complaint(&self, result: usize) -> Option<String> {
        let show = |word: u64| match self.dtype {
            DType::F64 => format!("{:?}", f64::from_bits(word)),
            DType::U64 => word.to_string(),
            dtype if dtype.is_float() => format!("{:?}", f64::from_bits(word) as f32),
            _ => (word as i64).to_string(),
        };
        let Difference { at, expected, actual } = *self.differences.first()?;
        let (count, actual, expected) = (self.differences.len(), show(actual), show(expected));
        Some(format!("result {result} has {actual} at {at}, not {expected}; {count} of its elements are wrong"))
    }
}
