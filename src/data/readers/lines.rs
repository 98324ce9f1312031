//! Text files, line by line.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use super::decoded::Decoded;
use super::files::{bad_data, file_outline, in_file, place, read_error};
use super::input::{Compression, Input};
use crate::base::Result;
use crate::data::Dataset;
use crate::data::piece::Piece;
use crate::data::stream::deferred;

/// The most bytes in a line, or in a row of a CSV file.
pub(super) const MAX_LINE_BYTES: usize = 64 << 20;

/// The lines of a text file, plain or gzipped, without their endings (LF, CRLF or CR).
///
/// The file is UTF-8, or UTF-16 with a byte-order mark. A line that is not valid text is a failed element, and a line
/// longer than 64 MiB ends the dataset with an error.
pub fn lines(path: impl AsRef<Path>) -> Dataset<String> {
    let path: Arc<Path> = path.as_ref().into();
    Dataset::new(file_outline("lines", &path, None), move |_| {
        let path = path.clone();
        deferred(move || {
            let mut lines = Lines::open(path, UTF_8)?;
            Ok(move |_| {
                let mut line = Vec::new();
                Ok(lines.read(&mut line)?.map(|_| {
                    let invalid =
                        |_| bad_data(lines.why_invalid()).context(lines.place()).help("save the file as UTF-8");
                    Piece::from(String::from_utf8(line).map_err(invalid))
                }))
            })
        })
    })
}

pub(super) struct Lines {
    reader: BufReader<Decoded>,
    pub path: Arc<Path>,
    /// The number of the line last read, from 1.
    pub number: usize,
}

impl Lines {
    /// Its lines come as UTF-8, which is invalid where the file's bytes are.
    pub fn open(path: Arc<Path>, encoding: &'static Encoding) -> Result<Self> {
        let bytes = in_file(&path, || Input::open(&path, Compression::of))?.reader;
        Ok(Self { reader: BufReader::with_capacity(64 << 10, Decoded::new(bytes, encoding)), path, number: 0 })
    }

    pub fn why_invalid(&self) -> String {
        format!("the text is not {}", self.reader.get_ref().encoding().name())
    }

    /// Replaces `line` with the next line, and returns its ending, which the last line may lack.
    pub fn read(&mut self, line: &mut Vec<u8>) -> Result<Option<&'static [u8]>> {
        line.clear();
        self.number += 1;
        self.read_into(line).map_err(|error| error.context(self.place()))
    }

    pub fn place(&self) -> String {
        place(&self.path, "line", self.number)
    }

    fn read_into(&mut self, line: &mut Vec<u8>) -> Result<Option<&'static [u8]>> {
        loop {
            let buffer = self.reader.fill_buf().map_err(read_error)?;
            if buffer.is_empty() {
                return Ok((!line.is_empty()).then_some(b""));
            }
            let len = memchr::memchr2(b'\n', b'\r', buffer).unwrap_or(buffer.len());
            if line.len() + len > MAX_LINE_BYTES {
                return Err(bad_data(format!("the line is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)));
            }
            line.extend_from_slice(&buffer[..len]);
            let ending = buffer.get(len).copied();
            self.reader.consume(len + usize::from(ending.is_some()));
            match ending {
                None => {}
                Some(b'\n') => return Ok(Some(b"\n")),
                Some(_) if self.reader.fill_buf().map_err(read_error)?.starts_with(b"\n") => {
                    self.reader.consume(1);
                    return Ok(Some(b"\r\n"));
                }
                Some(_) => return Ok(Some(b"\r")),
            }
        }
    }
}
