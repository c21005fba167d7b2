//! `FCALL` and `FUNCTION`.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::bridge;
use super::libraries::{Function, Library};
use super::run::{Inputs, Kind};
use super::{Policy, Scripts};
use crate::commands::open_payload;
use crate::commands::prelude::*;
use crate::rdb::{self, Cause};
use crate::util::glob;

commands! {
    "fcall function numkeys [key ...] [argument ...]",
        -3, [NoScript, Stale, SkipMonitor, NoMandatoryKeys, MayReplicate, AllShards], [counted(2, 1, &[Rw, Read, Update])], [Scripting], fcall, "Run a function of a loaded library.";
    "fcall_ro function numkeys [key ...] [argument ...]",
        -3, [Readonly, NoScript, Stale, SkipMonitor, NoMandatoryKeys, AllShards], [counted(2, 1, &[Ro, Read])], [Scripting], fcall, "Run a function that is flagged no-writes.";
    "function|delete library",
        3, [Write, NoScript, AllShards], [], [Scripting], delete, "Remove a library and its functions.";
    "function|dump",
        2, [NoScript, AllShards], [], [Scripting], dump, "Give every library, in a form that RESTORE takes.";
    "function|flush [ASYNC | SYNC]",
        -2, [Write, NoScript, AllShards], [], [Scripting], flush, "Remove every library.";
    "function|kill",
        2, [NoScript, AllowBusy], [], [Scripting], kill, "Stop the running function, unless it has written.";
    "function|list [LIBRARYNAME pattern] [WITHCODE]",
        -2, [NoScript, AllShards], [], [Scripting], list, "Describe the libraries and their functions.";
    "function|load [REPLACE] code",
        -3, [Write, DenyOom, NoScript, AllShards], [], [Scripting], load, "Add or replace a library.";
    "function|restore payload [APPEND | REPLACE | FLUSH]",
        -3, [Write, DenyOom, NoScript, AllShards], [], [Scripting], restore, "Load the libraries that DUMP gave.";
    "function|stats",
        2, [NoScript, AllowBusy, AllShards], [], [Scripting], stats, "Show the running function, and count what is loaded.";
}

const ENGINE: &str = "LUA";

/// How long a library's top level may run.
const PATIENCE: Option<Duration> = Some(Duration::from_millis(500));

/// FCALL function numkeys [key ...] [argument ...]
fn fcall(db: &mut Db, operands: Args, out: Reply) -> Result {
    let mut args = operands;
    let name = args.bytes()?;
    let key_count = args.parse_or(Error::new("ERR Bad number of keys provided"));
    db.host().service::<Scripts>().with_libraries(|libraries| {
        let function = libraries
            .find(name)
            .ok_or(Error::new("ERR Function not found"))?;
        let inputs = Inputs::split(key_count?, args)?;
        bridge::run(db, function, operands, inputs, out)
    })
}

/// FUNCTION DELETE library
fn delete(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let name = String::from_utf8_lossy(args.bytes()?);
    if !db
        .host()
        .service::<Scripts>()
        .with_libraries(|libraries| libraries.delete(&name))
    {
        return Err(Error::new("ERR Library not found"));
    }
    db.count_changes(1);
    out.ok()
}

/// FUNCTION DUMP
fn dump(db: &mut Db, _: Args, out: Reply) -> Result {
    let sources = db.host().service::<Scripts>().library_sources();
    out.value(rdb::dump_functions(
        sources.iter().map(|source| &**source),
        true,
    ))
}

/// FUNCTION FLUSH [ASYNC | SYNC]
fn flush(db: &mut Db, mut args: Args, out: Reply) -> Result {
    if args.len() > 1 {
        return Err(Error::SUBCOMMAND_SYNTAX);
    }
    if !(args.is_empty() || args.accept("ASYNC") || args.accept("SYNC")) {
        return Err(Error::new(
            "ERR FUNCTION FLUSH only supports SYNC|ASYNC option",
        ));
    }
    db.host().service::<Scripts>().flush_libraries();
    db.count_changes(1);
    out.ok()
}

/// FUNCTION KILL
fn kill(db: &mut Db, _: Args, out: Reply) -> Result {
    bridge::kill(db, Kind::Function, out)
}

/// FUNCTION LIST [LIBRARYNAME pattern] [WITHCODE]
fn list(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (mut pattern, mut with_code) = (None, false);
    while let Some(word) = args.get(0) {
        if !with_code && args.accept("WITHCODE") {
            with_code = true;
        } else if pattern.is_none() && args.accept("LIBRARYNAME") {
            pattern = Some(
                args.next()
                    .ok_or(Error::new("ERR library name argument was not given"))?,
            );
        } else {
            return Err(Error::joined(&[b"ERR Unknown argument ", word]));
        }
    }
    let is_wanted = |library: &&Library| {
        pattern.is_none_or(|pattern| glob::matches_ignoring_case(pattern, library.name.as_bytes()))
    };
    db.host().service::<Scripts>().with_libraries(|libraries| {
        out.with(|writer| {
            writer.each(
                Writer::array,
                libraries.iter().filter(is_wanted),
                |library, writer| {
                    writer.map(3 + usize::from(with_code));
                    writer
                        .put("library_name")
                        .put(&library.name)
                        .put("engine")
                        .put(ENGINE);
                    writer.put("functions").each(
                        Writer::array,
                        library.functions.values(),
                        describe,
                    );
                    if with_code {
                        writer.put("library_code").bulk(&library.source);
                    }
                },
            );
        })
    })
}

fn describe(function: &Function, writer: &mut Writer) {
    writer.map(3).put("name").put(&function.name);
    writer.put("description").put(function.description.as_ref());
    writer.put("flags").each(
        Writer::set,
        function.flags.names().map(Status),
        Encode::encode,
    );
}

/// FUNCTION LOAD [REPLACE] source
fn load(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let source = args.next_back().unwrap_or_default();
    let policy = if args.is_empty() {
        Policy::Append
    } else {
        Policy::Replace
    };
    if let Some(unknown) = args.find(|option| !option.eq_ignore_ascii_case(b"REPLACE")) {
        return Err(Error::joined(&[b"ERR Unknown option given: ", unknown]));
    }
    let scripts = db.host().service::<Scripts>();
    let name = scripts.with_libraries(|libraries| libraries.load(source, policy, PATIENCE))?;
    db.count_changes(1);
    out.value(name)
}

/// FUNCTION RESTORE payload [APPEND | REPLACE | FLUSH]
fn restore(db: &mut Db, mut args: Args, out: Reply) -> Result {
    if args.len() > 2 {
        return Err(Error::SUBCOMMAND_SYNTAX);
    }
    let payload = args.bytes()?;
    let policy = match args.keyword().as_deref() {
        None | Some(b"APPEND") => Policy::Append,
        Some(b"REPLACE") => Policy::Replace,
        Some(b"FLUSH") => Policy::Flush,
        _ => {
            return Err(Error::new(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            ));
        }
    };
    let sources = open_payload(payload)?
        .functions()
        .map_err(|cause| match cause {
            Cause::UnknownType(_) => Error::new("ERR given type is not a function"),
            Cause::Unsupported(_) => Error::new("ERR Pre-GA function format not supported"),
            _ => Error::new("ERR Failed loading library payload"),
        })?;
    let scripts = db.host().service::<Scripts>();
    scripts.with_libraries(|libraries| libraries.restore(&sources, policy, PATIENCE))?;
    db.count_changes(1);
    out.ok()
}

/// FUNCTION STATS
fn stats(db: &mut Db, _: Args, out: Reply) -> Result {
    let Scripts {
        running, gauges, ..
    } = db.host().service();
    let running = running.lock();
    if running
        .as_ref()
        .is_some_and(|running| running.kind == Kind::Script)
    {
        return Kind::Script.refuse();
    }
    out.with(|writer| {
        writer.map(2).put("running_script");
        match &*running {
            None => writer.null(),
            Some(running) => {
                let operands = running.operands.args();
                let command = [running.command.name.as_bytes()]
                    .into_iter()
                    .chain(operands);
                writer
                    .map(3)
                    .put("name")
                    .put(operands.get(0))
                    .put("command")
                    .put(Array(command));
                writer
                    .put("duration_ms")
                    .int(running.since.elapsed().as_millis() as i64)
            }
        };
        writer.put("engines").map(1).put(ENGINE).map(2);
        writer
            .put("libraries_count")
            .put(gauges.libraries.load(Relaxed));
        writer
            .put("functions_count")
            .put(gauges.functions.load(Relaxed));
    })
}
