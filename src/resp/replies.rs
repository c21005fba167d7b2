//! A buffer of encoded replies that holds long strings by reference.

use std::ops::Range;

use bytes::Bytes;

/// From this length on, a string is cheaper to share than to copy.
pub const SHARE_FROM: usize = 16 << 10;

/// Offsets count the copied bytes only. A shared string always lies strictly inside a reply,
/// between its length and its line end, so a range of whole replies names it without doubt.
#[derive(Default)]
pub struct Replies {
    pub(super) bytes: Vec<u8>,
    /// Each string, and the offset before which it goes.
    pub(super) shared: Vec<(usize, Bytes)>,
    shared_size: usize,
    pub(super) copies_all: bool,
}

impl Replies {
    /// A buffer that shares nothing, so that [`Self::bytes`] is all of it.
    pub fn contiguous() -> Self {
        Self {
            copies_all: true,
            ..Self::default()
        }
    }

    /// The copied bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The offset of the next reply.
    #[inline]
    pub fn end(&self) -> usize {
        self.bytes.len()
    }

    /// How many bytes this puts on the wire.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len() + self.shared_size
    }

    /// Likewise for the replies from `start` on.
    #[inline]
    pub fn size_from(&self, start: usize) -> usize {
        let shared = self.shared.iter().rev().take_while(|(at, _)| *at > start);
        self.end() - start + shared.map(|(_, bytes)| bytes.len()).sum::<usize>()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.shared.is_empty()
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// Appends bytes that are already encoded.
    #[inline]
    pub fn extend(&mut self, encoded: &[u8]) {
        self.bytes.extend_from_slice(encoded);
    }

    /// Appends a string's contents, by reference unless this buffer is contiguous.
    pub fn extend_shared(&mut self, contents: Bytes) {
        if self.copies_all {
            return self.extend(&contents);
        }
        self.shared_size += contents.len();
        self.shared.push((self.bytes.len(), contents));
    }

    /// Appends bytes of a stream that is not made of replies, by reference if they are many.
    pub fn extend_stream(&mut self, bytes: Bytes) {
        let len = bytes.len();
        if len < SHARE_FROM {
            return self.extend(&bytes);
        }
        self.extend(&bytes[..1]);
        self.extend_shared(bytes.slice(1..len - 1));
        self.extend(&bytes[len - 1..]);
    }

    /// Appends whole replies from another buffer.
    #[inline]
    pub fn extend_from(&mut self, source: &Self, mut range: Range<usize>) {
        if !source.is_contiguous() {
            let first = source.shared.partition_point(|(at, _)| *at <= range.start);
            for (at, contents) in source.shared[first..]
                .iter()
                .take_while(|s| s.0 < range.end)
            {
                self.extend(&source.bytes[range.start..*at]);
                self.extend_shared(contents.clone());
                range.start = *at;
            }
        }
        self.extend(&source.bytes[range]);
    }

    /// Drops the replies from `end` on.
    #[inline]
    pub fn truncate(&mut self, end: usize) {
        self.bytes.truncate(end);
        while let Some((_, contents)) = self.shared.pop_if(|(at, _)| *at >= end) {
            self.shared_size -= contents.len();
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// The bytes on the wire, in order, after the first `skipped`.
    pub fn pieces(&self, mut skipped: usize) -> impl Iterator<Item = &[u8]> {
        let mut from = 0;
        let last = self.shared.last().map_or(0, |(at, _)| *at);
        let pairs = self.shared.iter().flat_map(move |(at, contents)| {
            [
                &self.bytes[std::mem::replace(&mut from, *at)..*at],
                contents,
            ]
        });
        pairs.chain([&self.bytes[last..]]).filter_map(move |piece| {
            let cut = skipped.min(piece.len());
            skipped -= cut;
            Some(&piece[cut..]).filter(|piece| !piece.is_empty())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resp::{Protocol, Writer};

    fn wire(replies: &Replies, skipped: usize) -> String {
        String::from_utf8(replies.pieces(skipped).collect::<Vec<_>>().concat()).unwrap()
    }

    #[test]
    fn shared_strings_keep_their_place() {
        let mut source = Replies::default();
        let mut writer = Writer::new(&mut source, Protocol::Resp2);
        writer.shared(Bytes::from("first"));
        let start = writer.end();
        writer.counted_array(|writer| {
            writer.shared(Bytes::from("second"));
            10
        });
        let end = writer.end();
        writer.shared(Bytes::from("third"));

        let mut copy = Replies::default();
        copy.extend_from(&source, start..end);
        let expected = "*10\r\n$6\r\nsecond\r\n";
        assert_eq!(copy.size(), expected.len());
        for skipped in 0..=expected.len() {
            assert_eq!(wire(&copy, skipped), expected[skipped..]);
        }
        source.truncate(start);
        assert_eq!((&*wire(&source, 0), source.size()), ("$5\r\nfirst\r\n", 11));
    }
}
