//! Going through a Parquet file's row groups, a run of rows at a time.

use std::fs::File;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use parquet::column::reader::ColumnReader;
use parquet::errors::{ParquetError, Result as Decoded};
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::Parquet;
use super::column::Column;
use super::row::{ParquetRow, Run};
use crate::base::{Result, ensure, panic_text};
use crate::data::readers::files::{bad_data, in_file};

/// The rows that are decoded at once.
const RUN_ROWS: usize = 256;

pub(super) struct Reader {
    file: SerializedFileReader<File>,
    groups: Range<usize>,
    /// For each chosen column of the current group, and how many rows they have yet to give.
    readers: Vec<ColumnReader>,
    rows_in_group: usize,
    run: Arc<Run>,
    rows_in_run: Range<usize>,
}

impl Reader {
    pub fn open(options: Parquet) -> Result<Self> {
        in_file(&options.path.clone(), || {
            ensure!(!options.columns.is_empty(), "no column was chosen");
            if options.path.is_dir() {
                return Err(bad_data("it is a folder").help("read its files one after another, with `flat_map`"));
            }
            let file = File::open(&options.path)?;
            let file = decoding(|| SerializedFileReader::new(file))?;
            let schema = file.metadata().file_metadata().schema_descr();
            let columns = options.columns.iter().map(|name| Column::find(schema, name)).collect::<Result<_>>()?;
            let run = Arc::new(Run { options, columns, cells: Vec::new(), first_row: 0 });
            Ok(Self {
                groups: 0..file.num_row_groups(),
                file,
                readers: Vec::new(),
                rows_in_group: 0,
                run,
                rows_in_run: 0..0,
            })
        })
    }

    pub fn next(&mut self) -> Result<Option<ParquetRow>> {
        if self.rows_in_run.is_empty() {
            in_file(&self.run.options.path.clone(), || decoding(|| self.read_run()))?;
        }
        Ok(self.rows_in_run.next().map(|row| ParquetRow::new(self.run.clone(), row)))
    }

    /// At the end of the file, the run is empty.
    fn read_run(&mut self) -> Decoded<()> {
        let Run { options, columns, first_row, .. } = &*self.run;
        while self.rows_in_group == 0 {
            let Some(index) = self.groups.next() else { return Ok(()) };
            let group = self.file.get_row_group(index)?;
            self.readers =
                columns.iter().map(|column| group.get_column_reader(column.position)).collect::<Decoded<_>>()?;
            self.rows_in_group = usize::try_from(group.metadata().num_rows())?;
        }
        let rows = self.rows_in_group.min(RUN_ROWS);
        let cells = columns.iter().zip(&mut self.readers).map(|(column, reader)| column.read(reader, rows));
        let first_row = first_row + self.rows_in_run.end;
        self.run = Arc::new(Run {
            options: options.clone(),
            columns: columns.clone(),
            cells: cells.collect::<Decoded<_>>()?,
            first_row,
        });
        self.rows_in_group -= rows;
        self.rows_in_run = 0..rows;
        Ok(())
    }
}

/// The library panics at some kinds of damage.
fn decoding<R>(decode: impl FnOnce() -> Decoded<R>) -> Result<R> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    outcome
        .unwrap_or_else(|payload| Err(ParquetError::General(panic_text(&*payload))))
        .map_err(|why| bad_data(format!("the file is damaged, truncated or no Parquet file: {why}")))
}
