//! The cluster as the rest of the server meets it, and how its decisions are put in force.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::Sender;
use mio::Waker;
use parking_lot::{Mutex, MutexGuard};

use super::bus::{Bus, MAX_UNSPREAD, Request, Traffic};
use super::commands::delete_keys;
use super::file::NodesFile;
use super::message::Publication;
use super::{Address, Node, NodeFlags, NodeId, Progress, Settings, Slots, State, View, wire};
use crate::commands::routing::{self, SlotMap};
use crate::commands::{Conditions, Db, Error, Host, PauseReason, Result, Topic};
use crate::config::{Config, Endpoint, EndpointType};
use crate::link::Links;
use crate::replication::Replication;
use crate::shard::{SLOTS, is_clustered, place_keys_by_slot};
use crate::util::time;

/// How many keys of a lost slot are dropped in one step.
const DROP_SLICE: usize = 1000;

/// The host's service is an `Option` of this.
pub struct Cluster {
    /// Never held across I/O, so a step may take it.
    state: Mutex<State>,
    pub(super) traffic: Mutex<Traffic>,
    requests: Sender<Request>,
    /// How many bytes the messages among those will take on the bus.
    pub(super) unspread: AtomicUsize,
    waker: Waker,
    bus_port: u16,
    /// The bus, until its thread starts.
    bus: Mutex<Option<Bus>>,
}

impl Cluster {
    /// Reads this node's identity, or makes one, and fits the settings to it.
    pub fn open(
        config: &mut Config,
        bus_port: u16,
        listeners: Vec<TcpListener>,
    ) -> std::result::Result<Self, String> {
        if config.replicaof.is_some() {
            return Err("replicaof is not allowed in cluster mode: use CLUSTER REPLICATE".into());
        }
        place_keys_by_slot();
        let (settings, now) = (Settings::new(config, bus_port), time::steady());
        let path = &config.cluster_config_file;
        let failed =
            |cause: &dyn std::fmt::Display| format!("Cannot use {}: {cause}", path.display());
        let (mut file, text) = NodesFile::open(path).map_err(|error| failed(&error))?;
        let view = if text.trim().is_empty() {
            let (id, flags) = (
                NodeId::random(&mut fastrand::Rng::new()),
                NodeFlags::MYSELF | NodeFlags::PRIMARY,
            );
            View::new(Node::new(id, flags, Address::default(), now))
        } else {
            View::from_file(&text, settings.is_tls, now).map_err(|cause| failed(&cause))?
        };
        log::info!("This is node {} of a cluster", view.myself().id);
        let state = State::new(view, settings, fastrand::u64(..), now);
        file.save(&state.view().to_file())
            .map_err(|error| failed(&error))?;
        (config.databases, config.replicaof) = (1, upstream(state.view(), config));

        let failed = |error| format!("Cannot start the cluster bus: {error}");
        let (links, waker) = Links::new().map_err(failed)?;
        let (requests, inbox) = crossbeam_channel::unbounded();
        Ok(Self {
            state: Mutex::new(state),
            traffic: Mutex::default(),
            requests,
            unspread: AtomicUsize::new(0),
            bus_port,
            waker,
            bus: Mutex::new(Some(
                Bus::new(links, listeners, inbox, file).map_err(failed)?,
            )),
        })
    }

    /// Joins the others, once the data is loaded. It runs the bus, and never returns.
    pub fn run(&'static self, host: &'static Host) -> ! {
        let forward = move |topic, channel: Vec<u8>, message: Vec<u8>| {
            let publication = Publication {
                is_sharded: topic == Topic::ShardChannel,
                channel: channel.into(),
                message: message.into(),
            };
            self.spread(host, publication);
        };
        host.routing.forwarder.get_or_init(|| Arc::new(forward));
        host.submit(host.all_shards(), |db| self.reconcile(db));
        let bus = self.bus.lock().take();
        bus.expect("the bus starts once").run(host, self)
    }

    /// A short message is over 2 kB on the bus, so clients can easily outrun it. Then they must wait.
    fn spread(&self, host: &Host, publication: Publication) {
        let before = (self.unspread).fetch_add(wire::published_len(&publication), Relaxed);
        self.ask(Request::Publish(publication));
        if before > MAX_UNSPREAD {
            host.pause(
                PauseReason::BusBehind,
                Conditions::PAUSED_WRITES,
                Duration::MAX,
            );
            self.ask(Request::CatchUp);
        }
    }

    pub fn of(host: &Host) -> Result<&Self> {
        let disabled = Error::new("ERR This instance has cluster support disabled");
        host.service::<Option<Self>>().as_ref().ok_or(disabled)
    }

    /// Has new settings govern redirections before the step that makes them is answered.
    pub fn reconfigure(db: &mut Db) {
        if is_clustered() {
            db.follow_up(db.host().all_shards(), |db| {
                _ = Self::of(db.host()).map(|cluster| cluster.enforce(db));
            });
        }
    }

    /// The state, brought up to date with the clock, the settings and replication.
    pub(super) fn lock(&self, host: &Host) -> MutexGuard<'_, State> {
        let (replication, config) = (Replication::of(host), host.config.load());
        let (offset, link) = (replication.offset(), replication.link());
        let mut state = self.state.lock();
        state
            .at(time::steady())
            .configure(Settings::new(&config, self.bus_port));
        // Replication may have yet to hear of a new primary.
        let link =
            link.filter(|link| Some(&link.primary) == upstream(state.view(), &config).as_ref());
        let silence = link
            .and_then(|link| link.down_for())
            .map(|time| time.as_millis() as _);
        state.progress = Progress { offset, silence };
        state
    }

    pub(super) fn ask(&self, request: Request) {
        self.requests
            .send(request)
            .expect("the bus outlives every step");
        self.waker.wake().expect("an eventfd can be written");
    }

    /// Makes the server agree with the state. The step must hold every shard.
    pub(super) fn enforce(&self, db: &mut Db) {
        let mut state = self.lock(db.host());
        state.review_service();
        let (map, lost, view) = (slot_map(&state), state.take_lost(), state.view());
        let (primary, is_replica) = (upstream(view, db.config()), view.is_replica());
        drop(state);
        db.set_slot_map(map);
        // A replica whose primary has lost its address stays a replica.
        if primary != db.config().replicaof
            && primary.is_some() == is_replica
            && let Err(error) = Replication::of(db.host()).follow(db, primary)
        {
            log::error!("Cannot change role: {}", error.text().escape_ascii());
        }
        drop_keys(db, lost);
    }

    /// Settles what was loaded with what `nodes.conf` says: keys in a slot that nobody has make it
    /// this node's, and those in another node's slot are dropped.
    fn reconcile(&self, db: &mut Db) {
        let filled: Slots = (0..SLOTS as u16)
            .filter(|&slot| db.slot_size(slot) > 0)
            .collect();
        let mut state = self.lock(db.host());
        let view = state.view();
        let stray = &(&filled - &view.myself().slots) - &view.importing.keys().copied().collect();
        let unowned = &stray - &view.assigned();
        let is_primary = !view.is_replica() && state.add_slots(&unowned).is_ok();
        drop(state);
        self.enforce(db);
        if is_primary {
            drop_keys(db, &stray - &unowned);
        }
    }
}

/// Where this node's primary is, if it has one and that is known.
fn upstream(view: &View, config: &Config) -> Option<Endpoint> {
    let address = view[view.myself().primary?].address;
    let host = Endpoint::host(address.ip.as_bytes())?.into();
    Some(Endpoint {
        host,
        port: address.port(config.tls_replication),
    })
}

/// Where clients are told that a node is. An empty name means the host that they asked.
pub(super) fn endpoint_name(node: &Node, kind: EndpointType) -> &str {
    match kind {
        EndpointType::Ip => &node.address.ip,
        EndpointType::Hostname if node.hostname.is_empty() => "?",
        EndpointType::Hostname => &node.hostname,
        EndpointType::Unknown => "",
    }
}

fn slot_map(state: &State) -> SlotMap {
    let view = state.view();
    let index = |id: &NodeId| view.nodes.get_index_of(id).expect("a known node") as u16;
    let mut owners = vec![None; SLOTS];
    for (index, node) in (0..).zip(view.nodes()) {
        for run in node.slots.runs() {
            owners[usize::from(*run.start())..=usize::from(*run.end())].fill(Some(index));
        }
    }
    let endpoint = |node: &Node| routing::Endpoint {
        host: endpoint_name(node, state.settings().endpoint_type).into(),
        tcp_port: node.address.tcp_port,
        tls_port: node.address.tls_port,
    };
    SlotMap {
        endpoints: view.nodes().map(endpoint).collect(),
        owners,
        primary: view.myself().primary.as_ref().map(index),
        migrating: view
            .migrating
            .iter()
            .map(|(slot, to)| (*slot, index(to)))
            .collect(),
        importing: view.importing.keys().copied().collect(),
        is_up: state.is_up(),
    }
}

/// Deletes the keys of slots that other nodes have taken, a slice at a time.
fn drop_keys(db: &mut Db, slots: Slots) {
    let map = db.host().routing.map();
    let is_stray = |&slot: &u16| !map.has_keys_of(slot) && db.slot_size(slot) > 0;
    let slots: Slots = slots.iter().filter(is_stray).collect();
    if !slots.is_empty() && map.primary.is_none() {
        let host = db.host();
        delete_keys(db, &slots, DROP_SLICE);
        host.submit(host.all_shards(), |db| drop_keys(db, slots));
    }
}
