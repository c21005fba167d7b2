//! An ordered map whose clones share their chunks: the index behind every part of a stream.
//!
//! It is a B+ tree with reference-counted children. A clone copies the root alone, and a write
//! copies the chunks on its own path that a clone still holds.
//!
//! Streams add at the end and remove from the front. So a chunk that overflows at its end stays
//! full instead of splitting in half, and chunks merge only when they have become small.
//!
//! Invariants:
//! - No chunk but the root is empty.
//! - A child's key is above all keys of the child before it, and (but for the first child, whose
//!   key is never read) no greater than any of its own.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::{iter, mem};

use triomphe::Arc;

use crate::util::memory::prefetch;

/// The most items or children in a chunk. Small under test, so that small trees are deep.
const FANOUT: usize = if cfg!(test) { 4 } else { 64 };

#[derive(Clone)]
pub(super) struct Tree<K, V> {
    root: Chunk<K, V>,
    len: usize,
}

#[derive(Clone)]
enum Chunk<K, V> {
    Leaf(Vec<(K, V)>),
    Branch(Vec<(K, Arc<Chunk<K, V>>)>),
}

impl<K, V> Default for Tree<K, V> {
    fn default() -> Self {
        Self {
            root: Chunk::Leaf(Vec::new()),
            len: 0,
        }
    }
}

impl<K: Ord + Clone, V: Clone> Tree<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// About how many bytes the chunks take, leaving out what keys and values point to.
    pub fn chunk_size(&self) -> usize {
        self.len * size_of::<(K, V)>() + self.len / FANOUT * size_of::<(K, usize, Chunk<K, V>)>()
    }

    /// Adds what keys and values point to, judging by the first `samples` items.
    pub fn heap_size(&self, samples: usize, size: impl Fn(&K, &V) -> usize) -> usize {
        let samples = samples.min(self.len).max(1);
        let sampled: usize = self
            .iter()
            .take(samples)
            .map(|(key, value)| size(key, value))
            .sum();
        self.chunk_size() + sampled / samples * self.len
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let items = self.leaf(|children| route(children, key));
        Some(&items[search(items, key).ok()?].1)
    }

    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let items = self.leaf_mut(|children| route(children, key));
        let at = search(items, key).ok()?;
        Some(&mut items[at].1)
    }

    pub fn first(&self) -> Option<&(K, V)> {
        self.leaf(|_| 0).first()
    }

    pub fn last(&self) -> Option<&(K, V)> {
        self.leaf(|children| children.len() - 1).last()
    }

    pub fn last_mut(&mut self) -> Option<&mut V> {
        let items = self.leaf_mut(|children| children.len() - 1);
        items.last_mut().map(|(_, value)| value)
    }

    fn leaf(&self, pick: impl Fn(&[(K, Arc<Chunk<K, V>>)]) -> usize) -> &[(K, V)] {
        let mut chunk = &self.root;
        loop {
            match chunk {
                Chunk::Leaf(items) => return items,
                Chunk::Branch(children) => chunk = &children[pick(children)].1,
            }
        }
    }

    fn leaf_mut(&mut self, pick: impl Fn(&[(K, Arc<Chunk<K, V>>)]) -> usize) -> &mut [(K, V)] {
        let mut chunk = &mut self.root;
        loop {
            match chunk {
                Chunk::Leaf(items) => return items,
                Chunk::Branch(children) => {
                    let at = pick(children);
                    chunk = Arc::make_mut(&mut children[at].1);
                }
            }
        }
    }

    /// Returns the value that `key` had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let (old, overflow) = self.root.insert(key, value);
        if let Some(right) = overflow {
            let left = mem::replace(&mut self.root, Chunk::Leaf(Vec::new()));
            self.root = Chunk::Branch(vec![left.into_child(), right.into_child()]);
        }
        self.len += usize::from(old.is_none());
        old
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.remove_entry(key).map(|(_, value)| value)
    }

    pub fn remove_entry<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<(K, V)>
    where
        K: Borrow<Q>,
    {
        let item = self.root.remove(key)?;
        self.len -= 1;
        while let Chunk::Branch(children) = &mut self.root
            && children.len() == 1
        {
            self.root = Arc::unwrap_or_clone(children.remove(0).1);
        }
        Some(item)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.ascend(self.root.run_past(&|_| false))
    }

    /// The items from `start` up.
    pub fn iter_from(&self, start: K) -> impl Iterator<Item = &(K, V)> {
        self.ascend(self.root.run_past(&|key| *key < start))
    }

    /// The items from `end` down.
    pub fn iter_back_from(&self, end: K) -> impl Iterator<Item = &(K, V)> {
        let mut run = self.root.run_while(&|key| *key <= end);
        let mut passed: Option<&K> = None;
        iter::from_fn(move || {
            if run.is_empty() {
                let passed = passed.take()?;
                run = self.root.run_while(&|key| key < passed);
            }
            run.split_off_last().inspect(|item| passed = Some(&item.0))
        })
    }

    /// Leaves cannot link to their neighbours, which clones share; each is found from the root.
    fn ascend<'a>(&'a self, mut run: &'a [(K, V)]) -> impl Iterator<Item = &'a (K, V)> {
        let mut passed: Option<&K> = None;
        iter::from_fn(move || {
            if run.is_empty() {
                let passed = passed.take()?;
                run = self.root.run_past(&|key| key <= passed);
            }
            run.split_off_first().inspect(|item| passed = Some(&item.0))
        })
    }
}

impl<K: Ord + Clone, V: Clone> Chunk<K, V> {
    fn len(&self) -> usize {
        match self {
            Self::Leaf(items) => items.len(),
            Self::Branch(children) => children.len(),
        }
    }

    fn into_child(self) -> (K, Arc<Self>) {
        let key = match &self {
            Self::Leaf(items) => &items[0].0,
            Self::Branch(children) => &children[0].0,
        };
        (key.clone(), Arc::new(self))
    }

    /// `low` holds for the lower keys. Returns one leaf's worth of the items just above those.
    fn run_past(&self, low: &impl Fn(&K) -> bool) -> &[(K, V)] {
        match self {
            Self::Leaf(items) => &items[count_low(items, low)..],
            Self::Branch(children) => {
                let at = count_low(&children[1..], low);
                let mut runs = children[at..].iter().map(|(_, child)| child.run_past(low));
                runs.find(|run| !run.is_empty()).unwrap_or_default()
            }
        }
    }

    /// Returns one leaf's worth of the last items for which `low` holds.
    fn run_while(&self, low: &impl Fn(&K) -> bool) -> &[(K, V)] {
        match self {
            Self::Leaf(items) => &items[..count_low(items, low)],
            Self::Branch(children) => {
                let at = count_low(&children[1..], low);
                let mut runs = children[..=at]
                    .iter()
                    .map(|(_, child)| child.run_while(low));
                runs.rfind(|run| !run.is_empty()).unwrap_or_default()
            }
        }
    }

    /// Returns the replaced value, and a new right neighbour if this chunk was full.
    fn insert(&mut self, key: K, value: V) -> (Option<V>, Option<Self>) {
        match self {
            Self::Leaf(items) => match search(items, &key) {
                Ok(at) => (Some(mem::replace(&mut items[at].1, value)), None),
                Err(at) => (
                    None,
                    insert_or_split(items, at, (key, value)).map(Self::Leaf),
                ),
            },
            Self::Branch(children) => {
                let at = route(children, &key);
                let (old, overflow) = Arc::make_mut(&mut children[at].1).insert(key, value);
                let overflow = overflow
                    .and_then(|right| insert_or_split(children, at + 1, right.into_child()));
                (old, overflow.map(Self::Branch))
            }
        }
    }

    fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<(K, V)>
    where
        K: Borrow<Q>,
    {
        let children = match self {
            Self::Leaf(items) => return Some(items.remove(search(items, key).ok()?)),
            Self::Branch(children) => children,
        };
        let at = route(children, key);
        let item = Arc::make_mut(&mut children[at].1).remove(key)?;
        let is_sparse = |right: &usize| {
            (1..children.len()).contains(right)
                && children[right - 1].1.len() + children[*right].1.len() <= FANOUT / 2
        };
        if children[at].1.len() == 0 {
            children.remove(at);
        } else if let Some(right) = [at, at + 1].into_iter().find(is_sparse) {
            let (separator, chunk) = children.remove(right);
            Arc::make_mut(&mut children[right - 1].1)
                .absorb(separator, Arc::unwrap_or_clone(chunk));
        }
        Some(item)
    }

    fn absorb(&mut self, separator: K, right: Self) {
        match (self, right) {
            (Self::Leaf(items), Self::Leaf(more)) => items.extend(more),
            (Self::Branch(children), Self::Branch(mut more)) => {
                more[0].0 = separator;
                children.extend(more);
            }
            _ => unreachable!("neighbours are equally deep"),
        }
    }
}

fn search<K: Borrow<Q>, V, Q: Ord + ?Sized>(items: &[(K, V)], key: &Q) -> Result<usize, usize> {
    if let [(only, _)] = items {
        // Most streams have one group, whose name is then compared once.
        return match only.borrow().cmp(key) {
            Ordering::Equal => Ok(0),
            order => Err(order.is_lt().into()),
        };
    }
    let at = count_low(items, |other| other.borrow() <= key);
    match items[..at].last() {
        Some((other, _)) if other.borrow() == key => Ok(at - 1),
        _ => Err(at),
    }
}

/// The child that holds `key`, or would.
fn route<K: Borrow<Q>, C, Q: Ord + ?Sized>(children: &[(K, C)], key: &Q) -> usize {
    count_low(&children[1..], |other| other.borrow() <= key)
}

/// Counts the leading keys that are `low`. Most searches end at the back. The others take two
/// rounds, each of which waits for memory once.
#[inline]
fn count_low<K, V>(items: &[(K, V)], low: impl Fn(&K) -> bool) -> usize {
    const STRIDE: usize = 8;
    let (groups, _) = items.as_chunks::<STRIDE>();
    groups.iter().for_each(|[.., (key, _)]| prefetch(key));
    if items.last().is_none_or(|(key, _)| low(key)) {
        return items.len();
    }
    let skipped = STRIDE * groups.partition_point(|[.., (key, _)]| low(key));
    let group = &items[skipped..items.len().min(skipped + STRIDE) - 1];
    group.iter().for_each(|(key, _)| prefetch(key));
    skipped + group.partition_point(|(key, _)| low(key))
}

/// Inserts into a chunk's items. If they were full, returns the upper part.
fn insert_or_split<T>(items: &mut Vec<T>, at: usize, item: T) -> Option<Vec<T>> {
    const HALF: usize = FANOUT / 2;
    if items.len() < FANOUT {
        if items.is_empty() {
            items.reserve_exact(1); // Most streams have one group, and many have one node.
        }
        items.insert(at, item);
        return None;
    }
    if at == FANOUT {
        return Some(vec![item]);
    }
    let mut upper = items.split_off(HALF);
    match at.checked_sub(HALF) {
        Some(at) => upper.insert(at, item),
        None => items.insert(at, item),
    }
    Some(upper)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn assert_same(tree: &Tree<u16, u32>, model: &BTreeMap<u16, u32>, pivot: u16) {
        let pair = |(key, value): (&u16, &u32)| (*key, *value);
        assert_eq!(tree.len(), model.len());
        assert_eq!(tree.get(&pivot), model.get(&pivot));
        assert_eq!(tree.first().copied(), model.first_key_value().map(pair));
        assert_eq!(tree.last().copied(), model.last_key_value().map(pair));
        assert!(tree.iter().copied().eq(model.iter().map(pair)));
        assert!(
            tree.iter_from(pivot)
                .copied()
                .eq(model.range(pivot..).map(pair))
        );
        assert!(
            tree.iter_back_from(pivot)
                .copied()
                .eq(model.range(..=pivot).rev().map(pair))
        );
    }

    #[test]
    fn acts_as_a_map_and_leaves_its_clones_alone() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut tree, mut model) = (Tree::default(), BTreeMap::new());
        for round in 0..60 {
            let before = (tree.clone(), model.clone());
            let inserts_in_100 = [90, 50, 2, 0][round / 3 % 4];
            for step in 0..300 {
                let key = rng.u16(..200);
                if rng.u8(..100) < inserts_in_100 {
                    assert_eq!(tree.insert(key, step), model.insert(key, step));
                } else {
                    assert_eq!(tree.remove(&key), model.remove(&key));
                }
                if step % 20 == 0 {
                    assert_same(&tree, &model, rng.u16(..200));
                }
            }
            assert_same(&before.0, &before.1, rng.u16(..200));
        }
    }
}
