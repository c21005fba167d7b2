//! A client without a socket, which replays a journal: the append-only file, or a primary's stream.
//!
//! Its bytes go through an ordinary session and the engine, so they run on all shards in parallel.
//! Nothing is refused to it, nothing expires for it, and its replies are dropped. Unlike a
//! connection, it keeps several batches in the order at once.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::BytesMut;

use smallvec::SmallVec;

use super::{Pause, Planner, Session};
use crate::commands::{Caller, Chore, Client, Conditions, Db, Effects, Host, Notice};
use crate::engine::{Batch, Engine, Mail, Recipients, TICKETS_PER_THREAD};
use crate::persist::Replay;
use crate::replication::{Applier, Attempt};
use crate::resp::{Input, MAX_INPUT, Replies};
use crate::shard::ShardSet;
use crate::util::time;

/// About this much input makes one batch.
const BATCH_BYTES: usize = 64 << 10;

/// There is one at a time, as they would share the engine's spare inbox. Its thread runs steps, so
/// it needs a worker's stack.
pub struct Feed {
    engine: &'static Engine,
    session: Session,
    input: Input,
    effects: Effects,
    spare_batches: SmallVec<[Box<Batch>; TICKETS_PER_THREAD]>,
    /// For each batch in the order, where its last whole command or transaction ends.
    in_order: VecDeque<u64>,
    step_nanos: u64,
    /// The offset of `input`.
    planned: u64,
    /// The last offset planned that is outside any transaction.
    boundary: u64,
    applied: u64,
    relay: Option<Relay>,
}

/// For a primary's stream, whose bytes are passed on as they take effect.
struct Relay {
    attempt: Arc<Attempt>,
    /// Those after the boundary, as they came.
    bytes: BytesMut,
}

impl Feed {
    pub fn new(engine: &'static Engine) -> Self {
        let mut session = Session::new(Arc::new(Client::default()));
        session.caller.is_replaying = true;
        let batch = |_| Batch::new(engine.feed_thread(), engine.host.shards);
        Self {
            engine,
            session,
            input: Input::default(),
            effects: Effects::default(),
            spare_batches: (0..TICKETS_PER_THREAD).map(batch).collect(),
            in_order: VecDeque::new(),
            step_nanos: 0,
            planned: 0,
            boundary: 0,
            applied: 0,
            relay: None,
        }
    }

    /// How many bytes have taken effect and retired. It is never inside a command or a transaction.
    pub fn applied(&self) -> u64 {
        self.applied
    }

    /// Takes the next bytes, cut anywhere. An error is that of some command given so far.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), String> {
        for piece in bytes.chunks(BATCH_BYTES) {
            if self.input.bytes.len().max(self.session.queued_bytes()) > MAX_INPUT - 2 * BATCH_BYTES
            {
                return Err("a command or a transaction is longer than 4 GiB".into());
            }
            self.input.bytes.extend_from_slice(piece);
            if let Some(relay) = &mut self.relay {
                relay.bytes.extend_from_slice(piece);
            }
            while self.submit() == Pause::Yielded {
                self.settle()?;
            }
        }
        self.outcome()
    }

    /// Waits until all that is whole has been applied.
    pub fn settle(&mut self) -> Result<(), String> {
        while !self.in_order.is_empty() {
            self.collect();
        }
        self.applied = self.boundary;
        self.outcome()
    }

    fn outcome(&self) -> Result<(), String> {
        let failure = self.session.client.replay_failure.get();
        failure.cloned().map_or(Ok(()), Err)
    }

    /// Plans and starts one batch.
    fn submit(&mut self) -> Pause {
        let mut batch = loop {
            match self.spare_batches.pop() {
                Some(batch) => break batch,
                None => self.collect(),
            }
        };
        let (host, thread) = (self.engine.host, self.engine.feed_thread());
        let planning = self.engine.fences.begin_planning(thread);
        if let Some(relay) = &self.relay {
            if relay.attempt.is_cut() {
                self.spare_batches.push(batch);
                return Pause::Starved;
            }
            // Even a batch of pings has a place in the order, where the offset moves on.
            let (shards, run) = (ShardSet::one(0), Box::new(|_: &mut Db| ()));
            batch.push_chore(Chore { shards, run });
        }
        let buffer = batch.open_share();
        let pause = self.session.plan(
            &mut self.input,
            buffer,
            &mut Planner {
                host,
                thread,
                config: &host.config.load(),
                conditions: Conditions::empty(),
                now: time::now(),
                batch: &mut batch,
                effects: &mut self.effects,
            },
        );
        let used = std::mem::take(&mut self.input.start);
        self.planned += used as u64;
        // The bytes of a transaction that is still open have not taken effect.
        let open = self
            .session
            .multi
            .is_open()
            .then_some(self.session.open_bytes);
        let whole = self.planned - open.unwrap_or(0) as u64;
        let len = (whole - std::mem::replace(&mut self.boundary, whole)) as usize;
        if let Some(relay) = self.relay.as_mut().filter(|_| len > 0) {
            let (attempt, commands) = (relay.attempt.clone(), relay.bytes.split_to(len).freeze());
            let planned_in = self.session.caller.database;
            batch.epilogue = Some(Box::new(move |notices| {
                // A transaction that selects a database ends its batch, and tells only as it runs.
                let selected = notices.and_then(|notices| {
                    notices
                        .items
                        .iter()
                        .rev()
                        .find_map(|(_, notice)| match notice {
                            Notice::Became(caller) => Some(caller.database),
                            _ => None,
                        })
                });
                attempt.retire(commands, selected.unwrap_or(planned_in));
            }));
        }
        (self.session).describe(&mut self.session.client.profile.lock().status);
        let mut bytes = Vec::new();
        if used > 0 {
            let rest = self.input.bytes.split_off(used);
            bytes = std::mem::replace(&mut self.input.bytes, rest);
        }
        let input = &mut Input { bytes, start: used };
        batch.close_share(buffer, &self.session.client, 0, input);
        if batch.step_count() == 0 {
            drop(planning);
            self.deliver(batch);
        } else {
            self.in_order.push_back(self.boundary);
            let free = self.engine.submit(batch, self.step_nanos);
            drop(planning);
            self.engine.drive(thread, free);
        }
        pause
    }

    /// Waits for at least one batch to retire.
    fn collect(&mut self) {
        for mail in self.engine.inboxes[self.engine.feed_thread()].wait_for_mail() {
            if let Mail::Retired(mut batch) = mail {
                self.step_nanos = self.engine.step_cost(&mut batch).nanos;
                self.applied = self.in_order.pop_front().expect("a batch of ours");
                self.deliver(batch);
            }
        }
    }

    fn deliver(&mut self, mut batch: Box<Batch>) {
        let host = self.engine.host;
        let mut recipient = Recipient {
            host,
            caller: &mut self.session.caller,
            replies: Replies::default(),
        };
        batch.deliver(&self.engine.fences, &mut recipient);
        self.spare_batches.push(batch);
    }
}

impl Replay for Feed {
    fn push(&mut self, bytes: &[u8]) -> Result<(), String> {
        self.push(bytes)
    }

    fn finish(&mut self) -> Result<(), String> {
        let outcome = self.settle();
        *self = Self::new(self.engine);
        outcome
    }
}

impl Applier for Feed {
    fn begin(&mut self, attempt: Arc<Attempt>, database: u16) {
        let caller = Caller {
            database,
            is_replaying: true,
            ..Caller::default()
        };
        let client = attempt.client().clone();
        client.move_to(self.engine.feed_thread(), 0);
        client.profile.lock().status.caller = caller;
        *self = Self::new(self.engine);
        (self.session.client, self.session.caller) = (client, caller);
        let bytes = BytesMut::new();
        self.relay = Some(Relay { attempt, bytes });
    }

    fn push(&mut self, bytes: &[u8]) -> Result<(), String> {
        self.push(bytes)
    }

    fn settle(&mut self) -> Result<(), String> {
        self.settle()
    }
}

struct Recipient<'a> {
    host: &'a Host,
    caller: &'a mut Caller,
    replies: Replies,
}

impl Recipients for Recipient<'_> {
    fn output(&mut self, _: usize) -> &mut Replies {
        &mut self.replies
    }

    fn notice(&mut self, _: Option<usize>, notice: &Notice, _: &Replies) {
        if let Notice::Became(caller) = notice {
            self.caller.database = caller.database;
        }
    }

    fn follow_up(&mut self, chore: Chore) {
        self.host.runtime.submit(chore);
    }

    fn finish(&mut self, _: usize, _: Vec<u8>) {}
}
