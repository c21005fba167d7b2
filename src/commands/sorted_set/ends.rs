//! Popping a sorted set's lowest and highest members.

use super::reply;
use crate::commands::pop::{self, Queue};
use crate::commands::prelude::*;
use crate::types::SortedSet;
use crate::types::list::End::{self, Back, Front};
use crate::types::sorted_set;

commands! {
    "zpopmin key [count]",
        -2, [Write, Fast], [key(1, &[Rw, Read, Delete])], [SortedSet], |db, args, out| zpop(db, args, out, Front), "Take the lowest members off a sorted set.";
    "zpopmax key [count]",
        -2, [Write, Fast], [key(1, &[Rw, Read, Delete])], [SortedSet], |db, args, out| zpop(db, args, out, Back), "Take the highest members off a sorted set.";
    "zmpop numkeys key [key ...] <MIN | MAX> [COUNT count]",
        -4, [Write], [counted(1, 1, &[Rw, Read, Delete])], [SortedSet], pop::many::<SortedSet>, "Take members off the first of several sorted sets that has any.";
    "bzpopmin key [key ...] timeout",
        -3, [Write, Blocking, Fast], [keys(1, -2, 1, &[Rw, Read, Delete])], [SortedSet], |db, args, out| pop::blocking::<SortedSet>(db, args, out, Front), "Take the lowest member of one of several sorted sets, waiting if need be.";
    "bzpopmax key [key ...] timeout",
        -3, [Write, Blocking, Fast], [keys(1, -2, 1, &[Rw, Read, Delete])], [SortedSet], |db, args, out| pop::blocking::<SortedSet>(db, args, out, Back), "Take the highest member of one of several sorted sets, waiting if need be.";
    "bzmpop timeout numkeys key [key ...] <MIN | MAX> [COUNT count]",
        -5, [Write, Blocking], [counted(2, 1, &[Rw, Read, Delete])], [SortedSet], pop::many_blocking::<SortedSet>, "Take members off one of several sorted sets, waiting if need be.";
}

impl Queue for SortedSet {
    const ENDS: [&str; 2] = ["MIN", "MAX"];
    const POPS: [Event; 2] = [Event::sorted_set("zpopmin"), Event::sorted_set("zpopmax")];

    fn write_one(&self, key: Key, end: End, writer: &mut Writer) {
        let entry = outermost(self, end, 1).next();
        writer.put(entry.map(|(member, score)| (key.bytes(), member, Double(score))));
    }

    fn write_many(&self, end: End, count: usize, writer: &mut Writer) {
        let entries = outermost(self, end, count);
        writer.put(Array(
            entries.map(|(member, score)| (member, Double(score))),
        ));
    }

    fn remove(&mut self, end: End, count: usize) {
        self.remove_ranks(end.indexes(count, self.len()));
    }
}

/// The `count` entries at `end`, from there inwards.
fn outermost(
    set: &SortedSet,
    end: End,
    count: usize,
) -> impl Iterator<Item = sorted_set::Entry<'_>> {
    let mut entries = set.range(end.indexes(count, set.len()));
    std::iter::from_fn(move || match end {
        Front => entries.next(),
        Back => entries.next_back(),
    })
}

/// ZPOPMIN | ZPOPMAX key [count]
fn zpop(db: &mut Db, mut args: Args, out: Reply, end: End) -> Result {
    let key = args.key()?;
    let count = match args.len() {
        0 => None,
        1 => Some(args.at_least(0, Error::NOT_POSITIVE)?),
        _ => return Err(Error::SYNTAX),
    };
    let Some(set) = db.write::<SortedSet>(key)? else {
        return out.empty_array();
    };
    let popped = count.unwrap_or(1).min(set.len());
    let replied = match count {
        Some(_) => reply(out, outermost(&set, end, popped), true),
        None => out.value(
            outermost(&set, end, 1)
                .next()
                .map(|(member, score)| (member, Double(score))),
        ),
    };
    pop::finish(set, end, popped);
    replied
}
