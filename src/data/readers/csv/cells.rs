//! Splitting the lines of one row into cells.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

use crate::base::Result;
use crate::data::readers::input::{bad_data, place};
use crate::data::readers::lines::{Lines, MAX_LINE_BYTES};

const MAX_CELLS: usize = 1_000_000;

pub(super) struct Splitter {
    parser: Reader,
    delimiter: u8,
    /// The cells' bytes, end to end, and then spare room.
    bytes: Vec<u8>,
    /// Where each cell ends.
    pub ends: Vec<usize>,
    /// The first cell that has text after its closing quote.
    pub misquoted: Option<usize>,
}

impl Splitter {
    pub fn new(delimiter: u8) -> Self {
        let mut parser = ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(b'\n')).build();
        // The parser drops a byte-order mark from its first input. Ours are gone, so that input is a blank line.
        parser.read_field(b"\n", &mut [0]);
        Self { parser, delimiter, bytes: Vec::new(), ends: Vec::new(), misquoted: None }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.ends.last().copied().unwrap_or(0)]
    }

    /// Splits the row that starts with `line`, which is not blank, and reads on while a quote is open. Spaces outside
    /// quotes are dropped from both ends of each cell.
    pub fn split(&mut self, line: &mut Vec<u8>, mut ending: &'static [u8], lines: &mut Lines) -> Result<()> {
        let (first_line, mut written, mut quoted) = (lines.number, 0, false);
        let refuse = |lines: &Lines, why: String| Err(bad_data(why).context(place(&lines.path, "line", first_line)));
        self.ends.clear();
        self.misquoted = None;
        loop {
            line.push(b'\n');
            self.bytes.resize(self.bytes.len().max(written + line.len() + 1), 0);
            let mut rest = &line[..];
            while !rest.is_empty() {
                let starts_here = !quoted;
                if starts_here {
                    rest = &rest[rest.iter().take_while(|&&byte| self.is_space(byte)).count()..];
                    quoted = rest[0] == b'"';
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
                        return refuse(lines, format!("the row has more cells than the limit of {MAX_CELLS}"));
                    }
                }
            }
            // The line ended within quotes, so its own ending belongs to the cell.
            self.bytes[written - 1..][..ending.len()].copy_from_slice(ending);
            written = written - 1 + ending.len();
            let column = self.ends.len() + 1;
            ending = match lines.read(line)? {
                Some(ending) if written + line.len() <= MAX_LINE_BYTES => ending,
                Some(_) => return refuse(lines, format!("the quote in column {column} is still open after 64 MiB")),
                None => {
                    return refuse(
                        lines,
                        format!("the quote in column {column} is never closed, or the file is truncated"),
                    );
                }
            };
        }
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
