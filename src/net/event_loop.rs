//! One thread's loop. A turn reads what has arrived, plans it into batches, runs them, and queues the
//! replies, which the next turn's one system call sends.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::backend::{Backend, Event};
use super::balance::{self, Balancer, Move};
use super::clients::Clients;
use super::connection::Connection;
use super::gathering::{self, Gathering};
use super::pace::{POLL_WINDOW, Pace};
use super::portion::Portion;
use super::{Network, admission};
use crate::commands::{Chore, Conditions, Effects};
use crate::engine::{Batch, Engine, Mail, Recipients, TICKETS_PER_THREAD};
use crate::session::{Pause, Planner};
use crate::shard::ShardSet;
use crate::util::time;

/// A batch is closed after a script if no more clients than this are waiting. So few gain little from
/// sharing it, and left out of it they can be told `BUSY` should it never end.
const FEW_CLIENTS: usize = 3;
/// After this long a turn plans no more, so that replies go out and new requests come in.
const TURN: Duration = Duration::from_micros(300);
const SWEEP_PERIOD: Duration = Duration::from_secs(1);
/// How long accepting rests after an error, such as running out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const STARTING_PAUSE: Duration = Duration::from_millis(1);

thread_local! {
    static CURRENT: Cell<Option<&'static EventLoop>> = const { Cell::new(None) };
}

/// Takes one turn of this thread's loop, from inside a step.
pub fn turn_current_loop() {
    CURRENT
        .get()
        .inspect(|event_loop| _ = event_loop.turn(Some(Duration::ZERO)));
}

pub struct EventLoop {
    engine: &'static Engine,
    thread: usize,
    /// Never borrowed while a step runs.
    state: RefCell<State>,
}

struct State {
    network: &'static Network,
    thread: usize,
    backend: Box<dyn Backend>,
    clients: Clients,
    balancer: Balancer,
    /// Those that are not in the order. There is one more than there are tickets, for replies that
    /// need no shard.
    batches: SmallVec<[Box<Batch>; TICKETS_PER_THREAD + 1]>,
    portion: Portion,
    gathering: Gathering,
    chores: VecDeque<Chore>,
    mail: Vec<Mail>,
    effects: Effects,
    next_sweep: Instant,
    /// When to watch for new connections again, unless that is being done or is another loop's job.
    door_opens: Option<Instant>,
}

impl EventLoop {
    /// Serves as `thread` for the life of the process.
    pub fn run(network: &'static Network, thread: usize, backend: Box<dyn Backend>) -> ! {
        let (engine, now) = (network.engine, Instant::now());
        let state = RefCell::new(State {
            network,
            thread,
            backend,
            clients: Clients::new(engine.host, engine.inboxes, thread),
            balancer: Balancer::new(&network.loads, thread),
            batches: (0..=TICKETS_PER_THREAD)
                .map(|_| Batch::new(thread, engine.host.shards))
                .collect(),
            portion: Portion::default(),
            gathering: Gathering::default(),
            chores: VecDeque::new(),
            mail: Vec::new(),
            effects: Effects::default(),
            next_sweep: now,
            door_opens: (thread == network.loads.home()).then_some(now),
        });
        let event_loop: &Self = Box::leak(Box::new(Self {
            engine,
            thread,
            state,
        }));
        CURRENT.set(Some(event_loop));
        let mut pace = Pace::default();
        loop {
            event_loop.state.borrow_mut().rebalance();
            if !event_loop.turn(Some(Duration::ZERO)) {
                event_loop.idle(&mut pace);
            }
        }
    }

    /// Waits until there is something to do, and does it.
    fn idle(&self, pace: &mut Pace) {
        let began = Instant::now();
        let waited = || {
            self.state
                .borrow()
                .clients
                .now
                .saturating_duration_since(began)
        };
        let mut paid_off = false;
        if pace.should_poll() {
            while !paid_off && waited() < POLL_WINDOW {
                std::hint::spin_loop();
                paid_off = self.turn(Some(Duration::ZERO));
            }
            pace.polled(paid_off);
        }
        if !paid_off {
            let patience = self
                .state
                .borrow()
                .next_alarm()
                .map(|alarm| alarm.saturating_duration_since(Instant::now()));
            self.turn(patience);
            pace.slept(waited());
        }
        let waited = waited();
        self.state.borrow_mut().balancer.note_idle(waited);
    }

    /// Says whether anything happened, or is left to do.
    fn turn(&self, patience: Option<Duration>) -> bool {
        let mut was_busy = self.state.borrow_mut().poll(patience);
        let (clock, began) = (&self.engine.host.clock, self.engine.host.clock.raw());
        let mut may_plan = true;
        loop {
            let mut state = self.state.borrow_mut();
            let is_called = state.read_mail();
            let submitted = state.submit_batch(may_plan);
            drop(state);
            if !is_called && submitted.is_none() {
                break;
            }
            was_busy = true;
            let wanted = submitted.unwrap_or_default() | self.engine.shard_of(self.thread);
            self.engine.drive(self.thread, wanted);
            may_plan = clock.delta(began, clock.raw()) < TURN;
            if !may_plan && submitted.is_none() {
                break;
            }
        }
        let state = &mut *self.state.borrow_mut();
        state.clients.settle(&mut *state.backend);
        was_busy
    }
}

impl State {
    fn poll(&mut self, patience: Option<Duration>) -> bool {
        let Self {
            network,
            backend,
            clients,
            ..
        } = self;
        let (mut has_events, mut has_knock) = (false, false);
        let may_sleep = patience != Some(Duration::ZERO);
        let mut report = |event: Event| {
            if !std::mem::replace(&mut has_events, true) {
                clients.begin_turn();
            }
            match event {
                Event::Received(slot, bytes) => clients.received(slot, bytes),
                Event::Readable(slot) => clients.readable(slot),
                Event::ReceiveEnded(slot, end) => clients.receive_ended(slot, end),
                Event::Sent(slot, replies, result) => clients.sent(slot, replies, result.is_ok()),
                Event::Knock => has_knock = true,
            }
        };
        if may_sleep {
            network.engine.inboxes[self.thread].sleep(|| backend.poll(patience, &mut report));
        } else {
            backend.poll(patience, &mut report);
        }
        if !has_events {
            clients.begin_turn();
        }
        self.gathering.note_polled();
        if has_knock {
            self.accept();
        }
        self.keep_time();
        has_events
    }

    fn accept(&mut self) {
        let (host, clients) = (self.network.engine.host, &mut self.clients);
        let accepted = self.network.door.accept(|socket, peer| {
            let stats = &host.stats[self.thread];
            if let Some(connection) = admission::admit(socket, peer, host, &clients.config, stats) {
                clients.adopt(connection);
            }
        });
        let pause = accepted.inspect_err(|error| log::warn!("Cannot accept a connection: {error}"));
        self.door_opens = Some(clients.now + pause.map_or(ACCEPT_PAUSE, |()| Duration::ZERO));
    }

    fn next_alarm(&self) -> Option<Instant> {
        let sweep = (!self.clients.connections.is_empty()).then_some(self.next_sweep);
        [
            self.door_opens,
            sweep,
            self.clients.next_timeout(),
            self.clients.next_review(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Does whatever is due.
    fn keep_time(&mut self) {
        let now = self.clients.now;
        self.clients.time_out_waiters();
        self.clients.review_postponed();
        if self.door_opens.take_if(|opens| *opens <= now).is_some() {
            match self
                .network
                .engine
                .host
                .conditions()
                .contains(Conditions::STARTING)
            {
                true => self.door_opens = Some(now + STARTING_PAUSE),
                false => self.backend.watch_door(self.network.door.as_fd()),
            }
        }
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP_PERIOD;
            self.clients.sweep(&*self.backend);
        }
    }

    /// Says whether this thread was called.
    fn read_mail(&mut self) -> bool {
        let engine = self.network.engine;
        let is_called = engine.inboxes[self.thread].collect(&mut self.mail);
        for mail in self.mail.drain(..) {
            match mail {
                Mail::Retired(mut batch) => {
                    if batch.has_shares() {
                        self.gathering.note_retired();
                        self.portion.note(engine.step_cost(&mut batch));
                    }
                    batch.deliver(&engine.fences, &mut self.clients);
                    self.batches.push(batch);
                }
                Mail::Notices(notices) => {
                    notices
                        .items
                        .iter()
                        .for_each(|(_, notice)| self.clients.notice(None, notice, &notices.text));
                }
                Mail::Answer(to, reply) => self.clients.answer(to, &reply, 0..reply.end()),
                Mail::Stream(to, bytes) => self.clients.stream(to, bytes),
                Mail::Dismiss(client) => self.clients.dismiss(client),
                Mail::Disconnect(client) => self.clients.disconnect(client),
                Mail::Chore(chore) => self.chores.push_back(chore),
                Mail::Parcel(parcel) => self
                    .clients
                    .adopt(*parcel.downcast().expect("a connection")),
            }
        }
        is_called
    }

    /// Plans one batch, if there is anything to plan and a ticket for it. Returns the shards to drive.
    fn submit_batch(&mut self, may_plan: bool) -> Option<ShardSet> {
        let engine = self.network.engine;
        if self.clients.queue.is_empty()
            && self.chores.is_empty()
            && self.clients.follow_ups.is_empty()
        {
            return None;
        }
        let _planning = engine.fences.begin_planning(self.thread);
        let conditions = engine.host.current_conditions();
        let may_plan = may_plan && !conditions.contains(Conditions::SLOW_SCRIPT);
        let has_work = may_plan && !(self.clients.queue.is_empty() && self.chores.is_empty());
        if !has_work && self.clients.follow_ups.is_empty() {
            return None;
        }
        let is_busy = conditions.intersects(Conditions::BUSY);
        if if is_busy {
            self.clients.queue.is_empty()
        } else {
            self.batches.len() == 1
        } {
            return None;
        }
        let mut batch = self.batches.pop().expect("one is never in the order");
        if !is_busy {
            let chores = self
                .chores
                .drain(..if may_plan { self.chores.len() } else { 0 });
            self.clients
                .follow_ups
                .drain(..)
                .chain(chores)
                .for_each(|chore| batch.push_chore(chore));
        }
        if may_plan && (is_busy || !self.gathering.should_wait(&self.clients.config)) {
            let (conditions, eviction) = engine.host.review_memory(conditions);
            eviction
                .into_iter()
                .for_each(|chore| batch.push_chore(chore));
            self.plan_shares(&mut batch, conditions);
        }
        if batch.step_count() > 0 {
            if batch.has_shares() {
                self.gathering
                    .note_submitted(!self.clients.queue.is_empty());
            }
            return Some(engine.submit(batch, self.portion.step.nanos));
        }
        let has_shares = batch.has_shares();
        batch.deliver(&engine.fences, &mut self.clients);
        self.batches.push(batch);
        has_shares.then_some(ShardSet::NONE)
    }

    fn plan_shares(&mut self, batch: &mut Batch, conditions: Conditions) {
        let host = self.network.engine.host;
        let config = host.config.load();
        let (mut request_bytes, waits_for_sync) = (0, gathering::waits_for_sync(&config));
        let (thread, effects) = (self.thread, &mut self.effects);
        let mut planner = Planner {
            host,
            thread,
            config: &config,
            conditions,
            now: time::now(),
            batch,
            effects,
        };
        while !self
            .portion
            .is_full(planner.batch, request_bytes, waits_for_sync)
            && let Some(slot) = self.clients.queue.pop_front()
        {
            self.clients.fetch_unread(slot);
            let connection = &mut self.clients.connections[slot];
            connection.is_queued = false;
            if !connection.can_plan() {
                continue;
            }
            let Connection { session, input, .. } = connection;
            let buffer = planner.batch.open_share();
            connection.totals.in_batch = input.bytes.len();
            let start = input.start;
            let pause = session.plan(input, buffer, &mut planner);
            request_bytes += input.start - start;
            connection.is_behind = pause != Pause::Starved && input.start < input.bytes.len();
            connection.has_requests = connection.is_behind;
            connection.has_share_out =
                planner
                    .batch
                    .close_share(buffer, &session.client, slot, input);
            if pause == Pause::Postponed {
                self.clients.postpone(slot);
            }
            let connection = &mut self.clients.connections[slot];
            if !connection.has_share_out {
                connection.drop_planned_input();
                self.clients.flag(slot);
            }
            if (1..=FEW_CLIENTS).contains(&self.clients.queue.len())
                && planner.batch.ends_with_script()
            {
                break;
            }
        }
    }

    /// Sends connections to another loop, if the balancer says so.
    fn rebalance(&mut self) {
        let now = self.clients.now;
        let (to, percent, within) = match self.balancer.review(now) {
            Some(Move::Shed { to, percent }) => (to, percent, balance::WINDOW),
            Some(Move::Merge { to }) => (to, 100, Duration::MAX),
            None => return,
        };
        let connections = self.clients.connections.iter();
        let candidates = connections.filter(|(_, connection)| {
            connection.can_move() && now - connection.last_active <= within
        });
        let mut slots: Vec<usize> = candidates.map(|(slot, _)| slot).collect();
        fastrand::shuffle(&mut slots);
        for &slot in &slots[..slots.len() * percent as usize / 100] {
            self.clients.connections[slot].destination = Some(to);
            self.clients.flag(slot);
        }
    }
}
