//! `COMMAND`: the command table, as clients read it.
//!
//! Cluster clients and proxies route by these replies, and some ask for the whole table on every
//! connection. So each reply is written straight from the rows, on the spot, holding no shard.

mod describe;
mod syntax;
mod tips;

use super::prelude::*;
use super::{Access, Category, Command, Flag, Found};
use crate::util::glob;

commands! {
    "command",
        -1, [Loading, Stale], [], [Connection], info, "Describe every command.";
    "command|count",
        2, [Loading, Stale], [], [Connection], count, "Count the commands.";
    "command|info [command ...]",
        -2, [Loading, Stale], [], [Connection], info, "Describe the arity, flags and keys of some commands, or of all.";
    "command|docs [command ...]",
        -2, [Loading, Stale], [], [Connection], docs, "Say what some commands are for, or all.";
    "command|list [FILTERBY <MODULE name | ACLCAT category | PATTERN pattern>]",
        -2, [Loading, Stale], [], [Connection], list, "Name the commands, or those that pass a filter.";
    "command|getkeys command [arg ...]",
        -3, [Loading, Stale], [], [Connection], getkeys, "Pick out the keys from a command and its arguments.";
    "command|getkeysandflags command [arg ...]",
        -3, [Loading, Stale], [], [Connection], getkeysandflags, "Pick out the keys from a command, and say what it does with each.";
}

/// Names may repeat, and a description is a thousand times the size of its name.
const MAX_NAMES: usize = 10_000;

fn top_level<'a>(db: &'a Db) -> impl Iterator<Item = &'static Command> + 'a {
    let all = db.host().commands.all().iter().copied();
    all.filter(|command| command.words == 1)
}

/// The commands that `names` ask for, or all if there are none.
fn chosen(db: &Db, names: Args) -> Result<Vec<Option<&'static Command>>> {
    match names.len() {
        0 => Ok(top_level(db).map(Some).collect()),
        1..=MAX_NAMES => Ok(names.map(|name| db.host().commands.named(name)).collect()),
        _ => Err(format!("ERR too many command names, the limit is {MAX_NAMES}").into()),
    }
}

/// COMMAND COUNT
fn count(db: &mut Db, _: Args, out: Reply) -> Result {
    out.value(top_level(db).count())
}

/// COMMAND INFO [command ...]
fn info(db: &mut Db, args: Args, out: Reply) -> Result {
    let found = chosen(db, args)?.into_iter();
    out.array(found.map(|command| command.map(describe::Info)))
}

/// COMMAND DOCS [command ...]
fn docs(db: &mut Db, args: Args, out: Reply) -> Result {
    let found = chosen(db, args)?.into_iter().flatten();
    out.map(found.map(|command| (command.name, describe::Docs(command))))
}

/// COMMAND LIST [FILTERBY <MODULE name | ACLCAT category | PATTERN pattern>]
fn list(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let mut found = db.host().commands.all().to_vec();
    if args.accept("FILTERBY") {
        let (filter, word) = (args.keyword().ok_or(Error::SYNTAX)?, args.bytes()?);
        let is_word = |name: &str| word.eq_ignore_ascii_case(name.as_bytes());
        match &*filter {
            b"MODULE" => found.clear(),
            b"ACLCAT" => {
                let category = Category::NAMES.iter().find(|(_, name)| is_word(name));
                found.retain(|command| category.is_some_and(|&(it, _)| command.is_in(it)));
            }
            b"PATTERN" => {
                found.retain(|command| glob::matches_ignoring_case(word, command.name.as_bytes()))
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    args.finish()?;
    out.array(found.iter().map(|command| command.name))
}

/// COMMAND GETKEYS command [arg ...]
fn getkeys(db: &mut Db, args: Args, out: Reply) -> Result {
    out.array(keys_of(db, args)?.into_iter().map(|(key, _)| key))
}

/// COMMAND GETKEYSANDFLAGS command [arg ...]
fn getkeysandflags(db: &mut Db, args: Args, out: Reply) -> Result {
    let keys = keys_of(db, args)?.into_iter();
    out.array(keys.map(|(key, access)| (key, describe::Accesses(access))))
}

fn keys_of<'a>(db: &Db, argv: Args<'a>) -> Result<Vec<(&'a [u8], &'static [Access])>> {
    let command = db.host().commands.find(argv);
    let command = command.or(Err(Error::new("ERR Invalid command specified")))?;
    if (command.keys.iter()).all(|spec| spec.access.contains(&Access::NotKey)) {
        return Err(Error::new("ERR The command has no key arguments"));
    }
    command.check_arity(argv.len()).or(Err(Error::new(
        "ERR Invalid number of arguments specified for command",
    )))?;
    let (mut keys, mut is_malformed) = (Vec::new(), false);
    for spec in command.keys {
        let access = spec.access_for(argv);
        spec.search(argv, |found| match found {
            Found::Key(at) => keys.extend(argv.get(at).map(|key| (key, access))),
            Found::Anywhere => {}
            Found::Malformed => is_malformed = true,
        });
    }
    if is_malformed {
        keys.clear();
    }
    if keys.is_empty() && !command.flags.has(Flag::NoMandatoryKeys) {
        return Err(Error::new("ERR Invalid arguments specified for command"));
    }
    Ok(keys)
}
