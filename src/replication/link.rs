//! `baton-link`: a replica's thread, which dials the primary, loads its snapshot and applies its stream.
//!
//! The stream goes to the engine in large batches, which run on all shards. A batch's bytes join this
//! server's own history as it retires, so the offset is never inside a command or a transaction.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::acks::Acknowledger;
use super::handshake::{Action, Handshake};
use super::import::load;
use super::wire::{self, Purpose, Wire};
use super::{Attempt, Phase, Replication, State};
use crate::commands::Host;
use crate::config::Endpoint;
use crate::persist::Persistence;

const READ_BYTES: usize = 256 << 10;
/// The wait before the next attempt doubles from the one to the other.
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LAST_RETRY: Duration = Duration::from_secs(1);

/// Runs a primary's commands.
pub trait Applier: Send {
    /// Starts on a new stream, in which `database` is selected.
    fn begin(&mut self, attempt: Arc<Attempt>, database: u16);

    /// Takes the next bytes, cut anywhere. An error is that of some command given so far.
    fn push(&mut self, bytes: &[u8]) -> Result<(), String>;

    /// Waits until all that is whole has been applied.
    fn settle(&mut self) -> Result<(), String>;
}

impl Replication {
    /// What `baton-link` does, for ever. It runs steps, so it needs a worker's stack.
    pub fn keep_linked(&'static self, applier: &mut dyn Applier) {
        let mut delay = Duration::ZERO;
        loop {
            let (attempt, primary) = self.next_attempt();
            let mut link = Link {
                host: self.host,
                attempt: &attempt,
                applier,
                has_been_up: false,
                has_loaded: false,
            };
            let Err(error) = link.run(&primary);
            let (has_been_up, has_loaded) = (link.has_been_up, link.has_loaded);
            attempt.cut();
            let failure = applier.settle().err().filter(|_| has_been_up);
            if has_been_up {
                self.host.clients.remove(&attempt.client().id);
            }
            let mut state = self.state.lock();
            let is_current = state.term == attempt.term;
            if let Some(upstream) = state.upstream.as_mut().filter(|_| is_current) {
                upstream.enter(Phase::Waiting);
                upstream.attempt = None;
            }
            self.review_conditions(&state);
            drop(state);
            delay = match failure {
                Some(cause) => {
                    log::error!(
                        "== CRITICAL == This replica cannot apply its primary's stream: {cause}. \
                         The link is down, and only a full sync can bring it up"
                    );
                    self.edit(State::disown_data);
                    LAST_RETRY
                }
                None if !is_current => Duration::ZERO,
                None => {
                    log::warn!("The link with MASTER {primary} is down: {error}");
                    match (has_been_up, has_loaded) {
                        (true, _) => Duration::ZERO,
                        (false, true) => LAST_RETRY,
                        (false, false) => (delay * 2).clamp(FIRST_RETRY, LAST_RETRY),
                    }
                }
            };
            let is_unchanged = |state: &mut State| state.term == attempt.term;
            (self.role_changed).wait_while_for(&mut self.state.lock(), is_unchanged, delay);
        }
    }

    fn next_attempt(&'static self) -> (Arc<Attempt>, Endpoint) {
        let mut state = self.state.lock();
        loop {
            let (term, may_dial) = (state.term, !state.is_stopping());
            let Some(upstream) = state
                .upstream
                .as_mut()
                .filter(|link| link.is_ready && may_dial)
            else {
                self.role_changed.wait(&mut state);
                continue;
            };
            upstream.enter(Phase::Dialing);
            upstream.attempts = (upstream.attempts.0 + 1, upstream.attempts.1 + 1);
            let attempt = upstream.attempt.insert(Arc::new(Attempt::new(self, term)));
            return (attempt.clone(), upstream.status.primary.clone());
        }
    }
}

struct Link<'a> {
    host: &'static Host,
    attempt: &'a Arc<Attempt>,
    applier: &'a mut dyn Applier,
    has_been_up: bool,
    /// Whether the primary has gone to the trouble of a snapshot.
    has_loaded: bool,
}

impl Link<'_> {
    fn run(&mut self, primary: &Endpoint) -> io::Result<std::convert::Infallible> {
        let (attempt, config) = (self.attempt, self.host.config.load_full());
        log::info!("Connecting to MASTER {primary}");
        let wire = Wire::dial(primary, self.host, &config, attempt)?;
        let mut wire = BufReader::with_capacity(READ_BYTES, wire);
        attempt.enter(Phase::Handshake)?;
        let (position, hands_over) =
            attempt.edit(|state| (state.source.history.position(), state.is_handing_over()))?;
        let (mut handshake, mut action) = Handshake::begin(&config, position, hands_over);
        let conclude = |is_accepted| {
            attempt.edit(|state| attempt.replication.conclude_failover(state, is_accepted))
        };
        loop {
            match action {
                Action::Say(bytes) => wire.get_mut().say(&bytes)?,
                Action::Listen => {}
                Action::HangUp(cause) => {
                    conclude(false)?;
                    return Err(io::Error::other(cause));
                }
                Action::Resume(id) => {
                    conclude(true)?;
                    log::info!("Successful partial resynchronization with master");
                    break attempt.edit(|state| state.source.resume_as(id))?;
                }
                Action::Load(position, framing) => {
                    conclude(true)?;
                    self.has_loaded = true;
                    break load(attempt, &mut wire, position, framing)?;
                }
            }
            action = handshake.hear(&wire::read_line(&mut wire)?);
        }
        self.stream(wire)
    }

    fn stream(&mut self, mut wire: BufReader<Wire>) -> io::Result<std::convert::Infallible> {
        let attempt = self.attempt;
        let (offset, database) = attempt.edit(|state| {
            (
                state.source.history.end.offset,
                state.source.history.database,
            )
        })?;
        attempt.start.store(offset, Relaxed);
        attempt.received.store(wire.buffer().len() as u64, Relaxed);
        self.applier.begin(attempt.clone(), database);
        let client = attempt.client();
        self.host.clients.insert(client.id, client.clone());
        self.has_been_up = true;
        attempt.enter(Phase::Connected)?;

        wire.get_mut().purpose = Purpose::Stream;
        let mut acks = Acknowledger::new(Persistence::of(self.host));
        let mut is_drained = true;
        loop {
            let is_asked = attempt.wants_ack.swap(false, Relaxed) || acks.is_due();
            if is_asked || is_drained {
                self.applier.settle().map_err(io::Error::other)?;
                if let Some(ack) = acks.next(attempt.replication, is_asked) {
                    wire.get_mut().say(&ack)?;
                }
            }
            let bytes = match wire.fill_buf() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => &[],
                read => read?,
            };
            let len = bytes.len();
            self.applier.push(bytes).map_err(io::Error::other)?;
            wire.consume(len);
            is_drained = len < READ_BYTES;
        }
    }
}
