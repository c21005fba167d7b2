//! Strings that hold numbers. They are stored as text, and counting keeps the key's deadline.

use super::options::Expiry;
use crate::commands::prelude::*;
use crate::util::number::LongDouble;

commands! {
    "incr key",
        2, [Write, DenyOom, Fast], [key(1, &[Rw, Read, Update])], [String], |db, mut args, out| add(db, args.key()?, 1, out), "Add one to an integer.";
    "decr key",
        2, [Write, DenyOom, Fast], [key(1, &[Rw, Read, Update])], [String], |db, mut args, out| add(db, args.key()?, -1, out), "Take one from an integer.";
    "incrby key amount",
        3, [Write, DenyOom, Fast], [key(1, &[Rw, Read, Update])], [String], |db, mut args, out| add(db, args.key()?, args.parse()?, out), "Add to an integer.";
    "decrby key amount",
        3, [Write, DenyOom, Fast], [key(1, &[Rw, Read, Update])], [String], decrby, "Take from an integer.";
    "incrbyfloat key amount",
        3, [Write, DenyOom, Fast], [key(1, &[Rw, Read, Update])], [String], incrbyfloat, "Add to a number that may have a fraction.";
}

pub const INCRBY: Event = Event::string("incrby");
pub const INCRBYFLOAT: Event = Event::string("incrbyfloat");

#[inline]
fn add(db: &mut Db, key: Key, amount: i64, out: Reply) -> Result {
    let mut slot = db.slot(key);
    let old = slot.string()?.map_or(Ok(0), |text| i64::from_arg(&text))?;
    let new = old.checked_add(amount).ok_or(Error::OVERFLOW)?;
    slot.update_string(itoa::Buffer::new().format(new).as_bytes());
    slot.changed(INCRBY, 1);
    out.value(new)
}

/// DECRBY key amount
fn decrby(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, negated) = (args.key()?, args.parse::<i64>()?.checked_neg());
    add(
        db,
        key,
        negated.ok_or(Error::new("ERR decrement would overflow"))?,
        out,
    )
}

/// INCRBYFLOAT key amount
fn incrbyfloat(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let mut slot = db.slot(args.key()?);
    let old = slot
        .string()?
        .map_or(Ok(LongDouble::ZERO), |text| LongDouble::from_arg(&text))?;
    let new = old + args.parse()?;
    if !new.is_finite() {
        return Err(Error::new("ERR increment would produce NaN or Infinity"));
    }
    let text = new.text();
    slot.update_string(&text);
    // Another server may round differently, so the journal gets the result.
    Expiry::Keep.journal_set(&mut slot, &text);
    slot.changed(INCRBYFLOAT, 1);
    out.value(Bulk(text))
}
