//! `BITFIELD`: a string as packed integers. Every operation is parsed before the first one runs.

use smallvec::SmallVec;

use super::{SETBIT, bit_offset};
use crate::commands::prelude::*;
use crate::commands::{Access, Keyword};
use crate::types::bitmap::{Field, Overflow};
use crate::util::number::parse_u64;

commands! {
    "bitfield key [GET type offset | SET type offset value | INCRBY type offset increment | OVERFLOW <WRAP | SAT | FAIL> ...]",
        -2, [Write, DenyOom], [key(1, &[Rw, Read, Update, VariableFlags]).refined_by(access)], [Bitmap], bitfield, "Read, write and add to integers packed in a string.";
    "bitfield_ro key [GET type offset ...]",
        -2, [Readonly, Fast], [key(1, &[Ro, Read])], [Bitmap], bitfield_ro, "Read integers packed in a string.";
}

const BAD_TYPE: Error = Error::new(
    "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.",
);

struct Operation {
    field: Field,
    offset: usize,
    action: Action,
    overflow: Overflow,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Get,
    Set(i64),
    Add(i64),
}

/// BITFIELD key [GET type offset | SET type offset value | INCRBY type offset increment |
///               OVERFLOW WRAP|SAT|FAIL] ...
fn bitfield(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, operations) = (args.key()?, parse(db, args)?);
    let Some(len) = len_written(&operations) else {
        return read(db, key, &operations, out);
    };
    let mut slot = db.slot(key);
    let grows = slot.string()?.unwrap_or_default().len() < len;
    let bytes = slot.string_mut(len)?;
    let mut changes = 0;
    let replied = out.array(operations.iter().map(|operation| {
        let Operation {
            field,
            offset,
            action,
            overflow,
        } = *operation;
        let old = field.get(bytes, offset);
        let (new, reply) = match action {
            Action::Get => return Some(old),
            Action::Set(value) => (field.assign(value, overflow)?, Some(old)),
            Action::Add(increment) => (field.add(old, increment, overflow)?, None),
        };
        field.set(bytes, offset, new);
        changes += usize::from(grows || new != old);
        reply.or(Some(new))
    }));
    match changes {
        // Even if every write failed, a replica's string must grow too.
        0 => slot.changed(Event::SILENT, grows.into()),
        _ => slot.changed(SETBIT, changes),
    }
    replied
}

/// BITFIELD_RO key [GET type offset] ...
fn bitfield_ro(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, operations) = (args.key()?, parse(db, args)?);
    if len_written(&operations).is_some() {
        return Err(Error::new(
            "ERR BITFIELD_RO only supports the GET subcommand",
        ));
    }
    read(db, key, &operations, out)
}

fn read(db: &mut Db, key: Key, operations: &[Operation], out: Reply) -> Result {
    let bytes = db.read_string(key)?.unwrap_or_default();
    out.array(
        operations
            .iter()
            .map(|get| get.field.get(&bytes, get.offset)),
    )
}

/// How long the string must be for the writes, if there are any.
fn len_written(operations: &[Operation]) -> Option<usize> {
    let writes = operations
        .iter()
        .filter(|operation| operation.action != Action::Get);
    writes
        .map(|write| (write.offset + write.field.width()).div_ceil(8))
        .max()
}

fn parse(db: &Db, mut args: Args) -> Result<SmallVec<[Operation; 8]>> {
    let (mut operations, mut overflow) = (SmallVec::new(), Overflow::Wrap);
    while let Some(verb) = args.keyword() {
        let with_value: Option<fn(i64) -> Action> = match (&*verb, args.len()) {
            (b"GET", 2..) => None,
            (b"SET", 3..) => Some(Action::Set),
            (b"INCRBY", 3..) => Some(Action::Add),
            (b"OVERFLOW", _) => {
                overflow = args.parse()?;
                continue;
            }
            _ => return Err(Error::SYNTAX),
        };
        let field: Field = args.parse()?;
        let offset = match args.bytes()? {
            [b'#', index @ ..] => bit_offset(db, index, field.width())?,
            bits => bit_offset(db, bits, 1)?,
        };
        let action = with_value.map_or(Ok(Action::Get), |action| args.parse().map(action))?;
        operations.push(Operation {
            field,
            offset,
            action,
            overflow,
        });
    }
    Ok(operations)
}

/// A `BITFIELD` that only reads needs no right to write.
fn access(argv: Args) -> &'static [Access] {
    let mut args = argv.after(2);
    while let Some(verb) = args.keyword() {
        args = match (&*verb, args.len()) {
            (b"GET", 2..) => args.after(2),
            (b"OVERFLOW", 1..) => args.after(1),
            _ => return &[Access::Rw, Access::Read, Access::Update],
        };
    }
    &[Access::Ro, Access::Read]
}

impl FromArg for Field {
    fn from_arg(arg: &[u8]) -> Result<Self> {
        let [sign @ (b'i' | b'u'), width @ ..] = arg else {
            return Err(BAD_TYPE);
        };
        parse_u64(width)
            .and_then(|width| Self::new(*sign == b'i', width))
            .ok_or(BAD_TYPE)
    }
}

impl FromArg for Overflow {
    fn from_arg(arg: &[u8]) -> Result<Self> {
        match &*Keyword::new(arg) {
            b"WRAP" => Ok(Self::Wrap),
            b"SAT" => Ok(Self::Saturate),
            b"FAIL" => Ok(Self::Fail),
            _ => Err(Error::new("ERR Invalid OVERFLOW type specified")),
        }
    }
}
