//! Ending the process, by command or by signal.
//!
//! The last snapshot is taken in a step that holds every shard, and the process ends when that step
//! retires. By then every earlier write is in the append-only file, and no later one is acknowledged.
//! Where there is a replication stream, writes are paused first, and replicas get time to catch up.

use std::time::Duration;

use signal_hook::consts::SIGINT;

use super::process;
use crate::commands::prelude::*;
use crate::commands::{Blocked, Conditions, Flags, Host, Readers};
use crate::config::StopOptions;
use crate::persist::Persistence;
use crate::replication::Replication;

commands! {
    "shutdown [NOSAVE | SAVE] [NOW] [FORCE] [ABORT]",
        -1, [Admin, NoScript, Loading, Stale, NoMulti, AllowBusy, AllShards, Barrier], [], [], shutdown, "Stop the server.";
}

const FAILED: Error = Error::new("ERR Errors trying to SHUTDOWN. Check logs.");

/// The wait of a `SHUTDOWN`, which is answered only if the server goes on.
struct Stopping;

impl Wait for Stopping {
    fn time_out(&self, writer: &mut Writer) {
        writer.error(FAILED.text());
    }
}

/// SHUTDOWN [NOSAVE | SAVE] [NOW] [FORCE] [ABORT]
fn shutdown(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let replication = Replication::of(db.host());
    if args.len() == 1 && args.accept("ABORT") {
        return match db.holds_all() && replication.call_off_stop(db) {
            true => out.ok(),
            false => Err(Error::new("ERR No shutdown in progress.")),
        };
    }
    let mut options = StopOptions::default();
    if !args.all(|word| options.add(word)) {
        return Err(Error::SYNTAX);
    }
    if options.saves != Some(false) {
        // A busy script has the data half changed.
        (db.host().conditions() & Conditions::BUSY).admit(Flags::default())?;
    }
    if db.can_block() && has_stream_to_end(db) {
        let (waiter, replied) = db.suspend(Timeout(None), Stopping, out);
        let farewell = move |db: &mut Db, goes_ahead| {
            let will_end = goes_ahead && stop(db, options);
            if !will_end {
                Blocked::conclude(&waiter, db.host());
            }
            will_end
        };
        replication.wind_down(db, patience(db, options), Box::new(farewell));
        return Ok(replied);
    }
    if !stop(db, options) {
        return Err(FAILED);
    }
    // The process ends before this can leave.
    out.ok()
}

pub fn on_signal(host: &'static Host, signal: i32) {
    let config = host.config.load();
    let options = match signal {
        SIGINT => config.shutdown_on_sigint,
        _ => config.shutdown_on_sigterm,
    };
    log::info!("Asked to stop by a signal");
    if host.conditions().intersects(Conditions::BUSY) {
        if !options.saves.unwrap_or(!config.save.is_empty()) {
            exit(Persistence::of(host));
        }
        log::warn!("The last snapshot must wait for a script. SHUTDOWN NOSAVE stops without it");
    }
    host.submit(host.all_shards(), move |db| {
        let farewell = move |db: &mut Db, goes_ahead| goes_ahead && stop(db, options);
        match has_stream_to_end(db) {
            true => Replication::of(host).wind_down(db, patience(db, options), Box::new(farewell)),
            false => _ = farewell(db, true),
        }
    });
}

fn has_stream_to_end(db: &Db) -> bool {
    db.holds_all() && Replication::of(db.host()).has_stream()
}

fn patience(db: &Db, options: StopOptions) -> Duration {
    match options.is_urgent {
        true => Duration::ZERO,
        false => Duration::from_secs(db.config().shutdown_timeout),
    }
}

/// Says whether the process will end.
fn stop(db: &mut Db, options: StopOptions) -> bool {
    let persistence = Persistence::of(db.host());
    if !db.holds_all() {
        if options.saves != Some(false) {
            return false;
        }
        exit(persistence);
    }
    // A sentinel has no data, and may share its directory with a server that has.
    let saves = if db.config().is_sentinel {
        Some(false)
    } else {
        options.saves
    };
    if let Err(cause) = persistence.prepare_to_stop(db, saves) {
        log::warn!("{cause}");
        if !options.is_forced {
            log::warn!("Errors trying to shut down the server. SHUTDOWN FORCE stops it regardless");
            return false;
        }
    }
    db.mark_journal(Readers::empty(), || exit(persistence));
    true
}

fn exit(persistence: &Persistence) -> ! {
    persistence.finish();
    process::exit(&persistence.host.config.load())
}
