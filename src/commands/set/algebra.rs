//! Intersections, unions and differences of sets. A missing key counts as an empty set.

use super::limits;
use crate::commands::prelude::*;
use crate::types::Set;
use crate::types::set::{self, Member};

commands! {
    "sinter key [key ...]",
        -2, [Readonly], [keys(1, -1, 1, &[Ro, Read])], [Set], |db, args, out| show(db, args, out, intersection), "Find the members that every set has.";
    "sunion key [key ...]",
        -2, [Readonly], [keys(1, -1, 1, &[Ro, Read])], [Set], |db, args, out| show(db, args, out, union), "Find the members that any of the sets has.";
    "sdiff key [key ...]",
        -2, [Readonly], [keys(1, -1, 1, &[Ro, Read])], [Set], |db, args, out| show(db, args, out, difference), "Find the members that only the first set has.";
    "sinterstore destination key [key ...]",
        -3, [Write, DenyOom], [key(1, &[Ow, Update]), keys(2, -1, 1, &[Ro, Read])], [Set], |db, args, out| store(db, args, out, intersection), "Store the members that every set has.";
    "sunionstore destination key [key ...]",
        -3, [Write, DenyOom], [key(1, &[Ow, Update]), keys(2, -1, 1, &[Ro, Read])], [Set], |db, args, out| store(db, args, out, union), "Store the members that any of the sets has.";
    "sdiffstore destination key [key ...]",
        -3, [Write, DenyOom], [key(1, &[Ow, Update]), keys(2, -1, 1, &[Ro, Read])], [Set], |db, args, out| store(db, args, out, difference), "Store the members that only the first set has.";
    "sintercard numkeys key [key ...] [LIMIT limit]",
        -3, [Readonly], [counted(1, 1, &[Ro, Read])], [Set], sintercard, "Count the members that every set has.";
}

type Operation = fn(Vec<Option<&Set>>) -> Vec<Member<'_>>;

/// SINTER, SUNION or SDIFF key [key ...]
fn show(db: &mut Db, args: Args, out: Reply, operation: Operation) -> Result {
    out.set(operation(db.read_all(args.keys())?).into_iter().map(Bulk))
}

/// SINTERSTORE, SUNIONSTORE or SDIFFSTORE destination key [key ...]
fn store(db: &mut Db, mut args: Args, out: Reply, operation: Operation) -> Result {
    let (destination, limits) = (args.key()?, limits(db));
    let mut result = Set::default();
    for member in operation(db.read_all(args.keys())?) {
        result.insert(&member, limits);
    }
    let len = result.len();
    db.store(destination, result, Event::set(db.command().name));
    out.value(len)
}

/// SINTERCARD numkeys key [key ...] [LIMIT limit]
fn sintercard(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let count = args.at_least(1, Error::new("ERR numkeys should be greater than 0"))?;
    let keys = args.split_off(count).ok_or(Error::new(
        "ERR Number of keys can't be greater than number of args",
    ))?;
    let mut limit = usize::MAX;
    while args.accept("LIMIT") {
        limit = args.limit(Error::new("ERR LIMIT can't be negative"))?;
    }
    args.finish()?;
    out.value(common(db.read_all(keys.keys())?).take(limit).count())
}

fn common(sets: Vec<Option<&Set>>) -> impl Iterator<Item = Member<'_>> {
    let all: Option<Vec<_>> = sets.into_iter().collect();
    set::intersection(&all.unwrap_or_default())
}

fn intersection(sets: Vec<Option<&Set>>) -> Vec<Member<'_>> {
    common(sets).collect()
}

fn union(sets: Vec<Option<&Set>>) -> Vec<Member<'_>> {
    set::union(&present(&sets))
}

fn difference(sets: Vec<Option<&Set>>) -> Vec<Member<'_>> {
    match &sets[..] {
        [Some(first), others @ ..] => set::difference(first, &present(others)),
        _ => Vec::new(),
    }
}

fn present<'a>(sets: &[Option<&'a Set>]) -> Vec<&'a Set> {
    sets.iter().flatten().copied().collect()
}
