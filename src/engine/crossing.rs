//! Moves a batch's memory from one core to another in bulk.
//!
//! When a thread runs a part of another's batch, the steps and their words are in the other core's
//! cache, and the replies must go back there. Each line costs more than a command if it is waited for,
//! but little if all are asked for together.

use super::Batch;
use super::batch::{Output, Work};
use crate::util::memory::{LINE, prefetch, prefetch_to_write};

/// What the replies of a step are expected to take.
const REPLY_BYTES: usize = 64;
/// The processor's own prefetcher does well enough on the rest of a long buffer.
const MOST_BYTES: usize = 128 << 10;

impl Batch {
    /// For the thread that is about to run the steps at `indexes`, and did not plan them.
    #[inline(never)]
    pub(super) fn fetch_steps(&self, indexes: &[u32], output: &mut Output) {
        output.has_crossed = true;
        let steps = indexes.iter().map(|&index| &self.steps[index as usize]);
        for step in steps.clone() {
            each_line(std::slice::from_ref(step), prefetch);
        }
        let (replies, ends) = (&output.replies, &output.ends);
        let room = (replies.capacity() - replies.end()).min(indexes.len() * REPLY_BYTES);
        lines(replies.bytes().as_ptr_range().end, room).for_each(prefetch_to_write);
        let room = (ends.capacity() - ends.len()).min(indexes.len()) * size_of::<usize>();
        lines(ends.as_ptr_range().end.cast(), room).for_each(prefetch_to_write);

        let words = steps.filter_map(|step| match &step.work {
            Work::Call(request) => Some((request.buffer, self.spans_of(request).get(..2)?)),
            Work::Piece(request, words) => {
                let key = words.start as usize;
                Some((request.buffer, self.spans_of(request).get(key..=key)?))
            }
            _ => None,
        });
        for (_, spans) in words.clone() {
            each_line(spans, prefetch);
        }
        for (buffer, spans) in words {
            let (bytes, key) = (
                self.buffers[buffer as usize].bytes(),
                spans[spans.len() - 1],
            );
            lines(bytes.as_ptr().wrapping_add(key.start as usize), LINE).for_each(prefetch);
        }
    }

    /// For the thread that planned the batch, before it reads the replies and fills the batch again.
    #[inline]
    pub(super) fn fetch_results(&mut self) {
        let mut has_crossed = false;
        for shard in self.shards.iter() {
            let output = self.parts[shard].output.get_mut();
            if std::mem::take(&mut output.has_crossed) {
                each_line(&output.ends, prefetch);
                each_line(output.replies.bytes(), prefetch);
                has_crossed = true;
            }
        }
        if has_crossed {
            each_line(&self.steps, prefetch_to_write);
            each_line(&self.spans, prefetch_to_write);
            for buffer in self.buffers.iter().map(|buffer| buffer.bytes()) {
                each_line(&buffer[..buffer.len().min(4 << 10)], prefetch_to_write);
            }
        }
    }
}

#[inline(always)]
fn each_line<T>(items: &[T], prefetch: impl Fn(*const u8)) {
    lines(items.as_ptr().cast(), size_of_val(items)).for_each(prefetch);
}

/// An address in each of the lines that `len` bytes from `start` touch.
#[inline(always)]
fn lines(start: *const u8, len: usize) -> impl Iterator<Item = *const u8> {
    let skew = start.addr() % LINE;
    let count = (skew + len.min(MOST_BYTES)).div_ceil(LINE);
    (0..count).map(move |line| start.wrapping_sub(skew).wrapping_add(line * LINE))
}
