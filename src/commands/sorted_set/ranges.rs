//! Reading, counting, copying and removing a range of a sorted set.
//!
//! The older commands, such as `ZREVRANGEBYSCORE`, are `ZRANGE` with some options fixed by their
//! name. `LIMIT` is arithmetic on ranks, so a large offset costs nothing.

use std::ops::Range;

use super::bounds::{Bounds, By};
use super::{build, reply};
use crate::commands::prelude::*;
use crate::types::SortedSet;

commands! {
    "zrange key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
        -4, [Readonly], [key(1, &[Ro, Read])], [SortedSet], |db, args, out| zrange(db, args, out, None), "Read a range of a sorted set, by rank, score or member.";
    "zrevrange key start stop [WITHSCORES]",
        -4, [Readonly], [key(1, &[Ro, Read])], [SortedSet], |db, args, out| zrange(db, args, out, Some((By::Rank, DOWN))), "Read a range of ranks, highest score first.";
    "zrangebyscore key min max [WITHSCORES] [LIMIT offset count]",
        -4, [Readonly], [key(1, &[Ro, Read])], [SortedSet], |db, args, out| zrange(db, args, out, Some((By::Score, UP))), "Read the members between two scores.";
    "zrevrangebyscore key max min [WITHSCORES] [LIMIT offset count]",
        -4, [Readonly], [key(1, &[Ro, Read])], [SortedSet], |db, args, out| zrange(db, args, out, Some((By::Score, DOWN))), "Read the members between two scores, highest first.";
    "zrangebylex key min max [LIMIT offset count]",
        -4, [Readonly], [key(1, &[Ro, Read])], [SortedSet], |db, args, out| zrange(db, args, out, Some((By::Lex, UP))), "Read the members between two names, where all scores are equal.";
    "zrevrangebylex key max min [LIMIT offset count]",
        -4, [Readonly], [key(1, &[Ro, Read])], [SortedSet], |db, args, out| zrange(db, args, out, Some((By::Lex, DOWN))), "Read the members between two names, last first.";
    "zrangestore destination source start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count]",
        -5, [Write, DenyOom], [key(1, &[Ow, Update]), key(2, &[Ro, Read])], [SortedSet], zrangestore, "Copy a range of a sorted set to a key.";
    "zcount key min max",
        4, [Readonly, Fast], [key(1, &[Ro, Read])], [SortedSet], |db, args, out| count(db, args, out, By::Score), "Count the members between two scores.";
    "zlexcount key min max",
        4, [Readonly, Fast], [key(1, &[Ro, Read])], [SortedSet], |db, args, out| count(db, args, out, By::Lex), "Count the members between two names.";
    "zremrangebyrank key start stop",
        4, [Write], [key(1, &[Rw, Delete])], [SortedSet], |db, args, out| remove(db, args, out, By::Rank), "Take out the members between two ranks.";
    "zremrangebyscore key min max",
        4, [Write], [key(1, &[Rw, Delete])], [SortedSet], |db, args, out| remove(db, args, out, By::Score), "Take out the members between two scores.";
    "zremrangebylex key min max",
        4, [Write], [key(1, &[Rw, Delete])], [SortedSet], |db, args, out| remove(db, args, out, By::Lex), "Take out the members between two names.";
}

const UP: bool = false;
const DOWN: bool = true;

/// What a command's name says in place of `BYSCORE`, `BYLEX` and `REV`, which it then refuses.
type Fixed = Option<(By, bool)>;

struct Query<'a> {
    bounds: Bounds<'a>,
    is_reversed: bool,
    offset: usize,
    count: usize,
    with_scores: bool,
}

impl<'a> Query<'a> {
    #[inline]
    fn parse(mut args: Args<'a>, fixed: Fixed, is_stored: bool) -> Result<Self> {
        let (start, stop) = (args.bytes()?, args.bytes()?);
        let (mut by, mut is_reversed) = fixed.unwrap_or((By::Rank, UP));
        let (mut offset, mut count, mut with_scores) = (0_i64, -1_i64, false);
        while let Some(option) = args.keyword() {
            match &*option {
                b"WITHSCORES" if !is_stored => with_scores = true,
                b"LIMIT" if args.len() >= 2 => (offset, count) = (args.parse()?, args.parse()?),
                b"REV" if fixed.is_none() && !is_reversed => is_reversed = true,
                b"BYSCORE" if fixed.is_none() && by == By::Rank => by = By::Score,
                b"BYLEX" if fixed.is_none() && by == By::Rank => by = By::Lex,
                _ => return Err(Error::SYNTAX),
            }
        }
        match by {
            By::Rank if count != -1 => {
                return Err(Error::new(
                    "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
                ));
            }
            By::Lex if with_scores => {
                return Err(Error::new(
                    "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
                ));
            }
            By::Rank => offset = 0,
            By::Score | By::Lex => {}
        }
        let (min, max) = if is_reversed && by != By::Rank {
            (stop, start)
        } else {
            (start, stop)
        };
        Ok(Self {
            bounds: Bounds::parse(by, min, max)?,
            is_reversed,
            // A negative offset skips everything, and a negative count takes everything.
            offset: offset.try_into().unwrap_or(usize::MAX),
            count: count.try_into().unwrap_or(usize::MAX),
            with_scores,
        })
    }

    #[inline]
    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        let all = self.bounds.ranks(set);
        let skipped = self.offset.min(all.len());
        let len = self.count.min(all.len() - skipped);
        let start = match self.bounds {
            _ if !self.is_reversed => all.start + skipped,
            Bounds::Ranks(_) => set.len() - all.end,
            _ => all.end - skipped - len,
        };
        start..start + len
    }
}

/// ZRANGE key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]
fn zrange(db: &mut Db, mut args: Args, out: Reply, fixed: Fixed) -> Result {
    let (key, query) = (args.key()?, Query::parse(args, fixed, false)?);
    let Some(set) = db.read::<SortedSet>(key)? else {
        return out.empty_array();
    };
    let entries = set.range(query.ranks(set));
    if query.is_reversed {
        reply(out, entries.rev(), query.with_scores)
    } else {
        reply(out, entries, query.with_scores)
    }
}

/// ZRANGESTORE destination source start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count]
fn zrangestore(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (destination, source) = (args.key()?, args.key()?);
    let (query, limits) = (Query::parse(args, None, true)?, db.config().into());
    let entries = db
        .read::<SortedSet>(source)?
        .map(|set| set.range(query.ranks(set)).collect());
    let copy = build(entries.unwrap_or_default(), limits);
    let len = copy.len();
    db.store(destination, copy, Event::sorted_set("zrangestore"));
    out.value(len)
}

/// ZCOUNT | ZLEXCOUNT key min max
fn count(db: &mut Db, mut args: Args, out: Reply, by: By) -> Result {
    let (key, bounds) = (
        args.key()?,
        Bounds::parse(by, args.bytes()?, args.bytes()?)?,
    );
    out.value(db.read(key)?.map_or(0, |set| bounds.ranks(set).len()))
}

/// ZREMRANGEBYRANK | ZREMRANGEBYSCORE | ZREMRANGEBYLEX key min max
fn remove(db: &mut Db, mut args: Args, out: Reply, by: By) -> Result {
    let (key, bounds) = (
        args.key()?,
        Bounds::parse(by, args.bytes()?, args.bytes()?)?,
    );
    let event = Event::sorted_set(db.command().name);
    let Some(mut set) = db.write::<SortedSet>(key)? else {
        return out.value(0);
    };
    let ranks = bounds.ranks(&set);
    set.remove_ranks(ranks.clone());
    set.changed(event, ranks.len());
    out.value(ranks.len())
}
