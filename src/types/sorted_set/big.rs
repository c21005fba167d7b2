//! A large sorted set: a table that finds a member's score, and a tree that keeps the order.

use std::ops::Range;

use super::Entry;
use super::member::Member;
use super::tree::Tree;
use crate::types::Table;
use crate::types::table::{Item, Place};
use crate::util::bytes::same;
use crate::util::hash::hash;
use crate::util::memory::Mover;

#[derive(Clone)]
pub struct Big {
    table: Table<Member>,
    tree: Tree,
}

impl Big {
    /// Takes entries that are in order. Fails if a member comes twice.
    pub fn from_sorted<'a>(entries: impl ExactSizeIterator<Item = Entry<'a>>) -> Option<Self> {
        let mut table = Table::with_capacity(entries.len());
        let mut members = Vec::with_capacity(entries.len());
        for (bytes, score) in entries {
            let (hash, None) = find(&table, bytes) else {
                return None;
            };
            let (member, twin) = Member::twins(bytes, score);
            table.insert(hash, member);
            members.push(twin);
        }
        table.shrink_to_fit();
        Some(Self {
            table,
            tree: Tree::from_sorted(members),
        })
    }

    pub fn table(&self) -> &Table<Member> {
        &self.table
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    #[inline]
    pub fn get(&self, member: &[u8]) -> Option<&Member> {
        let (_, place) = find(&self.table, member);
        Some(self.table.at(place?))
    }

    /// See [`super::SortedSet::update`].
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Option<f64> {
        let (hash, place) = find(&self.table, member);
        let old = place.map(|place| self.table.at(place).score());
        match (place, decide(old)) {
            (None, Some(score)) => {
                let (member, twin) = Member::twins(member, score);
                self.table.insert(hash, member);
                self.tree.insert(twin);
            }
            (Some(place), Some(score)) if old != Some(score) => self.rescore(place, score),
            _ => {}
        }
        old
    }

    pub fn remove(&mut self, member: &[u8]) -> Option<f64> {
        let (_, place) = find(&self.table, member);
        let removed = self.table.remove_at(place?);
        self.tree.remove(&removed);
        Some(removed.score())
    }

    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        let table = &mut self.table;
        self.tree.remove_ranks(ranks, |members| {
            members.iter().for_each(Member::prefetch);
            members
                .iter()
                .for_each(|member| table.prefetch_slots(member.hash(), true));
            for member in members {
                table.remove(member.hash(), |other| other.bytes() == member.bytes());
            }
        });
    }

    pub fn defragment(&mut self, cursor: u64, mover: &mut Mover) -> u64 {
        self.table.defragment(cursor, mover, |member, mover| {
            if let Some(copy) = member.defragmented(mover) {
                self.tree.remove(member);
                self.tree.insert(copy.clone());
                *member = copy;
            }
        })
    }

    fn rescore(&mut self, place: Place, score: f64) {
        let member = self.table.at_mut(place);
        // The tree lets go first, so that the block usually has one owner and can be reused.
        self.tree.remove(member);
        member.set_score(score);
        self.tree.insert(member.clone());
    }
}

#[inline]
fn find(table: &Table<Member>, member: &[u8]) -> (u64, Option<Place>) {
    let hash = hash(member);
    (hash, table.find(hash, |other| same(other.bytes(), member)))
}
