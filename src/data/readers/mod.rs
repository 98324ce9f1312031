//! File formats, each behind a cargo feature.

#[cfg(any(feature = "idx", feature = "npy"))]
mod array;
#[cfg(feature = "csv")]
pub(super) mod csv;
#[cfg(feature = "text")]
mod decoded;
#[cfg(feature = "tfrecord")]
pub(super) mod example;
// Each format uses a part of it, and of `input`.
#[cfg_attr(not(feature = "csv"), allow(dead_code))]
mod files;
#[cfg(feature = "idx")]
pub(super) mod idx;
#[cfg(feature = "image")]
pub(super) mod images;
#[cfg(any(feature = "text", feature = "tfrecord", feature = "idx", feature = "npy"))]
#[cfg_attr(not(all(feature = "csv", feature = "tfrecord", feature = "npy")), allow(dead_code))]
mod input;
#[cfg(feature = "text")]
pub(super) mod lines;
#[cfg(any(feature = "text", feature = "tfrecord", feature = "idx", feature = "npy"))]
mod members;
#[cfg(feature = "npy")]
pub(super) mod npy;
#[cfg(feature = "npy")]
pub(super) mod npz;
#[cfg(feature = "parquet")]
pub(super) mod parquet;
#[cfg(feature = "tfrecord")]
pub(super) mod tfrecord;
