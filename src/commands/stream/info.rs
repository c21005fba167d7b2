//! `XINFO`: describing a stream, its groups and their consumers.

use super::no_group;
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::{Consumer, Group, Id, Log};

commands! {
    "xinfo|stream key [FULL [COUNT count]]",
        -3, [Readonly], [key(2, &[Ro, Read])], [Stream], stream, "Describe a stream.";
    "xinfo|groups key",
        3, [Readonly], [key(2, &[Ro, Read])], [Stream], groups, "Describe the groups of a stream.";
    "xinfo|consumers key group",
        4, [Readonly], [key(2, &[Ro, Read])], [Stream], consumers, "Describe the consumers of a group.";
}

/// How many items of each list `FULL` shows, unless told otherwise.
const DEFAULT_COUNT: usize = 10;

/// A reply that is a map with these fields.
macro_rules! map {
    ($($name:literal => $value:expr,)+) => {
        Written(move |writer: &mut Writer| {
            writer.map([$($name),+].len())$(.put($name).put($value))+;
        })
    };
}

struct Written<F>(F);

impl<F: FnOnce(&mut Writer)> Encode for Written<F> {
    fn encode(self, writer: &mut Writer) {
        self.0(writer);
    }
}

/// XINFO STREAM key [FULL [COUNT count]]
fn stream(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let now = db.now();
    let stream = db.read::<Stream>(args.key()?)?.ok_or(Error::NO_SUCH_KEY)?;
    let is_full = args.accept("FULL");
    let mut count = DEFAULT_COUNT;
    if is_full && args.len() == 2 && args.accept("COUNT") {
        count = match args.parse::<i64>()? {
            0 => usize::MAX,
            count => count.try_into().unwrap_or(DEFAULT_COUNT),
        };
    }
    args.finish().or(Err(Error::SUBCOMMAND_SYNTAX))?;
    let log = stream.log();
    out.with(|writer| {
        writer.map(OVERVIEW_FIELDS + if is_full { 2 } else { 3 });
        write_overview(writer, stream, now);
        if is_full {
            let groups = stream
                .groups()
                .map(|(name, group)| full_group(name, group, log, count));
            writer
                .put("entries")
                .put(Array(log.range(Id::MIN, Id::MAX).take(count)));
            writer.put("groups").put(Array(groups));
        } else {
            writer.put("groups").put(stream.group_count());
            writer.put("first-entry").put(log.first());
            writer.put("last-entry").put(log.last());
        }
    })
}

const OVERVIEW_FIELDS: usize = 13;

fn write_overview(writer: &mut Writer, stream: &Stream, now: Millis) {
    let (log, producers) = (stream.log(), stream.producers());
    let messages: usize = producers
        .iter(now)
        .map(|(_, messages)| messages.len())
        .sum();
    writer.put("length").put(log.len());
    // Clients expect both. There is no radix tree, so each is the number of packed nodes.
    writer.put("radix-tree-keys").put(log.node_count());
    writer.put("radix-tree-nodes").put(log.node_count());
    writer.put("last-generated-id").put(log.counters().last_id);
    writer
        .put("max-deleted-entry-id")
        .put(log.counters().max_deleted_id);
    writer
        .put("entries-added")
        .put(log.counters().entries_added);
    writer.put("recorded-first-entry-id").put(log.first_id());
    writer
        .put("idmp-duration")
        .put(producers.window().seconds());
    writer.put("idmp-maxsize").put(producers.window().size());
    writer.put("pids-tracked").put(producers.iter(now).count());
    writer.put("iids-tracked").put(messages);
    writer.put("iids-added").put(producers.recorded);
    writer.put("iids-duplicates").put(producers.duplicates);
}

fn full_group(name: &[u8], group: &Group, log: &Log, count: usize) -> impl Encode {
    let pending = group.pending_from(Id::MIN).take(count);
    let pending =
        pending.map(|(id, it)| (id, it.owner().unwrap_or_default(), it.time(), it.count()));
    map! {
        "name" => name,
        "last-delivered-id" => group.last_delivered,
        "entries-read" => group.entries_read,
        "lag" => group.lag(log),
        "pel-count" => group.pending_len(),
        "nacked-count" => group.released_len(),
        "pending" => Array(pending),
        "consumers" => Array(group.consumers().map(|it| full_consumer(it, group, count))),
    }
}

fn full_consumer(consumer: &Consumer, group: &Group, count: usize) -> impl Encode {
    let pending = consumer.pending_from(Id::MIN).take(count);
    let pending = pending.filter_map(|id| group.delivery(id).map(|it| (id, it.time(), it.count())));
    map! {
        "name" => consumer.name(),
        "seen-time" => consumer.seen_at,
        "active-time" => consumer.active_at.unwrap_or(-1),
        "pel-count" => consumer.pending_len(),
        "pending" => Array(pending),
    }
}

/// XINFO GROUPS key
fn groups(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let stream = db.read::<Stream>(args.key()?)?.ok_or(Error::NO_SUCH_KEY)?;
    out.array(stream.groups().map(|(name, group)| {
        map! {
            "name" => name,
            "consumers" => group.consumer_count(),
            "pending" => group.pending_len(),
            "last-delivered-id" => group.last_delivered,
            "entries-read" => group.entries_read,
            "lag" => group.lag(stream.log()),
        }
    }))
}

/// XINFO CONSUMERS key group
fn consumers(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, name, now) = (args.key()?, args.bytes()?, db.now());
    let stream = db.read::<Stream>(key)?.ok_or(Error::NO_SUCH_KEY)?;
    let group = stream.group(name).ok_or_else(|| no_group(key, name))?;
    let since = |time| now.saturating_sub(time).max(0);
    out.array(group.consumers().map(|consumer| {
        map! {
            "name" => consumer.name(),
            "pending" => consumer.pending_len(),
            "idle" => since(consumer.seen_at),
            "inactive" => consumer.active_at.map_or(-1, since),
        }
    }))
}
