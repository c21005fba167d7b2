//! The commands about a cluster. Those here are about slots and their keys; `report.rs` describes
//! the cluster, and `admin.rs` changes it.

pub mod admin;
pub mod report;

use super::Cluster;
use crate::commands::prelude::*;
use crate::commands::routing::Leave;
use crate::shard::{SLOTS, slot_of};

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
    let slot = slot(args.parse()?).ok_or(Error::new("ERR Invalid slot"))?;
    out.value(db.slot_size(slot))
}

/// CLUSTER GETKEYSINSLOT slot count
fn getkeysinslot(db: &mut Db, mut args: Args, out: Reply) -> Result {
    Cluster::of(db.host())?;
    let (slot, count) = (
        slot(args.parse()?),
        usize::try_from(args.parse::<i64>()?).ok(),
    );
    let (slot, count) = slot
        .zip(count)
        .ok_or(Error::new("ERR Invalid slot or number of keys"))?;
    out.array(db.slot_keys(slot).take(count))
}

fn slot(number: i64) -> Option<u16> {
    (0..SLOTS as i64).contains(&number).then_some(number as u16)
}
