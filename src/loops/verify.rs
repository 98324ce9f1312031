//! Checking a nest's invariants, on which the safety of its machine code rests.

use super::{Access, Axes, Expr, Kind, Nest, Opcode, Ranges};

impl Nest {
    /// Panics unless it is well formed, and stays within buffers that have so many `bytes`.
    pub fn verify(&self, bytes: &dyn Fn(usize) -> usize) {
        let check = |holds: bool, what: &str| assert!(holds, "{what}, in {self}");
        check(self.sizes.iter().all(|&size| size > 1), "an axis has under two positions");
        for (position, (expr, kind)) in self.body.iter().enumerate() {
            check(
                expr.operands().iter().all(|operand| operand.index() < position),
                "a value is used before it is made",
            );
            check(self.is_well_typed(expr, *kind), "the kinds of an instruction disagree");
        }
        let all = || 0..self.sizes.len();
        for store in &self.stores {
            let written: Axes = all().filter(|&axis| store.fold.is_none() || !self.reduced.has(axis)).collect();
            check(Axes::of(&store.access.at) == written, "points share an element that is not folded");
            check(self.kind(store.value) == Kind::stored(store.access.dtype), "a store is of the wrong kind");
            check(store.fold.is_none() || store.access.dtype.size() >= 4, "a narrow dtype is folded");
        }
        let mut boxes = vec![Ranges::new()];
        for segments in all().map(|axis| self.segments(axis)) {
            let extended = |outer: &Ranges| {
                Vec::from_iter(segments.iter().map(|last| outer.iter().chain([last]).cloned().collect()))
            };
            boxes = boxes.iter().flat_map(extended).collect();
        }
        for ranges in boxes {
            let is_inside = |access: &Access, reach: i64| {
                let (least, greatest) = access.at.bounds(&ranges);
                least >= 0 && (greatest + reach + 1) as usize * access.dtype.size() <= bytes(access.buffer)
            };
            for ((expr, _), is_live) in self.body.iter().zip(self.live(&ranges)) {
                if let (Expr::Load(access, shift), true) = (expr, is_live) {
                    check(is_inside(access, shift.map_or(0, |shift| shift.most)), "a load is out of bounds");
                }
            }
            check(self.stores.iter().all(|store| is_inside(&store.access, 0)), "a store is out of bounds");
        }
    }

    fn is_well_typed(&self, expr: &Expr, kind: Kind) -> bool {
        match expr {
            Expr::Constant(bits) => bits & !kind.all_ones() == 0,
            Expr::Index(_) => kind != Kind::Mask,
            Expr::Load(access, shift) => {
                kind == Kind::stored(access.dtype) && shift.is_none_or(|shift| self.kind(shift.by) != Kind::Mask)
            }
            Expr::Apply(opcode, args) => {
                let last = self.kind(args[args.len() - 1]);
                let (masks, alike) = args.split_at(usize::from(*opcode == Opcode::Select));
                masks.iter().all(|&mask| self.kind(mask) == Kind::Mask)
                    && alike.iter().all(|&arg| self.kind(arg) == last)
                    && kind == opcode.result(last)
            }
            Expr::Case { before, after, .. } => [*before, *after].map(|side| self.kind(side)) == [kind; 2],
            Expr::Call(call) => {
                call.args.iter().all(|&(arg, dtype)| self.kind(arg) == Kind::stored(dtype))
                    && call
                        .shortcut
                        .is_none_or(|(mask, value)| [mask, value].map(|value| self.kind(value)) == [Kind::Mask, kind])
            }
        }
    }
}
