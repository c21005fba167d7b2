//! Giving a value, with its deadline, another name or another database.
//!
//! None of these copies a large value: it is handed over, or shared until one side writes.

use crate::commands::prelude::*;
use crate::commands::routing::outside_cluster;

commands! {
    "rename key new-key",
        3, [Write], [key(1, &[Rw, Read, Delete]), key(2, &[Ow, Update])], [Keyspace], |db, args, out| rename(db, args, true).and_then(|_| out.ok()), "Give a key another name.";
    "renamenx key new-key",
        3, [Write, Fast], [key(1, &[Rw, Read, Delete]), key(2, &[Ow, Insert])], [Keyspace], |db, args, out| out.value(rename(db, args, false)?), "Give a key another name, if that is free.";
    "move key database",
        3, [Write, Fast], [key(1, &[Rw, Read, Update])], [Keyspace], move_key, "Take a key to another database.";
    "copy key new-key [DB database] [REPLACE]",
        -3, [Write, DenyOom], [key(1, &[Ro, Read]), key(2, &[Ow, Update])], [Keyspace], copy, "Store a key's value under another key too.";
}

const SAME_KEY: Error = Error::new("ERR source and destination objects are the same");

/// RENAME key new-key, and RENAMENX. Says whether anything changed.
fn rename(db: &mut Db, mut args: Args, replaces: bool) -> Result<bool> {
    let (from, to) = (args.key()?, args.key()?);
    if !db.slot(from).exists() {
        return Err(Error::NO_SUCH_KEY);
    }
    if from == to || db.slot(to).exists() && !replaces {
        return Ok(false);
    }
    let entry = take(db, from)?.renamed(to.bytes());
    put(db, to, entry, |db| {
        db.notify(Event::generic("rename_from"), from);
        db.notify(Event::generic("rename_to"), to);
    });
    Ok(true)
}

/// MOVE key database
fn move_key(db: &mut Db, mut args: Args, out: Reply) -> Result {
    outside_cluster("ERR MOVE is not allowed in cluster mode")?;
    let (key, target) = (args.key()?, database(db, &mut args)?);
    let source = db.caller.database;
    if source == target {
        return Err(SAME_KEY);
    }
    if !db.slot(key).exists() || db.in_database(target, |db| db.slot(key).exists()) {
        return out.value(0);
    }
    let entry = take(db, key)?;
    db.in_database(target, |db| {
        put(db, key, entry, |db| {
            db.in_database(source, |db| db.notify(Event::generic("move_from"), key));
            db.notify(Event::generic("move_to"), key);
        });
    });
    out.value(1)
}

/// COPY key new-key [DB database] [REPLACE]
fn copy(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (from, to) = (args.key()?, args.key()?);
    let (mut target, mut replaces) = (db.caller.database, false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"DB" => {
                if args.get(0).is_some_and(|index| index != b"0") {
                    outside_cluster(
                        "ERR Copying to another database is not allowed in cluster mode",
                    )?;
                }
                target = database(db, &mut args)?;
            }
            b"REPLACE" => replaces = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    if (from, db.caller.database) == (to, target) {
        return Err(SAME_KEY);
    }
    let Some(entry) = db.entry(from).cloned() else {
        return out.value(0);
    };
    db.in_database(target, |db| {
        let may_copy = replaces || !db.slot(to).exists();
        if may_copy {
            put(db, to, entry.renamed(to.bytes()), |db| {
                db.notify(Event::generic("copy_to"), to)
            });
        }
        out.value(may_copy)
    })
}

fn database(db: &Db, args: &mut Args) -> Result<u16> {
    db.database_index(args.parse::<i32>()?.into())
}

/// Removes a key whose value is about to be [`put`] elsewhere, which counts as the one change.
fn take(db: &mut Db, key: Key) -> Result<Entry> {
    let mut slot = db.slot(key);
    let entry = slot.take().ok_or(Error::NO_SUCH_KEY)?;
    slot.changed_uncounted();
    Ok(entry)
}

/// Stores `entry` under `key`. Listeners hear that the key is new, then what `announce` says, and
/// last what it replaced.
pub(super) fn put(db: &mut Db, key: Key, entry: Entry, announce: impl FnOnce(&mut Db)) {
    let mut slot = db.slot(key);
    let (old, new) = (slot.entry().map(Entry::kind), entry.kind());
    slot.remove();
    slot.put(entry);
    slot.changed(Event::SILENT, 1);
    announce(db);
    if let Some(old) = old {
        db.notify_replaced(key, old != new);
    }
}
