//! Writes RESP. Callers name the meaning, and this picks the bytes for RESP2 or RESP3.

use bytes::Bytes;

use super::{Encode, Replies, SHARE_FROM};
use crate::util::number::DoubleText;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// A header, such as [`Self::array`], must be followed by as many values as it announces.
pub struct Writer<'a> {
    replies: &'a mut Replies,
    protocol: Protocol,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(replies: &'a mut Replies, protocol: Protocol) -> Self {
        Self { replies, protocol }
    }

    pub fn in_protocol(self, protocol: Protocol) -> Self {
        Self { protocol, ..self }
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    /// See [`Replies::size`].
    #[inline]
    pub fn size(&self) -> usize {
        self.replies.size()
    }

    /// The offset of whatever is written next.
    #[inline]
    pub fn end(&self) -> usize {
        self.replies.end()
    }

    /// Takes back what was written from `end` on.
    pub fn truncate(&mut self, end: usize) {
        self.replies.truncate(end);
    }

    #[inline]
    pub fn put(&mut self, value: impl Encode) -> &mut Self {
        value.encode(self);
        self
    }

    /// Appends bytes that are already RESP.
    #[inline]
    pub fn raw(&mut self, encoded: &[u8]) -> &mut Self {
        self.replies.extend(encoded);
        self
    }

    pub fn status(&mut self, text: &[u8]) -> &mut Self {
        self.line(b'+', text)
    }

    /// `text` starts with a code, such as `ERR`.
    pub fn error(&mut self, text: &[u8]) -> &mut Self {
        self.line(b'-', text)
    }

    #[inline]
    pub fn int(&mut self, value: i64) -> &mut Self {
        match usize::try_from(value) {
            Ok(value) => self.header(b':', value),
            Err(_) => self.line(b':', itoa::Buffer::new().format(value).as_bytes()),
        }
    }

    #[inline(always)]
    pub fn bulk(&mut self, contents: &[u8]) -> &mut Self {
        if contents.len() >= SHARE_FROM && !self.replies.copies_all {
            return self.long_bulk(contents);
        }
        self.replies.bytes.reserve(contents.len() + 24);
        self.header(b'$', contents.len()).raw(contents).raw(b"\r\n")
    }

    /// In a block of its own, it is copied once however many buffers it then passes through.
    #[cold]
    fn long_bulk(&mut self, contents: &[u8]) -> &mut Self {
        self.shared(Bytes::copy_from_slice(contents))
    }

    /// A bulk string that is not copied.
    pub fn shared(&mut self, contents: Bytes) -> &mut Self {
        self.header(b'$', contents.len());
        self.replies.extend_shared(contents);
        self.raw(b"\r\n")
    }

    #[inline]
    pub fn null(&mut self) -> &mut Self {
        self.either(b"$-1\r\n", b"_\r\n")
    }

    #[inline]
    pub fn null_array(&mut self) -> &mut Self {
        self.either(b"*-1\r\n", b"_\r\n")
    }

    /// True or false in RESP3, and 1 or 0 in RESP2.
    pub fn boolean(&mut self, value: bool) -> &mut Self {
        match value {
            true => self.either(b":1\r\n", b"#t\r\n"),
            false => self.either(b":0\r\n", b"#f\r\n"),
        }
    }

    #[inline]
    pub fn double(&mut self, value: f64) -> &mut Self {
        self.double_text(DoubleText::new(value).as_bytes())
    }

    /// A double that is already spelled out.
    #[inline]
    pub fn double_text(&mut self, text: &[u8]) -> &mut Self {
        if self.is_resp3() {
            self.raw(b",").raw(text).raw(b"\r\n")
        } else {
            self.bulk(text)
        }
    }

    pub fn big_number(&mut self, digits: &[u8]) -> &mut Self {
        if self.is_resp3() {
            self.line(b'(', digits)
        } else {
            self.bulk(digits)
        }
    }

    /// Text for people to read, in a format such as `txt`.
    pub fn verbatim(&mut self, format: &[u8; 3], text: &[u8]) -> &mut Self {
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.header(b'=', text.len() + 4)
            .raw(format)
            .raw(b":")
            .raw(text)
            .raw(b"\r\n")
    }

    #[inline]
    pub fn array(&mut self, len: usize) -> &mut Self {
        self.header(b'*', len)
    }

    #[inline]
    pub fn set(&mut self, len: usize) -> &mut Self {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, len)
    }

    #[inline]
    pub fn map(&mut self, pairs: usize) -> &mut Self {
        if self.is_resp3() {
            self.header(b'%', pairs)
        } else {
            self.array(pairs * 2)
        }
    }

    /// Something that the client did not ask for, or that confirms a subscription.
    pub fn push(&mut self, len: usize) -> &mut Self {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, len)
    }

    /// An array whose length is not known until `items` has written them and returned it.
    #[inline]
    pub fn counted_array(&mut self, items: impl FnOnce(&mut Self) -> usize) -> &mut Self {
        self.counted(Self::array, items)
    }

    /// Likewise under any `header`, such as [`Self::map`].
    #[inline]
    pub fn counted(
        &mut self,
        header: impl Fn(&mut Self, usize) -> &mut Self,
        items: impl FnOnce(&mut Self) -> usize,
    ) -> &mut Self {
        // Room is left for a count of one digit, so that short lists need not move.
        let start = self.end();
        let body = header(self, 0).end();
        let len = items(self);
        let end = self.end();
        let header_len = header(self, len).end() - end;
        let Replies { bytes, shared, .. } = &mut *self.replies;
        let mut written = [0; 24];
        written[..header_len].copy_from_slice(&bytes[end..]);
        let growth = header_len - (body - start);
        if growth > 0 {
            bytes.copy_within(body..end, body + growth);
            let moved = shared.iter_mut().rev().take_while(|(at, _)| *at > start);
            moved.for_each(|(at, _)| *at += growth);
        }
        bytes[start..start + header_len].copy_from_slice(&written[..header_len]);
        bytes.truncate(end + growth);
        self
    }

    #[inline]
    fn either(&mut self, resp2: &[u8], resp3: &[u8]) -> &mut Self {
        if self.is_resp3() {
            self.raw(resp3)
        } else {
            self.raw(resp2)
        }
    }

    #[inline(always)]
    fn header(&mut self, kind: u8, number: usize) -> &mut Self {
        let digit = |number: usize| b'0' + (number % 10) as u8;
        match number {
            0..10 => self.raw(&[kind, digit(number), b'\r', b'\n']),
            10..100 => self.raw(&[kind, digit(number / 10), digit(number), b'\r', b'\n']),
            _ => self.long_header(kind, number),
        }
    }

    fn long_header(&mut self, kind: u8, number: usize) -> &mut Self {
        let mut digits = itoa::Buffer::new();
        self.raw(&[kind])
            .raw(digits.format(number).as_bytes())
            .raw(b"\r\n")
    }

    /// Line breaks in `text` become spaces, so that no text can pass for a reply of its own.
    fn line(&mut self, kind: u8, text: &[u8]) -> &mut Self {
        let flat = |&byte: &u8| {
            if matches!(byte, b'\r' | b'\n') {
                b' '
            } else {
                byte
            }
        };
        self.replies.bytes.push(kind);
        self.replies.bytes.extend(text.iter().map(flat));
        self.raw(b"\r\n")
    }
}
