//! Writing `dump.rdb`, in the background or at once, and refusing writes while that fails.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use super::disk::Disk;
use super::encoder::{Preface, write_file};
use super::snapshot::{Snapshot, write_at_once};
use super::tasks::{Kind, Tasks};
use super::{Persistence, answer};
use crate::commands::{Conditions, Db};
use crate::config::Config;
use crate::rdb::Dialect;
use crate::util::time;

impl Persistence {
    pub(super) fn start_save(&'static self, db: &mut Db, tasks: &mut Tasks) {
        let kind = match std::mem::take(&mut tasks.wants_bgsave) {
            true => Kind::Bgsave,
            false => Kind::QuietSave,
        };
        tasks.wants_quiet_save = false;
        tasks.saves.count += 1;
        let savers = std::mem::take(&mut tasks.savers);
        let (draft, path) = dump_paths(db.config(), "");
        let (began, control) = tasks.run(kind, draft.clone());
        let mut snapshot = Snapshot::begin(db, self.host, control.clone(), Dialect::Redis);
        let stamp = self.lineage.stamp(db);
        let changes = self.host.total(|stats| &stats.changes);
        log::info!("Background saving started");

        self.add_job(move |tools| {
            snapshot
                .preface
                .aux
                .extend(stamp.recv().expect("every step retires"));
            let written = write_file(&tools.disk, draft, &snapshot.preface, |encoder| {
                snapshot.drain_into(encoder)
            });
            let outcome = written.and_then(|(draft, _)| {
                let _alone = self.dump_file.lock();
                control.check().and_then(|()| draft.commit(&path))
            });
            drop(snapshot);
            let mut tasks = self.tasks.lock();
            match &outcome {
                Ok(()) => self.note_saved(&mut tasks, began, changes),
                Err(error) => {
                    log::warn!("Cannot save {}: {error}", path.display());
                    if kind == Kind::Bgsave && control.check().is_ok() {
                        tasks.saves.note(began, false);
                        self.review_writes(&tasks, &self.host.config.load());
                    }
                }
            }
            self.end_task(&mut tasks);
            drop(tasks);
            for saver in savers {
                answer(self.host, &saver, |writer| match &outcome {
                    Ok(()) => _ = writer.status(b"OK"),
                    Err(error) => _ = writer.error(format!("ERR Cannot save: {error}").as_bytes()),
                });
            }
        });
    }

    /// Saves on this thread, while everyone waits. The step must hold every shard.
    pub(super) fn save_now(&self, db: &Db) -> io::Result<()> {
        self.tasks.lock().cancel(|kind| kind != Kind::Rewrite);
        let (began, (draft, path)) = (Instant::now(), dump_paths(db.config(), "-now"));
        let mut preface = Preface::of(db);
        preface.aux.extend(self.lineage.stamp_if_still());
        let disk = Disk::Plain;
        let (draft, _) = write_file(&disk, draft, &preface, |encoder| {
            write_at_once(db, &preface.style, encoder)
        })?;
        let alone = self.dump_file.lock();
        draft.commit(&path)?;
        drop(alone);
        let mut tasks = self.tasks.lock();
        tasks.saves.count += 1;
        self.note_saved(&mut tasks, began, self.host.total(|stats| &stats.changes));
        Ok(())
    }

    fn note_saved(&self, tasks: &mut Tasks, began: Instant, changes: u64) {
        log::info!("DB saved on disk");
        tasks.saves.note(began, true);
        tasks.changes_saved = tasks.changes_saved.max(changes);
        tasks.last_save = time::since_epoch().as_secs();
        self.review_writes(tasks, &self.host.config.load());
    }

    pub(super) fn review_writes(&self, tasks: &Tasks, config: &Config) {
        let minds = config.stop_writes_on_bgsave_error && !config.save.is_empty();
        self.host.set_condition(
            Conditions::SNAPSHOT_FAILED,
            minds && tasks.saves.failures > 0,
        );
    }
}

/// Where a snapshot is written, and where it then goes.
fn dump_paths(config: &Config, suffix: &str) -> (PathBuf, PathBuf) {
    let draft = format!("temp-{}{suffix}.rdb", std::process::id());
    (config.dir.join(draft), config.dir.join(&config.dbfilename))
}
