//! `EVAL`, `EVALSHA` and `SCRIPT`.

use super::Scripts;
use super::bridge;
use super::cache::Cache;
use super::digest::Digest;
use super::run::{Inputs, Kind};
use crate::commands::prelude::*;

commands! {
    "eval script numkeys [key ...] [argument ...]",
        -3, [NoScript, Stale, SkipMonitor, NoMandatoryKeys, MayReplicate, AllShards], [counted(2, 1, &[Rw, Read, Update])], [Scripting], eval, "Run a Lua script.";
    "eval_ro script numkeys [key ...] [argument ...]",
        -3, [Readonly, NoScript, Stale, SkipMonitor, NoMandatoryKeys, AllShards], [counted(2, 1, &[Ro, Read])], [Scripting], eval, "Run a Lua script that may only read.";
    "evalsha sha1 numkeys [key ...] [argument ...]",
        -3, [NoScript, Stale, SkipMonitor, NoMandatoryKeys, MayReplicate, AllShards], [counted(2, 1, &[Rw, Read, Update])], [Scripting], evalsha, "Run a cached script, named by its SHA-1.";
    "evalsha_ro sha1 numkeys [key ...] [argument ...]",
        -3, [Readonly, NoScript, Stale, SkipMonitor, NoMandatoryKeys, AllShards], [counted(2, 1, &[Ro, Read])], [Scripting], evalsha, "Run a cached script that may only read.";
    "script|debug <YES | SYNC | NO>",
        3, [NoScript], [], [Scripting], debug, "Accept NO: there is no debugger to turn on.";
    "script|exists sha1 [sha1 ...]",
        -3, [NoScript, AllShards], [], [Scripting], exists, "Tell which of these SHA-1s name a cached script.";
    "script|flush [ASYNC | SYNC]",
        -2, [NoScript, AllShards], [], [Scripting], flush, "Forget every cached script.";
    "script|kill",
        2, [NoScript, AllowBusy], [], [Scripting], kill, "Stop the running script, unless it has written.";
    "script|load script",
        3, [NoScript, Stale, AllShards], [], [Scripting], load, "Cache a script until the next flush, and give its SHA-1.";
}

const NO_SUCH_SCRIPT: Error = Error::new("NOSCRIPT No matching script. Please use EVAL.");

/// EVAL script numkeys [key ...] [argument ...]
fn eval(db: &mut Db, args: Args, out: Reply) -> Result {
    run(db, args, out, |db, cache, source| {
        let (digest, has_evicted) = cache.admit(source)?;
        db.stats().evicted_scripts.add(has_evicted.into());
        Ok(digest)
    })
}

/// EVALSHA sha1 numkeys [key ...] [argument ...]
fn evalsha(db: &mut Db, args: Args, out: Reply) -> Result {
    let digest = args.get(0).and_then(Digest::parse).ok_or(NO_SUCH_SCRIPT)?;
    run(db, args, out, |_, _, _| Ok(digest))
}

#[inline]
fn run(
    db: &mut Db,
    operands: Args,
    out: Reply,
    identify: impl FnOnce(&Db, &mut Cache, &[u8]) -> Result<Digest>,
) -> Result {
    let mut args = operands;
    let (script, key_count) = (args.bytes()?, args.parse()?);
    let inputs = Inputs::split(key_count, args)?;
    db.host().service::<Scripts>().with_cache(|cache| {
        let digest = identify(db, cache, script)?;
        let script = cache.find(&digest).ok_or(NO_SUCH_SCRIPT)?;
        bridge::run(db, script, operands, inputs, out)
    })
}

/// SCRIPT DEBUG YES | SYNC | NO
fn debug(_: &mut Db, mut args: Args, out: Reply) -> Result {
    match args.keyword().as_deref() {
        Some(b"NO") => out.ok(),
        Some(b"YES" | b"SYNC") => Err(Error::new("ERR SCRIPT DEBUG is not supported")),
        _ => Err(Error::new("ERR Use SCRIPT DEBUG YES/SYNC/NO")),
    }
}

/// SCRIPT EXISTS sha1 [sha1 ...]
fn exists(db: &mut Db, args: Args, out: Reply) -> Result {
    db.host().service::<Scripts>().with_cache(|cache| {
        out.array(args.map(|name| Digest::parse(name).is_some_and(|name| cache.contains(&name))))
    })
}

/// SCRIPT FLUSH [ASYNC | SYNC]
fn flush(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let _either = args.accept("ASYNC") || args.accept("SYNC");
    if !args.is_empty() {
        return Err(Error::new(
            "ERR SCRIPT FLUSH only support SYNC|ASYNC option",
        ));
    }
    db.host()
        .service::<Scripts>()
        .with_cache(|cache| *cache = Cache::default());
    out.ok()
}

/// SCRIPT KILL
fn kill(db: &mut Db, _: Args, out: Reply) -> Result {
    bridge::kill(db, Kind::Script, out)
}

/// SCRIPT LOAD script
fn load(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let source = args.bytes()?;
    out.value(Bulk(
        db.host()
            .service::<Scripts>()
            .with_cache(|cache| cache.load(source))?,
    ))
}
