//! Prefetches for the steps that are about to run, so that their cache misses overlap each other
//! and the work of the steps before them.
//!
//! ```text
//! [ running ][ next burst ][            ][            ][            ]
//!   element     its slot     collection      entry          slot
//!   a string's
//!   other lines
//! ```
//!
//! The stages work in bursts. A prefetch that misses the TLB holds up the instructions behind it
//! until its page walk is done, and only prefetches that are close together share that wait.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::batch::wide;
use super::{Batch, Request};
use crate::commands::{Db, Flag, Flags, KEY_RUN, Probe, Route};
use crate::shard::Entry;
use crate::types::table::{Item, SlotLines};

/// The steps in a burst.
const BURST: usize = 8;
/// How many steps ahead each stage works.
const LEADS: [usize; 5] = [5 * BURST, 4 * BURST, 3 * BURST, 2 * BURST, BURST];
/// Of a longer step, more would only push each other out of the cache. It prefetches the rest itself.
pub(super) const MAX_WORDS: u32 = 2 * KEY_RUN as u32;

/// What a step will look up.
#[derive(Clone, Copy, Default)]
pub(super) struct Lookups {
    /// A run of the batch's spans. Those that have a hash are keys.
    first: u32,
    count: u16,
    is_write: bool,
    depth: Depth,
    /// The buffer that the spans refer to.
    buffer: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Depth {
    #[default]
    Entry,
    String,
    Collection,
    /// The word after a key is an element of its collection.
    Element,
}

impl Lookups {
    #[inline(always)]
    pub fn new(buffer: u32, spans: Range<u32>, flags: Flags) -> Self {
        let depth = match flags {
            _ if flags.has(Flag::ByElement) => Depth::Element,
            _ if flags.has(Flag::OnCollections) => Depth::Collection,
            _ if flags.has(Flag::OnStrings) => Depth::String,
            _ => Depth::Entry,
        };
        let count = (spans.end - spans.start).min(MAX_WORDS) as u16;
        Self {
            first: spans.start,
            count,
            is_write: flags.has(Flag::Write),
            depth,
            buffer,
        }
    }

    #[inline(always)]
    pub fn of(request: &Request) -> Self {
        let (flags, spans) = (request.command.flags, &request.spans);
        let words = match request.command.route {
            Route::At(key) => {
                let key = spans.start + key as u32;
                key..(spans.end).min(key + 1 + u32::from(flags.has(Flag::ByElement)))
            }
            _ => spans.start + 1..spans.end,
        };
        Self::new(request.buffer, words, flags)
    }

    #[inline(always)]
    fn spans(self) -> Range<usize> {
        wide(&(self.first..self.first + u32::from(self.count)))
    }
}

/// Follows a run of steps, or the commands of a long transaction. `step_at` gives the lookups at each
/// position, and their database.
pub(super) struct Lookahead<'b, F> {
    batch: &'b Batch,
    step_at: F,
    len: usize,
    /// The position that each stage has reached.
    next: [usize; LEADS.len()],
    /// The deepest of the steps seen so far.
    depth: Depth,
    /// Whether a string has been seen that is longer than what is prefetched with its entry.
    has_long_strings: bool,
}

impl<'b, F: Fn(usize) -> (Lookups, u16)> Lookahead<'b, F> {
    pub fn new(batch: &'b Batch, len: usize, step_at: F) -> Self {
        // A lone lookup has nothing to overlap with.
        let len = if len == 1 && step_at(0).0.count <= 1 {
            0
        } else {
            len
        };
        Self {
            batch,
            step_at,
            len,
            next: [0; _],
            depth: Depth::Entry,
            has_long_strings: false,
        }
    }

    /// Call it before running the step at each `position`.
    #[inline(always)]
    pub fn advance(&mut self, position: usize, db: &Db) {
        if position.is_multiple_of(BURST) && position < self.len {
            self.burst(position, db);
        }
    }

    #[inline(never)]
    fn burst(&mut self, position: usize, db: &Db) {
        let mut depth = self.depth;
        let mut slots = Burst::new(SlotLines::prefetch);
        self.stage::<0>(position, Depth::Entry, |probe, lookups, _| {
            depth = depth.max(lookups.depth);
            slots.add(db.slot_lines(probe, lookups.is_write));
        });
        slots.issue();
        let mut entries = Burst::new(Entry::prefetch);
        self.stage::<1>(position, Depth::Entry, |probe, _, _| {
            entries.add(db.guess(probe))
        });
        entries.issue();
        self.depth = depth;
        if depth >= Depth::Collection {
            self.go_deeper(position, db);
        }
        self.finish_strings(position, db);
    }

    /// Until a string turns out to be long, only the first step of each burst is looked at.
    #[inline(always)]
    fn finish_strings(&mut self, position: usize, db: &Db) {
        for at in position..self.len.min(position + BURST) {
            let mut is_long = false;
            self.probe_keys(at, Depth::String, |probe, _, _| {
                is_long |= db.guess(probe).is_some_and(Entry::prefetch_string);
            });
            self.has_long_strings |= is_long;
            if !self.has_long_strings {
                break;
            }
        }
    }

    fn go_deeper(&mut self, position: usize, db: &Db) {
        let batch = self.batch;
        let element = |stage| {
            move |probe, lookups: Lookups, key: usize| {
                let word = batch.spans[..lookups.spans().end].get(key + 1);
                word.inspect(|word| {
                    db.prefetch_element(
                        probe,
                        word.of(batch.buffers[lookups.buffer as usize].bytes()),
                        stage,
                    )
                });
            }
        };
        self.next[2..]
            .iter_mut()
            .for_each(|next| *next = position.max(*next));
        self.stage::<2>(position, Depth::Collection, |probe, _, _| {
            db.prefetch_collection(probe)
        });
        self.stage::<3>(position, Depth::Element, element(0));
        self.stage::<4>(position, Depth::Element, element(1));
    }

    #[inline(always)]
    fn stage<const STAGE: usize>(
        &mut self,
        position: usize,
        depth: Depth,
        mut prefetch: impl FnMut(Probe, Lookups, usize),
    ) {
        // Without collections, the later stages are not there to be waited for.
        let skipped = if self.depth < Depth::Collection {
            LEADS[3]
        } else {
            0
        };
        while self.next[STAGE] < self.len.min(position + LEADS[STAGE] - skipped) {
            self.probe_keys(self.next[STAGE], depth, &mut prefetch);
            self.next[STAGE] += 1;
        }
    }

    /// Visits the keys of the step at `position`, if its lookups go as deep as `depth`.
    #[inline(always)]
    fn probe_keys(
        &self,
        position: usize,
        depth: Depth,
        mut visit: impl FnMut(Probe, Lookups, usize),
    ) {
        let (lookups, database) = (self.step_at)(position);
        if lookups.depth < depth {
            return;
        }
        for index in lookups.spans() {
            let hash = self.batch.spans[index].hash;
            if hash != 0 {
                visit(Probe { hash, database }, lookups, index);
            }
        }
    }
}

/// Collects what to prefetch, so that the prefetches themselves are back to back.
struct Burst<T, F> {
    targets: ArrayVec<T, { 4 * BURST }>,
    prefetch: F,
}

impl<T, F: Fn(T)> Burst<T, F> {
    #[inline(always)]
    fn new(prefetch: F) -> Self {
        Self {
            targets: ArrayVec::new(),
            prefetch,
        }
    }

    #[inline(always)]
    fn add(&mut self, target: Option<T>) {
        if self.targets.is_full() {
            self.issue();
        }
        if let Some(target) = target {
            self.targets.push(target);
        }
    }

    #[inline(always)]
    fn issue(&mut self) {
        self.targets.drain(..).for_each(&self.prefetch);
    }
}
