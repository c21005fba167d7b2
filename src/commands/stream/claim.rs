//! Taking over entries that another consumer has left pending for too long.

use smallvec::SmallVec;

use super::consumer::{Member, visit};
use super::ids::{Ids, Start};
use super::{Guard, no_key_or_group};
use crate::commands::Keyword;
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::{Delivery, Entry, Id};

commands! {
    "xclaim key group consumer min-idle id [id ...] [IDLE ms] [TIME unix-ms] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]",
        -6, [Write, Fast], [key(1, &[Rw, Update])], [Stream], xclaim, "Hand the named pending entries to a consumer.";
    "xautoclaim key group consumer min-idle start [COUNT count] [JUSTID]",
        -6, [Write, Fast], [key(1, &[Rw, Delete])], [Stream], xautoclaim, "Find idle pending entries and hand them to a consumer.";
}

/// `XAUTOCLAIM` looks at no more than this many pending entries for each that it may return.
const ATTEMPTS_PER_ENTRY: usize = 10;
const MAX_COUNT: usize = i64::MAX as usize / size_of::<Id>();

/// XCLAIM key group consumer min-idle id [id ...] [IDLE ms] [TIME unix-ms] [RETRYCOUNT count]
/// [FORCE] [JUSTID] [LASTID id]
fn xclaim(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, group, consumer, now) = (args.key()?, args.bytes()?, args.bytes()?, db.now());
    let stream = write_with_group(db, key, group)?;
    let min_idle = args.parse_or(Error::new("ERR Invalid min-idle-time argument for XCLAIM"))?;
    let ids: Ids = args.map_while(|arg| Id::from_arg(arg).ok()).collect();
    args = args.after(ids.len());

    let (mut time, mut retry_count, mut last_id) = (now, None, Id::MIN);
    let (mut force, mut just_id) = (false, false);
    while let Some(arg) = args.next() {
        match (&*Keyword::new(arg), args.is_empty()) {
            (b"FORCE", _) => force = true,
            (b"JUSTID", _) => just_id = true,
            (b"IDLE", false) => time = now.saturating_sub(integer(&mut args, "IDLE")?),
            (b"TIME", false) => time = integer(&mut args, "TIME")?,
            (b"RETRYCOUNT", false) => {
                retry_count = u64::try_from(integer(&mut args, "RETRYCOUNT")?).ok()
            }
            (b"LASTID", false) => last_id = args.parse()?,
            _ => {
                return Err(Error::joined(&[
                    b"ERR Unrecognized XCLAIM option '",
                    arg,
                    b"'",
                ]));
            }
        }
    }

    out.with(|writer| {
        visit(stream, Member { group, consumer }, now, |visit, log| {
            visit.group.last_delivered = visit.group.last_delivered.max(last_id);
            // A client's clock may be off, which is no reason to refuse it.
            visit.delivery_time = if (0..now).contains(&time) { time } else { now };
            let mut find = log.finder();
            let claimed = ids.into_iter().filter_map(|id| {
                let Some(entry) = find(id) else {
                    visit.drop_pending(id);
                    return None;
                };
                let count = match visit.group.delivery(id) {
                    Some(delivery) if delivery.is_idle(min_idle, now) => {
                        count_after(delivery, just_id)
                    }
                    None if force => 1 + u64::from(!just_id),
                    _ => return None,
                };
                visit.deliver(id, retry_count.unwrap_or(count));
                Some(Claimed { entry, just_id })
            });
            writer.put(Array(claimed));
        });
    })
}

/// XAUTOCLAIM key group consumer min-idle start [COUNT count] [JUSTID]
fn xautoclaim(db: &mut Db, mut args: Args, out: Reply) -> Result {
    const BAD_COUNT: Error = Error::new("ERR COUNT must be > 0");
    let (key, group, consumer, now) = (args.key()?, args.bytes()?, args.bytes()?, db.now());
    let min_idle = args.parse_or(Error::new(
        "ERR Invalid min-idle-time argument for XAUTOCLAIM",
    ))?;
    let Start(start) = args.parse()?;
    let (mut count, mut just_id) = (100, false);
    while let Some(option) = args.keyword() {
        match &*option {
            b"COUNT" => count = args.at_least(1, BAD_COUNT)?,
            b"JUSTID" => just_id = true,
            _ => return Err(Error::SYNTAX),
        }
        if count > MAX_COUNT {
            return Err(BAD_COUNT);
        }
    }
    let stream = write_with_group(db, key, group)?;

    out.with(|writer| {
        visit(stream, Member { group, consumer }, now, |visit, log| {
            let (mut pending, mut find) = (visit.group.pending_from(start), log.finder());
            let found: SmallVec<[_; 16]> = pending
                .by_ref()
                .take(count * ATTEMPTS_PER_ENTRY)
                .map(|(id, delivery)| (id, find(id), delivery))
                .filter(|(_, entry, delivery)| entry.is_none() || delivery.is_idle(min_idle, now))
                .map(|(id, entry, delivery)| (id, entry, count_after(delivery, just_id)))
                .take(count)
                .collect();
            let cursor = pending.next().map_or(Id::MIN, |(id, _)| id);
            drop(pending);
            for &(id, entry, count) in &found {
                match entry {
                    Some(_) => visit.deliver(id, count),
                    None => visit.drop_pending(id),
                }
            }
            let claimed = found.iter().filter_map(|(_, entry, _)| *entry);
            let claimed = claimed.map(|entry| Claimed { entry, just_id });
            writer.put((
                cursor,
                Array(claimed),
                Array(visit.dropped().iter().copied()),
            ));
        });
    })
}

fn write_with_group<'d, 'a>(
    db: &'d mut Db<'a>,
    key: Key<'d>,
    group: &[u8],
) -> Result<Guard<'d, 'a>> {
    let stream = db
        .write::<Stream>(key)?
        .filter(|stream| stream.group(group).is_some());
    stream.ok_or_else(|| no_key_or_group(key, group, ""))
}

fn integer(args: &mut Args, option: &str) -> Result<i64> {
    args.parse()
        .map_err(|_| format!("ERR Invalid {option} option argument for XCLAIM").into())
}

/// A claim of the ID alone is no delivery.
fn count_after(delivery: &Delivery, just_id: bool) -> u64 {
    if just_id {
        delivery.count()
    } else {
        delivery.next_count()
    }
}

struct Claimed<'a> {
    entry: Entry<'a>,
    just_id: bool,
}

impl Encode for Claimed<'_> {
    fn encode(self, writer: &mut Writer) {
        if self.just_id {
            self.entry.id.encode(writer);
        } else {
            self.entry.encode(writer);
        }
    }
}
