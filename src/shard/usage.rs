//! The 24 bits in which an entry records its use, and how they rank it for eviction.
//!
//! ```text
//! by recency     [coarse][reused][ time: 22 bits ]     8 ms a tick, or 4 s if coarse
//! by frequency   [ minute: 16 bits ][ count: 8 bits ]  the count is logarithmic, as in Redis
//! ```
//!
//! A fast cache turns over many times a second, so a use is timed finely. That clock wraps in nine
//! hours; well before, upkeep rewrites the stamp coarsely, which lasts for 194 days.
//!
//! A key that has not been used since it was stored ages faster than one that has, so that a scan
//! through cold data does not push out the working set. `ageing.rs` says how much faster.

use super::Entry;
use super::ageing::{Ageing, EVEN, FIRST_FACTOR, Tally};
use crate::config::{Config, MaxmemoryPolicy};
use crate::util::time::Millis;

const COARSE: u32 = 1 << 23;
const REUSED: u32 = 1 << 22;
const TIME: u32 = REUSED - 1;
const FINE_TICK: Millis = 8;
const COARSE_TICK: Millis = 4_000;
const HOUR: Millis = 3_600_000;
/// Each entry must meet [`Meter::coarsen`] at least this often.
pub const COARSENING_PERIOD: Millis = 2 * HOUR;

/// Above zero, so that a new key outranks one that has been forgotten.
const FIRST_COUNT: u8 = 5;
const MINUTE: Millis = 60_000;

/// How a key was used, as files and `RESTORE` say it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    IdleSeconds(u64),
    Frequency(u8),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Measure {
    LastUse,
    LastChange,
    Frequency,
}

/// Reads and writes records of use, under one policy at one instant.
#[derive(Clone, Copy)]
pub struct Meter {
    policy: MaxmemoryPolicy,
    measure: Measure,
    now: Millis,
    /// The record of a key that is stored now.
    fresh: u32,
    /// See [`Ageing`]. It is 0 unless keys are evicted by their last use.
    ageing: u32,
    log_factor: u32,
    decay_minutes: u32,
}

impl Meter {
    #[inline]
    pub fn new(config: &Config, now: Millis) -> Self {
        use MaxmemoryPolicy::*;
        let measure = match config.maxmemory_policy {
            AllKeysLfu | VolatileLfu => Measure::Frequency,
            AllKeysLrm | VolatileLrm => Measure::LastChange,
            _ => Measure::LastUse,
        };
        let fresh = match measure {
            Measure::Frequency => counted(now, FIRST_COUNT),
            // A stamp that seldom changes keeps a key's cache line clean.
            _ if config.maxmemory == 0 => fine(now - now % 1000),
            _ => fine(now),
        };
        Self {
            policy: config.maxmemory_policy,
            measure,
            now,
            fresh,
            ageing: match config.maxmemory_policy {
                AllKeysLru | VolatileLru if config.maxmemory != 0 => FIRST_FACTOR as u32,
                _ => 0,
            },
            log_factor: config.lfu_log_factor,
            decay_minutes: config.lfu_decay_time,
        }
    }

    /// Ranks new keys as the workload has called for so far.
    #[inline]
    pub fn with_ageing(mut self, ageing: &Ageing) -> Self {
        if self.ageing != 0 {
            self.ageing = ageing.factor() as u32;
        }
        self
    }

    pub fn policy(&self) -> MaxmemoryPolicy {
        self.policy
    }

    #[inline]
    pub fn record_creation(&self, entry: &Entry) {
        entry.set_access(self.fresh);
    }

    #[inline(always)]
    pub fn record_use(&self, entry: &Entry, ageing: &Ageing) {
        match self.measure {
            Measure::LastUse if self.ageing != 0 => self.time_use(entry, ageing),
            Measure::LastUse => entry.set_access(self.fresh | REUSED),
            Measure::LastChange => {}
            Measure::Frequency => self.count_use(entry),
        }
    }

    /// Whether [`Self::record_creation`] is also due for each change.
    #[inline]
    pub fn times_changes(&self) -> bool {
        self.measure == Measure::LastChange
    }

    /// Gives an entry from elsewhere its history, if that is of the kind that is being kept.
    pub fn restore(&self, entry: &Entry, usage: Option<Usage>) {
        entry.set_access(match (usage, self.measure) {
            (Some(Usage::Frequency(count)), Measure::Frequency) => counted(self.now, count),
            (Some(Usage::IdleSeconds(seconds)), Measure::LastUse | Measure::LastChange) => {
                // Half the coarse clock's range is left for the time to come.
                let most = Millis::from(TIME / 2) * COARSE_TICK;
                self.stamp_for((seconds.min(most as u64 / 1000) * 1000) as Millis)
            }
            _ => self.fresh,
        });
    }

    pub fn usage(&self, entry: &Entry) -> Usage {
        match self.measure {
            Measure::Frequency => Usage::Frequency(self.count(entry)),
            _ => Usage::IdleSeconds(self.idle(entry) as u64 / 1000),
        }
    }

    /// Rewrites an old stamp so that it outlasts the fine clock.
    pub fn coarsen(&self, entry: &Entry) {
        if self.measure != Measure::Frequency && entry.access() & COARSE == 0 {
            entry.set_access(entry.access() & REUSED | self.stamp_for(self.idle(entry)));
        }
    }

    /// The higher, the sooner the entry goes. `None` if the policy spares it.
    #[inline]
    pub fn rank(&self, entry: &Entry) -> Option<u64> {
        use MaxmemoryPolicy::*;
        if self.policy.spares_lasting_keys() {
            entry.deadline()?;
        }
        Some(match self.policy {
            NoEviction => return None,
            _ if entry.is_expired(self.now) => u64::MAX,
            AllKeysRandom | VolatileRandom => 0,
            VolatileTtl => Millis::MAX.abs_diff(entry.deadline()?),
            AllKeysLfu | VolatileLfu => {
                u64::from(!self.count(entry)) << 16 | u64::from(self.idle_minutes(entry))
            }
            AllKeysLru | VolatileLru => self.age(entry),
            AllKeysLrm | VolatileLrm => self.idle(entry) as u64,
        })
    }

    /// Counts a victim for [`Ageing::note_victims`], if it went for its age.
    #[inline]
    pub fn tally(&self, victim: &Entry, tally: &mut Tally) {
        if self.ageing != 0 && !victim.is_expired(self.now) {
            tally.add(self.age(victim), is_reused(victim));
        }
    }

    #[inline]
    fn age(&self, entry: &Entry) -> u64 {
        let factor = if is_reused(entry) {
            EVEN
        } else {
            self.ageing.into()
        };
        self.idle(entry) as u64 * factor / EVEN
    }

    #[inline(never)]
    fn time_use(&self, entry: &Entry, ageing: &Ageing) {
        if ageing.is_late(self.age(entry)) && self.rank(entry).is_some() {
            ageing.note_late_hit(is_reused(entry));
        }
        entry.set_access(self.fresh | REUSED);
    }

    #[inline]
    fn idle(&self, entry: &Entry) -> Millis {
        let since = |tick| {
            let ticks = ((self.now / tick) as u32).wrapping_sub(entry.access()) & TIME;
            Millis::from(ticks) * tick + self.now % tick
        };
        match entry.access() & COARSE {
            0 => since(FINE_TICK),
            _ => since(COARSE_TICK),
        }
    }

    fn stamp_for(&self, idle: Millis) -> u32 {
        match idle {
            ..HOUR => fine(self.now - idle),
            _ => COARSE | ((self.now - idle) / COARSE_TICK) as u32 & TIME,
        }
    }

    fn idle_minutes(&self, entry: &Entry) -> u16 {
        ((self.fresh >> 8) as u16).wrapping_sub((entry.access() >> 8) as u16)
    }

    /// The count, less one for each period without a use.
    #[inline]
    fn count(&self, entry: &Entry) -> u8 {
        let periods = u32::from(self.idle_minutes(entry)).checked_div(self.decay_minutes);
        (entry.access() & 0xff).saturating_sub(periods.unwrap_or(0)) as u8
    }

    #[inline(never)]
    fn count_use(&self, entry: &Entry) {
        let count = self.count(entry);
        let odds = u64::from(count.saturating_sub(FIRST_COUNT)) * u64::from(self.log_factor);
        let count = count.saturating_add((fastrand::u64(..=odds) == 0).into());
        entry.set_access(self.fresh & !0xff | u32::from(count));
    }
}

#[inline]
fn is_reused(entry: &Entry) -> bool {
    entry.access() & REUSED != 0
}

#[inline]
fn fine(time: Millis) -> u32 {
    (time / FINE_TICK) as u32 & TIME
}

#[inline]
fn counted(time: Millis, count: u8) -> u32 {
    u32::from((time / MINUTE) as u16) << 8 | u32::from(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Millis = 1_800_000_000_000;

    fn meter(policy: MaxmemoryPolicy, since_start: Millis) -> Meter {
        let mut config = Config::default();
        (config.maxmemory, config.maxmemory_policy) = (1, policy);
        Meter::new(&config, START + since_start)
    }

    fn stored(meter: Meter) -> Entry {
        let entry = Entry::string(b"key", b"", None);
        meter.record_creation(&entry);
        entry
    }

    #[test]
    fn idle_time_outlasts_the_fine_clock() {
        let at = |time| meter(MaxmemoryPolicy::AllKeysLru, time);
        let entry = stored(at(0));
        for time in (0..100 * 24 * HOUR).step_by(COARSENING_PERIOD as usize) {
            at(time).coarsen(&entry);
            assert_eq!(
                at(time).usage(&entry),
                Usage::IdleSeconds(time as u64 / 1000)
            );
        }
    }

    #[test]
    fn a_key_that_was_used_again_outlives_a_newer_one_that_was_not() {
        let at = |time| meter(MaxmemoryPolicy::AllKeysLru, time);
        let (used, scanned) = (stored(at(0)), stored(at(80)));
        at(0).record_use(&used, &Ageing::default());
        assert!(at(88).rank(&scanned) < at(88).rank(&used));
        assert!(at(160).rank(&scanned) > at(160).rank(&used));
    }

    #[test]
    fn a_count_grows_by_the_logarithm_and_decays_by_the_minute() {
        fastrand::seed(1);
        let at = |time| meter(MaxmemoryPolicy::AllKeysLfu, time);
        let (entry, start) = (stored(at(0)), at(0));
        (0..1000).for_each(|_| start.record_use(&entry, &Ageing::default()));
        let count = start.count(&entry);
        assert!((15..25).contains(&count), "{count}");
        assert_eq!(at(3 * MINUTE).usage(&entry), Usage::Frequency(count - 3));
        assert_eq!(at(HOUR).usage(&entry), Usage::Frequency(0));
    }
}
