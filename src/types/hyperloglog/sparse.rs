//! The sparse encoding: the registers in order, as runs of equal ones.
//!
//! ```text
//! 00llllll            1 to 64 empty registers
//! 01llllll llllllll   1 to 16,384 empty registers
//! 1rrrrrll            1 to 4 registers of one rank, from 1 to 32
//! ```
//!
//! The same registers have many spellings. An edit splits the run it lands in and joins equal
//! neighbours nearby, which gives the spelling that Redis gives, byte for byte.

use std::hint::select_unpredictable;

use arrayvec::ArrayVec;

use super::{Draft, HEADER, Invalid, REGISTERS};
use crate::util::simd::vectorized;

const MAX_RANK: u8 = 32;
const MAX_RANKS_LEN: u16 = 4;
const MAX_ZEROS_LEN: u16 = 64;
/// How many pairs of runs are tried for joining, starting with the run before an edit.
const JOIN_ATTEMPTS: usize = 5;

/// A run's offset in the sketch, and its first register.
type Place = (usize, usize);

/// The run before an edit, the three that it may leave, and those that joining may reach.
type Window = ArrayVec<Run, { 4 + JOIN_ATTEMPTS }>;

pub const START: Place = (HEADER, 0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Run {
    Zeros(u16),
    LongZeros(u16),
    Ranks { rank: u8, len: u16 },
}

impl Run {
    fn new(rank: u8, len: u16) -> Self {
        match (rank, len) {
            (0, ..=MAX_ZEROS_LEN) => Self::Zeros(len),
            (0, _) => Self::LongZeros(len),
            _ => Self::Ranks { rank, len },
        }
    }

    pub fn rank(self) -> u8 {
        if let Self::Ranks { rank, .. } = self {
            rank
        } else {
            0
        }
    }

    pub fn registers(self) -> u16 {
        let (Self::Zeros(len) | Self::LongZeros(len) | Self::Ranks { len, .. }) = self;
        len
    }

    fn size(self) -> usize {
        1 + usize::from(matches!(self, Self::LongZeros(_)))
    }

    #[inline]
    fn read(bytes: &[u8]) -> Option<Self> {
        Some(match *bytes {
            [byte @ 0x80..=0xff, ..] => Self::Ranks {
                rank: (byte >> 2 & 0x1f) + 1,
                len: u16::from(byte & 3) + 1,
            },
            [byte @ ..0x40, ..] => Self::Zeros(u16::from(byte) + 1),
            [high, low, ..] => Self::LongZeros(u16::from_be_bytes([high & 0x3f, low]) + 1),
            _ => return None,
        })
    }

    fn write(self, bytes: &mut [u8]) {
        match self {
            Self::Zeros(len) => bytes[0] = (len - 1) as u8,
            Self::LongZeros(len) => bytes[..2].copy_from_slice(&(0x4000 | (len - 1)).to_be_bytes()),
            Self::Ranks { rank, len } => bytes[0] = 0x80 | (rank - 1) << 2 | (len - 1) as u8,
        }
    }
}

pub fn runs(mut body: &[u8]) -> impl Iterator<Item = Run> {
    std::iter::from_fn(move || Run::read(body).inspect(|run| body = &body[run.size()..]))
}

/// Passes each run's first register, rank and length, and checks that they cover the registers
/// exactly. The kinds of run come in no order, so nothing here branches on them.
#[inline]
pub fn visit(body: &[u8], mut each: impl FnMut(usize, u8, u16)) -> Result<(), Invalid> {
    let (mut first, mut is_second) = (0, false);
    for &byte in body {
        let (is_ranks, is_long) = ((byte >= 0x80) & !is_second, looks_long(byte) & !is_second);
        let rank = select_unpredictable(is_ranks, (byte >> 2 & 0x1f) + 1, 0);
        let mask = select_unpredictable(is_second, 0xff, select_unpredictable(is_ranks, 3, 0x3f));
        let number = u16::from(byte & mask);
        // The two bytes of a long run count as a run each.
        let len = select_unpredictable(is_long, number << 8, number + 1);
        if first + usize::from(len) > REGISTERS || first == REGISTERS {
            return Err(Invalid::Corrupt);
        }
        each(first, rank, len);
        (first, is_second) = (first + usize::from(len), is_long);
    }
    let exact = first == REGISTERS && !is_second;
    exact.then_some(()).ok_or(Invalid::Corrupt)
}

/// Lifts a register to `rank`, and says whether it was lower; `None` if the sketch must turn dense.
///
/// The search starts at `place`, which is the first run or one before the register's. It is left as
/// such a place for any later register.
pub fn raise(
    sketch: &mut Draft,
    place: &mut Place,
    index: usize,
    rank: u8,
    max_len: usize,
) -> Result<Option<bool>, Invalid> {
    if rank > MAX_RANK {
        return Ok(None);
    }
    let bytes = sketch.as_ref();
    let (mut offset, mut first) = *place;
    // An edit may join the register to the run before its own, so `place` stays two behind.
    let (mut previous, mut previous_place) = (None, *place);
    let mut runs = runs(&bytes[offset..]);
    let target = loop {
        let run = runs.next().ok_or(Invalid::Corrupt)?;
        if index < first + usize::from(run.registers()) {
            break run;
        }
        *place = std::mem::replace(&mut previous_place, (offset, first));
        first += usize::from(run.registers());
        (offset, previous) = (offset + run.size(), Some(run));
    };
    if target.rank() >= rank {
        return Ok(Some(false));
    }

    let before = (index - first) as u16;
    let after = target.registers() - before - 1;
    let pieces = [(target.rank(), before), (rank, 1), (target.rank(), after)];
    let pieces = pieces.into_iter().filter(|&(_, len)| len > 0);
    let mut window: Window = previous.into_iter().collect();
    let start = offset - size(&window);
    window.extend(pieces.map(|(rank, len)| Run::new(rank, len)));
    let growth = (start + size(&window)).saturating_sub(offset + target.size());
    if growth > 0 && bytes.len() + growth > max_len {
        return Ok(None);
    }

    let mut end = offset + target.size();
    window.extend(runs.take(JOIN_ATTEMPTS).inspect(|run| end += run.size()));
    join_neighbours(&mut window);
    replace(sketch, start..end, &window);
    Ok(Some(true))
}

fn size(runs: &[Run]) -> usize {
    runs.iter().map(|run| run.size()).sum()
}

fn join_neighbours(window: &mut Window) {
    let mut at = 0;
    for _ in 0..JOIN_ATTEMPTS {
        let Some(&[left, right]) = window.get(at..at + 2) else {
            return;
        };
        let len = left.registers() + right.registers();
        if left.rank() > 0 && left.rank() == right.rank() && len <= MAX_RANKS_LEN {
            window[at] = Run::new(left.rank(), len);
            window.remove(at + 1);
        } else {
            at += 1;
        }
    }
}

fn replace(sketch: &mut Draft, old: std::ops::Range<usize>, runs: &[Run]) {
    let (old_len, new_end) = (sketch.as_ref().len(), old.start + size(runs));
    if new_end != old.end {
        let new_len = old_len + new_end - old.end;
        sketch.resize_to(new_len.max(old_len));
        sketch.as_mut().copy_within(old.end..old_len, new_end);
        sketch.resize_to(new_len);
    }
    let mut bytes = &mut sketch.as_mut()[old.start..];
    for run in runs {
        run.write(bytes);
        bytes = &mut bytes[run.size()..];
    }
}

/// Where to start looking for register `index`.
#[inline]
pub fn place_for(sketch: &[u8], index: usize) -> Place {
    /// Fewer bytes than this are quicker to walk.
    const SHORT: usize = 48;
    match sketch.len() {
        ..SHORT => START,
        _ => skip_towards(sketch, index),
    }
}

vectorized! {
    /// Finds a run shortly before the one that holds register `index`, or else the first run.
    ///
    /// This search is most of `PFADD`'s work, so it sums whole blocks of bytes at once.
    pub(super) fn skip_towards(sketch: &[u8], index: usize) -> Place {
        if looks_long(sketch[HEADER - 1]) {
            return START;
        }
        let place = skip_blocks::<128>(sketch, index, START);
        let (mut offset, mut first) = skip_blocks::<16>(sketch, index, place);
        // A block may end inside a run, and the caller wants the whole of the one before.
        let goal = HEADER.max(offset - 3);
        while offset > goal || is_second(sketch[offset - 2], sketch[offset - 1]) {
            offset -= 1;
            let (ones, pages) = share(sketch[offset - 2], sketch[offset - 1], sketch[offset]);
            first -= usize::from(ones) + (usize::from(pages) << 8);
        }
        (offset, first)
    }
}

#[inline(always)]
fn skip_blocks<const N: usize>(sketch: &[u8], index: usize, place: Place) -> Place {
    let (mut offset, mut first) = place;
    while let Some(bytes) = sketch.get(offset - 2..offset + N) {
        let (mut low, mut high, mut ambiguous) = (0, 0, false);
        for i in 0..N {
            let (ones, pages) = share(bytes[i], bytes[i + 1], bytes[i + 2]);
            (low, high) = (low + ones, high + u16::from(pages));
            // Two long runs in a row can defeat `is_second`, but no server writes that.
            ambiguous |= looks_long(bytes[i]) & looks_long(bytes[i + 1]) & looks_long(bytes[i + 2]);
        }
        let end = first + usize::from(low) + (usize::from(high) << 8);
        if end > index || ambiguous {
            break;
        }
        (offset, first) = (offset + N, end);
    }
    (offset, first)
}

/// How many registers `byte` adds to its run, as ones and as multiples of 256.
#[inline(always)]
fn share(two_before: u8, one_before: u8, byte: u8) -> (u16, u8) {
    let second = is_second(two_before, one_before);
    let long = looks_long(byte) & !second;
    let mask = if second {
        0xff
    } else if byte >= 0x80 {
        3
    } else {
        0x3f
    };
    let ones = if long { 0 } else { u16::from(byte & mask) + 1 };
    (ones, if long { byte & 0x3f } else { 0 })
}

/// Whether the byte after these two is the second of a long run, which may look like anything.
#[inline(always)]
fn is_second(two_before: u8, one_before: u8) -> bool {
    looks_long(one_before) & !looks_long(two_before)
}

#[inline(always)]
fn looks_long(byte: u8) -> bool {
    byte >> 6 == 1
}
