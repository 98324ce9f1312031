//! Constant folding, and identities that hold for every value, NaN and signed zeros included.

use super::simplify::Simplifier;
use crate::base::{Array, DType, TensorType};
use crate::ir::{Interpreter, Stage, refs};
use crate::ops::{
    Binary, Choose, Class, Convert, Emit, Primitive, Select, Solve, StopGradient, Structure, Unary, Val, View,
};

/// The most elements of a folded constant.
const FOLDED: usize = 16;

pub(super) fn rewrite<'e>(graph: &'e Simplifier, op: &dyn Primitive, args: &[Val<'e>]) -> Option<Val<'e>> {
    let x = args[0];
    if op.downcast::<StopGradient>().is_some() || op.downcast::<Convert>().is_some_and(|to| to.0 == x.dtype()) {
        return Some(x);
    }
    if let Some(folded) = fold(graph, op, args) {
        return Some(folded);
    }
    // These two differ from their parts only in their gradients, which have been taken by now.
    if op.downcast::<Choose>().is_some() {
        return Some(x.select(args[1], args[2]));
    }
    if op.downcast::<Solve>().is_some() {
        return op.decompose(args).map(|results| results[0]);
    }
    if op.downcast::<Select>().is_some() {
        let chosen = graph.number(x).map(|mask| args[if mask == 0.0 { 2 } else { 1 }]);
        return chosen.or(Some(args[1]).filter(|yes| yes.id == args[2].id));
    }
    if op.downcast() == Some(&Unary::Neg) {
        return graph.made_by::<Unary>(x).filter(|(inner, _)| *inner == Unary::Neg).map(|(_, args)| args[0]);
    }
    binary(graph, *op.downcast()?, x, args[1])
}

fn fold<'e>(graph: &'e Simplifier, op: &dyn Primitive, args: &[Val<'e>]) -> Option<Val<'e>> {
    // A repeated scalar stays one, which the other rules can see through.
    let is_repeat = matches!(op.structure(), Structure::View(View::Repeated(_)));
    if is_repeat || !matches!(op.class(), Class::Elementwise | Class::Reduction | Class::View) {
        return None;
    }
    let arrays: Vec<Array> = args.iter().map(|&arg| graph.constant(arg)).collect::<Option<_>>()?;
    let types: Vec<TensorType> = arrays.iter().map(Array::ty).collect();
    let [ty] = &op.infer(&refs(&types)).ok()?[..] else { return None };
    let folded =
        (ty.len() <= FOLDED).then(|| Interpreter::default().primitive(op, &refs(&arrays), graph.location()))?;
    Some(Val::constant(graph, folded.ok()?.pop()?))
}

fn binary<'e>(graph: &'e Simplifier, op: Binary, a: Val<'e>, b: Val<'e>) -> Option<Val<'e>> {
    let left = graph.number(a);
    let right = graph.number(b);
    let is_float = a.dtype().is_float();
    // Adding +0 turns -0 into +0, but adding -0 changes nothing.
    let is_zero = |number: Option<f64>, negative| {
        number.is_some_and(|n| n == 0.0 && (!is_float || n.is_sign_negative() == negative))
    };
    let is_same = a.id == b.id;
    let truth = |holds: bool| Val::filled(graph, u8::from(holds).into(), &a.ty().with_dtype(DType::Bool));
    match (op, left, right) {
        (Binary::And | Binary::Or | Binary::Max | Binary::Min, ..) if is_same => Some(a),
        (Binary::Lt | Binary::Gt, ..) if is_same => Some(truth(false)),
        (Binary::Eq | Binary::Le | Binary::Ge | Binary::Ne, ..) if is_same && !is_float => {
            Some(truth(op != Binary::Ne))
        }
        (Binary::Sub | Binary::Xor, ..) if is_same && !is_float => Some(a.full(0.0)),
        (Binary::Mul | Binary::And, _, Some(0.0)) if !is_float => Some(b),
        (Binary::Mul | Binary::And, Some(0.0), _) if !is_float => Some(a),
        (Binary::Or | Binary::Xor, _, Some(0.0)) => Some(a),
        (Binary::Or | Binary::Xor, Some(0.0), _) => Some(b),
        (Binary::Lt, _, Some(0.0)) if !is_float && !a.dtype().is_signed_integer() => Some(truth(false)),
        (Binary::Add, ..) if is_zero(right, true) => Some(a),
        (Binary::Add, ..) if is_zero(left, true) => Some(b),
        (Binary::Sub, ..) if is_zero(right, false) => Some(a),
        (Binary::Mul | Binary::Div | Binary::Pow, _, Some(1.0)) => Some(a),
        (Binary::Mul, Some(1.0), _) => Some(b),
        (Binary::Pow, _, Some(0.0)) => Some(a.full(1.0)),
        (Binary::Pow, _, Some(2.0)) => Some(a.square()),
        (Binary::Pow, _, Some(3.0)) if !a.dtype().is_half() => Some(a.square() * a),
        (Binary::Pow, _, Some(4.0)) if !a.dtype().is_half() => Some(a.square().square()),
        // The two differ at -0 and at -inf.
        (Binary::Pow, _, Some(0.5)) => Some(a.eq(f64::NEG_INFINITY).select(a, a.unary(Unary::Sqrt)).abs()),
        (Binary::Pow, _, Some(-1.0)) if is_float => Some(1.0 / a),
        (Binary::Div, _, Some(divisor)) if is_float && (-14..=14).any(|power| divisor == 2f64.powi(power)) => {
            Some(a * divisor.recip())
        }
        _ => None,
    }
}
