//! Whether a request runs, waits for a pause to end, or is refused. That is decided once, before any
//! part of it runs.

use super::{Planner, Session};
use crate::commands::acl::Context;
use crate::commands::{Args, Command, Error, Flag, Flags, Result};
use crate::engine::Request;
use crate::resp::{Input, Limits, Parser, Protocol, Writer};
use crate::script::Scripts;
use crate::shard::is_clustered;

const DEBUG_FORBIDDEN: Error = Error::new(
    "ERR DEBUG command not allowed. Set enable-debug-command to \"yes\" or \"local\" in the \
     configuration file, and restart the server.",
);

impl Session {
    /// Whether a pause holds back the next request. It looks at a copy if parsing would change it.
    #[cold]
    pub(super) fn must_wait(&self, input: &mut Input, limits: Limits, planner: &Planner) -> bool {
        let (mut parser, mut spans, mut copy) = (self.parser.clone(), Vec::new(), Vec::new());
        let mut rest = &mut input.bytes[input.start..];
        if !rest.starts_with(b"*") {
            copy.extend_from_slice(&rest[..memchr::memchr(b'\n', rest).map_or(0, |end| end + 1)]);
            (parser, rest) = (Parser::default(), &mut copy);
        }
        if !parser
            .parse(rest, 0, limits, &mut spans)
            .is_ok_and(|end| end.is_some())
            || spans.is_empty()
        {
            return false;
        }
        let argv = Args::new(rest, &spans);
        let Ok(command) = planner.host.commands.find(argv) else {
            return false;
        };
        let scripts = planner.host.service::<Scripts>();
        let waits = |(command, argv): (&Command, Args)| {
            let only_reads = scripts.promises_no_writes(command, argv);
            (planner.conditions).postpones(if only_reads {
                Flags::default()
            } else {
                command.flags
            })
        };
        !(self.caller.is_replaying || self.caller.is_replica)
            && (waits((command, argv))
                || command.name == "exec" && self.multi.queue().requests().any(waits))
            && self.admit(command, argv, planner).is_ok()
    }

    /// Everything that can refuse a command, in Redis's order. Returns the flags it was judged by.
    #[inline]
    pub(super) fn admit(&self, command: &Command, argv: Args, planner: &Planner) -> Result<Flags> {
        command.check_arity(argv.len())?;
        if self.caller.is_replaying {
            return Ok(command.flags);
        }
        if command.flags.has(Flag::Protected)
            && !planner
                .config
                .enable_debug_command
                .allows(self.client.is_local())
        {
            return Err(DEBUG_FORBIDDEN);
        }
        let flags = self.multi.admit(command)?;
        self.guard.admit(command, argv)?;
        if self.caller.is_subscribed
            && self.caller.protocol == Protocol::Resp2
            && !command.flags.has(Flag::WhileSubscribed)
        {
            let allowed = "(P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET";
            let name = command.name;
            return Err(format!(
                "ERR Can't execute '{name}': only {allowed} are allowed in this context"
            )
            .into());
        }
        match planner.conditions.admit(flags) {
            Err(_) if is_clustered() => self
                .admit_on_node(command, argv, flags, planner)
                .map(|()| flags),
            verdict => verdict.map(|()| flags),
        }
    }

    #[cold]
    pub(super) fn log_refusal(
        &mut self,
        command: &'static Command,
        bytes: &[u8],
        first: usize,
        planner: &mut Planner,
    ) {
        let request = Request {
            command,
            buffer: 0,
            spans: first as u32..planner.batch.spans.len() as u32,
        };
        let context = match self.multi.is_open() {
            true => Context::Transaction,
            false => Context::TopLevel,
        };
        self.run_now(&request, bytes, planner, |db, call, _| {
            db.log_refusal(call, context)
        });
    }

    #[cold]
    pub(super) fn reject(
        &mut self,
        command: Option<&Command>,
        error: &Error,
        planner: &mut Planner,
    ) -> bool {
        command.inspect(|command| planner.stats().commands[command.id].rejected.add(1));
        let error = self.multi.note_rejection(command, error);
        self.reply_error(&error, planner);
        true
    }

    pub(super) fn reply_error(&self, error: &Error, planner: &mut Planner) {
        if self.caller.is_replaying {
            self.client.fail_replay("a command", error);
        }
        planner.stats().count_error(error.text());
        Writer::new(&mut planner.batch.literals, self.caller.protocol).error(error.text());
    }
}
