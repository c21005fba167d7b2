//! The order of a large sorted set: a B+tree whose branches count the entries below them.
//!
//! ```text
//! branch   scores   [  1  |  7  ]     a lower bound for each child
//!          counts   [  3  |  2  ]     so a rank is a sum along one path
//!                     /       \
//! leaves   scores  [1 4 4]   [7 9]    searched without leaving the node
//!          members [a b c]   [d e]    followed only when scores tie
//! ```
//!
//! A million entries are four levels deep, of which only the last misses the cache. Nodes are
//! reference counted and do not point at their neighbours, so a clone shares the whole tree and
//! a later write copies one path.
//!
//! Invariants:
//! - Every leaf is at the same depth, and every node but the root is at least a quarter full.
//! - Entries before a child sort below its bound, and entries in it do not. A bound may outlive
//!   the entry it was copied from.

mod keys;
mod node;

use std::iter::Zip;
use std::ops::Range;
use std::slice;

use super::member::Member;
use super::{Entry, Gap};
use crate::types::table::Item;
use keys::Keys;
use node::{Node, Target};

#[derive(Clone, Default)]
pub struct Tree {
    root: Node,
}

impl Tree {
    /// Builds a tree in linear time from members that are already in order.
    pub fn from_sorted(members: Vec<Member>) -> Self {
        Self {
            root: Node::from_sorted(members),
        }
    }

    /// Adds a member that the tree does not hold.
    pub fn insert(&mut self, member: Member) {
        if self.root.is_full() {
            self.root.deepen();
        }
        self.root.insert(member);
    }

    /// Removes a member that the tree holds.
    pub fn remove(&mut self, member: &Member) {
        self.root.remove(Target::Member(member), &mut |_| {});
        self.root.flatten();
    }

    /// Removes the entries at `ranks`, a leaf at a time, showing them to `removed`.
    pub fn remove_ranks(&mut self, ranks: Range<usize>, mut removed: impl FnMut(&[Member])) {
        let mut count = ranks.len();
        while count > 0 {
            count -= self.root.remove(
                Target::Run {
                    rank: ranks.start,
                    count,
                },
                &mut removed,
            );
            self.root.flatten();
        }
    }

    /// How many entries lie before `gap`.
    #[inline]
    pub fn rank(&self, gap: Gap) -> usize {
        let (leaf, before) = self.root.descend(gap);
        before + leaf.rank(0, gap)
    }

    /// The rank of a member that the tree holds.
    pub fn rank_of(&self, member: &Member) -> usize {
        let (leaf, before) = self.root.descend(Gap::After(member.entry()));
        before + leaf.slot_of(member)
    }

    pub fn range(&self, ranks: Range<usize>) -> Iter<'_> {
        let empty = || [].iter().zip(&[]);
        Iter {
            root: &self.root,
            front: empty(),
            unread: ranks,
            back: empty(),
        }
    }

    /// The bytes of the nodes. The members are counted by the table that shares them.
    pub fn heap_size(&self) -> usize {
        self.root.heap_size()
    }
}

/// Neighbouring entries of one leaf.
type Run<'a> = Zip<slice::Iter<'a, Member>, slice::Iter<'a, f64>>;

/// Walks a range of ranks from either end, descending from the root once per leaf.
pub struct Iter<'a> {
    root: &'a Node,
    front: Run<'a>,
    unread: Range<usize>,
    back: Run<'a>,
}

/// Starts loading all of a run's members, so that their cache misses overlap.
fn open(leaf: &Keys, slots: Range<usize>) -> Run<'_> {
    let members = &leaf.members()[slots.clone()];
    members.iter().for_each(Member::prefetch);
    members.iter().zip(&leaf.scores()[slots])
}

fn entry<'a>((member, &score): (&'a Member, &f64)) -> Entry<'a> {
    (member.bytes(), score)
}

impl<'a> Iterator for Iter<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        if self.front.len() == 0 && !self.unread.is_empty() {
            let (leaf, first) = self.root.locate(self.unread.start);
            let count = self.unread.len().min(leaf.len() - first);
            self.front = open(leaf, first..first + count);
            self.unread.start += count;
        }
        self.front.next().or_else(|| self.back.next()).map(entry)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.front.len() + self.unread.len() + self.back.len();
        (len, Some(len))
    }
}

impl<'a> DoubleEndedIterator for Iter<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<Entry<'a>> {
        if self.back.len() == 0 && !self.unread.is_empty() {
            let (leaf, last) = self.root.locate(self.unread.end - 1);
            let count = self.unread.len().min(last + 1);
            self.back = open(leaf, last + 1 - count..last + 1);
            self.unread.end -= count;
        }
        self.back
            .next_back()
            .or_else(|| self.front.next_back())
            .map(entry)
    }
}

impl ExactSizeIterator for Iter<'_> {}
