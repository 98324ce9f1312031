//! Input pipelines: [`Dataset`], and readers for CSV, text, Parquet, TFRecord, IDX, NumPy, PNG and JPEG files.
//!
//! ```
//! use tracewright::prelude::*;
//!
//! let data = Dataset::range(5).map(|x| x * 2).batch(2);
//! for batch in data.iter() {
//!     println!("{}", batch?);
//! }
//! # tracewright::Result::<()>::Ok(())
//! ```

mod dataset;
mod iter;
mod outline;
mod pass;
mod piece;
mod position;
mod random;
mod readers;
mod stages;
mod stream;
mod table;
mod traced;
mod vocabulary;

pub use dataset::Dataset;
pub use iter::Iter;
pub use position::Position;
#[cfg(feature = "csv")]
pub use readers::csv::{Column, Csv, Record, csv};
#[cfg(feature = "tfrecord")]
pub use readers::example::{Example, examples};
#[cfg(feature = "idx")]
pub use readers::idx::{idx, read_idx};
#[cfg(feature = "image")]
pub use readers::images::{ImageFolder, decode_image, read_image};
#[cfg(feature = "text")]
pub use readers::lines::lines;
#[cfg(feature = "npy")]
pub use readers::npy::{npy, read_npy, write_npy};
#[cfg(feature = "npy")]
pub use readers::npz::{read_npz, write_npz};
#[cfg(feature = "parquet")]
pub use readers::parquet::{Parquet, ParquetRow};
#[cfg(feature = "tfrecord")]
pub use readers::tfrecord::tfrecord;
pub use vocabulary::Vocabulary;
