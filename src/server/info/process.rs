//! The process: what it is, its threads and shards, and the CPU time that they have used.

use std::path::PathBuf;
use std::sync::OnceLock;

use super::Report;
use crate::commands::Db;
use crate::replication::Replication;
use crate::server::VERSION;
use crate::server::supervision::is_under_systemd;
use crate::util::cpu::{self, ThreadClock};
use crate::util::number::Rounded;
use crate::util::{REDIS_VERSION, time};

/// What tells this run of the server from any other.
pub struct Identity {
    run_id: String,
    os: String,
    executable: PathBuf,
    pub backend: OnceLock<&'static str>,
    /// Those of the I/O threads, and then of the workers.
    clocks: Box<[OnceLock<Option<ThreadClock>>]>,
}

impl Identity {
    pub fn new(threads: usize) -> Self {
        let uname = rustix::system::uname();
        let os = [uname.sysname(), uname.release(), uname.machine()];
        Self {
            run_id: (0..40).map(|_| fastrand::digit(16)).collect(),
            os: os.map(|part| part.to_string_lossy()).join(" "),
            executable: std::env::current_exe().unwrap_or_default(),
            backend: OnceLock::new(),
            clocks: (0..threads).map(|_| OnceLock::new()).collect(),
        }
    }

    pub fn enrol_this_thread(&self, thread: usize) {
        self.clocks[thread].get_or_init(ThreadClock::of_this_thread);
    }
}

pub fn server(db: &Db, report: &mut Report) {
    let (host, config) = (db.host(), db.config());
    let (identity, uptime) = (host.service::<Identity>(), host.started.elapsed().as_secs());
    let one_line = |path: &PathBuf| path.to_string_lossy().replace(char::is_control, " ");
    report
        .field("redis_version", REDIS_VERSION)
        .field("baton_version", VERSION)
        .field("redis_mode", db.config().mode())
        .field("os", &identity.os)
        .number("arch_bits", usize::BITS)
        .field("multiplexing_api", identity.backend.get().unwrap_or(&""))
        .number("process_id", std::process::id())
        .field(
            "process_supervised",
            if is_under_systemd(config) {
                "systemd"
            } else {
                "no"
            },
        )
        .field("run_id", &identity.run_id)
        .number("tcp_port", config.port)
        .number("server_time_usec", time::since_epoch().as_micros())
        .number("uptime_in_seconds", uptime)
        .number("uptime_in_days", uptime / 86_400)
        .number("hz", config.hz)
        .number("configured_hz", config.hz)
        .number("lru_clock", db.now() / 1000 % (1 << 24))
        .field("executable", one_line(&identity.executable))
        .field(
            "config_file",
            config.file.as_ref().map(one_line).unwrap_or_default(),
        )
        .number("io_threads_active", u8::from(config.io_threads > 1))
        .number("workers", host.shards);
    if let Some(left) = Replication::of(db.host()).time_to_stop() {
        report.number("shutdown_in_milliseconds", left.as_millis());
    }
}

/// A line for each thread and each shard, which shows how evenly the load and the keys are spread.
pub fn workers(db: &Db, report: &mut Report) {
    let host = db.host();
    let clocks = &host.service::<Identity>().clocks;
    let io_threads = clocks.len() - host.shards;
    for (thread, (clock, stats)) in clocks.iter().zip(&host.stats).enumerate() {
        let (role, number) = match thread.checked_sub(io_threads) {
            Some(worker) => ("worker", worker),
            None => ("io_thread", thread),
        };
        let cpu = clock
            .get()
            .and_then(|clock| clock.as_ref()?.read())
            .unwrap_or_default();
        report.field(
            &format!("{role}_{number}"),
            format_args!(
                "clients={},reads={},writes={},commands={},cpu_seconds={}",
                stats.clients.connected.get(),
                stats.reads.get(),
                stats.writes.get(),
                stats.calls.get(),
                Rounded::<6>(cpu.as_secs_f64())
            ),
        );
    }
    let mut shards = vec![(0, 0); host.shards];
    for index in 0..db.config().databases as u16 {
        for ((keys, expires), part) in shards.iter_mut().zip(db.parts(index)) {
            *keys += part.keys.table().len();
            *expires += part.keys.deadlines().0;
        }
    }
    for (number, (keys, expires)) in shards.iter().enumerate() {
        report.field(
            &format!("shard_{number}"),
            format_args!("keys={keys},expires={expires}"),
        );
    }
}

pub fn cpu(_: &Db, report: &mut Report) {
    for (suffix, usage) in [("", cpu::of_process()), ("_children", cpu::of_children())] {
        for (mode, time) in [("sys", usage.system), ("user", usage.user)] {
            report.field(
                &["used_cpu_", mode, suffix].concat(),
                Rounded::<6>(time.as_secs_f64()),
            );
        }
    }
}
