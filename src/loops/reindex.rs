//! The same nest over other axes: split, unrolled or coalesced.

use super::{Access, Affine, Axes, Builder, Expr, Nest, Shift, Store, Value};
use crate::base::{Dims, shape};

impl Builder {
    /// Appends `nest`'s body with each of its axes as `axes` gives it, and returns its stores. `forward` may give the
    /// value of a load. No guarded axis may become more than one.
    pub fn append(
        &self,
        nest: &Nest,
        axes: &[Affine],
        forward: &mut dyn FnMut(&Access, bool) -> Option<Value>,
    ) -> Vec<Store> {
        let moved = |access: &Access| Access { at: access.at.substituted(axes), ..*access };
        let mut copies: Vec<Value> = Vec::with_capacity(nest.body.len());
        for (expr, kind) in &nest.body {
            let mut expr = expr.clone();
            expr.rename(|operand| copies[operand.index()]);
            copies.push(match expr {
                Expr::Constant(bits) => self.constant(bits, *kind),
                Expr::Index(at) => self.index(at.substituted(axes), *kind),
                Expr::Load(access, shift) => self.forwarded(moved(&access), shift, forward),
                Expr::Apply(opcode, args) => self.apply(opcode, &args),
                Expr::Case { axis, cut, before, after } => self.case(&axes[axis], cut, before, after),
                Expr::Call(call) => self.call(*call),
            });
        }
        let copy = |store: &Store| Store { access: moved(&store.access), value: copies[store.value.index()], ..*store };
        nest.stores.iter().map(copy).collect()
    }

    fn forwarded(
        &self,
        access: Access,
        shift: Option<Shift>,
        forward: &mut dyn FnMut(&Access, bool) -> Option<Value>,
    ) -> Value {
        forward(&access, shift.is_some()).unwrap_or_else(|| self.load(access, shift))
    }
}

impl Nest {
    /// Each of its axes in terms of `sizes`, which splits some of them into several, and which of those are reduced.
    pub fn split_into(&self, sizes: &[usize]) -> Option<(Vec<Affine>, Axes)> {
        let guarded = self.guarded();
        let mut axes = Vec::new();
        let mut reduced = Axes::default();
        let mut end = 0;
        for (axis, &size) in self.sizes.iter().enumerate() {
            let start = end;
            while sizes[start..end].iter().product::<usize>() < size {
                end += 1;
            }
            if end - start > 1 && guarded.has(axis) {
                return None;
            }
            axes.push(Affine::flatten(&Vec::from_iter((start..end).map(Affine::axis)), &sizes[start..end]));
            reduced = reduced.union((start..end).filter(|_| self.reduced.has(axis)).collect());
        }
        Some((axes, reduced))
    }

    /// With a copy of the body for each position on these axes, none of which is reduced.
    pub fn unrolled(&self, unrolled: &[usize]) -> Self {
        let (kept, mut axes) = self.without(unrolled);
        let sizes = shape::pick(&self.sizes, unrolled);
        let builder = Builder::default();
        let mut stores = Vec::new();
        for copy in 0..sizes.iter().product() {
            for ((&axis, size), stride) in unrolled.iter().zip(&sizes).zip(shape::row_major(&sizes)) {
                axes[axis] = Affine::constant((copy / stride % size) as i64);
            }
            stores.extend(builder.append(self, &axes, &mut |_, _| None));
        }
        builder.finish(shape::pick(&self.sizes, &kept), self.reduced_among(&kept), stores)
    }

    /// With one axis for each run of axes that every map goes through as if they were one.
    pub fn coalesced(self) -> Self {
        let guarded = self.guarded();
        let continues = |&outer: &usize| {
            let inner = outer + 1;
            let are_alike =
                self.reduced.has(outer) == self.reduced.has(inner) && !guarded.has(outer) && !guarded.has(inner);
            are_alike && self.maps().all(|map| map.stride(outer) == map.stride(inner) * self.sizes[inner] as i64)
        };
        let absorbed: Dims = (0..self.sizes.len().saturating_sub(1)).filter(continues).collect();
        if absorbed.is_empty() {
            return self;
        }
        let (kept, axes) = self.without(&absorbed);
        let mut sizes = self.sizes.clone();
        absorbed.iter().for_each(|&outer| sizes[outer + 1] *= sizes[outer]);
        let builder = Builder::default();
        let stores = builder.append(&self, &axes, &mut |_, _| None);
        builder.finish(shape::pick(&sizes, &kept), self.reduced_among(&kept), stores)
    }

    /// The other axes, and each axis in terms of those, with the `dropped` ones at 0.
    fn without(&self, dropped: &[usize]) -> (Dims, Vec<Affine>) {
        let kept = shape::others(self.sizes.len(), dropped);
        let mut axes = vec![Affine::default(); self.sizes.len()];
        kept.iter().enumerate().for_each(|(new, &old)| axes[old] = Affine::axis(new));
        (kept, axes)
    }

    fn reduced_among(&self, kept: &[usize]) -> Axes {
        (0..kept.len()).filter(|&new| self.reduced.has(kept[new])).collect()
    }
}
