//! Running a plan.

mod arena;
mod control;
mod tiles;

use smallvec::SmallVec;

use super::buffers::Operand;
use super::plan::{Plan, Runnable};
use super::steps::{Call, Kernel};
use crate::base::{Array, Output, Result, Storage, TensorType};
use crate::ir::refs;
use crate::kernels;
use crate::ops::Results;
use arena::with_arena;

type Addresses = SmallVec<[*mut u8; 16]>;

/// The memory of one run of a plan. Each address is that of a row-major buffer of the type that the plan has for it,
/// and no two in use overlap but where `plan::outputs` lets a step write over its operand.
#[derive(Clone, Copy)]
struct Memory<'a> {
    plan: &'a Plan,
    addresses: &'a [*mut u8],
}

// SAFETY: the tasks of a band write apart from each other, and read only what no other task writes.
unsafe impl Sync for Memory<'_> {}

impl Plan {
    /// `inputs` and `outputs` are those of the plan's node, and are row-major.
    pub fn run<'a>(&self, inputs: impl IntoIterator<Item = &'a Array>, outputs: &mut [Output]) -> Result<()> {
        let inputs: Addresses = inputs.into_iter().map(|input| input.raw_bytes().cast::<u8>().cast_mut()).collect();
        let outputs: Addresses = outputs.iter_mut().map(|output| output.raw_bytes().cast()).collect();
        let run = |arena| self.run_at(&self.addresses.resolve(arena, &inputs, &outputs));
        if self.bytes == 0 { run(std::ptr::null_mut()) } else { with_arena(self.bytes, run) }
    }

    /// `addresses` is its table, resolved.
    #[inline(always)]
    fn run_at(&self, addresses: &[*mut u8]) -> Result<()> {
        let memory = Memory { plan: self, addresses };
        for (position, step) in self.steps.iter().enumerate() {
            // A model's weights push the plan itself out of the caches between two runs.
            if let Some(Runnable::Call(call)) = self.steps.get(position + 2) {
                kernels::request(call.args.as_ptr(), size_of_val(&call.args[..]));
                kernels::request(call.types.as_ptr(), size_of_val(&call.types[..]));
                kernels::request(call.results.as_ptr(), 1);
            }
            match step {
                // SAFETY: these are the nest's buffers, and it stays within them.
                Runnable::Nest(compiled, own) => unsafe {
                    self.code.run(compiled.entry, &addresses[own.clone()], 0..0)
                },
                // SAFETY: both buffers have these bytes, and they are different ones.
                &Runnable::Move { bytes, from, to, .. } => unsafe { copy(addresses[from], addresses[to], bytes) },
                Runnable::Tiled(tiled) => tiles::run(memory, tiled),
                Runnable::Call(call) => memory.call(call)?,
            }
        }
        Ok(())
    }
}

impl Memory<'_> {
    #[inline]
    fn address(self, buffer: usize) -> *mut u8 {
        debug_assert!(self.plan.buffers[buffer].home.is_some(), "the buffer exists only tile by tile");
        self.addresses[buffer]
    }

    /// Where the first element of `operand` is.
    fn start(self, operand: &Operand) -> *mut u8 {
        self.address(operand.buffer).wrapping_add(operand.byte_offset())
    }

    fn array(self, operand: &Operand) -> Array {
        let bytes = operand.layout.end_of_bytes();
        // SAFETY: the buffer has been written, and no step keeps its operands or writes over one that it has
        // yet to read. The kernel of an update expects that its result may be its first operand.
        operand.layout.over(unsafe { borrowed(self.address(operand.buffer), bytes) })
    }

    fn output(self, buffer: usize, ty: &TensorType) -> Output {
        // SAFETY: only this step uses the memory for now.
        Output::over(ty.dtype, &ty.shape, unsafe { borrowed(self.address(buffer), ty.bytes()) })
    }

    #[inline(never)]
    fn call(self, call: &Call) -> Result<()> {
        let args = || SmallVec::<[Array; 4]>::from_iter(call.args.iter().map(|arg| self.array(arg)));
        let result = || self.output(call.results[0], &call.types[0]);
        match &call.kernel {
            Kernel::Primitive(op) => {
                let results = call.results.iter().zip(&call.types).map(|(&buffer, ty)| self.output(buffer, ty));
                op.eval(
                    &refs(&args()),
                    &mut Results::over(&call.types, &mut SmallVec::<[Output; 2]>::from_iter(results)),
                )?;
            }
            Kernel::Copy => kernels::copy(&self.array(&call.args[0]), &mut result()),
            Kernel::PermutedProduct(order) => {
                kernels::matmul_permuted(&self.array(&call.args[0]), &self.array(&call.args[1]), order, &mut result());
            }
            Kernel::Control(form, bodies) => control::run(self, call, *form, bodies)?,
        }
        Ok(())
    }
}

/// # Safety
/// As for `Storage::foreign`.
unsafe fn borrowed(start: *mut u8, bytes: usize) -> Storage {
    // SAFETY: the caller's promise.
    unsafe { Storage::foreign(start, bytes, Box::new(())) }
}

/// # Safety
/// Unless there are no `bytes`, both must have them, apart from each other.
#[inline(always)]
unsafe fn copy(source: *const u8, target: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    let copy = |bytes: usize| unsafe { target.copy_from_nonoverlapping(source, bytes) };
    // A scalar needs no call.
    match bytes {
        0 => {}
        1 => copy(1),
        4 => copy(4),
        8 => copy(8),
        _ => copy(bytes),
    }
}
