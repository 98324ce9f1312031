//! The scalar side of a nest's code: the loops' counters, and the pointers that move with them.
//!
//! Outside its loops an axis counts as 0. `RAX` and `R11` hold nothing from one op to the next.

use super::encode::{Arithmetic, Assembler, Condition, Forward, Place, R11, RAX, RBX, RCX, RDI, RDX, RSI, RSP};
use super::listing::{Address, BLOCKS, Listing, Loop, Op};
use crate::loops::Affine;

/// The registers that counters and pointers get. The first `CALLER_SAVED` do not outlast a call of Rust code.
pub(super) const GENERAL: [u8; 12] = [RCX, RDX, RSI, RDI, 8, 9, 10, RBX, 12, 13, 14, 15];
pub(super) const CALLER_SAVED: usize = 7;

/// In the frame: the caller's range, and the greatest counter from which the ranged loop may step.
const START: usize = BLOCKS;
const END: usize = START + 8;
const LAST: usize = END + 8;

pub(super) struct Pointers<'l> {
    listing: &'l Listing,
    /// For each stream, and then for the counter of each axis.
    places: Vec<Place>,
    /// The loops that have been entered, each with the start of its body and the jump to its test.
    open: Vec<(Loop, usize, Option<Forward>)>,
    pub frame_bytes: usize,
    /// How many of `GENERAL` are used.
    pub registers: usize,
}

impl<'l> Pointers<'l> {
    pub fn new(listing: &'l Listing) -> Self {
        let streams = listing.streams.len();
        let mut weights = vec![0u64; streams];
        let mut depth = 0;
        for op in &listing.ops {
            depth += u32::from(matches!(op, Op::Enter(_)));
            let used = match op {
                Op::Read { address, .. } | Op::Write { address, .. } => address.stream,
                Op::Enter(Loop { axis, .. }) | Op::Open(axis) => Some(streams + axis),
                _ => None,
            };
            if let Some(used) = used {
                weights.resize(weights.len().max(used + 1), 0);
                // A counter in memory would hold up each step until it was loaded again.
                weights[used] += if used < streams { 1 } else { 8 } << (3 * depth.min(12));
            }
            depth -= u32::from(matches!(op, Op::Leave));
        }
        let mut busiest = Vec::from_iter(0..weights.len());
        busiest.sort_by_key(|&used| std::cmp::Reverse(weights[used]));
        let slots = LAST + 8;
        let mut places = Vec::from_iter((0..weights.len()).map(|used| Place::after(RSP, slots + 8 * used)));
        busiest.iter().zip(GENERAL).for_each(|(&used, register)| places[used] = Place::Register(register));
        let registers = places.len().min(GENERAL.len());
        Self { listing, frame_bytes: slots + 8 * places.len(), places, open: Vec::new(), registers }
    }

    /// Takes the function's arguments.
    pub fn start(&self, code: &mut Assembler) {
        code.store(Place::after(RSP, START), RSI);
        code.store(Place::after(RSP, END), RDX);
        code.load(R11, Place::Register(RDI));
        for ((buffer, _), &place) in self.listing.streams.iter().zip(&self.places) {
            let register = if let Place::Register(register) = place { register } else { RAX };
            code.load(register, Place::after(R11, 8 * buffer));
            if register == RAX {
                code.store(place, RAX);
            }
        }
    }

    fn counter(&self, axis: usize) -> Place {
        self.places[self.listing.streams.len() + axis]
    }

    /// The pointers that move along `axis`, with their strides.
    fn moving(&self, axis: usize) -> impl Iterator<Item = (Place, i64)> {
        let strides = self.listing.streams.iter().map(move |(_, strides)| strides.stride(axis));
        self.places.iter().copied().zip(strides).filter(|&(_, stride)| stride != 0)
    }

    pub fn open(&self, code: &mut Assembler, axis: usize) {
        code.load(RAX, Place::after(RSP, START));
        code.store(self.counter(axis), RAX);
        self.move_by_counter(code, axis, Arithmetic::Add);
    }

    pub fn close(&self, code: &mut Assembler, axis: usize) {
        self.move_by_counter(code, axis, Arithmetic::Sub);
    }

    fn move_by_counter(&self, code: &mut Assembler, axis: usize, direction: Arithmetic) {
        for (pointer, stride) in self.moving(axis) {
            self.add_multiple(code, direction, pointer, axis, stride);
        }
    }

    fn add_multiple(&self, code: &mut Assembler, direction: Arithmetic, target: Place, axis: usize, factor: i64) {
        code.set(Place::Register(RAX), factor);
        code.multiply(RAX, self.counter(axis));
        code.with_register(direction, target, RAX);
    }

    pub fn enter(&mut self, code: &mut Assembler, steps: Loop) {
        let to_test = if steps.is_ranged {
            code.set(Place::Register(RAX), steps.end);
            code.with_register(Arithmetic::Compare, Place::after(RSP, END), RAX);
            code.load_if(Condition::Less, RAX, Place::after(RSP, END));
            code.with_value(Arithmetic::Sub, Place::Register(RAX), steps.step);
            code.store(Place::after(RSP, LAST), RAX);
            let to_test = code.jump_forward(None);
            code.align(32);
            Some(to_test)
        } else {
            code.set(self.counter(steps.axis), 0);
            None
        };
        self.open.push((steps, code.here(), to_test));
    }

    pub fn leave(&mut self, code: &mut Assembler) {
        let (steps, body, to_test) = self.open.pop().expect("a loop was entered");
        let counter = self.counter(steps.axis);
        for (place, stride) in self.moving(steps.axis).chain([(counter, 1)]) {
            code.with_value(Arithmetic::Add, place, stride * steps.step);
        }
        if let Some(to_test) = to_test {
            code.land(to_test);
            code.load(RAX, Place::after(RSP, LAST));
            code.with_register(Arithmetic::Compare, counter, RAX);
            return code.jump(Some(Condition::UpTo), body);
        }
        code.with_value(Arithmetic::Compare, counter, steps.end);
        code.jump(Some(Condition::Less), body);
        self.moving(steps.axis)
            .for_each(|(pointer, stride)| code.with_value(Arithmetic::Sub, pointer, stride * steps.end));
    }

    /// Puts `map` of the counters at the start of the frame.
    pub fn count(&self, code: &mut Assembler, map: &Affine) {
        code.set(Place::Register(R11), map.offset);
        for (axis, stride) in map.terms() {
            self.add_multiple(code, Arithmetic::Add, Place::Register(R11), axis, stride);
        }
        code.store(Place::after(RSP, 0), R11);
    }

    pub fn memory(&self, code: &mut Assembler, address: Address) -> Place {
        let pointer = address.stream.map_or(Place::Register(RSP), |stream| self.places[stream]);
        let (base, displacement) = match (pointer, i32::try_from(address.displacement)) {
            (Place::Register(base), Ok(displacement)) => (base, displacement),
            (_, near) => {
                code.load(R11, pointer);
                if near.is_err() {
                    code.with_value(Arithmetic::Add, Place::Register(R11), address.displacement);
                }
                (R11, near.unwrap_or(0))
            }
        };
        let index = address.shift.map(|shift| {
            let count = Place::after(RSP, shift.offset);
            if shift.is_long {
                code.load(RAX, count)
            } else {
                code.load_word(RAX, count)
            }
            (RAX, shift.scale)
        });
        Place::Memory { base, index, displacement }
    }
}
