//! What all of a sentinel's groups share, and what they ask of the world outside.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use log::Level;

use super::address::Names;
use super::{Settings, Timing};
use crate::util::time::Millis;

/// The time of what has never happened. It can be subtracted from any time.
pub const LONG_AGO: Millis = Millis::MIN / 2;

/// Epochs travel as RESP integers.
pub const MAX_EPOCH: u64 = i64::MAX as u64;

/// Never used twice.
pub type LinkId = usize;

pub enum Action {
    /// Commands may be sent at once: they wait for the connection.
    Dial(LinkId, SocketAddr),
    Send(LinkId, Vec<Vec<u8>>),
    Close(LinkId),
    Resolve(String),
}

/// For the log, and for the subscribers of `channel`.
pub struct Event {
    pub level: Level,
    pub channel: &'static str,
    pub text: String,
}

#[derive(Default)]
pub struct Output {
    /// None of these need wait for the state to be saved.
    pub actions: Vec<Action>,
    pub events: Vec<Event>,
    /// Each is a program and its arguments.
    pub scripts: Vec<Vec<Vec<u8>>>,
}

/// What a sentinel takes from the server that it runs in.
#[derive(Clone, Default)]
pub struct Local {
    pub port: u16,
    /// What clients must give it. Peers are taken to want the same, unless told otherwise.
    pub password: Vec<u8>,
    pub seed: u64,
}

pub struct Context {
    pub now: Millis,
    pub id: String,
    /// The highest that it has heard of, in any group.
    pub epoch: u64,
    pub local: Local,
    pub settings: Settings,
    pub timing: Timing,
    pub names: Names,
    /// When TILT was last entered, while it lasts.
    pub tilted: Option<Millis>,
    pub tilts: u64,
    pub is_saved: bool,
    pub random: fastrand::Rng,
    pub output: Output,
    /// The group that each open link serves.
    pub owners: BTreeMap<LinkId, String>,
    last_link: LinkId,
}

impl Context {
    pub fn new(local: Local, now: Millis) -> Self {
        let mut random = fastrand::Rng::with_seed(local.seed);
        Self {
            now,
            id: (0..40).map(|_| random.digit(16)).collect(),
            epoch: 0,
            local,
            settings: Settings::default(),
            timing: Timing::default(),
            names: Names::default(),
            tilted: None,
            tilts: 0,
            is_saved: false,
            random,
            output: Output::default(),
            owners: BTreeMap::new(),
            last_link: 0,
        }
    }

    pub fn since(&self, then: Millis) -> Millis {
        self.now - then
    }

    pub fn publish(&mut self, level: Level, channel: &'static str, text: String) {
        self.output.events.push(Event {
            level,
            channel,
            text,
        });
    }

    /// Has a script run, if there is one.
    pub fn run(&mut self, script: &[u8], arguments: &[&str]) {
        if !script.is_empty() {
            let arguments = arguments.iter().map(|&argument| argument.into());
            let words = [script.into()].into_iter().chain(arguments);
            self.output.scripts.push(words.collect());
        }
    }

    pub fn dial(&mut self, group: &str, peer: SocketAddr) -> LinkId {
        self.last_link += 1;
        self.owners.insert(self.last_link, group.into());
        self.output.actions.push(Action::Dial(self.last_link, peer));
        self.last_link
    }

    pub fn close(&mut self, link: LinkId) {
        self.owners.remove(&link);
        self.output.actions.push(Action::Close(link));
    }
}
