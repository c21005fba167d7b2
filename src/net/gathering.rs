//! Gathers requests into few batches, when every batch has to wait for a sync.
//!
//! Planned as they trickle in, the first few requests would take all of a loop's tickets and a sync
//! each, and the rest would miss those syncs. So under `appendfsync always`, a loop plans only when
//! its last batch has come home and the replies have been sent.
//!
//! That alone would leave busy clients in two groups that take turns, each waiting out the other's
//! sync. So the loop also gives those that it has just answered a moment to ask again: at most what
//! a batch has lately taken, and only for as long as they do come back.

use std::time::{Duration, Instant};

use super::pace::Backoff;
use crate::config::{AppendFsync, Config};

/// The last of so many clients is not waited for.
const STRAGGLERS: usize = 8;
/// A batch may be slow for other reasons than its sync.
const LONGEST_WAIT: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Gathering {
    /// How many batches with clients' requests are in the order.
    batches_out: usize,
    /// When the last of them was planned, unless it left requests behind.
    planned: Option<Instant>,
    /// From planning a batch to its coming home, smoothed, as one sync says little of the next.
    round_trip: Duration,
    stage: Stage,
    backoff: Backoff,
}

#[derive(Default)]
enum Stage {
    #[default]
    Open,
    /// The next poll sends the replies. Then `quorum` clients are to be waited for.
    Answering {
        quorum: usize,
    },
    Mustering {
        quorum: usize,
        until: Instant,
    },
}

impl Gathering {
    pub fn note_submitted(&mut self, is_full: bool, now: Instant) {
        self.batches_out += 1;
        self.planned = (!is_full).then_some(now);
    }

    /// `waiting` clients have requests, besides the batch's `answered` ones.
    #[inline]
    pub fn note_retired(&mut self, config: &Config, answered: usize, waiting: usize, now: Instant) {
        self.batches_out -= 1;
        if let Some(planned) = self.planned.filter(|_| waits_for_sync(config)) {
            let quorum = match self.backoff.is_over() {
                true => waiting + answered - answered / STRAGGLERS,
                false => 0,
            };
            self.backoff.pass();
            let taken = now.saturating_duration_since(planned).min(LONGEST_WAIT);
            self.round_trip = (self.round_trip * 3 + taken) / 4;
            self.stage = Stage::Answering { quorum };
        }
    }

    #[inline]
    pub fn note_polled(&mut self, waiting: usize, now: Instant) {
        if let Stage::Answering { quorum } = self.stage {
            let until = now + self.round_trip;
            self.stage = match quorum {
                0 | 1 => Stage::Open,
                _ => Stage::Mustering { quorum, until },
            };
        }
        if let Stage::Mustering { quorum, until } = self.stage
            && (waiting >= quorum || now >= until)
        {
            self.backoff.note(waiting >= quorum);
            self.stage = Stage::Open;
        }
    }

    /// Whether a batch waits for the disk. Spinning would then only keep the syncing thread from
    /// the core.
    pub fn awaits_sync(&self, config: &Config) -> bool {
        self.batches_out > 0 && waits_for_sync(config)
    }

    /// When the loop must poll again.
    pub fn alarm(&self) -> Option<Instant> {
        match self.stage {
            Stage::Mustering { until, .. } => Some(until),
            _ => None,
        }
    }

    #[inline]
    pub fn should_wait(&self, config: &Config) -> bool {
        waits_for_sync(config)
            && self.planned.is_some()
            && (self.batches_out > 0 || !matches!(self.stage, Stage::Open))
    }
}

#[inline]
pub fn waits_for_sync(config: &Config) -> bool {
    config.appendfsync == AppendFsync::Always && config.appendonly
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYNC: Duration = Duration::from_millis(2);

    /// In how many of 1,000 rounds 20 clients are kept waiting after 20 others have been answered,
    /// and for how long in all, if those come back after `absence`.
    fn waits(absence: Duration) -> (u32, Duration) {
        let (mut gathering, mut config) = (Gathering::default(), Config::default());
        (config.appendonly, config.appendfsync) = (true, AppendFsync::Always);
        let (mut now, mut count, mut total) = (Instant::now(), 0, Duration::ZERO);
        for _ in 0..1000 {
            gathering.note_submitted(false, now);
            now += SYNC;
            gathering.note_retired(&config, 20, 20, now);
            assert!(gathering.should_wait(&config), "the replies are unsent");
            gathering.note_polled(20, now);
            if let Some(alarm) = gathering.alarm() {
                assert!(gathering.should_wait(&config));
                let wait = absence.min(alarm - now);
                (now, count, total) = (now + wait, count + 1, total + wait);
                gathering.note_polled(if wait == absence { 40 } else { 20 }, now);
            }
            assert!(!gathering.should_wait(&config));
        }
        (count, total)
    }

    #[test]
    fn a_slow_batch_is_no_reason_to_wait_long() {
        let (mut gathering, mut config) = (Gathering::default(), Config::default());
        (config.appendonly, config.appendfsync) = (true, AppendFsync::Always);
        gathering.note_submitted(false, Instant::now());
        let later = Instant::now() + Duration::from_secs(4);
        gathering.note_retired(&config, 1, 2, later);
        gathering.note_polled(2, later);
        assert!(gathering.alarm().unwrap() <= later + LONGEST_WAIT);
    }

    #[test]
    fn waits_for_clients_only_while_they_come_back() {
        assert_eq!(waits(SYNC / 10), (1000, SYNC * 100));
        let (count, total) = waits(SYNC * 10);
        assert!(count < 15 && total <= count * SYNC, "{count} {total:?}");
    }
}
