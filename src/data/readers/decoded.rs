//! Text in any encoding as a stream of UTF-8, in which what could not be decoded is still invalid.

use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

/// No UTF-8 holds this byte, so the line or the cell that has it fails. U+FFFD would pass for text.
const MALFORMED: u8 = 0xff;

pub(super) struct Decoded {
    source: Box<dyn BufRead + Send>,
    decoder: Decoder,
    has_ended: bool,
}

impl Decoded {
    /// A byte-order mark wins over the `encoding`.
    pub fn new(source: Box<dyn BufRead + Send>, encoding: &'static Encoding) -> Self {
        Self { source, decoder: encoding.new_decoder(), has_ended: false }
    }

    pub fn encoding(&self) -> &'static Encoding {
        self.decoder.encoding()
    }
}

impl Read for Decoded {
    /// `buffer` must have room for a few characters.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = buffer.len() - 1;
        while !self.has_ended {
            let bytes = self.source.fill_buf()?;
            let is_last = bytes.is_empty();
            let (result, read, written) =
                self.decoder.decode_to_utf8_without_replacement(bytes, &mut buffer[..room], is_last);
            self.source.consume(read);
            self.has_ended = is_last && result == DecoderResult::InputEmpty;
            if let DecoderResult::Malformed(..) = result {
                buffer[written] = MALFORMED;
                return Ok(written + 1);
            } else if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
