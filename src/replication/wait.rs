//! `WAIT` and `WAITAOF`.
//!
//! They wait for every write that precedes them in the order, whoever sent it. Which offset that is
//! becomes known when their step retires.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::source::{Replica, Source};
use super::{Replication, State};
use crate::commands::prelude::*;
use crate::commands::{Blocked, Readers};
use crate::persist::{AOF_IS_OFF, Persistence};
use crate::shard::{Interest, Waiter};

commands! {
    "wait replicas timeout",
        3, [Blocking, ByChannel], [], [Connection], wait, "Wait until replicas have applied earlier writes.";
    "waitaof local replicas timeout",
        4, [Blocking, ByChannel], [], [Connection], waitaof, "Wait until earlier writes are on the disks of this server and its replicas.";
}

/// What is asked, and what the reply would be now.
struct Tally {
    replicas: usize,
    /// For `WAITAOF`: whether this server's own disk is waited for.
    on_disk: Option<bool>,
    persistence: &'static Persistence,
    aof_position: OnceLock<u64>,
    count: AtomicUsize,
}

pub(super) struct Pending {
    waiter: Arc<Waiter>,
    tally: Arc<Tally>,
    offset: u64,
}

impl Tally {
    /// Says whether there are enough.
    fn recount(&self, source: &Source, offset: u64) -> bool {
        let count = source.count(|replica: &Replica| match self.on_disk {
            Some(_) => replica.synced >= Some(offset),
            None => replica.applied >= offset,
        });
        self.count.store(count, Relaxed);
        count >= self.replicas
    }
}

impl Wait for Arc<Tally> {
    fn time_out(&self, writer: &mut Writer) {
        let count = self.count.load(Relaxed);
        let is_durable =
            (self.aof_position.get()).is_some_and(|&at| self.persistence.is_durable(at));
        match self.on_disk {
            Some(_) => writer.put((is_durable, count)),
            None => writer.put(count),
        };
    }
}

/// WAIT replicas timeout
fn wait(db: &mut Db, mut args: Args, out: Reply) -> Result {
    if db.config().replicaof.is_some() {
        return Err(Error::new(
            "ERR WAIT cannot be used with replica instances. Writes to a replica stay on it.",
        ));
    }
    let replicas = args.parse::<i64>()?.max(0) as usize;
    let timeout = Timeout::milliseconds(args.bytes()?, db.now())?;
    begin(db, replicas, None, timeout, out)
}

/// WAITAOF local replicas timeout
fn waitaof(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let local @ (0 | 1) = args.parse::<i64>()? else {
        return Err(Error::new(
            "ERR value is out of range, value must between 0 and 1",
        ));
    };
    let replicas = args.at_least(0, Error::NOT_POSITIVE)?;
    let timeout = Timeout::milliseconds(args.bytes()?, db.now())?;
    if db.config().replicaof.is_some() {
        return Err(Error::new(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to \
             replicas are just local and are not propagated.",
        ));
    }
    if local == 1 && !db.config().appendonly {
        return Err(AOF_IS_OFF);
    }
    begin(db, replicas, Some(local == 1), timeout, out)
}

fn begin(
    db: &mut Db,
    replicas: usize,
    on_disk: Option<bool>,
    timeout: Timeout,
    out: Reply,
) -> Result {
    let replication = Replication::of(db.host());
    let tally = Arc::new(Tally {
        replicas,
        on_disk,
        persistence: Persistence::of(db.host()),
        aof_position: OnceLock::new(),
        count: AtomicUsize::new(0),
    });
    if !db.can_block() {
        // It can speak only for the writes that have retired, which all that were answered have.
        let source = &replication.state.lock().source;
        tally.recount(source, source.written);
        return out.with(|writer| tally.time_out(writer));
    }
    let (waiter, replied) = db.suspend(timeout, tally.clone(), out);
    db.mark_journal(Readers::empty(), move || {
        (tally.aof_position).get_or_init(|| tally.persistence.aof_position());
        replication.edit(|state| {
            let pending = Pending {
                waiter,
                tally,
                offset: state.source.written,
            };
            if !replication.try_to_end(&pending, state) {
                state.waits.push(pending);
                state.source.ask_for_acknowledgements();
            }
        });
    });
    Ok(replied)
}

impl Replication {
    pub(super) fn review_waits(&self, state: &mut State) {
        let mut waits = std::mem::take(&mut state.waits);
        waits.retain(|pending| pending.waiter.is_live() && !self.try_to_end(pending, state));
        state.waits = waits;
    }

    /// Says whether the replicas have done their part.
    fn try_to_end(&self, pending: &Pending, state: &State) -> bool {
        let Pending {
            waiter,
            tally,
            offset,
        } = pending;
        let has_enough = tally.recount(&state.source, *offset);
        if tally.on_disk == Some(true) && (has_enough || !state.config.appendonly) {
            (tally.persistence).conclude_when_durable(waiter.clone(), state.config.appendonly);
            return true;
        }
        if has_enough {
            Blocked::conclude(waiter, self.host);
        }
        has_enough
    }
}
