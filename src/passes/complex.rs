//! Keeping the parts of complex numbers apart, so that the later passes and the loop compiler see real ops.
//!
//! Each op takes its operands apart and puts its results together, and `cancel` then removes what lies between two of them.
//! Whole complex numbers are left only at the ends of a program, and around transforms and factorisations.

use super::simplify::Simplifier;
use crate::base::{Location, Result, TensorType};
use crate::ir::{Builder, Form, Graph, Nested, Op, Scan, Scope, Stage, Values, refs, replay};
use crate::ops::{Complex, Id, Part, Primitive, Val, Vals, on_parts};

pub(super) fn has_work(graph: &Graph) -> bool {
    let is_complex = |value: Id| graph.ty(value).dtype.is_complex();
    graph.inputs().iter().copied().any(is_complex)
        || graph.nodes().any(|node| {
            node.results().any(is_complex) || node.op.nested().is_some_and(|op| op.bodies.iter().any(has_work))
        })
}

/// `graph` has no subgraphs but branches and loops.
pub(super) fn run(graph: &Graph) -> Result<Graph> {
    graph.rewrite(|builder, node, args| match &node.op {
        Op::Primitive(op) => Ok(Some(Splitting(builder).primitive(&**op, &refs(args), node.at)?.into_vec())),
        Op::Nested(op) => {
            let op = with_parts(op, &graph.types(&node.args), node.at)?;
            let results = builder.nested(&op, &refs(&apart(builder, args, node.at)), node.at)?;
            Ok(Some(together(builder, &results, &graph.types(&Vec::from_iter(node.results())), node.at)))
        }
    })
}

/// Builds ops on parts. A rule for parts may itself use complex ops.
struct Splitting<'b>(&'b Builder);

impl Stage for Splitting<'_> {
    type Value = Id;

    fn ty(&self, value: &Id) -> TensorType {
        self.0.ty(value)
    }

    fn primitive(&self, op: &dyn Primitive, args: &[&Id], at: Location) -> Result<Values<Id>> {
        let scope = Scope::new(self, at);
        match on_parts(op, &args.iter().map(|&&arg| scope.val(arg)).collect::<Vals>()) {
            Some(results) => Ok(results.into_iter().map(|result| scope.get(result)).collect()),
            None => self.0.primitive(op, args, at),
        }
    }

    fn nested(&self, _: &Nested, _: &[&Id], _: Location) -> Result<Values<Id>> {
        unreachable!("rules use only primitives")
    }
}

/// The rule of `simplify` for `Part` and `Complex`.
pub(super) fn cancel<'e>(graph: &'e Simplifier, op: &dyn Primitive, args: &[Val<'e>]) -> Option<Val<'e>> {
    if let Some(&part) = op.downcast::<Part>() {
        let joined = graph.made_by::<Complex>(args[0]).map(|(_, parts)| parts[usize::from(part == Part::Imaginary)]);
        return joined.or_else(|| Some(Val::constant(graph, part.of(&graph.constant(args[0])?))));
    }
    op.downcast::<Complex>()?;
    match (graph.made_by(args[0])?, graph.made_by(args[1])?) {
        ((Part::Real, first), (Part::Imaginary, second)) if first[0].id == second[0].id => Some(first[0]),
        _ => None,
    }
}

/// `op`, which has operands of these `types`, with two operands or results for each complex one.
fn with_parts(op: &Nested, types: &[TensorType], at: Location) -> Result<Nested> {
    let count = |types: &[TensorType]| part_types(types).len();
    let form = match op.form {
        Form::While { carries } => Form::While { carries: count(&types[..carries]) },
        Form::Scan(scan) => {
            let sequences = count(&types[scan.carries..scan.constants()]);
            Form::Scan(Scan { carries: count(&types[..scan.carries]), sequences, ..scan })
        }
        form => form,
    };
    let split = |body: &Graph| {
        let types = body.input_types();
        Graph::build(part_types(&types), |builder, parts| {
            let results = replay(&run(body)?, builder, together(builder, parts, &types, at))?;
            Ok(apart(builder, &results, at))
        })
    };
    Ok(form.with(op.bodies.iter().map(split).collect::<Result<Vec<_>>>()?))
}

fn part_types(types: &[TensorType]) -> Vec<TensorType> {
    let parts = |ty: &TensorType| {
        vec![TensorType { dtype: ty.dtype.real(), ..ty.clone() }; 1 + usize::from(ty.dtype.is_complex())]
    };
    types.iter().flat_map(parts).collect()
}

fn apart(builder: &Builder, values: &[Id], at: Location) -> Vec<Id> {
    let parts = |value: &Id| match builder.ty(value).dtype.is_complex() {
        true => [Part::Real, Part::Imaginary]
            .map(|part| builder.compute(&[value], at, |_, x| x[0].apply(&part, &[])))
            .into(),
        false => vec![*value],
    };
    values.iter().flat_map(parts).collect()
}

/// Values of these `types`, from their `parts`.
fn together(builder: &Builder, parts: &[Id], types: &[TensorType], at: Location) -> Vec<Id> {
    let mut parts = parts.iter();
    let mut next = || parts.next().expect("there is a value for each part");
    let whole = |ty: &TensorType| match ty.dtype.is_complex() {
        true => builder.compute(&[next(), next()], at, |_, x| x[0].with_imag(x[1])),
        false => *next(),
    };
    types.iter().map(whole).collect()
}
