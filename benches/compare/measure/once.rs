//! Measures that use up their server, and so are taken once: memory, pauses and one-off times.

use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::Signal;

use super::with_cpu_time;
use crate::field::Entrant;
use crate::harness::{Server, Value, eventually};
use crate::load::{self, Stop, Template, Traffic};
use crate::workload::{Event, Fill};

pub fn bytes_each(entrant: &Entrant, template: &Template, counts: &[u64]) -> f64 {
    let empty = entrant.server.resident();
    let (mut filled, mut sum) = (0, 0.0);
    for &count in counts {
        entrant.fill(
            &Fill {
                template: template.clone(),
                count,
            },
            filled,
        );
        filled = count;
        // Time to finish growing a table and to let go of buffers.
        thread::sleep(Duration::from_secs(1));
        sum += entrant.server.resident().saturating_sub(empty) as f64 / count as f64;
    }
    sum / counts.len() as f64
}

pub fn idle_percent(server: &Server, connections: usize) -> f64 {
    const WATCH: Duration = Duration::from_secs(2);
    let _silent: Vec<_> = (0..connections).map(|_| server.connect()).collect();
    thread::sleep(WATCH / 2);
    let ((), cpu) = with_cpu_time(server, || thread::sleep(WATCH));
    100.0 * cpu.div_duration_f64(WATCH)
}

/// Cache-aside traffic: the trace reads keys and then stores those that are absent.
pub fn miss_percent(entrant: &Entrant, trace: &Fill, resident: usize) -> f64 {
    let (empty, mut client) = (entrant.server.resident(), entrant.server.connect());
    // Each server counts `maxmemory` its own way, so two passes tune it before the one that counts.
    // They start low because a server may keep what it has once taken.
    let mut budget = resident * 3 / 4;
    for pass in 0..3 {
        assert_eq!(
            client.run(&format!("CONFIG SET maxmemory {budget}")),
            Value::ok()
        );
        assert_eq!(client.run("CONFIG RESETSTAT"), Value::ok());
        let count = (pass + 1) * trace.count;
        entrant.fill(
            &Fill {
                count,
                ..trace.clone()
            },
            pass * trace.count,
        );
        budget = budget * resident / (entrant.server.resident() - empty);
    }
    let mut stat = |name| client.info(name).parse::<f64>().unwrap();
    let (hits, misses) = (stat("keyspace_hits"), stat("keyspace_misses"));
    100.0 * misses / (hits + misses)
}

/// Also prints the rate and the memory in each tenth of the time, both of which should stay flat.
pub fn churn_percent(entrant: &Entrant, traffic: &Traffic, time: Duration) -> f64 {
    let server = &entrant.server;
    let limit: f64 = server.connect().info("maxmemory").parse().unwrap();
    let (mut rates, mut sizes, mut peak) = (String::new(), String::new(), 0);
    for _ in 0..10 {
        let outcome = thread::scope(|scope| {
            let load =
                scope.spawn(|| load::drive(&entrant.endpoint, traffic, Stop::After(time / 10)));
            while !load.is_finished() {
                peak = peak.max(server.resident());
                thread::sleep(Duration::from_millis(10));
            }
            load.join().expect("the load ran to its end")
        });
        rates += &format!(
            "{:>8.0}",
            outcome.ops as f64 / outcome.elapsed.as_secs_f64()
        );
        sizes += &format!("{:>8}", server.resident() >> 20);
    }
    println!(
        "  {:<10}ops/s {rates}\n  {:<10}MiB   {sizes}",
        entrant.name, ""
    );
    100.0 * peak as f64 / limit
}

pub fn seconds(entrant: &Entrant, event: &Event) -> f64 {
    watch(entrant, event, Duration::from_millis(10), || {})
}

pub fn longest_wait(entrant: &Entrant, event: &Event) -> Duration {
    let (mut bystander, mut longest) = (entrant.server.connect(), Duration::ZERO);
    watch(entrant, event, Duration::from_micros(200), || {
        let start = Instant::now();
        assert_eq!(
            bystander.run(&format!("GET bystander:{}", fastrand::u8(..))),
            Value::Nil
        );
        longest = longest.max(start.elapsed());
    });
    longest
}

pub fn extra_mib(entrant: &Entrant, event: &Event) -> f64 {
    let pid = entrant.server.pid().to_string();
    let (before, mut peak) = (family_kib(&pid), 0);
    watch(entrant, event, Duration::from_millis(50), || {
        peak = peak.max(family_kib(&pid))
    });
    peak.saturating_sub(before) as f64 / 1024.0
}

/// The memory of a process and its forks, with each shared page counted once.
fn family_kib(pid: &str) -> u64 {
    // A fork may end at any moment, and its files with it.
    let read = |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let forks: u64 = read(&format!("task/{pid}/children"))
        .split_whitespace()
        .map(family_kib)
        .sum();
    let rollup = read("smaps_rollup");
    let own = rollup
        .split_whitespace()
        .skip_while(|&word| word != "Pss:")
        .nth(1);
    forks + own.map_or(0, |kib| kib.parse().unwrap())
}

/// Makes the event happen and returns its seconds, calling `observe` from before it until after.
fn watch(entrant: &Entrant, event: &Event, every: Duration, mut observe: impl FnMut()) -> f64 {
    // Time for the others to start, and afterwards for work that was put off, such as freeing.
    const MARGIN: Duration = Duration::from_millis(250);
    thread::scope(|scope| {
        let happening = scope.spawn(|| {
            thread::sleep(MARGIN);
            let seconds = time(|| happen(entrant, event));
            thread::sleep(MARGIN);
            seconds
        });
        let over = || happening.is_finished();
        thread::scope(|scope| {
            if let Some(traffic) = &event.background {
                scope.spawn(|| load::drive(&entrant.endpoint, traffic, Stop::When(&over)));
            }
            while !over() {
                observe();
                thread::sleep(every);
            }
        });
        happening.join().expect("the event ran to its end")
    })
}

fn happen(entrant: &Entrant, event: &Event) {
    entrant.fill(&event.cause, 0);
    if let Some(line) = &event.until {
        let mut client = entrant.server.connect();
        let over = eventually(|| client.run("INFO").text().lines().any(|shown| shown == line));
        assert!(over, "{} never showed {line}", entrant.name);
    }
}

pub fn load_time(entrant: &mut Entrant) -> f64 {
    let mut client = entrant.server.connect();
    assert_eq!(client.run("SAVE"), Value::ok());
    let keys = client.run("DBSIZE");
    entrant.server.stop(Signal::KILL);
    let seconds = time(|| entrant.start());
    assert_eq!(entrant.server.connect().run("DBSIZE"), keys);
    seconds
}

pub fn sync_time(entrant: &Entrant) -> f64 {
    let replica = entrant.start_another();
    let seconds = time(|| entrant.sync(&replica));
    assert_eq!(
        replica.connect().run("DBSIZE"),
        entrant.server.connect().run("DBSIZE")
    );
    seconds
}

pub fn lag(entrant: &Entrant, writes: &Fill) -> f64 {
    let mut client = entrant.server.connect();
    entrant.fill(writes, 0);
    time(|| {
        assert_eq!(
            client.pipeline(&["SET last 1", "WAIT 1 0"])[1],
            Value::Int(1)
        )
    })
}

fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}
