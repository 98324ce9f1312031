//! From a file's lines to the cells of its rows, whatever their number.

use std::collections::VecDeque;
use std::ops::Range;

use super::Csv;
use super::cells::Splitter;
use super::layout::{ALIGNED_HELP, QUOTING_HELP, evident_delimiter};
use super::record::Record;
use crate::base::Result;
use crate::data::readers::files::bad_data;
use crate::data::readers::lines::Lines;

pub(super) struct Scanner {
    lines: Lines,
    line: Vec<u8>,
    /// The ending of `line`, if that is yet to be split.
    waiting: Option<&'static [u8]>,
    splitter: Splitter,
    /// The line of the row that the splitter holds, if it is yet to be given out.
    split_at: Option<usize>,
    /// The lines of the empty rows before that one. They count only once it has been seen to follow them.
    empty_rows: VecDeque<Range<usize>>,
    /// Of the first row.
    pub starts_with_quote: bool,
}

impl Scanner {
    /// Fills in the delimiter of the `options`.
    pub fn open(options: &mut Csv) -> Result<Self> {
        let mut lines = Lines::open(options.path.clone(), options.encoding)?;
        let mut line = Vec::new();
        while lines.number < options.skip_lines && lines.read(&mut line)?.is_some() {}
        let mut waiting = next_filled(&mut lines, &mut line, options, None)?;
        if let [b's', b'e', b'p', b'=', delimiter] = line[..]
            && delimiter != b'"'
        {
            options.delimiter.get_or_insert(delimiter);
            waiting = next_filled(&mut lines, &mut line, options, None)?;
        }
        if line.contains(&0) {
            let help = "save it as CSV; for UTF-16 without a byte-order mark, set `Csv::encoding(\"utf-16le\")`";
            return Err(bad_data("the file is not UTF-8 text").context(lines.place()).help(help));
        }
        let delimiter = match options.delimiter {
            _ if options.aligned == Some(true) => b' ',
            Some(delimiter) => delimiter,
            None => evident_delimiter(&line, &options.path).map_err(|error| error.context(lines.place()))?,
        };
        options.delimiter = Some(delimiter);
        let splitter = Splitter::new(delimiter, options);
        let starts_with_quote = line.trim_ascii().starts_with(b"\"");
        Ok(Self { lines, line, waiting, splitter, split_at: None, empty_rows: VecDeque::new(), starts_with_quote })
    }

    /// Reads the next row into `record`, which has the sheet as far as it is known.
    pub fn read(&mut self, record: &mut Record) -> Result<Option<Result<()>>> {
        let Some(line) = self.split_at.take().map_or_else(|| self.split_next(record), |line| Ok(Some(line)))? else {
            return Ok(None);
        };
        if let Some(empty_line) = self.empty_rows.front_mut().and_then(Iterator::next) {
            self.empty_rows.pop_front_if(|lines| Range::is_empty(lines));
            self.split_at = Some(line);
            record.line = empty_line;
            record.set_cells("", &vec![0; record.sheet.width]);
            return Ok(Some(Ok(())));
        }
        record.line = line;
        self.check_doubts(record)?;
        Ok(Some(self.take_cells(record)))
    }

    /// Splits the next row that holds something, and gives its line.
    fn split_next(&mut self, record: &Record) -> Result<Option<usize>> {
        let options = &record.sheet.options;
        let width = record.sheet.width;
        loop {
            let ending = match self.waiting.take() {
                Some(ending) => Some(ending),
                None => next_filled(&mut self.lines, &mut self.line, options, options.delimiter)?,
            };
            let Some(ending) = ending else { return Ok(None) };
            let number = self.lines.number;
            self.splitter.split(&mut self.line, ending, &mut self.lines)?;
            // `""` alone is how a file of one column writes an empty cell.
            if !self.splitter.bytes().is_empty() || (self.splitter.ends.len() == 1 && width == 1) {
                return Ok(Some(number));
            }
            match self.empty_rows.back_mut() {
                _ if width == 0 || options.counts_as_version_1 => {}
                Some(lines) if lines.end == number => lines.end += 1,
                _ => self.empty_rows.push_back(number..number + 1),
            }
        }
    }

    /// Refuses a row that shows that the whole file may be split wrongly.
    fn check_doubts(&self, record: &Record) -> Result<()> {
        let options = &record.sheet.options;
        let Splitter { ends, misquoted, .. } = &self.splitter;
        if options.counts_as_version_1 {
            return Ok(());
        }
        // Most programs write the text between tabs as it is, quotes and all.
        if options.delimiter == Some(b'\t') && options.quoting.is_none() {
            let spans_lines = self.lines.number > record.line;
            let swallows_rows = spans_lines && (ends.len() == 1 || self.splitter.bytes().contains(&b'\t'));
            if swallows_rows || misquoted.is_some() {
                let error = record.row_error("a cell starts with a quote that does not seem to enclose it");
                return Err(error.help(format!("{QUOTING_HELP}, and otherwise `Csv::quoting(true)`")));
            }
        }
        if options.delimiter == Some(b' ') && options.aligned.is_none() {
            let starts = [0].iter().chain(ends);
            if starts.zip(ends).any(|(start, end)| start == end && *end < self.splitter.bytes().len()) {
                let error = record.row_error("the row has a run of spaces, which may be one gap or empty cells");
                return Err(error.help(format!("{ALIGNED_HELP}, and otherwise `Csv::aligned(false)`")));
            }
        }
        Ok(())
    }

    fn take_cells(&self, record: &mut Record) -> Result<()> {
        let (bytes, ends) = (self.splitter.bytes(), &self.splitter.ends);
        if let Some(column) = self.splitter.misquoted {
            let error = record.cell_error(column, "text follows the closing quote");
            let or_else = if ends.len() == 1 { ALIGNED_HELP } else { QUOTING_HELP };
            return Err(
                error.help(format!("put the whole cell in quotes, and write a quote within it twice; {or_else}"))
            );
        }
        let invalid = match std::str::from_utf8(bytes) {
            Ok(text) => match ends.iter().position(|&end| !text.is_char_boundary(end)) {
                None => {
                    record.set_cells(text, ends);
                    return Ok(());
                }
                Some(column) => column,
            },
            Err(error) => ends.partition_point(|&end| end <= error.valid_up_to()),
        };
        let help = "save the file as UTF-8, or name its encoding, as in `Csv::encoding(\"windows-1252\")`";
        Err(record.cell_error(invalid, self.lines.why_invalid()).help(help))
    }
}

/// Reads the next line that is no comment and holds more than spaces, and returns its ending. A tab counts if it is the
/// `delimiter`.
fn next_filled(
    lines: &mut Lines,
    line: &mut Vec<u8>,
    options: &Csv,
    delimiter: Option<u8>,
) -> Result<Option<&'static [u8]>> {
    loop {
        let ending = lines.read(line)?;
        let text = line.trim_ascii();
        let is_comment = options.comment.is_some_and(|mark| text.starts_with(mark.encode_utf8(&mut [0; 4]).as_bytes()));
        let is_blank = text.is_empty() && !(delimiter == Some(b'\t') && line.contains(&b'\t'));
        if ending.is_none() || !(is_blank || is_comment) {
            return Ok(ending);
        }
    }
}
