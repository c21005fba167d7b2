//! Runs a [`Sentinel`] in the server, given `--sentinel`.
//!
//! ```text
//! servers, peers ◀─links─▶ baton-sentinel ─┐                ┌─▶ the file
//!                                          ├─▶ the sentinel ┼─▶ scripts
//! clients, peers ─────────▶ the one worker ─┘   (one lock)   └─▶ subscribers
//! ```
//!
//! Clients are served as ever, but with a table of only the commands that a sentinel has. Whoever
//! changes the state saves it before letting go of the lock, so no client sees what a crash undoes.

mod commands;
mod driver;
mod scripts;
mod settings;

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::OnceLock;

use mio::Waker;
use parking_lot::{Mutex, MutexGuard};

use self::scripts::Scripts;
use super::threads;
use crate::commands::{Commands, Host, Row};
use crate::config::Config;
use crate::link::Links;
use crate::sentinel::{Input, Local, Sentinel};
use crate::util::time::{self, Millis};

/// The commands that a sentinel has in common with a server.
const SHARED: &[&str] = &[
    "acl",
    "auth",
    "client",
    "command",
    "hello",
    "ping",
    "psubscribe",
    "punsubscribe",
    "quit",
    "shutdown",
    "subscribe",
    "unsubscribe",
];

pub fn command_table<'a>(families: impl Iterator<Item = &'a [Row]>) -> Commands {
    let is_shared = |row: &&Row| {
        let parent = row.name.split('|').next().unwrap_or_default();
        SHARED.contains(&parent) && row.name != "client|no-touch"
    };
    let shared: Vec<Row> = families.flatten().filter(is_shared).copied().collect();
    Commands::new([&shared, commands::ROWS, settings::ROWS])
}

/// A service of the host.
pub struct Service {
    state: Mutex<State>,
    /// Tells the driver, once it has started, that there is something to do.
    bell: OnceLock<Waker>,
}

struct State {
    sentinel: Sentinel,
    scripts: Scripts,
    /// `SENTINEL SIMULATE-FAILURE`: a bit for each of [`CRASH_POINTS`].
    crashes: u8,
}

/// The name of each, and the event at which the process is to end.
const CRASH_POINTS: [(&str, &str); 2] = [
    ("crash-after-election", "+elected-leader"),
    ("crash-after-promotion", "+promoted-slave"),
];

impl Service {
    pub fn load(config: &Config) -> Result<Self, String> {
        if config.file.is_none() {
            return Err("A sentinel keeps its state in its configuration file: name one".into());
        }
        if config.appendonly || config.replicaof.is_some() || config.cluster_enabled {
            return Err(
                "A sentinel holds no data: remove appendonly, replicaof and cluster-enabled".into(),
            );
        }
        let uses_tls = config.tls_replication && config.tls_port != 0;
        let local = Local {
            port: if uses_tls {
                config.tls_port
            } else {
                config.port
            },
            password: config.requirepass.clone(),
            seed: getrandom::u64().map_err(|error| format!("Cannot choose an ID: {error}"))?,
        };
        // The clock starts afterwards, so slow lookups are not taken for a stall.
        let sentinel = Sentinel::load(&config.sentinel, local, 0, &look_up)?;
        for (option, path) in sentinel.groups().flat_map(|group| group.options.scripts()) {
            if !scripts::is_executable(path) {
                let path = path.escape_ascii();
                return Err(format!(
                    "sentinel {option}: {path} is not an executable file"
                ));
            }
        }
        Ok(Self {
            state: Mutex::new(State {
                sentinel,
                scripts: Scripts::default(),
                crashes: 0,
            }),
            bell: OnceLock::new(),
        })
    }

    /// A sentinel that could never vote is no use, so it first proves that it can save.
    pub fn start(host: &'static Host) -> Result<(), String> {
        let mut state = lock(host);
        state.save(host)?;
        log::info!("Sentinel ID is {}", state.sentinel.id());
        let (links, bell) = Links::new().map_err(|error| format!("Cannot use epoll: {error}"))?;
        host.service::<Self>().bell.get_or_init(|| bell);
        threads::spawn("baton-sentinel".into(), move || driver::run(host, links))
    }

    fn ring(&self) {
        (self.bell.get()).inspect(|bell| bell.wake().expect("an eventfd can be written"));
    }
}

impl State {
    fn save(&mut self, host: &Host) -> Result<(), String> {
        let mut config = Config::clone(&host.config.load());
        config.sentinel = self.sentinel.directives();
        let path = config
            .file
            .as_ref()
            .expect("a sentinel starts only with a file");
        (config.rewrite(path, host.acl.directives(&host.commands, &config))).map_err(|cause| {
            format!(
                "Cannot save the sentinel's state in {}: {cause}",
                path.display()
            )
        })?;
        self.sentinel.step(Input::Saved);
        Ok(())
    }
}

/// The state, brought up to the present.
fn lock(host: &Host) -> MutexGuard<'_, State> {
    let mut state = host.service::<Service>().state.lock();
    state.sentinel.at(now());
    state
}

/// The time since the first call.
fn now() -> Millis {
    static START: OnceLock<Millis> = OnceLock::new();
    let start = *START.get_or_init(time::steady);
    time::steady() - start
}

/// It may take seconds.
fn look_up(host: &str) -> Option<IpAddr> {
    let found = (host, 0).to_socket_addrs();
    let found = found.inspect_err(|error| log::debug!("Cannot resolve {host}: {error}"));
    Some(found.ok()?.next()?.ip())
}
