//! `LATENCY`: the spikes that passed `latency-monitor-threshold`, and each command's durations.

mod distribution;
mod report;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

pub use self::distribution::Distribution;
use super::prelude::*;
use super::{Command, Host};
use crate::util::time;

// They hold every shard so that they see all of their own pipeline's commands.
commands! {
    "latency|latest",
        2, [Admin, NoScript, Loading, Stale, AllShards], [], [], latest, "Show the last and the worst spike of each event.";
    "latency|history event",
        3, [Admin, NoScript, Loading, Stale, AllShards], [], [], history, "List an event's spikes.";
    "latency|graph event",
        3, [Admin, NoScript, Loading, Stale, AllShards], [], [], graph, "Draw an event's spikes.";
    "latency|doctor",
        2, [Admin, NoScript, Loading, Stale, AllShards], [], [], doctor, "Sum up the spikes, and say where to look.";
    "latency|reset [event ...]",
        -2, [Admin, NoScript, Loading, Stale, AllShards], [], [], reset, "Forget the spikes of some events, or of all.";
    "latency|histogram [command ...]",
        -2, [Admin, NoScript, Loading, Stale, AllShards], [], [], histogram, "Count commands by how long they took.";
}

/// Of each event, as in Redis.
const SPIKES_KEPT: usize = 160;

/// The worst that an event took within one second.
#[derive(Clone, Copy)]
struct Spike {
    unix_seconds: u64,
    millis: u64,
}

#[derive(Default)]
struct Series {
    /// The oldest first. There is at least one.
    spikes: VecDeque<Spike>,
    /// It may be older than any of those.
    worst_millis: u64,
}

/// By the name of the event.
#[derive(Default)]
pub struct Spikes(BTreeMap<&'static [u8], Series>);

impl Series {
    fn add(&mut self, spike: Spike) {
        self.worst_millis = self.worst_millis.max(spike.millis);
        match self.spikes.back_mut() {
            Some(last) if last.unix_seconds == spike.unix_seconds => {
                last.millis = last.millis.max(spike.millis)
            }
            _ => self.spikes.push_back(spike),
        }
        if self.spikes.len() > SPIKES_KEPT {
            self.spikes.pop_front();
        }
    }
}

impl Host {
    /// Records an event that clients may have waited for, if it took long enough to be a spike.
    pub fn note_latency(&self, event: &'static str, time: Duration) {
        let millis = time.as_millis() as u64;
        if millis > 0 && (1..=millis).contains(&self.config.load().latency_monitor_threshold) {
            let unix_seconds = time::since_epoch().as_secs();
            let events = &mut self.spikes.lock().0;
            events.entry(event.as_bytes()).or_default().add(Spike {
                unix_seconds,
                millis,
            });
        }
    }

    /// For each event: when its last spike was, how many milliseconds it took, and the most ever.
    pub fn latest_spikes(&self) -> Vec<(&'static [u8], u64, u64, u64)> {
        let latest = |(&event, series): (&&'static [u8], &Series)| {
            let last = series.spikes.back()?;
            Some((event, last.unix_seconds, last.millis, series.worst_millis))
        };
        self.spikes.lock().0.iter().filter_map(latest).collect()
    }
}

/// LATENCY LATEST
fn latest(db: &mut Db, _: Args, out: Reply) -> Result {
    out.array(db.host().latest_spikes())
}

/// LATENCY HISTORY event
fn history(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let events = &db.host().spikes.lock().0;
    let spikes = events
        .get(args.bytes()?)
        .into_iter()
        .flat_map(|series| &series.spikes);
    out.array(spikes.map(|spike| (spike.unix_seconds, spike.millis)))
}

/// LATENCY GRAPH event
fn graph(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (event, events) = (args.bytes()?, &db.host().spikes.lock().0);
    let unknown = || Error::joined(&[b"ERR No samples available for event '", event, b"'"]);
    out.text(report::graph(event, events.get(event).ok_or_else(unknown)?))
}

/// LATENCY DOCTOR
fn doctor(db: &mut Db, _: Args, out: Reply) -> Result {
    out.text(report::doctor(&db.host().spikes.lock(), db.config()))
}

/// LATENCY RESET [event ...]
fn reset(db: &mut Db, args: Args, out: Reply) -> Result {
    let events = &mut db.host().spikes.lock().0;
    let before = events.len();
    events.retain(|event, _| {
        !args.is_empty() && !args.clone().any(|name| name.eq_ignore_ascii_case(event))
    });
    out.value(before - events.len())
}

/// LATENCY HISTOGRAM [command ...]
fn histogram(db: &mut Db, args: Args, out: Reply) -> Result {
    let host = db.host();
    let mut chosen = indexmap::IndexMap::<usize, &Command>::new();
    let named = args.filter_map(|name| host.commands.named(name));
    let all = host
        .commands
        .all()
        .iter()
        .copied()
        .filter(|_| args.is_empty());
    for command in named.chain(all) {
        let family = [command]
            .into_iter()
            .chain(command.subcommands.iter().copied());
        chosen.extend(family.map(|command| (command.id, command)));
    }
    let measured = |command: &Command| Some((command.name, Distribution::of(host, command)?));
    out.map(chosen.into_values().filter_map(measured))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_keeps_the_worst_of_each_recent_second() {
        let mut series = Series::default();
        for (unix_seconds, millis) in (0..200).flat_map(|at| [(at, 1), (at, 500 - at), (at, 2)]) {
            series.add(Spike {
                unix_seconds,
                millis,
            });
        }
        let kept = series
            .spikes
            .iter()
            .map(|spike| (spike.unix_seconds, spike.millis));
        assert!(kept.eq((40..200).map(|at| (at, 500 - at))));
        assert_eq!(series.worst_millis, 500);
    }
}
