//! Adding, removing and looking up a sorted set's members.

use smallvec::SmallVec;

use crate::commands::Keyword;
use crate::commands::prelude::*;
use crate::commands::random::{self, Element, Pool};
use crate::commands::scan::{self, Cursor, ScanOptions};
use crate::types::SortedSet;
use crate::types::list::End;
use crate::util::number::DoubleText;

commands! {
    "zadd key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]",
        -4, [Write, DenyOom, Fast, ByLastElement], [key(1, &[Rw, Update])], [SortedSet], |db, args, out| zadd(db, args, out, false), "Give members of a sorted set their scores, adding those that are new.";
    "zincrby key increment member",
        4, [Write, DenyOom, Fast, ByLastElement], [key(1, &[Rw, Read, Update])], [SortedSet], |db, args, out| zadd(db, args, out, true), "Add a number to a member's score.";
    "zrem key member [member ...]",
        -3, [Write, Fast, ByElement], [key(1, &[Rw, Delete])], [SortedSet], zrem, "Take members out of a sorted set.";
    "zcard key",
        2, [Readonly, Fast], [key(1, &[Ro])], [SortedSet], zcard, "Count a sorted set's members.";
    "zscore key member",
        3, [Readonly, Fast, ByElement], [key(1, &[Ro, Read])], [SortedSet], zscore, "Read a member's score.";
    "zmscore key member [member ...]",
        -3, [Readonly, Fast, ByElement], [key(1, &[Ro, Read])], [SortedSet], zmscore, "Read several members' scores.";
    "zrank key member [WITHSCORE]",
        -3, [Readonly, Fast, ByElement], [key(1, &[Ro, Read])], [SortedSet], |db, args, out| zrank(db, args, out, End::Front), "Tell a member's place, counting from the lowest score.";
    "zrevrank key member [WITHSCORE]",
        -3, [Readonly, Fast, ByElement], [key(1, &[Ro, Read])], [SortedSet], |db, args, out| zrank(db, args, out, End::Back), "Tell a member's place, counting from the highest score.";
    "zrandmember key [count [WITHSCORES]]",
        -2, [Readonly], [key(1, &[Ro, Read])], [SortedSet], random::pick::<SortedSet>, "Pick members of a sorted set at random.";
    "zscan key cursor [MATCH pattern] [COUNT count]",
        -3, [Readonly], [key(1, &[Ro, Read])], [SortedSet], zscan, "Walk a sorted set a page at a time.";
}

/// The options of `ZADD`.
#[derive(Clone, Copy, Default)]
struct AddOptions {
    only_new: bool,
    only_existing: bool,
    only_greater: bool,
    only_less: bool,
    counts_changes: bool,
    increments: bool,
}

impl AddOptions {
    /// Takes the options, and leaves the pairs.
    #[inline]
    fn parse(args: &mut Args, increments: bool) -> Result<Self> {
        let mut options = Self {
            increments,
            ..Self::default()
        };
        while let Some(word) = args.get(0) {
            match &*Keyword::new(word) {
                b"NX" => options.only_new = true,
                b"XX" => options.only_existing = true,
                b"GT" => options.only_greater = true,
                b"LT" => options.only_less = true,
                b"CH" => options.counts_changes = true,
                b"INCR" => options.increments = true,
                _ => break,
            }
            args.next();
        }
        options.check(args.len())
    }

    fn check(self, operands: usize) -> Result<Self> {
        let exclusive = [self.only_new, self.only_greater, self.only_less];
        Err(if operands == 0 || !operands.is_multiple_of(2) {
            Error::SYNTAX
        } else if self.only_new && self.only_existing {
            Error::new("ERR XX and NX options at the same time are not compatible")
        } else if exclusive.into_iter().filter(|&is_set| is_set).count() > 1 {
            Error::new("ERR GT, LT, and/or NX options at the same time are not compatible")
        } else if self.increments && operands > 2 {
            Error::new("ERR INCR option supports a single increment-element pair")
        } else {
            return Ok(self);
        })
    }

    /// The score that a member gets, which may be NaN, or `None` if the options leave it alone.
    #[inline]
    fn new_score(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else {
            return (!self.only_existing).then_some(given);
        };
        let new = if self.increments { old + given } else { given };
        let is_refused =
            self.only_new || self.only_greater && new <= old || self.only_less && new >= old;
        (!is_refused).then_some(new)
    }
}

/// ZADD key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...], and
/// ZINCRBY key increment member
fn zadd(db: &mut Db, mut args: Args, out: Reply, increments: bool) -> Result {
    let (key, limits) = (args.key()?, db.config().into());
    let options = AddOptions::parse(&mut args, increments)?;
    let mut scores = SmallVec::<[f64; 16]>::new();
    for (score, _) in args.pairs() {
        scores.push(f64::from_arg(score)?);
    }
    let mut guard = db.write_or_create::<SortedSet>(key)?;
    let set = &mut *guard;
    set.prepare_for(scores.len(), limits);
    set.prefetch_elements(args.pairs().map(|(_, member)| member));
    let (mut added, mut changed, mut new) = (0, 0, None);
    for ((_, member), &given) in args.pairs().zip(&scores) {
        let old = set.update(member, limits, |old| {
            new = options.new_score(old, given);
            new.filter(|score| !score.is_nan())
        });
        // Only an increment gives NaN, and it comes alone, so nothing has changed yet.
        if new.is_some_and(f64::is_nan) {
            return Err(Error::new("ERR resulting score is not a number (NaN)"));
        }
        added += usize::from(new.is_some() && old.is_none());
        changed += usize::from(new.is_some() && new != old);
    }
    if options.increments {
        guard.changed(Event::sorted_set("zincr"), changed);
        return out.value(new.map(Double));
    }
    guard.changed(Event::sorted_set("zadd"), changed);
    out.value(if options.counts_changes {
        changed
    } else {
        added
    })
}

/// ZREM key member [member ...]
fn zrem(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let Some(mut set) = db.write::<SortedSet>(args.key()?)? else {
        return out.value(0);
    };
    set.prefetch_elements(args);
    let removed = args.filter_map(|member| set.remove(member)).count();
    set.changed(Event::sorted_set("zrem"), removed);
    out.value(removed)
}

/// ZCARD key
fn zcard(db: &mut Db, mut args: Args, out: Reply) -> Result {
    out.value(db.read(args.key()?)?.map_or(0, SortedSet::len))
}

/// ZSCORE key member
fn zscore(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (set, member) = (db.read::<SortedSet>(args.key()?)?, args.bytes()?);
    out.value(set.and_then(|set| set.score(member)).map(Double))
}

/// ZMSCORE key member [member ...]
fn zmscore(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let set = db.read::<SortedSet>(args.key()?)?;
    set.inspect(|set| set.prefetch_elements(args));
    out.array(args.map(|member| set?.score(member).map(Double)))
}

/// ZRANK | ZREVRANK key member [WITHSCORE]
fn zrank(db: &mut Db, mut args: Args, out: Reply, from: End) -> Result {
    let (key, member) = (args.key()?, args.bytes()?);
    if args.len() > 1 {
        return Err(Error::arity(db.command().name));
    }
    let with_score = args.accept("WITHSCORE");
    args.finish()?;
    let found = db.read::<SortedSet>(key)?.and_then(|set| {
        let (rank, score) = set.rank(member)?;
        Some((
            if from == End::Front {
                rank
            } else {
                set.len() - 1 - rank
            },
            Double(score),
        ))
    });
    match found {
        Some(pair) if with_score => out.value(pair),
        None if with_score => out.null_array(),
        _ => out.value(found.map(|(rank, _)| rank)),
    }
}

/// ZRANDMEMBER key [count [WITHSCORES]]
impl Pool for SortedSet {
    const WITH_VALUES: Option<&str> = Some("WITHSCORES");
    type Name<'a> = &'a [u8];
    type Value<'a> = Double;

    fn elements(&self) -> impl Iterator<Item = Element<'_, Self>> {
        self.iter().map(|(member, score)| (member, Double(score)))
    }

    fn draw(&self) -> Option<Element<'_, Self>> {
        self.random().map(|(member, score)| (member, Double(score)))
    }

    fn draws_slowly(&self) -> bool {
        false
    }
}

/// ZSCAN key cursor [MATCH pattern] [COUNT count]
fn zscan(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, Cursor(mut cursor)) = (args.key()?, args.parse()?);
    let Some(set) = db.read::<SortedSet>(key)? else {
        return scan::page(out, 0, [Null; 0]);
    };
    let options = ScanOptions::parse(args, Some(Kind::SortedSet))?;
    let mut found = Vec::new();
    cursor = set.scan(cursor, options.count, |entry @ (member, _)| {
        found.extend(options.matches(member).then_some(entry));
    });
    // Unlike everywhere else, scores are flat text in RESP3 too, and spelled by the set's form.
    let spell = if set.is_packed() {
        DoubleText::new
    } else {
        DoubleText::with_17_digits
    };
    out.with(|writer| {
        writer
            .array(2)
            .put(itoa::Buffer::new().format(cursor))
            .array(2 * found.len());
        for (member, score) in found {
            writer.bulk(member).bulk(spell(score).as_bytes());
        }
    })
}
