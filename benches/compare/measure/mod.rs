//! Takes a workload's figures from each server.

mod once;
mod rates;

use std::time::Duration;
use std::{mem, thread};

use crate::field::{self, Entrant, Role};
use crate::harness::Server;
use crate::options::Options;
use crate::workload::{Measure, Workload};

/// One server's results.
pub struct Figures {
    pub name: &'static str,
    pub role: Role,
    pub samples: Vec<Sample>,
}

/// What was measured, and for a rate the details behind it.
#[derive(Default)]
pub struct Sample {
    pub value: f64,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub cpu_us_per_op: Option<f64>,
    /// Near 100, the load generator may be what limits the rate.
    pub load_busy_percent: Option<f64>,
}

/// `kept` holds the servers that one workload leaves for the next.
pub fn run(workload: &Workload, options: &Options, kept: &mut Vec<Entrant>) -> Vec<Figures> {
    type Once<'a> = &'a (dyn Fn(&mut Entrant) -> f64 + Sync);
    let one = |mut entrant: Entrant, measure: Once| {
        entrant.prepare();
        entrant.load_scripts(&workload.scripts);
        let samples = vec![Sample {
            value: measure(&mut entrant),
            ..Sample::default()
        }];
        Figures {
            name: entrant.name,
            role: entrant.role,
            samples,
        }
    };
    let fresh = || Entrant::all(workload, options).into_iter();
    let each = |measure: Once| fresh().map(|entrant| one(entrant, measure)).collect();
    // For what does not depend on time.
    let together = |measure: Once| {
        thread::scope(|scope| {
            let threads = Vec::from_iter(fresh().map(|it| scope.spawn(|| one(it, measure))));
            Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
        })
    };

    let last = mem::take(kept);
    let field = match workload.is_rate() {
        true => field::reuse_or_prepare(last, workload, options),
        false => {
            drop(last);
            Vec::new()
        }
    };
    let figures = match &workload.measure {
        Measure::Rate(_) => rates::own(&field, workload, options),
        Measure::Tool(args) => rates::by_tool(&field, args, options),
        Measure::Memory(template, counts) => together(&|it| once::bytes_each(it, template, counts)),
        Measure::Idle(connections) => each(&|it| once::idle_percent(&it.server, *connections)),
        Measure::Pause(event) => each(&|it| millis(once::longest_wait(it, event))),
        Measure::Time(event) => each(&|it| once::seconds(it, event)),
        Measure::Swell(event) => each(&|it| once::extra_mib(it, event)),
        Measure::Misses(trace, resident) => each(&|it| once::miss_percent(it, trace, *resident)),
        Measure::Sync => each(&|it| once::sync_time(it)),
        Measure::Lag(writes) => each(&|it| 1e3 * once::lag(it, writes)),
        Measure::Churn(traffic) => each(&|it| once::churn_percent(it, traffic, options.churn)),
        Measure::Load => each(&once::load_time),
    };
    *kept = field;
    figures
}

fn with_cpu_time<T>(server: &Server, work: impl FnOnce() -> T) -> (T, Duration) {
    let before = server.cpu_time();
    (work(), server.cpu_time() - before)
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
