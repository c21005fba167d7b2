//! Who a client is, and what it may do.
//!
//! A request is judged when it is planned, by its session's [`Guard`]. What runs later on a client's
//! behalf is judged when it runs (`db/access.rs`): the commands of a transaction or a script, and the
//! end of a wait.
//!
//! A [`User`] is a plain value. Changing one swaps it for another, in a step that holds every shard,
//! and advances the epoch. A guard keeps its user until the epoch moves, so judging takes no lock,
//! and a user who may do everything is not judged at all.

pub(super) mod admin;
pub(super) mod auth;
pub mod file;
mod guard;
pub(super) mod log;
mod pattern;
mod rules;
mod selector;
mod user;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Release;

use hashbrown::HashMap;
use parking_lot::{Mutex, RwLock};

pub use self::auth::{log_in, log_in_certified};
pub use self::guard::{Denial, Guard, Reason};
pub use self::log::Context;
pub use self::rules::Vocabulary;
pub use self::user::User;
use super::{Caller, Commands};
use crate::config::Config;

const DEFAULT_NAME: &[u8] = b"default";

/// It lasts as long as its user does, and is not given to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct UserId(u32);

impl UserId {
    pub const DEFAULT: Self = Self(0);
}

#[derive(Default)]
struct Users {
    ids: BTreeMap<Box<[u8]>, UserId>,
    by_id: HashMap<UserId, Arc<User>>,
    last_id: u32,
}

impl Users {
    fn put(&mut self, user: User) {
        let id = *self.ids.entry(user.name.clone()).or_insert_with(|| {
            if *user.name == *DEFAULT_NAME {
                return UserId::DEFAULT;
            }
            // Only after four billion users does an ID come round again.
            loop {
                self.last_id = self.last_id.checked_add(1).unwrap_or(1);
                if !self.by_id.contains_key(&UserId(self.last_id)) {
                    return UserId(self.last_id);
                }
            }
        });
        self.by_id.insert(id, Arc::new(user));
    }

    fn remove(&mut self, name: &[u8]) -> bool {
        let id = self.ids.remove(name);
        id.and_then(|id| self.by_id.remove(&id)).is_some()
    }

    /// Those whose names stay keep their IDs, and so their clients.
    fn replace(&mut self, all: file::Roster) {
        self.ids.retain(|name, _| all.contains_key(name));
        self.by_id.retain(|_, user| all.contains_key(&user.name));
        all.into_values().for_each(|user| self.put(user));
    }
}

#[derive(Default)]
pub struct Acl {
    users: RwLock<Users>,
    epoch: AtomicU64,
    log: Mutex<log::Log>,
    saving: Mutex<()>,
}

impl Acl {
    /// Takes the users that the settings ask for. It must come before the first client.
    pub fn start(&self, commands: &Commands, config: &Config) -> Result<(), String> {
        let all = file::configured(commands, config)?;
        self.edit(|users| users.replace(all));
        Ok(())
    }

    fn edit<R>(&self, change: impl FnOnce(&mut Users) -> R) -> R {
        let mut users = self.users.write();
        self.epoch.fetch_add(1, Release);
        change(&mut users)
    }

    pub fn user(&self, id: UserId) -> Option<Arc<User>> {
        self.users.read().by_id.get(&id).cloned()
    }

    pub fn find(&self, name: &[u8]) -> Option<(UserId, Arc<User>)> {
        let users = self.users.read();
        let id = *users.ids.get(name)?;
        Some((id, users.by_id[&id].clone()))
    }

    /// In order of name.
    pub fn all(&self) -> Vec<Arc<User>> {
        let users = self.users.read();
        let ids = users.ids.values();
        ids.map(|id| users.by_id[id].clone()).collect()
    }

    fn default_user(&self) -> Arc<User> {
        self.user(UserId::DEFAULT).expect("it cannot be removed")
    }

    pub fn has_password(&self) -> bool {
        !self.default_user().takes_any_password()
    }

    /// Whether a client must log in before it is served.
    pub fn needs_login(&self) -> bool {
        !self.default_user().is_open()
    }

    /// How a client begins.
    pub fn newcomer(&self) -> Caller {
        Caller {
            is_anonymous: self.needs_login(),
            ..Caller::default()
        }
    }

    /// Puts a new `requirepass` in force.
    pub(super) fn require(&self, password: &[u8]) {
        let mut user = User::clone(&self.default_user());
        user.require(password);
        self.edit(|users| users.put(user));
    }
}
