//! Making a failing program smaller for as long as it still fails.

use std::collections::BTreeSet;

use tracewright::prelude::*;

use crate::program::{Action, Block, Input, Passing, Plain, Program, Scope, Var};

/// Each try is a compile.
const MOST_TRIES: usize = 400;

/// Every change makes the programs strictly simpler, so this ends.
pub fn shrink(mut programs: Vec<Program>, fails: &dyn Fn(&[Program]) -> bool) -> Vec<Program> {
    let mut tries = 0;
    let mut still_fails = |programs: &[Program]| {
        tries += 1;
        tries <= MOST_TRIES && fails(programs)
    };
    for position in (0..programs.len()).rev() {
        let others = [&programs[..position], &programs[position + 1..]].concat();
        if !others.is_empty() && still_fails(&others) {
            programs = others;
        }
    }
    loop {
        let mut has_shrunk = false;
        for position in 0..programs.len() {
            for simpler in [smaller_sizes, fewer_results, fewer_steps, later_start, plainer_inputs] {
                // After a success it goes on from the same place in the new list, as those before mostly fail again.
                let mut next = 0;
                while let Some(candidate) = simpler(&programs[position]).into_iter().nth(next) {
                    let mut changed = programs.clone();
                    changed[position] = candidate.pruned();
                    if is_valid(&changed[position]) && still_fails(&changed) {
                        (programs, has_shrunk) = (changed, true);
                    } else {
                        next += 1;
                    }
                }
            }
        }
        if !has_shrunk {
            return programs;
        }
    }
}

/// Lazy mode checks the types in the branches that an eager run skips.
fn is_valid(program: &Program) -> bool {
    let run = || program.run(&Plain, program.input_values());
    catch(run).is_ok() && catch(|| lazy(run)).is_ok()
}

/// With one result only, or with one that is made earlier.
fn fewer_results(program: &Program) -> Vec<Program> {
    let results = &program.body.results;
    let earlier = program.body.steps.iter().flat_map(|step| &step.results).take_while(|var| !results.contains(var));
    let mut lists: Vec<Vec<Var>> = earlier.map(|&var| vec![var]).collect();
    if results.len() > 1 {
        lists.extend(results.iter().map(|&var| vec![var]));
        lists.extend((0..results.len()).map(|at| [&results[..at], &results[at + 1..]].concat()));
    }
    let with = |results| Program { body: Block { results, ..program.body.clone() }, ..program.clone() };
    lists.into_iter().map(with).collect()
}

/// With a step's operand in place of its result, or with a block in place of the step that holds it.
fn fewer_steps(program: &Program) -> Vec<Program> {
    blocks_with_fewer_steps(&program.body).into_iter().map(|body| Program { body, ..program.clone() }).collect()
}

fn blocks_with_fewer_steps(block: &Block) -> Vec<Block> {
    let mut simpler = Vec::new();
    for (position, step) in block.steps.iter().enumerate() {
        for (&result, &operand) in step.results.iter().flat_map(|result| step.operands.iter().map(move |x| (result, x)))
        {
            let mut bypassed = block.clone();
            simpler.extend(replace(&mut bypassed, result, operand).then_some(bypassed));
        }
        for (which, inner) in step.blocks().iter().enumerate() {
            let has_arguments = inner.parameters.len() <= step.operands.len();
            if has_arguments && inner.results.len() >= step.results.len() {
                let mut inlined = block.clone();
                inlined.steps.splice(position..=position, inner.steps.clone());
                let renamed =
                    step.results.iter().zip(&inner.results).chain(inner.parameters.iter().zip(&step.operands));
                renamed.for_each(|(&old, &new)| _ = replace(&mut inlined, old, new));
                simpler.push(inlined);
            }
            for smaller in blocks_with_fewer_steps(inner) {
                let mut changed = block.clone();
                changed.steps[position].blocks_mut()[which] = smaller;
                simpler.push(changed);
            }
        }
    }
    simpler
}

/// Makes every use of `old` one of `new`, and says whether there was any.
fn replace(block: &mut Block, old: Var, new: Var) -> bool {
    let mut is_used = false;
    let operands = block.steps.iter_mut().flat_map(|step| &mut step.operands);
    for var in operands.chain(&mut block.results).filter(|var| **var == old) {
        (*var, is_used) = (new, true);
    }
    for inner in block.steps.iter_mut().flat_map(|step| step.blocks_mut()) {
        is_used |= replace(inner, old, new);
    }
    is_used
}

/// With a step's eager results as inputs, in place of the step.
fn later_start(program: &Program) -> Vec<Program> {
    let values = program.inputs.iter().map(|input| (input.var, input.value.clone())).collect();
    let mut scope = Scope { values, ..Scope::default() };
    let mut simpler = Vec::new();
    for (position, step) in program.body.steps.iter().enumerate() {
        let mut cut = program.clone();
        cut.body.steps.remove(position);
        for (&var, value) in step.results.iter().zip(step.run(&Plain, &scope)) {
            scope.values.insert(var, value.clone());
            cut.inputs.push(Input { var, value, passing: Passing::Shared });
        }
        simpler.push(cut);
    }
    simpler.reverse();
    simpler
}

/// With every axis of one size cut to a smaller size, from either end.
fn smaller_sizes(program: &Program) -> Vec<Program> {
    let sizes: BTreeSet<usize> = program.inputs.iter().flat_map(|input| input.value.shape()).copied().collect();
    let mut simpler = Vec::new();
    for &size in sizes.iter().rev().filter(|&&size| size > 1) {
        let lengths = BTreeSet::from([1, size / 8, size / 2, size * 3 / 4, size - 1]);
        for kept in lengths.into_iter().filter(|&len| len > 0).flat_map(|len| [0..len, size - len..size]) {
            let mut cut = program.clone();
            for input in &mut cut.inputs {
                for axis in 0..input.value.rank() {
                    if input.value.dim(axis) == size {
                        input.value = input.value.take(kept.clone(), axis);
                    }
                }
            }
            simpler.push(cut);
        }
    }
    simpler
}

fn plainer_inputs(program: &Program) -> Vec<Program> {
    let unusual = (0..program.inputs.len()).filter(|&at| program.inputs[at].passing != Passing::Shared);
    let shared = |at: usize| {
        let mut plainer = program.clone();
        plainer.inputs[at].passing = Passing::Shared;
        plainer
    };
    unusual.map(shared).collect()
}

/// How many ops it has, nested ones included.
pub fn op_count(program: &Program) -> usize {
    program.body.all_steps().iter().filter(|step| matches!(step.action, Action::Op(..))).count()
}
