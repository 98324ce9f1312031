//! The ways in which programs are compiled and called.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tracewright::Result;
use tracewright::prelude::*;

use crate::judge::words;
use crate::program::{Input, Passing, Plain, Program, Semantics};
use crate::reading::Reading;

const KEPT: [Passing; 2] = [Passing::Shared, Passing::Strided];

/// Settings hold for a whole process, so each of these has its own workers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Default,
    XlaAlone,
    /// XLA alone, on graphs as they were traced.
    Unrewritten,
}

impl Backend {
    pub const ALL: [Self; 3] = [Self::Default, Self::XlaAlone, Self::Unrewritten];

    pub fn settings(self) -> [(&'static str, &'static str); 2] {
        let switch = |is_on| if is_on { "1" } else { "0" };
        [
            ("TRACEWRIGHT_NATIVE", switch(self == Self::Default)),
            ("TRACEWRIGHT_REWRITES", switch(self != Self::Unrewritten)),
        ]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Through `jit`, with arguments by value.
    Jit,
    /// Through `#[trace]`, with results written to `&mut` arguments.
    Updating,
    Lazy,
    /// As `Updating`, with reads and Rust branches, after a call with other values.
    Retraced,
    /// As `Retraced`, but both calls have been made before, so this one follows the guards.
    Guarded,
    /// Lazily, with reads and Rust branches.
    LazyReading,
}

impl Mode {
    pub const ALL: [Self; 6] =
        [Self::Jit, Self::Updating, Self::Lazy, Self::Retraced, Self::Guarded, Self::LazyReading];

    pub fn reads(self) -> bool {
        matches!(self, Self::Retraced | Self::Guarded | Self::LazyReading)
    }
}

/// Programs that are compiled as one. It is equal only to its own clones.
#[derive(Clone, TensorGroup)]
struct Batch {
    #[group(static)]
    programs: Programs,
    reads: bool,
}

#[derive(Clone)]
struct Programs(Arc<[Program]>);

impl PartialEq for Programs {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Batch {
    fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.programs.0.iter().flat_map(|program| &program.inputs)
    }

    /// New copies of the inputs that are passed in one of these ways.
    fn arguments(&self, ways: &[Passing]) -> Vec<Tensor> {
        let copy = |x: &Tensor| Tensor::from(true).select(x, x);
        let argument = |input: &Input| match input.passing {
            Passing::Strided => copy(&input.value.transpose().flip(..)).flip(..).transpose(),
            _ => copy(&input.value),
        };
        self.inputs().filter(|input| ways.contains(&input.passing)).map(argument).collect()
    }

    fn run(&self, donated: &[Tensor], kept: &[Tensor]) -> Vec<Vec<Tensor>> {
        let (mut donated, mut kept) = (donated.iter(), kept.iter());
        let mut value = |input: &Input| match input.passing {
            Passing::Donated => donated.next().unwrap().clone(),
            Passing::Shared | Passing::Strided => kept.next().unwrap().clone(),
            Passing::Captured => input.value.clone(),
        };
        let programs = self.programs.0.iter();
        let semantics: &dyn Semantics = if self.reads { &Reading } else { &Plain };
        programs.map(|program| program.run(semantics, program.inputs.iter().map(&mut value).collect())).collect()
    }
}

/// Replaces the donated inputs by each program's results.
#[trace]
fn update(batch: &Batch, state: &mut Vec<Vec<Tensor>>, kept: &[Tensor]) {
    *state = batch.run(&state.concat(), kept);
}

/// Each program's results, from one compiled program. That is called twice, since the second call finds memory that
/// the first one used, and it must give the same bits and leave alone the arguments that are kept.
pub fn run_compiled(programs: &[Program], mode: Mode) -> Result<Vec<Vec<Tensor>>, String> {
    // A thread that has seen many lazy programs only once would run new ones op by op.
    std::thread::scope(|scope| scope.spawn(|| run_on_this_thread(programs, mode)).join().unwrap())
}

fn run_on_this_thread(programs: &[Program], mode: Mode) -> Result<Vec<Vec<Tensor>>, String> {
    let batch = Batch { programs: Programs(programs.into()), reads: mode.reads() };
    let kept = batch.arguments(&KEPT);
    let function = jit(|(batch, donated, kept): (Batch, Vec<Tensor>, Vec<Tensor>)| batch.run(&donated, &kept));
    let call = || {
        let donated = batch.arguments(&[Passing::Donated]);
        let results = match mode {
            Mode::Jit => function.call((batch.clone(), donated, kept.clone())),
            Mode::Updating | Mode::Retraced | Mode::Guarded => {
                let mut state = vec![donated];
                update(&batch, &mut state, &kept);
                state
            }
            Mode::Lazy | Mode::LazyReading => {
                let results = lazy(|| batch.run(&donated, &kept));
                drop(donated);
                barrier()?;
                results
            }
        };
        // A program runs in the background, and may fail only when it is read.
        results.tensors().iter().try_for_each(|x| x.cast(DType::Bool).to_vec::<bool>().map(drop))?;
        Ok(results)
    };
    let call = || catch(call).flatten().map_err(|error: tracewright::Error| error.to_string());
    let other_values =
        |tensors: Vec<Tensor>| tensors.map_tensors(|x| if x.rank() > 0 { x.flip(..) } else { x.zeros_like() });
    let call_with_other_values = || {
        let mut state = vec![other_values(batch.arguments(&[Passing::Donated]))];
        // These may well be out of range, which a read then unwraps.
        drop(catch_unwind(AssertUnwindSafe(|| update(&batch, &mut state, &other_values(kept.clone())))));
    };
    let first = if mode == Mode::Retraced { Vec::new() } else { call()? };
    if matches!(mode, Mode::Retraced | Mode::Guarded) {
        call_with_other_values();
    }
    let second = call()?;
    let bits = |tensors: Vec<Tensor>| tensors.iter().map(words).collect::<Vec<_>>();
    // What is read becomes a parameter once it has changed, and a lazy read that repeats computes more.
    if !mode.reads() && bits(first.tensors()) != bits(second.tensors()) {
        return Err("a second call gives other results".into());
    }
    if bits(batch.arguments(&KEPT)) != bits(kept) {
        return Err("an argument that the caller kept has changed".into());
    }
    Ok(second)
}

/// Whether native code writes a result over a donated argument when these are compiled as one.
pub fn writes_in_place(programs: &[Program]) -> bool {
    let batch = Batch { programs: Programs(programs.into()), reads: false };
    let (donated, kept) = (batch.arguments(&[Passing::Donated]), batch.arguments(&KEPT));
    let like = (batch.arguments(&[Passing::Donated]), kept.clone());
    let function = jit(move |(donated, kept): (Vec<Tensor>, Vec<Tensor>)| batch.run(&donated, &kept));
    // It takes a call to settle what is donated, since `lower` only borrows its arguments.
    let lowered = function.try_call((donated, kept)).and_then(|_| function.lower(&like));
    let text = lowered.and_then(|lowered| lowered.optimized_ir()).unwrap_or_default();
    text.split("in_place: ").skip(1).any(|count| !count.starts_with('0'))
}
