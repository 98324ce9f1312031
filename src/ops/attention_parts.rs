//! Attention and its derivatives as products and a softmax, with all the scores at once.

use smallvec::smallvec;

use super::attention::{Attention, Order};
use crate::base::{DType, shape};
use crate::kernels::{Hidden, Reduction};
use crate::ops::in_parts::tangents_in_parts;
use crate::ops::{Softmax, SoftmaxTangent, Unary, Val, Vals, one};

pub(super) fn value<'e>(op: &Attention, args: &[Val<'e>]) -> Vals<'e> {
    let weighing = Weighing::new(op, args, None, false);
    let last = args[0].rank() - 1;
    let statistics = [weighing.scores, weighing.weights].map(|x| {
        let greatest = x.reduce(Reduction::Max, &[last]);
        greatest.reshape(&shape::join(&[&greatest.shape(), &[1]]))
    });
    smallvec![weighing.result(), weighing.of_those_that_see(Val::concat(&statistics, last))]
}

/// The first result, in a form whose derivatives are free of what hidden keys hold.
pub(super) fn differentiable<'e>(op: &Attention, args: &[Val<'e>]) -> Val<'e> {
    Weighing::new(op, args, None, true).result()
}

pub(super) fn tangent<'e>(op: &Attention, args: &[Val<'e>]) -> Vals<'e> {
    let (first, ends, mask) = op.split(args);
    let primals: Vals = first[..3].iter().copied().chain(ends).chain(mask).collect();
    let tangents = Vec::from_iter(first[5..].iter().copied().map(Some).chain([None; 2]));
    let value = op.of_order(Order::Value);
    let changes = tangents_in_parts(&primals, &tangents, &|args| one(differentiable(&value, args)));
    one(changes[0].expect("the result depends on the values"))
}

pub(super) fn gradients<'e>(op: &Attention, args: &[Val<'e>]) -> Vals<'e> {
    let last = args[0].rank() - 1;
    let takes_part = args[Attention::STATISTICS].narrow(last, 1, 1).reshape(&args[0].shape()[..last]).ne(0.0);
    let weighing = Weighing::new(op, args, Some(takes_part), true);
    let cotangent = weighing.of_those_that_see(args[5]);
    let of_weights = cotangent.matmul(weighing.values.matrix_transpose());
    let of_weights = weighing.visible.map_or(of_weights, |visible| visible.choose(of_weights, 0.0));
    let of_scores = weighing.weights.apply(&SoftmaxTangent, &[of_weights]);
    smallvec![
        of_scores.matmul(weighing.keys) * op.scale(),
        of_scores.matrix_transpose().matmul(weighing.queries),
        weighing.weights.matrix_transpose().matmul(cotangent),
    ]
}

/// Whatever has no part in the result has been made zero, since a weight of zero times NaN would be NaN.
struct Weighing<'e> {
    /// Scaled.
    queries: Val<'e>,
    keys: Val<'e>,
    values: Val<'e>,
    /// Which keys each query sees, if the others are ignored.
    visible: Option<Val<'e>>,
    /// Which queries see any.
    sees: Option<Val<'e>>,
    scores: Val<'e>,
    weights: Val<'e>,
}

impl<'e> Weighing<'e> {
    /// Only a derivative multiplies by the keys after the mask, and so needs `clean_keys`.
    fn new(op: &Attention, args: &[Val<'e>], sees: Option<Val<'e>>, clean_keys: bool) -> Self {
        let (_, ends, mask) = op.split(args);
        let dtype = args[0].dtype();
        let last = args[0].rank() - 1;
        let [mut queries, mut keys, mut values] =
            [args[0] * op.scale(), args[1].convert(dtype), args[2].convert(dtype)];
        let shape = shape::resized(&queries.shape(), last, keys.shape()[last - 1]);
        let within = ends.map(|ends| Val::iota(ends.to, DType::I32, &shape, last).lt(ends.spread(&shape)));
        let added = mask.filter(|mask| mask.dtype() != DType::Bool);
        let allowed = match (added, op.hidden) {
            (None, _) => mask,
            (Some(added), Hidden::Ignored) => Some(added.ne(f64::NEG_INFINITY)),
            (Some(_), Hidden::Scored(_)) => None,
        };
        let shown = within.into_iter().chain(allowed).reduce(|a, b| a & b);
        let visible = shown.filter(|_| op.hidden == Hidden::Ignored);
        let sees = sees.or_else(|| visible.map(|visible| visible.reduce(Reduction::Max, &[last])));
        if let Some(seen) = visible.map(|visible| visible.reduce(Reduction::Max, &[last - 1])) {
            values = seen.choose(values, 0.0);
            keys = if clean_keys { seen.choose(keys, 0.0) } else { keys };
        }
        queries = sees.map_or(queries, |sees| sees.choose(queries, 0.0));

        let mut scores = queries.matmul(keys.matrix_transpose());
        scores = added.map_or(scores, |added| scores + added);
        if let Some(shown) = shown {
            let fill = if let Hidden::Scored(bits) = op.hidden { f64::from_bits(bits) } else { f64::NEG_INFINITY };
            scores = shown.choose(scores, fill);
        }
        scores = sees.map_or(scores, |sees| sees.unary(Unary::Not).choose(scores.full(0.0), scores));
        let weights = scores.apply(&Softmax { log: false }, &[]);
        Self { queries, keys, values, visible, sees, scores, weights }
    }

    fn of_those_that_see(&self, rows: Val<'e>) -> Val<'e> {
        self.sees.map_or(rows, |sees| sees.choose(rows, 0.0))
    }

    fn result(&self) -> Val<'e> {
        let Some(visible) = self.visible else { return self.of_those_that_see(self.weights.matmul(self.values)) };
        // A value that is not finite, and that only some queries see, is left out of the product and makes NaN of their rows.
        let last = visible.rank() - 1;
        let is_seen_by_all = visible.reduce(Reduction::Min, &[last - 1]).spread(&self.values.shape());
        let is_kept = is_seen_by_all | self.values.unary(Unary::Abs).lt(f64::INFINITY);
        let is_faulty = is_kept.unary(Unary::Not).reduce(Reduction::Max, &[last]);
        let sees_fault = (visible.matrix_transpose() & is_faulty.spread(&visible.matrix_transpose().shape()))
            .reduce(Reduction::Max, &[last - 1]);
        let result = self.weights.matmul(is_kept.choose(self.values, 0.0));
        self.of_those_that_see(result * sees_fault.choose(result.full(f64::NAN), 1.0))
    }
}
