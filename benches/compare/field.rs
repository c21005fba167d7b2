//! The servers that compete in a workload: started on their cores and filled with its data.

use std::path::PathBuf;

use crate::cores::{Cores, confine};
use crate::harness::{Port, Server, Value, eventually};
use crate::load::{self, CERTIFICATE, Endpoint, KEY, Stop, Traffic};
use crate::options::{Options, PEERS, peer_program};
use crate::workload::{Fill, Stage, Transport, Workload};

const UNIX_SOCKET: &str = "server.sock";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Subject,
    /// The subject is judged against the best of these.
    Peer,
    /// Baton on another workload, in the peers' place.
    Baseline,
    Limit,
}

/// A server, and how it figures in the report.
pub struct Entrant {
    pub name: &'static str,
    pub role: Role,
    pub server: Server,
    pub stage: Stage,
    /// Where the measured load goes. Data is always filled in over plain TCP.
    pub endpoint: Endpoint,
    /// How to start another like it.
    recipe: (PathBuf, Vec<String>),
    replicas: Vec<Server>,
    /// For TLS and for a cluster's bus.
    _ports: [Port; 2],
}

impl Entrant {
    /// The workload's servers, none of them running yet.
    pub fn all(workload: &Workload, options: &Options) -> Vec<Entrant> {
        let mut cast = vec![("baton", Role::Subject, &workload.stage)];
        match &workload.baseline {
            Some(baseline) => cast.push(("baseline", Role::Baseline, &baseline.stage)),
            None => cast.extend(PEERS.map(|name| (name, Role::Peer, &workload.stage))),
        }
        cast.into_iter()
            .filter(|&(name, role, _)| {
                options.includes(if role == Role::Peer { name } else { "baton" })
            })
            .map(|(name, role, stage)| Entrant::new(name, role, stage, options))
            .collect()
    }

    fn new(name: &'static str, role: Role, stage: &Stage, options: &Options) -> Entrant {
        let (binary, mut args) = match role {
            Role::Peer => (peer_program(name, "server"), Vec::new()),
            _ => (
                options.baton.clone(),
                [&options.baton_args[..], &stage.baton_args].concat(),
            ),
        };
        let mut set = |name: &str, value: &dyn ToString| {
            args.extend([format!("--{name}"), value.to_string()])
        };
        // Given cores of their own, the peers can use them only through I/O threads.
        if stage.io_threads || (role == Role::Peer && stage.cores == Cores::Half) {
            let least = if stage.io_threads { 2 } else { 1 };
            set("io-threads", &stage.cores.io_threads().max(least));
        }
        let (tls, bus) = (Port::reserve(), Port::reserve());
        if stage.cluster {
            set("cluster-enabled", &"yes");
            set("cluster-port", &bus.address().port());
        }
        match stage.transport {
            Transport::Tcp => {}
            Transport::Unix => set("unixsocket", &UNIX_SOCKET),
            Transport::Tls => {
                set("tls-port", &tls.address().port());
                set("tls-cert-file", &CERTIFICATE);
                set("tls-key-file", &KEY);
                set("tls-auth-clients", &"no");
            }
        }
        args.extend(stage.args.clone());
        let server = Server::of(binary.clone(), args.clone());
        Entrant {
            name,
            role,
            endpoint: match stage.transport {
                Transport::Tcp => Endpoint::Tcp(server.address()),
                Transport::Unix => Endpoint::Unix(server.dir().join(UNIX_SOCKET)),
                Transport::Tls => Endpoint::Tls(tls.address()),
            },
            server,
            stage: stage.clone(),
            recipe: (binary, args),
            replicas: Vec::new(),
            _ports: [tls, bus],
        }
    }

    pub fn start(&mut self) {
        confine(self.stage.cores.server());
        self.server.start();
        confine(self.stage.cores.load());
    }

    /// Starts the server and gives it the stage's data.
    pub fn prepare(&mut self) {
        self.start();
        if self.stage.cluster {
            let mut client = self.server.connect();
            assert_eq!(client.run("CLUSTER ADDSLOTSRANGE 0 16383"), Value::ok());
            let is_up = || client.run("CLUSTER INFO").text().contains("state:ok");
            assert!(eventually(is_up), "{}'s cluster stayed down", self.name);
        }
        self.stage.data.iter().for_each(|fill| self.fill(fill, 0));
        for _ in 0..self.stage.replicas {
            let replica = self.start_another();
            self.sync(&replica);
            self.replicas.push(replica);
        }
    }

    pub fn load_scripts(&self, scripts: &[String]) {
        for script in scripts {
            let reply = self.server.connect().call(&["SCRIPT", "LOAD", script]);
            assert!(
                matches!(reply, Value::Bulk(_)),
                "{} refused a script: {reply}",
                self.name
            );
        }
    }

    /// An empty server of the same kind, on the cores of the load.
    pub fn start_another(&self) -> Server {
        let mut another = Server::of(self.recipe.0.clone(), self.recipe.1.clone());
        another.start();
        another
    }

    /// Makes `replica` follow the server, and waits until it has the data.
    pub fn sync(&self, replica: &Server) {
        let (mut client, port) = (replica.connect(), self.server.address().port());
        assert_eq!(
            client.run(&format!("REPLICAOF 127.0.0.1 {port}")),
            Value::ok()
        );
        client.await_info("master_link_status", "up");
    }

    /// Runs the fill to its end, starting from run number `first`.
    pub fn fill(&self, fill: &Fill, first: u64) {
        let traffic = Traffic {
            template: fill.template.clone(),
            connections: 2,
            depth: 256,
            audience: None,
            reconnects: false,
        };
        let plain = Endpoint::Tcp(self.server.address());
        load::drive(&plain, &traffic, Stop::Numbers(first..fill.count));
    }
}

/// Prepares the workload's servers, unless the `last` workload's are on the same stages.
pub fn reuse_or_prepare(
    last: Vec<Entrant>,
    workload: &Workload,
    options: &Options,
) -> Vec<Entrant> {
    let mut entrants = Entrant::all(workload, options);
    let is_alike = |(a, b): (&Entrant, &Entrant)| a.name == b.name && a.stage == b.stage;
    if last.len() == entrants.len() && last.iter().zip(&entrants).all(is_alike) {
        return last;
    }
    drop(last);
    entrants.iter_mut().for_each(Entrant::prepare);
    entrants
}
