//! Splitting the lines of one row into cells.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

use super::Csv;
use super::layout::QUOTING_HELP;
use crate::base::Result;
use crate::data::readers::files::{bad_data, place};
use crate::data::readers::lines::{Lines, MAX_LINE_BYTES};

const MAX_CELLS: usize = 1_000_000;

pub(super) struct Splitter {
    parser: Reader,
    delimiter: u8,
    is_aligned: bool,
    has_quotes: bool,
    /// The cells' bytes, end to end, and then spare room.
    bytes: Vec<u8>,
    /// Where each cell ends.
    pub ends: Vec<usize>,
    /// The first cell that has text after its closing quote.
    pub misquoted: Option<usize>,
}

impl Splitter {
    pub fn new(delimiter: u8, options: &Csv) -> Self {
        let has_quotes = options.quoting != Some(false);
        let mut parser =
            ReaderBuilder::new().delimiter(delimiter).quoting(has_quotes).terminator(Terminator::Any(b'\n')).build();
        // The parser drops a byte-order mark from its first input. Ours are gone, so that input is a blank line.
        parser.read_field(b"\n", &mut [0]);
        let is_aligned = options.aligned == Some(true);
        Self { parser, delimiter, is_aligned, has_quotes, bytes: Vec::new(), ends: Vec::new(), misquoted: None }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.ends.last().copied().unwrap_or(0)]
    }

    /// Splits the row that starts with `line`, which is not blank, and reads on while a quote is open. Spaces outside
    /// quotes are dropped from both ends of each cell.
    pub fn split(&mut self, line: &mut Vec<u8>, mut ending: &'static [u8], lines: &mut Lines) -> Result<()> {
        let (first_line, mut written, mut quoted) = (lines.number, 0, false);
        let refusal = |lines: &Lines, why: String| bad_data(why).context(place(&lines.path, "line", first_line));
        self.ends.clear();
        self.misquoted = None;
        loop {
            if self.is_aligned {
                self.close_up(line, quoted);
            }
            line.push(b'\n');
            self.bytes.resize(self.bytes.len().max(written + line.len() + 1), 0);
            let mut rest = &line[..];
            while !rest.is_empty() {
                let starts_here = !quoted;
                if starts_here {
                    rest = &rest[rest.iter().take_while(|&&byte| self.is_space(byte)).count()..];
                    quoted = self.has_quotes && rest[0] == b'"';
                }
                let (result, read, wrote) = self.parser.read_field(rest, &mut self.bytes[written..]);
                let (raw, after) = rest.split_at(read);
                (rest, written) = (after, written + wrote);
                if let ReadFieldResult::Field { record_end } = result {
                    let raw = &raw[..read - 1];
                    let spaces = raw.iter().rev().take_while(|&&byte| self.is_space(byte)).count();
                    if std::mem::take(&mut quoted)
                        && !ends_at_closing_quote(&raw[usize::from(starts_here)..raw.len() - spaces])
                    {
                        self.misquoted.get_or_insert(self.ends.len());
                    }
                    written -= spaces;
                    self.ends.push(written);
                    if record_end {
                        return Ok(());
                    } else if self.ends.len() == MAX_CELLS {
                        return Err(refusal(lines, format!("the row has more cells than the limit of {MAX_CELLS}")));
                    }
                }
            }
            // The line ended within quotes, so its own ending belongs to the cell.
            self.bytes[written - 1..][..ending.len()].copy_from_slice(ending);
            written = written - 1 + ending.len();
            let column = self.ends.len() + 1;
            let fault = match lines.read(line)? {
                Some(next) if written + line.len() <= MAX_LINE_BYTES => {
                    ending = next;
                    continue;
                }
                Some(_) => "is still open after 64 MiB",
                None => "is never closed, or the file is truncated",
            };
            return Err(refusal(lines, format!("the quote in column {column} {fault}")).help(QUOTING_HELP));
        }
    }

    /// Leaves one space between cells, and none around them. The line may start `in_quotes`.
    fn close_up(&self, line: &mut Vec<u8>, mut in_quotes: bool) {
        let mut starts_cell = !in_quotes;
        let mut is_quoted_cell = in_quotes;
        line.retain_mut(|byte| {
            if !in_quotes && matches!(byte, b' ' | b'\t') {
                *byte = b' ';
                return !std::mem::replace(&mut starts_cell, true);
            }
            if std::mem::take(&mut starts_cell) {
                is_quoted_cell = self.has_quotes && *byte == b'"';
            }
            in_quotes ^= is_quoted_cell && *byte == b'"';
            true
        });
        line.pop_if(|_| starts_cell);
    }

    fn is_space(&self, byte: u8) -> bool {
        matches!(byte, b' ' | b'\t') && byte != self.delimiter
    }
}

/// Whether the last line of a quoted cell, less its opening quote, ends at the closing quote. The parser is lenient, and
/// copies whatever follows that.
fn ends_at_closing_quote(raw: &[u8]) -> bool {
    raw.strip_suffix(b"\"").is_some_and(|inner| inner.split(|&byte| byte != b'"').all(|quotes| quotes.len() % 2 == 0))
}
