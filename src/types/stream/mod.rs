//! A stream: an append-only log of entries, and the consumer groups that read it.
//!
//! ```text
//! Stream ─┬─ Log ─────── nodes by first ID ── packed entries
//!         ├─ groups ──── Group ── consumers, and pending entries by ID and by age
//!         └─ Producers ─ the recent messages of idempotent writers
//! ```
//!
//! Every index is a [`Tree`](tree::Tree) whose clones share their chunks. Cloning a stream of any
//! size therefore copies a few roots, and a write afterwards copies one node and the path to it.
//!
//! To rebuild a saved stream: [`append`](Stream::append) its entries, then
//! [`set_counters`](Stream::set_counters). Build each [`Group`] with `add_consumer` and
//! `restore_delivery`, and hand it to [`add_group`](Stream::add_group). Last, in
//! [`producers_mut`](Stream::producers_mut), set the window, `record` the messages and set the two
//! totals. Each step refuses what would break an invariant.

mod coding;
mod entry;
mod group;
mod id;
mod log;
mod node;
mod producers;
#[cfg(test)]
mod tests;
mod tree;

pub use coding::Value;
pub use entry::{Entries, Entry};
pub use group::{Consumer, Delivery, Group};
pub use id::{Id, IdText};
pub use log::{Counters, Log, Threshold};
pub use node::NodeLimits;
pub use producers::{Producers, Window, content_name};
use tree::Tree;
use triomphe::Arc;

use super::Collection;
use crate::util::memory::prefetch;

const CACHE_LINE: usize = 64;

/// The name of a group, consumer, producer or message.
type Name = Arc<[u8]>;

/// The fields of a new entry: each one's name and value.
pub trait Pairs<'a, V = &'a [u8]>: Iterator<Item = (&'a [u8], V)> + Clone {}

impl<'a, V, I: Iterator<Item = (&'a [u8], V)> + Clone> Pairs<'a, V> for I {}

/// Why a change was not made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// IDs would no longer rise.
    IdTooSmall,
    /// The entry has more than a gibibyte of names and values.
    TooLarge,
    /// The entry is pending already.
    Duplicate,
    NoSuchConsumer,
}

/// What removing an entry does about the groups that still need it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// It stays in their pending lists (`KEEPREF`).
    #[default]
    Keep,
    /// It leaves their pending lists too (`DELREF`).
    Delete,
    /// It is not removed until every group has read and acknowledged it (`ACKED`).
    Respect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Deleted,
    /// There was no such entry, but it was taken out of pending lists.
    Unlisted,
    Missing,
    StillNeeded,
}

#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub threshold: Threshold,
    pub references: References,
    /// If given, the trim is approximate: it removes at most this many entries, and splits no
    /// node unless it has to look at references.
    pub budget: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Trimmed {
    pub count: usize,
    /// The last entry removed by a trim that respects references.
    pub last: Option<Id>,
}

#[derive(Clone, Default)]
pub struct Stream(Box<Parts>);

#[derive(Clone, Default)]
struct Parts {
    log: Log,
    groups: Groups,
    producers: Producers,
}

#[derive(Clone, Default)]
struct Groups(Tree<Name, Arc<Group>>);

impl Stream {
    pub fn new(window: Window) -> Self {
        let mut stream = Self::default();
        stream.0.producers.set_window(window);
        stream
    }

    pub fn log(&self) -> &Log {
        &self.0.log
    }

    pub fn append<'a, V: Into<Value<'a>>>(
        &mut self,
        id: Id,
        fields: impl Pairs<'a, V>,
        limits: NodeLimits,
    ) -> Result<(), Refusal> {
        let fields = fields.map(|(name, value)| (name, value.into()));
        self.0.log.append(id, fields, limits)
    }

    /// Refuses a last ID below that of the last entry.
    pub fn set_counters(&mut self, counters: Counters) -> Result<(), Refusal> {
        self.0.log.set_counters(counters)
    }

    pub fn delete(&mut self, id: Id, references: References) -> Deletion {
        let Parts { log, groups, .. } = &mut *self.0;
        if references == References::Respect && groups.need(id) {
            return Deletion::StillNeeded;
        }
        let unlisted = references == References::Delete && groups.unlist(id);
        match (log.delete(id), unlisted) {
            (true, _) => Deletion::Deleted,
            (false, true) => Deletion::Unlisted,
            (false, false) => Deletion::Missing,
        }
    }

    pub fn trim(&mut self, trim: Trim) -> Trimmed {
        let Parts { log, groups, .. } = &mut *self.0;
        let (threshold, budget) = (trim.threshold, trim.budget.unwrap_or(usize::MAX));
        let mut last = None;
        let count = match trim.references {
            References::Keep if trim.budget.is_some() => log.trim_nodes(threshold, budget),
            References::Keep => {
                log.trim_nodes(threshold, budget) + log.trim_entries(threshold, budget, |_| true)
            }
            References::Delete => log.trim_entries(threshold, budget, |id| {
                groups.unlist(id);
                true
            }),
            References::Respect => log.trim_entries(threshold, budget, |id| {
                let is_free = !groups.need(id);
                last = if is_free { Some(id) } else { last };
                is_free
            }),
        };
        Trimmed { count, last }
    }

    pub fn group_count(&self) -> usize {
        self.0.groups.0.len()
    }

    /// In order of name.
    pub fn groups(&self) -> impl Iterator<Item = (&[u8], &Group)> {
        self.0
            .groups
            .0
            .iter()
            .map(|(name, group)| (&**name, &**group))
    }

    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.0.groups.0.get(name).map(|group| &**group)
    }

    /// A group to change, together with the entries that it reads.
    pub fn group_mut(&mut self, name: &[u8]) -> Option<(&mut Group, &Log)> {
        let Parts { log, groups, .. } = &mut *self.0;
        Some((Arc::make_mut(groups.0.get_mut(name)?), log))
    }

    /// Returns false, and changes nothing, if the name is taken.
    pub fn add_group(&mut self, name: &[u8], group: Group) -> bool {
        self.group(name).is_none()
            && self
                .0
                .groups
                .0
                .insert(name.into(), Arc::new(group))
                .is_none()
    }

    pub fn remove_group(&mut self, name: &[u8]) -> bool {
        self.0.groups.0.remove(name).is_some()
    }

    pub fn producers(&self) -> &Producers {
        &self.0.producers
    }

    pub fn producers_mut(&mut self) -> &mut Producers {
        &mut self.0.producers
    }
}

impl Collection for Stream {
    const VANISHES_WHEN_EMPTY: bool = false;

    fn len(&self) -> usize {
        self.0.log.len()
    }

    fn encoding(&self) -> &'static str {
        "stream"
    }

    fn prefetch(&self) {
        prefetch_whole::<Parts>(&self.0);
    }

    /// Whatever the element, a write to a stream goes to its ends.
    fn prefetch_element(&self, _: &[u8], stage: u8) {
        self.0.log.prefetch_ends(stage);
    }

    fn heap_size(&self, samples: usize) -> usize {
        let Parts {
            log,
            groups,
            producers,
        } = &*self.0;
        let groups = groups
            .0
            .heap_size(samples, |name, group| name.len() + group.heap_size(samples));
        size_of::<Parts>() + log.heap_size(samples) + groups + producers.heap_size(samples)
    }
}

fn prefetch_whole<T>(value: &T) {
    for offset in (0..size_of::<T>())
        .step_by(CACHE_LINE)
        .chain([size_of::<T>() - 1])
    {
        prefetch(std::ptr::from_ref(value).wrapping_byte_add(offset));
    }
}

impl Groups {
    /// Whether some group has yet to read or acknowledge `id`.
    fn need(&self, id: Id) -> bool {
        self.0
            .iter()
            .any(|(_, group)| group.last_delivered < id || group.delivery(id).is_some())
    }

    /// Takes `id` out of every pending list, and returns whether it was in any.
    fn unlist(&mut self, id: Id) -> bool {
        let holders = self
            .0
            .iter()
            .filter(|(_, group)| group.delivery(id).is_some());
        let names: smallvec::SmallVec<[Name; 8]> = holders.map(|(name, _)| name.clone()).collect();
        for name in &names {
            if let Some(group) = self.0.get_mut(name) {
                Arc::make_mut(group).acknowledge(id);
            }
        }
        !names.is_empty()
    }
}
