//! Datasets and file readers.

#[cfg(all(feature = "idx", feature = "npy", feature = "tfrecord"))]
mod binary_files;
#[cfg(feature = "csv")]
mod csv_files;
#[cfg(all(feature = "csv", feature = "idx", feature = "npy", feature = "tfrecord"))]
mod fuzzing;
#[cfg(feature = "image")]
mod images;
#[cfg(feature = "parquet")]
mod parquet_files;
mod pipelines;
mod resuming;
mod stages;
mod threads;
mod traced;

use std::io::Write;

use tempfile::NamedTempFile;
use tracewright::prelude::*;
use tracewright::{Error, Result};

fn all<T: Send + 'static>(data: &Dataset<T>) -> Vec<T> {
    data.iter().collect::<Result<_>>().unwrap()
}

fn number(x: &Tensor) -> i64 {
    x.cast(DType::I64).item().unwrap()
}

fn numbers(data: &Dataset<Tensor>) -> Vec<i64> {
    all(data).iter().map(number).collect()
}

fn flat(x: &Tensor) -> Vec<i64> {
    x.cast(DType::I64).to_vec().unwrap()
}

fn batches(data: &Dataset<Tensor>) -> Vec<Vec<i64>> {
    all(data).iter().map(flat).collect()
}

/// Each element's values, or `None` where it failed.
fn outcomes(data: &Dataset<Tensor>) -> Vec<Option<Vec<i64>>> {
    data.iter().map(|element| element.ok().as_ref().map(flat)).collect()
}

/// The numbers below `len`, of which those in `bad` fail.
fn failing(len: usize, bad: &'static [i64]) -> Dataset<Tensor> {
    Dataset::range(len).try_map_host(|x| if bad.contains(&number(&x)) { Err(bad_element()) } else { Ok(x) })
}

fn bad_element() -> Error {
    Error::new(ErrorKind::Data, "a bad element")
}

fn first_error<T: Send + 'static>(data: &Dataset<T>) -> String {
    data.iter().find_map(Result::err).expect("an element should fail").to_string()
}

#[track_caller]
fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} should be in: {message}");
}

#[cfg_attr(not(feature = "csv"), allow(dead_code))]
fn file(suffix: &str, contents: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::with_suffix(suffix).unwrap();
    file.write_all(contents.as_ref()).unwrap();
    file
}

#[cfg(feature = "text")]
fn gzip(contents: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(contents.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// A file that `scripts/record_formats.py` wrote.
#[cfg(any(feature = "image", feature = "parquet"))]
fn stored(name: &str) -> std::path::PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/suite/data/stored", name].iter().collect()
}
