//! Giving a listing's vectors the machine's registers as its code is written.
//!
//! The value that is needed latest is spilled first. At the start and end of a loop every live value is in memory, but
//! for those that an innermost loop keeps pinned in registers: its accumulators, and the invariants that it uses most.

use std::ops::Range;

use smallvec::SmallVec;

use super::encode::{Assembler, K1, Place, RSP};
use super::isa::{self, Instruction, Operands, Width};
use super::listing::{Listing, Op, Vector};

/// What is never pinned: enough for any one instruction, and one to spare.
const UNPINNED: usize = 5;
/// A value that is used again within so many ops is worth loading into a free register.
const SOON: usize = 6;

pub(super) struct Registers<'l> {
    ops: &'l [Op],
    values: Vec<State>,
    width: Width,
    holders: Vec<Option<Vector>>,
    is_pinned: Vec<bool>,
    /// The op whose code is being written.
    pub position: usize,
    free_slots: Vec<Place>,
    /// It grows as values are spilled.
    pub frame_bytes: usize,
}

#[derive(Clone, Default)]
struct State {
    register: Option<u8>,
    home: Option<Place>,
    /// Whether its home has its latest value.
    is_saved: bool,
    /// Absent for a constant.
    made: Option<usize>,
    /// The ops that read it, last first.
    uses: SmallVec<[usize; 4]>,
    /// The last of those, or the end of the outermost loop that it is used in and not made in.
    end: usize,
}

impl<'l> Registers<'l> {
    /// The constants lie in the code from the offset `pool`, and spills go after `frame_bytes`.
    pub fn new(listing: &'l Listing, pool: usize, frame_bytes: usize) -> Self {
        let Listing { ops, width, .. } = listing;
        let mut values = vec![State::default(); listing.vectors];
        for (position, constant) in listing.constants.values().enumerate() {
            values[constant.0] =
                State { home: Some(Place::Code(pool + position * width.bytes())), is_saved: true, ..State::default() };
        }
        let mut open: Vec<Range<usize>> = Vec::new();
        for (position, op) in ops.iter().enumerate() {
            match op {
                Op::Enter(_) => open.push(loop_at(ops, position)),
                Op::Leave => drop(open.pop()),
                _ => {}
            }
            op.result().into_iter().for_each(|result| _ = values[result.0].made.get_or_insert(position));
            op.sources().iter().for_each(|source| values[source.0].uses.push(position));
            for vector in op.sources().iter().copied().chain(op.result()) {
                let value = &mut values[vector.0];
                let around = open.iter().find(|span| value.made < Some(span.start));
                value.end = value.end.max(around.map_or(position, |span| span.end));
            }
        }
        values.iter_mut().for_each(|value| value.uses.reverse());
        let frame_bytes = frame_bytes.next_multiple_of(width.bytes());
        Self {
            ops,
            values,
            width: *width,
            holders: vec![None; width.registers()],
            is_pinned: vec![false; width.registers()],
            position: 0,
            free_slots: Vec::new(),
            frame_bytes,
        }
    }

    /// Before the loop that starts at this op.
    pub fn enter(&mut self, code: &mut Assembler) {
        let pinned = self.worth_pinning(loop_at(self.ops, self.position));
        self.vacate(code, |vector| !pinned.iter().any(|pin| pin.0 == vector));
        let vectors = Vec::from_iter(pinned.iter().map(|pin| pin.0));
        for (vector, is_written) in pinned {
            let register = self.load(code, vector, &vectors);
            self.is_pinned[usize::from(register)] = true;
            self.values[vector.0].is_saved &= !is_written;
        }
    }

    /// At the end of a loop's body. What was pinned stays where it is.
    pub fn leave(&mut self, code: &mut Assembler) {
        let pinned = Vec::from_iter(
            (0..self.width.registers())
                .filter(|&register| self.is_pinned[register])
                .filter_map(|register| self.holders[register]),
        );
        self.vacate(code, |vector| !pinned.contains(&vector));
        self.is_pinned.fill(false);
        self.release(&pinned);
    }

    /// The values from before an innermost loop to keep in registers, each with whether the loop writes it.
    fn worth_pinning(&self, span: Range<usize>) -> Vec<(Vector, bool)> {
        let body = &self.ops[span.start + 1..span.end];
        if body.iter().any(|op| matches!(op, Op::Enter(_))) {
            return Vec::new();
        }
        let is_outer = |vector: &Vector| self.values[vector.0].made < Some(span.start);
        let mut outer = indexmap::IndexMap::<Vector, (bool, usize), rustc_hash::FxBuildHasher>::default();
        let mut local_ends = Vec::new();
        let mut most_local = 0;
        for (position, op) in (span.start + 1..).zip(body) {
            op.sources()
                .iter()
                .filter(|source| is_outer(source))
                .for_each(|&source| outer.entry(source).or_default().1 += 1);
            local_ends.retain(|&end| end > position);
            match op.result() {
                Some(result) if is_outer(&result) => outer.entry(result).or_default().0 = true,
                result => local_ends.extend(result.map(|result| self.values[result.0].end)),
            }
            most_local = most_local.max(local_ends.len());
        }
        outer.sort_by(|_, a, _, b| b.cmp(a));
        let accumulators = outer.values().filter(|usage| usage.0).count();
        let room = self
            .width
            .registers()
            .saturating_sub(most_local + 1)
            .max(accumulators)
            .min(self.width.registers() - UNPINNED);
        outer.into_iter().take(room).map(|(vector, (is_written, _))| (vector, is_written)).collect()
    }

    fn vacate(&mut self, code: &mut Assembler, goes: impl Fn(Vector) -> bool) {
        for register in 0..self.width.registers() as u8 {
            if self.holders[usize::from(register)].is_some_and(&goes) {
                self.evict(code, register);
            }
        }
    }

    fn evict(&mut self, code: &mut Assembler, register: u8) {
        let Some(vector) = self.holders[usize::from(register)].take() else { return };
        let value = &mut self.values[vector.0];
        value.register = None;
        if !std::mem::replace(&mut value.is_saved, true) {
            let home = value.home.or_else(|| self.free_slots.pop()).unwrap_or_else(|| {
                self.frame_bytes += self.width.bytes();
                Place::after(RSP, self.frame_bytes - self.width.bytes())
            });
            value.home = Some(home);
            code.vector(isa::STORE, register, 0, home);
        }
    }

    /// The first op after this one that reads `vector`.
    fn next_use(&self, vector: Vector) -> usize {
        self.values[vector.0]
            .uses
            .iter()
            .rev()
            .copied()
            .find(|&position| position > self.position)
            .unwrap_or(usize::MAX)
    }

    /// An empty register, which is made by spilling if need be. The `kept` values stay.
    fn empty(&mut self, code: &mut Assembler, kept: &[Vector]) -> u8 {
        if let Some(register) = self.holders.iter().position(Option::is_none) {
            return register as u8;
        }
        let held = (0..self.width.registers())
            .filter(|&register| !self.is_pinned[register])
            .filter_map(|register| self.holders[register]);
        let latest = held.filter(|vector| !kept.contains(vector)).max_by_key(|&vector| self.next_use(vector));
        let register = latest.and_then(|vector| self.values[vector.0].register).expect("some registers are not pinned");
        self.evict(code, register);
        register
    }

    fn occupy(&mut self, register: u8, vector: Vector) {
        self.holders[usize::from(register)] = Some(vector);
        self.values[vector.0].register = Some(register);
    }

    fn place(&self, vector: Vector) -> Place {
        let value = &self.values[vector.0];
        value.register.map(Place::Register).or(value.home).expect("a value is made before it is used")
    }

    fn is_in_memory(&self, vector: Vector) -> bool {
        self.values[vector.0].register.is_none()
    }

    /// The register of `vector`, which is loaded if need be.
    pub fn load(&mut self, code: &mut Assembler, vector: Vector, kept: &[Vector]) -> u8 {
        self.values[vector.0].register.unwrap_or_else(|| {
            let register = self.empty(code, kept);
            code.vector(isa::MOVE, register, 0, self.place(vector));
            self.occupy(register, vector);
            register
        })
    }

    /// For the operand that may be in memory. Loading it leaves a register free for the result.
    fn operand(&mut self, code: &mut Assembler, vector: Vector) -> Place {
        let free = self.holders.iter().filter(|holder| holder.is_none()).count();
        if free > 1 && self.next_use(vector) <= self.position + SOON {
            self.load(code, vector, &[]);
        }
        self.place(vector)
    }

    /// Frees what these values, which this op has read, need no longer.
    pub fn release(&mut self, vectors: &[Vector]) {
        for &vector in vectors {
            let value = &mut self.values[vector.0];
            value.uses.truncate(value.uses.partition_point(|&position| position > self.position));
            let is_dead = value.end <= self.position;
            let is_idle = value.is_saved && value.uses.last().is_none_or(|&next| next > self.position + 4 * SOON);
            let register =
                value.register.take_if(|&mut register| (is_dead || is_idle) && !self.is_pinned[usize::from(register)]);
            register.into_iter().for_each(|register| self.holders[usize::from(register)] = None);
            self.free_slots.extend(value.home.take_if(|_| is_dead && value.made.is_some()));
        }
    }

    /// The register for this op's `result`. The places of its `sources` stay good until the instruction has run.
    pub fn define(&mut self, code: &mut Assembler, result: Vector, sources: &[Vector]) -> u8 {
        let dying = sources.iter().filter(|&&source| self.can_overwrite(source));
        let reused = [&result].into_iter().chain(dying).find_map(|vector| self.values[vector.0].register);
        // Any spill comes before the sources give up their slots.
        let register = reused.unwrap_or_else(|| self.empty(code, sources));
        self.take_over(register, result, sources);
        register
    }

    fn can_overwrite(&self, vector: Vector) -> bool {
        self.values[vector.0].end <= self.position
    }

    fn take_over(&mut self, register: u8, result: Vector, sources: &[Vector]) {
        let others: SmallVec<[Vector; 3]> = sources.iter().copied().filter(|&source| source != result).collect();
        self.release(&others);
        self.occupy(register, result);
        self.values[result.0].is_saved = false;
        self.release(&[result]);
    }

    pub fn compute(&mut self, code: &mut Assembler, mut instruction: Instruction, result: Vector, args: &[Vector]) {
        let mut args = SmallVec::<[Vector; 3]>::from_slice(args);
        if instruction.operands == Operands::Commuting && self.is_in_memory(args[0]) {
            args.swap(0, 1);
        }
        let (middle, last) = match instruction.operands {
            Operands::Fused => return self.fused(code, instruction, result, [args[0], args[1], args[2]]),
            Operands::Shift(_) | Operands::Extract => {
                let source = self.load(code, args[0], &args);
                let target = self.define(code, result, &args);
                return match instruction.operands {
                    Operands::Shift(extension) => code.vector(instruction, extension, target, Place::Register(source)),
                    _ => code.vector(instruction, source, 0, Place::Register(target)),
                };
            }
            Operands::Mask => {
                let target = self.define(code, result, &args);
                return code.vector(instruction, target, 0, Place::Register(K1));
            }
            Operands::One => (0, args[0]),
            Operands::Two | Operands::Commuting => (self.load(code, args[0], &args), args[1]),
            Operands::Blend => {
                instruction = instruction.with(self.load(code, args[2], &args) << 4);
                (self.load(code, args[0], &args), args[1])
            }
        };
        let last = self.operand(code, last);
        let target = self.define(code, result, &args);
        code.vector(instruction, target, middle, last);
    }

    /// Into the mask register.
    pub fn compare(&mut self, code: &mut Assembler, instruction: Instruction, first: Vector, second: Vector) {
        let middle = self.load(code, first, &[first, second]);
        let last = self.operand(code, second);
        code.vector(instruction, K1, middle, last);
        self.release(&[first, second]);
    }

    /// The orders 132, 213 and 231 name the operands that are the two factors and the addend. The first is overwritten,
    /// and the third may be in memory.
    fn fused(&mut self, code: &mut Assembler, instruction: Instruction, result: Vector, args: [Vector; 3]) {
        let preference = |&position: &usize| match args[position] {
            arg if arg == result => 0,
            arg if self.can_overwrite(arg) && !self.is_in_memory(arg) => 1,
            arg if self.is_in_memory(arg) => 2,
            _ => 3,
        };
        let overwritten = (0..3).min_by_key(preference).expect("there are three");
        let is_own = preference(&overwritten) < 2;
        let [mut middle, mut last] = [(overwritten + 1) % 3, (overwritten + 2) % 3];
        if self.is_in_memory(args[middle]) {
            (middle, last) = (last, middle);
        }
        let order = [last, middle, overwritten].iter().position(|&position| position == 2).expect("one is the addend");
        let middle = self.load(code, args[middle], &args);
        let target = if is_own {
            self.load(code, args[overwritten], &args)
        } else {
            let copy = self.empty(code, &args);
            code.vector(isa::MOVE, copy, 0, self.place(args[overwritten]));
            copy
        };
        let last = if is_own { self.operand(code, args[last]) } else { self.place(args[last]) };
        self.take_over(target, result, &args);
        let opcode = instruction.opcode + [0x10, 0, 0x20][order];
        code.vector(Instruction { opcode, ..instruction }, target, middle, last);
    }
}

/// From the op at `start`, which enters a loop, to the one that leaves it.
fn loop_at(ops: &[Op], start: usize) -> Range<usize> {
    let mut depth = 0;
    let ends = |op: &Op| {
        depth += i32::from(matches!(op, Op::Enter(_))) - i32::from(matches!(op, Op::Leave));
        depth == 0
    };
    start..start + ops[start..].iter().position(ends).expect("every loop ends")
}
