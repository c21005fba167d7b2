//! The sections with a line for each command, or each kind of error.

use std::collections::BTreeMap;

use super::Report;
use crate::commands::{CommandStats, Counter, Db, Distribution};

pub fn calls(db: &Db, report: &mut Report) {
    let host = db.host();
    for command in host.commands.all() {
        let each = |counter: fn(&CommandStats) -> &Counter| {
            (host.stats.iter()).map(move |stats| counter(&stats.commands[command.id]).get())
        };
        let total = |counter| each(counter).sum::<u64>();
        let (calls, rejected, failed) = (
            total(|s| &s.calls),
            total(|s| &s.rejected),
            total(|s| &s.failed),
        );
        if calls + rejected + failed == 0 {
            continue;
        }
        let micros = host.clock.delta_as_nanos(0, total(|s| &s.ticks)) / 1000;
        let mean = micros as f64 / calls.max(1) as f64;
        let mut line = format!(
            "calls={calls},usec={micros},usec_per_call={mean:.2},rejected_calls={rejected},failed_calls={failed}"
        );
        if let slow @ 1.. = total(|s| &s.slow.calls) {
            let sum = total(|s| &s.slow.micros) as f64 / 1000.0;
            let max = each(|s| &s.slow.most_micros).fold(0, u64::max) as f64 / 1000.0;
            line += &format!(
                ",slowlog_count={slow},slowlog_time_ms_sum={sum:.2},slowlog_time_ms_max={max:.2}"
            );
        }
        report.field(&format!("cmdstat_{}", command.name), line);
    }
}

pub fn latencies(db: &Db, report: &mut Report) {
    let percentiles = &db.config().latency_tracking_info_percentiles;
    if !db.config().latency_tracking || percentiles.is_empty() {
        return;
    }
    for command in db.host().commands.all() {
        if let Some(durations) = Distribution::of(db.host(), command) {
            let show = |&rank| format!("p{rank}={:.3}", durations.percentile(rank) as f64 / 1000.0);
            report.field(
                &format!("latency_percentiles_usec_{}", command.name),
                percentiles.iter().map(show).collect::<Vec<_>>().join(","),
            );
        }
    }
}

pub fn errors(db: &Db, report: &mut Report) {
    let mut totals = BTreeMap::<String, u64>::new();
    for stats in &db.host().stats {
        for (code, count) in stats.errors.lock().iter() {
            let is_unsafe = |letter: char| letter.is_control() || matches!(letter, '#' | ':' | ',');
            *totals
                .entry(String::from_utf8_lossy(code).replace(is_unsafe, "_"))
                .or_default() += count;
        }
    }
    for (code, count) in totals {
        report.field(&format!("errorstat_{code}"), format_args!("count={count}"));
    }
}
