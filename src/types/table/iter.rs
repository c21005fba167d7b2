//! Walks a table's items.
//!
//! One slot in five is empty, at random, so a test of each would often be mispredicted. Instead a
//! group of slots is turned into a mask without branching. A group's items are prefetched while
//! the group before it is read.

use std::{iter, mem, slice};

use super::segment::{Segment, Slot};
use super::{Item, Table};

/// The slots in a group.
const GROUP: usize = u32::BITS as usize;

impl<T: Item> Table<T> {
    /// Every item, prefetched a little ahead.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> + Clone {
        let none = || Group {
            slots: &[],
            unread: 0,
        };
        Iter {
            current: none(),
            ahead: none(),
            slots: &[],
            segments: self.segments.iter(),
            left: self.len,
        }
    }
}

#[derive(Clone)]
struct Iter<'a, T> {
    current: Group<'a, T>,
    ahead: Group<'a, T>,
    /// What follows the group ahead in its segment.
    slots: &'a [Slot<T>],
    segments: slice::Iter<'a, Segment<T>>,
    left: usize,
}

impl<T: Item> Iter<'_, T> {
    #[inline(never)]
    fn advance(&mut self) {
        if self.slots.is_empty() {
            self.slots = self.segments.next().map_or(&[], Segment::slots);
        }
        let slots;
        (slots, self.slots) = self.slots.split_at(self.slots.len().min(GROUP));
        let mark = |mask: u32, slot: &Slot<T>| mask << 1 | u32::from(slot.item.is_some());
        let unread = slots.iter().rfold(0, mark);
        let mut group = Group { slots, unread };
        self.current = mem::replace(&mut self.ahead, group.clone());
        iter::from_fn(|| group.take()).for_each(T::prefetch);
    }
}

impl<'a, T: Item> Iterator for Iter<'a, T> {
    type Item = &'a T;

    #[inline]
    fn next(&mut self) -> Option<&'a T> {
        self.left = self.left.checked_sub(1)?;
        while self.current.unread == 0 {
            self.advance();
        }
        self.current.take()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<T: Item> ExactSizeIterator for Iter<'_, T> {}

#[derive(Clone)]
struct Group<'a, T> {
    slots: &'a [Slot<T>],
    /// A bit for each slot whose item is yet to be taken.
    unread: u32,
}

impl<'a, T> Group<'a, T> {
    #[inline]
    fn take(&mut self) -> Option<&'a T> {
        let slot = self.slots.get(self.unread.trailing_zeros() as usize)?;
        self.unread &= self.unread - 1;
        slot.item.as_ref()
    }
}
