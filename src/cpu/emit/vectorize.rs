//! From a nest to a listing: its loops, cut into segments and into steps of several vectors, with each instruction in
//! the outermost loop that it can be in.

use std::ops::Range;

use smallvec::SmallVec;

use super::access::{Run, lane_bytes};
use super::arithmetic::Parts;
use super::isa::{self, Width};
use super::listing::{Address, BLOCK, FrameIndex, Listing, Loop, Op, RESULT_BLOCK, Request};
use super::masks::word_bits;
use crate::base::{DType, Dims};
use crate::loops::{Access, Affine, Axes, Builder, Call, Expr, Kind, Lane, Nest, Opcode, Ranges, Shift, Store, Value};

/// The most vectors of words in one step. Each instruction is repeated for each of them, so that their chains overlap.
pub(super) const MOST_VECTORS: usize = 4;

/// From this many instructions on, the CPU no longer overlaps one step of a loop with the next.
const LONG_BODY: usize = 24;
/// How many more vectors than there are registers may be live in a step of the most vectors, and in one of two. Spills
/// cost less than waiting for a chain, and the more so the longer it is.
const SPILLS: [usize; 2] = [0, 10];
const SPILLS_IN_LONG_BODY: [usize; 2] = [36, 48];
/// Past this many instructions in a step, they no longer fit the cache of decoded ones.
const LONGEST_STEP: usize = 1200;

pub(super) fn vectorize(nest: &Nest, vector: Option<usize>, ranged: Option<usize>, widest: Width) -> Listing {
    let order = nest.loop_order();
    let dependences = nest.dependences();
    let depth = |axes: &Axes| order.iter().rposition(|&axis| axes.has(axis)).map_or(0, |position| position + 1);
    let (width, steps) = steps(nest, &dependences, vector, widest);
    let mut vectorizer = Vectorizer {
        nest,
        depths: dependences.iter().map(depth).collect(),
        steps,
        fused_products: fused_products(nest),
        vector,
        ranged,
        ranges: nest.ranges(),
        origins: vec![0; order.len()],
        is_counted: vec![false; order.len()],
        lanes: 1,
        values: vec![Parts::default(); nest.body.len()],
        accumulators: Vec::new(),
        out: Listing { width, ..Listing::default() },
        order,
    };
    vectorizer.block(0);
    vectorizer.out.drop_unread_masks();
    vectorizer.out
}

/// The `widest` vectors, unless a narrower one holds all of the axis. Then the lanes of a whole step and those of one vector.
fn steps(nest: &Nest, dependences: &[Axes], vector: Option<usize>, widest: Width) -> (Width, [usize; 2]) {
    let varies = |value: usize| vector.is_some_and(|axis| dependences[value].has(axis));
    let has_words = (0..nest.body.len()).any(|value| varies(value) && nest.body[value].1 == Kind::Word);
    let is_short = vector.is_none_or(|axis| nest.sizes[axis] <= Width::Avx2.lanes(!has_words));
    let width = if is_short { Width::Avx2 } else { widest };
    let vectors = |kind: Kind| if has_words && kind == Kind::Long { 2 } else { 1 };
    // Going backwards, a value is live from its last use until it is made.
    let mut is_live = vec![false; nest.body.len()];
    let folds = nest.stores.iter().filter(|store| store.fold.is_some());
    let mut live: usize = folds.map(|store| vectors(nest.kind(store.value))).sum();
    let mut most_live = live + 1;
    let mut length = 0;
    for (value, (expr, kind)) in nest.body.iter().enumerate().rev().filter(|&(value, _)| varies(value)) {
        length += vectors(*kind);
        live -= if is_live[value] { vectors(*kind) } else { 0 };
        for operand in expr.operands().into_iter().filter(|operand| varies(operand.index())) {
            live +=
                if std::mem::replace(&mut is_live[operand.index()], true) { 0 } else { vectors(nest.kind(operand)) };
        }
        most_live = most_live.max(live);
    }
    let fits = |&(copies, limit): &(usize, usize)| copies * most_live <= limit && copies * length <= LONGEST_STEP;
    let spills = if length >= LONG_BODY { SPILLS_IN_LONG_BODY } else { SPILLS };
    let limits = [(MOST_VECTORS, width.registers() + spills[0]), (2, width.registers() + spills[1])];
    let copies = limits.into_iter().find(fits).map_or(1, |fitting| fitting.0);
    (width, [copies, 1].map(|vectors| vectors * width.lanes(!has_words)))
}

/// For each value, whether it is a product that is only summed, and so is made as it is added.
fn fused_products(nest: &Nest) -> Vec<bool> {
    let mut uses = vec![0; nest.body.len()];
    let operands = nest.body.iter().flat_map(|(expr, _)| expr.operands());
    operands.chain(nest.stores.iter().map(|store| store.value)).for_each(|value| uses[value.index()] += 1);
    let mut is_fused = vec![false; nest.body.len()];
    for store in nest.stores.iter().filter(|store| combining(store) == Some(Opcode::FloatAdd)) {
        let value = store.value.index();
        is_fused[value] = uses[value] == 1 && matches!(nest.body[value].0, Expr::Apply(Opcode::FloatMul, _));
    }
    is_fused
}

fn combining(store: &Store) -> Option<Opcode> {
    store.fold.map(|fold| Opcode::combining(fold, store.access.dtype))
}

struct Vectorizer<'n> {
    nest: &'n Nest,
    order: Dims,
    vector: Option<usize>,
    ranged: Option<usize>,
    /// For each value, the number of loops around it.
    depths: Vec<usize>,
    steps: [usize; 2],
    fused_products: Vec<bool>,

    // Where the listing has got to. The position on an axis is its origin, plus its counter if it is in a loop.
    ranges: Ranges,
    origins: Vec<i64>,
    is_counted: Vec<bool>,
    lanes: usize,
    values: Vec<Parts>,
    /// One for each fold.
    accumulators: Vec<Parts>,
    out: Listing,
}

impl Vectorizer<'_> {
    /// What runs inside the first `depth` loops.
    fn block(&mut self, depth: usize) {
        let nest = self.nest;
        let is_innermost = depth == self.order.len();
        let live = nest.live(&self.ranges);
        let mut stores = if is_innermost { self.store_order() } else { Vec::new() };
        for (position, is_live) in live.into_iter().enumerate() {
            if is_live && self.depths[position] == depth && !self.fused_products[position] {
                self.values[position] = self.instruction(&nest.body[position].0, nest.body[position].1);
            }
            while let Some((_, store)) = stores.pop_if(|(after, _)| *after == position) {
                self.store(&nest.stores[store], store);
            }
        }
        if is_innermost {
            return;
        }
        let axis = self.order[depth];
        let starts_folds = nest.reduced.has(axis) && (depth == 0 || !nest.reduced.has(self.order[depth - 1]));
        if starts_folds {
            self.accumulators = nest.stores.iter().map(|store| self.start_fold(store)).collect();
        }
        self.loops(axis, depth);
        if starts_folds {
            (0..nest.stores.len()).for_each(|store| self.finish_fold(store));
        }
    }

    /// Each store with the instruction that it follows, last first. It comes after every load of the same position in
    /// any buffer, so that it may be written over one of those.
    fn store_order(&self) -> Vec<(usize, usize)> {
        let after = |(position, store): (usize, &Store)| {
            let is_alike =
                |(expr, _): &(Expr, Kind)| matches!(expr, Expr::Load(access, _) if access.at == store.access.at);
            let last_load = store.fold.map_or_else(|| self.nest.body.iter().rposition(is_alike), |_| None);
            (store.value.index().max(last_load.unwrap_or(0)), position)
        };
        let mut order = Vec::from_iter(self.nest.stores.iter().enumerate().map(after));
        order.sort_unstable_by(|a, b| b.cmp(a));
        order
    }

    fn loops(&mut self, axis: usize, depth: usize) {
        let is_ranged = self.ranged == Some(axis);
        let [whole, one_vector] = if self.vector == Some(axis) { self.steps } else { [1; 2] };
        self.out.ops.extend(is_ranged.then_some(Op::Open(axis)));
        for segment in self.nest.segments(axis) {
            let len = (segment.end - segment.start) as usize;
            if is_ranged {
                let mut steps = Dims::from_iter([whole, one_vector, 1].into_iter().filter(|&step| step <= len));
                steps.dedup();
                for step in steps {
                    let steps = Loop { axis, step: step as i64, end: segment.end, is_ranged };
                    self.piece(depth, segment.clone(), step, Some(steps));
                }
                continue;
            }
            let rest_start = segment.end - (len % whole) as i64;
            let steps = Loop { axis, step: whole as i64, end: rest_start - segment.start, is_ranged };
            if len >= whole {
                self.piece(depth, segment.start..rest_start, whole, (len >= 2 * whole).then_some(steps));
            }
            if rest_start < segment.end {
                self.piece(depth, rest_start..segment.end, len % whole, None);
            }
        }
        self.out.ops.extend(is_ranged.then_some(Op::Close(axis)));
        self.ranges[axis] = 0..self.nest.sizes[axis] as i64;
    }

    /// The positions in `range`, so many `lanes` at a time, in a loop or else at once.
    fn piece(&mut self, depth: usize, range: Range<i64>, lanes: usize, steps: Option<Loop>) {
        let axis = self.order[depth];
        self.origins[axis] = if self.ranged == Some(axis) { 0 } else { range.start };
        self.ranges[axis] = range;
        self.is_counted[axis] = steps.is_some();
        if self.vector == Some(axis) {
            self.lanes = lanes;
        }
        self.out.ops.extend(steps.map(Op::Enter));
        self.block(depth + 1);
        self.out.ops.extend(steps.map(|_| Op::Leave));
    }

    fn instruction(&mut self, expr: &Expr, kind: Kind) -> Parts {
        let is_long = kind == Kind::Long;
        match expr {
            Expr::Constant(bits) => {
                let vectors = [self.out.repeated(*bits, is_long)][..].into();
                Parts { vectors, is_long, is_uniform: true, constant: Some(*bits) }
            }
            Expr::Index(at) => self.index(at, is_long),
            Expr::Load(access, shift) => self.load(access, *shift),
            Expr::Apply(opcode, args) => {
                let operands: SmallVec<[&Parts; 3]> = args.iter().map(|arg| &self.values[arg.index()]).collect();
                self.out.apply(*opcode, self.nest.kind(args[args.len() - 1]), &operands, self.lanes)
            }
            Expr::Case { .. } => {
                self.values[expr.taken(&self.ranges).expect("a segment is on one side").index()].clone()
            }
            Expr::Call(call) => self.call(call),
        }
    }

    /// A map's value where the counters are 0, and its stride from lane to lane.
    fn locate(&self, at: &Affine) -> (i64, i64) {
        let start = at.terms().fold(at.offset, |sum, (axis, stride)| sum + stride * self.origins[axis]);
        (start, self.vector.map_or(0, |axis| at.stride(axis)))
    }

    fn index(&mut self, at: &Affine, is_long: bool) -> Parts {
        let (start, stride) = self.locate(at);
        let bytes = if is_long { 8 } else { 4 };
        let counted =
            Affine::new(0, (0..self.order.len()).map(|axis| at.stride(axis) * i64::from(self.is_counted[axis])));
        let counted = counted.as_constant().is_none().then(|| {
            self.out.ops.push(Op::Count(counted));
            self.out.read(isa::broadcast(bytes), None, Address::in_frame(0))
        });
        let lanes = if stride == 0 { 1 } else { self.lanes };
        let per_part = self.out.width.lanes(is_long);
        let part = |first: usize| {
            let offsets = self.out.constant(bytes, |lane| (start + (first + lane) as i64 * stride) as u64);
            counted.map_or(offsets, |counted| self.out.lanewise(Opcode::Add, is_long, &[counted, offsets]))
        };
        let vectors = (0..lanes).step_by(per_part).map(part).collect();
        Parts { vectors, is_long, is_uniform: stride == 0, constant: None }
    }

    /// What `access` touches on so many `lanes`.
    fn run(&mut self, access: &Access, lanes: usize) -> Run {
        let size = access.dtype.size() as i64;
        let (start, stride) = self.locate(&access.at);
        let strides = &access.at.moved(-access.at.offset) * size;
        let stream = Some(self.out.streams.insert_full((access.buffer, strides)).0);
        let first = Address { stream, displacement: start * size, shift: None };
        Run { first, dtype: access.dtype, stride: stride * size, lanes, is_scattered: false }
    }

    fn load(&mut self, access: &Access, shift: Option<Shift>) -> Parts {
        let mut run = self.run(access, self.lanes);
        if let Some(shift) = shift {
            let by = self.values[shift.by.index()].clone();
            self.write_block(
                &by,
                if by.is_long { DType::U64 } else { DType::U32 },
                0,
                if by.is_uniform { 1 } else { self.lanes },
            );
            run.first.shift = Some(FrameIndex { offset: 0, is_long: by.is_long, scale: access.dtype.size() });
            run.is_scattered = !by.is_uniform;
        }
        let is_uniform = run.stride == 0 && !run.is_scattered;
        self.read(Run { lanes: if is_uniform { 1 } else { run.lanes }, ..run }, is_uniform)
    }

    fn read(&mut self, run: Run, is_uniform: bool) -> Parts {
        let vectors = by_part(run, self.out.width).map(|part| self.out.load(part)).collect();
        Parts { vectors, is_long: run.dtype.size() == 8, is_uniform, constant: None }
    }

    fn write(&mut self, run: Run, value: &Parts) {
        by_part(run, self.out.width).enumerate().for_each(|(part, run)| self.out.store(run, value.get(part)));
    }

    fn write_block(&mut self, value: &Parts, dtype: DType, offset: usize, lanes: usize) {
        self.write(block(dtype, offset, lanes, self.out.width), value);
    }

    fn call(&mut self, call: &Call) -> Parts {
        let value = |value: Value| self.values[value.index()].clone();
        let args: SmallVec<[(Parts, DType); 3]> = call.args.iter().map(|&(arg, dtype)| (value(arg), dtype)).collect();
        let shortcut = call.shortcut.map(|(mask, result)| (value(mask), value(result)));
        let is_uniform = args.iter().all(|arg| arg.0.is_uniform);
        let lanes = if is_uniform { 1 } else { self.lanes };
        for (position, (arg, dtype)) in args.iter().enumerate() {
            self.write_block(arg, *dtype, position * BLOCK, lanes);
        }
        let mask = shortcut.map(|(mask, result)| {
            self.write_block(&result, call.dtype, RESULT_BLOCK, lanes);
            mask.vectors[1..].iter().fold(mask.get(0), |any, &part| self.out.compute(isa::OR, &[any, part]))
        });
        let operands = args.iter().map(|arg| lanes * arg.1.size()).collect();
        self.out.ops.push(Op::Call { request: self.out.requests.len(), mask });
        self.out.requests.push(Request { kernel: call.kernel, operands, result: lanes * call.dtype.size() });
        let results = block(call.dtype, RESULT_BLOCK, lanes, self.out.width);
        self.read(Run { lanes: if lanes == 1 { 1 } else { results.lanes }, ..results }, is_uniform)
    }

    fn store(&mut self, store: &Store, position: usize) {
        let Some(combine) = combining(store) else {
            let run = self.run(&store.access, self.lanes);
            return self.write(run, &self.values[store.value.index()].clone());
        };
        let is_long = store.access.dtype.size() == 8;
        let per_part = self.out.width.lanes(is_long);
        for part in 0..self.lanes.div_ceil(per_part) {
            let so_far = self.accumulators[position].get(part);
            let of = |value: Value| self.values[value.index()].get(part);
            let mut next = match &self.nest.body[store.value.index()].0 {
                Expr::Apply(_, factors) if self.fused_products[store.value.index()] => {
                    self.out.lanewise(Opcode::MulAdd, is_long, &[of(factors[0]), of(factors[1]), so_far])
                }
                _ => self.out.lanewise(combine, is_long, &[so_far, of(store.value)]),
            };
            let valid = self.lanes - part * per_part;
            if valid < per_part && self.folds_lanes() {
                let words = word_bits(0, valid * lane_bytes(store.access.dtype));
                next = self.out.blend_words(words, next, so_far);
            }
            self.out.assign(so_far, next);
        }
    }

    /// Whether the lanes are parts of one fold, rather than a fold each.
    fn folds_lanes(&self) -> bool {
        self.vector.is_some_and(|axis| self.nest.reduced.has(axis))
    }

    fn start_fold(&mut self, store: &Store) -> Parts {
        let Some(fold) = store.fold else { return Parts::default() };
        let dtype = store.access.dtype;
        let is_long = dtype.size() == 8;
        let scratch = Builder::default();
        let identity = scratch.as_constant(Lane::constant(&scratch, fold.identity(dtype), dtype).value);
        let identity = self.out.repeated(identity.expect("it is a constant"), is_long);
        let folded_axis = self.vector.filter(|_| self.folds_lanes());
        let lanes = folded_axis.map_or(self.lanes, |axis| self.steps[0].min(self.nest.sizes[axis]));
        let vectors = (0..lanes.div_ceil(self.out.width.lanes(is_long)))
            .map(|_| self.out.compute(isa::MOVE, &[identity]))
            .collect();
        Parts { vectors, is_long, is_uniform: false, constant: None }
    }

    fn finish_fold(&mut self, position: usize) {
        let store = &self.nest.stores[position];
        let Some(combine) = combining(store) else { return };
        let mut total = std::mem::take(&mut self.accumulators[position]);
        let mut lanes = self.lanes;
        if self.folds_lanes() {
            total.vectors = [self.out.across_lanes(combine, &total)][..].into();
            lanes = 1;
        }
        let run = self.run(&store.access, lanes);
        if self.ranged.is_some_and(|axis| self.nest.reduced.has(axis)) {
            let earlier = self.read(run, false);
            total = self.out.apply(combine, Kind::stored(run.dtype), &[&earlier, &total], lanes);
        }
        self.write(run, &total);
    }
}

/// One of the frame's blocks, in whole vectors.
fn block(dtype: DType, offset: usize, lanes: usize, width: Width) -> Run {
    let lanes = lanes.next_multiple_of(width.lanes(dtype.size() == 8));
    Run { first: Address::in_frame(offset), dtype, stride: dtype.size() as i64, lanes, is_scattered: false }
}

/// `run`, cut into the lanes of each register.
fn by_part(run: Run, width: Width) -> impl Iterator<Item = Run> {
    let per_part = width.lanes(run.dtype.size() == 8);
    (0..run.lanes).step_by(per_part).map(move |first| run.part(first, per_part.min(run.lanes - first)))
}
