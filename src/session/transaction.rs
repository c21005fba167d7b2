//! `MULTI`, `EXEC` and `WATCH`.
//!
//! Queued commands wait in the session. `EXEC` becomes one step that holds the shards of all their
//! keys, and of the watched keys too, so that every earlier change to those has been seen.

use std::sync::Arc;

use super::{Planner, Session};
use crate::commands::prelude::*;
use crate::commands::{Command, Conditions, Flag, Flags};
use crate::engine::{Request, Transaction};
use crate::shard::{Interest, ShardSet, Watch};

// The session does their work. The handlers reply for it.
commands! {
    "multi",
        1, [NoScript, Loading, Stale, Fast, AllowBusy, Unqueued], [], [Transaction], ok, "Start queueing commands.";
    "exec",
        1, [NoScript, Loading, Stale, SkipSlowlog, Unqueued], [], [Transaction], ok, "Run the queued commands as one.";
    "discard",
        1, [NoScript, Loading, Stale, Fast, AllowBusy, Unqueued], [], [Transaction], ok, "Drop the queued commands.";
    "watch key [key ...]",
        -2, [NoScript, Loading, Stale, Fast, AllowBusy, Unqueued], [keys(1, -1, 1, &[Ro])], [Transaction], ok,
        "Make the next EXEC fail if these keys change.";
    "unwatch",
        1, [NoScript, Loading, Stale, Fast, AllowBusy, Unqueued], [], [Transaction], ok, "Forget the watched keys.";
}

fn ok(_: &mut Db, _: Args, out: Reply) -> Result {
    out.ok()
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Closed,
    Open,
    /// A command was refused, so `EXEC` will be.
    Spoilt,
}

#[derive(Default)]
pub struct Multi {
    state: State,
    queue: Transaction,
    watch: Option<Arc<Watch>>,
    watched_shards: ShardSet,
}

impl Multi {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.state != State::Closed
    }

    #[inline]
    pub fn is_watching(&self) -> bool {
        self.watch.is_some()
    }

    pub fn queue(&self) -> &Transaction {
        &self.queue
    }

    pub fn queued_bytes(&self) -> usize {
        self.queue.size()
    }

    #[inline]
    pub fn describe(&self, status: &mut crate::commands::Status) {
        status.queued = self.is_open().then(|| self.queue.commands().len());
        status.queued_bytes = self.queue.size();
        status.watched_keys = self.watch.as_ref().map_or(0, |watch| watch.count_keys());
        status.is_watch_broken = self.watch.as_ref().is_some_and(|watch| !watch.is_live());
    }

    /// Returns the flags by which the server's state judges the command: for `EXEC`, the queue's.
    #[inline]
    pub fn admit(&self, command: &Command) -> Result<Flags> {
        if !self.is_open() {
            return Ok(command.flags);
        }
        if command.flags.has(Flag::NoMulti) {
            return Err(Error::new("ERR Command not allowed inside a transaction"));
        }
        const DEMANDS: Flags = Flags::of(&[
            Flag::Write,
            Flag::Readonly,
            Flag::DenyOom,
            Flag::MayReplicate,
        ]);
        let demands = if command.name == "exec" {
            self.queue.flags.intersection(DEMANDS)
        } else {
            Flags::default()
        };
        Ok(command.flags.union(demands))
    }

    /// Returns the error to reply with.
    pub fn note_rejection(&mut self, command: Option<&Command>, error: &Error) -> Error {
        if command.is_some_and(|command| command.name == "exec") {
            self.discard();
            if error.text().starts_with(b"MOVED ") {
                return error.clone();
            }
            let cause = error.text().strip_prefix(b"ERR ").unwrap_or(error.text());
            return Error::joined(&[b"EXECABORT Transaction discarded because of: ", cause]);
        }
        if self.is_open() {
            self.state = State::Spoilt;
        }
        error.clone()
    }

    fn discard(&mut self) {
        self.state = State::Closed;
        self.queue.clear();
        self.unwatch();
    }

    fn unwatch(&mut self) {
        self.watch.take().inspect(|watch| watch.end());
        self.watched_shards = ShardSet::NONE;
    }
}

impl Drop for Multi {
    fn drop(&mut self) {
        self.unwatch();
    }
}

impl Session {
    /// Plans a command that is inside a transaction, or about one. Says whether the share goes on.
    #[inline(never)]
    pub(super) fn plan_around_transaction(
        &mut self,
        request: Request,
        bytes: &[u8],
        shards: ShardSet,
        planner: &mut Planner,
    ) -> bool {
        let (multi, command) = (&mut self.multi, request.command);
        let name = if command.flags.has(Flag::Unqueued) {
            command.name
        } else {
            ""
        };
        let mut refusal = None;
        match (name, multi.state) {
            ("" | "unwatch", State::Open | State::Spoilt) => {
                if multi.state == State::Open {
                    multi.queue.push(
                        command,
                        bytes,
                        &planner.batch.spans[request.spans.start as usize..],
                        shards,
                    );
                }
                planner.batch.literals.extend(b"+QUEUED\r\n");
                return true;
            }
            ("multi", State::Closed) => multi.state = State::Open,
            ("multi", _) => refusal = Some("ERR MULTI calls can not be nested"),
            ("exec", State::Closed) => refusal = Some("ERR EXEC without MULTI"),
            ("exec", State::Spoilt) => {
                multi.discard();
                refusal = Some("EXECABORT Transaction discarded because of previous errors.");
            }
            ("exec", State::Open) => {
                let goes_on = !multi.queue.flags.has(Flag::Barrier);
                multi.queue.shards |= std::mem::take(&mut multi.watched_shards);
                planner
                    .batch
                    .push_exec(request, self.caller, &mut multi.queue, multi.watch.take());
                multi.state = State::Closed;
                return goes_on;
            }
            ("discard", State::Closed) => refusal = Some("ERR DISCARD without MULTI"),
            ("discard" | "reset", _) => multi.discard(),
            // A busy script has the keys, and may be changing them.
            ("watch", State::Closed) if planner.conditions.intersects(Conditions::BUSY) => {
                multi.watch.get_or_insert_default().end();
            }
            ("watch", State::Closed) => {
                multi.watched_shards |= shards;
                planner.batch.push_watch(
                    &request,
                    self.caller,
                    multi.watch.get_or_insert_default(),
                );
                return true;
            }
            ("watch", _) => refusal = Some("ERR WATCH inside MULTI is not allowed"),
            ("unwatch", _) => multi.unwatch(),
            _ => {}
        }
        let Some(refusal) = refusal else {
            return self.plan_call(request, bytes, shards, planner);
        };
        if planner.is_monitored() {
            planner.batch.push_refusal(request, self.caller, refusal);
            return true;
        }
        self.run_now(&request, bytes, planner, |db, call, replies| {
            db.call_with(call, replies, |_, _| Err(Error::new(refusal)));
        });
        true
    }
}
