//! Becoming a replica, and becoming a primary.
//!
//! The role is the setting `replicaof`, so it changes in a step that holds every shard, and
//! `CONFIG REWRITE` keeps it. Commands that were planned by the old role may still follow that step.
//!
//! - A new *primary* records from the step on. So the last batches of its old primary's stream, if
//!   they come late, become writes of its own, and its replicas get them.
//! - A new *replica* refuses writes from the step on, but records until the step's follow-up, which
//!   comes after every write that was let in. Only then does it ask to go on from its offset.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::history::Id;
use super::{Attempt, Replication, State};
use crate::commands::{Blocked, Db, Error, Flag, Readers, Result};
use crate::config::{Config, Endpoint};
use crate::resp::Replies;

const UNBLOCKED: Error = Error::new(
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
);

/// How far a replica has come with its primary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Waiting,
    Dialing,
    Handshake,
    Loading,
    Connected,
}

#[derive(Clone)]
pub struct LinkStatus {
    pub primary: Endpoint,
    pub phase: Phase,
    /// When the link last came up or went down. `None` if it has never been up.
    pub since: Option<Instant>,
}

impl LinkStatus {
    /// Zero while it is up, and `None` if it never was.
    pub fn down_for(&self) -> Option<Duration> {
        self.since.map(|since| match self.phase {
            Phase::Connected => Duration::ZERO,
            _ => since.elapsed(),
        })
    }
}

pub(super) struct Upstream {
    pub status: LinkStatus,
    /// Whether the history stands still but for the link, which may then ask to go on from it.
    pub is_ready: bool,
    pub attempt: Option<Arc<Attempt>>,
    /// Since the link was last up, and in all.
    pub attempts: (u64, u64),
    /// Not counting the present outage.
    pub time_down: Duration,
}

impl Upstream {
    pub fn new(primary: Endpoint, is_ready: bool) -> Self {
        let status = LinkStatus {
            primary,
            phase: Phase::Waiting,
            since: None,
        };
        Self {
            status,
            is_ready,
            attempt: None,
            attempts: (0, 0),
            time_down: Duration::ZERO,
        }
    }

    pub fn enter(&mut self, phase: Phase) {
        let status = &mut self.status;
        if (phase == Phase::Connected) != (status.phase == Phase::Connected) {
            self.time_down += status.down_for().unwrap_or_default();
            (status.since, self.attempts.0) = (Some(Instant::now()), 0);
        }
        status.phase = phase;
    }

    /// Wakes the link's thread if it has missed the order to hang up, or `CLIENT KILL` gave it.
    pub fn heed_kill(&self) {
        let attempt = self.attempt.iter().filter(|attempt| attempt.is_cut());
        attempt.for_each(|attempt| attempt.cut());
    }
}

impl Replication {
    /// Follows a primary, or with `None` becomes one. The step must hold every shard.
    pub fn follow(&self, db: &mut Db, primary: Option<Endpoint>) -> Result<()> {
        let mut config = db.config().clone();
        config.replicaof = primary;
        Ok(db
            .set_config(config)
            .map_err(|error| format!("ERR {error}"))?)
    }

    /// `None` on a primary.
    pub fn link(&self) -> Option<LinkStatus> {
        let state = self.state.lock();
        state.upstream.as_ref().map(|link| link.status.clone())
    }

    /// Puts new settings in force. Nothing may refuse them after this, and a fence must follow.
    pub fn reconfigure(&'static self, db: &mut Db, new: &Config) {
        self.edit(|state| {
            let old = std::mem::replace(&mut state.config, Arc::new(new.clone()));
            if new.replicaof != old.replicaof {
                state.term += 1;
                let attempt = state.upstream.take().and_then(|link| link.attempt);
                attempt.inspect(|attempt| attempt.cut());
                match &new.replicaof {
                    Some(primary) => self.demote(db, state, primary),
                    None => self.promote(db, state),
                }
            }
            self.review_conditions(state);
        });
    }

    fn promote(&'static self, db: &mut Db, state: &mut State) {
        log::info!("MASTER MODE enabled");
        state.source.last_needed = Instant::now();
        self.host.set_journal_reader(Readers::REPLICAS, true);
        self.on_retiring(db, |state| {
            state.source.is_relaying = false;
            state.source.branch(Id::random());
        });
    }

    fn demote(&'static self, db: &mut Db, state: &mut State, primary: &Endpoint) {
        log::info!("REPLICAOF {primary} enabled");
        state.upstream = Some(Upstream::new(primary.clone(), false));
        let term = state.term;
        db.follow_up(self.host.all_shards(), move |db| {
            if self.state.lock().term != term {
                return;
            }
            self.host.set_journal_reader(Readers::REPLICAS, false);
            release_blocked_clients(db);
            self.on_retiring(db, move |state| {
                state.source.is_relaying = true;
                if let Some(upstream) = state.upstream.as_mut().filter(|_| state.term == term) {
                    upstream.is_ready = true;
                    self.role_changed.notify_one();
                }
            });
        });
    }
}

/// What they wait for would now be a write on a replica, or would never come.
fn release_blocked_clients(db: &mut Db) {
    let host = db.host();
    let clients = host.clients.iter();
    let waiters = clients.filter_map(|client| client.profile.lock().waiter.clone());
    for waiter in waiters.collect::<Vec<_>>() {
        if Blocked::of(&waiter).command.flags.has(Flag::Blocking)
            && let Some(blocked) = Blocked::claim(&waiter, host)
        {
            let mut reply = Replies::default();
            blocked.count(db.stats(), db.config());
            db.fail(blocked.command, &UNBLOCKED, &mut reply, 0);
            host.runtime.answer(blocked.client, reply);
            host.runtime.dismiss(blocked.client);
        }
    }
}
