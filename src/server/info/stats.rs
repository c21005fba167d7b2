//! The counters of the whole server.

use super::{Rates, Report};
use crate::commands::{Counter, Db, Stats, Topic};
use crate::util::number::Rounded;

type Selector = fn(&Stats) -> &Counter;

/// The fields that are one counter, summed over the threads.
#[rustfmt::skip]
const TOTALS: &[(&str, Selector)] = &[
    ("total_connections_received", |it| &it.connections_received),
    ("total_commands_processed", |it| &it.calls),
    ("total_net_input_bytes", |it| &it.input_bytes),
    ("total_net_output_bytes", |it| &it.output_bytes),
    ("total_net_repl_input_bytes", |it| &it.replication_input_bytes),
    ("total_net_repl_output_bytes", |it| &it.replication_output_bytes),
    ("rejected_connections", |it| &it.connections_rejected),
    ("sync_full", |it| &it.full_syncs),
    ("sync_partial_ok", |it| &it.partial_syncs),
    ("sync_partial_err", |it| &it.refused_partial_syncs),
    ("expired_subkeys", |it| &it.expired_fields),
    ("expired_keys", |it| &it.expired_keys),
    ("evicted_keys", |it| &it.evicted_keys),
    ("evicted_clients", |it| &it.evicted_clients),
    ("evicted_scripts", |it| &it.evicted_scripts),
    ("active_defrag_hits", |it| &it.defrag_hits),
    ("active_defrag_misses", |it| &it.defrag_misses),
    ("keyspace_hits", |it| &it.hits),
    ("keyspace_misses", |it| &it.misses),
    ("total_reads_processed", |it| &it.reads),
    ("total_writes_processed", |it| &it.writes),
    ("total_error_replies", |it| &it.error_replies),
    ("slowlog_commands_count", |it| &it.slow.calls),
    ("acl_access_denied_auth", |it| &it.denied_logins),
    ("acl_access_denied_cmd", |it| &it.denied_commands),
    ("acl_access_denied_key", |it| &it.denied_keys),
    ("acl_access_denied_channel", |it| &it.denied_channels),
    ("acl_access_denied_tls_cert", |it| &it.denied_certificates),
    ("client_query_buffer_limit_disconnections", |it| &it.input_limit_disconnections),
    ("client_output_buffer_limit_disconnections", |it| &it.output_limit_disconnections),
];

pub fn stats(db: &Db, report: &mut Report) {
    let host = db.host();
    for (name, counter) in TOTALS {
        report.number(name, host.total(counter));
    }
    let rates = host.service::<Rates>().per_second();
    let slowest = host.stats.iter().map(|it| it.slow.most_micros.get());
    for (name, value) in [
        ("instantaneous_input_kbps", rates.input_bytes / 1024.0),
        ("instantaneous_output_kbps", rates.output_bytes / 1024.0),
        (
            "slowlog_commands_time_ms_max",
            slowest.fold(0, u64::max) as f64 / 1000.0,
        ),
        (
            "slowlog_commands_time_ms_sum",
            host.total(|it| &it.slow.micros) as f64 / 1000.0,
        ),
    ] {
        report.field(name, Rounded::<2>(value));
    }
    let (channels, (tracked, readers)) = (host.channels.read(), db.count_tracked());
    let prefixes = host.tracking.trackers.read().by_prefix.len();
    report
        .number("instantaneous_ops_per_sec", rates.commands.round() as u64)
        .number("pubsub_channels", channels.of(Topic::Channel).len())
        .number("pubsub_patterns", channels.of(Topic::Pattern).len())
        .number(
            "pubsubshard_channels",
            channels.of(Topic::ShardChannel).len(),
        )
        .number("latest_fork_usec", 0)
        .number("total_forks", 0)
        .number("tracking_total_keys", tracked)
        .number("tracking_total_items", readers)
        .number("tracking_total_prefixes", prefixes);
}
