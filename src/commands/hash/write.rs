//! Setting, counting in and deleting the fields of a hash.

use super::options::plain_fields;
use super::{HDEL, HSET, Names, changed, deleted, value};
use crate::commands::prelude::*;
use crate::types::Hash;
use crate::types::hash::Field;
use crate::util::number::{LongDouble, parse_i64};
use crate::util::time::NEVER;

commands! {
    "hset key field value [field value ...]",
        -4, [Write, DenyOom, Fast, ByElement], [key(1, &[Rw, Update])], [Hash], hset, "Store fields in a hash.";
    "hmset key field value [field value ...]",
        -4, [Write, DenyOom, Fast, ByElement], [key(1, &[Rw, Update])], [Hash], hmset, "Store fields in a hash, without counting the new ones.";
    "hsetnx key field value",
        4, [Write, DenyOom, Fast, ByElement], [key(1, &[Rw, Insert])], [Hash], hsetnx, "Store a field unless the hash has it.";
    "hincrby key field increment",
        4, [Write, DenyOom, Fast, ByElement], [key(1, &[Rw, Read, Update])], [Hash], hincrby, "Add to the integer in a field.";
    "hincrbyfloat key field increment",
        4, [Write, DenyOom, Fast, ByElement], [key(1, &[Rw, Read, Update])], [Hash], hincrbyfloat, "Add to the decimal number in a field.";
    "hdel key field [field ...]",
        -3, [Write, Fast, ByElement], [key(1, &[Rw, Delete])], [Hash], hdel, "Take fields out of a hash.";
    "hgetdel key FIELDS numfields field [field ...]",
        -5, [Write, Fast], [key(1, &[Rw, Read, Delete])], [Hash], hgetdel, "Read fields and take them out of their hash.";
}

/// HSET key field value [field value ...]
fn hset(db: &mut Db, args: Args, out: Reply) -> Result {
    out.value(set_all(db, args)?)
}

/// HMSET key field value [field value ...]
fn hmset(db: &mut Db, args: Args, out: Reply) -> Result {
    set_all(db, args)?;
    out.ok()
}

/// Returns how many of the fields are new.
#[inline]
fn set_all(db: &mut Db, mut args: Args) -> Result<usize> {
    let (key, limits) = (args.key()?, db.config().into());
    if !args.len().is_multiple_of(2) {
        return Err(Error::arity(db.command().name));
    }
    let mut hash = db.write_or_create::<Hash>(key)?;
    let fields = args
        .pairs()
        .map(|(name, value)| Field::lasting(name, value));
    let added = hash.insert_all(fields, limits);
    changed(hash, HSET, args.pairs().map(|(name, _)| name));
    Ok(added)
}

/// HSETNX key field value
fn hsetnx(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, name, value, limits) = (
        args.key()?,
        args.bytes()?,
        args.bytes()?,
        db.config().into(),
    );
    let mut hash = db.hash_slot(key, [name]).write_or_create::<Hash>()?;
    let is_new = hash.get(name).is_none();
    if is_new {
        hash.insert(Field::lasting(name, value), limits);
        changed(hash, HSET, [name]);
    }
    out.value(is_new)
}

/// HINCRBY key field increment
fn hincrby(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, name, increment) = (args.key()?, args.bytes()?, args.parse()?);
    let limits = db.config().into();
    let mut hash = db.hash_slot(key, [name]).write_or_create::<Hash>()?;
    let text = hash.value_mut(name);
    let old = text.as_deref().map_or(Some(0), parse_i64);
    let old = old.ok_or(Error::new("ERR hash value is not an integer"))?;
    let sum = old.checked_add(increment).ok_or(Error::OVERFLOW)?;
    let mut digits = itoa::Buffer::new();
    let value = digits.format(sum).as_bytes();
    match text {
        Some(text) if text.len() == value.len() => text.copy_from_slice(value),
        Some(_) => {
            let (_, deadline) = counter(&hash, name);
            hash.insert(Field::new(name, value, deadline), limits);
        }
        None => _ = hash.insert(Field::lasting(name, value), limits),
    }
    changed(hash, Event::hash("hincrby"), [name]);
    out.value(sum)
}

/// HINCRBYFLOAT key field increment
fn hincrbyfloat(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, name, limits) = (args.key()?, args.bytes()?, db.config().into());
    let increment = LongDouble::parse(args.bytes()?).ok_or(Error::NOT_FLOAT)?;
    if !increment.is_finite() {
        return Err(Error::new("ERR value is NaN or Infinity"));
    }
    let mut hash = db.hash_slot(key, [name]).write_or_create::<Hash>()?;
    let (old, deadline) = counter(&hash, name);
    let sum =
        LongDouble::parse(old).ok_or(Error::new("ERR hash value is not a float"))? + increment;
    if !sum.is_finite() {
        return Err(Error::new("ERR increment would produce NaN or Infinity"));
    }
    let value = &sum.text()[..];
    hash.insert(Field::new(name, value, deadline), limits);
    changed(hash, Event::hash("hincrbyfloat"), [name]);
    // Another machine might round differently, so the result is what replays.
    db.journal(|record| {
        match deadline {
            NEVER => record.arg("HSET").arg(key),
            _ => record
                .arg("HSETEX")
                .arg(key)
                .args(["KEEPTTL", "FIELDS", "1"]),
        };
        record.args([name, value]);
    });
    out.value(value)
}

/// The text of the number in a field, which starts at zero, and the deadline that adding keeps.
#[inline]
fn counter<'h>(hash: &'h Hash, name: &[u8]) -> (&'h [u8], Millis) {
    hash.get(name)
        .map_or((b"0", NEVER), |field| (field.value, field.deadline))
}

/// HDEL key field [field ...]
fn hdel(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let Some(mut hash) = db.write::<Hash>(args.key()?)? else {
        return out.value(0);
    };
    hash.prefetch_elements(args);
    let removed: Names = args.filter(|name| hash.remove(name)).collect();
    changed(hash, HDEL, removed.iter().copied());
    out.value(removed.len())
}

/// HGETDEL key FIELDS numfields field [field ...]
fn hgetdel(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, names) = (args.key()?, plain_fields(args));
    let hash = db
        .hash_slot(key, names.clone().unwrap_or_default())
        .write::<Hash>()?;
    let names = names?;
    let Some(mut hash) = hash else {
        return out.array(names.map(|_| Null));
    };
    out.with(|writer| {
        writer.array(names.len());
        let take = |name: &&[u8]| {
            writer.put(value(Some(&hash), name));
            hash.remove(name)
        };
        let removed = names.filter(take).collect();
        deleted(hash, removed);
    })
}
