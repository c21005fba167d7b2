//! A run of consecutive entries, packed into one buffer.
//!
//! The entries of a stream nearly always have the same field names and close IDs. A node
//! therefore stores the names and the ID of its first entry once, and each entry only what
//! differs. Every number is a varint.
//!
//! ```text
//! node   [count, name...] [entry] [entry] ...
//! entry  [size, has own names] [ms offset] [seq offset] [value...]               [size, reversed]
//!                                                    or [count, name, value...]
//! ```
//!
//! The size at both ends lets a reader skip an entry in either direction. A removed entry is cut
//! out at once: there are no tombstones.
//!
//! Clients see where nodes end, since approximate trimming drops whole ones. So a node closes
//! exactly when Redis's would, and keeps count of the bytes that Redis's listpack would have.

use super::coding::{MAX_VARINT, take_name, take_varint, varint_width};
use super::coding::{fill_varint, listpack_int, put_name, put_value, put_varint};
use super::{CACHE_LINE, Entries, Id, Pairs, Value};
use crate::util::bytes::same;
use crate::util::memory::prefetch;

/// When a node takes no more entries: `stream-node-max-entries` and `stream-node-max-bytes`.
/// Zero is no limit.
#[derive(Clone, Copy, Debug)]
pub struct NodeLimits {
    pub entries: usize,
    pub bytes: usize,
}

/// The most bytes that the names and values of one entry, or one node, may have.
pub(super) const MAX_PAYLOAD: usize = 1 << 30;

#[derive(Clone)]
pub(super) struct Node {
    bytes: Vec<u8>,
    /// Where the shared names end and the entries start.
    names_end: usize,
    /// What IDs are offsets from: the first ID ever added.
    base: Id,
    /// The last ID added, even if since removed.
    newest: Id,
    len: usize,
    /// The entries ever added, and their size in a listpack. Removal lowers neither.
    added: usize,
    listpack_size: usize,
}

impl Node {
    /// An empty node for entries like this one. The caller pushes it next.
    pub fn new<'a>(base: Id, fields: impl Pairs<'a, Value<'a>>, capacity: usize) -> Self {
        let count = fields.clone().count();
        let mut bytes = Vec::with_capacity(capacity);
        // A listpack's frame, its two counts of entries, and the zero that ends the names.
        let mut listpack_size = 7 + 3 * listpack_int(0) + listpack_int(count as i64);
        put_varint(&mut bytes, count as u64);
        for (name, _) in fields {
            listpack_size += put_name(&mut bytes, name);
        }
        Self {
            names_end: bytes.len(),
            bytes,
            base,
            newest: base,
            len: 0,
            added: 0,
            listpack_size,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn newest(&self) -> Id {
        self.newest
    }

    pub fn heap_size(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity()
    }

    /// Starts loading the shared names, and the place of the next entry.
    pub fn prefetch_bytes(&self) {
        let bytes = self.bytes.as_ptr_range();
        [bytes.start, bytes.end, bytes.end.wrapping_add(CACHE_LINE)]
            .into_iter()
            .for_each(prefetch);
    }

    pub fn has_room(&self, payload: usize, limits: NodeLimits) -> bool {
        let max_bytes = if limits.bytes == 0 {
            MAX_PAYLOAD
        } else {
            limits.bytes.min(MAX_PAYLOAD)
        };
        self.listpack_size + payload < max_bytes
            && (limits.entries == 0 || self.added < limits.entries)
    }

    /// Gives back the spare capacity, and returns the size that remains.
    pub fn close(&mut self) -> usize {
        self.bytes.shrink_to_fit();
        self.bytes.len()
    }

    /// Adds an entry of `count` fields, whose names and values have `payload` bytes in all.
    pub fn push<'a>(
        &mut self,
        id: Id,
        fields: impl Pairs<'a, Value<'a>>,
        count: usize,
        payload: usize,
    ) {
        let mut names = &self.bytes[..self.names_end];
        let own_names = take_varint(&mut names) != count as u64
            || fields
                .clone()
                .any(|(name, _)| !same(take_name(&mut names), name));

        // The size comes first but is known last, so it is padded to the width of a bound.
        let size_bound = payload + (3 + 2 * count) * MAX_VARINT;
        let size_width = varint_width((size_bound as u64) << 1);
        let bytes = &mut self.bytes;
        let start = bytes.len();
        (0..size_width).for_each(|_| bytes.push(0));

        let ms_offset = id.ms - self.base.ms;
        let seq_offset = id.seq.wrapping_sub(self.base.seq);
        put_varint(bytes, ms_offset);
        put_varint(bytes, if ms_offset == 0 { seq_offset } else { id.seq });
        let mut listpack_size = listpack_int(ms_offset as i64) + listpack_int(seq_offset as i64);
        let mut listpack_items = 3 + count;
        if own_names {
            put_varint(bytes, count as u64);
            listpack_size += listpack_int(count as i64);
            listpack_items += 1 + count;
        }
        for (name, value) in fields {
            if own_names {
                listpack_size += put_name(bytes, name);
            }
            listpack_size += put_value(bytes, value);
        }

        let end = bytes.len();
        let head = (end - start - size_width) << 1 | usize::from(own_names);
        fill_varint(&mut bytes[start..start + size_width], head as u64);
        put_varint(bytes, (end - start) as u64);
        if end - start >= 0x80 {
            bytes[end..].reverse();
        }

        self.listpack_size += listpack_size + listpack_int(0) + listpack_int(listpack_items as i64);
        self.newest = id;
        self.len += 1;
        self.added += 1;
    }

    pub fn entries(&self) -> Entries<'_> {
        let (names, rest) = self.bytes.split_at(self.names_end);
        Entries {
            names,
            base: self.base,
            rest,
        }
    }

    /// The entries before `id`, and those from it on.
    #[inline]
    pub fn split_at(&self, id: Id) -> (Entries<'_>, Entries<'_>) {
        let all = self.entries();
        let (base, newest) = (u128::from(self.base), u128::from(self.newest));
        let mut scan = all.clone();
        let mut at;
        // Readers mostly follow the writer closely, so search from the nearer end.
        if u128::from(id) > base.midpoint(newest) {
            at = all.rest.len();
            while scan.next_back().is_some_and(|entry| entry.id >= id) {
                at = scan.rest.len();
            }
        } else {
            at = 0;
            while scan.next().is_some_and(|entry| entry.id < id) {
                at = all.rest.len() - scan.rest.len();
            }
        }
        let (before, from) = all.rest.split_at(at);
        (
            Entries {
                rest: before,
                ..all
            },
            Entries { rest: from, ..all },
        )
    }

    pub fn remove(&mut self, id: Id) -> bool {
        let (_, mut from) = self.split_at(id);
        let start = self.bytes.len() - from.rest.len();
        let found = from.next().is_some_and(|entry| entry.id == id);
        if found {
            self.cut(start, self.bytes.len() - from.rest.len(), 1);
        }
        found
    }

    /// Shows `judge` each entry from the first, and removes those it says to.
    pub fn sweep(&mut self, mut judge: impl FnMut(Id) -> Verdict) {
        let (mut kept_end, mut at, mut removed) = (self.names_end, self.names_end, 0);
        loop {
            let mut rest = Entries {
                rest: &self.bytes[at..],
                ..self.entries()
            };
            let Some(entry) = rest.next() else { break };
            let end = self.bytes.len() - rest.rest.len();
            match judge(entry.id) {
                Verdict::Stop => break,
                Verdict::Remove => removed += 1,
                Verdict::Keep => {
                    self.bytes.copy_within(at..end, kept_end);
                    kept_end += end - at;
                }
            }
            at = end;
        }
        self.cut(kept_end, at, removed);
    }

    fn cut(&mut self, start: usize, end: usize, entries: usize) {
        self.bytes.drain(start..end);
        self.len -= entries;
        if self.bytes.len() < self.bytes.capacity() / 4 {
            self.bytes.shrink_to(self.bytes.len() * 2);
        }
    }
}

pub(super) enum Verdict {
    Keep,
    Remove,
    Stop,
}
