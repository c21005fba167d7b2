//! Commands about the connection itself.

use super::client::checked_name;
use crate::commands::acl;
use crate::commands::prelude::*;
use crate::commands::routing::outside_cluster;
use crate::resp::Protocol;
use crate::util::REDIS_VERSION;

commands! {
    "ping [message]",
        -1, [HealthCheck, Fast, WhileSubscribed], [], [Connection], ping, "Check that the server answers.";
    "echo message",
        2, [Loading, Stale, Fast], [], [Connection], echo, "Get a message back.";
    "select index",
        2, [Loading, Stale, Fast], [], [Connection], select, "Choose a database.";
    "hello [protover [AUTH username password] [SETNAME clientname]]",
        -1, [NoScript, Loading, Stale, Fast, NoAuth, AllowBusy], [], [Connection], hello,
        "Choose a protocol, log in, and describe the server.";
    "reset",
        1, [NoScript, Loading, Stale, Fast, NoAuth, AllowBusy, WhileSubscribed, Unqueued, AllShards, Barrier], [], [Connection],
        reset, "Put the connection back as it began.";
    "quit",
        -1, [NoScript, Loading, Stale, Fast, NoAuth, AllowBusy, WhileSubscribed, Unqueued], [], [Connection], quit,
        "Close the connection.";
}

/// PING [message]
fn ping(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let message = args.next();
    if !args.is_empty() {
        return Err(Error::arity("ping"));
    }
    match message {
        _ if db.caller.is_subscribed && !out.is_resp3() => {
            out.value(("pong", message.unwrap_or_default()))
        }
        Some(message) => out.value(message),
        None => out.status("PONG"),
    }
}

/// ECHO message
fn echo(_: &mut Db, mut args: Args, out: Reply) -> Result {
    out.value(args.bytes()?)
}

/// SELECT index
fn select(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let index = args.parse::<i64>()?;
    if i32::try_from(index).is_err() {
        return Err(Error::new(
            "ERR value is out of range, value must between -2147483648 and 2147483647",
        ));
    }
    if index != 0 {
        outside_cluster("ERR SELECT is not allowed in cluster mode")?;
    }
    db.caller.database = db.database_index(index)?;
    out.ok()
}

/// HELLO [protover [AUTH username password] [SETNAME clientname]]
fn hello(db: &mut Db, mut args: Args, out: Reply) -> Result {
    const NOT_A_VERSION: Error =
        Error::new("ERR Protocol version is not an integer or out of range");
    let protocol = match (!args.is_empty())
        .then(|| args.parse_or::<i64>(NOT_A_VERSION))
        .transpose()?
    {
        None => db.caller.protocol,
        Some(2) => Protocol::Resp2,
        Some(3) => Protocol::Resp3,
        Some(_) => return Err(Error::new("NOPROTO unsupported protocol version")),
    };
    let (mut credentials, mut name) = (None, None);
    while let Some(option) = args.get(0) {
        if args.len() >= 3 && args.accept("AUTH") {
            credentials = Some((args.bytes()?, args.bytes()?));
        } else if args.len() >= 2 && args.accept("SETNAME") {
            name = Some(checked_name(args.bytes()?)?);
        } else {
            return Err(Error::joined(&[
                b"ERR Syntax error in HELLO option '",
                option,
                b"'",
            ]));
        }
    }
    if let Some((user, password)) = credentials {
        acl::log_in(db, user, password)?;
    }
    if db.caller.is_anonymous && db.host().acl.needs_login() {
        return Err(Error::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
             HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and \
             select the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        db.client().profile.lock().name = name.into();
    }
    db.caller.protocol = protocol;
    let is_sentinel = db.config().is_sentinel;
    out.in_protocol(protocol).with(|writer| {
        writer
            .map(if is_sentinel { 6 } else { 7 })
            .put("server")
            .put("redis")
            .put("version")
            .put(REDIS_VERSION);
        writer
            .put("proto")
            .put(protocol as i64)
            .put("id")
            .put(db.client().id);
        writer.put("mode").put(db.config().mode());
        if !is_sentinel {
            let role = db
                .config()
                .replicaof
                .as_ref()
                .map_or("master", |_| "replica");
            writer.put("role").put(role);
        }
        writer.put("modules").array(0);
    })
}

/// RESET
fn reset(db: &mut Db, _: Args, out: Reply) -> Result {
    if db.caller.is_replica || db.caller.is_replaying {
        return Err(Error::new("ERR can only reset normal client connections"));
    }
    db.host().channels.write().unsubscribe_from_all(db.client());
    db.client().profile.lock().name.clear();
    db.host().set_monitoring(db.client(), false);
    db.client().profile.lock().no_evict = false;
    db.host().tracking.stop(db.client().id);
    db.caller = db.host().acl.newcomer();
    db.client().profile.lock().user = db.caller.user;
    out.status("RESET")
}

/// QUIT
fn quit(db: &mut Db, _: Args, out: Reply) -> Result {
    db.caller.is_closing = true;
    out.ok()
}
