//! A loop's dealings with the engine: it fills batches with its clients' requests, and delivers those
//! that come home.

use super::State;
use crate::commands::Conditions;
use crate::engine::{Batch, Mail, Recipients};
use crate::net::connection::Connection;
use crate::net::gathering;
use crate::session::{Pause, Planner};
use crate::shard::ShardSet;
use crate::util::time;

/// A batch is closed after a script if no more clients than this are waiting. So few gain little from
/// sharing it, and left out of it they can be told `BUSY` should it never end.
const FEW_CLIENTS: usize = 3;

impl State {
    /// Says whether this thread was called.
    pub(super) fn read_mail(&mut self) -> bool {
        let engine = self.network.engine;
        let is_called = engine.inboxes[self.thread].collect(&mut self.mail);
        for mail in self.mail.drain(..) {
            match mail {
                Mail::Retired(mut batch) => {
                    if batch.has_shares() {
                        let (clients, answered) = (&self.clients, batch.share_count());
                        self.gathering.note_retired(
                            &clients.config,
                            answered,
                            clients.queue.len(),
                            clients.now,
                        );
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
    pub(super) fn submit_batch(&mut self, may_plan: bool) -> Option<ShardSet> {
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
                    .note_submitted(!self.clients.queue.is_empty(), self.clients.now);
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
}
