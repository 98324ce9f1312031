//! Running a plan.

use smallvec::SmallVec;

use super::arena::with_arena;
use super::{Home, Kernel, Plan, Step};
use crate::base::{ALIGNMENT, Array, Output, Result};
use crate::ir::{Scan, refs};
use crate::kernels;
use crate::ops::Results;

/// The memory of one run. Each array is row-major, and only its start matters.
struct Memory<'a> {
    inputs: &'a [Array],
    outputs: &'a [Array],
    arena: &'a Array,
}

impl Plan {
    pub fn run(&self, inputs: &[Array], outputs: &mut [Output]) -> Result<()> {
        // SAFETY: the arrays are dropped before the outputs, which are not used meanwhile.
        let outputs: SmallVec<[Array; 8]> = outputs.iter_mut().map(|output| unsafe { output.alias() }).collect();
        with_arena(self.bytes, |arena| self.run_in(&Memory { inputs, outputs: &outputs, arena }))
    }

    fn run_in(&self, memory: &Memory) -> Result<()> {
        let place = |buffer: usize| match self.homes[buffer] {
            Home::Input(position) => (&memory.inputs[position], 0),
            Home::Output(position) => (&memory.outputs[position], 0),
            Home::Arena(offset) => (memory.arena, offset),
        };
        let (mut args, mut results) = (SmallVec::<[Array; 6]>::new(), SmallVec::<[Output; 4]>::new());
        for step in &self.steps {
            args.clear();
            results.clear();
            for arg in &step.args {
                args.push(
                    arg.buffer
                        .map(place)
                        .map_or_else(|| arg.layout.clone(), |(base, offset)| arg.layout.moved_to(base, offset)),
                );
            }
            for (&buffer, ty) in step.results.iter().zip(&step.types) {
                let (base, offset) = place(buffer);
                // SAFETY: a result overlaps no other buffer that this step uses, but for one that a row program has read by
                // the time it writes there.
                results.push(unsafe { Output::within(base, offset, ty) });
            }
            step.run(&args, &mut results)?;
        }
        Ok(())
    }
}

impl Step {
    fn run(&self, args: &[Array], results: &mut [Output]) -> Result<()> {
        match &self.kernel {
            Kernel::Primitive(op) => op.eval(&refs(args), &mut Results::over(&self.types, results))?,
            Kernel::Copy => kernels::copy(&args[0], &mut results[0]),
            Kernel::PermutedProduct(order) => kernels::matmul_permuted(&args[0], &args[1], order, &mut results[0]),
            Kernel::Rows(program) => program.run(args, results),
            Kernel::ProductRows(program) => {
                let (inputs, [a, b]) = args.split_last_chunk().expect("the factors come last");
                program.run_on_product(a, b, inputs, results);
            }
            Kernel::Scan(scan, body) => run_scan(*scan, body, args, results)?,
        }
        Ok(())
    }
}

/// The carries go back and forth between the results and a second set, so that the last step writes the results.
fn run_scan(scan: Scan, body: &Plan, args: &[Array], results: &mut [Output]) -> Result<()> {
    if scan.length == 0 {
        args.iter().zip(&mut results[..scan.carries]).for_each(|(init, result)| kernels::copy(init, result));
        return Ok(());
    }
    // SAFETY: the arrays are dropped before the results, which are not used meanwhile.
    let mut results: Vec<Array> = results.iter_mut().map(|result| unsafe { result.alias() }).collect();
    let (arena, mut offset) = (results.pop().expect("the last result is working memory"), body.bytes);
    let mut second_set = Vec::new();
    for carry in &results[..scan.carries] {
        second_set.push(carry.moved_to(&arena, offset));
        offset += carry.ty().bytes().next_multiple_of(ALIGNMENT);
    }
    let (mut inputs, mut outputs) = (args.to_vec(), results.clone());
    for step in 0..scan.length {
        let index = if scan.reverse { scan.length - 1 - step } else { step };
        let carries = if (scan.length - step) % 2 == 1 { &results } else { &second_set };
        outputs[..scan.carries].clone_from_slice(&carries[..scan.carries]);
        (scan.carries..scan.constants()).for_each(|position| inputs[position] = args[position].entry(index));
        (scan.carries..results.len()).for_each(|position| outputs[position] = results[position].entry(index));
        body.run_in(&Memory { inputs: &inputs, outputs: &outputs, arena: &arena })?;
        inputs[..scan.carries].swap_with_slice(&mut outputs[..scan.carries]);
    }
    Ok(())
}
