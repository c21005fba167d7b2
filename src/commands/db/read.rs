//! Looking values up. Every way in handles expiry and `WRONGTYPE`.
//!
//! The exception is the fields of a hash: a plain `read` may find some that are overdue.

use super::Db;
use crate::commands::{Error, Event, Result};
use crate::config::KeyspaceEvents;
use crate::shard::{Entry, Key, Meter, Stored, Str};
use crate::types::table::{Item, Place};
use crate::types::{Collection, Hash};

const KEY_MISS: Event = Event::new(KeyspaceEvents::KEY_MISS, "keymiss");

impl Db<'_> {
    #[inline(always)]
    pub fn read<T: Stored>(&mut self, key: Key) -> Result<Option<&T>> {
        self.entry(key).map(typed).transpose()
    }

    #[inline(always)]
    pub fn read_string(&mut self, key: Key) -> Result<Option<Str<'_>>> {
        self.entry(key).map(string).transpose()
    }

    /// Reads a key of any type. It counts as a hit or a miss, and as a use of the key.
    #[inline(always)]
    pub fn entry(&mut self, key: Key) -> Option<&Entry> {
        let (shard, place) = self.find_counted(key)?;
        let entry = self.at(shard, place);
        self.record_use(entry);
        Some(entry)
    }

    /// Like [`Self::entry`], but it is no use of the key: for `EXISTS`, `TYPE`, `TTL` and `OBJECT`.
    #[inline]
    pub fn inspect(&mut self, key: Key) -> Option<&Entry> {
        self.find_counted(key)
            .map(|(shard, place)| self.at(shard, place))
    }

    /// Looks at a key and leaves no trace. Unlike the others it takes `&self`, so several values can
    /// be held at once: `read` each key first, and then `peek` at them all.
    #[inline]
    pub fn peek(&self, key: Key) -> Option<&Entry> {
        let entry = self.database(self.locate(key)).keys.get(key)?;
        (!entry.is_expired(self.horizon)).then_some(entry)
    }

    /// Reads a hash, having removed those of the named fields that are overdue. Others may be left.
    #[inline]
    pub fn read_hash<'n>(
        &mut self,
        key: Key,
        names: impl IntoIterator<Item = &'n [u8]>,
    ) -> Result<Option<&Hash>> {
        let Some((shard, place)) = self.find_used(key) else {
            return Ok(None);
        };
        if self.at(shard, place).due() < self.horizon && self.keeps_expired() {
            return self.hiding_fields(shard, place, |hash, now| {
                for name in names {
                    if hash.get(name).is_some_and(|field| !field.is_alive(now)) {
                        hash.remove(name);
                    }
                }
            });
        }
        let place = self.expire_named(shard, key, place, names);
        place.map(|place| typed(self.at(shard, place))).transpose()
    }

    /// Reads a hash, having removed all its overdue fields, however many.
    pub fn read_reaped(&mut self, key: Key) -> Result<Option<&Hash>> {
        let Some((shard, mut place)) = self.find_used(key) else {
            return Ok(None);
        };
        while self.at(shard, place).due() < self.horizon {
            if self.keeps_expired() {
                return self.hiding_fields(shard, place, |hash, now| {
                    while hash.due() < now {
                        hash.reap(now, &mut |_| ());
                    }
                });
            }
            match self.expire(shard, key, place) {
                Some(stays) => place = stays,
                None => return Ok(None),
            }
        }
        typed(self.at(shard, place)).map(Some)
    }

    #[inline]
    fn find_used(&mut self, key: Key) -> Option<(usize, Place)> {
        let (shard, place) = self.find_counted(key)?;
        self.record_use(self.at(shard, place));
        Some((shard, place))
    }

    /// Reads several values of one type.
    pub fn read_all<'k, T: Stored>(
        &mut self,
        keys: impl Iterator<Item = Key<'k>> + Clone,
    ) -> Result<Vec<Option<&T>>> {
        keys.clone()
            .try_for_each(|key| self.read::<T>(key).map(drop))?;
        Ok(keys
            .map(|key| self.peek(key).and_then(Entry::get))
            .collect())
    }

    /// What reads and writes the entries' records of use.
    #[inline]
    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    #[inline(always)]
    pub(super) fn record_use(&self, entry: &Entry) {
        if !self.caller.no_touch {
            self.meter.record_use(entry, &self.host.budget.ageing);
        }
    }

    #[inline]
    pub(super) fn at(&self, shard: usize, place: Place) -> &Entry {
        self.database(shard).keys.table().at(place)
    }

    /// Finds a key, unless it has expired, in which case it is removed or hidden.
    #[inline(always)]
    pub(super) fn find(&mut self, shard: usize, key: Key) -> Option<Place> {
        self.find_or_expire(shard, key, true)
    }

    /// Without `may_hide`, a key that is not found is not in the table, and so may be inserted.
    #[inline(always)]
    pub(super) fn find_or_expire(
        &mut self,
        shard: usize,
        key: Key,
        may_hide: bool,
    ) -> Option<Place> {
        let place = self.shards[shard].find(self.caller.database, key)?;
        if self.at(shard, place).is_expired(self.horizon) {
            if may_hide && self.keeps_expired() {
                return None;
            }
            return self.expire(shard, key, place);
        }
        Some(place)
    }

    #[inline(always)]
    fn find_counted(&mut self, key: Key) -> Option<(usize, Place)> {
        let shard = self.locate(key);
        let Some(place) = self.find(shard, key) else {
            self.stats.misses.add(1);
            self.notify(KEY_MISS, key);
            return None;
        };
        self.stats.hits.add(1);
        Some((shard, place))
    }
}

#[inline]
pub(super) fn typed<T: Stored>(entry: &Entry) -> Result<&T> {
    entry.get().ok_or(Error::WRONG_TYPE)
}

#[inline]
pub(super) fn string(entry: &Entry) -> Result<Str<'_>> {
    entry.as_string().ok_or(Error::WRONG_TYPE)
}
