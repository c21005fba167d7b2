//! `ACL`: showing and changing users.

use std::path::Path;

use super::rules::{BadRule, Fault, is_user_name};
use super::selector::Selector;
use super::{DEFAULT_NAME, Reason, User, Vocabulary, file};
use crate::commands::prelude::*;
use crate::commands::{Category, Client, Host, Topic};

commands! {
    "acl|setuser username [rule ...]",
        -3, [Admin, NoScript, Loading, Stale, AllShards, Barrier], [], [], setuser, "Apply rules to a user, creating it if need be.";
    "acl|deluser username [username ...]",
        -3, [Admin, NoScript, Loading, Stale, AllShards, Barrier], [], [], deluser, "Remove users, and close their connections.";
    "acl|load",
        2, [Admin, NoScript, Loading, Stale, AllShards, Barrier], [], [], load, "Replace all users with those of the ACL file.";
    "acl|save",
        2, [Admin, NoScript, Loading, Stale], [], [], save, "Write the users to the ACL file.";
    "acl|getuser username",
        3, [Admin, NoScript, Loading, Stale], [], [], getuser, "Describe a user.";
    "acl|list",
        2, [Admin, NoScript, Loading, Stale], [], [], list, "Show every user as a line of rules.";
    "acl|users",
        2, [Admin, NoScript, Loading, Stale], [], [], users, "List the users' names.";
    "acl|dryrun username command [argument ...]",
        -4, [Admin, NoScript, Loading, Stale], [], [], dryrun, "Say whether a user may send a command.";
    "acl|whoami",
        2, [NoScript, Loading, Stale], [], [], whoami, "Get the name of the connection's user.";
    "acl|cat [category]",
        -2, [NoScript, Loading, Stale], [], [], cat, "List the categories, or the commands of one.";
    "acl|genpass [bits]",
        -2, [NoScript, Loading, Stale], [], [], genpass, "Make up a password.";
}

/// ACL SETUSER username [rule ...]
fn setuser(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (name, acl) = (args.bytes()?, &db.host().acl);
    if !is_user_name(name) {
        return Err(Error::new(
            "ERR Usernames can't contain spaces or null characters",
        ));
    }
    let vocabulary = Vocabulary::new(&db.host().commands, db.config());
    let old = acl.find(name).map(|(_, user)| User::clone(&user));
    let is_new = old.is_none();
    let user = old.unwrap_or_else(|| User::new(name, vocabulary));
    let user = user.changed(args, vocabulary).map_err(refusal)?;
    acl.edit(|users| users.put(user));
    if !is_new {
        enforce(db);
    }
    out.ok()
}

fn refusal(BadRule { rule, fault }: BadRule) -> Error {
    let cause = fault.text().as_bytes();
    match fault {
        Fault::Unclosed => Error::joined(&[b"ERR ", cause, b" starting at '", &rule, b"'."]),
        _ => Error::joined(&[b"ERR Error in ACL SETUSER modifier '", &rule, b"': ", cause]),
    }
}

/// ACL DELUSER username [username ...]
fn deluser(db: &mut Db, names: Args, out: Reply) -> Result {
    if names.clone().any(|name| name == DEFAULT_NAME) {
        return Err(Error::new("ERR The 'default' user cannot be removed"));
    }
    let acl = &db.host().acl;
    let removed = acl.edit(|users| names.filter(|name| users.remove(name)).count());
    enforce(db);
    out.value(removed)
}

/// ACL LOAD
fn load(db: &mut Db, _: Args, out: Reply) -> Result {
    acl_file(db)?;
    let all = file::configured(&db.host().commands, db.config())
        .map_err(|faults| format!("ERR {faults} The users are as they were."))?;
    db.host().acl.edit(|users| users.replace(all));
    enforce(db);
    out.ok()
}

/// ACL SAVE
fn save(db: &mut Db, _: Args, out: Reply) -> Result {
    file::save(&db.host().acl, acl_file(db)?)
        .map_err(|error| format!("ERR There was an error trying to save the ACLs: {error}"))?;
    out.ok()
}

fn acl_file<'d>(db: &'d Db) -> Result<&'d Path> {
    db.config().aclfile.as_deref().ok_or(Error::new(
        "ERR This Redis instance is not configured to use an ACL file. Set aclfile at start-up, \
         or keep the users in the configuration file with CONFIG REWRITE.",
    ))
}

/// Puts a change of users in force, for the clients that are already there too.
fn enforce(db: &mut Db) {
    close_outlaws(db, None);
    db.fence();
    // A `SUBSCRIBE` that the old rules admitted may still be on its way. If this client is to
    // go, it is spared until it has its reply.
    let spared = Some(db.client().id);
    db.follow_up(db.host().all_shards(), move |db| close_outlaws(db, spared));
}

fn close_outlaws(db: &mut Db, spared: Option<u64>) {
    let host = db.host();
    let clients: Vec<_> = host.clients.iter().map(|client| client.clone()).collect();
    for client in clients
        .iter()
        .filter(|client| Some(client.id) != spared && !may_stay(host, client))
    {
        host.channels.write().unsubscribe_from_all(client);
        db.disconnect(client);
    }
}

/// Whether the client's user still exists, and may have all of the client's subscriptions.
fn may_stay(host: &Host, client: &Client) -> bool {
    let profile = client.profile.lock();
    host.acl.user(profile.user).is_some_and(|user| {
        Topic::ALL.into_iter().all(|topic| {
            profile.subscriptions[topic as usize].iter().all(|name| {
                let mut selectors = user.selectors();
                selectors.any(|selector| selector.allows_channel(name, topic == Topic::Pattern))
            })
        })
    })
}

/// ACL GETUSER username
fn getuser(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let Some((_, user)) = db.host().acl.find(args.bytes()?) else {
        return out.null();
    };
    let describe = |selector: &Selector, writer: &mut Writer| {
        for (name, rules) in [
            ("commands", selector.command_rules()),
            ("keys", selector.key_rules()),
            ("channels", selector.channel_rules()),
        ] {
            writer.put(name).bulk(&rules.join(&b' '));
        }
    };
    out.with(|writer| {
        writer.map(6).put("flags");
        writer.each(Writer::set, user.flags(), Encode::encode);
        writer.put("passwords").put(Array(user.passwords()));
        describe(&user.root, writer);
        writer.put("selectors").array(user.others.len());
        for selector in &user.others {
            describe(selector, writer.map(3));
        }
    })
}

/// ACL LIST
fn list(db: &mut Db, _: Args, out: Reply) -> Result {
    out.array(db.host().acl.all().iter().map(|user| Bulk(user.line())))
}

/// ACL USERS
fn users(db: &mut Db, _: Args, out: Reply) -> Result {
    out.array(db.host().acl.all().iter().map(|user| &*user.name))
}

/// ACL WHOAMI
fn whoami(db: &mut Db, _: Args, out: Reply) -> Result {
    let user = db.host().acl.user(db.caller.user);
    out.value(user.as_ref().map(|user| &*user.name))
}

/// ACL DRYRUN username command [argument ...]
fn dryrun(db: &mut Db, mut argv: Args, out: Reply) -> Result {
    let not_found =
        |what: &[u8], name| Error::joined(&[b"ERR ", what, b" '", name, b"' not found"]);
    let name = argv.bytes()?;
    let (_, user) = (db.host().acl.find(name)).ok_or_else(|| not_found(b"User", name))?;
    let command = (db.host().commands.find(argv))
        .map_err(|_| not_found(b"Command", argv.get(0).unwrap_or_default()))?;
    command.check_arity(argv.len())?;
    let Err(denial) = user.check(command, argv) else {
        return out.ok();
    };
    if denial.reason == Reason::Command {
        return out.value(denial.reason.error("", name, command).text());
    }
    let (object, kind) = (argv.after(denial.position).bytes()?, denial.reason.name());
    let verdict = b" has no permissions to access the '";
    let parts: [&[u8]; _] = [b"User ", name, verdict, object, b"' ", kind.as_bytes()];
    out.value(Bulk(parts.concat()))
}

/// ACL CAT [category]
fn cat(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let Some(name) = args.next() else {
        return out.array(Category::NAMES.iter().map(|(_, name)| *name));
    };
    args.finish().or(Err(Error::SUBCOMMAND_SYNTAX))?;
    let unknown = || {
        Error::joined(&[
            b"ERR Unknown category '",
            &name[..name.len().min(128)],
            b"'",
        ])
    };
    let category = Category::named(name).ok_or_else(unknown)?;
    let commands = db.host().commands.all().iter();
    out.array(commands.filter(|it| it.is_in(category)).map(|it| it.name))
}

/// ACL GENPASS [bits]
fn genpass(_: &mut Db, mut args: Args, out: Reply) -> Result {
    let bits = match args.len() {
        0 => 256,
        1 => args.parse::<i64>()?,
        _ => return Err(Error::SUBCOMMAND_SYNTAX),
    };
    let Ok(bits @ 1..=4096) = usize::try_from(bits) else {
        return Err(Error::new(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a \
             positive number up to 4096",
        ));
    };
    let mut random = vec![0; bits.div_ceil(8)];
    getrandom::fill(&mut random).map_err(|error| format!("ERR {error}"))?;
    out.value(&hex::encode(random)[..bits.div_ceil(4)])
}
