//! Which node of a cluster is to serve a request.
//!
//! The map changes only in a step that holds every shard, and a slot lives on one shard. So a request
//! is judged inside its own step, where the map and the presence of its keys both stand still, however
//! long ago it was planned. The session judges it as well, short of what depends on keys, so that a
//! transaction is refused while it is queued and a redirection comes before any other refusal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;

use super::{Args, Caller, Client, Command, Error, Flag, Flags, Found, Route, Topic};
use crate::config::Config;
use crate::shard::{Key, SLOTS, is_clustered};

bitflags::bitflags! {
    /// What a client has asked to be served that would otherwise be redirected.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Leave: u8 {
        /// Reads on a replica.
        const READONLY = 1 << 0;
        /// This command, or this transaction, in a slot that is being imported.
        const ASKING = 1 << 1;
        /// Likewise the next.
        const ASKING_NEXT = 1 << 2;
    }
}

/// Where clients reach a node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub tcp_port: u16,
    pub tls_port: u16,
}

/// Nodes are indexes of `endpoints`.
#[derive(Default, PartialEq, Eq)]
pub struct SlotMap {
    pub endpoints: Vec<Endpoint>,
    /// By slot. It is empty until the first map is published.
    pub owners: Vec<Option<u16>>,
    /// This node's primary.
    pub primary: Option<u16>,
    pub migrating: BTreeMap<u16, u16>,
    pub importing: BTreeSet<u16>,
    pub is_up: bool,
}

impl SlotMap {
    pub const MYSELF: u16 = 0;

    pub fn owner(&self, slot: u16) -> Option<u16> {
        *self.owners.get(usize::from(slot))?
    }

    /// Whether this node or its primary has the slot.
    pub fn is_in_shard(&self, slot: u16) -> bool {
        self.owner(slot) == Some(self.primary.unwrap_or(Self::MYSELF))
    }

    /// Whether the slot's keys belong here, for good or because they are arriving.
    pub fn has_keys_of(&self, slot: u16) -> bool {
        self.is_in_shard(slot) || self.importing.contains(&slot)
    }

    pub(super) fn redirect(&self, kind: &'static str, slot: u16, node: u16) -> Refusal {
        Refusal::Elsewhere(kind, slot, self.endpoints[usize::from(node)].clone())
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    CrossSlot,
    /// Some of the keys have moved and some have not.
    Unstable,
    Down,
    DownForWrites,
    Unserved,
    /// `MOVED` or `ASK`, the slot, and where to.
    Elsewhere(&'static str, u16, Endpoint),
}

impl Refusal {
    #[cold]
    pub fn error(&self, client: &Client, config: &Config) -> Error {
        Error::new(match self {
            Self::CrossSlot => "CROSSSLOT Keys in request don't hash to the same slot",
            Self::Unstable => "TRYAGAIN Multiple keys request during rehashing of slot",
            Self::Down => "CLUSTERDOWN The cluster is down",
            Self::DownForWrites => "CLUSTERDOWN The cluster is down and only accepts read commands",
            Self::Unserved => "CLUSTERDOWN Hash slot not served",
            Self::Elsewhere(kind, slot, to) => {
                let port = if client.is_tls(config) {
                    to.tls_port
                } else {
                    to.tcp_port
                };
                return format!("{kind} {slot} {}:{port}", to.host).into();
            }
        })
    }
}

type Forwarder = Arc<dyn Fn(Topic, Vec<u8>, Vec<u8>) + Send + Sync>;

pub struct Routing {
    map: ArcSwap<SlotMap>,
    /// A bit for each slot in which any request is served, which is all that most have to look at.
    settled: [AtomicU64; SLOTS / 64],
    /// Passes a channel's message on to the other nodes.
    pub forwarder: OnceLock<Forwarder>,
}

impl Default for Routing {
    fn default() -> Self {
        Self {
            map: ArcSwap::default(),
            settled: [const { AtomicU64::new(0) }; _],
            forwarder: OnceLock::new(),
        }
    }
}

/// A command with all its words, and so with its keys.
pub type Words<'a> = (&'a Command, Args<'a>);

/// Who asks, and what is known of the keys.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub caller: Caller,
    pub config: &'a Config,
    /// Whether a key exists. Without it, whatever depends on that is let through.
    pub exists: Option<&'a dyn Fn(Key) -> bool>,
}

impl Routing {
    pub fn map(&self) -> Arc<SlotMap> {
        self.map.load_full()
    }

    pub(super) fn publish(&self, map: SlotMap) {
        let mut settled = [0_u64; SLOTS / 64];
        for (slot, owner) in map.owners.iter().enumerate() {
            settled[slot / 64] |=
                u64::from(map.is_up && *owner == Some(SlotMap::MYSELF)) << (slot % 64);
        }
        for slot in map.migrating.keys().chain(&map.importing) {
            settled[usize::from(slot / 64)] &= !(1 << (slot % 64));
        }
        self.map.store(Arc::new(map));
        for (word, bits) in self.settled.iter().zip(settled) {
            word.store(bits, Relaxed);
        }
    }

    #[inline(always)]
    fn is_settled(&self, slot: u16) -> bool {
        self.settled[usize::from(slot) % SLOTS / 64].load(Relaxed) >> (slot % 64) & 1 != 0
    }

    /// Whether a command is sure to be served. It tells only of the usual kind, and very quickly.
    #[inline(always)]
    pub fn is_plainly_local(&self, (command, argv): Words) -> bool {
        match command.route {
            Route::At(position) => argv
                .after(position)
                .key()
                .is_ok_and(|key| self.is_settled(key.slot())),
            _ => command.keys.is_empty(),
        }
    }

    /// Judges one command, or those of a transaction together. Returns their slot, if they have keys.
    pub fn judge<'a>(
        &self,
        commands: impl Iterator<Item = Words<'a>> + Clone,
        asker: Asker,
    ) -> Result<Option<u16>, Refusal> {
        let (mut first, mut has_several, mut is_split) = (None::<Key>, false, false);
        each_key(commands.clone(), |key| {
            let first = *first.get_or_insert(key);
            (has_several, is_split) = (
                has_several || key != first,
                is_split || key.slot() != first.slot(),
            );
        });
        let Some(slot) = first.map(Key::slot).filter(|_| !asker.caller.is_replaying) else {
            return Ok(None);
        };
        if !is_split && self.is_settled(slot) {
            return Ok(Some(slot));
        }
        let map = self.map.load();
        let owner = map.owner(slot).ok_or(Refusal::Unserved)?;
        if is_split {
            return Err(Refusal::CrossSlot);
        }

        let keyed = commands
            .clone()
            .filter(|(command, _)| !command.keys.is_empty());
        let flags = keyed.fold(Flags::default(), |all, (command, _)| {
            all.union(command.flags)
        });
        let (writes, is_channel) = (flags.has(Flag::Write), flags.has(Flag::Pubsub));
        match (map.is_up, is_channel) {
            (true, _) => {}
            (false, true) if asker.config.cluster_allow_pubsubshard_when_down && !writes => {}
            (false, false) if asker.config.cluster_allow_reads_when_down && !writes => {}
            (false, false) if asker.config.cluster_allow_reads_when_down => {
                return Err(Refusal::DownForWrites);
            }
            (false, _) => return Err(Refusal::Down),
        }

        let target = map
            .migrating
            .get(&slot)
            .filter(|_| owner == SlotMap::MYSELF);
        let is_importing = map.importing.contains(&slot);
        let (mut present, mut missing) = (false, false);
        if target.is_some() || is_importing {
            if commands
                .clone()
                .all(|(command, _)| command.name == "migrate")
            {
                return Ok(Some(slot));
            }
            if let Some(exists) = asker.exists {
                let on_data = commands.filter(|(command, _)| !command.flags.has(Flag::Pubsub));
                each_key(on_data, |key| {
                    *(if exists(key) {
                        &mut present
                    } else {
                        &mut missing
                    }) = true
                });
            }
        }
        let leave = asker.caller.leave;
        let is_asking = is_importing && (leave.contains(Leave::ASKING) || flags.has(Flag::Asking));
        let reads_replica = !writes && (is_channel || leave.contains(Leave::READONLY));
        match target {
            Some(_) if missing && present => Err(Refusal::Unstable),
            Some(&target) if missing => Err(map.redirect("ASK", slot, target)),
            _ if is_asking && missing && has_several => Err(Refusal::Unstable),
            _ if is_asking || owner == SlotMap::MYSELF => Ok(Some(slot)),
            _ if reads_replica && map.primary == Some(owner) => Ok(Some(slot)),
            _ => Err(map.redirect("MOVED", slot, owner)),
        }
    }
}

fn each_key<'a>(commands: impl Iterator<Item = Words<'a>>, mut visit: impl FnMut(Key<'a>)) {
    for (command, argv) in commands {
        command.search_keys(argv, |_, found| {
            if let Found::Key(position) = found {
                argv.after(position).key().into_iter().for_each(&mut visit);
            }
        });
    }
}

/// Refuses what a cluster has no room for, such as other databases.
pub fn outside_cluster(refusal: &'static str) -> super::Result<()> {
    if is_clustered() {
        Err(Error::new(refusal))
    } else {
        Ok(())
    }
}
