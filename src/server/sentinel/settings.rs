//! The commands that change what a sentinel watches, and how. Each is all or nothing.

use super::commands::{group, settle, unsaved};
use super::{lock, look_up, scripts};
use crate::commands::prelude::*;
use crate::config::printable;
use crate::sentinel::{Address, Fault, Group, Input, MAX_PERIOD, Options, Settings};
use crate::util::glob;

commands! {
    "sentinel|monitor group host port quorum",
        6, [Admin], [], [], monitor, "Start to watch a primary, under a name.";
    "sentinel|remove group",
        3, [Admin], [], [], remove, "Stop watching a group.";
    "sentinel|reset pattern",
        3, [Admin], [], [], reset, "Forget the replicas and peers of the groups that match a pattern.";
    "sentinel|set group name value [name value ...]",
        -5, [Admin], [], [], set, "Change a group's options.";
    "sentinel|config <GET pattern [pattern ...] | SET name value [name value ...]>",
        -4, [Admin, AllShards, Barrier], [], [], config, "Show or change the sentinel's own settings.";
    "sentinel|flushconfig",
        2, [Admin], [], [], flush, "Write the state to the file now.";
    "sentinel|debug [name value ...]",
        -2, [Admin], [], [], debug, "For tests: show or change the protocol's periods.";
}

/// The one setting of the server's that `SENTINEL CONFIG` reaches.
const LOGLEVEL: &str = "loglevel";

/// SENTINEL MONITOR group host port quorum
fn monitor(db: &mut Db, mut args: Args, out: Reply) -> Result {
    const BAD_HOST: Error = Error::new("ERR Invalid IP address or hostname specified");
    const BAD_QUORUM: Error = Error::new("ERR Invalid quorum");
    let quorum: i64 = args.after(3).parse_or(BAD_QUORUM)?;
    let (name, host) = (args.bytes()?, args.bytes()?);
    let port: i64 = args.parse_or(Error::new("ERR Invalid port"))?;
    match quorum {
        ..1 => return Err(Error::new("ERR Quorum must be 1 or greater.")),
        1..=MAX_PERIOD => {}
        _ => return Err(BAD_QUORUM),
    }
    let name = Group::check_name(name).map_err(|cause| format!("ERR {cause}"))?;
    let mut address = Address::parse(host, b"0").ok_or(BAD_HOST)?;
    if address.has_name() {
        let may_resolve = lock(db.host()).sentinel.settings().resolves_hostnames;
        // The reply depends on the answer, so clients wait for it. The driver does not.
        let ip = may_resolve
            .then(|| look_up(&address.host))
            .flatten()
            .ok_or(BAD_HOST)?;
        (lock(db.host()).sentinel).step(Input::Resolved(address.host.clone(), Some(ip)));
    }
    address.port = (port.try_into()).map_err(|_| Error::new("ERR Invalid port number."))?;
    let mut state = lock(db.host());
    if !state.sentinel.monitor(name, address, quorum as usize) {
        return Err(Error::new("ERR Duplicate master name."));
    }
    settle(db, &mut state)?;
    out.ok()
}

/// SENTINEL REMOVE group
fn remove(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let mut state = lock(db.host());
    let name = group(&state.sentinel, args.bytes()?)?.name.clone();
    state.sentinel.remove(&name);
    settle(db, &mut state)?;
    out.ok()
}

/// SENTINEL RESET pattern
fn reset(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let mut state = lock(db.host());
    let count = state.sentinel.reset(args.bytes()?);
    settle(db, &mut state)?;
    out.value(count)
}

/// SENTINEL SET group option value [option value ...]
fn set(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let mut state = lock(db.host());
    let Group { name, options, .. } = group(&state.sentinel, args.bytes()?)?;
    let (name, mut options, mut changes) = (name.clone(), options.clone(), Vec::new());
    while let Some(option) = args.next() {
        let option = printable(option).to_string();
        let count = if option.eq_ignore_ascii_case("rename-command") {
            2
        } else {
            1
        };
        let values: Vec<_> = args.by_ref().take(count).collect();
        set_option(&mut options, &option, &values, state.sentinel.settings())?;
        let shown = match option.eq_ignore_ascii_case("auth-pass") {
            true => "******".into(),
            false => values.join(&b' '),
        };
        changes.push(format!("{option} {}", printable(&shown)));
    }
    state.sentinel.set_options(&name, options, &changes);
    settle(db, &mut state)?;
    out.ok()
}

fn set_option(
    options: &mut Options,
    option: &str,
    values: &[&[u8]],
    settings: &Settings,
) -> Result<()> {
    let name = option.to_ascii_lowercase();
    let script = match (&*name, values) {
        ("notification-script", [path]) => Some(("Notification", path)),
        ("client-reconfig-script", [path]) => Some(("Client reconfiguration", path)),
        _ => None,
    };
    if script.is_some() && !settings.may_change_scripts {
        return Err(Error::new(
            "ERR Reconfiguration of scripts path is denied for security reasons. Only the file can \
             allow it, with `sentinel deny-scripts-reconfig no`",
        ));
    }
    options.set(&name, values).map_err(|fault| match fault {
        Fault::ControlCharacters if values.len() > 1 => {
            format!("ERR {name} arguments must not contain control characters")
        }
        _ => complaint(fault, "SET", option, values.last().unwrap_or(&&[][..])),
    })?;
    match script {
        Some((kind, path)) if !path.is_empty() && !scripts::is_executable(path) => {
            Err(format!("ERR {kind} script seems non existing or non executable").into())
        }
        _ => Ok(()),
    }
}

fn complaint(fault: Fault, command: &str, option: &str, value: &[u8]) -> String {
    let what = format!("SENTINEL {command} '{option}'");
    match fault {
        Fault::Unknown => format!("ERR Unknown option or number of arguments for {what}"),
        Fault::BadValue => format!("ERR Invalid argument '{}' for {what}", printable(value)),
        Fault::ControlCharacters => format!("ERR {option} must not contain control characters"),
    }
}

/// SENTINEL CONFIG <GET pattern [pattern ...] | SET name value [name value ...]>
fn config(db: &mut Db, mut args: Args, out: Reply) -> Result {
    match args.keyword().as_deref() {
        Some(b"GET") => config_get(db, args, out),
        Some(b"SET") if args.len() >= 2 => config_set(db, args, out),
        _ => Err(Error::new(
            "ERR Only SENTINEL CONFIG GET <param> [<param> <param> ...] / SET <param> <value> \
             [<param> <value> ...] are supported.",
        )),
    }
}

/// Those that a command may see and change.
fn open_settings(db: &Db) -> Vec<(&'static str, Vec<u8>)> {
    let mut all = lock(db.host()).sentinel.settings().values().to_vec();
    all.retain(|(name, _)| *name != Settings::SCRIPT_LOCK);
    let level = crate::config::Setting::find(LOGLEVEL.as_bytes());
    all.extend(level.map(|setting| (LOGLEVEL, setting.show(db.config()))));
    all
}

fn config_get(db: &mut Db, patterns: Args, out: Reply) -> Result {
    let (mut rest, mut found) = (open_settings(db), Vec::new());
    for pattern in patterns {
        found.extend(rest.extract_if(.., |(name, _)| {
            glob::matches_ignoring_case(pattern, name.as_bytes())
        }));
    }
    out.map(found)
}

fn config_set(db: &mut Db, mut args: Args, out: Reply) -> Result {
    const COMMAND: &str = "SENTINEL CONFIG SET";
    let (known, mut seen, mut server) = (open_settings(db), Vec::new(), None);
    let mut settings = lock(db.host()).sentinel.settings().clone();
    while let Some(spelling) = args.next() {
        let is_it = |name: &&str| name.as_bytes().eq_ignore_ascii_case(spelling);
        let (name, spelling) = (
            known.iter().map(|(name, _)| *name).find(is_it),
            printable(spelling),
        );
        let name = name.ok_or_else(|| format!("ERR Invalid argument '{spelling}' to {COMMAND}"))?;
        if seen.contains(&name) {
            return Err(format!("ERR Duplicate argument '{spelling}' to {COMMAND}").into());
        }
        seen.push(name);
        let value =
            (args.next()).ok_or_else(|| format!("ERR Missing argument '{spelling}' value"))?;
        let outcome = if name == LOGLEVEL {
            let updated = db.config().updated(&[(name.as_bytes(), value)], false);
            updated
                .map(|config| server = Some(config))
                .map_err(|_| Fault::BadValue)
        } else {
            settings.set(name, value)
        };
        outcome.map_err(|fault| match fault {
            Fault::ControlCharacters => {
                format!("ERR '{spelling}' must not contain control characters")
            }
            _ => format!(
                "ERR Invalid value '{}' to {COMMAND} '{spelling}'",
                printable(value)
            ),
        })?;
    }
    if let Some(config) = server {
        db.set_config(config)
            .map_err(|error| format!("ERR {error}"))?;
    }
    let mut state = lock(db.host());
    state.sentinel.set_settings(settings);
    settle(db, &mut state)?;
    out.ok()
}

/// SENTINEL FLUSHCONFIG
fn flush(db: &mut Db, _: Args, out: Reply) -> Result {
    lock(db.host()).save(db.host()).map_err(unsaved)?;
    out.ok()
}

/// SENTINEL DEBUG [period milliseconds ...]
fn debug(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let mut state = lock(db.host());
    let mut timing = *state.sentinel.timing();
    if args.is_empty() {
        return out.map(
            timing
                .values()
                .map(|(name, millis)| (name, millis.to_string())),
        );
    }
    while let Some(name) = args.next() {
        let value = args.next();
        let outcome = value
            .ok_or(Fault::Unknown)
            .and_then(|value| timing.set(name, value));
        let name = printable(name).to_string();
        outcome.map_err(|fault| complaint(fault, "DEBUG", &name, value.unwrap_or_default()))?;
    }
    *state.sentinel.timing() = timing;
    out.ok()
}
