//! The dense encoding: six bits a register, least significant first, so four to three bytes.
//!
//! ```text
//! byte 0     byte 1     byte 2
//! bbaaaaaa   ccccbbbb   ddddddcc
//! ```
//!
//! To count and merge, registers are spread to a byte each, with all the `a`s together, then the
//! `b`s, and so on. In that shape the compiler turns every loop here into vector instructions.

use super::{Invalid, REGISTERS, Sketch, Tally, sparse};
use crate::util::simd::vectorized;

const GROUPS: usize = REGISTERS / 4;
pub const LEN: usize = GROUPS * 3;
const RANK: u8 = 0x3f;

type Planes = [[u8; GROUPS]; 4];

/// Lifts a register to `rank`, and says whether it was lower.
#[inline]
pub fn raise(body: &mut [u8], index: usize, rank: u8) -> bool {
    let group = &mut body.as_chunks_mut().0[index / 4];
    let [x, y, z] = *group;
    let (word, shift) = (u32::from_le_bytes([x, y, z, 0]), index % 4 * 6);
    let old = (word >> shift) as u8 & RANK;
    if old < rank {
        let [x, y, z, _] = (word + (u32::from(rank - old) << shift)).to_le_bytes();
        *group = [x, y, z];
    }
    old < rank
}

/// The highest rank of each register over some sketches: the sketch of all their elements.
#[repr(C, align(64))]
pub struct Union {
    planes: Planes,
    has_dense_source: bool,
}

impl Default for Union {
    fn default() -> Self {
        Self {
            planes: [[0; GROUPS]; 4],
            has_dense_source: false,
        }
    }
}

impl Union {
    #[inline(always)]
    pub fn of(sketch: &Sketch<impl AsRef<[u8]>>) -> Result<Self, Invalid> {
        let mut union = Self::default();
        union.include(sketch)?;
        Ok(union)
    }

    pub fn include(&mut self, sketch: &Sketch<impl AsRef<[u8]>>) -> Result<(), Invalid> {
        if sketch.is_dense() {
            self.has_dense_source = true;
            include_packed(&mut self.planes, sketch.body());
            return Ok(());
        }
        let mut raise = |index: usize, rank: u8| {
            let register = &mut self.planes[index % 4][index / 4];
            *register = rank.max(*register);
        };
        sparse::visit(sketch.body(), |first, rank, len| {
            // Raising to zero does nothing, and costs less than a branch. Few runs of ranks are longer.
            raise(first, rank);
            if u32::from(rank) * u32::from(len.saturating_sub(1)) > 0 {
                (first + 1..first + usize::from(len)).for_each(|index| raise(index, rank));
            }
        })
    }

    pub fn count(&self) -> u64 {
        tally(&self.planes).estimate()
    }

    /// Every register, in order.
    pub fn ranks(&self) -> impl ExactSizeIterator<Item = u8> {
        (0..REGISTERS).map(|index| self.planes[index % 4][index / 4])
    }

    /// The registers that are not empty, in order, each with its index.
    pub(super) fn raised(&self) -> impl Iterator<Item = (usize, u8)> {
        /// The groups that are passed over at once.
        const STRIDE: usize = size_of::<u64>();
        let word = |plane: &[u8; GROUPS], at: usize| u64::from_le_bytes(plane.as_chunks().0[at]);
        (0..GROUPS / STRIDE).flat_map(move |at| {
            let mut groups = self
                .planes
                .iter()
                .fold(0, |any, plane| any | word(plane, at));
            let occupied = std::iter::from_fn(move || {
                let byte = (groups != 0).then(|| groups.trailing_zeros() as usize / 8)?;
                groups &= !(0xff << (8 * byte));
                Some(at * STRIDE + byte)
            });
            let registers = occupied.flat_map(|group| 4 * group..4 * group + 4);
            let ranks = registers.map(|index| (index, self.planes[index % 4][index / 4]));
            ranks.filter(|&(_, rank)| rank > 0)
        })
    }

    pub(super) fn has_dense_source(&self) -> bool {
        self.has_dense_source
    }

    pub(super) fn pack(&self, body: &mut [u8]) {
        pack(&self.planes, body);
    }
}

vectorized! {
    fn include_packed(planes: &mut Planes, body: &[u8]) {
        let [a, b, c, d] = planes;
        for (i, &[x, y, z]) in body[..LEN].as_chunks().0.iter().enumerate() {
            a[i] = a[i].max(x & RANK);
            b[i] = b[i].max((x >> 6 | y << 2) & RANK);
            c[i] = c[i].max((y >> 4 | z << 4) & RANK);
            d[i] = d[i].max(z >> 2);
        }
    }
}

vectorized! {
    fn pack(planes: &Planes, body: &mut [u8]) {
        let [a, b, c, d] = planes;
        for (i, group) in body[..LEN].as_chunks_mut().0.iter_mut().enumerate() {
            *group = [a[i] | b[i] << 6, b[i] >> 2 | c[i] << 4, c[i] >> 4 | d[i] << 2];
        }
    }
}

vectorized! {
    fn tally(planes: &Planes) -> Tally {
        let mut tally = Tally::default();
        for &rank in planes.as_flattened() {
            tally.add(rank, 1);
        }
        tally
    }
}
