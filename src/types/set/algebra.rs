//! Intersection, union and difference. The results borrow their members and copy none.
//!
//! When every operand is a sorted set of integers, so is the result, and no member is spelled out.

use hashbrown::HashSet;

use super::{Limits, Member, Set, integers};
use crate::types::{Collection, Form, Packed};
use crate::util::bytes::same;
use crate::util::hash::hash;

/// An operand *dwarfs* the others if it has this many times as many members as they all.
const DWARFS: usize = 8;
/// The most members that are looked up together.
const BURST: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// With the most members to find.
    Intersection(usize),
    Union,
    /// The members of the first set that are in none of the others.
    Difference,
}

/// What an operation finds. No member comes twice.
pub enum Outcome<'a> {
    /// In ascending order.
    Integers(Vec<i64>),
    Members(Vec<Member<'a>>),
}

impl Outcome<'_> {
    pub fn count(&self) -> usize {
        match self {
            Self::Integers(integers) => integers.len(),
            Self::Members(members) => members.len(),
        }
    }

    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(&[u8])) {
        match self {
            Self::Integers(integers) => integers::spell(integers.iter().copied(), visit),
            Self::Members(members) => members.iter().for_each(|member| visit(member)),
        }
    }
}

impl Operation {
    pub fn apply<'a>(self, sets: &mut [&'a Set]) -> Outcome<'a> {
        if let Self::Intersection(_) = self {
            // The smallest is walked, and the next smallest most often says no.
            sets.sort_by_key(|set| set.len());
        }
        let Some((first, others)) = sets.split_first() else {
            return Outcome::Members(Vec::new());
        };
        if sets.iter().all(|set| set.as_integers().is_some()) {
            let blocks = sets.iter().filter_map(|set| set.as_integers());
            return Outcome::Integers(self.apply_to_integers(blocks));
        }
        Outcome::Members(match self {
            Self::Intersection(most) => sift(first, others, true, most),
            Self::Union => union(sets),
            Self::Difference => difference(first, others),
        })
    }

    /// The outcome as a set of its own.
    pub fn build(self, sets: &mut [&Set], limits: Limits) -> Set {
        self.edit_a_copy(sets, limits)
            .unwrap_or_else(|| match self.apply(sets) {
                Outcome::Integers(integers) => Set::from_integers(&integers, limits),
                Outcome::Members(members) => {
                    Set::from_members(members.iter().map(|member| &**member), limits)
                        .expect("no member comes twice")
                }
            })
    }

    /// Where a large outcome is nearly one of the operands, it shares most of that one's memory.
    fn edit_a_copy(self, sets: &[&Set], limits: Limits) -> Option<Set> {
        let at = match self {
            Self::Intersection(_) => return None,
            Self::Union => largest(sets)?,
            Self::Difference => 0,
        };
        let base = sets.get(at).filter(|base| !base.is_packed())?;
        let edits = all_but(sets, at).map(Set::len).sum::<usize>();
        if base.len() < DWARFS * edits || base.len() - edits <= limits.integers.max(limits.entries)
        {
            return None;
        }
        let mut copy = Set::clone(base);
        for member in all_but(sets, at).flat_map(Set::iter) {
            match self {
                Self::Union => copy.insert(&member, limits),
                _ => copy.remove(&member),
            };
        }
        Some(copy)
    }

    fn apply_to_integers<'a>(self, mut blocks: impl Iterator<Item = &'a Packed>) -> Vec<i64> {
        let mut list = Vec::new();
        blocks
            .next()
            .inspect(|first| integers::unpack_into(first, &mut list));
        match self {
            Self::Intersection(most) => {
                blocks.for_each(|block| integers::retain(&mut list, block, true));
                list.truncate(most);
            }
            Self::Union => {
                blocks.for_each(|block| integers::unpack_into(block, &mut list));
                // A stable sort merges the runs that it finds.
                list.sort();
                list.dedup();
            }
            Self::Difference => blocks.for_each(|block| integers::retain(&mut list, block, false)),
        }
        list
    }
}

/// Up to `most` members of `set` whose presence in each of the `others` is `wanted`.
/// The first bursts are short, in case few are needed.
fn sift<'a>(set: &'a Set, others: &[&Set], wanted: bool, most: usize) -> Vec<Member<'a>> {
    let (mut found, mut members, mut burst) = (Vec::new(), set.iter(), 2);
    loop {
        let start = found.len();
        burst = BURST.min(2 * burst);
        members
            .by_ref()
            .take(burst)
            .for_each(|member| found.push(member));
        let is_last = found.len() < start + burst;
        for other in others {
            let kept = keep(&mut found[start..], other, wanted);
            found.truncate(start + kept);
        }
        if is_last || found.len() >= most {
            break;
        }
    }
    found.truncate(most);
    found
}

/// Moves to the front the members of a burst whose presence in `set` is `wanted`, and counts them.
fn keep(burst: &mut [Member], set: &Set, wanted: bool) -> usize {
    let mut is_present = [false; BURST];
    if let Form::Big(table) = set.0.get() {
        // Each round starts the cache misses of the next.
        let (mut hashes, mut likely) = ([0; BURST], [None; BURST]);
        for (at, member) in burst.iter().enumerate() {
            hashes[at] = hash(member);
            table.prefetch_slots(hashes[at], false);
        }
        for at in 0..burst.len() {
            likely[at] = table.guess(hashes[at]).inspect(|item| item.prefetch());
        }
        for (at, member) in burst.iter().enumerate() {
            is_present[at] =
                likely[at].is_some_and(|item| same(item, member) || set.contains(member));
        }
    } else {
        for (at, member) in burst.iter().enumerate() {
            is_present[at] = set.contains(member);
        }
    }
    (0..burst.len()).fold(0, |kept, at| {
        burst[kept] = burst[at];
        kept + usize::from(is_present[at] == wanted)
    })
}

fn union<'a>(sets: &[&'a Set]) -> Vec<Member<'a>> {
    let Some(at) = largest(sets).filter(|&at| !sets[at].is_packed()) else {
        let mut seen = HashSet::with_capacity(sets.iter().take(2).map(|set| set.len()).sum());
        let all = sets.iter().flat_map(|set| set.iter());
        return all.filter(|member| seen.insert(*member)).collect();
    };
    // The largest set's own table tells which members it has.
    let (mut members, mut seen) = (Vec::from_iter(sets[at].iter()), HashSet::new());
    for set in all_but(sets, at) {
        let new = sift(set, &sets[at..=at], false, usize::MAX).into_iter();
        members.extend(new.filter(|member| sets.len() == 2 || seen.insert(*member)));
    }
    members
}

fn difference<'a>(first: &'a Set, others: &[&'a Set]) -> Vec<Member<'a>> {
    let lookups = first.len().saturating_mul(others.len());
    let removals = others.iter().map(|set| set.len()).sum::<usize>();
    if lookups / 2 <= first.len() + removals && first.len() < DWARFS * removals {
        return sift(first, others, false, usize::MAX);
    }
    // Small sets: reading each once beats asking each about every member.
    let taken: HashSet<_> = others.iter().flat_map(|set| set.iter()).collect();
    let is_left = |member: &Member| !taken.contains(member);
    first.iter().filter(is_left).collect()
}

fn largest(sets: &[&Set]) -> Option<usize> {
    (0..sets.len()).max_by_key(|&at| sets[at].len())
}

fn all_but<'a>(sets: &[&'a Set], at: usize) -> impl Iterator<Item = &'a Set> {
    sets[..at].iter().chain(&sets[at + 1..]).copied()
}
