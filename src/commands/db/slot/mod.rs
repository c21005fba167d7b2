//! Changing values.
//!
//! A guard lends one key for writing. `changed` is said once and consumes it. `WATCH`, blocked
//! clients, keyspace notifications, the journal and the removal of an emptied key all follow from
//! that. A guard that is dropped without it, or with a count of zero, triggers nothing.

mod write;

pub use self::write::Write;
use super::read::string;
use super::{Db, Record};
use crate::commands::{Error, Event, Result, Stats};
use crate::config::{Config, KeyspaceEvents};
use crate::shard::{Entry, Key, Keys, Kind, LongString, Stored, Str};
use crate::types::table::Place;
use crate::util::time::Millis;

const NEW: Event = Event::new(KeyspaceEvents::NEW, "new");
const OVERWRITTEN: Event = Event::new(KeyspaceEvents::OVERWRITTEN, "overwritten");
const TYPE_CHANGED: Event = Event::new(KeyspaceEvents::TYPE_CHANGED, "type_changed");

impl<'a> Db<'a> {
    /// Lends a key of any type, whether it exists or not.
    #[inline(always)]
    pub fn slot<'d>(&'d mut self, key: Key<'d>) -> Slot<'d, 'a> {
        let shard = self.locate(key);
        let place = self.find_or_expire(shard, key, false);
        if let Some(place) = place {
            self.record_use(self.at(shard, place));
        }
        Slot {
            db: self,
            key,
            shard,
            place,
            origin: Origin::Kept,
        }
    }

    /// Likewise, having removed those of a hash's named fields that are overdue.
    #[inline]
    pub fn hash_slot<'d, 'n>(
        &'d mut self,
        key: Key<'d>,
        names: impl IntoIterator<Item = &'n [u8]>,
    ) -> Slot<'d, 'a> {
        let mut slot = self.slot(key);
        slot.place = slot
            .place
            .and_then(|place| slot.db.expire_named(slot.shard, key, place, names));
        slot
    }

    /// What a `STORE` does: puts `value` in place of whatever the key held, and of its deadline. An
    /// empty value deletes the key.
    pub fn store<T: Stored>(&mut self, key: Key, value: T, event: Event) {
        let mut slot = self.slot(key);
        if value.is_empty() {
            let removed = slot.remove();
            return slot.changed(Event::DEL, removed.into());
        }
        slot.put(Entry::collection(key.bytes(), value, None));
        slot.changed(event, 1);
    }

    /// Sends the notifications for a value that was replaced whole.
    pub fn notify_replaced(&mut self, key: Key, has_new_kind: bool) {
        self.notify(OVERWRITTEN, key);
        if has_new_kind {
            self.notify(TYPE_CHANGED, key);
        }
    }

    /// Tells all who care that the server has changed a key, as by expiring it.
    #[inline(always)]
    pub(super) fn touch(&mut self, shard: usize, key: Key) {
        self.touch_as(shard, key, false);
    }

    #[inline(always)]
    fn touch_as(&mut self, shard: usize, key: Key, is_by_command: bool) {
        if self.is_tracking {
            self.track_change(shard, key, is_by_command);
        }
        self.alert(shard, key);
    }

    /// Tells only the key's watchers and waiters.
    #[inline(always)]
    pub(super) fn alert(&mut self, shard: usize, key: Key) {
        let database = self.database(shard);
        if !(database.watchers.is_empty() && database.waiters.is_empty()) {
            self.end_watches(shard, key);
            self.mark_ready(shard, key);
        }
    }
}

/// How the key came by its present value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Kept,
    Created,
    Replaced(Kind),
}

pub struct Slot<'d, 'a> {
    db: &'d mut Db<'a>,
    key: Key<'d>,
    shard: usize,
    place: Option<Place>,
    origin: Origin,
}

impl<'d, 'a> Slot<'d, 'a> {
    #[inline]
    pub fn key(&self) -> Key<'d> {
        self.key
    }

    #[inline]
    pub fn entry(&self) -> Option<&Entry> {
        self.place.map(|place| self.db.at(self.shard, place))
    }

    #[inline]
    pub fn exists(&self) -> bool {
        self.place.is_some()
    }

    #[inline]
    pub fn deadline(&self) -> Option<Millis> {
        self.entry().and_then(Entry::deadline)
    }

    #[inline]
    pub fn string(&self) -> Result<Option<Str<'_>>> {
        self.entry().map(string).transpose()
    }

    /// What `SET` does: replaces any value, and the deadline.
    #[inline(always)]
    pub fn set_string(&mut self, value: &[u8], deadline: Option<Millis>) {
        if let Some(adopted) = self.db.offers.iter().find_map(|offer| offer.adopt(value)) {
            let value = LongString::adopt(adopted);
            return self.put(Entry::long_string(self.key.bytes(), value, deadline));
        }
        let Some(place) = self.place else {
            return self.put(Entry::string(self.key.bytes(), value, deadline));
        };
        let old = self.keys().edit(place, |entry| {
            let old = entry.kind();
            entry.set_string(value, deadline);
            old
        });
        self.note_replaced(old);
    }

    /// What `INCR` does: gives a string, or a new key, other bytes, and keeps the deadline.
    #[inline]
    pub fn update_string(&mut self, value: &[u8]) {
        let Some(place) = self.place else {
            return self.put(Entry::string(self.key.bytes(), value, None));
        };
        let entry = self.keys().value_mut(place);
        entry.set_string(value, entry.deadline());
    }

    /// What `SETRANGE` does: lends a string's bytes, created or padded with zeros to `min_len`.
    #[inline]
    pub fn string_mut(&mut self, min_len: usize) -> Result<&mut [u8]> {
        let place = match self.place {
            Some(place) => place,
            None => self.create(Entry::owned_string(
                self.key.bytes(),
                vec![0; min_len],
                None,
            )),
        };
        self.keys()
            .value_mut(place)
            .string_mut(min_len)
            .ok_or(Error::WRONG_TYPE)
    }

    /// Replaces any value and deadline with those of `entry`, which must have this slot's key.
    #[inline]
    pub fn put(&mut self, entry: Entry) {
        debug_assert!(entry.key() == self.key.bytes());
        let Some(place) = self.place else {
            self.create(entry);
            return;
        };
        let old = self.keys().edit(place, |old| old.replace(entry));
        self.note_replaced(old.kind());
        old.discard();
    }

    /// Does nothing if the key does not exist.
    #[inline]
    pub fn set_deadline(&mut self, deadline: Option<Millis>) {
        if let Some(place) = self.place {
            self.keys()
                .edit(place, |entry| entry.set_deadline(deadline));
        }
    }

    /// Removes the key and hands over its entry.
    #[inline]
    pub fn take(&mut self) -> Option<Entry> {
        self.origin = Origin::Kept;
        self.place.take().map(|place| self.keys().remove(place))
    }

    /// Removes the key, and says whether it existed.
    #[inline]
    pub fn remove(&mut self) -> bool {
        self.take().map(Entry::discard).is_some()
    }

    /// Says that `count` things changed.
    #[inline(always)]
    pub fn changed(mut self, event: Event, count: usize) {
        if count > 0 {
            self.notify(event);
            self.commit(count);
        }
    }

    /// Tells watchers and waiters of a change that is counted and announced with another key's.
    pub fn changed_uncounted(mut self) {
        self.commit(0);
    }

    /// Sends a notification ahead of the one that `changed` sends.
    #[inline(always)]
    pub fn notify(&mut self, event: Event) {
        self.notify_fields(event, std::iter::empty);
    }

    /// Likewise for a change to the fields of a hash. `fields` is called only if anyone listens.
    #[inline(always)]
    pub fn notify_fields<'f, I: Iterator<Item = &'f [u8]>>(
        &mut self,
        event: Event,
        fields: impl FnOnce() -> I,
    ) {
        let origin = std::mem::replace(&mut self.origin, Origin::Kept);
        if !self.db.config().notify_keyspace_events.is_empty() {
            self.announce(origin);
            self.db.notify_fields(event, self.key, fields);
        }
    }

    /// See [`Db::journal`].
    #[inline]
    pub fn journal(&mut self, write: impl FnOnce(&mut Record)) {
        self.db.journal(write);
    }

    #[inline]
    pub fn config(&self) -> &Config {
        self.db.config()
    }

    #[inline]
    pub fn stats(&self) -> &Stats {
        self.db.stats()
    }

    /// See [`Db::is_past`].
    #[inline]
    pub fn is_past(&self, deadline: Millis) -> bool {
        self.db.is_past(deadline)
    }

    fn announce(&mut self, origin: Origin) {
        match origin {
            Origin::Kept => {}
            Origin::Created => self.db.notify(NEW, self.key),
            Origin::Replaced(old) => {
                let has_new_kind = self.entry().is_some_and(|entry| entry.kind() != old);
                self.db.notify_replaced(self.key, has_new_kind);
            }
        }
    }

    #[inline(always)]
    fn commit(&mut self, count: usize) {
        self.count_changes(count);
        self.db.touch_as(self.shard, self.key, true);
        if !self.db.config().replica_read_only {
            self.db.note_writer(self.shard, self.key);
        }
    }

    #[inline(always)]
    fn count_changes(&mut self, count: usize) {
        self.db.count_changes(count);
        if self.db.meter.times_changes()
            && let Some(entry) = self.entry()
        {
            self.db.meter.record_creation(entry);
        }
    }

    #[inline]
    fn create(&mut self, entry: Entry) -> Place {
        self.db.meter.record_creation(&entry);
        self.origin = Origin::Created;
        let hash = self.key.hash();
        let place = self.keys().insert(hash, entry);
        *self.place.insert(place)
    }

    #[inline]
    fn note_replaced(&mut self, old: Kind) {
        if self.origin == Origin::Kept {
            self.origin = Origin::Replaced(old);
        }
    }

    #[inline]
    fn keys(&mut self) -> &mut Keys {
        &mut self.db.database_mut(self.shard).keys
    }
}
