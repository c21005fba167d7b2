//! Growing and shrinking, one segment at a time.

use super::segment::{Segment, Slot};
use super::{Item, MERGE_LEN, SPLIT_LEN, Table, directory_index};

impl<T: Item> Table<T> {
    /// Points the directory at a segment for all of its range.
    pub(super) fn register(&mut self, index: usize) {
        let segment = &self.segments[index];
        let (start, depth) = (segment.start(), segment.depth);
        let directory = self.directory_mut(segment.lane);
        let (first, count) = (directory_index(directory, start), directory.len() >> depth);
        directory[first..][..count].fill(index as u32);
        self.note_width(index);
    }

    pub(super) fn note_width(&mut self, index: usize) {
        self.widest = self.widest.max(self.segments[index].slots().len() as u32);
    }

    #[cold]
    pub(super) fn grow(&mut self, index: usize) {
        // Small segments take bigger steps, as they pass quickly. Lanes may stay small in thousands.
        let small = if self.lanes.is_some() { 8 } else { 128 };
        let max_depth = self.max_depth();
        let segment = &mut self.segments[index];
        let (len, lane) = (segment.len(), segment.lane);
        if len < SPLIT_LEN || segment.depth == max_depth {
            segment.resize(len + if len < small { len / 2 + 1 } else { len / 16 });
            return self.note_width(index);
        }
        let (start, depth, due) = (segment.start(), segment.depth + 1, segment.due);
        let mut ahead = segment.items();
        ahead.by_ref().take(16).for_each(T::prefetch);
        let position = |item: &T| {
            ahead.next().inspect(|item| item.prefetch());
            item.hash().wrapping_mul(self.scramble)
        };
        let positions: Vec<u64> = segment.items().map(position).collect();
        drop(ahead);
        let mut low = segment.take_all();
        let middle = low.partition_point(|slot| slot.tag < 1 << 15);
        for (slot, position) in low.iter_mut().zip(positions) {
            slot.tag = (position << depth >> 48) as u16;
        }
        let high = low.split_off(middle);
        let half = |start, mut slots: Vec<Slot<T>>| {
            // Only items that shared a tag can be out of order.
            slots.sort_by_key(|slot| slot.tag);
            let room = slots.len() + 8;
            let mut half = Segment::new(lane, start, depth, slots, room);
            half.due = due;
            half
        };
        *segment = half(start, low);
        self.segments.push(half(start | 1 << (64 - depth), high));
        if self.directory(lane).len() < 1 << depth {
            let doubled = self.directory(lane).iter().flat_map(|&i| [i, i]).collect();
            self.set_directory(lane, doubled);
        }
        self.note_width(index);
        self.register(self.segments.len() - 1);
    }

    pub(super) fn shrink(&mut self, mut index: usize) {
        if self.len == 0 {
            return *self = Self {
                scramble: self.scramble,
                lanes: self.lanes.as_ref().map(|_| Box::default()),
                ..Self::default()
            };
        }
        while let Some(other) = self.mergeable_with(index) {
            index = self.merge(index, other);
        }
        let segment = &mut self.segments[index];
        if segment.len() == 0 && segment.depth == 0 {
            let lane = self.segments.swap_remove(index).lane;
            self.set_directory(lane, Vec::new());
            if index < self.segments.len() {
                self.register(index);
            }
        } else if segment.is_sparse() {
            segment.resize(segment.len() + segment.len() / 4);
            self.note_width(index);
        }
    }

    pub(super) fn mergeable_with(&self, index: usize) -> Option<usize> {
        let segment = &self.segments[index];
        let last_bit = 1_u64.checked_shl(64 - u32::from(segment.depth))?;
        let other = self.segment_of(segment.lane, segment.start() ^ last_bit)?;
        let buddy = &self.segments[other];
        (buddy.depth == segment.depth && buddy.len() + segment.len() < MERGE_LEN).then_some(other)
    }

    /// Joins two halves, and returns the index of the whole.
    #[cold]
    pub(super) fn merge(&mut self, one: usize, other: usize) -> usize {
        let (kept, freed) = (one.min(other), one.max(other));
        let mut high = self.segments.swap_remove(freed);
        let low = &mut self.segments[kept];
        if low.start() > high.start() {
            std::mem::swap(low, &mut high);
        }
        let mut slots = low.take_all();
        let middle = slots.len();
        slots.append(&mut high.take_all());
        for (index, slot) in slots.iter_mut().enumerate() {
            slot.tag = slot.tag >> 1 | u16::from(index >= middle) << 15;
        }
        let (due, room) = (low.due.min(high.due), slots.len() + slots.len() / 4);
        *low = Segment::new(low.lane, low.start(), low.depth - 1, slots, room);
        low.due = due;
        if let (0, lane) = (low.depth, low.lane) {
            self.set_directory(lane, vec![kept as u32]);
        }
        if self.segments.len() == 1 {
            self.segments.shrink_to_fit();
        }
        self.register(kept);
        if freed < self.segments.len() {
            self.register(freed);
        }
        kept
    }
}
