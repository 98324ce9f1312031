//! One column of a Parquet file: what it holds, and decoding a run of its rows.

use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::{ParquetError, Result as Decoded};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use crate::base::{DType, Result, Scalar};
use crate::data::readers::files::bad_data;

/// A leaf of the schema.
#[derive(Clone, Copy)]
pub(super) struct Column {
    pub position: usize,
    /// `None` for text and bytes.
    pub dtype: Option<DType>,
    /// What the stored integers of a decimal column are divided by.
    divisor: Option<f64>,
    /// The definition level of a value that is there.
    present_level: i16,
    /// For a list, the least level at which it has an element, null or not.
    pub element_level: Option<i16>,
}

pub(super) enum Value {
    Null,
    Number(Scalar),
    Bytes(ByteArray),
}

/// A column's values for some rows.
#[derive(Default)]
pub(super) struct Cells {
    pub values: Vec<Value>,
    /// Where each row starts.
    pub starts: Vec<usize>,
    /// The rows whose list is null, as opposed to empty, in order.
    pub null_lists: Vec<usize>,
}

impl Column {
    /// `name` is the path of a leaf, or of a field that has only one, as a list has.
    pub fn find(schema: &SchemaDescriptor, name: &str) -> Result<Self> {
        let paths = Vec::from_iter(schema.columns().iter().map(|leaf| leaf.path().string()));
        let is_within = |path: &str| path.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'));
        let mut found = Vec::from_iter((0..paths.len()).filter(|&leaf| paths[leaf] == name));
        if found.is_empty() {
            found.extend((0..paths.len()).filter(|&leaf| is_within(&paths[leaf])));
        }
        let listed = |leaves: &[usize]| Vec::from_iter(leaves.iter().take(30).map(|&leaf| &paths[leaf]));
        match found[..] {
            [position] => Self::of(position, &schema.column(position))
                .map_err(|error| error.context(format_args!("column {name:?}"))),
            [] => Err(bad_data(format!(
                "there is no column {name:?} among {:?}",
                listed(&Vec::from_iter(0..paths.len()))
            ))),
            _ => {
                Err(bad_data(format!("{name:?} has several columns")).help(format!("name one of {:?}", listed(&found))))
            }
        }
    }

    fn of(position: usize, leaf: &ColumnDescriptor) -> Result<Self> {
        use ConvertedType::*;
        if leaf.max_rep_level() > 1 {
            return Err(bad_data("it holds lists of lists").help("save it as flat lists, and `reshape` those"));
        }
        let dtype = match (leaf.physical_type(), leaf.converted_type()) {
            (Type::INT96, _) => return Err(bad_data("it holds timestamps of 96 bits").help("save them in 64")),
            (_, DECIMAL) | (Type::DOUBLE, _) => Some(DType::F64),
            (Type::BOOLEAN, _) => Some(DType::Bool),
            (Type::FLOAT, _) => Some(DType::F32),
            (_, INT_8) => Some(DType::I8),
            (_, INT_16) => Some(DType::I16),
            (_, UINT_8) => Some(DType::U8),
            (_, UINT_16) => Some(DType::U16),
            (_, UINT_32) => Some(DType::U32),
            (_, UINT_64) => Some(DType::U64),
            (Type::INT32, _) => Some(DType::I32),
            (Type::INT64, _) => Some(DType::I64),
            _ => matches!(leaf.logical_type_ref(), Some(LogicalType::Float16)).then_some(DType::F16),
        };
        Ok(Self {
            position,
            dtype,
            divisor: (leaf.converted_type() == DECIMAL).then(|| 10f64.powi(leaf.type_scale())),
            present_level: leaf.max_def_level(),
            element_level: (leaf.max_rep_level() == 1).then(|| leaf.repeated_ancestor_def_level()),
        })
    }

    /// Decodes the next `rows`.
    pub fn read(&self, reader: &mut ColumnReader, rows: usize) -> Decoded<Cells> {
        let float = |value: f64| Value::Number(Scalar::Float(value));
        match reader {
            ColumnReader::BoolColumnReader(reader) => self.cells(reader, rows, |flag| self.integer(flag.into())),
            ColumnReader::Int32ColumnReader(reader) => self.cells(reader, rows, |value| self.integer(value.into())),
            ColumnReader::Int64ColumnReader(reader) => self.cells(reader, rows, |value| self.integer(value)),
            ColumnReader::FloatColumnReader(reader) => self.cells(reader, rows, |value| float(value.into())),
            ColumnReader::DoubleColumnReader(reader) => self.cells(reader, rows, float),
            ColumnReader::ByteArrayColumnReader(reader) => self.cells(reader, rows, |bytes| self.bytes(bytes)),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                self.cells(reader, rows, |bytes| self.bytes(bytes.into()))
            }
            ColumnReader::Int96ColumnReader(_) => unreachable!("such a column was refused"),
        }
    }

    /// Unsigned integers are stored as the signed ones with their bits.
    fn integer(&self, stored: i64) -> Value {
        Value::Number(match (self.divisor, self.dtype) {
            (Some(divisor), _) => Scalar::Float(stored as f64 / divisor),
            (_, Some(DType::U32)) => Scalar::Int((stored as u32).into()),
            (_, Some(DType::U64)) => Scalar::Int((stored as u64).into()),
            _ => Scalar::Int(stored.into()),
        })
    }

    fn bytes(&self, stored: ByteArray) -> Value {
        match (self.divisor, self.dtype, stored.data()) {
            // Two's complement of any length, from the highest byte.
            (Some(divisor), _, bytes) => {
                let sign = if bytes.first() >= Some(&0x80) { -1.0 } else { 0.0 };
                Value::Number(Scalar::Float(
                    bytes.iter().fold(sign, |high, &byte| high * 256.0 + f64::from(byte)) / divisor,
                ))
            }
            (_, Some(DType::F16), &[low, high]) => {
                Value::Number(Scalar::Float(half::f16::from_le_bytes([low, high]).into()))
            }
            _ => Value::Bytes(stored),
        }
    }

    fn cells<T: DataType>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
        convert: impl Fn(T::T) -> Value,
    ) -> Decoded<Cells> {
        let [mut definitions, mut repetitions] = [Vec::new(), Vec::new()];
        let mut stored = Vec::new();
        let (_, _, levels) = reader.read_records(rows, Some(&mut definitions), Some(&mut repetitions), &mut stored)?;
        let mut stored = stored.into_iter().map(convert);
        let mut cells = Cells::default();
        // A column that can be neither null nor repeated has no levels.
        for at in 0..levels {
            if repetitions.get(at).is_none_or(|&level| level == 0) {
                cells.starts.push(cells.values.len());
            }
            match definitions.get(at).copied().unwrap_or(0) {
                level if level == self.present_level => cells.values.push(stored.next().unwrap_or(Value::Null)),
                level if level >= self.element_level.unwrap_or(0) => cells.values.push(Value::Null),
                level if Some(level + 1) == self.element_level => {}
                _ => cells.null_lists.push(cells.starts.len().saturating_sub(1)),
            }
        }
        if cells.starts.len() != rows {
            return Err(ParquetError::General("a column has fewer rows than its row group".into()));
        }
        Ok(cells)
    }
}

impl Cells {
    pub fn row(&self, row: usize) -> &[Value] {
        &self.values[self.starts[row]..self.starts.get(row + 1).copied().unwrap_or(self.values.len())]
    }
}
