//! Connections that wait: for the answer to a blocked command, or for a pause to end.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Clients;
use crate::commands::{Address, Blocked, Conditions};
use crate::net::connection::Wait;
use crate::resp::Replies;

/// How often a loop with postponed clients looks at whether the pause is over.
const PAUSE_REVIEW: Duration = Duration::from_millis(2);

impl Clients {
    /// Ends a blocked client's wait with `reply`.
    pub fn answer(&mut self, to: Address, reply: &Replies, range: std::ops::Range<usize>) {
        let Some(slot) = self.find(to) else { return };
        if self.take_wait(slot).is_none() {
            let early = self.connections[slot]
                .early_answer
                .insert(Replies::default());
            return early.extend_from(reply, range);
        }
        let connection = &mut self.connections[slot];
        if !connection.session.caller.is_muted() {
            connection.output.extend_from(reply, range);
        }
        connection.last_active = self.now;
        self.flag(slot);
    }

    pub fn next_timeout(&self) -> Option<Instant> {
        self.timeouts.first().map(|(deadline, _)| *deadline)
    }

    #[inline]
    pub fn time_out_waiters(&mut self) {
        while self
            .next_timeout()
            .is_some_and(|deadline| deadline <= self.now)
            && let Some((_, slot)) = self.timeouts.pop_first()
        {
            let connection = &mut self.connections[slot];
            let waiter = connection.wait.as_ref().map(|wait| &*wait.waiter);
            // If the claim fails, an answer is on its way.
            if let Some(blocked) = waiter.and_then(|waiter| Blocked::claim(waiter, self.host)) {
                blocked.count(self.stats, &self.host.config.load());
                if !connection.session.caller.is_muted() {
                    blocked.time_out(&mut connection.output);
                }
                connection.last_active = self.now;
                self.take_wait(slot);
                self.flag(slot);
            }
        }
    }

    pub(super) fn cancel_wait(&mut self, slot: usize) {
        if let Some(wait) = self.take_wait(slot) {
            Blocked::claim(&wait.waiter, self.host);
        }
    }

    pub(super) fn take_wait(&mut self, slot: usize) -> Option<Wait> {
        let connection = &mut self.connections[slot];
        let wait = connection.wait.take()?;
        connection.session.client.profile.lock().waiter = None;
        if let Some(deadline) = wait.deadline {
            self.timeouts.remove(&(deadline, slot));
        }
        Some(wait)
    }

    pub fn postpone(&mut self, slot: usize) {
        self.connections[slot].is_postponed = true;
        self.host.blocked_clients.fetch_add(1, Relaxed);
        self.postponed.push(slot);
        self.paused |= self.host.conditions() & Conditions::PAUSED;
    }

    pub fn next_review(&self) -> Option<Instant> {
        (!self.postponed.is_empty()).then(|| self.now + PAUSE_REVIEW)
    }

    /// Has the postponed clients try again, once the pause has eased.
    #[inline]
    pub fn review_postponed(&mut self) {
        if !self.postponed.is_empty()
            && (self.paused.is_empty() || !self.host.current_conditions().contains(self.paused))
        {
            self.paused = Conditions::empty();
            std::mem::take(&mut self.postponed)
                .into_iter()
                .for_each(|slot| self.resume(slot));
        }
    }

    pub(super) fn resume(&mut self, slot: usize) {
        self.connections[slot].is_postponed = false;
        self.host.blocked_clients.fetch_sub(1, Relaxed);
        self.flag(slot);
    }
}
