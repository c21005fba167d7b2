//! Reads the format's lengths, numbers and strings.
//!
//! ```text
//! length  [00 6 bits]  [01 14 bits]  [0x80][32 bits]  [0x81][64 bits]        all big-endian
//! string  [length][bytes]  [0xc0 to 0xc2][8, 16 or 32-bit integer]  [0xc3][length][length][LZF]
//! ```

use std::ops::Deref;

use super::code::prefix;
use super::error::ensure;
use super::{Cause, Result, lzf};
use crate::types::set::Member;
use crate::util::time::Millis;

/// No request can bring more than this, so no value has room for it.
pub const MAX_STRING_LEN: usize = u32::MAX as usize - 1024;

/// How a string is stored.
enum Stored {
    Plain(usize),
    Integer(i64),
    Compressed { stored_len: usize, len: usize },
}

/// Bytes in order, whether or not they have all arrived.
pub trait Source: Sized {
    fn take(&mut self, len: usize) -> Result<&[u8]>;

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("as many as asked for"))
    }

    #[inline]
    fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    /// A signed little-endian integer of `width` bytes, from 1 to 8.
    #[inline]
    fn integer(&mut self, width: usize) -> Result<i64> {
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(self.take(width)?);
        Ok(i64::from_le_bytes(bytes) >> (64 - 8 * width))
    }

    #[inline]
    fn time(&mut self) -> Result<Millis> {
        self.integer(size_of::<Millis>())
    }

    #[inline]
    fn length(&mut self) -> Result<u64> {
        let first = self.byte()?;
        finish_length(self, first)
    }

    #[inline(always)]
    fn skip_string(&mut self) -> Result<()> {
        match string_head(self)? {
            Stored::Integer(_) => Ok(()),
            Stored::Plain(stored_len) | Stored::Compressed { stored_len, .. } => {
                self.take(stored_len).map(drop)
            }
        }
    }
}

#[inline]
fn finish_length(source: &mut impl Source, first: u8) -> Result<u64> {
    match first {
        ..prefix::BITS_14 => Ok(first.into()),
        prefix::BITS_14..prefix::BITS_32 => {
            Ok(u16::from_be_bytes([first - prefix::BITS_14, source.byte()?]).into())
        }
        prefix::BITS_32 => Ok(u32::from_be_bytes(source.array()?).into()),
        prefix::BITS_64 => Ok(u64::from_be_bytes(source.array()?)),
        _ => Err(Cause::Damaged("a length has an unknown encoding")),
    }
}

#[inline(always)]
fn string_head(source: &mut impl Source) -> Result<Stored> {
    let checked = |len: u64| {
        ensure(
            len <= MAX_STRING_LEN as u64,
            "a string claims 4 GiB or more",
        )
        .map(|()| len as usize)
    };
    Ok(match source.byte()? {
        short @ ..prefix::BITS_14 => Stored::Plain(short.into()),
        prefix::INT_8 => Stored::Integer(source.integer(1)?),
        prefix::INT_16 => Stored::Integer(source.integer(2)?),
        prefix::INT_32 => Stored::Integer(source.integer(4)?),
        prefix::LZF => Stored::Compressed {
            stored_len: checked(source.length()?)?,
            len: checked(source.length()?)?,
        },
        first => Stored::Plain(checked(finish_length(source, first)?)?),
    })
}

/// Bytes that are all here: those not yet read.
pub struct Input<'a>(pub &'a [u8]);

impl Source for Input<'_> {
    #[inline]
    fn take(&mut self, len: usize) -> Result<&[u8]> {
        self.bytes(len)
    }
}

impl<'a> Input<'a> {
    #[inline]
    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        match self.0.split_off(..len) {
            Some(bytes) => Ok(bytes),
            None => Err(Cause::Truncated),
        }
    }

    /// Reads a count, and then that many of something.
    #[inline]
    pub fn list<T>(&mut self, read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.length()?;
        self.several(count, read)
    }

    #[inline]
    pub fn several<T>(
        &mut self,
        count: u64,
        mut read: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        // Until they have been read, the count is only a claim.
        let mut items = Vec::with_capacity(count.min(512) as usize);
        for _ in 0..count {
            items.push(read(self)?);
        }
        Ok(items)
    }

    /// The next string, if it is of the commonest kind: plain, and with its length in one byte.
    #[inline(always)]
    pub fn short_string(&mut self) -> Option<&'a [u8]> {
        let [len @ ..prefix::BITS_14, rest @ ..] = self.0 else {
            return None;
        };
        let text;
        (text, self.0) = rest.split_at_checked(usize::from(*len))?;
        Some(text)
    }

    #[inline]
    pub fn string(&mut self) -> Result<Text<'a>> {
        Ok(match string_head(self)? {
            Stored::Plain(len) => Text::Borrowed(self.bytes(len)?),
            Stored::Integer(integer) => Text::Digits(integer.into()),
            Stored::Compressed { stored_len, len } => {
                Text::Inflated(lzf::decompress(self.bytes(stored_len)?, len)?)
            }
        })
    }
}

/// A string as a client would see it. Only one that was compressed takes an allocation.
pub enum Text<'a> {
    Borrowed(&'a [u8]),
    Digits(Member<'static>),
    Inflated(Vec<u8>),
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(text) => text,
            Self::Digits(text) => text,
            Self::Inflated(text) => text,
        }
    }
}
