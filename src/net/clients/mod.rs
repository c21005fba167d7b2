//! The connections of one loop, and what happens to each when bytes, replies or pushes arrive.
//!
//! An event only records itself in its connection and flags it. Once a turn, `settle` looks at each
//! flagged connection as a whole, and decides what to send, whether to read, and when it is gone.

mod limits;
mod waiting;

use std::collections::{BTreeSet, VecDeque};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::time::Instant;

use bytes::Bytes;
use slab::Slab;

use crate::commands::tracking::Invalidation;
use crate::commands::{Address, Chore, Conditions, Host, Notice, Notices, Stats};
use crate::config::Config;
use crate::engine::{Inbox, Mail, Recipients};
use crate::net::backend::{Backend, End};
use crate::net::connection::{Connection, Receiving, Wait};
use crate::resp::{Protocol, Replies};

/// The slot of a connection that is on its way to a loop.
const IN_TRANSIT: u32 = u32::MAX;

pub struct Clients {
    host: &'static Host,
    inboxes: &'static [Inbox],
    thread: usize,
    stats: &'static Stats,
    pub config: Arc<Config>,
    /// When this turn began.
    pub now: Instant,
    pub connections: Slab<Connection>,
    /// Those with requests to plan, in the order in which they came to have them.
    pub queue: VecDeque<usize>,
    flagged: Vec<usize>,
    /// The deadlines of blocked clients, with their slots.
    timeouts: BTreeSet<(Instant, usize)>,
    /// Those that wait for a pause to end, and what was paused when they began to.
    postponed: Vec<usize>,
    paused: Conditions,
    /// Chores that must get their ticket before any reply leaves.
    pub follow_ups: Vec<Chore>,
}

impl Clients {
    pub fn new(host: &'static Host, inboxes: &'static [Inbox], thread: usize) -> Self {
        Self {
            host,
            inboxes,
            thread,
            stats: &host.stats[thread],
            config: host.config.load_full(),
            now: Instant::now(),
            connections: Slab::new(),
            queue: VecDeque::new(),
            flagged: Vec::new(),
            timeouts: BTreeSet::new(),
            postponed: Vec::new(),
            paused: Conditions::empty(),
            follow_ups: Vec::new(),
        }
    }

    #[inline]
    pub fn begin_turn(&mut self) {
        self.now = Instant::now();
        let config = self.host.config.load();
        if !Arc::ptr_eq(&config, &self.config) {
            self.config = config.clone();
        }
    }

    /// Takes in a connection that is new, or that comes from another loop.
    pub fn adopt(&mut self, mut connection: Connection) {
        (
            connection.destination,
            connection.is_queued,
            connection.is_flagged,
        ) = (None, false, false);
        connection
            .session
            .client
            .move_to(self.thread, self.connections.vacant_key());
        // With the fence in `Host::disconnect`: either that has this address, or this sees the order.
        fence(SeqCst);
        let is_killed = connection.session.client.is_killed.load(Relaxed);
        let slot = self.connections.insert(connection);
        if is_killed {
            self.drop_connection(slot)
        } else {
            self.flag(slot)
        }
    }

    #[inline]
    pub fn flag(&mut self, slot: usize) {
        let connection = &mut self.connections[slot];
        if !std::mem::replace(&mut connection.is_flagged, true) {
            self.flagged.push(slot);
        }
        if connection.can_plan() && !std::mem::replace(&mut connection.is_queued, true) {
            self.queue.push_back(slot);
        }
    }

    #[inline]
    pub fn received(&mut self, slot: usize, bytes: &[u8]) {
        let connection = &mut self.connections[slot];
        if !connection.ignores_input() {
            connection.take_in(bytes);
            self.note_received(slot, bytes.len());
        }
    }

    /// If the connection can be planned, it is read only then, so that its bytes are still in the cache.
    pub fn readable(&mut self, slot: usize) {
        let connection = &mut self.connections[slot];
        (connection.has_unread, connection.has_requests) = (true, true);
        if !connection.can_plan() {
            self.fetch_unread(slot);
        }
        self.flag(slot);
    }

    #[inline]
    pub fn fetch_unread(&mut self, slot: usize) {
        if !std::mem::take(&mut self.connections[slot].has_unread) {
            return;
        }
        match self.connections[slot].read_directly() {
            0 => self.flag(slot),
            len => self.note_received(slot, len),
        }
    }

    #[inline]
    fn note_received(&mut self, slot: usize, len: usize) {
        let connection = &mut self.connections[slot];
        self.stats.input_bytes.add(len);
        connection.totals.bytes_in += len;
        connection.totals.reads += 1;
        self.stats.reads.add(1);
        (connection.has_requests, connection.last_active) = (true, self.now);
        self.flag(slot);
    }

    pub fn receive_ended(&mut self, slot: usize, end: End) {
        let connection = &mut self.connections[slot];
        connection.receiving = if end == End::Stopped {
            Receiving::Off
        } else {
            Receiving::Finished
        };
        // What a client sent before it vanished still runs, but it waits for nothing more.
        if end != End::Stopped && connection.wait.is_some() {
            self.cancel_wait(slot);
            self.connections[slot].session.caller.is_closing = true;
        }
        self.flag(slot);
    }

    #[inline]
    pub fn sent(&mut self, slot: usize, replies: Replies, succeeded: bool) {
        let connection = &mut self.connections[slot];
        let size = if succeeded { replies.size() } else { 0 };
        self.stats.output_bytes.add(size);
        self.stats.writes.add(1);
        connection.totals.bytes_out += size;
        connection.last_active = self.now;
        connection.recycle_output(replies);
        if succeeded {
            self.flag(slot)
        } else {
            self.drop_connection(slot)
        }
    }

    pub fn stream(&mut self, to: Address, bytes: Bytes) {
        if let Some(slot) = self.find(to) {
            self.stats.replication_output_bytes.add(bytes.len());
            self.connections[slot].output.extend_stream(bytes);
            self.flag(slot);
        }
    }

    pub fn dismiss(&mut self, address: Address) {
        if let Some(slot) = self.find(address) {
            self.connections[slot].session.caller.is_closing = true;
            self.flag(slot);
        }
    }

    pub fn disconnect(&mut self, address: Address) {
        self.find(address)
            .inspect(|&slot| self.drop_connection(slot));
    }

    /// A client that others redirect to does not know it, and so may move. Its news follows it.
    fn invalidate(&mut self, mut news: Invalidation, text: &Replies, keys: std::ops::Range<usize>) {
        if let Some(slot) = self.find(news.to) {
            let connection = &mut self.connections[slot];
            news.write(
                connection.session.caller,
                text,
                keys,
                &mut connection.output,
            );
            return self.flag(slot);
        }
        let now = self.host.clients.get(&news.to.id).map(|it| it.address());
        if let Some(to) = now.filter(|&now| now != news.to || now.slot == IN_TRANSIT) {
            let mut notices = Notices::default();
            notices.text.extend_from(text, keys);
            news.to = to;
            let text = 0..notices.text.end();
            notices.items.push((0, Notice::Invalidation { news, text }));
            self.inboxes[to.thread as usize].post(Mail::Notices(Arc::new(notices)));
        }
    }

    /// Acts on all that has happened to the flagged connections.
    pub fn settle(&mut self, backend: &mut dyn Backend) {
        let mut flagged = std::mem::take(&mut self.flagged);
        if !flagged.is_empty() {
            flagged
                .drain(..)
                .for_each(|slot| self.settle_one(slot, backend));
            self.host.review_client_memory(&self.config, self.thread);
        }
        self.flagged = flagged;
    }

    #[inline]
    fn settle_one(&mut self, slot: usize, backend: &mut dyn Backend) {
        if self.connections[slot].is_done() || self.is_over_limit(slot, backend) {
            self.drop_connection(slot);
        }
        let connection = &mut self.connections[slot];
        connection.is_flagged = false;
        connection.recount(&self.stats.clients, true);
        connection.publish_status(
            if connection.is_sending() {
                backend.unsent(slot)
            } else {
                0
            },
            self.stats,
        );
        if connection.is_dropped {
            connection.output = Replies::default();
        } else if let Some(bytes) = connection.next_to_send() {
            backend.send(slot, connection.socket.as_fd(), bytes);
        }
        match (connection.receiving, connection.wanted_intake()) {
            (Receiving::Off, Some(intake)) => {
                backend.receive(slot, connection.socket.as_fd(), intake);
                connection.receiving = Receiving::On(intake);
            }
            (Receiving::On(intake), wanted) if wanted != Some(intake) => {
                backend.stop_receiving(slot, connection.socket.as_fd());
                connection.receiving = Receiving::Stopping;
            }
            _ => {}
        }
        if (connection.is_dropped || connection.destination.is_some()) && connection.is_detached() {
            self.let_go(slot);
        }
    }

    fn drop_connection(&mut self, slot: usize) {
        let connection = &mut self.connections[slot];
        if !std::mem::replace(&mut connection.is_dropped, true) {
            if connection.is_sending() {
                // This ends a send that the client would leave waiting. It fails if the client is gone.
                _ = connection.socket.shutdown(Shutdown::Both);
            }
            if connection.is_postponed {
                self.postponed.retain(|&postponed| postponed != slot);
                self.resume(slot);
            }
            self.cancel_wait(slot);
        }
        self.flag(slot);
    }

    /// Closes a connection that nothing refers to, or passes it to another loop.
    fn let_go(&mut self, slot: usize) {
        let mut connection = self.connections.remove(slot);
        connection.recount(&self.stats.clients, false);
        if connection.is_queued {
            self.queue.retain(|&queued| queued != slot);
        }
        match connection.destination.filter(|_| !connection.is_dropped) {
            Some(thread) => {
                connection
                    .session
                    .client
                    .move_to(thread, IN_TRANSIT as usize);
                self.inboxes[thread].post(Mail::Parcel(Box::new(connection)));
            }
            None => connection.session.close(self.host),
        }
    }

    #[inline]
    fn find(&self, address: Address) -> Option<usize> {
        let slot = address.slot as usize;
        self.connections
            .get(slot)
            .filter(|connection| connection.session.client.id == address.id)
            .map(|_| slot)
    }
}

impl Recipients for Clients {
    #[inline]
    fn output(&mut self, slot: usize) -> &mut Replies {
        &mut self.connections[slot].output
    }

    fn notice(&mut self, from: Option<usize>, notice: &Notice, text: &Replies) {
        match (notice, from) {
            (Notice::Message { to, text: range } | Notice::Line { to, text: range }, _) => {
                for address in to.addresses() {
                    let Some(slot) = self.find(address) else {
                        continue;
                    };
                    let connection = &mut self.connections[slot];
                    let is_resp3 = connection.session.caller.protocol == Protocol::Resp3;
                    if matches!(notice, Notice::Message { .. }) {
                        connection.output.extend(if is_resp3 { b">" } else { b"*" });
                    }
                    connection.output.extend_from(text, range.clone());
                    self.flag(slot);
                }
            }
            (Notice::Invalidation { news, text: keys }, _)
                if news.to.thread as usize == self.thread =>
            {
                self.invalidate(*news, text, keys.clone())
            }
            (Notice::Answer { to, text: range }, _) => self.answer(*to, text, range.clone()),
            (Notice::Blocked { waiter, timeout }, Some(slot)) => {
                let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
                self.timeouts
                    .extend(deadline.map(|deadline| (deadline, slot)));
                self.connections[slot].wait = Some(Wait {
                    waiter: waiter.clone(),
                    deadline,
                });
            }
            (Notice::Became(caller), Some(slot)) => self.connections[slot].session.caller = *caller,
            _ => {}
        }
    }

    fn follow_up(&mut self, chore: Chore) {
        self.follow_ups.push(chore);
    }

    #[inline]
    fn finish(&mut self, slot: usize, input: Vec<u8>) {
        let connection = &mut self.connections[slot];
        connection.has_share_out = false;
        connection.restore_input(input);
        if connection.wait.is_some() {
            let address = connection.session.client.address();
            if let Some(reply) = connection.early_answer.take() {
                self.answer(address, &reply, 0..reply.end());
            } else if connection.is_dropped || connection.receiving == Receiving::Finished {
                connection.session.caller.is_closing = true;
                self.cancel_wait(slot);
            }
        }
        self.flag(slot);
    }
}
