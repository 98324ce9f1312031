//! From a listing to a function, in the System V convention.

use super::encode::{Arithmetic, Assembler, Condition, K1, Place, RAX, RBP, RDI, RSI, RSP};
use super::isa;
use super::listing::{Listing, Op, Request};
use super::pointers::{CALLER_SAVED, GENERAL, Pointers};
use super::registers::Registers;

const PAGE: usize = 4096;

/// Appends the function, and gives the offset of its entry. It holds the addresses of `requests`.
pub(super) fn assemble(code: &mut Assembler, listing: &Listing, requests: &[Request]) -> usize {
    code.width = listing.width;
    code.align(listing.width.bytes());
    let pool = code.here();
    listing.constants.keys().for_each(|constant| code.data(constant));
    let server = code.here();
    if !requests.is_empty() {
        write_server(code);
    }

    let body = code.here();
    let mut pointers = Pointers::new(listing);
    let mut registers = Registers::new(listing, pool, pointers.frame_bytes);
    pointers.start(code);
    for (position, op) in listing.ops.iter().enumerate() {
        registers.position = position;
        let sources = op.sources();
        match *op {
            Op::Compute { instruction, result, .. } => registers.compute(code, instruction, result, sources),
            Op::Read { instruction, result, rest, address } => {
                let rest = rest.map_or(0, |rest| registers.load(code, rest, sources));
                let target = registers.define(code, result, sources);
                let memory = pointers.memory(code, address);
                code.vector(instruction, target, rest, memory);
            }
            Op::Write { instruction, source, address } => {
                let source = registers.load(code, source, sources);
                let memory = pointers.memory(code, address);
                code.vector(instruction, source, 0, memory);
                registers.release(sources);
            }
            Op::Compare(instruction, [first, second]) => registers.compare(code, instruction, first, second),
            Op::Mask(lanes) => code.set_mask(lanes),
            Op::Call { request, mask } => {
                let past_call = mask.map(|mask| {
                    let mask = registers.load(code, mask, sources);
                    if listing.width.has_masks() {
                        code.vector(isa::OVERLAP[0], K1, mask, Place::Register(mask));
                        code.test_mask();
                    } else {
                        code.vector(isa::TEST, mask, 0, Place::Register(mask));
                    }
                    code.jump_forward(Some(Condition::Equal))
                });
                code.set(Place::Register(RAX), (&raw const requests[request]).expose_provenance() as i64);
                code.call(server);
                past_call.into_iter().for_each(|jump| code.land(jump));
                registers.release(sources);
            }
            Op::Count(ref map) => pointers.count(code, map),
            Op::Open(axis) => pointers.open(code, axis),
            Op::Close(axis) => pointers.close(code, axis),
            Op::Enter(steps) => {
                registers.enter(code);
                pointers.enter(code, steps);
            }
            Op::Leave => {
                registers.leave(code);
                pointers.leave(code);
            }
        }
    }
    let saved = Vec::from_iter(GENERAL[..pointers.registers].iter().skip(CALLER_SAVED).copied().chain([RBP]));
    code.clear_upper_halves();
    code.load(RSP, Place::Register(RBP));
    saved.iter().rev().for_each(|&register| code.pop(register));
    code.ret();

    // The entry comes last, when the size of the frame is known.
    let entry = code.here();
    saved.iter().for_each(|&register| code.push(register));
    code.load(RBP, Place::Register(RSP));
    code.with_value(Arithmetic::And, Place::Register(RSP), -(listing.width.bytes() as i64));
    for reached in (0..registers.frame_bytes).step_by(PAGE / 2) {
        // Each page is touched in turn, so that none steps over the stack's guard.
        code.with_value(Arithmetic::Sub, Place::Register(RSP), (registers.frame_bytes - reached).min(PAGE / 2) as i64);
        code.store(Place::after(RSP, 0), RAX);
    }
    code.jump(None, body);
    entry
}

/// A routine that serves the request at `RAX`, and keeps every register that may hold a value.
fn write_server(code: &mut Assembler) {
    let width = code.width;
    let vectors = 0..width.registers() as u8;
    let saved_bytes = width.registers() * width.bytes();
    // With the return address these are eight, so the stack stays aligned.
    let general = &GENERAL[..CALLER_SAVED];
    let saved = |register: u8| Place::after(RSP, usize::from(register) * width.bytes());
    general.iter().for_each(|&register| code.push(register));
    code.with_value(Arithmetic::Sub, Place::Register(RSP), saved_bytes as i64);
    vectors.clone().for_each(|register| code.vector(isa::STORE, register, 0, saved(register)));
    code.clear_upper_halves();
    code.load(RDI, Place::Register(RAX));
    code.load_address(RSI, Place::after(RSP, saved_bytes + 8 * (CALLER_SAVED + 1)));
    code.set(Place::Register(RAX), (Request::serve as *const ()).expose_provenance() as i64);
    code.call_register(RAX);
    vectors.clone().for_each(|register| code.vector(isa::MOVE, register, 0, saved(register)));
    code.with_value(Arithmetic::Add, Place::Register(RSP), saved_bytes as i64);
    general.iter().rev().for_each(|&register| code.pop(register));
    code.ret();
}
