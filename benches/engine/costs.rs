//! What a batch costs, stage by stage: so much for itself, for each shard it touches, and for each op.
//!
//! The cost of an op is the slope between two large batches. That of a shard is what is left of a
//! batch with one op on each. That of the batch is what is left of a batch of one op.
//!
//! With two threads, they take turns and never overlap. So each finds the order, the batons and the
//! shards in the other's cache, as any thread would among many, and no time is spent waiting.

use std::array;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use baton::commands::Readers;

use crate::rig::{KEYS, Keys, LARGEST_BATCH, Loop, Op, Rig};
use crate::{GET, HOT_KEY, MULTI, SCRIPT, SET, on_threads, typical};

/// Nanoseconds to plan, submit, run, retire and deliver.
type Stages = [f64; 5];
const SUBMIT: usize = 1;
const RUN: usize = 2;
const RETIRE: usize = 3;

/// Few enough keys to stay in the cache.
const FEW_KEYS: u32 = 1000;
const LARGE_BATCH: usize = LARGEST_BATCH / 4;

pub fn print(rigs: &[Rig]) {
    println!("Nanoseconds, over a million keys. `run` holds shards, `submit` takes the ticket.");
    println!(
        "{:28}{:>21}{:>21}{:>28}",
        "", "for each op", "for each shard", "for each batch"
    );
    let headings = [
        "shards", "threads", "all", "run", "retire", "all", "run", "retire", "all", "submit",
        "run", "retire",
    ];
    println!(
        "{:13}{}",
        "",
        String::from_iter(headings.map(|it| format!(" {it:>6}")))
    );
    for (name, among) in [("GET", KEYS), ("GET, cached", FEW_KEYS)] {
        for threads in [1, 2] {
            rigs.iter()
                .for_each(|rig| print_row(name, (GET, among), rig, threads));
        }
    }
    for rig in rigs.iter().filter(|rig| rig.shards() >= 16) {
        print_row("SET", (SET, KEYS), rig, 2);
        rig.engine.host.set_journal_reader(Readers::AOF, true);
        print_row("SET, journal", (SET, KEYS), rig, 2);
        rig.engine.host.set_journal_reader(Readers::AOF, false);
        for (name, text) in [("hot key", HOT_KEY), ("MULTI", MULTI), ("script", SCRIPT)] {
            print_row(name, (text, KEYS), rig, 2);
        }
    }
}

fn print_row(name: &str, (text, among): (&str, u32), rig: &Rig, threads: usize) {
    let shapes = [
        Keys::Any(1),
        Keys::OnePerShard,
        Keys::Any(LARGE_BATCH),
        Keys::Any(LARGEST_BATCH),
    ];
    let [one, spread, large, largest] = measure(rig, threads, &Op::new(text), among, shapes);
    let op: Stages =
        array::from_fn(|at| (largest[at] - large[at]) / (LARGEST_BATCH - LARGE_BATCH) as f64);
    // The others do not touch one more shard with each key.
    let spreads = rig.shards() > 1 && [GET, SET].contains(&text);
    let shard: Stages = array::from_fn(|at| match spreads {
        true => (spread[at] - one[at]) / (rig.shards() - 1) as f64 - op[at],
        false => 0.0,
    });
    let batch: Stages = array::from_fn(|at| one[at] - shard[at] - op[at]);

    let cells = |stages: Stages, shown: &[usize]| {
        let figures = [stages.iter().sum()]
            .into_iter()
            .chain(shown.iter().map(|&at| stages[at]));
        String::from_iter(figures.map(|nanos: f64| format!("{nanos:>7.0}")))
    };
    println!(
        "{name:13}{:>7}{threads:>8}{}{:21}{}",
        rig.shards(),
        cells(op, &[RUN, RETIRE]),
        if spreads {
            cells(shard, &[RUN, RETIRE])
        } else {
            String::new()
        },
        cells(batch, &[SUBMIT, RUN, RETIRE]),
    );
}

/// The shapes take short turns, so that drift affects them alike.
fn measure<const N: usize>(
    rig: &Rig,
    threads: usize,
    op: &Op,
    among: u32,
    shapes: [Keys; N],
) -> [Stages; N] {
    const TURN: Duration = Duration::from_millis(4);
    const ROUNDS: usize = 10;
    let (next, is_over, start) = (AtomicUsize::new(0), AtomicBool::new(false), Instant::now());
    let samples = on_threads(rig, threads, |mut this| {
        let mut samples: [Vec<Stages>; N] = array::from_fn(|_| Vec::new());
        while !is_over.load(Acquire) {
            if next.load(Acquire) % threads != this.thread {
                std::hint::spin_loop();
                continue;
            }
            let turn = start.elapsed().div_duration_f64(TURN) as usize;
            this.receive(op, rig.keys(shapes[turn % N], among));
            samples[turn % N].push(time_batch(rig, &mut this));
            is_over.fetch_or(
                turn >= ROUNDS * N && samples.iter().all(|it| !it.is_empty()),
                Release,
            );
            next.fetch_add(1, Release);
        }
        samples
    });
    array::from_fn(|shape| {
        array::from_fn(|at| typical(samples.iter().flat_map(|it| &it[shape]).map(|it| it[at])))
    })
}

fn time_batch(rig: &Rig, this: &mut Loop) -> Stages {
    let clock = &rig.engine.host.clock;
    let (idle, start) = (clock.raw(), clock.raw());
    let batch = this.plan();
    let planned = clock.raw();
    let needed = this.submit(batch);
    let submitted = clock.raw();
    let (mut began, mut ran) = (0, 0);
    rig.engine.retire_after(|| {
        began = clock.raw();
        this.drive(needed);
        ran = clock.raw();
    });
    let retired = clock.raw();
    assert!(this.deliver(), "the batch has retired");
    let delivered = clock.raw();
    let nanos =
        |from, to| clock.delta_as_nanos(from, to) as f64 - clock.delta_as_nanos(idle, start) as f64;
    [
        nanos(start, planned),
        nanos(planned, submitted),
        nanos(began, ran),
        nanos(submitted, began) + nanos(ran, retired),
        nanos(retired, delivered),
    ]
}
