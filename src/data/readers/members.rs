//! Compressed streams that lie end to end, as `cat` leaves them, with the zeros that tapes and archives pad them with.

use std::io::{self, BufRead, Read};

use flate2::bufread::{GzDecoder, ZlibDecoder};

pub(super) enum Members<R> {
    Gzip(Box<GzDecoder<R>>),
    Zlib(Box<ZlibDecoder<R>>),
    Ended,
}

impl<R: BufRead> Members<R> {
    pub fn gzip(source: R) -> Self {
        Self::Gzip(Box::new(GzDecoder::new(source)))
    }

    pub fn zlib(source: R) -> Self {
        Self::Zlib(Box::new(ZlibDecoder::new(source)))
    }
}

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = match self {
                Self::Gzip(member) => member.read(buffer)?,
                Self::Zlib(member) => member.read(buffer)?,
                Self::Ended => return Ok(0),
            };
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            *self = match std::mem::replace(self, Self::Ended) {
                Self::Gzip(member) => after_zeros(member.into_inner())?.map_or(Self::Ended, Self::gzip),
                Self::Zlib(member) => after_zeros(member.into_inner())?.map_or(Self::Ended, Self::zlib),
                Self::Ended => Self::Ended,
            };
        }
    }
}

/// `None` if nothing else is left.
fn after_zeros<R: BufRead>(mut source: R) -> io::Result<Option<R>> {
    loop {
        match source.fill_buf()? {
            [] => return Ok(None),
            [1..=u8::MAX, ..] => return Ok(Some(source)),
            bytes => {
                let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
                source.consume(zeros);
            }
        }
    }
}
