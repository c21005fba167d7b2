//! Turns figures into verdicts, and shows them: on the terminal, on the page, and in its chart.

mod chart;
mod page;
mod terminal;

use crate::field::Role;
use crate::measure::Figures;
use crate::workload::{Measure, Workload};
pub use page::Page;
pub use terminal::{print_figures, print_ranking};

/// How a goal is meant.
#[derive(Clone, Copy, PartialEq)]
enum Sense {
    /// At least so many times the best rival's figure.
    TimesMore,
    /// At most the best rival's figure divided by so much.
    TimesLess,
    AtMost,
}

/// What a workload's figures are in.
struct Unit {
    name: &'static str,
    places: usize,
    sense: Sense,
}

impl Unit {
    fn of(workload: &Workload) -> Unit {
        let (name, places, sense) = match workload.measure {
            Measure::Rate(_) | Measure::Tool(_) => ("ops/s", 0, Sense::TimesMore),
            Measure::Time(_) | Measure::Load | Measure::Sync => ("s", 2, Sense::TimesLess),
            Measure::Swell(_) => ("MiB", 1, Sense::TimesLess),
            Measure::Misses(..) => ("% missed", 1, Sense::TimesLess),
            Measure::Memory(..) => ("bytes", 1, Sense::AtMost),
            Measure::Churn(_) => ("% of limit", 0, Sense::AtMost),
            Measure::Idle(_) => ("% CPU", 2, Sense::AtMost),
            Measure::Pause(_) | Measure::Lag(_) => ("ms", 1, Sense::AtMost),
        };
        Unit {
            name,
            places,
            sense,
        }
    }

    fn show(&self, value: f64) -> String {
        let Unit { name, places, .. } = *self;
        match value {
            _ if name.starts_with('%') => format!("{value:.places$}{name}"),
            _ if self.sense != Sense::TimesMore => format!("{value:.places$} {name}"),
            1e6.. => format!("{:.2}M", value / 1e6),
            1e5.. => format!("{:.0}k", value / 1e3),
            1e3.. => format!("{:.1}k", value / 1e3),
            _ => format!("{value:.0}"),
        }
    }

    fn show_goal(&self, goal: f64) -> String {
        match self.sense {
            Sense::AtMost => Unit { places: 0, ..*self }.show(goal),
            Sense::TimesMore | Sense::TimesLess => format!("{goal}x"),
        }
    }
}

/// How Baton did beside its best rival.
pub struct Verdict<'a> {
    workload: &'a Workload,
    rival: &'static str,
    /// Round by round, sorted. Above 1, Baton is ahead.
    ratios: Vec<f64>,
    missed: bool,
}

impl<'a> Verdict<'a> {
    /// `None` unless Baton and a rival both ran.
    pub fn new(workload: &'a Workload, figures: &[Figures]) -> Option<Verdict<'a>> {
        let sense = Unit::of(workload).sense;
        let subject = figures.iter().find(|it| it.role == Role::Subject)?;
        // A figure too small to measure must not make a ratio infinite.
        let ratio = |ours: f64, theirs: f64| match sense {
            Sense::TimesMore => ours / theirs,
            Sense::TimesLess | Sense::AtMost => theirs.max(0.01) / ours.max(0.01),
        };
        let rival = figures
            .iter()
            .filter(|it| matches!(it.role, Role::Peer | Role::Baseline))
            .min_by(|a, b| ratio(1.0, value(a)).total_cmp(&ratio(1.0, value(b))))?;
        let rounds = subject.samples.iter().zip(&rival.samples);
        let ratios = sorted(rounds.map(|(ours, theirs)| ratio(ours.value, theirs.value)));
        let missed = workload.goal.is_some_and(|goal| match sense {
            Sense::AtMost => value(subject) > goal,
            Sense::TimesMore | Sense::TimesLess => middle(&ratios) < goal,
        });
        Some(Verdict {
            workload,
            rival: rival.name,
            ratios,
            missed,
        })
    }

    fn ratio(&self) -> f64 {
        middle(&self.ratios)
    }

    /// The lowest and highest ratios, if there were several rounds.
    fn spread(&self) -> String {
        match self.ratios[..] {
            [low, .., high] => format!(" ({low:.2}–{high:.2})"),
            _ => String::new(),
        }
    }
}

/// The geometric mean of the pipelined rates' ratios to the better peer, and how many there are.
fn pipelined_mean<'a>(ratios: impl Iterator<Item = (&'a Workload, f64)>) -> Option<(f64, usize)> {
    let counted =
        ratios.filter(|(workload, _)| workload.is_pipelined() && workload.baseline.is_none());
    let logs = Vec::from_iter(counted.map(|(_, ratio)| ratio.ln()));
    let mean = logs.iter().sum::<f64>() / logs.len() as f64;
    (!logs.is_empty()).then(|| (mean.exp(), logs.len()))
}

/// The median of the rounds.
fn value(figures: &Figures) -> f64 {
    middle(&sorted(figures.samples.iter().map(|sample| sample.value)))
}

fn middle(sorted: &[f64]) -> f64 {
    sorted[sorted.len() / 2]
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}
