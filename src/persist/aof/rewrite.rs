//! Replaces the files of the append-only file with a snapshot and the writes that follow it.
//!
//! 1. A new, empty file is added to the manifest.
//! 2. One step starts a snapshot, and marks the journal: the writes after it go to the new file.
//! 3. The snapshot becomes the base, the manifest is replaced, and the old files are removed.
//!    Until they are, it lists them as history, so that after a crash the next rewrite finds them.
//!
//! At every instant the manifest's files hold every write, so a crash or a failure loses nothing.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Directory, Manifest};
use crate::commands::{Db, Readers};
use crate::config::Config;
use crate::persist::Persistence;
use crate::persist::disk::{self, Disk};
use crate::persist::encoder::write_file;
use crate::persist::snapshot::{Control, Snapshot};
use crate::persist::tasks::{Kind, Tasks};
use crate::rdb::Dialect;

/// Where the append-only file stood when its rewrite began.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The result is a base alone.
    Off,
    /// The old files lack writes, so the new one must not be listed after them.
    Incomplete,
    Complete,
}

pub struct Rewrite {
    pub directory: Arc<Directory>,
    pub stage: Stage,
    pub control: Arc<Control>,
}

impl Persistence {
    /// Nothing may be running. The snapshot begins in a later step, so any step may call this.
    pub(in crate::persist) fn start_rewrite(
        &'static self,
        config: &Config,
        tasks: &mut Tasks,
    ) -> Result<(), String> {
        tasks.wants_rewrite = false;
        let directory = tasks.open_directory(config, Duration::ZERO);
        let directory = directory.inspect_err(|_| tasks.rewrites.note(Instant::now(), false))?;
        let stage = match tasks.appends_in {
            None => Stage::Off,
            Some(_) if self.aof.is_complete() => Stage::Complete,
            Some(_) => Stage::Incomplete,
        };
        tasks.rewrites.count += 1;
        let (began, control) = tasks.run(Kind::Rewrite, directory.base_draft_path());
        let rewrite = Rewrite {
            directory,
            stage,
            control,
        };
        log::info!("Background append only file rewriting started");

        self.add_job(move |tools| {
            let outcome = rewrite.run(self, &tools.disk);
            let mut tasks = self.tasks.lock();
            if rewrite.control.check().is_ok() {
                tasks.rewrites.note(began, outcome.is_ok());
                match outcome {
                    Ok(base) if stage != Stage::Off => self.aof.note_complete(base),
                    _ => {}
                }
            }
            match rewrite.control.check().and(outcome) {
                Ok(_) => log::info!("Background AOF rewrite finished successfully"),
                Err(error) => log::warn!("Cannot rewrite the append-only file: {error}"),
            }
            drop(rewrite);
            self.end_task(&mut tasks);
        });
        Ok(())
    }

    /// Stops appending to files that no longer lead to the data. If the append-only file is on, a
    /// rewrite is then due. The step must hold every shard.
    pub(in crate::persist) fn abandon_aof(&'static self, db: &mut Db, tasks: &mut Tasks) {
        tasks.cancel(|kind| kind == Kind::Rewrite);
        tasks.wants_rewrite = tasks.appends_in.is_some();
        self.aof.note_incomplete();
        self.host.set_journal_reader(Readers::AOF, false);
        db.mark_journal(Readers::AOF, || self.aof.close());
    }
}

impl Rewrite {
    /// Returns the size of the new base.
    pub fn run(&self, persistence: &'static Persistence, disk: &Disk) -> io::Result<u64> {
        let directory = &*self.directory;
        let mut old = directory.read_manifest()?.unwrap_or_default();
        let increment = (self.stage != Stage::Off).then(|| directory.next_increment(&old));
        let file = increment.as_ref().map(|part| directory.path_of(part));
        let file = file.as_deref().map(disk::create).transpose()?;
        if self.stage == Stage::Complete {
            old.increments.extend(increment.clone());
            // One of the history's names may be in use again.
            let history = std::mem::take(&mut old.history);
            old.retire(history);
            directory.write_manifest(disk, &old)?;
        }

        let mut snapshot = self.take_snapshot(persistence, file)?;
        snapshot.preface.aux.push(("aof-base", "1".into()));
        let (draft, size) = write_file(
            disk,
            directory.base_draft_path(),
            &snapshot.preface,
            |encoder| snapshot.drain_into(encoder),
        )?;
        self.control.check()?;
        let base = directory.next_base(&old);
        draft.commit(&directory.path_of(&base))?;
        let mut new = Manifest {
            base: Some(base),
            increments: Vec::from_iter(increment),
            history: Vec::new(),
        };
        new.retire(old.parts().chain(&old.history).cloned());
        directory.write_manifest(disk, &new)?;
        if let Err(error) = directory.remove_history(disk, &mut new) {
            log::warn!("Cannot update the manifest: {error}");
        }
        Ok(size)
    }

    /// Starts a snapshot, and has the journal go to `file` from that same instant.
    fn take_snapshot(
        &self,
        persistence: &'static Persistence,
        file: Option<std::fs::File>,
    ) -> io::Result<Snapshot> {
        let (host, control) = (persistence.host, self.control.clone());
        let (begun, outcome) = crossbeam_channel::bounded(1);
        host.submit(host.all_shards(), move |db| {
            // Switching the file off cancels, in a step that holds every shard.
            if control.check().is_err() {
                return;
            }
            let snapshot = Snapshot::begin(db, host, control, Dialect::Redis);
            host.set_journal_reader(Readers::AOF, file.is_some());
            db.mark_journal(Readers::AOF, move || {
                let switched = file.map_or(Ok(()), |file| persistence.aof.switch_to(file, 0));
                assert!(begun.send((snapshot, switched)).is_ok(), "it is waited for");
            });
        });
        let (snapshot, switched) = outcome
            .recv()
            .map_err(|_| io::Error::other("it was cancelled"))?;
        switched.map(|()| snapshot)
    }
}
