//! The bus thread: the sockets, the clock and the file around the state machine.
//!
//! Each turn it reads what has arrived, gives that to the state, saves the view if it changed, and only
//! then sends. So nothing that a node says, least of all a vote, is undone by a crash.

mod pulse;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use crossbeam_channel::Receiver;
use mio::net::TcpListener;

use self::pulse::Pulse;
use super::file::NodesFile;
use super::message::Publication;
use super::{Action, Address, Cluster, Input, Ip, LinkId, TICK, wire};
use crate::commands::{Blocked, Conditions, Host, PauseReason, Readers, Topic};
use crate::link::Links;
use crate::replication::Replication;
use crate::resp::Replies;
use crate::shard::{ShardSet, Waiter};
use crate::tls::Tls;

/// How many bytes of published messages may wait for the bus's thread.
pub const MAX_UNSPREAD: usize = 2 << 20;

/// What other threads ask of the bus.
pub enum Request {
    Publish(Publication),
    /// Writes have been paused until few enough messages wait.
    CatchUp,
    WritesPaused,
    /// A command has changed the view. If its client waits, it gets this reply once that is saved.
    Save(Option<(Arc<Waiter>, Replies)>),
}

/// For `CLUSTER LINKS` and `CLUSTER INFO`.
#[derive(Default)]
pub struct Traffic {
    /// The bytes that each link has yet to send, as of the last tick.
    pub unsent: Vec<(LinkId, usize)>,
    /// How many links were closed for having too many.
    pub overflows: u64,
}

pub struct Bus {
    links: Links,
    listeners: Vec<TcpListener>,
    requests: Receiver<Request>,
    file: NodesFile,
    /// For the state's next turn.
    inputs: Vec<Input>,
}

/// The bus, once there is a server around it.
struct Driver {
    bus: Bus,
    host: &'static Host,
    cluster: &'static Cluster,
    tls: Option<&'static Tls>,
    /// Whether writes wait for it.
    is_behind: bool,
}

impl Bus {
    pub fn new(
        links: Links,
        listeners: Vec<std::net::TcpListener>,
        requests: Receiver<Request>,
        file: NodesFile,
    ) -> io::Result<Self> {
        let mut listeners = Vec::from_iter(listeners.into_iter().map(TcpListener::from_std));
        listeners.iter_mut().try_for_each(|it| links.heed(it))?;
        Ok(Self {
            links,
            listeners,
            requests,
            file,
            inputs: Vec::new(),
        })
    }

    pub fn run(self, host: &'static Host, cluster: &'static Cluster) -> ! {
        let mut driver = Driver {
            bus: self,
            host,
            cluster,
            tls: (host.config.load().tls_cluster).then(|| host.service()),
            is_behind: false,
        };
        let (mut next_tick, mut pulse) = (Instant::now(), Pulse::send(host));
        loop {
            pulse.check(host);
            let bus = &mut driver.bus;
            let is_called = bus.links.wait(match bus.inputs.is_empty() {
                true => next_tick.saturating_duration_since(Instant::now()),
                false => Duration::ZERO,
            });
            let is_tick = Instant::now() >= next_tick;
            // A tick also retries what could not be accepted for lack of descriptors.
            if is_called || is_tick {
                driver.accept();
            }
            driver.receive();
            if is_tick {
                next_tick = Instant::now() + Duration::from_millis(TICK as u64);
                driver.bus.inputs.push(Input::Tick);
                let unsent =
                    (driver.bus.links.iter()).map(|(id, link)| (LinkId(id), link.unsent()));
                cluster.traffic.lock().unsent = unsent.collect();
            }
            driver.turn();
        }
    }
}

impl Driver {
    fn accept(&mut self) {
        let host = self.host;
        for index in 0..self.bus.listeners.len() {
            while let Ok((socket, peer)) = self.bus.listeners[index].accept() {
                let is_local = peer.ip().to_canonical().is_loopback();
                if !is_local && host.config.load().protected_mode && !host.acl.has_password() {
                    log::debug!("Protected mode keeps {peer} off the cluster bus");
                } else if let Ok(local) = socket.local_addr() {
                    let id = (self.cluster.lock(host)).accept(text(peer.ip()), text(local.ip()));
                    let outcome = self.bus.links.adopt(id.0, socket, self.tls);
                    self.check(id, outcome);
                }
            }
        }
    }

    fn dial(&mut self, id: LinkId, address: Address) -> io::Result<()> {
        let mut found = (&*address.ip, address.bus_port).to_socket_addrs()?;
        let peer = found.next().ok_or(ErrorKind::AddrNotAvailable)?;
        self.bus.links.dial(id.0, peer, self.tls).map(drop)
    }

    /// Whatever goes wrong on a link closes it, and nothing else.
    fn check(&mut self, id: LinkId, outcome: io::Result<()>) {
        if let Err(error) = outcome {
            log::debug!("A link of the cluster bus is closed: {error}");
            self.bus.links.close(id.0);
            self.bus.inputs.push(Input::Closed(id));
        }
    }

    fn receive(&mut self) {
        let (inputs, is_tls) = (&mut self.bus.inputs, self.tls.is_some());
        let failed = self.bus.links.advance(|id, input| {
            let malformed = |_| io::Error::other("a malformed message");
            while let Some((message, len)) = wire::decode(input, is_tls).map_err(malformed)? {
                inputs.push(Input::Received(LinkId(id), Box::new(message)));
                *input = &input[len..];
            }
            Ok(())
        });
        (failed.into_iter()).for_each(|(id, error)| self.check(LinkId(id), Err(error)));
    }

    fn turn(&mut self) {
        let (host, cluster) = (self.host, self.cluster);
        let mut waiting = Vec::new();
        for request in self.bus.requests.try_iter().take(self.bus.requests.len()) {
            match request {
                Request::Publish(publication) => {
                    (cluster.unspread).fetch_sub(wire::published_len(&publication), Relaxed);
                    self.bus.inputs.push(Input::Published(publication))
                }
                Request::CatchUp => self.is_behind = true,
                Request::WritesPaused => self.bus.inputs.push(Input::WritesPaused),
                Request::Save(client) => waiting.push(client),
            }
        }
        let mut state = cluster.lock(host);
        self.bus
            .inputs
            .drain(..)
            .for_each(|input| state.step(input));
        let output = state.take_output();
        let text = (output.must_save || !waiting.is_empty()).then(|| state.view().to_file());
        drop(state);

        if output.must_reroute {
            host.submit(host.all_shards(), |db| cluster.enforce(db));
        }
        if let Some(Err(error)) = text.map(|text| self.bus.file.save(&text)) {
            log::error!("Cannot save the cluster's configuration, so this node must stop: {error}");
            std::process::exit(1);
        }
        for (waiter, reply) in waiting.into_iter().flatten() {
            Blocked::claim(&waiter, host)
                .inspect(|blocked| host.runtime.answer(blocked.client, reply));
        }
        self.act(output.actions);
        if self.is_behind && cluster.unspread.load(Relaxed) <= MAX_UNSPREAD {
            self.is_behind = false;
            host.unpause(PauseReason::BusBehind);
            host.runtime.wake_loops();
        }
    }

    fn act(&mut self, actions: Vec<Action>) {
        let (mut written, mut deliveries) = (BTreeSet::new(), Vec::new());
        for action in actions {
            match action {
                Action::Dial(id, address) => {
                    let outcome = self.dial(id, address);
                    self.check(id, outcome);
                }
                Action::Send(ids, message) => {
                    let bytes = Bytes::from(wire::encode(&message, self.tls.is_some()));
                    for id in ids.into_iter().filter(|_| bytes.len() <= wire::MAX_LEN) {
                        if let Some(link) = self.bus.links.get(id.0) {
                            link.send(bytes.clone());
                            written.insert(id);
                        }
                    }
                }
                Action::Close(id) => self.bus.links.close(id.0),
                Action::Deliver(publication) => deliveries.push(publication),
                Action::PauseWrites(time) => self.pause_writes(Duration::from_millis(time as u64)),
                Action::ResumeWrites => self.resume_writes(),
            }
        }
        written.into_iter().for_each(|id| self.flush(id));
        if !deliveries.is_empty() {
            self.host.submit(ShardSet::one(0), |db| {
                for it in deliveries {
                    let topic = if it.is_sharded {
                        Topic::ShardChannel
                    } else {
                        Topic::Channel
                    };
                    db.publish(topic, &it.channel, &it.message);
                }
            });
        }
    }

    fn flush(&mut self, id: LinkId) {
        let Some(link) = self.bus.links.get(id.0) else {
            return;
        };
        let (mut outcome, limit) = (
            link.flush(),
            self.host.config.load().cluster_link_sendbuf_limit,
        );
        if limit != 0 && link.unsent() > limit {
            log::warn!(
                "A link of the cluster bus is past cluster-link-sendbuf-limit, and is closed"
            );
            self.cluster.traffic.lock().overflows += 1;
            outcome = Err(ErrorKind::QuotaExceeded.into());
        }
        self.check(id, outcome);
    }

    /// The offset is final once the writes that were already planned have retired.
    fn pause_writes(&self, time: Duration) {
        let (all, cluster) = (self.host.all_shards(), self.cluster);
        self.host.submit(all, move |db| {
            db.host().pause(
                PauseReason::ClusterFailover,
                Conditions::PAUSED_WRITES,
                time,
            );
            Replication::of(db.host()).hush(true);
            db.fence();
            db.follow_up(all, move |db| {
                db.mark_journal(Readers::empty(), || cluster.ask(Request::WritesPaused));
            });
        });
    }

    /// The writes that were held back must meet the new map.
    fn resume_writes(&self) {
        let cluster = self.cluster;
        self.host.submit(self.host.all_shards(), |db| {
            cluster.enforce(db);
            Replication::of(db.host()).hush(false);
            db.host().unpause(PauseReason::ClusterFailover);
            db.host().runtime.wake_loops();
        });
    }
}

fn text(ip: IpAddr) -> Ip {
    Ip::from(&ip.to_canonical().to_string()).expect("no address is longer")
}
