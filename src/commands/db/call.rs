//! Runs steps and commands, with what surrounds each: the journal, errors, and statistics.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{BRIEF_BYTES, Blocked, Call, Db, Frame};
use crate::commands::{Caller, Client, Command, Error, Flag, Notice, Reply, Result};
use crate::resp::{Replies, Writer};
use crate::util::time::Millis;

impl<'a> Db<'a> {
    /// Runs the step at `index` of its batch for a client, or for nobody, and then serves the
    /// waiters of the keys that it changed.
    #[inline(always)]
    pub fn step(
        &mut self,
        index: u32,
        client: Option<&'a Arc<Client>>,
        caller: Caller,
        work: impl FnOnce(&mut Self),
    ) {
        (self.step, self.caller) = (index, caller);
        self.horizon = match caller.is_replaying {
            true => Millis::MIN,
            false => self.now,
        };
        self.client = client.unwrap_or(&self.host.nobody);
        work(self);
        if self.caller != caller {
            self.post(Notice::Became(self.caller));
        }
        if !self.ready.is_empty() {
            self.serve_waiters();
        }
        if !self.stale.is_empty() {
            self.send_invalidations();
        }
    }

    /// Runs a command, and appends its reply or error to `replies`. Says whether it succeeded.
    /// A command may call others, as a script does; their changes reach the journal, not its words.
    #[inline(always)]
    pub fn call(&mut self, call: Call, replies: &mut Replies) -> bool {
        let handler = call.command.handler;
        self.call_with(call, replies, |db, replies| {
            let out = Reply::new(replies, db.caller.protocol);
            handler(db, call.operands, out).map(drop)
        })
    }

    /// Like [`Self::call`], with `run` in place of the command's handler.
    #[inline(always)]
    pub fn call_with(
        &mut self,
        call: Call,
        replies: &mut Replies,
        run: impl FnOnce(&mut Self, &mut Replies) -> Result<()>,
    ) -> bool {
        if self.observed_from == 0 && call.command.flags.has(Flag::SkipMonitor) {
            self.observe_start(&{ call });
        }
        let inner = Frame {
            command: Some(call.command),
            depth: self.frame.depth + 1,
            is_scripted: self.caller.is_replaying
                && (self.frame.is_scripted || call.command.flags.has(Flag::NoMandatoryKeys)),
            ..Frame::default()
        };
        let outer = std::mem::replace(&mut self.frame, inner);
        let is_brief = self.shares_readings
            && self.observed_from > self.stopwatch.longest_run()
            && call.is_brief();
        if !is_brief {
            self.finish_timing();
        }
        let (start, began) = (replies.end(), self.stopwatch.last_reading());
        let result = run(self, replies);
        if self.frame.has_changed && !self.frame.has_own_records {
            self.journal_call(call);
        }
        if !self.caller.tracking.is_empty() {
            self.track_call(&{ call });
        }
        if let Err(error) = &result {
            self.fail(call.command, &error.quoting(call.argv), replies, start);
        }
        self.frame = outer;

        let stats = &self.stats.commands[call.command.id];
        let was_brief = is_brief && replies.size_from(start) <= BRIEF_BYTES;
        if !(was_brief && (!call.is_counted || self.stopwatch.defer(stats))) {
            self.time_call(&{ call }, began, is_brief, replies, start);
        }
        result.is_ok()
    }

    #[inline(never)]
    pub(super) fn time_call(
        &mut self,
        call: &Call,
        began: u64,
        is_brief: bool,
        replies: &Replies,
        start: usize,
    ) {
        let reading = self.host.clock.raw();
        let shared = self.stopwatch.settle(reading, is_brief.into());
        // Those before a brief command are its neighbours. Those before any other are its own calls.
        let ticks = reading.saturating_sub(began + if is_brief { shared } else { 0 });
        let stats = &self.stats.commands[call.command.id];
        match self.new_waiter.take() {
            Some(waiter) => Blocked::of(&waiter).ticks.store(ticks, Relaxed),
            None if call.is_counted => self.stopwatch.note(stats, ticks),
            None => stats.ticks.add(ticks as usize),
        }
        if ticks >= self.observed_from {
            self.observe(call, ticks, replies, start);
        }
    }

    /// Counts the commands that have not been timed yet. Call it last, if readings were shared.
    #[inline(always)]
    pub fn finish_timing(&mut self) {
        if self.stopwatch.has_untimed() {
            self.stopwatch.settle(self.host.clock.raw(), 0);
        }
    }

    /// Puts an error in place of whatever a command has written from `start` on, and counts it.
    #[cold]
    pub fn fail(&self, command: &Command, error: &Error, replies: &mut Replies, start: usize) {
        replies.truncate(start);
        Writer::new(replies, self.caller.protocol).error(error.text());
        self.stats.commands[command.id].failed.add(1);
        // Redis before 7.0 recorded whole scripts, whose errors are theirs to handle.
        if self.caller.is_replaying && !self.frame.is_scripted {
            self.client.fail_replay(command.name, error);
        }
        if !self.frame.is_error_counted {
            self.stats.count_error(error.text());
        }
    }

    /// Says that the error that the running command returns is that of one that it called.
    pub fn error_is_counted(&mut self) {
        self.frame.is_error_counted = true;
    }
}
