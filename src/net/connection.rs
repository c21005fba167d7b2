//! One client's socket and buffers, and where it stands with the back end and the engine.

use std::sync::Arc;
use std::time::Instant;

use socket2::Socket;

use super::intake::{Appetite, Intake};
use crate::commands::{ClientGauges, Stats};
use crate::config::{Config, OutputLimit};
use crate::resp::{Input, Replies};
use crate::session::Session;
use crate::shard::Waiter;
use crate::tls::Channel;

/// With this much input waiting its turn, no more is read until the client's requests catch up.
const BACKLOG_BYTES: usize = 1 << 20;
/// An emptied buffer that has grown past this is freed at once. Others go when the client is idle.
const KEEP_BYTES: usize = 4 << 20;
/// A stranger who does not read its errors is dropped before they cost much memory.
const BEFORE_LOGIN: OutputLimit = OutputLimit {
    hard: 256 << 10,
    soft: 0,
    soft_seconds: 0,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Receiving {
    Off,
    On(Intake),
    Stopping,
    /// The client has closed its end. What it sent before is still served.
    Finished,
}

pub struct Wait {
    pub waiter: Arc<Waiter>,
    pub deadline: Option<Instant>,
}

/// For `CLIENT LIST`.
#[derive(Default)]
pub struct Totals {
    pub bytes_in: usize,
    pub bytes_out: usize,
    pub reads: usize,
    pub in_batch: usize,
    /// Its part of what all clients hold.
    memory: usize,
}

pub struct Connection {
    pub socket: Socket,
    pub tls: Option<Box<Channel>>,
    pub session: Session,
    /// While a share is out, the batch has the bytes, and this collects those that follow.
    pub input: Input,
    appetite: Appetite,
    pub output: Replies,
    /// The other output buffer, unless the back end has it.
    pub spare_output: Option<Replies>,
    pub receiving: Receiving,
    /// Whether `input` may hold a whole request.
    pub has_requests: bool,
    /// Whether the socket has bytes that are to be read directly.
    pub has_unread: bool,
    /// Whether the last share left whole requests behind.
    pub is_behind: bool,
    pub has_share_out: bool,
    /// Its next command waits for a pause to end.
    pub is_postponed: bool,
    pub wait: Option<Wait>,
    /// The reply to a blocked command, if it came before the batch that blocked.
    pub early_answer: Option<Replies>,
    /// Nothing more is read or written. It goes once the back end and the engine are done with it.
    pub is_dropped: bool,
    pub is_queued: bool,
    pub is_flagged: bool,
    /// The loop to which it is moving.
    pub destination: Option<usize>,
    pub last_active: Instant,
    /// What the back end had yet to send at the last sweep.
    pub unsent_at_sweep: usize,
    pub totals: Totals,
    over_soft_limit_since: Option<Instant>,
    /// The gauges of its loop that count it: see [`Self::recount`].
    counted_in: [bool; 4],
}

impl Connection {
    pub fn new(socket: Socket, tls: Option<Box<Channel>>, session: Session, now: Instant) -> Self {
        Self {
            socket,
            tls,
            session,
            input: Input::default(),
            appetite: Appetite::default(),
            output: Replies::default(),
            spare_output: Some(Replies::default()),
            receiving: Receiving::Off,
            has_requests: false,
            has_unread: false,
            is_behind: false,
            has_share_out: false,
            is_postponed: false,
            totals: Totals::default(),
            wait: None,
            early_answer: None,
            is_dropped: false,
            is_queued: false,
            is_flagged: false,
            destination: None,
            last_active: now,
            unsent_at_sweep: 0,
            over_soft_limit_since: None,
            counted_in: [false; 4],
        }
    }

    #[inline]
    pub fn is_sending(&self) -> bool {
        self.spare_output.is_none()
    }

    #[inline]
    pub fn can_plan(&self) -> bool {
        let is_leaving = self.ignores_input() || self.destination.is_some();
        self.has_requests
            && !self.has_share_out
            && self.wait.is_none()
            && !self.is_postponed
            && !is_leaving
    }

    /// A blocked client is still read, so that its hanging up is noticed.
    #[inline]
    pub fn wanted_intake(&self) -> Option<Intake> {
        let is_backlogged =
            self.is_behind && self.wait.is_none() && self.input.bytes.len() > BACKLOG_BYTES;
        let wants_any = !self.is_dropped && self.destination.is_none() && !is_backlogged;
        (wants_any && !self.has_unread).then(|| self.appetite.intake())
    }

    /// Whether it has been sent all that it ever will be. Over TLS, that ends with an alert.
    #[inline]
    pub fn is_done(&mut self) -> bool {
        let is_waiting = self.wait.is_some() || self.is_postponed;
        let has_hung_up =
            self.receiving == Receiving::Finished && (!self.has_requests || is_waiting);
        if !(has_hung_up || self.session.caller.is_closing)
            || self.has_share_out
            || self.has_output()
        {
            return false;
        }
        self.tls.iter_mut().for_each(|tls| tls.close());
        !self.is_sending() && !self.has_output()
    }

    #[inline]
    pub fn take_in(&mut self, bytes: &[u8]) {
        let Some(tls) = &mut self.tls else {
            self.appetite.note(bytes.len());
            return self.input.bytes.extend_from_slice(bytes);
        };
        let was_handshaking = tls.is_handshaking();
        if let Err(error) = tls.decrypt(bytes, &mut self.input.bytes) {
            log::warn!("TLS with client {} failed: {error}", self.session.client.id);
            self.session.caller.is_closing = true;
        } else if was_handshaking && !tls.is_handshaking() {
            self.session.certified_name = tls.common_name();
        }
    }

    /// Reads what the socket has, and says how much that was.
    pub fn read_directly(&mut self) -> usize {
        if self.ignores_input() || self.appetite.intake() == Intake::Copied {
            self.appetite = Appetite::default();
            return 0;
        }
        let (session, has_request_start) = (&self.session, !self.has_share_out);
        let awaited = |input: &Input| has_request_start.then(|| session.awaited(input))?;
        self.appetite.read(&self.socket, &mut self.input, awaited)
    }

    #[inline]
    pub fn ignores_input(&self) -> bool {
        self.is_dropped || self.session.caller.is_closing
    }

    #[inline]
    fn has_output(&self) -> bool {
        !self.output.is_empty() || self.tls.as_ref().is_some_and(|tls| tls.has_output())
    }

    /// The bytes of replies that have yet to go to the back end.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.output.size() + self.tls.as_ref().map_or(0, |tls| tls.backlog())
    }

    /// The next bytes for the back end, unless there are none or it is still sending others.
    #[inline]
    pub fn next_to_send(&mut self) -> Option<Replies> {
        let mut wire = self.has_output().then(|| self.spare_output.take())??;
        match &mut self.tls {
            None => std::mem::swap(&mut self.output, &mut wire),
            Some(tls) => tls.encrypt(&mut self.output, &mut wire),
        }
        Some(wire)
    }

    /// Whether neither the back end nor the engine refers to it.
    pub fn is_detached(&self) -> bool {
        matches!(self.receiving, Receiving::Off | Receiving::Finished)
            && !self.is_sending()
            && !self.has_share_out
    }

    /// Whether it can go to another loop: nothing may be on its way to this one.
    pub fn can_move(&self) -> bool {
        !self.has_share_out
            && self.wait.is_none()
            && !self.is_postponed
            && !self.session.is_listening()
    }

    /// For input that was planned without giving a batch anything, such as empty lines.
    pub fn drop_planned_input(&mut self) {
        let bytes = std::mem::take(&mut self.input.bytes);
        self.restore_input(bytes);
    }

    /// Takes back the bytes that a batch had, and puts those that came meanwhile after them.
    #[inline]
    pub fn restore_input(&mut self, mut bytes: Vec<u8>) {
        let Input {
            bytes: later,
            start,
        } = &mut self.input;
        if *start >= bytes.len() / 2 {
            bytes.drain(..std::mem::take(start));
        }
        if !bytes.is_empty() || later.is_empty() && bytes.capacity() <= KEEP_BYTES {
            bytes.extend_from_slice(later);
            *later = bytes;
        }
    }

    #[inline]
    pub fn recycle_output(&mut self, mut sent: Replies) {
        sent.clear();
        self.spare_output = Some(if sent.capacity() > KEEP_BYTES {
            Replies::default()
        } else {
            sent
        });
    }

    /// Lets other threads see how it stands. `sending` is what the back end has yet to send.
    #[inline]
    pub fn publish_status(&mut self, sending: usize, stats: &Stats) {
        let status = &mut self.session.client.profile.lock().status;
        self.session.describe(status);
        (status.last_active, status.is_postponed) = (Some(self.last_active), self.is_postponed);
        status.input = self.input.bytes.len().saturating_sub(self.input.start);
        status.input_capacity = self.input.bytes.capacity();
        status.in_batch = if self.has_share_out {
            self.totals.in_batch
        } else {
            0
        };
        status.output = self.backlog() + sending;
        status.output_shared = self.output.size() - self.output.end();
        status.output_capacity = self.output.capacity()
            + self
                .spare_output
                .as_ref()
                .map_or(sending, Replies::capacity);
        (status.bytes_in, status.bytes_out) = (self.totals.bytes_in, self.totals.bytes_out);
        status.reads = self.totals.reads;
        let memory = if self.is_dropped { 0 } else { status.memory() };
        let before = std::mem::replace(&mut self.totals.memory, memory);
        stats.client_bytes.add(memory.wrapping_sub(before));
    }

    /// Brings its loop's gauges up to date, or takes it out of them if it is leaving.
    #[inline]
    pub fn recount(&mut self, gauges: &ClientGauges, stays: bool) {
        let roles = [
            true,
            self.session.caller.is_subscribed,
            self.session.is_watching(),
            self.wait
                .as_ref()
                .is_some_and(|wait| wait.deadline.is_some()),
        ];
        let roles = if stays { roles } else { [false; 4] };
        if roles != self.counted_in {
            let ClientGauges {
                connected,
                subscribed,
                watching,
                timed,
                ..
            } = gauges;
            let before = std::mem::replace(&mut self.counted_in, roles);
            for (at, gauge) in [connected, subscribed, watching, timed].iter().enumerate() {
                gauge.set(gauge.get() as usize + usize::from(roles[at]) - usize::from(before[at]));
            }
        }
    }

    /// Frees the buffers of a client that has gone quiet. Says whether it had any.
    pub fn shrink(&mut self) -> bool {
        let mut had_any = false;
        if self.input.bytes.is_empty() {
            had_any = std::mem::take(&mut self.input.bytes).capacity() > 0;
        }
        for buffer in self
            .spare_output
            .iter_mut()
            .chain([&mut self.output])
            .filter(|buffer| buffer.is_empty())
        {
            had_any |= std::mem::take(buffer).capacity() > 0;
        }
        had_any
    }

    #[inline]
    pub fn output_limit(&self, config: &Config) -> OutputLimit {
        let limits = &config.client_output_buffer_limit;
        if self.session.must_log_in() {
            BEFORE_LOGIN
        } else if self.session.caller.is_subscribed {
            limits.pubsub
        } else if self.session.caller.is_replica {
            config.replica_output_limit()
        } else {
            limits.normal
        }
    }

    /// Whether so many `unsent` bytes are too many, or have been for too long.
    pub fn exceeds(&mut self, limit: OutputLimit, unsent: usize, now: Instant) -> bool {
        limit.is_exceeded(unsent, &mut self.over_soft_limit_since, now)
    }
}
