//! Reading a file's header and rows, and refusing what could be misread.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use super::Csv;
use super::layout::{HEADER_HELP, TITLE_HELP};
use super::record::Record;
use super::scanner::Scanner;
use super::sheet::Sheet;
use super::values::{is_missing_number, is_number};
use crate::base::Result;
use crate::data::readers::files::bad_data;

/// So many rows must agree that the file has row names.
const ROWS_WITH_NAMES: usize = 32;

pub(super) struct RowReader {
    scanner: Scanner,
    /// The current row. Its memory is reused.
    record: Record,
    /// Rows that were read to learn the columns, and are yet to be given out.
    held: VecDeque<Result<Record>>,
    /// The numbers of cells in the first two rows, empty ones at the right included.
    padded_widths: Vec<usize>,
}

impl RowReader {
    pub fn open(mut options: Csv) -> Result<Self> {
        let scanner = Scanner::open(&mut options)?;
        let record = Record::new(Arc::new(Sheet::new(options, Vec::new(), 0, "")));
        let mut reader = Self { scanner, record, held: VecDeque::new(), padded_widths: Vec::new() };
        reader.read_first_row()?;
        Ok(reader)
    }

    pub fn sheet(&self) -> &Arc<Sheet> {
        &self.record.sheet
    }

    /// The next row, or what is wrong with it.
    pub fn next(&mut self) -> Result<Option<Result<&Record>>> {
        let row = match self.held.pop_front() {
            Some(row) => Some(row.map(|row| self.record = row.in_sheet(self.sheet()))),
            None => self.scanner.read(&mut self.record)?,
        };
        Ok(row.map(|row| row.and_then(|()| self.fit_width()).map(|()| &self.record)))
    }

    /// Learns the columns.
    fn read_first_row(&mut self) -> Result<()> {
        let options = self.sheet().options.clone();
        let has_header = options.header != Some(false);
        let Some(row) = self.scanner.read(&mut self.record)? else {
            let empty = bad_data("the file has no header: it is empty").context(options.path.display());
            return if has_header { Err(empty) } else { Ok(()) };
        };
        row?;
        let mut names: Vec<String> = self.record.cells().map(String::from).collect();
        let first_cell = names[0].clone();
        if !has_header {
            self.held.push_back(Ok(self.record.clone()));
            self.record.sheet = Arc::new(Sheet::new(options, Vec::new(), names.len(), &first_cell));
            return Ok(());
        }
        let is_data = |name: &String| is_number(name) || is_missing_number(name) || options.missing.contains(name);
        if options.header.is_none() && names.iter().all(is_data) && names.iter().any(|name| is_number(name)) {
            let error = self.record.row_error("the first row holds only numbers, so the file seems to have no header");
            return Err(error.help(HEADER_HELP));
        }
        let cells = names.len();
        // Spreadsheets write delimiters for columns that once held something.
        while names.pop_if(|name| name.is_empty()).is_some() {}
        self.record.sheet = Arc::new(Sheet::new(options.clone(), names.clone(), names.len(), &first_cell));
        // One bare word above two columns is more likely a title.
        let may_lack_a_name = cells == names.len() && (cells > 1 || self.scanner.starts_with_quote);
        let has_row_names = match options.row_names {
            Some(has_row_names) => has_row_names,
            None => may_lack_a_name && !first_cell.starts_with('#') && self.have_names(cells + 1)?,
        };
        if has_row_names {
            names.insert(0, String::new());
            let width = names.len();
            self.record.sheet = Arc::new(Sheet::new(options, names, width, ""));
        } else {
            self.padded_widths.push(cells);
        }
        Ok(())
    }

    /// Whether the next rows all have so many `cells`, of which the first is a name of its own. They are held.
    fn have_names(&mut self, cells: usize) -> Result<bool> {
        let mut names = BTreeSet::new();
        let mut fills_last_column = false;
        // Otherwise these may be rows with an id and a decimal comma.
        let may_be_numbered = self.scanner.starts_with_quote || self.sheet().options.delimiter != Some(b',');
        let is_name =
            |cell: &&str| !cell.is_empty() && (!is_number(cell) || (may_be_numbered && cell.parse::<u64>().is_ok()));
        while self.held.len() < ROWS_WITH_NAMES
            && let Some(row) = self.scanner.read(&mut self.record)?
        {
            let name = self.record.cells().next().filter(is_name);
            let fits = row.is_ok()
                && self.record.cells().len() == cells
                && name.is_some_and(|name| names.insert(name.to_owned()));
            self.held.push_back(row.map(|()| self.record.clone()));
            if !fits {
                return Ok(false);
            }
            fills_last_column |= self.record.cells().last() != Some("");
        }
        Ok(fills_last_column)
    }

    /// Drops empty cells beyond the last column if the file began that way. Otherwise they are the mark of a stray
    /// delimiter, which has moved the cells after it.
    fn fit_width(&mut self) -> Result<()> {
        let (width, cells) = (self.sheet().width, self.record.cells().len());
        if self.padded_widths.len() < 2 {
            self.padded_widths.push(cells);
        }
        if cells < width {
            let error = self.record.row_error(format!("the row has only {cells} of {width} cells"));
            return Err(self.record.layout_help().into_iter().fold(error, |error, help| error.help(help)));
        }
        let is_padded = || self.padded_widths.contains(&cells) && self.record.cells().skip(width).all(str::is_empty);
        if cells > width && !is_padded() {
            let error = self.record.row_error(format!("the row has {cells} cells, but the first row has {width}"));
            let names = if cells == width + 1 { "; if rows start with a name, set `Csv::row_names(true)`" } else { "" };
            let usual = || format!("put cells that hold the delimiter in quotes{names}; {TITLE_HELP}");
            return Err(error.help(self.record.layout_help().unwrap_or_else(usual)));
        }
        self.record.truncate(width);
        Ok(())
    }
}
