//! Logging in.

use super::{Context, DEFAULT_NAME, Reason, User, UserId, log};
use crate::commands::prelude::*;
use crate::config::CertifiedUser;

commands! {
    "auth [username] password",
        -2, [NoScript, Loading, Stale, Fast, NoAuth, AllowBusy], [], [Connection], auth, "Log in.";
}

/// AUTH [username] password
fn auth(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let name = match args.len() {
        1 if !db.host().acl.has_password() => {
            return Err(Error::new(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        1 => DEFAULT_NAME,
        2 => args.bytes()?,
        _ => return Err(Error::SYNTAX),
    };
    log_in(db, name, args.bytes()?)?;
    out.ok()
}

/// After a failure, the client is who it was.
pub fn log_in(db: &mut Db, name: &[u8], password: &[u8]) -> Result<()> {
    let (id, user) = db.host().acl.find(name).unzip();
    let is_accepted = User::accepts(user.as_deref(), password);
    let Some(id) = id.filter(|_| is_accepted) else {
        let context = match db.is_nested() {
            true => Context::Transaction,
            false => Context::TopLevel,
        };
        let command = db.command().name.to_uppercase();
        let subject = (name, command.as_bytes());
        log::add(db, db.client(), Reason::Password, context, subject);
        return Err(Error::new(
            "WRONGPASS invalid username-password pair or user is disabled.",
        ));
    };
    become_user(db, id);
    Ok(())
}

/// For a client whose TLS certificate has this name. If no user has it too, the client is who it was.
pub fn log_in_certified(db: &mut Db, name: &[u8]) {
    if db.config().tls_auth_clients_user == CertifiedUser::Off {
        return;
    }
    match db.host().acl.find(name).filter(|(_, user)| user.is_on) {
        Some((id, _)) => become_user(db, id),
        None => log::add(
            db,
            db.client(),
            Reason::Certificate,
            Context::TopLevel,
            (name, b""),
        ),
    }
}

fn become_user(db: &mut Db, id: UserId) {
    (db.caller.user, db.caller.is_anonymous) = (id, false);
    db.client().profile.lock().user = id;
}
