//! Opening a file as a stream of bytes, decompressed if need be.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::files::{bad_data, read_error};
use super::members::Members;
use crate::base::Result;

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

/// Reads exactly `len` bytes. Memory is taken as they arrive, so a false `len` costs nothing.
pub(super) fn read_claimed(reader: impl Read, len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len.min(BUFFER_BYTES));
    if reader.take(len as u64).read_to_end(&mut bytes).map_err(read_error)? < len {
        return Err(bad_data(format!("the file is truncated: {len} more bytes should follow, but {} do", bytes.len())));
    }
    Ok(bytes)
}
