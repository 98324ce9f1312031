//! How a nest runs: which axes are unrolled, which one the vectors lie along, which operands are repacked first, and
//! which axis is cut into tasks. The first three are chosen by estimated cost.

use std::fmt;

use super::alike::Alike;
use super::buffers::{Buffers, Operand};
use super::cost;
use super::emit::most_lanes;
use super::steps::Call;
use crate::base::{Dims, TensorType, shape};
use crate::loops::{Access, Affine, Axes, Expr, Kind, Nest};

/// An axis up to this long may be unrolled, for up to so many copies of the body and instructions in all.
pub(super) const SHORT_AXIS: usize = 4;
const MOST_COPIES: usize = 16;
pub(super) const LONGEST_BODY: usize = 1500;

const CACHE_LINE: usize = 64;
/// What surely stays in the first-level cache.
pub(super) const NEAR_BYTES: usize = 24 << 10;

/// The most terms that one lane of a float sum adds in a row. Its rounding error grows with their number.
const LONGEST_SUM: usize = 1024;
/// From this many rows on, a fold down columns takes a few rows at a time, so that it reads memory in order.
const MANY_ROWS: usize = 128;
/// An axis of this many steps gives every thread even work.
const ENOUGH_STEPS: usize = 16;

#[derive(Clone)]
pub(super) struct Schedule {
    /// Absent only if the nest has no axes.
    pub vector: Option<usize>,
    /// The axis whose runs are tiles and tasks.
    pub cut: Option<usize>,
    /// If the nest has to be cut, for its accuracy or the caches, the most positions of a tile.
    pub longest_tile: Option<usize>,
    pub cycles: f64,
}

/// The choices that have been made.
#[derive(Default)]
pub(super) struct Choices(Alike<1, Choice>);

/// A nest as it will run, after the copies that repack its operands.
pub(super) fn schedule(nest: Nest, buffers: &mut Buffers, choices: &mut Choices) -> (Vec<Call>, Nest, Schedule) {
    let chosen = choices.0.get([nest], |[nest]| Some(best(nest.clone())));
    let (mut nest, Choice { vector, packed, cycles }) = chosen.expect("every nest has a best way");
    let copies = packed.into_iter().map(|load| repack(&mut nest, load, vector, buffers)).collect();
    let (cut, longest_tile) = vector.map_or((None, None), |vector| cut(&nest, vector));
    (copies, nest, Schedule { vector, cut, longest_tile, cycles })
}

pub(super) fn cycles(nest: &Nest) -> f64 {
    best(nest.clone()).1.cycles
}

/// The short axes that can be unrolled together, from the innermost.
pub(super) fn short_axes(nest: &Nest) -> Dims {
    let most_copies = MOST_COPIES.min(LONGEST_BODY / (nest.body.len() + nest.stores.len()));
    let mut copies = 1;
    let short = (0..nest.sizes.len()).rev().filter(|&axis| nest.sizes[axis] <= SHORT_AXIS && !nest.reduced.has(axis));
    let mut fits = |&axis: &usize| {
        copies *= nest.sizes[axis];
        copies <= most_copies
    };
    short.take_while(&mut fits).collect()
}

#[derive(Clone)]
struct Choice {
    vector: Option<usize>,
    /// The loads to repack.
    packed: Vec<usize>,
    cycles: f64,
}

fn best(nest: Nest) -> (Nest, Choice) {
    let nest = nest.coalesced();
    let short = short_axes(&nest);
    let unrolled = (!short.is_empty()).then(|| nest.unrolled(&short).coalesced());
    let with_choice = |nest: Nest| {
        let dependences = nest.dependences();
        let axes = (0..nest.sizes.len()).rev().map(Some).chain(nest.sizes.is_empty().then_some(None));
        let choices = axes.map(|vector| Estimate::new(&nest, &dependences, vector).choice());
        let choice = choices.min_by(|a, b| a.cycles.total_cmp(&b.cycles)).expect("there is one at least");
        (nest, choice)
    };
    let candidates = [Some(nest), unrolled].into_iter().flatten().map(with_choice);
    candidates.min_by(|a, b| a.1.cycles.total_cmp(&b.1.cycles)).expect("there is one at least")
}

/// The cost of a nest with its vectors along one axis.
struct Estimate<'n> {
    nest: &'n Nest,
    dependences: &'n [Axes],
    order: Dims,
    vector: Option<usize>,
    /// The vectors along that axis, for words and for longs.
    vectors: [usize; 2],
}

impl<'n> Estimate<'n> {
    fn new(nest: &'n Nest, dependences: &'n [Axes], vector: Option<usize>) -> Self {
        let segments = vector.map(|axis| nest.segments(axis)).unwrap_or_default();
        let count =
            |kind| segments.iter().map(|run| ((run.end - run.start) as usize).div_ceil(cost::lanes(kind))).sum();
        Self { nest, dependences, order: nest.loop_order(), vector, vectors: [Kind::Word, Kind::Long].map(count) }
    }

    fn choice(&self) -> Choice {
        let nest = self.nest;
        let mut packed = Vec::new();
        let mut cycles =
            (0..self.order.len()).map(|depth| cost::LOOP_ENTRY * self.steps(depth, self.steps_along_vector())).sum();
        for (position, (expr, kind)) in nest.body.iter().enumerate() {
            let axes = self.dependences[position];
            cycles += match expr {
                Expr::Load(access, Some(shift)) => {
                    let is_scattered = self.varies(self.dependences[shift.by.index()]);
                    let lookups = if is_scattered { 2.0 * cost::LOAD_LANE * self.elements(axes) } else { 0.0 };
                    lookups.max(self.access(access, axes, cost::LOAD, cost::LOAD_LANE))
                }
                Expr::Load(access, None) => {
                    let in_place = self.access(access, axes, cost::LOAD, cost::LOAD_LANE);
                    let repacked = self.repacked(access).filter(|&repacked| repacked < in_place);
                    packed.extend(repacked.map(|_| position));
                    repacked.unwrap_or(in_place)
                }
                _ => cost::instruction(expr, *kind) * self.times(axes, *kind),
            };
        }
        let all = Axes::from_iter(0..nest.sizes.len());
        for store in &nest.stores {
            let axes = Axes::of(&store.access.at);
            cycles += self.access(&store.access, axes, cost::STORE, cost::STORE_LANE);
            if store.fold.is_some() {
                let kind = nest.kind(store.value);
                // Few accumulators wait for each other.
                let waiting = (4.0 / self.vectors[usize::from(kind == Kind::Long)] as f64 / nest.stores.len() as f64)
                    .max(cost::SIMPLE);
                cycles += waiting * self.times(all, kind);
                cycles += if self.varies(axes) { 0.0 } else { cost::ACROSS_LANES * self.times(axes, kind) };
            }
        }
        Choice { vector: self.vector, packed, cycles }
    }

    fn varies(&self, axes: Axes) -> bool {
        self.vector.is_some_and(|axis| axes.has(axis))
    }

    fn steps_along_vector(&self) -> usize {
        self.vectors[0].div_ceil(2)
    }

    /// How often the inside of the first `depth` loops runs, if the vector axis counts as `along_vector`.
    fn steps(&self, depth: usize, along_vector: usize) -> f64 {
        let size = |&axis: &usize| if Some(axis) == self.vector { along_vector } else { self.nest.sizes[axis] } as f64;
        self.order[..depth].iter().map(size).product()
    }

    fn depth(&self, axes: Axes) -> usize {
        self.order.iter().rposition(|&axis| axes.has(axis)).map_or(0, |position| position + 1)
    }

    /// How many vectors are computed of a value that depends on `axes`.
    fn times(&self, axes: Axes, kind: Kind) -> f64 {
        let along =
            if self.varies(axes) { self.vectors[usize::from(kind == Kind::Long)] } else { self.steps_along_vector() };
        self.steps(self.depth(axes), along)
    }

    fn elements(&self, axes: Axes) -> f64 {
        self.steps(self.depth(axes), self.vector.map_or(1, |axis| self.nest.sizes[axis]))
    }

    fn footprint(&self, access: &Access) -> usize {
        access.at.terms().map(|(axis, _)| self.nest.sizes[axis]).product()
    }

    fn access(&self, access: &Access, axes: Axes, per_vector: f64, per_lane: f64) -> f64 {
        let size = access.dtype.size();
        let bytes = self.footprint(access) * size;
        let streamed = if bytes > NEAR_BYTES { cost::BYTE * bytes as f64 } else { 0.0 };
        let stride = self.vector.map_or(0, |axis| access.at.stride(axis).unsigned_abs() as usize);
        if stride <= 1 {
            return streamed + per_vector * self.times(axes, Kind::stored(access.dtype));
        }
        // A line that each lane brings in is used up only if a loop inside goes along it.
        let inner = self.order.iter().skip_while(|&&axis| Some(axis) != self.vector).skip(1);
        let is_used_up = inner.into_iter().any(|&axis| access.at.stride(axis).abs() == 1);
        let wastes_lines = stride * size >= CACHE_LINE && bytes > NEAR_BYTES && !is_used_up;
        streamed + (per_lane + if wastes_lines { cost::LINE } else { 0.0 }) * self.elements(axes)
    }

    /// The cost of a load from a copy in which the lanes are adjacent, with that of making the copy.
    fn repacked(&self, access: &Access) -> Option<f64> {
        let (least, _) = access.at.bounds(&self.nest.ranges());
        let guarded = self.nest.guarded();
        let is_plain = least >= 0 && access.at.terms().all(|(axis, stride)| stride > 0 && !guarded.has(axis));
        let loads = cost::LOAD * self.times(Axes::of(&access.at), Kind::stored(access.dtype));
        let is_strided = self.vector.is_some_and(|axis| access.at.stride(axis) > 1);
        (is_plain && is_strided).then(|| cost::CALL + 1.5 * self.footprint(access) as f64 + loads)
    }
}

fn repack(nest: &mut Nest, load: usize, vector: Option<usize>, buffers: &mut Buffers) -> Call {
    let mut axes = nest.loop_order();
    let Expr::Load(access, _) = &mut nest.body[load].0 else { unreachable!("only loads are repacked") };
    axes.retain(|axis| access.at.stride(*axis) != 0);
    axes.sort_by_key(|&axis| Some(axis) == vector);
    let sizes = shape::pick(&nest.sizes, &axes);
    let strides = axes.iter().map(|&axis| access.at.stride(axis) as usize).collect();
    let layout = buffers.whole(access.buffer).layout.view(sizes.clone(), strides, access.at.offset as usize);
    let source = Operand { buffer: access.buffer, layout };
    access.buffer = buffers.add(&TensorType::new(access.dtype, &sizes), None);
    access.at = Affine::flatten(&Vec::from_iter(axes.into_iter().map(Affine::axis)), &sizes);
    Call::copy(source, access.buffer)
}

/// The axis to cut, and the longest tile of it. Cutting a reduced axis costs subtotals, so another one is preferred.
fn cut(nest: &Nest, vector: usize) -> (Option<usize>, Option<usize>) {
    let steps = |axis: usize| if axis == vector { nest.sizes[axis].div_ceil(most_lanes()) } else { nest.sizes[axis] };
    let (reduced, parallel): (Dims, Dims) = (0..nest.sizes.len()).partition(|&axis| nest.reduced.has(axis));
    let terms: usize = reduced.iter().map(|&axis| steps(axis)).product();
    let longest = |axes: &[usize]| axes.iter().copied().rev().max_by_key(|&axis| steps(axis));
    let outermost_long = |axes: &[usize]| axes.iter().copied().find(|&axis| steps(axis) >= ENOUGH_STEPS);
    let Some(folded) = reduced
        .iter()
        .copied()
        .find(|&axis| terms / steps(axis) <= LONGEST_SUM && steps(axis) >= ENOUGH_STEPS)
        .or(longest(&reduced))
    else {
        return (outermost_long(&parallel).or(longest(&parallel)), None);
    };

    let row_bytes =
        nest.loads().map(|(access, _)| access.at.stride(folded).unsigned_abs() as usize * access.dtype.size());
    let is_down_columns = folded < vector && !nest.reduced.has(vector) && nest.sizes[folded] >= MANY_ROWS;
    let row_bytes = row_bytes.max().unwrap_or(0);
    let for_caches =
        (is_down_columns && row_bytes * nest.sizes[folded] > NEAR_BYTES).then(|| (NEAR_BYTES / row_bytes).max(8));
    let has_float_sum = nest.stores.iter().any(|store| store.fold.is_some() && store.access.dtype.is_float());
    let per_step = if folded == vector { most_lanes() } else { 1 };
    let for_accuracy = (LONGEST_SUM / 4 / (terms / steps(folded))).max(1) * per_step;
    if for_caches.is_some() || (has_float_sum && terms > LONGEST_SUM) {
        return (Some(folded), Some(for_caches.unwrap_or(usize::MAX).min(for_accuracy)));
    }
    let best_parallel = longest(&parallel).filter(|&axis| 4 * steps(axis) >= steps(folded));
    (outermost_long(&parallel).or(best_parallel).or(Some(folded)), None)
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.vector.map_or(Ok(()), |axis| write!(f, "vectors along i{axis}, "))?;
        write!(f, "about {:.0} cycles", self.cycles)
    }
}
