//! Whether to poll for a moment before sleeping.
//!
//! Being woken costs more than serving a request, so polling nearly doubles a lone client's rate.
//! It is done only while it pays: each fruitless poll doubles the number of short sleeps that must
//! pass before the next, and long sleeps do not count, so an idle server never polls.

use std::time::Duration;

pub const POLL_WINDOW: Duration = Duration::from_micros(100);
const MAX_PENALTY: u32 = 256;

/// Tries a kind of wait ever more seldom while it does not pay.
#[derive(Default)]
pub struct Backoff {
    penalty: u32,
    passes_owed: u32,
}

impl Backoff {
    pub fn is_over(&self) -> bool {
        self.passes_owed == 0
    }

    pub fn note(&mut self, paid_off: bool) {
        if paid_off {
            self.penalty -= self.penalty.div_ceil(8);
        } else {
            self.penalty = (self.penalty * 2 + 1).min(MAX_PENALTY);
            self.passes_owed = self.penalty;
        }
    }

    /// Counts a chance to try.
    pub fn pass(&mut self) {
        self.passes_owed = self.passes_owed.saturating_sub(1);
    }
}

#[derive(Default)]
pub struct Pace(Backoff);

impl Pace {
    pub fn should_poll(&self) -> bool {
        self.0.is_over()
    }

    pub fn polled(&mut self, paid_off: bool) {
        self.0.note(paid_off);
    }

    pub fn slept(&mut self, time: Duration) {
        if time < POLL_WINDOW {
            self.0.pass();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 waits begin with a poll, when a poll and a sleep end as given.
    fn polls(pays_off: bool, sleep: Duration) -> usize {
        let mut pace = Pace::default();
        let wait = |_: &u32| {
            let polls = pace.should_poll();
            if polls {
                pace.polled(pays_off);
            }
            if !(polls && pays_off) {
                pace.slept(sleep);
            }
            polls
        };
        (0..1_000).filter(wait).count()
    }

    #[test]
    fn polls_only_while_it_pays() {
        assert_eq!(polls(true, POLL_WINDOW / 2), 1_000);
        assert_eq!(polls(false, POLL_WINDOW * 100), 1);
        // A client on the same core answers soon after a sleep, but never during a poll.
        assert!(polls(false, POLL_WINDOW / 2) < 15);
    }
}
