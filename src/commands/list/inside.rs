//! Reading, searching and editing a list anywhere along its length.

use crate::commands::indexes::{self, Indexes};
use crate::commands::prelude::*;
use crate::types::List;
use crate::types::list::End;

commands! {
    "llen key",
        2, [Readonly, Fast], [key(1, &[Ro])], [List], llen, "Count a list's elements.";
    "lindex key index",
        3, [Readonly], [key(1, &[Ro, Read])], [List], lindex, "Read the element at an index of a list.";
    "lrange key start stop",
        4, [Readonly], [key(1, &[Ro, Read])], [List], lrange, "Read the elements at a range of indexes of a list.";
    "lpos key element [RANK rank] [COUNT matches] [MAXLEN len]",
        -3, [Readonly], [key(1, &[Ro, Read])], [List], lpos, "Find where an element occurs in a list.";
    "lset key index element",
        4, [Write, DenyOom], [key(1, &[Rw, Update])], [List], lset, "Replace the element at an index of a list.";
    "linsert key <BEFORE | AFTER> pivot element",
        5, [Write, DenyOom], [key(1, &[Rw, Insert])], [List], linsert, "Put an element next to another in a list.";
    "lrem key count element",
        4, [Write], [key(1, &[Rw, Delete])], [List], lrem, "Take occurrences of an element out of a list.";
}

/// A number of matches, counted from the back if it is written with a minus.
struct Matches {
    from: End,
    count: usize,
}

impl FromArg for Matches {
    fn from_arg(arg: &[u8]) -> Result<Self> {
        let number = i64::from_arg(arg)?;
        Ok(Self {
            from: if number < 0 { End::Back } else { End::Front },
            count: number.checked_abs().ok_or(Error::NOT_NEGATABLE)? as usize,
        })
    }
}

/// LLEN key
fn llen(db: &mut Db, mut args: Args, out: Reply) -> Result {
    out.value(db.read(args.key()?)?.map_or(0, List::len))
}

/// LINDEX key index
fn lindex(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let Some(list) = db.read::<List>(args.key()?)? else {
        return out.null();
    };
    out.value(indexes::resolve(args.parse()?, list.len()).and_then(|index| list.get(index)))
}

/// LRANGE key start stop
fn lrange(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, indexes) = (args.key()?, Indexes::parse(args.bytes()?, args.bytes()?)?);
    match db.read::<List>(key)? {
        Some(list) => out.array(list.range(indexes.within(list.len()))),
        None => out.empty_array(),
    }
}

/// LPOS key element [RANK rank] [COUNT matches] [MAXLEN len]
fn lpos(db: &mut Db, mut args: Args, out: Reply) -> Result {
    const ZERO_RANK: Error = Error::new(
        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
         or use negative to start from the end of the list",
    );
    let (key, element) = (args.key()?, args.bytes()?);
    let (mut from, mut skipped, mut count, mut maxlen) = (End::Front, 0, None, usize::MAX);
    while let Some(option) = args.keyword() {
        match &*option {
            b"RANK" => {
                let rank: Matches = args.parse()?;
                (from, skipped) = (rank.from, rank.count.checked_sub(1).ok_or(ZERO_RANK)?);
            }
            b"COUNT" => count = Some(args.limit(Error::new("ERR COUNT can't be negative"))?),
            b"MAXLEN" => maxlen = args.limit(Error::new("ERR MAXLEN can't be negative"))?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let list = db.read::<List>(key)?.into_iter();
    let mut found = list
        .flat_map(|list| list.positions(element, from, maxlen))
        .skip(skipped);
    match count {
        Some(count) => out.array(found.take(count)),
        None => out.value(found.next()),
    }
}

/// LSET key index element
fn lset(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let limit = db.config().into();
    let mut list = db.write::<List>(args.key()?)?.ok_or(Error::NO_SUCH_KEY)?;
    // Redis reads any 64-bit index here, and then uses only its low 32 bits.
    let index = indexes::resolve((args.parse::<i64>()? as i32).into(), list.len());
    list.set(
        index.ok_or(Error::new("ERR index out of range"))?,
        args.bytes()?,
        limit,
    );
    list.changed(Event::list("lset"), 1);
    out.ok()
}

/// LINSERT key BEFORE | AFTER pivot element
fn linsert(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, limit) = (args.key()?, db.config().into());
    let past_pivot = match args.keyword().as_deref() {
        Some(b"BEFORE") => 0,
        Some(b"AFTER") => 1,
        _ => return Err(Error::SYNTAX),
    };
    let Some(mut list) = db.write::<List>(key)? else {
        return out.value(0);
    };
    let Some(pivot) = list.positions(args.bytes()?, End::Front, usize::MAX).next() else {
        return out.value(-1);
    };
    list.insert(pivot + past_pivot, args.bytes()?, limit);
    let len = list.len();
    list.changed(Event::list("linsert"), 1);
    out.value(len)
}

/// LREM key count element
fn lrem(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, Matches { from, count }, element) = (args.key()?, args.parse()?, args.bytes()?);
    let Some(mut list) = db.write::<List>(key)? else {
        return out.value(0);
    };
    let removed = list.remove(element, from, if count == 0 { usize::MAX } else { count });
    list.changed(Event::list("lrem"), removed);
    out.value(removed)
}
