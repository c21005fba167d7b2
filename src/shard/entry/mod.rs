//! A key, its value and its deadline in one allocation.
//!
//! ```text
//! a short string      [header][deadline?][key][bytes]
//! anything else       [header][word][deadline?][key]
//! ```
//!
//! The header is 8 bytes. The word is a collection, or a long string behind a reference count, which
//! replies and snapshots share instead of copying. The block is always the allocator's size class
//! for its contents, so a value that changes little changes in place.
//!
//! Invariants, on which every `unsafe` block here rests:
//! - The block was allocated with `shape().size()` bytes, and all that the shape names is initialised.
//! - If the shape has a word, it holds a live value of the type that the kind names.

mod shape;
mod string;
#[cfg(test)]
mod tests;

use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{ptr, slice};

use self::shape::{
    ACCESS_SHIFT, EPOCH, HAS_DEADLINE, HAS_TIMED_FIELDS, HAS_WORD, Header, KIND, LAYOUT, Shape,
    WORD, Word,
};
use super::{AnyCollection, Key, Kind, LongString, Stored};
use crate::types::Address;
use crate::types::table::Item;
use crate::util::background;
use crate::util::memory::Mover;
use crate::util::time::{Millis, NEVER};

pub(super) fn into_word<T>(value: T) -> Word {
    const { assert!(size_of::<T>() == WORD && align_of::<T>() <= WORD) };
    // SAFETY: the sizes are equal, any bits are a valid `MaybeUninit`, and the value is not dropped.
    unsafe { std::mem::transmute_copy(&ManuallyDrop::new(value)) }
}

/// The address is marked if anything in the entry has a deadline.
pub struct Entry(Address);

impl Entry {
    pub fn collection<T: Stored>(key: &[u8], value: T, deadline: Option<Millis>) -> Self {
        let word = into_word(value);
        // SAFETY: the word is a `T`, which the kind names.
        let mut entry = unsafe { Self::build(T::KIND as u32 | HAS_WORD, word, key, &[], deadline) };
        entry.review_due();
        entry
    }

    /// # Safety
    /// If `meta` has a word, `word` is a value of its kind that nothing else owns, and `string` is
    /// empty. If not, the key and the string fit inline.
    #[inline]
    unsafe fn build(
        meta: u32,
        word: Word,
        key: &[u8],
        string: &[u8],
        deadline: Option<Millis>,
    ) -> Self {
        let shape = Shape::new(meta & LAYOUT, key, string.len(), deadline);
        let address = Address::allocate(shape.size());
        let block = address.pointer();
        let meta = AtomicU32::new(meta & !LAYOUT | shape.layout);
        // SAFETY: every offset is inside the new block, and those of words are multiples of 8.
        unsafe {
            block.cast::<Header>().write(Header {
                meta,
                lens: shape.lens(),
            });
            if shape.has(HAS_WORD) {
                block.add(size_of::<Header>()).cast::<Word>().write(word);
            }
            if let Some(deadline) = deadline {
                block
                    .add(shape.deadline_at())
                    .cast::<Millis>()
                    .write(deadline);
            }
            ptr::copy_nonoverlapping(key.as_ptr(), block.add(shape.key_at()), key.len());
            ptr::copy_nonoverlapping(string.as_ptr(), block.add(shape.string_at()), string.len());
        }
        Self(address.marked(deadline.is_some()))
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        Kind::ALL[(self.meta() & KIND) as usize]
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        let shape = self.shape();
        // SAFETY: see the invariants.
        unsafe { slice::from_raw_parts(self.at(shape.key_at()), shape.key_len) }
    }

    /// The last instant at which the key is alive.
    #[inline]
    pub fn deadline(&self) -> Option<Millis> {
        let shape = self.shape();
        let deadline = self.at(shape.deadline_at()).cast::<Millis>();
        // SAFETY: see the invariants.
        shape.has(HAS_DEADLINE).then(|| unsafe { deadline.read() })
    }

    #[inline]
    pub fn is_expired(&self, now: Millis) -> bool {
        self.may_be_due() && self.deadline().is_some_and(|deadline| deadline < now)
    }

    /// Whether this is a hash in which some field has a deadline.
    #[inline]
    pub fn has_timed_fields(&self) -> bool {
        self.meta() & HAS_TIMED_FIELDS != 0
    }

    /// 24 bits that say how recently, or how often, the key was used.
    #[inline]
    pub fn access(&self) -> u32 {
        self.meta() >> ACCESS_SHIFT
    }

    #[inline]
    pub fn set_access(&self, access: u32) {
        let (old, low_bits) = (self.meta(), (1 << ACCESS_SHIFT) - 1);
        let new = old & low_bits | access << ACCESS_SHIFT;
        // Skipping the store keeps the cache line clean, and shared between cores.
        if new != old {
            self.header().meta.store(new, Relaxed);
        }
    }

    /// See `snapshot.rs`.
    #[inline]
    pub(super) fn epoch(&self) -> bool {
        self.meta() & EPOCH != 0
    }

    #[inline]
    pub(super) fn set_epoch(&self, epoch: bool) {
        let meta = self.meta() & !EPOCH | if epoch { EPOCH } else { 0 };
        self.header().meta.store(meta, Relaxed);
    }

    #[inline]
    pub fn get<T: Stored>(&self) -> Option<&T> {
        // SAFETY: only `T` has this kind.
        (self.meta() & KIND == T::KIND as u32).then(|| unsafe { &*self.word() })
    }

    #[inline]
    pub fn get_mut<T: Stored>(&mut self) -> Option<&mut T> {
        // SAFETY: only `T` has this kind, and `self` is the only owner.
        (self.meta() & KIND == T::KIND as u32).then(|| unsafe { &mut *self.word() })
    }

    #[inline]
    pub fn as_collection(&self) -> Option<&dyn AnyCollection> {
        // SAFETY: see the invariants.
        self.kind()
            .typed(self.word())
            .map(|value| unsafe { &*value })
    }

    #[inline]
    pub fn set_deadline(&mut self, deadline: Option<Millis>) {
        let shape = self.shape();
        match deadline {
            // SAFETY: the shape has room for it.
            Some(deadline) if shape.has(HAS_DEADLINE) => unsafe {
                self.at(shape.deadline_at())
                    .cast::<Millis>()
                    .write(deadline);
            },
            None if !shape.has(HAS_DEADLINE) => {}
            _ => self.rebuild(None, deadline),
        }
    }

    /// The same value and deadline under another key.
    pub fn renamed(mut self, key: &[u8]) -> Self {
        if self.shape().has(HAS_WORD) {
            self.rebuild(Some(key), self.deadline());
        } else {
            self.replace(Self::string(key, self.inline_string(), self.deadline()));
        }
        self
    }

    /// Puts `new` in this entry's place, with its record of use and its epoch, and returns the old one.
    pub fn replace(&mut self, new: Self) -> Self {
        new.set_access(self.access());
        new.set_epoch(self.epoch());
        std::mem::replace(self, new)
    }

    /// Brings the mark up to date after a change inside a collection, and returns [`Item::due`].
    #[inline]
    pub fn review_due(&mut self) -> Millis {
        let inner = self.as_collection().map_or(NEVER, AnyCollection::first_due);
        if self.has_timed_fields() != (inner != NEVER) {
            self.header()
                .meta
                .store(self.meta() ^ HAS_TIMED_FIELDS, Relaxed);
        }
        self.0 = self
            .0
            .marked(inner != NEVER || self.shape().has(HAS_DEADLINE));
        inner.min(self.deadline().unwrap_or(NEVER))
    }

    /// The bytes on the heap, estimated from `samples` elements where need be.
    pub fn heap_size(&self, samples: usize) -> usize {
        let long = self.as_string().and_then(|string| string.shared);
        let long = long.map_or(0, LongString::heap_size);
        self.shape().size() + long + self.as_collection().map_or(0, |c| c.bytes_held(samples))
    }

    /// Moves the entry's own block, if that closes a gap.
    pub fn defragment(&mut self, mover: &mut Mover) {
        // SAFETY: see the invariants; `self` is the only owner of the block.
        unsafe { self.0.defragment(self.shape().size(), mover) }
    }

    /// See [`crate::types::Collection::defragment`].
    pub fn defragment_value(&mut self, cursor: u64, mover: &mut Mover) -> u64 {
        let value = self.kind().typed(self.word());
        // SAFETY: see the invariants; `self` is the only owner of the word.
        value.map_or(0, |value| unsafe { &mut *value }.move_some(cursor, mover))
    }

    /// Drops this, on another thread if that would take longer than handing it over.
    #[inline]
    pub fn discard(self) {
        let has_many_blocks = |value: &dyn AnyCollection| value.elements() > 1024;
        if self.shape().has(HAS_WORD)
            && (self.as_collection().is_some_and(has_many_blocks) || self.heap_size(1) > 4 << 20)
        {
            background::free(self, 1);
        }
    }

    /// Moves the value to a new block. Only an entry with a word may take a new key.
    fn rebuild(&mut self, key: Option<&[u8]>, deadline: Option<Millis>) {
        let shape = self.shape();
        assert!(shape.has(HAS_WORD) || key.is_none());
        // SAFETY: the word passes to the new block, and the old one is freed without dropping it.
        unsafe {
            let word = if shape.has(HAS_WORD) {
                self.word::<Word>().read()
            } else {
                Word::uninit()
            };
            let key = key.unwrap_or(self.key());
            let new = Self::build(self.meta(), word, key, self.inline_string(), deadline);
            ManuallyDrop::new(std::mem::replace(self, new))
                .0
                .free(shape.size());
        }
        self.review_due();
    }

    /// Empty, if the entry has a word.
    #[inline]
    fn inline_string(&self) -> &[u8] {
        let shape = self.shape();
        // SAFETY: see the invariants.
        unsafe { slice::from_raw_parts(self.at(shape.string_at()), shape.string_len) }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: every block starts with one.
        unsafe { &*self.at(0).cast() }
    }

    #[inline]
    fn meta(&self) -> u32 {
        self.header().meta.load(Relaxed)
    }

    #[inline]
    fn shape(&self) -> Shape {
        let (layout, lens) = (self.meta() & LAYOUT, self.header().lens as usize);
        let is_split = layout & HAS_WORD == 0;
        let (key_len, string_len) = if is_split {
            (lens & 0xffff, lens >> 16)
        } else {
            (lens, 0)
        };
        Shape {
            layout,
            key_len,
            string_len,
        }
    }

    #[inline]
    fn at(&self, offset: usize) -> *mut u8 {
        self.0.pointer().wrapping_add(offset)
    }

    #[inline]
    fn word<T>(&self) -> *mut T {
        self.at(size_of::<Header>()).cast()
    }
}

impl Item for Entry {
    fn hash(&self) -> u64 {
        Key::new(self.key()).hash()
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
        if !self.may_be_due() {
            return NEVER;
        }
        let inner = self.as_collection().map_or(NEVER, AnyCollection::first_due);
        inner.min(self.deadline().unwrap_or(NEVER))
    }
}

/// Cheap for large values, which the clone shares until either side writes.
impl Clone for Entry {
    fn clone(&self) -> Self {
        let long = self.as_string().and_then(|string| string.shared);
        let word = match (self.as_collection(), long) {
            (Some(collection), _) => collection.clone_word(),
            (None, Some(long)) => into_word(long.clone()),
            (None, None) => Word::uninit(),
        };
        let string = self.inline_string();
        // SAFETY: the shape is this entry's, and the word a new value of the same kind.
        let mut clone =
            unsafe { Self::build(self.meta(), word, self.key(), string, self.deadline()) };
        clone.review_due();
        clone
    }
}

impl Drop for Entry {
    #[inline]
    fn drop(&mut self) {
        let shape = self.shape();
        // SAFETY: see the invariants.
        unsafe {
            if shape.has(HAS_WORD) {
                match self.kind().typed(self.word()) {
                    Some(collection) => collection.drop_in_place(),
                    None => self.word::<LongString>().drop_in_place(),
                }
            }
            self.0.free(shape.size());
        }
    }
}
