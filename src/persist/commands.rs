//! Commands that save, or wait for a disk. None makes other clients wait with it.

use super::aof;
use super::load::Dataset;
use super::tasks::Kind;
use super::{Persistence, answer};
use crate::commands::prelude::*;
use crate::commands::{Conditions, Readers};

commands! {
    "save",
        1, [Admin, NoScript, NoAsyncLoading, NoMulti, AllShards, Barrier], [], [], save, "Write a snapshot, and reply once it is on the disk.";
    "bgsave [SCHEDULE]",
        -1, [Admin, NoScript, NoAsyncLoading, AllShards], [], [], bgsave, "Start writing a snapshot.";
    "lastsave",
        1, [Loading, Stale, Fast, AllShards], [], [Admin, Dangerous], lastsave, "Get the time of the last snapshot.";
    "bgrewriteaof",
        1, [Admin, NoScript, NoAsyncLoading, AllShards], [], [], bgrewriteaof, "Start making the append-only file short again.";
}

const SAVE_RUNS: Error = Error::new("ERR Background save already in progress");
pub const AOF_IS_OFF: Error =
    Error::new("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.");

/// The wait of a command that another thread answers.
struct Job;

impl Wait for Job {
    fn time_out(&self, writer: &mut Writer) {
        writer.error(b"ERR The wait was ended before the work was done");
    }
}

/// SAVE
fn save(db: &mut Db, _: Args, out: Reply) -> Result {
    let persistence = Persistence::of(db.host());
    let mut tasks = persistence.tasks.lock();
    if tasks.is_running(Kind::Bgsave) {
        return Err(SAVE_RUNS);
    }
    if !db.can_block() {
        return Err(Error::new("ERR SAVE cannot wait here"));
    }
    let (waiter, replied) = db.suspend(Timeout(None), Job, out);
    tasks.savers.push(waiter);
    persistence.start_next(db, &mut tasks);
    Ok(replied)
}

/// BGSAVE [SCHEDULE]
fn bgsave(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let may_wait = args.accept("SCHEDULE") || db.is_nested();
    args.finish()?;
    let persistence = Persistence::of(db.host());
    let mut tasks = persistence.tasks.lock();
    if tasks.is_running(Kind::Bgsave) {
        return Err(SAVE_RUNS);
    }
    let is_scheduled = tasks.is_running(Kind::Rewrite) || db.is_nested();
    if is_scheduled && !may_wait {
        return Err(Error::new(
            "ERR Another child process is active (AOF?): can't BGSAVE right now. \
             Use BGSAVE SCHEDULE to have it start once that is done.",
        ));
    }
    tasks.wants_bgsave = true;
    if is_scheduled {
        return out.status("Background saving scheduled");
    }
    persistence.start_next(db, &mut tasks);
    out.status("Background saving started")
}

/// LASTSAVE
fn lastsave(db: &mut Db, _: Args, out: Reply) -> Result {
    out.value(Persistence::of(db.host()).tasks.lock().last_save)
}

/// BGREWRITEAOF
fn bgrewriteaof(db: &mut Db, _: Args, out: Reply) -> Result {
    let persistence = Persistence::of(db.host());
    let mut tasks = persistence.tasks.lock();
    if tasks.is_running(Kind::Rewrite) {
        return Err(Error::new(
            "ERR Background append only file rewriting already in progress",
        ));
    }
    if tasks.running.is_some() || db.is_nested() {
        tasks.wants_rewrite = true;
        return out.status("Background append only file rewriting scheduled");
    }
    let started = persistence.start_rewrite(db.config(), &mut tasks);
    started.map_err(|cause| format!("ERR Can't execute an AOF background rewriting. {cause}"))?;
    out.status("Background append only file rewriting started")
}

/// DEBUG RELOAD [NOSAVE]
pub fn debug_reload(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let saves = !args.accept("NOSAVE");
    args.finish()?;
    if db.host().conditions().contains(Conditions::LOADING) {
        return Err(Error::new("ERR The data is still loading"));
    }
    let persistence = Persistence::of(db.host());
    if saves {
        let saved = persistence.save_now(db);
        saved.map_err(|error| format!("ERR Cannot save: {error}"))?;
    }
    let dataset = persistence.read_snapshot();
    let dataset = dataset.and_then(|dataset| dataset.ok_or("there is none".into()));
    let installed = dataset.and_then(|dataset| dataset.install(db));
    installed.map_err(|cause| format!("ERR Error trying to load the RDB dump: {cause}"))?;
    out.ok()
}

/// DEBUG LOADAOF
pub fn debug_loadaof(db: &mut Db, _: Args, out: Reply) -> Result {
    let (persistence, is_on) = (Persistence::of(db.host()), db.config().appendonly);
    if !db.can_block()
        || db.config().replicaof.is_some()
        || db.host().conditions().contains(Conditions::LOADING)
    {
        return Err(Error::new("ERR The append-only file cannot be loaded now"));
    }
    let directory = (persistence.tasks.lock()).open_directory(db.config(), Default::default());
    let directory = directory.map_err(|cause| format!("ERR {cause}"))?;
    let (host, (waiter, replied)) = (persistence.host, db.suspend(Timeout(None), Job, out));
    host.set_condition(Conditions::LOADING, true);
    persistence.add_job(move |tools| {
        // Once the marker has run, every write is in the file.
        let (flushed, is_flushed) = crossbeam_channel::bounded(1);
        persistence.in_step(move |db| {
            host.set_journal_reader(Readers::AOF, false);
            db.mark_journal(Readers::AOF, move || _ = flushed.send(()));
        });
        _ = is_flushed.recv();
        let emptied = persistence.install(Dataset::default());
        let load = |()| aof::load(persistence, &directory, &tools.disk, &mut *tools.replay);
        if let Err(cause) = emptied.and_then(load) {
            log::error!("{cause}");
            std::process::exit(1);
        }
        if !is_on {
            persistence.in_step(move |_| host.set_journal_reader(Readers::AOF, false));
            persistence.aof.note_incomplete();
            persistence.aof.close();
        }
        persistence.end_loading();
        answer(host, &waiter, |writer| _ = writer.status(b"OK"));
    });
    Ok(replied)
}
