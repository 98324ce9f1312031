//! Parquet files: the options, and the datasets that they lead to.

mod column;
mod reader;
mod row;

use std::path::Path;
use std::sync::Arc;

pub use row::ParquetRow;

use self::reader::Reader;
use super::files::file_outline;
use crate::base::{Array, DType, Element, Result, with_element};
use crate::data::Dataset;
use crate::data::outline::Outline;
use crate::data::piece::Piece;
use crate::data::stream::deferred;
use crate::tensor::Tensor;

/// Chosen columns of a Parquet file. Only they are read, a few hundred rows of a row group at a time.
///
/// A column holds booleans, numbers, text or bytes, or lists of those. A field of a structure is named by its path, such as
/// `image.bytes`. Dates and times are the integers that the file stores.
///
/// ```no_run
/// use tracewright::data::Parquet;
/// use tracewright::prelude::*;
///
/// let features = Parquet::new("train.parquet", ["age", "embedding"]).tensors(DType::F32).batch(32);
/// let tokens = Parquet::new("train.parquet", ["tokens"]).rows().try_map_host(|row| row.tensor("tokens")).padded_batch(32);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Parquet {
    path: Arc<Path>,
    columns: Arc<[String]>,
    fill: Option<f64>,
}

impl Parquet {
    /// The file is opened when a dataset is iterated.
    pub fn new(path: impl AsRef<Path>, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { path: path.as_ref().into(), columns: columns.into_iter().map(Into::into).collect(), fill: None }
    }

    /// The value that a tensor gets for a null number. By default that is an error.
    pub fn fill_missing(self, value: f64) -> Self {
        Self { fill: Some(value), ..self }
    }

    /// The rows.
    pub fn rows(&self) -> Dataset<ParquetRow> {
        self.dataset("rows", Ok)
    }

    /// The numbers of each row as one vector of `dtype`, with a list's elements in its column's place. A row fails if
    /// `dtype` cannot hold one of them.
    pub fn tensors(&self, dtype: DType) -> Dataset<Tensor> {
        self.dataset(&format!("rows as {dtype}"), move |row| with_element!(dtype, T => vector::<T>(&row)))
    }

    fn dataset<T: Send + 'static>(
        &self,
        what: &str,
        convert: impl Fn(ParquetRow) -> Result<T> + Copy + Send + Sync + 'static,
    ) -> Dataset<T> {
        let options = self.clone();
        Dataset::new(self.outline(what), move |_| {
            let options = options.clone();
            deferred(move || {
                let mut reader = Reader::open(options)?;
                Ok(move |_| Ok(reader.next()?.map(|row| Piece::from(convert(row)))))
            })
        })
    }

    fn outline(&self, what: &str) -> Outline {
        let mut outline = file_outline("parquet", &self.path, None);
        outline.identity += &format!(" {what} of {:?}", self.columns);
        outline.annotate(what);
        outline
    }
}

fn vector<T: Element>(row: &ParquetRow) -> Result<Tensor> {
    let mut values = Vec::new();
    for column in 0..row.options().columns.len() {
        row.append_numbers::<T>(column, &mut values)?;
    }
    Ok(Tensor::from_array(Array::from_slice(&values, &[values.len()])))
}
