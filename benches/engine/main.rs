//! Measures the engine without sockets: sessions, planning, the order, shards, retiring, delivery.
//!
//! It prints three tables: what the parts of a batch cost, what it costs to hand work to another
//! thread, and the rates of threads that run freely. `docs/scaling.md` reasons from them.

mod costs;
mod handoffs;
mod rig;

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use core_affinity::CoreId;

use rig::{KEYS, Keys, Loop, Op, Rig};

const GET: &str = "GET key:#";
const SET: &str = "SET key:# a-value-of-thirty-two-bytes-long";
const HOT_KEY: &str = "INCR hits";
const MULTI: &str = "MULTI;GET key:#;GET key:#;EXEC";
const SCRIPT: &str = "EVAL return(redis.call('get',KEYS[1])) 1 key:#";

/// Read once, before any thread is pinned.
static CORES: LazyLock<Vec<CoreId>> = LazyLock::new(|| core_affinity::get_core_ids().unwrap());

fn main() {
    assert!(CORES.len() >= 2, "this benchmark needs two cores");
    let rigs = [1, 2, 16, 64].map(|shards| Rig::new(shards, CORES.len().min(64)));
    costs::print(&rigs);
    handoffs::print(&rigs);
    print_rates(&rigs);
}

/// Runs `work` on so many threads, each with a core and a loop of its own.
fn on_threads<T: Send>(rig: &Rig, count: usize, work: impl Fn(Loop) -> T + Sync) -> Vec<T> {
    let run = |thread: usize| {
        core_affinity::set_for_current(CORES[thread]);
        work(Loop::new(rig.engine, thread))
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..count).map(|thread| scope.spawn(move || run(thread))));
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

/// The mean of the middle half, which neither interruptions nor the clock's coarse steps distort.
fn typical(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    let middle = &samples[samples.len() / 4..samples.len() - samples.len() / 4];
    middle.iter().sum::<f64>() / middle.len() as f64
}

fn print_rates(rigs: &[Rig]) {
    const ROUNDS: usize = 3;
    let most = CORES.len().min(64);
    let mut counts = Vec::from_iter((0..=most.ilog2()).map(|power| 1 << power).chain([most]));
    counts.dedup();
    println!("\nMillions of ops a second, by the number of threads");
    let headings = String::from_iter(counts.iter().map(|count| format!("{count:>8}")));
    println!("{:<10}{:>7}{:>7}{headings}", "", "batch", "shards");
    let rows = [
        ("GET", GET, 16),
        ("GET", GET, 256),
        ("SET", SET, 256),
        ("hot key", HOT_KEY, 256),
        ("MULTI", MULTI, 256),
        ("script", SCRIPT, 256),
    ];
    for (name, text, size) in rows {
        for rig in rigs {
            let cells = counts.iter().map(|&threads| {
                let rates = (0..ROUNDS).map(|_| rate(rig, threads, &Op::new(text), size));
                format!("{:>8.2}", rates.fold(0.0, f64::max) / 1e6)
            });
            println!(
                "{name:<10}{size:>7}{:>7}{}",
                rig.shards(),
                String::from_iter(cells)
            );
        }
    }
}

/// Each thread keeps as many batches in the order as it may, and runs whatever it finds free.
fn rate(rig: &Rig, threads: usize, op: &Op, size: usize) -> f64 {
    const TIME: Duration = Duration::from_millis(40);
    let rates = on_threads(rig, threads, |mut this| {
        let (start, mut ops) = (Instant::now(), 0);
        while start.elapsed() < TIME {
            this.receive(op, rig.keys(Keys::Any(size), KEYS));
            let batch = this.plan();
            this.drive(this.submit(batch));
            this.await_batches(1);
            ops += size;
        }
        this.await_batches(baton::engine::TICKETS_PER_THREAD);
        ops as f64 / start.elapsed().as_secs_f64()
    });
    rates.into_iter().sum()
}
