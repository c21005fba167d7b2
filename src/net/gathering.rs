//! Gathers requests into few batches, when every batch has to wait for a sync.
//!
//! Planned as they trickle in, the first few requests would take all of a loop's tickets and a sync
//! each, and the rest would miss those syncs. So under `appendfsync always`, a loop plans only when
//! its last batch has come home and the replies have been sent. The quickest of those clients then
//! share the next sync with the ones that waited.

use crate::config::{AppendFsync, Config};

#[derive(Default)]
pub struct Gathering {
    /// How many batches with clients' requests are in the order.
    batches_out: usize,
    /// Whether the last of them left requests behind.
    was_full: bool,
    has_unsent_replies: bool,
}

impl Gathering {
    pub fn note_submitted(&mut self, is_full: bool) {
        (self.batches_out, self.was_full) = (self.batches_out + 1, is_full);
    }

    pub fn note_retired(&mut self) {
        (self.batches_out, self.has_unsent_replies) = (self.batches_out - 1, true);
    }

    pub fn note_polled(&mut self) {
        self.has_unsent_replies = false;
    }

    #[inline]
    pub fn should_wait(&self, config: &Config) -> bool {
        waits_for_sync(config)
            && !self.was_full
            && (self.batches_out > 0 || self.has_unsent_replies)
    }
}

#[inline]
pub fn waits_for_sync(config: &Config) -> bool {
    config.appendonly && config.appendfsync == AppendFsync::Always
}
