//! Unions, intersections and differences of sorted sets, and of plain sets with scores of 1.
//!
//! A result is gathered as members borrowed from the inputs, and sorted once. Only a `STORE`
//! copies them, into a set that is built in one pass.

use arrayvec::ArrayVec;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry::{Occupied, Vacant};

use super::{build, reply};
use crate::commands::prelude::*;
use crate::types::set::Member;
use crate::types::{Form, Set, SortedSet, sorted_set};
use crate::util::hash::hash;

commands! {
    "zunion numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]",
        -3, [Readonly], [counted(1, 1, &[Ro, Read])], [SortedSet], |db, args, out| show(db, args, out, Operation::Union), "Read the members that are in any of several sorted sets.";
    "zinter numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]",
        -3, [Readonly], [counted(1, 1, &[Ro, Read])], [SortedSet], |db, args, out| show(db, args, out, Operation::Intersection), "Read the members that are in all of several sorted sets.";
    "zdiff numkeys key [key ...] [WITHSCORES]",
        -3, [Readonly], [counted(1, 1, &[Ro, Read])], [SortedSet], |db, args, out| show(db, args, out, Operation::Difference), "Read the members of a sorted set that are in none of the others.";
    "zunionstore destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>]",
        -4, [Write, DenyOom], [key(1, &[Ow, Update]), counted(2, 1, &[Ro, Read])], [SortedSet], |db, args, out| store(db, args, out, Operation::Union), "Save the members that are in any of several sorted sets.";
    "zinterstore destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>]",
        -4, [Write, DenyOom], [key(1, &[Ow, Update]), counted(2, 1, &[Ro, Read])], [SortedSet], |db, args, out| store(db, args, out, Operation::Intersection), "Save the members that are in all of several sorted sets.";
    "zdiffstore destination numkeys key [key ...]",
        -4, [Write, DenyOom], [key(1, &[Ow, Update]), counted(2, 1, &[Ro, Read])], [SortedSet], |db, args, out| store(db, args, out, Operation::Difference), "Save the members of a sorted set that are in none of the others.";
    "zintercard numkeys key [key ...] [LIMIT limit]",
        -3, [Readonly], [counted(1, 1, &[Ro, Read])], [SortedSet], zintercard, "Count the members that are in all of several sorted sets.";
}

type Scored<'a> = (Member<'a>, f64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

/// ZUNION | ZINTER numkeys key [key ...] [WEIGHTS weight ...] [AGGREGATE how] [WITHSCORES], and
/// ZDIFF numkeys key [key ...] [WITHSCORES]
fn show(db: &mut Db, mut args: Args, out: Reply, operation: Operation) -> Result {
    let mut inputs = Inputs::read(db, &mut args)?;
    let mut with_scores = false;
    while !args.is_empty() {
        match args.accept("WITHSCORES") {
            true => with_scores = true,
            false => inputs.parse_option(&mut args, operation)?,
        }
    }
    let mut entries = inputs.combine(operation);
    entries.sort_by(|a, b| sorted_set::compare((&a.0, a.1), (&b.0, b.1)));
    reply(out, entries.into_iter(), with_scores)
}

/// ZUNIONSTORE | ZINTERSTORE | ZDIFFSTORE destination, and then as above without `WITHSCORES`.
fn store(db: &mut Db, mut args: Args, out: Reply, operation: Operation) -> Result {
    let (destination, limits) = (args.key()?, db.config().into());
    let mut inputs = Inputs::read(db, &mut args)?;
    while !args.is_empty() {
        inputs.parse_option(&mut args, operation)?;
    }
    let result = build(inputs.combine(operation), limits);
    let len = result.len();
    db.store(destination, result, Event::sorted_set(db.command().name));
    out.value(len)
}

/// ZINTERCARD numkeys key [key ...] [LIMIT limit]
fn zintercard(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let inputs = Inputs::read(db, &mut args)?;
    let mut limit = usize::MAX;
    while args.accept("LIMIT") {
        limit = args.limit(Error::new("ERR LIMIT can't be negative"))?;
    }
    args.finish()?;
    out.value(inputs.intersection().take(limit).count())
}

/// One input. At most one of its two sets is there.
#[derive(Clone, Copy)]
struct Input<'a> {
    sorted: Option<&'a SortedSet>,
    plain: Option<&'a Set>,
    weight: f64,
}

impl<'a> Input<'a> {
    fn len(self) -> usize {
        self.sorted.map_or(0, SortedSet::len) + self.plain.map_or(0, Set::len)
    }

    fn score(self, member: &[u8]) -> Option<f64> {
        match self.sorted {
            Some(set) => set.score(member),
            None => self.plain?.contains(member).then_some(1.0),
        }
    }

    /// Starts the lookups of the members of `entries`.
    fn prefetch(self, entries: &[Scored]) {
        let members = || entries.iter().map(|(member, _)| &**member);
        self.sorted.inspect(|set| set.prefetch_elements(members()));
        self.plain.inspect(|set| set.prefetch_elements(members()));
    }

    fn entries(self) -> impl Iterator<Item = Scored<'a>> {
        let scored = |(member, score)| (Member::Text(member), score);
        let plain = self.plain.into_iter().flat_map(Set::iter);
        match self.sorted {
            Some(set) => Form::Packed(set.iter().map(scored)),
            None => Form::Big(plain.map(|member| (member, 1.0))),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights alone.
    Count,
}

impl Aggregate {
    fn weigh(self, score: f64, input: Input) -> f64 {
        if self == Self::Count {
            input.weight
        } else {
            input.weight * score
        }
    }

    /// `total` is a number, and so is the result.
    fn add(self, total: f64, score: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => or_zero(total + score),
            Self::Min if score < total => score,
            Self::Max if score > total => score,
            Self::Min | Self::Max => total,
        }
    }
}

/// Infinity times zero, and infinity less itself, count as zero.
fn or_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

/// At least one input, and how to combine their scores.
struct Inputs<'a> {
    inputs: Vec<Input<'a>>,
    aggregate: Aggregate,
}

impl<'a> Inputs<'a> {
    /// Takes `numkeys` and the keys. A key's wrong type is reported ahead of any bad option.
    fn read(db: &'a mut Db, args: &mut Args) -> Result<Self> {
        let Ok(numkeys @ 1..) = usize::try_from(args.parse::<i64>()?) else {
            let name = db.command().name;
            return Err(format!("ERR at least 1 input key is needed for '{name}' command").into());
        };
        let keys = args.split_off(numkeys).ok_or(Error::SYNTAX)?.keys();
        for key in keys.clone() {
            if !matches!(
                db.entry(key).map(Entry::kind),
                None | Some(Kind::Set | Kind::SortedSet)
            ) {
                return Err(Error::WRONG_TYPE);
            }
        }
        let inputs = keys.map(|key| db.peek(key)).map(|entry| Input {
            sorted: entry.and_then(Entry::get),
            plain: entry.and_then(Entry::get),
            weight: 1.0,
        });
        Ok(Self {
            inputs: inputs.collect(),
            aggregate: Aggregate::Sum,
        })
    }

    fn parse_option(&mut self, args: &mut Args, operation: Operation) -> Result<()> {
        match args.keyword().as_deref() {
            _ if operation == Operation::Difference => return Err(Error::SYNTAX),
            Some(b"WEIGHTS") if args.len() >= self.inputs.len() => {
                for input in &mut self.inputs {
                    input.weight = args.parse_or(Error::new("ERR weight value is not a float"))?;
                }
            }
            Some(b"AGGREGATE") => {
                self.aggregate = match args.keyword().as_deref() {
                    Some(b"SUM") => Aggregate::Sum,
                    Some(b"MIN") => Aggregate::Min,
                    Some(b"MAX") => Aggregate::Max,
                    Some(b"COUNT") => Aggregate::Count,
                    _ => return Err(Error::SYNTAX),
                }
            }
            _ => return Err(Error::SYNTAX),
        }
        Ok(())
    }

    fn combine(self, operation: Operation) -> Vec<Scored<'a>> {
        match operation {
            Operation::Union => self.union(),
            Operation::Intersection => self.intersection().collect(),
            Operation::Difference => self.difference(),
        }
    }

    /// Scores are added up from the smallest input on, which decides how a sum rounds.
    fn smallest_first(mut self) -> (Vec<Input<'a>>, Aggregate) {
        self.inputs.sort_by_key(|input| input.len());
        (self.inputs, self.aggregate)
    }

    fn union(self) -> Vec<Scored<'a>> {
        let (inputs, aggregate) = self.smallest_first();
        let total = inputs.iter().map(|input| input.len()).sum::<usize>();
        let likely = total.min(2 * inputs.last().map_or(0, |input| input.len()));
        // The table holds only indexes, so entries stay in runs that are cheap to sort.
        let mut entries: Vec<Scored> = Vec::with_capacity(likely);
        let mut indexes = HashTable::<usize>::with_capacity(likely);
        for input in inputs {
            for (member, score) in input.entries() {
                let score = or_zero(aggregate.weigh(score, input));
                let is_it = |&index: &usize| entries[index].0 == member;
                match indexes.entry(hash(&member), is_it, |&index| hash(&entries[index].0)) {
                    Occupied(index) => {
                        let (_, total) = &mut entries[*index.get()];
                        *total = aggregate.add(*total, score);
                    }
                    Vacant(place) => {
                        place.insert(entries.len());
                        entries.push((member, score));
                    }
                }
            }
        }
        entries
    }

    fn intersection(self) -> impl Iterator<Item = Scored<'a>> {
        let (mut others, aggregate) = self.smallest_first();
        let smallest = others.remove(0);
        let next = others.first().copied();
        let prefetch = move |burst: &[Scored]| _ = next.inspect(|next| next.prefetch(burst));
        in_bursts(smallest.entries(), prefetch).filter_map(move |(member, score)| {
            let first = or_zero(aggregate.weigh(score, smallest));
            let total = others.iter().try_fold(first, |total, &other| {
                Some(aggregate.add(total, aggregate.weigh(other.score(&member)?, other)))
            })?;
            Some((member, total))
        })
    }

    /// Each other input costs the lesser of its size and the first's: the small ones are pooled in
    /// one table, and only the large ones are asked about every member.
    fn difference(self) -> Vec<Scored<'a>> {
        let first = self.inputs[0];
        let others = self.inputs[1..].iter().copied();
        let (small, large): (Vec<_>, Vec<_>) = others.partition(|other| other.len() < first.len());
        let mut pooled = HashTable::<Member>::new();
        for (member, _) in small.into_iter().flat_map(Input::entries) {
            let place = pooled.entry(
                hash(&member),
                |other| **other == *member,
                |other| hash(other),
            );
            place.or_insert(member);
        }
        let is_kept = |member: &[u8]| {
            pooled
                .find(hash(member), |other| **other == *member)
                .is_none()
                && large.iter().all(|other| other.score(member).is_none())
        };
        let prefetch = |burst: &[Scored]| _ = large.first().inspect(|other| other.prefetch(burst));
        in_bursts(first.entries(), prefetch)
            .filter(|(member, _)| is_kept(member))
            .collect()
    }
}

/// Yields `items`, having shown each burst of them to `prefetch`. The first bursts are short, for
/// a caller that stops early.
fn in_bursts<T>(
    mut items: impl Iterator<Item = T>,
    prefetch: impl Fn(&[T]),
) -> impl Iterator<Item = T> {
    const LONGEST: usize = 32;
    let (mut burst, mut len) = (ArrayVec::<T, LONGEST>::new(), 2);
    std::iter::from_fn(move || {
        if burst.is_empty() {
            len = LONGEST.min(2 * len);
            burst.extend(items.by_ref().take(len));
            prefetch(&burst);
            burst.reverse();
        }
        burst.pop()
    })
}
