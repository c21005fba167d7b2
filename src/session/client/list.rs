//! Listing clients, and closing them.

use std::io::Write;
use std::sync::Arc;

use crate::commands::prelude::*;
use crate::commands::tracking::Mode;
use crate::commands::{Client, ClientKind, Status as ClientStatus};
use crate::util::number::parse_i64;

commands! {
    "client|info",
        2, [NoScript, Loading, Stale, AllShards, Barrier], [], [Connection], info, "Describe this connection.";
    "client|list [TYPE type | ID id [id ...]]",
        -2, [Admin, NoScript, Loading, Stale, AllShards, Barrier], [], [Connection], list, "Describe the connections.";
    "client|kill <addr | ID id | TYPE type | USER name | ADDR addr | LADDR addr | MAXAGE seconds | SKIPME <YES | NO> ...>",
        -3, [Admin, NoScript, Loading, Stale, AllShards, Barrier], [], [Connection], kill, "Close connections.";
}

impl FromArg for ClientKind {
    fn from_arg(arg: &[u8]) -> Result<Self> {
        match &*arg.to_ascii_lowercase() {
            b"normal" => Ok(Self::Normal),
            b"pubsub" => Ok(Self::Subscriber),
            b"replica" | b"slave" => Ok(Self::Replica),
            b"master" => Ok(Self::Primary),
            _ => Err(Error::joined(&[b"ERR Unknown client type '", arg, b"'"])),
        }
    }
}

/// CLIENT INFO
fn info(db: &mut Db, args: Args, out: Reply) -> Result {
    count_own_request(db, args);
    out.text(lines(db, [db.client().clone()]))
}

/// CLIENT LIST [TYPE type | ID id [id ...]]
fn list(db: &mut Db, mut args: Args, out: Reply) -> Result {
    count_own_request(db, args);
    let clients = if args.len() > 1 && args.accept("ID") {
        let ids: Option<Vec<_>> = args.map(parse_i64).collect();
        let ids = ids.ok_or(Error::new("ERR Invalid client ID"))?;
        ids.into_iter()
            .filter_map(|id| db.host().client(id))
            .collect()
    } else {
        let kind = (args.len() == 2 && args.accept("TYPE"))
            .then(|| args.parse::<ClientKind>())
            .transpose()?;
        args.finish()?;
        let mut clients = oldest_first(db);
        clients.retain(|client| kind.is_none_or(|kind| client.kind() == kind));
        clients
    };
    out.text(lines(db, clients))
}

/// The caller's loop last looked at it before this request came, so its input lacks those bytes.
fn count_own_request(db: &Db, args: Args) {
    let header = |number: usize| number.to_string().len() + "$\r\n".len();
    let words = db
        .command()
        .name
        .split('|')
        .map(str::len)
        .chain(args.map(<[u8]>::len));
    let size =
        header(words.clone().count()) + words.map(|len| header(len) + len + 2).sum::<usize>();
    let input = &mut db.client().profile.lock().status.input;
    *input = size.max(*input);
}

fn oldest_first(db: &Db) -> Vec<Arc<Client>> {
    let mut clients: Vec<_> = db
        .host()
        .clients
        .iter()
        .map(|client| client.clone())
        .collect();
    clients.sort_unstable_by_key(|client| client.id);
    clients
}

fn lines(db: &Db, clients: impl IntoIterator<Item = Arc<Client>>) -> Vec<u8> {
    let mut text = Vec::new();
    for client in clients {
        text.extend(describe(db, &client).bytes().chain([b'\n']));
    }
    text
}

/// One line of `CLIENT LIST`.
pub fn describe(db: &Db, client: &Client) -> String {
    let (redirect, is_broken) = db.host().tracking.redirection(client.id);
    let (kind, profile) = (client.kind(), client.profile.lock());
    let mut status = profile.status;
    if client.id == db.client().id {
        (status.caller, status.last_command, status.last_active) =
            (db.caller, db.running_command(), None);
    }
    let ClientStatus {
        caller,
        input,
        input_capacity,
        output,
        output_capacity,
        queued_bytes,
        ..
    } = status;
    let marks = [
        (caller.is_monitor, 'O'),
        (kind == ClientKind::Replica, 'S'),
        (kind == ClientKind::Primary, 'M'),
        (caller.is_subscribed, 'P'),
        (status.queued.is_some(), 'x'),
        (profile.waiter.is_some() || status.is_postponed, 'b'),
        (caller.tracking.contains(Mode::ON), 't'),
        (is_broken, 'R'),
        (caller.tracking.contains(Mode::BCAST), 'B'),
        (status.is_watch_broken, 'd'),
        (caller.is_closing, 'c'),
        (client.peer.is_none(), 'U'),
        (profile.no_evict, 'e'),
        (caller.no_touch, 'T'),
    ];
    let flags: String = marks
        .into_iter()
        .filter_map(|(applies, mark)| applies.then_some(mark))
        .collect();
    let [channels, patterns, shard_channels] =
        profile.subscriptions.each_ref().map(|names| names.len());
    let text = |name| String::from_utf8_lossy(name);
    let seconds =
        |since: Option<std::time::Instant>| since.map_or(0, |since| since.elapsed().as_secs());

    let mut line = Vec::new();
    let mut field = |name: &str, value: &dyn std::fmt::Display| {
        write!(line, " {name}={value}").expect("writing to memory")
    };
    field("id", &client.id);
    field("addr", &client.peer_name(db.config()));
    field("laddr", &client.local_name(db.config()));
    field("fd", &client.descriptor);
    field("name", &text(&profile.name));
    field("age", &seconds(client.connected));
    field("idle", &seconds(status.last_active));
    field("flags", if flags.is_empty() { &"N" } else { &flags });
    field("db", &caller.database);
    field("sub", &channels);
    field("psub", &patterns);
    field("ssub", &shard_channels);
    field("multi", &status.queued.map_or(-1, |queued| queued as i64));
    field("watch", &status.watched_keys);
    field("qbuf", &input);
    field("qbuf-free", &input_capacity.saturating_sub(input));
    field("argv-mem", &status.in_batch);
    field("multi-mem", &queued_bytes);
    field("rbs", &output_capacity);
    // There is no fixed reply buffer and no list of further ones, so all output counts as `omem`.
    for absent in ["rbp", "obl", "oll"] {
        field(absent, &0);
    }
    field("omem", &output);
    field("omem-shared", &status.output_shared);
    field(
        "omem-unshared",
        &output.saturating_sub(status.output_shared),
    );
    field("tot-mem", &status.memory());
    field("events", &if output > 0 { "rw" } else { "r" });
    field(
        "cmd",
        &status.last_command.map_or("NULL", |command| command.name),
    );
    let user = db.host().acl.user(profile.user);
    field("user", &text(user.as_ref().map_or(&[], |user| &user.name)));
    field("redir", &redirect);
    field("resp", &(caller.protocol as u8));
    field("lib-name", &text(&profile.library_name));
    field("lib-ver", &text(&profile.library_version));
    field("io-thread", &client.address().thread);
    field("tot-net-in", &status.bytes_in);
    field("tot-net-out", &status.bytes_out);
    // A blocked command is counted once it is answered.
    let finished = status
        .commands
        .saturating_sub(profile.waiter.is_some().into());
    field(
        "tot-cmds",
        &(finished as u64 + client.scripted_commands.get()),
    );
    field("read-events", &status.reads);
    field("avg-pipeline-len-sum", &status.commands);
    field("avg-pipeline-len-cnt", &status.shares);
    String::from_utf8_lossy(&line[1..]).into_owned()
}

/// CLIENT KILL addr
/// CLIENT KILL [ID id] [TYPE type] [USER name] [ADDR addr] [LADDR addr] [MAXAGE seconds] [SKIPME yes|no]
fn kill(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let mut clients = oldest_first(db);
    if let (1, Some(peer)) = (args.len(), args.get(0)) {
        let found = clients
            .iter()
            .find(|client| client.peer_name(db.config()).as_bytes() == peer);
        db.disconnect(found.ok_or(Error::new("ERR No such client"))?);
        return out.ok();
    }
    let mut skips_self = true;
    while let Some(filter) = args.keyword() {
        let value = args.get(0).ok_or(Error::SYNTAX)?;
        match &*filter {
            b"ID" => {
                let id = args
                    .clone()
                    .at_least(1, Error::new("ERR client-id should be greater than 0"))?;
                clients.retain(|client| client.id == id as u64);
            }
            b"MAXAGE" => {
                let seconds = parse_i64(value)
                    .ok_or(Error::new("ERR maxage is not an integer or out of range"))?;
                let seconds = u64::try_from(seconds).ok().filter(|&seconds| seconds > 0);
                let seconds = seconds.ok_or(Error::new("ERR maxage should be greater than 0"))?;
                clients.retain(|client| {
                    client
                        .connected
                        .is_some_and(|since| since.elapsed().as_secs() >= seconds)
                });
            }
            b"TYPE" => {
                let kind = ClientKind::from_arg(value)?;
                clients.retain(|client| client.kind() == kind);
            }
            b"USER" => {
                let unknown = || Error::joined(&[b"ERR No such user '", value, b"'"]);
                let (user, _) = db.host().acl.find(value).ok_or_else(unknown)?;
                clients.retain(|client| client.profile.lock().user == user);
            }
            b"ADDR" => clients.retain(|client| client.peer_name(db.config()).as_bytes() == value),
            b"LADDR" => clients.retain(|client| client.local_name(db.config()).as_bytes() == value),
            b"SKIPME" if value.eq_ignore_ascii_case(b"yes") => skips_self = true,
            b"SKIPME" if value.eq_ignore_ascii_case(b"no") => skips_self = false,
            _ => return Err(Error::SYNTAX),
        }
        args.next();
    }
    clients.retain(|client| !skips_self || client.id != db.client().id);
    clients.iter().for_each(|client| db.disconnect(client));
    out.value(clients.len())
}
