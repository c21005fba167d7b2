//! A member of a large sorted set, in one block that the table and the tree share.
//!
//! ```text
//! [score: 8 bytes][owners: 1][length: 1][bytes]              below 255 bytes
//! [score: 8 bytes][owners: 1][255][length: 8][bytes]         otherwise
//! ```
//!
//! It is an `Arc` cut down to size: a 14-byte member takes 24 bytes. A block is written only while
//! it has one owner. One byte is enough to count them, because the owner that would overflow it
//! gets a copy instead.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::{ptr, slice};

use super::Entry;
use crate::types::Address;
use crate::types::table::Item;
use crate::util::hash::hash;
use crate::util::memory::{Mover, size_class};

const OWNERS: usize = size_of::<f64>();
const LENGTH: usize = OWNERS + 1;
const SHORT_HEADER: usize = LENGTH + 1;
const LONG_HEADER: usize = SHORT_HEADER + size_of::<usize>();
const LONG: u8 = u8::MAX;

pub struct Member(Address);

impl Member {
    pub fn new(bytes: &[u8], score: f64) -> Self {
        let short_len = bytes.len().min(LONG.into()) as u8;
        let header = if short_len == LONG {
            LONG_HEADER
        } else {
            SHORT_HEADER
        };
        let address = Address::allocate(header + bytes.len());
        let block = address.pointer();
        // SAFETY: the new block is aligned for the score, and has room for the header and bytes.
        unsafe {
            block.cast::<f64>().write(score);
            block.add(OWNERS).write(1);
            block.add(LENGTH).write(short_len);
            if short_len == LONG {
                block
                    .add(SHORT_HEADER)
                    .cast::<usize>()
                    .write_unaligned(bytes.len());
            }
            ptr::copy_nonoverlapping(bytes.as_ptr(), block.add(header), bytes.len());
        }
        Self(address)
    }

    /// Two owners of a new block, for less than a clone costs.
    pub fn twins(bytes: &[u8], score: f64) -> (Self, Self) {
        let member = Self::new(bytes, score);
        member.owners().store(2, Relaxed);
        (Self(member.0), member)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        let (header, len) = self.extent();
        // SAFETY: `new` wrote these bytes, nothing changes them, and `self` keeps them alive.
        unsafe { slice::from_raw_parts(self.0.pointer().add(header), len) }
    }

    #[inline]
    pub fn score(&self) -> f64 {
        // SAFETY: `new` wrote the score, and only a sole owner, borrowed mutably, changes it.
        unsafe { self.0.pointer().cast::<f64>().read() }
    }

    #[inline]
    pub fn entry(&self) -> Entry<'_> {
        (self.bytes(), self.score())
    }

    /// Whether the two share a block, told without loading it.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    /// Changes the score for this owner alone.
    pub fn set_score(&mut self, score: f64) {
        if self.is_sole_owner() {
            // SAFETY: nobody else can reach the block.
            unsafe { self.0.pointer().cast::<f64>().write(score) }
        } else {
            *self = Self::new(self.bytes(), score);
        }
    }

    /// A copy, if putting that in this one's place would close a gap.
    pub fn defragmented(&self, mover: &mut Mover) -> Option<Self> {
        // SAFETY: that is the start of the block.
        unsafe { mover.wants_address(self.0.pointer()) }
            .then(|| Self::new(self.bytes(), self.score()))
    }

    pub fn heap_size(&self) -> usize {
        let (header, len) = self.extent();
        size_class(header + len)
    }

    /// The sizes of the header and of the bytes.
    #[inline]
    fn extent(&self) -> (usize, usize) {
        let block = self.0.pointer();
        // SAFETY: `new` wrote the length, and nothing changes it.
        unsafe {
            match block.add(LENGTH).read() {
                LONG => (
                    LONG_HEADER,
                    block.add(SHORT_HEADER).cast::<usize>().read_unaligned(),
                ),
                len => (SHORT_HEADER, len.into()),
            }
        }
    }

    #[inline]
    fn owners(&self) -> &AtomicU8 {
        // SAFETY: `new` wrote the byte before the block was shared; every access since is atomic.
        unsafe { AtomicU8::from_ptr(self.0.pointer().add(OWNERS)) }
    }

    /// Acquires the reads of the owners that have gone, so that a write cannot overtake them.
    #[inline]
    fn is_sole_owner(&self) -> bool {
        self.owners().load(Acquire) == 1
    }
}

impl Item for Member {
    fn hash(&self) -> u64 {
        hash(self.bytes())
    }

    #[inline]
    fn prefetch(&self) {
        self.0.prefetch();
    }
}

impl Clone for Member {
    #[inline]
    fn clone(&self) -> Self {
        match self
            .owners()
            .fetch_update(Relaxed, Relaxed, |owners| owners.checked_add(1))
        {
            Ok(_) => Self(self.0),
            Err(_) => Self::new(self.bytes(), self.score()),
        }
    }
}

impl Drop for Member {
    #[inline]
    fn drop(&mut self) {
        if self.is_sole_owner() || self.owners().fetch_sub(1, AcqRel) == 1 {
            let (header, len) = self.extent();
            // SAFETY: this was the last owner, and that is the size that `new` allocated.
            unsafe { self.0.free(header + len) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_owners_than_the_count_holds_each_keep_their_own_score() {
        for len in [0, 254, 255, 70_000] {
            let bytes = vec![7; len];
            let mut owners = vec![Member::new(&bytes, -1.0); 600];
            for (score, owner) in (0..).zip(&mut owners) {
                assert_eq!(owner.score(), -1.0);
                owner.set_score(f64::from(score));
            }
            for (score, owner) in (0..).zip(&owners) {
                assert_eq!(
                    (owner.bytes(), owner.score()),
                    (&bytes[..], f64::from(score))
                );
            }
        }
    }
}
