//! A piece of a large list: a window onto a shared block.
//!
//! ```text
//! [ room ][element][element][element][ room ]
//!         ^ start                    ^ end
//! ```
//!
//! A pop only narrows the window, so it never copies, even while a snapshot shares the block. A
//! push writes into the room at that end, after copying the block if it is shared.

use std::iter;
use std::ops::Range;

use triomphe::Arc;

use super::End;
use super::element::{self, Run};
use crate::util::memory::{Mover, size_class};

/// The reference count at the start of a block.
const HEADER: usize = size_of::<usize>();

/// The most that a chunk of several elements holds.
pub const MAX_BYTES: usize = 8192 - HEADER;

#[derive(Clone)]
pub struct Chunk {
    block: Arc<[u8]>,
    window: Range<usize>,
    count: usize,
}

impl Chunk {
    /// Copies `run`, leaving no room.
    pub fn new(run: Run) -> Self {
        Self {
            block: Arc::from(run.bytes),
            window: 0..run.bytes.len(),
            count: run.count,
        }
    }

    /// Holds `element`, with room at `end` to grow to at least `capacity` bytes.
    pub fn starting_with(element: &[u8], end: End, capacity: usize) -> Self {
        let capacity = size_class(HEADER + capacity.max(element::size(element))) - HEADER;
        let edge = if end == End::Front { capacity } else { 0 };
        let block = iter::repeat_n(0, capacity).collect();
        let mut chunk = Self {
            block,
            window: edge..edge,
            count: 0,
        };
        chunk.push(end, element);
        chunk
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The bytes in use.
    pub fn size(&self) -> usize {
        self.window.len()
    }

    pub fn defragment(&mut self, mover: &mut Mover) {
        mover.shared(&mut self.block, |byte| *byte);
    }

    pub fn heap_size(&self) -> usize {
        size_class(HEADER + self.block.len())
    }

    #[inline]
    pub fn run(&self) -> Run<'_> {
        Run {
            bytes: &self.block[self.window.clone()],
            count: self.count,
        }
    }

    #[inline]
    pub fn has_room(&self, end: End, element: &[u8]) -> bool {
        let room = match end {
            End::Front => self.window.start,
            End::Back => self.block.len() - self.window.end,
        };
        room >= element::size(element)
    }

    /// Adds an element for which there is room.
    #[inline]
    pub fn push(&mut self, end: End, element: &[u8]) {
        let size = element::size(element);
        let start = match end {
            End::Front => self.window.start - size,
            End::Back => self.window.end,
        };
        self.write(start, element);
        self.window = self.window.start.min(start)..self.window.end.max(start + size);
        self.count += 1;
    }

    /// Writes `element` over one that is as long, `offset` bytes into the run.
    pub fn overwrite(&mut self, offset: usize, element: &[u8]) {
        self.write(self.window.start + offset, element);
    }

    /// Keeps only the elements at `indexes`.
    #[inline]
    pub fn narrow(&mut self, indexes: Range<usize>) {
        let (span, start) = (self.run().span(indexes.clone()), self.window.start);
        (self.window, self.count) = (start + span.start..start + span.end, indexes.len());
    }

    /// Gives back the room if there is much of it, for a chunk that is no longer at an end.
    pub fn seal(&mut self) {
        if size_class(HEADER + self.size()) < self.heap_size() {
            *self = Self::new(self.run());
        }
    }

    #[inline]
    fn write(&mut self, start: usize, element: &[u8]) {
        if !self.block.is_unique() {
            self.block = Arc::from(&*self.block);
        }
        let block = Arc::get_mut(&mut self.block).expect("the only reference");
        element::write(element, &mut block[start..]);
    }
}
