//! Appending to a body. Equal instructions are merged, and each is simplified as it comes.

use std::cell::RefCell;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::{Access, Affine, Axes, Call, Expr, Kind, Nest, Opcode, Shift, Store, Value, peephole};
use crate::base::{DType, Dims};

/// Room for most bodies, since growing the set is a good part of building one.
const USUAL_LENGTH: usize = 28;

pub(crate) struct Builder(RefCell<IndexSet<(Expr, Kind), FxBuildHasher>>);

impl Default for Builder {
    fn default() -> Self {
        Self(IndexSet::with_capacity_and_hasher(USUAL_LENGTH, FxBuildHasher).into())
    }
}

impl Builder {
    pub fn kind(&self, value: Value) -> Kind {
        self.0.borrow()[value.index()].1
    }

    pub fn as_constant(&self, value: Value) -> Option<u64> {
        if let Expr::Constant(bits) = self.0.borrow()[value.index()].0 { Some(bits) } else { None }
    }

    /// The operands of `value`, if `opcode` made it.
    pub fn made_by<const N: usize>(&self, opcode: Opcode, value: Value) -> Option<[Value; N]> {
        match &self.0.borrow()[value.index()].0 {
            Expr::Apply(made_by, args) if *made_by == opcode => args[..].try_into().ok(),
            _ => None,
        }
    }

    pub fn is_load_of(&self, dtype: DType, value: Value) -> bool {
        matches!(&self.0.borrow()[value.index()].0, Expr::Load(access, _) if access.dtype == dtype)
    }

    pub fn constant(&self, bits: u64, kind: Kind) -> Value {
        self.push(Expr::Constant(bits & kind.all_ones()), kind)
    }

    pub fn index(&self, at: Affine, kind: Kind) -> Value {
        at.as_constant().map_or_else(|| self.push(Expr::Index(at), kind), |at| self.constant(at as u64, kind))
    }

    pub fn load(&self, mut access: Access, shift: Option<Shift>) -> Value {
        let known = shift.and_then(|shift| self.as_constant(shift.by));
        access.at.offset += known.unwrap_or(0) as i64;
        let kind = Kind::stored(access.dtype);
        self.push(Expr::Load(access, shift.filter(|_| known.is_none())), kind)
    }

    pub fn apply(&self, opcode: Opcode, args: &[Value]) -> Value {
        let operand = self.kind(args[args.len() - 1]);
        let kind = opcode.result(operand);
        if let Some(bits) = args.iter().map(|&arg| self.as_constant(arg)).collect::<Option<SmallVec<[u64; 3]>>>() {
            return self.constant(opcode.evaluate(operand, &bits), kind);
        }
        peephole::simplify(self, opcode, args).unwrap_or_else(|| self.push(Expr::Apply(opcode, args.into()), kind))
    }

    /// `opcode` on `value` and a constant of its kind.
    pub fn apply_with(&self, opcode: Opcode, value: Value, bits: u64) -> Value {
        self.apply(opcode, &[value, self.constant(bits, self.kind(value))])
    }

    /// `below` where `at < bound`, and `otherwise` elsewhere. `at` depends on at most one axis.
    pub fn case(&self, at: &Affine, bound: i64, below: Value, otherwise: Value) -> Value {
        if at.as_constant().is_some() || below == otherwise {
            return if at.offset < bound { below } else { otherwise };
        }
        let (axis, cut, holds_before) = at.crossing(bound).expect("a case looks at one axis");
        let [before, after] = if holds_before { [below, otherwise] } else { [otherwise, below] };
        self.push(Expr::Case { axis, cut, before, after }, self.kind(below))
    }

    pub fn call(&self, mut call: Call) -> Value {
        match call.shortcut.map(|(mask, value)| (self.as_constant(mask), value)) {
            Some((Some(0), value)) => return value,
            Some((Some(_), _)) => call.shortcut = None,
            _ => {}
        }
        let kind = Kind::stored(call.dtype);
        self.push(Expr::Call(Box::new(call)), kind)
    }

    pub fn finish(self, sizes: Dims, reduced: Axes, stores: Vec<Store>) -> Nest {
        let mut nest = Nest { sizes, reduced, body: self.0.into_inner().into_iter().collect(), stores };
        nest.prune();
        nest
    }

    fn push(&self, expr: Expr, kind: Kind) -> Value {
        Value(self.0.borrow_mut().insert_full((expr, kind)).0 as u32)
    }
}
