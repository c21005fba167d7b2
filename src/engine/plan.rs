//! Turns requests into steps, and steps into each shard's part.
//!
//! | Step | For | How it runs |
//! |---|---|---|
//! | local | keys on one shard | in parallel with the other shards |
//! | split | `MGET`, `MSET`, `DEL`, `EXISTS`, `WATCH` | as one local step for each key |
//! | joint | any other on several shards | once all of them have arrived, holding them all |

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::batch::{Buffer, Joint, Merge, Share, Step, Stop, Work, wide};
use super::lookahead::Lookups;
use super::{Batch, Request};
use crate::commands::{Args, Caller, Chore, Client, Command, Find, Flag, Flags, Found, Route};
use crate::resp::{Input, Span, Writer};
use crate::shard::{Key, ShardSet, Watch};

const SPLITS: Flags = Flags::of(&[Flag::SplitArray, Flag::SplitSum, Flag::SplitOk]);
/// Splitting a command with more keys would make its batch large, for little gain.
const MAX_PIECES: usize = 1024;

/// Finds the shards that a request needs, and keeps the hash of each key in its span.
#[inline(always)]
pub fn route(command: &Command, buffer: &[u8], spans: &mut [Span], shards: usize) -> ShardSet {
    match command.route {
        Route::None => ShardSet::NONE,
        Route::At(position) => shard_of(&mut spans[position], buffer, shards),
        Route::All | Route::Keys => route_by_search(command, buffer, spans, shards),
    }
}

#[inline(always)]
fn shard_of(span: &mut Span, buffer: &[u8], shards: usize) -> ShardSet {
    let key = Key::new(span.of(buffer));
    span.hash = key.hash();
    ShardSet::one(key.shard(shards))
}

/// A command that holds every shard still has its keys hashed, so that they are prefetched.
fn route_by_search(
    command: &Command,
    buffer: &[u8],
    spans: &mut [Span],
    shards: usize,
) -> ShardSet {
    let mut positions = smallvec::SmallVec::<[usize; 32]>::new();
    let all = ShardSet::all(shards);
    let mut needed = if command.route == Route::All {
        all
    } else {
        ShardSet::NONE
    };
    command.search_keys(Args::new(buffer, spans), |_, found| match found {
        Found::Key(position) => positions.push(position),
        Found::Anywhere | Found::Malformed => needed = all,
    });
    for &position in &positions {
        needed |= shard_of(&mut spans[position], buffer, shards);
    }
    if needed.is_empty() {
        ShardSet::one(0)
    } else {
        needed
    }
}

/// The commands that a client has queued since `MULTI`.
#[derive(Default)]
pub struct Transaction {
    bytes: Vec<u8>,
    spans: Vec<Span>,
    requests: Vec<(&'static Command, usize)>,
    pub shards: ShardSet,
    /// The flags that any of its commands has.
    pub flags: Flags,
}

impl Transaction {
    /// The memory that it holds, which must stay below [`crate::resp::MAX_INPUT`].
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.spans)
    }

    pub fn commands(&self) -> impl ExactSizeIterator<Item = &'static Command> {
        self.requests.iter().map(|(command, _)| *command)
    }

    /// The same, each with its words.
    pub fn requests(&self) -> impl Iterator<Item = (&Command, Args<'_>)> + Clone {
        let mut rest = Args::new(&self.bytes, &self.spans);
        let requests = self.requests.iter();
        requests.map_while(move |&(command, words)| Some((command, rest.split_off(words)?)))
    }

    /// Copies in a request that has been routed to `shards`.
    pub fn push(
        &mut self,
        command: &'static Command,
        buffer: &[u8],
        spans: &[Span],
        shards: ShardSet,
    ) {
        let (Some(first), Some(last)) = (spans.first(), spans.last()) else {
            return;
        };
        let shift = (self.bytes.len() as u32).wrapping_sub(first.start);
        self.bytes
            .extend_from_slice(&buffer[wide(&(first.start..last.start + last.len))]);
        self.spans.extend(spans.iter().map(|span| Span {
            start: span.start.wrapping_add(shift),
            ..*span
        }));
        self.requests.push((command, spans.len()));
        self.shards |= shards;
        self.flags = self.flags.union(command.flags);
        if shards.is_empty() {
            // It may change the client's state, as `SELECT` does.
            self.flags = self.flags.union(Flags::of(&[Flag::Barrier]));
        }
    }

    pub fn clear(&mut self) {
        if self.spans.capacity() > 1024 || self.bytes.capacity() > 16 << 10 {
            *self = Self::default();
        }
        self.bytes.clear();
        self.spans.clear();
        self.requests.clear();
        (self.shards, self.flags) = Default::default();
    }
}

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
        self.buffers[index as usize] = match input.offer(&self.spans) {
            Some(offer) => Buffer::Offered(self.offers.push_mut(offer).clone()),
            None => Buffer::Lent(std::mem::take(&mut input.bytes)),
        };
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
        let Request {
            command,
            buffer,
            spans,
        } = &request;
        let words = match command.route {
            Route::At(key) => {
                let key = spans.start + key as u32;
                key..spans
                    .end
                    .min(key + 1 + u32::from(command.flags.has(Flag::ByElement)))
            }
            _ => spans.start + 1..spans.end,
        };
        let lookups = Lookups::new(*buffer, words, command.flags);
        self.push(Work::Call(request), lookups, caller, shards, Merge::Whole);
    }

    pub fn push_watch(&mut self, request: &Request, caller: Caller, watch: &Arc<Watch>) {
        self.push_pieces(request, caller, 1, |request, words| {
            Work::Watch(request, words, watch.clone())
        });
    }

    /// Adds `EXEC`, and empties the transaction. Its shards must include the watched keys'.
    pub fn push_exec(
        &mut self,
        exec: Request,
        caller: Caller,
        transaction: &mut Transaction,
        watch: Option<Arc<Watch>>,
    ) {
        let (buffer, first) = (self.buffers.len() as u32, self.queued.len() as u32);
        let spare = self.spare_buffers.pop().unwrap_or_default();
        let bytes = std::mem::replace(&mut transaction.bytes, spare);
        self.buffers.push(Buffer::Lent(bytes));
        let mut start = self.spans.len() as u32;
        let lookups = Lookups::new(
            buffer,
            start..start + transaction.spans.len() as u32,
            transaction.flags,
        );
        self.spans.extend_from_slice(&transaction.spans);
        for &(command, words) in &transaction.requests {
            let spans = start..start + words as u32;
            start = spans.end;
            self.queued.push(Request {
                command,
                buffer,
                spans,
            });
        }
        let shards = if transaction.shards.is_empty() {
            ShardSet::one(0)
        } else {
            transaction.shards
        };
        self.push(
            Work::Exec(exec, first..self.queued.len() as u32, watch),
            lookups,
            caller,
            shards,
            Merge::Whole,
        );
        transaction.clear();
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

    /// Makes a push hold every shard if more of its pipeline follows. A waiter that spans shards is
    /// then served by that push, before the pipeline's next command, as one thread would serve it.
    #[cold]
    pub(super) fn serialise_pushes(&mut self, all: ShardSet) {
        let feeds = |request: &Request| request.command.flags.has(Flag::Feeds);
        for share in &self.shares {
            let Some((_, followed)) = self.steps[wide(&share.steps)].split_last_mut() else {
                continue;
            };
            for step in followed {
                let is_push = match &step.work {
                    Work::Call(request) => feeds(request),
                    Work::Exec(_, queued, _) => self.queued[wide(queued)].iter().any(feeds),
                    _ => false,
                };
                if is_push {
                    (step.shards, self.shards) = (all, all);
                }
            }
        }
    }

    /// Deals the steps out to the shards.
    pub(super) fn seal(&mut self) {
        let joint_steps = self.steps.iter().filter(|step| step.shards.has_several());
        let arrivals: usize = if self.shards.has_several() {
            joint_steps.map(|step| step.shards.len()).sum()
        } else {
            0
        };
        // A shard's arrival at a joint costs about as much as a command or two.
        let is_dense = arrivals * 2 >= self.steps.len();
        // A chore for one shard must hold no other, as it works on the one that it holds.
        let joins = |step: &Step| {
            step.shards.has_several() || is_dense && !matches!(step.work, Work::Chore(_))
        };
        let mut index = 0;
        while let Some(step) = self.steps.get(index) {
            if !joins(step) {
                self.parts[usize::from(step.part)].steps.push(index as u32);
                index += 1;
                continue;
            }
            let run = self.steps[index..].iter().take_while(|step| joins(step));
            let (len, shards) = run.fold((0, ShardSet::NONE), |(len, all), step| {
                (len + 1, all | step.shards)
            });
            self.add_joint(index as u32..(index + len) as u32, shards);
            index += len;
        }
    }

    fn add_joint(&mut self, steps: Range<u32>, shards: ShardSet) {
        for step in &mut self.steps[wide(&steps)] {
            step.part = shards.first() as u8;
        }
        for shard in shards.iter() {
            let part = &mut self.parts[shard];
            part.stops.push(Stop {
                after: part.steps.len() as u32,
                joint: self.joints.len() as u32,
            });
        }
        let start = self.joint_steps.len() as u32;
        self.joint_steps.extend(steps);
        let steps = start..self.joint_steps.len() as u32;
        let parked = self.spare_parking.pop().unwrap_or_default();
        self.joints.push(Joint {
            steps,
            shards,
            parked,
        });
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
