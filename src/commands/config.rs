//! `CONFIG`: reading and changing settings while the server runs.
//!
//! A change holds every shard, so it is in force on every worker before its reply.

use indexmap::IndexMap;

use super::prelude::*;
use crate::config::{Flags, Setting};
use crate::util::glob;

commands! {
    "config|get pattern [pattern ...]",
        -3, [Admin, NoScript, Loading, Stale], [], [], get, "Show the settings whose names match any of some patterns.";
    "config|set name value [name value ...]",
        -4, [Admin, NoScript, Loading, Stale, AllShards, Barrier], [], [], set, "Change settings: all that are named, or none.";
    "config|resetstat",
        2, [Admin, NoScript, Loading, Stale, AllShards, Barrier], [], [], resetstat, "Put the counters of INFO back to zero.";
}

/// CONFIG GET pattern [pattern ...]
fn get(db: &mut Db, args: Args, out: Reply) -> Result {
    let mut found = IndexMap::new();
    for pattern in args {
        let has_wildcards = memchr::memchr3(b'*', b'?', b'[', pattern).is_some();
        for setting in Setting::all() {
            for name in setting.names.iter().map(|name| name.as_bytes()) {
                // A name that is given in full comes back as it was spelled.
                let spelling = match has_wildcards {
                    true if setting.flags.contains(Flags::HIDDEN) => continue,
                    true if glob::matches_ignoring_case(pattern, name) => name,
                    false if pattern.eq_ignore_ascii_case(name) => pattern,
                    _ => continue,
                };
                found
                    .entry(name)
                    .or_insert_with(|| (spelling, setting.show(db.config())));
            }
        }
    }
    out.map(found.into_values())
}

/// CONFIG SET name value [name value ...]
fn set(db: &mut Db, args: Args, out: Reply) -> Result {
    if !args.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    let changes: Vec<_> = args.pairs().collect();
    let updated = db.config().updated(&changes, db.client().is_local());
    let outcome = updated.and_then(|config| db.set_config(config));
    outcome.map_err(|error| format!("ERR {error}"))?;
    out.ok()
}

/// CONFIG RESETSTAT
fn resetstat(db: &mut Db, _: Args, out: Reply) -> Result {
    db.host().stats.iter().for_each(|stats| stats.reset());
    db.host().resident.forget_peak();
    crate::util::background::forget_freed();
    out.ok()
}
