//! The commands that change a node's view. Each is in force when its step ends, and is answered
//! once `nodes.conf` has it.

use std::net::IpAddr;

use super::slot;
use crate::cluster::bus::Request;
use crate::cluster::{Address, Cluster, Failover, Ip, SlotChange, Slots, State};
use crate::commands::prelude::*;
use crate::resp::Replies;
use crate::shard::SLOTS;
use crate::util::number::parse_i64;

commands! {
    "cluster|meet ip port [bus-port]",
        -4, [Admin, Stale, NoAsyncLoading, AllShards, Barrier], [], [],
        |db, args, out| change(db, args, out, meet), "Introduce another node.";
    "cluster|forget node-id",
        3, [Admin, Stale, NoAsyncLoading, AllShards, Barrier], [], [],
        |db, args, out| change(db, args, out, forget), "Take a node out of the cluster.";
    "cluster|addslots slot [slot ...]",
        -3, [Admin, Stale, NoAsyncLoading, AllShards, Barrier], [], [],
        |db, args, out| change(db, args, out, addslots::<1>), "Take slots that no node has.";
    "cluster|addslotsrange first last [first last ...]",
        -4, [Admin, Stale, NoAsyncLoading, AllShards, Barrier], [], [],
        |db, args, out| change(db, args, out, addslots::<2>), "Take runs of slots that no node has.";
    "cluster|delslots slot [slot ...]",
        -3, [Admin, Stale, NoAsyncLoading, AllShards, Barrier], [], [],
        |db, args, out| change(db, args, out, delslots::<1>), "Forget who has some slots.";
    "cluster|delslotsrange first last [first last ...]",
        -4, [Admin, Stale, NoAsyncLoading, AllShards, Barrier], [], [],
        |db, args, out| change(db, args, out, delslots::<2>), "Forget who has runs of slots.";
    "cluster|flushslots",
        2, [Admin, Stale, NoAsyncLoading, AllShards, Barrier], [], [],
        |db, args, out| change(db, args, out, flushslots), "Give up all of an empty node's slots.";
    "cluster|setslot slot <IMPORTING node-id | MIGRATING node-id | NODE node-id | STABLE>",
        -4, [Admin, Stale, NoAsyncLoading, AllShards, Barrier], [], [],
        setslot, "Begin, end or call off the move of a slot.";
    "cluster|replicate node-id",
        3, [Admin, Stale, NoAsyncLoading, AllShards, Barrier], [], [],
        |db, args, out| change(db, args, out, replicate), "Become a node's replica.";
    "cluster|failover [FORCE | TAKEOVER]",
        -2, [Admin, Stale, NoAsyncLoading, AllShards, Barrier], [], [],
        |db, args, out| change(db, args, out, failover), "Have this replica take its primary's place.";
    "cluster|bumpepoch",
        2, [Admin, Stale, NoAsyncLoading, AllShards, Barrier], [], [],
        |db, args, out| change(db, args, out, bumpepoch), "Take the highest epoch, without an election.";
    "cluster|set-config-epoch epoch",
        3, [Admin, Stale, NoAsyncLoading, AllShards, Barrier], [], [],
        |db, args, out| change(db, args, out, set_config_epoch), "Give a new node its first epoch.";
    "cluster|saveconfig",
        2, [Admin, Stale, NoAsyncLoading, AllShards, Barrier], [], [],
        |db, args, out| change(db, args, out, |_, _, _| Ok(None)), "Write nodes.conf again.";
    "cluster|reset [HARD | SOFT]",
        -2, [Admin, NoScript, Stale, AllShards, Barrier], [], [], reset, "Leave the cluster, and forget it.";
}

/// The status to reply with, unless that is `OK`.
type Outcome = Result<Option<String>>;

fn change(
    db: &mut Db,
    args: Args,
    out: Reply,
    edit: fn(&mut State, &Db, Args) -> Outcome,
) -> Result {
    let cluster = Cluster::of(db.host())?;
    let status = edit(&mut cluster.lock(db.host()), db, args)?;
    let status = status.as_deref().unwrap_or("OK");
    cluster.enforce(db);
    if !db.can_block() {
        cluster.ask(Request::Save(None));
        return out.status(status);
    }
    let mut reply = Replies::default();
    Writer::new(&mut reply, db.caller.protocol).put(Status(status));
    let (waiter, replied) = db.suspend(Timeout(None), Saving, out);
    cluster.ask(Request::Save(Some((waiter, reply))));
    Ok(replied)
}

/// A wait that only the bus ends.
struct Saving;

impl Wait for Saving {
    fn can_serve(&self, _: &Db, _: Key) -> bool {
        false
    }

    fn serve(&self, _: &mut Db, _: Key, out: Reply) -> Result {
        out.ok()
    }
}

/// CLUSTER MEET ip port [bus-port]
fn meet(state: &mut State, _: &Db, mut args: Args) -> Outcome {
    let (ip, port, bus_port) = (args.bytes()?, args.bytes()?, args.next());
    args.finish().or(Err(Error::SUBCOMMAND_SYNTAX))?;
    let number = |kind: &[u8], text| {
        parse_i64(text)
            .ok_or_else(|| Error::joined(&[b"ERR Invalid ", kind, b" port specified: ", text]))
    };
    let base = number(b"base", port)?;
    let bus = bus_port.map_or(
        Ok(base.saturating_add(Address::BUS_OFFSET.into())),
        |text| number(b"bus", text),
    )?;
    let address = || {
        let [base, bus] =
            [base, bus].map(|port| u16::try_from(port).ok().filter(|&port| port != 0));
        let ip: IpAddr = str::from_utf8(ip).ok()?.parse().ok()?;
        Some(Address::new(
            Ip::from(&ip.to_string()).ok()?,
            [base?, 0, bus?],
            state.settings().is_tls,
        ))
    };
    let invalid = || Error::joined(&[b"ERR Invalid node address specified: ", ip, b":", port]);
    state.meet(address().ok_or_else(invalid)?);
    Ok(None)
}

/// CLUSTER FORGET node
fn forget(state: &mut State, _: &Db, mut args: Args) -> Outcome {
    state.forget(args.bytes()?).map(|()| None)
}

/// CLUSTER ADDSLOTS slot [slot ...], and ADDSLOTSRANGE first last [first last ...]
fn addslots<const WIDTH: usize>(state: &mut State, db: &Db, args: Args) -> Outcome {
    let assigned = state.view().assigned();
    let slots = listed::<WIDTH>(db, args, |slot| {
        assigned.contains(slot).then_some("is already busy")
    })?;
    state.add_slots(&slots).map(|()| None)
}

/// CLUSTER DELSLOTS slot [slot ...], and DELSLOTSRANGE first last [first last ...]
fn delslots<const WIDTH: usize>(state: &mut State, db: &Db, args: Args) -> Outcome {
    let assigned = state.view().assigned();
    let slots = listed::<WIDTH>(db, args, |slot| {
        (!assigned.contains(slot)).then_some("is already unassigned")
    })?;
    state.remove_slots(&slots);
    Ok(None)
}

/// The slots given one by one, or as the two ends of runs. None may have a `fault`.
pub(super) fn listed<const WIDTH: usize>(
    db: &Db,
    args: Args,
    fault: impl Fn(u16) -> Option<&'static str>,
) -> Result<Slots> {
    if !args.len().is_multiple_of(WIDTH) {
        return Err(Error::arity(db.command().name));
    }
    let numbers = args.map(slot).collect::<Result<Vec<_>>>()?;
    let mut is_listed = vec![false; SLOTS];
    for run in numbers.chunks(WIDTH) {
        let (first, last) = (run[0], run[WIDTH - 1]);
        if first > last {
            return Err(format!(
                "ERR start slot number {first} is greater than end slot number {last}"
            )
            .into());
        }
        for slot in first..=last {
            let is_repeat = std::mem::replace(&mut is_listed[usize::from(slot)], true);
            if let Some(fault) = fault(slot).or(is_repeat.then_some("specified multiple times")) {
                return Err(format!("ERR Slot {slot} {fault}").into());
            }
        }
    }
    Ok((0..SLOTS as u16)
        .filter(|&slot| is_listed[usize::from(slot)])
        .collect())
}

/// CLUSTER FLUSHSLOTS
fn flushslots(state: &mut State, db: &Db, _: Args) -> Outcome {
    if db.size() > 0 {
        return Err(Error::new(
            "ERR DB must be empty to perform CLUSTER FLUSHSLOTS.",
        ));
    }
    state.remove_slots(&state.view().myself().slots.clone());
    Ok(None)
}

/// CLUSTER SETSLOT slot (MIGRATING node | IMPORTING node | NODE node | STABLE)
fn setslot(db: &mut Db, args: Args, out: Reply) -> Result {
    // Valkey passes it on to its replicas. This one learns of the outcome from the bus.
    match db.caller.is_replaying {
        true => out.ok(),
        false => change(db, args, out, move_slot),
    }
}

fn move_slot(state: &mut State, db: &Db, mut args: Args) -> Outcome {
    if state.view().is_replica() {
        return Err(Error::new("ERR Please use SETSLOT only with masters."));
    }
    let slot = slot(args.bytes()?)?;
    let change = match (args.keyword().as_deref(), args.next(), args.next()) {
        (Some(b"MIGRATING"), Some(node), None) => SlotChange::Migrating(node),
        (Some(b"IMPORTING"), Some(node), None) => SlotChange::Importing(node),
        (Some(b"NODE"), Some(node), None) => SlotChange::Node(node),
        (Some(b"STABLE"), None, _) => SlotChange::Stable,
        _ => {
            return Err(Error::new(
                "ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP",
            ));
        }
    };
    state
        .set_slot(slot, change, db.slot_size(slot) > 0)
        .map(|()| None)
}

/// CLUSTER REPLICATE node
fn replicate(state: &mut State, db: &Db, mut args: Args) -> Outcome {
    state.replicate(args.bytes()?, db.size() > 0).map(|()| None)
}

/// CLUSTER FAILOVER [FORCE | TAKEOVER]
fn failover(state: &mut State, _: &Db, args: Args) -> Outcome {
    let how = option(
        args,
        Failover::Agreed,
        [("FORCE", Failover::Force), ("TAKEOVER", Failover::Takeover)],
    )?;
    state.fail_over(how).map(|()| None)
}

/// CLUSTER BUMPEPOCH
fn bumpepoch(state: &mut State, _: &Db, _: Args) -> Outcome {
    let word = if state.bump_epoch() {
        "BUMPED"
    } else {
        "STILL"
    };
    Ok(Some(format!(
        "{word} {}",
        state.view().myself().config_epoch
    )))
}

/// CLUSTER SET-CONFIG-EPOCH epoch
fn set_config_epoch(state: &mut State, _: &Db, mut args: Args) -> Outcome {
    let epoch: i64 = args.parse()?;
    let epoch =
        u64::try_from(epoch).map_err(|_| format!("ERR Invalid config epoch specified: {epoch}"))?;
    state.set_config_epoch(epoch).map(|()| None)
}

/// CLUSTER RESET [HARD | SOFT]
fn reset(db: &mut Db, args: Args, out: Reply) -> Result {
    let replied = change(db, args, out, |state, db, args| {
        let is_hard = option(args, false, [("HARD", true), ("SOFT", false)])?;
        if !state.view().is_replica() && db.size() > 0 {
            return Err(Error::new(
                "ERR CLUSTER RESET can't be called with master nodes containing keys",
            ));
        }
        state.reset(is_hard);
        Ok(None)
    })?;
    // Only a replica has keys here, and they are its primary's.
    if db.size() > 0 {
        db.flush(0);
        db.journal(|record| _ = record.arg("FLUSHALL"));
    }
    Ok(replied)
}

/// The meaning of a command's one optional word.
fn option<T>(mut args: Args, default: T, words: [(&str, T); 2]) -> Result<T> {
    match args.len() {
        0 => Ok(default),
        1 => words
            .into_iter()
            .find(|(word, _)| args.accept(word))
            .map(|found| found.1)
            .ok_or(Error::SYNTAX),
        _ => Err(Error::SUBCOMMAND_SYNTAX),
    }
}
