//! Lists of numbers.

use crate::config::syntax::{Cause, Syntax, join, number, split};

pub(in crate::config) struct Percentiles;

impl Syntax for Percentiles {
    type Value = Vec<f64>;
    const LIST: bool = true;

    fn parse(&self, text: &[u8]) -> Result<Vec<f64>, Cause> {
        let percentile = |word: &Vec<u8>| match number(word) {
            Some(value @ 0.0..=100.0) => Ok(value),
            Some(_) => {
                Err("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
            }
            None => Err("Invalid latency-tracking-info-percentiles parameters"),
        };
        Ok(split(text)?
            .iter()
            .map(percentile)
            .collect::<Result<_, _>>()?)
    }

    fn show(&self, percentiles: &Vec<f64>) -> Vec<u8> {
        join(percentiles, " ").into()
    }

    fn describe(&self) -> String {
        "numbers from 0 to 100".into()
    }
}

/// CPU numbers as `taskset` takes them: `0,2,8-15:2`.
pub(in crate::config) struct CpuList;

impl CpuList {
    fn range(item: &str) -> Option<impl Iterator<Item = usize>> {
        let (range, stride) = item.split_once(':').unwrap_or((item, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [first, last, stride] = [first, last, stride].map(|text| text.trim().parse().ok());
        let (first, last, stride) = (first?, last?, stride?);
        let valid = first <= last && last < libc::CPU_SETSIZE as usize && stride > 0;
        valid.then(|| (first..=last).step_by(stride))
    }
}

impl Syntax for CpuList {
    type Value = Vec<usize>;

    fn parse(&self, text: &[u8]) -> Result<Vec<usize>, Cause> {
        let mut cpus = std::collections::BTreeSet::new();
        for item in String::from_utf8_lossy(text).split_terminator(',') {
            cpus.extend(Self::range(item).ok_or("argument must list CPUs, as in 0,2,8-15:2")?);
        }
        Ok(cpus.into_iter().collect())
    }

    fn show(&self, cpus: &Vec<usize>) -> Vec<u8> {
        join(cpus, ",").into()
    }

    fn describe(&self) -> String {
        "CPUs, as in `0,2,8-15:2`".into()
    }
}

/// For a primary, a replica, and the forked child that Baton never has.
pub(in crate::config) struct OomScores;

impl Syntax for OomScores {
    type Value = [i32; 3];
    const LIST: bool = true;

    fn parse(&self, text: &[u8]) -> Result<[i32; 3], Cause> {
        let score = |word: &Vec<u8>| number(word).filter(|score| (-2000..=2000).contains(score));
        let scores: Option<Vec<i32>> = split(text)?.iter().map(score).collect();
        let scores = scores
            .ok_or("Invalid oom-score-adj-values, elements must be between -2000 and 2000.")?;
        scores
            .try_into()
            .or(Err("wrong number of arguments".into()))
    }

    fn show(&self, scores: &[i32; 3]) -> Vec<u8> {
        join(scores, " ").into()
    }

    fn describe(&self) -> String {
        "three numbers from -2000 to 2000".into()
    }
}
