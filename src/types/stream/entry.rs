//! Reads the entries of a [node](super::node), from either end, without copying any.

use super::coding::{read_varint, take, take_name, take_value, take_varint, varint_width};
use super::{Id, Value};

/// Consecutive entries of one node.
#[derive(Clone)]
pub struct Entries<'a> {
    pub(super) names: &'a [u8],
    pub(super) base: Id,
    pub(super) rest: &'a [u8],
}

impl<'a> Entries<'a> {
    /// Reads the entry at the start of `bytes`, and moves past it.
    #[inline(always)]
    fn take_entry(&self, bytes: &mut &'a [u8]) -> Entry<'a> {
        let before = bytes.len();
        let head = take_varint(bytes);
        let mut body = take(bytes, (head >> 1) as usize);
        take(bytes, varint_width((before - bytes.len()) as u64));
        let id = match (take_varint(&mut body), take_varint(&mut body)) {
            (0, offset) => Id::new(self.base.ms, self.base.seq + offset),
            (offset, seq) => Id::new(self.base.ms + offset, seq),
        };
        Entry {
            id,
            shared_names: (head & 1 == 0).then_some(self.names),
            body,
        }
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        let mut rest = Some(self.rest).filter(|rest| !rest.is_empty())?;
        let entry = self.take_entry(&mut rest);
        self.rest = rest;
        Some(entry)
    }
}

impl DoubleEndedIterator for Entries<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.rest.first()?;
        let (size, width) = read_varint(self.rest.iter().rev());
        let (rest, mut last) = self.rest.split_at(self.rest.len() - width - size as usize);
        self.rest = rest;
        Some(self.take_entry(&mut last))
    }
}

/// An entry, borrowed from its stream.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub id: Id,
    shared_names: Option<&'a [u8]>,
    body: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Whether two entries have the same field names, in the same order.
    pub fn has_names_of(self, other: Self) -> bool {
        let names = |entry: Self| entry.fields().map(|(name, _)| name);
        match (self.shared_names, other.shared_names) {
            (Some(ours), Some(theirs)) if std::ptr::eq(ours, theirs) => true,
            _ => names(self).eq(names(other)),
        }
    }

    /// Each field's name and value.
    #[inline]
    pub fn fields(self) -> impl ExactSizeIterator<Item = (&'a [u8], Value<'a>)> + Clone {
        let Self {
            mut shared_names,
            mut body,
            ..
        } = self;
        let count = take_varint(shared_names.as_mut().unwrap_or(&mut body));
        (0..count as usize).map(move |_| {
            let name = take_name(shared_names.as_mut().unwrap_or(&mut body));
            (name, take_value(&mut body))
        })
    }
}
