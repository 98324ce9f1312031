//! Gathering arithmetic into chains, and writing each as the links that `chain` runs.

use super::Value;
use super::chain::{Action, Arithmetic};
use super::instruction::{Instruction, Op};

/// Puts instructions in groups that run as one: chains of arithmetic, and any other instruction alone. What a chain
/// does not feed runs before it, so that loads do not cut it short.
pub(super) fn group(instructions: &[Instruction], order: &[usize]) -> Vec<Vec<usize>> {
    let (mut groups, mut chain) = (Vec::new(), Vec::<usize>::new());
    for &index in order {
        let Instruction { op, args, dtype, extent } = &instructions[index];
        let is_arithmetic = matches!(op, Op::Arithmetic(_));
        let ends_chain = match chain.first().map(|&first| &instructions[first]) {
            Some(first) if is_arithmetic => (first.dtype, first.extent) != (*dtype, *extent),
            // A store may overwrite an input that the chain has yet to read.
            Some(_) if matches!(op, Op::Store(_)) => true,
            _ => args.iter().any(|arg| chain.contains(&arg.0)),
        };
        if ends_chain {
            groups.push(std::mem::take(&mut chain));
        }
        if is_arithmetic { chain.push(index) } else { groups.push(vec![index]) }
    }
    groups.extend((!chain.is_empty()).then_some(chain));
    groups
}

/// The links of a chain, each with the value that it reads or stores. `is_used_outside` tells what others need.
pub(super) fn links(
    instructions: &[Instruction],
    chain: &[usize],
    is_used_outside: impl Fn(usize) -> bool,
) -> Vec<(Action, Option<Value>)> {
    let (mut links, mut running) = (Vec::new(), None);
    for &index in chain {
        let Instruction { op: Op::Arithmetic(op), args, .. } = &instructions[index] else { return Vec::new() };
        let held = args.iter().position(|&arg| Some(arg) == running).unwrap_or_else(|| {
            links.push((Action::Load, Some(args[0])));
            0
        });
        links.push(match args[..] {
            [a, b] if a == b && *op == Arithmetic::Mul => (Action::Square, None),
            [a, b] => (op.actions()[held], Some([b, a][held])),
            _ => (op.actions()[0], None),
        });
        running = Some(Value(index));
        links.push((Action::Store, running));
    }
    let is_read = |value| links.iter().any(|&(action, of)| of == Some(value) && !matches!(action, Action::Store));
    let is_needed = |link: &(Action, Option<Value>)| match *link {
        (Action::Store, Some(value)) => is_used_outside(value.0) || is_read(value),
        _ => true,
    };
    links.iter().copied().filter(is_needed).collect()
}
