//! Reading the fields of a hash.

use std::iter;

use super::value;
use crate::commands::prelude::*;
use crate::commands::random::{Element, Pool, pick};
use crate::commands::scan::{Cursor, ScanOptions, page};
use crate::types::Hash;
use crate::types::hash::Field;

commands! {
    "hget key field",
        3, [Readonly, Fast, ByElement], [key(1, &[Ro, Read])], [Hash], hget, "Read a field of a hash.";
    "hmget key field [field ...]",
        -3, [Readonly, Fast, ByElement], [key(1, &[Ro, Read])], [Hash], hmget, "Read several fields of a hash.";
    "hexists key field",
        3, [Readonly, Fast, ByElement], [key(1, &[Ro])], [Hash], hexists, "Tell whether a hash has a field.";
    "hstrlen key field",
        3, [Readonly, Fast, ByElement], [key(1, &[Ro])], [Hash], hstrlen, "Count the bytes in a field's value.";
    "hlen key",
        2, [Readonly, Fast], [key(1, &[Ro])], [Hash], hlen, "Count a hash's fields.";
    "hgetall key",
        2, [Readonly], [key(1, &[Ro, Read])], [Hash], hgetall, "Read a whole hash.";
    "hkeys key",
        2, [Readonly], [key(1, &[Ro, Read])], [Hash], hkeys, "List the names of a hash's fields.";
    "hvals key",
        2, [Readonly], [key(1, &[Ro, Read])], [Hash], hvals, "List the values of a hash's fields.";
    "hrandfield key [count [WITHVALUES]]",
        -2, [Readonly], [key(1, &[Ro, Read])], [Hash], pick::<Hash>, "Pick random fields of a hash.";
    "hscan key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
        -3, [Readonly], [key(1, &[Ro, Read])], [Hash], hscan, "Read a hash a page at a time.";
}

/// HGET key field
fn hget(db: &mut Db, args: Args, out: Reply) -> Result {
    out.value(only_value(db, args)?)
}

/// HMGET key field [field ...]
fn hmget(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let hash = db.read_hash(args.key()?, args)?;
    hash.inspect(|hash| hash.prefetch_elements(args));
    out.array(args.map(|name| value(hash, name)))
}

/// HEXISTS key field
fn hexists(db: &mut Db, args: Args, out: Reply) -> Result {
    out.value(only_value(db, args)?.is_some())
}

/// HSTRLEN key field
fn hstrlen(db: &mut Db, args: Args, out: Reply) -> Result {
    out.value(only_value(db, args)?.map_or(0, <[u8]>::len))
}

/// HLEN key
fn hlen(db: &mut Db, mut args: Args, out: Reply) -> Result {
    out.value(db.read::<Hash>(args.key()?)?.map_or(0, Hash::len))
}

/// HGETALL key
fn hgetall(db: &mut Db, args: Args, out: Reply) -> Result {
    list(
        db,
        args,
        out,
        |writer, len| _ = writer.map(len),
        |writer, field| _ = writer.bulk(field.name).bulk(field.value),
    )
}

/// HKEYS key
fn hkeys(db: &mut Db, args: Args, out: Reply) -> Result {
    column(db, args, out, |field| field.name)
}

/// HVALS key
fn hvals(db: &mut Db, args: Args, out: Reply) -> Result {
    column(db, args, out, |field| field.value)
}

/// HSCAN key cursor [MATCH pattern] [COUNT count] [NOVALUES]
fn hscan(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, Cursor(mut cursor), now) = (args.key()?, args.parse()?, db.now());
    let Some(hash) = db.read::<Hash>(key)? else {
        return page(out, 0, iter::empty::<Null>());
    };
    let (options, mut found) = (ScanOptions::parse(args, Some(Kind::Hash))?, Vec::new());
    cursor = hash.scan(cursor, options.count, |field| {
        if field.is_alive(now) && options.matches(field.name) {
            found.push(field.name);
            found.extend(options.with_values.then_some(field.value));
        }
    });
    page(out, cursor, found)
}

#[inline]
fn only_value<'d>(db: &'d mut Db, mut args: Args) -> Result<Option<&'d [u8]>> {
    let hash = db.read_hash(args.key()?, args)?;
    Ok(value(hash, args.bytes()?))
}

fn column(db: &mut Db, args: Args, out: Reply, part: impl Fn(Field<'_>) -> &[u8]) -> Result {
    list(
        db,
        args,
        out,
        |writer, len| _ = writer.array(len),
        |writer, field| _ = writer.bulk(part(field)),
    )
}

/// Writes a `header` with the number of live fields, and then each of them.
#[inline]
fn list(
    db: &mut Db,
    mut args: Args,
    out: Reply,
    header: impl Fn(&mut Writer, usize),
    write: impl Fn(&mut Writer, Field),
) -> Result {
    let now = db.now();
    let Some(hash) = db.read::<Hash>(args.key()?)? else {
        return out.with(|writer| header(writer, 0));
    };
    let alive = || hash.iter().filter(|field| field.is_alive(now));
    let len = if hash.due() < now {
        alive().count()
    } else {
        hash.len()
    };
    out.with(|writer| {
        header(writer, len);
        alive().for_each(|field| write(writer, field));
    })
}

impl Pool for Hash {
    const WITH_VALUES: Option<&str> = Some("WITHVALUES");
    type Name<'a> = &'a [u8];
    type Value<'a> = &'a [u8];

    fn elements(&self) -> impl Iterator<Item = Element<'_, Self>> {
        self.iter().map(|field| (field.name, field.value))
    }

    fn draw(&self) -> Option<Element<'_, Self>> {
        self.random().map(|field| (field.name, field.value))
    }

    fn draws_slowly(&self) -> bool {
        self.is_packed()
    }

    fn look_up<'d>(db: &'d mut Db, key: Key) -> Result<Option<&'d Self>> {
        db.read_reaped(key)
    }
}
