//! Running branches and loops. A loop's carries go back and forth between its results and a second set, but for
//! those that its body updates in place.

use std::sync::Mutex;

use super::{Addresses, Memory, copy};
use crate::base::{ALIGNMENT, Result, lock};
use crate::cpu::Plan;
use crate::cpu::cost::{PARALLEL_CYCLES, TASK_CYCLES};
use crate::cpu::plan::Resolved;
use crate::cpu::steps::Call;
use crate::ir::{Form, Scan};
use crate::kernels::{Scratch, parallel};

pub(super) fn run(memory: Memory, call: &Call, form: Form, bodies: &[Plan]) -> Result<()> {
    let args: Addresses = call.args.iter().map(|arg| memory.start(arg)).collect();
    let mut results: Addresses = call.results.iter().map(|&buffer| memory.address(buffer)).collect();
    let arena = results.pop().expect("the last result is working memory");
    match form {
        Form::Cond => {
            // SAFETY: the first operand is a boolean.
            let branch = &bodies[usize::from(unsafe { args[0].read() } == 0)];
            branch.run_at(&branch.addresses.resolve(arena, &args[1..], &results))
        }
        Form::While { carries } => Loop::new(call, bodies, carries, arena, args, results).repeat_while(&bodies[0]),
        Form::Scan(scan) => {
            let steps = Loop::new(call, bodies, scan.carries, arena, args, results);
            let is_worth_sharing = |cycles: &f64| scan.carries == 0 && cycles * scan.length as f64 >= PARALLEL_CYCLES;
            match bodies[0].cycles_on_one_thread.filter(is_worth_sharing) {
                Some(cycles) => steps.scan_on_threads(scan, cycles),
                None => steps.scan(scan),
            }
        }
        form => unreachable!("a {} is never native", form.name()),
    }
}

struct Loop<'a> {
    call: &'a Call,
    body: &'a Plan,
    arena: *mut u8,
    args: Addresses,
    results: Addresses,
    second_set: Addresses,
}

// SAFETY: threads share only a loop that carries nothing, whose steps write apart from each other and read only operands.
unsafe impl Sync for Loop<'_> {}

impl<'a> Loop<'a> {
    fn new(
        call: &'a Call,
        bodies: &'a [Plan],
        carries: usize,
        arena: *mut u8,
        args: Addresses,
        results: Addresses,
    ) -> Self {
        let body = &bodies[bodies.len() - 1];
        let mut this = Self { call, body, arena, args, results, second_set: Addresses::new() };
        let mut offset = Plan::bytes_for_all(bodies);
        for carry in 0..carries {
            if body.is_in_place(carry) {
                this.move_to_result(carry, this.args[carry]);
                this.args[carry] = this.results[carry];
                this.second_set.push(this.results[carry]);
            } else {
                this.second_set.push(arena.wrapping_add(offset));
                offset += call.types[carry].bytes().next_multiple_of(ALIGNMENT);
            }
        }
        this
    }

    fn move_to_result(&self, carry: usize, from: *mut u8) {
        if from != self.results[carry] {
            // SAFETY: both are buffers of the carry's type, and they are different ones.
            unsafe { copy(from, self.results[carry], self.call.types[carry].bytes()) };
        }
    }

    /// The body's inputs and outputs at a step, if the first step writes the results when `parity` is even.
    fn ends(&self, step: usize, parity: usize) -> [Addresses; 2] {
        let carries = self.second_set.len();
        let written_by = |step: usize| [&self.results[..carries], &self.second_set[..]][(step + parity) % 2];
        let mut inputs = self.args.clone();
        let mut outputs = self.results.clone();
        if step > 0 {
            inputs[..carries].copy_from_slice(written_by(step - 1));
        }
        outputs[..carries].copy_from_slice(written_by(step));
        [inputs, outputs]
    }

    fn finish(&self, steps: usize, parity: usize) {
        let [inputs, _] = self.ends(steps, parity);
        (0..self.second_set.len()).for_each(|carry| self.move_to_result(carry, inputs[carry]));
    }

    fn repeat_while(&self, condition: &Plan) -> Result<()> {
        let mut goes_on = 0u8;
        let answer = &raw mut goes_on;
        let at_step = |step: usize| {
            let [inputs, outputs] = self.ends(step, 0);
            let of_condition = condition.addresses.resolve(self.arena, &inputs, &[answer]);
            (of_condition, self.body.addresses.resolve(self.arena, &inputs, &outputs))
        };
        // After the first step, two tables take turns. A short loop inside another pays only for those that it uses.
        let mut tables = [const { None }; 3];
        for step in 0.. {
            let turn = if step == 0 { 0 } else { 2 - step % 2 };
            let (of_condition, of_body) = tables[turn].get_or_insert_with(|| at_step(turn));
            condition.run_at(of_condition)?;
            // SAFETY: it points to `goes_on`, which nothing else uses.
            if unsafe { answer.read() } == 0 {
                self.finish(step, 0);
                break;
            }
            self.body.run_at(of_body)?;
        }
        Ok(())
    }

    fn scan(&self, scan: Scan) -> Result<()> {
        /// From the second step on, each address moves by the same distance every two steps, which so many steps show.
        const SINGLE_STEPS: usize = 4;
        // The last step writes the results.
        let parity = scan.length + 1;
        let mut tables = [Resolved::new(), Resolved::new()];
        let mut strides = Vec::new();
        for step in 0..scan.length {
            let table = &mut tables[step % 2];
            if step < SINGLE_STEPS {
                let before = std::mem::replace(table, self.at_step_of(scan, step, parity, self.arena));
                if step + 1 == SINGLE_STEPS {
                    strides
                        .extend(table.iter().zip(before).map(|(now, before)| now.addr().wrapping_sub(before.addr())));
                }
            } else {
                table.iter_mut().zip(&strides).for_each(|(address, &stride)| *address = address.wrapping_add(stride));
            }
            self.body.run_at(table)?;
        }
        self.finish(scan.length, parity);
        Ok(())
    }

    /// For a scan that carries nothing, and whose steps take so many `cycles` each.
    fn scan_on_threads(&self, scan: Scan, cycles: f64) -> Result<()> {
        let steps_a_task = (TASK_CYCLES / cycles).ceil() as usize;
        let outcome = Mutex::new(Ok(()));
        parallel::share(scan.length.div_ceil(steps_a_task), &|tasks| {
            let mut arena = Scratch::<u8>::new(self.body.bytes);
            let mut steps = tasks.flat_map(|task| task * steps_a_task..scan.length.min((task + 1) * steps_a_task));
            let run = |step: usize| self.body.run_at(&self.at_step_of(scan, step, 0, arena.as_mut_ptr()));
            if let Err(error) = steps.try_for_each(run) {
                *lock(&outcome) = Err(error);
            }
        });
        std::mem::replace(&mut *lock(&outcome), Ok(()))
    }

    fn at_step_of(&self, scan: Scan, step: usize, parity: usize, arena: *mut u8) -> Resolved {
        let index = if scan.reverse { scan.length - 1 - step } else { step };
        let entry = |start: &mut *mut u8, bytes: usize| *start = start.wrapping_add(index * (bytes / scan.length));
        let [mut inputs, mut outputs] = self.ends(step, parity);
        (scan.carries..scan.constants())
            .for_each(|arg| entry(&mut inputs[arg], self.call.args[arg].layout.ty().bytes()));
        (scan.carries..outputs.len()).for_each(|result| entry(&mut outputs[result], self.call.types[result].bytes()));
        self.body.addresses.resolve(arena, &inputs, &outputs)
    }
}
