//! The big form of a hash: a table of entries.
//!
//! Deadlines have no index. The table knows a lower bound for each of its segments, which is enough
//! to pass over those that have nothing to reap.

use super::Field;
use super::entry::Entry;
use crate::types::Table;
use crate::types::table::{Item, Place};
use crate::util::hash::hash;
use crate::util::memory::Mover;
use crate::util::time::{Millis, NEVER};

#[derive(Clone)]
pub struct Big {
    table: Table<Entry>,
    /// How many fields have a deadline.
    timed: usize,
}

impl Big {
    /// Takes `count` fields. Of two with one name, the later stays.
    pub fn new<'a>(count: usize, fields: impl Iterator<Item = Field<'a>>) -> Self {
        let table = Table::with_capacity(count);
        let mut big = Self { table, timed: 0 };
        fields.for_each(|field| _ = big.insert(field));
        big.table.shrink_to_fit();
        big
    }

    #[inline]
    pub fn defragment(&mut self, cursor: u64, mover: &mut Mover) -> u64 {
        self.table.defragment(cursor, mover, Entry::defragment)
    }

    pub fn table(&self) -> &Table<Entry> {
        &self.table
    }

    /// No deadline is earlier than this. It is [`NEVER`] exactly when there is none.
    #[inline]
    pub fn due(&self) -> Millis {
        if self.timed == 0 {
            NEVER
        } else {
            self.table.due()
        }
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<Field<'_>> {
        self.table
            .get(hash(name), Entry::named(name))
            .map(Entry::field)
    }

    #[inline]
    pub fn value_mut(&mut self, name: &[u8]) -> Option<&mut [u8]> {
        let place = self.table.find(hash(name), Entry::named(name))?;
        Some(self.table.at_mut(place).value_mut())
    }

    #[inline]
    pub fn insert(&mut self, field: Field) -> bool {
        let hash = hash(field.name);
        let found = self.table.find(hash, Entry::named(field.name));
        match found {
            Some(place) => self.edit(place, field.deadline, |entry| entry.update(field)),
            None => {
                self.table.insert(hash, Entry::new(field));
                self.recount(NEVER, field.deadline);
            }
        }
        found.is_none()
    }

    pub fn set_deadline(&mut self, name: &[u8], deadline: Millis) -> bool {
        let found = self.table.find(hash(name), Entry::named(name));
        found
            .map(|place| self.edit(place, deadline, |entry| entry.set_deadline(deadline)))
            .is_some()
    }

    pub fn remove(&mut self, name: &[u8]) -> bool {
        let removed = self.table.remove(hash(name), Entry::named(name));
        removed
            .map(|entry| self.recount(entry.due(), NEVER))
            .is_some()
    }

    /// Removes the overdue fields of one segment.
    pub fn reap(&mut self, now: Millis, removed: &mut dyn FnMut(&[u8])) {
        let mut overdue = Vec::new();
        self.table
            .visit_overdue(now, |entry| overdue.push(entry.hash()));
        self.timed -= overdue.len();
        for hash in overdue {
            let is_it = |entry: &Entry| entry.due() < now && entry.hash() == hash;
            let entry = self.table.remove(hash, is_it).expect("visited above");
            removed(entry.field().name);
        }
    }

    /// Makes a change that leaves the entry with `deadline`.
    #[inline]
    fn edit(&mut self, place: Place, deadline: Millis, change: impl FnOnce(&mut Entry)) {
        self.recount(self.table.at(place).due(), deadline);
        change(self.table.at_mut(place));
        self.table.note_due(place, deadline);
    }

    #[inline]
    fn recount(&mut self, old: Millis, new: Millis) {
        self.timed = self.timed + usize::from(new != NEVER) - usize::from(old != NEVER);
    }
}
