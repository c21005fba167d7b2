//! Reading and writing parts of strings.

use crate::commands::Slot;
use crate::commands::prelude::*;

commands! {
    "strlen key",
        2, [Readonly, Fast], [key(1, &[Ro])], [String], strlen, "Count the bytes of a string.";
    "getrange key first last",
        4, [Readonly], [key(1, &[Ro, Read])], [String], getrange, "Read part of a string.";
    "substr key first last",
        4, [Readonly], [key(1, &[Ro, Read])], [String], getrange, "The old name of GETRANGE.";
    "setrange key offset value",
        4, [Write, DenyOom], [key(1, &[Rw, Update])], [String], setrange, "Write over part of a string.";
    "append key value",
        3, [Write, DenyOom, Fast], [key(1, &[Rw, Insert])], [String], append, "Add to the end of a string.";
}

/// STRLEN key
fn strlen(db: &mut Db, mut args: Args, out: Reply) -> Result {
    out.value(db.read_string(args.key()?)?.unwrap_or_default().len())
}

/// GETRANGE key first last
fn getrange(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, first, last): (_, i64, i64) = (args.key()?, args.parse()?, args.parse()?);
    let value = db.read_string(key)?.unwrap_or_default();
    if first < 0 && first > last {
        return out.value("");
    }
    // Unlike in a list, an end that lies before the start of the string means its first byte.
    let index =
        |at: i64| usize::try_from(at).unwrap_or(value.len().saturating_add_signed(at as isize));
    let end = value.len().min(index(last) + 1);
    out.value(value.get(index(first)..end).unwrap_or_default())
}

/// SETRANGE key offset value
fn setrange(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, offset, patch) = (args.key()?, args.parse::<i64>()?, args.bytes()?);
    let offset = usize::try_from(offset).or(Err(Error::new("ERR offset is out of range")))?;
    let longest = db.longest_string();
    let mut slot = db.slot(key);
    let mut len = slot.string()?.unwrap_or_default().len();
    if !patch.is_empty() {
        len = write_at(&mut slot, offset, patch, longest)?;
        slot.changed(Event::string("setrange"), 1);
    }
    out.value(len)
}

/// APPEND key value
fn append(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let longest = db.longest_string();
    let mut slot = db.slot(args.key()?);
    let end = slot.string()?.unwrap_or_default().len();
    let len = write_at(&mut slot, end, args.bytes()?, longest)?;
    slot.changed(Event::string("append"), 1);
    out.value(len)
}

/// Returns the string's new length.
fn write_at(slot: &mut Slot, offset: usize, patch: &[u8], longest: usize) -> Result<usize> {
    let end = offset + patch.len();
    if end > longest {
        return Err(Error::STRING_TOO_LONG);
    }
    let bytes = slot.string_mut(end)?;
    bytes[offset..end].copy_from_slice(patch);
    Ok(bytes.len())
}
