//! What the keyspace needs to know of a value that is not a plain string.

use crate::util::memory::Mover;
use crate::util::time::{Millis, NEVER};

/// A collection with fewer elements is likely to be in the cache after its first few lookups.
const CACHED_LEN: usize = 4096;
/// More lookups than this, started at once, would only push each other out of the cache.
const MAX_BURST: usize = 128;

/// A value that lives in one word of its key's entry.
///
/// Cloning a large one must be cheap, and a later write to either copy must copy only a chunk: that
/// is how a snapshot takes a value without holding up its writers.
pub trait Collection: Clone + Default + Send + Sync + 'static {
    /// Whether the key goes away with the last element. Only a stream's stays.
    const VANISHES_WHEN_EMPTY: bool = true;

    fn len(&self) -> usize;

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The present form, under the name that `OBJECT ENCODING` has for its like in Redis.
    fn encoding(&self) -> &'static str;

    /// The bytes held on the heap. Where counting means visiting every element, it is estimated
    /// from `samples` of them.
    fn heap_size(&self, samples: usize) -> usize;

    /// Starts loading what a command reads first.
    fn prefetch(&self) {}

    /// Starts loading what a lookup of `element` reads. Each `stage`, from 0 to 1, follows a
    /// pointer that the one before has loaded.
    fn prefetch_element(&self, _element: &[u8], _stage: u8) {}

    /// Starts the lookups of several elements, so that their cache misses overlap.
    #[inline]
    fn prefetch_elements<'e>(&self, elements: impl ExactSizeIterator<Item = &'e [u8]> + Clone)
    where
        Self: Sized,
    {
        if elements.len() > 1 && self.len() > CACHED_LEN {
            for stage in 0..2 {
                for element in elements.clone().take(MAX_BURST) {
                    self.prefetch_element(element, stage);
                }
            }
        }
    }

    /// Moves a small part of this, from `cursor` on, where that closes gaps in memory. Returns the
    /// next cursor. The first is 0, and so is the one after the last. Any cursor is safe.
    fn defragment(&mut self, _cursor: u64, _mover: &mut Mover) -> u64 {
        0
    }

    /// No element's deadline is earlier than this. An element is alive up to and at its deadline.
    fn due(&self) -> Millis {
        NEVER
    }
}
