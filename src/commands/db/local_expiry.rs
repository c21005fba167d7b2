//! Expiry on a writable replica, of the keys that its own clients have written.
//!
//! A replica leaves expiry to its primary, which will never delete a key that it has not heard of.
//! So such keys are listed as they are written, and upkeep goes round the list. A key leaves it once
//! it has no deadline, or the primary has written to it.

use super::Db;
use crate::commands::Conditions;
use crate::shard::Key;
use crate::types::table::Item;
use crate::util::background;
use crate::util::time::NEVER;

/// How many of a database's listed keys one slice of upkeep looks at.
const SLICE: usize = 500;

impl Db<'_> {
    /// Follows each change to a key, if `replica-read-only` is off.
    #[cold]
    pub(super) fn note_writer(&mut self, shard: usize, key: Key) {
        let is_local = !self.caller.is_replaying && self.config().replicaof.is_some();
        let keys = &mut self.database_mut(shard).keys;
        if is_local && keys.get(key).is_some_and(|entry| entry.due() != NEVER) {
            keys.local
                .get_or_insert_default()
                .insert(key.bytes().into());
        } else if let Some(local) = &mut keys.local {
            local.swap_remove(key.bytes());
        }
    }

    /// Once a replica has been promoted, all its keys are its own. For the one shard that the step holds.
    pub(super) fn forget_local_keys(&mut self) {
        if self.config().replicaof.is_none() {
            let databases = self.shards[0].databases.iter_mut();
            for local in databases.filter_map(|database| database.keys.local.take()) {
                background::free(local, 0);
            }
        }
    }

    /// For the one shard that the step holds. Says whether another slice should follow at once.
    pub(super) fn expire_local_slice(&mut self) -> bool {
        let is_paused = (self.host.conditions()).intersects(Conditions::PAUSED);
        let mut has_more = false;
        for index in 0..self.shards[0].databases.len() {
            if !is_paused && self.shards[0].databases[index].keys.local.is_some() {
                has_more |= self.in_database(index as u16, Self::expire_local) > SLICE / 4;
            }
        }
        has_more
    }

    /// Returns how many keys have left the list.
    fn expire_local(&mut self) -> usize {
        let mut local = self.database_mut(0).keys.local.take().unwrap_or_default();
        let (len, start) = (local.len(), fastrand::usize(..=local.len()));
        let end = len.min(start + SLICE / 2);
        // Backwards, because removing a key moves the last into its place.
        for index in (end.saturating_sub(SLICE)..end).rev() {
            let key = Key::new(&local[index]);
            let mut place = self.database(0).keys.find(key);
            if let Some(overdue) = place.filter(|&place| self.at(0, place).due() < self.now) {
                place = self.expire(0, key, overdue);
            }
            if place.is_none_or(|place| self.at(0, place).due() == NEVER) {
                local.swap_remove_index(index);
            }
        }
        let removed = len - local.len();
        self.database_mut(0).keys.local = Some(local).filter(|local| !local.is_empty());
        removed
    }
}
