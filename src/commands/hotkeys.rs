//! `HOTKEYS`: which keys take the most time, and which the most traffic.
//!
//! While a survey runs, every command is observed (see `db/observe.rs`), and its cost is shared
//! among its keys. Each shard keeps its own tallies, which are added up only to report.

use std::cmp::Reverse;
use std::collections::HashMap;

use parking_lot::{Mutex, RwLock};

use super::prelude::*;
use super::{Call, Conditions, Found, Host};
use crate::util::cpu;

commands! {
    "hotkeys|start METRICS count [CPU] [NET] [COUNT keys] [DURATION seconds] [SAMPLE ratio] [SLOTS count slot [slot ...]]",
        -2, [Admin, NoScript, AllShards, Barrier], [], [], start, "Begin to look for the keys that cost the most.";
    "hotkeys|stop",
        2, [Admin, NoScript, AllShards, Barrier], [], [], stop, "Stop looking, and keep what was found.";
    "hotkeys|get",
        2, [Admin, NoScript, AllShards], [], [], get, "Show the keys that have cost the most.";
    "hotkeys|reset",
        2, [Admin, NoScript, AllShards, Barrier], [], [], reset, "Forget what was found.";
}

/// A tally is thinned when it has this many keys, or keys of this many bytes.
const MOST_KEYS: usize = 2048;
const MOST_BYTES: usize = 1 << 20;
const LAST_SLOT: u16 = 16383;

/// Misra and Gries's summary. A key's weight is never too high, and with keys of usual length it is
/// too low by at most a thousandth of the total.
#[derive(Default)]
struct Tally {
    weights: HashMap<Box<[u8]>, u64>,
    key_bytes: usize,
    /// Of every command, sampled or not.
    total: u64,
    sampled: u64,
}

impl Tally {
    fn add(&mut self, key: &[u8], weight: u64) {
        self.sampled += weight;
        if let Some(sum) = self.weights.get_mut(key) {
            return *sum += weight;
        }
        if self.weights.len() >= MOST_KEYS || self.key_bytes >= MOST_BYTES {
            let mut weights: Vec<u64> = self.weights.values().copied().collect();
            let median = *weights.select_nth_unstable(self.weights.len() / 2).1;
            self.weights.retain(|_, sum| {
                *sum = sum.saturating_sub(median);
                *sum > 0
            });
            self.key_bytes = self.weights.keys().map(|key| key.len()).sum();
        }
        self.key_bytes += key.len();
        self.weights.insert(key.into(), weight);
    }
}

/// The indexes of what is measured: ticks of the host's clock, and bytes in and out.
const CPU: usize = 0;
const NET: usize = 1;

struct Survey {
    metrics: [bool; 2],
    count: usize,
    sample_ratio: usize,
    began: Millis,
    /// It is running until then.
    ends: Millis,
    cpu_before: cpu::Usage,
    /// By shard, and by metric.
    tallies: Box<[Mutex<[Tally; 2]>]>,
}

#[derive(Default)]
pub struct HotKeys(RwLock<Option<Survey>>);

impl HotKeys {
    fn is_running(&self, now: Millis) -> bool {
        self.0.read().as_ref().is_some_and(|it| now < it.ends)
    }

    /// Counts a command that took `ticks` and wrote `reply_bytes`.
    pub(super) fn count(&self, db: &Db, shard: usize, call: &Call, ticks: u64, reply_bytes: usize) {
        let survey = self.0.read();
        let Some(survey) = survey.as_ref().filter(|survey| db.now() < survey.ends) else {
            return db.host().set_condition(Conditions::KEYS_SURVEYED, false);
        };
        let is_piece = call.operands.len() + call.command.words < call.argv.len();
        let words = if is_piece { call.operands } else { call.argv };
        let framed = |word: &[u8]| word.len() + word.len().max(1).ilog10() as usize + 6;
        let costs = [
            ticks,
            (words.map(framed).sum::<usize>() + reply_bytes) as u64,
        ];

        let mut keys = smallvec::SmallVec::<[&[u8]; 8]>::new();
        match fastrand::usize(..survey.sample_ratio) {
            0 if is_piece => keys.extend(call.operands.get(0)),
            0 => call.command.search_keys(call.argv, |_, found| {
                if let Found::Key(position) = found {
                    keys.extend(call.argv.get(position));
                }
            }),
            _ => {}
        }
        let tallies = &mut *survey.tallies[shard].lock();
        for ((tally, cost), is_wanted) in tallies.iter_mut().zip(costs).zip(survey.metrics) {
            // A transaction's cost includes its commands'.
            tally.total += if db.is_in_command() { 0 } else { cost };
            for key in keys.iter().filter(|_| is_wanted) {
                tally.add(key, cost / keys.len() as u64);
            }
        }
    }
}

impl Survey {
    fn sum(&self, metric: usize, of: fn(&Tally) -> u64) -> u64 {
        self.tallies.iter().map(|it| of(&it.lock()[metric])).sum()
    }

    fn hottest(&self, metric: usize) -> Vec<(Box<[u8]>, u64)> {
        let mut weights = HashMap::<Box<[u8]>, u64>::new();
        for tallies in &self.tallies {
            for (key, weight) in &tallies.lock()[metric].weights {
                *weights.entry(key.clone()).or_default() += weight;
            }
        }
        let mut hottest = Vec::from_iter(weights);
        hottest.sort_unstable_by_key(|(_, weight)| Reverse(*weight));
        hottest.truncate(self.count);
        hottest
    }
}

fn between(args: &mut Args, most: i64, complaint: &'static str) -> Result<usize> {
    match args.parse::<i64>() {
        Ok(number) if (1..=most).contains(&number) => Ok(number as usize),
        _ => Err(Error::new(complaint)),
    }
}

fn metrics(args: &mut Args) -> Result<[bool; 2]> {
    if args.len() < 2 || !args.accept("METRICS") {
        return Err(Error::new("ERR METRICS parameter is required"));
    }
    let count = between(args, 2, "ERR METRICS count must be > 0 and <= 2")?;
    let miscounted = Error::new("ERR METRICS count does not match number of metric types provided");
    let mut wanted = [false; 2];
    for name in args.split_off(count).ok_or(miscounted)? {
        for (metric, known) in [(CPU, "CPU"), (NET, "NET")] {
            if name.eq_ignore_ascii_case(known.as_bytes())
                && std::mem::replace(&mut wanted[metric], true)
            {
                return Err(format!("ERR METRICS {known} defined more than once!").into());
            }
        }
    }
    let none = Error::new("ERR METRICS no valid metrics passed. Supported: CPU|NET");
    wanted.contains(&true).then_some(wanted).ok_or(none)
}

/// HOTKEYS START METRICS count [CPU] [NET] [COUNT keys] [DURATION seconds] [SAMPLE ratio]
fn start(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (host, now) = (db.host(), db.now());
    if host.hot_keys.is_running(now) {
        return Err(Error::new(
            "ERR hotkey tracking session already in progress",
        ));
    }
    let mut survey = Survey {
        metrics: metrics(&mut args)?,
        count: 10,
        sample_ratio: 1,
        began: now,
        ends: Millis::MAX,
        cpu_before: cpu::of_process(),
        tallies: (0..host.shards).map(|_| Mutex::default()).collect(),
    };
    while let Some(option) = args.keyword() {
        let args = &mut args;
        match &*option {
            _ if args.get(0).is_none() => return Err(Error::SYNTAX),
            b"COUNT" => survey.count = between(args, 64, "ERR COUNT must be between 1 and 64")?,
            b"DURATION" => {
                let complaint = "ERR DURATION must be between 1 and 1000000";
                survey.ends = now + 1000 * between(args, 1_000_000, complaint)? as Millis;
            }
            b"SAMPLE" => {
                let complaint = "ERR SAMPLE ratio must be positive";
                survey.sample_ratio = between(args, i32::MAX.into(), complaint)?;
            }
            b"SLOTS" => {
                return Err(Error::new(
                    "ERR SLOTS parameter cannot be used in non-cluster mode",
                ));
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    *host.hot_keys.0.write() = Some(survey);
    db.observe_all_for(Conditions::KEYS_SURVEYED);
    out.ok()
}

/// HOTKEYS STOP
fn stop(db: &mut Db, _: Args, out: Reply) -> Result {
    match &mut *db.host().hot_keys.0.write() {
        Some(survey) if db.now() < survey.ends => survey.ends = db.now(),
        _ => return out.null(),
    }
    out.ok()
}

/// HOTKEYS RESET
fn reset(db: &mut Db, _: Args, out: Reply) -> Result {
    if db.host().hot_keys.is_running(db.now()) {
        return Err(Error::new(
            "ERR hotkey tracking session in progress, stop tracking first",
        ));
    }
    *db.host().hot_keys.0.write() = None;
    out.ok()
}

/// HOTKEYS GET
fn get(db: &mut Db, _: Args, out: Reply) -> Result {
    let (host, now): (&Host, _) = (db.host(), db.now());
    let survey = host.hot_keys.0.read();
    let Some(survey) = survey.as_ref() else {
        return out.null();
    };
    let micros = |ticks| host.clock.delta_as_nanos(0, ticks).div_ceil(1000);
    let (before, cpu) = (&survey.cpu_before, cpu::of_process());
    let mut figures = vec![
        (
            "all-commands-all-slots-us",
            micros(survey.sum(CPU, |it| it.total)),
        ),
        (
            "net-bytes-all-commands-all-slots",
            survey.sum(NET, |it| it.total),
        ),
        ("collection-start-time-unix-ms", survey.began as u64),
        (
            "collection-duration-ms",
            now.min(survey.ends).abs_diff(survey.began),
        ),
    ];
    let mut lists = Vec::new();
    if survey.metrics[CPU] {
        figures.extend([
            (
                "total-cpu-time-user-ms",
                cpu.user.saturating_sub(before.user).as_millis() as u64,
            ),
            (
                "total-cpu-time-sys-ms",
                cpu.system.saturating_sub(before.system).as_millis() as u64,
            ),
        ]);
        let mut hottest = survey.hottest(CPU);
        hottest
            .iter_mut()
            .for_each(|(_, ticks)| *ticks = micros(*ticks));
        lists.push(("by-cpu-time-us", hottest));
    }
    if survey.metrics[NET] {
        figures.push(("total-net-bytes", survey.sum(NET, |it| it.sampled)));
        lists.push(("by-net-bytes", survey.hottest(NET)));
    }
    out.with(|writer| {
        writer.array(1).map(3 + figures.len() + lists.len());
        writer.put("tracking-active").put(now < survey.ends);
        writer.put("sample-ratio").put(survey.sample_ratio);
        writer.put("selected-slots").array(1).put((0, LAST_SLOT));
        for (name, figure) in figures {
            writer.put(name).put(figure);
        }
        for (name, hottest) in lists {
            writer.put(name).array(2 * hottest.len());
            for (key, weight) in hottest {
                writer.put(key).put(weight);
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_turns_hot_late_is_found_in_bounded_space() {
        let mut tally = Tally::default();
        for n in 0..50_000_u32 {
            tally.add(&n.to_le_bytes(), 10);
            if n >= 40_000 && n % 10 == 0 {
                tally.add(b"hot", 10);
            }
            assert!(tally.weights.len() <= MOST_KEYS);
        }
        let weight = tally.weights[&b"hot"[..]];
        assert!(
            (10_000 - tally.sampled / 1000..=10_000).contains(&weight),
            "{weight}"
        );
    }
}
