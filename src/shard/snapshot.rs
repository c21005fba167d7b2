//! Saves a shard as it was at one instant, while the shard keeps taking writes.
//!
//! Every entry has one bit, its epoch, which between snapshots equals its table's. A snapshot starts
//! by flipping the table's, which makes every entry unsaved at once. A cursor then saves a slice at
//! a time, and a write that reaches an unsaved entry saves it first. Unlike a fork, this copies no
//! page table and duplicates no page.
//!
//! ```text
//! [saved][saved][     ][     ][saved][     ]
//!                ^ cursor      ^ a write got here first
//! ```
//!
//! Invariants:
//! - Each key alive at the start is saved exactly once, with the value it had then.
//! - No key created after the start is saved.
//! - A walk always runs to its end, even if nobody wants the result, so that the epochs agree again.
//!
//! What saving means is the [`Saver`]'s business.

use smallvec::SmallVec;

use super::{Database, Entry, Keys, Shard};
use crate::types::table::{Item, Place};

/// A slice does about this much work, in bytes saved, which takes a few hundred microseconds.
const SLICE: usize = 256 << 10;
/// Visiting an entry costs about as much as saving this many bytes.
const VISIT: usize = 32;
/// And removing one, this many.
const REMOVAL: usize = 128;
/// The most entries visited before the work done is looked at again.
const STRIDE: usize = 128;

/// Takes the entries of one table, and is dropped once it has had them all.
pub trait Saver: Send + Sync {
    /// Returns the work that it took, in bytes.
    fn save(&mut self, entry: &Entry) -> usize;
}

/// It belongs to the table, so it follows the keys through `SWAPDB` and `FLUSHALL`.
pub(super) struct Walk {
    saver: Box<dyn Saver>,
    cursor: u64,
    /// What an entry has lately cost.
    entry_cost: usize,
}

impl Keys {
    /// Starts a snapshot. The last one must have ended.
    pub fn begin_snapshot(&mut self, saver: Box<dyn Saver>) {
        assert!(self.walk.is_none(), "one snapshot at a time");
        self.epoch = !self.epoch;
        self.walk = Some(Box::new(Walk {
            saver,
            cursor: 0,
            entry_cost: SLICE,
        }));
    }

    /// Saves an entry that is about to change, if a snapshot still needs it.
    #[inline]
    pub(super) fn preserve(&mut self, place: Place) {
        if let Some(walk) = &mut self.walk {
            walk.visit(self.table.at(place), self.epoch);
        }
    }

    /// Moves the cursor on, tells of each entry that it passes, and returns the work that it took.
    #[inline]
    fn save_some(&mut self, mut passed: impl FnMut(&Entry)) -> usize {
        let Some(walk) = &mut self.walk else { return 0 };
        let count = (SLICE / 8 / walk.entry_cost).min(STRIDE);
        // Gathered first, the entries are asked for back to back, so their page walks overlap.
        let mut stride = SmallVec::<[&Entry; 2 * STRIDE]>::new();
        walk.cursor = self.table.scan(walk.cursor, count, |it| stride.push(it));
        let mut work = VISIT;
        for entry in &stride {
            work += VISIT + walk.visit(entry, self.epoch);
            passed(entry);
        }
        walk.entry_cost = work / stride.len().max(1);
        if walk.cursor == 0 {
            self.walk = None;
        }
        work
    }

    /// Likewise for keys that were flushed, each of which is freed once it has been saved.
    fn drain_some(&mut self) -> usize {
        let mut hashes = Vec::new();
        let work = self.save_some(|entry| hashes.push(entry.hash()));
        for &hash in &hashes {
            let place = self.table.find(hash, |entry| entry.hash() == hash);
            self.remove(place.expect("it was just passed")).discard();
        }
        work + hashes.len() * REMOVAL
    }
}

impl Walk {
    fn visit(&mut self, entry: &Entry, epoch: bool) -> usize {
        if entry.epoch() == epoch {
            return 0;
        }
        entry.set_epoch(epoch);
        self.saver.save(entry)
    }
}

impl Shard {
    /// Saves one slice of the snapshot, and says whether there is more.
    pub fn save_slice(&mut self) -> bool {
        let mut work = 0;
        // Those that are out of use go first, as their memory is waiting to be freed.
        for keys in &mut self.retained {
            while keys.walk.is_some() && work < SLICE {
                work += keys.drain_some();
            }
        }
        self.retained.retain(|keys| keys.walk.is_some());
        for Database { keys, .. } in &mut self.databases {
            while keys.walk.is_some() && work < SLICE {
                work += keys.save_some(|_| ());
            }
        }
        work >= SLICE
    }

    /// Whether flushed keys still take memory, because a snapshot has yet to save them.
    pub fn retains_keys(&self) -> bool {
        !self.retained.is_empty()
    }

    /// Gets rid of keys that were taken out of a database, once no snapshot needs them.
    pub fn dispose_of(&mut self, keys: Keys) {
        match keys.walk {
            Some(_) => self.retained.push(keys),
            None => keys.discard(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::mpsc;

    use super::*;
    use crate::shard::Key;

    type Pair = (Vec<u8>, Vec<u8>);

    fn pair(entry: &Entry) -> Pair {
        (entry.key().into(), entry.as_string().unwrap().to_vec())
    }

    impl Saver for mpsc::Sender<Pair> {
        fn save(&mut self, entry: &Entry) -> usize {
            self.send(pair(entry)).unwrap();
            2000
        }
    }

    fn change(shard: &mut Shard, rng: &mut fastrand::Rng, deletes: bool) {
        let name = rng.u32(..4000).to_string();
        let (key, value) = (
            Key::new(name.as_bytes()),
            vec![rng.u8(..); rng.usize(1..40)],
        );
        let keys = &mut shard.databases[0].keys;
        match (keys.find(key), rng.u8(..4)) {
            (None, _) if deletes => {}
            (None, _) => _ = keys.insert(key.hash(), Entry::string(key.bytes(), &value, None)),
            (Some(place), _) if deletes => _ = keys.remove(place),
            (Some(place), 0) => keys.value_mut(place).string_mut(50).unwrap()[0] ^= 1,
            (Some(place), 1) => keys.edit(place, |entry| entry.set_deadline(Some(1))),
            (Some(place), _) => keys.edit(place, |entry| entry.set_string(&value, None)),
        }
    }

    #[test]
    fn flushed_keys_are_freed_as_they_are_saved() {
        let (mut shard, mut rng) = (Shard::new(1), fastrand::Rng::with_seed(1));
        (0..3000).for_each(|_| change(&mut shard, &mut rng, false));
        let (mut keys, (saver, saved)) = (
            std::mem::take(&mut shard.databases[0].keys),
            mpsc::channel(),
        );
        let mut unsaved = keys.table().len();
        keys.begin_snapshot(Box::new(saver));
        shard.dispose_of(keys);
        while unsaved > 0 {
            assert_eq!(shard.retained[0].table().len(), unsaved);
            shard.save_slice();
            unsaved -= saved.try_iter().count();
        }
        assert!(!shard.retains_keys());
    }

    #[test]
    fn holds_each_key_once_as_it_was_at_the_start() {
        let (mut shard, mut rng) = (Shard::new(1), fastrand::Rng::with_seed(1));
        for round in 0..12 {
            (0..3000).for_each(|_| change(&mut shard, &mut rng, false));
            let keys = &mut shard.databases[0].keys;
            let expected: BTreeMap<_, _> = keys.table().iter().map(pair).collect();
            let (saver, saved) = mpsc::channel();
            keys.begin_snapshot(Box::new(saver));
            while shard.save_slice() {
                (0..900).for_each(|_| change(&mut shard, &mut rng, round % 3 == 1));
                if round % 3 == 2 {
                    let flushed = std::mem::take(&mut shard.databases[0].keys);
                    shard.dispose_of(flushed);
                }
            }
            let mut saved: Vec<Pair> = saved.iter().collect();
            saved.sort();
            assert!(saved == Vec::from_iter(expected), "round {round}");
        }
    }
}
