//! A value as bytes that another server can take, Redis and Valkey included.

use super::transfer::put;
use crate::commands::deadline::{Unit, expire_at_once};
use crate::commands::prelude::*;
use crate::rdb::{self, Cause, Decoder, Payload, Usage};

commands! {
    "dump key",
        2, [Readonly], [key(1, &[Ro, Read])], [Keyspace], dump, "Give a key's value as bytes for RESTORE.";
    "restore key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds | FREQ frequency]",
        -4, [Write, DenyOom], [key(1, &[Ow, Update])], [Keyspace, Dangerous], restore, "Make a key from bytes that DUMP gave.";
    "restore-asking key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds | FREQ frequency]",
        -4, [Write, DenyOom, Asking], [key(1, &[Ow, Update])], [Keyspace, Dangerous], restore, "RESTORE into a slot that is being imported.";
}

/// Checks the version and the checksum of a client's payload.
pub fn open_payload(bytes: &[u8]) -> Result<Payload<'_>> {
    Payload::open(bytes).or(Err(Error::new(
        "ERR DUMP payload version or checksum are wrong",
    )))
}

/// DUMP key
fn dump(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let compress = db.config().rdbcompression;
    let entry = db.entry(args.key()?);
    out.value(entry.map(|entry| Bulk(rdb::dump(entry, compress))))
}

/// RESTORE key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds | FREQ frequency]
fn restore(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, ttl) = (args.key()?, args.bytes()?);
    let (after_ttl, payload) = (args, args.bytes()?);
    let options = Options::parse(args)?;
    if !options.replaces && db.slot(key).exists() {
        return Err(Error::new("BUSYKEY Target key name already exists."));
    }
    let deadline = match i64::from_arg(ttl)? {
        ..0 => return Err(Error::new("ERR Invalid TTL value, must be >= 0")),
        0 => None,
        ttl => Some(options.unit.deadline(db, ttl)?),
    };
    let entry = open_payload(payload)?
        .entry(&Decoder::new(db.config()), key.bytes(), deadline)
        .map_err(bad_format)?;

    match deadline {
        Some(deadline) if db.is_past(deadline) => {
            entry.discard();
            expire_at_once(db.slot(key));
            return out.ok();
        }
        Some(deadline) if options.unit == Unit::Px => db.journal(|record| {
            record
                .arg("RESTORE")
                .arg(key)
                .int(deadline)
                .args(after_ttl)
                .arg("ABSTTL");
        }),
        _ => {}
    }
    put(db, key, entry, |db| {
        db.notify(Event::generic("restore"), key)
    });
    if let (Some(usage), Some(entry)) = (options.usage, db.peek(key)) {
        db.meter().restore(entry, Some(usage));
    }
    out.ok()
}

/// Where a payload is sound and Baton is what falls short, the reply says so.
fn bad_format(cause: Cause) -> Error {
    match cause {
        Cause::Module(_) | Cause::Unsupported(_) => format!("ERR Bad data format: {cause}").into(),
        _ => Error::new("ERR Bad data format"),
    }
}

struct Options {
    replaces: bool,
    unit: Unit,
    usage: Option<Usage>,
}

impl Options {
    fn parse(mut args: Args) -> Result<Self> {
        const BAD_IDLE: Error = Error::new("ERR Invalid IDLETIME value, must be >= 0");
        const BAD_FREQ: Error = Error::new("ERR Invalid FREQ value, must be >= 0 and <= 255");
        let (mut replaces, mut unit, mut usage) = (false, Unit::Px, None);
        while let Some(option) = args.keyword() {
            match (&*option, usage) {
                (b"REPLACE", _) => replaces = true,
                (b"ABSTTL", _) => unit = Unit::PxAt,
                (b"IDLETIME", None | Some(Usage::IdleSeconds(_))) => {
                    let seconds = args.parse::<i64>()?.try_into().or(Err(BAD_IDLE))?;
                    usage = Some(Usage::IdleSeconds(seconds));
                }
                (b"FREQ", None | Some(Usage::Frequency(_))) => {
                    let frequency = args.parse::<i64>()?.try_into().or(Err(BAD_FREQ))?;
                    usage = Some(Usage::Frequency(frequency));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(Self {
            replaces,
            unit,
            usage,
        })
    }
}
