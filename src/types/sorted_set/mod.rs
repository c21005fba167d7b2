//! The sorted set: distinct members, ordered by score and then by their bytes.
//!
//! A small one is packed into one block ([`small`]). A large one is a hash table and a counted
//! B-tree over shared members ([`big`]), and never turns small again.
//!
//! Ranks are the common currency. A range of scores or of members is first turned into a range of
//! ranks, in logarithmic time; counting, skipping, reading either way and removing all start from
//! that. No score is NaN.

mod big;
mod member;
mod small;
#[cfg(test)]
mod tests;
mod tree;

use std::cmp::Ordering;
use std::ops::{Bound, Range, RangeBounds};

use self::big::Big;
use self::member::Member;
use self::small::Columns;
use super::prefix::are_distinct;
use super::{Collection, Compact, Form, Packed};
use crate::util::hash::hash;
use crate::util::memory::Mover;

/// A member and its score.
pub type Entry<'a> = (&'a [u8], f64);

/// Entries in the set's order, to be read from either end.
pub trait Entries<'a>: DoubleEndedIterator<Item = Entry<'a>> + ExactSizeIterator {}

impl<'a, I: DoubleEndedIterator<Item = Entry<'a>> + ExactSizeIterator> Entries<'a> for I {}

/// The order of a sorted set's entries.
#[inline]
pub fn compare((member, score): Entry, (other, other_score): Entry) -> Ordering {
    let by_score = score.partial_cmp(&other_score).unwrap_or(Ordering::Equal);
    by_score.then_with(|| member.cmp(other))
}

/// How large a sorted set may be and stay packed.
#[derive(Clone, Copy)]
pub struct Limits {
    /// `zset-max-listpack-entries`.
    pub entries: usize,
    /// `zset-max-listpack-value`. A member above 255 bytes is never packed.
    pub value: usize,
}

impl Limits {
    fn admit(self, entries: usize, member: &[u8]) -> bool {
        entries <= self.entries.min(small::MAX_ENTRIES)
            && member.len() <= self.value.min(small::MAX_MEMBER_LEN)
    }
}

/// A place between entries, whose rank is the number of entries before it.
#[derive(Clone, Copy)]
enum Gap<'a> {
    BeforeScore(f64),
    AfterScore(f64),
    After(Entry<'a>),
    BeforeMember(&'a [u8]),
    AfterMember(&'a [u8]),
}

impl Gap<'_> {
    /// Whether the gap comes after an entry with `member`, where scores do not decide.
    #[inline]
    fn follows_tie(self, member: &[u8]) -> bool {
        match self {
            Self::BeforeScore(_) => false,
            Self::AfterScore(_) => true,
            Self::BeforeMember(bound) => member < bound,
            Self::After((bound, _)) | Self::AfterMember(bound) => member <= bound,
        }
    }
}

#[derive(Clone, Default)]
pub struct SortedSet(Compact<Big>);

impl SortedSet {
    /// Builds a set from entries in any order, fastest if they come in sorted runs. Fails
    /// if a member comes twice or a score is NaN.
    pub fn from_entries<M: AsRef<[u8]>>(
        mut entries: Vec<(M, f64)>,
        limits: Limits,
    ) -> Option<Self> {
        if entries.iter().any(|(_, score)| score.is_nan()) {
            return None;
        }
        let packs = entries
            .iter()
            .all(|(member, _)| limits.admit(entries.len(), member.as_ref()));
        if packs && !are_distinct(entries.iter().map(|entry| entry.0.as_ref())) {
            return None;
        }
        entries.sort_by(|a, b| compare((a.0.as_ref(), a.1), (b.0.as_ref(), b.1)));
        let sorted = entries
            .iter()
            .map(|(member, score)| (member.as_ref(), *score));
        Some(Self(match packs {
            true => Compact::packed(small::pack(sorted)),
            false => Compact::big(Big::from_sorted(sorted)?),
        }))
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        match self.0.get() {
            Form::Packed(packed) => Columns::of(packed).find(member).map(|(_, score)| score),
            Form::Big(big) => big.get(member).map(Member::score),
        }
    }

    /// The rank of `member`, from 0 at the lowest, and its score.
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        match self.0.get() {
            Form::Packed(packed) => Columns::of(packed).find(member),
            Form::Big(big) => {
                let member = big.get(member)?;
                Some((big.tree().rank_of(member), member.score()))
            }
        }
    }

    pub fn is_packed(&self) -> bool {
        self.0.is_packed()
    }

    /// Leaves the packed form at once if the `count` members about to come would not fit it.
    #[inline]
    pub fn prepare_for(&mut self, count: usize, limits: Limits) {
        if let Form::Packed(packed) = self.0.get()
            && count > limits.entries
        {
            self.0 = Compact::big(unpack(packed));
        }
    }

    /// Adds `member` or changes its score. Returns the score it had.
    pub fn insert(&mut self, member: &[u8], score: f64, limits: Limits) -> Option<f64> {
        self.update(member, limits, |_| Some(score))
    }

    /// Shows `decide` the score of `member`, if it has one, and gives it the score that comes back,
    /// if one does. Returns the score it had.
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        limits: Limits,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Option<f64> {
        let packed = match self.0.get_mut() {
            Form::Packed(packed) => packed,
            Form::Big(big) => return big.update(member, decide),
        };
        let found = Columns::of(packed).find(member);
        let old = found.map(|(_, score)| score);
        let Some(score) = decide(old).filter(|&score| Some(score) != old) else {
            return old;
        };
        if let Some((rank, _)) = found {
            small::remove(packed, rank..rank + 1);
        } else if !limits.admit(packed.count() + 1, member) {
            let mut big = unpack(packed);
            big.update(member, |_| Some(score));
            self.0 = Compact::big(big);
            return None;
        }
        small::insert(packed, (member, score));
        old
    }

    /// Returns the score that `member` had.
    pub fn remove(&mut self, member: &[u8]) -> Option<f64> {
        match self.0.get_mut() {
            Form::Packed(packed) => {
                let (rank, score) = Columns::of(packed).find(member)?;
                small::remove(packed, rank..rank + 1);
                Some(score)
            }
            Form::Big(big) => big.remove(member),
        }
    }

    /// Removes the entries at `ranks`, which must exist.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        match self.0.get_mut() {
            _ if ranks.is_empty() => {}
            Form::Packed(packed) => small::remove(packed, ranks),
            Form::Big(big) => big.remove_ranks(ranks),
        }
    }

    /// The ranks of the entries whose scores lie in `scores`.
    pub fn ranks_by_score(&self, scores: impl RangeBounds<f64>) -> Range<usize> {
        let (min, max) = (scores.start_bound().cloned(), scores.end_bound().cloned());
        self.ranks_between(min, max, Gap::BeforeScore, Gap::AfterScore)
    }

    /// The ranks of the members from `min` to `max`. It has a meaning only if all scores are equal.
    pub fn ranks_by_member(&self, min: Bound<&[u8]>, max: Bound<&[u8]>) -> Range<usize> {
        self.ranks_between(min, max, Gap::BeforeMember, Gap::AfterMember)
    }

    /// The entries at `ranks`, which must exist.
    #[inline]
    pub fn range(&self, ranks: Range<usize>) -> impl Entries<'_> {
        match self.0.get() {
            Form::Packed(packed) => Form::Packed(Columns::of(packed).range(ranks)),
            Form::Big(big) => Form::Big(big.tree().range(ranks)),
        }
    }

    pub fn iter(&self) -> impl Entries<'_> {
        self.range(0..self.len())
    }

    /// Picks an entry, each with the same chance.
    pub fn random(&self) -> Option<Entry<'_>> {
        match self.0.get() {
            Form::Packed(packed) => {
                let rank = fastrand::choice(0..packed.count())?;
                Columns::of(packed).range(rank..rank + 1).next()
            }
            Form::Big(big) => big.table().random().map(Member::entry),
        }
    }

    /// Visits about `count` entries from `cursor` on, or all of a packed set. Returns the next
    /// cursor, or 0 at the end.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Entry<'a>)) -> u64 {
        match self.0.get() {
            Form::Packed(packed) => {
                Columns::of(packed).for_each(visit);
                0
            }
            Form::Big(big) => big
                .table()
                .scan(cursor, count, |member| visit(member.entry())),
        }
    }

    fn ranks_between<'a, T>(
        &self,
        min: Bound<T>,
        max: Bound<T>,
        before: impl Fn(T) -> Gap<'a>,
        after: impl Fn(T) -> Gap<'a>,
    ) -> Range<usize> {
        let start = match min {
            Bound::Included(min) => self.rank_of(before(min)),
            Bound::Excluded(min) => self.rank_of(after(min)),
            Bound::Unbounded => 0,
        };
        let end = match max {
            Bound::Included(max) => self.rank_of(after(max)),
            Bound::Excluded(max) => self.rank_of(before(max)),
            Bound::Unbounded => self.len(),
        };
        start..end.max(start)
    }

    fn rank_of(&self, gap: Gap) -> usize {
        match self.0.get() {
            Form::Packed(packed) => Columns::of(packed).rank(gap),
            Form::Big(big) => big.tree().rank(gap),
        }
    }
}

fn unpack(packed: &Packed) -> Big {
    Big::from_sorted(Columns::of(packed)).expect("a packed set's members are distinct")
}

impl Collection for SortedSet {
    #[inline]
    fn len(&self) -> usize {
        match self.0.get() {
            Form::Packed(packed) => packed.count(),
            Form::Big(big) => big.table().len(),
        }
    }

    fn defragment(&mut self, cursor: u64, mover: &mut Mover) -> u64 {
        self.0
            .defragment(mover, |big, mover| big.defragment(cursor, mover))
    }

    fn encoding(&self) -> &'static str {
        match self.0.get() {
            Form::Packed(_) => "listpack",
            Form::Big(_) => "skiplist",
        }
    }

    fn heap_size(&self, samples: usize) -> usize {
        match self.0.get() {
            Form::Packed(packed) => packed.heap_size(),
            Form::Big(big) => {
                let tree = size_of::<Big>() - size_of_val(big.table()) + big.tree().heap_size();
                big.table().boxed_size(samples, Member::heap_size) + tree
            }
        }
    }

    fn prefetch(&self) {
        self.0.prefetch();
    }

    fn prefetch_element(&self, member: &[u8], stage: u8) {
        if let Form::Big(big) = self.0.get() {
            big.table().prefetch_stage(hash(member), stage);
        }
    }
}
