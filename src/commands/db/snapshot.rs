//! Taking a snapshot of the keys, and putting loaded keys in their place.

use super::Db;
use crate::shard::{Keys, Saver};

impl Db<'_> {
    /// Starts a snapshot of this instant, with a saver for each shard's part of each database that
    /// has keys. The step must hold every shard, and [`Self::save_slice`] must follow on each.
    pub fn begin_snapshot(&mut self, mut saver_for: impl FnMut(u16) -> Box<dyn Saver>) {
        debug_assert!(self.holds_all());
        for shard in &mut self.shards {
            for (index, database) in (0..=u16::MAX).zip(&mut shard.databases) {
                if !database.keys.table().is_empty() {
                    database.keys.begin_snapshot(saver_for(index));
                }
            }
        }
    }

    /// Saves a slice of the one shard that the step holds, and says whether there is more.
    pub fn save_slice(&mut self) -> bool {
        let has_more = self.shards[0].save_slice();
        self.publish_retention(0);
        has_more
    }

    /// Says whether one of the shards held has flushed keys that wait for a snapshot.
    pub(super) fn publish_retention(&self, shard: usize) {
        let index = self.held.iter().nth(shard).expect("it is held");
        let retains = self.shards[shard].retains_keys();
        self.host.budget.note_retention(index, retains);
    }

    /// Replaces every key with those given by shard and database, of which the last may be missing.
    /// The step must hold every shard.
    pub fn install(&mut self, mut shards: Vec<Vec<Keys>>) {
        debug_assert!(self.holds_all());
        shards.resize_with(self.shards.len(), Vec::new);
        for (shard, mut databases) in shards.into_iter().enumerate() {
            databases.resize_with(self.config().databases, Keys::default);
            for (index, keys) in (0..=u16::MAX).zip(databases) {
                self.in_database(index, |db| db.replace_keys(shard, keys));
            }
        }
    }
}
