//! The commands about a cluster. Those here are about slots and their keys; `report.rs` describes
//! the cluster, and `admin.rs` changes it.

pub mod admin;
pub mod report;

use std::ops::RangeInclusive;

use super::{Cluster, Slots};
use crate::commands::prelude::*;
use crate::commands::routing::Leave;
use crate::shard::{SLOTS, slot_of};
use crate::util::number::parse_i64;

commands! {
    "asking",
        1, [Fast], [], [Connection], |db, _, out| allow(db, Leave::ASKING_NEXT, true, out),
        "Have the next command served from a slot that is being imported.";
    "readonly",
        1, [Loading, Stale, Fast], [], [Connection], |db, _, out| allow(db, Leave::READONLY, true, out),
        "Have this replica serve reads rather than redirect them.";
    "readwrite",
        1, [Loading, Stale, Fast], [], [Connection], |db, _, out| allow(db, Leave::READONLY, false, out),
        "Undo READONLY.";
    "cluster|keyslot key",
        3, [Loading, Stale], [], [], keyslot, "Work out a key's slot.";
    "cluster|countkeysinslot slot",
        3, [Stale, AllShards], [], [], countkeysinslot, "Count the keys that this node has in a slot.";
    "cluster|getkeysinslot slot count",
        4, [Stale, AllShards], [], [], getkeysinslot, "List keys that this node has in a slot.";
    "cluster|slot-stats <SLOTSRANGE first last | ORDERBY metric [LIMIT count] [ASC | DESC]>",
        -4, [Loading, Stale, AllShards], [], [], slot_stats, "Count the keys in each slot of this node's shard.";
    "cluster|syncslots subcommand [argument ...]",
        -3, [Admin, NoAsyncLoading], [], [], syncslots, "For primaries: tell a replica of an atomic slot migration.";
    "trimslots RANGES count first last [first last ...]",
        -5, [Write, AllShards], [], [Keyspace, Dangerous], trimslots, "Delete the keys of slots that this node does not serve.";
}

/// ASKING, READONLY and READWRITE
fn allow(db: &mut Db, leave: Leave, is_given: bool, out: Reply) -> Result {
    Cluster::of(db.host())?;
    db.caller.leave.set(leave, is_given);
    out.ok()
}

/// CLUSTER KEYSLOT key
fn keyslot(db: &mut Db, mut args: Args, out: Reply) -> Result {
    Cluster::of(db.host())?;
    out.value(slot_of(args.bytes()?))
}

/// CLUSTER COUNTKEYSINSLOT slot
fn countkeysinslot(db: &mut Db, mut args: Args, out: Reply) -> Result {
    Cluster::of(db.host())?;
    let slot = in_range(args.parse()?).ok_or(Error::new("ERR Invalid slot"))?;
    out.value(db.slot_size(slot))
}

/// CLUSTER GETKEYSINSLOT slot count
fn getkeysinslot(db: &mut Db, mut args: Args, out: Reply) -> Result {
    Cluster::of(db.host())?;
    let (slot, count) = (
        in_range(args.parse()?),
        usize::try_from(args.parse::<i64>()?).ok(),
    );
    let (slot, count) = slot
        .zip(count)
        .ok_or(Error::new("ERR Invalid slot or number of keys"))?;
    out.array(db.slot_keys(slot).take(count))
}

/// CLUSTER SLOT-STATS (SLOTSRANGE first last | ORDERBY KEY-COUNT [LIMIT count] [ASC | DESC])
fn slot_stats(db: &mut Db, mut args: Args, out: Reply) -> Result {
    Cluster::of(db.host())?;
    let map = db.host().routing.map();
    let sizes = |run: RangeInclusive<u16>| {
        let slots = run.filter(|&slot| map.is_in_shard(slot));
        Vec::from_iter(slots.map(|slot| (slot, db.slot_size(slot))))
    };
    let sizes = if args.len() == 3 && args.accept("SLOTSRANGE") {
        let (first, last) = (slot(args.bytes()?)?, slot(args.bytes()?)?);
        if first > last {
            let text =
                format!("ERR Start slot number {first} is greater than end slot number {last}");
            return Err(text.into());
        }
        sizes(first..=last)
    } else if args.accept("ORDERBY") {
        let (limit, is_ascending) = ranking(args)?;
        let mut sizes = sizes(0..=SLOTS as u16 - 1);
        sizes.sort_by_key(|&(_, size)| {
            if is_ascending {
                size
            } else {
                usize::MAX - size
            }
        });
        sizes.truncate(limit);
        sizes
    } else {
        return Err(Error::SUBCOMMAND_SYNTAX);
    };
    out.with(|writer| {
        writer.each(Writer::array, sizes, |(slot, size), writer| {
            writer.array(2).put(slot).map(1).put("key-count").put(size);
        });
    })
}

/// What follows `ORDERBY`: how many slots are wanted, and whether the smallest come first.
fn ranking(mut args: Args) -> Result<(usize, bool)> {
    const BAD_LIMIT: Error =
        Error::new("ERR Limit has to lie in between 1 and 16384 (maximum number of slots).");
    if !args.accept("KEY-COUNT") {
        return Err(Error::new("ERR Unrecognized sort metric for ORDERBY."));
    }
    let (mut limit, mut is_ascending) = (None, None);
    while let Some(option) = args.keyword() {
        let is_repeat = match &*option {
            b"LIMIT" if !args.is_empty() => match args.parse_or::<i64>(BAD_LIMIT)? {
                count if (1..=SLOTS as i64).contains(&count) => {
                    limit.replace(count as usize).is_some()
                }
                _ => return Err(BAD_LIMIT),
            },
            word @ (b"ASC" | b"DESC") => is_ascending.replace(word == b"ASC").is_some(),
            _ => return Err(Error::SYNTAX),
        };
        if is_repeat {
            return Err(Error::new(
                "ERR Multiple filters of the same type are disallowed.",
            ));
        }
    }
    Ok((limit.unwrap_or(SLOTS), is_ascending.unwrap_or(false)))
}

/// CLUSTER SYNCSLOTS subcommand [argument ...]
fn syncslots(db: &mut Db, _: Args, out: Reply) -> Result {
    // Redis and Valkey keep their replicas informed. The keys come and go by other commands.
    match db.caller.is_replaying {
        true => out.ok(),
        false => Err(Error::new("ERR This node moves slots only key by key")),
    }
}

/// TRIMSLOTS RANGES count first last [first last ...]
fn trimslots(db: &mut Db, mut args: Args, out: Reply) -> Result {
    Cluster::of(db.host())?;
    if !args.accept("RANGES") {
        return Err(Error::new("ERR missing ranges argument"));
    }
    if args.parse::<i64>()?.checked_mul(2) != Some(args.len() as i64) {
        return Err(Error::new("ERR invalid number of ranges"));
    }
    let slots = admin::listed::<2>(db, args, |_| None)?;
    let map = db.host().routing.map();
    if let Some(slot) = slots.iter().find(|&slot| map.has_keys_of(slot))
        && !db.caller.is_replaying
    {
        return Err(format!("ERR the slot {slot} is served by this node").into());
    }
    // In one step, since the next command of a primary's may write to these slots.
    delete_keys(db, &slots, usize::MAX);
    out.ok()
}

/// Deletes at most `most` of the keys in these slots. The step must hold every shard.
pub fn delete_keys(db: &mut Db, slots: &Slots, most: usize) {
    let keys = slots.iter().flat_map(|slot| db.slot_keys(slot)).take(most);
    for key in Vec::from_iter(keys.map(|key| Key::new(key).to_owned())) {
        let mut entry = db.slot(key.key());
        let existed = entry.remove();
        entry.changed(Event::SILENT, existed.into());
        db.journal(|record| _ = record.arg("DEL").arg(key.key()));
    }
}

fn in_range(number: i64) -> Option<u16> {
    (0..SLOTS as i64).contains(&number).then_some(number as u16)
}

fn slot(arg: &[u8]) -> Result<u16> {
    let slot = parse_i64(arg).and_then(in_range);
    slot.ok_or(Error::new("ERR Invalid or out of range slot"))
}
