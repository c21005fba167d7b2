//! Plans a client's requests into a batch.
//!
//! What needs no shard, such as `SELECT` or queueing inside `MULTI`, is settled on the spot. A command
//! whose outcome changes how the next one is planned ends the client's share of the batch.

use std::ops::Range;

use super::Session;
use crate::commands::tracking::Mode;
use crate::commands::{Args, Call, Conditions, Db, Effects, Flag, Host, Replying, Stats, acl};
use crate::config::Config;
use crate::engine::{Batch, Request, route};
use crate::resp::{Input, Limits, Replies};
use crate::shard::{ShardSet, is_clustered};
use crate::util::time::Millis;

/// A client's share of one batch: enough for any sensible pipeline, and no more, so that others get
/// their turn.
const SHARE_REQUESTS: usize = 512;
/// The share under an output limit, which is applied only once all of a share's replies exist.
const LIMITED_SHARE_REQUESTS: usize = 16;

/// What planning needs besides the session. It holds for one batch.
pub struct Planner<'a> {
    pub host: &'a Host,
    pub thread: usize,
    pub config: &'a Config,
    pub conditions: Conditions,
    pub now: Millis,
    pub batch: &'a mut Batch,
    /// For commands that run on the spot. They have no place in the order, so it stays empty.
    pub effects: &'a mut Effects,
}

impl Planner<'_> {
    /// Whether even a command that needs no shard must join the order, so as to be seen.
    #[inline]
    pub(super) fn is_monitored(&self) -> bool {
        self.conditions & (Conditions::MONITORED | Conditions::BUSY) == Conditions::MONITORED
    }

    pub(super) fn stats(&self) -> &Stats {
        &self.host.stats[self.thread]
    }
}

/// Why a share ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    /// The next request has not arrived in full.
    Starved,
    /// There may be more to plan once this share is done.
    Yielded,
    /// The next request must wait for a pause to end.
    Postponed,
}

impl Session {
    /// Plans the requests in `input`, which will be the batch's buffer at index `buffer`.
    pub fn plan(&mut self, input: &mut Input, buffer: u32, planner: &mut Planner) -> Pause {
        if let Some(name) = self.certified_name.take() {
            self.step_now(planner, |db, _| acl::log_in_certified(db, name.as_bytes()));
        }
        let limits = Limits {
            max_bulk: planner.config.proto_max_bulk_len,
            authenticated: !self
                .guard
                .update(&planner.host.acl, self.caller)
                .must_log_in(),
        };
        let output_limit = planner.config.client_output_buffer_limit.normal.hard;
        let (limits, most_requests) = match self.caller.is_replaying {
            true => (Limits::NONE, usize::MAX),
            false if output_limit > 0 => (limits, LIMITED_SHARE_REQUESTS),
            false => (limits, SHARE_REQUESTS),
        };
        self.shares += 1;
        if self.caller.is_subscribed && is_clustered() {
            self.recount_subscriptions();
        }
        for _ in 0..most_requests {
            if planner
                .conditions
                .intersects(Conditions::PAUSED | Conditions::MAKING_ROOM)
                && self.must_wait(input, limits, planner)
            {
                return Pause::Postponed;
            }
            let spans = &mut planner.batch.spans;
            let first = spans.len();
            match self
                .parser
                .parse(&mut input.bytes, input.start, limits, spans)
            {
                // Left unplanned, it ends its connection as it would have had it come more slowly.
                Ok(Some(end))
                    if end - input.start > planner.config.client_query_buffer_limit
                        && !self.caller.is_replaying =>
                {
                    spans.truncate(first);
                    return Pause::Starved;
                }
                Ok(Some(end)) => {
                    let queued = if self.multi.is_open() {
                        self.open_bytes
                    } else {
                        0
                    };
                    self.open_bytes = queued + end - std::mem::replace(&mut input.start, end);
                }
                Ok(None) => return Pause::Starved,
                Err(error) => {
                    log::debug!("{error}, from client {}", self.client.id);
                    self.reply_error(&format!("ERR {error}").into(), planner);
                    self.caller.is_closing = true;
                    break;
                }
            }
            if spans.len() == first {
                continue;
            }
            self.commands += 1;
            if self.caller.tracking.contains(Mode::EXCEPTION) {
                self.review_exception();
            }
            let goes_on = if self.caller.replying == Replying::On {
                self.plan_request(&input.bytes, buffer, first, planner)
            } else {
                self.plan_muted(&input.bytes, buffer, first, planner)
            };
            if !goes_on || self.caller.is_closing {
                break;
            }
        }
        Pause::Yielded
    }

    /// `CLIENT CACHING` lasts for one command or transaction, not counting those of `CLIENT` itself.
    fn review_exception(&mut self) {
        let was_client = (self.last_command).is_some_and(|last| last.name.starts_with("client|"));
        if !was_client && !self.multi.is_open() {
            self.caller.tracking.remove(Mode::EXCEPTION);
        }
    }

    /// Plans a request after `CLIENT REPLY OFF` or `SKIP`.
    #[cold]
    fn plan_muted(
        &mut self,
        bytes: &[u8],
        buffer: u32,
        first: usize,
        planner: &mut Planner,
    ) -> bool {
        let literals_end = planner.batch.literals.end();
        self.caller.replying = match self.caller.replying {
            Replying::SkipNext => Replying::Skipping,
            Replying::Skipping => Replying::On,
            other => other,
        };
        let goes_on = self.plan_request(bytes, buffer, first, planner);
        if self.caller.is_muted() {
            planner.batch.drop_literals(literals_end);
        }
        goes_on
    }

    /// Plans the request whose words are the spans from `first` on. Says whether the share goes on.
    #[inline(always)]
    fn plan_request(
        &mut self,
        bytes: &[u8],
        buffer: u32,
        first: usize,
        planner: &mut Planner,
    ) -> bool {
        let argv = Args::new(bytes, &planner.batch.spans[first..]);
        let command = match planner.host.commands.find_again(
            argv,
            self.caller.is_replaying,
            &mut self.last_found,
        ) {
            Ok(command) => command,
            Err(_) if is_http(argv) => {
                log::warn!(
                    "Client {} sent an HTTP request, which may be an attack through a browser",
                    self.client.id
                );
                self.caller.is_closing = true;
                return false;
            }
            Err(error) => {
                self.last_command = None;
                return self.reject(None, &error, planner);
            }
        };
        self.last_command = Some(command);
        self.pass_on_asking();
        if let Err(error) = self.admit(command, argv, planner) {
            if error.text().starts_with(b"NOPERM") {
                self.log_refusal(command, bytes, first, planner);
            }
            return self.reject(Some(command), &error, planner);
        }
        let spans = first as u32..planner.batch.spans.len() as u32;
        let request = Request {
            command,
            buffer,
            spans,
        };
        let shards = route(
            command,
            bytes,
            &mut planner.batch.spans[first..],
            planner.host.shards,
        );
        // Whatever is not one step on one shard is judged before it is queued or split.
        let is_around_transaction = command.flags.has(Flag::Unqueued) || self.multi.is_open();
        if (is_around_transaction || shards.has_several()) && is_clustered() {
            let argv = Args::new(bytes, &planner.batch.spans[first..]);
            if let Err(error) = self.check_slot(command, argv, planner) {
                return self.reject(Some(command), &error, planner);
            }
        }
        if is_around_transaction {
            return self.plan_around_transaction(request.clone(), bytes, shards, planner);
        }
        self.plan_call(request, bytes, shards, planner)
    }

    #[inline(always)]
    pub(super) fn plan_call(
        &mut self,
        request: Request,
        bytes: &[u8],
        shards: ShardSet,
        planner: &mut Planner,
    ) -> bool {
        let command = request.command;
        if shards.is_empty() || planner.conditions.intersects(Conditions::BUSY) {
            if planner.is_monitored() {
                planner
                    .batch
                    .push_call(request, self.caller, ShardSet::one(0));
                return false;
            }
            self.run_now(&request.clone(), bytes, planner, |db, call, replies| {
                _ = db.call(call, replies)
            });
            // Whoever has just logged in is judged afresh.
            return self.guard.is_for(self.caller);
        }
        let is_barrier = command.flags.has(Flag::Barrier)
            && (!command.flags.has(Flag::BlocksOnRequest)
                || asks_to_block(request.spans.clone(), bytes, planner));
        planner.batch.push_call(request, self.caller, shards);
        // A deletion may make room for the next command.
        let is_full = planner.conditions.contains(Conditions::OUT_OF_MEMORY);
        !(is_barrier || is_full && command.flags.has(Flag::Write))
    }

    /// Runs a request here and now, holding no shard.
    #[inline(never)]
    pub(super) fn run_now(
        &mut self,
        request: &Request,
        bytes: &[u8],
        planner: &mut Planner,
        run: impl FnOnce(&mut Db, Call, &mut Replies),
    ) {
        self.step_now(planner, |db, batch| {
            let argv = Args::new(bytes, &batch.spans[request.spans.start as usize..]);
            run(db, Call::new(request.command, argv), &mut batch.literals)
        });
    }

    #[inline(always)]
    fn step_now(&mut self, planner: &mut Planner, work: impl FnOnce(&mut Db, &mut Batch)) {
        let Planner {
            host,
            thread,
            config,
            now,
            batch,
            effects,
            ..
        } = planner;
        let mut db = Db::new(host, *thread, *now, (ShardSet::NONE, []), effects, config);
        db.step(0, Some(&self.client), self.caller, |db| work(db, batch));
        self.caller = db.caller;
        drop(db);
        effects.clear();
    }
}

/// A web page can make a browser send commands here in the body of a request.
fn is_http(mut argv: Args) -> bool {
    argv.accept("POST") || argv.accept("Host:")
}

#[inline(never)]
fn asks_to_block(spans: Range<u32>, bytes: &[u8], planner: &Planner) -> bool {
    let spans = &planner.batch.spans[spans.start as usize..spans.end as usize];
    Args::new(bytes, spans).any(|word| word.eq_ignore_ascii_case(b"BLOCK"))
}
