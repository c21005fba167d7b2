//! Starts the cache misses of a lookup early.
//!
//! A lookup in a large keyspace misses twice, on the slot and on the entry, and a collection adds
//! more. Each stage starts one such load, by following a pointer that the stage before has loaded.

use arrayvec::ArrayVec;

use super::Db;
use crate::commands::Args;
use crate::shard::{Entry, Key, Shard};
use crate::types::table::{Item, SlotLines};

/// How many keys of one command are prefetched together. The engine sees to the first run.
pub const KEY_RUN: usize = 32;

/// A lookup that is about to happen.
#[derive(Clone, Copy)]
pub struct Probe {
    pub hash: u64,
    pub database: u16,
}

impl Db<'_> {
    /// Visits the operands of a command that may name many keys, each with its key.
    #[inline(always)]
    pub fn for_each_key<'k, T>(
        &mut self,
        mut operands: impl Iterator<Item = (Key<'k>, T)> + Clone,
        mut visit: impl FnMut(&mut Self, Key<'k>, T),
    ) {
        let mut visited = 0;
        while let Some((key, operand)) = operands.next() {
            visit(self, key, operand);
            visited += 1;
            if visited % KEY_RUN == 0 {
                self.prefetch_run(&mut operands.clone().map(|(key, _)| key.hash()));
            }
        }
    }

    /// Counts the keys for which `test` holds.
    #[inline(always)]
    pub fn count_keys(
        &mut self,
        keys: Args,
        mut test: impl FnMut(&mut Self, Key) -> bool,
    ) -> usize {
        let mut count = 0;
        self.for_each_key(keys.keys().map(|key| (key, ())), |db, key, ()| {
            count += usize::from(test(db, key));
        });
        count
    }

    #[inline(never)]
    fn prefetch_run(&self, hashes: &mut dyn Iterator<Item = u64>) {
        let database = self.caller.database;
        let probes = hashes.take(KEY_RUN).map(|hash| Probe { hash, database });
        let probes: ArrayVec<_, KEY_RUN> = probes.collect();
        let slots = probes
            .iter()
            .filter_map(|&probe| self.slot_lines(probe, true));
        let slots: ArrayVec<_, KEY_RUN> = slots.collect();
        slots.into_iter().for_each(SlotLines::prefetch);
        let entries = probes.iter().filter_map(|&probe| self.guess(probe));
        let entries: ArrayVec<_, KEY_RUN> = entries.collect();
        entries.into_iter().for_each(Entry::prefetch);
    }

    #[inline(always)]
    pub fn slot_lines(&self, probe: Probe, to_write: bool) -> Option<SlotLines> {
        let database = &self.shard_of(probe).databases[usize::from(probe.database)];
        database.keys.table().slot_lines(probe.hash, to_write)
    }

    pub fn prefetch_collection(&self, probe: Probe) {
        self.guess(probe)
            .and_then(Entry::as_collection)
            .inspect(|value| value.prefetch_head());
    }

    /// See [`crate::types::Collection::prefetch_element`].
    pub fn prefetch_element(&self, probe: Probe, element: &[u8], stage: u8) {
        let value = self.guess(probe).and_then(Entry::as_collection);
        value.inspect(|value| value.prefetch_lookup(element, stage));
    }

    #[inline(always)]
    pub fn guess(&self, probe: Probe) -> Option<&Entry> {
        self.shard_of(probe).guess(probe.database, probe.hash)
    }

    #[inline(always)]
    fn shard_of(&self, probe: Probe) -> &Shard {
        self.shards[self.locate(Key::with_hash(&[], probe.hash))]
    }
}
