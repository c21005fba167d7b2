//! The sorted set commands: on single members, on ranges, at the ends, and between sets.

pub mod algebra;
mod bounds;
pub mod ends;
pub mod members;
pub mod ranges;

use super::prelude::*;
use crate::types::SortedSet;
use crate::types::sorted_set::Limits;

/// Builds the result of a `STORE` from entries that came out of sets.
fn build(entries: Vec<(impl AsRef<[u8]>, f64)>, limits: Limits) -> SortedSet {
    SortedSet::from_entries(entries, limits).expect("distinct members, and no NaN")
}

/// Replies with the members of `entries`, or with pairs.
#[inline]
fn reply<M: AsRef<[u8]>>(
    out: Reply,
    entries: impl Iterator<Item = (M, f64)>,
    with_scores: bool,
) -> Result {
    if with_scores {
        out.pairs(entries.map(|(member, score)| (Bulk(member), Double(score))))
    } else {
        out.array(entries.map(|(member, _)| Bulk(member)))
    }
}
