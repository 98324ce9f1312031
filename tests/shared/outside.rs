//! Test files that are not the project's own.

use std::path::PathBuf;

pub fn test_data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TRACEWRIGHT_TEST_DATA").expect("set TRACEWRIGHT_TEST_DATA to the data folder"))
        .join(path)
}
