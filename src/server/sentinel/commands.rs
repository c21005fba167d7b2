//! A sentinel's commands, but for those that change its settings.

use super::{CRASH_POINTS, Service, State, lock, now};
use crate::commands::prelude::*;
use crate::sentinel::{Address, Group, HELLO_CHANNEL, Opinion, Refusal, Sentinel, Who};
use crate::server::info::{self, Report};

commands! {
    "info [section ...]",
        -1, [Loading, Stale, AllShards], [], [Dangerous], report, "Report on the sentinel.";
    "role",
        1, [NoScript, Loading, Stale, Fast], [], [Admin, Dangerous], role, "Say that this is a sentinel, and name its groups.";
    "publish channel message",
        3, [Pubsub, Loading, Stale, Fast], [], [], publish, "Take another sentinel's hello.";
    "sentinel|myid",
        2, [Admin], [], [], |db, _, out| out.value(lock(db.host()).sentinel.id()), "Get this sentinel's ID.";
    "sentinel|get-master-addr-by-name group",
        3, [Admin], [], [], address, "Find where to send a group's writes.";
    "sentinel|masters",
        2, [Admin], [], [], primaries, "Describe every group's primary.";
    "sentinel|master group",
        3, [Admin], [], [], primary, "Describe one group's primary.";
    "sentinel|replicas group",
        3, [Admin], [], [], replicas, "Describe a group's replicas.";
    "sentinel|slaves group",
        3, [Admin], [], [], replicas, "The older name of REPLICAS.";
    "sentinel|sentinels group",
        3, [Admin], [], [],
        |db, args, out| members(db, args, out, |who| matches!(who, Who::Peer(_))), "Describe the other sentinels that watch a group.";
    "sentinel|info-cache [group ...]",
        -2, [Admin], [], [], info_cache, "Show the last INFO of each server, in some groups or in all.";
    "sentinel|pending-scripts",
        2, [Admin], [], [],
        |db, _, out| out.with(|writer| lock(db.host()).scripts.describe(writer, now())), "List the scripts that are running or waiting to.";
    "sentinel|ckquorum group",
        3, [Admin], [], [], check_quorum, "Say whether enough sentinels are up to fail a group over.";
    "sentinel|is-master-down-by-addr ip port epoch run-id",
        6, [Admin], [], [], opinion, "For sentinels: ask for an opinion of a primary, and for a vote.";
    "sentinel|failover group",
        3, [Admin], [], [], failover, "Replace a primary now, without an election.";
    "sentinel|simulate-failure [CRASH-AFTER-ELECTION | CRASH-AFTER-PROMOTION | HELP ...]",
        -2, [Admin], [], [], simulate_failure, "For tests: end the process at a point in the next failover.";
}

pub(super) fn group<'a>(sentinel: &'a Sentinel, name: &[u8]) -> Result<&'a Group> {
    let group = str::from_utf8(name)
        .ok()
        .and_then(|name| sentinel.group(name));
    group.ok_or(Error::new("ERR No such master with that name"))
}

/// Saves what a command has changed, and has the driver act on it.
pub(super) fn settle(db: &Db, state: &mut State) -> Result<()> {
    db.host().service::<Service>().ring();
    if state.sentinel.is_saved() {
        return Ok(());
    }
    state.save(db.host()).map_err(unsaved)
}

pub(super) fn unsaved(cause: String) -> Error {
    log::warn!("{cause}");
    Error::new("ERR Failed to save config file. Check server logs.")
}

/// INFO [section ...]
fn report(db: &mut Db, args: Args, out: Reply) -> Result {
    let is_wanted = info::selection(args);
    let mut report = info::report(db, |title, _| {
        ["Server", "Clients", "Stats", "CPU"].contains(&title) && is_wanted(title, true)
    });
    if is_wanted("Sentinel", true) {
        section(&lock(db.host()), report.heading("Sentinel"));
    }
    out.text(report.text())
}

fn section(
    State {
        sentinel,
        scripts,
        crashes,
    }: &State,
    report: &mut Report,
) {
    for (name, value) in sentinel.summary().0 {
        report.field(name, value);
    }
    report
        .field("sentinel_running_scripts", scripts.running())
        .field("sentinel_scripts_queue_length", scripts.queued())
        .field("sentinel_simulate_failure_flags", crashes);
    for (index, group) in sentinel.groups().enumerate() {
        report.field(&format!("master{index}"), sentinel.status(group));
    }
}

/// ROLE
fn role(db: &mut Db, _: Args, out: Reply) -> Result {
    let state = lock(db.host());
    out.value((
        "sentinel",
        Array(state.sentinel.groups().map(|group| &group.name)),
    ))
}

/// PUBLISH __sentinel__:hello message
fn publish(db: &mut Db, mut args: Args, out: Reply) -> Result {
    if args.bytes()? != HELLO_CHANNEL.as_bytes() {
        return Err(Error::new(
            "ERR Only HELLO messages are accepted by Sentinel instances.",
        ));
    }
    let mut state = lock(db.host());
    state.sentinel.hear_hello(args.bytes()?);
    // This sentinel's disk is no concern of the sender's.
    _ = settle(db, &mut state);
    out.value(1)
}

/// SENTINEL GET-MASTER-ADDR-BY-NAME group
fn address(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let sentinel = &lock(db.host()).sentinel;
    let Ok(group) = group(sentinel, args.bytes()?) else {
        return out.null_array();
    };
    let (host, port) = sentinel.primary_of(group);
    out.value((host, port.to_string()))
}

/// SENTINEL MASTERS
fn primaries(db: &mut Db, _: Args, out: Reply) -> Result {
    let sentinel = &lock(db.host()).sentinel;
    out.array(
        sentinel
            .groups()
            .map(|group| sentinel.describe(group, Who::Primary)),
    )
}

/// SENTINEL MASTER group
fn primary(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let sentinel = &lock(db.host()).sentinel;
    out.value(sentinel.describe(group(sentinel, args.bytes()?)?, Who::Primary))
}

/// SENTINEL REPLICAS group
fn replicas(db: &mut Db, args: Args, out: Reply) -> Result {
    members(db, args, out, |who| matches!(who, Who::Replica(_)))
}

fn members(db: &mut Db, mut args: Args, out: Reply, is_wanted: fn(Who) -> bool) -> Result {
    let sentinel = &lock(db.host()).sentinel;
    let group = group(sentinel, args.bytes()?)?;
    let members = group
        .everyone()
        .filter(|&who| is_wanted(who) && group.is_announced(who));
    out.array(members.map(|who| sentinel.describe(group, who)))
}

/// SENTINEL INFO-CACHE [group ...]
fn info_cache(db: &mut Db, names: Args, out: Reply) -> Result {
    let sentinel = &lock(db.host()).sentinel;
    let names: std::collections::HashSet<_> = names.collect();
    let is_wanted = |group: &&Group| names.is_empty() || names.contains(group.name.as_bytes());
    let groups: Vec<_> = sentinel.groups().filter(is_wanted).collect();
    out.with(|writer| {
        writer.array(2 * groups.len());
        for group in groups {
            let servers = group
                .everyone()
                .filter_map(|who| sentinel.last_info(group, who));
            writer.put(&group.name).put(Array(servers));
        }
    })
}

/// SENTINEL CKQUORUM group
fn check_quorum(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let state = lock(db.host());
    let group = group(&state.sentinel, args.bytes()?)?;
    let usable = group.usable_sentinels();
    let goals = [
        (group.options.quorum, "specified quorum for this master"),
        (group.majority(), "majority and authorize a failover"),
    ];
    let missed = goals.iter().filter(|(needed, _)| usable < *needed);
    let missed: Vec<_> = missed
        .map(|(_, goal)| format!("Not enough available Sentinels to reach the {goal}"))
        .collect();
    if !missed.is_empty() {
        return Err(format!("NOQUORUM {usable} usable Sentinels. {}", missed.join(". ")).into());
    }
    out.status(&format!(
        "OK {usable} usable Sentinels. Quorum and failover authorization can be reached"
    ))
}

/// SENTINEL IS-MASTER-DOWN-BY-ADDR host port epoch <candidate | *>
fn opinion(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (host, port) = (args.bytes()?, args.parse::<i64>()?.to_string());
    let (epoch, candidate) = (args.parse::<i64>()?.max(0) as u64, args.bytes()?);
    let mut state = lock(db.host());
    let opinion = Address::parse(host, port.as_bytes()).map(|primary| {
        state.sentinel.consider(&primary, epoch, candidate);
        // A vote that cannot be saved is withheld.
        _ = settle(db, &mut state);
        state.sentinel.opinion(&primary, candidate != b"*")
    });
    let Opinion { is_down, vote } = opinion.unwrap_or_default();
    let (leader, epoch) = vote.unwrap_or(("*".into(), 0));
    out.value((is_down, leader, epoch))
}

/// SENTINEL FAILOVER group
fn failover(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let mut state = lock(db.host());
    let name = group(&state.sentinel, args.bytes()?)?.name.clone();
    (state.sentinel.force_failover(&name)).map_err(|refusal| match refusal {
        Refusal::InProgress => Error::new("INPROG Failover already in progress"),
        Refusal::NoReplica => Error::new("NOGOODSLAVE No suitable replica to promote"),
    })?;
    settle(db, &mut state)?;
    out.ok()
}

/// SENTINEL SIMULATE-FAILURE [CRASH-AFTER-ELECTION] [CRASH-AFTER-PROMOTION] [HELP]
fn simulate_failure(db: &mut Db, args: Args, out: Reply) -> Result {
    let (names, mut crashes) = (CRASH_POINTS.map(|(name, _)| name), 0);
    for arg in args {
        if arg.eq_ignore_ascii_case(b"help") {
            return out.array(names);
        }
        let bit = names
            .iter()
            .position(|name| arg.eq_ignore_ascii_case(name.as_bytes()));
        crashes |= 1 << bit.ok_or(Error::new("ERR Unknown failure simulation specified"))?;
    }
    lock(db.host()).crashes = crashes;
    out.ok()
}
