//! The fields of `INFO replication`. Sentinel reads them, so their names and shapes are Redis's.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::history::Id;
use super::source::Stage;
use super::{Phase, Replication, State, Upstream};

type Field<'a> = &'a mut dyn FnMut(&str, &dyn Display);

impl Replication {
    pub fn info(&self, mut field: impl FnMut(&str, &dyn Display)) {
        let state = self.state.lock();
        let (source, history) = (&state.source, &state.source.history);
        field(
            "role",
            &state.upstream.as_ref().map_or("master", |_| "slave"),
        );
        if let Some(upstream) = &state.upstream {
            describe_link(&state, upstream, &mut field);
        }
        field("connected_slaves", &source.replicas.len());
        (state.good_replicas()).inspect(|count| field("min_slaves_good_slaves", count));
        for (index, replica) in source.replicas.iter().enumerate() {
            let (stage, lag) = match replica.stage {
                Stage::Waiting | Stage::Preparing(_) => ("wait_bgsave", 0),
                Stage::Receiving(_) => ("send_bulk", 0),
                Stage::Loading(_) | Stage::Online => {
                    ("online", replica.last_heard.elapsed().as_secs())
                }
            };
            let (host, port, offset) = (
                &replica.greeting.host,
                replica.greeting.port,
                replica.applied,
            );
            let thread = replica.address.thread;
            field(
                &format!("slave{index}"),
                &format_args!(
                    "ip={host},port={port},state={stage},offset={offset},lag={lag},io-thread={thread}"
                ),
            );
        }
        let (previous, is_active) = (history.previous, history.position().is_some());
        let first_byte = history.end.offset - history.backlog_len() + 1;
        field("master_failover_state", &Self::failover_state(&state));
        field("master_replid", &history.end.id);
        field("master_replid2", &previous.map_or(Id::NONE, |end| end.id));
        field("master_repl_offset", &history.end.offset);
        field(
            "second_repl_offset",
            &previous.map_or(-1, |end| i128::from(end.offset) + 1),
        );
        field("repl_backlog_active", &u8::from(is_active));
        field("repl_backlog_size", &state.config.repl_backlog_size);
        field(
            "repl_backlog_first_byte_offset",
            &if is_active { first_byte } else { 0 },
        );
        field("repl_backlog_histlen", &history.backlog_len());
    }

    pub fn replicas(&self) -> usize {
        self.state.lock().source.replicas.len()
    }

    /// The bytes that the backlog holds, and those that slow replicas add to it.
    pub fn buffer_bytes(&self) -> (usize, usize) {
        let state = self.state.lock();
        let backlog = state.source.history.backlog_len() as usize;
        (
            backlog.min(state.config.repl_backlog_size),
            self.held_for_replicas(&state),
        )
    }
}

fn describe_link(state: &State, upstream: &Upstream, field: Field) {
    let (status, attempt) = (&upstream.status, upstream.attempt.as_deref());
    let (is_up, applied) = (
        status.phase == Phase::Connected,
        state.source.history.end.offset,
    );
    let seconds =
        |since: Option<Instant>| since.map_or(-1, |since| since.elapsed().as_secs() as i64);
    let last_heard = attempt.and_then(|attempt| attempt.last_heard());
    let [start, received, total] = attempt.map_or([0; 3], |attempt| {
        [&attempt.start, &attempt.received, &attempt.snapshot_len].map(|it| it.load(Relaxed))
    });
    field("master_host", &status.primary.host);
    field("master_port", &status.primary.port);
    field("master_link_status", &if is_up { "up" } else { "down" });
    field(
        "master_last_io_seconds_ago",
        &seconds(last_heard.filter(|_| is_up)),
    );
    field(
        "master_sync_in_progress",
        &u8::from(status.phase == Phase::Loading),
    );
    field(
        "slave_read_repl_offset",
        &if is_up { start + received } else { applied },
    );
    field("slave_repl_offset", &applied);
    field("master_current_sync_attempts", &upstream.attempts.0);
    field("master_total_sync_attempts", &upstream.attempts.1);
    if status.phase == Phase::Loading {
        let percent = if total == 0 {
            0.0
        } else {
            received.min(total) as f64 * 100.0 / total as f64
        };
        field("master_sync_total_bytes", &total);
        field("master_sync_read_bytes", &received);
        field("master_sync_left_bytes", &total.saturating_sub(received));
        field("master_sync_perc", &format_args!("{percent:.2}"));
        field("master_sync_last_io_seconds_ago", &seconds(last_heard));
    }
    let since = if is_up {
        "master_link_up_since_seconds"
    } else {
        "master_link_down_since_seconds"
    };
    field(since, &seconds(status.since));
    let time_down = upstream.time_down + status.down_for().unwrap_or_default();
    field("total_disconnect_time_sec", &time_down.as_secs());
    field("slave_priority", &state.config.replica_priority);
    field("slave_read_only", &u8::from(state.config.replica_read_only));
    field(
        "replica_announced",
        &u8::from(state.config.replica_announced),
    );
}
