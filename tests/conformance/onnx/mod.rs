//! ONNX's node tests, run through the public API eagerly and traced.

mod case;
mod elementwise;
mod indexing;
mod network;
mod reduce;
mod shape;
mod window;

use std::panic::{self, AssertUnwindSafe};

use tracewright::prelude::*;

use self::case::{Case, Inputs, Node};

/// A compile costs far more than one case, so many share a program.
const CASES_PER_PROGRAM: usize = 24;

/// An op's outputs, from its attributes and inputs.
type Mapping = fn(&Node) -> Vec<Tensor>;

/// A function from an op's name to its [`Mapping`]. A body gives one tensor, or a `Vec` if its row starts with `many`.
macro_rules! mappings {
    (|$node:ident| $($($many:ident)? $($op:literal)|+ => $body:expr,)*) => {
        pub fn mapping(op: &str) -> Option<super::Mapping> {
            Some(match op {
                $($($op)|+ => |$node| super::mappings!(@list $($many)? ($body)),)*
                _ => return None,
            })
        }
    };
    (@list many ($body:expr)) => { $body };
    (@list ($body:expr)) => { vec![$body] };
}
use mappings;

#[test]
#[ignore = "needs TRACEWRIGHT_TEST_DATA"]
fn onnx() {
    let path = crate::test_data("onnx-node/cases.jsonl");
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let (mut runnable, mut skipped) = (Vec::new(), 0);
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let json: serde_json::Value = serde_json::from_str(line).unwrap();
        match Case::parse(&json).and_then(|case| Ok((mapping(&case.op)?, case))) {
            Ok(case) => runnable.push(case),
            Err(reason) => {
                println!("skipped {}: {reason}", json["name"]);
                skipped += 1;
            }
        }
    }

    let mut failed = 0;
    for group in runnable.chunks(CASES_PER_PROGRAM) {
        let together = traced(group);
        for (position, (mapping, case)) in group.iter().enumerate() {
            let eager = attempt(|| mapping(&Node { case, inputs: &case.inputs })).and_then(|got| case.check(&got));
            // When a shared program fails, each of its cases runs alone to find out which one is at fault.
            let compiled = match &together {
                Ok(results) => case.check(&results[position]),
                Err(_) => traced(&group[position..=position]).and_then(|results| case.check(&results[0])),
            };
            if let Err(reason) =
                eager.map_err(|e| format!("eager: {e}")).and(compiled.map_err(|e| format!("traced: {e}")))
            {
                println!("FAILED {}: {reason}", case.name);
                failed += 1;
            }
        }
    }

    let passed = runnable.len() - failed;
    println!("onnx: {passed} passed, {failed} failed, {skipped} skipped");
    assert_eq!(failed, 0);
    assert!(passed > 0 && passed * 100 >= (passed + skipped) * 97, "fewer than 97% of the cases passed");
}

fn mapping(op: &str) -> Result<Mapping, String> {
    let families =
        [elementwise::mapping, indexing::mapping, network::mapping, reduce::mapping, shape::mapping, window::mapping];
    families.iter().find_map(|family| family(op)).ok_or(format!("the op {op} is not mapped"))
}

/// The outputs of each case, from one program that takes all their inputs as parameters.
fn traced(group: &[(Mapping, Case)]) -> Result<Vec<Vec<Tensor>>, String> {
    let arguments: Vec<Inputs> = group.iter().map(|(_, case)| case.inputs.clone()).collect();
    let group = group.to_vec();
    let program = jit(move |arguments: Vec<Inputs>| -> Vec<Vec<Tensor>> {
        group.iter().zip(&arguments).map(|((mapping, case), inputs)| mapping(&Node { case, inputs })).collect()
    });
    attempt(|| program.call(arguments))
}

fn attempt<R>(run: impl FnOnce() -> R) -> Result<R, String> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| catch(run)));
    outcome.map_err(|_| "panicked".to_owned())?.map_err(|error| error.to_string())
}
