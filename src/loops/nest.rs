//! A nest of loops and its body.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::{Affine, Opcode, Ranges};
use crate::base::{DType, Dims};
use crate::kernels::{Kernel, Reduction};

/// The points of a nest are independent: it never loads what another point stores.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Nest {
    /// Each is at least 2, so there are at most 48.
    pub sizes: Dims,
    /// The axes that its folds run over.
    pub reduced: Axes,
    /// Operands come before their uses, and every instruction leads to a store.
    pub body: Vec<(Expr, Kind)>,
    pub stores: Vec<Store>,
}

/// A set of axes, with a bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Axes(u64);

impl Axes {
    pub fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn of(map: &Affine) -> Self {
        map.terms().map(|(axis, _)| axis).collect()
    }
}

impl FromIterator<usize> for Axes {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        Self(axes.into_iter().fold(0, |bits, axis| bits | 1 << axis))
    }
}

/// The result of the instruction at this position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Value(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a value is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// All ones or all zeros.
    Mask,
    /// 32 bits. A narrower integer is extended as its sign says, and a 16-bit float with zeros.
    Word,
    Long,
}

impl Kind {
    /// What loading an element gives.
    pub fn stored(dtype: DType) -> Self {
        if dtype.size() == 8 { Self::Long } else { Self::Word }
    }

    pub fn all_ones(self) -> u64 {
        if self == Self::Word { u32::MAX.into() } else { u64::MAX }
    }

    pub fn sign_bit(self) -> u64 {
        self.all_ones() / 2 + 1
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Expr {
    Constant(u64),
    Index(Affine),
    Load(Access, Option<Shift>),
    Apply(Opcode, SmallVec<[Value; 3]>),
    /// Only the side that is taken is computed, so the other may load what is out of bounds.
    Case {
        axis: usize,
        cut: i64,
        before: Value,
        after: Value,
    },
    Call(Box<Call>),
}

/// An element of a buffer, for each point.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub buffer: usize,
    pub dtype: DType,
    pub at: Affine,
}

/// A number of elements, from 0 to `most`, that a load is moved on by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Shift {
    pub by: Value,
    pub most: i64,
}

/// Asks an eager kernel. Its operands and result are as they are loaded and stored.
#[derive(Clone)]
pub(crate) struct Call {
    pub kernel: Kernel,
    pub args: SmallVec<[(Value, DType); 3]>,
    pub dtype: DType,
    /// A mask, and a value that has the kernel's very bits wherever that is not set.
    pub shortcut: Option<(Value, Value)>,
}

impl Call {
    fn key(&self) -> impl PartialEq + Hash {
        (self.kernel as usize, &self.args, self.dtype, self.shortcut)
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.key().hash(hasher);
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Store {
    /// It depends on every axis, or for a fold on every one that is not reduced.
    pub access: Access,
    pub value: Value,
    /// Only 32-bit and 64-bit dtypes are folded.
    pub fold: Option<Reduction>,
}

impl Expr {
    pub fn operands(&self) -> SmallVec<[Value; 5]> {
        match self {
            Self::Constant(_) | Self::Index(_) => smallvec![],
            Self::Load(_, shift) => shift.iter().map(|shift| shift.by).collect(),
            Self::Apply(_, args) => SmallVec::from_slice(args),
            Self::Case { before, after, .. } => smallvec![*before, *after],
            Self::Call(call) => {
                let shortcut = call.shortcut.iter().flat_map(|&(mask, value)| [mask, value]);
                call.args.iter().map(|arg| arg.0).chain(shortcut).collect()
            }
        }
    }

    pub(super) fn rename(&mut self, new: impl Fn(Value) -> Value) {
        match self {
            Self::Constant(_) | Self::Index(_) => {}
            Self::Load(_, shift) => shift.iter_mut().for_each(|shift| shift.by = new(shift.by)),
            Self::Apply(_, args) => args.iter_mut().for_each(|arg| *arg = new(*arg)),
            Self::Case { before, after, .. } => (*before, *after) = (new(*before), new(*after)),
            Self::Call(call) => {
                call.args.iter_mut().for_each(|arg| arg.0 = new(arg.0));
                call.shortcut = call.shortcut.map(|(mask, value)| (new(mask), new(value)));
            }
        }
    }

    /// For a `Case` whose axis keeps to one side within `ranges`, the value of that side.
    pub fn taken(&self, ranges: &[Range<i64>]) -> Option<Value> {
        match *self {
            Self::Case { axis, cut, before, .. } if ranges[axis].end <= cut => Some(before),
            Self::Case { axis, cut, after, .. } if ranges[axis].start >= cut => Some(after),
            _ => None,
        }
    }
}

impl Nest {
    /// The number of points.
    pub fn len(&self) -> usize {
        self.sizes.iter().product()
    }

    pub fn ranges(&self) -> Ranges {
        self.sizes.iter().map(|&size| 0..size as i64).collect()
    }

    /// The order of its loops, from the outermost: the reduced axes run inside the others.
    pub fn loop_order(&self) -> Dims {
        let mut order = Dims::from_iter(0..self.sizes.len());
        order.sort_by_key(|&axis| self.reduced.has(axis));
        order
    }

    pub fn kind(&self, value: Value) -> Kind {
        self.body[value.index()].1
    }

    pub fn loads(&self) -> impl Iterator<Item = (&Access, Option<Shift>)> + Clone {
        self.body
            .iter()
            .filter_map(|(expr, _)| if let Expr::Load(access, shift) = expr { Some((access, *shift)) } else { None })
    }

    pub fn accesses_mut(&mut self) -> impl Iterator<Item = &mut Access> {
        let loads = self
            .body
            .iter_mut()
            .filter_map(|(expr, _)| if let Expr::Load(access, _) = expr { Some(access) } else { None });
        loads.chain(self.stores.iter_mut().map(|store| &mut store.access))
    }

    /// A copy whose buffers are numbered from 0, and the buffers that those numbers stand for.
    pub fn with_own_buffers(&self) -> (Self, Vec<usize>) {
        let mut copy = self.clone();
        let mut buffers = indexmap::IndexSet::<usize, rustc_hash::FxBuildHasher>::default();
        copy.accesses_mut().for_each(|access| access.buffer = buffers.insert_full(access.buffer).0);
        (copy, buffers.into_iter().collect())
    }

    /// Every map from its points.
    pub fn maps(&self) -> impl Iterator<Item = &Affine> {
        let in_body = self.body.iter().filter_map(|(expr, _)| match expr {
            Expr::Index(at) | Expr::Load(Access { at, .. }, _) => Some(at),
            _ => None,
        });
        in_body.chain(self.stores.iter().map(|store| &store.access.at))
    }

    /// The runs of `axis` within which no `Case` changes sides.
    pub fn segments(&self, axis: usize) -> SmallVec<[Range<i64>; 3]> {
        let size = self.sizes[axis] as i64;
        let mut ends: SmallVec<[i64; 4]> = smallvec![0, size];
        ends.extend(self.body.iter().filter_map(|(expr, _)| match *expr {
            Expr::Case { axis: cut_axis, cut, .. } if cut_axis == axis => Some(cut.clamp(0, size)),
            _ => None,
        }));
        ends.sort_unstable();
        ends.dedup();
        ends.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    /// The axes that a `Case` looks at.
    pub fn guarded(&self) -> Axes {
        self.body
            .iter()
            .filter_map(|(expr, _)| if let Expr::Case { axis, .. } = expr { Some(*axis) } else { None })
            .collect()
    }

    /// The instructions to write out, with a copy of the body for each combination of segments.
    pub fn code_size(&self) -> usize {
        let guarded = self.guarded();
        let axes = (0..self.sizes.len()).filter(|&axis| guarded.has(axis));
        axes.fold(self.body.len() + self.stores.len(), |size, axis| size.saturating_mul(self.segments(axis).len()))
    }

    /// For each value, whether a store may need it within `ranges`.
    pub fn live(&self, ranges: &[Range<i64>]) -> Vec<bool> {
        let mut live = vec![false; self.body.len()];
        self.stores.iter().for_each(|store| live[store.value.index()] = true);
        for (position, (expr, _)) in self.body.iter().enumerate().rev() {
            match expr.taken(ranges) {
                _ if !live[position] => {}
                Some(side) => live[side.index()] = true,
                None => expr.operands().iter().for_each(|operand| live[operand.index()] = true),
            }
        }
        live
    }

    /// For each value, the axes along which it may change.
    pub fn dependences(&self) -> Vec<Axes> {
        let mut found: Vec<Axes> = Vec::with_capacity(self.body.len());
        for (expr, _) in &self.body {
            let own = match expr {
                Expr::Index(at) | Expr::Load(Access { at, .. }, _) => Axes::of(at),
                Expr::Case { axis, .. } => Axes::from_iter([*axis]),
                _ => Axes::default(),
            };
            found.push(expr.operands().iter().fold(own, |axes, operand| axes.union(found[operand.index()])));
        }
        found
    }

    /// Drops the instructions that no store needs.
    pub fn prune(&mut self) {
        if self.stores.iter().all(|store| store.fold.is_none()) {
            self.reduced = Axes::default();
        }
        let ranges = self.ranges();
        let live = self.live(&ranges);
        if !live.contains(&false) && self.body.iter().all(|(expr, _)| expr.taken(&ranges).is_none()) {
            return;
        }
        let mut renamed = vec![Value(0); live.len()];
        let mut body = Vec::with_capacity(live.len());
        for (position, (mut expr, kind)) in self.body.drain(..).enumerate().filter(|&(position, _)| live[position]) {
            renamed[position] = expr.taken(&ranges).map_or(Value(body.len() as u32), |side| renamed[side.index()]);
            if expr.taken(&ranges).is_none() {
                expr.rename(|operand| renamed[operand.index()]);
                body.push((expr, kind));
            }
        }
        self.body = body;
        self.stores.iter_mut().for_each(|store| store.value = renamed[store.value.index()]);
    }
}
