//! Many shapes, many threads, too much memory, and exit at a bad moment.

use std::thread;
use std::time::Duration;

use tracewright::prelude::*;

use crate::support::{child_command, in_own_process, value};

fn ones(len: usize) -> Tensor {
    Tensor::ones([len], DType::F32)
}

#[test]
fn executables_are_evicted_under_live_functions_and_come_back() {
    let settings = [("TRACEWRIGHT_MAX_EXECUTABLES", "4"), ("TRACEWRIGHT_CACHE_MEGABYTES", "0")];
    in_own_process(&settings, || {
        let code_mappings = || std::fs::read_to_string("/proc/self/maps").unwrap().matches(" r-xp ").count();
        let (varied, busy) = (jit(|x: Tensor| x + 1.0), jit(|x: Tensor| x * 5.0));
        let run = |len: usize| {
            assert_eq!(value(&varied.call(ones(len)).sum(..)), 2.0 * len as f32);
            assert_eq!(value(&busy.call(ones(1))), 5.0);
        };
        (2..8).for_each(run);
        let settled = code_mappings();
        (8..20).for_each(run);
        assert_eq!(code_mappings(), settled);
        run(2);
        assert_eq!((varied.stats().traces, varied.stats().compiles, busy.stats().compiles), (18, 19, 1));
    });
}

#[test]
fn eight_threads_mix_every_mode_while_executables_are_evicted() {
    in_own_process(&[("TRACEWRIGHT_MAX_EXECUTABLES", "3")], || {
        let total = jit(|x: Tensor| (x * 2.0).sum(..));
        let rows = Mesh::new(&devices().unwrap()[..2], &[("rows", 2)]).split(0, "rows");
        let work = |mode: usize, x: Tensor| match mode % 6 {
            0 => (x * 2.0).sum(..),
            1 => total.call(x),
            2 => lazy(|| (x * 2.0).sum(..)),
            3 => {
                Dataset::from_slices(x).map(|x| x * 2.0).batch(4096).prefetch(1).iter().next().unwrap().unwrap().sum(..)
            }
            4 => total.call(x.to_device(devices().unwrap()[1])),
            _ => total.call(x.to_device(&rows)),
        };
        thread::scope(|scope| {
            for thread in 0..8 {
                scope.spawn(move || {
                    for (round, len) in [4, 2048].into_iter().cycle().take(18).enumerate() {
                        assert_eq!(value(&work(thread + round / 2, ones(len))), 2.0 * len as f32);
                    }
                });
            }
        });
    });
}

#[test]
fn an_allocation_too_large_for_memory_is_an_error_in_every_mode() {
    let enormous = |x: Tensor| (x.broadcast_to([1 << 23, 1 << 23]) + Tensor::arange(1 << 23, DType::F32)).exp();
    let attempts: [&dyn Fn(Tensor) -> Tensor; 4] =
        [&enormous, &|x| jit(enormous).call(x), &|x| lazy(|| enormous(x)), &|x| {
            jit(enormous).call(x.to_device(devices().unwrap()[1]))
        }];
    for (mode, attempt) in attempts.iter().enumerate() {
        let error = catch(|| attempt(ones(1)).wait()).flatten().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "mode {mode}: {error}");
    }
    assert_eq!(value(&jit(|x: Tensor| x + 1.0).call(ones(1))), 2.0);
}

#[test]
fn exit_is_clean_while_threads_compile_and_run() {
    if child_command(&[]).is_some() {
        devices().unwrap();
        for delay in ["0", "10", "30", "60", "150", "400"] {
            let settings = [("DELAY", delay), ("TRACEWRIGHT_CACHE_MEGABYTES", "0"), ("TRACEWRIGHT_LOG", "off")];
            let output = child_command(&settings).unwrap().output().unwrap();
            assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()), (Some(42), ""));
        }
        return;
    }
    let f = |x: Tensor| x.sin().sum(..);
    let endlessly = |work: Box<dyn Fn(usize) + Send>| thread::spawn(move || (1..usize::MAX).for_each(work));
    let (compiles, runs, launches) = (jit(f), jit(f), jit(f));
    endlessly(Box::new(move |len| drop(compiles.call(ones(len)))));
    endlessly(Box::new(move |_| drop(runs.call(ones(1 << 16)))));
    endlessly(Box::new(move |_| drop(launches.call(ones(1 << 16).to_device(devices().unwrap()[1])))));
    thread::sleep(Duration::from_millis(std::env::var("DELAY").unwrap().parse().unwrap()));
    std::process::exit(42);
}

#[test]
fn a_host_callback_can_call_a_traced_function() {
    // Large enough that XLA runs both programs on its own threads.
    let inner = jit(|x: Tensor| x * 3.0);
    let outer = jit(move |x: Tensor| {
        let inner = inner.clone();
        tracewright::debug::host_call(move |x: Tensor| inner.call(x), &(&x + 1.0), &x) + 1.0
    });
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..20).for_each(|_| assert_eq!(value(&outer.call(ones(1 << 12)).mean(..)), 7.0)));
        }
    });
}

#[test]
fn a_native_kernel_that_runs_out_of_memory_says_so() {
    let huge = jit(|x: Tensor| {
        let square = (x.broadcast_to([1 << 19, 1 << 19]) + Tensor::arange(1 << 19, DType::F32)).sin();
        square.matmul(&square).sum(..)
    });
    let error = huge.try_call(Tensor::from(1f32)).unwrap_err();
    assert!(error.kind() == ErrorKind::OutOfMemory && !error.to_string().contains("src/kernels"), "{error}");
}

#[test]
fn a_long_elementwise_chain_reaches_xla_in_pieces() {
    let chain = |x: Tensor| (0..1_000).fold(x, |x, _| x.tanh());
    let (compiled, x) = (jit(chain), Tensor::from(1f32));
    assert!(compiled.lower(&x).unwrap().stablehlo().matches("optimization_barrier").count() >= 10);
    assert!(compiled.call(x.clone()).isclose(chain(x), 1e-3, 0.0).item::<bool>().unwrap());
}

#[test]
fn a_trace_of_a_hundred_thousand_ops_runs_on_a_small_stack() {
    let run = || jit(|x: Tensor| (0..100_000).fold(x.clone(), |sum, _| sum + &x)).call(Tensor::ones([256], DType::F32));
    let sums = std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
    assert_eq!(sums.to_vec::<f32>().unwrap(), [100_001.0; 256]);
}
