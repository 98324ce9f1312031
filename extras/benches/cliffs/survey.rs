//! Gathering each program's times from worker processes, which run one at a time.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::process::Command;

use tempfile::TempDir;

use crate::way::Way;

/// The default may take this many times as long as the better of the other ways.
pub const TOLERANCE: f64 = 1.2;
/// Below this many microseconds, a time is mostly the fixed cost of a call.
pub const SHORTEST: f64 = 50.0;
/// The seeds of one worker. They are few, so that the machine's speed drifts little while the ways take their turns.
const TURN: usize = 16;
/// How often a program that still seems to lose is timed again.
const RETRIALS: usize = 3;

/// For each way, the microseconds of a call in its best turn, since noise only adds.
#[derive(Clone, Copy)]
pub struct Times(pub [f64; Way::ALL.len()]);

impl Times {
    /// The default's time over that of the better other way.
    pub fn slowdown(self) -> f64 {
        self.0[Way::Default as usize] / self.best_other()
    }

    /// Either side of the comparison may make it so: a short program that the default makes long is a cliff.
    pub fn is_long_enough(self) -> bool {
        self.0[Way::Default as usize].max(self.best_other()) > SHORTEST
    }

    pub fn loses(self) -> bool {
        self.is_long_enough() && self.slowdown() > TOLERANCE
    }

    fn best_other(self) -> f64 {
        self.0[Way::XlaAlone as usize].min(self.0[Way::Eager as usize])
    }
}

pub struct Survey {
    /// By seed, for the programs that every way could run.
    pub times: BTreeMap<u64, Times>,
    /// By seed, why each of the others first stopped a worker.
    pub failures: BTreeMap<u64, String>,
    /// It spares a retrial the compile, and the user's own cache these programs.
    cache: TempDir,
}

pub fn survey(seeds: Range<u64>) -> io::Result<Survey> {
    let times = seeds.clone().map(|seed| (seed, Times([f64::INFINITY; _]))).collect();
    let mut survey = Survey { times, failures: BTreeMap::new(), cache: TempDir::new()? };
    let mut doubtful: Vec<u64> = seeds.collect();
    for round in 0..=RETRIALS {
        eprintln!("round {} of {}: timing {} programs", round + 1, RETRIALS + 1, doubtful.len());
        for turn in doubtful.chunks(TURN) {
            Way::ALL.into_iter().try_for_each(|way| survey.time(way, turn))?;
        }
        survey.times.retain(|seed, _| !survey.failures.contains_key(seed));
        doubtful.retain(|seed| survey.times.get(seed).is_some_and(|times| times.loses()));
    }
    Ok(survey)
}

impl Survey {
    /// A worker that dies is blamed on the first seed that it left untimed, and another goes on after that.
    fn time(&mut self, way: Way, mut seeds: &[u64]) -> io::Result<()> {
        while !seeds.is_empty() {
            let list = seeds.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
            let output = Command::new(std::env::current_exe()?)
                .args(["--way", &way.name(), "--work", &list])
                .envs([way.setting()])
                .env("TRACEWRIGHT_CACHE_DIR", self.cache.path())
                .output()?;
            let mut untimed = seeds.iter();
            for (line, seed) in String::from_utf8_lossy(&output.stdout).lines().zip(&mut untimed) {
                let best = &mut self.times.get_mut(seed).expect("only surveyed seeds are timed").0[way as usize];
                *best = best.min(line.parse().map_err(io::Error::other)?);
            }
            if let Some(&seed) = untimed.next() {
                let complaint = String::from_utf8_lossy(&output.stderr);
                let reason = format!("{}, {}: {}", way.name(), output.status, complaint.trim());
                self.failures.entry(seed).or_insert(reason);
            }
            seeds = untimed.as_slice();
        }
        Ok(())
    }
}
