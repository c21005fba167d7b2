//! A view over the shards that a step holds: all that a command can reach.
//!
//! | To | See |
//! |---|---|
//! | run another command | `call.rs` |
//! | read a value | `read.rs` |
//! | change one, and say so once | `slot.rs` |
//! | replay differently than asked | `journal.rs` |
//! | wait for a key | `blocking.rs` |
//! | flush, swap or walk whole databases | `whole.rs` |
//!
//! Time stands still for a `Db`: it is the batch's, so no key expires in the middle of a step.

mod access;
mod blocking;
mod call;
mod defrag;
mod evict;
mod expiry;
mod invalidate;
mod journal;
mod local_expiry;
mod notify;
mod observe;
mod prefetch;
mod read;
mod routing;
mod slot;
mod snapshot;
mod watch;
mod whole;

use std::sync::Arc;

use smallvec::SmallVec;

pub use self::blocking::{Blocked, Timeout, Wait};
use self::invalidate::Stale;
pub use self::journal::Record;
pub use self::prefetch::{KEY_RUN, Probe};
pub use self::slot::{Slot, Write};
use super::acl::Guard;
use super::stopwatch::Stopwatch;
use super::{
    Args, Caller, Chore, Client, Command, Effects, Error, Flag, Host, Notice, Readers, Result,
    Stats,
};
use crate::config::Config;
use crate::resp::{MAX_INPUT, Offer};
use crate::shard::{Database, Key, Meter, OwnedKey, Shard, ShardSet, Waiter};
use crate::types::Hash;
use crate::util::time::Millis;

/// The most that a brief command takes in, and gives out.
const BRIEF_BYTES: usize = 512;

/// A command whose arity has been checked, with all its words.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub command: &'static Command,
    pub argv: Args<'a>,
    /// What the handler gets: all that follows the name, or just one key's part of a split command.
    pub operands: Args<'a>,
    /// False for all but the first part of a split command.
    pub is_counted: bool,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(command: &'static Command, argv: Args<'a>) -> Self {
        Self {
            command,
            argv,
            operands: argv.after(command.words),
            is_counted: true,
        }
    }
}

impl Call<'_> {
    /// Whether it does a small and fixed amount of work, unless its reply shows otherwise.
    #[inline(always)]
    fn is_brief(&self) -> bool {
        self.command.flags.has(Flag::Brief) && self.operands.extent() <= BRIEF_BYTES
    }
}

/// The state of the innermost command that is running.
#[derive(Clone, Copy, Default)]
struct Frame {
    command: Option<&'static Command>,
    /// How many commands it is inside of, itself included.
    depth: u32,
    has_changed: bool,
    has_own_records: bool,
    is_error_counted: bool,
    /// Whether it is, or is inside, a replayed script.
    is_scripted: bool,
}

pub struct Db<'a> {
    /// A change lasts for the client's later commands if the row is a `Barrier` or needs no shard.
    pub caller: Caller,
    host: &'a Host,
    stats: &'a Stats,
    config: &'a Config,
    /// Takes the place of `config`, once a step has changed the settings.
    new_config: Option<Arc<Config>>,
    held: ShardSet,
    /// In the order of `held`.
    shards: SmallVec<[&'a mut Shard; 8]>,
    effects: &'a mut Effects,
    now: Millis,
    /// What was due before this has expired. A journal has its own deletions, so for a caller that
    /// replays one, nothing has.
    horizon: Millis,
    meter: Meter,
    client: &'a Arc<Client>,
    step: u32,
    frame: Frame,
    /// For the last caller whose transaction, script or wait had to be judged.
    guard: Guard,
    readers: Readers,
    /// Keys that this step changed and that have waiters, each with its database.
    ready: Vec<(u16, OwnedKey)>,
    /// Left by the running command, which is then counted only when the wait ends.
    new_waiter: Option<Arc<Waiter>>,
    /// Whether any client has tracking on, and what this step has yet to tell those that do.
    is_tracking: bool,
    stale: Vec<Stale>,
    /// What a read sees of a hash whose overdue fields must stay.
    hash_view: Option<Box<Hash>>,
    stopwatch: Stopwatch<'a>,
    /// Whether more steps follow, so that a brief command need not be timed by itself.
    pub shares_readings: bool,
    /// Buffers that long values among the arguments may be kept in.
    pub offers: &'a [Offer],
    /// A command that takes this many ticks is shown to operators.
    observed_from: u64,
}

impl<'a> Db<'a> {
    /// `shards` are those of `held`, lowest first.
    pub fn new(
        host: &'a Host,
        thread: usize,
        now: Millis,
        (held, shards): (ShardSet, impl IntoIterator<Item = &'a mut Shard>),
        effects: &'a mut Effects,
        config: &'a Config,
    ) -> Self {
        Self {
            caller: Caller::default(),
            host,
            stats: &host.stats[thread],
            config,
            new_config: None,
            held,
            shards: shards.into_iter().collect(),
            effects,
            now,
            horizon: now,
            meter: Meter::new(config, now).with_ageing(&host.budget.ageing),
            client: &host.nobody,
            step: 0,
            frame: Frame::default(),
            guard: Guard::default(),
            readers: Readers::all(),
            ready: Vec::new(),
            new_waiter: None,
            is_tracking: host.tracking.is_used(),
            stale: Vec::new(),
            hash_view: None,
            observed_from: observe::threshold(host, config),
            stopwatch: Stopwatch::new(
                host.clock.raw(),
                host.ticks_in(1),
                config.latency_tracking,
                &host.stats[thread].calls,
            ),
            shares_readings: false,
            offers: &[],
        }
    }

    #[inline]
    pub fn host(&self) -> &'a Host {
        self.host
    }

    /// This thread's counters.
    #[inline]
    pub fn stats(&self) -> &'a Stats {
        self.stats
    }

    #[inline]
    pub fn config(&self) -> &Config {
        self.new_config.as_deref().unwrap_or(self.config)
    }

    /// Puts new settings in force. The step must hold every shard.
    pub fn set_config(
        &mut self,
        config: Config,
    ) -> std::result::Result<(), crate::config::UpdateError> {
        debug_assert!(self.holds_all());
        self.host.runtime.reconfigure(self, &config)?;
        if config.requirepass != self.config().requirepass {
            self.host.acl.require(&config.requirepass);
        }
        let config = self.new_config.insert(Arc::new(config));
        self.host.config.store(config.clone());
        self.meter = Meter::new(config, self.now).with_ageing(&self.host.budget.ageing);
        self.observed_from = observe::threshold(self.host, config);
        self.review_tracked();
        self.fence();
        self.reconsider_eviction();
        Ok(())
    }

    /// Says that this step changed what may run. Commands that were admitted by the old rules may
    /// still follow it in the order, but they all precede its follow-ups, and whatever follows its reply.
    pub fn fence(&mut self) {
        self.post(Notice::Fence);
    }

    /// Runs `job` in a step of its own, which gets its ticket before this step's reply leaves.
    pub fn follow_up(&mut self, shards: ShardSet, job: impl FnOnce(&mut Db) + Send + 'static) {
        let run = Box::new(job);
        self.post(Notice::FollowUp(Some(Chore { shards, run }).into()));
    }

    /// Closes a client's connection. This step's own client gets its reply first.
    pub fn disconnect(&mut self, client: &Client) {
        if client.id == self.client.id {
            self.caller.is_closing = true;
        } else {
            self.host.disconnect(client);
        }
    }

    #[inline]
    pub fn client(&self) -> &'a Arc<Client> {
        self.client
    }

    /// The command that is running.
    pub fn command(&self) -> &'static Command {
        self.frame.command.expect("asked only by a handler")
    }

    /// For code that also runs outside any command.
    pub fn running_command(&self) -> Option<&'static Command> {
        self.frame.command
    }

    /// Whether the running command is part of a transaction or a script.
    pub fn is_nested(&self) -> bool {
        self.frame.depth > 1
    }

    #[inline]
    pub fn now(&self) -> Millis {
        self.now
    }

    /// Whether a key that is given this deadline should rather be deleted.
    #[inline]
    pub fn is_past(&self, deadline: Millis) -> bool {
        deadline <= self.now && !self.caller.is_replaying
    }

    /// How long a string may grow. A journal's writer may have allowed more than this server does.
    #[inline]
    pub fn longest_string(&self) -> usize {
        let is_replaying = self.caller.is_replaying;
        let replayed = if is_replaying { MAX_INPUT } else { 0 };
        self.config().proto_max_bulk_len.max(replayed)
    }

    /// Whether the key is within reach, declared or not.
    pub fn holds(&self, key: Key) -> bool {
        self.held.contains(key.shard(self.host.shards))
    }

    pub fn holds_all(&self) -> bool {
        self.held == self.host.all_shards()
    }

    /// Checks a database's number.
    pub fn database_index(&self, index: i64) -> Result<u16> {
        let index = u16::try_from(index).ok();
        index
            .filter(|&index| usize::from(index) < self.config().databases)
            .ok_or(Error::DB_OUT_OF_RANGE)
    }

    /// Runs `work` as if another database were selected.
    pub fn in_database<R>(&mut self, index: u16, work: impl FnOnce(&mut Self) -> R) -> R {
        let selected = std::mem::replace(&mut self.caller.database, index);
        let result = work(self);
        self.caller.database = selected;
        result
    }

    /// Where in `shards` the key's shard is.
    #[inline]
    fn locate(&self, key: Key) -> usize {
        let shard = key.shard(self.host.shards);
        assert!(
            self.held.contains(shard),
            "a command touched a key that its row does not declare"
        );
        if self.held.has_several() {
            self.held.rank(shard)
        } else {
            0
        }
    }

    /// The selected database of the shard at `shard` in `shards`.
    #[inline]
    fn database(&self, shard: usize) -> &Database {
        &self.shards[shard].databases[usize::from(self.caller.database)]
    }

    #[inline]
    fn database_mut(&mut self, shard: usize) -> &mut Database {
        &mut self.shards[shard].databases[usize::from(self.caller.database)]
    }

    fn post(&mut self, notice: Notice) {
        self.effects.notices.items.push((self.step, notice));
    }

    /// Whether changes are being recorded.
    #[inline]
    pub fn is_journaling(&self) -> bool {
        !self.host.journal_readers().is_empty()
    }
}
