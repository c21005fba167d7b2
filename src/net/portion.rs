//! How much goes into one batch.
//!
//! A large batch spreads the cost of its ticket, and gives prefetching a long run. But it should stay
//! in the cache from planning to delivery, and other threads should be able to start on it soon.

use crate::engine::{Batch, StepCost};

const MOST_STEPS: usize = 1024;
const MOST_NANOS: u64 = 2_000_000;
/// Of requests and their expected replies together.
const MOST_BYTES: usize = 256 << 10;

/// What a step has lately cost one loop's batches.
#[derive(Default)]
pub struct Portion {
    pub step: StepCost,
}

impl Portion {
    pub fn note(&mut self, cost: StepCost) {
        self.step.nanos = self.step.nanos.midpoint(cost.nanos);
        self.step.reply_bytes = self.step.reply_bytes.midpoint(cost.reply_bytes);
    }

    /// A batch that waits for a sync does better to be large than to stay in the cache.
    #[inline]
    pub fn is_full(&self, batch: &Batch, request_bytes: usize, waits_for_sync: bool) -> bool {
        let steps = batch.step_count();
        let bytes = request_bytes + steps * self.step.reply_bytes;
        batch.has_shares()
            && (steps >= MOST_STEPS
                || steps as u64 * self.step.nanos > MOST_NANOS
                || bytes > MOST_BYTES && !waits_for_sync)
    }
}
