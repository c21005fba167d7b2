//! The commands that set a server's role, and those by which a replica asks for the stream.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::history::{Id, Position};
use super::source::Request;
use super::{Phase, Replication};
use crate::commands::prelude::*;
use crate::commands::routing::outside_cluster;
use crate::commands::{Readers, Replying};
use crate::config::Endpoint;
use crate::util::number::parse_i64;
use crate::util::words;

commands! {
    "replicaof <host port | NO ONE>",
        3, [Admin, NoScript, Stale, NoAsyncLoading, AllShards, Barrier], [], [], replicaof, "Follow another server, or stop following.";
    "slaveof <host port | NO ONE>",
        3, [Admin, NoScript, Stale, NoAsyncLoading, AllShards, Barrier], [], [], replicaof, "The older name of REPLICAOF.";
    "role",
        1, [NoScript, Loading, Stale, Fast, AllShards], [], [Admin, Dangerous], role, "Tell whether this is a primary or a replica, and how far along.";
    "replconf option value [option value ...]",
        -1, [Admin, NoScript, Loading, Stale, AllowBusy], [], [], replconf, "For replicas: describe themselves, and acknowledge the stream.";
    "psync id next-byte [FAILOVER]",
        -3, [Admin, NoScript, NoAsyncLoading, NoMulti, AllShards, Barrier], [], [], psync, "For replicas: ask for the stream from some position on.";
    "sync",
        1, [Admin, NoScript, NoAsyncLoading, NoMulti, AllShards, Barrier], [], [], sync, "Ask for a snapshot, and for the stream that follows it.";
}

/// REPLICAOF <host port | NO ONE>
fn replicaof(db: &mut Db, mut args: Args, out: Reply) -> Result {
    outside_cluster("ERR REPLICAOF not allowed in cluster mode.")?;
    let replication = Replication::of(db.host());
    if replication.state.lock().is_failing_over() {
        return Err(Error::new("ERR REPLICAOF not allowed while failing over."));
    }
    let (host, port) = (args.bytes()?, args.bytes()?);
    let primary = Endpoint::parse(host, port).map_err(|cause| format!("ERR {cause}"))?;
    let is_same = match (&primary, &db.config().replicaof) {
        (Some(new), Some(old)) => new.is(old.host.as_bytes(), old.port),
        _ => false,
    };
    if is_same {
        return out.status("OK Already connected to specified master");
    }
    replication.follow(db, primary)?;
    out.ok()
}

/// ROLE
fn role(db: &mut Db, _: Args, out: Reply) -> Result {
    let state = Replication::of(db.host()).state.lock();
    let offset = state.source.history.end.offset as i64;
    let Some(status) = state.upstream.as_ref().map(|link| &link.status) else {
        let replicas = state
            .source
            .replicas
            .iter()
            .filter(|r| r.is_online())
            .map(|replica| {
                let greeting = &replica.greeting;
                (
                    greeting.host.clone(),
                    greeting.port.to_string(),
                    replica.applied.to_string(),
                )
            });
        return out.value(("master", offset, Array(replicas)));
    };
    let (phase, offset) = match status.phase {
        Phase::Waiting => ("connect", -1),
        Phase::Dialing => ("connecting", -1),
        Phase::Handshake => ("handshake", -1),
        Phase::Loading => ("sync", -1),
        Phase::Connected => ("connected", offset),
    };
    out.with(|writer| {
        writer.array(5).put("slave").put(&*status.primary.host);
        writer
            .int(status.primary.port.into())
            .put(phase)
            .int(offset);
    })
}

/// REPLCONF option value [option value ...]
fn replconf(db: &mut Db, mut args: Args, out: Reply) -> Result {
    if !args.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    let (replication, client) = (Replication::of(db.host()), db.client());
    while let Some((option, value)) = args.next().zip(args.next()) {
        let greeting =
            || parking_lot::MutexGuard::map(client.profile.lock(), |it| &mut it.greeting);
        match &*option.to_ascii_lowercase() {
            b"listening-port" => greeting().port = i64::from_arg(value)?,
            b"ip-address" => greeting().host = announced_host(value)?,
            b"capa" => match &*value.to_ascii_lowercase() {
                b"eof" => greeting().knows_marks = true,
                b"psync2" => greeting().knows_new_ids = true,
                other => {
                    let mut greeting = greeting();
                    greeting.is_baton |= other == b"baton";
                    greeting.is_recent = true;
                }
            },
            b"version" => {
                let major = value.split(|&byte| byte == b'.').next().and_then(parse_i64);
                let mut greeting = greeting();
                (greeting.reads_valkey, greeting.is_recent) = (major >= Some(9), true);
            }
            b"rdb-only" => greeting().wants_only_snapshot = switch(value)?,
            b"rdb-filter-only" => {
                let has_functions = filter(value)?;
                let mut greeting = greeting();
                (greeting.omits_keys, greeting.omits_functions) = (true, !has_functions);
            }
            // Leave to spare some work, which need not be taken.
            b"rdb-no-compress" | b"rdb-no-checksum" => _ = switch(value)?,
            b"ack" => {
                let synced = args.accept("FACK").then(|| args.next().and_then(offset));
                offset(value)
                    .inspect(|&at| replication.acknowledge(client.id, at, synced.flatten()));
                return silence(db, out);
            }
            b"getack" => {
                let state = replication.state.lock();
                let attempt = state.upstream.iter().flat_map(|link| &link.attempt);
                attempt.for_each(|attempt| attempt.wants_ack.store(true, Relaxed));
                return silence(db, out);
            }
            _ => {
                return Err(Error::joined(&[
                    b"ERR Unrecognized REPLCONF option: ",
                    option,
                ]));
            }
        }
    }
    out.ok()
}

/// No reply, except in a transaction, where it has a place in an array.
fn silence(db: &Db, out: Reply) -> Result {
    if db.is_nested() {
        out.ok()
    } else {
        out.with(|_| ())
    }
}

fn offset(digits: &[u8]) -> Option<u64> {
    parse_i64(digits)?.try_into().ok()
}

fn switch(value: &[u8]) -> Result<bool> {
    match i64::from_arg(value)? {
        on @ (0 | 1) => Ok(on == 1),
        _ => Err(Error::new(
            "ERR value is out of range, value must between 0 and 1",
        )),
    }
}

/// It goes into a line of `INFO`, which Sentinel reads.
fn announced_host(value: &[u8]) -> Result<String> {
    if value.len() > Endpoint::MAX_HOST {
        let text = "ERR REPLCONF ip-address provided by replica instance is too long";
        return Err(format!("{text}: {} bytes", value.len()).into());
    }
    let host = Endpoint::host(value).map(String::from);
    host.ok_or(Error::new(
        "ERR REPLCONF ip-address is not a host name or an address",
    ))
}

/// Says whether functions are wanted, which is all that can be.
fn filter(list: &[u8]) -> Result<bool> {
    let mut wanted = Vec::new();
    let split = words::split(list, |word| wanted.push(word.to_vec()));
    split.map_err(|_| Error::new("ERR Missing rdb-filter-only values"))?;
    match wanted
        .iter()
        .find(|word| !word.eq_ignore_ascii_case(b"functions"))
    {
        Some(other) => Err(Error::joined(&[
            b"ERR Unsupported rdb-filter-only option: ",
            other,
        ])),
        None => Ok(!wanted.is_empty()),
    }
}

/// SYNC
fn sync(db: &mut Db, _: Args, out: Reply) -> Result {
    check_can_serve(db)?;
    serve(db, Request::Sync, false, out)
}

/// PSYNC id next-byte [FAILOVER]
fn psync(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (name, next) = (args.bytes()?, args.bytes()?);
    let (replication, id) = (Replication::of(db.host()), Id::parse(name));
    if args.accept("FAILOVER") {
        if db.config().replicaof.is_none() {
            return Err(Error::new("ERR PSYNC FAILOVER can't be sent to a master."));
        }
        if id != Some(replication.state.lock().source.history.end.id) {
            return Err(Error::new(
                "ERR PSYNC FAILOVER replid must match my replid.",
            ));
        }
        replication.follow(db, None)?;
    }
    check_can_serve(db)?;
    let from = Position::asked_for(name, i64::from_arg(next)?);
    serve(db, Request::Psync(from), !name.starts_with(b"?"), out)
}

fn check_can_serve(db: &Db) -> Result<()> {
    let greeting = db.client().profile.lock().greeting.clone();
    let state = Replication::of(db.host()).state.lock();
    let is_down = |link: &super::Upstream| link.status.phase != Phase::Connected;
    Err(Error::new(if state.is_failing_over() {
        "NOMASTERLINK Can't SYNC while failing over"
    } else if state.upstream.as_ref().is_some_and(is_down) {
        "NOMASTERLINK Can't SYNC while not connected with my master"
    } else if greeting.omits_keys && !greeting.knows_marks {
        "ERR Filtered replica requires EOF capability"
    } else if db.caller.is_monitor || db.caller.is_subscribed || db.caller.is_replaying {
        "ERR SYNC and PSYNC are invalid on this connection"
    } else {
        return Ok(());
    }))
}

/// Turns the client into a replica. Its stream starts in a follow-up, and so after all its replies.
fn serve(db: &mut Db, request: Request, hopes_to_resume: bool, out: Reply) -> Result {
    if std::mem::replace(&mut db.caller.is_replica, true) {
        return out.with(|_| ());
    }
    db.caller.replying = Replying::Off;
    let (replication, client) = (Replication::of(db.host()), db.client());
    let (address, mut greeting) = (client.address(), client.profile.lock().greeting.clone());
    if greeting.host.is_empty() {
        let ip = client.peer.map(|peer| peer.ip().to_canonical().to_string());
        greeting.host = ip.unwrap_or("/unixsocket".into());
    }
    log::info!(
        "Replica {}:{} asks for synchronization, as client id #{}",
        greeting.host,
        greeting.port,
        address.id
    );
    db.follow_up(db.host().all_shards(), move |db| {
        let host = replication.host;
        replication.state.lock().source.last_needed = Instant::now();
        if db.config().replicaof.is_none() {
            host.set_journal_reader(Readers::REPLICAS, true);
        }
        replication.on_retiring(db, move |state| {
            if !host.clients.contains_key(&address.id) {
                return;
            }
            let has_resumed =
                (state.source).attach((address, greeting), request, &state.config, Instant::now());
            if has_resumed {
                log::info!(
                    "Partial resynchronization request from client id #{} accepted",
                    address.id
                );
            }
            // The lock makes this the only writer of these three.
            let stats = &host.stats[0];
            stats.full_syncs.add((!has_resumed).into());
            stats.partial_syncs.add(has_resumed.into());
            (stats.refused_partial_syncs).add((hopes_to_resume && !has_resumed).into());
            replication.review_conditions(state);
        });
    });
    out.with(|_| ())
}

impl Replication {
    fn acknowledge(&'static self, client: u64, applied: u64, synced: Option<u64>) {
        self.edit(|state| {
            let now = Instant::now();
            state.source.acknowledge(client, applied, synced, now);
            self.review_conditions(state);
            self.review_waits(state);
            self.review_handover(state, now);
        });
    }
}
