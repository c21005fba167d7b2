//! The header of an entry's block, and where it says that things are.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU32;

use crate::resp::SHARE_FROM;
use crate::util::memory::size_class;
use crate::util::time::Millis;

pub type Word = MaybeUninit<usize>;

pub const WORD: usize = size_of::<Word>();
pub const KIND: u32 = 0b1111;
pub const HAS_WORD: u32 = 1 << 4;
pub const HAS_DEADLINE: u32 = 1 << 5;
pub const LAYOUT: u32 = KIND | HAS_WORD | HAS_DEADLINE;
/// As of the last [`super::Entry::review_due`].
pub const HAS_TIMED_FIELDS: u32 = 1 << 6;
pub const EPOCH: u32 = 1 << 7;
pub const ACCESS_SHIFT: u32 = 8;

#[repr(C)]
pub struct Header {
    /// The bits named above, and 24 that record use. Atomic only so that a read can record itself.
    pub meta: AtomicU32,
    /// With a word, the key's length. Without, that in the low half and the string's in the high.
    pub lens: u32,
}

/// Where things are in a block.
#[derive(Clone, Copy)]
pub struct Shape {
    pub layout: u32,
    pub key_len: usize,
    pub string_len: usize,
}

impl Shape {
    #[inline]
    pub fn new(layout: u32, key: &[u8], string_len: usize, deadline: Option<Millis>) -> Self {
        let layout = layout & !HAS_DEADLINE | deadline.map_or(0, |_| HAS_DEADLINE);
        Self {
            layout,
            key_len: key.len(),
            string_len,
        }
    }

    #[inline]
    pub fn has(self, bit: u32) -> bool {
        self.layout & bit != 0
    }

    #[inline]
    pub fn deadline_at(self) -> usize {
        size_of::<Header>() + usize::from(self.has(HAS_WORD)) * WORD
    }

    #[inline]
    pub fn key_at(self) -> usize {
        self.deadline_at() + usize::from(self.has(HAS_DEADLINE)) * size_of::<Millis>()
    }

    #[inline]
    pub fn string_at(self) -> usize {
        self.key_at() + self.key_len
    }

    #[inline]
    pub fn size(self) -> usize {
        size_class(self.string_at() + self.string_len)
    }

    #[inline]
    pub fn lens(self) -> u32 {
        debug_assert!(self.has(HAS_WORD) || fits_inline(self.key_len, self.string_len));
        u32::try_from(self.key_len | self.string_len << 16).expect("a key shorter than 4 GiB")
    }
}

#[inline]
pub fn fits_inline(key_len: usize, string_len: usize) -> bool {
    key_len <= u16::MAX.into() && string_len < SHARE_FROM
}
