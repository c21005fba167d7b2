//! `DEBUG`: those of Redis's tools for testing that mean something in Baton.

mod digest;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::commands::prelude::*;
use crate::commands::{Conditions, encoding_of};
use crate::shard::Usage;
use crate::{persist, rdb};

commands! {
    "debug subcommand [argument ...]",
        -2, [Admin, NoScript, Loading, Stale, Protected, AllShards, Barrier], [], [], debug, "Tools for testing the server.";
}

const HELP: &[&str] = &[
    "DEBUG <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
    "DIGEST",
    "    Sum up all the data as Redis does, to compare two servers. It holds every shard meanwhile.",
    "DIGEST-VALUE [<key> ...]",
    "    Sum up the values of those keys.",
    "ERROR <text>",
    "    Reply with that error.",
    "LOADAOF",
    "    Replace the data with what the append-only file holds.",
    "LOG <message>",
    "    Write a line to the log.",
    "OBJECT <key>",
    "    Show a value's encoding, its size in a snapshot, and when it was last used.",
    "PANIC",
    "    Crash.",
    "POPULATE <count> [<prefix>] [<size>]",
    "    Make strings called <prefix>:0 and up, where there are none.",
    "PROTOCOL <type>",
    "    Reply with a sample of that type, to test a client.",
    "RELOAD [NOSAVE]",
    "    Save a snapshot, and replace the data with what it holds.",
    "SET-ACTIVE-EXPIRE <0|1>",
    "    Say whether upkeep removes expired keys.",
    "SHARD <key>",
    "    Say which shard a key belongs to.",
    "SLEEP <seconds>",
    "    Hold every shard for that long.",
];

/// DEBUG subcommand [argument ...]
fn debug(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let subcommand = args.bytes()?;
    match (&*subcommand.to_ascii_uppercase(), args.len()) {
        (b"HELP", 0) => return out.array(HELP.iter().map(|line| Status(line))),
        (b"DIGEST", 0) => return out.value(digest::of_dataset(db)),
        (b"DIGEST-VALUE", _) => {
            return out.array(args.map(|key| digest::of_value(stored(db, Key::new(key)))));
        }
        (b"ERROR", 1) => return Err(Error::joined(&[args.bytes()?])),
        (b"LOADAOF", 0) => return persist::debug_loadaof(db, args, out),
        (b"LOG", 1) => log::warn!("DEBUG LOG: {}", args.bytes()?.escape_ascii()),
        (b"OBJECT", 1) => return out.value(Status(&object(db, args.key()?)?)),
        (b"PANIC", 0) => panic!("DEBUG PANIC"),
        (b"POPULATE", 1..=3) => populate(db, args)?,
        (b"PROTOCOL", 1) => return protocol(args.bytes()?, out),
        (b"RELOAD", _) => return persist::debug_reload(db, args, out),
        (b"SET-ACTIVE-EXPIRE", 1) => {
            (db.host().expires_actively).store(args.parse::<i64>()? != 0, Relaxed)
        }
        (b"SHARD", 1) => return out.value(Key::new(args.bytes()?).shard(db.host().shards)),
        (b"SLEEP", 1) => {
            std::thread::sleep(Duration::try_from_secs_f64(args.parse()?).unwrap_or_default())
        }
        _ => return Err(Error::SUBCOMMAND_SYNTAX),
    }
    out.ok()
}

/// A key's entry, even if it is overdue.
fn stored<'d>(db: &'d Db, key: Key) -> Option<&'d Entry> {
    let part = db
        .parts(db.caller.database)
        .nth(key.shard(db.host().shards));
    part?.keys.get(key)
}

/// DEBUG OBJECT key
fn object(db: &Db, key: Key) -> Result<String> {
    /// A payload's type, version and checksum.
    const FRAMING: usize = 11;
    let entry = stored(db, key).ok_or(Error::new("ERR no such key"))?;
    let size = rdb::dump(entry, db.config().rdbcompression).len() - FRAMING;
    let (lru, idle) = match db.meter().usage(entry) {
        Usage::IdleSeconds(idle) => (
            (db.now() as u64 / 1000).wrapping_sub(idle) % (1 << 24),
            idle,
        ),
        Usage::Frequency(count) => (count.into(), 0),
    };
    Ok(format!(
        "Value at:{:p} refcount:1 encoding:{} serializedlength:{size} lru:{lru} lru_seconds_idle:{idle}",
        entry.key().as_ptr(),
        encoding_of(entry),
    ))
}

/// DEBUG POPULATE count [prefix] [size]
fn populate(db: &mut Db, mut args: Args) -> Result<()> {
    let count = args.at_least(0, Error::NOT_POSITIVE)?;
    let prefix = args.next().unwrap_or(b"key");
    let size = if args.is_empty() {
        0
    } else {
        args.at_least(0, Error::NOT_POSITIVE)?
    };
    if size > db.config().proto_max_bulk_len {
        return Err(Error::STRING_TOO_LONG);
    }
    // The journal would get this command, which neither a replica nor a restart should have to run.
    if db.is_journaling() || db.host().conditions().contains(Conditions::LOADING) {
        return Err(Error::new(
            "ERR DEBUG POPULATE is refused while loading, and with an append-only file or replicas",
        ));
    }
    for number in 0..count {
        let name = [prefix, format!(":{number}").as_bytes()].concat();
        let mut slot = db.slot(Key::new(&name));
        if !slot.exists() {
            let mut value = format!("value:{number}").into_bytes();
            value.resize(if size == 0 { value.len() } else { size }, 0);
            slot.set_string(&value, None);
            slot.changed(Event::string("set"), 1);
        }
    }
    Ok(())
}

/// DEBUG PROTOCOL type. The test suites of client libraries expect these very samples.
fn protocol(kind: &[u8], out: Reply) -> Result {
    const UNKNOWN: Error = Error::new(
        "ERR Wrong protocol type name. Please use one of the following: \
         string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false",
    );
    out.try_with(|writer| {
        match &*kind.to_ascii_lowercase() {
            b"string" => writer.put("Hello World"),
            b"integer" => writer.put(12345),
            b"double" => writer.double_text(b"3.141"),
            b"bignum" => writer.big_number(b"1234567999999999999999999999999999999"),
            b"null" => writer.null(),
            b"array" => writer.put(Array(0..3)),
            b"set" => writer.each(Writer::set, 0..3, Encode::encode),
            b"map" => writer.each(Writer::map, 0..3, |n, writer| {
                _ = writer.put(n).boolean(n == 1)
            }),
            b"attrib" => {
                if writer.is_resp3() {
                    writer
                        .raw(b"|1\r\n")
                        .put("key-popularity")
                        .put(("key:123", 90));
                }
                writer.put("Some real reply following the attribute")
            }
            b"push" if writer.is_resp3() => {
                writer.put("Some real reply following the push reply");
                writer.push(2).put("server-cpu-usage").put(42)
            }
            b"push" => return Err(Error::new("ERR RESP2 is not supported by this command")),
            b"verbatim" => writer.verbatim(b"txt", b"This is a verbatim\nstring"),
            b"true" => writer.boolean(true),
            b"false" => writer.boolean(false),
            _ => return Err(UNKNOWN),
        };
        Ok(())
    })
}
