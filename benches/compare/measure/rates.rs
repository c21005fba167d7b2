//! Rates, which drift with whatever else the machine is doing.
//!
//! So the servers take short turns, round after round, and each turn is later compared with the
//! rival's in the same round.

use std::process::Command;
use std::time::Duration;

use super::{Figures, Sample, millis, with_cpu_time};
use crate::cores::Cores;
use crate::field::{Entrant, Role};
use crate::harness::Server;
use crate::load::{self, Endpoint, Outcome, Traffic};
use crate::options::{Options, peer_program};
use crate::workload::{Measure, Workload};

/// A server's name and role, and how it takes a turn.
type Runner<'a> = (&'static str, Role, Box<dyn Fn() -> Sample + 'a>);

fn interleave(runners: &[Runner], rounds: usize) -> Vec<Figures> {
    let blank = |&(name, role, _): &Runner| Figures {
        name,
        role,
        samples: Vec::new(),
    };
    let mut figures: Vec<_> = runners.iter().map(blank).collect();
    // Round 0 warms up. Each round starts with a different server.
    for round in 0..=rounds {
        for turn in (0..runners.len()).map(|turn| (turn + round) % runners.len()) {
            let sample = runners[turn].2();
            figures[turn].samples.extend((round > 0).then_some(sample));
        }
    }
    figures
}

pub fn own(entrants: &[Entrant], workload: &Workload, options: &Options) -> Vec<Figures> {
    let drive = |workload: &Workload, endpoint: &Endpoint| {
        load::drive_on(
            workload.stage.cores,
            endpoint,
            traffic(workload),
            options.turn,
        )
    };
    let mut runners: Vec<Runner> = Vec::new();
    for it in entrants {
        let baseline = workload
            .baseline
            .as_deref()
            .filter(|_| it.role == Role::Baseline);
        let workload = baseline.unwrap_or(workload);
        it.load_scripts(&workload.scripts);
        let turn = move || rate_sample(with_cpu_time(&it.server, || drive(workload, &it.endpoint)));
        runners.push((it.name, it.role, Box::new(turn)));
    }
    let traffic = traffic(workload);
    let has_limit = options.names("limit").unwrap_or(workload.shows_limit)
        && workload.stage.cores == Cores::One
        && traffic.audience.is_none()
        && !traffic.reconnects;
    if has_limit && let Some(model @ Endpoint::Tcp(_)) = entrants.last().map(|it| &it.endpoint) {
        let limit = load::Limit::imitate(model, &traffic.template);
        let turn = move || rate_sample(limit.serve(traffic.connections, |it| drive(workload, it)));
        runners.push(("limit", Role::Limit, Box::new(turn)));
    }
    interleave(&runners, options.rounds)
}

fn traffic(workload: &Workload) -> &Traffic {
    match &workload.measure {
        Measure::Rate(traffic) => traffic,
        _ => panic!("{} is not a rate", workload.name),
    }
}

fn rate_sample((mut outcome, server_cpu): (Outcome, Duration)) -> Sample {
    outcome.waits.sort_unstable();
    let percentile = |percent| millis(outcome.waits[outcome.waits.len() * percent / 100]);
    Sample {
        value: outcome.ops as f64 / outcome.elapsed.as_secs_f64(),
        p50_ms: Some(percentile(50)),
        p99_ms: Some(percentile(99)),
        cpu_us_per_op: Some(server_cpu.as_secs_f64() * 1e6 / outcome.ops as f64),
        load_busy_percent: Some(100.0 * outcome.cpu.div_duration_f64(outcome.elapsed)),
    }
}

pub fn by_tool(entrants: &[Entrant], args: &[String], options: &Options) -> Vec<Figures> {
    let mut runners: Vec<Runner> = Vec::new();
    for Entrant {
        name, role, server, ..
    } in entrants
    {
        runners.push((name, *role, Box::new(move || redis_benchmark(server, args))));
    }
    interleave(&runners, options.rounds)
}

fn redis_benchmark(server: &Server, args: &[String]) -> Sample {
    let mut command = Command::new(peer_program("redis", "benchmark"));
    command
        .args(["--csv", "-p", &server.address().port().to_string()])
        .args(args);
    let (output, cpu) = with_cpu_time(server, || command.output().unwrap());
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success()
            && (complaint.is_empty() || complaint.starts_with("WARNING: Keepalive")),
        "redis-benchmark: {complaint}"
    );

    let csv = String::from_utf8_lossy(&output.stdout).replace('"', "");
    let (names, values) = csv.trim().split_once('\n').expect("a header and a row");
    let column = |name| {
        let (_, value) = names
            .split(',')
            .zip(values.split(','))
            .find(|pair| pair.0 == name)?;
        value.parse::<f64>().ok()
    };
    let ops = args
        .iter()
        .skip_while(|arg| *arg != "-n")
        .nth(1)
        .and_then(|n| n.parse().ok());
    Sample {
        value: column("rps").expect("redis-benchmark reports a rate"),
        p50_ms: column("p50_latency_ms"),
        p99_ms: column("p99_latency_ms"),
        cpu_us_per_op: ops.map(|ops: f64| cpu.as_secs_f64() * 1e6 / ops),
        load_busy_percent: None,
    }
}
