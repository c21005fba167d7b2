//! Commands that wait.
//!
//! A command that finds nothing leaves a waiter in the queue of each of its keys. Once a whole
//! command, transaction or script has changed such a key, its waiters are served from that key in
//! the same step, first come first served. Only that key's shard is sure to be held then.
//!
//! A waiter that also writes elsewhere, as `BLMOVE` does, may need a shard that the step does not
//! hold. Serving that key then stops, so that nobody loses their place, and goes on in a step of its
//! own, which gets its ticket before the writer is answered.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;

use super::{Db, Frame};
use crate::commands::slowlog::SlowCommand;
use crate::commands::{
    Address, Caller, Command, Error, Flag, Host, Notice, Replied, Reply, Result, Stats,
};
use crate::config::Config;
use crate::resp::{Replies, Writer};
use crate::shard::{Interest, Interests, Key, ShardSet, Waiter};
use crate::util::number::{LongDouble, parse_i64};
use crate::util::time::Millis;

/// What a blocked command still has to do.
pub trait Wait: Send + Sync + 'static {
    /// Whether `key`, one of those waited for, can end the wait now.
    /// A wait that is only suspended has none.
    fn can_serve(&self, _: &Db, _: Key) -> bool {
        false
    }

    /// Ends the wait. Changes reach the journal only through [`Db::journal`].
    fn serve(&self, _: &mut Db, _: Key, out: Reply) -> Result {
        out.with(|writer| self.time_out(writer))
    }

    /// Another key that serving touches.
    fn destination(&self) -> Option<Key<'_>> {
        None
    }

    /// Whether `can_serve` is also asked when the key is gone.
    fn minds_deletion(&self) -> bool {
        false
    }

    /// Whether `can_serve` is also asked at each upkeep, though the key has not changed.
    fn minds_clock(&self) -> bool {
        false
    }

    fn time_out(&self, writer: &mut Writer) {
        writer.null_array();
    }
}

/// How long to wait. `None` is for ever.
#[derive(Clone, Copy)]
pub struct Timeout(pub Option<Duration>);

impl Timeout {
    const OUT_OF_RANGE: Error = Error::new("ERR timeout is out of range");

    /// Seconds, with any fraction.
    pub fn seconds(arg: &[u8], now: Millis) -> Result<Self> {
        if let Some(millis) = parse_i64(arg).and_then(|seconds| seconds.checked_mul(1000)) {
            return Self::new(millis, now);
        }
        let seconds = LongDouble::parse(arg)
            .ok_or(Error::new("ERR timeout is not a float or out of range"))?;
        match (seconds * LongDouble::from(1000)).ceil() {
            Some(millis) => Self::new(millis, now),
            None if arg.starts_with(b"-") => Self::new(-1, now),
            None => Err(Self::OUT_OF_RANGE),
        }
    }

    pub fn milliseconds(arg: &[u8], now: Millis) -> Result<Self> {
        let millis =
            parse_i64(arg).ok_or(Error::new("ERR timeout is not an integer or out of range"))?;
        Self::new(millis, now)
    }

    fn new(millis: i64, now: Millis) -> Result<Self> {
        let duration = u64::try_from(millis).map_err(|_| Error::new("ERR timeout is negative"))?;
        now.checked_add(millis).ok_or(Self::OUT_OF_RANGE)?;
        Ok(Self(
            (duration > 0).then(|| Duration::from_millis(duration)),
        ))
    }
}

const UNTIMED: u64 = u64::MAX;

/// A waiter's wish.
pub struct Blocked {
    pub client: Address,
    pub caller: Caller,
    pub command: &'static Command,
    wait: Box<dyn Wait>,
    /// Whether it concerns keys on several shards.
    is_spanning: AtomicBool,
    /// For a wait on keys, how long its command ran before it. Other commands are counted at once.
    pub(super) ticks: AtomicU64,
    /// Its entry for the slow log, if it was slow before it blocked.
    pub(super) slow: Mutex<Option<Box<SlowCommand>>>,
}

impl Blocked {
    pub fn of(waiter: &Waiter) -> &Self {
        waiter
            .wish
            .downcast_ref()
            .expect("every waiter is made below")
    }

    /// Gives the right to answer a waiter to exactly one caller.
    pub fn claim<'w>(waiter: &'w Waiter, host: &Host) -> Option<&'w Self> {
        waiter.claim().then(|| {
            host.blocked_clients.fetch_sub(1, Relaxed);
            let blocked = Self::of(waiter);
            blocked.set_spanning(false, host);
            if let Some(slow) = blocked.slow.lock().take() {
                host.slow_log.lock().add(*slow, &host.config.load());
            }
            blocked
        })
    }

    /// Ends a wait with the reply that its time-out would give, unless it has ended already.
    pub fn conclude(waiter: &Waiter, host: &Host) {
        if let Some(blocked) = Self::claim(waiter, host) {
            let mut reply = Replies::default();
            blocked.time_out(&mut reply);
            host.runtime.answer(blocked.client, reply);
        }
    }

    /// Counts the call, as whoever has claimed a wait on keys must if it answers for the command.
    pub fn count(&self, stats: &Stats, config: &Config) {
        let ticks = self.ticks.load(Relaxed);
        if ticks != UNTIMED {
            stats.calls.add(1);
            stats.commands[self.command.id].note_calls(1, ticks, config.latency_tracking);
        }
    }

    fn set_spanning(&self, is_spanning: bool, host: &Host) {
        match (self.is_spanning.swap(is_spanning, Relaxed), is_spanning) {
            (false, true) => _ = host.spanning_waiters.fetch_add(1, Relaxed),
            (true, false) => _ = host.spanning_waiters.fetch_sub(1, Relaxed),
            _ => {}
        }
    }

    pub fn time_out(&self, replies: &mut Replies) {
        self.wait
            .time_out(&mut Writer::new(replies, self.caller.protocol));
    }
}

impl Db<'_> {
    /// False inside a transaction or a script, where a command must answer at once.
    #[inline]
    pub fn can_block(&self) -> bool {
        self.frame.depth == 1 && !self.caller.is_replaying
    }

    /// Leaves the command unanswered until one of `keys` can serve it, or the time is up. The row
    /// must be `Blocking`, and [`Self::can_block`] true.
    pub fn block<'k>(
        &mut self,
        keys: impl IntoIterator<Item = Key<'k>>,
        timeout: Timeout,
        wait: impl Wait,
        out: Reply,
    ) -> Result {
        let (minds_deletion, minds_clock) = (wait.minds_deletion(), wait.minds_clock());
        let host = self.host;
        let shard_of = |key: Key| ShardSet::one(key.shard(host.shards));
        let mut shards = wait.destination().map_or(ShardSet::NONE, shard_of);
        let (waiter, replied) = self.suspend(timeout, wait, out);
        for key in keys {
            shards |= shard_of(key);
            let database = self.database_mut(self.locate(key));
            database.waiters.add(key, waiter.clone());
            if minds_deletion {
                database.deletion_waiters.add(key, waiter.clone());
            }
            if minds_clock {
                database.clock_waiters.add(key, waiter.clone());
            }
        }
        // Whoever else can claim it needs one of these shards, or this step to have retired.
        Blocked::of(&waiter).set_spanning(shards.has_several(), host);
        self.new_waiter = Some(waiter);
        Ok(replied)
    }

    /// Leaves the command unanswered for whoever is given the waiter to claim and answer.
    pub fn suspend(
        &mut self,
        timeout: Timeout,
        wait: impl Wait,
        _: Reply,
    ) -> (Arc<Waiter>, Replied) {
        debug_assert!(self.can_block());
        let waiter = Arc::new(Waiter::new(Blocked {
            client: self.client.address(),
            caller: self.caller,
            command: self.command(),
            wait: Box::new(wait),
            is_spanning: AtomicBool::new(false),
            ticks: AtomicU64::new(UNTIMED),
            slow: Mutex::default(),
        }));
        self.host.blocked_clients.fetch_add(1, Relaxed);
        self.client.profile.lock().waiter = Some(waiter.clone());
        self.post(Notice::Blocked {
            waiter: waiter.clone(),
            timeout: timeout.0,
        });
        (waiter, Replied(()))
    }

    /// Has the key's waiters looked at when the step ends, although the key itself did not change.
    pub fn wake_waiters(&mut self, key: Key) {
        self.mark_ready(self.locate(key), key);
    }

    /// For the one shard that upkeep holds.
    pub(super) fn wake_clock_waiters(&mut self) {
        for (index, database) in (0..=u16::MAX).zip(&self.shards[0].databases) {
            let keys = database.clock_waiters.keys();
            self.ready.extend(keys.map(|key| (index, key.to_owned())));
        }
    }

    pub(super) fn mark_ready(&mut self, shard: usize, key: Key) {
        let database = self.caller.database;
        let has_waiters = self
            .database_mut(shard)
            .waiters
            .of(key)
            .is_some_and(|queue| !queue.is_empty());
        let is_repeat =
            |(index, last): &(u16, crate::shard::OwnedKey)| *index == database && last.key() == key;
        if has_waiters && !self.ready.last().is_some_and(is_repeat) {
            self.ready.push((database, key.to_owned()));
        }
    }

    pub(super) fn serve_waiters(&mut self) {
        // Serving may ready more keys, which join the end of the list.
        let mut next = 0;
        while let Some((database, key)) = self.ready.get(next).cloned() {
            self.in_database(database, |db| db.serve_key(key.key()));
            next += 1;
        }
        self.ready.clear();
    }

    fn serve_key(&mut self, key: Key) {
        let shard = self.locate(key);
        let exists = self.find(shard, key).is_some();
        let Some(queue) = self.waiters(shard, exists).of(key) else {
            return;
        };
        let (mut queue, mut passed_over) = (std::mem::take(queue), Vec::new());
        while self.peek(key).is_some() == exists
            && let Some(waiter) = queue.pop_front()
        {
            if !waiter.is_live() {
                continue;
            }
            let wait = &Blocked::of(&waiter).wait;
            if !wait.can_serve(self, key) {
                passed_over.push(waiter);
            } else if !wait.destination().is_none_or(|key| self.holds(key)) {
                passed_over.push(waiter);
                let (database, key) = (self.caller.database, key.to_owned());
                // With every shard, a chain of waiters that feed each other is served in one step.
                self.follow_up(self.host.all_shards(), move |db| {
                    db.in_database(database, |db| db.wake_waiters(key.key()))
                });
                break;
            } else if let Some(blocked) = Blocked::claim(&waiter, self.host) {
                self.serve(blocked, key);
            }
        }
        passed_over
            .into_iter()
            .rev()
            .for_each(|waiter| queue.push_front(waiter));
        *self
            .waiters(shard, exists)
            .of(key)
            .expect("serving removes no queue") = queue;
    }

    /// Those who may be served by a key that exists, or by one that is gone.
    fn waiters(&mut self, shard: usize, exists: bool) -> &mut Interests<Waiter> {
        let database = self.database_mut(shard);
        if exists {
            &mut database.waiters
        } else {
            &mut database.deletion_waiters
        }
    }

    fn serve(&mut self, blocked: &Blocked, key: Key) {
        let writer = std::mem::replace(&mut self.caller, blocked.caller);
        // Serving may publish, so the reply cannot be written straight into the notices.
        let mut reply = std::mem::take(&mut self.effects.scratch);
        self.frame = Frame {
            command: Some(blocked.command),
            ..Frame::default()
        };
        if self.admit_waiter(blocked, (key, blocked.wait.destination()), &mut reply) {
            blocked.count(self.stats, self.config());
            let out = Reply::new(&mut reply, blocked.caller.protocol);
            if let Err(error) = blocked.wait.serve(self, key, out) {
                self.fail(blocked.command, &error, &mut reply, 0);
            }
        }
        if self.caller.tracking.remembers() && blocked.command.flags.has(Flag::Readonly) {
            self.track_read(key, blocked.client.id);
        }
        (self.frame, self.caller) = (Frame::default(), writer);

        let text = &mut self.effects.notices.text;
        let start = text.end();
        text.extend_from(&reply, 0..reply.end());
        let text = start..text.end();
        self.post(Notice::Answer {
            to: blocked.client,
            text,
        });
        reply.clear();
        self.effects.scratch = reply;
    }
}
