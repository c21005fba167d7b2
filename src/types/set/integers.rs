//! A small set of integers: a sorted array, all as wide as the widest has had to be.
//!
//! The width is 2, 4 or 8 bytes. It is not stored, since the block's length and count imply it.

use std::ops::Range;

use super::{Member, ONE_MEMBER, packed_len};
use crate::types::Packed;
use crate::util::number::parse_i64;

/// Where the integer at `index` is, and its text.
#[inline]
pub fn record(bytes: &Packed, index: usize) -> (Range<usize>, Member<'_>) {
    let range = slot(index, width(bytes));
    (range.clone(), decode(&bytes[range]).into())
}

#[inline]
pub fn values(bytes: &Packed) -> impl Iterator<Item = i64> + Clone {
    bytes.chunks_exact(width(bytes)).map(decode)
}

#[inline]
pub fn find(bytes: &Packed, member: &[u8]) -> Option<Range<usize>> {
    let index = search(bytes, parse_i64(member)?).ok()?;
    Some(slot(index, width(bytes)))
}

/// Shows `visit` the text of each.
#[inline]
pub fn spell(integers: impl Iterator<Item = i64>, mut visit: impl FnMut(&[u8])) {
    let mut digits = itoa::Buffer::new();
    integers.for_each(|integer| visit(digits.format(integer).as_bytes()));
}

/// Appends all the integers to `list`.
pub fn unpack_into(bytes: &Packed, list: &mut Vec<i64>) {
    fn widen<const WIDTH: usize>(bytes: &[u8], list: &mut Vec<i64>) {
        list.extend(bytes.as_chunks::<WIDTH>().0.iter().map(|slot| decode(slot)));
    }
    match width(bytes) {
        2 => widen::<2>(bytes, list),
        4 => widen::<4>(bytes, list),
        _ => widen::<8>(bytes, list),
    }
}

/// Packs integers that are in ascending order.
pub fn pack(integers: &[i64]) -> Packed {
    let ends = [integers.first(), integers.last()].into_iter().flatten();
    pack_as(integers, ends.map(|&end| width_of(end)).max().unwrap_or(2))
}

/// Keeps those of `list`, which is in ascending order, whose presence in the set is `wanted`.
pub fn retain(list: &mut Vec<i64>, bytes: &Packed, wanted: bool) {
    /// A search costs about as much as stepping over this many.
    const SEARCH_COST: usize = 8;
    if list.len() * SEARCH_COST < packed_len(bytes) {
        return list.retain(|&integer| search(bytes, integer).is_ok() == wanted);
    }
    let mut others = Vec::new();
    unpack_into(bytes, &mut others);
    // Which side advances cannot be predicted, so nothing here branches on it.
    let (mut kept, mut ours, mut theirs) = (0, 0, 0);
    while let (Some(&one), Some(&other)) = (list.get(ours), others.get(theirs)) {
        list[kept] = one;
        kept += usize::from((one <= other) & ((one == other) == wanted));
        ours += usize::from(one <= other);
        theirs += usize::from(other <= one);
    }
    list.drain(kept..if wanted { list.len() } else { ours });
}

/// Returns whether the integer is new.
#[inline]
pub fn insert(bytes: &mut Packed, integer: i64) -> bool {
    let Err(index) = search(bytes, integer) else {
        return false;
    };
    let needed = width(bytes).max(width_of(integer));
    if needed > width(bytes) && !bytes.is_empty() {
        let mut list = Vec::new();
        unpack_into(bytes, &mut list);
        *bytes = pack_as(&list, needed);
    }
    let start = index * needed;
    bytes.splice(start..start, &[&integer.to_le_bytes()[..needed]]);
    bytes.set_count(bytes.count() + ONE_MEMBER);
    true
}

#[inline]
fn search(bytes: &Packed, integer: i64) -> Result<usize, usize> {
    fn among<const WIDTH: usize>(bytes: &[u8], integer: i64) -> Result<usize, usize> {
        let (slots, _) = bytes.as_chunks::<WIDTH>();
        slots.binary_search_by_key(&integer, |slot| decode(slot))
    }
    match width(bytes) {
        2 => among::<2>(bytes, integer),
        4 => among::<4>(bytes, integer),
        _ => among::<8>(bytes, integer),
    }
}

#[inline]
fn decode(slot: &[u8]) -> i64 {
    match *slot {
        [a, b] => i16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
        _ => i64::from_le_bytes(slot.try_into().expect("one of three widths")),
    }
}

#[inline]
fn slot(index: usize, width: usize) -> Range<usize> {
    index * width..(index + 1) * width
}

#[inline]
pub fn width(bytes: &Packed) -> usize {
    match packed_len(bytes) {
        len if bytes.len() == 2 * len => 2,
        len if bytes.len() == 4 * len => 4,
        _ => 8,
    }
}

#[inline]
fn width_of(integer: i64) -> usize {
    match (i16::try_from(integer), i32::try_from(integer)) {
        (Ok(_), _) => 2,
        (_, Ok(_)) => 4,
        _ => 8,
    }
}

fn pack_as(integers: &[i64], width: usize) -> Packed {
    fn narrow<const WIDTH: usize>(integers: &[i64]) -> Vec<u8> {
        let slot = |integer: &i64| std::array::from_fn(|at| integer.to_le_bytes()[at]);
        Vec::<[u8; WIDTH]>::from_iter(integers.iter().map(slot)).into_flattened()
    }
    let slots = match width {
        2 => narrow::<2>(integers),
        4 => narrow::<4>(integers),
        _ => narrow::<8>(integers),
    };
    Packed::new(&slots, integers.len() * ONE_MEMBER)
}
