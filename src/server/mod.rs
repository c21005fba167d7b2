//! Puts the parts together, starts the threads, and handles signals.
//!
//! ```text
//! main         starts the others
//! baton-N      a worker: owns shard N, and runs an I/O loop
//! baton-io-N   with `io-threads`: runs an I/O loop, in place of the workers
//! baton-timer  asks for upkeep
//! baton-free   frees large values
//! baton-save   loads the data, and writes snapshots
//! baton-sync   syncs the append-only file
//! baton-link   on a replica: applies the primary's stream
//! baton-metrics  with `metrics-port`: serves it
//! baton-sentinel  with `--sentinel`: talks to the servers and the other sentinels
//! baton-signals
//! ```

mod admin;
mod checkup;
mod debug;
mod info;
mod logging;
mod metrics;
mod oom;
mod process;
mod runtime;
mod sentinel;
mod shutdown;
mod supervision;
mod threads;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use self::runtime::ServerRuntime;
use self::threads::Layout;
use crate::cluster::{self, Cluster, Targets};
use crate::commands::{self, Commands, Conditions, Host, Readers, Row, Services};
use crate::config::Config;
use crate::engine::{Engine, Inbox};
use crate::net::{Door, Listener, Loads, Network};
use crate::persist::{self, Persistence};
use crate::replication::{self, Replication};
use crate::script::{self, Scripts};
use crate::session::{self, Feed};
use crate::tls::{Contexts, Tls};
use crate::util::background;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Clients that connect during a load shorter than this wait for it, and are not told `LOADING`.
const QUIET_START: Duration = Duration::from_millis(250);

const FAMILIES: &[&[Row]] = &[admin::ROWS, debug::ROWS, info::ROWS, shutdown::ROWS];

/// Every command that the server has.
pub fn command_table() -> Commands {
    Commands::new(families())
}

fn families() -> impl Iterator<Item = &'static [Row]> {
    let folders = [
        cluster::FAMILIES,
        commands::FAMILIES,
        persist::FAMILIES,
        replication::FAMILIES,
        script::FAMILIES,
        session::FAMILIES,
        FAMILIES,
    ];
    folders.into_iter().flatten().copied()
}

/// Serves until the process is told to stop. Returns only if it cannot start.
pub fn serve(config: Config) -> ExitCode {
    if let Err(error) = logging::start(&config) {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    let Err(error) = start(config);
    log::error!("{error}");
    ExitCode::FAILURE
}

fn start(mut config: Config) -> Result<std::convert::Infallible, String> {
    log::info!("Baton {VERSION} is starting");
    let ignored: Vec<_> = config.ignored().collect();
    if !ignored.is_empty() {
        log::info!(
            "These settings tune Redis's internals, and have no effect: {}",
            ignored.join(", ")
        );
    }
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP, SIGXFSZ])
        .map_err(|error| format!("Cannot handle signals: {error}"))?;
    let layout = Layout::new(&config);
    process::prepare(&mut config, layout.threads())?;
    oom::default_maxmemory(&mut config);
    oom::adjust_score(&config);
    checkup::warn(&config, layout.threads());

    let tls = Tls::default();
    tls.install(Contexts::load(&config)?);
    let (commands, services) = if config.is_sentinel {
        let service = sentinel::Service::load(&config)?;
        (
            sentinel::command_table(families()),
            Services::default().with(service),
        )
    } else {
        (command_table(), Services::default())
    };
    let commands = commands.renamed(&config.renames)?;
    let door: &Door = Box::leak(Box::new(Door::for_clients(&config)?));
    let metrics_door = match config.metrics_port {
        0 => None,
        _ => Some(&*Box::leak(Box::new(Door::for_metrics(&config)?))),
    };
    supervision::detach(&mut config)?;
    let cluster = config
        .cluster_enabled
        .then(|| open_cluster(&mut config))
        .transpose()?;
    background::start();
    let inboxes: Result<Vec<_>, _> = (0..=layout.threads()).map(|_| Inbox::new()).collect();
    let inboxes: &[Inbox] = inboxes
        .map_err(|error| format!("Cannot create an eventfd: {error}"))?
        .leak();
    process::write_pidfile(&config);

    let engine = &*Box::leak(Box::default());
    let runtime = Box::new(ServerRuntime {
        inboxes,
        door,
        metrics_door,
        first_worker: layout.io_threads,
        engine,
    });
    let services = services
        .with(Scripts::default())
        .with(persist::Service::default())
        .with(replication::Service::default())
        .with(tls)
        .with(cluster)
        .with(Targets::default())
        .with(info::Identity::new(layout.threads()))
        .with(info::Rates::default());
    let sizes = (layout.workers, inboxes.len());
    let host: &Host = Box::leak(Box::new(Host::new(
        config, commands, sizes, runtime, services,
    )));
    host.acl.start(&host.commands, &host.config.load())?;
    host.set_condition(Conditions::LOADING | Conditions::STARTING, true);
    let replication = Replication::new(host);
    let persistence = Persistence::new(host, replication);
    let sinks = vec![
        (Readers::AOF, persistence.sink()),
        (Readers::REPLICAS, replication),
    ];
    let loads = Loads::new(layout.loops(), layout.cpus.clone());
    let network: &Network = Box::leak(Box::new(Network {
        engine: engine.get_or_init(|| Engine::new(host, inboxes, sinks)),
        door,
        loads,
    }));
    let feed = Box::new(Feed::new(network.engine));
    (persistence.start(feed)).map_err(|error| format!("Cannot start a thread: {error}"))?;
    threads::start(network, &layout)?;
    let listen = move || {
        // Like Redis, it outlives its terminal, and a write past a limit on size merely fails.
        let stops = signals
            .forever()
            .filter(|signal| [SIGTERM, SIGINT].contains(signal));
        stops.for_each(|signal| shutdown::on_signal(host, signal));
    };
    threads::spawn("baton-signals".into(), listen)?;
    if let Some(door) = metrics_door {
        threads::spawn("baton-metrics".into(), || metrics::serve(door, host))?;
        log::info!("Serving metrics on {}", door.names());
    }

    if host.config.load().is_sentinel {
        sentinel::Service::start(host)?;
        host.set_condition(Conditions::LOADING | Conditions::STARTING, false);
    } else {
        load_and_follow(network.engine)?;
    }
    log::info!("Ready to accept connections on {}", door.names());
    supervision::announce_ready(&host.config.load());
    loop {
        std::thread::park();
    }
}

/// Loads the data, and then starts the links to a primary and to the rest of a cluster.
fn load_and_follow(engine: &'static Engine) -> Result<(), String> {
    let host = engine.host;
    let loading = Persistence::of(host).load();
    let early = loading.recv_timeout(QUIET_START).ok();
    early.clone().transpose()?;
    host.set_condition(Conditions::STARTING, false);
    if early.is_none() {
        loading.recv().expect("loading has an outcome")?;
    }
    let mut feed = Feed::new(engine);
    threads::spawn("baton-link".into(), move || {
        Replication::of(host).keep_linked(&mut feed)
    })?;
    if let Ok(cluster) = Cluster::of(host) {
        threads::spawn("baton-bus".into(), move || cluster.run(host))?;
    }
    Ok(())
}

fn open_cluster(config: &mut Config) -> Result<Cluster, String> {
    let no_port = "The cluster bus has no port: set cluster-port, or a port from 1 to 55535";
    let (port, mut listeners) = (cluster::bus_port(config).ok_or(no_port)?, Vec::new());
    for &bind in &config.bind {
        listeners
            .extend(Listener::on_port(bind, port, config)?.map(|listener| listener.socket.into()));
    }
    Cluster::open(config, port, listeners)
}

/// What `--check` does.
pub fn check(path: &Path) -> ExitCode {
    match persist::check(path, &command_table()) {
        Ok(report) => println!("{report}"),
        Err(fault) => {
            eprintln!("{fault}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
