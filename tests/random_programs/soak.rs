//! Sharing a range of seeds among worker processes, and gathering what they find. A worker that dies loses nothing: its
//! seeds are named, and another goes on after them.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Instant;

use crate::modes::Backend;
use crate::worker::{self, Group};

/// Tells a process that it is a worker, and for what: a backend's position and a range of seeds.
const JOB: &str = "TRACEWRIGHT_TEST_JOB";
/// The most seeds of one job. A process is short-lived, so the memory mappings of its executables do not pile up.
const JOB_SEEDS: u64 = 1024;

#[derive(Default)]
pub struct Findings {
    /// By name, which is `kind/case` for those that belong together.
    counts: BTreeMap<String, usize>,
    /// The seeds of each disagreement and crash.
    pub failures: Vec<Range<u64>>,
}

impl Findings {
    pub fn count(&self, name: &str) -> usize {
        self.counts.get(name).copied().unwrap_or(0)
    }

    pub fn print(&self) {
        for kind in ["verdict/", "calls/", "mode/", "form/", "family/", "dtype/"] {
            let cases =
                self.counts.iter().filter_map(|(name, count)| Some(format!("{} {count}", name.strip_prefix(kind)?)));
            println!("{:>8}: {}", kind.trim_end_matches('/'), cases.collect::<Vec<_>>().join(", "));
        }
        let [programs, ops, elements, unjudged] =
            ["programs", "ops", "elements", "unjudged elements"].map(|name| self.count(name));
        println!("{programs} programs of {ops} ops; {unjudged} of their {elements} elements could not be judged");
        println!("{} failures {:?}", self.failures.len(), self.failures);
    }
}

/// Parses `100` as `0..100`, or a range as it is written.
pub fn parse_seeds(text: &str) -> Range<u64> {
    let (start, end) = text.split_once("..").unwrap_or(("0", text));
    let number = |text: &str| text.replace('_', "").parse().expect("seeds are a count, or a range such as 70..80");
    number(start)..number(end)
}

/// Checks `seeds` in this many processes at a time. Each of those runs the current test again, and there this does its
/// job and returns `None`.
pub fn soak(seeds: Range<u64>, processes: usize) -> Option<Findings> {
    if let Ok(job) = std::env::var(JOB) {
        let (backend, seeds) = job.split_once(' ').unwrap();
        worker::work(Backend::ALL[backend.parse::<usize>().unwrap()], parse_seeds(seeds));
        return None;
    }
    let share = (seeds.end - seeds.start).div_ceil(processes as u64).next_multiple_of(64).clamp(64, JOB_SEEDS);
    let cuts = (seeds.start / share..seeds.end.div_ceil(share)).map(|part| part * share..(part + 1) * share);
    let parts = cuts.map(|part| part.start.max(seeds.start)..part.end.min(seeds.end));
    let jobs = Mutex::new(parts.flat_map(|part| Backend::ALL.map(|backend| (backend, part.clone()))));
    let soak = Soak { test: std::thread::current().name().unwrap().to_owned(), findings: Mutex::default() };
    let started = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..processes {
            scope.spawn(|| {
                let next_job = || jobs.lock().unwrap().next();
                while let Some((backend, part)) = next_job() {
                    soak.finish_job(backend, part);
                    let findings = soak.findings.lock().unwrap();
                    let (done, failures) = (findings.count("programs"), findings.failures.len());
                    println!("[{:.0?}] {done} programs of {seeds:?}, {failures} failures", started.elapsed());
                }
            });
        }
    });
    Some(soak.findings.into_inner().unwrap())
}

struct Soak {
    test: String,
    findings: Mutex<Findings>,
}

impl Soak {
    fn finish_job(&self, backend: Backend, mut seeds: Range<u64>) {
        while let Some(fatal) = self.run_worker(backend, seeds.clone()) {
            let is_alone = fatal.end - fatal.start == 1;
            let kills_alone = |seed: &u64| !is_alone && self.run_worker(backend, *seed..seed + 1).is_some();
            let mut culprits: Vec<_> = fatal.clone().filter(kills_alone).map(|seed| seed..seed + 1).collect();
            if culprits.is_empty() {
                culprits.push(fatal.clone());
            }
            for seeds in culprits {
                println!("seeds {seeds:?}, {backend:?}, {:?}: the process died", Group::of(seeds.start).mode);
                self.findings.lock().unwrap().failures.push(seeds);
            }
            seeds.start = fatal.end;
        }
    }

    /// Returns the seeds that the worker died of, if it did.
    fn run_worker(&self, backend: Backend, seeds: Range<u64>) -> Option<Range<u64>> {
        if seeds.clone().all(|seed| Group::of(seed).backend != backend) {
            return None;
        }
        let mut worker = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", &self.test, "--nocapture", "--include-ignored"])
            .env(JOB, format!("{} {seeds:?}", backend as usize))
            .envs(backend.settings())
            .envs([
                ("TRACEWRIGHT_CACHE_MEGABYTES", "0"),
                ("TRACEWRIGHT_MAX_EXECUTABLES", "16"),
                ("TRACEWRIGHT_LOG", "off"),
            ])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut current, mut is_done, mut text) = (None, false, String::new());
        for line in BufReader::new(worker.stdout.take().unwrap()).lines().map(Result::unwrap) {
            let (word, rest) = line.split_once(' ').unwrap_or((&line, ""));
            match word {
                "@start" => current = Some(parse_seeds(rest)),
                "@done" => is_done = true,
                "@text" => text += &format!("{rest}\n"),
                "@failure" => {
                    println!("seeds {rest} fail, and are being shrunk");
                    self.findings.lock().unwrap().failures.push(parse_seeds(rest));
                }
                "@count" => {
                    let (amount, name) = rest.split_once(' ').unwrap();
                    *self.findings.lock().unwrap().counts.entry(name.into()).or_default() +=
                        amount.parse::<usize>().unwrap();
                }
                // A failure's lines are printed at once, so that those of two workers do not mix.
                _ => print!("{}", std::mem::take(&mut text)),
            }
        }
        let has_survived = worker.wait().unwrap().success() && is_done;
        (!has_survived).then(|| current.expect("the worker died before its first program"))
    }
}
