//! Pushing, popping and trimming: all that changes a list at its ends.

use crate::commands::Write;
use crate::commands::indexes::Indexes;
use crate::commands::pop::{self, Queue};
use crate::commands::prelude::*;
use crate::types::List;
use crate::types::list::End::{self, Back, Front};

commands! {
    "lpush key element [element ...]",
        -3, [Write, DenyOom, Fast], [key(1, &[Rw, Insert])], [List], |db, args, out| push(db, args, out, Front), "Add elements at the front of a list.";
    "rpush key element [element ...]",
        -3, [Write, DenyOom, Fast], [key(1, &[Rw, Insert])], [List], |db, args, out| push(db, args, out, Back), "Add elements at the back of a list.";
    "lpushx key element [element ...]",
        -3, [Write, DenyOom, Fast], [key(1, &[Rw, Insert])], [List], |db, args, out| pushx(db, args, out, Front), "Add elements at the front of a list, if there is one.";
    "rpushx key element [element ...]",
        -3, [Write, DenyOom, Fast], [key(1, &[Rw, Insert])], [List], |db, args, out| pushx(db, args, out, Back), "Add elements at the back of a list, if there is one.";
    "lpop key [count]",
        -2, [Write, Fast], [key(1, &[Rw, Read, Delete])], [List], |db, args, out| pop(db, args, out, Front), "Take elements off the front of a list.";
    "rpop key [count]",
        -2, [Write, Fast], [key(1, &[Rw, Read, Delete])], [List], |db, args, out| pop(db, args, out, Back), "Take elements off the back of a list.";
    "lmpop numkeys key [key ...] <LEFT | RIGHT> [COUNT count]",
        -4, [Write], [counted(1, 1, &[Rw, Read, Delete])], [List], pop::many::<List>, "Take elements off the first of several lists that has any.";
    "blpop key [key ...] timeout",
        -3, [Write, Blocking], [keys(1, -2, 1, &[Rw, Read, Delete])], [List], |db, args, out| pop::blocking::<List>(db, args, out, Front), "Take the front element of one of several lists, waiting if need be.";
    "brpop key [key ...] timeout",
        -3, [Write, Blocking], [keys(1, -2, 1, &[Rw, Read, Delete])], [List], |db, args, out| pop::blocking::<List>(db, args, out, Back), "Take the back element of one of several lists, waiting if need be.";
    "blmpop timeout numkeys key [key ...] <LEFT | RIGHT> [COUNT count]",
        -5, [Write, Blocking], [counted(2, 1, &[Rw, Read, Delete])], [List], pop::many_blocking::<List>, "Take elements off one of several lists, waiting if need be.";
    "ltrim key start stop",
        4, [Write], [key(1, &[Rw, Delete])], [List], ltrim, "Cut a list down to a range of indexes.";
}

/// The event of a push at each end.
pub(super) const PUSHES: [Event; 2] = [Event::list("lpush"), Event::list("rpush")];
const LTRIM: Event = Event::list("ltrim");

impl Queue for List {
    const ENDS: [&str; 2] = ["LEFT", "RIGHT"];
    const POPS: [Event; 2] = [Event::list("lpop"), Event::list("rpop")];

    fn write_one(&self, key: Key, end: End, writer: &mut Writer) {
        writer.put((key.bytes(), self.peek(end)));
    }

    fn write_many(&self, end: End, count: usize, writer: &mut Writer) {
        let elements = self.range(end.indexes(count, self.len()));
        match end {
            Front => writer.put(Array(elements)),
            Back => writer.put(Array(elements.rev())),
        };
    }

    #[inline]
    fn remove(&mut self, end: End, count: usize) {
        self.discard(end, count);
    }
}

/// LPUSH | RPUSH key element [element ...]
#[inline]
fn push(db: &mut Db, mut args: Args, out: Reply, end: End) -> Result {
    let list = db.write_or_create(args.key()?)?;
    out.value(push_all(list, args, end))
}

/// LPUSHX | RPUSHX key element [element ...]
fn pushx(db: &mut Db, mut args: Args, out: Reply, end: End) -> Result {
    let list = db.write(args.key()?)?;
    out.value(list.map_or(0, |list| push_all(list, args, end)))
}

/// Returns the new length.
#[inline]
fn push_all(mut guard: Write<List>, elements: Args, end: End) -> usize {
    let limit = guard.slot().config().into();
    let list = &mut *guard;
    elements.for_each(|element| list.push(end, element, limit));
    let len = list.len();
    guard.changed(PUSHES[end as usize], elements.len());
    len
}

/// LPOP | RPOP key [count]
#[inline]
fn pop(db: &mut Db, mut args: Args, out: Reply, end: End) -> Result {
    let key = args.key()?;
    let count = match args.len() {
        0 => None,
        1 => Some(args.at_least(0, Error::NOT_POSITIVE)?),
        _ => return Err(Error::arity(db.command().name)),
    };
    let Some(list) = db.write::<List>(key)? else {
        return if count.is_some() {
            out.null_array()
        } else {
            out.null()
        };
    };
    let count = count.map(|count| count.min(list.len()));
    let replied = match count {
        Some(count) => out.with(|writer| list.write_many(end, count, writer)),
        None => out.value(list.peek(end)),
    };
    pop::finish(list, end, count.unwrap_or(1));
    replied
}

/// LTRIM key start stop
fn ltrim(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, indexes) = (args.key()?, Indexes::parse(args.bytes()?, args.bytes()?)?);
    let Some(mut list) = db.write::<List>(key)? else {
        return out.ok();
    };
    let len = list.len();
    let kept = indexes.within(len);
    if kept.len() == len {
        list.touched(LTRIM);
    } else {
        list.discard(Back, len - kept.end);
        list.discard(Front, kept.start);
        list.changed(LTRIM, len - kept.len());
    }
    out.ok()
}
