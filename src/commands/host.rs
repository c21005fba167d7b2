//! What belongs to the server as a whole rather than to a shard.
//!
//! Whatever a step may depend on, such as the settings and the subscriptions, is changed only by a
//! step that holds every shard. So it stands still for any step that holds even one, and each
//! change has its place in the order.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};
use std::time::Instant;

use arc_swap::ArcSwap;
use bytes::Bytes;
use crossbeam_utils::CachePadded;
use dashmap::DashMap;
use parking_lot::{Mutex, RwLock};

use super::acl::Acl;
use super::hotkeys::HotKeys;
use super::latency::Spikes;
use super::memory::{Budget, Resident};
use super::pause::Pauses;
use super::slowlog::SlowLog;
use super::tracking::Tracking;
use super::{
    Address, Audience, Channels, Client, Commands, Conditions, Counter, Db, Readers, Stats,
};
use crate::config::Config;
use crate::resp::Replies;
use crate::shard::ShardSet;

/// Work of the server's own that takes its place in the order as a command does.
pub struct Chore {
    pub shards: ShardSet,
    pub run: Box<dyn FnOnce(&mut Db) + Send>,
}

/// What commands ask of the threads below them. None of it waits.
pub trait Runtime: Send + Sync {
    /// Gives the chore a ticket soon, on the thread that owns its first shard.
    fn submit(&self, chore: Chore);

    /// Sends its reply to a blocked client whose waiter the caller has claimed.
    fn answer(&self, to: Address, reply: Replies);

    /// Sends a replica the next bytes of its stream.
    fn send(&self, to: Address, bytes: Bytes);

    /// Closes a client's connection once all that it is owed has been sent.
    fn dismiss(&self, client: Address);

    /// Closes a client's connection.
    fn disconnect(&self, client: Address);

    /// A client's line of `CLIENT LIST`.
    fn describe(&self, db: &Db, client: &Client) -> String;

    /// Lets this thread's clients be served once, from inside a step that is taking too long.
    fn turn_loop(&self);

    /// Has every loop look again at the requests that a condition made it hold back.
    fn wake_loops(&self);

    /// Lets go the replies that no longer wait for the journal or a snapshot. It may run markers.
    fn release_replies(&self);

    /// Puts new settings in force outside the keyspace, or says why it cannot.
    fn reconfigure(&self, db: &mut Db, new: &Config) -> Result<(), crate::config::UpdateError>;
}

/// State that belongs to folders below this one, such as the script cache, by type.
#[derive(Default)]
pub struct Services(Vec<(TypeId, Box<dyn Any + Send + Sync>)>);

impl Services {
    pub fn with<T: Any + Send + Sync>(mut self, service: T) -> Self {
        self.0.push((TypeId::of::<T>(), Box::new(service)));
        self
    }
}

pub struct Host {
    pub config: ArcSwap<Config>,
    pub commands: Commands,
    pub acl: Acl,
    pub shards: usize,
    /// By thread.
    pub stats: Box<[CachePadded<Stats>]>,
    pub clock: quanta::Clock,
    pub started: Instant,
    pub clients: DashMap<u64, Arc<Client>>,
    pub channels: RwLock<Channels>,
    pub routing: super::routing::Routing,
    pub tracking: Tracking,
    journal_readers: AtomicU8,
    /// The bytes that a snapshot has made and its sink has yet to take.
    pub snapshot_backlog: CachePadded<AtomicUsize>,
    /// The bytes of the large values that it has yet to write, which evicting them would not free.
    pub snapshot_pinned: AtomicUsize,
    /// Set by `FLUSHALL` and by a full sync, for whoever keeps a file of the old data.
    pub was_replaced: AtomicBool,
    pub(super) monitors: RwLock<Audience>,
    pub(super) slow_log: Mutex<SlowLog>,
    pub(super) spikes: Mutex<Spikes>,
    pub(super) pauses: Mutex<Pauses>,
    ticks_per_micro: f64,
    pub expires_actively: AtomicBool,
    pub(super) budget: Budget,
    pub resident: Resident,
    pub(super) hot_keys: HotKeys,
    pub blocked_clients: CachePadded<AtomicUsize>,
    /// How many of them concern keys on several shards.
    pub spanning_waiters: CachePadded<AtomicUsize>,
    pub runtime: Box<dyn Runtime>,
    /// The client of every chore.
    pub(super) nobody: Arc<Client>,
    pub(super) conditions: AtomicU32,
    services: Services,
}

impl Host {
    pub fn new(
        config: Config,
        commands: Commands,
        (shards, threads): (usize, usize),
        runtime: Box<dyn Runtime>,
        services: Services,
    ) -> Self {
        let clock = quanta::Clock::new();
        Self {
            budget: Budget::new(config.maxmemory, shards),
            config: ArcSwap::from_pointee(config),
            stats: (0..threads)
                .map(|_| Stats::new(commands.all().len()).into())
                .collect(),
            acl: Acl::default(),
            commands,
            shards,
            ticks_per_micro: 1e12 / clock.delta_as_nanos(0, 1_000_000_000) as f64,
            clock,
            started: Instant::now(),
            clients: DashMap::new(),
            channels: RwLock::default(),
            routing: Default::default(),
            tracking: Tracking::default(),
            journal_readers: AtomicU8::new(0),
            snapshot_backlog: CachePadded::default(),
            snapshot_pinned: AtomicUsize::new(0),
            was_replaced: AtomicBool::new(false),
            monitors: RwLock::default(),
            slow_log: Mutex::default(),
            spikes: Mutex::default(),
            pauses: Mutex::default(),
            expires_actively: AtomicBool::new(true),
            resident: Resident::default(),
            hot_keys: HotKeys::default(),
            blocked_clients: CachePadded::default(),
            spanning_waiters: CachePadded::default(),
            runtime,
            nobody: Arc::default(),
            conditions: AtomicU32::new(0),
            services,
        }
    }

    /// The service of this type, which `server` must have added.
    #[inline]
    pub fn service<T: Any>(&self) -> &T {
        let found = self
            .services
            .0
            .iter()
            .find(|(id, _)| *id == TypeId::of::<T>());
        found
            .and_then(|(_, service)| service.downcast_ref())
            .expect("a registered service")
    }

    #[inline]
    pub fn all_shards(&self) -> ShardSet {
        ShardSet::all(self.shards)
    }

    /// Who reads the journal. While nobody does, nothing is recorded.
    #[inline]
    pub fn journal_readers(&self) -> Readers {
        Readers::from_bits_retain(self.journal_readers.load(Relaxed))
    }

    /// Only for a step that holds every shard.
    pub fn set_journal_reader(&self, reader: Readers, reads: bool) {
        let mut readers = self.journal_readers();
        readers.set(reader, reads);
        self.journal_readers.store(readers.bits(), Relaxed);
    }

    /// One counter, summed over the threads.
    pub fn total(&self, counter: impl Fn(&Stats) -> &Counter) -> u64 {
        self.stats.iter().map(|stats| counter(stats).get()).sum()
    }

    #[inline]
    pub fn ticks_in(&self, micros: u64) -> u64 {
        (micros as f64 * self.ticks_per_micro) as u64
    }

    pub fn client(&self, id: i64) -> Option<Arc<Client>> {
        Some(self.clients.get(&id.try_into().ok()?)?.clone())
    }

    pub fn set_monitoring(&self, client: &Client, is_monitor: bool) {
        let mut monitors = self.monitors.write();
        if is_monitor {
            monitors.add(client.address())
        } else {
            monitors.remove(client.address())
        }
        self.set_condition(Conditions::MONITORED, monitors.addresses().len() > 0);
    }

    pub fn count_blocked_clients(&self) -> usize {
        self.blocked_clients.load(Relaxed)
    }

    /// Closes a client's connection. Says whether nobody had yet asked for that.
    pub fn disconnect(&self, client: &Client) -> bool {
        // It is gone from every list at once, although its loop has yet to close it.
        let was_listed = self.clients.remove(&client.id).is_some();
        client.is_killed.store(true, Relaxed);
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        self.runtime.disconnect(client.address());
        was_listed
    }

    /// Runs `job` in order, holding `shards`, as soon as may be. Any thread may ask.
    pub fn submit(&self, shards: ShardSet, job: impl FnOnce(&mut Db) + Send + 'static) {
        let run = Box::new(job);
        self.runtime.submit(Chore { shards, run });
    }
}
