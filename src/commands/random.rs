//! Random picks, as `SRANDMEMBER`, `HRANDFIELD` and `ZRANDMEMBER` make them.
//!
//! A positive count asks for distinct elements, so the collection bounds the reply. A negative one
//! allows repeats, and a request of a few bytes could ask for terabytes, so it has limits of its own.

use std::hash::Hash;

use hashbrown::HashSet;

use super::prelude::*;
use crate::shard::Stored;

const MAX_REPEATS: usize = 1 << 24;
const MAX_REPEATED_BYTES: usize = 256 << 20;
const TOO_MANY: Error = Error::new("ERR value is out of range, the reply would be too large");
/// Passing over this many elements costs about as much as drawing one.
const DRAW_COST: usize = 8;

/// A collection to pick from. Its row's handler is [`pick`].
pub trait Pool: Stored {
    /// The option that asks for each element's value as well, if the command has one.
    const WITH_VALUES: Option<&str>;
    type Name<'a>: AsRef<[u8]> + Copy + Eq + Hash;
    type Value<'a>: Encode + Copy;

    fn elements(&self) -> impl Iterator<Item = Element<'_, Self>>;

    /// Any element, each with the same chance.
    fn draw(&self) -> Option<Element<'_, Self>>;

    /// Whether a draw has to walk the elements.
    fn draws_slowly(&self) -> bool;

    fn look_up<'d>(db: &'d mut Db, key: Key) -> Result<Option<&'d Self>> {
        db.read(key)
    }
}

pub type Element<'a, P> = (<P as Pool>::Name<'a>, <P as Pool>::Value<'a>);

/// key [count [WITHVALUES]]
pub fn pick<P: Pool>(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    if args.is_empty() {
        let element = P::look_up(db, key)?.and_then(P::draw);
        return out.value(element.map(|(name, _)| Bulk(name)));
    }
    let (count, with_values) = parse_count(args, P::WITH_VALUES)?;
    let output_limit = db.config().client_output_buffer_limit.normal.hard;
    let Some(pool) = P::look_up(db, key)? else {
        return out.with(|writer| _ = writer.array(0));
    };
    let (has_repeats, count) = (count < 0, count.unsigned_abs() as usize);
    let is_nested = with_values && out.is_resp3();
    let width = if with_values && !is_nested { 2 } else { 1 };
    let write = |writer: &mut Writer, (name, value): Element<P>| {
        if is_nested {
            writer.array(2);
        }
        writer.bulk(name.as_ref());
        if with_values {
            writer.put(value);
        }
    };

    if !has_repeats {
        let count = count.min(pool.len());
        return out.with(|writer| {
            writer.array(count * width);
            distinct(pool, count, |element| write(writer, element));
        });
    }
    // An output limit deals with a hopeless count as it does in Redis: the reply stops once past
    // the limit, and the client is dropped for it.
    let (is_hopeless, budget) = match (count > MAX_REPEATS, output_limit) {
        (false, _) => (false, MAX_REPEATED_BYTES),
        (true, 1..MAX_REPEATS) => (true, output_limit),
        (true, _) => return Err(TOO_MANY),
    };
    out.try_with(|writer| {
        let (start, mut written) = (writer.size(), 0);
        writer.counted_array(|writer| {
            for element in repeated(pool, count) {
                if writer.size() - start > budget {
                    break;
                }
                write(writer, element);
                written += 1;
            }
            written * width
        });
        (written == count || is_hopeless)
            .then_some(())
            .ok_or(TOO_MANY)
    })
}

fn parse_count(mut args: Args, option: Option<&str>) -> Result<(i64, bool)> {
    if option.is_none() {
        args.after(1).finish()?;
    }
    let count: i64 = args.parse()?;
    if count == i64::MIN {
        let max = i64::MAX;
        return Err(
            format!("ERR value is out of range, value must between -{max} and {max}").into(),
        );
    }
    let with_values = option.is_some_and(|option| args.accept(option));
    args.finish()?;
    if with_values && count.abs() > i64::MAX / 2 {
        return Err(Error::new("ERR value is out of range"));
    }
    Ok((count, with_values))
}

/// Visits `count` different elements, every such choice with the same chance.
fn distinct<'a, P: Pool>(pool: &'a P, count: usize, mut visit: impl FnMut(Element<'a, P>)) {
    if count > 1 && (pool.draws_slowly() || count * DRAW_COST >= pool.len()) {
        // Selection sampling: take each with the chance of `wanted` in however many are `left`.
        let (mut wanted, mut rng) = (count, fastrand::Rng::new());
        for (element, left) in pool.elements().zip((1..=pool.len()).rev()) {
            if wanted == left || rng.usize(..left) < wanted {
                visit(element);
                wanted -= 1;
                if wanted == 0 {
                    break;
                }
            }
        }
    } else {
        let mut seen = HashSet::with_capacity(if count > 1 { count } else { 0 });
        let is_new = |(name, _): &Element<'a, P>| count == 1 || seen.insert(*name);
        std::iter::from_fn(|| pool.draw())
            .filter(is_new)
            .take(count)
            .for_each(visit);
    }
}

/// `count` elements, each drawn without regard to the others.
fn repeated<P: Pool>(pool: &P, count: usize) -> impl Iterator<Item = Element<'_, P>> {
    let index = (count > 1 && pool.draws_slowly()).then(|| {
        let mut index = Vec::with_capacity(pool.len());
        pool.elements().for_each(|element| index.push(element));
        index
    });
    (0..count).map_while(move |_| match &index {
        Some(elements) => fastrand::choice(elements).copied(),
        None => pool.draw(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Set;
    use crate::types::set::Limits;
    use crate::util::number::parse_i64;

    #[test]
    fn distinct_picks_are_distinct_and_fair_by_either_method() {
        const LEN: usize = 40;
        fastrand::seed(1);
        for (integers, count) in [(LEN, 1), (LEN, 3), (0, 3), (0, 20), (0, LEN)] {
            let (mut set, mut hits) = (Set::default(), [0; LEN]);
            let limits = Limits {
                integers,
                entries: 0,
                value: 0,
            };
            for member in 0..LEN {
                set.insert(member.to_string().as_bytes(), limits);
            }
            for _ in 0..300 * LEN / count {
                let mut picks = HashSet::new();
                distinct(&set, count, |(member, _)| assert!(picks.insert(member)));
                assert_eq!(picks.len(), count);
                for member in picks {
                    hits[parse_i64(&member).unwrap() as usize] += 1;
                }
            }
            assert!(
                hits.iter().all(|hits| (210..390).contains(hits)),
                "{hits:?}"
            );
        }
    }
}
