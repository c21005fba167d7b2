//! Handing over with nothing lost: to a replica by `FAILOVER`, or to the next run by `SHUTDOWN`.
//!
//! ```text
//! pause writes ─▶ those let in retire ─▶ replicas catch up ─┬▶ follow one, with PSYNC FAILOVER
//!                 (the stream is still)                     └▶ save, and exit
//! ```

use std::time::{Duration, Instant};

use super::source::Replica;
use super::{Replication, State};
use crate::commands::prelude::*;
use crate::commands::routing::outside_cluster;
use crate::commands::{Conditions, PauseReason};
use crate::config::Endpoint;

commands! {
    "failover [TO host port [FORCE]] [TIMEOUT milliseconds] [ABORT]",
        -1, [Admin, NoScript, Stale, AllShards, Barrier], [], [], failover, "Swap roles with a replica, losing no write.";
}

/// Is told whether the stop goes ahead, and says whether the process will end.
type Farewell = Box<dyn FnOnce(&mut Db, bool) -> bool + Send>;

pub(super) struct Handover {
    /// Tells it from a later one.
    began: Instant,
    deadline: Option<Instant>,
    stage: Stage,
    goal: Goal,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
enum Stage {
    Pausing,
    CatchingUp,
    /// The step that ends the wait is on its way.
    Deciding,
    Switching,
}

enum Goal {
    Failover {
        to: Option<Endpoint>,
        is_forced: bool,
    },
    Stop(Option<Farewell>),
}

/// FAILOVER [TO host port [FORCE]] [TIMEOUT milliseconds]
/// FAILOVER ABORT
fn failover(db: &mut Db, mut args: Args, out: Reply) -> Result {
    outside_cluster(
        "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.",
    )?;
    let replication = Replication::of(db.host());
    if args.len() == 1 && args.accept("ABORT") {
        if !replication.state.lock().is_failing_over() {
            return Err(Error::new("ERR No failover in progress."));
        }
        replication.abort_failover(db, "it was asked to be");
        return out.ok();
    }
    let (mut timeout, mut target, mut is_forced) = (None, None, false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"TIMEOUT" if timeout.is_none() && !args.is_empty() => {
                let millis = u64::try_from(args.parse::<i64>()?)
                    .ok()
                    .filter(|&it| it > 0);
                let millis =
                    millis.ok_or(Error::new("ERR FAILOVER timeout must be greater than 0"))?;
                timeout = Some(Duration::from_millis(millis));
            }
            b"TO" if target.is_none() && args.len() >= 2 => {
                target = Some((args.bytes()?, args.parse::<i64>()?));
            }
            b"FORCE" if !is_forced => is_forced = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    let mut state = replication.state.lock();
    let is_target = |replica: &&Replica| {
        let endpoint = endpoint_of(replica);
        (target.zip(endpoint)).is_some_and(|((host, port), endpoint)| {
            u16::try_from(port).is_ok_and(|port| endpoint.is(host, port))
        })
    };
    let replica = state.source.replicas.iter().find(is_target);
    let refusals = [
        (
            state.handover.is_some(),
            "ERR FAILOVER already in progress.",
        ),
        (
            state.upstream.is_some(),
            "ERR FAILOVER is not valid when server is a replica.",
        ),
        (
            state.source.replicas.is_empty(),
            "ERR FAILOVER requires connected replicas.",
        ),
        (
            is_forced && (timeout.is_none() || target.is_none()),
            "ERR FAILOVER with force option requires both a timeout and target HOST and IP.",
        ),
        (
            target.is_some() && replica.is_none(),
            "ERR FAILOVER target HOST and PORT is not a replica.",
        ),
        (
            replica.is_some_and(|it| !it.is_online()),
            "ERR FAILOVER target replica is not online.",
        ),
    ];
    if let Some((_, refusal)) = refusals.into_iter().find(|(applies, _)| *applies) {
        return Err(Error::new(refusal));
    }
    let to = replica.and_then(endpoint_of);
    replication.begin_handover(db, &mut state, timeout, Goal::Failover { to, is_forced });
    out.ok()
}

/// Where a replica can be dialed, if it has said.
fn endpoint_of(replica: &Replica) -> Option<Endpoint> {
    let port = u16::try_from(replica.greeting.port)
        .ok()
        .filter(|&port| port > 0)?;
    let host = replica.greeting.host.clone();
    Some(Endpoint { host, port })
}

impl State {
    pub(super) fn is_failing_over(&self) -> bool {
        matches!(
            self.handover,
            Some(Handover {
                goal: Goal::Failover { .. },
                ..
            })
        )
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.handover.is_some() && !self.is_failing_over()
    }

    /// Whether the primary is to be asked to take over from this server.
    pub(super) fn is_handing_over(&self) -> bool {
        (self.handover.as_ref()).is_some_and(|handover| handover.stage == Stage::Switching)
    }

    /// Whether the offset names the data, although some steps may not have retired.
    pub(super) fn is_still(&self) -> bool {
        (self.handover.as_ref()).is_some_and(|handover| handover.stage == Stage::Deciding)
    }
}

impl Replication {
    /// Brings the stream to rest, and gives the replicas `patience` to catch up. `farewell` is then
    /// called in a step that holds every shard, as this one must.
    pub fn wind_down(&'static self, db: &mut Db, patience: Duration, farewell: Farewell) {
        let mut state = self.state.lock();
        let farewell = match state.handover.take().map(|handover| handover.goal) {
            Some(Goal::Stop(Some(earlier))) => {
                Box::new(|db: &mut Db, goes_ahead| farewell(db, goes_ahead) || earlier(db, false))
            }
            _ => farewell,
        };
        if let Some(upstream) = &mut state.upstream {
            upstream.attempt.iter().for_each(|attempt| attempt.cut());
        }
        self.begin_handover(db, &mut state, Some(patience), Goal::Stop(Some(farewell)));
    }

    /// Whether there is a stream, so that [`Self::wind_down`] has something to do.
    pub fn has_stream(&self) -> bool {
        self.state.lock().source.history.position().is_some()
    }

    /// How much longer [`Self::wind_down`] may wait, if it is under way.
    pub fn time_to_stop(&self) -> Option<Duration> {
        let state = self.state.lock();
        let deadline = state
            .handover
            .as_ref()?
            .deadline
            .filter(|_| state.is_stopping())?;
        Some(deadline.saturating_duration_since(Instant::now()))
    }

    /// Calls off [`Self::wind_down`], if it is under way.
    pub fn call_off_stop(&self, db: &mut Db) -> bool {
        let mut state = self.state.lock();
        let Some(Handover {
            goal: Goal::Stop(farewell),
            ..
        }) = &mut state.handover
        else {
            return false;
        };
        let farewell = farewell.take();
        self.end_handover(&mut state);
        drop(state);
        farewell
            .into_iter()
            .for_each(|farewell| _ = farewell(db, false));
        true
    }

    fn begin_handover(
        &'static self,
        db: &mut Db,
        state: &mut State,
        patience: Option<Duration>,
        goal: Goal,
    ) {
        let began = Instant::now();
        state.handover = Some(Handover {
            began,
            deadline: patience.and_then(|patience| began.checked_add(patience)),
            stage: Stage::Pausing,
            goal,
        });
        state.source.is_hushed = true;
        (self.host).pause(
            PauseReason::Failover,
            Conditions::PAUSED_WRITES,
            Duration::MAX,
        );
        db.fence();
        db.follow_up(self.host.all_shards(), move |db| {
            self.on_retiring(db, move |state| {
                if let Some(handover) = state.handover.as_mut().filter(|it| it.began == began) {
                    handover.stage = Stage::CatchingUp;
                    self.review_handover(state, Instant::now());
                    if !state.is_still() {
                        state.source.ask_for_acknowledgements();
                    }
                }
            });
        });
    }

    fn end_handover(&self, state: &mut State) {
        (state.handover, state.source.is_hushed) = (None, false);
        self.host.unpause(PauseReason::Failover);
        self.role_changed.notify_one();
    }

    /// Ends the wait for the replicas, if it is over.
    pub(super) fn review_handover(&'static self, state: &mut State, now: Instant) {
        let Some(handover) = state
            .handover
            .as_mut()
            .filter(|it| it.stage == Stage::CatchingUp)
        else {
            return;
        };
        let (source, began) = (&state.source, handover.began);
        let is_late = handover.deadline.is_some_and(|deadline| deadline <= now);
        let has_caught_up = |replica: &Replica| replica.applied >= source.history.end.offset;
        let heir = match &handover.goal {
            Goal::Stop(_) if is_late || source.count(|it| !has_caught_up(it)) == 0 => None,
            Goal::Stop(_) => return,
            Goal::Failover { to, is_forced } => {
                let ready = source
                    .replicas
                    .iter()
                    .filter(|r| r.is_online() && has_caught_up(r));
                let mut ready = ready.filter_map(endpoint_of);
                match ready.find(|heir| to.as_ref().is_none_or(|to| to == heir)) {
                    None if !is_late => return,
                    heir => heir.or(to.clone().filter(|_| *is_forced)),
                }
            }
        };
        handover.stage = Stage::Deciding;
        (self.host).submit(self.host.all_shards(), move |db| {
            self.decide(db, began, heir)
        });
    }

    fn decide(&self, db: &mut Db, began: Instant, heir: Option<Endpoint>) {
        let mut state = self.state.lock();
        let Some(handover) = state.handover.as_mut().filter(|it| it.began == began) else {
            return;
        };
        if let Goal::Stop(farewell) = &mut handover.goal {
            let farewell = farewell.take();
            drop(state);
            if farewell.is_some_and(|farewell| !farewell(db, true)) {
                self.end_handover(&mut self.state.lock());
            }
            return;
        }
        handover.stage = Stage::Switching;
        drop(state);
        if heir.is_none() || self.follow(db, heir).is_err() {
            self.abort_failover(db, "no replica caught up in time");
        }
    }

    /// Takes the new primary's answer to `PSYNC FAILOVER`, if that was sent.
    pub(super) fn conclude_failover(&'static self, state: &mut State, is_accepted: bool) {
        let term = state.term;
        if state.is_handing_over() && is_accepted {
            self.end_handover(state);
        } else if state.is_handing_over() {
            self.host.submit(self.host.all_shards(), move |db| {
                let is_current = |state: &State| state.term == term && state.is_handing_over();
                if is_current(&self.state.lock()) {
                    self.abort_failover(db, "the replica refused to take over");
                }
            });
        }
    }

    fn abort_failover(&self, db: &mut Db, why: &str) {
        log::warn!("FAILOVER aborted: {why}");
        if let Err(error) = self.follow(db, None) {
            log::warn!(
                "Cannot become a primary again: {}",
                error.text().escape_ascii()
            );
        }
        self.end_handover(&mut self.state.lock());
    }

    pub(super) fn failover_state(state: &State) -> &'static str {
        match (state.is_failing_over(), state.is_handing_over()) {
            (false, _) => "no-failover",
            (true, false) => "waiting-for-sync",
            (true, true) => "failover-in-progress",
        }
    }
}
