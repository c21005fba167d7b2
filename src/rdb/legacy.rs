//! The packed forms that are only ever read: the ziplist and zipmap of old releases, and the intset.
//!
//! ```text
//! ziplist  [size: 4][last element's offset: 4][count: 2]([previous size][element])...[0xff]
//! zipmap   [count: 1]([length][name][length][padding: 1][value][padding])...[0xff]
//! intset   [width: 4][count: 4][integer]...                                  in ascending order
//! ```

use super::error::ensure;
use super::input::{Input, Source};
use super::listpack::{END, counted, unpack};
use super::{Cause, Result};
use crate::types::stream::Value;

/// As a size or a length, says that four bytes follow. As a zipmap's count, that it is unknown.
const LONG: u8 = 0xfe;

pub fn ziplist(bytes: &[u8]) -> Result<Vec<Value<'_>>> {
    unpack(bytes, "a ziplist is damaged", |input| {
        let size = u32::from_le_bytes(input.array()?) as usize;
        let last = u32::from_le_bytes(input.array()?) as usize;
        let (count, mut elements) = counted(input)?;
        let mut previous_size = 0;
        while !input.0.starts_with(&[END]) {
            let before = input.0.len();
            if length(input)? != previous_size {
                return Ok(None);
            }
            elements.push(ziplist_element(input)?);
            previous_size = before - input.0.len();
        }
        let is_framed = size == bytes.len() && last + previous_size + 1 == size;
        Ok((is_framed && count.admits(&elements)).then_some(elements))
    })
}

fn ziplist_element<'a>(input: &mut Input<'a>) -> Result<Value<'a>> {
    let width = match input.0.first() {
        // The lengths of strings are spelled as in the file itself.
        Some(..=0x80) => {
            let len = input.length()?;
            return input.bytes(len as usize).map(Value::Bytes);
        }
        Some(0xf1..=0xfd) => return Ok(Value::Int((input.byte()? - 0xf1).into())),
        Some(0xfe) => 1,
        Some(0xc0) => 2,
        Some(0xf0) => 3,
        Some(0xd0) => 4,
        Some(0xe0) => 8,
        _ => return Err(Cause::Damaged("an unknown encoding")),
    };
    input.byte()?;
    input.integer(width).map(Value::Int)
}

/// Names and values by turns.
pub fn zipmap(bytes: &[u8]) -> Result<Vec<Value<'_>>> {
    unpack(bytes, "a zipmap is damaged", |input| {
        let (count, mut elements) = (input.byte()?, Vec::new());
        while !input.0.starts_with(&[END]) {
            let name_len = length(input)?;
            elements.push(Value::Bytes(input.bytes(name_len)?));
            let (value_len, padding) = (length(input)?, input.byte()?);
            elements.push(Value::Bytes(input.bytes(value_len)?));
            input.bytes(padding.into())?;
        }
        Ok((count >= LONG || usize::from(count) * 2 == elements.len()).then_some(elements))
    })
}

fn length(input: &mut Input) -> Result<usize> {
    Ok(match input.byte()? {
        LONG => u32::from_le_bytes(input.array()?) as usize,
        short => short.into(),
    })
}

/// The integers, in ascending order.
pub fn intset(bytes: &[u8]) -> Result<Vec<i64>> {
    const DAMAGE: &str = "an intset is damaged";
    let mut input = Input(bytes);
    ensure(bytes.len() >= 8, DAMAGE)?;
    let width = u32::from_le_bytes(input.array()?) as usize;
    let count = u32::from_le_bytes(input.array()?) as usize;
    ensure(
        matches!(width, 2 | 4 | 8) && width * count == input.0.len(),
        DAMAGE,
    )?;
    let integers = input.several(count as u64, |input| match width {
        2 => input.integer(2),
        4 => input.integer(4),
        _ => input.integer(8),
    })?;
    let is_ordered = integers.is_sorted_by(|one, next| one < next);
    ensure(is_ordered, "an intset is out of order")?;
    Ok(integers)
}
