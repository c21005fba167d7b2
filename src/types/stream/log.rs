//! The entries of a stream, and the counters from which a group's progress is worked out.
//!
//! Invariants:
//! - IDs rise from entry to entry, and none is above `last_id`.
//! - A node is filed under the first ID it was given, and is dropped when it becomes empty.

use triomphe::Arc;

use super::node::{MAX_PAYLOAD, Node, Verdict};
use super::tree::Tree;
use super::{Entries, Entry, Id, NodeLimits, Pairs, Refusal, Value, prefetch_whole};
use crate::util::memory::{prefetch, size_class};

/// A new node gets at once the room that its predecessor filled, up to this.
const MAX_RESERVE: usize = 4096;

/// What a stream remembers of entries that may be gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// New entries must come after this.
    pub last_id: Id,
    /// The highest ID deleted by name; trimming does not count.
    pub max_deleted_id: Id,
    pub entries_added: u64,
}

/// How far to trim.
#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    MaxLen(usize),
    MinId(Id),
}

#[derive(Clone, Default)]
pub struct Log {
    nodes: Tree<Id, Arc<Node>>,
    len: usize,
    counters: Counters,
}

impl Log {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn counters(&self) -> Counters {
        self.counters
    }

    pub fn first(&self) -> Option<Entry<'_>> {
        self.nodes.first()?.1.entries().next()
    }

    pub fn last(&self) -> Option<Entry<'_>> {
        self.nodes.last()?.1.entries().next_back()
    }

    /// The first entry's ID, or `0-0` if there is none.
    pub fn first_id(&self) -> Id {
        self.first().map_or(Id::MIN, |entry| entry.id)
    }

    pub fn get(&self, id: Id) -> Option<Entry<'_>> {
        self.finder()(id)
    }

    /// Like [`Self::get`], but quicker when an ID comes soon after the one before.
    pub fn finder<'a>(&'a self) -> impl FnMut(Id) -> Option<Entry<'a>> {
        // The last entry found, what follows it in its node, and the highest ID that the node has had.
        let mut last: Option<(Id, Entries, Id)> = None;
        move |id| {
            let search = |mut rest: Entries<'a>, newest| {
                Some((rest.find(|entry| entry.id >= id)?, rest, newest))
            };
            // After `XSETID` has lowered the last ID, a later node may have lower IDs than that.
            let (entry, rest, newest) = (last.take())
                .filter(|&(found, _, newest)| found < id && id <= newest)
                .and_then(|(_, rest, newest)| search(rest, newest))
                .or_else(|| {
                    let (_, node) = self.nodes.iter_back_from(id).next()?;
                    search(node.split_at(id).1, node.newest())
                })?;
            last = Some((entry.id, rest, newest));
            (entry.id == id).then_some(entry)
        }
    }

    /// The entries from `start` to `end`, both included.
    pub fn range(&self, start: Id, end: Id) -> impl Iterator<Item = Entry<'_>> {
        let first_node = self
            .nodes
            .iter_back_from(start)
            .next()
            .map_or(start, |(base, _)| *base);
        let entries = self
            .nodes
            .iter_from(first_node)
            .flat_map(move |(_, node)| node.split_at(start).1);
        entries.take_while(move |entry| entry.id <= end)
    }

    /// The entries from `end` down to `start`, both included.
    pub fn range_back(&self, start: Id, end: Id) -> impl Iterator<Item = Entry<'_>> {
        let entries = self.nodes.iter_back_from(end).flat_map(move |(_, node)| {
            end.successor()
                .map_or(node.entries(), |past| node.split_at(past).0)
                .rev()
        });
        entries.take_while(move |entry| entry.id >= start)
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The entries, node by node. No node is empty, and each fits one of Redis's listpacks.
    pub fn nodes(&self) -> impl Iterator<Item = Entries<'_>> {
        self.nodes.iter().map(|(_, node)| node.entries())
    }

    /// How many entries had ever been added when `id` was the newest, if that can be known.
    pub fn entries_up_to(&self, id: Id) -> Option<u64> {
        let Counters {
            last_id,
            max_deleted_id,
            entries_added,
        } = self.counters;
        if entries_added == 0 || self.is_empty() && id <= last_id {
            return Some(entries_added);
        }
        if id > last_id || id != Id::MIN && id < max_deleted_id {
            return None;
        }
        if id == last_id {
            return Some(entries_added);
        }
        // Without gaps, all that is missing came before the first entry.
        let first_id = self.first_id();
        let missing = entries_added.saturating_sub(self.len as u64);
        (max_deleted_id < first_id && id <= first_id).then(|| missing + u64::from(id == first_id))
    }

    /// Whether an entry at or after `id` has been deleted.
    pub(super) fn has_gap_from(&self, id: Id) -> bool {
        let deleted = self.counters.max_deleted_id;
        !self.is_empty() && deleted != Id::MIN && deleted >= id
    }

    pub(super) fn heap_size(&self, samples: usize) -> usize {
        self.nodes.heap_size(samples, |_, node| node.heap_size())
    }

    /// Starts loading what an append and a trim touch: the nodes at the ends, then their bytes.
    pub(super) fn prefetch_ends(&self, stage: u8) {
        let Some(((_, head), (_, tail))) = self.nodes.first().zip(self.nodes.last()) else {
            return;
        };
        if stage == 0 {
            prefetch(tail.heap_ptr());
            prefetch_whole::<Node>(tail);
            prefetch_whole::<Node>(head);
        } else {
            tail.prefetch_bytes();
        }
    }

    pub(super) fn set_counters(&mut self, counters: Counters) -> Result<(), Refusal> {
        if self.last().is_some_and(|entry| entry.id > counters.last_id) {
            return Err(Refusal::IdTooSmall);
        }
        self.counters = counters;
        Ok(())
    }

    pub(super) fn append<'a>(
        &mut self,
        id: Id,
        fields: impl Pairs<'a, Value<'a>>,
        limits: NodeLimits,
    ) -> Result<(), Refusal> {
        if id <= self.counters.last_id {
            return Err(Refusal::IdTooSmall);
        }
        let (count, payload) = fields
            .clone()
            .fold((0, 0), |(count, payload), (name, value)| {
                (count + 1, payload + name.len() + value.len_bound())
            });
        if payload > MAX_PAYLOAD {
            return Err(Refusal::TooLarge);
        }
        match self.nodes.last_mut().map(Arc::make_mut) {
            Some(tail) if tail.has_room(payload, limits) => tail.push(id, fields, count, payload),
            full => {
                let reserve = full.map_or(0, |full| size_class(full.close().min(MAX_RESERVE)));
                let mut node = Node::new(id, fields.clone(), reserve);
                node.push(id, fields, count, payload);
                self.nodes.insert(id, Arc::new(node));
            }
        }
        self.len += 1;
        self.counters.last_id = id;
        self.counters.entries_added = self.counters.entries_added.saturating_add(1);
        Ok(())
    }

    pub(super) fn delete(&mut self, id: Id) -> bool {
        let Some(&(base, _)) = self.nodes.iter_back_from(id).next() else {
            return false;
        };
        let deleted = self.shrink_node(base, |node| _ = node.remove(id)) > 0;
        if deleted {
            self.counters.max_deleted_id = self.counters.max_deleted_id.max(id);
        }
        deleted
    }

    /// Drops whole nodes that lie beyond `threshold`, up to `budget` entries. Returns how many.
    pub(super) fn trim_nodes(&mut self, threshold: Threshold, budget: usize) -> usize {
        let mut removed = 0;
        while let Some(&(base, ref node)) = self.nodes.first()
            && removed + node.len() <= budget
            && self.is_wholly_beyond(node, threshold)
        {
            removed += node.len();
            self.len -= node.len();
            self.nodes.remove(&base);
        }
        removed
    }

    /// Removes each entry beyond `threshold` that `release` agrees to, and returns how many.
    /// Stops after the node in which the threshold falls, or before one that exceeds `budget`.
    pub(super) fn trim_entries(
        &mut self,
        threshold: Threshold,
        budget: usize,
        mut release: impl FnMut(Id) -> bool,
    ) -> usize {
        let (mut removed, mut next) = (0, Some(Id::MIN));
        while let Some(&(base, ref node)) = next.and_then(|id| self.nodes.iter_from(id).next())
            && removed + node.len() <= budget
            && threshold.is_passed(self.len, base)
        {
            next = base
                .successor()
                .filter(|_| self.is_wholly_beyond(node, threshold));
            let mut len = self.len;
            removed += self.shrink_node(base, |node| {
                node.sweep(|id| {
                    if !threshold.is_passed(len, id) {
                        Verdict::Stop
                    } else if release(id) {
                        len -= 1;
                        Verdict::Remove
                    } else {
                        Verdict::Keep
                    }
                });
            });
        }
        removed
    }

    fn is_wholly_beyond(&self, node: &Node, threshold: Threshold) -> bool {
        threshold.is_passed(self.len - node.len() + 1, node.newest())
    }

    /// Returns how many entries `shrink` took out of the node.
    fn shrink_node(&mut self, base: Id, shrink: impl FnOnce(&mut Node)) -> usize {
        let Some(node) = self.nodes.get_mut(&base).map(Arc::make_mut) else {
            return 0;
        };
        let before = node.len();
        shrink(node);
        let removed = before - node.len();
        if removed == before {
            self.nodes.remove(&base);
        }
        self.len -= removed;
        removed
    }
}

impl Threshold {
    /// Whether the entry `id` should go from a stream of `len` entries.
    fn is_passed(self, len: usize, id: Id) -> bool {
        match self {
            Self::MaxLen(max) => len > max,
            Self::MinId(min) => id < min,
        }
    }
}
