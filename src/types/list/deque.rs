//! A large list: a deque of chunks, none of them empty.
//!
//! The ends are changed in place. A change in the middle rebuilds one chunk, then merges small
//! neighbours, so that no series of edits leaves a long deque of nearly empty chunks.

use std::collections::VecDeque;
use std::ops::Range;

use super::chunk::{Chunk, MAX_BYTES};
use super::element::{self, Run, RunBuffer};
use super::{End, Iter, Limit};
use crate::util::memory::Mover;

#[derive(Clone)]
pub struct Deque {
    chunks: VecDeque<Chunk>,
    len: usize,
    /// The limit that the list outgrew, and turns small again well below.
    limit: Limit,
}

impl Deque {
    /// The cursor counts chunks.
    pub fn defragment(&mut self, cursor: u64, mover: &mut Mover) -> u64 {
        let Some(chunk) = self.chunks.get_mut(cursor as usize) else {
            return 0;
        };
        chunk.defragment(mover);
        cursor + 1
    }

    pub fn new(run: Run, limit: Limit) -> Self {
        let mut deque = Self {
            chunks: VecDeque::new(),
            len: run.count,
            limit,
        };
        deque.insert_run(0, run);
        deque
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn heap_size(&self, samples: usize) -> usize {
        let samples = samples.min(self.chunks.len()).max(1);
        let spread = self.chunks.iter().skip(self.chunks.len() / samples / 2);
        let sampled = spread
            .step_by((self.chunks.len() / samples).max(1))
            .take(samples);
        let mean = sampled.map(Chunk::heap_size).sum::<usize>() / samples;
        size_of::<Self>() + self.chunks.capacity() * size_of::<Chunk>() + mean * self.chunks.len()
    }

    /// The whole list, if it has shrunk to one chunk and half its limit.
    #[inline]
    pub fn as_small(&self) -> Option<Run<'_>> {
        if self.chunks.len() > 1 {
            return None;
        }
        let run = self.chunks.front().map(Chunk::run).unwrap_or_default();
        self.limit
            .admits(2 * run.count, 2 * run.bytes.len())
            .then_some(run)
    }

    #[inline]
    pub fn push(&mut self, end: End, element: &[u8]) {
        self.len += 1;
        match self.chunk_at(end) {
            Some(chunk) if chunk.has_room(end, element) => chunk.push(end, element),
            _ => self.push_chunk(end, element),
        }
    }

    #[inline]
    pub fn peek(&self, end: End) -> Option<&[u8]> {
        match end {
            End::Front => self.chunks.front()?.run().next(),
            End::Back => self.chunks.back()?.run().next_back(),
        }
    }

    #[inline]
    pub fn discard(&mut self, end: End, mut count: usize) {
        self.len -= count;
        while let Some(chunk) = self.chunk_at(end) {
            let len = chunk.count();
            if count < len {
                return chunk.narrow(end.opposite().indexes(len - count, len));
            }
            count -= len;
            match end {
                End::Front => self.chunks.pop_front(),
                End::Back => self.chunks.pop_back(),
            };
            if self.chunks.len() < self.chunks.capacity() / 4 {
                self.chunks.shrink_to(2 * self.chunks.len());
            }
        }
    }

    pub fn range(&self, indexes: Range<usize>) -> Iter<'_> {
        if indexes.is_empty() {
            return Iter::of(Run::default());
        }
        let (first, start) = self.locate(indexes.start);
        let front = self.chunks[first].run();
        if start + indexes.len() <= front.count {
            return Iter::of(front.range(start..start + indexes.len()));
        }
        let (last, end) = self.locate(indexes.end - 1);
        Iter {
            front: front.range(start..front.count),
            middle: self.chunks.range(first + 1..last),
            back: self.chunks[last].run().range(0..end + 1),
            len: indexes.len(),
        }
    }

    /// Puts `element` in place of the `replaced` elements at `index`: none or one.
    pub fn splice(&mut self, index: usize, replaced: usize, element: &[u8]) {
        let (at, index) = self.locate(index);
        let [before, old, after] = self.chunks[at].run().around(index..index + replaced);
        if old.bytes.len() == element::size(element) {
            let offset = before.bytes.len();
            return self.chunks[at].overwrite(offset, element);
        }
        let mut new = RunBuffer::with_capacity(self.chunks[at].size() + element::size(element));
        new.append(before);
        new.push(element);
        new.append(after);
        self.len += 1 - replaced;
        let (first, rest) = split(new.run());
        self.chunks[at] = Chunk::new(first);
        let added = self.insert_run(at + 1, rest);
        self.merge_small(at..at + 1 + added);
    }

    /// Removes the elements at `indexes`, a range that is not empty, that equal `unwanted`.
    pub fn remove_equal(&mut self, unwanted: &[u8], indexes: Range<usize>) {
        let (first, mut start) = self.locate(indexes.start);
        let (mut at, mut left) = (first, indexes.len());
        while left > 0 {
            let chunk = &mut self.chunks[at];
            let end = chunk.count().min(start + left);
            let kept = chunk.run().without(unwanted, start..end);
            if kept.run().count < chunk.count() {
                self.len -= chunk.count() - kept.run().count;
                *chunk = Chunk::new(kept.run());
            }
            (at, left, start) = (at + 1, left - (end - start), 0);
        }
        self.merge_small(first..at);
    }

    #[inline]
    fn chunk_at(&mut self, end: End) -> Option<&mut Chunk> {
        match end {
            End::Front => self.chunks.front_mut(),
            End::Back => self.chunks.back_mut(),
        }
    }

    /// A new chunk's room is in proportion to the list, so that a short list wastes little.
    #[cold]
    fn push_chunk(&mut self, end: End, element: &[u8]) {
        let size = element::size(element);
        let bytes_so_far: usize = self.chunks.iter().take(16).map(Chunk::size).sum();
        let capacity = if size > MAX_BYTES / 2 {
            0
        } else {
            (bytes_so_far / 4).clamp(256, MAX_BYTES)
        };
        if let Some(outgrown) = self.chunk_at(end) {
            outgrown.seal();
        }
        let chunk = Chunk::starting_with(element, end, capacity);
        match end {
            End::Front => self.chunks.push_front(chunk),
            End::Back => self.chunks.push_back(chunk),
        }
    }

    /// The chunk that holds the element at `index`, and its index there.
    fn locate(&self, index: usize) -> (usize, usize) {
        fn walk<'a>(chunks: impl Iterator<Item = &'a Chunk>, mut index: usize) -> (usize, usize) {
            let passed = chunks.take_while(|chunk| {
                index
                    .checked_sub(chunk.count())
                    .map(|rest| index = rest)
                    .is_some()
            });
            (passed.count(), index)
        }
        if index < self.len / 2 {
            return walk(self.chunks.iter(), index);
        }
        let (passed, from_back) = walk(self.chunks.iter().rev(), self.len - 1 - index);
        let at = self.chunks.len() - 1 - passed;
        (at, self.chunks[at].count() - 1 - from_back)
    }

    /// Inserts `run` as chunks at `at`, and returns how many it made.
    fn insert_run(&mut self, at: usize, mut run: Run) -> usize {
        let mut added = 0;
        while run.count > 0 {
            let first;
            (first, run) = split(run);
            self.chunks.insert(at + added, Chunk::new(first));
            added += 1;
        }
        added
    }

    /// Drops the empty chunks among `changed`, and merges small ones with their neighbours.
    fn merge_small(&mut self, changed: Range<usize>) {
        let (start, end) = (
            changed.start.saturating_sub(1),
            self.chunks.len().min(changed.end + 1),
        );
        let mut kept = start;
        for at in start..end {
            let chunk = self.chunks[at].run();
            let previous = (kept > start).then(|| self.chunks[kept - 1].run());
            match previous {
                _ if chunk.count == 0 => {}
                Some(run) if run.bytes.len() + chunk.bytes.len() <= MAX_BYTES / 2 => {
                    let mut both = RunBuffer::with_capacity(MAX_BYTES / 2);
                    both.append(run);
                    both.append(chunk);
                    self.chunks[kept - 1] = Chunk::new(both.run());
                }
                _ => {
                    self.chunks.swap(kept, at);
                    kept += 1;
                }
            }
        }
        self.chunks.drain(kept..end);
    }
}

/// Splits off a first chunk's worth of `run`: all of it if it fits, or else about half a chunk,
/// which leaves both parts room for more.
fn split(run: Run) -> (Run, Run) {
    if run.bytes.len() <= MAX_BYTES {
        return (run, Run::default());
    }
    let mut size = 0;
    let fitting = run.take_while(|element| {
        size += element::size(element);
        size <= MAX_BYTES / 2
    });
    run.split_at(fitting.count().max(1))
}
