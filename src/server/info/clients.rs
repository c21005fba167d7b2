//! The connections, and what they wait for.

use super::Report;
use crate::commands::{ClientGauges, Counter, Db};
use crate::replication::Replication;
use crate::shard::Database;

pub fn clients(db: &Db, report: &mut Report) {
    let count = |keys: fn(&Database) -> usize| -> usize {
        (0..db.config().databases as u16)
            .flat_map(|index| db.parts(index))
            .map(keys)
            .sum()
    };
    let host = db.host();
    let loops = (host.stats.iter().map(|stats| &stats.clients)).filter(|it| it.connected.get() > 0);
    let each = |gauge: fn(&ClientGauges) -> &Counter| loops.clone().map(move |it| gauge(it).get());
    report
        .number(
            "connected_clients",
            host.clients
                .len()
                .saturating_sub(Replication::of(host).replicas()),
        )
        .number("maxclients", db.config().maxclients)
        .number("blocked_clients", host.count_blocked_clients())
        .number(
            "client_recent_max_input_buffer",
            each(|it| &it.most_input).fold(0, u64::max),
        )
        .number(
            "client_recent_max_output_buffer",
            each(|it| &it.most_output).fold(0, u64::max),
        )
        .number(
            "tracking_clients",
            host.tracking.trackers.read().by_id.len(),
        )
        .number("pubsub_clients", each(|it| &it.subscribed).sum::<u64>())
        .number("watching_clients", each(|it| &it.watching).sum::<u64>())
        .number(
            "clients_in_timeout_table",
            each(|it| &it.timed).sum::<u64>(),
        )
        .number(
            "total_watched_keys",
            count(|part| part.watchers.keys().count()),
        )
        .number(
            "total_blocking_keys",
            count(|part| part.waiters.keys().count()),
        )
        .number(
            "total_blocking_keys_on_nokey",
            count(|part| part.deletion_waiters.keys().count()),
        );
}
