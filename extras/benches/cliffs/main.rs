//! Hunts for generated programs that the default runs slower than XLA alone or eager mode does:
//! `cargo bench --bench cliffs -- [SEEDS] [--worst COUNT]`, or `-- --show SEED` for one program.

mod large;
mod report;
mod survey;
mod way;
mod worker;

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../../tests/random_programs"]
mod random_programs {
    pub mod draw;
    pub mod generate;
    pub mod inputs;
    pub mod judge;
    pub mod nest;
    pub mod print;
    pub mod program;
    pub mod row;
    pub mod shake;
    pub mod table;
}

use std::num::ParseIntError;
use std::ops::Range;

use clap::Parser;
// The generator's modules look for each other at the root of the crate.
use random_programs::{draw, generate, inputs, judge, program, row, shake, table};

use crate::way::Way;

/// Times generated programs by default, on XLA alone and eagerly, and prints those where the default loses most.
#[derive(Parser)]
struct Args {
    /// How many programs to time, or a range of seeds such as 70..80
    #[arg(default_value = "256", value_parser = parse_seeds)]
    seeds: Range<u64>,
    /// How many of the worst to print
    #[arg(long, default_value_t = 20, value_name = "COUNT")]
    worst: usize,
    /// Prints this seed's program, its optimised graph and its nests, and times nothing
    #[arg(long, value_name = "SEED")]
    show: Option<u64>,
    /// Makes this process a worker for these seeds
    #[arg(long, hide = true, value_delimiter = ',', requires = "way")]
    work: Vec<u64>,
    #[arg(long, hide = true)]
    way: Option<Way>,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    if let Some(way) = args.way {
        worker::work(way, &args.work)?;
    } else if let Some(seed) = args.show {
        let program = large::program(seed);
        let lowered = large::compiled(&program).lower(&program.input_values())?;
        println!("{program}\n{}\n{}", lowered.optimized_ir()?, lowered.nests()?);
    } else {
        let survey = survey::survey(args.seeds)?;
        report::print(&survey, args.worst);
        anyhow::ensure!(survey.failures.is_empty(), "some programs could not be timed");
    }
    Ok(())
}

fn parse_seeds(text: &str) -> Result<Range<u64>, ParseIntError> {
    let (start, end) = text.split_once("..").unwrap_or(("0", text));
    Ok(start.parse()?..end.parse()?)
}
