//! Plays random operations on a list and on a `VecDeque`, and compares them.

use std::collections::VecDeque;

use fastrand::Rng;

use super::*;

type Model = VecDeque<Vec<u8>>;

fn assert_same(list: &List, model: &Model) {
    assert_eq!(list.len(), model.len());
    assert!(list.iter().eq(model));
    assert!(list.iter().rev().eq(model.iter().rev()));
}

/// Few distinct elements, so that searches find some, with lengths on each side of every boundary.
fn any_element(rng: &mut Rng) -> Vec<u8> {
    let lens: &[usize] = match rng.u8(..40) {
        0 => &[4_070, 4_100, 8_166, 8_167, 20_000],
        1..8 => &[254, 255, 256, 900],
        _ => &[0, 1, 16, 100],
    };
    vec![rng.u8(253..); lens[rng.usize(..lens.len())]]
}

fn play(seed: u64, steps: usize, limit: Limit) {
    let rng = &mut Rng::with_seed(seed);
    let (mut list, mut model) = (List::default(), Model::new());
    let mut snapshots = Vec::new();
    for step in 0..steps {
        let (element, len) = (any_element(rng), model.len());
        let end = if rng.bool() { End::Front } else { End::Back };
        let index = rng.usize(..=len);
        let mut equal: Vec<usize> = (0..len).filter(|&at| model[at] == element).collect();
        if end == End::Back {
            equal.reverse();
        }
        let shrinking = step > steps / 2;
        match rng.u8(..20) {
            0 => {
                list.append([&element[..], b"x"].into_iter(), limit);
                model.extend([element, b"x".into()]);
            }
            1..8 => {
                list.push(end, &element, limit);
                model.insert(if end == End::Front { 0 } else { len }, element);
            }
            8..11 => {
                list.insert(index, &element, limit);
                model.insert(index, element);
            }
            11..14 if index < len => {
                list.set(index, &element, limit);
                model[index] = element;
            }
            14 | 15 => {
                let count = rng.usize(..=len.min(if shrinking { 30 } else { 2 }));
                list.discard(end, count);
                model.drain(end.indexes(count, len));
            }
            16 => {
                equal.truncate(rng.usize(1..if shrinking { 50 } else { 3 }));
                let most = equal.len().max(1);
                assert_eq!(list.remove(&element, end, most), equal.len());
                equal.sort_unstable();
                equal.iter().rev().for_each(|&at| drop(model.remove(at)));
            }
            17 => {
                equal.retain(|at| end.indexes(index, len).contains(at));
                assert!(list.positions(&element, end, index).eq(equal));
            }
            _ => {
                let indexes = index..rng.usize(index..=len);
                assert!(list.range(indexes.clone()).eq(model.range(indexes)));
            }
        }
        assert_eq!(list.get(index), model.get(index).map(Vec::as_slice));
        assert_eq!(list.peek(End::Front), model.front().map(Vec::as_slice));
        assert_eq!(list.peek(End::Back), model.back().map(Vec::as_slice));
        if step % (steps / 8) == 0 {
            snapshots.push((list.clone(), model.clone()));
        }
    }
    assert_same(&list, &model);
    snapshots
        .iter()
        .for_each(|(list, model)| assert_same(list, model));
}

#[test]
fn a_list_follows_the_model() {
    for (seed, limit) in (0..).zip([-5, -2, -1, 0, 5, 128]) {
        play(seed, 1_500, Limit(limit));
        (0..10).for_each(|round| play(seed * 10 + round, 80, Limit(limit)));
    }
}

/// The most elements, and then the widest gap, that the largest packed list can have.
#[test]
fn a_full_packed_list_works_as_a_queue_either_way() {
    for end in [End::Front, End::Back] {
        let mut list = List::default();
        (0..32_768).for_each(|_| list.push(end, b"", Limit(-5)));
        for _ in 0..16_384 {
            list.discard(end.opposite(), 2);
            list.push(end, b"ab", Limit(-5));
        }
        assert_eq!((list.len(), list.encoding()), (16_384, "listpack"));
        assert!(list.iter().all(|element| element == b"ab"));
        list.discard(End::Front, 16_383);
        assert!(list.heap_size(1) <= 16);
    }
}

#[test]
fn converts_past_the_limit_and_back_at_half() {
    let mut list = List::default();
    for len in 1..=5 {
        list.push(End::Back, b"x", Limit(4));
        assert_eq!(
            list.encoding(),
            if len > 4 { "quicklist" } else { "listpack" }
        );
    }
    for len in (0..5).rev() {
        list.discard(End::Back, 1);
        assert_eq!(
            list.encoding(),
            if len > 2 { "quicklist" } else { "listpack" }
        );
    }
}

#[test]
fn a_long_list_costs_little_more_than_its_elements() {
    for end in [End::Front, End::Back] {
        let mut list = List::default();
        (0..100_000).for_each(|_| list.push(end, &[7; 16], Limit(-2)));
        assert!(list.heap_size(usize::MAX) < 17 * list.len() + list.len() / 2);
    }
}
