//! Entries that hold strings. Their `unsafe` rests on the invariants in the parent module.

use std::{ptr, slice};

use super::shape::{HAS_WORD, Header, Shape, Word, fits_inline};
use super::{Entry, into_word};
use crate::shard::{Kind, LongString, Str};
use crate::util::memory::{LINE, prefetch};
use crate::util::time::Millis;

/// The processor's own prefetcher has caught on by then.
const MOST_PREFETCHED: usize = 2 << 10;
impl Entry {
    #[inline]
    pub fn string(key: &[u8], value: &[u8], deadline: Option<Millis>) -> Self {
        if !fits_inline(key.len(), value.len()) {
            return Self::owned_string(key, value.to_vec(), deadline);
        }
        // SAFETY: the layout has no word, and the lengths fit.
        unsafe { Self::build(Kind::String as u32, Word::uninit(), key, value, deadline) }
    }

    /// Like [`Self::string`], but a long value is not copied.
    pub fn owned_string(key: &[u8], value: Vec<u8>, deadline: Option<Millis>) -> Self {
        if fits_inline(key.len(), value.len()) {
            return Self::string(key, &value, deadline);
        }
        Self::long_string(key, LongString::own(value), deadline)
    }

    pub fn long_string(key: &[u8], value: LongString, deadline: Option<Millis>) -> Self {
        let word = into_word(value);
        // SAFETY: the word is a long string.
        unsafe { Self::build(Kind::String as u32 | HAS_WORD, word, key, &[], deadline) }
    }

    #[inline]
    pub fn as_string(&self) -> Option<Str<'_>> {
        let shape = self.shape();
        if !shape.has(HAS_WORD) {
            let (bytes, shared) = (self.inline_string(), None);
            return Some(Str { bytes, shared });
        }
        // SAFETY: a string's word is a long string.
        let long = (self.kind() == Kind::String).then(|| unsafe { &*self.word::<LongString>() })?;
        Some(Str {
            bytes: long.as_ref(),
            shared: Some(long),
        })
    }

    /// Makes this a string, whatever it was.
    #[inline]
    pub fn set_string(&mut self, value: &[u8], deadline: Option<Millis>) {
        let old = self.shape();
        let new = Shape::new(old.layout, self.key(), value.len(), deadline);
        let is_same_layout = !old.has(HAS_WORD) && new.layout == old.layout;
        if !is_same_layout || !fits_inline(new.key_len, new.string_len) || new.size() != old.size()
        {
            return self
                .replace(Self::string(self.key(), value, deadline))
                .discard();
        }
        // SAFETY: the block has the new shape's size, and the value is borrowed from elsewhere.
        unsafe {
            (*self.at(0).cast::<Header>()).lens = new.lens();
            ptr::copy_nonoverlapping(value.as_ptr(), self.at(new.string_at()), value.len());
        }
        self.set_deadline(deadline);
    }

    /// The bytes of a string, padded with zeros to at least `min_len`. `None` for another kind.
    #[inline]
    pub fn string_mut(&mut self, min_len: usize) -> Option<&mut [u8]> {
        let len = self.as_string()?.len();
        let old = self.shape();
        if len < min_len && !old.has(HAS_WORD) {
            let new = Shape {
                string_len: min_len,
                ..old
            };
            if fits_inline(new.key_len, min_len) && new.size() == old.size() {
                // SAFETY: the block has the new shape's size.
                unsafe {
                    self.at(old.string_at() + len).write_bytes(0, min_len - len);
                    (*self.at(0).cast::<Header>()).lens = new.lens();
                }
            } else {
                let mut padded = vec![0; min_len];
                padded[..len].copy_from_slice(self.inline_string());
                self.replace(Self::owned_string(self.key(), padded, self.deadline()));
            }
        }
        let shape = self.shape();
        // SAFETY: see the invariants; `self` is the only owner of the block.
        unsafe {
            if !shape.has(HAS_WORD) {
                return Some(slice::from_raw_parts_mut(
                    self.at(shape.string_at()),
                    shape.string_len,
                ));
            }
            Some((*self.word::<LongString>()).make_mut(min_len))
        }
    }

    /// Starts loading what prefetching the entry leaves of a short string, and says whether there was any.
    #[inline]
    pub fn prefetch_string(&self) -> bool {
        let shape = self.shape();
        let end = (shape.string_at() + shape.string_len).min(MOST_PREFETCHED);
        let is_longer = end > LINE && !shape.has(HAS_WORD);
        if is_longer {
            let offsets = (2 * LINE..end).step_by(LINE).chain([LINE, end - 1]);
            offsets.for_each(|offset| prefetch(self.at(offset)));
        }
        is_longer
    }
}
