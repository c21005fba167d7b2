//! What a server does for its replicas. Input and time come in, and actions go out.
//!
//! ```text
//! PSYNC ─┬──────────────── the backlog reaches back far enough ──────────────┬▶ Online
//!        └▶ Waiting ─▶ Preparing ─▶ Receiving ─▶ Loading ─ its first ACK ─────┘
//!                      ╰── the backlog keeps all since the snapshot ──╯
//! ```
//!
//! The stream is the server's own journal, or on a replica the primary's bytes, relayed as they came.
//! Every change to the history is made as a step retires, so it has its place among the writes.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::history::{History, Id, Position};
use crate::commands::{Address, Greeting};
use crate::config::Config;
use crate::rdb::Dialect;

const PING: Bytes = Bytes::from_static(b"*1\r\n$4\r\nPING\r\n");
const GETACK: Bytes = Bytes::from_static(b"*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n");
/// How often each side of a full sync shows that it is alive, while it has nothing else to say.
pub const KEEPALIVE: Duration = Duration::from_secs(1);
/// So that letting go of a long backlog holds nobody up.
const TRIMMED_AT_ONCE: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Send(Address, Bytes),
    /// Closes the connection at once, for this reason.
    Drop(Address, &'static str),
    /// Closes it when all has been sent.
    Dismiss(Address),
    /// Asks for [`Source::begin_snapshot`].
    Snapshot(Dialect),
}

#[derive(Clone, Copy)]
pub enum Request {
    /// From before there were positions. Such a replica never acknowledges a stream.
    Sync,
    Psync(Option<Position>),
}

/// The offsets are the snapshot's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Waiting,
    Preparing(u64),
    Receiving(u64),
    /// It finds the end of the snapshot by the last bytes that it has, so nothing may follow yet.
    Loading(u64),
    Online,
}

pub struct Replica {
    pub address: Address,
    pub greeting: Greeting,
    pub stage: Stage,
    /// How much of the stream it has applied, and how much its append-only file has synced.
    pub applied: u64,
    pub synced: Option<u64>,
    pub last_heard: Instant,
    /// How many bytes it had sent by then.
    bytes_heard: usize,
    pub knows_positions: bool,
    over_soft_limit_since: Option<Instant>,
}

/// A snapshot that some replicas share.
pub struct Delivery {
    pub to: Vec<Address>,
    pub position: Position,
    pub database: u16,
    /// It is sent as it is made, and ends with a mark. Otherwise its length goes first.
    pub is_streamed: bool,
    pub has_keys: bool,
    pub has_functions: bool,
}

pub struct Source {
    pub history: History,
    pub replicas: Vec<Replica>,
    pub actions: Vec<Action>,
    /// The stream is a primary's, so nothing may be added to it.
    pub is_relaying: bool,
    /// The offset is to stand still, so that replicas can reach it.
    pub is_hushed: bool,
    /// Where the last command ends that was more than upkeep of the links.
    pub written: u64,
    /// When there last was a replica.
    pub last_needed: Instant,
    /// Where the last `GETACK` ends.
    asked: u64,
    last_ping: Instant,
    last_keepalive: Instant,
    is_snapshot_asked: bool,
}

impl Replica {
    pub fn is_online(&self) -> bool {
        matches!(self.stage, Stage::Loading(_) | Stage::Online)
    }

    /// Takes the count of all that it has sent. While it loads, that is only empty lines.
    pub fn note_input(&mut self, bytes: usize, now: Instant) {
        if std::mem::replace(&mut self.bytes_heard, bytes) != bytes && self.is_online() {
            self.last_heard = now;
        }
    }

    /// Where the part of the stream starts that is kept for it.
    fn held_from(&self) -> Option<u64> {
        match self.stage {
            Stage::Preparing(offset) | Stage::Receiving(offset) | Stage::Loading(offset) => {
                (!self.greeting.wants_only_snapshot).then_some(offset)
            }
            Stage::Waiting | Stage::Online => None,
        }
    }

    fn dialect(&self) -> Dialect {
        let greeting = &self.greeting;
        if greeting.reads_valkey && !greeting.is_baton {
            Dialect::Valkey
        } else if greeting.is_recent || greeting.wants_only_snapshot {
            Dialect::Redis
        } else {
            Dialect::Redis7
        }
    }

    /// Replicas of one dialect that agree in this can share a snapshot.
    fn needs(&self, config: &Config) -> (bool, bool, bool) {
        let greeting = &self.greeting;
        let is_streamed = greeting.knows_marks && config.repl_diskless_sync;
        (is_streamed, !greeting.omits_keys, !greeting.omits_functions)
    }
}

impl Source {
    pub fn new(now: Instant) -> Self {
        Self {
            history: History::unknown(0),
            replicas: Vec::new(),
            actions: Vec::new(),
            is_relaying: false,
            is_hushed: false,
            written: 0,
            last_needed: now,
            asked: 0,
            last_ping: now,
            last_keepalive: now,
            is_snapshot_asked: false,
        }
    }

    /// Adds whole commands to the stream.
    pub fn append(&mut self, commands: Bytes, config: &Config) {
        self.broadcast(commands);
        self.written = self.history.end.offset;
        self.trim(config);
    }

    fn broadcast(&mut self, bytes: Bytes) {
        self.history.append(&bytes);
        for replica in self.replicas.iter().filter(|r| r.stage == Stage::Online) {
            self.actions
                .push(Action::Send(replica.address, bytes.clone()));
        }
    }

    fn trim(&mut self, config: &Config) {
        let oldest = self.replicas.iter().filter_map(Replica::held_from).min();
        let held = oldest.map_or(0, |offset| self.history.end.offset - offset);
        let kept = held.max(config.repl_backlog_size as u64);
        self.history.trim(kept, TRIMMED_AT_ONCE);
    }

    /// Goes on under another ID. The replicas learn of it by coming back.
    pub fn branch(&mut self, id: Id) {
        self.history.branch(id);
        self.drop_where("the replication ID has changed", |_| true);
    }

    /// Goes on with a primary's stream, which may have taken another ID meanwhile.
    pub fn resume_as(&mut self, id: Id) {
        if id != self.history.end.id {
            self.branch(id);
        }
    }

    /// Says that the data is no longer what the stream led to. Returns the old history.
    pub fn replace_history(&mut self, history: History) -> History {
        self.drop_where("the data has been replaced", |_| true);
        (self.written, self.asked) = (history.end.offset, 0);
        std::mem::replace(&mut self.history, history)
    }

    /// Takes on a replica. Says whether it could go on from where it was.
    pub fn attach(
        &mut self,
        (address, greeting): (Address, Greeting),
        request: Request,
        config: &Config,
        now: Instant,
    ) -> bool {
        if self.history.position().is_none() && !self.is_relaying {
            self.branch(Id::random());
        }
        if self.replicas.is_empty() {
            self.last_ping = now;
        }
        let resumed = match request {
            Request::Psync(from) => from.filter(|&from| self.history.continues(from)),
            Request::Sync => None,
        };
        if let Some(from) = resumed {
            let line = match greeting.knows_new_ids {
                true => format!("+CONTINUE {}\r\n", self.history.end.id),
                false => "+CONTINUE\r\n".into(),
            };
            self.actions.push(Action::Send(address, line.into()));
            self.send_since(address, from.offset);
        }
        self.replicas.push(Replica {
            address,
            greeting,
            stage: resumed.map_or(Stage::Waiting, |_| Stage::Online),
            applied: 0,
            synced: None,
            last_heard: now,
            bytes_heard: 0,
            knows_positions: matches!(request, Request::Psync(_)),
            over_soft_limit_since: None,
        });
        self.ask_for_snapshot(config, now);
        resumed.is_some()
    }

    /// Forgets a replica whose connection has ended.
    pub fn detach(&mut self, id: u64) -> Option<Replica> {
        let index = self.replicas.iter().position(|r| r.address.id == id)?;
        Some(self.replicas.remove(index))
    }

    fn send_since(&mut self, to: Address, offset: u64) {
        let chunks = self.history.since(offset).into_iter();
        self.actions
            .extend(chunks.map(|chunk| Action::Send(to, chunk)));
    }

    pub fn drop_where(&mut self, why: &'static str, is_meant: impl FnMut(&mut Replica) -> bool) {
        let dropped = self.replicas.extract_if(.., is_meant);
        self.actions
            .extend(dropped.map(|r| Action::Drop(r.address, why)));
    }

    pub fn replica(&mut self, id: u64) -> Option<&mut Replica> {
        self.replicas.iter_mut().find(|r| r.address.id == id)
    }

    /// A snapshot is put off for a while, so that replicas that arrive together share it.
    fn ask_for_snapshot(&mut self, config: &Config, now: Instant) {
        let mut waiting = self.replicas.iter().filter(|r| r.stage == Stage::Waiting);
        let Some(first) = waiting.next().filter(|_| !self.is_snapshot_asked) else {
            return;
        };
        let (is_streamed, ..) = first.needs(config);
        if !is_streamed
            || first.greeting.wants_only_snapshot
            || (now - first.last_heard).as_secs() >= config.repl_diskless_sync_delay
            || (1..=1 + waiting.count()).contains(&config.repl_diskless_sync_max_replicas)
        {
            self.is_snapshot_asked = true;
            self.actions.push(Action::Snapshot(first.dialect()));
        }
    }

    /// Says that a snapshot holds the stream so far. Returns who gets it, if anyone still waits.
    pub fn begin_snapshot(&mut self, dialect: Dialect, config: &Config) -> Option<Delivery> {
        self.is_snapshot_asked = false;
        let Some(position) = self.history.position() else {
            self.drop_where("there is no data to give it", |_| true);
            return None;
        };
        let is_waiting = |it: &Replica| it.stage == Stage::Waiting && it.dialect() == dialect;
        let needs = self.replicas.iter().find(|r| is_waiting(r))?.needs(config);
        let line = Bytes::from(format!(
            "+FULLRESYNC {} {}\r\n",
            position.id, position.offset
        ));
        let mut to = Vec::new();
        for replica in &mut self.replicas {
            if is_waiting(replica) && replica.needs(config) == needs {
                replica.stage = Stage::Preparing(position.offset);
                to.push(replica.address);
                if replica.knows_positions {
                    self.actions
                        .push(Action::Send(replica.address, line.clone()));
                }
            }
        }
        let (is_streamed, has_keys, has_functions) = needs;
        Some(Delivery {
            to,
            position,
            database: self.history.database,
            is_streamed,
            has_keys,
            has_functions,
        })
    }

    /// Sends the next bytes of its snapshot to a replica. Says whether it is still there.
    pub fn send_snapshot(&mut self, to: Address, bytes: Bytes) -> bool {
        let Some(replica) = self.replica(to.id) else {
            return false;
        };
        if let Stage::Preparing(offset) = replica.stage {
            replica.stage = Stage::Receiving(offset);
        }
        self.actions.push(Action::Send(to, bytes));
        true
    }

    /// Says that all of a snapshot has been sent. No acknowledgement of it may have come in yet.
    pub fn end_snapshot(&mut self, to: Address, is_streamed: bool, now: Instant) {
        let Some(replica) = self.replica(to.id) else {
            return;
        };
        if replica.greeting.wants_only_snapshot {
            self.detach(to.id);
            self.actions.push(Action::Dismiss(to));
        } else if let Stage::Receiving(offset) = replica.stage {
            (replica.stage, replica.last_heard) = (Stage::Loading(offset), now);
            if !is_streamed {
                self.start_stream(to.id);
            }
        }
    }

    fn start_stream(&mut self, id: u64) {
        if let Some(replica) = self.replica(id)
            && let Stage::Loading(offset) = replica.stage
        {
            replica.stage = Stage::Online;
            let address = replica.address;
            self.send_since(address, offset);
            // Whoever waits for an acknowledgement could not count on this one.
            self.asked = 0;
        }
    }

    pub fn acknowledge(&mut self, id: u64, applied: u64, synced: Option<u64>, now: Instant) {
        if let Some(replica) = self.replica(id).filter(|replica| replica.is_online()) {
            replica.applied = replica.applied.max(applied);
            (replica.synced, replica.last_heard) = (replica.synced.max(synced), now);
            self.start_stream(id);
        }
    }

    /// Has the replicas say at once how far they are, unless they have been asked since the last write.
    pub fn ask_for_acknowledgements(&mut self) {
        if !self.is_relaying && !self.replicas.is_empty() && self.asked <= self.written {
            self.broadcast(GETACK);
            self.asked = self.history.end.offset;
        }
    }

    /// How many replicas are online, and pass a test.
    pub fn count(&self, passes: impl Fn(&Replica) -> bool) -> usize {
        let counts = |replica: &&Replica| replica.is_online() && passes(replica);
        self.replicas.iter().filter(counts).count()
    }

    /// Does whatever is due.
    pub fn tick(&mut self, config: &Config, now: Instant) {
        let timeout = Duration::from_secs(config.repl_timeout);
        self.drop_where(
            "it has not been heard from within repl-timeout",
            |replica| {
                replica.is_online() && replica.knows_positions && now - replica.last_heard > timeout
            },
        );
        let (end, limit) = (self.history.end.offset, config.replica_output_limit());
        self.drop_where("it is past its client-output-buffer-limit", |replica| {
            let held = replica.held_from().map_or(0, |offset| end - offset);
            limit.is_exceeded(held as usize, &mut replica.over_soft_limit_since, now)
        });
        self.trim(config);
        if self.replicas.is_empty() {
            return;
        }
        self.last_needed = now;
        self.ask_for_snapshot(config, now);
        if now - self.last_keepalive >= KEEPALIVE {
            self.last_keepalive = now;
            let is_idle = |r: &&Replica| matches!(r.stage, Stage::Waiting | Stage::Preparing(_));
            let keepalive = |r: &Replica| Action::Send(r.address, Bytes::from_static(b"\n"));
            self.actions
                .extend(self.replicas.iter().filter(is_idle).map(keepalive));
        }
        let is_ping_due = (now - self.last_ping).as_secs() >= config.repl_ping_replica_period;
        if is_ping_due && !self.is_relaying && !self.is_hushed {
            self.last_ping = now;
            self.broadcast(PING);
        }
    }
}
