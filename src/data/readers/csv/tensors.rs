//! Chosen columns, parsed straight into stacked tensors.

use super::record::sealed::Label;
use super::record::{Record, quoted};
use super::rows::RowReader;
use crate::base::{Array, DType, Element, Result, Scalar, ensure, with_element};
use crate::data::Vocabulary;
use crate::data::piece::{Piece, stack_len};
use crate::data::stream::{Cursor, Pulled};
use crate::data::table::Table;
use crate::tensor::Tensor;

pub(super) fn cursor(
    rows: RowReader,
    labels: &[Label],
    dtype: DType,
    batch: usize,
) -> Result<impl Cursor<Tensor> + use<>> {
    let sheet = rows.sheet();
    let fill = sheet.options.fill.map(Scalar::Float);
    if let Some(fill) = fill {
        ensure!(fill.fits(dtype), "fill_missing: {fill} does not fit {dtype}");
    }
    let mut columns = Vec::new();
    // A file with neither header nor rows has no columns to look for.
    if sheet.width > 0 {
        columns = labels.iter().map(|label| Ok((sheet.find(label)?, None))).collect::<Result<_>>()?;
        for (label, vocabulary) in &sheet.options.ids {
            let position = sheet.find(label)?;
            columns
                .iter_mut()
                .filter(|column| column.0 == position)
                .for_each(|column| column.1 = Some(vocabulary.clone()));
        }
    }
    let len = stack_len(batch, columns.len() * dtype.size());
    let mut reader = Tensors { rows, columns, fill, len, held: None };
    Ok(move |_| reader.held.take().unwrap_or_else(|| with_element!(dtype, T => reader.read::<T>())))
}

struct Tensors {
    rows: RowReader,
    /// Each column's position, and its vocabulary if it holds strings.
    columns: Vec<(usize, Option<Vocabulary>)>,
    fill: Option<Scalar>,
    /// The most rows in a stack.
    len: usize,
    /// The failure or end that cut the last stack short.
    held: Option<Pulled<Tensor>>,
}

impl Tensors {
    fn read<T: Element>(&mut self) -> Pulled<Tensor> {
        let (width, mut len) = (self.columns.len(), 0);
        let mut values: Vec<T> = Vec::with_capacity(self.len * width);
        while len < self.len && self.held.is_none() {
            self.held = match self.rows.next() {
                Ok(Some(row)) => {
                    let parsed = row.and_then(|record| {
                        self.columns.iter().try_for_each(|(column, vocabulary)| {
                            value(record, *column, vocabulary.as_ref(), self.fill).map(|value| values.push(value))
                        })
                    });
                    len += usize::from(parsed.is_ok());
                    parsed.err().map(|error| Ok(Some(Piece::Failed(error))))
                }
                Ok(None) => Some(Ok(None)),
                Err(error) => Some(Err(error)),
            };
        }
        if let Some(held) = self.held.take_if(|_| len == 0) {
            return held;
        }
        let stack = Tensor::from_array(Array::from_slice(&values[..len * width], &[len, width]));
        Ok(Some(Piece::Stack(Table::new(stack, len)?.into_stack())))
    }
}

fn value<T: Element>(
    record: &Record,
    column: usize,
    vocabulary: Option<&Vocabulary>,
    fill: Option<Scalar>,
) -> Result<T> {
    let Some(text) = record.present(column, || vocabulary.is_none()) else {
        let help = "give such cells a value with `Csv::fill_missing`, or drop their rows with `skip_errors`";
        return fill.map(T::from_scalar).ok_or_else(|| record.cell_error(column, "the cell is missing").help(help));
    };
    let sheet = &record.sheet;
    let number = match vocabulary {
        Some(vocabulary) => {
            let unknown = || record.cell_error(column, format!("{} is not in the vocabulary", quoted(text)));
            Some(Scalar::Int(vocabulary.id(text).ok_or_else(unknown)? as i128))
        }
        None if T::DTYPE.is_inexact() => sheet.parse(text).map(Scalar::Float),
        // Tools that hold integers as floats write `3.0`. Beyond 2^53 such a number may have lost digits.
        None => (text.parse().ok().map(Scalar::Int))
            .or_else(|| sheet.parse::<f64>(text).filter(|x| x.abs() < 2f64.powi(53)).map(Scalar::Float)),
    };
    number.filter(|number| number.fits(T::DTYPE)).map(T::from_scalar).ok_or_else(|| record.unreadable(column, T::DTYPE))
}
