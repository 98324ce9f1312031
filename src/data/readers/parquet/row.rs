//! One row of a Parquet file, and reading values from it.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::Parquet;
use super::column::{Cells, Column, Value};
use crate::base::{Array, Element, Error, Result, Scalar, with_element};
use crate::data::readers::files::{bad_data, place};
use crate::tensor::Tensor;

/// Rows that were decoded together.
pub(super) struct Run {
    pub options: Parquet,
    pub columns: Arc<[Column]>,
    pub cells: Vec<Cells>,
    pub first_row: usize,
}

/// The chosen columns of one row of a [`Parquet`] file. Errors name the file, the row and the column.
#[derive(Clone)]
pub struct ParquetRow {
    run: Arc<Run>,
    row: usize,
}

impl ParquetRow {
    /// A number as a rank-0 tensor, or a list of them as a vector, in the column's own dtype. Decimals are `F64`. A
    /// null list is an error, since it has no length to fill.
    pub fn tensor(&self, column: &str) -> Result<Tensor> {
        let column = self.find(column)?;
        let Column { dtype, element_level, .. } = self.run.columns[column];
        with_element!(dtype.ok_or_else(|| self.mismatch(column, "numbers"))?, T => {
            let mut values = Vec::<T>::new();
            self.append_numbers(column, &mut values)?;
            let shape = Vec::from_iter(element_level.map(|_| values.len()));
            Ok(Tensor::from_array(Array::from_slice(&values, &shape)))
        })
    }

    /// The bytes of a cell, such as an encoded image, or `None` if it is null.
    pub fn bytes(&self, column: &str) -> Result<Option<&[u8]>> {
        let column = self.find(column)?;
        match (self.run.columns[column], self.values(column)) {
            (Column { dtype: None, element_level: None, .. }, [Value::Bytes(bytes)]) => Ok(Some(bytes.data())),
            (Column { dtype: None, element_level: None, .. }, _) => Ok(None),
            _ => Err(self.mismatch(column, "one text or string of bytes")),
        }
    }

    /// The text of a cell, or `None` if it is null.
    pub fn text(&self, column: &str) -> Result<Option<&str>> {
        self.bytes(column)?.map(|bytes| self.as_text(self.find(column)?, bytes)).transpose()
    }

    /// The texts of a list, with `None` for a null text. A null list has none.
    pub fn texts(&self, column: &str) -> Result<Vec<Option<&str>>> {
        let column = self.find(column)?;
        let texts = self.values(column).iter().map(|value| match value {
            Value::Bytes(bytes) => self.as_text(column, bytes.data()).map(Some),
            Value::Null => Ok(None),
            Value::Number(_) => Err(self.mismatch(column, "texts")),
        });
        texts.collect()
    }

    pub(super) fn new(run: Arc<Run>, row: usize) -> Self {
        Self { run, row }
    }

    pub(super) fn options(&self) -> &Parquet {
        &self.run.options
    }

    pub(super) fn append_numbers<T: Element>(&self, column: usize, numbers: &mut Vec<T>) -> Result<()> {
        self.run.columns[column].dtype.ok_or_else(|| self.mismatch(column, "numbers"))?;
        if self.run.cells[column].null_lists.binary_search(&self.row).is_ok() {
            return Err(self.error(column, "the list is null").help("drop such rows with `skip_errors`"));
        }
        for value in self.values(column) {
            let number =
                if let Value::Number(number) = value { Some(*number) } else { self.options().fill.map(Scalar::Float) };
            let help = "give nulls a value with `Parquet::fill_missing`, or drop their rows with `skip_errors`";
            let number = number.ok_or_else(|| self.error(column, "a value is null").help(help))?;
            if !number.fits(T::DTYPE) {
                return Err(self.error(column, format_args!("{number} does not fit {}", T::DTYPE)));
            }
            numbers.push(T::from_scalar(number));
        }
        Ok(())
    }

    fn find(&self, name: &str) -> Result<usize> {
        let Parquet { path, columns, .. } = self.options();
        let unknown =
            || bad_data(format!("{name:?} is not among the chosen columns, {columns:?}")).context(path.display());
        columns.iter().position(|column| column == name).ok_or_else(|| unknown().of_whole_source())
    }

    fn values(&self, column: usize) -> &[Value] {
        self.run.cells[column].row(self.row)
    }

    fn as_text<'a>(&self, column: usize, bytes: &'a [u8]) -> Result<&'a str> {
        str::from_utf8(bytes).map_err(|_| self.error(column, "the text is not UTF-8"))
    }

    fn mismatch(&self, column: usize, wanted: &str) -> Error {
        let Column { dtype, element_level, .. } = self.run.columns[column];
        let lists = if element_level.is_some() { "lists of " } else { "" };
        let held = dtype.map_or("text or bytes".into(), |dtype| dtype.to_string());
        self.error(column, format_args!("it holds {lists}{held}, not {wanted}")).of_whole_source()
    }

    fn error(&self, column: usize, why: impl Display) -> Error {
        let place = place(&self.options().path, "row", self.run.first_row + self.row + 1);
        bad_data(why).context(format_args!("{place}, column {:?}", self.options().columns[column]))
    }
}

impl fmt::Debug for ParquetRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&place(&self.options().path, "row", self.run.first_row + self.row + 1))
    }
}
