//! Opening a file as a stream of bytes, decompressed if need be.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::members::Members;
use crate::base::{Error, ErrorKind, Result};
use crate::data::outline::Outline;

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compression {
    None,
    Gzip,
    Zlib,
}

impl Compression {
    /// Tells gzip from anything else by a file's first bytes.
    pub fn of(start: &[u8]) -> Self {
        if start.starts_with(&[0x1f, 0x8b]) { Self::Gzip } else { Self::None }
    }
}

pub(super) struct Input {
    pub reader: Box<dyn BufRead + Send>,
    /// How many bytes there are, if that is known without reading them.
    pub size: Option<u64>,
}

impl Input {
    pub fn open(path: &Path, detect: fn(&[u8]) -> Compression) -> Result<Self> {
        let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
        let metadata = file.get_ref().metadata()?;
        let start = file.fill_buf()?;
        // No gzip file is this short, so it would otherwise pass for a plain file with nothing in it.
        if start.len() < 2 && path.extension().is_some_and(|extension| extension == "gz") {
            return Err(read_error(io::ErrorKind::UnexpectedEof.into()));
        }
        let decoded = match detect(start) {
            Compression::None => {
                return Ok(Self { reader: Box::new(file), size: metadata.is_file().then_some(metadata.len()) });
            }
            Compression::Gzip => Members::gzip(file),
            Compression::Zlib => Members::zlib(file),
        };
        Ok(Self { reader: Box::new(BufReader::with_capacity(BUFFER_BYTES, decoded)), size: None })
    }
}

/// The outline of a dataset that reads a file. Its identity holds the file's size but not its path, so that a saved position
/// follows a file that moves.
pub(super) fn file_outline(reader: &str, path: &Path, len: Option<usize>) -> Outline {
    let size = path.metadata().map_or("a missing file".into(), |metadata| format!("{} bytes", metadata.len()));
    let mut outline = Outline::source(format!("{reader}({size})"), len);
    outline.lines = vec![format!("{reader}({path:?})")];
    outline
}

/// Reads exactly `len` bytes. Memory is taken as they arrive, so a false `len` costs nothing.
pub(super) fn read_claimed(reader: impl Read, len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len.min(BUFFER_BYTES));
    if reader.take(len as u64).read_to_end(&mut bytes).map_err(read_error)? < len {
        return Err(bad_data(format!("the file is truncated: {len} more bytes should follow, but {} do", bytes.len())));
    }
    Ok(bytes)
}

/// Tells what is wrong with a file's contents from a failure to read it.
pub(super) fn read_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => bad_data("the file is truncated"),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => bad_data(format!("the file is damaged: {error}")),
        io::ErrorKind::Unsupported => bad_data(error),
        io::ErrorKind::OutOfMemory => Error::new(ErrorKind::OutOfMemory, error),
        _ => error.into(),
    }
}

pub(super) fn bad_data(message: impl Display) -> Error {
    Error::new(ErrorKind::Data, message)
}

/// Runs `f`, and puts the file's name before its error.
pub(super) fn in_file<R>(path: &Path, f: impl FnOnce() -> Result<R>) -> Result<R> {
    f().map_err(|error| error.context(path.display()))
}

/// A place in a file, such as a line, for errors to name.
pub(super) fn place(path: &Path, unit: &str, number: usize) -> String {
    format!("{}, {unit} {number}", path.display())
}
