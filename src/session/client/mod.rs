//! `CLIENT`. Here are the subcommands by which a connection says who it is.

pub mod control;
pub mod list;

use crate::commands::prelude::*;

commands! {
    "client|id",
        2, [NoScript, Loading, Stale], [], [Connection], id, "Get the connection's ID.";
    "client|setname name",
        3, [NoScript, Loading, Stale], [], [Connection], setname, "Name the connection.";
    "client|getname",
        2, [NoScript, Loading, Stale], [], [Connection], getname, "Get the connection's name.";
    "client|setinfo <LIB-NAME name | LIB-VER version>",
        4, [NoScript, Loading, Stale], [], [Connection], setinfo, "Say which client library this is.";
}

/// CLIENT ID
fn id(db: &mut Db, _: Args, out: Reply) -> Result {
    out.value(db.client().id)
}

/// CLIENT SETNAME name
fn setname(db: &mut Db, mut args: Args, out: Reply) -> Result {
    db.client().profile.lock().name = checked_name(args.bytes()?)?.into();
    out.ok()
}

/// CLIENT GETNAME
fn getname(db: &mut Db, _: Args, out: Reply) -> Result {
    out.value(Some(&db.client().profile.lock().name).filter(|name| !name.is_empty()))
}

/// CLIENT SETINFO <LIB-NAME name | LIB-VER version>
fn setinfo(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (attribute, value) = (args.bytes()?, args.bytes()?);
    let mut profile = db.client().profile.lock();
    let field = match &*attribute.to_ascii_uppercase() {
        b"LIB-NAME" => &mut profile.library_name,
        b"LIB-VER" => &mut profile.library_version,
        _ => {
            return Err(Error::joined(&[
                b"ERR Unrecognized option '",
                attribute,
                b"'",
            ]));
        }
    };
    let rule = b" cannot contain spaces, newlines or special characters.";
    *field = checked_name(value)
        .map_err(|_| Error::joined(&[b"ERR ", attribute, rule]))?
        .into();
    out.ok()
}

/// A name must be one word of `CLIENT LIST`'s lines.
pub(super) fn checked_name(name: &[u8]) -> Result<&[u8]> {
    const INVALID: Error =
        Error::new("ERR Client names cannot contain spaces, newlines or special characters.");
    name.iter()
        .all(u8::is_ascii_graphic)
        .then_some(name)
        .ok_or(INVALID)
}
