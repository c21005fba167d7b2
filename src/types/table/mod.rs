//! The hash table of the keyspace and of large hashes, sets and sorted sets.
//!
//! An item's *position* is its hash, scrambled for this table. Items are kept in position order:
//! the first bits pick a segment through a directory, and the next 16 pick a slot in it.
//!
//! ```text
//! directory   [00][01][10][11]
//!               \  /    |   |
//! segments     [ 0.. ] [10][11]      each at most 8 KiB of (tag, item) slots, sorted by tag
//! ```
//!
//! A segment grows one size class at a time and then splits, so the table is about four fifths
//! full at every size and no insert moves more than a segment. Because the order is the same at
//! every size, a scan's cursor is just a position: it misses nothing and repeats nothing, however
//! the table grows between calls. Clones share segments until either side writes.

mod iter;
mod lanes;
mod resize;
mod segment;
mod sweep;
#[cfg(test)]
mod tests;

pub use self::lanes::LANES;
use self::lanes::{Lanes, lane_of};
pub use self::segment::SlotLines;
use self::segment::{Segment, Slot};
pub use self::sweep::Hand;
use crate::util::time::{Millis, NEVER};

/// A segment that is full and holds this many splits rather than grows.
const SPLIT_LEN: usize = 800;
/// Two halves that hold fewer than this between them merge.
const MERGE_LEN: usize = 256;
/// With the tag, this keeps a cursor within [`CURSOR_BITS`].
const MAX_DEPTH: u8 = 31;
/// Every cursor is below `1 << CURSOR_BITS`.
pub const CURSOR_BITS: u32 = MAX_DEPTH as u32 + u16::BITS;

/// What a table holds. Six bytes make a slot of eight.
pub trait Item: Clone {
    /// The hash that the item was inserted with.
    fn hash(&self) -> u64;

    /// Starts loading whatever the item points to.
    fn prefetch(&self) {}

    /// Whether [`Self::due`] is worth asking, told without a cache miss.
    fn may_be_due(&self) -> bool {
        false
    }

    /// The last instant at which the item needs no attention.
    fn due(&self) -> Millis {
        NEVER
    }
}

/// Where an item is, until the next insert or removal.
#[derive(Clone, Copy, Default)]
pub struct Place {
    segment: u32,
    slot: u32,
}

#[derive(Clone)]
pub struct Table<T> {
    /// Indexes of `segments`, by the first bits of a position. Empty while the table is.
    directory: Vec<u32>,
    /// If there are lanes, they have the directories.
    lanes: Option<Box<Lanes>>,
    segments: Vec<Segment<T>>,
    /// Gives each table its own order. Otherwise copying one table into another would fill one
    /// narrow range of slots after the other.
    scramble: u64,
    len: usize,
    /// No item is due before this.
    due: Millis,
    /// The segment at which the search for due items goes on.
    due_cursor: u32,
    /// No segment has more slots.
    widest: u32,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            directory: Vec::new(),
            lanes: None,
            segments: Vec::new(),
            scramble: fastrand::u64(..) | 1,
            len: 0,
            due: NEVER,
            due_cursor: 0,
            widest: 0,
        }
    }
}

impl<T: Item> Table<T> {
    /// A table that takes about `len` items without growing. Call [`Self::shrink_to_fit`] once they
    /// are in, before any other use.
    pub fn with_capacity(len: usize) -> Self {
        let count = len.div_ceil(SPLIT_LEN).next_power_of_two();
        let depth = count.ilog2().min(MAX_DEPTH.into());
        let segment = |index: u64| {
            let start = index.checked_shl(u64::BITS - depth).unwrap_or(0);
            Segment::new(0, start, depth as u8, Vec::new(), len >> depth)
        };
        let mut table = Self {
            directory: (0..1 << depth).collect(),
            segments: (0..1 << depth).map(segment).collect(),
            ..Self::default()
        };
        table.note_width(0);
        table
    }

    /// Gives back the room for items that never came.
    pub fn shrink_to_fit(&mut self) {
        for index in (0..self.segments.len()).rev() {
            if index < self.segments.len() {
                self.shrink(index);
            }
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes of the table itself, without what its items point to.
    pub fn heap_size(&self) -> usize {
        let slots: usize = self.segments.iter().map(Segment::heap_size).sum();
        let lanes = self.lanes.as_ref().map_or(0, |lanes| lanes.heap_size());
        slots + lanes + size_of_val(&*self.segments) + size_of_val(&*self.directory)
    }

    /// The bytes of a boxed table and of what its items point to, judged by `samples` of them.
    pub fn boxed_size(&self, samples: usize, size_of_item: impl Fn(&T) -> usize) -> usize {
        let samples = samples.min(self.len).max(1);
        let sampled: usize = self.iter().take(samples).map(size_of_item).sum();
        let items = sampled as u128 * self.len as u128 / samples as u128;
        size_of::<Self>() + self.heap_size() + items as usize
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, mut is_it: impl FnMut(&T) -> bool) -> Option<Place> {
        let position = self.position(hash);
        let index = self.segment_of(lane_of(hash), position)?;
        let segment = &self.segments[index];
        let tag = segment.tag(position);
        let mut slot = segment.seek(tag);
        loop {
            let Slot { tag: found, item } = &segment.slots()[slot];
            if is_it(item.as_ref().filter(|_| *found == tag)?) {
                return Some(Place::new(index, slot));
            }
            slot += 1;
        }
    }

    #[inline]
    pub fn at(&self, place: Place) -> &T {
        let slot = &self.segments[place.segment as usize].slots()[place.slot as usize];
        slot.item.as_ref().expect("a current place")
    }

    /// Whatever is now at a place that may be stale.
    #[inline(always)]
    pub fn if_any_at(&self, place: Place) -> Option<&T> {
        let segment = self.segments.get(place.segment as usize)?;
        segment.slots().get(place.slot as usize)?.item.as_ref()
    }

    /// The item's hash must stay the same. If it becomes due earlier, call [`Self::note_due`].
    #[inline]
    pub fn at_mut(&mut self, place: Place) -> &mut T {
        let slot = &mut self.segments[place.segment as usize].slots_mut()[place.slot as usize];
        slot.item.as_mut().expect("a current place")
    }

    #[inline]
    pub fn get(&self, hash: u64, is_it: impl FnMut(&T) -> bool) -> Option<&T> {
        self.find(hash, is_it).map(|place| self.at(place))
    }

    /// Adds an item that the table does not hold yet.
    #[inline]
    pub fn insert(&mut self, hash: u64, mut item: T) -> Place {
        let position = self.position(hash);
        let due = item.due();
        loop {
            let Some(index) = self.segment_of(lane_of(hash), position) else {
                self.begin_lane(lane_of(hash));
                continue;
            };
            match self.segments[index].insert(position, item) {
                Ok(slot) => {
                    self.len += 1;
                    let place = Place::new(index, slot);
                    self.note_due(place, due);
                    return place;
                }
                Err(refused) => item = refused,
            }
            self.grow(index);
        }
    }

    #[inline]
    pub fn remove_at(&mut self, place: Place) -> T {
        let segment = &mut self.segments[place.segment as usize];
        let item = segment.remove(place.slot as usize);
        self.len -= 1;
        if segment.len() < MERGE_LEN / 2 || segment.is_sparse() {
            self.shrink(place.segment as usize);
        }
        item
    }

    #[inline]
    pub fn remove(&mut self, hash: u64, is_it: impl FnMut(&T) -> bool) -> Option<T> {
        self.find(hash, is_it).map(|place| self.remove_at(place))
    }

    /// Starts loading the slots that a lookup of `hash` reads.
    #[inline]
    pub fn prefetch_slots(&self, hash: u64, to_write: bool) {
        if let Some(lines) = self.slot_lines(hash, to_write) {
            lines.prefetch();
        }
    }

    #[inline(always)]
    pub fn slot_lines(&self, hash: u64, to_write: bool) -> Option<SlotLines> {
        let position = self.position(hash);
        Some(self.segments[self.segment_of(lane_of(hash), position)?].lines(position, to_write))
    }

    /// The item that most likely has `hash`, found without touching any. It is for prefetching.
    #[inline]
    pub fn guess(&self, hash: u64) -> Option<&T> {
        self.get(hash, |_| true)
    }

    /// Starts loading the slots of `hash` at stage 0, and the likely item at the next.
    #[inline]
    pub fn prefetch_stage(&self, hash: u64, stage: u8) {
        if stage == 0 {
            self.prefetch_slots(hash, false);
        } else if let Some(item) = self.guess(hash) {
            item.prefetch();
        }
    }

    /// Visits about `count` items from `cursor` on. Returns the next cursor, or 0 at the end.
    pub fn scan<'a>(&'a self, mut cursor: u64, count: usize, mut visit: impl FnMut(&'a T)) -> u64 {
        let mut visited = 0;
        while let Some((index, position)) = self.segment_at(cursor) {
            let segment = &self.segments[index];
            let slots = &segment.slots()[segment.seek(segment.tag(position))..];
            let mut ahead = slots.iter().filter_map(|slot| slot.item.as_ref());
            ahead.by_ref().take(count.min(8)).for_each(T::prefetch);
            let mut last_tag = None;
            for Slot { tag, item } in slots {
                let Some(item) = item else { continue };
                // A cursor cannot stand between two items with the same tag.
                if visited >= count.max(1) && last_tag != Some(*tag) {
                    return self.cursor(segment, segment.position(*tag));
                }
                ahead.next().inspect(|item| item.prefetch());
                visit(item);
                (visited, last_tag) = (visited + 1, Some(*tag));
            }
            cursor = self.cursor_after(segment);
            if cursor == 0 {
                break;
            }
        }
        0
    }

    /// Picks an item, each with the same chance.
    pub fn random_place(&self) -> Option<Place> {
        let width = match &self.segments[..] {
            [] => return None,
            [only] => only.slots().len(),
            _ => self.widest as usize,
        };
        loop {
            let (index, slot) = (
                fastrand::usize(..self.segments.len()),
                fastrand::usize(..width),
            );
            if let Some(Slot { item: Some(_), .. }) = self.segments[index].slots().get(slot) {
                return Some(Place::new(index, slot));
            }
        }
    }

    pub fn random(&self) -> Option<&T> {
        self.random_place().map(|place| self.at(place))
    }

    /// No item is due before this.
    pub fn due(&self) -> Millis {
        self.due
    }

    /// Records that the item at `place` needs attention once `due` has passed.
    #[inline]
    pub fn note_due(&mut self, place: Place, due: Millis) {
        if due != NEVER {
            let segment = &mut self.segments[place.segment as usize];
            segment.due = segment.due.min(due);
            self.due = self.due.min(due);
        }
    }

    /// Visits the overdue items of the next segment that may have some, and forgets about them: the
    /// caller removes each, or notes it again. Returns how many items it looked at, or `None` if
    /// nothing is overdue.
    pub fn visit_overdue(&mut self, now: Millis, mut visit: impl FnMut(&T)) -> Option<usize> {
        if self.due >= now {
            return None;
        }
        let from = (self.due_cursor as usize).min(self.segments.len());
        let mut round = (from..self.segments.len()).chain(0..from);
        let Some(index) = round.find(|&index| self.segments[index].due < now) else {
            let dues = self.segments.iter().map(|segment| segment.due);
            self.due = dues.min().unwrap_or(NEVER);
            return None;
        };
        self.due_cursor = index as u32 + 1;
        let segment = &mut self.segments[index];
        let (mut earliest, mut seen) = (NEVER, 0);
        for item in prefetched(segment.items().filter(|item| item.may_be_due())) {
            seen += 1;
            match item.due() {
                due if due < now => visit(item),
                due => earliest = earliest.min(due),
            }
        }
        segment.due = earliest;
        Some(seen)
    }

    #[inline]
    fn position(&self, hash: u64) -> u64 {
        hash.wrapping_mul(self.scramble)
    }

    #[inline(always)]
    fn segment_of(&self, lane: u16, position: u64) -> Option<usize> {
        let look_up =
            |directory: &[u32]| directory.get(directory_index(directory, position)).copied();
        let index = match look_up(&self.directory) {
            Some(index) => index,
            None => look_up(self.lanes.as_ref()?.directory(lane))?,
        };
        Some(index as usize)
    }

    #[cold]
    fn begin_lane(&mut self, lane: u16) {
        let index = self.segments.len();
        // Most tables never have a second.
        self.segments.reserve_exact(usize::from(index == 0));
        self.segments.push(Segment::new(lane, 0, 0, Vec::new(), 1));
        self.set_directory(lane, vec![index as u32]);
        self.note_width(index);
    }
}

impl Place {
    fn new(segment: usize, slot: usize) -> Self {
        let (segment, slot) = (segment as u32, slot as u32);
        Self { segment, slot }
    }
}

#[inline(always)]
fn directory_index(directory: &[u32], position: u64) -> usize {
    (((position >> 32) * directory.len() as u64) >> 32) as usize
}

/// Yields `items`, having asked for each a few turns before.
fn prefetched<'a, T: Item + 'a>(
    items: impl Iterator<Item = &'a T> + Clone,
) -> impl Iterator<Item = &'a T> + Clone {
    let mut ahead = items.clone();
    ahead.by_ref().take(8).for_each(T::prefetch);
    let ahead = ahead.map(Some).chain(std::iter::repeat(None));
    items.zip(ahead).map(|(item, later)| {
        later.inspect(|later| later.prefetch());
        item
    })
}
