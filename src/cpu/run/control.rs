//! Running branches and loops. A loop's carries go back and forth between its results and a second set, but for
//! those that its body updates in place.

use super::{Addresses, Memory, copy};
use crate::base::{ALIGNMENT, Result};
use crate::cpu::Plan;
use crate::cpu::steps::Call;
use crate::ir::{Form, Scan};

pub(super) fn run(memory: Memory, call: &Call, form: Form, bodies: &[Plan]) -> Result<()> {
    let mut inputs: Addresses = call.args.iter().map(|arg| memory.start(arg)).collect();
    let mut results: Addresses = call.results.iter().map(|&buffer| memory.address(buffer)).collect();
    let arena = results.pop().expect("the last result is working memory");
    let run = |plan: &Plan, inputs: &[*mut u8], outputs: &[*mut u8]| Memory { plan, inputs, outputs, arena }.run();
    let carries = form.carries();
    let mut second_set = Addresses::new();
    let mut offset = Plan::bytes_for_all(bodies);
    let move_to_result = |inputs: &mut [*mut u8], carry: usize| {
        if inputs[carry] != results[carry] {
            // SAFETY: both are buffers of the carry's type, and they are different ones.
            unsafe { copy(inputs[carry], results[carry], call.types[carry].bytes()) };
            inputs[carry] = results[carry];
        }
    };
    for carry in 0..carries {
        if bodies[bodies.len() - 1].is_in_place(carry) {
            move_to_result(&mut inputs, carry);
            second_set.push(results[carry]);
        } else {
            second_set.push(arena.wrapping_add(offset));
            offset += call.types[carry].bytes().next_multiple_of(ALIGNMENT);
        }
    }
    let sets = [&results[..carries], &second_set[..]];

    match form {
        Form::Cond => {
            // SAFETY: the first operand is a boolean.
            let is_true = unsafe { inputs[0].read() } != 0;
            return run(&bodies[usize::from(!is_true)], &inputs[1..], &results);
        }
        Form::While { .. } => {
            for outputs in sets.into_iter().cycle() {
                let mut goes_on = 0u8;
                run(&bodies[0], &inputs, &[&raw mut goes_on])?;
                if goes_on == 0 {
                    break;
                }
                run(&bodies[1], &inputs, outputs)?;
                inputs[..carries].copy_from_slice(outputs);
            }
        }
        Form::Scan(Scan { length: 0, .. }) => {}
        Form::Scan(scan) => {
            let sequences =
                (carries..scan.constants()).map(|position| (inputs[position], call.args[position].layout.ty().bytes()));
            let stacks = (carries..results.len()).map(|position| (results[position], call.types[position].bytes()));
            let sequences = Vec::from_iter(sequences.map(|(start, bytes)| (start, bytes / scan.length)));
            let stacks = Vec::from_iter(stacks.map(|(start, bytes)| (start, bytes / scan.length)));
            let mut outputs = results.clone();
            let (inputs, outputs) = (&mut inputs[..], &mut outputs[..]);
            for step in 0..scan.length {
                let index = if scan.reverse { scan.length - 1 - step } else { step };
                let entry = |(place, &(start, bytes)): (&mut *mut u8, &(*mut u8, usize))| {
                    *place = start.wrapping_add(index * bytes)
                };
                inputs[carries..].iter_mut().zip(&sequences).for_each(entry);
                outputs[carries..].iter_mut().zip(&stacks).for_each(entry);
                // The last step writes the results.
                outputs[..carries].copy_from_slice(sets[(scan.length - 1 - step) % 2]);
                run(&bodies[0], inputs, outputs)?;
                inputs[..carries].copy_from_slice(&outputs[..carries]);
            }
        }
        form => unreachable!("a {} is never native", form.name()),
    }
    (0..carries).for_each(|carry| move_to_result(&mut inputs, carry));
    Ok(())
}
