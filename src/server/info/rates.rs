//! The `instantaneous_` figures: how fast some counters have grown over the last moments.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::commands::Host;

/// The span of Redis's own figures.
const WINDOW: Duration = Duration::from_millis(1600);
/// Samples are no closer than this, whatever `hz` is.
const SPACING: Duration = Duration::from_millis(90);

/// Readings of the counters, the oldest first.
#[derive(Default)]
pub struct Rates(Mutex<VecDeque<(Instant, [u64; 3])>>);

#[derive(Default)]
pub struct PerSecond {
    pub commands: f64,
    pub input_bytes: f64,
    pub output_bytes: f64,
}

impl Rates {
    /// For the timer's thread.
    pub fn sample(&self, host: &Host) {
        let now = Instant::now();
        if (self.0.lock().back()).is_some_and(|(last, _)| now - *last < SPACING) {
            return;
        }
        let reading = [
            host.total(|stats| &stats.calls),
            host.total(|stats| &stats.input_bytes),
            host.total(|stats| &stats.output_bytes),
        ];
        let mut samples = self.0.lock();
        // A counter that has fallen was reset.
        samples.retain(|(at, old)| {
            now - *at <= WINDOW && old.iter().zip(&reading).all(|(old, new)| old <= new)
        });
        samples.push_back((now, reading));
    }

    pub fn per_second(&self) -> PerSecond {
        let samples = self.0.lock();
        match (samples.front(), samples.back()) {
            (Some((start, first)), Some((end, last))) if start < end => {
                let rate =
                    |at: usize| (last[at] - first[at]) as f64 / (*end - *start).as_secs_f64();
                PerSecond {
                    commands: rate(0),
                    input_bytes: rate(1),
                    output_bytes: rate(2),
                }
            }
            _ => PerSecond::default(),
        }
    }
}
