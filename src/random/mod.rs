//! Random numbers from explicit keys.
//!
//! A draw is a pure function of its key: element `k` comes from Threefry-2x32-20 of the key and the counter `k`. So a
//! key gives the same bits eagerly, lazily, compiled and under `vmap`. Use each key once, and make more with
//! [`Key::split`] and [`Key::fold_in`].

mod continuous;
mod counts;
mod discrete;
mod gamma;
mod multivariate;
mod rejection;

use crate::base::{DType, Scalar};
use crate::raw::{self, Binary};
use crate::tensor::Tensor;
use crate::tensor::methods::check::{self, Kind, refuse, require};
use crate::tensor::methods::operand::Value;
use crate::tensor::methods::{Operand, Shape};

/// The counter that [`Key::fold_in`] starts from. No draw or split is long enough to reach it.
const FOLDING_COUNTER: u64 = u64::MAX;

/// The source of random numbers: 64 bits of state in a rank-0 `U64` tensor.
///
/// It is a group with one tensor, so a new key does not retrace a function that takes it.
///
/// ```
/// use tracewright::prelude::*;
///
/// let [weights, dropout] = Key::new(0).split();
/// let w = weights.normal([3, 4], DType::F32);
/// let kept = dropout.bernoulli(0.9, [3, 4]).select(&w / 0.9, 0);
/// assert_eq!(kept.shape(), [3, 4]);
/// ```
#[derive(Clone, Debug, crate::TensorGroup)]
pub struct Key {
    #[group(transparent)]
    state: Tensor,
}

impl Key {
    /// The key whose state is `seed`.
    pub fn new(seed: u64) -> Key {
        Key { state: Tensor::from(seed) }
    }

    /// The key whose state is an integer tensor of rank 0, or the stack of keys that a tensor of higher rank holds.
    #[track_caller]
    pub fn from_tensor(state: &Tensor) -> Key {
        Kind::Integer.expect("from_tensor", state);
        Key { state: state.cast(DType::U64) }
    }

    /// The state, as a `U64` tensor.
    pub fn tensor(&self) -> &Tensor {
        &self.state
    }

    /// Independent keys, as many as the pattern names: `let [a, b] = key.split()`.
    #[track_caller]
    pub fn split<const N: usize>(&self) -> [Key; N] {
        let states = self.words("split", &[N]).unstack(0);
        std::array::from_fn(|position| Key { state: states[position].clone() })
    }

    /// The `n` keys of [`split`](Key::split) as one stack, for `vmap`, `scan` or a dataset to take apart.
    #[track_caller]
    pub fn split_n(&self, n: usize) -> Key {
        Key { state: self.words("split_n", &[n]) }
    }

    /// A key that is independent for each `n`, and of those from [`split`](Key::split). `n` is a Rust integer, or an
    /// integer tensor, which may be traced; a tensor with axes gives a stack of keys.
    #[track_caller]
    pub fn fold_in(&self, n: impl Operand) -> Key {
        self.expect_single("fold_in");
        let counter = integer_bits("fold_in", n.value());
        let folding = self.encrypt(&Tensor::full([], FOLDING_COUNTER, DType::U64));
        Key { state: Key { state: folding }.encrypt(&counter) }
    }

    /// Integers of `dtype` in which every bit is random.
    #[track_caller]
    pub fn bits(&self, shape: impl Shape, dtype: DType) -> Tensor {
        Kind::Integer.expect_dtype("bits", dtype);
        self.random_bits("bits", shape.sizes(), dtype)
    }

    #[track_caller]
    fn random_bits(&self, op: &str, shape: &[usize], dtype: DType) -> Tensor {
        let words = self.words(op, shape);
        // Folding the halves together, as JAX does, gives its stream for the same seed.
        if dtype.size() == 8 { words } else { &words ^ (&words >> 32) }.cast(dtype)
    }

    /// One `U64` for each counter in row-major order.
    #[track_caller]
    fn words(&self, op: &str, shape: &[usize]) -> Tensor {
        self.expect_single(op);
        check::limits(op, DType::U64, shape);
        self.encrypt(&Tensor::arange(shape.iter().product(), DType::U64).reshape(shape))
    }

    #[track_caller]
    fn encrypt(&self, counters: &Tensor) -> Tensor {
        raw::binary(Binary::Threefry, &self.state.broadcast_to(counters.shape()), counters)
    }

    #[track_caller]
    fn expect_single(&self, op: &str) {
        require!(
            self.state.rank() == 0 && self.state.dtype() == DType::U64,
            "{op}: needs a single key, whose state is u64[], not {}", self.state.ty();
            "draw from each key of a stack with `vmap`"
        );
    }
}

/// An integer operand as `U64`. Negative values wrap.
#[track_caller]
fn integer_bits(op: &str, value: Value) -> Tensor {
    match value {
        Value::Tensor(x) => {
            Kind::Integer.expect(op, x);
            x.cast(DType::U64)
        }
        Value::Scalar(Scalar::Int(n), _) => Tensor::full([], n as u64, DType::U64),
        Value::Scalar(value, _) => refuse!("{op}: {value} is not an integer"; "pass an integer or an integer tensor"),
    }
}

/// Refuses Rust bounds that enclose nothing. Tensors are not read, so that they can be traced.
#[track_caller]
fn expect_ordered(op: &str, low: Value, high: Value) {
    if let (Value::Scalar(low, _), Value::Scalar(high, _)) = (low, high) {
        let ordered = match (low, high) {
            (Scalar::Int(low), Scalar::Int(high)) => low < high,
            _ => low.to_f64() < high.to_f64(),
        };
        require!(ordered, "{op}: the range from {low} to {high} is empty"; "give a lower bound below the upper one");
    }
}
