//! Generated programs must give the same results eagerly and compiled: traced or lazy, with the native kernels or on
//! XLA alone.
//!
//! `TRACEWRIGHT_TEST_PROGRAMS` is how many programs to check, or a range of seeds such as `70..80`, and
//! `TRACEWRIGHT_TEST_PROCESSES` how many processes share them. Each failure is shrunk and printed with its seeds.

mod draw;
mod generate;
mod inputs;
mod judge;
mod modes;
#[path = "../shared/native.rs"]
mod native;
mod nest;
mod print;
mod program;
mod reading;
mod row;
mod shake;
mod shrink;
mod soak;
mod table;
mod trials;
mod worker;

use tracewright::prelude::*;

use crate::draw::{FLOATS, INTEGERS};
use crate::modes::Mode;
use crate::program::Form;
use crate::soak::{Findings, parse_seeds, soak};
use crate::table::ROWS;

/// The default count of programs, which is enough to reach every family, form, mode and dtype.
const FEW: usize = 256;
/// Enough programs to reach every row.
const MANY: usize = 20_000;

#[test]
fn every_mode_gives_the_eager_results() {
    let setting = |name: &str| std::env::var(name).ok();
    let seeds = parse_seeds(&setting("TRACEWRIGHT_TEST_PROGRAMS").unwrap_or(FEW.to_string()));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let processes = setting("TRACEWRIGHT_TEST_PROCESSES").map_or(cores, |count| count.parse().unwrap());
    let Some(findings) = soak(seeds.clone(), processes) else { return };
    if seeds.end - seeds.start == 1 {
        println!("{}", generate::generate(seeds.start));
    }
    findings.print();
    let mut uses: Vec<_> =
        ROWS.iter().map(|row| (findings.count(&format!("row/{}", row.name())), row.name())).collect();
    uses.sort();
    println!("the rarest rows: {:?}", &uses[..4]);
    assert_eq!(findings.failures, [], "these seeds fail");
    assert_eq!(findings.count("programs") as u64, seeds.end - seeds.start);
    if findings.count("programs") >= if seeds.start == 0 { FEW } else { MANY } {
        assert_wide_reach(&findings);
    }
}

fn assert_wide_reach(findings: &Findings) {
    let programs = findings.count("programs");
    let calls =
        ["Default with native code", "Default on XLA alone", "XlaAlone on XLA alone", "Unrewritten on XLA alone"];
    let mut wanted = calls.map(|calls| format!("calls/{calls}")).to_vec();
    wanted.push("calls/with native writes in place".into());
    wanted.extend(Mode::ALL.map(|mode| format!("mode/{mode:?}")));
    wanted.extend(Form::ALL.map(|form| format!("form/{form:?}")));
    wanted.extend(FLOATS.iter().chain(&INTEGERS).chain(&[DType::Bool]).map(|dtype| format!("dtype/{dtype}")));
    wanted.extend(ROWS.iter().map(|row| format!("family/{}", row.family)));
    wanted.extend(ROWS.iter().filter(|_| programs >= MANY).map(|row| format!("row/{}", row.name())));
    wanted.retain(|name| findings.count(name) == 0);
    assert!(wanted.is_empty(), "no program reached {wanted:?}");
    assert_eq!(findings.count("calls/XlaAlone with native code"), 0);
    assert!(findings.count("verdict/partly unjudged") * 50 <= programs, "too many programs could not be judged");
}
