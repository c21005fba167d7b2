//! Prints each workload's figures as they come, and a ranking at the end.

use super::{Unit, Verdict, middle, pipelined_mean, sorted};
use crate::measure::{Figures, Sample};
use crate::workload::Workload;

type Detail = fn(&Sample) -> Option<f64>;

/// Heading, decimal places and source.
const DETAILS: [(&str, usize, Detail); 4] = [
    ("p50 ms", 3, |sample| sample.p50_ms),
    ("p99 ms", 3, |sample| sample.p99_ms),
    ("CPU µs/op", 3, |sample| sample.cpu_us_per_op),
    ("load busy %", 0, |sample| sample.load_busy_percent),
];

/// Each figure is the median of its rounds.
pub fn print_figures(workload: &Workload, figures: &[Figures], verdict: Option<&Verdict>) {
    let Unit { name, places, .. } = Unit::of(workload);
    let mut columns: Vec<(&str, usize, Detail)> = vec![(name, places, |sample| Some(sample.value))];
    let samples = || figures.iter().flat_map(|it| &it.samples);
    columns.extend(
        DETAILS
            .into_iter()
            .filter(|&(.., detail)| samples().find_map(detail).is_some()),
    );
    let headings = columns.iter().map(|(heading, ..)| format!("{heading:>13}"));
    println!("  {:<10}{}", "", String::from_iter(headings));
    for Figures { name, samples, .. } in figures {
        let cells = columns.iter().map(|&(_, places, detail)| {
            format!(
                "{:>13.places$}",
                middle(&sorted(samples.iter().filter_map(detail)))
            )
        });
        println!("  {name:<10}{}", String::from_iter(cells));
    }
    if let Some(verdict) = verdict {
        println!("  {}", line(verdict));
    }
}

/// Worst first, with the workloads that have a baseline in the peers' place after the rest.
pub fn print_ranking(verdicts: &mut [Verdict]) {
    verdicts.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
    verdicts.sort_by_key(|it| it.workload.baseline.is_some());
    println!();
    for verdict in &*verdicts {
        println!("{:<28}{}", verdict.workload.name, line(verdict));
    }
    if let Some((mean, count)) = pipelined_mean(verdicts.iter().map(|it| (it.workload, it.ratio())))
    {
        println!("\nGeometric mean of {count} pipelined rates: {mean:.2}x the better peer");
    }
}

fn line(verdict: &Verdict) -> String {
    let found = format!(
        "{:.2}x {}{}",
        verdict.ratio(),
        verdict.rival,
        verdict.spread()
    );
    let Some(goal) = verdict.workload.goal else {
        return found;
    };
    let goal = Unit::of(verdict.workload).show_goal(goal);
    let mark = if verdict.missed { "MISSED" } else { "met" };
    format!("{found:<30} goal {goal}: {mark}")
}
