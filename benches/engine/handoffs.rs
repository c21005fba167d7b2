//! What it costs to have another thread run a batch, awake or asleep, beside running it oneself.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use baton::engine::Mail;

use crate::rig::{KEYS, Keys, Loop, Op, Rig};
use crate::{GET, on_threads, typical};

const TIME: Duration = Duration::from_millis(40);

#[derive(Clone, Copy, PartialEq)]
enum Runner {
    Submitter,
    Awake,
    Asleep,
}

pub fn print(rigs: &[Rig]) {
    println!("\nNanoseconds from planning a batch of GETs until it is delivered, by who runs it");
    println!(" shards    ops    same thread  one that polls   one asleep  of which waking");
    for rig in rigs {
        for size in [1, 256] {
            let runners = [Runner::Submitter, Runner::Awake, Runner::Asleep];
            let [(same, _), (awake, _), (asleep, waking)] =
                runners.map(|it| round_trip(rig, it, size));
            println!(
                "{:>7}{size:>7}{same:>15.0}{awake:>16.0}{asleep:>13.0}{waking:>17.0}",
                rig.shards()
            );
        }
    }
    println!(
        "A cache line moves between the two cores in {:.0} ns",
        line_transfer(&rigs[0])
    );
}

/// Returns the whole time, and how much of it the submitter spent waking the runner.
fn round_trip(rig: &Rig, runner: Runner, size: usize) -> (f64, f64) {
    let (op, is_over, runners_inbox) =
        (Op::new(GET), AtomicBool::new(false), &rig.engine.inboxes[1]);
    let wake = || runners_inbox.post(Mail::Parcel(Box::new(())));
    let submit = |this: &mut Loop| {
        // Time for the runner to fall asleep. Sleeping here too would let this core go cold.
        let rested = Instant::now() + Duration::from_micros(50);
        while runner == Runner::Asleep && Instant::now() < rested {}
        this.receive(&op, rig.keys(Keys::Any(size), KEYS));
        let (start, batch) = (Instant::now(), this.plan());
        let (needed, submitted) = (this.submit(batch), Instant::now());
        match runner {
            Runner::Submitter => this.drive(needed),
            Runner::Awake => {}
            Runner::Asleep => wake(),
        }
        let waking = submitted.elapsed();
        while !this.deliver() {
            std::hint::spin_loop();
        }
        (start.elapsed().as_nanos() as f64, waking.as_nanos() as f64)
    };
    let threads = if runner == Runner::Submitter { 1 } else { 2 };
    let samples = on_threads(rig, threads, |mut this| {
        let (start, mut samples) = (Instant::now(), Vec::new());
        while !is_over.load(Acquire) {
            if this.thread == 0 {
                samples.push(submit(&mut this));
                is_over.store(start.elapsed() > TIME, Release);
                continue;
            }
            if runner == Runner::Asleep {
                runners_inbox.wait_for_mail();
            }
            this.drive(rig.engine.host.all_shards());
        }
        if this.thread == 0 {
            wake();
        }
        samples
    });
    runners_inbox.collect(&mut Vec::new());
    let samples = || samples[0].iter();
    (
        typical(samples().map(|it| it.0)),
        typical(samples().map(|it| it.1)),
    )
}

/// Two threads count up in turn.
fn line_transfer(rig: &Rig) -> f64 {
    const MOVES: u64 = 1000;
    const RUNS: u64 = 100;
    let count = AtomicU64::new(0);
    let times = on_threads(rig, 2, |this| {
        Vec::from_iter((0..RUNS).map(|run| {
            let start = Instant::now();
            for mine in (run * MOVES..(run + 1) * MOVES)
                .skip(this.thread)
                .step_by(2)
            {
                while count.load(Acquire) != mine {}
                count.store(mine + 1, Release);
            }
            start.elapsed().as_nanos() as f64 / MOVES as f64
        }))
    });
    typical(times.into_iter().flatten())
}
