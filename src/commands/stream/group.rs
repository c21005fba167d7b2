//! `XGROUP`: making and removing groups and their consumers.

use super::{Guard, changed_quietly, ids, no_group, write_or_create};
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::{Group, Id};

commands! {
    "xgroup|create key group <id | $> [MKSTREAM] [ENTRIESREAD count]",
        -5, [Write, DenyOom], [key(2, &[Rw, Insert])], [Stream], create, "Start a consumer group on a stream.";
    "xgroup|setid key group <id | $> [ENTRIESREAD count]",
        -5, [Write], [key(2, &[Rw, Update])], [Stream], set_id, "Move a group to another place in its stream.";
    "xgroup|destroy key group",
        4, [Write], [key(2, &[Rw, Delete])], [Stream], destroy, "Remove a group, with its consumers and pending entries.";
    "xgroup|createconsumer key group consumer",
        5, [Write, DenyOom], [key(2, &[Rw, Insert])], [Stream], create_consumer, "Add a consumer to a group.";
    "xgroup|delconsumer key group consumer",
        5, [Write], [key(2, &[Rw, Delete])], [Stream], delete_consumer, "Remove a consumer, with its pending entries.";
}

const NO_STREAM: Error = Error::new(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to \
     use the MKSTREAM option to create an empty stream automatically.",
);

/// XGROUP CREATE key group <id | $> [MKSTREAM] [ENTRIESREAD count]
fn create(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, name, id) = (args.key()?, args.bytes()?, args.bytes()?);
    let is_too_long = args.len() > 3;
    let (mut may_create, mut entries_read) = (false, None);
    while let Some(option) = args.keyword() {
        match &*option {
            b"MKSTREAM" => may_create = true,
            b"ENTRIESREAD" if !args.is_empty() => entries_read = parse_entries_read(&mut args)?,
            _ => return Err(Error::SUBCOMMAND_SYNTAX),
        }
    }
    let mut stream = write_or_create(db, key)?;
    if stream.is_new() && !may_create {
        return Err(NO_STREAM);
    }
    if is_too_long {
        return Err(Error::SUBCOMMAND_SYNTAX);
    }
    let counters = stream.log().counters();
    let id = if id == b"$" {
        counters.last_id
    } else {
        Id::from_arg(id)?
    };
    let entries_read = entries_read.map(|read| read.min(counters.entries_added));
    if !stream.add_group(name, Group::new(id, entries_read)) {
        return Err(Error::new("BUSYGROUP Consumer Group name already exists"));
    }
    if stream.is_new() {
        stream.changed(Event::stream("xgroup-create"), 1);
    } else {
        changed_quietly(stream, "xgroup-create");
    }
    out.ok()
}

/// XGROUP SETID key group <id | $> [ENTRIESREAD count]
fn set_id(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, name, id) = (args.key()?, args.bytes()?, args.bytes()?);
    let (is_too_long, mut entries_read) = (args.len() > 2, None);
    while args.len() > 1 && args.accept("ENTRIESREAD") {
        entries_read = parse_entries_read(&mut args)?;
    }
    if !args.is_empty() {
        return Err(Error::SUBCOMMAND_SYNTAX);
    }
    let mut stream = write(db, key)?;
    let (group, log) = stream.group_mut(name).ok_or_else(|| no_group(key, name))?;
    if is_too_long {
        return Err(Error::SUBCOMMAND_SYNTAX);
    }
    let counters = log.counters();
    group.last_delivered = if id == b"$" {
        counters.last_id
    } else {
        ids::bound(id, 0)?
    };
    group.entries_read = entries_read.map(|read| read.min(counters.entries_added));
    changed_quietly(stream, "xgroup-setid");
    out.ok()
}

/// XGROUP DESTROY key group
fn destroy(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, name) = (args.key()?, args.bytes()?);
    let mut stream = write(db, key)?;
    if !stream.remove_group(name) {
        return out.value(0);
    }
    changed_quietly(stream, "xgroup-destroy");
    db.wake_waiters(key);
    out.value(1)
}

/// XGROUP CREATECONSUMER key group consumer
fn create_consumer(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, name, consumer, now) = (args.key()?, args.bytes()?, args.bytes()?, db.now());
    let mut stream = write(db, key)?;
    let (group, _) = stream.group_mut(name).ok_or_else(|| no_group(key, name))?;
    let is_new = group.add_consumer(consumer, now, None);
    if is_new {
        changed_quietly(stream, "xgroup-createconsumer");
    }
    out.value(is_new)
}

/// XGROUP DELCONSUMER key group consumer
fn delete_consumer(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, name, consumer) = (args.key()?, args.bytes()?, args.bytes()?);
    let mut stream = write(db, key)?;
    let (group, _) = stream.group_mut(name).ok_or_else(|| no_group(key, name))?;
    let pending = group.remove_consumer(consumer);
    if pending.is_some() {
        changed_quietly(stream, "xgroup-delconsumer");
    }
    out.value(pending.unwrap_or(0))
}

fn write<'d, 'a>(db: &'d mut Db<'a>, key: Key<'d>) -> Result<Guard<'d, 'a>> {
    db.write::<Stream>(key)?.ok_or(NO_STREAM)
}

/// -1 stands for unknown.
fn parse_entries_read(args: &mut Args) -> Result<Option<u64>> {
    match args.parse::<i64>()? {
        ..-1 => Err(Error::new(
            "ERR value for ENTRIESREAD must be positive or -1",
        )),
        read => Ok(read.try_into().ok()),
    }
}
