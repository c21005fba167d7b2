//! What a change of settings, and the end of the process, mean for the files.

use std::time::Duration;

use super::Persistence;
use super::disk::Disk;
use crate::commands::{Conditions, Db};
use crate::config::{Config, UpdateError};

impl Persistence {
    /// Puts new settings in force. Nothing may refuse them after this.
    pub fn reconfigure(&'static self, db: &mut Db, new: &Config) -> Result<(), UpdateError> {
        let old = db.config();
        let is_switched = new.appendonly != old.appendonly;
        if new.dir != old.dir && new.appendonly && old.appendonly {
            return Err(UpdateError::refused(b"dir", "turn appendonly off first"));
        }
        if is_switched && self.host.conditions().contains(Conditions::LOADING) {
            return Err(UpdateError::refused(
                b"appendonly",
                "the data is still loading",
            ));
        }
        let mut tasks = self.tasks.lock();
        if is_switched {
            let directory = new
                .appendonly
                .then(|| tasks.open_directory(new, Duration::ZERO));
            let refused = |cause| UpdateError::refused(b"appendonly", cause);
            tasks.appends_in = directory.transpose().map_err(refused)?;
            self.abandon_aof(db, &mut tasks);
            if new.appendonly && tasks.running.is_none() {
                self.start_rewrite(new, &mut tasks).map_err(refused)?;
            }
        }
        self.review_writes(&tasks, new);
        Ok(())
    }

    /// Does what must be done before the process ends, or says why it should not end. `saves`
    /// overrides the settings, and needs a step that holds every shard. [`Self::finish`] follows.
    pub fn prepare_to_stop(&self, db: &Db, saves: Option<bool>) -> Result<(), String> {
        // Half of the data must not replace the whole.
        if self.host.conditions().contains(Conditions::LOADING) {
            return Ok(());
        }
        let mut outcome = Ok(());
        if saves.unwrap_or(!db.config().save.is_empty()) {
            log::info!("Saving the final RDB snapshot before exiting");
            let failure = |error| format!("Error trying to save the DB, can't exit: {error}");
            outcome = self.save_now(db).map_err(failure);
        }
        if db.config().appendonly && !self.aof.is_complete() {
            return Err("Writing initial AOF, can't exit".into());
        }
        let failure = |error| format!("Cannot write the append-only file, can't exit: {error}");
        outcome.and(self.aof.retry().map_err(failure))
    }

    /// The last thing before the process ends.
    pub fn finish(&self) {
        self.tasks.lock().cancel(|_| true);
        if let Err(error) = self.aof.sync(&Disk::Plain) {
            log::warn!("Cannot sync the append-only file: {error}");
        }
    }
}
