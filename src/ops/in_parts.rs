//! Differentiating a composite op through the ops that it is made of.

use std::cell::RefCell;

use super::*;
use crate::base::{Location, TensorType};

/// The tangents of what `parts` makes of `args`. Its ops are applied again.
pub(super) fn tangents_in_parts<'e>(
    args: &[Val<'e>],
    tangents: &[Option<Val<'e>>],
    parts: &dyn for<'d> Fn(&[Val<'d>]) -> Vals<'d>,
) -> Tangents<'e> {
    let duals = Duals { to: args[0].to, values: RefCell::default() };
    let duals_of_args = args.iter().zip(tangents).map(|(&arg, &tangent)| Val::new(&duals, duals.add(arg, tangent)));
    let results = parts(&duals_of_args.collect::<Vals>());
    results.iter().map(|result| duals.get(result.id).1).collect()
}

/// Applies each op, and then its `jvp` rule. It numbers values itself, since one value may be given twice, with
/// different tangents.
struct Duals<'e> {
    to: &'e dyn Emit,
    values: RefCell<Vec<(Val<'e>, Option<Val<'e>>)>>,
}

impl<'e> Duals<'e> {
    fn add(&self, value: Val<'e>, tangent: Option<Val<'e>>) -> Id {
        let mut values = self.values.borrow_mut();
        values.push((value, tangent.filter(|_| value.dtype().is_inexact())));
        Id(values.len() as u32 - 1)
    }

    fn get(&self, id: Id) -> (Val<'e>, Option<Val<'e>>) {
        self.values.borrow()[id.index()]
    }
}

impl Emit for Duals<'_> {
    fn emit(&self, op: &dyn Primitive, args: &[Id]) -> Ids {
        let (args, tangents): (Vals, Tangents) = args.iter().map(|&arg| self.get(arg)).unzip();
        let results = self.to.emit(op, &args.iter().map(|arg| arg.id).collect::<Ids>());
        let results: Vals = results.into_iter().map(|result| Val::new(self.to, result)).collect();
        let is_active =
            tangents.iter().any(Option::is_some) && results.iter().any(|result| result.dtype().is_inexact());
        let mut tangents = if is_active { op.jvp(&args, &results, &tangents) } else { Tangents::new() }.into_iter();
        results.into_iter().map(|result| self.add(result, tangents.next().flatten())).collect()
    }

    fn ty(&self, value: Id) -> TensorType {
        self.get(value).0.ty()
    }

    fn location(&self) -> Location {
        self.to.location()
    }
}
