//! The one way for a program to fail on a value.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::*;
use crate::base::{Array, Error, ErrorKind, Location, Result, TensorType, ensure};
use crate::kernels;

/// Its operand, of integers or bools, if every element is `allowed`; otherwise an error. A predicate is allowed to be 1.
///
/// It is kept even if nothing uses its result. But it is no effect: it may be repeated, and runs on any device.
#[derive(Clone, PartialEq, Hash)]
pub(crate) struct Check {
    pub allowed: RangeInclusive<i128>,
    pub complaint: Arc<Complaint>,
    /// A node's location is outside every key, so a program could be shared with another line that reads the same.
    pub at: Location,
}

/// What a failed check says.
#[derive(PartialEq, Hash)]
pub(crate) enum Complaint {
    /// A bad argument, with the offending value between two texts.
    Value { before: String, after: String, help: String },
    /// The user's own words.
    Assertion(String),
}

impl Check {
    /// The element of `x` to complain of: the greatest if that is too great, or else the least if that is too small.
    pub fn offender(allowed: &RangeInclusive<i128>, x: &Array) -> Option<i128> {
        let (least, greatest) = kernels::extremes(x)?.into_inner();
        (greatest > *allowed.end()).then_some(greatest).or((least < *allowed.start()).then_some(least))
    }

    pub fn verify(&self, x: &Array) -> Result<()> {
        Self::offender(&self.allowed, x).map_or(Ok(()), |offender| Err(self.error(offender)))
    }

    pub fn error(&self, offender: i128) -> Error {
        let error = match &*self.complaint {
            Complaint::Value { before, after, help } => {
                Error::new(ErrorKind::Misuse, format_args!("{before}{offender}{after}")).help(help)
            }
            Complaint::Assertion(message) => {
                Error::new(ErrorKind::Execution, format_args!("assertion failed: {message}"))
            }
        };
        error.at(self.at)
    }
}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.complaint {
            Complaint::Value { .. } => write!(f, "Check({:?})", self.allowed),
            Complaint::Assertion(message) => write!(f, "Check({message:?})"),
        }
    }
}

impl Primitive for Check {
    fn name(&self) -> &'static str {
        "check"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        ensure!(!args[0].dtype.is_inexact(), "check: cannot take {}", args[0]);
        Ok(one(args[0].clone()))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        self.verify(args[0])?;
        out.view(args[0].clone())
    }

    fn lower<'e>(&self, _: &'e Lowering, _: &[Val<'e>], _: &[TensorType]) -> Vals<'e> {
        unreachable!("checks are taken out of a graph before it is optimised")
    }

    fn jvp<'e>(&self, _: &[Val<'e>], _: &[Val<'e>], _: &[Option<Val<'e>>]) -> Tangents<'e> {
        unreachable!("no operand has a tangent")
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }
}
