//! How much faster, under LRU, a key ages until it is used again.
//!
//! Where most new keys are never read, as in a scan, they should make way early. Where each is read
//! once some time after it was stored, that would evict just the keys that are about to be wanted.
//! So the factor follows the workload, between 1, which is plain LRU, and 16.
//!
//! The evidence is *late hits*: uses of a key that was in the last quarter of its stay. For new keys
//! and for reused ones, they tell what a slightly longer stay would earn. After each period, in which
//! an eighth of the keys are evicted, the factor takes one step in favour of the kind that earns more.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

/// A factor of 1, in fixed point.
pub const EVEN: u64 = 16;
pub const FIRST_FACTOR: u64 = 8 * EVEN;
const MOST_FACTOR: u64 = 16 * EVEN;
/// New keys must earn this many times as much. A hit on a reused key foretells more of them.
const BIAS: f64 = 3.0;
const PERIODS_PER_TURNOVER: u64 = 8;
const SHORTEST_PERIOD: u64 = 128;
/// Counting stops here, so that it costs nothing once eviction has.
const MOST_HITS: u64 = 1 << 22;

/// One for the process. It is statistics, so a count that a race loses does no harm.
pub struct Ageing {
    factor: AtomicU64,
    /// A use of a key that ranks above this is late.
    late_rank: AtomicU64,
    period: CachePadded<Period>,
}

/// Each pair is for new keys and for reused ones.
#[derive(Default)]
struct Period {
    late_hits: [AtomicU64; 2],
    victims: [AtomicU64; 2],
    victims_ranks: AtomicU64,
}

/// What one slice of eviction took.
#[derive(Default)]
pub struct Tally {
    victims: [u64; 2],
    ranks: u64,
}

impl Tally {
    pub fn add(&mut self, rank: u64, is_reused: bool) {
        self.victims[usize::from(is_reused)] += 1;
        self.ranks = self.ranks.saturating_add(rank);
    }
}

impl Default for Ageing {
    fn default() -> Self {
        Self {
            factor: AtomicU64::new(FIRST_FACTOR),
            late_rank: AtomicU64::new(u64::MAX),
            period: CachePadded::default(),
        }
    }
}

impl Ageing {
    /// In units of [`EVEN`].
    #[inline]
    pub(super) fn factor(&self) -> u64 {
        self.factor.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_late(&self, rank: u64) -> bool {
        rank > self.late_rank.load(Relaxed)
    }

    #[cold]
    pub(super) fn note_late_hit(&self, is_reused: bool) {
        if self.period.late_hits[usize::from(is_reused)].fetch_add(1, Relaxed) >= MOST_HITS {
            self.late_rank.store(u64::MAX, Relaxed);
        }
    }

    /// `keys` is how many could be evicted.
    pub fn note_victims(&self, tally: &Tally, keys: usize) {
        let period = &*self.period;
        period.victims_ranks.fetch_add(tally.ranks, Relaxed);
        let add = |kind: usize| period.victims[kind].fetch_add(tally.victims[kind], Relaxed);
        if add(0) + add(1) >= SHORTEST_PERIOD.max(keys as u64 / PERIODS_PER_TURNOVER) {
            self.end_period();
        }
    }

    fn end_period(&self) {
        let take = |count: &AtomicU64| count.swap(0, Relaxed);
        let hits = self.period.late_hits.each_ref().map(take);
        let victims = self.period.victims.each_ref().map(take);
        let Some(rank) = take(&self.period.victims_ranks).checked_div(victims[0] + victims[1])
        else {
            return;
        };
        if self.late_rank.swap(rank / 4 * 3, Relaxed) == u64::MAX {
            return;
        }
        let chance =
            |kind: usize| (hits[kind] + 1) as f64 / (hits[kind] + victims[kind] + 1) as f64;
        // A new key's last quarter is shorter by the factor, so its hits cost that much less room.
        let factor = self.factor();
        let next = match chance(0) * factor as f64 > BIAS * chance(1) * EVEN as f64 {
            true => factor * 4 / 5,
            false => factor * 5 / 4,
        };
        self.factor.store(next.clamp(EVEN, MOST_FACTOR), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, MaxmemoryPolicy};
    use crate::shard::{Entry, Key, Meter, Shard};

    const KEYS: usize = 2000;
    const READS: usize = 20 * KEYS;

    /// The percentage of misses in the second half of a trace, with the factor left free or held.
    fn misses(trace: fn(usize, &mut fastrand::Rng) -> usize, held: Option<u64>) -> usize {
        let (mut shard, ageing, mut config) = (Shard::new(1), Ageing::default(), Config::default());
        (config.maxmemory, config.maxmemory_policy) = (1, MaxmemoryPolicy::AllKeysLru);
        let (mut rng, mut misses) = (fastrand::Rng::with_seed(1), 0);
        for time in 0..READS {
            held.inspect(|&factor| ageing.factor.store(factor, Relaxed));
            let meter = Meter::new(&config, time as i64 * 8).with_ageing(&ageing);
            let name = trace(time, &mut rng).to_le_bytes();
            let (key, keys) = (Key::new(&name), &mut shard.databases[0].keys);
            if let Some(entry) = keys.get(key) {
                meter.record_use(entry, &ageing);
                continue;
            }
            misses += usize::from(time >= READS / 2);
            let entry = Entry::string(&name, b"", None);
            meter.record_creation(&entry);
            keys.insert(key.hash(), entry);
            if keys.table().len() > KEYS {
                let (victim, mut tally) = (shard.victim(&meter, 5).unwrap(), Tally::default());
                let entry = shard.databases[0].keys.remove(victim.place);
                meter.tally(&entry, &mut tally);
                ageing.note_victims(&tally, KEYS);
            }
        }
        misses * 200 / READS
    }

    #[test]
    fn a_scan_does_not_push_out_the_working_set() {
        let trace = |time, rng: &mut fastrand::Rng| match time % 2 {
            0 => KEYS + time,
            _ => rng.usize(..KEYS * 3 / 4),
        };
        let (adaptive, plain) = (misses(trace, None), misses(trace, Some(EVEN)));
        assert!(adaptive + 10 < plain, "{adaptive} {plain}");
    }

    #[test]
    fn keys_that_are_read_some_time_after_they_were_stored_are_not_evicted_early() {
        let trace = |time: usize, rng: &mut fastrand::Rng| match time % 2 {
            0 => time,
            _ => time.saturating_sub(rng.usize(KEYS / 4..KEYS)) & !1,
        };
        let (adaptive, plain) = (misses(trace, None), misses(trace, Some(EVEN)));
        assert!(adaptive <= plain + 2, "{adaptive} {plain}");
        assert!(misses(trace, Some(FIRST_FACTOR)) > plain + 10);
    }
}
