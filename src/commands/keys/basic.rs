//! Deleting keys, and asking about them.

use crate::commands::prelude::*;
use crate::shard::Usage;
use crate::util::number::parse_i64;

commands! {
    "del key [key ...]",
        -2, [Write, SplitSum], [keys(1, -1, 1, &[Rm, Delete])], [Keyspace], del, "Delete keys.";
    "unlink key [key ...]",
        -2, [Write, Fast, SplitSum], [keys(1, -1, 1, &[Rm, Delete])], [Keyspace], del, "The same as DEL, which also frees large values in the background.";
    "exists key [key ...]",
        -2, [Readonly, Fast, SplitSum], [keys(1, -1, 1, &[Ro])], [Keyspace], exists, "Count the keys that exist.";
    "touch key [key ...]",
        -2, [Readonly, Fast, SplitSum], [keys(1, -1, 1, &[Ro])], [Keyspace], touch, "Mark keys as just used.";
    "type key",
        2, [Readonly, Fast], [key(1, &[Ro])], [Keyspace], type_of, "Name the type of a key's value.";
    "object|encoding key",
        3, [Readonly], [key(2, &[Ro])], [Keyspace], encoding, "Name the form in which a value is kept.";
    "object|refcount key",
        3, [Readonly], [key(2, &[Ro])], [Keyspace], refcount, "Count the keys that own a value: always one.";
    "object|idletime key",
        3, [Readonly], [key(2, &[Ro])], [Keyspace], idletime, "Count the seconds since a key was used.";
    "object|freq key",
        3, [Readonly], [key(2, &[Ro])], [Keyspace], freq, "Say how often a key is used, under an LFU policy.";
    "memory|usage key [SAMPLES count]",
        -3, [Readonly], [key(2, &[Ro])], [], memory_usage, "Count the bytes that a key and its value take.";
}

/// DEL key [key ...]
fn del(db: &mut Db, args: Args, out: Reply) -> Result {
    out.value(db.count_keys(args, |db, key| {
        let mut slot = db.slot(key);
        let existed = slot.remove();
        slot.changed(Event::DEL, existed.into());
        existed
    }))
}

/// EXISTS key [key ...]
fn exists(db: &mut Db, args: Args, out: Reply) -> Result {
    out.value(db.count_keys(args, |db, key| db.inspect(key).is_some()))
}

/// TOUCH key [key ...]
fn touch(db: &mut Db, args: Args, out: Reply) -> Result {
    // This is the one use of a key that CLIENT NO-TOUCH does not hide.
    let no_touch = std::mem::take(&mut db.caller.no_touch);
    let found = db.count_keys(args, |db, key| db.entry(key).is_some());
    db.caller.no_touch = no_touch;
    out.value(found)
}

/// TYPE key
fn type_of(db: &mut Db, mut args: Args, out: Reply) -> Result {
    out.status(
        db.inspect(args.key()?)
            .map_or("none", |entry| entry.kind().name()),
    )
}

/// Like [`Db::inspect`], but a miss is not announced.
fn examine<'d>(db: &'d mut Db, key: Key) -> Option<&'d Entry> {
    if !db.survives(key) {
        db.stats().misses.add(1);
        return None;
    }
    db.inspect(key)
}

/// OBJECT ENCODING key
fn encoding(db: &mut Db, mut args: Args, out: Reply) -> Result {
    out.value(examine(db, args.key()?).map(encoding_of))
}

/// What Redis calls the like form of a value, or of a string that has just been set.
pub fn encoding_of(entry: &Entry) -> &'static str {
    const MAX_EMBEDDED: usize = 41;
    if let Some(collection) = entry.as_collection() {
        return collection.encoding_name();
    }
    let value = entry.as_string().unwrap_or_default();
    match parse_i64(&value) {
        Some(_) => "int",
        None if entry.key().len() + value.len() <= MAX_EMBEDDED => "embstr",
        None => "raw",
    }
}

/// OBJECT REFCOUNT key
fn refcount(db: &mut Db, mut args: Args, out: Reply) -> Result {
    out.value(examine(db, args.key()?).map(|_| 1))
}

fn usage(db: &mut Db, key: Key) -> Option<Usage> {
    let meter = *db.meter();
    examine(db, key).map(|entry| meter.usage(entry))
}

/// OBJECT IDLETIME key
fn idletime(db: &mut Db, mut args: Args, out: Reply) -> Result {
    match usage(db, args.key()?) {
        Some(Usage::IdleSeconds(seconds)) => out.value(seconds),
        Some(Usage::Frequency(_)) => Err(untracked("is selected, idle time")),
        None => out.null(),
    }
}

/// OBJECT FREQ key
fn freq(db: &mut Db, mut args: Args, out: Reply) -> Result {
    match usage(db, args.key()?) {
        Some(Usage::Frequency(count)) => out.value(count),
        Some(Usage::IdleSeconds(_)) => Err(untracked("is not selected, access frequency")),
        None => out.null(),
    }
}

fn untracked(what: &str) -> Error {
    format!(
        "ERR An LFU maxmemory policy {what} not tracked. Please note that when switching between \
         policies at runtime LRU and LFU data will take some time to adjust."
    )
    .into()
}

/// MEMORY USAGE key [SAMPLES count]
fn memory_usage(db: &mut Db, mut args: Args, out: Reply) -> Result {
    /// A key's share of the table: its address and its tag.
    const TABLE_SLOT: usize = 8;
    let (key, mut samples) = (args.key()?, 5);
    while args.accept("SAMPLES") {
        samples = match args.parse::<i64>()? {
            ..0 => return Err(Error::SYNTAX),
            0 => usize::MAX,
            count => count as usize,
        };
    }
    args.finish()?;
    out.value(
        db.peek(key)
            .map(|entry| TABLE_SLOT + entry.heap_size(samples)),
    )
}
