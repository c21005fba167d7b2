//! Writes the lengths, numbers and strings that `input.rs` describes.
//!
//! Bytes gather in a buffer. If there is a sink, they go on to it a piece at a time, so a value of
//! any size is written in bounded memory. The sink's first error is kept for the end, which spares
//! every encoder from passing it along.

use std::io::{self, Write};

use super::code::prefix;
use super::lzf;
use crate::util::number::parse_i64;
use crate::util::time::Millis;

const PIECE: usize = 128 << 10;
/// A shorter string seldom repeats itself, and trying takes as long as the rest of saving its key.
const MIN_COMPRESSED: usize = 64;
/// The length of `i32::MIN` in decimal.
const MAX_DIGITS: usize = 11;

pub struct Output<'a> {
    buffer: &'a mut Vec<u8>,
    compress: bool,
    sink: Option<&'a mut dyn Write>,
    outcome: io::Result<()>,
}

impl<'a> Output<'a> {
    #[inline]
    pub fn new(buffer: &'a mut Vec<u8>, compress: bool) -> Self {
        Self {
            buffer,
            compress,
            sink: None,
            outcome: Ok(()),
        }
    }

    /// Sends to `sink` all that `write` writes.
    pub fn stream<R>(
        sink: &mut dyn Write,
        compress: bool,
        write: impl FnOnce(&mut Output) -> R,
    ) -> io::Result<R> {
        let mut buffer = Vec::new();
        let mut out = Output::new(&mut buffer, compress);
        out.sink = Some(sink);
        let result = write(&mut out);
        out.spill();
        out.outcome.map(|()| result)
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) {
        self.buffer.push(byte);
    }

    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
        self.spill_if_full();
    }

    #[inline]
    pub fn time(&mut self, time: Millis) {
        self.bytes(&time.to_le_bytes());
    }

    #[inline]
    pub fn count(&mut self, count: usize) {
        self.length(count as u64);
    }

    #[inline(always)]
    pub fn length(&mut self, length: u64) {
        match length {
            ..0x40 => self.byte(length as u8),
            0x40..0x4000 => self.bytes(&[prefix::BITS_14 | (length >> 8) as u8, length as u8]),
            0x4000..=0xffff_ffff => self.prefixed(prefix::BITS_32, &(length as u32).to_be_bytes()),
            _ => self.prefixed(prefix::BITS_64, &length.to_be_bytes()),
        }
    }

    #[inline(always)]
    pub fn string(&mut self, text: &[u8]) {
        let is_written = match text.len() {
            ..=MAX_DIGITS => matches!(text, [b'-' | b'0'..=b'9', ..]) && self.integer(text),
            len => len >= MIN_COMPRESSED && self.compressed(text),
        };
        if !is_written {
            self.count(text.len());
            self.bytes(text);
        }
    }

    /// Writes one string made of `pieces`. Its compressed length has to come first, so the pieces
    /// are compressed twice rather than kept.
    pub fn long_string<'p>(&mut self, pieces: impl Iterator<Item = &'p [u8]> + Clone) {
        let len = pieces.clone().map(<[u8]>::len).sum();
        let mut scratch = Vec::new();
        let measure = |piece| {
            scratch.clear();
            lzf::compress(piece, &mut scratch);
            scratch.len()
        };
        let stored_len = self.compress.then(|| pieces.clone().map(measure).sum());
        let Some(stored_len) = stored_len.filter(|&stored_len| pays(stored_len, len)) else {
            self.count(len);
            return pieces.for_each(|piece| self.bytes(piece));
        };
        self.byte(prefix::LZF);
        self.count(stored_len);
        self.count(len);
        for piece in pieces {
            lzf::compress(piece, self.buffer);
            self.spill_if_full();
        }
    }

    /// Writes `text` as a number, if it is one that fits.
    fn integer(&mut self, text: &[u8]) -> bool {
        let Some(Ok(integer)) = parse_i64(text).map(i32::try_from) else {
            return false;
        };
        let bytes = integer.to_le_bytes();
        match integer {
            -0x80..0x80 => self.prefixed(prefix::INT_8, &bytes[..1]),
            -0x8000..0x8000 => self.prefixed(prefix::INT_16, &bytes[..2]),
            _ => self.prefixed(prefix::INT_32, &bytes),
        }
        true
    }

    /// Writes `text`, if compression pays or it is long enough to go in pieces.
    fn compressed(&mut self, text: &[u8]) -> bool {
        if text.len() > PIECE {
            self.long_string(text.chunks(PIECE));
            return true;
        }
        if !self.compress {
            return false;
        }
        // The stored length is known last. It is given the room that the longer, real one takes.
        let start = self.buffer.len();
        let mut head = Output::new(self.buffer, false);
        head.byte(prefix::LZF);
        head.count(text.len());
        let stored_len_end = head.buffer.len();
        head.count(text.len());

        let body = self.buffer.len();
        lzf::compress(text, self.buffer);
        let stored_len = self.buffer.len() - body;
        if !pays(stored_len, text.len()) {
            self.buffer.truncate(start);
            return false;
        }
        let bytes = (stored_len as u32).to_be_bytes();
        match &mut self.buffer[start + 1..stored_len_end] {
            [only] => *only = bytes[3],
            [high, low] => (*high, *low) = (prefix::BITS_14 | bytes[2], bytes[3]),
            wide => wide[1..].copy_from_slice(&bytes),
        }
        self.spill_if_full();
        true
    }

    #[inline]
    fn prefixed(&mut self, prefix: u8, bytes: &[u8]) {
        self.byte(prefix);
        self.bytes(bytes);
    }

    #[inline]
    fn spill_if_full(&mut self) {
        if self.sink.is_some() && self.buffer.len() >= PIECE {
            self.spill();
        }
    }

    #[cold]
    fn spill(&mut self) {
        if let (Some(sink), Ok(())) = (&mut self.sink, &self.outcome) {
            self.outcome = sink.write_all(self.buffer);
        }
        self.buffer.clear();
    }
}

/// Whether compression saves more than its own head costs.
fn pays(stored_len: usize, len: usize) -> bool {
    stored_len + 6 < len
}
