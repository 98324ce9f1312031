//! What a program waits for before it runs at speed: `cargo bench --bench latency [background | phases | sharing | start]`.
//!
//! `start` prints the first result of mlp and exits; `race/cold_start.py` times it beside JAX.

mod workloads;

use std::process::Command;
use std::time::{Duration, Instant};

use tracewright::prelude::*;
use workloads::timing::{samples, timed};
use workloads::{RACE, Workload};

fn main() -> tracewright::Result<()> {
    let chosen = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    if chosen.as_deref() == Some("start") {
        let (params, data) = (workload("mlp").inputs)();
        println!("{}", (workload("mlp").traced)(&params, &data)[0]);
        return Ok(());
    }
    if chosen.as_deref() == Some("caller") {
        report("one of two processes", call_times());
        return Ok(());
    }
    let mut config = Config::from_env()?;
    config.cache_megabytes = 0;
    config.log = tracewright::LogLevel::Off;
    config.install()?;
    if chosen.as_deref().is_none_or(|chosen| chosen == "background") {
        background();
    }
    if chosen.as_deref().is_none_or(|chosen| chosen == "phases") {
        phases()?;
    }
    if chosen.as_deref().is_none_or(|chosen| chosen == "sharing") {
        sharing();
    }
    Ok(())
}

fn workload(name: &str) -> &'static Workload {
    RACE.iter().find(|workload| workload.name == name).expect("a workload's name")
}

fn compiled(workload: &'static Workload) -> Jit<(Vec<Tensor>, Vec<Tensor>), Vec<Tensor>> {
    jit(|(params, data): (Vec<Tensor>, Vec<Tensor>)| (workload.eager)(&params, &data))
}

fn background() {
    let transformer = workload("transformer");
    let (params, data) = (transformer.inputs)();
    let eager = samples(|| (transformer.eager)(&params, &data))[7];
    let function = compiled(transformer).background();
    let first = timed(|| function.call((params.clone(), data.clone()))).0;
    println!(
        "transformer: eager {:.1} ms, first call with `background` {:.1} ms: {:.2}x",
        eager * 1e3,
        first * 1e3,
        first / eager
    );
    function.compile_for(|| (params, data)).expect("it compiles");
}

/// Our own time, to trace, run the passes and lower, beside XLA's, during which the loops are planned.
fn phases() -> tracewright::Result<()> {
    jit(|x: Tensor| x + 1).call(Tensor::from(1));
    for name in ["mlp", "cnn", "transformer"] {
        let (function, inputs) = (compiled(workload(name)), (workload(name).inputs)());
        // This makes the program that `compile_for` then gives to XLA.
        function.lower(&inputs)?.optimized_ir()?;
        let ours = (function.stats().trace_time + function.stats().compile_time).as_secs_f64();
        let (xla, outcome) = timed(|| function.compile_for(|| inputs));
        outcome?;
        println!("{name}: ours {:.1} ms, XLA {:.1} ms: {:.0}%", ours * 1e3, xla * 1e3, ours / xla * 100.0);
    }
    for ops in [1_000, 10_000, 100_000] {
        let layer = |x: Tensor, w: &Tensor| (x.matmul(w) + &x).tanh() * &x;
        let function = jit(move |(x, w): (Tensor, Tensor)| (0..ops / 4).fold(x, |x, _| layer(x, &w)));
        let inputs = (Tensor::zeros([4, 8], DType::F32), Tensor::zeros([8, 8], DType::F32));
        let (ours, lowered) = timed(|| function.lower(&inputs));
        lowered?;
        println!("{ops} ops: ours {:.1} ms, {:.1} us an op", ours * 1e3, ours * 1e6 / f64::from(ops));
    }
    Ok(())
}

/// How long each caller of `sharing` keeps calling.
const CALLING: Duration = Duration::from_secs(3);

/// One caller that has the cores to itself, beside two threads and two processes that share them.
fn sharing() {
    report("one caller", call_times());
    let other = std::thread::spawn(call_times);
    let mut times = call_times();
    times.extend(other.join().expect("the other caller finishes"));
    report("two callers together", times);
    let program = std::env::current_exe().expect("this program's path");
    let processes = [(); 2].map(|()| Command::new(&program).arg("caller").spawn().expect("a process starts"));
    for mut process in processes {
        assert!(process.wait().expect("the process ends").success());
    }
}

/// The seconds of each of many compiled calls of mlp.
fn call_times() -> Vec<f64> {
    let mlp = workload("mlp");
    let (params, data) = (mlp.inputs)();
    let call = || timed(|| (mlp.traced)(&params, &data)).0;
    call();
    let start = Instant::now();
    std::iter::repeat_with(call).take_while(|_| start.elapsed() < CALLING).collect()
}

fn report(who: &str, mut times: Vec<f64>) {
    times.sort_by(f64::total_cmp);
    let rate = times.len() as f64 / CALLING.as_secs_f64();
    let [median, p99] = [50, 99].map(|percent| times[times.len() * percent / 100] * 1e3);
    println!("{who}: {rate:.0} calls a second, median {median:.2} ms, p99 {p99:.2} ms");
}
