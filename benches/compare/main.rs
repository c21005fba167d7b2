//! Measures Baton beside Redis, Valkey and a server that stores nothing.
//!
//! ```text
//! workloads.txt ─▶ workload ─▶ field ─▶ measure ─▶ report
//!                  parses      starts   drives     ranks, publishes
//!                  a line      servers  the load   and draws
//! ```
//!
//! Servers are run as the tests run them, and as there anything unexpected panics. That ends one
//! workload, and the rest still run. `benches/README.md` is the manual.

#[path = "../../tests/server/harness/mod.rs"]
pub mod harness;

mod cores;
mod field;
mod load;
mod measure;
mod options;
mod report;
mod workload;

use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::time::Instant;

use rustix::process::{Resource, getrlimit, setrlimit};

use options::Options;
use report::{Page, Verdict};

fn main() -> ExitCode {
    run().unwrap_or_else(|message| {
        eprintln!("{message}");
        ExitCode::from(2)
    })
}

fn run() -> Result<ExitCode, String> {
    let options = Options::parse()?;
    let workloads = options.workloads()?;
    if options.list {
        workloads.iter().for_each(|it| println!("{}", it.title));
        return Ok(ExitCode::SUCCESS);
    }
    let page = options.publish.then(Page::open).transpose()?;
    let mut open_files = getrlimit(Resource::Nofile);
    open_files.current = open_files.maximum;
    setrlimit(Resource::Nofile, open_files).expect("a soft limit can rise to the hard one");

    let start = Instant::now();
    let (mut field, mut verdicts, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for workload in &workloads {
        println!("\n{}", workload.title);
        let measure = AssertUnwindSafe(|| measure::run(workload, &options, &mut field));
        let Ok(figures) = panic::catch_unwind(measure) else {
            failures.push(workload.name.as_str());
            continue;
        };
        let verdict = Verdict::new(workload, &figures);
        report::print_figures(workload, &figures, verdict.as_ref());
        // At once, so that a run that is cut short keeps what it has measured.
        if let (Some(page), Some(verdict)) = (&page, &verdict) {
            page.publish(verdict, &figures)?;
        }
        verdicts.extend(verdict);
    }
    report::print_ranking(&mut verdicts);
    println!("Took {} s", start.elapsed().as_secs());
    if failures.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    println!("FAILED: {}", failures.join(", "));
    Ok(ExitCode::FAILURE)
}
