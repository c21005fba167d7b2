//! A transaction's commands, which wait outside any batch until `EXEC` makes one step of them.

use std::sync::Arc;

use crate::commands::{Args, Caller, Command, Flag, Flags};
use crate::engine::batch::{Buffer, Merge, Work, wide};
use crate::engine::lookahead::Lookups;
use crate::engine::{Batch, Request};
use crate::resp::{Input, Span};
use crate::shard::{ShardSet, Watch};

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
        let words = &buffer[wide(&(first.start..last.start + last.len))];
        // With room for what usually follows a long value, such as its deadline.
        self.bytes.reserve(words.len() + 256);
        self.bytes.extend_from_slice(words);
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
        let start = bytes.len();
        let bytes = Buffer::take(
            &mut Input { bytes, start },
            &transaction.spans,
            &mut self.offers,
        );
        self.buffers.push(bytes);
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
}
