//! One shard of the keyspace: a plain struct with no lock inside, which knows of no other.
//!
//! This is storage only. What a change means to the journal and to clients is the business of
//! `commands::Db`.

mod ageing;
mod defrag;
mod entry;
mod hints;
mod interest;
mod key;
mod kind;
mod slot;
mod snapshot;
mod string;
mod tracked;
mod usage;
mod victims;
mod waiter;
mod watch;

pub use self::ageing::{Ageing, Tally};
pub use self::entry::Entry;
pub use self::interest::{Interest, Interests};
pub use self::key::{Key, MAX_SHARDS, OwnedKey, ShardSet, hash_tag};
pub use self::kind::{AnyCollection, Kind, Stored};
use self::slot::KeyTable;
pub use self::slot::{SLOTS, is_clustered, place_keys_by_slot, slot_hash, slot_of};
pub use self::snapshot::Saver;
use self::snapshot::Walk;
pub use self::string::{LongString, Str};
pub use self::tracked::{ClientIds, Tracked, TrackedKey};
pub use self::usage::{COARSENING_PERIOD, Meter, Usage};
pub use self::victims::Victim;
pub use self::waiter::Waiter;
pub use self::watch::Watch;
use crate::types::Table;
use crate::types::table::{Hand, Place};
use crate::util::background;
use crate::util::bytes;

pub struct Shard {
    pub databases: Box<[Database]>,
    pub tracked: Tracked,
    hints: hints::Hints,
    /// The database in which the search for expired keys goes on.
    pub expiry_cursor: usize,
    /// Whether upkeep is running slice after slice, without waiting for the timer.
    pub upkeep_continues: bool,
    /// Flushed keys that a snapshot still needs.
    retained: Vec<Keys>,
    shortlist: victims::Shortlist,
    defrag_pass: defrag::Pass,
    /// The time that eviction has asked to be spent on that pass, by the host's clock.
    pub defrag_ticks_owed: u64,
}

impl Shard {
    pub fn new(databases: usize) -> Self {
        Self {
            databases: (0..databases).map(|_| Database::default()).collect(),
            tracked: Tracked::default(),
            hints: Default::default(),
            expiry_cursor: 0,
            upkeep_continues: false,
            retained: Vec::new(),
            shortlist: Default::default(),
            defrag_pass: Default::default(),
            defrag_ticks_owed: 0,
        }
    }

    /// The entry that most likely has `hash`, found without touching any. It is for prefetching.
    #[inline(always)]
    pub fn guess(&self, database: u16, hash: u64) -> Option<&Entry> {
        let table = self.databases[usize::from(database)].keys.table();
        let place = table.find(hash, |_| true)?;
        self.hints.note(hash, place);
        Some(table.at(place))
    }

    /// Like [`Keys::find`], and quicker after [`Self::guess`].
    #[inline(always)]
    pub fn find(&self, database: u16, key: Key) -> Option<Place> {
        let keys = &self.databases[usize::from(database)].keys;
        if let Some(place) = self.hints.recall(key.hash())
            && let Some(entry) = keys.table().if_any_at(place)
            && bytes::same(entry.key(), key.bytes())
        {
            return Some(place);
        }
        keys.search(key)
    }
}

/// This shard's part of one numbered database.
#[derive(Default)]
pub struct Database {
    pub keys: Keys,
    pub watchers: Interests<Watch>,
    pub waiters: Interests<Waiter>,
    /// Those of the waiters that also want to hear when their key is gone.
    pub deletion_waiters: Interests<Waiter>,
    /// Those of the waiters whom the passing of time may be enough to serve.
    pub clock_waiters: Interests<Waiter>,
}

/// The entries of a database, and the totals that `INFO` reports without visiting them.
#[derive(Default)]
pub struct Keys {
    table: KeyTable,
    with_deadline: usize,
    deadline_sum: i128,
    /// That of each entry which no snapshot needs.
    epoch: bool,
    walk: Option<Box<Walk>>,
    with_timed_fields: usize,
    /// Where the search for keys to evict goes on.
    hand: Hand,
    /// The cursor of [`Self::coarsen`].
    coarsened: u64,
    /// The keys that a replica must expire itself, because its own clients wrote them.
    pub local: Option<Box<indexmap::IndexSet<Box<[u8]>>>>,
}

impl Keys {
    /// See [`Table::with_capacity`].
    pub fn with_capacity(len: usize) -> Self {
        Self {
            table: KeyTable::with_capacity(len),
            ..Self::default()
        }
    }

    pub fn shrink_to_fit(&mut self) {
        if !is_clustered() {
            self.table.shrink_to_fit();
        }
    }

    #[inline]
    pub fn table(&self) -> &Table<Entry> {
        &self.table
    }

    /// How many keys have a deadline, and the sum of those deadlines.
    pub fn deadlines(&self) -> (usize, i128) {
        (self.with_deadline, self.deadline_sum)
    }

    /// How many hashes have a field with a deadline.
    pub fn with_timed_fields(&self) -> usize {
        self.with_timed_fields
    }

    /// Finds an entry, be it expired or not.
    #[inline(always)]
    pub fn find(&self, key: Key) -> Option<Place> {
        self.table
            .find(key.hash(), |entry| bytes::same(entry.key(), key.bytes()))
    }

    /// The same, out of line, for where it is seldom needed.
    #[inline(never)]
    fn search(&self, key: Key) -> Option<Place> {
        self.find(key)
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<&Entry> {
        self.find(key).map(|place| self.table.at(place))
    }

    /// Adds an entry for a key that has none, given the key's hash.
    #[inline]
    pub fn insert(&mut self, hash: u64, entry: Entry) -> Place {
        entry.set_epoch(self.epoch);
        self.count(timing(&entry), 1);
        self.table.insert(hash, entry)
    }

    #[inline]
    pub fn remove(&mut self, place: Place) -> Entry {
        self.preserve(place);
        let entry = self.table.remove_at(place);
        self.count(timing(&entry), -1);
        entry
    }

    /// Lends an entry for a change that leaves its key and every deadline in it as they are.
    #[inline]
    pub fn value_mut(&mut self, place: Place) -> &mut Entry {
        self.preserve(place);
        self.table.at_mut(place)
    }

    /// Changes an entry in any way but its key.
    #[inline(always)]
    pub fn edit<R>(&mut self, place: Place, change: impl FnOnce(&mut Entry) -> R) -> R {
        let entry = self.value_mut(place);
        let before = timing(entry);
        let result = change(entry);
        let (due, after) = (entry.review_due(), timing(entry));
        self.table.note_due(place, due);
        self.count(before, -1);
        self.count(after, 1);
        result
    }

    /// See [`Table::visit_overdue`]. Each entry visited must be removed or edited.
    pub fn visit_overdue(&mut self, now: i64, visit: impl FnMut(&Entry)) -> Option<usize> {
        self.table.visit_overdue(now, visit)
    }

    /// Frees them in the background.
    fn discard(self) {
        let len = self.table.len();
        if len > 0 {
            background::free(self, len);
        }
    }

    #[inline]
    fn count(&mut self, (deadline, has_timed_fields): (Option<i64>, bool), sign: isize) {
        if has_timed_fields {
            self.with_timed_fields = self.with_timed_fields.wrapping_add_signed(sign);
        }
        if let Some(deadline) = deadline {
            self.with_deadline = self.with_deadline.wrapping_add_signed(sign);
            self.deadline_sum += i128::from(deadline) * sign as i128;
        }
    }
}

/// What an entry adds to the totals.
#[inline]
fn timing(entry: &Entry) -> (Option<i64>, bool) {
    (entry.deadline(), entry.has_timed_fields())
}
