//! How a list's elements lie in memory: end to end, with one byte after each, and yet as easy to
//! read from either end.
//!
//! ```text
//! [bytes][link]                                         below 255 bytes
//! [length: 8 bytes][bytes][length: 8 bytes][link]       otherwise
//! ```
//!
//! An element's *mark* is its length, or 255 if that is more. A link is the XOR of the marks on its
//! two sides, so whoever knows one of them learns the other. A [`Run`] knows its outermost marks.
//! Its last link leads nowhere, and may be anything.

use std::ops::Range;

use crate::util::bytes::same;

const LONG: u8 = u8::MAX;
const LONG_LEN: usize = size_of::<usize>();

#[inline]
pub fn mark(element: &[u8]) -> u8 {
    element.len().min(LONG.into()) as u8
}

/// The bytes that `element` takes in a run.
#[inline]
pub fn size(element: &[u8]) -> usize {
    element.len() + usize::from(mark(element) == LONG) * 2 * LONG_LEN + 1
}

/// Lends `write` the parts that, joined, are `element` in a run, before one whose mark is `next`.
#[inline]
pub fn encode<R>(element: &[u8], next: u8, write: impl FnOnce(&[&[u8]]) -> R) -> R {
    let link = [mark(element) ^ next];
    if mark(element) == LONG {
        let len = element.len().to_ne_bytes();
        write(&[&len, element, &len, &link])
    } else {
        write(&[element, &link])
    }
}

/// Writes `element` at the start of `room`, likewise.
#[inline]
pub fn write(element: &[u8], next: u8, room: &mut [u8]) {
    encode(element, next, |parts| {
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
    /// The marks of the first and the last element, if there are any.
    pub first: u8,
    pub last: u8,
}

impl Run<'_> {
    /// The elements before `indexes`, at them, and after them. Each edge is found from the nearest
    /// known place.
    #[inline(always)]
    pub fn around(self, indexes: Range<usize>) -> [Self; 3] {
        let (before, rest) = self.split_at(indexes.start);
        let (within, after) = rest.split_at(indexes.len());
        [before, within, after]
    }

    #[inline]
    pub fn range(self, indexes: Range<usize>) -> Self {
        self.around(indexes)[1]
    }

    /// All but the elements at `indexes` that equal `unwanted`.
    pub fn without(self, unwanted: &[u8], indexes: Range<usize>) -> RunBuffer {
        let [before, within, after] = self.around(indexes);
        let mut kept = RunBuffer::with_capacity(self.bytes.len());
        kept.append(before);
        within
            .filter(|element| !same(element, unwanted))
            .for_each(|element| kept.push(element));
        kept.append(after);
        kept
    }

    #[inline(always)]
    pub fn split_at(self, index: usize) -> (Self, Self) {
        let (mut head, mut tail) = (self, self);
        let link_before = |cut: usize| self.bytes[..cut].last().map_or(0, |&link| link);
        if index <= self.count - index {
            (0..index).for_each(|_| _ = tail.next());
            let cut = self.bytes.len() - tail.bytes.len();
            (head.bytes, head.count) = (&self.bytes[..cut], index);
            head.last = tail.first ^ link_before(cut);
        } else {
            (index..self.count).for_each(|_| _ = head.next_back());
            let cut = head.bytes.len();
            (tail.bytes, tail.count) = (&self.bytes[cut..], self.count - index);
            tail.first = head.last ^ link_before(cut);
        }
        (head, tail)
    }
}

impl<'a> Iterator for Run<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (element, rest) = match self.first {
            LONG => {
                std::hint::cold_path();
                let (len, rest) = self.bytes.split_first_chunk()?;
                let (element, rest) = rest.split_at(usize::from_ne_bytes(*len));
                (element, &rest[LONG_LEN..])
            }
            len => self.bytes.split_at_checked(len.into())?,
        };
        let (link, rest) = rest.split_first()?;
        (self.bytes, self.count, self.first) = (rest, self.count - 1, self.first ^ link);
        Some(element)
    }
}

impl<'a> DoubleEndedIterator for Run<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<&'a [u8]> {
        let (_, rest) = self.bytes.split_last()?;
        let (rest, element) = match self.last {
            LONG => {
                std::hint::cold_path();
                let (rest, len) = rest.split_last_chunk()?;
                let (rest, element) = rest.split_at(rest.len() - usize::from_ne_bytes(*len));
                (&rest[..rest.len() - LONG_LEN], element)
            }
            len => rest.split_at(rest.len() - usize::from(len)),
        };
        self.last ^= rest.last().map_or(0, |&link| link);
        (self.bytes, self.count) = (rest, self.count - 1);
        Some(element)
    }
}

/// A run that is being put together.
#[derive(Default)]
pub struct RunBuffer {
    bytes: Vec<u8>,
    count: usize,
    first: u8,
    last: u8,
}

impl RunBuffer {
    pub fn with_capacity(size: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(size),
            ..Self::default()
        }
    }

    #[inline]
    pub fn push(&mut self, element: &[u8]) {
        self.link(mark(element), mark(element), 1);
        encode(element, 0, |parts| {
            parts.iter().for_each(|part| self.bytes.extend(*part));
        });
    }

    pub fn append(&mut self, run: Run) {
        if run.count > 0 {
            self.link(run.first, run.last, run.count);
            self.bytes.extend(run.bytes);
        }
    }

    pub fn run(&self) -> Run<'_> {
        Run {
            bytes: &self.bytes,
            count: self.count,
            first: self.first,
            last: self.last,
        }
    }

    #[inline]
    fn link(&mut self, first: u8, last: u8, count: usize) {
        match self.bytes.last_mut() {
            Some(link) => *link = self.last ^ first,
            None => self.first = first,
        }
        (self.last, self.count) = (last, self.count + count);
    }
}
