//! Bloom filters, with the commands and replies of RedisBloom.
//!
//! Hashes and sizes are fixed, so every command replays as it was sent. As in RedisBloom, only a
//! key's creation is announced to listeners.

pub mod create;
pub mod transfer;

use crate::commands::prelude::*;
use crate::types::Bloom;

commands! {
    "bf.exists key item",
        3, [Readonly, Fast], [key(1, &[Ro, Read])], [Bloom], exists, "Say whether a Bloom filter may have an item.";
    "bf.mexists key item [item ...]",
        -3, [Readonly, Fast], [key(1, &[Ro, Read])], [Bloom], exist, "Say whether a Bloom filter may have each of some items.";
    "bf.card key",
        2, [Readonly, Fast], [key(1, &[Ro, Read])], [Bloom], card, "Count the items that a Bloom filter took as new.";
    "bf.info key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]",
        -2, [Readonly, Fast], [key(1, &[Ro, Read])], [Bloom], info, "Describe a Bloom filter's size and growth.";
}

const NOT_FOUND: Error = Error::new("ERR not found");

/// BF.EXISTS key item
fn exists(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (filter, item) = (filter_if_any(db, args.key()?), args.bytes()?);
    out.with(|writer| answer(filter, item, writer))
}

/// BF.MEXISTS key item [item ...]
fn exist(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let filter = filter_if_any(db, args.key()?);
    out.with(|writer| _ = writer.each(Writer::array, args, |item, w| answer(filter, item, w)))
}

/// To a lookup, a key of another type is a filter with nothing in it.
fn filter_if_any<'d>(db: &'d mut Db, key: Key) -> Option<&'d Bloom> {
    db.entry(key)?.get()
}

fn answer(filter: Option<&Bloom>, item: &[u8], writer: &mut Writer) {
    writer.boolean(filter.is_some_and(|filter| filter.contains(item)));
}

/// BF.CARD key
fn card(db: &mut Db, mut args: Args, out: Reply) -> Result {
    out.value(db.read::<Bloom>(args.key()?)?.map_or(0, Bloom::items))
}

/// BF.INFO key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]
fn info(db: &mut Db, mut args: Args, out: Reply) -> Result {
    if args.len() > 2 {
        return Err(Error::arity("bf.info"));
    }
    let filter = db.read::<Bloom>(args.key()?)?.ok_or(NOT_FOUND)?;
    let growth = filter.growth();
    let facts = [
        ("CAPACITY", "Capacity", Some(filter.capacity())),
        ("SIZE", "Size", Some(filter.full_size() as u64)),
        (
            "FILTERS",
            "Number of filters",
            Some(filter.layers().len() as u64),
        ),
        ("ITEMS", "Number of items inserted", Some(filter.items())),
        (
            "EXPANSION",
            "Expansion rate",
            growth.scales.then_some(growth.expansion.into()),
        ),
    ];
    if args.is_empty() {
        return out.map(facts.map(|(_, title, value)| (Status(title), value)));
    }
    match facts.into_iter().find(|(option, ..)| args.accept(option)) {
        Some((_, title, value)) if out.is_resp3() => out.map([(Status(title), value)]),
        Some((.., value)) => out.array([value]),
        None => Err(Error::new("Invalid information value")),
    }
}
