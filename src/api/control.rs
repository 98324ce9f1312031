//! Branches and loops that depend on tensors. Run eagerly they are plain Rust; traced, they become XLA's own.

use std::ops::Range;
use std::panic::Location;

use super::like::{check_carry, check_like, entries, types_of};
use crate::base::{DType, OrRaise, TensorType, misuse, raise, shape};
use crate::ir::{Form, Nested, Scan, Stage, refs};
use crate::tensor::{Level, Mode, Recording, Tensor, TensorGroup, record};
use crate::{raw, transforms};

/// `if_true()` if `predicate`, a `bool` scalar, is true, and otherwise `if_false()`. In a trace both are traced, and
/// must give the same types, but only one runs.
#[track_caller]
pub fn cond<Y: TensorGroup>(predicate: &Tensor, if_true: impl FnOnce() -> Y, if_false: impl FnOnce() -> Y) -> Y {
    check_predicate("cond", predicate.ty());
    let mode = Mode::current();
    if !mode.recording && !mode.lazy {
        return if predicate.item().or_raise() { if_true() } else { if_false() };
    }
    let mut first = None;
    let mut second = None;
    let branches = vec![
        record("a branch of `cond`", &[], |_| first.insert(if_true()).tensors()),
        record("a branch of `cond`", &[], |_| second.insert(if_false()).tensors()),
    ];
    let (first, second) = first.zip(second).expect("both bodies ran");
    check_like("cond: the second branch is not like the first", &second, &first, &types_of(&first)).or_raise();
    let (bodies, captures) = Recording::share_captures(branches).or_raise();
    first.with_tensors(apply(&Form::Cond.with(bodies), vec![predicate.clone()], captures))
}

/// Replaces the carry, which starts as `init`, by `step(carry)` while `condition(&carry)` is true.
///
/// The carry's types and static parts cannot change. Its gradient needs no bound on the number of steps: the backward
/// pass keeps a fixed number of carries, and computes the others again.
#[track_caller]
pub fn while_loop<C: TensorGroup>(mut condition: impl FnMut(&C) -> Tensor, mut step: impl FnMut(C) -> C, init: C) -> C {
    const CHANGED: &str = "while_loop: the carry changes";
    let types = types_of(&init);
    let like = crate::tensor::group::template(&init);
    if runs_directly() {
        let mut carry = init;
        loop {
            let going = condition(&carry);
            check_predicate("while_loop", going.ty());
            if !going.item::<bool>().or_raise() {
                return carry;
            }
            carry = step(carry);
            check_carry(CHANGED, &carry, &like, &types).or_raise();
        }
    }
    let test = record("the condition of `while_loop`", &types, |carry| vec![condition(&like.with_tensors(carry))]);
    let mut next = None;
    check_predicate("while_loop", &test.graph.output_types()[0]);
    let body =
        record("the step of `while_loop`", &types, |carry| next.insert(step(like.with_tensors(carry))).tensors());
    check_carry(CHANGED, &next.expect("the body ran"), &like, &types).or_raise();
    let (bodies, captures) = Recording::share_captures(vec![test, body]).or_raise();
    like.with_tensors(apply(&Form::While { carries: types.len() }.with(bodies), init.tensors(), captures))
}

/// Runs `step` on the carry, which starts as `init`, and each entry along the first axis of `xs`. Gives the last carry,
/// and the steps' other results stacked. The carry's types and static parts cannot change.
///
/// ```
/// use tracewright::prelude::*;
///
/// let (total, before) = scan(|sum: Tensor, x: &Tensor| (&sum + x, sum), Tensor::from(0), &Tensor::from([1, 2, 3]));
/// assert_eq!((total.item::<i32>()?, before.to_vec::<i32>()?), (6, vec![0, 1, 3]));
/// # Ok::<(), tracewright::Error>(())
/// ```
#[track_caller]
pub fn scan<C: TensorGroup, X: TensorGroup, Y: TensorGroup>(
    step: impl FnMut(C, &X) -> (C, Y),
    init: C,
    xs: &X,
) -> (C, Y) {
    scan_as("scan: the carry changes", step, init, xs)
}

/// Replaces the carry, which starts as `init`, by `step(i, carry)` for each `i` of the range, which is a rank-0 `I64`. Its
/// body is traced once, and it can be differentiated as [`scan`] can.
///
/// ```
/// use tracewright::prelude::*;
///
/// assert_eq!(fori_loop(1..5, |i, product| product * i, Tensor::from(1i64)).item::<i64>()?, 24);
/// # Ok::<(), tracewright::Error>(())
/// ```
#[doc(alias = "repeat", alias = "for_loop")]
#[track_caller]
pub fn fori_loop<C: TensorGroup>(range: Range<usize>, mut step: impl FnMut(&Tensor, C) -> C, init: C) -> C {
    let indices = Tensor::arange(range.len(), DType::I64) + range.start;
    scan_as("fori_loop: the carry changes", |carry, index| (step(index, carry), ()), init, &indices).0
}

/// `changed` begins the error for a carry that is not like the first.
#[track_caller]
fn scan_as<C: TensorGroup, X: TensorGroup, Y: TensorGroup>(
    changed: &str,
    mut step: impl FnMut(C, &X) -> (C, Y),
    init: C,
    xs: &X,
) -> (C, Y) {
    let (length, entry_types) = entries("scan", xs).or_raise();
    let types = types_of(&init);
    let like = crate::tensor::group::template(&init);
    if runs_directly() && length > 0 {
        let mut carry = init;
        let mut ys = Vec::new();
        for index in 0..length {
            let (next, y) = step(carry, &xs.map_tensors(|sequence| sequence.i(index)));
            check_carry(changed, &next, &like, &types).or_raise();
            let first = ys.first().unwrap_or(&y);
            check_like("scan: a step's result is not like the first", &y, first, &types_of(first)).or_raise();
            carry = next;
            ys.push(y);
        }
        return (carry, stack(&ys));
    }
    let mut results = None;
    let Recording { graph, captures } =
        record("the step of `scan`", &[&types[..], &entry_types].concat(), |mut carry| {
            let x = xs.with_tensors(carry.split_off(types.len()));
            results.insert(step(like.with_tensors(carry), &x)).tensors()
        });
    let results = results.expect("the body ran");
    check_carry(changed, &results.0, &like, &types).or_raise();
    let scan = Scan { carries: types.len(), sequences: entry_types.len(), length, reverse: false };
    results.with_tensors(apply(&Form::Scan(scan).with([graph]), [init.tensors(), xs.tensors()].concat(), captures))
}

/// `f()`, in a trace `within` something. Its checks are silent where `counts`, one bool, is false.
#[track_caller]
pub(crate) fn checked_only_if<Y: TensorGroup>(within: &'static str, counts: &Tensor, f: impl FnOnce() -> Y) -> Y {
    let mut y = None;
    let Recording { graph, captures } = record(within, &[], |_| y.insert(f()).tensors());
    let call = Form::Call.with([transforms::checked_only_if(&graph).or_raise()]);
    y.expect("the body ran").with_tensors(apply(&call, captures, vec![counts.clone()]))
}

/// Whether a loop can be a Rust loop. Under autodiff it is recorded, to be differentiated as a whole.
fn runs_directly() -> bool {
    matches!(Mode::current(), Mode { depth: 0, lazy: false, .. })
}

#[track_caller]
pub(super) fn apply(op: &Nested, args: Vec<Tensor>, captures: Vec<Tensor>) -> Vec<Tensor> {
    Level::innermost().nested(op, &refs(&[args, captures].concat()), Location::caller()).or_raise().into_vec()
}

#[track_caller]
fn check_predicate(name: &str, ty: &TensorType) {
    if ty.dtype != DType::Bool || ty.rank() != 0 {
        let error = misuse!("{name}: the condition is {ty}, but must be one bool");
        raise(
            error
                .help("compare to get bools, and reduce them with `any` or `all`; `select` chooses element by element"),
        );
    }
}

fn stack<Y: TensorGroup>(ys: &[Y]) -> Y {
    let rows: Vec<Vec<Tensor>> = ys.iter().map(TensorGroup::tensors).collect();
    let column = |position: usize| {
        let shape = shape::join(&[&[1], rows[0][position].shape()]);
        raw::concat(&refs(&rows.iter().map(|row| raw::reshape(&row[position], &shape)).collect::<Vec<_>>()), 0)
    };
    ys[0].with_tensors((0..rows[0].len()).map(column))
}
