//! Writing a plan's outputs where they belong. Callers ask for some in place of inputs, and this alone
//! decides whether a step may write over another buffer or needs a copy.

use crate::cpu::band::{Band, PlanStep, Stage};
use crate::cpu::buffers::{Buffers, Home, Operand};
use crate::cpu::steps::{Call, Touches};
use crate::loops::Nest;

/// Whether an output that is asked for in place has to be there.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overlap {
    Fixed,
    /// It is not, if that would take a copy.
    Optional,
}

/// Makes these the outputs, each without a copy if it can be. Those that are `in_place` lie where the input at their
/// position does.
pub(super) fn give(
    steps: &mut Vec<PlanStep>,
    buffers: &mut Buffers,
    mut outputs: Vec<Operand>,
    in_place: &mut [bool],
    overlap: Overlap,
) {
    let asked = in_place.to_vec();
    let is_in_place = |position: usize| asked.get(position) == Some(&true);
    let last_reads = last_reads(steps, &outputs, buffers.len());
    update_in_place(steps, buffers, &last_reads);
    // Sharing an earlier buffer's memory would make these start before the input that they replace has been read.
    let mut is_reserved = vec![false; buffers.len()];
    for (_, output) in outputs.iter().enumerate().filter(|&(position, _)| is_in_place(position)) {
        is_reserved[buffers[output.buffer].owner] = true;
    }
    write_over_operands(steps, buffers, &last_reads, &is_reserved);
    // Whatever else reads an input must do so before it is overwritten.
    for (position, output) in outputs.iter_mut().enumerate() {
        let Some(Home::Input(input)) = buffers[output.buffer].home else { continue };
        if is_in_place(position) || is_in_place(input) {
            let copy = copy(steps, buffers, output.clone());
            *output = buffers.whole(copy);
        }
    }
    for (position, output) in outputs.into_iter().enumerate().rev() {
        let owner = buffers[output.buffer].owner;
        let is_free = buffers[owner].home.is_none() && buffers.is_whole(&output);
        let mut needs_no_copy = is_free && (!is_in_place(position) || may_overwrite(steps, buffers, owner, position));
        if is_free && !needs_no_copy && overlap == Overlap::Optional {
            in_place[position] = false;
            needs_no_copy = true;
        }
        let buffer = if needs_no_copy { owner } else { copy(steps, buffers, output) };
        buffers[buffer].home = Some(Home::Output(position));
    }
}

/// For each of so many `buffers`, the position of the last step that reads it. An output is read after them all.
fn last_reads(steps: &[PlanStep], outputs: &[Operand], buffers: usize) -> Vec<usize> {
    let mut last_reads = vec![0; buffers];
    for (position, step) in steps.iter().enumerate() {
        step.reads().into_iter().for_each(|buffer| last_reads[buffer] = position);
    }
    outputs.iter().for_each(|output| last_reads[output.buffer] = usize::MAX);
    last_reads
}

/// Gives each update the memory of what it updates, if that is the plan's own and nothing reads it afterwards.
fn update_in_place(steps: &[PlanStep], buffers: &mut Buffers, last_reads: &[usize]) {
    for (position, step) in steps.iter().enumerate() {
        for [old, new] in step.updates() {
            if buffers[old].home.is_none() && last_reads[old] == position && are_alike(buffers, old, new) {
                buffers[new].owner = buffers[old].owner;
            }
        }
    }
}

/// Gives a band's results the memory of operands that it is the last to read, which it has just brought into the cache.
fn write_over_operands(steps: &[PlanStep], buffers: &mut Buffers, last_reads: &[usize], is_reserved: &[bool]) {
    for (position, step) in steps.iter().enumerate() {
        let written = step.writes();
        // What this step updates may have been given other memory since.
        written.iter().for_each(|&new| buffers[new].owner = buffers[buffers[new].owner].owner);
        let PlanStep::Band(band) = step else { continue };
        let mut spent = band.reads();
        spent.retain(|&mut old| last_reads[old] == position && buffers[old].home.is_none() && !written.contains(&old));
        // A result that no later step reads is never stored whole.
        for &new in written.iter().filter(|&&new| last_reads[new] > position && !is_reserved[new]) {
            let suits = |&old: &usize| {
                let has_same_elements = buffers[old].ty.len() == buffers[new].ty.len() && are_alike(buffers, old, new);
                has_same_elements && is_safe_in(band, buffers, new, old)
            };
            if let Some(found) = spent.iter().position(suits) {
                buffers[new].owner = buffers[spent.remove(found)].owner;
            }
        }
    }
}

fn are_alike(buffers: &Buffers, old: usize, new: usize) -> bool {
    buffers[old].ty.bytes() == buffers[new].ty.bytes()
}

fn copy(steps: &mut Vec<PlanStep>, buffers: &mut Buffers, source: Operand) -> usize {
    let target = buffers.add(&source.layout.ty(), None);
    steps.push(PlanStep::Call(Call::copy(source, target)));
    target
}

/// Whether `buffer` can be written where the buffer `input` is, without spoiling a read of that.
fn may_overwrite(steps: &[PlanStep], buffers: &Buffers, buffer: usize, input: usize) -> bool {
    let is_read = |step: &PlanStep| step.reads().contains(&input);
    let Some(last_reader) = steps.iter().rposition(is_read) else { return true };
    match &steps[last_reader] {
        PlanStep::Band(band) if band.writes().contains(&buffer) => is_safe_in(band, buffers, buffer, input),
        step if step.updates().contains(&[input, buffer]) => are_alike(buffers, input, buffer),
        _ => steps[last_reader + 1..].iter().any(|step| step.writes().contains(&buffer)),
    }
}

/// Tiles run in any order, so every stage must keep to its own share of both, unless one nest alone touches them.
fn is_safe_in(band: &Band, buffers: &Buffers, buffer: usize, input: usize) -> bool {
    let reads_input = |stage: &Stage| stage.reads().contains(&input);
    let Some(writer) = band.stages.iter().position(|stage| stage.writes().contains(&buffer)) else { return false };
    let (before, [writer, after @ ..]) = band.stages.split_at(writer) else { unreachable!("it was found") };
    let is_apart =
        |reader: &Stage| reader.keeps_to_its_share(input, buffers) && writer.keeps_to_its_share(buffer, buffers);
    band.product.iter().all(|(product, _)| !product.reads().contains(&input))
        && before.iter().filter(|stage| reads_input(stage)).all(is_apart)
        && (!reads_input(writer) || writer.nest().is_some_and(|nest| reads_only_what_it_writes(nest, buffer, input)))
        && !after.iter().any(reads_input)
}

/// A nest's code stores an element only after every load of that position.
fn reads_only_what_it_writes(nest: &Nest, buffer: usize, input: usize) -> bool {
    let stores = || nest.stores.iter().filter(|store| store.access.buffer == buffer && store.fold.is_none());
    let mut loads = nest.loads().filter(|(access, _)| access.buffer == input);
    loads.all(|(access, shift)| shift.is_none() && stores().any(|store| store.access.at == access.at))
}
