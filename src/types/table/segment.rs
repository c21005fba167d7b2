//! One segment of a table: a few kilobytes of slots, sorted by tag.
//!
//! A tag is the 16 bits of an item's position that follow the segment's prefix. It also gives the
//! item's home slot, so resizing and deleting never touch the items themselves.
//!
//! Invariants:
//! - Tags never decrease from one occupied slot to the next.
//! - An item sits at its home or after it, with no empty slot between.
//! - The last slot is empty, and an empty slot has the highest tag, so every probe ends.

use std::hint::select_unpredictable;

use triomphe::Arc;

use super::Item;
use crate::util::memory::{Mover, prefetch, size_class};
use crate::util::time::{Millis, NEVER};

/// The reference count that precedes the slots.
const HEADER: usize = size_of::<usize>();

#[derive(Clone)]
pub struct Slot<T> {
    pub tag: u16,
    pub item: Option<T>,
}

impl<T> Slot<T> {
    const EMPTY: Self = Self {
        tag: u16::MAX,
        item: None,
    };
}

#[derive(Clone)]
pub struct Segment<T> {
    slots: Arc<[Slot<T>]>,
    /// No item here is due before this.
    pub due: Millis,
    /// The first `depth` bits of every position here, at the top of the word.
    prefix: u32,
    /// Tags are spread over this many slots. The rest take the overflow.
    homes: u32,
    len: u32,
    pub depth: u8,
    /// It means something only in a table that has lanes.
    pub lane: u16,
}

impl<T: Item> Segment<T> {
    /// Builds a segment from occupied slots in tag order, with room for `room` items.
    pub fn new(lane: u16, start: u64, depth: u8, items: Vec<Slot<T>>, room: usize) -> Self {
        // A cluster's node may have thousands of tiny segments, whose spare slots add up.
        let (spare, overflow) = if room < 32 { (3, 2) } else { (8, 4) };
        let mut count = Self::slots_in_class(room + room / 7 + spare);
        let homes = count - count / 64 - overflow;
        let place = |next: usize, slot: &Slot<T>| next.max(home(slot.tag, homes));
        let end = items.iter().fold(0, |next, slot| place(next, slot) + 1);
        if end + 2 > count {
            count = Self::slots_in_class(end + 2);
        }
        let mut segment = Self {
            slots: (0..count).map(|_| Slot::EMPTY).collect(),
            due: NEVER,
            prefix: (start >> 32) as u32,
            homes: homes as u32,
            len: items.len() as u32,
            depth,
            lane,
        };
        let (slots, mut next) = (segment.slots_mut(), 0);
        for slot in items {
            let index = place(next, &slot);
            (slots[index], next) = (slot, index + 1);
        }
        segment
    }

    fn slots_in_class(at_least: usize) -> usize {
        (size_class(HEADER + at_least * size_of::<Slot<T>>()) - HEADER) / size_of::<Slot<T>>()
    }

    /// Rebuilds this with room for `room` items.
    pub fn resize(&mut self, room: usize) {
        let (start, depth, due) = (self.start(), self.depth, self.due);
        *self = Self::new(self.lane, start, depth, self.take_all(), room);
        self.due = due;
    }

    /// Empties the segment, and returns its occupied slots in order.
    pub fn take_all(&mut self) -> Vec<Slot<T>> {
        let mut items = Vec::with_capacity(std::mem::take(&mut self.len) as usize);
        let occupied = self.slots_mut().iter_mut().filter(|s| s.item.is_some());
        items.extend(occupied.map(|slot| std::mem::replace(slot, Slot::EMPTY)));
        items
    }

    /// The slots, copied first if a clone of the table shares them.
    #[inline]
    pub fn slots_mut(&mut self) -> &mut [Slot<T>] {
        if !self.slots.is_unique() {
            self.unshare();
        }
        Arc::get_mut(&mut self.slots).expect("made unique above")
    }

    /// Moves the slots if that closes a gap. Says whether they are this table's alone.
    pub fn defragment(&mut self, mover: &mut Mover) -> bool {
        mover.shared(&mut self.slots, |slot| std::mem::replace(slot, Slot::EMPTY));
        self.slots.is_unique()
    }

    #[cold]
    fn unshare(&mut self) {
        self.items().for_each(T::prefetch);
        self.slots = self.slots.iter().cloned().collect();
    }

    /// Returns the item's slot, or the item if the segment has to grow first.
    #[inline]
    pub fn insert(&mut self, position: u64, item: T) -> Result<usize, T> {
        let tag = self.tag(position);
        let index = self.seek(tag);
        let run = self.slots[index..].iter().take_while(|s| s.item.is_some());
        let gap = index + run.count();
        if self.len >= self.homes - self.homes / 8 || gap + 1 == self.slots.len() {
            return Err(item);
        }
        let item = Some(item);
        let mut carried = Slot { tag, item };
        for slot in &mut self.slots_mut()[index..=gap] {
            std::mem::swap(slot, &mut carried);
        }
        self.len += 1;
        Ok(index)
    }

    #[inline]
    pub fn remove(&mut self, mut index: usize) -> T {
        self.len -= 1;
        let homes = self.homes as usize;
        let slots = self.slots_mut();
        let removed = std::mem::replace(&mut slots[index], Slot::EMPTY);
        while slots[index + 1].item.is_some() && home(slots[index + 1].tag, homes) <= index {
            slots.swap(index, index + 1);
            index += 1;
        }
        removed.item.expect("an occupied slot")
    }
}

impl<T> Segment<T> {
    #[inline]
    pub fn slots(&self) -> &[Slot<T>] {
        &self.slots
    }

    pub fn items(&self) -> impl Iterator<Item = &T> + Clone {
        self.slots.iter().filter_map(|slot| slot.item.as_ref())
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn is_sparse(&self) -> bool {
        self.homes > 32 && self.len < self.homes / 3
    }

    pub fn heap_size(&self) -> usize {
        HEADER + size_of_val(self.slots())
    }

    /// The lowest position that belongs here.
    pub fn start(&self) -> u64 {
        u64::from(self.prefix) << 32
    }

    /// The lowest position of the next segment, or 0 after the last.
    pub fn end(&self) -> u64 {
        (self.start() | u64::MAX >> self.depth).wrapping_add(1)
    }

    #[inline]
    pub fn tag(&self, position: u64) -> u16 {
        (position << self.depth >> 48) as u16
    }

    /// The lowest position that has `tag`.
    pub fn position(&self, tag: u16) -> u64 {
        self.start() | u64::from(tag) << 48 >> self.depth
    }

    /// The slot where `tag` is or would go.
    #[inline(always)]
    pub fn seek(&self, tag: u16) -> usize {
        let mut index = home(tag, self.homes as usize);
        // Whatever follows an empty slot has a later home, and so a higher tag. So the slots with
        // lower tags come first, and the nearest can be searched without a branch to mispredict.
        if let Some(window) = self.slots[index..].first_chunk::<8>() {
            let pass = |at: usize, step: usize| {
                select_unpredictable(window[at + step - 1].tag < tag, at + step, at)
            };
            index += [4, 2, 1].into_iter().fold(0, pass);
        }
        while self.slots[index].tag < tag {
            index += 1;
        }
        index
    }

    #[inline(always)]
    pub fn lines(&self, position: u64, to_write: bool) -> SlotLines {
        let slots = self.slots.as_ptr().cast::<Slot<T>>();
        let home = slots.wrapping_add(home(self.tag(position), self.homes as usize));
        let header = if to_write {
            slots.wrapping_byte_sub(HEADER)
        } else {
            home
        };
        SlotLines([home, home.wrapping_add(7), header].map(<*const _>::cast))
    }
}

/// The memory that a lookup reads before it reaches its item. A write also checks the reference count.
#[derive(Clone, Copy)]
pub struct SlotLines([*const u8; 3]);

impl SlotLines {
    #[inline(always)]
    pub fn prefetch(self) {
        self.0.into_iter().for_each(prefetch);
    }
}

#[inline]
fn home(tag: u16, homes: usize) -> usize {
    (usize::from(tag) * homes) >> 16
}
