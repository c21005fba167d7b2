//! The command line.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use crate::harness::BATON;
use crate::workload::{self, Workload};

const USAGE: &str = "\
usage: cargo bench --bench compare -- [FILTER ...] [OPTION ...]

Runs the workloads whose names contain any FILTER, or all of them.

  --list              name the workloads and run nothing
  --publish           put the figures in docs/performance.md, and draw docs/speed.svg
  --rounds N          turns that each server takes at a rate (default 5)
  --seconds S         length of a turn (default 0.15)
  --churn S           length of a churn workload (default 5)
  --servers A,B       any of baton, redis, valkey and limit (default: as the workload says)
  --baton PATH        measure this binary instead of the one just built
  --baton-args ARGS   further arguments for Baton, such as '--io-backend epoll'
  --workloads FILE    read this file instead of benches/compare/workloads.txt

BATON_PEERS names the folder that scripts/install-peers.sh filled (default target/peers).";

pub const PEERS: [&str; 2] = ["redis", "valkey"];
const SERVERS: [&str; 4] = ["baton", PEERS[0], PEERS[1], "limit"];

pub struct Options {
    pub list: bool,
    pub publish: bool,
    pub rounds: usize,
    pub turn: Duration,
    pub churn: Duration,
    pub baton: PathBuf,
    pub baton_args: Vec<String>,
    servers: Option<Vec<String>>,
    filters: Vec<String>,
    file: PathBuf,
}

impl Options {
    pub fn parse() -> Result<Options, String> {
        let mut options = Options {
            list: false,
            publish: false,
            rounds: 5,
            turn: Duration::from_millis(150),
            churn: Duration::from_secs(5),
            baton: BATON.into(),
            baton_args: Vec::new(),
            servers: None,
            filters: Vec::new(),
            file: workload::FILE.into(),
        };
        // Cargo appends `--bench` to whatever the user wrote.
        let mut args = env::args().skip(1).filter(|arg| arg != "--bench");
        while let Some(arg) = args.next() {
            match arg.as_str() {
                "--help" | "-h" => return Err(USAGE.into()),
                "--list" => options.list = true,
                "--publish" => options.publish = true,
                filter if !filter.starts_with('-') => options.filters.push(arg),
                name => {
                    let set = args.next().and_then(|value| options.set(name, &value));
                    set.ok_or(format!("{name}: unknown option or bad value\n\n{USAGE}"))?;
                }
            }
        }
        if options.publish && (options.servers.is_some() || !options.baton_args.is_empty()) {
            return Err("--publish runs workloads as written: no --servers or --baton-args".into());
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Option<()> {
        match name {
            "--rounds" => self.rounds = value.parse().ok().filter(|&rounds| rounds > 0)?,
            "--seconds" => self.turn = Duration::try_from_secs_f64(value.parse().ok()?).ok()?,
            "--churn" => self.churn = Duration::try_from_secs_f64(value.parse().ok()?).ok()?,
            "--baton" => self.baton = fs::canonicalize(value).ok()?,
            "--baton-args" => self
                .baton_args
                .extend(value.split_whitespace().map(String::from)),
            "--workloads" => self.file = value.into(),
            "--servers" if value.split(',').all(|server| SERVERS.contains(&server)) => {
                self.servers = Some(value.split(',').map(String::from).collect());
            }
            _ => return None,
        }
        Some(())
    }

    pub fn workloads(&self) -> Result<Vec<Workload>, String> {
        let mut workloads = workload::read(&self.file)?;
        if !self.filters.is_empty() {
            workloads.retain(|it| self.filters.iter().any(|filter| it.name.contains(filter)));
        }
        if workloads.is_empty() {
            return Err("no workload matches; --list names them".into());
        }
        Ok(workloads)
    }

    pub fn includes(&self, server: &str) -> bool {
        self.names(server).unwrap_or(true)
    }

    /// Whether `--servers` names it, if that was given.
    pub fn names(&self, server: &str) -> Option<bool> {
        Some(self.servers.as_ref()?.iter().any(|chosen| chosen == server))
    }
}

/// One of a peer's programs, such as `redis-benchmark`.
pub fn peer_program(peer: &str, program: &str) -> PathBuf {
    let folder = env::var_os("BATON_PEERS").map_or("target/peers".into(), PathBuf::from);
    let path = folder.join(format!("{peer}/bin/{peer}-{program}"));
    let found = fs::canonicalize(&path);
    found.unwrap_or_else(|_| {
        panic!(
            "{} is missing: run scripts/install-peers.sh",
            path.display()
        )
    })
}
