//! The length that precedes a string inside a packed collection.
//!
//! ```text
//! [length: 1 byte]             below 255
//! [255][length: 4 bytes]       otherwise
//! ```
//!
//! Unlike a varint, reading one costs a single well-predicted branch.

use std::ops::Deref;

use smallvec::SmallVec;

use crate::util::hash::hash;

/// However high the limits are set, a packed collection grows no further than this.
pub const MAX_PACKED_BYTES: usize = 1 << 30;

const LONG: u8 = u8::MAX;

pub struct Prefix([u8; 5]);

impl Prefix {
    /// The prefix of `text`, which must be shorter than 4 GiB.
    #[inline]
    pub fn of(text: &[u8]) -> Self {
        let len = u32::try_from(text.len()).expect("less than 4 GiB");
        let [a, b, c, d] = len.to_le_bytes();
        Self([len.min(LONG.into()) as u8, a, b, c, d])
    }

    /// The length at the start of `bytes`, and what follows it.
    #[inline]
    pub fn read(bytes: &[u8]) -> Option<(usize, &[u8])> {
        let (&first, rest) = bytes.split_first()?;
        if first != LONG {
            return Some((first.into(), rest));
        }
        std::hint::cold_path();
        let (len, rest) = rest.split_first_chunk()?;
        Some((u32::from_le_bytes(*len) as usize, rest))
    }
}

impl Deref for Prefix {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        if self.0[0] == LONG {
            &self.0
        } else {
            &self.0[..1]
        }
    }
}

/// Where a packed collection is put together, to be allocated once.
pub type Scratch = SmallVec<[u8; 1024]>;

/// Whether elements may be packed, given the longest string of each.
pub fn fit_packed(mut lens: impl Iterator<Item = usize>, longest: usize) -> bool {
    // An element has at most two strings, their prefixes and a deadline.
    let add = |total: usize, len| (len <= longest).then(|| total + 2 * len + 18);
    lens.try_fold(0, add)
        .is_some_and(|total| total <= MAX_PACKED_BYTES)
}

/// Only texts whose hashes agree are compared, so the table holds nothing but hashes.
pub fn are_distinct<'a>(texts: impl ExactSizeIterator<Item = &'a [u8]> + Clone) -> bool {
    const FREE: u32 = 0;
    let mask = (4 * texts.len()).next_power_of_two() - 1;
    let mut seen = SmallVec::<[u32; 512]>::from_elem(FREE, mask + 1);
    let seen = &mut seen[..];
    texts.clone().enumerate().all(|(index, text)| {
        let hash = hash(text);
        let (mut at, print) = (hash as usize & mask, (hash >> 32) as u32 | 1);
        while seen[at] != FREE {
            if seen[at] == print && texts.clone().take(index).any(|earlier| earlier == text) {
                return false;
            }
            at = (at + 1) & mask;
        }
        seen[at] = print;
        true
    })
}
