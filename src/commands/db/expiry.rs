//! Removing what has expired: when a command meets it, and in slices of upkeep.
//!
//! Either way it happens inside a step, so the deletion has a place in the order and the journal.
//! There is no index of deadlines. Each segment of the table knows only its earliest, which costs
//! no memory a key and lets upkeep pass over every segment that has nothing due.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::Db;
use super::read::typed;
use crate::commands::{ArgsBuffer, Conditions, Event, Flag, Result};
use crate::config::KeyspaceEvents;
use crate::shard::{Entry, Key, OwnedKey};
use crate::types::table::{Item, Place};
use crate::types::{Collection, Hash};
use crate::util::time::Millis;

pub(super) const EXPIRED: Event = Event::new(KeyspaceEvents::EXPIRED, "expired");

/// A slice of upkeep looks at about this many keys, which takes some hundred microseconds.
const SLICE: usize = 16_000;
/// Removing something costs about as much as looking at this many.
const REMOVAL_COST: usize = 10;
/// Reaping a large hash looks at one segment of its table, which has about this many fields.
const FIELDS_PER_REAP: usize = 600;
/// Slices follow each other without a pause while at least one key in this many has expired.
const WORTHWHILE: usize = 32;

impl Db<'_> {
    /// Whether what has expired must be hidden, and not removed. A write removes it regardless, so
    /// that the journal has the deletion ahead of the command that relied on it.
    #[cold]
    pub(super) fn keeps_expired(&self) -> bool {
        let is_write = (self.frame.command).is_some_and(|command| command.flags.has(Flag::Write));
        !is_write && (self.host.current_conditions()).intersects(Conditions::KEEPS_EXPIRED)
    }

    /// A copy of a hash from which `remove` has taken the overdue fields that must not be seen.
    #[cold]
    pub(super) fn hiding_fields(
        &mut self,
        shard: usize,
        place: Place,
        remove: impl FnOnce(&mut Hash, Millis),
    ) -> Result<Option<&Hash>> {
        let mut hash = typed::<Hash>(self.at(shard, place))?.clone();
        remove(&mut hash, self.now);
        Ok(Some(&**self.hash_view.insert(Box::new(hash))).filter(|hash| !hash.is_empty()))
    }

    /// Removes an overdue key, or a slice of its overdue fields. Returns its place if it stays.
    #[cold]
    pub(super) fn expire(&mut self, shard: usize, key: Key, place: Place) -> Option<Place> {
        let now = self.now;
        if self.at(shard, place).is_expired(now) {
            self.record(|record| _ = record.arg("DEL").arg(key));
            self.stats.expired_keys.add(1);
            self.drop_expired(shard, key, place, EXPIRED);
            return None;
        }
        self.expire_fields(shard, key, place, |hash, removed| {
            hash.reap(now, &mut |name| removed.push(name))
        })
    }

    /// Removes those of the named fields that are overdue. Returns the key's place if it stays.
    #[inline]
    pub(super) fn expire_named<'n>(
        &mut self,
        shard: usize,
        key: Key,
        place: Place,
        names: impl IntoIterator<Item = &'n [u8]>,
    ) -> Option<Place> {
        let now = self.horizon;
        if self.at(shard, place).due() >= now {
            return Some(place);
        }
        self.expire_fields(shard, key, place, |hash, removed| {
            for name in names {
                if hash.get(name).is_some_and(|field| !field.is_alive(now)) {
                    hash.remove(name);
                    removed.push(name);
                }
            }
        })
    }

    fn drop_expired(&mut self, shard: usize, key: Key, place: Place, event: Event) {
        self.database_mut(shard).keys.remove(place).discard();
        self.notify(event, key);
        self.touch(shard, key);
    }

    /// Has `remove` take out some overdue fields and list them. Returns the key's place if it stays.
    #[cold]
    fn expire_fields(
        &mut self,
        shard: usize,
        key: Key,
        place: Place,
        remove: impl FnOnce(&mut Hash, &mut ArgsBuffer),
    ) -> Option<Place> {
        let mut fields = ArgsBuffer::default();
        let is_spent = self.database_mut(shard).keys.edit(place, |entry| {
            entry.get_mut().is_some_and(|hash: &mut Hash| {
                remove(hash, &mut fields);
                hash.is_empty()
            })
        });
        let fields = fields.args();
        if !fields.is_empty() {
            self.record(|record| _ = record.arg("HDEL").arg(key).args(fields));
            self.stats.expired_fields.add(fields.len());
            self.notify_fields(Event::hash("hexpired"), key, || fields);
            self.touch(shard, key);
        }
        if is_spent {
            self.drop_expired(shard, key, place, Event::DEL);
        }
        (!is_spent).then_some(place)
    }

    /// The timer's chore, for the one shard that the step holds.
    pub fn upkeep(&mut self) {
        for database in &mut self.shards[0].databases {
            database.watchers.sweep_slice();
            database.waiters.sweep_slice();
            database.deletion_waiters.sweep_slice();
            database.clock_waiters.sweep_slice();
        }
        self.forget_local_keys();
        self.wake_clock_waiters();
        self.review_tracked();
        self.keep_records_of_use();
        self.keep_memory_resident();
        if !self.shards[0].upkeep_continues {
            self.continue_upkeep();
        }
    }

    fn continue_upkeep(&mut self) {
        let is_loading = self.host.conditions().contains(Conditions::LOADING);
        let may_expire = self.host.expires_actively.load(Relaxed);
        let began = Instant::now();
        let has_more = !is_loading
            && may_expire
            && match self.keeps_expired() {
                true => self.expire_local_slice(),
                false => self.expire_slice(),
            };
        self.host.note_latency("expire-cycle", began.elapsed());
        self.shards[0].upkeep_continues = has_more;
        if has_more {
            self.host.submit(self.held, |db| db.continue_upkeep());
        }
    }

    /// Says whether another slice should follow at once.
    fn expire_slice(&mut self) -> bool {
        let (databases, mut overdue) = (self.shards[0].databases.len(), Vec::new());
        let removed_before = self.removals();
        let (mut seen, mut databases_without) = (0, 0);
        while databases_without < databases {
            let removed = self.removals().saturating_sub(removed_before);
            if seen + removed * REMOVAL_COST >= SLICE {
                return removed * WORTHWHILE >= seen;
            }
            let index = self.shards[0].expiry_cursor;
            self.shards[0].expiry_cursor = (index + 1) % databases;
            match self.in_database(index as u16, |db| db.expire_segment(&mut overdue)) {
                Some(looked_at) => (seen, databases_without) = (seen + looked_at + 1, 0),
                None => databases_without += 1,
            }
        }
        false
    }

    /// Returns how many keys and fields it looked at, or `None` if nothing is overdue.
    fn expire_segment(&mut self, overdue: &mut Vec<OwnedKey>) -> Option<usize> {
        let now = self.now;
        let collect = |entry: &Entry| overdue.push(Key::new(entry.key()).to_owned());
        let mut seen = self.database_mut(0).keys.visit_overdue(now, collect)?;
        for key in overdue.drain(..) {
            let place = self
                .database(0)
                .keys
                .find(key.key())
                .expect("found a moment ago");
            if let Some(place) = self.expire(0, key.key(), place) {
                let fields = self.at(0, place).get().map_or(0, Hash::len);
                seen += fields.min(FIELDS_PER_REAP);
            }
        }
        Some(seen)
    }

    fn removals(&self) -> usize {
        (self.stats.expired_keys.get() + self.stats.expired_fields.get()) as usize
    }
}
