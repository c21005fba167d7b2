//! Strings as arrays of bits. A missing key reads as zeros, and a write pads the string to reach.

pub mod field;

use std::ops::Range;

use crate::commands::prelude::*;
use crate::types::bitmap::{self, Operator};
use crate::util::number::parse_i64;

commands! {
    "getbit key offset",
        3, [Readonly, Fast], [key(1, &[Ro, Read])], [Bitmap], getbit, "Read one bit of a string.";
    "setbit key offset bit",
        4, [Write, DenyOom], [key(1, &[Rw, Read, Update])], [Bitmap], setbit, "Write one bit of a string.";
    "bitcount key [start end [BYTE | BIT]]",
        -2, [Readonly], [key(1, &[Ro, Read])], [Bitmap], bitcount, "Count the ones in a string.";
    "bitpos key bit [start [end [BYTE | BIT]]]",
        -3, [Readonly], [key(1, &[Ro, Read])], [Bitmap], bitpos, "Find the first one or zero in a string.";
    "bitop <AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destination key [key ...]",
        -4, [Write, DenyOom], [key(2, &[Ow, Update]), keys(3, -1, 1, &[Ro, Read])], [Bitmap], bitop, "Combine strings bit by bit into another.";
}

const SETBIT: Event = Event::string("setbit");
const BAD_OFFSET: Error = Error::new("ERR bit offset is not an integer or out of range");

/// GETBIT key offset
fn getbit(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, offset) = (args.key()?, bit_offset(db, args.bytes()?, 1)?);
    let bytes = db.read_string(key)?.unwrap_or_default();
    out.value(bitmap::get(&bytes, offset))
}

/// SETBIT key offset 0|1
fn setbit(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, offset) = (args.key()?, bit_offset(db, args.bytes()?, 1)?);
    let bit = match args.bytes()? {
        b"0" => false,
        b"1" => true,
        _ => return Err(Error::new("ERR bit is not an integer or out of range")),
    };
    let mut slot = db.slot(key);
    let grows = slot.string()?.unwrap_or_default().len() <= offset / 8;
    let old = bitmap::set(slot.string_mut(offset / 8 + 1)?, offset, bit);
    slot.changed(SETBIT, usize::from(grows || old != bit));
    out.value(old)
}

/// BITCOUNT key [start end [BYTE|BIT]]
fn bitcount(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    let (start, end) = match args.len() {
        0 => (0, -1),
        2 | 3 => (args.parse()?, args.parse()?),
        _ => return Err(Error::SYNTAX),
    };
    let unit = Unit::parse(args)?;
    let bytes = db.read_string(key)?.unwrap_or_default();
    if end < start && start < 0 {
        return out.value(0);
    }
    out.value(bitmap::count(&bytes, unit.bits(start, end, bytes.len())))
}

/// BITPOS key 0|1 [start [end [BYTE|BIT]]]
fn bitpos(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    let bit = match args.parse::<i64>()? {
        0 => false,
        1 => true,
        _ => return Err(Error::new("ERR The bit argument must be 1 or 0.")),
    };
    if args.len() > 3 {
        return Err(Error::SYNTAX);
    }
    let start = args.next().map_or(Ok(0), i64::from_arg)?;
    let unit = Unit::parse(args.after(1))?;
    let end = args.next().map(i64::from_arg).transpose()?;
    let Some(bytes) = db.read_string(key)? else {
        return out.value(if bit { -1 } else { 0 });
    };
    let bits = unit.bits(start, end.unwrap_or(-1), bytes.len());
    // With no end given, the zeros past the string count too.
    let padding = (!bit && end.is_none() && !bits.is_empty()).then_some(bits.end);
    let found = bitmap::position(&bytes, bits, bit).or(padding);
    out.value(found.map_or(-1, |at| at as i64))
}

/// BITOP AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE destination key [key ...]
fn bitop(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (name, destination) = (args.keyword().ok_or(Error::SYNTAX)?, args.key()?);
    let operator = match (&*name, args.len()) {
        (b"AND", _) => Operator::And,
        (b"OR", _) => Operator::Or,
        (b"XOR", _) => Operator::Xor,
        (b"ONE", _) => Operator::One,
        (b"NOT", 1) => Operator::Not,
        (b"NOT", _) => {
            return Err(Error::new(
                "ERR BITOP NOT must be called with a single source key.",
            ));
        }
        (b"DIFF" | b"DIFF1" | b"ANDOR", 1) => {
            let advice = b" must be called with at least two source keys.";
            return Err(Error::joined(&[b"ERR BITOP ", &name, advice]));
        }
        (b"DIFF", _) => Operator::Diff,
        (b"DIFF1", _) => Operator::Diff1,
        (b"ANDOR", _) => Operator::AndOr,
        _ => return Err(Error::SYNTAX),
    };
    args.keys()
        .try_for_each(|key| db.read_string(key).map(drop))?;
    let source = |key| {
        db.peek(key)
            .and_then(Entry::as_string)
            .unwrap_or_default()
            .bytes()
    };
    let result = operator.apply(&args.keys().map(source).collect::<Vec<_>>());

    let (mut slot, len) = (db.slot(destination), result.len());
    if len == 0 {
        let removed = slot.remove();
        slot.changed(Event::DEL, removed.into());
    } else {
        slot.put(Entry::owned_string(destination.bytes(), result, None));
        slot.changed(Event::string("set"), 1);
    }
    out.value(len)
}

/// An offset given in steps of `stride` bits, which must lie within the longest string allowed.
fn bit_offset(db: &Db, text: &[u8], stride: usize) -> Result<usize> {
    let longest = db.longest_string();
    parse_i64(text)
        .and_then(|steps| usize::try_from(steps.checked_mul(stride as i64)?).ok())
        .filter(|offset| offset / 8 < longest)
        .ok_or(BAD_OFFSET)
}

/// How many bits one step of a range is.
#[derive(Clone, Copy)]
enum Unit {
    Bit = 1,
    Byte = 8,
}

impl Unit {
    fn parse(mut args: Args) -> Result<Self> {
        match args.keyword().as_deref() {
            None | Some(b"BYTE") => Ok(Self::Byte),
            Some(b"BIT") => Ok(Self::Bit),
            _ => Err(Error::SYNTAX),
        }
    }

    /// The bits from `start` to `end` inclusive in a string of `len` bytes. A negative index counts
    /// from the end, and one before the start is the start.
    fn bits(self, start: i64, end: i64, len: usize) -> Range<usize> {
        let steps = len * 8 / self as usize;
        let resolve = |index: i64| {
            usize::try_from(index).unwrap_or(steps.saturating_add_signed(index as isize))
        };
        resolve(start).min(steps) * self as usize..(resolve(end) + 1).min(steps) * self as usize
    }
}
