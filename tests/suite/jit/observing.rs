//! The log, the warnings, the report and the no-compile guard.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::Duration;

use tracewright::prelude::*;
use tracing::field::Field;
use tracing::span;

use super::{ones, programs};
use crate::support::{in_own_process, scalar};

#[derive(Clone, Debug, PartialEq)]
enum Mode {
    Train,
    Test,
}

#[derive(Clone, TensorGroup)]
struct Model {
    layers: Vec<Tensor>,
    #[group(static)]
    mode: Mode,
}

/// What `body` writes to stderr at this log level, or `None` in the process that runs it.
fn logged(level: &str, body: impl FnOnce()) -> Option<String> {
    in_own_process(&[("TRACEWRIGHT_LOG", level)], body).map(|output| String::from_utf8(output.stderr).unwrap())
}

#[test]
fn each_retrace_says_what_changed() {
    #[trace]
    fn inspect(_model: &Model, x: &Tensor, _bias: Option<&Tensor>, _rate: f32) -> Tensor {
        x.clone()
    }
    let Some(log) = logged("info", || {
        let mut model = Model { layers: vec![ones(1)], mode: Mode::Train };
        let [full, partial] = [32, 7].map(|rows| Tensor::zeros([rows, 64], DType::F32));
        inspect(&model, &full, None, 0.5);
        inspect(&model, &partial, None, 0.5);
        inspect(&model, &full, Some(&full), 0.25);
        model.mode = Mode::Test;
        inspect(&model, &full, None, 0.5);
        model.layers = vec![ones(2), ones(1)];
        inspect(&model, &full, None, 0.5);
    }) else {
        return;
    };
    let reasons: Vec<_> = log.lines().filter_map(|line| Some(line.split_once("::inspect`: ")?.1)).collect();
    let expected = [
        "argument `x`: f32[32, 64] became f32[7, 64]",
        "argument `_bias`: None became Some; argument `_rate`: 0.5 became 0.25",
        "argument `_model.mode`: Train became Test",
        "argument `_model.layers`: length 1 became length 2; argument `_model.layers.0`: f32[1] became f32[2]",
    ];
    assert_eq!(reasons, expected, "{log}");
}

/// Makes five retraces cost more than the second that earns a warning.
fn dawdle() {
    std::thread::sleep(Duration::from_millis(260));
}

fn bad_habits() {
    let by_shape = jit(|x: Tensor| (dawdle(), x).1);
    let by_number = jit(|n: usize| (dawdle(), n).1);
    for n in 0..7 {
        by_shape.call(ones(n));
        by_number.call(n);
    }
}

#[test]
fn bad_habits_are_warned_of_once_with_their_remedy() {
    let Some(log) = logged("", bad_habits) else { return };
    assert_eq!(log.matches("warning").count(), 2, "{log}");
    for expected in ["f32[3] became f32[4]", "on 4 retraces", "pad to a few fixed sizes", "rank-0 tensor"] {
        assert!(log.contains(expected), "{expected} is not in {log}");
    }
}

#[test]
fn a_warning_about_a_dataset_names_the_line_of_its_map() {
    let line = line!() + 3;
    let log = logged("", || {
        let ragged = Dataset::range(7).map_host(|n: Tensor| ones(n.item::<i64>().unwrap() as usize + 1));
        assert_eq!(ragged.map(|x| (dawdle(), x).1).iter().count(), 7);
    });
    let Some(log) = log else { return };
    assert!(log.contains(&format!("warning: `map at {}:{line}", file!())) && !log.contains("src/data"), "{log}");
}

#[test]
fn the_log_and_the_report_say_where_a_function_is_split() {
    let line = line!() + 2;
    let log = logged("info", || {
        let f = jit(|x: Tensor| if x.sum(..).gt(0).item().unwrap() { x } else { -x });
        [1., -1., 2.].iter().for_each(|&x| drop(f.call(scalar(x))));
        assert!(tracewright::report().to_string().contains(&format!("is split at {}:{line}", file!())));
    });
    let Some(log) = log else { return };
    assert_eq!(log.matches(&format!("is split at {}:{line}", file!())).count(), 1, "{log}");
    assert_eq!(log.matches(&format!("the value read at {}:{line}", file!())).count(), 1, "{log}");
}

#[test]
fn the_log_can_be_silenced() {
    logged("off", bad_habits).inspect(|log| assert_eq!(log, ""));
}

#[test]
fn many_signatures_within_one_trace_are_no_bad_habit() {
    let log = logged("warn", || {
        let layer = jit(|x: Tensor| x);
        jit(move |()| (0..40).for_each(|len| drop(layer.call(ones(len))))).call(());
    });
    log.inspect(|log| assert_eq!(log, ""));
}

#[test]
fn a_subscriber_hears_what_stderr_does_not() {
    struct Listener(mpsc::Sender<String>);
    impl tracing::Subscriber for Listener {
        fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
            metadata.target() == "tracewright"
        }
        fn event(&self, event: &tracing::Event<'_>) {
            event.record(&mut |_: &Field, message: &dyn Debug| self.0.send(format!("{message:?}")).unwrap());
        }
        fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
            span::Id::from_u64(1)
        }
        fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
        fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
        fn enter(&self, _: &span::Id) {}
        fn exit(&self, _: &span::Id) {}
    }
    let log = logged("off", || {
        let (sender, heard) = mpsc::channel();
        tracing::subscriber::set_global_default(Listener(sender)).unwrap();
        let f = jit(|flag: bool| flag);
        assert!(f.call(true) && !f.call(false));
        assert!(heard.try_iter().any(|message| message.ends_with("the argument: true became false")));
    });
    log.inspect(|log| assert_eq!(log, ""));
}

#[test]
fn the_report_and_the_totals_outlive_a_function() {
    in_own_process(&[], || {
        let (f, line) = (jit(|x: Tensor| x.sin()), line!());
        [1, 1, 2].iter().for_each(|&len| drop(f.call(ones(len))));
        let own = f.stats();
        assert_eq!((own.traces, programs(own), own.hits, own.executions), (2, 2, 1, 3));
        assert!(!own.trace_time.is_zero() && !own.compile_time.is_zero());
        drop(f);
        assert_eq!(stats(), own);
        let report = tracewright::report();
        assert_eq!(report.functions().map(|(_, stats)| stats).collect::<Vec<_>>(), [own]);
        assert!(report.to_string().contains(&format!("jit at {}:{line}", file!())), "{report}");
    });
}

#[test]
fn the_guard_says_what_compiled_and_why() {
    let f = jit(|x: Tensor| x * 929.0);
    f.call(ones(1));
    assert_no_compiles(|| f.call(ones(1)));
    let panic = catch_unwind(AssertUnwindSafe(|| assert_no_compiles(|| f.call(ones(2))))).unwrap_err();
    let text = panic.downcast::<String>().unwrap();
    assert!(text.contains("compiled `jit at") && text.contains("the argument: f32[1] became f32[2]"), "{text}");
    assert!(catch_unwind(AssertUnwindSafe(|| assert_no_compiles(|| f.background().call(ones(3))))).is_err());
}

#[test]
fn the_guard_ignores_other_threads() {
    let f = jit(|x: Tensor| x * 937.0);
    assert_no_compiles(|| std::thread::scope(|scope| drop(scope.spawn(|| f.call(scalar(1.))))));
    assert_eq!(programs(f.stats()), 1);
}
