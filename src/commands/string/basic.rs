//! Reading and writing whole strings.

use super::compare::{self, Comparison};
use super::options::{Expiry, Of, Options};
use crate::commands::deadline::{self, Unit};
use crate::commands::prelude::*;
use crate::commands::{Access, Keyword, Slot};

commands! {
    // name and syntax; arity, flags, keys, ACL categories, handler, summary
    "get key",
        2, [Readonly, Fast], [key(1, &[Ro, Read])], [String], get, "Read a string.";
    "set key value [NX | XX | IFEQ value | IFNE value | IFDEQ digest | IFDNE digest] [GET] [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]",
        -3, [Write, DenyOom, Brief], [key(1, &[Rw, Read, Update, VariableFlags]).refined_by(set_access)], [String], set, "Store a string.";
    "setnx key value",
        3, [Write, DenyOom, Fast], [key(1, &[Ow, Insert])], [String], setnx, "Store a string under a key that is new.";
    "setex key seconds value",
        4, [Write, DenyOom, Brief], [key(1, &[Ow, Update])], [String], |db, args, out| setex(db, args, out, Unit::Ex), "Store a string for some seconds.";
    "psetex key milliseconds value",
        4, [Write, DenyOom, Brief], [key(1, &[Ow, Update])], [String], |db, args, out| setex(db, args, out, Unit::Px), "Store a string for some milliseconds.";
    "getset key value",
        3, [Write, DenyOom, Fast], [key(1, &[Rw, Read, Update])], [String], getset, "Store a string and give back the old one.";
    "getex key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | PERSIST]",
        -2, [Write, Fast], [key(1, &[Rw, Read, Update])], [String], getex, "Read a string and change its deadline.";
    "getdel key",
        2, [Write, Fast], [key(1, &[Rw, Read, Delete])], [String], getdel, "Read a string and delete it.";
    "delex key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]",
        -2, [Write, Fast], [key(1, &[Rw, Delete, VariableFlags]).refined_by(delex_access)], [String], delex, "Delete a key if its value passes a test.";
    "digest key",
        2, [Readonly, Fast], [key(1, &[Ro, Read])], [String], digest, "Hash a string, for a later IFDEQ or IFDNE.";
    "mget key [key ...]",
        -2, [Readonly, Fast, SplitArray], [keys(1, -1, 1, &[Ro, Read])], [String], mget, "Read several strings.";
    "mset key value [key value ...]",
        -3, [Write, DenyOom, Brief, SplitOk], [keys(1, -1, 2, &[Ow, Update])], [String], mset, "Store several strings.";
    "msetnx key value [key value ...]",
        -3, [Write, DenyOom], [keys(1, -1, 2, &[Ow, Insert])], [String], msetnx, "Store several strings if all their keys are new.";
    "msetex count key value [key value ...] [NX | XX] [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]",
        -4, [Write, DenyOom], [counted(1, 2, &[Ow, Update])], [String], msetex, "Store several strings with one deadline.";
}

const SET: Event = Event::string("set");

/// GET key
fn get(db: &mut Db, mut args: Args, out: Reply) -> Result {
    out.value(db.read_string(args.key()?)?)
}

/// SET key value [NX | XX | IFEQ value | IFNE value | IFDEQ digest | IFDNE digest] [GET]
///     [EX seconds | PX milliseconds | EXAT time | PXAT time | KEEPTTL]
fn set(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, value) = (args.key()?, args.bytes()?);
    if args.is_empty() {
        overwrite(db.slot(key), value);
        return out.ok();
    }
    let options = Options::parse(args, Of::Set)?;
    let expiry = options.expiry(db)?.unwrap_or(Expiry::Clear);
    let try_store = |db: &mut Db| {
        let slot = db.slot(key);
        let is_admitted = options.admit(&slot)?;
        if is_admitted {
            store(slot, value, expiry);
        }
        Ok(is_admitted)
    };
    if options.wants_old {
        out.try_with(|writer| {
            writer.put(db.read_string(key)?);
            try_store(db).map(drop)
        })
    } else if try_store(db)? {
        out.ok()
    } else {
        out.null()
    }
}

/// SETNX key value
fn setnx(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let slot = db.slot(args.key()?);
    let is_new = !slot.exists();
    if is_new {
        overwrite(slot, args.bytes()?);
    }
    out.value(is_new)
}

/// SETEX key seconds value, and PSETEX
fn setex(db: &mut Db, mut args: Args, out: Reply, unit: Unit) -> Result {
    let (key, deadline) = (args.key()?, unit.parse(db, args.bytes()?)?);
    store(db.slot(key), args.bytes()?, Expiry::At(deadline));
    out.ok()
}

/// GETSET key value
fn getset(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, value) = (args.key()?, args.bytes()?);
    let replied = out.value(db.read_string(key)?);
    store(db.slot(key), value, Expiry::Clear);
    replied
}

/// GETEX key [EX seconds | PX milliseconds | EXAT time | PXAT time | PERSIST]
fn getex(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    let options = Options::parse(args, Of::Getex)?;
    let Some(value) = db.read_string(key)? else {
        return out.null();
    };
    let replied = out.value(value);
    match options.expiry(db)? {
        Some(Expiry::At(time)) => deadline::expire(db.slot(key), time),
        Some(Expiry::Clear) => _ = deadline::persist(db.slot(key)),
        Some(Expiry::Keep) | None => {}
    }
    replied
}

/// GETDEL key
fn getdel(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    let replied = out.value(db.read_string(key)?);
    deadline::delete(db.slot(key));
    replied
}

/// DELEX key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]
fn delex(db: &mut Db, mut args: Args, out: Reply) -> Result {
    const NOT_STRING: Error =
        Error::new("ERR Key should be of string type if conditions are specified");
    const NO_SUCH_TEST: Error =
        Error::new("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");

    let key = args.key()?;
    let passes = match (args.keyword(), args.next(), args.next()) {
        (None, ..) => true,
        (Some(name), Some(operand), None) => match db.read_string(key).or(Err(NOT_STRING))? {
            Some(value) => Comparison::named(&name)
                .ok_or(NO_SUCH_TEST)?
                .holds(Some(&value), operand)?,
            None => false,
        },
        _ => return Err(Error::arity("delex")),
    };
    out.value(passes && deadline::delete(db.slot(key)))
}

/// DIGEST key
fn digest(db: &mut Db, mut args: Args, out: Reply) -> Result {
    out.value(
        db.read_string(args.key()?)?
            .map(|value| Bulk(compare::digest(&value))),
    )
}

/// MGET key [key ...]
fn mget(db: &mut Db, args: Args, out: Reply) -> Result {
    out.with(|writer| {
        writer.array(args.len());
        db.for_each_key(args.keys().map(|key| (key, ())), |db, key, ()| {
            writer.put(db.entry(key).and_then(Entry::as_string));
        });
    })
}

/// MSET key value [key value ...]
fn mset(db: &mut Db, args: Args, out: Reply) -> Result {
    let pairs = assignments(db, args)?;
    db.for_each_key(pairs, |db, key, value| overwrite(db.slot(key), value));
    out.ok()
}

/// MSETNX key value [key value ...]
fn msetnx(db: &mut Db, args: Args, out: Reply) -> Result {
    let pairs = assignments(db, args)?;
    let are_new = pairs.clone().all(|(key, _)| !db.slot(key).exists());
    if are_new {
        pairs.for_each(|(key, value)| overwrite(db.slot(key), value));
    }
    out.value(are_new)
}

/// MSETEX count key value [key value ...] [NX | XX]
///     [EX seconds | PX milliseconds | EXAT time | PXAT time | KEEPTTL]
fn msetex(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let count = match args.parse() {
        Ok(count @ 1..=i32::MAX) => count as usize,
        _ => return Err(Error::new("ERR invalid numkeys value")),
    };
    let words = args
        .split_off(count * 2)
        .ok_or(Error::new("ERR wrong number of key-value pairs"))?;
    let (pairs, options) = (assignments(db, words)?, Options::parse(args, Of::Msetex)?);
    let expiry = options.expiry(db)?.unwrap_or(Expiry::Clear);
    if let Some(wanted) = options.must_exist
        && pairs
            .clone()
            .any(|(key, _)| db.slot(key).exists() != wanted)
    {
        return out.value(0);
    }
    db.for_each_key(pairs, |db, key, value| {
        let mut slot = db.slot(key);
        slot.set_string(value, expiry.deadline_for(&slot));
        if let Expiry::At(_) = expiry {
            slot.notify(Event::EXPIRE);
        }
        slot.changed(SET, 1);
    });
    db.journal(|record| expiry.record(record.arg("MSETEX").int(count).args(words)));
    out.value(1)
}

/// Arguments that are keys and values in turn.
#[inline]
fn assignments<'a>(
    db: &Db,
    args: Args<'a>,
) -> Result<impl Iterator<Item = (Key<'a>, &'a [u8])> + Clone + use<'a>> {
    if !args.len().is_multiple_of(2) {
        return Err(Error::arity(db.command().name));
    }
    let mut rest = args;
    Ok(std::iter::from_fn(move || {
        Some((rest.key().ok()?, rest.next()?))
    }))
}

/// A write with no options, which is journaled as it was sent.
#[inline]
fn overwrite(mut slot: Slot, value: &[u8]) {
    slot.set_string(value, None);
    slot.changed(SET, 1);
}

/// A write that is journaled as the plainest `SET` with its effect.
#[inline]
fn store(mut slot: Slot, value: &[u8], expiry: Expiry) {
    let event = match expiry {
        Expiry::At(time) if slot.is_past(time) => return deadline::expire_at_once(slot),
        Expiry::At(_) => Event::EXPIRE,
        Expiry::Keep | Expiry::Clear => Event::SILENT,
    };
    slot.set_string(value, expiry.deadline_for(&slot));
    expiry.journal_set(&mut slot, value);
    slot.notify(SET);
    slot.changed(event, 1);
}

fn set_access(argv: Args) -> &'static [Access] {
    let options = argv.after(3);
    if options
        .into_iter()
        .any(|word| word.eq_ignore_ascii_case(b"GET"))
    {
        &[Access::Rw, Access::Read, Access::Update]
    } else if has_comparison(options) {
        &[Access::Rw, Access::Update]
    } else {
        &[Access::Ow, Access::Update]
    }
}

fn delex_access(argv: Args) -> &'static [Access] {
    match has_comparison(argv.after(2)) {
        true => &[Access::Rw, Access::Delete],
        false => &[Access::Rm, Access::Delete],
    }
}

fn has_comparison(mut options: Args) -> bool {
    options.any(|word| Comparison::named(&Keyword::new(word)).is_some())
}
