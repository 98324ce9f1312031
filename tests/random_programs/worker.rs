//! Checking a range of seeds in one process, which reports to the soak through lines on its standard output.

use std::ops::Range;

use fastrand::Rng;
use tracewright::prelude::*;

use crate::generate::generate;
use crate::inputs::weighted;
use crate::judge::{HASTY, THOROUGH, Verdict, judge};
use crate::modes::{Backend, Mode, run_compiled, writes_in_place};
use crate::program::{Action, Plain, Program};
use crate::shrink::{op_count, shrink};

/// How many consecutive seeds share a backend and a mode.
const GROUP: u64 = 8;

/// How the programs of a group are run. It follows from their seeds alone, so any range repeats what a longer one did.
pub struct Group {
    pub backend: Backend,
    pub mode: Mode,
    /// Compiling them as one spreads the fixed cost of a compile. Alone, each decides for itself who runs it, in what
    /// layout and in whose memory.
    pub is_compiled_as_one: bool,
}

impl Group {
    pub fn of(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(!(seed / GROUP));
        let backend = weighted(rng, &[(Backend::Default, 9), (Backend::XlaAlone, 2), (Backend::Unrewritten, 1)]);
        let weight = |mode: Mode| match mode {
            Mode::Jit | Mode::Updating => 32,
            // XLA takes as long for each of the many pieces as for a whole program.
            _ if mode.reads() && backend != Backend::Default => 1,
            _ => 16,
        };
        let mode = weighted(rng, &Mode::ALL.map(|mode| (mode, weight(mode))));
        Self { backend, mode, is_compiled_as_one: rng.u8(..6) > 0 }
    }
}

/// Adds to one of the soak's counts.
fn count(name: &str, amount: usize) {
    println!("@count {amount} {name}");
}

/// Checks those of `seeds` that belong to `backend`, whose settings the process must have.
pub fn work(backend: Backend, seeds: Range<u64>) {
    let mut start = seeds.start;
    while start < seeds.end {
        let group = Group::of(start);
        let end = if group.is_compiled_as_one { (start + 1).next_multiple_of(GROUP).min(seeds.end) } else { start + 1 };
        if group.backend == backend {
            // If the process dies, this is the last that the soak hears of it.
            println!("\n@start {start}..{end}");
            check(start..end, &group);
        }
        start = end;
    }
    println!("\n@done");
}

fn check(seeds: Range<u64>, group: &Group) {
    let programs: Vec<Program> = seeds.clone().map(generate).collect();
    let before = stats();
    let verdicts = verdicts(&programs, group.mode, THOROUGH);
    let native = stats().native_executions - before.native_executions;
    let xla_alone = stats().executions - before.executions - native;
    count(&format!("calls/{:?} with native code", group.backend), native as usize);
    count(&format!("calls/{:?} on XLA alone", group.backend), xla_alone as usize);
    if native > 0 && group.mode == Mode::Jit {
        count("calls/with native writes in place", usize::from(writes_in_place(&programs)));
    }
    count(&format!("mode/{:?}", group.mode), programs.len());
    programs.iter().for_each(count_coverage);
    for verdict in verdicts.iter().flatten() {
        match verdict {
            Verdict::Identical => count("verdict/identical", 1),
            Verdict::Rounded => count("verdict/equal to rounding", 1),
            Verdict::Unjudged(elements) => {
                count("verdict/partly unjudged", 1);
                count("unjudged elements", *elements);
            }
            Verdict::Wrong(_) => count("verdict/wrong", 1),
        }
    }
    count("programs", programs.len());
    if complaint(verdicts).is_some() {
        report(seeds, programs, group);
    }
}

fn verdicts(programs: &[Program], mode: Mode, most_runs: u64) -> Result<Vec<Verdict>, String> {
    let results = run_compiled(programs, mode)?;
    Ok(programs.iter().zip(results).map(|(program, results)| judge(program, &results, most_runs)).collect())
}

fn complaint(verdicts: Result<Vec<Verdict>, String>) -> Option<String> {
    let wrong = |verdict| if let Verdict::Wrong(complaint) = verdict { Some(complaint) } else { None };
    verdicts.map_or_else(Some, |verdicts| verdicts.into_iter().find_map(wrong))
}

/// Shrinks and prints each program that fails alone, or else those that fail together.
fn report(seeds: Range<u64>, programs: Vec<Program>, group: &Group) {
    let fails = |programs: &[Program]| complaint(verdicts(programs, group.mode, THOROUGH)).is_some();
    let seems_to_fail = |programs: &[Program]| complaint(verdicts(programs, group.mode, HASTY)).is_some();
    let alone = seeds.clone().zip(&programs).map(|(seed, program)| (seed..seed + 1, vec![program.clone()]));
    let mut failures: Vec<_> = alone.filter(|(_, programs)| fails(programs)).collect();
    if failures.is_empty() {
        failures.push((seeds, programs));
    }
    for (seeds, programs) in failures {
        println!("@failure {seeds:?}");
        let hastily_shrunk = shrink(programs.clone(), &seems_to_fail);
        let shrunk = if fails(&hastily_shrunk) { hastily_shrunk } else { shrink(programs, &fails) };
        let complaint =
            complaint(verdicts(&shrunk, group.mode, THOROUGH)).unwrap_or("it does not fail every time".into());
        println!("@text seeds {seeds:?}, {:?}, {:?}:", group.backend, group.mode);
        let text = shrunk.iter().fold(complaint + "\n", |text, program| format!("{text}{program}"));
        text.lines().for_each(|line| println!("@text     {line}"));
    }
}

fn count_coverage(program: &Program) {
    count("ops", op_count(program));
    for step in program.body.all_steps() {
        match &step.action {
            Action::Op(row, _) => {
                count(&format!("family/{}", row.family), 1);
                count(&format!("row/{}", row.name()), 1);
            }
            Action::Nested(form, _) => count(&format!("form/{form:?}"), 1),
        }
    }
    for x in program.run(&Plain, program.input_values()) {
        count(&format!("dtype/{}", x.dtype()), 1);
        count("elements", x.size());
    }
}
