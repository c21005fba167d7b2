//! `MEMORY`'s reports on the whole process, and the figures that `INFO` shares with them.

use crate::commands::prelude::*;
use crate::commands::{Host, memory::resident::Survey};
use crate::shard::Database;
use crate::util::background;
use crate::util::memory::{self, Footprint};
use crate::util::number::Rounded;

commands! {
    "memory|stats",
        2, [AllShards], [], [], stats, "Break down the memory in use.";
    "memory|doctor",
        2, [AllShards], [], [], doctor, "Say what, if anything, is wrong with the use of memory.";
    "memory|purge",
        2, [], [], [], purge, "Give free pages back to the kernel now.";
    "memory|malloc-stats",
        2, [], [], [], |_, _, out| out.text(memory::allocator_report()), "Show the allocator's own statistics.";
}

/// Where the bytes in use are. It takes no walk of the data.
struct Breakdown {
    used: usize,
    survey: Survey,
    clients: usize,
    keys: usize,
    /// All but the keys and values.
    overhead: usize,
}

/// A key's share of a table, which is on average four fifths full.
const TABLE_BYTES_PER_KEY: usize = 10;

impl Breakdown {
    fn new(db: &Db) -> Self {
        let host: &Host = db.host();
        let (used, survey) = (memory::used(), host.resident.last_survey(db.now()));
        let keys = databases(db).map(|index| sum(db, index, |part| part.keys.table().len()));
        let (keys, clients): (usize, _) = (keys.sum(), host.client_memory());
        Self {
            used,
            survey,
            clients,
            keys,
            overhead: survey.startup
                + clients
                + host.memory_not_counted()
                + keys * TABLE_BYTES_PER_KEY,
        }
    }

    fn dataset(&self) -> usize {
        self.used.saturating_sub(self.overhead)
    }

    fn since_startup(&self) -> usize {
        self.used.saturating_sub(self.survey.startup)
    }

    /// Each layer of the footprint with the one beneath it, under its names in `INFO` and in
    /// `MEMORY STATS`.
    fn layers(&self) -> [([&'static str; 3], usize, usize); 4] {
        let Footprint {
            allocated,
            active,
            held,
            resident,
            ..
        } = self.survey.footprint;
        [
            (
                [
                    "allocator_frag",
                    "allocator-fragmentation.ratio",
                    "allocator-fragmentation.bytes",
                ],
                active,
                allocated,
            ),
            (
                [
                    "allocator_rss",
                    "allocator-rss.ratio",
                    "allocator-rss.bytes",
                ],
                held,
                active,
            ),
            (
                ["rss_overhead", "rss-overhead.ratio", "rss-overhead.bytes"],
                resident,
                held,
            ),
            (
                ["mem_fragmentation", "fragmentation", "fragmentation.bytes"],
                resident,
                self.survey.used,
            ),
        ]
    }
}

fn databases(db: &Db) -> impl Iterator<Item = u16> + use<> {
    0..db.config().databases as u16
}

fn sum(db: &Db, index: u16, of: impl Fn(&Database) -> usize) -> usize {
    db.parts(index).map(of).sum()
}

fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn human(bytes: usize) -> String {
    match bytes.max(1).ilog2() as usize / 10 {
        0 => format!("{bytes}B"),
        power => {
            let unit = char::from(b"KMGTPE"[power - 1]);
            format!("{}{unit}", Rounded::<2>(ratio(bytes, 1 << (10 * power))))
        }
    }
}

/// Gives `field` each line of `INFO`'s Memory section.
pub fn info(db: &Db, mut field: impl FnMut(&str, &dyn std::fmt::Display)) {
    let (all, host, config) = (Breakdown::new(db), db.host(), db.config());
    let Survey {
        footprint,
        startup,
        peak,
        peak_time,
        ..
    } = all.survey;
    for (name, bytes) in [
        ("used_memory", all.used),
        ("used_memory_rss", footprint.resident),
        ("used_memory_peak", peak),
        ("total_system_memory", memory::installed()),
        ("maxmemory", config.maxmemory),
    ] {
        field(name, &bytes);
        field(&[name, "_human"].concat(), &human(bytes));
    }
    field("maxmemory_policy", &config.maxmemory_policy);
    field("used_memory_peak_time", &(peak_time / 1000));
    for (name, part, whole) in [
        ("used_memory_peak_perc", all.used, peak),
        (
            "used_memory_dataset_perc",
            all.dataset(),
            all.since_startup(),
        ),
    ] {
        field(
            name,
            &format_args!("{}%", Rounded::<2>(100.0 * ratio(part, whole))),
        );
    }
    for ([name, ..], above, below) in all.layers() {
        field(
            &[name, "_ratio"].concat(),
            &Rounded::<2>(ratio(above, below)),
        );
        field(&[name, "_bytes"].concat(), &(above as i64 - below as i64));
    }
    field(
        "mem_allocator",
        &format_args!("jemalloc-{}", memory::allocator_version()),
    );
    for (name, value) in [
        ("used_memory_overhead", all.overhead),
        ("used_memory_startup", startup),
        ("used_memory_dataset", all.dataset()),
        ("allocator_allocated", footprint.allocated),
        ("allocator_active", footprint.active),
        ("allocator_resident", footprint.held),
        ("mem_not_counted_for_evict", host.memory_not_counted()),
        ("mem_clients_normal", all.clients),
        (
            "active_defrag_running",
            (!host.resident.defragmenting().is_empty()).into(),
        ),
        ("lazyfree_pending_objects", background::pending()),
        ("lazyfreed_objects", background::freed()),
    ] {
        field(name, &value);
    }
}

/// MEMORY STATS
fn stats(db: &mut Db, _: Args, out: Reply) -> Result {
    let all = Breakdown::new(db);
    let Survey {
        footprint,
        startup,
        peak,
        ..
    } = all.survey;
    let sizes = [
        ("peak.allocated", peak),
        ("total.allocated", all.used),
        ("startup.allocated", startup),
        ("clients.normal", all.clients),
        ("overhead.total", all.overhead),
        ("keys.count", all.keys),
        (
            "keys.bytes-per-key",
            all.since_startup().checked_div(all.keys).unwrap_or(0),
        ),
        ("dataset.bytes", all.dataset()),
        ("allocator.allocated", footprint.allocated),
        ("allocator.active", footprint.active),
        ("allocator.resident", footprint.held),
    ];
    let shares = [
        (
            "dataset.percentage",
            ratio(all.dataset(), all.since_startup()),
        ),
        ("peak.percentage", ratio(all.used, peak)),
    ];
    let tables = databases(db).map(|at| (at, sum(db, at, |part| part.keys.table().heap_size())));
    let tables: Vec<_> = tables.filter(|(_, bytes)| *bytes > 0).collect();
    out.with(|writer| {
        writer.map(sizes.len() + tables.len() + shares.len() + 2 * all.layers().len());
        for (name, bytes) in sizes {
            writer.put(name).put(bytes);
        }
        for (index, bytes) in tables {
            writer.put(format!("db.{index}")).map(2);
            writer.put("overhead.hashtable.main").put(bytes);
            // Deadlines have no table.
            writer.put("overhead.hashtable.expires").put(0);
        }
        for (name, share) in shares {
            writer.put(name).double(100.0 * share);
        }
        for ([_, as_ratio, as_bytes], above, below) in all.layers() {
            writer.put(as_ratio).double(ratio(above, below));
            writer.put(as_bytes).int(above as i64 - below as i64);
        }
    })
}

/// MEMORY DOCTOR
fn doctor(db: &mut Db, _: Args, out: Reply) -> Result {
    /// Less than this is not worth anyone's attention.
    const NOTABLE: usize = 16 << 20;
    let (all, config) = (Breakdown::new(db), db.config());
    let Survey {
        footprint, peak, ..
    } = all.survey;
    let is_notable = |bytes: usize| bytes > NOTABLE.max(all.used / 4);
    let evictable = |index| {
        sum(db, index, |part| {
            part.keys.evictable(config.maxmemory_policy)
        })
    };
    let is_nearly_full = config.maxmemory != 0 && ratio(all.used, config.maxmemory) > 0.9;
    let findings = [
        (
            is_nearly_full && databases(db).all(|index| evictable(index) == 0),
            "Memory is nearly full and maxmemory-policy has no key to evict, so writes will be refused.".into(),
        ),
        (
            config.maxmemory == 0 && ratio(footprint.resident, memory::installed()) > 0.75,
            "The server has most of the machine's memory and no limit. Set maxmemory.".into(),
        ),
        (
            is_notable(footprint.fragmented()),
            format!("{} is lost to gaps between values. Defragmenting closes them by itself, but for those in streams.", human(footprint.fragmented())),
        ),
        (
            is_notable(all.clients),
            format!("Clients' buffers hold {}. CLIENT LIST shows whose, and maxmemory-clients bounds them.", human(all.clients)),
        ),
        (
            is_notable(peak.saturating_sub(all.used)),
            format!("The peak was {}, well above the {} in use now. Size the machine for the peak.", human(peak), human(all.used)),
        ),
    ];
    let found = findings.into_iter().filter(|(applies, _)| *applies);
    let text: String = found.map(|(_, finding)| finding + "\n").collect();
    out.text(if text.is_empty() {
        "Nothing is wrong with this server's use of memory.\n"
    } else {
        &text
    })
}

/// MEMORY PURGE
fn purge(_: &mut Db, _: Args, out: Reply) -> Result {
    memory::purge();
    out.ok()
}
