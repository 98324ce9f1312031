//! Running branches and loops. A loop's carries go back and forth between its results and a second set, but for
//! those that its body updates in place.

use super::{Addresses, Memory, copy, starts};
use crate::base::{ALIGNMENT, Result};
use crate::cpu::Plan;
use crate::cpu::plan::FIRST_INPUT;
use crate::cpu::steps::Call;
use crate::ir::{Form, Scan};

pub(super) fn run(memory: Memory, call: &Call, form: Form, bodies: &[Plan]) -> Result<()> {
    let mut args: Addresses = call.args.iter().map(|arg| memory.start(arg)).collect();
    let mut results: Addresses = call.results.iter().map(|&buffer| memory.address(buffer)).collect();
    let arena = results.pop().expect("the last result is working memory");
    if form == Form::Cond {
        // SAFETY: the first operand is a boolean.
        let plan = &bodies[usize::from(unsafe { args[0].read() } == 0)];
        return Memory { plan, starts: &starts(arena, &args[1..], &results) }.run();
    }

    let carries = form.carries();
    let body = &bodies[bodies.len() - 1];
    let move_to_result = |inputs: &mut [*mut u8], carry: usize| {
        if inputs[carry] != results[carry] {
            // SAFETY: both are buffers of the carry's type, and they are different ones.
            unsafe { copy(inputs[carry], results[carry], call.types[carry].bytes()) };
            inputs[carry] = results[carry];
        }
    };
    let mut second_set = Addresses::new();
    let mut offset = Plan::bytes_for_all(bodies);
    for carry in 0..carries {
        if body.is_in_place(carry) {
            move_to_result(&mut args, carry);
            second_set.push(results[carry]);
        } else {
            second_set.push(arena.wrapping_add(offset));
            offset += call.types[carry].bytes().next_multiple_of(ALIGNMENT);
        }
    }
    let sets = [&results[..carries], &second_set[..]];
    let mut starts = starts(arena, &args, &results);
    let mut state = State { starts: &mut starts, first_output: FIRST_INPUT + args.len() };
    match form {
        Form::While { .. } => state.repeat_while(&bodies[0], body, sets)?,
        Form::Scan(scan) => state.scan(call, scan, body, sets)?,
        form => unreachable!("a {} is never native", form.name()),
    }
    (0..carries).for_each(|carry| move_to_result(&mut starts[FIRST_INPUT..], carry));
    Ok(())
}

/// The starts of a loop's next step.
struct State<'a> {
    starts: &'a mut [*mut u8],
    first_output: usize,
}

impl State<'_> {
    /// Writes the carries to `set`, where the next step reads them.
    #[inline]
    fn step(&mut self, body: &Plan, set: &[*mut u8]) -> Result<()> {
        self.place(self.first_output, set);
        Memory { plan: body, starts: self.starts }.run()?;
        self.place(FIRST_INPUT, set);
        Ok(())
    }

    #[inline]
    fn place(&mut self, first: usize, set: &[*mut u8]) {
        self.starts[first..][..set.len()].copy_from_slice(set);
    }

    fn repeat_while(&mut self, condition: &Plan, body: &Plan, sets: [&[*mut u8]; 2]) -> Result<()> {
        let mut of_condition = Addresses::from_slice(&self.starts[..self.first_output]);
        let mut goes_on = 0u8;
        let answer = &raw mut goes_on;
        of_condition.push(answer);
        for set in sets.into_iter().cycle() {
            Memory { plan: condition, starts: &of_condition }.run()?;
            // SAFETY: it points to `goes_on`, which nothing else uses.
            if unsafe { answer.read() } == 0 {
                break;
            }
            self.step(body, set)?;
            of_condition[FIRST_INPUT..][..set.len()].copy_from_slice(set);
        }
        Ok(())
    }

    fn scan(&mut self, call: &Call, scan: Scan, body: &Plan, sets: [&[*mut u8]; 2]) -> Result<()> {
        let sequences =
            (scan.carries..scan.constants()).map(|arg| (FIRST_INPUT + arg, call.args[arg].layout.ty().bytes()));
        let stacks = (scan.carries..call.results.len() - 1)
            .map(|result| (self.first_output + result, call.types[result].bytes()));
        let entries = |(position, bytes): (usize, usize)| (position, self.starts[position], bytes / scan.length.max(1));
        let moving = Vec::from_iter(sequences.chain(stacks).map(entries));
        for step in 0..scan.length {
            let left = scan.length - 1 - step;
            let index = if scan.reverse { left } else { step };
            for &(position, first, bytes) in &moving {
                self.starts[position] = first.wrapping_add(index * bytes);
            }
            // The last step writes the results.
            self.step(body, sets[left % 2])?;
        }
        Ok(())
    }
}
