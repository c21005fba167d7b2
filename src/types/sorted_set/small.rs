//! A small sorted set: three columns in one block, each in the set's order.
//!
//! ```text
//! [width][member lengths: 1 byte each][scores: `width` bytes each][members]
//! ```
//!
//! A score is the leading bytes of its big-endian `f64`, and `width` is the most that any score
//! needs before only zeros follow: 3 bytes for whole numbers up to 8192, 7 for times in
//! milliseconds. Columns let a search by score bisect, and a search by member skip on length alone.

use std::hint::select_unpredictable;
use std::iter;
use std::ops::Range;

use super::{Entry, Gap};
use crate::types::Packed;

pub const MAX_MEMBER_LEN: usize = u8::MAX as usize;

/// Whatever the settings say, so that the block stays far below what [`Packed`] can hold.
pub const MAX_ENTRIES: usize = 1 << 20;

/// A run of entries, which is also the iterator over them.
#[derive(Clone, Copy, Default)]
pub struct Columns<'a> {
    width: usize,
    lens: &'a [u8],
    scores: &'a [u8],
    members: &'a [u8],
}

impl<'a> Columns<'a> {
    #[inline]
    pub fn of(packed: &'a Packed) -> Self {
        let Some((&width, rest)) = packed.split_first() else {
            return Self::default();
        };
        let width = usize::from(width);
        let (lens, rest) = rest.split_at(packed.count());
        let (scores, members) = rest.split_at(lens.len() * width);
        Self {
            width,
            lens,
            scores,
            members,
        }
    }

    /// The rank and score of `member`.
    #[inline]
    pub fn find(self, member: &[u8]) -> Option<(usize, f64)> {
        let mut end = 0;
        let rank = self.lens.iter().position(|&len| {
            let start = end;
            end += usize::from(len);
            // Members of one set tend to share a prefix, so the last byte tells them apart best.
            usize::from(len) == member.len()
                && self.members[start..end].last() == member.last()
                && self.members[start..end] == *member
        })?;
        Some((rank, self.score(rank)))
    }

    /// How many entries lie before `gap`.
    pub fn rank(self, gap: Gap) -> usize {
        let ties = match gap {
            Gap::BeforeScore(score) => return self.bisect(|other| other < score),
            Gap::AfterScore(score) => return self.bisect(|other| other <= score),
            Gap::After((_, score)) => {
                let below = self.bisect(|other| other < score);
                if below == self.lens.len() || self.score(below) != score {
                    return below;
                }
                below..self.bisect(|other| other <= score)
            }
            Gap::BeforeMember(_) | Gap::AfterMember(_) => 0..self.lens.len(),
        };
        ties.start
            + self
                .range(ties)
                .take_while(|(member, _)| gap.follows_tie(member))
                .count()
    }

    #[inline]
    pub fn range(self, ranks: Range<usize>) -> Self {
        Self {
            width: self.width,
            lens: &self.lens[ranks.clone()],
            scores: &self.scores[ranks.start * self.width..ranks.end * self.width],
            members: &self.members[self.member_span(ranks)],
        }
    }

    #[inline]
    fn score(self, rank: usize) -> f64 {
        decode(&self.scores[rank * self.width..][..self.width])
    }

    /// Counts the leading scores that pass `test`.
    fn bisect(self, test: impl Fn(f64) -> bool) -> usize {
        let (mut low, mut high) = (0, self.lens.len());
        while low < high {
            let middle = low.midpoint(high);
            let passes = test(self.score(middle));
            (low, high) = select_unpredictable(passes, (middle + 1, high), (low, middle));
        }
        low
    }

    #[inline]
    fn member_span(self, ranks: Range<usize>) -> Range<usize> {
        let total = |lens: &[u8]| lens.iter().map(|&len| u32::from(len)).sum::<u32>() as usize;
        total(&self.lens[..ranks.start])..self.members.len() - total(&self.lens[ranks.end..])
    }

    /// Where the entries at `ranks` lie in the block, column by column.
    fn spans(self, ranks: Range<usize>) -> [Range<usize>; 3] {
        let shift = |span: Range<usize>, by| span.start + by..span.end + by;
        let scores = 1 + self.lens.len();
        [
            shift(ranks.clone(), 1),
            shift(ranks.start * self.width..ranks.end * self.width, scores),
            shift(self.member_span(ranks), scores + self.scores.len()),
        ]
    }
}

impl<'a> Iterator for Columns<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        let len = usize::from(*self.lens.split_off_first()?);
        let score = decode(self.scores.split_off(..self.width)?);
        Some((self.members.split_off(..len)?, score))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.lens.len(), Some(self.lens.len()))
    }
}

impl<'a> DoubleEndedIterator for Columns<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<Entry<'a>> {
        let len = usize::from(*self.lens.split_off_last()?);
        let score = decode(self.scores.split_off(self.scores.len() - self.width..)?);
        Some((self.members.split_off(self.members.len() - len..)?, score))
    }
}

impl ExactSizeIterator for Columns<'_> {}

/// Packs entries that are in order and within the limits above.
pub fn pack<'a>(entries: impl Iterator<Item = Entry<'a>> + Clone) -> Packed {
    let width = entries
        .clone()
        .map(|(_, score)| width(score))
        .max()
        .unwrap_or(0);
    let size = entries.clone().map(|(member, _)| 1 + width + member.len());
    let mut bytes = Vec::with_capacity(1 + size.sum::<usize>() + size_of::<f64>());
    bytes.push(width as u8);
    bytes.extend(entries.clone().map(|(member, _)| member.len() as u8));
    let count = bytes.len() - 1;
    for (_, score) in entries.clone() {
        // A whole score is one store, where part of one would be a call.
        bytes.extend_from_slice(&encode(score));
        bytes.truncate(bytes.len() - (size_of::<f64>() - width));
    }
    entries.for_each(|(member, _)| bytes.extend(member));
    Packed::new(&bytes, count)
}

/// Adds an entry whose member is not there.
pub fn insert(packed: &mut Packed, entry @ (member, score): Entry) {
    if packed.is_empty() {
        let width = width(score);
        packed.append(&[
            &[width as u8, member.len() as u8],
            &encode(score)[..width],
            member,
        ]);
        return packed.set_count(1);
    }
    let columns = Columns::of(packed);
    let (rank, count, old_width) = (
        columns.rank(Gap::After(entry)),
        packed.count(),
        columns.width,
    );
    if width(score) > old_width {
        let (before, after) = (columns.range(0..rank), columns.range(rank..count));
        return *packed = pack(before.chain(iter::once(entry)).chain(after));
    }
    let [len_at, score_at, member_at] = columns.spans(rank..rank).map(|span| span.start);
    // One splice makes all the room, so that the block is resized once and no byte moves twice.
    let score = &encode(score)[..old_width];
    packed.splice(member_at..member_at, &[&[0], score, member]);
    packed.copy_within(score_at..member_at, score_at + 1 + old_width);
    packed.copy_within(len_at..score_at, len_at + 1);
    packed[score_at + 1..][..old_width].copy_from_slice(score);
    packed[len_at] = member.len() as u8;
    packed.set_count(count + 1);
}

/// Removes the entries at `ranks`, of which there is at least one.
pub fn remove(packed: &mut Packed, ranks: Range<usize>) {
    let [lens, scores, members] = Columns::of(packed).spans(ranks);
    packed.copy_within(lens.end..scores.start, lens.start);
    packed.copy_within(scores.end..members.start, scores.start - lens.len());
    packed.splice(members.start - scores.len() - lens.len()..members.end, &[]);
    packed.set_count(packed.count() - lens.len());
}

/// Adding zero turns -0 into 0, as Redis does in its packed form alone.
fn encode(score: f64) -> [u8; 8] {
    (score + 0.0).to_be_bytes()
}

fn width(score: f64) -> usize {
    8 - u64::from_be_bytes(encode(score)).trailing_zeros() as usize / 8
}

#[inline]
fn decode(bytes: &[u8]) -> f64 {
    f64::from_bits(
        bytes
            .iter()
            .rfold(0, |bits, &byte| bits >> 8 | u64::from(byte) << 56),
    )
}
