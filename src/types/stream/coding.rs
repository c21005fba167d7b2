//! How a node spells numbers, names and values, and what each would take in one of Redis's listpacks.
//!
//! ```text
//! varint  [1, low 7 bits]...[0, high 7 bits]
//! name    [length] [bytes]
//! value   [length, 0] [bytes]  or  [integer, 1]
//! ```

use crate::util::number::parse_i64;

pub const MAX_VARINT: usize = 10;

/// A field's value. One that is the text of an integer may be kept as that integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Bytes(&'a [u8]),
    Int(i64),
}

impl<'a> From<&'a [u8]> for Value<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

impl<'a> Value<'a> {
    /// The length of its text, or for an integer the most that that could be.
    #[inline]
    pub(super) fn len_bound(self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Int(_) => "-9223372036854775808".len(),
        }
    }

    /// The value as it was given. An integer is written out in `buffer`.
    #[inline]
    pub fn bytes<'b>(self, buffer: &'b mut itoa::Buffer) -> &'b [u8]
    where
        'a: 'b,
    {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Int(int) => buffer.format(int).as_bytes(),
        }
    }
}

/// Returns the name's size in a listpack.
#[inline]
pub fn put_name(bytes: &mut Vec<u8>, name: &[u8]) -> usize {
    put_varint(bytes, name.len() as u64);
    bytes.extend_from_slice(name);
    parse_i64(name).map_or_else(|| listpack_text(name.len()), listpack_int)
}

#[inline]
pub fn take_name<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = take_varint(bytes);
    take(bytes, len as usize)
}

/// Returns the value's size in a listpack.
#[inline]
pub fn put_value(bytes: &mut Vec<u8>, value: Value) -> usize {
    let (int, text_size) = match value {
        Value::Bytes(text) => (parse_i64(text), listpack_text(text.len())),
        Value::Int(int) => (Some(int), 0),
    };
    let zigzag = int.map(|int| (int << 1 ^ int >> 63) as u64);
    match zigzag.and_then(|zigzag| zigzag.checked_mul(2)) {
        Some(shifted) => put_varint(bytes, shifted | 1),
        None => {
            let mut digits = itoa::Buffer::new();
            let text = value.bytes(&mut digits);
            put_varint(bytes, (text.len() as u64) << 1);
            bytes.extend_from_slice(text);
        }
    }
    int.map_or(text_size, listpack_int)
}

#[inline]
pub fn take_value<'a>(bytes: &mut &'a [u8]) -> Value<'a> {
    let head = take_varint(bytes);
    let number = head >> 1;
    if head & 1 == 0 {
        Value::Bytes(take(bytes, number as usize))
    } else {
        Value::Int((number >> 1) as i64 ^ -((number & 1) as i64))
    }
}

#[inline]
pub fn take<'a>(bytes: &mut &'a [u8], len: usize) -> &'a [u8] {
    let (taken, rest) = bytes.split_at(len);
    *bytes = rest;
    taken
}

#[inline]
pub fn varint_width(number: u64) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

#[inline]
pub fn put_varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// Writes a varint that takes up all of `room`.
#[inline]
pub fn fill_varint(room: &mut [u8], mut number: u64) {
    for byte in room.iter_mut() {
        *byte = number as u8 | 0x80;
        number >>= 7;
    }
    room[room.len() - 1] &= 0x7f;
}

/// Returns the number and its width.
#[inline]
pub fn read_varint<'a>(bytes: impl Iterator<Item = &'a u8>) -> (u64, usize) {
    let (mut number, mut width) = (0, 0);
    for byte in bytes {
        number |= u64::from(byte & 0x7f) << (7 * width);
        width += 1;
        if *byte < 0x80 {
            break;
        }
    }
    (number, width)
}

#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> u64 {
    let (number, width) = match **bytes {
        [only @ ..0x80, ..] => (only.into(), 1),
        [low, high @ ..0x80, ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, 2),
        _ => read_varint(bytes.iter()),
    };
    take(bytes, width);
    number
}

#[inline]
pub fn listpack_int(int: i64) -> usize {
    match int {
        0..0x80 => 2,
        -0x1000..0x1000 => 3,
        -0x8000..0x8000 => 4,
        -0x80_0000..0x80_0000 => 5,
        -0x8000_0000..0x8000_0000 => 6,
        _ => 10,
    }
}

#[inline]
fn listpack_text(len: usize) -> usize {
    let head = match len {
        0..64 => 1,
        64..4096 => 2,
        _ => 5,
    };
    head + len + varint_width((head + len) as u64)
}
