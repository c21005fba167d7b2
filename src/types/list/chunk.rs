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
    count: u32,
    /// See [`Run`].
    first: u8,
    last: u8,
}

impl Chunk {
    /// Copies `run`, leaving no room.
    pub fn new(run: Run) -> Self {
        Self {
            block: Arc::from(run.bytes),
            window: 0..run.bytes.len(),
            count: run.count as u32,
            first: run.first,
            last: run.last,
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
            first: element::mark(element),
            last: element::mark(element),
        };
        chunk.push(end, element);
        chunk
    }

    pub fn count(&self) -> usize {
        self.count as usize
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
            count: self.count(),
            first: self.first,
            last: self.last,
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
        let (size, mark) = (element::size(element), element::mark(element));
        let block = unique(&mut self.block);
        match end {
            End::Front => {
                self.window.start -= size;
                element::write(element, self.first, &mut block[self.window.start..]);
                self.first = mark;
            }
            End::Back => {
                if let Some(link) = block[self.window.clone()].last_mut() {
                    *link = self.last ^ mark;
                }
                element::write(element, 0, &mut block[self.window.end..]);
                (self.window.end, self.last) = (self.window.end + size, mark);
            }
        }
        self.count += 1;
    }

    /// Writes `element` over one that is as long, `offset` bytes into the run.
    pub fn overwrite(&mut self, offset: usize, element: &[u8]) {
        let room = &mut unique(&mut self.block)[self.window.start + offset..];
        let next = room[element::size(element) - 1] ^ element::mark(element);
        element::write(element, next, room);
    }

    /// Keeps only the elements at `indexes`.
    #[inline]
    pub fn narrow(&mut self, indexes: Range<usize>) {
        let [before, kept, _] = self.run().around(indexes);
        let start = self.window.start + before.bytes.len();
        let window = start..start + kept.bytes.len();
        (self.count, self.first, self.last) = (kept.count as u32, kept.first, kept.last);
        self.window = window;
    }

    /// Gives back the room if there is much of it, for a chunk that is no longer at an end.
    pub fn seal(&mut self) {
        if size_class(HEADER + self.size()) < self.heap_size() {
            *self = Self::new(self.run());
        }
    }
}

/// The block, copied first if it is shared.
#[inline]
fn unique(block: &mut Arc<[u8]>) -> &mut [u8] {
    if !block.is_unique() {
        *block = Arc::from(&**block);
    }
    Arc::get_mut(block).expect("the only reference")
}
