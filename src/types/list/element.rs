//! How a list's elements lie in memory: each between two copies of its length, so that a run of
//! them reads as easily from either end.
//!
//! ```text
//! [length: 1 byte][bytes][length: 1 byte]                    below 255 bytes
//! [255][length: 8 bytes][bytes][length: 8 bytes][255]        otherwise
//! ```

use std::ops::Range;

use crate::util::bytes::same;

const LONG: u8 = u8::MAX;
const LONG_LEN: usize = size_of::<usize>();

/// The bytes on each side of an element of `len` bytes.
#[inline]
fn margin(len: usize) -> usize {
    if len < LONG.into() { 1 } else { 1 + LONG_LEN }
}

/// The bytes that `element` takes in a run.
#[inline]
pub fn size(element: &[u8]) -> usize {
    element.len() + 2 * margin(element.len())
}

/// Lends `write` the parts that, joined, are `element` in a run.
#[inline]
pub fn encode<R>(element: &[u8], write: impl FnOnce(&[&[u8]]) -> R) -> R {
    if margin(element.len()) == 1 {
        let len = [element.len() as u8];
        write(&[&len, element, &len])
    } else {
        let len = element.len().to_ne_bytes();
        write(&[&[LONG], &len, element, &len, &[LONG]])
    }
}

/// Writes `element` at the start of `room`.
#[inline]
pub fn write(element: &[u8], room: &mut [u8]) {
    encode(element, |parts| {
        parts.iter().fold(0, |at, part| {
            room[at..at + part.len()].copy_from_slice(part);
            at + part.len()
        })
    });
}

/// Elements side by side, which is also the iterator over them.
#[derive(Clone, Copy, Default)]
pub struct Run<'a> {
    pub bytes: &'a [u8],
    pub count: usize,
}

impl Run<'_> {
    /// Where the elements at `indexes` lie. Each edge is found from the nearest known place.
    #[inline]
    pub fn span(self, indexes: Range<usize>) -> Range<usize> {
        let start = self.offset(indexes.start);
        let rest = Run {
            bytes: &self.bytes[start..],
            count: self.count - indexes.start,
        };
        start..start + rest.offset(indexes.len())
    }

    #[inline]
    pub fn range(self, indexes: Range<usize>) -> Self {
        Self {
            count: indexes.len(),
            bytes: &self.bytes[self.span(indexes)],
        }
    }

    /// The bytes of the run without the elements at `indexes` that equal `unwanted`, and their count.
    pub fn without(self, unwanted: &[u8], indexes: Range<usize>) -> (Vec<u8>, usize) {
        let span = self.span(indexes.clone());
        let (mut kept, mut count) = (Vec::with_capacity(self.bytes.len()), self.count);
        let (mut copied, mut at) = (0, span.start);
        for element in (Run {
            bytes: &self.bytes[span],
            count: indexes.len(),
        }) {
            if same(element, unwanted) {
                kept.extend(&self.bytes[copied..at]);
                (copied, count) = (at + size(element), count - 1);
            }
            at += size(element);
        }
        kept.extend(&self.bytes[copied..]);
        (kept, count)
    }

    #[inline]
    fn offset(mut self, index: usize) -> usize {
        let (total, after) = (self.bytes.len(), self.count - index);
        if index <= after {
            self.by_ref().take(index).for_each(drop);
            total - self.bytes.len()
        } else {
            self.by_ref().rev().take(after).for_each(drop);
            self.bytes.len()
        }
    }
}

impl<'a> Iterator for Run<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (len, margin) = match self.bytes.split_first()? {
            (&LONG, rest) => (usize::from_ne_bytes(*rest.first_chunk()?), 1 + LONG_LEN),
            (&len, _) => (len.into(), 1),
        };
        self.count -= 1;
        Some(&self.bytes.split_off(..len + 2 * margin)?[margin..margin + len])
    }
}

impl<'a> DoubleEndedIterator for Run<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<&'a [u8]> {
        let (len, margin) = match self.bytes.split_last()? {
            (&LONG, rest) => (usize::from_ne_bytes(*rest.last_chunk()?), 1 + LONG_LEN),
            (&len, _) => (len.into(), 1),
        };
        self.count -= 1;
        let start = self.bytes.len() - len - 2 * margin;
        Some(&self.bytes.split_off(start..)?[margin..margin + len])
    }
}
