//! Changing how clients are served.

use std::time::Duration;

use crate::commands::prelude::*;
use crate::commands::{Blocked, Conditions, PauseReason, Replying};
use crate::resp::Replies;

commands! {
    "client|reply <ON | OFF | SKIP>",
        3, [NoScript, Loading, Stale], [], [Connection], reply, "Turn replies on or off, or skip the next.";
    "client|no-evict <ON | OFF>",
        3, [Admin, NoScript, Loading, Stale], [], [Connection], no_evict, "Exempt this connection from maxmemory-clients.";
    "client|no-touch <ON | OFF>",
        3, [NoScript, Loading, Stale], [], [Connection], no_touch, "Keep this connection's commands from counting as uses of keys.";
    "client|unblock id [TIMEOUT | ERROR]",
        -3, [Admin, NoScript, Loading, Stale, AllShards], [], [Connection], unblock, "End another connection's blocking command.";
    "client|pause milliseconds [WRITE | ALL]",
        -3, [Admin, NoScript, Loading, Stale, AllShards, Barrier], [], [Connection], pause, "Hold back writes, or all commands, for a while.";
    "client|unpause",
        2, [Admin, NoScript, Loading, Stale, AllShards, Barrier], [], [Connection], unpause, "End a pause.";
    "monitor",
        1, [Admin, NoScript, Loading, Stale, AllShards, Barrier], [], [], monitor, "Be shown every command that runs.";
}

/// ON or OFF.
struct Switch(bool);

impl FromArg for Switch {
    fn from_arg(arg: &[u8]) -> Result<Self> {
        let is = |word: &str| arg.eq_ignore_ascii_case(word.as_bytes());
        (is("ON") || is("OFF"))
            .then(|| Self(is("ON")))
            .ok_or(Error::SYNTAX)
    }
}

/// CLIENT REPLY <ON | OFF | SKIP>
fn reply(db: &mut Db, mut args: Args, out: Reply) -> Result {
    db.caller.replying = match args.accept("SKIP") {
        true if db.caller.replying != Replying::Off => Replying::SkipNext,
        false if args.parse::<Switch>()?.0 => Replying::On,
        _ => Replying::Off,
    };
    // Inside a transaction the reply has a place in an array, which must be filled.
    if db.caller.replying == Replying::On || db.is_nested() {
        out.ok()
    } else {
        out.with(|_| ())
    }
}

/// CLIENT NO-EVICT <ON | OFF>
fn no_evict(db: &mut Db, mut args: Args, out: Reply) -> Result {
    db.client().profile.lock().no_evict = args.parse::<Switch>()?.0;
    out.ok()
}

/// CLIENT NO-TOUCH <ON | OFF>
fn no_touch(db: &mut Db, mut args: Args, out: Reply) -> Result {
    db.caller.no_touch = args.parse::<Switch>()?.0;
    out.ok()
}

/// CLIENT UNBLOCK id [TIMEOUT | ERROR]
fn unblock(db: &mut Db, mut args: Args, out: Reply) -> Result {
    const UNBLOCKED: Error = Error::new("UNBLOCKED client unblocked via CLIENT UNBLOCK");
    let mut reason = args.after(1);
    let is_error = match reason.len() {
        0 => false,
        1 if reason.accept("TIMEOUT") => false,
        1 if reason.accept("ERROR") => true,
        1 => {
            return Err(Error::new(
                "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR",
            ));
        }
        _ => return Err(Error::SUBCOMMAND_SYNTAX),
    };
    let waiter = db
        .host()
        .client(args.parse()?)
        .and_then(|client| client.profile.lock().waiter.clone());
    let waiter = waiter.filter(|waiter| {
        Blocked::of(waiter)
            .command
            .flags
            .has(crate::commands::Flag::Blocking)
    });
    let Some(blocked) = waiter
        .as_ref()
        .and_then(|waiter| Blocked::claim(waiter, db.host()))
    else {
        return out.value(false);
    };
    blocked.count(db.stats(), db.config());
    let mut reply = Replies::default();
    if is_error {
        db.fail(blocked.command, &UNBLOCKED, &mut reply, 0);
    } else {
        blocked.time_out(&mut reply);
    }
    db.host().runtime.answer(blocked.client, reply);
    out.value(true)
}

/// CLIENT PAUSE milliseconds [WRITE | ALL]
fn pause(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let time = args.bytes()?;
    let what = match args.len() {
        0 => Conditions::PAUSED_ALL,
        1 if args.accept("ALL") => Conditions::PAUSED_ALL,
        1 if args.accept("WRITE") => Conditions::PAUSED_WRITES,
        1 => return Err(Error::new("ERR CLIENT PAUSE mode must be WRITE or ALL")),
        _ => return Err(Error::SUBCOMMAND_SYNTAX),
    };
    let Timeout(time) = Timeout::milliseconds(time, db.now())?;
    db.host()
        .pause(PauseReason::Asked, what, time.unwrap_or(Duration::ZERO));
    db.fence();
    out.ok()
}

/// CLIENT UNPAUSE
fn unpause(db: &mut Db, _: Args, out: Reply) -> Result {
    db.host().unpause(PauseReason::Asked);
    out.ok()
}

/// MONITOR
fn monitor(db: &mut Db, _: Args, out: Reply) -> Result {
    if db.is_nested() {
        return Err(Error::new(
            "ERR MONITOR isn't allowed for DENY BLOCKING client",
        ));
    }
    db.caller.is_monitor = true;
    db.host().set_monitoring(db.client(), true);
    db.fence();
    out.ok()
}
