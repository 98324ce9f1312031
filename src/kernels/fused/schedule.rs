//! Deciding when each instruction runs and where its result lives.

use super::chain::Action;
use super::instruction::{Instruction, Op};
use super::links::{group, links};
use super::{Extent, Value};
use crate::kernels::rows::RowFunction;

/// Where an instruction puts its result.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    Nowhere,
    /// One of a thread's tile-sized buffers.
    Buffer(usize),
    /// Its place in an output, which saves the store.
    Output(usize),
}

impl Home {
    pub fn buffer(self) -> Option<usize> {
        if let Self::Buffer(buffer) = self { Some(buffer) } else { None }
    }
}

pub(super) struct Schedule {
    /// The instructions whose results are the same for every row. They run once for a range of columns.
    pub setup: Vec<usize>,
    /// Those that run for every tile.
    pub body: Vec<usize>,
    /// By instruction. Both lists have only the last instruction of a chain, which runs these links for all of it.
    pub chains: Vec<Vec<(Action, Option<Value>)>>,
    /// The work on one element, in the units of `Op::cost`.
    pub cost: usize,
    pub homes: Vec<Home>,
    pub buffers: usize,
}

impl Schedule {
    /// Values for `late_outputs` are not computed straight into them.
    pub fn new(instructions: &[Instruction], late_outputs: &[usize]) -> Self {
        let is_needed = needed(instructions);
        let mut homes = vec![Home::Nowhere; instructions.len()];
        let mut setup = Vec::new();
        let mut body = Vec::new();
        let mut is_fixed = vec![false; instructions.len()];
        for (index, Instruction { op, args, extent, .. }) in instructions.iter().enumerate() {
            is_fixed[index] = match op {
                Op::Load(_) => !extent.rows,
                Op::Expand | Op::Map(_) | Op::Arithmetic(_) => args.iter().all(|arg| is_fixed[arg.0]),
                _ => false,
            };
            if let (&Op::Store(output), Extent::FULL) = (op, *extent) {
                let made = args[0].0;
                let is_computed = !matches!(instructions[made].op, Op::Load(_) | Op::Product | Op::Second);
                if is_computed && !late_outputs.contains(&output) && !is_fixed[made] && homes[made] == Home::Nowhere {
                    homes[made] = Home::Output(output);
                    continue;
                }
            }
            if is_needed[index] {
                (if is_fixed[index] { &mut setup } else { &mut body }).push(index);
            }
        }

        let on_elements = |step: &&Instruction| step.extent.columns || matches!(step.op, Op::Rows(_));
        let cost = body.iter().map(|&index| &instructions[index]).filter(on_elements).map(|step| step.op.cost()).sum();

        let groups: Vec<Vec<usize>> =
            setup.iter().map(|&index| vec![index]).chain(group(instructions, &body)).collect();
        let args_of = |group: &[usize]| Vec::from_iter(group.iter().flat_map(|&index| &instructions[index].args));
        let mut last_groups = vec![None; instructions.len()];
        for (position, group) in groups.iter().enumerate() {
            args_of(group).iter().for_each(|arg| last_groups[arg.0] = Some(position));
        }
        let mut buffers = 0;
        let mut free = Vec::new();
        let mut chains = vec![Vec::new(); instructions.len()];
        for (position, group) in groups.iter().enumerate() {
            let is_used_outside = |index: usize| last_groups[index] > Some(position) || homes[index] != Home::Nowhere;
            let last = group[group.len() - 1];
            let links = links(instructions, group, is_used_outside);
            for &index in group {
                let is_stored = match &instructions[index].op {
                    Op::Arithmetic(_) => links.iter().any(|link| link.1 == Some(Value(index))),
                    op => !op.is_effect() && !matches!(op, Op::Product),
                };
                if is_stored && homes[index] == Home::Nowhere {
                    homes[index] = Home::Buffer(free.pop().unwrap_or(buffers));
                    buffers += usize::from(homes[index] == Home::Buffer(buffers));
                }
            }
            chains[last] = links;
            // Freed only now, because a result may not overlap an operand.
            for arg in args_of(group).iter().filter(|arg| last_groups[arg.0] == Some(position) && !is_fixed[arg.0]) {
                if let Home::Buffer(buffer) = homes[arg.0]
                    && !free.contains(&buffer)
                {
                    free.push(buffer);
                }
            }
        }
        let body = groups[setup.len()..].iter().map(|group| group[group.len() - 1]).collect();
        Self { setup, body, chains, cost, homes, buffers }
    }
}

/// For each instruction, whether an output needs it.
fn needed(instructions: &[Instruction]) -> Vec<bool> {
    let mut is_needed = vec![false; instructions.len()];
    for (index, Instruction { op, args, .. }) in instructions.iter().enumerate().rev() {
        let has_used_second = matches!(op, Op::Rows(RowFunction::Normalize(..))) && is_needed[args[1].0];
        is_needed[index] |= op.is_effect() || has_used_second;
        if is_needed[index] {
            args.iter().for_each(|arg| is_needed[arg.0] = true);
        }
    }
    is_needed
}
