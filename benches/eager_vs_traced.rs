//! Each workload run eagerly, traced and lazily: `cargo bench --bench eager_vs_traced [WORKLOAD]`.

mod workloads;

use std::time::Duration;

use criterion::Criterion;
use workloads::{RACE, lazily};

fn main() {
    let quick = Criterion::default().warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    let mut criterion = quick.sample_size(10).configure_from_args();
    for workload in RACE {
        let (params, data) = (workload.inputs)();
        let mut group = criterion.benchmark_group(workload.name);
        // Each is called once first, so that no sample has a compile in it.
        let modes: [(&str, &dyn Fn() -> _); 3] = [
            ("eager", &|| (workload.eager)(&params, &data)),
            ("traced", &|| (workload.traced)(&params, &data)),
            ("lazy", &|| lazily(workload.eager, &params, &data)),
        ];
        for (mode, call) in modes {
            group.bench_function(mode, |bencher| {
                call();
                bencher.iter(call);
            });
        }
    }
    criterion.final_summary();
}
