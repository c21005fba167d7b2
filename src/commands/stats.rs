//! Counters. Each thread has its own set, so counting is a plain add; `INFO` sums the sets.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

/// Scripts can make up error codes, so only this many are told apart.
const MAX_ERROR_CODES: usize = 128;

/// Only its own thread adds to it.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: usize) {
        self.0
            .store(self.get().wrapping_add(amount as u64), Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// For a gauge.
    pub fn set(&self, value: usize) {
        self.0.store(value as u64, Relaxed);
    }

    fn reset(&self) {
        self.set(0);
    }
}

/// A struct of counters that `CONFIG RESETSTAT` resets, after any other fields.
macro_rules! counters {
    ($type:ident { $($(#[$doc:meta])* $field:ident: $kind:ty,)* } $($(#[$about:meta])* $counter:ident,)+) => {
        #[derive(Default)]
        pub struct $type {
            $($(#[$doc])* pub $field: $kind,)*
            $($(#[$about])* pub $counter: Counter,)+
        }

        impl $type {
            fn reset_counters(&self) {
                $(self.$counter.reset();)+
            }
        }
    };
}

counters! {
    CommandStats {
        /// Made on first use: most commands are never sent.
        latencies: OnceLock<Box<Histogram>>,
        slow: SlowStats,
    }
    calls,
    /// In units of the host's clock.
    ticks,
    rejected,
    failed,
}

counters! {
    SlowStats {}
    /// Those that reached the slow log.
    calls,
    micros,
    most_micros,
}

/// Counts of durations in ticks, in eight buckets to each doubling.
pub struct Histogram([Counter; 8 * 42]);

impl Histogram {
    #[inline]
    fn add(&self, ticks: u64, calls: usize) {
        let shift = (ticks | 8).ilog2() - 3;
        let bucket = 8 * shift as usize + (ticks >> shift) as usize;
        self.0[bucket.min(self.0.len() - 1)].add(calls);
    }

    /// Each bucket's upper bound in ticks, with its count.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        let bound = |next: u64| {
            if next < 16 {
                next
            } else {
                (8 + next % 8) << (next / 8 - 1)
            }
        };
        (1..).map(bound).zip(self.0.iter().map(Counter::get))
    }
}

impl CommandStats {
    #[inline]
    pub(super) fn note_calls(&self, calls: usize, ticks_each: u64, keeps_histogram: bool) {
        self.calls.add(calls);
        self.ticks.add(ticks_each as usize * calls);
        if keeps_histogram {
            let new = || Box::new(Histogram(std::array::from_fn(|_| Counter::default())));
            self.latencies.get_or_init(new).add(ticks_each, calls);
        }
    }

    fn reset(&self) {
        self.reset_counters();
        self.slow.reset_counters();
        self.latencies
            .get()
            .inspect(|histogram| histogram.0.iter().for_each(Counter::reset));
    }
}

counters! {
    Stats {
        /// By command ID.
        commands: Box<[CommandStats]>,
        errors: Mutex<BTreeMap<Box<[u8]>, u64>>,
        /// Changes to the data since the start. It is never reset.
        changes: Counter,
        /// Changes to the bytes that clients hold. They wrap, and only the sum means anything.
        client_bytes: Counter,
        clients: ClientGauges,
        /// Of all commands, so that `INFO` need not visit each.
        slow: SlowStats,
    }
    /// Of all commands.
    calls,
    hits,
    misses,
    expired_keys,
    expired_fields,
    evicted_keys,
    evicted_clients,
    evicted_scripts,
    defrag_hits,
    defrag_misses,
    error_replies,
    denied_logins,
    denied_certificates,
    denied_commands,
    denied_keys,
    denied_channels,
    connections_received,
    connections_rejected,
    input_bytes,
    output_bytes,
    reads,
    writes,
    input_limit_disconnections,
    output_limit_disconnections,
    replication_input_bytes,
    replication_output_bytes,
    full_syncs,
    partial_syncs,
    refused_partial_syncs,
}

/// About the connections of one loop, which keeps them current so that `INFO` need visit none.
#[derive(Default)]
pub struct ClientGauges {
    pub connected: Counter,
    pub subscribed: Counter,
    pub watching: Counter,
    /// Blocked, with a time-out.
    pub timed: Counter,
    /// The largest buffers at the last sweep, in bytes.
    pub most_input: Counter,
    pub most_output: Counter,
}

impl Stats {
    pub fn new(commands: usize) -> Self {
        let commands = (0..commands).map(|_| CommandStats::default()).collect();
        Self {
            commands,
            ..Self::default()
        }
    }

    pub(super) fn note_slow(&self, command: usize, micros: u64) {
        for slow in [&self.slow, &self.commands[command].slow] {
            slow.calls.add(1);
            slow.micros.add(micros as usize);
            slow.most_micros.0.fetch_max(micros, Relaxed);
        }
    }

    #[cold]
    pub fn count_error(&self, text: &[u8]) {
        self.error_replies.add(1);
        let code = text.iter().take(32).position(|&byte| byte == b' ');
        let code = code.map_or(&b"ERR"[..], |len| &text[..len]);
        let mut errors = self.errors.lock();
        if let Some(count) = errors.get_mut(code) {
            *count += 1;
        } else if errors.len() < MAX_ERROR_CODES {
            errors.insert(code.into(), 1);
        }
    }

    pub fn reset(&self) {
        self.reset_counters();
        self.slow.reset_counters();
        self.commands.iter().for_each(CommandStats::reset);
        self.errors.lock().clear();
    }
}
