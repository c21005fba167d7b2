//! What one loop's connections sent in one turn: the unit that gets a ticket.
//!
//! A batch owns the bytes of its requests. Its loop fills it (`plan`), the shards read it and
//! each write to a part of their own (`run.rs`), and the loop then puts the parts' replies back in
//! request order (`deliver.rs`), clears it and fills it again.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Lane;
use super::baton::Held;
use super::lookahead::Lookups;
use crate::commands::{Args, Call, Caller, Category, Client, Command, Db, Effects, Flag, Notices};
use crate::resp::{Input, Offer, Replies, Span};
use crate::shard::{ShardSet, Watch};
use crate::util::time::Millis;

/// A buffer that has grown past this is freed rather than kept for the next turn.
const KEEP_BYTES: usize = 4 << 20;

/// A command, and where its words are.
#[derive(Clone)]
pub struct Request {
    pub command: &'static Command,
    /// Its index among the batch's buffers.
    pub buffer: u32,
    pub spans: Range<u32>,
}

/// The bytes of one share, or of one transaction.
pub(super) enum Buffer {
    Lent(Vec<u8>),
    Offered(Offer),
}

impl Buffer {
    /// Takes the bytes of planned requests, which end with `words`, and adds to `offers` if it can.
    #[inline]
    pub fn take(input: &mut Input, words: &[Span], offers: &mut Vec<Offer>) -> Self {
        match input.offer(words) {
            Some(offer) => Self::Offered(offers.push_mut(offer).clone()),
            None => Self::Lent(std::mem::take(&mut input.bytes)),
        }
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Lent(bytes) => bytes,
            Self::Offered(offer) => offer.bytes(),
        }
    }

    /// What can be used again.
    #[inline]
    pub fn reclaim(self) -> Vec<u8> {
        match self {
            Self::Lent(bytes) => bytes,
            Self::Offered(_) => Vec::new(),
        }
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self::Lent(Vec::new())
    }
}

pub(super) type Job = Box<dyn FnOnce(&mut Db) + Send>;

/// With a tag of a whole word, a request is written into its step in aligned pieces.
#[repr(u64)]
pub(super) enum Work {
    Call(Request),
    /// One key's part of a split command: these of its words, counted from its name.
    Piece(Request, Range<u32>),
    /// Likewise of `WATCH`.
    Watch(Request, Range<u32>, Arc<Watch>),
    /// `EXEC`, with a range of [`Batch::queued`].
    Exec(Request, Range<u32>, Option<Arc<Watch>>),
    /// A command that fails with this error, and is in the order only for `MONITOR` to see.
    Refusal(Request, &'static str),
    Chore(Mutex<Option<Job>>),
}

impl Work {
    /// Whether it changes subscriptions. Confirmations are pushes, which no `CLIENT REPLY` mutes.
    pub fn replies_by_push(&self) -> bool {
        let Self::Call(request) = self else {
            return false;
        };
        let flags = request.command.flags;
        flags.has(Flag::Pubsub) && flags.has(Flag::WhileSubscribed)
    }
}

/// What becomes of a step's reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Merge {
    Whole,
    /// An array of one, which is an element of an array whose header is a literal.
    Element,
    Addend,
    /// The last addend, which stands for the sum.
    Sum,
    Dropped,
}

pub(super) struct Step {
    pub work: Work,
    pub caller: Caller,
    pub shards: ShardSet,
    pub lookups: Lookups,
    /// The literals before this offset precede its reply.
    pub literals_end: usize,
    /// Its index among the shares. A chore's is past their end.
    pub share: u32,
    /// The part that has its reply.
    pub part: u8,
    pub merge: Merge,
}

impl Step {
    /// Whether this is a piece of a split command, and not the first.
    pub fn continues(&self) -> bool {
        matches!(&self.work, Work::Piece(_, words) | Work::Watch(_, words, _) if words.start > 1)
    }
}

/// One connection's run of steps.
pub(super) struct Share {
    pub client: Arc<Client>,
    /// What the loop calls the connection.
    pub token: usize,
    pub input: u32,
    pub steps: Range<u32>,
    pub literals_end: usize,
}

/// Consecutive steps that need several shards at once.
pub(super) struct Joint {
    /// A range of [`Batch::joint_steps`].
    pub steps: Range<u32>,
    pub shards: ShardSet,
    /// The shards that have arrived.
    pub parked: Mutex<Vec<Held<'static, Lane>>>,
}

/// One shard's work, and what came of it. A joint's output goes to its lowest shard's part.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Part {
    /// The steps that need this shard alone.
    pub steps: Vec<u32>,
    /// Each joint, after how many of `steps`.
    pub stops: Vec<Stop>,
    /// Only whoever holds the shard locks it.
    pub output: Mutex<Output>,
}

#[derive(Clone, Copy)]
pub(super) struct Stop {
    pub after: u32,
    pub joint: u32,
}

#[derive(Default)]
pub(super) struct Output {
    pub replies: Replies,
    /// Where each step's reply ends.
    pub ends: Vec<usize>,
    /// How many of those have been delivered.
    pub delivered: usize,
    pub effects: Effects,
    pub ticks: u64,
    /// Whether another thread than the batch's own wrote it.
    pub has_crossed: bool,
}

type Epilogue = Box<dyn FnOnce(Option<&Notices>) + Send + Sync>;

pub struct Batch {
    /// The thread that it goes back to.
    pub(super) origin: usize,
    pub(super) time: Millis,
    /// What a step has lately cost that thread's batches.
    pub(super) step_nanos: u64,
    pub(super) shards: ShardSet,
    pub(super) buffers: Vec<Buffer>,
    /// Those of them that are up for adoption.
    pub(super) offers: Vec<Offer>,
    /// Emptied buffers of transactions.
    pub(super) spare_buffers: Vec<Vec<u8>>,
    /// The words of every request. Parse straight into it.
    pub spans: Vec<Span>,
    /// Replies that were known when their requests were planned. Append to it in request order.
    pub literals: Replies,
    pub(super) queued: Vec<Request>,
    pub(super) steps: Vec<Step>,
    pub(super) shares: Vec<Share>,
    pub(super) joints: Vec<Joint>,
    pub(super) joint_steps: Vec<u32>,
    /// Emptied lists of parked shards.
    pub(super) spare_parking: Vec<Mutex<Vec<Held<'static, Lane>>>>,
    /// By shard.
    pub(super) parts: Box<[Part]>,
    /// Those of all parts in step order, once it has retired.
    pub(super) notices: Option<Arc<Notices>>,
    /// Called with those as it retires: after its markers, and before those of any later batch.
    pub epilogue: Option<Epilogue>,
}

impl Batch {
    pub fn new(origin: usize, shards: usize) -> Box<Self> {
        Box::new(Self {
            origin,
            time: 0,
            step_nanos: 0,
            shards: ShardSet::NONE,
            buffers: Vec::new(),
            offers: Vec::new(),
            spare_buffers: Vec::new(),
            spans: Vec::new(),
            literals: Replies::default(),
            queued: Vec::new(),
            steps: Vec::new(),
            shares: Vec::new(),
            joints: Vec::new(),
            joint_steps: Vec::new(),
            spare_parking: Vec::new(),
            parts: (0..shards).map(|_| Part::default()).collect(),
            notices: None,
            epilogue: None,
        })
    }

    /// Whether any connection has a share in it.
    pub fn has_shares(&self) -> bool {
        !self.shares.is_empty()
    }

    pub fn share_count(&self) -> usize {
        self.shares.len()
    }

    /// Whether the last share may run a script.
    pub fn ends_with_script(&self) -> bool {
        let is_script =
            |request: &Request| request.command.categories.contains(&Category::Scripting);
        let steps = self.shares.last().map_or(0..0, |share| wide(&share.steps));
        self.steps[steps].iter().any(|step| match &step.work {
            Work::Call(request) => is_script(request),
            Work::Exec(_, queued, _) => self.queued[wide(queued)].iter().any(is_script),
            _ => false,
        })
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    #[inline]
    pub(super) fn spans_of(&self, request: &Request) -> &[Span] {
        &self.spans[wide(&request.spans)]
    }

    #[inline(always)]
    pub(super) fn call(&self, request: &Request) -> Call<'_> {
        let argv = Args::new(
            self.buffers[request.buffer as usize].bytes(),
            self.spans_of(request),
        );
        Call::new(request.command, argv)
    }

    pub(super) fn clear(&mut self) {
        for shard in std::mem::take(&mut self.shards).iter() {
            let part = &mut self.parts[shard];
            part.steps.clear();
            part.stops.clear();
            let output = part.output.get_mut();
            if output.replies.capacity().max(output.effects.capacity()) > KEEP_BYTES {
                *output = Output::default();
            }
            output.replies.clear();
            output.ends.clear();
            output.effects.clear();
            (output.delivered, output.ticks) = (0, 0);
        }
        let is_worth_keeping = |buffer: &Vec<u8>| (1..=4096).contains(&buffer.capacity());
        let buffers = self.buffers.drain(..).map(Buffer::reclaim);
        self.spare_buffers.extend(buffers.filter(is_worth_keeping));
        self.offers.clear();
        self.spare_parking
            .extend(self.joints.drain(..).map(|joint| joint.parked));
        if self.literals.capacity() > KEEP_BYTES {
            self.literals = Replies::default();
        }
        self.literals.clear();
        self.notices = None;
        recycle(&mut self.spans);
        recycle(&mut self.queued);
        recycle(&mut self.steps);
        recycle(&mut self.joint_steps);
        recycle(&mut self.shares);
    }
}

fn recycle<T>(items: &mut Vec<T>) {
    items.clear();
    items.shrink_to(KEEP_BYTES / size_of::<T>());
}

#[inline]
pub(super) fn wide(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
