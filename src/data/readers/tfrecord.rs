//! TFRecord files: byte strings, each framed by its length and two checksums.

use std::io::BufRead;
use std::path::Path;
use std::sync::Arc;

use super::files::{bad_data, file_outline, in_file, place, read_error};
use super::input::{Compression, Input, read_claimed};
use crate::base::{Error, Result};
use crate::data::Dataset;
use crate::data::piece::Piece;
use crate::data::stream::deferred;

const MAX_RECORD_BYTES: u64 = 1 << 30;
const HEADER_BYTES: usize = 12;

/// The records of a TFRecord file, plain or compressed with gzip or zlib. [`examples`](crate::data::examples) also
/// decodes them.
///
/// A record that fails its checksum is a failed element. A damaged length, or one above 1 GiB, ends the dataset with an
/// error.
pub fn tfrecord(path: impl AsRef<Path>) -> Dataset<Vec<u8>> {
    records("tfrecord", path.as_ref(), |bytes, _, _| Ok(bytes))
}

/// The dataset of what `decode` makes of each record's bytes, its file and its number from 1.
pub(super) fn records<T: Send + 'static>(
    name: &str,
    path: &Path,
    decode: fn(Vec<u8>, &Arc<Path>, usize) -> Result<T>,
) -> Dataset<T> {
    let path: Arc<Path> = path.into();
    Dataset::new(file_outline(name, &path, None), move |_| {
        let path = path.clone();
        deferred(move || {
            let (mut input, mut number) = (in_file(&path, || Input::open(&path, compression))?, 0);
            Ok(move |_| {
                number += 1;
                let locate = |error: Error| error.context(place(&path, "record", number));
                let record = read_record(&mut input).map_err(locate)?;
                Ok(record
                    .map(|record| Piece::from(record.and_then(|bytes| decode(bytes, &path, number)).map_err(locate))))
            })
        })
    })
}

/// A plain file's first length can look like either magic number, so its checksum decides.
fn compression(start: &[u8]) -> Compression {
    match start {
        _ if start.get(..HEADER_BYTES).and_then(checked).is_some() => Compression::None,
        [method, flags, ..] if method & 0x0f == 8 && u16::from_be_bytes([*method, *flags]) % 31 == 0 => {
            Compression::Zlib
        }
        _ => Compression::of(start),
    }
}

fn read_record(input: &mut Input) -> Result<Option<Result<Vec<u8>>>> {
    if input.reader.fill_buf().map_err(read_error)?.is_empty() {
        return Ok(None);
    }
    let header = read_claimed(&mut input.reader, HEADER_BYTES)?;
    let Some(len) = checked(&header).and_then(|len| len.try_into().ok()).map(u64::from_le_bytes) else {
        return Err(bad_data("the record's length fails its checksum: the file is damaged, or is no TFRecord file"));
    };
    if len > MAX_RECORD_BYTES {
        return Err(bad_data(format!("the record claims {len} bytes, more than the limit of 1 GiB")));
    }
    let mut record = read_claimed(&mut input.reader, len as usize + 4)?;
    if checked(&record).is_none() {
        return Ok(Some(Err(bad_data("the record is damaged: it fails its checksum"))));
    }
    record.truncate(len as usize);
    Ok(Some(Ok(record)))
}

/// The bytes before a final checksum, if it is right.
fn checked(framed: &[u8]) -> Option<&[u8]> {
    let (bytes, checksum) = framed.split_last_chunk()?;
    let masked = crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8);
    (masked == u32::from_le_bytes(*checksum)).then_some(bytes)
}
