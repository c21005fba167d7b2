//! Times commands with as few readings of the clock as will do.
//!
//! One command's end is the next one's start. Even so, a reading costs a third of a `GET`, so a run
//! of brief commands shares one, and its time is divided among them. What they cannot have taken, such
//! as a stall, is charged to the last.

use arrayvec::ArrayVec;

use super::{CommandStats, Counter};

/// The most commands that share a reading.
const RUN: usize = 16;

pub(super) struct Stopwatch<'a> {
    last_reading: u64,
    /// The commands since then, each with how often it came in a row.
    untimed: ArrayVec<(&'a CommandStats, usize), RUN>,
    untimed_calls: usize,
    /// The most that a brief command is taken to have needed.
    brief_ticks: u64,
    keeps_histograms: bool,
    all_calls: &'a Counter,
}

impl<'a> Stopwatch<'a> {
    pub fn new(
        reading: u64,
        brief_ticks: u64,
        keeps_histograms: bool,
        all_calls: &'a Counter,
    ) -> Self {
        Self {
            last_reading: reading,
            untimed: ArrayVec::new(),
            untimed_calls: 0,
            brief_ticks,
            keeps_histograms,
            all_calls,
        }
    }

    #[inline(always)]
    pub fn last_reading(&self) -> u64 {
        self.last_reading
    }

    /// A threshold below this needs every command timed by itself.
    #[inline(always)]
    pub fn longest_run(&self) -> u64 {
        self.brief_ticks * RUN as u64
    }

    #[inline(always)]
    pub fn has_untimed(&self) -> bool {
        self.untimed_calls > 0
    }

    /// Counts a brief command without a reading, unless one is due.
    #[inline(always)]
    pub fn defer(&mut self, stats: &'a CommandStats) -> bool {
        if self.untimed_calls + 1 == RUN {
            return false;
        }
        self.untimed_calls += 1;
        match self.untimed.last_mut() {
            Some((last, calls)) if std::ptr::eq(*last, stats) => *calls += 1,
            _ => self.untimed.push((stats, 1)),
        }
        true
    }

    /// Divides the time up to `reading` among the untimed commands and `others` more, and returns
    /// what the untimed were given.
    pub fn settle(&mut self, reading: u64, others: usize) -> u64 {
        let elapsed = reading.saturating_sub(std::mem::replace(&mut self.last_reading, reading));
        let calls = std::mem::take(&mut self.untimed_calls);
        if calls == 0 {
            return 0;
        }
        self.all_calls.add(calls);
        let each = (elapsed / (calls + others) as u64).min(self.brief_ticks);
        for (stats, calls) in self.untimed.drain(..) {
            stats.note_calls(calls, each, self.keeps_histograms);
        }
        each * calls as u64
    }

    /// Counts a command that took `ticks`.
    #[inline]
    pub fn note(&self, stats: &CommandStats, ticks: u64) {
        self.all_calls.add(1);
        stats.note_calls(1, ticks, self.keeps_histograms);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_shares_its_time_but_not_a_stall() {
        let (get, set) = (CommandStats::default(), CommandStats::default());
        let all = Counter::default();
        let mut stopwatch = Stopwatch::new(1_000, 50, true, &all);
        assert!(
            [&get, &get, &set]
                .into_iter()
                .all(|stats| stopwatch.defer(stats))
        );
        assert_eq!(stopwatch.settle(1_040, 1), 30);
        assert_eq!(
            (0..99).take_while(|_| stopwatch.defer(&set)).count(),
            RUN - 1
        );
        assert_eq!(stopwatch.settle(9_999, 1), 15 * 50);
        assert_eq!((get.calls.get(), get.ticks.get()), (2, 20));
        assert_eq!((set.calls.get(), set.ticks.get()), (16, 760));
        assert_eq!(all.get(), 18);
    }
}
