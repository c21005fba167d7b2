//! When to take a snapshot: as the server runs, and as it stops.

use crate::config::syntax::{Cause, Syntax, join, number, split};

/// How to stop: the options of `SHUTDOWN`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StopOptions {
    /// Unless this says, it depends on whether there are save points.
    pub saves: Option<bool>,
    /// Without waiting for replicas.
    pub is_urgent: bool,
    /// Even if data is lost.
    pub is_forced: bool,
}

impl StopOptions {
    /// Says whether `word` is an option that agrees with those so far.
    pub fn add(&mut self, word: &[u8]) -> bool {
        match &*word.to_ascii_lowercase() {
            b"save" if self.saves != Some(false) => self.saves = Some(true),
            b"nosave" if self.saves != Some(true) => self.saves = Some(false),
            b"now" => self.is_urgent = true,
            b"force" => self.is_forced = true,
            _ => return false,
        }
        true
    }
}

pub(in crate::config) struct StopWords;

impl Syntax for StopWords {
    type Value = StopOptions;
    const LIST: bool = true;

    fn parse(&self, text: &[u8]) -> Result<Self::Value, Cause> {
        let mut options = StopOptions::default();
        let is_known = |word: Vec<u8>| word.eq_ignore_ascii_case(b"default") || options.add(&word);
        match split(text)?.into_iter().all(is_known) {
            true => Ok(options),
            false => Err("argument(s) must be default, save or nosave, now, force".into()),
        }
    }

    fn show(&self, options: &Self::Value) -> Vec<u8> {
        let words = [
            (*options == StopOptions::default(), "default"),
            (options.saves == Some(true), "save"),
            (options.saves == Some(false), "nosave"),
            (options.is_urgent, "now"),
            (options.is_forced, "force"),
        ];
        let chosen = words.into_iter().filter(|(is_chosen, _)| *is_chosen);
        join(chosen.map(|(_, word)| word), " ").into()
    }

    fn describe(&self) -> String {
        "`default`, or any of `save`, `nosave`, `now` and `force`".into()
    }
}

/// Take a snapshot once `seconds` have passed since the last, if there are `changes` to save.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavePoint {
    pub seconds: u64,
    pub changes: u64,
}

pub(in crate::config) struct SavePoints;

impl Syntax for SavePoints {
    type Value = Vec<SavePoint>;
    const LIST: bool = true;

    fn parse(&self, text: &[u8]) -> Result<Self::Value, Cause> {
        let point = |pair: &[Vec<u8>]| {
            let seconds = number(&pair[0]).filter(|&seconds| seconds > 0)?;
            Some(SavePoint {
                seconds,
                changes: number(pair.get(1)?)?,
            })
        };
        let points: Option<_> = split(text)?.chunks(2).map(point).collect();
        points.ok_or("Invalid save parameters".into())
    }

    fn show(&self, points: &Self::Value) -> Vec<u8> {
        join(
            points
                .iter()
                .flat_map(|point| [point.seconds, point.changes]),
            " ",
        )
        .into()
    }

    fn describe(&self) -> String {
        "pairs of seconds and changes".into()
    }
}
