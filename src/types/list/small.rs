//! A small list: one run of elements in one block, behind a gap.
//!
//! ```text
//! [ gap ][link][element][element][element]
//! ```
//!
//! Without the gap, each push or pop at the front would move the whole list. It is mostly the slack
//! that the block's size class has anyway. The block's count holds both the gap's size and the
//! number of elements, since a packed list has at most 64 KiB.
//!
//! Beyond both ends lies a mark of zero, so the outermost links are the marks that the run needs.

use std::ops::Range;

use super::End;
use super::element::{self, Run};
use crate::types::Packed;

const COUNT_BITS: u32 = 16;

/// Moving fewer bytes than this costs too little to spend memory on avoiding it.
const CHEAP_TO_MOVE: usize = 1024;

pub fn pack(run: Run) -> Packed {
    let mut packed = Packed::default();
    append(&mut packed, run);
    packed
}

#[inline]
pub fn run(packed: &Packed) -> Run<'_> {
    let (gap, count) = shape(packed);
    match packed[gap..] {
        [first, ref bytes @ ..] => Run {
            bytes,
            count,
            first,
            last: bytes.last().map_or(0, |&last| last),
        },
        [] => Run::default(),
    }
}

#[inline]
pub fn push(packed: &mut Packed, end: End, element: &[u8]) {
    let ((mut gap, count), size) = (shape(packed), element::size(element));
    let (used, mark) = (packed.len() - gap, element::mark(element));
    match end {
        _ if used == 0 => {
            packed.open(0, 1 + size);
            packed[0] = mark;
            element::write(element, 0, &mut packed[1..]);
        }
        End::Front => {
            if gap < size {
                let wider = Packed::capacity_for(used + size + spare(used)) - used;
                packed.open(0, wider - gap);
                gap = wider;
            }
            let next = packed[gap];
            gap -= size;
            packed[gap] = mark;
            element::write(element, next, &mut packed[gap + 1..]);
        }
        End::Back => {
            if gap > spare(used) && packed.len() + size > Packed::capacity_for(packed.len()) {
                packed.splice(0..std::mem::take(&mut gap), &[]);
            }
            packed[gap + used - 1] ^= mark;
            element::encode(element, 0, |parts| packed.append(parts));
        }
    }
    set_shape(packed, gap, count + 1);
}

pub fn append(packed: &mut Packed, run: Run) {
    let Some((_, bytes)) = run.bytes.split_last() else {
        return;
    };
    let ((gap, count), end) = (shape(packed), packed.len());
    let link = [packed.last().map_or(0, |&last| last) ^ run.first];
    packed.splice(end.saturating_sub(1)..end, &[&link, bytes, &[run.last]]);
    set_shape(packed, gap, count + run.count);
}

/// Removes the elements at `indexes`.
#[inline]
pub fn remove(packed: &mut Packed, indexes: Range<usize>) {
    if indexes.is_empty() {
        return;
    }
    let ((mut gap, count), (span, previous, next)) = (shape(packed), locate(packed, &indexes));
    if indexes.start == 0 {
        gap += span.len();
        packed[gap] = next;
    } else {
        packed[span.start - 1] = previous ^ next;
        packed.splice(span, &[]);
    }
    if gap > (packed.len() - gap) / 2 {
        packed.splice(0..std::mem::take(&mut gap), &[]);
    }
    set_shape(packed, gap, count - indexes.len());
}

/// Puts `element` in place of the elements at `indexes`, in a list that is not empty.
pub fn replace(packed: &mut Packed, indexes: Range<usize>, element: &[u8]) {
    let ((gap, count), (span, previous, next)) = (shape(packed), locate(packed, &indexes));
    packed[span.start - 1] = previous ^ element::mark(element);
    element::encode(element, next, |parts| packed.splice(span, parts));
    set_shape(packed, gap, count + 1 - indexes.len());
}

/// Where the elements at `indexes` are in the block, and the marks before and after them.
#[inline(always)]
fn locate(packed: &Packed, indexes: &Range<usize>) -> (Range<usize>, u8, u8) {
    let [before, within, after] = run(packed).around(indexes.clone());
    let end = packed.len() - after.bytes.len();
    let previous = if before.count > 0 { before.last } else { 0 };
    let next = if after.count > 0 { after.first } else { 0 };
    (end - within.bytes.len()..end, previous, next)
}

/// The least gap worth moving `used` bytes for.
#[inline]
fn spare(used: usize) -> usize {
    if used < CHEAP_TO_MOVE { 0 } else { used / 16 }
}

/// The size of the gap, and the number of elements.
#[inline]
fn shape(packed: &Packed) -> (usize, usize) {
    (
        packed.count() >> COUNT_BITS,
        packed.count() % (1 << COUNT_BITS),
    )
}

#[inline]
fn set_shape(packed: &mut Packed, gap: usize, count: usize) {
    packed.set_count(gap << COUNT_BITS | count);
}
