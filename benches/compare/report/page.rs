//! Keeps the figures in `docs/performance.md` current, and leaves its prose alone.
//!
//! A block runs from `<!-- bench NAME -->` to `<!-- end -->`. It is a table that `workloads.txt`
//! names, or the `summary`. The page is the only record: its rows are read back, those measured
//! again are replaced, and the summary and the chart are worked out from them all.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use super::chart::{self, Bar};
use super::{Sense, Unit, Verdict, pipelined_mean, value};
use crate::field::Role;
use crate::measure::Figures;
use crate::workload::{self, Workload};

const PAGE: &str = "docs/performance.md";
const CHART: &str = "docs/speed.svg";
const OPEN: &str = "<!-- bench ";
const CLOSE: &str = "<!-- end -->";
/// A table has those for which any of its rows has a cell.
const COLUMNS: [&str; 8] = [
    "Workload", "Baton", "Baseline", "Redis", "Valkey", "Limit", "Ratio", "Goal",
];
/// The chart shows so many of the worst rates, whatever they are.
const WORST: usize = 3;

/// Cells by their heading, in lower case, which for a figure is the name of its server.
type Row = HashMap<String, String>;

pub struct Page {
    /// All of them, not only those that are run.
    workloads: Vec<Workload>,
}

impl Page {
    /// Fails before anything is measured if a figure would have nowhere to go.
    pub fn open() -> Result<Page, String> {
        let page = Page {
            workloads: workload::read(Path::new(workload::FILE))?,
        };
        let text = read()?;
        let blocks = blocks(&text)?;
        let is_placed = |it: &&Workload| blocks.iter().any(|block| block.name == it.table);
        match page.workloads.iter().find(|it| !is_placed(it)) {
            Some(lost) => Err(format!("{PAGE} has no {OPEN}{} -->", lost.table)),
            None => Ok(page),
        }
    }

    pub fn publish(&self, verdict: &Verdict, figures: &[Figures]) -> Result<(), String> {
        let text = read()?;
        let blocks = blocks(&text)?;
        let mut all: Vec<Row> = blocks
            .iter()
            .flat_map(|block| parse_table(block.body))
            .collect();
        all.push(row(verdict, figures));
        let rows = Vec::from_iter(self.workloads.iter().filter_map(|workload| {
            let name = format!("`{}`", workload.name);
            Some((
                workload,
                all.iter().rfind(|row| row.get("workload") == Some(&name))?,
            ))
        }));
        let ratios = Vec::from_iter(rows.iter().filter_map(|&(it, row)| Some((it, ratio(row)?))));

        let mut page = String::new();
        for Block { before, name, .. } in &blocks {
            let body = match *name {
                "summary" => summary(&ratios),
                _ => table(&Vec::from_iter(
                    rows.iter().filter(|it| it.0.table == *name).map(|it| it.1),
                )),
            };
            page += &format!("{before}{OPEN}{name} -->\n\n{body}\n{CLOSE}");
        }
        page += text.rsplit(CLOSE).next().unwrap_or_default();
        let write = |path, text| fs::write(path, text).map_err(|error| format!("{path}: {error}"));
        write(PAGE, page)?;
        write(CHART, draw(&ratios))
    }
}

fn read() -> Result<String, String> {
    fs::read_to_string(PAGE).map_err(|error| format!("{PAGE}: {error}"))
}

struct Block<'a> {
    /// The prose since the last block.
    before: &'a str,
    name: &'a str,
    body: &'a str,
}

fn blocks(text: &str) -> Result<Vec<Block<'_>>, String> {
    let blocks = text.split(CLOSE).map_while(|piece| {
        let (before, block) = piece.split_once(OPEN)?;
        let (name, body) = block.split_once(" -->")?;
        Some(Block { before, name, body })
    });
    let blocks = Vec::from_iter(blocks);
    if [OPEN, CLOSE]
        .iter()
        .any(|mark| text.matches(mark).count() != blocks.len())
    {
        return Err(format!("{PAGE}: each {OPEN}NAME --> needs its own {CLOSE}"));
    }
    Ok(blocks)
}

fn row(verdict: &Verdict, figures: &[Figures]) -> Row {
    let (workload, unit) = (verdict.workload, Unit::of(verdict.workload));
    // The figure that the goal is about is the one in bold.
    let mark = |text: String, is_judged: bool| match verdict.missed && is_judged {
        true => format!("**{text}**"),
        false => text,
    };
    let ratio = mark(
        format!("{:.2}x", verdict.ratio()),
        unit.sense != Sense::AtMost,
    );
    let mut cells = vec![
        ("workload", format!("`{}`", workload.name)),
        ("ratio", ratio + &verdict.spread()),
    ];
    cells.extend(workload.goal.map(|goal| ("goal", unit.show_goal(goal))));
    for server in figures {
        let figure = unit.show(value(server));
        cells.push((
            server.name,
            match (server.role, &workload.baseline) {
                (Role::Subject, _) => mark(figure, unit.sense == Sense::AtMost),
                (Role::Baseline, Some(baseline)) => format!("`{}`: {figure}", baseline.name),
                _ => figure,
            },
        ));
    }
    cells
        .into_iter()
        .map(|(heading, cell)| (heading.into(), cell))
        .collect()
}

fn ratio(row: &Row) -> Option<f64> {
    let (number, _) = row.get("ratio")?.trim_start_matches('*').split_once('x')?;
    number.parse().ok()
}

fn parse_table(body: &str) -> Vec<Row> {
    let mut lines = body.lines().filter_map(|line| {
        let cells = line.trim().strip_prefix('|')?.split('|');
        Some(cells.map(|cell| cell.trim().to_owned()))
    });
    let headings = Vec::from_iter(
        lines
            .next()
            .into_iter()
            .flatten()
            .map(|it| it.to_lowercase()),
    );
    lines
        .map(|cells| headings.iter().cloned().zip(cells).collect())
        .collect()
}

fn table(rows: &[&Row]) -> String {
    let cell = |row: &Row, heading: &str| {
        row.get(&heading.to_lowercase())
            .cloned()
            .unwrap_or_default()
    };
    let is_used = |heading: &&str| rows.iter().any(|row| !cell(row, heading).is_empty());
    let headings = Vec::from_iter(COLUMNS.into_iter().filter(is_used));
    let Some(figures) = headings.len().checked_sub(1) else {
        return String::new();
    };
    let mut table = format!(
        "| {} |\n|---|{}\n",
        headings.join(" | "),
        "--:|".repeat(figures)
    );
    for row in rows {
        let cells = Vec::from_iter(headings.iter().map(|heading| cell(row, heading)));
        table += &format!("| {} |\n", cells.join(" | "));
    }
    table
}

/// The rates that were compared with the peers, worst first.
fn ranked_rates<'a>(ratios: &[(&'a Workload, f64)]) -> Vec<(&'a Workload, f64)> {
    let mut rates = ratios.to_vec();
    rates.retain(|(workload, _)| workload.is_rate() && workload.baseline.is_none());
    rates.sort_by(|a, b| a.1.total_cmp(&b.1));
    rates
}

fn summary(ratios: &[(&Workload, f64)]) -> String {
    let rates = ranked_rates(ratios);
    let behind = rates.iter().take_while(|(_, ratio)| *ratio < 1.0);
    let behind = Vec::from_iter(behind.map(|(it, ratio)| format!("`{}` ({ratio:.2}x)", it.name)));
    let mean = pipelined_mean(rates.iter().copied()).map(|(mean, count)| {
        format!(
            "The geometric mean of the {count} pipelined rates is {mean:.2}x the better peer's.\n"
        )
    });
    let losses = match behind.len() {
        0 => format!("Baton is behind in none of the {} rates.\n", rates.len()),
        count => format!(
            "Baton is behind in {count} of the {} rates: {}.\n",
            rates.len(),
            behind.join(", ")
        ),
    };
    mean.unwrap_or_default() + &losses
}

fn draw(ratios: &[(&Workload, f64)]) -> String {
    let rates = ranked_rates(ratios);
    let bar = |label: &str, ratio| Bar {
        label: label.into(),
        ratio,
    };
    let headlines = ratios
        .iter()
        .filter_map(|(it, ratio)| Some(bar(it.headline.as_ref()?, *ratio)));
    let mean = pipelined_mean(rates.iter().copied())
        .map(|(mean, count)| bar(&format!("Geometric mean of {count} pipelined rates"), mean));
    let worst = rates
        .iter()
        .take(WORST)
        .rev()
        .map(|(it, ratio)| bar(&it.name, *ratio));
    chart::draw(&[
        (
            "Rate beside the better of Redis 8.8 and Valkey 9.1".into(),
            mean.into_iter().chain(headlines).collect(),
        ),
        (
            format!("The worst of all {} rates", rates.len()),
            worst.collect(),
        ),
    ])
}
