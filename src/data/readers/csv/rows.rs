//! Reading a file's header and rows, and refusing what could be misread.

use std::path::Path;
use std::sync::Arc;

use super::Csv;
use super::cells::Splitter;
use super::record::Record;
use super::sheet::{HEADER_HELP, Sheet, TITLE_HELP, is_number};
use crate::base::{Error, Result};
use crate::data::readers::input::{bad_data, place};
use crate::data::readers::lines::Lines;

pub(super) struct RowReader {
    lines: Lines,
    line: Vec<u8>,
    /// The ending of `line`, if that is yet to be split.
    waiting: Option<&'static [u8]>,
    splitter: Splitter,
    /// The current row. Its memory is reused.
    record: Record,
    /// Whether `record` is the first row of a file without a header, and yet to be given out.
    held: bool,
    /// The numbers of cells in the first two rows, empty ones at the right included.
    padded_widths: Vec<usize>,
}

impl RowReader {
    pub fn open(mut options: Csv) -> Result<Self> {
        let (mut lines, mut line) = (Lines::open(options.path.clone(), options.encoding)?, Vec::new());
        while lines.number < options.skip_lines && lines.read(&mut line)?.is_some() {}
        let mut waiting = next_filled(&mut lines, &mut line)?;
        if let [b's', b'e', b'p', b'=', delimiter] = line[..]
            && delimiter != b'"'
        {
            options.delimiter.get_or_insert(delimiter);
            waiting = next_filled(&mut lines, &mut line)?;
        }
        if line.contains(&0) {
            let help = "save it as CSV; for UTF-16 without a byte-order mark, set `Csv::encoding(\"utf-16le\")`";
            return Err(bad_data("the file is not UTF-8 text").context(lines.place()).help(help));
        }
        let delimiter = options.delimiter.map_or_else(|| evident_delimiter(&line, &options.path), Ok);
        let splitter =
            Splitter::new(*options.delimiter.insert(delimiter.map_err(|error| error.context(lines.place()))?));
        let record = Record::new(Arc::new(Sheet::new(options, Vec::new(), 0)));
        let mut reader = Self { lines, line, waiting, splitter, record, held: false, padded_widths: Vec::new() };
        reader.read_first_row()?;
        Ok(reader)
    }

    pub fn sheet(&self) -> &Arc<Sheet> {
        &self.record.sheet
    }

    /// The next row, or what is wrong with it.
    pub fn next(&mut self) -> Result<Option<Result<&Record>>> {
        if std::mem::take(&mut self.held) {
            return Ok(Some(Ok(&self.record)));
        }
        Ok(self.read_row()?.map(|row| row.and_then(|()| self.fit_width()).map(|()| &self.record)))
    }

    /// Learns the columns.
    fn read_first_row(&mut self) -> Result<()> {
        let options = self.sheet().options.clone();
        let Some(row) = self.read_row()? else {
            let empty = bad_data("the file has no header: it is empty").context(options.path.display());
            return if options.header == Some(false) { Ok(()) } else { Err(empty) };
        };
        row?;
        let mut names: Vec<String> = self.record.cells().map(String::from).collect();
        self.held = options.header == Some(false);
        let is_data = |name: &String| is_number(name) || options.missing.contains(name);
        if options.header.is_none() && names.iter().all(is_data) && names.iter().any(|name| is_number(name)) {
            let error = self.refuse("the first row holds only numbers, so the file seems to have no header");
            return Err(error.help(HEADER_HELP));
        }
        self.padded_widths.push(names.len());
        // Spreadsheets write delimiters for columns that once held something.
        while !self.held && names.pop_if(|name| name.is_empty()).is_some() {}
        let width = names.len();
        self.record.sheet = Arc::new(Sheet::new(options, if self.held { Vec::new() } else { names }, width));
        Ok(())
    }

    /// Reads into `record` the next row that is not blank.
    fn read_row(&mut self) -> Result<Option<Result<()>>> {
        loop {
            let ending = match self.waiting.take() {
                Some(ending) => ending,
                None => match next_filled(&mut self.lines, &mut self.line)? {
                    Some(ending) => ending,
                    None => return Ok(None),
                },
            };
            self.record.line = self.lines.number;
            self.splitter.split(&mut self.line, ending, &mut self.lines)?;
            // `""` alone is how a file of one column writes an empty cell.
            if !self.splitter.bytes().is_empty() || (self.splitter.ends.len() == 1 && self.sheet().width == 1) {
                return Ok(Some(self.take_cells()));
            }
        }
    }

    fn take_cells(&mut self) -> Result<()> {
        let (bytes, ends) = (self.splitter.bytes(), &self.splitter.ends);
        if let Some(column) = self.splitter.misquoted {
            let error = self.record.cell_error(column, "text follows the closing quote");
            return Err(error.help("put the whole cell in quotes, and write a quote within it twice"));
        }
        let invalid = match std::str::from_utf8(bytes) {
            Ok(text) => match ends.iter().position(|&end| !text.is_char_boundary(end)) {
                None => {
                    self.record.set_cells(text, ends);
                    return Ok(());
                }
                Some(column) => column,
            },
            Err(error) => ends.partition_point(|&end| end <= error.valid_up_to()),
        };
        let help = "save the file as UTF-8, or name its encoding, as in `Csv::encoding(\"windows-1252\")`";
        Err(self.record.cell_error(invalid, "the text is not UTF-8").help(help))
    }

    /// Drops empty cells beyond the last column if the file began that way. Otherwise they are the mark of a stray
    /// delimiter, which has moved the cells after it.
    fn fit_width(&mut self) -> Result<()> {
        let (width, cells) = (self.sheet().width, self.record.cells().len());
        if self.padded_widths.len() < 2 {
            self.padded_widths.push(cells);
        }
        if cells < width {
            return Err(self.refuse(format!("the row has only {cells} of {width} cells")));
        }
        let is_padded = || self.padded_widths.contains(&cells) && self.record.cells().skip(width).all(str::is_empty);
        if cells > width && !is_padded() {
            let error = self.refuse(format!("the row has {cells} cells, but the first row has {width}"));
            return Err(error.help(format!("put cells that hold the delimiter in quotes; {TITLE_HELP}")));
        }
        self.record.truncate(width);
        Ok(())
    }

    fn refuse(&self, why: impl std::fmt::Display) -> Error {
        bad_data(why).context(place(&self.lines.path, "line", self.record.line))
    }
}

/// Reads the next line that is not just spaces, and returns its ending.
fn next_filled(lines: &mut Lines, line: &mut Vec<u8>) -> Result<Option<&'static [u8]>> {
    loop {
        let ending = lines.read(line)?;
        if ending.is_none() || !line.trim_ascii().is_empty() {
            return Ok(ending);
        }
    }
}

/// The delimiter that the first row shows beyond doubt.
fn evident_delimiter(line: &[u8], path: &Path) -> Result<u8> {
    let unquoted = line.trim_ascii().split(|&byte| byte == b'"').step_by(2);
    let mut held =
        [b';', b'\t', b',', b'|'].into_iter().filter(|mark| unquoted.clone().any(|part| part.contains(mark)));
    let named_tsv = path.to_string_lossy().to_lowercase().trim_end_matches(".gz").ends_with(".tsv");
    match (held.next(), held.next()) {
        (None, _) => Ok(if named_tsv { b'\t' } else { b',' }),
        (Some(b'\t'), _) | (_, Some(b'\t')) if named_tsv => Ok(b'\t'),
        (Some(only), None | Some(b'|')) => Ok(only),
        // Counting would not settle it, since commas may be decimal marks.
        (Some(first), Some(second)) => {
            let (first, second) = (char::from(first), char::from(second));
            let error = bad_data(format!("cells may be separated by {first:?} or by {second:?}"));
            Err(error.help(format!("set `Csv::delimiter({first:?})` or `Csv::delimiter({second:?})`")))
        }
    }
}
