//! How every reader names a file, and what is wrong with it.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::base::{Error, ErrorKind, Result};
use crate::data::outline::Outline;

/// The outline of a dataset that reads a file. Its identity holds the file's size but not its path, so that a saved position
/// follows a file that moves.
pub(super) fn file_outline(reader: &str, path: &Path, len: Option<usize>) -> Outline {
    let size = path.metadata().map_or("a missing file".into(), |metadata| format!("{} bytes", metadata.len()));
    let mut outline = Outline::source(format!("{reader}({size})"), len);
    outline.lines = vec![format!("{reader}({path:?})")];
    outline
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
