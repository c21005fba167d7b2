//! Commands about a whole database. Each holds every shard, so it sees one instant.

use std::sync::atomic::Ordering::Relaxed;

use crate::commands::prelude::*;
use crate::commands::routing::outside_cluster;
use crate::commands::scan::{self, Cursor, ScanOptions};
use crate::util::glob;

commands! {
    "dbsize",
        1, [Readonly, Fast, AllShards], [], [Keyspace], dbsize, "Count the keys of the selected database.";
    "keys pattern",
        2, [Readonly, AllShards], [], [Keyspace, Dangerous], matching_keys, "List every key that matches a pattern.";
    "scan cursor [MATCH pattern] [COUNT count] [TYPE type]",
        -2, [Readonly, AllShards], [], [Keyspace], scan, "List the keys, a few at a time.";
    "randomkey",
        1, [Readonly, AllShards], [], [Keyspace], randomkey, "Pick a key by chance.";
    "flushdb [SYNC | ASYNC]",
        -1, [Write, AllShards], [], [Keyspace, Dangerous], flushdb, "Empty the selected database.";
    "flushall [SYNC | ASYNC]",
        -1, [Write, AllShards], [], [Keyspace, Dangerous], flushall, "Empty every database.";
    "swapdb database database",
        3, [Write, Fast, AllShards], [], [Keyspace, Dangerous], swapdb, "Exchange the keys of two databases.";
}

/// DBSIZE
fn dbsize(db: &mut Db, _: Args, out: Reply) -> Result {
    out.value(db.size())
}

/// KEYS pattern
fn matching_keys(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let pattern = args.bytes()?;
    // As a glob, `*` would miss the empty key.
    let matches = |key: &&[u8]| pattern == b"*" || glob::matches(pattern, key);
    out.array(db.entries().map(Entry::key).filter(matches))
}

/// SCAN cursor [MATCH pattern] [COUNT count] [TYPE type]
fn scan(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let Cursor(cursor) = args.parse()?;
    let options = ScanOptions::parse(args, None)?;
    let has_type = |entry: &Entry| {
        let name = entry.kind().name().as_bytes();
        options
            .type_name
            .is_none_or(|wanted| wanted.eq_ignore_ascii_case(name))
    };
    let (mut found, mut expired) = (Vec::new(), Vec::new());
    let next = db.scan(cursor, options.count, |entry| match entry.key() {
        key if !options.matches(key) => {}
        key if entry.is_expired(db.now()) => expired.push(Key::new(key).to_owned()),
        key => found.extend(has_type(entry).then_some(key)),
    });
    let replied = scan::page(out, next, found);
    // Operators run a scan to be rid of expired keys sooner.
    for key in expired {
        db.survives(key.key());
    }
    replied
}

/// RANDOMKEY
fn randomkey(db: &mut Db, _: Args, out: Reply) -> Result {
    out.value(db.random_key().as_ref().map(|key| Bulk(key.key())))
}

/// FLUSHDB [SYNC | ASYNC]
fn flushdb(db: &mut Db, args: Args, out: Reply) -> Result {
    check_flush_mode(args)?;
    db.flush(db.caller.database);
    out.ok()
}

/// FLUSHALL [SYNC | ASYNC]
fn flushall(db: &mut Db, args: Args, out: Reply) -> Result {
    check_flush_mode(args)?;
    for index in 0..db.config().databases {
        db.flush(index as u16);
    }
    db.host().was_replaced.store(true, Relaxed);
    out.ok()
}

/// In either mode the keys are gone at once, and their memory is freed in the background.
fn check_flush_mode(mut args: Args) -> Result<()> {
    _ = args.accept("SYNC") || args.accept("ASYNC");
    args.finish()
}

/// SWAPDB database database
fn swapdb(db: &mut Db, mut args: Args, out: Reply) -> Result {
    outside_cluster("ERR SWAPDB is not allowed in cluster mode")?;
    let one: i32 = args.parse_or(Error::new("ERR invalid first DB index"))?;
    let other: i32 = args.parse_or(Error::new("ERR invalid second DB index"))?;
    db.swap(
        db.database_index(one.into())?,
        db.database_index(other.into())?,
    );
    out.ok()
}
