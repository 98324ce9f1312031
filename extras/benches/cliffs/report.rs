//! Printing what a survey found.

use std::collections::BTreeSet;

use crate::large;
use crate::program::{Action, Step};
use crate::survey::{SHORTEST, Survey, TOLERANCE};
use crate::way::Way;

pub fn print(survey: &Survey, worst: usize) {
    let mut judged: Vec<_> = survey.times.iter().filter(|(_, times)| times.is_long_enough()).collect();
    judged.sort_by(|(_, a), (_, b)| b.slowdown().total_cmp(&a.slowdown()));
    println!("{:>6}{:>10}{}  program", "seed", "slowdown", Way::ALL.map(|way| format!("{:>11}", way.name())).concat());
    for &(&seed, times) in judged.iter().take(worst) {
        let columns = times.0.map(|time| format!("{time:>11.0}")).concat();
        println!("{seed:>6}{:>9.2}x{columns}  {}", times.slowdown(), outline(seed));
    }
    println!("Times are in microseconds. `cargo bench --bench cliffs -- --show SEED` prints a program.");
    for (seed, reason) in &survey.failures {
        println!("seed {seed} failed: {reason}");
    }
    let within = judged.iter().filter(|(_, times)| !times.loses()).count();
    let percent = 100.0 * within as f64 / judged.len().max(1) as f64;
    println!(
        "The default is within {TOLERANCE}x of the better of the other two on {within} of the {} programs over \
         {SHORTEST} us: {percent:.1}%",
        judged.len()
    );
}

/// The largest input and the kinds of steps, by which programs that share a cliff can be told.
fn outline(seed: u64) -> String {
    let program = large::program(seed);
    let steps = program.body.all_steps();
    let kind = |step: &&Step| match &step.action {
        Action::Op(row, _) => row.family.to_owned(),
        Action::Nested(form, _) => format!("{form:?}").to_lowercase(),
    };
    let kinds = Vec::from_iter(steps.iter().map(kind).collect::<BTreeSet<_>>()).join(" ");
    let largest = program.input_values().into_iter().max_by_key(|x| x.size()).expect("every result comes of an input");
    format!("{}{:?}, steps: {}, {kinds}", largest.dtype(), largest.shape(), steps.len())
}
