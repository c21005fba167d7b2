//! Operations on whole databases. The step must hold every shard.

use super::Db;
use crate::shard::{Database, Entry, Key, Keys, OwnedKey};
use crate::types::table::CURSOR_BITS;

impl Db<'_> {
    /// Each shard's part of a database.
    pub fn parts(&self, index: u16) -> impl Iterator<Item = &Database> + Clone {
        debug_assert!(self.holds_all());
        self.shards
            .iter()
            .map(move |shard| &shard.databases[usize::from(index)])
    }

    /// How many keys the selected database has, counting those that expired but are not yet removed.
    pub fn size(&self) -> usize {
        self.parts(self.caller.database)
            .map(|part| part.keys.table().len())
            .sum()
    }

    /// The live entries of the selected database.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        let entries = self
            .parts(self.caller.database)
            .flat_map(|part| part.keys.table().iter());
        entries.filter(|entry| !entry.is_expired(self.now))
    }

    /// Visits about `count` entries from `cursor` on, expired ones too. Returns the next cursor, or
    /// 0 at the end. A cursor is a shard and a position in it, and fits a JavaScript number.
    pub fn scan<'s>(&'s self, cursor: u64, count: usize, mut visit: impl FnMut(&'s Entry)) -> u64 {
        let (mut position, mut visited) = (cursor % (1 << CURSOR_BITS), 0);
        for (shard, part) in (0..)
            .zip(self.parts(self.caller.database))
            .skip((cursor >> CURSOR_BITS) as usize)
        {
            if visited >= count && !part.keys.table().is_empty() {
                return shard << CURSOR_BITS;
            }
            position = part
                .keys
                .table()
                .scan(position, count.saturating_sub(visited), |entry| {
                    visited += 1;
                    visit(entry);
                });
            if position != 0 {
                return shard << CURSOR_BITS | position;
            }
        }
        0
    }

    /// Removes whatever of the key has expired, and says whether it still exists.
    pub fn survives(&mut self, key: Key) -> bool {
        self.find(self.locate(key), key).is_some()
    }

    /// A live key of the selected database, each with the same chance.
    /// Where expired keys are kept they may be all there is, so in the end one of those will do.
    pub fn random_key(&mut self) -> Option<OwnedKey> {
        let mut tries = 0;
        loop {
            tries += 1;
            let key = Key::new(self.random_entry()?.key()).to_owned();
            if self.survives(key.key()) || tries >= 100 && self.keeps_expired() {
                return Some(key);
            }
        }
    }

    fn random_entry(&self) -> Option<&Entry> {
        let mut pick = fastrand::usize(..self.size().max(1));
        for table in self
            .parts(self.caller.database)
            .map(|part| part.keys.table())
        {
            match pick.checked_sub(table.len()) {
                Some(rest) => pick = rest,
                None => return table.random(),
            }
        }
        None
    }

    /// Empties a database. Its keys are freed in the background.
    pub fn flush(&mut self, index: u16) {
        self.in_database(index, |db| {
            db.count_changes(db.size());
            for shard in 0..db.shards.len() {
                db.replace_keys(shard, Keys::default());
            }
        });
    }

    /// Gives a shard's part of the selected database other keys.
    pub(super) fn replace_keys(&mut self, shard: usize, keys: Keys) {
        self.touch_all_in(shard, &keys);
        let old = std::mem::replace(&mut self.database_mut(shard).keys, keys);
        self.touch_all_in(shard, &old);
        self.shards[shard].dispose_of(old);
        self.publish_retention(shard);
    }

    /// Exchanges the keys of two databases. Watchers and waiters stay with their number.
    pub fn swap(&mut self, one: u16, other: u16) {
        self.count_changes(1);
        for shard in (0..self.shards.len()).filter(|_| one != other) {
            let take = |db: &mut Self, index| {
                db.in_database(index, |db| std::mem::take(&mut db.database_mut(shard).keys))
            };
            let (first, second) = (take(self, one), take(self, other));
            for (index, keys) in [
                (one, &first),
                (one, &second),
                (other, &first),
                (other, &second),
            ] {
                self.in_database(index, |db| db.touch_all_in(shard, keys));
            }
            let databases = &mut self.shards[shard].databases;
            (
                databases[usize::from(one)].keys,
                databases[usize::from(other)].keys,
            ) = (second, first);
        }
    }

    /// Touches each key that is watched or waited for, and alive in `keys`, and all that are cached.
    fn touch_all_in(&mut self, shard: usize, keys: &Keys) {
        let database = self.database(shard);
        let wanted = database.watchers.keys().chain(database.waiters.keys());
        let is_alive = |key: &Key| {
            keys.get(*key)
                .is_some_and(|entry| !entry.is_expired(self.now))
        };
        for key in wanted
            .filter(is_alive)
            .map(Key::to_owned)
            .collect::<Vec<_>>()
        {
            self.alert(shard, key.key());
        }
        self.track_flush(shard);
    }
}
