//! Making a Bloom filter, and adding to one.

use std::ops::RangeInclusive;

use super::NOT_FOUND;
use crate::commands::Write;
use crate::commands::prelude::*;
use crate::types::Bloom;
use crate::types::bloom::{Plan, Refusal};

commands! {
    "bf.reserve key error-rate capacity [EXPANSION expansion] [NONSCALING]",
        -4, [Write, DenyOom], [key(1, &[Rw, Insert])], [Bloom, Fast], reserve, "Make an empty Bloom filter for so many items at some error rate.";
    "bf.add key item",
        3, [Write, DenyOom], [key(1, &[Rw, Insert])], [Bloom], add, "Put an item in a Bloom filter.";
    "bf.madd key item [item ...]",
        -3, [Write, DenyOom], [key(1, &[Rw, Insert])], [Bloom], add_many, "Put some items in a Bloom filter.";
    "bf.insert key [CAPACITY capacity] [ERROR rate] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS item [item ...]",
        -4, [Write, DenyOom], [key(1, &[Rw, Insert])], [Bloom], insert, "Put some items in a Bloom filter, saying what it should be if it is new.";
}

const CAPACITIES: RangeInclusive<i64> = 1..=1 << 30;
/// Zero means that the filter does not scale.
const EXPANSIONS: RangeInclusive<i64> = 0..=1 << 15;
/// A higher rate is lowered to this.
const MAX_ERROR_RATE: f64 = 0.25;

/// BF.RESERVE key error-rate capacity [EXPANSION expansion] [NONSCALING]
fn reserve(db: &mut Db, mut args: Args, out: Reply) -> Result {
    if args.len() > 6 {
        return Err(Error::arity("bf.reserve"));
    }
    let (key, mut plan) = (args.key()?, Plan::default());
    plan.error_rate = error_rate(args.parse_or(Error::new("ERR bad error rate"))?).ok_or(
        Error::new("ERR error rate must be in the range (0.000000, 1.000000)"),
    )?;
    plan.capacity = within(CAPACITIES, args.parse_or(Error::new("ERR bad capacity"))?).ok_or(
        Error::new("ERR capacity must be in the range [1, 1073741824]"),
    )?;
    let mut expansion = None;
    while let Some(option) = args.keyword() {
        match &*option {
            b"NONSCALING" => plan.growth.scales = false,
            b"EXPANSION" if args.is_empty() => return Err(Error::new("ERR no expansion")),
            b"EXPANSION" => expansion = Some(args.parse_or(Error::new("ERR bad expansion"))?),
            _ => return Err(Error::SYNTAX),
        }
    }
    if let Some(expansion) = expansion {
        if expansion != 0 && !plan.growth.scales {
            return Err(Error::new("Nonscaling filters cannot expand"));
        }
        plan.growth.expansion = within(EXPANSIONS, expansion)
            .ok_or(Error::new("ERR expansion must be in the range [0, 32768]"))?;
    }
    let filter = open(db, key, Some(plan))?;
    if !filter.is_new() {
        return Err(Error::new("ERR item exists"));
    }
    filter.changed(Event::SILENT, 1);
    out.ok()
}

/// BF.ADD key item
fn add(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let mut filter = open(db, args.key()?, Some(Plan::default()))?;
    let is_new = filter.insert(args.bytes()?).map_err(refused)?;
    filter.changed(Event::SILENT, is_new.into());
    out.with(|writer| _ = writer.boolean(is_new))
}

/// BF.MADD key item [item ...]
fn add_many(db: &mut Db, mut args: Args, out: Reply) -> Result {
    add_all(open(db, args.key()?, Some(Plan::default()))?, args, out)
}

/// BF.INSERT key [CAPACITY capacity] [ERROR rate] [EXPANSION expansion] [NOCREATE] [NONSCALING]
/// ITEMS item [item ...]
fn insert(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, mut plan, mut may_create) = (args.key()?, Plan::default(), true);
    let too_few = || Error::arity("bf.insert");
    loop {
        match &*args.keyword().ok_or_else(too_few)? {
            b"CAPACITY" | b"ERROR" | b"EXPANSION" | b"ITEMS" if args.is_empty() => Err(too_few())?,
            b"CAPACITY" => {
                let capacity = args.parse().ok().and_then(|n| within(CAPACITIES, n));
                plan.capacity = capacity.ok_or(Error::new("Bad capacity"))?;
            }
            b"ERROR" => {
                let rate = args.parse().ok().and_then(error_rate);
                plan.error_rate = rate.ok_or(Error::new("Bad error rate"))?;
            }
            b"EXPANSION" => {
                let expansion = args.parse().ok().and_then(|n| within(EXPANSIONS, n));
                plan.growth.expansion = expansion.ok_or(Error::new("Bad expansion"))?;
            }
            b"NOCREATE" => may_create = false,
            b"NONSCALING" => plan.growth.scales = false,
            b"ITEMS" => return add_all(open(db, key, may_create.then_some(plan))?, args, out),
            _ => return Err(Error::new("Unknown argument received")),
        }
    }
}

fn error_rate(rate: f64) -> Option<f64> {
    (rate > 0.0 && rate < 1.0).then(|| rate.min(MAX_ERROR_RATE))
}

fn within<T: TryFrom<i64>>(range: RangeInclusive<i64>, number: i64) -> Option<T> {
    number.try_into().ok().filter(|_| range.contains(&number))
}

/// Lends the key's filter. If there is none, one is made by `plan`.
fn open<'d, 'a>(
    db: &'d mut Db<'a>,
    key: Key<'d>,
    plan: Option<Plan>,
) -> Result<Write<'d, 'a, Bloom>> {
    let is_replaying = db.caller.is_replaying;
    let mut slot = db.slot(key);
    if !slot.exists() {
        let mut plan = plan.ok_or(NOT_FOUND)?;
        plan.growth.scales &= plan.growth.expansion != 0;
        // Its pages come later, so a filter that could never fit has to be refused now.
        let budget = slot.config().maxmemory;
        let fits = |filter: &Bloom| is_replaying || budget == 0 || filter.full_size() <= budget;
        let filter = (Bloom::new(plan).filter(fits))
            .ok_or(Error::new("ERR Insufficient memory to create filter"))?;
        slot.put(Entry::collection(key.bytes(), filter, None));
    }
    slot.write()?.ok_or(NOT_FOUND)
}

/// Answers for each item, until one finds a filter that does not scale full.
fn add_all(mut filter: Write<Bloom>, items: Args, out: Reply) -> Result {
    let mut added = 0;
    let replied = out.with(|writer| {
        writer.counted_array(|writer| {
            for (item, answered) in items.zip(1..) {
                let outcome = filter.insert(item);
                added += usize::from(outcome == Ok(true));
                match outcome {
                    Ok(is_new) => writer.boolean(is_new),
                    Err(refusal) => writer.error(refused(refusal).text()),
                };
                if outcome == Err(Refusal::Full) {
                    return answered;
                }
            }
            items.len()
        });
    });
    filter.changed(Event::SILENT, added);
    replied
}

fn refused(refusal: Refusal) -> Error {
    Error::new(match refusal {
        Refusal::Full => "ERR non scaling filter is full",
        Refusal::TooLarge => "ERR problem inserting into filter",
    })
}
