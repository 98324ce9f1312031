//! Running ops one at a time on the native kernels.

use smallvec::SmallVec;

use super::{Form, Graph, Nested, Scan, Stage, Values, refs, replay};
use crate::base::{Array, DType, Error, ErrorKind, Location, Output, Result, TensorType};
use crate::hlo;
use crate::kernels::{self, Reduction};
use crate::ops::{Class, Primitive, Results};

/// The stage that computes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Interpreter {
    /// Whether an op that makes a NaN from operands without one is an error.
    pub check_nans: bool,
}

impl Interpreter {
    pub fn run(&self, graph: &Graph, args: &[&Array]) -> Result<Vec<Array>> {
        replay(graph, self, args.iter().copied().cloned())
    }

    fn holds_nan(&self, x: &Array, at: Location) -> bool {
        let any = |x: &Array| {
            self.unchecked()
                .compute(&[x], at, |_, x| x[0].ne(x[0]).reduce(Reduction::Max, &Vec::from_iter(0..x[0].rank())))
        };
        x.dtype().is_inexact() && is_true(&any(x))
    }

    fn unchecked(&self) -> Self {
        Self { check_nans: false }
    }

    fn scan(&self, scan: Scan, body: &Graph, args: &[&Array]) -> Result<Vec<Array>> {
        let mut carries: Vec<Array> = args[..scan.carries].iter().copied().cloned().collect();
        let mut stacks = vec![Vec::new(); body.outputs().len() - scan.carries];
        for step in 0..scan.length {
            let index = if scan.reverse { scan.length - 1 - step } else { step };
            let entries = args[scan.carries..scan.constants()].iter().map(|sequence| sequence.entry(index));
            let constants = args[scan.constants()..].iter().copied().cloned();
            carries = replay(body, self, carries.into_iter().chain(entries).chain(constants))?;
            stacks.iter_mut().zip(carries.drain(scan.carries..)).for_each(|(stack, entry)| stack.push(entry));
        }
        for (mut stack, &entry) in stacks.into_iter().zip(&body.outputs()[scan.carries..]) {
            if scan.reverse {
                stack.reverse();
            }
            let ty = scan.stacked(body.ty(entry));
            let mut out = Output::new(ty.dtype, &ty.shape)?;
            kernels::stack(&stack, &mut out);
            carries.push(out.finish());
        }
        Ok(carries)
    }
}

fn is_true(predicate: &Array) -> bool {
    debug_assert_eq!(predicate.dtype(), DType::Bool);
    predicate.bytes()[0] != 0
}

impl Stage for Interpreter {
    type Value = Array;

    fn ty(&self, value: &Array) -> TensorType {
        value.ty()
    }

    fn primitive(&self, op: &dyn Primitive, args: &[&Array], at: Location) -> Result<Values<Array>> {
        let arg_types: SmallVec<[TensorType; 3]> = args.iter().map(|arg| arg.ty()).collect();
        let types = op.infer(&refs(&arg_types))?;
        let mut out = Results::new(&types);
        op.eval(args, &mut out)?;
        let results: Values<Array> = out.finish().collect();
        let makes_nan = || results.iter().any(|x| self.holds_nan(x, at)) && !args.iter().any(|x| self.holds_nan(x, at));
        if self.check_nans && op.class() != Class::Source && makes_nan() {
            let message = format!("{}: made a NaN from {}", op.name(), hlo::list(&arg_types));
            return Err(Error::new(ErrorKind::Execution, message).at(at));
        }
        Ok(results)
    }

    fn nested(&self, op: &Nested, args: &[&Array], _: Location) -> Result<Values<Array>> {
        let results = match op.form {
            Form::Call | Form::Checkpoint | Form::LinearSolve { .. } | Form::Native { .. } => {
                self.run(op.body(), args)?
            }
            Form::Cond => self.run(&op.bodies[usize::from(!is_true(args[0]))], &args[1..])?,
            Form::While { carries } => {
                let mut state: Vec<Array> = args.iter().copied().cloned().collect();
                while is_true(&self.run(&op.bodies[0], &refs(&state))?[0]) {
                    let next = self.run(&op.bodies[1], &refs(&state))?;
                    state.splice(..carries, next);
                }
                state.truncate(carries);
                state
            }
            Form::Scan(scan) => self.scan(scan, op.body(), args)?,
            Form::CustomVjp { outputs, .. } | Form::CustomJvp { outputs, .. } => {
                args[..outputs].iter().copied().cloned().collect()
            }
            Form::Pullback { .. } | Form::TapedWhile { .. } => unreachable!("tapes are never run as they are"),
        };
        Ok(results.into())
    }
}
