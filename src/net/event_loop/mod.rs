//! One thread's loop. A turn reads what has arrived, plans it into batches, runs them, and queues the
//! replies, which the next turn's one system call sends.

mod batches;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::backend::{Backend, Event};
use super::balance::{self, Balancer, Move};
use super::clients::Clients;
use super::gathering::Gathering;
use super::pace::{POLL_WINDOW, Pace};
use super::portion::Portion;
use super::{Network, admission};
use crate::commands::{Chore, Conditions, Effects};
use crate::engine::{Batch, Engine, Mail, TICKETS_PER_THREAD};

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
        let awaits_sync = || {
            let state = self.state.borrow();
            state.gathering.awaits_sync(&state.clients.config)
        };
        if pace.should_poll() && !awaits_sync() {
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
        self.gathering.note_polled(clients.queue.len(), clients.now);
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
            self.gathering.alarm(),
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
