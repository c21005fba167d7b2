//! Intersections, unions and differences of sets. A missing key counts as an empty set.

use crate::commands::prelude::*;
use crate::types::Set;
use crate::types::set::Operation;

commands! {
    "sinter key [key ...]",
        -2, [Readonly], [keys(1, -1, 1, &[Ro, Read])], [Set], |db, args, out| show(db, args, out, INTERSECTION), "Find the members that every set has.";
    "sunion key [key ...]",
        -2, [Readonly], [keys(1, -1, 1, &[Ro, Read])], [Set], |db, args, out| show(db, args, out, Operation::Union), "Find the members that any of the sets has.";
    "sdiff key [key ...]",
        -2, [Readonly], [keys(1, -1, 1, &[Ro, Read])], [Set], |db, args, out| show(db, args, out, Operation::Difference), "Find the members that only the first set has.";
    "sinterstore destination key [key ...]",
        -3, [Write, DenyOom], [key(1, &[Ow, Update]), keys(2, -1, 1, &[Ro, Read])], [Set], |db, args, out| store(db, args, out, INTERSECTION), "Store the members that every set has.";
    "sunionstore destination key [key ...]",
        -3, [Write, DenyOom], [key(1, &[Ow, Update]), keys(2, -1, 1, &[Ro, Read])], [Set], |db, args, out| store(db, args, out, Operation::Union), "Store the members that any of the sets has.";
    "sdiffstore destination key [key ...]",
        -3, [Write, DenyOom], [key(1, &[Ow, Update]), keys(2, -1, 1, &[Ro, Read])], [Set], |db, args, out| store(db, args, out, Operation::Difference), "Store the members that only the first set has.";
    "sintercard numkeys key [key ...] [LIMIT limit]",
        -3, [Readonly], [counted(1, 1, &[Ro, Read])], [Set], sintercard, "Count the members that every set has.";
}

const INTERSECTION: Operation = Operation::Intersection(usize::MAX);

/// SINTER, SUNION or SDIFF key [key ...]
fn show(db: &mut Db, args: Args, out: Reply, operation: Operation) -> Result {
    let outcome = operation.apply(&mut operands(db, args, operation)?);
    out.with(|writer| {
        writer.set(outcome.count());
        outcome.for_each(|member| _ = writer.bulk(member));
    })
}

/// SINTERSTORE, SUNIONSTORE or SDIFFSTORE destination key [key ...]
fn store(db: &mut Db, mut args: Args, out: Reply, operation: Operation) -> Result {
    let (destination, limits) = (args.key()?, db.config().into());
    let result = operation.build(&mut operands(db, args, operation)?, limits);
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
    let operation = Operation::Intersection(limit);
    out.value(operation.apply(&mut operands(db, keys, operation)?).count())
}

/// The sets at `keys`, or none if a missing one makes the outcome empty.
fn operands<'d>(db: &'d mut Db, keys: Args, operation: Operation) -> Result<Vec<&'d Set>> {
    let mut sets = db.read_all::<Set>(keys.keys())?;
    let vital = match operation {
        Operation::Intersection(_) => sets.len(),
        Operation::Union => 0,
        Operation::Difference => 1,
    };
    if sets.iter().take(vital).any(Option::is_none) {
        sets.clear();
    }
    Ok(sets.into_iter().flatten().collect())
}
