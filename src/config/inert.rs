//! The settings of Redis and Valkey that Baton does not act on.
//!
//! Each default is written as `CONFIG GET` shows it.

use super::syntax::{INTEGER, Keyword, Size, WORD, WORDS, YesNo};
use super::table::{Setting, Support, inert};

const SIZE: Size = Size(0, usize::MAX);

/// Settings for mechanisms that Baton does not have: forks, one big table, a defragmenter to tune.
pub fn ignored() -> Vec<Setting> {
    inert! {
        Support::Ignored;
        "active-defrag-cycle-max", "25", INTEGER, [];
        "active-defrag-cycle-min", "1", INTEGER, [];
        "active-defrag-ignore-bytes", "104857600", SIZE, [];
        "active-defrag-max-scan-fields", "1000", INTEGER, [];
        "active-defrag-threshold-lower", "10", INTEGER, [];
        "active-defrag-threshold-upper", "100", INTEGER, [];
        "active-expire-effort", "1", INTEGER, [];
        "activedefrag", "no", YesNo, [];
        "activerehashing", "yes", YesNo, [];
        "always-show-logo", "no", YesNo, [IMMUTABLE];
        "aof-rewrite-cpulist" | "aof_rewrite_cpulist", "", WORD, [IMMUTABLE];
        "aof-rewrite-incremental-fsync", "yes", YesNo, [];
        "aof-use-rdb-preamble", "yes", YesNo, [];
        "array-slice-size", "4096", INTEGER, [];
        "array-sparse-kmax", "10", INTEGER, [];
        "array-sparse-kmin", "5", INTEGER, [];
        "bgsave-cpulist" | "bgsave_cpulist", "", WORD, [IMMUTABLE];
        "bio-cpulist" | "bio_cpulist", "", WORD, [IMMUTABLE];
        "cluster-slot-migration-handoff-max-lag-bytes", "1048576", SIZE, [];
        "cluster-slot-migration-write-pause-timeout", "10000", INTEGER, [];
        "crash-log-enabled", "yes", YesNo, [];
        "crash-memcheck-enabled", "yes", YesNo, [];
        "disable-thp", "yes", YesNo, [IMMUTABLE];
        "dynamic-hz", "yes", YesNo, [];
        "enable-module-command", "no", Keyword, [IMMUTABLE];
        "hide-user-data-from-log", "no", YesNo, [];
        "ignore-warnings", "", WORD, [];
        "jemalloc-bg-thread", "yes", YesNo, [];
        "lazyfree-lazy-eviction", "no", YesNo, [];
        "lazyfree-lazy-expire", "no", YesNo, [];
        "lazyfree-lazy-server-del", "no", YesNo, [];
        "lazyfree-lazy-user-del", "no", YesNo, [];
        "lazyfree-lazy-user-flush", "no", YesNo, [];
        "list-compress-depth", "0", INTEGER, [];
        "lookahead", "16", INTEGER, [];
        "max-new-connections-per-cycle", "10", INTEGER, [];
        "max-new-tls-connections-per-cycle", "1", INTEGER, [];
        "maxmemory-eviction-tenacity", "10", INTEGER, [];
        "no-appendfsync-on-rewrite", "no", YesNo, [];
        "prefetch-batch-max-size", "16", INTEGER, [];
        "proc-title-template", "{title} {listen-addr} {server-mode}", WORD, [];
        "rdb-del-sync-files", "no", YesNo, [];
        "rdb-save-incremental-fsync", "yes", YesNo, [];
        "repl-disable-tcp-nodelay", "no", YesNo, [];
        "repl-rdb-channel", "yes", YesNo, [];
        "replica-full-sync-buffer-limit", "0", SIZE, [];
        "replica-lazy-flush" | "slave-lazy-flush", "no", YesNo, [];
        "sanitize-dump-payload", "no", Keyword, [];
        "set-proc-title", "yes", YesNo, [IMMUTABLE];
        "tls-dh-params-file", "", WORD, [];
        "vset-force-single-threaded-execution", "no", YesNo, [];

        // Redis itself no longer acts on these.
        "io-threads-do-reads", "no", YesNo, [];
        "list-max-ziplist-entries", "512", INTEGER, [];
        "list-max-ziplist-value", "64", INTEGER, [];
        "lua-replicate-commands", "yes", YesNo, [];

        // Valkey
        "active-defrag-cycle-us", "500", INTEGER, [];
        "dual-channel-replication-enabled", "no", YesNo, [];
        "extended-redis-compatibility", "no", YesNo, [];
    }
}

/// Settings for behaviour that Baton lacks.
pub fn default_only() -> Vec<Setting> {
    inert! {
        Support::DefaultOnly;
        "aof-load-corrupt-tail-max-size", "0", INTEGER, [];
        "bind-source-addr", "", WORD, [];
        "cluster-compatibility-sample-ratio", "0", INTEGER, [];
        "cluster-slot-stats-enabled", "no", WORDS, [];
        "key-memory-histograms", "no", YesNo, [];
        "locale-collate", "", WORD, [];
        "propagation-error-behavior", "ignore", Keyword, [];
        "replica-ignore-disk-write-errors", "no", YesNo, [];
        "replica-ignore-maxmemory" | "slave-ignore-maxmemory", "yes", YesNo, [];
        "socket-mark-id", "0", INTEGER, [IMMUTABLE];

        // Valkey
        "commandlog-large-reply-max-len", "128", INTEGER, [];
        "commandlog-large-request-max-len", "128", INTEGER, [];
        "commandlog-reply-larger-than", "1048576", INTEGER, [];
        "commandlog-request-larger-than", "1048576", INTEGER, [];
        "rdb-version-check", "strict", Keyword, [];
    }
}

/// Directives that are not settings, and that Baton lacks.
pub const DIRECTIVES: [&str; 1] = ["loadmodule"];
