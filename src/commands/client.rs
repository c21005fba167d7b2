//! A client, as commands see it.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use indexmap::IndexSet;
use parking_lot::Mutex;

use super::acl::UserId;
use super::tracking;
use super::{Command, Counter, Error};
use crate::config::Config;
use crate::resp::Protocol;
use crate::shard::Waiter;

/// The part of a client's state that decides how its commands run. Each step carries a copy, so a
/// pipeline can change it while earlier steps are still on their way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Caller {
    pub database: u16,
    pub user: UserId,
    /// It came when a password was needed, and has given none.
    pub is_anonymous: bool,
    pub protocol: Protocol,
    pub is_subscribed: bool,
    /// Its commands do not count as uses of their keys.
    pub no_touch: bool,
    /// It is closed once it has its replies.
    pub is_closing: bool,
    /// Its commands come from a journal: the append-only file, or a primary.
    pub is_replaying: bool,
    pub is_monitor: bool,
    /// It has asked for the replication stream, and is sent nothing else.
    pub is_replica: bool,
    pub replying: Replying,
    pub leave: super::routing::Leave,
    pub tracking: tracking::Mode,
}

/// What `CLIENT REPLY` asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Replying {
    #[default]
    On,
    Off,
    /// The next command gets no reply.
    SkipNext,
    /// This command gets none.
    Skipping,
}

impl Caller {
    #[inline]
    pub fn is_muted(self) -> bool {
        matches!(self.replying, Replying::Off | Replying::Skipping)
    }
}

/// The classes that `CLIENT LIST` and `CLIENT KILL` select by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClientKind {
    Normal,
    Subscriber,
    Replica,
    Primary,
}

/// Where to send a client something. The ID tells it from the slot's next tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub id: u64,
    pub thread: u32,
    pub slot: u32,
}

/// The part that any thread may see.
#[derive(Default)]
pub struct Client {
    pub id: u64,
    /// `None` on a Unix socket.
    pub peer: Option<SocketAddr>,
    pub local: Option<SocketAddr>,
    pub descriptor: i32,
    pub connected: Option<Instant>,
    /// The thread and slot. They change only while nothing can be on its way there.
    home: AtomicU64,
    /// For a loop that it is moving to, which the order to close it may miss.
    pub is_killed: AtomicBool,
    /// How many commands its scripts have called. Scripts never run side by side.
    pub scripted_commands: Counter,
    pub profile: Mutex<Profile>,
    /// If it replays a journal: the first command that failed, after which the data is not right.
    pub replay_failure: OnceLock<String>,
}

#[derive(Default)]
pub struct Profile {
    /// Whom it last logged in as.
    pub user: UserId,
    pub name: Vec<u8>,
    pub library_name: Vec<u8>,
    pub library_version: Vec<u8>,
    /// By [`super::Topic`].
    pub subscriptions: [IndexSet<Box<[u8]>>; 3],
    /// Set while a command of its is blocked.
    pub waiter: Option<Arc<Waiter>>,
    pub no_evict: bool,
    pub greeting: Greeting,
    pub status: Status,
}

/// What a replica says of itself with `REPLCONF`, before it asks for the stream.
#[derive(Clone, Default)]
pub struct Greeting {
    pub host: String,
    pub port: i64,
    /// It can find the end of a snapshot by a mark.
    pub knows_marks: bool,
    /// It can go on under another replication ID.
    pub knows_new_ids: bool,
    /// It has said something that no Redis 7 does.
    pub is_recent: bool,
    /// It has given a version, as only Valkey asks for, from 9 on.
    pub reads_valkey: bool,
    /// It is a Baton, which gives one too, but reads everything.
    pub is_baton: bool,
    pub wants_only_snapshot: bool,
    pub omits_keys: bool,
    pub omits_functions: bool,
}

/// What a client's loop last saw of it. Sizes are in bytes.
#[derive(Clone, Copy, Default)]
pub struct Status {
    pub caller: Caller,
    pub last_command: Option<&'static Command>,
    pub last_active: Option<Instant>,
    pub is_postponed: bool,
    /// How many commands wait for `EXEC`, after `MULTI`.
    pub queued: Option<usize>,
    pub queued_bytes: usize,
    pub watched_keys: usize,
    pub is_watch_broken: bool,
    pub input: usize,
    pub input_capacity: usize,
    /// The input that a batch has.
    pub in_batch: usize,
    /// Replies that have not been sent.
    pub output: usize,
    /// How much of that is values held by reference.
    pub output_shared: usize,
    pub output_capacity: usize,
    pub bytes_in: usize,
    pub bytes_out: usize,
    pub reads: usize,
    pub shares: usize,
    pub commands: usize,
}

impl Status {
    /// What closing the connection would free.
    pub fn memory(&self) -> usize {
        let output = self
            .output_capacity
            .max(self.output.saturating_sub(self.output_shared));
        size_of::<Client>() + self.input_capacity + self.in_batch + self.queued_bytes + output
    }
}

impl Client {
    pub fn next_id() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        NEXT.fetch_add(1, Relaxed)
    }

    pub fn new(
        id: u64,
        descriptor: i32,
        peer: Option<SocketAddr>,
        local: Option<SocketAddr>,
    ) -> Self {
        Self {
            id,
            peer,
            local,
            descriptor,
            connected: Some(Instant::now()),
            ..Self::default()
        }
    }

    #[cold]
    pub fn fail_replay(&self, command: &str, error: &Error) {
        let cause = String::from_utf8_lossy(error.text());
        self.replay_failure
            .get_or_init(|| format!("{command} failed: {cause}"));
    }

    pub fn kind(&self) -> ClientKind {
        match self.profile.lock().status.caller {
            Caller {
                is_replaying: true, ..
            } => ClientKind::Primary,
            Caller {
                is_replica: true, ..
            } => ClientKind::Replica,
            Caller {
                is_subscribed: true,
                ..
            } => ClientKind::Subscriber,
            _ => ClientKind::Normal,
        }
    }

    pub fn peer_name(&self, config: &Config) -> String {
        socket_name(self.peer, config)
    }

    pub fn local_name(&self, config: &Config) -> String {
        socket_name(self.local, config)
    }

    pub fn is_tls(&self, config: &crate::config::Config) -> bool {
        self.local
            .is_some_and(|local| local.port() == config.tls_port)
    }

    pub fn is_local(&self) -> bool {
        self.peer
            .is_none_or(|peer| peer.ip().to_canonical().is_loopback())
    }

    pub fn address(&self) -> Address {
        let home = self.home.load(Relaxed);
        Address {
            id: self.id,
            thread: (home >> 32) as u32,
            slot: home as u32,
        }
    }

    pub fn move_to(&self, thread: usize, slot: usize) {
        self.home
            .store((thread as u64) << 32 | slot as u64, Relaxed);
    }
}

fn socket_name(address: Option<SocketAddr>, config: &Config) -> String {
    let unix = || {
        format!(
            "{}:0",
            config.unixsocket.clone().unwrap_or_default().display()
        )
    };
    address.map_or_else(unix, |address| address.to_string())
}
