//! Setting and reading the deadlines of a hash's fields.
//!
//! The journal gets what happened, not what was asked: an absolute deadline for the fields that
//! took it, or an `HDEL` if it had already passed.
//!
//! Most of these commands report a key of the wrong type ahead of bad arguments, yet need their
//! arguments to look the key up. So they parse first, and raise that error second.

use super::options::{Condition, Expire, Expiry, Options, Verb, plain_fields};
use super::{HSET, Names, changed, deleted, value};
use crate::commands::deadline::Unit;
use crate::commands::prelude::*;
use crate::types::Hash;
use crate::types::hash::Field;
use crate::util::time::NEVER;

commands! {
    "hexpire key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        -6, [Write, Fast], [key(1, &[Rw, Update])], [Hash], |db, args, out| hexpire(db, args, out, Unit::Ex), "Give fields a lifetime in seconds.";
    "hpexpire key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        -6, [Write, Fast], [key(1, &[Rw, Update])], [Hash], |db, args, out| hexpire(db, args, out, Unit::Px), "Give fields a lifetime in milliseconds.";
    "hexpireat key unix-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        -6, [Write, Fast], [key(1, &[Rw, Update])], [Hash], |db, args, out| hexpire(db, args, out, Unit::ExAt), "Give fields a deadline in Unix seconds.";
    "hpexpireat key unix-milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        -6, [Write, Fast], [key(1, &[Rw, Update])], [Hash], |db, args, out| hexpire(db, args, out, Unit::PxAt), "Give fields a deadline in Unix milliseconds.";
    "httl key FIELDS numfields field [field ...]",
        -5, [Readonly, Fast], [key(1, &[Ro, Read])], [Hash], |db, args, out| httl(db, args, out, Unit::Ex), "Tell how many seconds fields have left.";
    "hpttl key FIELDS numfields field [field ...]",
        -5, [Readonly, Fast], [key(1, &[Ro, Read])], [Hash], |db, args, out| httl(db, args, out, Unit::Px), "Tell how many milliseconds fields have left.";
    "hexpiretime key FIELDS numfields field [field ...]",
        -5, [Readonly, Fast], [key(1, &[Ro, Read])], [Hash], |db, args, out| httl(db, args, out, Unit::ExAt), "Tell the deadlines of fields in Unix seconds.";
    "hpexpiretime key FIELDS numfields field [field ...]",
        -5, [Readonly, Fast], [key(1, &[Ro, Read])], [Hash], |db, args, out| httl(db, args, out, Unit::PxAt), "Tell the deadlines of fields in Unix milliseconds.";
    "hpersist key FIELDS numfields field [field ...]",
        -5, [Write, Fast], [key(1, &[Rw, Update])], [Hash], hpersist, "Take away the deadlines of fields.";
    "hgetex key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | PERSIST] FIELDS numfields field [field ...]",
        -5, [Write, Fast], [key(1, &[Rw, Read, Update])], [Hash], hgetex, "Read fields and change their deadlines.";
    "hsetex key [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL] FIELDS numfields field value [field value ...]",
        -6, [Write, DenyOom, Fast], [key(1, &[Rw, Update])], [Hash], hsetex, "Store fields with a deadline.";
}

const HEXPIRE: Event = Event::hash("hexpire");
const HPERSIST: Event = Event::hash("hpersist");

// What a reply says of each field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const REFUSED: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

/// HEXPIRE key time [NX | XX | GT | LT] FIELDS numfields field [field ...]
fn hexpire(db: &mut Db, mut args: Args, out: Reply, unit: Unit) -> Result {
    let (key, change) = (args.key()?, Expire::parse(db, args, unit));
    retime(db, key, change, out, |writer, _, outcome| {
        _ = writer.int(outcome)
    })
}

/// HPERSIST key FIELDS numfields field [field ...]
fn hpersist(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, change) = (args.key()?, plain_fields(args).map(Expire::persist));
    retime(db, key, change, out, |writer, _, outcome| {
        writer.int(if outcome == REFUSED {
            NO_DEADLINE
        } else {
            outcome
        });
    })
}

/// HGETEX key [EX time | PX time | EXAT time | PXAT time | PERSIST] FIELDS numfields field [field ...]
fn hgetex(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, options) = (args.key()?, Options::parse(db, args, Verb::Get));
    if let Ok(Options {
        expiry: None,
        fields,
        ..
    }) = options
    {
        let hash = db.hash_slot(key, fields).write::<Hash>()?;
        return out.array(fields.map(|name| value(hash.as_deref(), name)));
    }
    let change = options.map(
        |Options {
             expiry,
             fields: names,
             ..
         }| match expiry {
            Some(Expiry::At(deadline)) => Expire {
                deadline,
                condition: Condition::empty(),
                names,
            },
            _ => Expire::persist(names),
        },
    );
    retime(db, key, change, out, |writer, value, _| {
        _ = writer.put(value)
    })
}

/// Applies `change` to each field that it names. `report` writes that field's part of the reply,
/// given its value and the outcome.
fn retime(
    db: &mut Db,
    key: Key,
    change: Result<Expire>,
    out: Reply,
    report: impl Fn(&mut Writer, Option<&[u8]>, i64),
) -> Result {
    let Expire {
        deadline,
        condition,
        names,
    } = change.or_else(|error| db.write::<Hash>(key).and(Err(error)))?;
    let (is_past, stats) = (db.is_past(deadline), db.stats());
    let mut hash = db.hash_slot(key, names).write::<Hash>()?;
    let mut touched = Names::new();
    let replied = out.with(|writer| {
        writer.array(names.len());
        for name in names {
            let field = hash.as_deref().and_then(|hash| hash.get(name));
            let outcome = match field {
                None => NO_FIELD,
                Some(field) if !condition.holds(field.deadline, deadline) => REFUSED,
                Some(_) if is_past => DELETED,
                Some(_) => CHANGED,
            };
            report(writer, field.map(|field| field.value), outcome);
            match (outcome, &mut hash) {
                (DELETED, Some(hash)) => hash.remove(name),
                (CHANGED, Some(hash)) => hash.set_deadline(name, deadline),
                _ => continue,
            };
            touched.push(name);
        }
    });
    match hash.filter(|_| !touched.is_empty()) {
        None => {}
        Some(hash) if is_past => {
            stats.expired_fields.add(touched.len());
            deleted(hash, touched);
        }
        Some(mut hash) => {
            hash.slot().journal(|record| {
                match deadline {
                    NEVER => record.arg("HPERSIST").arg(key),
                    _ => record.arg("HPEXPIREAT").arg(key).int(deadline),
                };
                record.arg("FIELDS").int(touched.len()).args(&touched);
            });
            changed(
                hash,
                if deadline == NEVER { HPERSIST } else { HEXPIRE },
                touched,
            );
        }
    }
    replied
}

/// HTTL key FIELDS numfields field [field ...]
fn httl(db: &mut Db, mut args: Args, out: Reply, unit: Unit) -> Result {
    let now = db.now();
    let (length, origin) = unit.scale(now);
    let hash = db.read::<Hash>(args.key()?)?;
    out.array(plain_fields(args)?.map(|name| {
        let field = hash.and_then(|hash| hash.get(name));
        match field
            .filter(|field| field.is_alive(now))
            .map(|field| field.deadline)
        {
            None => NO_FIELD,
            Some(NEVER) => NO_DEADLINE,
            Some(deadline) => (deadline - origin).saturating_add(length - 1) / length,
        }
    }))
}

/// HSETEX key [FNX | FXX] [EX time | PX time | EXAT time | PXAT time | KEEPTTL]
/// FIELDS numfields field value [field value ...]
fn hsetex(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    let Options {
        expiry,
        must_exist,
        fields,
    } = Options::parse(db, args, Verb::Set)?;
    let names = fields.pairs().map(|(name, _)| name);
    let is_past = matches!(expiry, Some(Expiry::At(deadline)) if db.is_past(deadline));
    let (limits, stats) = (db.config().into(), db.stats());
    let mut hash = db.hash_slot(key, names.clone()).write_or_create::<Hash>()?;
    if must_exist.is_some_and(|must| names.clone().any(|name| hash.get(name).is_some() != must)) {
        return out.value(false);
    }

    if is_past {
        names.clone().for_each(|name| _ = hash.remove(name));
        stats.expired_fields.add(names.len());
        hash.slot().notify_fields(HSET, || names.clone());
        deleted(hash, names.collect());
        return out.value(true);
    }
    for (name, value) in fields.pairs() {
        let deadline = match expiry {
            Some(Expiry::At(deadline)) => deadline,
            Some(Expiry::Keep) => hash.get(name).map_or(NEVER, |field| field.deadline),
            Some(Expiry::Persist) | None => NEVER,
        };
        hash.insert(Field::new(name, value, deadline), limits);
    }
    if let Some(Expiry::At(deadline)) = expiry {
        hash.slot().journal(|record| {
            record.arg("HSETEX").arg(key).arg("PXAT").int(deadline);
            record.arg("FIELDS").int(names.len()).args(fields);
        });
        hash.slot().notify_fields(HSET, || names.clone());
        changed(hash, HEXPIRE, names);
    } else {
        changed(hash, HSET, names);
    }
    out.value(true)
}
