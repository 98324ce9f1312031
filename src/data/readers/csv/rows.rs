//! Reading a file's header and rows, and refusing what could be misread.

use std::sync::Arc;

use super::Csv;
use super::cells::Splitter;
use super::record::{Record, Sheet, TITLE_HELP};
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
}

impl RowReader {
    pub fn open(options: Csv) -> Result<Self> {
        let (mut lines, mut line) = (Lines::open(options.path.clone(), options.encoding)?, Vec::new());
        while lines.number < options.skip_lines && lines.read(&mut line)?.is_some() {}
        let (mut waiting, mut stated) = (next_filled(&mut lines, &mut line)?, options.delimiter);
        if let [b's', b'e', b'p', b'=', delimiter] = line[..]
            && delimiter != b'"'
        {
            stated.get_or_insert(delimiter);
            waiting = next_filled(&mut lines, &mut line)?;
        }
        let name = options.path.to_string_lossy().to_lowercase();
        let delimiter = stated.unwrap_or(if name.trim_end_matches(".gz").ends_with(".tsv") { b'\t' } else { b',' });
        if line.contains(&0) {
            let help = "save it as CSV; for UTF-16 without a byte-order mark, set `Csv::encoding(\"utf-16le\")`";
            return Err(bad_data("the file is not UTF-8 text").context(lines.place()).help(help));
        }
        if let (None, Some(other)) = (stated, rival_delimiter(&line, delimiter)) {
            let help =
                format!("set `Csv::delimiter({other:?})`, or `Csv::delimiter({:?})` if not", char::from(delimiter));
            let name = match other {
                ';' => "semicolons",
                '\t' => "tabs",
                '|' => "bars",
                _ => "commas",
            };
            return Err(bad_data(format!("cells seem to be separated by {name}")).context(lines.place()).help(help));
        }
        let record = Record::new(Arc::new(Sheet::new(options, Vec::new(), 0)));
        let mut reader = Self { lines, line, waiting, splitter: Splitter::new(delimiter), record, held: false };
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
        let is_number = |name: &String| name.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite);
        let is_data = |name: &String| is_number(name) || options.missing.contains(name);
        if options.header.is_none() && names.iter().all(is_data) && names.iter().any(is_number) {
            let help = "set `Csv::header(false)`, or `Csv::header(true)` if they are the columns' names";
            return Err(self
                .refuse("the first row holds only numbers, so the file seems to have no header")
                .help(help));
        }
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

    /// Drops empty cells beyond the last column, and refuses any other difference in width.
    fn fit_width(&mut self) -> Result<()> {
        let (width, cells) = (self.sheet().width, self.record.cells().len());
        if cells < width {
            return Err(self.refuse(format!("the row has only {cells} of {width} cells")));
        }
        if self.record.cells().skip(width).any(|cell| !cell.is_empty()) {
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

/// Another common delimiter that the first row holds outside quotes. Commas prove nothing against semicolons or tabs,
/// since they may be decimal marks.
fn rival_delimiter(line: &[u8], delimiter: u8) -> Option<char> {
    let holds =
        |wanted: u8| line.trim_ascii().split(|&byte| byte == b'"').step_by(2).any(|part| part.contains(&wanted));
    let rivals: &[u8] = match (holds(delimiter), delimiter) {
        (false, _) => b";\t|,",
        (true, b',') => b";\t",
        (true, _) => b"",
    };
    rivals.iter().find(|&&rival| holds(rival)).map(|&rival| char::from(rival))
}
