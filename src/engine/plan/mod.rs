//! Turns requests into steps.
//!
//! | Step | For | How it runs |
//! |---|---|---|
//! | local | keys on one shard | in parallel with the other shards |
//! | split | `MGET`, `MSET`, `DEL`, `EXISTS`, `WATCH` | as one local step for each key |
//! | joint | any other on several shards | once all of them have arrived, holding them all |

mod route;
mod seal;
mod transaction;

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::route::route;
pub use self::transaction::Transaction;
use super::batch::{Buffer, Merge, Share, Step, Work};
use super::lookahead::Lookups;
use super::{Batch, Request};
use crate::commands::{Caller, Chore, Client, Command, Find, Flag, Flags};
use crate::resp::{Input, Writer};
use crate::shard::{Key, ShardSet, Watch};

const SPLITS: Flags = Flags::of(&[Flag::SplitArray, Flag::SplitSum, Flag::SplitOk]);
/// Splitting a command with more keys would make its batch large, for little gain.
const MAX_PIECES: usize = 1024;

impl Batch {
    /// Reserves the index of the buffer that a connection's requests are in.
    #[inline]
    pub fn open_share(&mut self) -> u32 {
        self.buffers.push(Buffer::default());
        self.buffers.len() as u32 - 1
    }

    /// Ends a connection's share. If it has anything, this takes its bytes until delivery, and says so.
    #[inline]
    pub fn close_share(
        &mut self,
        index: u32,
        client: &Arc<Client>,
        token: usize,
        input: &mut Input,
    ) -> bool {
        let is_own = |step: &&Step| step.share as usize == self.shares.len();
        let (end, literals_end) = (self.steps.len() as u32, self.literals.end());
        let (start, literals_start) = match self.shares.last() {
            Some(last) => (last.steps.end, last.literals_end),
            None => (
                end - self.steps.iter().rev().take_while(is_own).count() as u32,
                0,
            ),
        };
        if start == end && literals_start == literals_end {
            self.buffers.truncate(index as usize);
            return false;
        }
        self.buffers[index as usize] = Buffer::take(input, &self.spans, &mut self.offers);
        let (client, steps) = (client.clone(), start..end);
        self.shares.push(Share {
            client,
            token,
            input: index,
            steps,
            literals_end,
        });
        true
    }

    /// Takes back the literals from `end` on, which are those of the last request.
    pub fn drop_literals(&mut self, end: usize) {
        self.literals.truncate(end);
        let later = self
            .steps
            .iter_mut()
            .rev()
            .take_while(|step| step.literals_end > end);
        later.for_each(|step| step.literals_end = end);
    }

    /// Chores come before every share.
    pub fn push_chore(&mut self, chore: Chore) {
        debug_assert!(self.shares.is_empty());
        let work = Work::Chore(Mutex::new(Some(chore.run)));
        self.push(
            work,
            Lookups::default(),
            Caller::default(),
            chore.shards,
            Merge::Dropped,
        )
        .share = u32::MAX;
    }

    /// Adds a request that has been routed to `shards`.
    #[inline(always)]
    pub fn push_call(&mut self, request: Request, caller: Caller, shards: ShardSet) {
        if shards.has_several()
            && request.command.flags.has_any(SPLITS)
            && let Some(width) = piece_width(request.command, request.spans.len())
        {
            return self.push_pieces(&request.clone(), caller, width, Work::Piece);
        }
        let lookups = Lookups::of(&request);
        self.push(Work::Call(request), lookups, caller, shards, Merge::Whole);
    }

    pub fn push_watch(&mut self, request: &Request, caller: Caller, watch: &Arc<Watch>) {
        self.push_pieces(request, caller, 1, |request, words| {
            Work::Watch(request, words, watch.clone())
        });
    }

    pub fn push_refusal(&mut self, request: Request, caller: Caller, error: &'static str) {
        let lookups = Lookups::new(request.buffer, 0..0, Flags::default());
        let work = Work::Refusal(request, error);
        self.push(work, lookups, caller, ShardSet::one(0), Merge::Whole);
    }

    fn push_pieces(
        &mut self,
        request: &Request,
        caller: Caller,
        width: u32,
        work: impl Fn(Request, Range<u32>) -> Work,
    ) {
        let (flags, words) = (request.command.flags, request.spans.len() as u32);
        let (merge, last_merge) = if flags.has(Flag::SplitArray) {
            Writer::new(&mut self.literals, caller.protocol).array(words as usize - 1);
            (Merge::Element, Merge::Element)
        } else if flags.has(Flag::SplitSum) {
            (Merge::Addend, Merge::Sum)
        } else {
            (Merge::Dropped, Merge::Whole)
        };
        for start in (1..words).step_by(width as usize) {
            let key = request.spans.start + start;
            let (hash, lookups) = (
                self.spans[key as usize].hash,
                Lookups::new(request.buffer, key..key + 1, flags),
            );
            let shard = ShardSet::one(Key::shard_of(hash, self.parts.len()));
            let merge = if start + width == words {
                last_merge
            } else {
                merge
            };
            self.push(
                work(request.clone(), start..start + width),
                lookups,
                caller,
                shard,
                merge,
            );
        }
    }

    #[inline(always)]
    fn push(
        &mut self,
        work: Work,
        lookups: Lookups,
        caller: Caller,
        shards: ShardSet,
        merge: Merge,
    ) -> &mut Step {
        self.shards |= shards;
        let (literals_end, share) = (self.literals.end(), self.shares.len() as u32);
        let part = shards.first() as u8;
        let merge = if caller.is_muted() && !work.replies_by_push() {
            Merge::Dropped
        } else {
            merge
        };
        self.steps.push_mut(Step {
            work,
            caller,
            shards,
            lookups,
            literals_end,
            share,
            part,
            merge,
        })
    }
}

/// How many words each key of a split command has, unless the command had better run whole.
fn piece_width(command: &Command, words: usize) -> Option<u32> {
    let Find::Range { step, .. } = command.keys.first()?.find else {
        return None;
    };
    let operands = words - 1;
    (operands.is_multiple_of(step) && operands / step <= MAX_PIECES).then_some(step as u32)
}
