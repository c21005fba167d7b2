//! Keeps the data across restarts, in Redis's own files: snapshots, and the append-only file.
//!
//! ```text
//! steps ─▶ journal ─▶ the retiring thread writes ─▶ baton-sync syncs        aof/writer.rs
//!   └────▶ the shards' walks ─▶ baton-save writes dump.rdb or a new base    snapshot.rs
//! ```
//!
//! `baton-save` does one job at a time: loading, a snapshot, a rewrite. `tasks.rs` decides which is
//! next. Neither thread is ever waited for by a step, except one that is about to end the process.

mod aof;
mod commands;
mod disk;
mod dump;
mod encoder;
mod info;
mod lifecycle;
mod lineage;
mod load;
mod snapshot;
mod startup;
mod tasks;

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::OnceLock;
use std::thread;

use crossbeam_channel::Sender;
use parking_lot::Mutex;

use self::aof::AofWriter;
pub use self::aof::{Extent, Manifest, Replay, read_commands};
pub use self::commands::{AOF_IS_OFF, debug_loadaof, debug_reload};
use self::disk::Disk;
pub use self::lineage::{Aux, Lineage, REPLICATION_ID};
pub use self::load::Dataset;
pub use self::snapshot::Snapshot;
use self::startup::Progress;
use self::tasks::Tasks;
use crate::commands::{Blocked, Commands, Db, Host, Row};
use crate::engine::Sink;
use crate::resp::{Replies, Writer};
use crate::shard::Waiter;
use crate::util::memory;

pub const FAMILIES: &[&[Row]] = &[commands::ROWS];

/// Replaying runs steps, which need as much stack as on a worker.
const STACK_BYTES: usize = 8 << 20;

/// The service by which steps find [`Persistence`], which is made after the host.
#[derive(Default)]
pub struct Service(OnceLock<Persistence>);

/// What `baton-save` owns.
struct Tools {
    disk: Disk,
    replay: Box<dyn Replay + Send>,
}

type Job = Box<dyn FnOnce(&mut Tools) + Send>;

pub struct Persistence {
    pub host: &'static Host,
    /// The same, for as long as jobs need it.
    this: OnceLock<&'static Self>,
    aof: AofWriter,
    tasks: Mutex<Tasks>,
    /// Held while `dump.rdb` is replaced, so that an older snapshot never replaces a newer one.
    dump_file: Mutex<()>,
    progress: Progress,
    jobs: OnceLock<Sender<Job>>,
    lineage: &'static dyn Lineage,
}

impl Persistence {
    pub fn new(host: &'static Host, lineage: &'static dyn Lineage) -> &'static Self {
        let this = host.service::<Service>().0.get_or_init(|| Self {
            host,
            this: OnceLock::new(),
            aof: AofWriter::new(host),
            tasks: Mutex::new(Tasks::new()),
            dump_file: Mutex::default(),
            progress: Progress::default(),
            jobs: OnceLock::new(),
            lineage,
        });
        this.this.get_or_init(|| this)
    }

    pub fn of(host: &Host) -> &'static Self {
        host.service::<Service>().0.wait().this.wait()
    }

    /// Where the journal's records for the append-only file go.
    pub fn sink(&'static self) -> &'static dyn Sink {
        &self.aof
    }

    /// Starts both threads. Call it before pinning, which they would inherit.
    pub fn start(&'static self, replay: Box<dyn Replay + Send>) -> io::Result<()> {
        let (queue, jobs) = crossbeam_channel::unbounded::<Job>();
        self.jobs.get_or_init(|| queue);
        let backend = self.host.config.load().io_backend;
        let named = |name: &str| thread::Builder::new().name(name.into());
        // A ring would pass each sync on to a thread of the kernel's, at the cost of two more wake-ups.
        named("baton-sync").spawn(move || self.aof.keep_syncing(&Disk::Plain))?;
        let work = move || {
            memory::count_this_thread_apart();
            let disk = Disk::open(backend);
            let mut tools = Tools { disk, replay };
            jobs.iter().for_each(|job| job(&mut tools));
        };
        named("baton-save").stack_size(STACK_BYTES).spawn(work)?;
        Ok(())
    }

    fn add_job(&self, job: impl FnOnce(&mut Tools) + Send + 'static) {
        let sent = self.jobs.wait().send(Box::new(job));
        assert!(sent.is_ok(), "the thread never ends");
    }

    /// Runs `work` in a step that holds every shard, and waits for it. Only for a job.
    fn in_step<R: Send + 'static>(&self, work: impl FnOnce(&mut Db) -> R + Send + 'static) -> R {
        let (done, outcome) = crossbeam_channel::bounded(1);
        let run = move |db: &mut Db| _ = done.send(work(db));
        self.host.submit(self.host.all_shards(), run);
        outcome.recv().expect("every chore runs")
    }
}

/// Reads a snapshot, a file of commands, or all that a manifest lists, and changes nothing. Either
/// way the text is for people.
pub fn check(path: &Path, commands: &Commands) -> Result<String, String> {
    match path.extension().is_some_and(|suffix| suffix == "manifest") {
        true => aof::check_manifest(path, commands),
        false => aof::check_file(path, commands),
    }
}

/// Answers a suspended command, unless it has timed out or its client has gone.
fn answer(host: &Host, waiter: &Waiter, write: impl FnOnce(&mut Writer)) {
    if let Some(blocked) = Blocked::claim(waiter, host) {
        let mut reply = Replies::default();
        write(&mut Writer::new(&mut reply, blocked.caller.protocol));
        host.runtime.answer(blocked.client, reply);
    }
}

/// Puts a file's name before what is said of it.
fn about<T: Display>(path: &Path) -> impl Fn(T) -> String {
    move |text| format!("{}: {text}", path.display())
}
