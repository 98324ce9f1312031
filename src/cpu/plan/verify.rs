//! Checking a plan's steps and memory, in debug builds.

use std::ops::Range;

use crate::cpu::band::{PlanStep, Stage};
use crate::cpu::buffers::{Buffers, Home};
use crate::cpu::steps::Touches;

/// Panics unless every buffer is written before it is read, every nest stays within its buffers, and no buffer in the
/// working memory of so many `bytes` has been overwritten when it is used.
pub(super) fn verify(steps: &[PlanStep], buffers: &Buffers, bytes: usize) {
    let is_given = |buffer: usize| matches!(buffers[buffer].home, Some(Home::Input(_) | Home::Constant(_)));
    let mut is_intact = Vec::from_iter((0..buffers.len()).map(is_given));
    let mut in_arena: Vec<(usize, Range<usize>)> = Vec::new();
    for step in steps {
        let is_written_over =
            |&old: &usize| step.writes().iter().any(|&new| new != old && buffers[new].owner == buffers[old].owner);
        let updated = Vec::from_iter(step.reads().into_iter().filter(is_written_over));
        updated.iter().for_each(|&old| assert!(std::mem::take(&mut is_intact[old]), "b{old} is not there to update"));
        for buffer in step.writes() {
            assert!(!std::mem::replace(&mut is_intact[buffer], true), "b{buffer} is written twice");
            let Some(Home::Arena(start)) = buffers[buffer].home else { continue };
            let span = start..start + buffers[buffer].ty.bytes();
            assert!(span.end <= bytes, "b{buffer} ends outside the working memory");
            let overwritten = in_arena.extract_if(.., |(_, other)| other.start < span.end && span.start < other.end);
            overwritten.for_each(|(other, _)| is_intact[other] = false);
            in_arena.push((buffer, span));
        }
        for buffer in step.reads().into_iter().filter(|buffer| !updated.contains(buffer)).chain(step.writes()) {
            assert!(is_intact[buffer], "b{buffer} is not yet written, or is overwritten");
        }
        if let PlanStep::Band(band) = step {
            band.stages
                .iter()
                .filter_map(Stage::nest)
                .for_each(|nest| nest.verify(&|buffer| buffers[buffer].ty.bytes()));
        }
    }
}
