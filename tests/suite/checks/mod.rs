//! Checks at run time: what they say, where they are silent, and what a failed call leaves behind.

mod assertions;
mod failed_calls;
mod indices;

use tracewright::Result;
use tracewright::prelude::*;

type Case = fn(&Tensor) -> Tensor;

/// The elements of `f(x)`, or its error, in each way that it can run.
fn outcomes(f: Case, x: &Tensor) -> Vec<(&'static str, Result<Vec<f64>>)> {
    let read = |run: &dyn Fn() -> Tensor| catch(|| run().cast(DType::F64).to_vec::<f64>()).flatten();
    // What comes out of a loop cannot be checked before the program starts.
    let computed = |x: &Tensor| scan(|x: Tensor, _: &Tensor| (x.clone(), x), x.clone(), &Tensor::from([0])).1.i(0);
    let (device, mesh) = (devices().unwrap()[1], Mesh::new(&devices().unwrap(), &[("all", 4)]));
    let captured = x.clone();
    vec![
        ("eager", read(&|| f(x))),
        ("traced", read(&|| jit(move |x: Tensor| f(&x)).call(x.clone()))),
        ("computed", read(&|| jit(move |x: Tensor| f(&computed(&x))).call(x.clone()))),
        (
            "captured",
            read(&|| {
                jit({
                    let x = captured.clone();
                    move |()| f(&x)
                })
                .call(())
            }),
        ),
        ("lazy", read(&|| lazy(|| f(&computed(x))))),
        ("batched", read(&|| vmap(f, &Tensor::stack([x, x], 0)).i(1))),
        ("eager on a device", read(&|| f(&x.to_device(device)))),
        ("on a device", read(&|| jit(move |x: Tensor| f(&x)).call(x.to_device(device)))),
        ("on a mesh", read(&|| jit(move |x: Tensor| f(&x)).call(x.to_device(&mesh)))),
    ]
}

#[track_caller]
fn assert_gives(f: Case, x: impl Into<Tensor>, expected: &[f64]) {
    for (mode, outcome) in outcomes(f, &x.into()) {
        assert_eq!(outcome.map_err(|error| error.to_string()).as_deref(), Ok(expected), "{mode}");
    }
}

/// The error must name the line of this call, which `f` is written on.
#[track_caller]
fn assert_fails(f: Case, x: impl Into<Tensor>, words: &str) {
    let caller = std::panic::Location::caller();
    for (mode, outcome) in outcomes(f, &x.into()) {
        let text = outcome.expect_err(mode).to_string();
        assert!(
            text.contains(words) && text.contains(&format!("{}:{}:", caller.file(), caller.line())),
            "{mode}: {text}"
        );
    }
}
