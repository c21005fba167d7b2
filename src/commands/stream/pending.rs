//! A group's pending entries: acknowledging them, giving them back, and listing them.

use super::ids::{self, End, Start};
use super::no_key_or_group;
use crate::commands::Keyword;
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::{Delivery, Group, Id};

commands! {
    "xack key group id [id ...]",
        -4, [Write, Fast], [key(1, &[Rw, Update])], [Stream], xack, "Say that a group is done with entries.";
    "xnack key group <SILENT | FAIL | FATAL> IDS count id [id ...] [RETRYCOUNT count] [FORCE]",
        -7, [Write, Fast], [key(1, &[Rw, Update])], [Stream], xnack, "Give pending entries back for any consumer to claim.";
    "xpending key group [[IDLE min-idle] start end count [consumer]]",
        -3, [Readonly], [key(1, &[Ro, Read])], [Stream], xpending, "List the entries that a group has yet to acknowledge.";
}

/// XACK key group id [id ...]
fn xack(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (Some(mut stream), name) = (db.write::<Stream>(args.key()?)?, args.bytes()?) else {
        return out.value(0);
    };
    let Some((group, _)) = stream.group_mut(name) else {
        return out.value(0);
    };
    let acknowledged = ids::parse_all(args)?
        .into_iter()
        .filter(|&id| group.acknowledge(id))
        .count();
    stream.changed_quietly(acknowledged);
    out.value(acknowledged)
}

/// XNACK key group <SILENT | FAIL | FATAL> IDS count id [id ...] [RETRYCOUNT count] [FORCE]
fn xnack(db: &mut Db, mut args: Args, out: Reply) -> Result {
    const BAD_COUNT: Error = Error::new("ERR numids must be a positive integer");
    const TOO_FEW: Error = Error::new("ERR number of IDs doesn't match numids");
    const BAD_RETRY_COUNT: Error = Error::new("ERR Invalid RETRYCOUNT value, must be >= 0");
    let (key, name) = (args.key()?, args.bytes()?);
    let mut stream = db
        .write::<Stream>(key)?
        .ok_or_else(|| no_key_or_group(key, name, ""))?;
    let (group, log) = stream
        .group_mut(name)
        .ok_or_else(|| no_key_or_group(key, name, ""))?;
    let recount: fn(u64) -> u64 = match &*Keyword::new(args.bytes()?) {
        b"SILENT" => |count| count.saturating_sub(1),
        b"FAIL" => |count| count,
        b"FATAL" => |_| i64::MAX as u64,
        _ => return Err(Error::new("ERR mode must be SILENT, FAIL, or FATAL")),
    };
    let (mut ids, mut retry_count, mut force) = (None, None, false);
    while let Some(arg) = args.next() {
        match (&*Keyword::new(arg), args.is_empty()) {
            (b"IDS", false) => {
                let count = args.at_least(1, BAD_COUNT)?;
                i32::try_from(count).or(Err(BAD_COUNT))?;
                ids = Some(args.split_off(count).ok_or(TOO_FEW)?);
            }
            (b"RETRYCOUNT", false) => {
                retry_count = Some(u64::try_from(args.parse::<i64>()?).or(Err(BAD_RETRY_COUNT))?);
            }
            (b"FORCE", _) => force = true,
            _ => {
                return Err(Error::joined(&[
                    b"ERR Unrecognized XNACK option '",
                    arg,
                    b"'",
                ]));
            }
        }
    }
    let mut released = 0;
    for id in ids::parse_all(ids.ok_or(Error::new("ERR syntax error, expected IDS keyword"))?)? {
        let count = match group.delivery(id) {
            Some(delivery) => delivery.count(),
            None if force && log.get(id).is_some() => 0,
            None => continue,
        };
        group.release(id, retry_count.unwrap_or(recount(count)));
        released += 1;
    }
    stream.changed_quietly(released);
    db.wake_waiters(key);
    out.value(released)
}

/// XPENDING key group [[IDLE min-idle] start end count [consumer]]
fn xpending(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, name, now) = (args.key()?, args.bytes()?, db.now());
    let query = (!args.is_empty()).then(|| Query::parse(args)).transpose()?;
    let group = db
        .read::<Stream>(key)?
        .and_then(|stream| stream.group(name));
    let group = group.ok_or_else(|| no_key_or_group(key, name, ""))?;
    let Some(query) = query else {
        return summarize(group, out);
    };
    let Some(consumer) = query.consumer else {
        return query.list(group.pending_from(query.start), now, out);
    };
    let ids = group
        .consumer(consumer)
        .into_iter()
        .flat_map(|it| it.pending_from(query.start));
    query.list(
        ids.filter_map(|id| Some((id, group.delivery(id)?))),
        now,
        out,
    )
}

fn summarize(group: &Group, out: Reply) -> Result {
    let Some((first, _)) = group.pending_from(Id::MIN).next() else {
        return out.value((0, Null, Null, NullArray));
    };
    let holders = group
        .consumers()
        .filter(|consumer| consumer.pending_len() > 0);
    let holders = holders.map(|consumer| (consumer.name(), consumer.pending_len().to_string()));
    out.value((
        group.pending_len(),
        first,
        group.last_pending(),
        Array(holders),
    ))
}

struct Query<'a> {
    min_idle: Millis,
    start: Id,
    end: Id,
    count: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Query<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self> {
        if !(3..=6).contains(&args.len()) {
            return Err(Error::SYNTAX);
        }
        let min_idle = if args.accept("IDLE") {
            args.parse()?
        } else {
            0
        };
        let (start, end, count) = (args.bytes()?, args.bytes()?, args.parse::<i64>()?);
        Ok(Self {
            min_idle,
            start: Start::from_arg(start)?.0,
            end: End::from_arg(end)?.0,
            count: count.try_into().unwrap_or(0),
            consumer: args.next(),
        })
    }

    fn list<'g>(
        &self,
        pending: impl Iterator<Item = (Id, &'g Delivery)>,
        now: Millis,
        out: Reply,
    ) -> Result {
        let in_range = pending.take_while(|(id, _)| *id <= self.end);
        let idle = in_range.filter(|(_, delivery)| delivery.is_idle(self.min_idle, now));
        out.array(
            idle.take(self.count)
                .map(|(id, delivery)| match delivery.owner() {
                    Some(owner) => (id, owner, delivery.idle_time(now), delivery.count()),
                    None => (id, &b""[..], -1, delivery.count()),
                }),
        )
    }
}
