//! Keeps replicas in step with their primary, by Redis's protocol.
//!
//! ```text
//!            primary                                     replica
//! journal ─▶ Source ─▶ the replica's connection ═══▶ baton-link ─▶ feed ─▶ all shards
//! snapshot ─▶ baton-save ─┘                                          └─ on retiring ─▶ Source ─▶ ...
//! ```
//!
//! `source.rs`, `handshake.rs` and `history.rs` decide, and do no I/O. The other files drive them.
//! A replica's connection stays in its I/O loop like any client's, so the thread that retires a
//! batch usually sends it on in the same system call as the replies.
//!
//! The *role* changes in a step that holds every shard. The *history* changes only as a step
//! retires, so an offset always names exactly the data that a step in that place would see.

mod acks;
mod attempt;
mod commands;
mod export;
mod failover;
pub mod handshake;
mod history;
mod import;
mod info;
mod link;
mod role;
#[cfg(test)]
mod simulation;
mod source;
mod wait;
mod wire;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

pub use self::attempt::Attempt;
use self::failover::Handover;
use self::history::History;
pub use self::link::Applier;
use self::role::Upstream;
pub use self::role::{LinkStatus, Phase};
use self::source::{Action, Source};
use self::wait::Pending;
use crate::commands::{Conditions, Db, Host, Readers, Row};
use crate::config::Config;
use crate::engine::Sink;
use crate::persist::Persistence;
use crate::resp::Replies;
use crate::util::background;

pub const FAMILIES: &[&[Row]] = &[commands::ROWS, failover::ROWS, wait::ROWS];

/// The service by which steps find [`Replication`], which is made after the host.
#[derive(Default)]
pub struct Service(OnceLock<&'static Replication>);

pub struct Replication {
    host: &'static Host,
    state: Mutex<State>,
    /// Wakes `baton-link`.
    role_changed: Condvar,
}

struct State {
    /// The settings as of the last step that changed them.
    config: Arc<Config>,
    source: Source,
    /// Counts changes of role, so that work begun for an earlier one can tell.
    term: u64,
    /// `None` on a primary.
    upstream: Option<Upstream>,
    waits: Vec<Pending>,
    handover: Option<Handover>,
}

impl Replication {
    pub fn new(host: &'static Host) -> &'static Self {
        let (config, mut source) = (host.config.load_full(), Source::new(Instant::now()));
        source.is_relaying = config.replicaof.is_some();
        let state = State {
            upstream: (config.replicaof.clone()).map(|primary| Upstream::new(primary, true)),
            config,
            source,
            term: 0,
            waits: Vec::new(),
            handover: None,
        };
        let this = &*Box::leak(Box::new(Self {
            host,
            state: Mutex::new(state),
            role_changed: Condvar::new(),
        }));
        this.edit(|state| this.review_conditions(state));
        host.service::<Service>().0.get_or_init(|| this)
    }

    pub fn of(host: &Host) -> &'static Self {
        host.service::<Service>().0.wait()
    }

    /// How much of the stream this server has written, or as a replica applied.
    pub fn offset(&self) -> u64 {
        self.state.lock().source.history.end.offset
    }

    /// Stops pinging replicas, or starts again. With writes paused too, the offset stands still.
    pub fn hush(&self, is_hushed: bool) {
        self.state.lock().source.is_hushed = is_hushed;
    }

    /// Says that a replica's connection has ended.
    pub fn detach(&self, client: u64) {
        self.edit(|state| {
            if state.source.detach(client).is_some() {
                log::info!("Connection with replica client id #{client} lost");
                self.review_conditions(state);
            }
        });
    }

    /// Does whatever has become due. The timer calls it.
    pub fn tick(&'static self) {
        self.edit(|state| {
            let now = Instant::now();
            for replica in &mut state.source.replicas {
                if let Some(client) = self.host.clients.get(&replica.address.id) {
                    replica.note_input(client.profile.lock().status.bytes_in, now);
                }
            }
            state.source.tick(&state.config, now);
            state.upstream.iter().for_each(Upstream::heed_kill);
            self.review_conditions(state);
            self.review_waits(state);
            self.count_buffers(state);
            self.review_handover(state, now);
            if state.is_backlog_idle(now) && self.host.journal_readers().contains(Readers::REPLICAS)
            {
                (self.host).submit(self.host.all_shards(), |db| self.stop_recording(db));
            }
        });
    }

    /// Spares a primary that has long had no replica the cost of its journal.
    fn stop_recording(&'static self, db: &mut Db) {
        if self.state.lock().is_backlog_idle(Instant::now()) {
            self.host.set_journal_reader(Readers::REPLICAS, false);
            self.on_retiring(db, |state| {
                log::info!("Replication backlog freed after repl-backlog-ttl without replicas");
                state.forget_history();
            });
        }
    }

    /// Changes the state, and carries out what the source has decided. That is done under the lock,
    /// so that each replica's bytes are posted in order.
    fn edit<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let (runtime, mut state) = (&self.host.runtime, self.state.lock());
        let result = change(&mut state);
        for action in state.source.actions.drain(..) {
            match action {
                Action::Send(to, bytes) => runtime.send(to, bytes),
                Action::Dismiss(to) => runtime.dismiss(to),
                Action::Drop(to, why) => {
                    log::warn!("Dropping replica client id #{}: {why}", to.id);
                    runtime.disconnect(to);
                }
                Action::Snapshot(dialect) => Persistence::of(self.host).want_export(dialect),
            }
        }
        result
    }

    /// Makes a change in this step's place in the stream. A replica may start reading there.
    fn on_retiring(&'static self, db: &mut Db, change: impl FnOnce(&mut State) + Send + 'static) {
        db.mark_journal(Readers::REPLICAS, || self.edit(change));
    }

    /// Keeps what slow replicas cost out of `maxmemory`, since each eviction would add to it.
    fn count_buffers(&self, state: &State) {
        self.host
            .note_replica_buffers(self.held_for_replicas(state));
    }

    /// The bytes that wait to be sent, beyond what the backlog would hold anyway.
    fn held_for_replicas(&self, state: &State) -> usize {
        let held = state.source.history.backlog_len() as usize;
        let (mut own, mut shared) = (0, held.saturating_sub(state.config.repl_backlog_size));
        let ids = state
            .source
            .replicas
            .iter()
            .map(|replica| replica.address.id);
        for client in ids.filter_map(|id| self.host.clients.get(&id)) {
            let status = &client.profile.lock().status;
            own += status.output.saturating_sub(status.output_shared);
            shared = shared.max(status.output_shared);
        }
        own + shared
    }

    /// Sets the conditions that follow from the role, the link and the replicas.
    fn review_conditions(&self, state: &State) {
        let (config, upstream) = (&state.config, state.upstream.as_ref());
        let is_down = upstream.is_some_and(|link| link.status.phase != Phase::Connected);
        let lacks_replicas =
            (state.good_replicas()).is_some_and(|count| count < config.min_replicas_to_write);
        let conditions = [
            (Conditions::EXPIRY_DELEGATED, upstream.is_some()),
            (
                Conditions::READ_ONLY,
                upstream.is_some() && config.replica_read_only,
            ),
            (
                Conditions::STALE,
                is_down && !config.replica_serve_stale_data,
            ),
            (
                Conditions::TOO_FEW_REPLICAS,
                upstream.is_none() && lacks_replicas,
            ),
        ];
        for (condition, holds) in conditions {
            // Every loop reads this word all the time, so it is written only to change it.
            if self.host.conditions().contains(condition) != holds {
                self.host.set_condition(condition, holds);
            }
        }
    }
}

impl State {
    /// How many replicas count for `min-replicas-to-write`, if that is in force.
    fn good_replicas(&self) -> Option<usize> {
        let most_lag = self.config.min_replicas_max_lag;
        (self.config.min_replicas_to_write > 0 && most_lag > 0).then(|| {
            (self.source).count(|replica| replica.last_heard.elapsed().as_secs() <= most_lag)
        })
    }

    fn is_backlog_idle(&self, now: Instant) -> bool {
        let patience = Duration::from_secs(self.config.repl_backlog_ttl);
        self.upstream.is_none()
            && self.source.replicas.is_empty()
            && !patience.is_zero()
            && now - self.source.last_needed > patience
    }

    fn replace_history(&mut self, history: History) {
        background::free(self.source.replace_history(history), 0);
    }

    /// From here on, only a full sync can bring this server and another together.
    fn forget_history(&mut self) {
        self.replace_history(History::unknown(self.source.history.end.offset));
    }
}

impl Sink for Replication {
    fn append(&self, commands: &Replies) -> u64 {
        let mut bytes = Vec::with_capacity(commands.size());
        (commands.pieces(0)).for_each(|piece| bytes.extend_from_slice(piece));
        self.edit(|state| {
            state.source.append(bytes.into(), &state.config);
            if state.config.maxmemory != 0 {
                self.count_buffers(state);
            }
        });
        0
    }

    /// No reply waits for a replica.
    fn settled(&self) -> u64 {
        0
    }
}
