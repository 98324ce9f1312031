//! Checks as ordinary ops, which any device can run.
//!
//! The status is two `i64`s: the number of the first check that failed, or 0, and the offending value. It passes through
//! branches and loops like any other value. After a failure the program runs on, since indexing clamps, but it has no
//! more effects and its `while_loop`s stop.

use std::cell::{Cell, RefCell};

use crate::base::{Array, DType, Location, Result, Scalar, TensorType};
use crate::ir::{Builder, Form, Graph, Nested, Scan, Stage, Values, refs, replay};
use crate::kernels::Reduction;
use crate::ops::{Check, Class, Id, Primitive, Val};

type Status = [Id; 2];

/// The checks that have been numbered, each with the dtype of its operand.
pub(crate) type Numbered = Vec<(Check, DType)>;

/// `graph`, whose only subgraphs are branches and loops, with the status as a last output in place of its checks.
pub(super) fn tracked(graph: &Graph) -> Result<(Graph, Numbered)> {
    let checks = RefCell::default();
    let at = graph.node(0).at;
    let graph = Graph::build(graph.input_types(), |builder, inputs| {
        let passed = builder.zeros(&word(), at);
        let tracker =
            Tracker { builder, checks: &checks, status: Cell::new([passed; 2]), may_have_failed: false.into() };
        let mut outputs = replay(graph, &tracker, inputs.to_vec())?;
        let status = tracker.status.get();
        outputs.push(builder.compute(&refs(&status), at, |_, x| Val::concat(&[x[0].repeat(1), x[1].repeat(1)], 0)));
        Ok(outputs)
    })?;
    Ok((graph, checks.into_inner()))
}

/// The error that a program's status stands for, if any.
pub(crate) fn failure(checks: &Numbered, status: &Array) -> Result<()> {
    let &[number, value] = status.data::<i64>() else { unreachable!("a status is two words") };
    let Some((check, dtype)) = (number as usize).checked_sub(1).map(|position| &checks[position]) else {
        return Ok(());
    };
    Err(check.error(if *dtype == DType::U64 { (value as u64).into() } else { value.into() }))
}

fn word() -> TensorType {
    TensorType::new(DType::I64, &[])
}

struct Tracker<'a> {
    builder: &'a Builder,
    checks: &'a RefCell<Numbered>,
    status: Cell<Status>,
    may_have_failed: Cell<bool>,
}

impl Stage for Tracker<'_> {
    type Value = Id;

    fn ty(&self, value: &Id) -> TensorType {
        self.builder.ty(value)
    }

    fn primitive(&self, op: &dyn Primitive, args: &[&Id], at: Location) -> Result<Values<Id>> {
        if let Some(check) = op.downcast::<Check>() {
            self.check(check, args[0], at);
            return Ok([*args[0]].into_iter().collect());
        }
        if op.class() != Class::Effect || !self.may_have_failed.get() {
            return self.builder.primitive(op, args, at);
        }
        let run =
            Graph::build(self.types(args), |builder, args| Ok(builder.primitive(op, &refs(args), at)?.into_vec()))?;
        let skip = Graph::build(self.types(args), |builder, _| {
            Ok(run.output_types().iter().map(|ty| builder.zeros(ty, at)).collect())
        })?;
        let passed = self.builder.compute(&[&self.status.get()[0]], at, |_, x| x[0].eq(0.0));
        self.builder.nested(&Form::Cond.with([run, skip]), &[&[&passed], args].concat(), at)
    }

    fn nested(&self, op: &Nested, args: &[&Id], at: Location) -> Result<Values<Id>> {
        let must_stop = |body: &Graph| body.has_effects() || body.may_never_end();
        let must_stop = matches!(op.form, Form::While { .. }) || op.bodies.iter().any(must_stop);
        let needs_status = op.bodies.iter().any(Graph::has_checks) || (must_stop && self.may_have_failed.get());
        if !needs_status {
            return self.builder.nested(op, args, at);
        }
        self.may_have_failed.set(true);
        let bodies: Vec<Graph> = op.bodies.iter().map(|body| self.with_status(body)).collect::<Result<_>>()?;
        let args = Vec::from_iter(args.iter().map(|&&arg| arg));
        let status = self.status.get();
        let mut results = match op.form {
            Form::Cond => {
                self.builder.nested(&op.form.with(bodies), &refs(&[&args[..1], &status, &args[1..]].concat()), at)?
            }
            Form::Scan(scan) => {
                let form = Form::Scan(Scan { carries: scan.carries + status.len(), ..scan });
                self.builder.nested(&form.with(bodies), &refs(&[&status[..], &args].concat()), at)?
            }
            Form::While { carries } => self.while_loop(&bodies[0], &bodies[1], carries, &args, at)?,
            form => unreachable!("a {} has been inlined", form.name()),
        };
        self.status.set([results.remove(0), results.remove(0)]);
        Ok(results)
    }
}

impl Tracker<'_> {
    fn types(&self, values: &[&Id]) -> Vec<TensorType> {
        values.iter().map(|value| self.ty(value)).collect()
    }

    /// Chooses the offender as `Check::offender` does.
    fn check(&self, check: &Check, x: &Id, at: Location) {
        let builder = self.builder;
        let ty = self.ty(x);
        self.checks.borrow_mut().push((check.clone(), ty.dtype));
        let number = self.checks.borrow().len() as f64;
        for (kind, limit) in [(Reduction::Max, *check.allowed.end()), (Reduction::Min, *check.allowed.start())] {
            let is_max = kind == Reduction::Max;
            let (Scalar::Int(lowest), Scalar::Int(highest)) = (ty.dtype.lowest(), ty.dtype.highest()) else {
                unreachable!("floats are not checked")
            };
            if if is_max { limit >= highest } else { limit <= lowest } {
                continue;
            }
            let [first, value] = self.status.get();
            let extreme = builder.compute(&[x], at, |_, x| x[0].reduce(kind, &Vec::from_iter(0..ty.rank())));
            let is_first = builder.compute(&[&extreme, &first], at, |to, x| {
                let is_past = |limit| if is_max { x[0].gt(limit) } else { x[0].lt(limit) };
                let none_failed = x[1].eq(0.0);
                // A limit at the far side of the dtype allows nothing.
                match (lowest..=highest).contains(&limit) {
                    true => is_past(Val::scalar(to, Scalar::Int(limit), ty.dtype)) & none_failed,
                    false => none_failed,
                }
            });
            self.status.set([
                builder.compute(&[&is_first, &first], at, |_, x| x[0].select(x[1].full(number), x[1])),
                builder.compute(&[&is_first, &extreme, &value], at, |_, x| x[0].select(x[1].convert(DType::I64), x[2])),
            ]);
        }
        self.may_have_failed.set(true);
    }

    /// `body` with the status before its inputs and before its outputs.
    fn with_status(&self, body: &Graph) -> Result<Graph> {
        Graph::build([word(), word()].into_iter().chain(body.input_types()), |builder, inputs| {
            let (&status, inputs) = inputs.split_first_chunk().expect("declared above");
            let tracker = Tracker { builder, checks: self.checks, status: status.into(), may_have_failed: true.into() };
            let outputs = replay(body, &tracker, inputs.to_vec())?;
            Ok([&tracker.status.get()[..], &outputs].concat())
        })
    }

    /// A loop's own test cannot pass the status on, so `test` runs before the loop and after each `step`, and its answer
    /// is one more carry. Gives the status, and then the carries.
    fn while_loop(&self, test: &Graph, step: &Graph, carries: usize, args: &[Id], at: Location) -> Result<Values<Id>> {
        let own = self.status.get().len() + carries;
        let tested = |builder: &Builder, state: &[Id], constants: &[Id]| {
            let results = replay(test, builder, [state, constants].concat())?;
            let (status, going) = results.split_at(results.len() - 1);
            let going = builder.compute(&[&status[0], &going[0]], at, |_, x| x[0].eq(0.0) & x[1]);
            Ok([status, &state[status.len()..], &[going]].concat())
        };
        let (init, constants) = args.split_at(carries);
        let init = [&tested(self.builder, &[&self.status.get(), init].concat(), constants)?, constants].concat();
        let types = self.types(&refs(&init));
        let goes_on = Graph::build(types.clone(), |_, state| Ok(vec![state[own]]))?;
        let step = Graph::build(types, |builder, state| {
            let constants = &state[own + 1..];
            tested(builder, &replay(step, builder, [&state[..own], constants].concat())?, constants)
        })?;
        let mut results =
            self.builder.nested(&Form::While { carries: own + 1 }.with([goes_on, step]), &refs(&init), at)?;
        results.pop();
        Ok(results)
    }
}
