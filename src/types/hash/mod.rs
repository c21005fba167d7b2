//! A hash: fields with a value each, and perhaps a deadline.
//!
//! A small hash is [packed](packed) in the order its fields were added. Once it passes its
//! [`Limits`] it becomes a [table](big) of [entries](entry), and stays one. In neither form do
//! deadlines cost anything until one is set.
//!
//! A hash never reads the clock. An overdue field is counted and returned like any other until it
//! is removed or [reaped](Hash::reap): whether it may be seen is for the caller to say.

mod big;
mod entry;
mod packed;
#[cfg(test)]
mod tests;

use self::big::Big;
use self::entry::Entry;
use super::prefix::{MAX_PACKED_BYTES, are_distinct, fit_packed};
use super::{Collection, Compact, Form};
use crate::util::hash::hash;
use crate::util::memory::Mover;
use crate::util::time::{Millis, NEVER};

/// The most that a packed hash holds.
#[derive(Clone, Copy)]
pub struct Limits {
    /// `hash-max-listpack-entries`
    pub entries: usize,
    /// `hash-max-listpack-value`: the bytes in one name or value.
    pub value: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    /// The last instant of the field's life, or [`NEVER`].
    pub deadline: Millis,
}

impl<'a> Field<'a> {
    #[inline]
    pub fn new(name: &'a [u8], value: &'a [u8], deadline: Millis) -> Self {
        Self {
            name,
            value,
            deadline,
        }
    }

    /// A field with no deadline.
    #[inline]
    pub fn lasting(name: &'a [u8], value: &'a [u8]) -> Self {
        Self::new(name, value, NEVER)
    }

    #[inline]
    pub fn is_alive(&self, now: Millis) -> bool {
        self.deadline >= now
    }
}

#[derive(Clone, Default)]
#[repr(transparent)]
pub struct Hash(Compact<Big>);

impl Hash {
    /// Builds a hash at once, in the form that inserting would reach. Fails if a name comes twice.
    pub fn from_fields<'a>(
        fields: impl ExactSizeIterator<Item = Field<'a>> + Clone,
        limits: Limits,
    ) -> Option<Self> {
        let lens = fields
            .clone()
            .map(|field| field.name.len().max(field.value.len()));
        if fields.len() <= limits.entries && fit_packed(lens, limits.value) {
            let is_sound = are_distinct(fields.clone().map(|field| field.name));
            return is_sound.then(|| Self(Compact::packed(packed::pack(fields))));
        }
        let count = fields.len();
        Some(Self::big(count, fields)).filter(|hash| hash.len() == count)
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<Field<'_>> {
        match self.0.get() {
            Form::Packed(bytes) => packed::get(bytes, name),
            Form::Big(big) => big.get(name),
        }
    }

    /// A value, to be overwritten with one that is as long.
    #[inline]
    pub fn value_mut(&mut self, name: &[u8]) -> Option<&mut [u8]> {
        match self.0.get_mut() {
            Form::Packed(bytes) => packed::value_mut(bytes, name),
            Form::Big(big) => big.value_mut(name),
        }
    }

    /// Adds a field, or replaces its value and deadline. Returns whether it is new. Like a request,
    /// the name and the value must total less than 4 GiB.
    #[inline]
    pub fn insert(&mut self, field: Field, limits: Limits) -> bool {
        let longest = field.name.len().max(field.value.len());
        match self.0.get_mut() {
            Form::Big(big) => big.insert(field),
            Form::Packed(bytes)
                if longest > limits.value || bytes.len() + longest > MAX_PACKED_BYTES =>
            {
                self.unpack();
                self.insert(field, limits)
            }
            Form::Packed(bytes) => {
                let is_new = packed::insert(bytes, field);
                if packed::len(bytes) > limits.entries {
                    self.unpack();
                }
                is_new
            }
        }
    }

    /// Returns how many are new. More than a packed hash holds go straight to a table.
    #[inline]
    pub fn insert_all<'a>(
        &mut self,
        fields: impl ExactSizeIterator<Item = Field<'a>> + Clone,
        limits: Limits,
    ) -> usize {
        let len = self.len();
        if fields.len() > limits.entries && self.is_packed() {
            let old = std::mem::replace(self, Self::big(fields.len(), fields));
            for field in old.iter() {
                if self.get(field.name).is_none() {
                    self.insert(field, limits);
                }
            }
            return self.len() - len;
        }
        self.prefetch_elements(fields.clone().map(|field| field.name));
        fields.filter(|&field| self.insert(field, limits)).count()
    }

    /// Changes the deadline of a field. Returns whether there is such a field.
    pub fn set_deadline(&mut self, name: &[u8], deadline: Millis) -> bool {
        match self.0.get_mut() {
            Form::Packed(bytes) => packed::set_deadline(bytes, name, deadline),
            Form::Big(big) => big.set_deadline(name, deadline),
        }
    }

    /// Returns whether there was such a field.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        match self.0.get_mut() {
            Form::Packed(bytes) => packed::remove(bytes, name),
            Form::Big(big) => big.remove(name),
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Field<'_>> + Clone {
        match self.0.get() {
            Form::Packed(bytes) => Form::Packed(packed::fields(bytes)),
            Form::Big(big) => Form::Big(big.table().iter().map(Entry::field)),
        }
    }

    /// Visits about `count` fields from `cursor` on, or all of a packed hash. Returns the next
    /// cursor, or 0 at the end.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Field<'a>)) -> u64 {
        match self.0.get() {
            Form::Packed(bytes) => {
                packed::fields(bytes).for_each(visit);
                0
            }
            Form::Big(big) => big
                .table()
                .scan(cursor, count, |entry| visit(entry.field())),
        }
    }

    /// Picks a field, each with the same chance. That takes a walk if the hash [is
    /// packed](Self::is_packed).
    pub fn random(&self) -> Option<Field<'_>> {
        match self.0.get() {
            Form::Packed(bytes) => packed::nth(bytes, fastrand::choice(0..self.len())?),
            Form::Big(big) => big.table().random().map(Entry::field),
        }
    }

    /// Removes a bounded slice of the fields whose deadline is before `now`, and names each to
    /// `removed`. Calling it for as long as `due() < now` removes them all, and ends.
    pub fn reap(&mut self, now: Millis, removed: &mut dyn FnMut(&[u8])) {
        match self.0.get_mut() {
            Form::Packed(bytes) => packed::reap(bytes, now, removed),
            Form::Big(big) => big.reap(now, removed),
        }
    }

    pub fn is_packed(&self) -> bool {
        self.0.is_packed()
    }

    #[cold]
    fn unpack(&mut self) {
        *self = Self::big(self.len(), self.iter());
    }

    fn big<'a>(count: usize, fields: impl Iterator<Item = Field<'a>>) -> Self {
        Self(Compact::big(Big::new(count, fields)))
    }
}

impl Collection for Hash {
    #[inline]
    fn len(&self) -> usize {
        match self.0.get() {
            Form::Packed(bytes) => packed::len(bytes),
            Form::Big(big) => big.table().len(),
        }
    }

    fn defragment(&mut self, cursor: u64, mover: &mut Mover) -> u64 {
        self.0
            .defragment(mover, |big, mover| big.defragment(cursor, mover))
    }

    fn encoding(&self) -> &'static str {
        match self.0.get() {
            Form::Packed(bytes) if packed::is_timed(bytes) => "listpackex",
            Form::Packed(_) => "listpack",
            Form::Big(_) => "hashtable",
        }
    }

    fn heap_size(&self, samples: usize) -> usize {
        match self.0.get() {
            Form::Packed(bytes) => bytes.heap_size(),
            Form::Big(big) => big.table().boxed_size(samples, Entry::heap_size),
        }
    }

    #[inline]
    fn prefetch(&self) {
        self.0.prefetch();
    }

    #[inline]
    fn prefetch_element(&self, name: &[u8], stage: u8) {
        if let Form::Big(big) = self.0.get() {
            big.table().prefetch_stage(hash(name), stage);
        }
    }

    #[inline]
    fn due(&self) -> Millis {
        match self.0.get() {
            Form::Packed(bytes) => packed::due(bytes),
            Form::Big(big) => big.due(),
        }
    }
}
