//! A member on its way out of a set.

use std::hash::{Hash, Hasher};
use std::ops::Deref;

use crate::util::bytes::same;

/// The length of `i64::MIN` in decimal.
const MAX_DIGITS: usize = 20;

/// A member's bytes: borrowed from the set, or spelled out from an integer.
#[derive(Clone, Copy, Debug)]
pub enum Member<'a> {
    Text(&'a [u8]),
    Digits([u8; MAX_DIGITS], u8),
}

impl From<i64> for Member<'_> {
    #[inline]
    fn from(integer: i64) -> Self {
        let (mut buffer, mut digits) = (itoa::Buffer::new(), [0; MAX_DIGITS]);
        let text = buffer.format(integer).as_bytes();
        digits[..text.len()].copy_from_slice(text);
        Self::Digits(digits, text.len() as u8)
    }
}

impl Deref for Member<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Text(text) => text,
            Self::Digits(digits, len) => &digits[..usize::from(*len)],
        }
    }
}

impl AsRef<[u8]> for Member<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Member<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        same(self, other)
    }
}

impl Eq for Member<'_> {}

impl Hash for Member<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self);
    }
}
