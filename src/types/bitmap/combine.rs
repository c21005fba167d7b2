//! Combines bitmaps, as `BITOP` does.
//!
//! The result is built a block at a time, small enough to stay in the nearest cache while every
//! source is folded into it. So each byte crosses the memory bus once, however many sources.

use crate::util::simd::vectorized;

const BLOCK: usize = 4096;

/// Which bits are set in the result. A source shorter than the longest is padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    And,
    Or,
    Xor,
    /// Those clear in the only source.
    Not,
    /// Those in the first source and no other.
    Diff,
    /// Those in another source but not the first.
    Diff1,
    /// Those in the first source and at least one other.
    AndOr,
    /// Those in exactly one source.
    One,
}

impl Operator {
    pub fn apply(self, sources: &[&[u8]]) -> Vec<u8> {
        let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
        let mut result = Vec::with_capacity(len);
        while result.len() < len {
            let end = len.min(result.len() + BLOCK);
            append_block(self, sources, &mut result, end);
        }
        result
    }
}

vectorized! {
    fn append_block(operator: Operator, sources: &[&[u8]], result: &mut Vec<u8>, end: usize) {
        use Operator::*;
        let start = result.len();
        let mut parts = sources
            .iter()
            .map(|bytes| &bytes[start.min(bytes.len())..end.min(bytes.len())]);
        let first = parts.next().unwrap_or_default();
        // The first pass reads two sources where it can, and so spares a pass that only copies.
        let second = parts.clone().next().filter(|second| second.len() == first.len());
        match (operator, second) {
            (Not, _) => return result.extend(first.iter().map(|byte| !byte)),
            (And | Or | Xor, Some(second)) => {
                let pairs = first.iter().zip(second);
                match operator {
                    And => result.extend(pairs.map(|(a, b)| a & b)),
                    Or => result.extend(pairs.map(|(a, b)| a | b)),
                    _ => result.extend(pairs.map(|(a, b)| a ^ b)),
                }
                parts.next();
            }
            (Diff1 | AndOr, _) => result.extend_from_slice(parts.next().unwrap_or_default()),
            _ => result.extend_from_slice(first),
        }
        result.resize(end, 0);
        let block = &mut result[start..];
        if operator == One {
            return keep_unique(block, parts);
        }
        for part in parts {
            match operator {
                And => intersect(block, part),
                Xor => fold(block, part, |a, b| a ^ b),
                Diff => fold(block, part, |a, b| a & !b),
                _ => fold(block, part, |a, b| a | b),
            }
        }
        match operator {
            Diff1 => fold(block, first, |a, b| a & !b),
            AndOr => intersect(block, first),
            _ => {}
        }
    }
}

#[inline(always)]
fn fold(block: &mut [u8], part: &[u8], combine: impl Fn(u8, u8) -> u8) {
    for (into, &byte) in block.iter_mut().zip(part) {
        *into = combine(*into, byte);
    }
}

#[inline(always)]
fn intersect(block: &mut [u8], part: &[u8]) {
    fold(block, part, |a, b| a & b);
    block[part.len()..].fill(0);
}

#[inline(always)]
fn keep_unique<'a>(block: &mut [u8], parts: impl Iterator<Item = &'a [u8]>) {
    let mut repeated = [0; BLOCK];
    for part in parts {
        for ((seen, repeated), byte) in block.iter_mut().zip(&mut repeated).zip(part) {
            *repeated |= *seen & byte;
            *seen |= byte;
        }
    }
    fold(block, &repeated, |seen, repeated| seen & !repeated);
}
