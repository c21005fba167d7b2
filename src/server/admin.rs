//! Commands about the process.

use super::VERSION;
use crate::commands::prelude::*;
use crate::util::{REDIS_VERSION, time};

commands! {
    "time",
        1, [Loading, Stale, Fast], [], [], now, "Get the server's time.";
    "lolwut [VERSION version] [argument ...]",
        -1, [Readonly, Fast], [], [], lolwut, "Draw a baton, and give the version.";
    "config|rewrite",
        2, [Admin, NoScript, Loading, Stale], [], [], rewrite, "Write the present settings to the configuration file.";
    "module|list",
        2, [Admin, NoScript], [], [], no_modules, "List the modules: there are none.";
    "module|load path [argument ...]",
        -3, [Admin, NoScript, NoAsyncLoading], [], [], refuse_module, "Refused: Baton does not load modules.";
    "module|loadex path [argument ...]",
        -3, [Admin, NoScript, NoAsyncLoading], [], [], refuse_module, "Refused: Baton does not load modules.";
    "module|unload name",
        3, [Admin, NoScript, NoAsyncLoading], [], [], unload, "Refused: there is no module to unload.";
}

/// TIME
fn now(_: &mut Db, _: Args, out: Reply) -> Result {
    let now = time::since_epoch();
    out.value((now.as_secs().to_string(), now.subsec_micros().to_string()))
}

/// LOLWUT [VERSION version] [argument ...]
fn lolwut(_: &mut Db, mut args: Args, out: Reply) -> Result {
    if args.len() > 1 && args.accept("VERSION") {
        args.parse::<i64>()?;
    }
    out.text(format!(
        "(=========)\n\nBaton {VERSION}, in place of Redis ver. {REDIS_VERSION}\n"
    ))
}

/// CONFIG REWRITE. It holds no shard, so only its own loop waits for the disk.
fn rewrite(db: &mut Db, _: Args, out: Reply) -> Result {
    let host = db.host();
    let config = host.config.load_full();
    let path = config.file.as_ref();
    let path = path.ok_or(Error::new(
        "ERR The server is running without a config file",
    ))?;
    if let Err(cause) = config.rewrite(path, host.acl.directives(&host.commands, &config)) {
        log::warn!("Cannot rewrite {}: {cause}", path.display());
        return Err(format!("ERR Rewriting config file: {cause}").into());
    }
    log::info!("Rewrote {}", path.display());
    out.ok()
}

/// MODULE LIST
fn no_modules(_: &mut Db, _: Args, out: Reply) -> Result {
    out.empty_array()
}

/// MODULE LOAD path [argument ...]
fn refuse_module(_: &mut Db, _: Args, _: Reply) -> Result {
    Err(Error::new("ERR Baton does not load modules"))
}

/// MODULE UNLOAD name
fn unload(_: &mut Db, _: Args, _: Reply) -> Result {
    Err(Error::new(
        "ERR Error unloading module: no such module with that name",
    ))
}
