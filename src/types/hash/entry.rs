//! A field of a big hash, in one allocation.
//!
//! ```text
//! [name's length][name][value][deadline: 8 bytes, if the pointer is marked]
//! ```
//!
//! The mark is in the table's slot, so expiry passes over a lasting field without a cache miss.

use super::Field;
use crate::types::Thin;
use crate::types::prefix::Prefix;
use crate::types::table::Item;
use crate::util::bytes::same;
use crate::util::hash::hash;
use crate::util::memory::Mover;
use crate::util::time::{Millis, NEVER};

#[derive(Clone)]
pub struct Entry(Thin);

impl Entry {
    #[inline]
    pub fn new(field: Field) -> Self {
        let is_timed = field.deadline != NEVER;
        let deadline = field.deadline.to_le_bytes();
        let deadline: &[u8] = if is_timed { &deadline } else { &[] };
        let parts = [&Prefix::of(field.name), field.name, field.value, deadline];
        Self(Thin::new(&parts).marked(is_timed))
    }

    #[inline]
    pub fn field(&self) -> Field<'_> {
        let (len, rest) = Prefix::read(&self.0).expect("written by `new`");
        let (name, rest) = rest.split_at(len);
        let (value, deadline) = match rest.split_last_chunk() {
            Some((value, time)) if self.0.is_marked() => (value, Millis::from_le_bytes(*time)),
            _ => (rest, NEVER),
        };
        Field::new(name, value, deadline)
    }

    #[inline]
    pub fn named(name: &[u8]) -> impl Fn(&Self) -> bool {
        move |entry| same(entry.field().name, name)
    }

    pub fn heap_size(&self) -> usize {
        self.0.heap_size()
    }

    pub fn defragment(&mut self, mover: &mut Mover) {
        self.0.defragment(mover);
    }

    #[inline]
    pub fn value_mut(&mut self) -> &mut [u8] {
        let Field { name, value, .. } = self.field();
        let (start, len) = (Prefix::of(name).len() + name.len(), value.len());
        &mut self.0[start..][..len]
    }

    /// Takes on the value and deadline of `field`, in place if they are the same size.
    #[inline]
    pub fn update(&mut self, field: Field) {
        let is_timed = field.deadline != NEVER;
        if self.field().value.len() != field.value.len() || self.0.is_marked() != is_timed {
            return *self = Self::new(field);
        }
        self.value_mut().copy_from_slice(field.value);
        if is_timed {
            self.overwrite_deadline(field.deadline);
        }
    }

    /// An entry keeps its room for a deadline, so that a long value is copied only the first time.
    pub fn set_deadline(&mut self, deadline: Millis) {
        if self.0.is_marked() {
            self.overwrite_deadline(deadline);
        } else if deadline != NEVER {
            *self = Self::new(Field {
                deadline,
                ..self.field()
            });
        }
    }

    fn overwrite_deadline(&mut self, deadline: Millis) {
        *self.0.last_chunk_mut().expect("a marked entry") = deadline.to_le_bytes();
    }
}

impl Item for Entry {
    fn hash(&self) -> u64 {
        hash(self.field().name)
    }

    #[inline]
    fn prefetch(&self) {
        self.0.prefetch();
    }

    #[inline]
    fn may_be_due(&self) -> bool {
        self.0.is_marked()
    }

    #[inline]
    fn due(&self) -> Millis {
        if self.may_be_due() {
            self.field().deadline
        } else {
            NEVER
        }
    }
}
