//! A set of byte strings, in the smallest of three forms that holds it.
//!
//! ```text
//! sorted integers ──▶ packed strings ──▶ table
//!        └───────────────────────────────▲
//! ```
//!
//! A set moves on when a member or its size passes the [`Limits`], and never moves back. The two
//! small forms share one packed block, whose count is `members << 1 | holds strings`.

mod algebra;
mod integers;
mod member;
mod strings;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use self::algebra::{Operation, Outcome};
pub use self::member::Member;
use super::prefix::{MAX_PACKED_BYTES, are_distinct, fit_packed};
use super::table::Item;
use super::{Collection, Compact, Form, Packed, Table, Thin};
use crate::util::bytes::same;
use crate::util::hash::hash;
use crate::util::memory::Mover;
use crate::util::number::parse_i64;

const STRINGS: usize = 1;
const ONE_MEMBER: usize = 2;

/// The most that the small forms hold.
#[derive(Clone, Copy)]
pub struct Limits {
    /// `set-max-intset-entries`
    pub integers: usize,
    /// `set-max-listpack-entries`
    pub entries: usize,
    /// `set-max-listpack-value`: the bytes in one member.
    pub value: usize,
}

impl Limits {
    /// Even as text, this many fit a packed block.
    fn most_integers(self) -> usize {
        self.integers.min(MAX_PACKED_BYTES / 32)
    }
}

#[derive(Clone, Default)]
#[repr(transparent)]
pub struct Set(Compact<Table<Thin>>);

impl Set {
    /// Builds a set at once, in the smallest form that holds it. Fails if a member comes twice.
    pub fn from_members<'a>(
        members: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        limits: Limits,
    ) -> Option<Self> {
        let count = members.len();
        if count <= limits.most_integers()
            && let Some(mut integers) = members.clone().map(parse_i64).collect::<Option<Vec<_>>>()
        {
            integers.sort_unstable();
            let is_sound = integers.is_sorted_by(|one, next| one < next);
            return is_sound.then(|| Self::from_integers(&integers, limits));
        }
        if count <= limits.entries && fit_packed(members.clone().map(<[u8]>::len), limits.value) {
            let is_sound = are_distinct(members.clone());
            let members = members.map(Member::Text);
            return is_sound.then(|| Self(Compact::packed(strings::pack(members))));
        }
        Some(Self::table(count, members)).filter(|set| set.len() == count)
    }

    /// Likewise from integers in ascending order.
    pub fn from_integers(integers: &[i64], limits: Limits) -> Self {
        if integers.len() <= limits.most_integers() {
            return Self(Compact::packed(integers::pack(integers)));
        }
        Self::table(integers.len(), integers.iter().copied().map(Member::from))
    }

    #[inline]
    pub fn contains(&self, member: &[u8]) -> bool {
        match self.0.get() {
            Form::Big(table) => table.find(hash(member), is(member)).is_some(),
            Form::Packed(bytes) if holds_strings(bytes) => strings::find(bytes, member).is_some(),
            Form::Packed(bytes) => integers::find(bytes, member).is_some(),
        }
    }

    /// Returns whether the member, which must be shorter than 4 GiB, is new.
    #[inline]
    pub fn insert(&mut self, member: &[u8], limits: Limits) -> bool {
        let bytes = match self.0.get_mut() {
            Form::Packed(bytes) => bytes,
            Form::Big(table) => return insert(table, member),
        };
        if holds_strings(bytes) {
            if strings::find(bytes, member).is_some() {
                return false;
            }
        } else if let Some(integer) = parse_i64(member) {
            let is_new = integers::insert(bytes, integer);
            if is_new && packed_len(bytes) > limits.most_integers() {
                self.unpack();
            }
            return is_new;
        }
        let fits = |member: &[u8]| member.len() <= limits.value;
        let has_room =
            packed_len(bytes) < limits.entries && bytes.len() + member.len() < MAX_PACKED_BYTES;
        if !(has_room
            && fits(member)
            && (holds_strings(bytes) || packed_members(bytes).all(|member| fits(&member))))
        {
            self.unpack();
            return self.insert(member, limits);
        }
        if !holds_strings(bytes) {
            *bytes = strings::pack(packed_members(bytes));
        }
        strings::push(bytes, member);
        true
    }

    /// Returns how many are new. More than any small form holds go straight to a table.
    #[inline]
    pub fn insert_all<'a>(
        &mut self,
        members: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        limits: Limits,
    ) -> usize {
        let len = self.len();
        if members.len() > limits.integers.max(limits.entries) && self.is_packed() {
            let old = std::mem::replace(self, Self::table(members.len(), members));
            old.for_each(|member| _ = self.insert(member, limits));
            return self.len() - len;
        }
        self.prefetch_elements(members.clone());
        members.filter(|member| self.insert(member, limits)).count()
    }

    /// Returns whether there was such a member.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let bytes = match self.0.get_mut() {
            Form::Packed(bytes) => bytes,
            Form::Big(table) => return table.remove(hash(member), is(member)).is_some(),
        };
        let found = match holds_strings(bytes) {
            true => strings::find(bytes, member),
            false => integers::find(bytes, member),
        };
        found.map(|range| cut(bytes, range)).is_some()
    }

    /// Picks a member, each with the same chance. That takes a walk among packed strings.
    pub fn random(&self) -> Option<Member<'_>> {
        match self.0.get() {
            Form::Packed(bytes) => random_packed(bytes).map(|(_, member)| member),
            Form::Big(table) => table.random().map(|member| Member::Text(member)),
        }
    }

    /// Removes a random member, and shows it to `popped`.
    pub fn pop<R>(&mut self, popped: impl FnOnce(&[u8]) -> R) -> Option<R> {
        match self.0.get_mut() {
            Form::Big(table) => Some(popped(&table.remove_at(table.random_place()?))),
            Form::Packed(bytes) => {
                let (range, member) = random_packed(bytes)?;
                let result = popped(&member);
                cut(bytes, range);
                Some(result)
            }
        }
    }

    /// Integers come in ascending order, and packed strings in the order they were added.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Member<'_>> + Clone {
        match self.0.get() {
            Form::Big(table) => Form::Big(table.iter().map(|member| Member::Text(member))),
            Form::Packed(bytes) => Form::Packed(packed_members(bytes)),
        }
    }

    /// Like [`Self::iter`], and faster for a caller that keeps no member.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(&[u8])) {
        match self.as_integers() {
            Some(bytes) => integers::spell(integers::values(bytes), visit),
            None => self.iter().for_each(|member| visit(&member)),
        }
    }

    /// Visits about `count` members from `cursor` on, or all of a packed set. Returns the next
    /// cursor, or 0 at the end.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Member<'a>)) -> u64 {
        match self.0.get() {
            Form::Packed(bytes) => {
                packed_members(bytes).for_each(visit);
                0
            }
            Form::Big(table) => table.scan(cursor, count, |member| visit(Member::Text(member))),
        }
    }

    pub fn is_packed(&self) -> bool {
        self.0.is_packed()
    }

    /// If the set is sorted integers, the width of each and their little-endian bytes.
    pub fn integer_array(&self) -> Option<(usize, &[u8])> {
        self.as_integers()
            .map(|bytes| (integers::width(bytes), &**bytes))
    }

    fn as_integers(&self) -> Option<&Packed> {
        match self.0.get() {
            Form::Packed(bytes) if !holds_strings(bytes) => Some(bytes),
            _ => None,
        }
    }

    #[cold]
    fn unpack(&mut self) {
        *self = Self::table(self.len(), self.iter());
    }

    /// A table of the distinct ones among `count` members.
    fn table(count: usize, members: impl Iterator<Item: AsRef<[u8]>>) -> Self {
        let mut table = Table::with_capacity(count);
        members.for_each(|member| _ = insert(&mut table, member.as_ref()));
        table.shrink_to_fit();
        Self(Compact::big(table))
    }
}

impl Collection for Set {
    #[inline]
    fn len(&self) -> usize {
        match self.0.get() {
            Form::Packed(bytes) => packed_len(bytes),
            Form::Big(table) => table.len(),
        }
    }

    fn defragment(&mut self, cursor: u64, mover: &mut Mover) -> u64 {
        self.0.defragment(mover, |table, mover| {
            table.defragment(cursor, mover, Thin::defragment)
        })
    }

    fn encoding(&self) -> &'static str {
        match self.0.get() {
            Form::Packed(bytes) if holds_strings(bytes) => "listpack",
            Form::Packed(_) => "intset",
            Form::Big(_) => "hashtable",
        }
    }

    fn heap_size(&self, samples: usize) -> usize {
        match self.0.get() {
            Form::Packed(bytes) => bytes.heap_size(),
            Form::Big(table) => table.boxed_size(samples, Thin::heap_size),
        }
    }

    #[inline]
    fn prefetch(&self) {
        self.0.prefetch();
    }

    #[inline]
    fn prefetch_element(&self, member: &[u8], stage: u8) {
        if let Form::Big(table) = self.0.get() {
            table.prefetch_stage(hash(member), stage);
        }
    }
}

impl Item for Thin {
    fn hash(&self) -> u64 {
        hash(self)
    }

    #[inline]
    fn prefetch(&self) {
        Thin::prefetch(self);
    }
}

#[inline]
fn is(member: &[u8]) -> impl Fn(&Thin) -> bool {
    move |item| same(item, member)
}

#[inline]
fn insert(table: &mut Table<Thin>, member: &[u8]) -> bool {
    let hash = hash(member);
    let is_new = table.find(hash, is(member)).is_none();
    if is_new {
        table.insert(hash, Thin::new(&[member]));
    }
    is_new
}

#[inline]
fn holds_strings(bytes: &Packed) -> bool {
    bytes.count() & STRINGS != 0
}

#[inline]
fn packed_len(bytes: &Packed) -> usize {
    bytes.count() / ONE_MEMBER
}

#[inline]
fn packed_members(bytes: &Packed) -> impl Iterator<Item = Member<'_>> + Clone {
    match holds_strings(bytes) {
        true => Form::Packed(strings::records(bytes).map(|(_, member)| member)),
        false => Form::Big(integers::values(bytes).map(Member::from)),
    }
}

fn random_packed(bytes: &Packed) -> Option<(Range<usize>, Member<'_>)> {
    let index = fastrand::choice(0..packed_len(bytes))?;
    match holds_strings(bytes) {
        true => strings::records(bytes).nth(index),
        false => Some(integers::record(bytes, index)),
    }
}

/// Removes the member that takes up `range`.
fn cut(bytes: &mut Packed, range: Range<usize>) {
    bytes.splice(range, &[]);
    bytes.set_count(bytes.count() - ONE_MEMBER);
}
