//! The list: byte strings in order, cheap to change at either end.
//!
//! A small list is one packed run of elements ([`small`]). A large one is a deque of such runs
//! ([`deque`]), each in a shared block with room to grow outwards ([`chunk`]). It turns small again
//! at half the limit, so that a list that hovers around the limit does not keep converting.

mod chunk;
mod deque;
mod element;
mod small;
#[cfg(test)]
mod tests;

use std::collections::vec_deque;
use std::mem::take;
use std::ops::Range;

use self::chunk::Chunk;
use self::deque::Deque;
use self::element::{Run, RunBuffer};
use self::small::run;
use super::{Collection, Compact, Form};
use crate::util::bytes::same;
use crate::util::memory::Mover;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum End {
    Front,
    Back,
}

impl End {
    pub fn opposite(self) -> Self {
        match self {
            Self::Front => Self::Back,
            Self::Back => Self::Front,
        }
    }

    /// The indexes of the `count` items at this end of a sequence of `len`, or of all it has.
    #[inline]
    pub fn indexes(self, count: usize, len: usize) -> Range<usize> {
        match self {
            Self::Front => 0..count.min(len),
            Self::Back => len.saturating_sub(count)..len,
        }
    }
}

/// How large a list may be and stay packed, as `list-max-listpack-size` says it: a number of
/// elements (within 8 KiB), or from -1 to -5 for 4 to 64 KiB.
#[derive(Clone, Copy)]
pub struct Limit(pub i64);

impl Limit {
    /// Redis spends a byte more on each element, and clients can see where it converts.
    #[inline]
    fn admits(self, count: usize, size: usize) -> bool {
        let bytes = size + count;
        match usize::try_from(self.0) {
            Ok(most) => count <= most.max(1) && bytes <= 8192,
            Err(_) => bytes <= 2048 << self.0.unsigned_abs().min(5),
        }
    }
}

#[derive(Clone, Default)]
pub struct List(Compact<Deque>);

impl List {
    #[inline]
    pub fn push(&mut self, end: End, element: &[u8], limit: Limit) {
        self.make_room(1, element, limit);
        match self.0.get_mut() {
            Form::Packed(packed) => small::push(packed, end, element),
            Form::Big(deque) => deque.push(end, element),
        }
    }

    /// Pushes `elements` at the back. A list that stays packed moves only once.
    pub fn append<'e>(
        &mut self,
        elements: impl ExactSizeIterator<Item = &'e [u8]> + Clone,
        limit: Limit,
    ) {
        let size: usize = elements.clone().map(element::size).sum();
        match self.0.get_mut() {
            Form::Packed(packed)
                if limit.admits(
                    run(packed).count + elements.len(),
                    run(packed).bytes.len() + size,
                ) =>
            {
                let mut new = RunBuffer::with_capacity(size);
                elements.for_each(|element| new.push(element));
                small::append(packed, new.run());
            }
            _ => elements.for_each(|element| self.push(End::Back, element, limit)),
        }
    }

    /// The element at `end`. To pop is to read, and then to [`Self::discard`].
    #[inline]
    pub fn peek(&self, end: End) -> Option<&[u8]> {
        match (self.0.get(), end) {
            (Form::Packed(packed), End::Front) => run(packed).next(),
            (Form::Packed(packed), End::Back) => run(packed).next_back(),
            (Form::Big(deque), _) => deque.peek(end),
        }
    }

    /// Removes `count` elements, which must exist, from `end`.
    #[inline]
    pub fn discard(&mut self, end: End, count: usize) {
        match self.0.get_mut() {
            Form::Packed(packed) => small::remove(packed, end.indexes(count, run(packed).count)),
            Form::Big(deque) => deque.discard(end, count),
        }
        self.repack();
    }

    pub fn get(&self, index: usize) -> Option<&[u8]> {
        (index < self.len()).then(|| self.range(index..index + 1).next())?
    }

    /// The elements at `indexes`, which must exist.
    #[inline]
    pub fn range(&self, indexes: Range<usize>) -> Iter<'_> {
        match self.0.get() {
            Form::Packed(packed) => Iter::of(run(packed).range(indexes)),
            Form::Big(deque) => deque.range(indexes),
        }
    }

    pub fn iter(&self) -> Iter<'_> {
        self.range(0..self.len())
    }

    /// Puts `element` at `index`, which may be the length, and moves the rest along.
    pub fn insert(&mut self, index: usize, element: &[u8], limit: Limit) {
        match index {
            0 => self.push(End::Front, element, limit),
            _ if index == self.len() => self.push(End::Back, element, limit),
            _ => self.splice(index, 0, element, limit),
        }
    }

    /// Replaces the element at `index`, which must exist.
    pub fn set(&mut self, index: usize, element: &[u8], limit: Limit) {
        self.splice(index, 1, element, limit);
        self.repack();
    }

    /// The indexes of the elements that equal `wanted`, among the `within` nearest to `end`, and
    /// starting from there.
    pub fn positions(&self, wanted: &[u8], end: End, within: usize) -> impl Iterator<Item = usize> {
        let indexes = end.indexes(within, self.len());
        let mut elements = self.range(indexes.clone()).zip(indexes);
        std::iter::from_fn(move || {
            let is_wanted = |(element, _): &(&[u8], usize)| same(element, wanted);
            let found = match end {
                End::Front => elements.find(is_wanted),
                End::Back => elements.rfind(is_wanted),
            };
            found.map(|(_, index)| index)
        })
    }

    /// Removes up to `most` elements that equal `unwanted`, from `end` on. Returns how many.
    pub fn remove(&mut self, unwanted: &[u8], end: End, most: usize) -> usize {
        let len = self.len();
        let found = self
            .positions(unwanted, end, len)
            .take(most)
            .map(|index| index..index + 1);
        let Some(indexes) = found.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
            return 0;
        };
        match self.0.get_mut() {
            Form::Packed(packed) if indexes.len() == 1 => small::remove(packed, indexes),
            Form::Packed(packed) => {
                *packed = small::pack(run(packed).without(unwanted, indexes).run())
            }
            Form::Big(deque) => deque.remove_equal(unwanted, indexes),
        }
        self.repack();
        len - self.len()
    }

    /// Puts `element` in place of the `replaced` elements at `index`: none or one.
    fn splice(&mut self, index: usize, replaced: usize, element: &[u8], limit: Limit) {
        self.make_room(1 - replaced, element, limit);
        match self.0.get_mut() {
            Form::Packed(packed) => small::replace(packed, index..index + replaced, element),
            Form::Big(deque) => deque.splice(index, replaced, element),
        }
    }

    /// Leaves the packed form if `more` elements and the bytes of `element` would outgrow it.
    #[inline]
    fn make_room(&mut self, more: usize, element: &[u8], limit: Limit) {
        if let Form::Packed(packed) = self.0.get()
            && !limit.admits(
                run(packed).count + more,
                run(packed).bytes.len() + element::size(element) + (1 - more),
            )
        {
            self.0 = Compact::big(Deque::new(run(packed), limit));
        }
    }

    #[inline]
    fn repack(&mut self) {
        if let Form::Big(deque) = self.0.get()
            && let Some(run) = deque.as_small()
        {
            self.0 = Compact::packed(small::pack(run));
        }
    }
}

impl Collection for List {
    #[inline]
    fn len(&self) -> usize {
        match self.0.get() {
            Form::Packed(packed) => run(packed).count,
            Form::Big(deque) => deque.len(),
        }
    }

    fn defragment(&mut self, cursor: u64, mover: &mut Mover) -> u64 {
        self.0
            .defragment(mover, |deque, mover| deque.defragment(cursor, mover))
    }

    fn encoding(&self) -> &'static str {
        match self.0.get() {
            Form::Packed(_) => "listpack",
            Form::Big(_) => "quicklist",
        }
    }

    fn heap_size(&self, samples: usize) -> usize {
        match self.0.get() {
            Form::Packed(packed) => packed.heap_size(),
            Form::Big(deque) => deque.heap_size(samples),
        }
    }

    fn prefetch(&self) {
        self.0.prefetch();
    }
}

/// Elements in order, from either end.
#[derive(Clone)]
pub struct Iter<'a> {
    front: Run<'a>,
    middle: vec_deque::Iter<'a, Chunk>,
    back: Run<'a>,
    len: usize,
}

impl<'a> Iter<'a> {
    #[inline]
    fn of(run: Run<'a>) -> Self {
        Self {
            front: run,
            middle: vec_deque::Iter::default(),
            back: Run::default(),
            len: run.count,
        }
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.len = self.len.checked_sub(1)?;
        if self.front.count == 0 {
            self.front = self
                .middle
                .next()
                .map_or_else(|| take(&mut self.back), Chunk::run);
        }
        self.front.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl<'a> DoubleEndedIterator for Iter<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<&'a [u8]> {
        self.len = self.len.checked_sub(1)?;
        if self.back.count == 0 {
            self.back = self
                .middle
                .next_back()
                .map_or_else(|| take(&mut self.front), Chunk::run);
        }
        self.back.next_back()
    }
}

impl ExactSizeIterator for Iter<'_> {}
