//! File formats, each behind a cargo feature.

#[cfg(any(feature = "idx", feature = "npy"))]
mod array;
#[cfg(feature = "csv")]
pub(super) mod csv;
#[cfg(feature = "text")]
mod decoded;
#[cfg(feature = "tfrecord")]
pub(super) mod example;
#[cfg(feature = "idx")]
pub(super) mod idx;
// Each format uses a part of it.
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
#[cfg(feature = "tfrecord")]
pub(super) mod tfrecord;
