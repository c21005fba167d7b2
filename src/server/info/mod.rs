//! `INFO`. Some clients send it for every job, so no section walks the data or the connections.
//!
//! Every figure is measured. A field of Redis's that describes a mechanism Baton lacks is left out,
//! unless tools depend on it and zero is the truth, as for `total_forks`.

mod clients;
mod commands;
mod keyspace;
mod process;
mod rates;
mod stats;

use std::fmt::{Display, Write};

pub use self::process::Identity;
pub use self::rates::Rates;
use crate::commands::prelude::*;
use crate::persist::Persistence;
use crate::replication::Replication;
use crate::script::Scripts;

commands! {
    "info [section ...]",
        -1, [Loading, Stale, AllShards], [], [Dangerous], info, "Report on the server.";
}

pub struct Report(String);

impl Report {
    pub fn heading(&mut self, title: &str) -> &mut Self {
        let gap = if self.0.is_empty() { "" } else { "\r\n" };
        self.0.extend([gap, "# ", title, "\r\n"]);
        self
    }

    pub fn text(self) -> String {
        self.0
    }

    #[inline]
    pub fn field(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.line(name, |text| {
            write!(text, "{value}").expect("writing to a string")
        })
    }

    /// Quicker than [`Self::field`].
    #[inline]
    pub fn number(&mut self, name: &str, value: impl itoa::Integer) -> &mut Self {
        self.line(name, |text| {
            text.push_str(itoa::Buffer::new().format(value))
        })
    }

    #[inline]
    fn line(&mut self, name: &str, write_value: impl FnOnce(&mut String)) -> &mut Self {
        self.0.push_str(name);
        self.0.push(':');
        write_value(&mut self.0);
        self.0.push_str("\r\n");
        self
    }
}

/// Enough for the default sections.
const USUAL_SIZE: usize = 6 << 10;

type Section = fn(&Db, &mut Report);

/// Each section's title, and whether it is among the default ones.
const SECTIONS: &[(&str, bool, Section)] = &[
    ("Server", true, process::server),
    ("Clients", true, clients::clients),
    ("Memory", true, memory),
    ("Persistence", true, persistence),
    ("Workers", true, process::workers),
    ("Stats", true, stats::stats),
    ("Replication", true, replication),
    ("CPU", true, process::cpu),
    ("Modules", true, |_, _| ()),
    ("Commandstats", false, commands::calls),
    ("Errorstats", true, commands::errors),
    ("Latencystats", false, commands::latencies),
    ("Cluster", true, cluster),
    ("Keyspace", true, keyspace::keyspace),
];

/// INFO [section ...]
fn info(db: &mut Db, args: Args, out: Reply) -> Result {
    out.text(report(db, selection(args)).text())
}

/// Says whether the arguments ask for a section, given its title and whether it is a default one.
pub fn selection(args: Args) -> impl Fn(&str, bool) -> bool {
    let names = move |name: &str| {
        args.clone()
            .any(|arg| arg.eq_ignore_ascii_case(name.as_bytes()))
    };
    let (wants_all, wants_default) = (
        names("all") || names("everything"),
        args.is_empty() || names("default"),
    );
    move |title, is_default| wants_all || wants_default && is_default || names(title)
}

/// The sections that are wanted. The step must hold every shard.
pub fn report(db: &Db, is_wanted: impl Fn(&str, bool) -> bool) -> Report {
    let mut report = Report(String::with_capacity(USUAL_SIZE));
    for &(title, is_default, section) in SECTIONS {
        if is_wanted(title, is_default) {
            section(db, report.heading(title));
        }
    }
    report
}

fn memory(db: &Db, report: &mut Report) {
    crate::commands::memory::report::info(db, |name, value| _ = report.field(name, value));
    let (backlog, unsent) = Replication::of(db.host()).buffer_bytes();
    report
        .number("mem_replication_backlog", backlog)
        .number("mem_clients_slaves", unsent)
        .number("mem_total_replication_buffers", backlog + unsent);
    for (name, value) in db.host().service::<Scripts>().info() {
        report.number(name, value);
    }
}

fn persistence(db: &Db, report: &mut Report) {
    Persistence::of(db.host()).info(|name, value| _ = report.field(name, value));
}

fn replication(db: &Db, report: &mut Report) {
    Replication::of(db.host()).info(|name, value| _ = report.field(name, value));
}

fn cluster(_: &Db, report: &mut Report) {
    report.field("cluster_enabled", u8::from(crate::shard::is_clustered()));
}
