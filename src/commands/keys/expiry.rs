//! Setting and reading the deadlines of keys.

use crate::commands::Keyword;
use crate::commands::deadline::{self, Unit};
use crate::commands::prelude::*;

commands! {
    "expire key seconds [NX | XX | GT | LT]",
        -3, [Write, Fast], [key(1, &[Rw, Update])], [Keyspace], |db, args, out| expire(db, args, out, Unit::Ex), "Let a key live for some seconds.";
    "pexpire key milliseconds [NX | XX | GT | LT]",
        -3, [Write, Fast], [key(1, &[Rw, Update])], [Keyspace], |db, args, out| expire(db, args, out, Unit::Px), "Let a key live for some milliseconds.";
    "expireat key unix-seconds [NX | XX | GT | LT]",
        -3, [Write, Fast], [key(1, &[Rw, Update])], [Keyspace], |db, args, out| expire(db, args, out, Unit::ExAt), "Let a key live until a Unix time in seconds.";
    "pexpireat key unix-milliseconds [NX | XX | GT | LT]",
        -3, [Write, Fast], [key(1, &[Rw, Update])], [Keyspace], |db, args, out| expire(db, args, out, Unit::PxAt), "Let a key live until a Unix time in milliseconds.";
    "ttl key",
        2, [Readonly, Fast], [key(1, &[Ro, Read])], [Keyspace], |db, args, out| ttl(db, args, out, Unit::Ex), "Count the seconds that a key has left.";
    "pttl key",
        2, [Readonly, Fast], [key(1, &[Ro, Read])], [Keyspace], |db, args, out| ttl(db, args, out, Unit::Px), "Count the milliseconds that a key has left.";
    "expiretime key",
        2, [Readonly, Fast], [key(1, &[Ro, Read])], [Keyspace], |db, args, out| ttl(db, args, out, Unit::ExAt), "Read a key's deadline in Unix seconds.";
    "pexpiretime key",
        2, [Readonly, Fast], [key(1, &[Ro, Read])], [Keyspace], |db, args, out| ttl(db, args, out, Unit::PxAt), "Read a key's deadline in Unix milliseconds.";
    "persist key",
        2, [Write, Fast], [key(1, &[Rw, Update])], [Keyspace], persist, "Take away a key's deadline.";
}

/// What must hold of a key's present deadline. Having none counts as having the latest.
#[derive(Default)]
struct Conditions {
    has_none: bool,
    has_one: bool,
    is_earlier: bool,
    is_later: bool,
}

impl Conditions {
    fn parse(args: Args) -> Result<Self> {
        let mut wanted = Self::default();
        for option in args {
            match &*Keyword::new(option) {
                b"NX" => wanted.has_none = true,
                b"XX" => wanted.has_one = true,
                b"GT" => wanted.is_earlier = true,
                b"LT" => wanted.is_later = true,
                _ => return Err(Error::joined(&[b"ERR Unsupported option ", option])),
            }
        }
        let clash = if wanted.has_none && (wanted.has_one || wanted.is_earlier || wanted.is_later) {
            "NX and XX, GT or LT"
        } else if wanted.is_earlier && wanted.is_later {
            "GT and LT"
        } else {
            return Ok(wanted);
        };
        Err(format!("ERR {clash} options at the same time are not compatible").into())
    }

    fn admit(&self, old: Option<Millis>, new: Millis) -> bool {
        match old {
            None => !self.has_one && !self.is_earlier,
            Some(old) => {
                !self.has_none && (!self.is_earlier || old < new) && (!self.is_later || old > new)
            }
        }
    }
}

/// EXPIRE key seconds [NX | XX | GT | LT], and the same in other units
fn expire(db: &mut Db, mut args: Args, out: Reply, unit: Unit) -> Result {
    let (key, conditions) = (args.key()?, Conditions::parse(args.after(1))?);
    let time = unit.deadline(db, args.parse()?)?;
    let slot = db.slot(key);
    let applies = slot.exists() && conditions.admit(slot.deadline(), time);
    if applies {
        deadline::expire(slot, time);
    }
    out.value(applies)
}

/// TTL key, and the same in other units
fn ttl(db: &mut Db, mut args: Args, out: Reply, unit: Unit) -> Result {
    match db.inspect(args.key()?).map(Entry::deadline) {
        None => out.value(-2),
        Some(None) => out.value(-1),
        Some(Some(time)) => out.value(unit.express(time, db.now())),
    }
}

/// PERSIST key
fn persist(db: &mut Db, mut args: Args, out: Reply) -> Result {
    out.value(deadline::persist(db.slot(args.key()?)))
}
