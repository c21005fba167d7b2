//! `LCS`: the longest common subsequence of two strings.
//!
//! The textbook table holds, for each pair of prefixes, the length of their answer. Along a row it
//! never rises by more than one, so a row is kept as one bit a cell, and one addition computes 64
//! cells of the next (the bit-vector method of Allison and Dix). Walking back from the last cell
//! needs only those bits, and breaks ties as Redis does.

use std::ops::Range;

use crate::commands::prelude::*;

commands! {
    "lcs key key [LEN] [IDX] [MINMATCHLEN len] [WITHMATCHLEN]",
        -3, [Readonly], [keys(1, 1, 1, &[Ro, Read])], [String], lcs, "Find the longest subsequence that two strings share.";
}

const NOT_STRINGS: Error = Error::new("ERR The specified keys must contain string values");
const LEN_AND_IDX: Error =
    Error::new("ERR If you want both the length and indexes, please just use IDX.");
const TOO_LARGE: Error =
    Error::new("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len");

/// LCS key key [LEN] [IDX] [MINMATCHLEN len] [WITHMATCHLEN]
fn lcs(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let keys = [args.key()?, args.key()?];
    if keys.map(|key| db.read_string(key).is_err()).contains(&true) {
        return Err(NOT_STRINGS);
    }
    let (mut wants_len, mut wants_places, mut with_run_len, mut min_run) = (false, false, false, 0);
    while let Some(option) = args.keyword() {
        match &*option {
            b"LEN" => wants_len = true,
            b"IDX" => wants_places = true,
            b"WITHMATCHLEN" => with_run_len = true,
            b"MINMATCHLEN" => min_run = args.parse::<i64>()?.max(0) as usize,
            _ => return Err(Error::SYNTAX),
        }
    }
    if wants_len && wants_places {
        return Err(LEN_AND_IDX);
    }
    let [a, b] = keys.map(|key| db.peek(key).and_then(Entry::as_string).unwrap_or_default());
    // Redis's limit, which is on its table of four bytes a cell.
    if (a.len() + 1).saturating_mul(b.len() + 1) > db.config().proto_max_bulk_len / 4 {
        return Err(TOO_LARGE);
    }

    let runs = common_runs(&a, &b);
    let len: usize = runs.iter().map(|(run, _)| run.len()).sum();
    if wants_len {
        return out.value(len);
    }
    if !wants_places {
        let pieces = runs.into_iter().rev().flat_map(|(run, _)| &a[run]);
        return out.value(pieces.copied().collect::<Vec<_>>());
    }
    out.with(|writer| {
        let long_runs = runs.iter().filter(|(run, _)| run.len() >= min_run);
        writer.map(2).put("matches");
        writer.each(Writer::array, long_runs, |(in_a, in_b), writer| {
            let [first, second] = [in_a, in_b].map(|run| (run.start, run.end - 1));
            match with_run_len {
                true => writer.put((first, second, in_a.len())),
                false => writer.put((first, second)),
            };
        });
        writer.put("len").put(len);
    })
}

/// The unbroken stretches of the subsequence, as they lie in `a` and in `b`, last first.
fn common_runs(a: &[u8], b: &[u8]) -> Vec<(Range<usize>, Range<usize>)> {
    let width = b.len().div_ceil(64);
    let table = level_cells(a, b, width);
    let mut runs: Vec<(Range<usize>, Range<usize>)> = Vec::new();
    let (mut i, mut j) = (a.len(), b.len());
    while i > 0 && j > 0 {
        if a[i - 1] == b[j - 1] {
            match runs.last_mut() {
                Some((in_a, in_b)) if (in_a.start, in_b.start) == (i, j) => {
                    (in_a.start, in_b.start) = (i - 1, j - 1);
                }
                _ => runs.push((i - 1..i, j - 1..j)),
            }
            (i, j) = (i - 1, j - 1);
        } else if table[i * width + (j - 1) / 64] >> ((j - 1) % 64) & 1 == 1 {
            j -= 1;
        } else {
            i -= 1;
        }
    }
    runs
}

/// Rows of `width` words. Bit `j` of row `i` is set if `b[j]` adds nothing to what `a[..i]` has in
/// common with `b[..j]`.
fn level_cells(a: &[u8], b: &[u8], width: usize) -> Vec<u64> {
    // Where in `b` each byte of `a` occurs.
    let mut places = [const { Vec::new() }; 256];
    let mut table = Vec::with_capacity((a.len() + 1) * width);
    table.resize(width, u64::MAX);
    for &byte in a {
        let places = &mut places[usize::from(byte)];
        if places.is_empty() {
            places.resize(width, 0_u64);
            memchr::memchr_iter(byte, b).for_each(|j| places[j / 64] |= 1 << (j % 64));
        }
        let mut carry = false;
        for &matches in places.iter() {
            let above = table[table.len() - width];
            let (sum, carried) = above.carrying_add(above & matches, carry);
            table.push(sum | above & !matches);
            carry = carried;
        }
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The matched positions, last first, from the table of lengths.
    fn textbook(a: &[u8], b: &[u8]) -> Vec<(usize, usize)> {
        let mut len = vec![vec![0; b.len() + 1]; a.len() + 1];
        for (i, j) in (0..a.len()).flat_map(|i| (0..b.len()).map(move |j| (i, j))) {
            len[i + 1][j + 1] = (len[i][j] + u32::from(a[i] == b[j]))
                .max(len[i][j + 1])
                .max(len[i + 1][j]);
        }
        let (mut i, mut j, mut matched) = (a.len(), b.len(), Vec::new());
        while i > 0 && j > 0 {
            let (is_match, goes_up) = (a[i - 1] == b[j - 1], len[i - 1][j] > len[i][j - 1]);
            i -= usize::from(is_match || goes_up);
            j -= usize::from(is_match || !goes_up);
            matched.extend(is_match.then_some((i, j)));
        }
        matched
    }

    #[test]
    fn agrees_with_the_textbook() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let letters = rng.u8(1..40);
            let [a, b] =
                [(); 2].map(|()| Vec::from_iter((0..rng.usize(..200)).map(|_| rng.u8(..letters))));
            let runs = common_runs(&a, &b).into_iter();
            let matched: Vec<_> = runs.flat_map(|(in_a, in_b)| in_a.zip(in_b).rev()).collect();
            assert_eq!(matched, textbook(&a, &b));
        }
    }
}
