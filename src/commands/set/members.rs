//! Adding, removing and finding the members of a set.

use std::iter;

use smallvec::SmallVec;

use crate::commands::prelude::*;
use crate::commands::random::{Element, Pool, pick};
use crate::commands::scan::{Cursor, ScanOptions, page};
use crate::types::Set;
use crate::types::set::Member;
use crate::util::background;

commands! {
    "sadd key member [member ...]",
        -3, [Write, DenyOom, Fast, ByElement], [key(1, &[Rw, Insert])], [Set], sadd, "Put members into a set.";
    "srem key member [member ...]",
        -3, [Write, Fast, ByElement], [key(1, &[Rw, Delete])], [Set], srem, "Take members out of a set.";
    "smove source destination member",
        4, [Write, Fast], [key(1, &[Rw, Read, Delete]), key(2, &[Rw, Insert])], [Set], smove, "Take a member out of one set and put it into another.";
    "spop key [count]",
        -2, [Write, Fast], [key(1, &[Rw, Read, Delete])], [Set], spop, "Take random members out of a set.";
    "scard key",
        2, [Readonly, Fast], [key(1, &[Ro])], [Set], scard, "Count a set's members.";
    "sismember key member",
        3, [Readonly, Fast, ByElement], [key(1, &[Ro])], [Set], sismember, "Tell whether a set has a member.";
    "smismember key member [member ...]",
        -3, [Readonly, Fast, ByElement], [key(1, &[Ro, Read])], [Set], smismember, "Tell which of several members a set has.";
    "smembers key",
        2, [Readonly], [key(1, &[Ro, Read])], [Set], smembers, "Read a whole set.";
    "srandmember key [count]",
        -2, [Readonly], [key(1, &[Ro, Read])], [Set], pick::<Set>, "Pick random members of a set.";
    "sscan key cursor [MATCH pattern] [COUNT count]",
        -3, [Readonly], [key(1, &[Ro, Read])], [Set], sscan, "Read a set a page at a time.";
}

const SADD: Event = Event::set("sadd");
const SREM: Event = Event::set("srem");
const SPOP: Event = Event::set("spop");

/// The most members in one of the `SREM`s that stand for an `SPOP` in the journal.
const MEMBERS_PER_RECORD: usize = 1024;

/// SADD key member [member ...]
fn sadd(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let limits = db.config().into();
    let mut set = db.write_or_create::<Set>(args.key()?)?;
    let added = set.insert_all(args, limits);
    set.changed(SADD, added);
    out.value(added)
}

/// SREM key member [member ...]
fn srem(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let Some(mut set) = db.write::<Set>(args.key()?)? else {
        return out.value(0);
    };
    set.prefetch_elements(args);
    let removed = args.filter(|member| set.remove(member)).count();
    set.changed(SREM, removed);
    out.value(removed)
}

/// SMOVE source destination member
fn smove(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (from, to, member) = (args.key()?, args.key()?, args.bytes()?);
    let (limits, can_receive) = (db.config().into(), db.write::<Set>(to).map(drop));
    let Some(mut source) = db.write::<Set>(from)? else {
        return out.value(false);
    };
    can_receive?;
    if from == to {
        return out.value(source.contains(member));
    }
    if !source.remove(member) {
        return out.value(false);
    }
    source.changed(SREM, 1);
    let mut destination = db.write_or_create::<Set>(to)?;
    let is_new = destination.insert(member, limits);
    destination.changed(SADD, is_new.into());
    out.value(true)
}

/// SPOP key [count]
fn spop(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    args.after(1).finish()?;
    let count = (!args.is_empty())
        .then(|| args.at_least(0, Error::NOT_POSITIVE))
        .transpose()?;
    let mut popped = SmallVec::<[SmallVec<[u8; 48]>; 4]>::new();
    if let Some(mut set) = db.write::<Set>(key)? {
        let len = set.len();
        if count >= Some(len) {
            let all = std::mem::take(&mut *set);
            set.slot().journal(|record| _ = record.arg("DEL").arg(key));
            set.changed(SPOP, len);
            let replied = whole(out, Some(&all));
            background::free(all, len);
            return replied;
        }
        popped.extend(iter::from_fn(|| set.pop(SmallVec::from_slice)).take(count.unwrap_or(1)));
        set.changed(SPOP, popped.len());
    }
    for members in popped.chunks(MEMBERS_PER_RECORD) {
        db.journal(|record| _ = record.arg("SREM").arg(key).args(members));
    }
    match count {
        Some(_) => out.set(popped.iter().map(Bulk)),
        None => out.value(popped.first().map(Bulk)),
    }
}

/// SCARD key
fn scard(db: &mut Db, mut args: Args, out: Reply) -> Result {
    out.value(db.read::<Set>(args.key()?)?.map_or(0, Set::len))
}

/// SISMEMBER key member
fn sismember(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (set, member) = (db.read::<Set>(args.key()?)?, args.bytes()?);
    out.value(set.is_some_and(|set| set.contains(member)))
}

/// SMISMEMBER key member [member ...]
fn smismember(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let set = db.read::<Set>(args.key()?)?;
    set.inspect(|set| set.prefetch_elements(args));
    out.array(args.map(|member| set.is_some_and(|set| set.contains(member))))
}

/// SMEMBERS key
fn smembers(db: &mut Db, mut args: Args, out: Reply) -> Result {
    whole(out, db.read(args.key()?)?)
}

/// SSCAN key cursor [MATCH pattern] [COUNT count]
fn sscan(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, Cursor(mut cursor)) = (args.key()?, args.parse()?);
    let Some(set) = db.read::<Set>(key)? else {
        return page(out, 0, iter::empty::<Null>());
    };
    let (options, mut found) = (ScanOptions::parse(args, Some(Kind::Set))?, Vec::new());
    cursor = set.scan(cursor, options.count, |member| {
        found.extend(options.matches(&member).then_some(Bulk(member)));
    });
    page(out, cursor, found)
}

fn whole(out: Reply, set: Option<&Set>) -> Result {
    out.with(|writer| {
        writer.set(set.map_or(0, Set::len));
        set.inspect(|set| set.for_each(|member| _ = writer.bulk(member)));
    })
}

impl Pool for Set {
    const WITH_VALUES: Option<&str> = None;
    type Name<'a> = Member<'a>;
    type Value<'a> = Null;

    fn elements(&self) -> impl Iterator<Item = Element<'_, Self>> {
        self.iter().map(|member| (member, Null))
    }

    fn draw(&self) -> Option<Element<'_, Self>> {
        self.random().map(|member| (member, Null))
    }

    fn draws_slowly(&self) -> bool {
        self.is_packed() && self.integer_array().is_none()
    }
}
