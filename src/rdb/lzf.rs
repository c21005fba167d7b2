//! LZF, the compression of long strings.
//!
//! ```text
//! literal  [000 length-1] [1 to 32 bytes]
//! copy     [length-2: 3 bits, distance-1: high 5] [length-9, if those bits are 7] [low 8]
//! ```
//!
//! There is no frame, so pieces that were compressed apart can simply be joined.
//!
//! Most strings are short, and then a compressor's time goes into setting up its table. Here the
//! table is on the stack and sized to the input.

use super::{Cause, Result};

const MAX_LITERAL: usize = 32;
const MAX_DISTANCE: usize = 1 << 13;
const MAX_COPY: usize = 264;
/// The format allows 3, but a word is quicker to hash and to compare.
const MIN_COPY: usize = 4;
/// The length's three bits when a byte of it follows.
const LONG_COPY: usize = 7;
const BLOCK: usize = MAX_LITERAL;
/// A text that claims to be more times as long as its compressed form has to prove it first.
const TRUSTED_GROWTH: usize = 8;

/// Appends `text`, compressed. That may be longer than it was.
pub fn compress(text: &[u8], out: &mut Vec<u8>) {
    match text.len() {
        ..=128 => compress_with::<128>(text, out),
        129..=2048 => compress_with::<1024>(text, out),
        _ => compress_with::<8192>(text, out),
    }
}

fn compress_with<const SLOTS: usize>(text: &[u8], out: &mut Vec<u8>) {
    // The low bits of where a word with each hash was last seen.
    let mut seen = [0u16; SLOTS];
    let (mut written, mut at, mut misses) = (0, 0, 0_usize);
    while let Some(word) = text.get(at..).and_then(<[u8]>::first_chunk::<MIN_COPY>) {
        let hash = u32::from_le_bytes(*word).wrapping_mul(0x9e37_79b1) >> (32 - SLOTS.ilog2());
        let last = std::mem::replace(&mut seen[hash as usize], at as u16);
        let distance = usize::from((at as u16).wrapping_sub(last));
        if !text[at - distance..].starts_with(word) || !(1..=MAX_DISTANCE).contains(&distance) {
            // The longer nothing repeats, the less closely it is worth looking.
            misses += 1;
            at += 1 + misses.min(63).pow(2) / 128;
            continue;
        }
        let ahead = &text[at..text.len().min(at + MAX_COPY)];
        let len = common_len(ahead, &text[at - distance..]);
        put_literals(&text[written..at], out);
        put_copy(distance, len, out);
        at += len;
        (written, misses) = (at, 0);
    }
    put_literals(&text[written..], out);
}

#[inline]
fn common_len(one: &[u8], other: &[u8]) -> usize {
    let words = one.as_chunks::<8>().0.iter().zip(other.as_chunks::<8>().0);
    let len = 8 * words.take_while(|(a, b)| a == b).count();
    let bytes = one[len..].iter().zip(&other[len..]);
    len + bytes.take_while(|(a, b)| a == b).count()
}

#[inline]
fn put_literals(bytes: &[u8], out: &mut Vec<u8>) {
    for literal in bytes.chunks(MAX_LITERAL) {
        out.push(literal.len() as u8 - 1);
        out.extend_from_slice(literal);
    }
}

#[inline]
fn put_copy(distance: usize, len: usize, out: &mut Vec<u8>) {
    let ([high, low], len) = ((distance as u16 - 1).to_be_bytes(), len - 2);
    let first = (len.min(LONG_COPY) as u8) << 5 | high;
    match len.checked_sub(LONG_COPY) {
        None => out.extend([first, low]),
        Some(more) => out.extend([first, more as u8, low]),
    }
}

/// Restores a text that is said to have `len` bytes.
pub fn decompress(compressed: &[u8], len: usize) -> Result<Vec<u8>> {
    inflate(compressed, len).ok_or(Cause::Damaged("a compressed string is damaged"))
}

fn inflate(mut rest: &[u8], len: usize) -> Option<Vec<u8>> {
    if len > rest.len() * TRUSTED_GROWTH && measure(rest)? != len {
        return None;
    }
    let (mut text, mut at) = (vec![0; len], 0);
    while !rest.is_empty() {
        // Where there is room, moving a whole block beats moving exactly as much as is needed.
        // The next step overwrites the excess.
        let room = len - at;
        at += match step(&mut rest).filter(|step| step.len <= room)? {
            Step { distance: 0, len } => {
                match rest.first_chunk::<BLOCK>() {
                    Some(block) if room >= BLOCK => text[at..at + BLOCK].copy_from_slice(block),
                    _ => text[at..at + len].copy_from_slice(rest.get(..len)?),
                }
                rest = &rest[len..];
                len
            }
            Step { distance, len } => {
                let from = at.checked_sub(distance)?;
                if len <= distance.min(BLOCK) && room >= BLOCK {
                    text.copy_within(from..from + BLOCK, at);
                } else {
                    repeat(&mut text[from..at + len], distance);
                }
                len
            }
        };
    }
    (at == len).then_some(text)
}

/// Fills `text` with its own first `period` bytes, over and over.
fn repeat(text: &mut [u8], mut period: usize) {
    while period < text.len() {
        text.copy_within(..period.min(text.len() - period), period);
        period *= 2;
    }
}

/// The length of the text, found without taking memory for it.
fn measure(mut rest: &[u8]) -> Option<usize> {
    let mut total = 0;
    while let Some(Step { distance, len }) = step(&mut rest) {
        if distance == 0 {
            rest = rest.get(len..)?;
        }
        total += len;
    }
    Some(total)
}

/// A copy, or at distance zero the head of a literal.
struct Step {
    distance: usize,
    len: usize,
}

#[inline]
fn step(rest: &mut &[u8]) -> Option<Step> {
    let mut next = || rest.split_off_first().map(|&byte| usize::from(byte));
    let first = next()?;
    let (distance, len) = match (first >> 5, first & 31) {
        (0, len) => (0, len + 1),
        (bits, high) => {
            let more = if bits == LONG_COPY { next()? } else { 0 };
            ((high << 8 | next()?) + 1, bits + more + 2)
        }
    };
    Some(Step { distance, len })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_another_implementation() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let (mut text, len) = (vec![0], rng.usize(..[100, 3000, 80_000][round % 50 / 24]));
            while text.len() < len {
                let start = rng.usize(..text.len());
                match rng.u8(..3) {
                    0 => text.extend((0..rng.usize(..80)).map(|_| rng.u8(..))),
                    1 => text.extend(b"abc"[rng.usize(..3)..].repeat(rng.usize(..300))),
                    _ => text.extend_from_within(start..text.len().min(start + rng.usize(..40))),
                }
            }
            let mut ours = Vec::new();
            compress(&text, &mut ours);
            assert!(::lzf::decompress(&ours, text.len()).unwrap() == text);
            for compressed in ::lzf::compress(&text).into_iter().chain([ours]) {
                assert!(decompress(&compressed, text.len()).unwrap() == text);
                assert!(decompress(&compressed, text.len() + 1).is_err());
            }
        }
    }

    #[test]
    fn refuses_a_copy_from_before_the_start() {
        assert_eq!(decompress(&[0, b'a', 0x20, 0], 4).unwrap(), b"aaaa");
        assert!(decompress(&[0, b'a', 0x20, 1], 4).is_err());
    }
}
