//! Deciding when each instruction runs and where its result lives.

use super::Extent;
use super::instruction::{Instruction, Op};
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
    pub homes: Vec<Home>,
    pub buffers: usize,
}

impl Schedule {
    /// Values for `late_outputs` are not computed straight into them.
    pub fn new(instructions: &[Instruction], late_outputs: &[usize]) -> Self {
        let last_uses = last_uses(instructions);
        let mut homes = vec![Home::Nowhere; instructions.len()];
        let (mut setup, mut body) = (Vec::new(), Vec::new());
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
            if last_uses[index].is_some() {
                (if is_fixed[index] { &mut setup } else { &mut body }).push(index);
            }
        }

        let mut buffers = setup.len();
        setup.iter().enumerate().for_each(|(buffer, &index)| homes[index] = Home::Buffer(buffer));
        let mut free = Vec::new();
        for &index in &body {
            let Instruction { op, args, .. } = &instructions[index];
            if homes[index] == Home::Nowhere && !op.is_effect() && !matches!(op, Op::Product) {
                homes[index] = Home::Buffer(free.pop().unwrap_or(buffers));
                buffers += usize::from(homes[index] == Home::Buffer(buffers));
            }
            // Freed only now, because a kernel's result may not overlap its operands.
            for arg in args.iter().filter(|arg| last_uses[arg.0] == Some(index) && !is_fixed[arg.0]) {
                if let Home::Buffer(buffer) = homes[arg.0]
                    && !free.contains(&buffer)
                {
                    free.push(buffer);
                }
            }
        }
        Self { setup, body, homes, buffers }
    }
}

/// For each instruction that an output needs, the last that uses its result, or else itself.
fn last_uses(instructions: &[Instruction]) -> Vec<Option<usize>> {
    let mut last_uses = vec![None; instructions.len()];
    for (index, Instruction { op, args, .. }) in instructions.iter().enumerate().rev() {
        let has_used_second = matches!(op, Op::Rows(RowFunction::Normalize(_))) && last_uses[args[1].0].is_some();
        if op.is_effect() || has_used_second {
            last_uses[index].get_or_insert(index);
        }
        if last_uses[index].is_some() {
            args.iter().for_each(|arg| _ = last_uses[arg.0].get_or_insert(index));
        }
    }
    last_uses
}
