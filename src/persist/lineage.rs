//! What replication needs of snapshots and of the append-only file.

use std::fs::File;
use std::io::{self, BufRead};
use std::path::PathBuf;
use std::sync::Arc;

use crossbeam_channel::Receiver;

use super::load::{self, Dataset, Options};
use super::snapshot::Snapshot;
use super::tasks::{Kind, Tasks};
use super::{AOF_IS_OFF, Persistence, answer, disk};
use crate::commands::{Db, Host};
use crate::rdb::Dialect;
use crate::shard::Waiter;

/// Facts about a snapshot, by name.
pub type Aux = Vec<(&'static str, String)>;

/// A snapshot with this fact may be followed by a stream of commands, which has its own deletions.
pub const REPLICATION_ID: &str = "repl-id";

/// Whoever knows where the data stands in a replication stream. Each step holds every shard.
pub trait Lineage: Sync {
    /// What a snapshot that begins in this step should say, which is known once the step retires.
    fn stamp(&'static self, db: &mut Db) -> Receiver<Aux>;

    /// Likewise at once, or nothing if writes may be on their way.
    fn stamp_if_still(&self) -> Aux;

    /// Says that the server is starting with this data.
    fn resume_from(&'static self, db: &mut Db, dataset: &Dataset);

    /// Takes the snapshot that was asked for, in the step that began it. Returns the job of sending it.
    fn export(&'static self, db: &mut Db, snapshot: Snapshot) -> Box<dyn FnOnce() + Send>;
}

/// A primary may not say how long its snapshot is. Its counts of keys are believed up to this length.
const LIKELY_LEN: u64 = 256 << 20;

impl Dataset {
    /// Reads a primary's snapshot, expired keys and all.
    pub fn read(source: impl BufRead, host: &Host) -> Result<Self, String> {
        load::read(source, LIKELY_LEN, &Options::for_host(host, None))
    }

    pub fn fact(&self, name: &str) -> Option<&[u8]> {
        let found = self.aux.iter().find(|(it, _)| it == name.as_bytes());
        found.map(|(_, value)| &**value)
    }
}

impl Persistence {
    /// Has [`Lineage::export`] called when no other snapshot is in the way.
    pub fn want_export(&'static self, dialect: Dialect) {
        let mut tasks = self.tasks.lock();
        tasks.wants_export = Some(dialect);
        self.start_soon(&mut tasks);
    }

    pub(super) fn start_export(&'static self, db: &mut Db, tasks: &mut Tasks, dialect: Dialect) {
        let (_, control) = tasks.run(Kind::Export, PathBuf::new());
        let snapshot = Snapshot::begin(db, self.host, control, dialect);
        let send = self.lineage.export(db, snapshot);
        self.add_job(move |_| {
            send();
            self.end_task(&mut self.tasks.lock());
        });
    }

    /// An empty file in `dir` that has no name.
    pub fn scratch_file(&self) -> io::Result<File> {
        let name = format!("temp-{}-sync.rdb", std::process::id());
        let path = self.host.config.load().dir.join(name);
        let file = disk::create(&path)?;
        disk::remove(&path).map(|()| file)
    }

    /// Puts other data in the place of the server's. The append-only file no longer leads to it, so
    /// that keeps the old data, whole, until it has been rewritten. The step must hold every shard.
    pub fn replace_data(&'static self, db: &mut Db, dataset: Dataset) -> Result<(), String> {
        let keys = dataset.keys;
        dataset.install(db)?;
        db.count_changes(keys.max(1));
        let mut tasks = self.tasks.lock();
        if tasks.appends_in.is_some() {
            self.abandon_aof(db, &mut tasks);
            self.start_soon(&mut tasks);
        }
        Ok(())
    }

    /// The append-only file's position after all that has retired.
    pub fn aof_position(&self) -> u64 {
        self.aof.position()
    }

    /// Whether a power cut would now spare everything up to that position.
    pub fn is_durable(&self, position: u64) -> bool {
        self.aof.is_durable(position)
    }

    /// Ends a wait once all that has retired is durable, which needs the file to be on.
    pub fn conclude_when_durable(&self, waiter: Arc<Waiter>, is_on: bool) {
        match is_on {
            true => self.aof.answer_when_durable(waiter),
            false => answer(self.host, &waiter, |writer| {
                _ = writer.error(AOF_IS_OFF.text())
            }),
        }
    }
}
