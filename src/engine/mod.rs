//! Runs batches on shards so that no client can tell that there are shards.
//!
//! ```text
//! I/O loop ─▶ batch ─▶ the order ─▶ shard 0 ┐
//!             plan     one ticket,  shard 1 ├▶ retire ─▶ inbox ─▶ I/O loop
//!                      one time     shard n ┘  in order
//! ```
//!
//! Every shard runs its part of every batch in ticket order. That alone makes each history one that
//! a single thread could have produced, with no key locks, aborts or deadlocks.
//!
//! Waking a thread costs more than a hundred commands, so the loop that submits a batch borrows
//! every shard that it finds free and runs the part itself. A shard's owner is woken only for long
//! work, and is then a helper: whoever takes the baton first does the job.
//!
//! Invariants:
//! - A signalled shard has a thread that will try to take it, or a holder that will see the signal.
//! - A holder never waits for a ticket, a channel, a disk or a socket.
//! - Each thread has at most [`TICKETS_PER_THREAD`] batches in the order.

mod batch;
mod baton;
mod crossing;
mod deliver;
mod fence;
mod inbox;
mod journal;
mod lookahead;
mod order;
mod plan;
mod retire;
mod run;
mod sync;

use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

pub use self::batch::{Batch, Request};
use self::batch::{Joint, wide};
use self::baton::{Baton, Held};
pub use self::deliver::Recipients;
pub use self::fence::Fences;
pub use self::inbox::{Inbox, Mail};
pub use self::journal::{Sink, Sinks};
use self::order::{Claim, Cursor, Order};
pub use self::plan::{Transaction, route};
pub use self::retire::MAX_SNAPSHOT_BACKLOG;
use self::retire::Retirer;
use crate::commands::Host;
use crate::shard::{Shard, ShardSet};
use crate::util::time;

pub const TICKETS_PER_THREAD: usize = 4;
/// Work that is expected to take longer is worth waking a shard's owner for.
const LONG_WORK_NANOS: u64 = 100_000;
/// After this many batches on one shard a thread goes back to its own connections.
const BATCHES_PER_VISIT: usize = 32;

/// A shard and its place in the order: what a baton guards.
struct Lane {
    index: usize,
    shard: Shard,
    cursor: Cursor<Batch>,
    /// The batch that it was parked in, if there is more to do there.
    resume: Option<Claim<Batch>>,
    /// How many of that batch's joints it has reached.
    stops_passed: usize,
}

#[derive(Clone, Copy, Default)]
pub struct StepCost {
    pub nanos: u64,
    /// Only those that are copied.
    pub reply_bytes: usize,
}

type HeldLane = Held<'static, Lane>;

pub struct Engine {
    pub host: &'static Host,
    /// By thread. The last is for a feed, and those just before it own the shards.
    pub inboxes: &'static [Inbox],
    pub fences: Fences,
    order: &'static Order<Batch>,
    lanes: Box<[CachePadded<Baton<Lane>>]>,
    retirer: CachePadded<Baton<Retirer>>,
}

impl Engine {
    /// An engine for the life of the process.
    pub fn new(host: &'static Host, inboxes: &'static [Inbox], sinks: Sinks) -> &'static Self {
        let (order, cursors, tail) = Order::new(inboxes.len() * TICKETS_PER_THREAD, host.shards);
        let lane = |(index, cursor)| {
            let shard = Shard::new(host.config.load().databases);
            Baton::new(Lane {
                index,
                shard,
                cursor,
                resume: None,
                stops_passed: 0,
            })
            .into()
        };
        let lanes = cursors.into_iter().enumerate().map(lane).collect();
        let retirer = Baton::new(Retirer::new(host, tail, inboxes, sinks)).into();
        Box::leak(Box::new(Self {
            host,
            inboxes,
            fences: Fences::new(inboxes.len()),
            order,
            lanes,
            retirer,
        }))
    }

    /// The shard that a thread owns, if it is a worker.
    pub fn shard_of(&self, thread: usize) -> ShardSet {
        thread
            .checked_sub(self.first_worker())
            .filter(|&shard| shard < self.lanes.len())
            .map_or(ShardSet::NONE, ShardSet::one)
    }

    /// The thread that replays a journal. It has no connections and owns no shard.
    pub fn feed_thread(&self) -> usize {
        self.inboxes.len() - 1
    }

    /// Gives a batch that has steps its ticket. It comes back through its thread's inbox. The caller
    /// must pass the shards returned to [`Self::drive`].
    #[must_use]
    pub fn submit(&self, mut batch: Box<Batch>, step_nanos: u64) -> ShardSet {
        if self
            .host
            .spanning_waiters
            .load(std::sync::atomic::Ordering::Relaxed)
            > 0
        {
            batch.serialise_pushes(self.host.all_shards());
        }
        batch.seal();
        batch.step_nanos = step_nanos;
        let (needed, origin) = (batch.shards, batch.origin);
        let is_long = |&shard: &usize| is_long(&batch, batch.parts[shard].steps.len());
        let long = needed
            .iter()
            .filter(is_long)
            .fold(ShardSet::NONE, |all, shard| all | ShardSet::one(shard));

        let to_signal = self
            .order
            .publish(batch, needed.0, |batch| batch.time = time::now());
        let mut free = ShardSet::NONE;
        for shard in ShardSet(to_signal & self.host.all_shards().0).iter() {
            if self.lanes[shard].signal() {
                free |= ShardSet::one(shard);
            }
        }
        // This thread is about to run one of them itself.
        let mut helped = ShardSet(long.0 & free.0);
        if !helped.is_empty() {
            helped.remove(self.first_choice(origin, free));
            helped.iter().for_each(|shard| self.wake_owner(shard));
        }
        free
    }

    /// Runs whichever of the `wanted` shards have work and are free. A step may turn the calling
    /// thread's loop, so the caller holds no borrow of that.
    pub fn drive(&'static self, thread: usize, wanted: ShardSet) {
        let mut driver = Driver {
            engine: self,
            thread,
            wanted,
            held: SmallVec::new(),
        };
        while !driver.wanted.is_empty() {
            let shard = self.first_choice(thread, driver.wanted);
            driver.wanted.remove(shard);
            driver.held.extend(self.lanes[shard].take());
            while let Some(lane) = driver.held.pop() {
                driver.visit(lane);
            }
        }
    }

    /// What a step of this retired batch cost, on average.
    pub fn step_cost(&self, batch: &mut Batch) -> StepCost {
        let (mut ticks, mut bytes, steps) = (0, 0, batch.steps.len().max(1));
        for shard in batch.shards.iter() {
            let output = batch.parts[shard].output.get_mut();
            (ticks, bytes) = (ticks + output.ticks, bytes + output.replies.end());
        }
        StepCost {
            nanos: self.host.clock.delta_as_nanos(0, ticks) / steps as u64,
            reply_bytes: bytes / steps,
        }
    }

    fn first_choice(&self, thread: usize, among: ShardSet) -> usize {
        let own = ShardSet(self.shard_of(thread).0 & among.0);
        if own.is_empty() {
            among.first()
        } else {
            own.first()
        }
    }

    fn first_worker(&self) -> usize {
        self.feed_thread() - self.lanes.len()
    }

    fn wake_owner(&self, shard: usize) {
        self.inboxes[self.first_worker() + shard].wake();
    }

    fn finish(&self, claim: Claim<Batch>) {
        if claim.finish() {
            self.retire();
        }
    }

    /// Retires what is finished, and sends home what need wait no longer. Any thread may call it.
    pub fn retire(&self) {
        if self.retirer.signal() {
            let mut held = self.retirer.take();
            while let Some(mut retirer) = held {
                retirer.retire_finished();
                held = retirer.release().err();
            }
        }
    }

    /// Lets nothing retire until `work` is done, so that a benchmark can time the two apart.
    pub fn retire_after(&self, work: impl FnOnce()) {
        self.retirer.signal();
        let held = self.retirer.take();
        work();
        held.into_iter().for_each(Held::hand_back);
        self.retire();
    }
}

fn is_long(batch: &Batch, steps: usize) -> bool {
    steps as u64 * batch.step_nanos >= LONG_WORK_NANOS
}

/// One thread's round of the shards.
struct Driver {
    engine: &'static Engine,
    thread: usize,
    /// Still to be tried.
    wanted: ShardSet,
    /// Taken over from joints, and still to be run.
    held: SmallVec<[HeldLane; 8]>,
}

impl Driver {
    /// Runs a shard until it has caught up or is parked.
    fn visit(&mut self, mut lane: HeldLane) {
        for _ in 0..BATCHES_PER_VISIT {
            let claim = lane.resume.take().or_else(|| {
                lane.stops_passed = 0;
                lane.cursor.claim()
            });
            let Some(claim) = claim else {
                match lane.release() {
                    Ok(()) => return,
                    Err(signalled) => lane = signalled,
                }
                continue;
            };
            let joint = self.run_to_next_joint(&mut lane, &claim);
            let Some(joint) = joint else {
                self.engine.finish(claim);
                continue;
            };
            self.arrive(lane, joint, &claim);
            return self.engine.finish(claim);
        }
        let shard = lane.index;
        lane.hand_back();
        self.engine.wake_owner(shard);
    }

    fn run_to_next_joint<'b>(&self, lane: &mut Lane, batch: &'b Batch) -> Option<&'b Joint> {
        let part = &batch.parts[lane.index];
        let start = part.stops[..lane.stops_passed]
            .last()
            .map_or(0, |stop| stop.after as usize);
        let stop = part.stops.get(lane.stops_passed);
        let steps = &part.steps[start..stop.map_or(part.steps.len(), |stop| stop.after as usize)];
        if !steps.is_empty() {
            let shards = (
                ShardSet::one(lane.index),
                &mut std::iter::once(&mut lane.shard) as _,
            );
            batch.run(self.engine.host, self.thread, steps, shards);
        }
        lane.stops_passed += 1;
        stop.map(|stop| &batch.joints[stop.joint as usize])
    }

    /// Parks a shard in a joint. The last to arrive runs it with all of them.
    fn arrive(&mut self, lane: HeldLane, joint: &Joint, claim: &Claim<Batch>) {
        let mut parked = joint.parked.lock();
        parked.push(lane);
        if parked.len() < joint.shards.len() {
            return;
        }
        parked.sort_unstable_by_key(|lane| lane.index);
        let shards = (
            joint.shards,
            &mut parked.iter_mut().map(|lane| &mut lane.shard) as _,
        );
        claim.run(
            self.engine.host,
            self.thread,
            &claim.joint_steps[wide(&joint.steps)],
            shards,
        );

        for mut lane in parked.drain(..) {
            let (shard, part) = (lane.index, &claim.parts[lane.index]);
            let steps_left = part.steps.len() - part.stops[lane.stops_passed - 1].after as usize;
            if steps_left > 0 || lane.stops_passed < part.stops.len() {
                lane.resume = Some(claim.split());
            }
            if is_long(claim, steps_left) && !self.engine.shard_of(self.thread).contains(shard) {
                lane.hand_back();
                self.engine.wake_owner(shard);
                self.wanted |= ShardSet::one(shard);
            } else {
                self.held.push(lane);
            }
        }
    }
}
