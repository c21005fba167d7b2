//! Estimates how many distinct elements were seen, in at most 12 KB and to within about 0.81%.
//!
//! An element's hash picks one of 16,384 registers, which keeps the highest *rank* it has met:
//! one more than the number of trailing zeros in the rest of the hash. A sketch is an ordinary
//! string in Redis's format, so it can move between servers with `GET` and `SET`:
//!
//! ```text
//! "HYLL" | encoding | 3 unused | cached count, top bit set when stale | registers
//!    4        1          3                       8                     sparse or dense
//! ```
//!
//! A sketch starts [`sparse`] and turns [`dense`] for good once that is too long. Clients can
//! write any bytes to a string, so nothing here trusts them.

mod dense;
mod draft;
mod estimate;
mod sparse;
#[cfg(test)]
mod tests;

pub use self::dense::Union;
pub use self::draft::Draft;
use self::estimate::Tally;
pub use self::sparse::Run;
use crate::util::hash::murmur_64a;

/// The format fixes it.
const SEED: u64 = 0xadc8_3b19;
pub const REGISTERS: usize = 1 << INDEX_BITS;
/// A sketch that has seen nothing.
pub const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\0\x7f\xff";

const INDEX_BITS: u32 = 14;
const RANK_BITS: u32 = u64::BITS - INDEX_BITS;
const ENCODING: usize = 4;
const CACHE: usize = 8;
const HEADER: usize = 16;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const STALE: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Invalid {
    /// The header or the length is not a sketch's.
    NotASketch,
    /// The sparse runs do not cover the registers exactly.
    Corrupt,
}

/// A string whose header has been checked.
pub struct Sketch<B>(B);

impl<B: AsRef<[u8]>> Sketch<B> {
    #[inline]
    pub fn new(string: B) -> Result<Self, Invalid> {
        match string.as_ref().split_at_checked(HEADER) {
            Some(([b'H', b'Y', b'L', b'L', encoding, ..], body))
                if *encoding == SPARSE || (*encoding == DENSE && body.len() == dense::LEN) =>
            {
                Ok(Self(string))
            }
            _ => Err(Invalid::NotASketch),
        }
    }

    pub fn is_dense(&self) -> bool {
        self.0.as_ref()[ENCODING] == DENSE
    }

    /// The runs of a sparse sketch, unchecked.
    pub fn runs(&self) -> Option<impl Iterator<Item = Run>> {
        (!self.is_dense()).then(|| sparse::runs(self.body()))
    }

    /// The last count, if no register has changed since.
    pub fn cached_count(&self) -> Option<u64> {
        let cache = *self.0.as_ref()[CACHE..].first_chunk::<8>()?;
        (cache[7] & STALE == 0).then_some(u64::from_le_bytes(cache))
    }

    pub fn count(&self) -> Result<u64, Invalid> {
        if self.is_dense() {
            return Ok(Union::of(self)?.count());
        }
        let mut tally = Tally::default();
        sparse::visit(self.body(), |_, rank, len| tally.add(rank, len))?;
        Ok(tally.estimate())
    }

    pub fn into_inner(self) -> B {
        self.0
    }

    fn body(&self) -> &[u8] {
        &self.0.as_ref()[HEADER..]
    }
}

impl Sketch<Draft<'_>> {
    /// Says whether the sketch changed. A sparse one turns dense rather than outgrow `sparse_max`.
    #[inline]
    pub fn add(&mut self, element: &[u8], sparse_max: usize) -> Result<bool, Invalid> {
        let hash = murmur_64a(element, SEED);
        let rank = (hash >> INDEX_BITS).trailing_zeros().min(RANK_BITS) + 1;
        let raised = self.raise(hash as usize % REGISTERS, rank as u8, sparse_max)?;
        if raised {
            self.forget_count();
        }
        Ok(raised)
    }

    /// Takes the registers of a union that includes this sketch.
    pub fn store(&mut self, union: &Union, sparse_max: usize) -> Result<(), Invalid> {
        self.forget_count();
        if self.is_dense() || union.has_dense_source() || !self.store_sparse(union, sparse_max)? {
            self.store_dense(union);
        }
        Ok(())
    }

    pub fn make_dense(&mut self) -> Result<(), Invalid> {
        let union = Union::of(self)?;
        self.store_dense(&union);
        Ok(())
    }

    pub fn cache_count(&mut self, count: u64) {
        self.0.as_mut()[CACHE..HEADER].copy_from_slice(&count.to_le_bytes());
    }

    pub fn forget_count(&mut self) {
        self.0.as_mut()[HEADER - 1] |= STALE;
    }

    #[inline]
    fn raise(&mut self, index: usize, rank: u8, sparse_max: usize) -> Result<bool, Invalid> {
        if !self.is_dense() {
            let mut place = sparse::place_for(self.0.as_ref(), index);
            match sparse::raise(&mut self.0, &mut place, index, rank, sparse_max)? {
                Some(raised) => return Ok(raised),
                None => self.make_dense()?,
            }
        }
        Ok(dense::raise(&mut self.0.as_mut()[HEADER..], index, rank))
    }

    /// Returns false if the registers do not fit.
    fn store_sparse(&mut self, union: &Union, sparse_max: usize) -> Result<bool, Invalid> {
        let mut place = sparse::START;
        for (index, rank) in union.raised() {
            if sparse::raise(&mut self.0, &mut place, index, rank, sparse_max)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn store_dense(&mut self, union: &Union) {
        self.0.resize_to(HEADER + dense::LEN);
        let bytes = self.0.as_mut();
        bytes[ENCODING] = DENSE;
        union.pack(&mut bytes[HEADER..]);
    }
}
