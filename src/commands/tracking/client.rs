//! The subcommands of `CLIENT` that are about tracking.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};
use std::sync::atomic::Ordering::Relaxed;

use super::{Mode, Prefix, Tracker};
use crate::commands::prelude::*;

commands! {
    "client|tracking <ON | OFF> [REDIRECT id] [PREFIX prefix ...] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
        -3, [NoScript, Loading, Stale, AllShards, Barrier], [], [Connection], tracking, "Start or stop being told when cached keys change.";
    "client|caching <YES | NO>",
        3, [NoScript, Loading, Stale], [], [Connection], caching, "Say whether the next command's keys are to be tracked.";
    "client|getredir",
        2, [NoScript, Loading, Stale], [], [Connection], getredir, "Get the ID of the client that receives this one's invalidations.";
    "client|trackinginfo",
        2, [NoScript, Loading, Stale], [], [Connection], trackinginfo, "Describe this connection's tracking.";
}

/// CLIENT TRACKING <ON | OFF> [REDIRECT id] [PREFIX prefix ...] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]
fn tracking(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let switch = args.keyword().ok_or(Error::SYNTAX)?;
    let (mut mode, mut redirect, mut prefixes) = (Mode::ON, None, Vec::new());
    while let Some(option) = args.keyword() {
        match (&*option, args.is_empty()) {
            (b"BCAST", _) => mode |= Mode::BCAST,
            (b"OPTIN", _) => mode |= Mode::OPTIN,
            (b"OPTOUT", _) => mode |= Mode::OPTOUT,
            (b"NOLOOP", _) => mode |= Mode::NOLOOP,
            (b"PREFIX", false) => prefixes.push(args.bytes()?),
            (b"REDIRECT", false) if redirect.is_some() => {
                return Err(Error::new(
                    "ERR A client can only redirect to a single other client",
                ));
            }
            (b"REDIRECT", false) => {
                let absent = Error::new("ERR The client ID you want redirect to does not exist");
                redirect = Some(db.host().client(args.parse()?).ok_or(absent)?.id);
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    match &*switch {
        b"ON" => {
            check_mode(db.caller.tracking, mode, !prefixes.is_empty())?;
            let mut prefixes = disjoint(db, &prefixes)?;
            if mode.contains(Mode::BCAST) && prefixes.is_empty() {
                prefixes.insert(Prefix::default());
            }
            db.host().tracking.start(Tracker {
                client: db.client().clone(),
                mode,
                redirect,
                is_broken: false.into(),
                prefixes,
            });
            db.begin_tracking(mode);
        }
        b"OFF" => {
            db.host().tracking.stop(db.client().id);
            db.caller.tracking = Mode::empty();
        }
        _ => return Err(Error::SYNTAX),
    }
    out.ok()
}

fn check_mode(old: Mode, new: Mode, has_prefixes: bool) -> Result<()> {
    const FIRST: &str =
        "before disabling tracking for this client, and then re-enabling it with a different mode.";
    let (broadcasts, options) = (new.contains(Mode::BCAST), Mode::OPTIN | Mode::OPTOUT);
    let fault = if has_prefixes && !broadcasts {
        "PREFIX option requires BCAST mode to be enabled"
    } else if !old.is_empty() && old.contains(Mode::BCAST) != broadcasts {
        &format!("You can't switch BCAST mode on/off {FIRST}")
    } else if broadcasts && new.intersects(options) {
        "OPTIN and OPTOUT are not compatible with BCAST"
    } else if new.contains(options) {
        "You can't specify both OPTIN mode and OPTOUT mode"
    } else if (old | new).contains(options) {
        &format!("You can't switch OPTIN/OPTOUT mode {FIRST}")
    } else {
        return Ok(());
    };
    Err(format!("ERR {fault}").into())
}

/// Checks that no prefix begins another, among these and those that the client has.
fn disjoint(db: &Db, prefixes: &[&[u8]]) -> Result<BTreeSet<Prefix>> {
    let overlap = |one: &[u8], which: &str, other: &[u8]| {
        let (which, rule) = (
            which.as_bytes(),
            b"'. Prefixes for a single client must not overlap.",
        );
        Error::joined(&[
            b"ERR Prefix '",
            one,
            b"' overlaps with ",
            which,
            b" prefix '",
            other,
            rule,
        ])
    };
    let trackers = db.host().tracking.trackers.read();
    let old = trackers.by_id.get(&db.client().id).map(|old| &old.prefixes);
    let mut new = BTreeSet::new();
    for &prefix in prefixes {
        if let Some(known) = old.and_then(|old| overlapping(old, prefix)) {
            return Err(overlap(prefix, "an existing", known));
        }
        if let Some(earlier) = overlapping(&new, prefix) {
            return Err(overlap(earlier, "another provided", prefix));
        }
        new.insert(prefix.into());
    }
    Ok(new)
}

/// In a sorted set without overlaps, only a neighbour can overlap, or the empty prefix.
fn overlapping<'s>(set: &'s BTreeSet<Prefix>, prefix: &[u8]) -> Option<&'s Prefix> {
    let before = set
        .range::<[u8], _>((Unbounded, Included(prefix)))
        .next_back();
    let after = set.range::<[u8], _>((Included(prefix), Unbounded)).next();
    let mut candidates = [set.first(), before, after].into_iter().flatten();
    candidates.find(|other| prefix.starts_with(other) || other.starts_with(prefix))
}

/// CLIENT CACHING <YES | NO>
fn caching(db: &mut Db, mut args: Args, out: Reply) -> Result {
    if db.caller.tracking.is_empty() {
        return Err(Error::new(
            "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN \
             or OPTOUT mode enabled",
        ));
    }
    let (word, option, mode) = match args.keyword().as_deref() {
        Some(b"YES") => ("YES", "OPTIN", Mode::OPTIN),
        Some(b"NO") => ("NO", "OPTOUT", Mode::OPTOUT),
        _ => return Err(Error::SYNTAX),
    };
    if !db.caller.tracking.contains(mode) {
        let rule = format!("is only valid when tracking is enabled in {option} mode.");
        return Err(format!("ERR CLIENT CACHING {word} {rule}").into());
    }
    db.caller.tracking |= Mode::EXCEPTION;
    out.ok()
}

/// CLIENT GETREDIR
fn getredir(db: &mut Db, _: Args, out: Reply) -> Result {
    out.value(db.host().tracking.redirection(db.client().id).0)
}

/// CLIENT TRACKINGINFO
fn trackinginfo(db: &mut Db, _: Args, out: Reply) -> Result {
    let (tracking, id) = (&db.host().tracking, db.client().id);
    let (redirect, is_broken) = tracking.redirection(id);
    let has = |mode| db.caller.tracking.contains(mode);
    let flags = [
        (has(Mode::ON), "on"),
        (!has(Mode::ON), "off"),
        (has(Mode::BCAST), "bcast"),
        (has(Mode::OPTIN), "optin"),
        (has(Mode::OPTIN | Mode::EXCEPTION), "caching-yes"),
        (has(Mode::OPTOUT), "optout"),
        (has(Mode::OPTOUT | Mode::EXCEPTION), "caching-no"),
        (has(Mode::NOLOOP), "noloop"),
        (is_broken, "broken_redirect"),
    ];
    let flags = flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1);
    let trackers = tracking.trackers.read();
    let prefixes = trackers
        .by_id
        .get(&id)
        .into_iter()
        .flat_map(|it| &it.prefixes);
    out.with(|writer| {
        writer.map(3).put("flags");
        writer.each(Writer::set, flags, Encode::encode);
        writer.put("redirect").put(redirect);
        writer.put("prefixes").put(Array(prefixes.map(Bulk)));
    })
}

impl super::Tracking {
    /// Where a client's invalidations go, as clients are told it: to an ID, to itself (0), or nowhere
    /// (-1). Also whether that ID is known to be gone.
    pub fn redirection(&self, id: u64) -> (i64, bool) {
        let trackers = self.trackers.read();
        trackers.by_id.get(&id).map_or((-1, false), |tracker| {
            let redirect = tracker.redirect.unwrap_or(0) as i64;
            (redirect, tracker.is_broken.load(Relaxed))
        })
    }
}
