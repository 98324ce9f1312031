//! ONNX's node tests.

use std::collections::BTreeSet;

use crate::case::Case;
use crate::outside::test_data;
use crate::{name_of, written_by};

/// How the names of the cases start that are not held to their recorded results.
const DIFFERENT: [&str; 2] = [
    // As in ONNX Runtime and PyTorch, what a last window has beyond the padding is not counted.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    // Spelled as `f16` steps, a sum rounds to 1.
    "test_logsoftmax_small_log_probability_float16_axis",
];

fn lines() -> Vec<serde_json::Value> {
    let text = std::fs::read_to_string(test_data("onnx-node/cases.jsonl")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
#[ignore = "needs TRACEWRIGHT_TEST_DATA"]
fn onnx() {
    let [mut passed, mut failed, mut skipped] = [0; 3];
    for json in lines() {
        let Some(case) = Case::parse(&json) else {
            println!("skipped {}: it has a dtype that no tensor has", json["name"]);
            skipped += 1;
            continue;
        };
        match case
            .map_err(|error| error.to_string())
            .and_then(|case| case.check_eager().and_then(|()| case.check_traced(false)))
        {
            Ok(()) => passed += 1,
            Err(fault) => {
                println!("FAILED {}: {fault}", json["name"]);
                failed += 1;
            }
        }
    }
    println!("onnx: {passed} passed, {failed} failed, {skipped} skipped");
    assert_eq!(failed, 0);
    assert!(passed > 0 && passed * 100 >= (passed + skipped) * 97, "fewer than 97% of the cases passed");
}

/// A case may be refused by name when it is loaded, but may never give a wrong answer.
#[test]
#[ignore = "needs Python with onnx"]
fn the_other_cases_of_the_onnx_package() {
    let covered = BTreeSet::from_iter(lines().iter().map(|json| json["name"].as_str().unwrap().to_owned()));
    let [mut passed, mut failed, mut refused] = [0; 3];
    for folder in written_by("onnx_node_cases.py") {
        let name = name_of(&folder);
        if covered.contains(name) || DIFFERENT.iter().any(|start| name.starts_with(start)) {
            continue;
        }
        // An expanded case spells its op as others, which are compiled in their own cases.
        let check = |case: Case| {
            case.check_eager().and_then(|()| if name.contains("_expanded") { Ok(()) } else { case.check_traced(false) })
        };
        // A transform's rounding goes by its largest entries, here 540, also where its result is 0.
        let atol = if name.starts_with("test_dft") { 1e-5 } else { 1e-6 };
        match Case::read(&folder, 2e-3, atol).map_err(|error| error.to_string()).and_then(check) {
            Ok(()) => passed += 1,
            Err(fault) if fault.contains("not supported") => refused += 1,
            Err(fault) => {
                println!("FAILED {name}: {fault}");
                failed += 1;
            }
        }
    }
    println!("the onnx package: {passed} passed, {failed} failed, {refused} refused");
    assert!(failed == 0 && passed > 1000);
}
