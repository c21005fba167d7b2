//! Reading entries by ID.

use super::ids::{End, Start};
use crate::commands::prelude::*;
use crate::types::Stream;

commands! {
    "xlen key",
        2, [Readonly, Fast], [key(1, &[Ro])], [Stream], xlen, "Count the entries of a stream.";
    "xrange key start end [COUNT count]",
        -4, [Readonly], [key(1, &[Ro, Read])], [Stream], xrange::<false>, "Read the entries between two IDs.";
    "xrevrange key end start [COUNT count]",
        -4, [Readonly], [key(1, &[Ro, Read])], [Stream], xrange::<true>, "Read the entries between two IDs, newest first.";
}

/// XLEN key
fn xlen(db: &mut Db, mut args: Args, out: Reply) -> Result {
    out.value(db.read::<Stream>(args.key()?)?.map_or(0, Stream::len))
}

/// XRANGE key start end [COUNT count], and XREVRANGE key end start [COUNT count]
fn xrange<const REVERSE: bool>(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, from, to) = (args.key()?, args.bytes()?, args.bytes()?);
    let (start, end) = if REVERSE { (to, from) } else { (from, to) };
    let (Start(start), End(end)) = (Start::from_arg(start)?, End::from_arg(end)?);
    let mut count = usize::MAX;
    while args.accept("COUNT") {
        count = args.parse::<i64>()?.try_into().unwrap_or(0);
    }
    args.finish()?;
    match db.read::<Stream>(key)?.map(Stream::log) {
        None => out.array([Null; 0]),
        Some(_) if count == 0 => out.null_array(),
        Some(log) if REVERSE => out.array(log.range_back(start, end).take(count)),
        Some(log) => out.array(log.range(start, end).take(count)),
    }
}
