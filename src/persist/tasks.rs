//! Which snapshot is taken when. There is one at a time, so the others wait their turn.
//!
//! Each starts in a step that holds every shard, and is finished by `baton-save`. How is the business
//! of `dump.rs`, `aof/rewrite.rs` and `lineage.rs`.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::aof::Directory;
use super::snapshot::Control;
use super::{Persistence, about, disk};
use crate::commands::{Conditions, Db};
use crate::config::{AppendFsync, Config, SavePoint};
use crate::rdb::Dialect;
use crate::shard::Waiter;
use crate::util::time;

const SYNC_PERIOD: Duration = Duration::from_secs(1);
/// How long after a failure the server tries again by itself.
const RETRY_DELAY: Duration = Duration::from_secs(5);
/// Each failed rewrite leaves one more file, so the delay doubles, this many times at most.
const MAX_DOUBLINGS: u64 = 9;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// What clients know as a background save.
    Bgsave,
    /// One that Redis would do while everyone waits, so it is never a reason to refuse another.
    QuietSave,
    Rewrite,
    /// One for replicas.
    Export,
}

pub struct Running {
    pub kind: Kind,
    pub began: Instant,
    pub control: Arc<Control>,
    draft: PathBuf,
}

#[derive(Default)]
pub struct History {
    pub count: u64,
    /// How many have failed since the last that did not.
    pub failures: u64,
    pub last_duration: Option<Duration>,
    last_end: Option<Instant>,
}

impl History {
    pub fn note(&mut self, began: Instant, has_succeeded: bool) {
        self.failures = if has_succeeded { 0 } else { self.failures + 1 };
        (self.last_duration, self.last_end) = (Some(began.elapsed()), Some(Instant::now()));
    }

    fn may_retry(&self, most_doublings: u64) -> bool {
        let delay = RETRY_DELAY * (1 << self.failures.saturating_sub(1).min(most_doublings));
        self.failures == 0 || self.last_end.is_none_or(|end| end.elapsed() >= delay)
    }
}

pub struct Tasks {
    pub running: Option<Running>,
    pub wants_bgsave: bool,
    pub wants_rewrite: bool,
    pub wants_export: Option<Dialect>,
    pub wants_quiet_save: bool,
    /// Each `SAVE` that waits for the next snapshot to begin.
    pub savers: Vec<Arc<Waiter>>,
    pub saves: History,
    pub rewrites: History,
    /// When `dump.rdb` was last written, in seconds since the epoch.
    pub last_save: u64,
    /// The count of changes at the instant that it holds.
    pub changes_saved: u64,
    /// How many keys the last snapshot read gave, and how many more had expired.
    pub last_load: (usize, usize),
    /// Set while the append-only file is on.
    pub appends_in: Option<Arc<Directory>>,
    /// A rewrite may still have it locked.
    directory: Weak<Directory>,
    last_sync: Instant,
    is_start_queued: bool,
}

impl Tasks {
    pub fn new() -> Self {
        Self {
            running: None,
            wants_bgsave: false,
            wants_rewrite: false,
            wants_export: None,
            wants_quiet_save: false,
            savers: Vec::new(),
            saves: History::default(),
            rewrites: History::default(),
            last_save: time::since_epoch().as_secs(),
            changes_saved: 0,
            last_load: (0, 0),
            appends_in: None,
            directory: Weak::new(),
            last_sync: Instant::now(),
            is_start_queued: false,
        }
    }

    pub fn is_running(&self, kind: Kind) -> bool {
        self.running.as_ref().is_some_and(|task| task.kind == kind)
    }

    pub fn open_directory(
        &mut self,
        config: &Config,
        patience: Duration,
    ) -> Result<Arc<Directory>, String> {
        let path = config.dir.join(&config.appenddirname);
        if let Some(open) = self.directory.upgrade().filter(|open| open.path == path) {
            return Ok(open);
        }
        let opened = Arc::new(Directory::open(config, patience).map_err(about(&path))?);
        self.directory = Arc::downgrade(&opened);
        Ok(opened)
    }

    fn wants_save(&self) -> bool {
        self.wants_bgsave || self.wants_quiet_save || !self.savers.is_empty()
    }

    pub fn run(&mut self, kind: Kind, draft: PathBuf) -> (Instant, Arc<Control>) {
        let (began, control) = (Instant::now(), Arc::<Control>::default());
        self.running = Some(Running {
            kind,
            began,
            control: control.clone(),
            draft,
        });
        (began, control)
    }

    pub fn cancel(&self, is_meant: impl Fn(Kind) -> bool) {
        if let Some(task) = self.running.as_ref().filter(|task| is_meant(task.kind)) {
            task.control.cancel();
            // Its job would remove it too, but the process may end first.
            _ = disk::remove(&task.draft);
        }
    }
}

impl Persistence {
    /// Asks for whatever has become due. The timer calls it.
    pub fn tick(&'static self) {
        let (host, config) = (self.host, self.host.config.load());
        if host.conditions().contains(Conditions::LOADING) {
            return;
        }
        if host.conditions().contains(Conditions::AOF_FAILED) {
            // The first failure has been logged.
            _ = self.aof.retry();
        }
        let mut tasks = self.tasks.lock();
        if tasks.appends_in.is_some()
            && config.appendfsync != AppendFsync::No
            && tasks.last_sync.elapsed() + Duration::from_secs(1) / config.hz > SYNC_PERIOD
        {
            tasks.last_sync = Instant::now();
            self.aof.want_sync();
        }
        // Otherwise a crash would bring the old keys back.
        tasks.wants_quiet_save |= host.was_replaced.swap(false, Relaxed) && !config.save.is_empty();
        if tasks.running.is_none() {
            tasks.wants_bgsave |= self.is_save_due(&tasks, &config);
            tasks.wants_rewrite |= self.is_rewrite_due(&tasks, &config);
        }
        self.start_soon(&mut tasks);
    }

    fn is_save_due(&self, tasks: &Tasks, config: &Config) -> bool {
        let changes = self.unsaved_changes(tasks);
        let seconds = time::since_epoch()
            .as_secs()
            .saturating_sub(tasks.last_save);
        let is_reached = |point: &SavePoint| changes >= point.changes && seconds > point.seconds;
        config.save.iter().any(is_reached) && tasks.saves.may_retry(0)
    }

    pub(super) fn unsaved_changes(&self, tasks: &Tasks) -> u64 {
        let changes = self.host.total(|stats| &stats.changes);
        changes.saturating_sub(tasks.changes_saved)
    }

    fn is_rewrite_due(&self, tasks: &Tasks, config: &Config) -> bool {
        let (size, base) = (
            self.aof.size.load(Relaxed),
            self.aof.base_size.load(Relaxed),
        );
        let growth = size.saturating_sub(base).saturating_mul(100) / base.max(1);
        let has_grown = size > config.auto_aof_rewrite_min_size as u64
            && (1..=growth).contains(&config.auto_aof_rewrite_percentage);
        tasks.appends_in.is_some()
            && (has_grown || !self.aof.is_complete())
            && tasks.rewrites.may_retry(MAX_DOUBLINGS)
    }

    pub(super) fn start_soon(&'static self, tasks: &mut Tasks) {
        if tasks.running.is_none()
            && (tasks.wants_save() || tasks.wants_rewrite || tasks.wants_export.is_some())
            && !std::mem::replace(&mut tasks.is_start_queued, true)
        {
            self.host.submit(self.host.all_shards(), move |db| {
                let mut tasks = self.tasks.lock();
                tasks.is_start_queued = false;
                self.start_next(db, &mut tasks);
            });
        }
    }

    /// Starts what is wanted, if nothing runs. The step holds every shard, and is no transaction.
    pub(super) fn start_next(&'static self, db: &mut Db, tasks: &mut Tasks) {
        // A replica that has dropped its data to make room must not put that on the disk.
        if tasks.running.is_some() || self.host.conditions().contains(Conditions::LOADING) {
            return;
        }
        // Constant saving must not keep a rewrite from its turn, nor the other way round.
        let was_rewrite_last = tasks.rewrites.last_end > tasks.saves.last_end;
        if let Some(dialect) = tasks.wants_export.take() {
            self.start_export(db, tasks, dialect);
        } else if tasks.wants_save() && (was_rewrite_last || !tasks.wants_rewrite) {
            self.start_save(db, tasks);
        } else if tasks.wants_rewrite
            && let Err(error) = self.start_rewrite(db.config(), tasks)
        {
            log::warn!("Cannot rewrite the append-only file: {error}");
        }
    }

    /// For the job that has been running.
    pub(super) fn end_task(&'static self, tasks: &mut Tasks) {
        tasks.running = None;
        self.start_soon(tasks);
    }
}
