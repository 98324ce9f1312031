//! Poisson and binomial counts: by inversion where the mean is small, and by Hörmann's transformed rejection elsewhere.

use super::Key;
use crate::api::while_loop;
use crate::base::DType;
use crate::ops::Complaint;
use crate::special::densities::{log_binomial_weight, log_poisson_mass};
use crate::tensor::Tensor;
use crate::tensor::methods::check::{Kind, require};
use crate::tensor::methods::operand::Value;
use crate::tensor::methods::{Operand, Shape};

/// The greatest rate or number of trials. Counts are computed as `F64`s, which hold whole numbers up to 9e15.
const MAX_COUNT: f64 = 1e15;

/// The least mean for which the constants of transformed rejection hold.
const LARGE_MEAN: f64 = 10.0;

impl Key {
    /// Poisson counts of an integer `dtype`, with mean `rate`: a Rust number, or a float tensor that broadcasts to
    /// `shape`. A rate outside 0 to 1e15, and a count that `dtype` cannot hold, are errors in every mode.
    #[track_caller]
    pub fn poisson(&self, rate: impl Operand, shape: impl Shape, dtype: DType) -> Tensor {
        let op = "poisson";
        let shape = shape.sizes();
        self.expect_single(op);
        Kind::Integer.expect_dtype(op, dtype);
        let rate = bounded(op, "rate", Kind::Float, rate.value(), MAX_COUNT, shape);
        let [search, rounds] = self.split();
        let is_large = rate.ge(LARGE_MEAN);
        let small = is_large.select(0, &rate);
        let searched = search.inverted(op, (-&small).exp(), |count| &small / (count + 1.0));

        // The constants are those of "The transformed rejection method for generating Poisson random variables".
        let rate = rate.maximum(LARGE_MEAN);
        let width = rate.sqrt() * 2.53 + 0.931;
        let hat = Hat {
            tails: &width * 0.02483 - 0.059,
            log_area: (1.1328 / (&width - 3.4) + 1.1239).log(),
            width,
            mean: rate.clone(),
            shift: 0.43,
        };
        let accepted = hat.draw(op, &rounds, &is_large, f64::MAX, |count| log_poisson_mass(count, &rate));
        as_counts(op, &is_large.select(accepted, searched), dtype)
    }

    /// How many of `n` trials succeed, each with probability `p`, as an integer `dtype`. `n` is a Rust integer or an
    /// integer tensor, and `p` a Rust number or a float tensor; tensors broadcast to `shape`. An `n` outside 0 to 1e15, a
    /// `p` outside 0 to 1, and a count that `dtype` cannot hold, are errors in every mode.
    #[track_caller]
    pub fn binomial(&self, n: impl Operand, p: impl Operand, shape: impl Shape, dtype: DType) -> Tensor {
        let op = "binomial";
        let shape = shape.sizes();
        self.expect_single(op);
        Kind::Integer.expect_dtype(op, dtype);
        if let Value::Scalar(n, _) = n.value() {
            require!(n.to_f64().fract() == 0.0, "{op}: {n} is not a whole number of trials"; "pass an integer");
        }
        let n = bounded(op, "number of trials", Kind::Integer, n.value(), MAX_COUNT, shape);
        let p = bounded(op, "probability", Kind::Float, p.value(), 1.0, shape);
        let rarer = self.rarer_outcomes(op, &n, &p.minimum(1.0 - &p));
        as_counts(op, &p.gt(0.5).select(n - &rarer, &rarer), dtype)
    }

    /// Binomial counts for a `p` of at most a half.
    #[track_caller]
    fn rarer_outcomes(&self, op: &str, n: &Tensor, p: &Tensor) -> Tensor {
        let [search, rounds] = self.split();
        let is_large = (n * p).ge(LARGE_MEAN);
        let few = is_large.select(0, n);
        let odds = p / (1.0 - p);
        let searched = search.inverted(op, (&few * (-p).log1p()).exp(), |count| (&few - count) * &odds / (count + 1.0));

        // The constants are those of "The generation of binomial random variates".
        let n = is_large.select(n, 2.0 * LARGE_MEAN);
        let p = is_large.select(p, 0.5);
        let deviation = (&n * &p * (1.0 - &p)).sqrt();
        let width = &deviation * 2.53 + 1.15;
        let log_weight = |count: &Tensor| log_binomial_weight(count, &n, &p);
        let hat = Hat {
            tails: &width * 0.0248 + &p * 0.01 - 0.0873,
            log_area: ((5.1 / &width + 2.83) * deviation).log() + log_weight(&((&n + 1.0) * &p).floor()),
            width,
            mean: &n * &p,
            shift: 0.5,
        };
        is_large.select(hat.draw(op, &rounds, &is_large, &n, log_weight), searched)
    }

    /// Counts up from 0, whose probability is `first`, until the probabilities cover a uniform number. `ratio` gives the
    /// probability of the next count over that of this one. For a mean below [`LARGE_MEAN`] it takes under 60 steps.
    #[track_caller]
    fn inverted(&self, op: &str, first: Tensor, ratio: impl Fn(&Tensor) -> Tensor) -> Tensor {
        /// Rounding can leave the sum just short of the uniform number, so the search also ends at such a probability.
        const NEGLIGIBLE: f64 = 1e-20;
        let advance = |(count, mass, uncovered): (Tensor, Tensor, Tensor)| {
            let next = mass * ratio(&count);
            let goes_on = uncovered.gt(0) & next.gt(NEGLIGIBLE);
            (count + goes_on.cast(DType::F64), next.clone(), goes_on.select(uncovered - next, 0))
        };
        let uncovered = self.open_unit(op, first.shape(), DType::F64) - &first;
        while_loop(|(_, _, uncovered)| uncovered.gt(0).any(..), advance, (first.zeros_like(), first, uncovered)).0
    }
}

/// A bound on the probabilities of the counts: the density of `(2 tails / (1/2 - |u|) + width) u + mean + shift` for a
/// uniform `u` within a half of 0, times an area.
struct Hat {
    tails: Tensor,
    width: Tensor,
    mean: Tensor,
    shift: f64,
    log_area: Tensor,
}

impl Hat {
    /// The published Poisson hat dips up to 0.6% below the probabilities, for rates near 10.
    const LOG_MARGIN: f64 = 0.02;

    /// Counts from 0 to `most`, for the elements that are `wanted`.
    #[track_caller]
    fn draw(
        &self,
        op: &str,
        key: &Key,
        wanted: &Tensor,
        most: impl Operand,
        log_mass: impl Fn(&Tensor) -> Tensor,
    ) -> Tensor {
        // A huge mean is added after the floor, since it would round the fraction away.
        let whole = self.mean.floor();
        let fraction = &self.mean - &whole + self.shift;
        let propose = |position: &Tensor, height: &Tensor| {
            let centred = position - 0.5;
            let margin = 0.5 - centred.abs();
            let count = ((&self.tails * 2.0 / &margin + &self.width) * centred + &fraction).floor() + &whole;
            let is_possible = count.ge(0) & count.le(&most);
            let count = is_possible.select(count, 0);
            let log_height = (height / (&self.tails / margin.square() + &self.width)).log() + &self.log_area;
            let is_under = (log_height + Self::LOG_MARGIN).le(log_mass(&count));
            (count, is_possible & is_under)
        };
        key.first_accepted(op, wanted, propose)
    }
}

/// A parameter as constant `F64`s of `shape`, on condition that it is from 0 to `most`.
#[track_caller]
fn bounded(op: &str, name: &str, kind: Kind, parameter: Value, most: f64, shape: &[usize]) -> Tensor {
    let help = if most == 1.0 { "give numbers from 0 to 1".into() } else { format!("give numbers from 0 to {most:e}") };
    match parameter {
        Value::Scalar(value, _) => {
            require!((0.0..=most).contains(&value.to_f64()), "{op}: {value} is not a valid {name}"; "{help}");
            parameter.in_f64(op, shape)
        }
        Value::Tensor(given) => {
            kind.expect(op, given);
            parameter.conform(op, given.dtype(), shape);
            let wide = given.stop_gradient().cast(DType::F64);
            let is_valid = wide.ge(0) & wide.le(most);
            is_valid.expect_all(op, given, &format!("not a valid {name}"), &help);
            // A compiled program reports a failed check only when it ends, and so must end.
            Value::Tensor(&is_valid.select(wide, 0)).in_f64(op, shape)
        }
    }
}

#[track_caller]
fn as_counts(op: &str, counts: &Tensor, dtype: DType) -> Tensor {
    let counts = counts.cast(DType::I64);
    if dtype.size() == 8 {
        return counts.cast(dtype);
    }
    let most = (1 << (8 * dtype.size() - usize::from(dtype.is_signed_integer()))) - 1;
    let complaint = || Complaint::Value {
        before: format!("{op}: the count "),
        after: format!(" does not fit {dtype}"),
        help: "draw a wider dtype, such as `DType::I64`".into(),
    };
    counts.checked(0..=most, complaint).cast(dtype)
}
