//! The settings that Baton acts on.
//!
//! To add one, write its row here, delete its row from `inert.rs` if Redis has it too, and run
//! `RECORD=1 cargo test --lib config` to bring `docs/settings.md` up to date.

use std::path::PathBuf;

use super::events::{EventLetters, KeyspaceEvents};
use super::names::Name;
use super::replication::{Endpoint, Primary};
use super::syntax::Location::{Anywhere, Directory, InDir};
use super::syntax::*;
use super::table::settings;
use super::values::*;

// The upper bounds of C's types, which Redis's error messages name.
const INT: i64 = i32::MAX as i64;
const LONG: i64 = i64::MAX;
const HUGE: usize = isize::MAX as usize;

settings! {
    // field: type, name | old names, default, syntax, flags, description

    // Connections
    port: u16, "port", "6379", int(0, 65535), [], "The TCP port. 0 turns TCP off.";
    bind: Vec<BindAddress>, "bind", "* -::*", Addresses, [], "Where to listen. `*` is all of IPv4 and `::*` all of IPv6; a leading `-` lets an address be absent.";
    unixsocket: Option<PathBuf>, "unixsocket", "", Or("", Anywhere), [IMMUTABLE], "A Unix socket to listen on as well.";
    unixsocketperm: u32, "unixsocketperm", "0", Permissions, [IMMUTABLE], "The mode of that socket. 0 leaves it to the umask.";
    tcp_backlog: u32, "tcp-backlog", "511", int(0, INT), [IMMUTABLE], "How many connections may wait to be accepted.";
    tcp_keepalive: u64, "tcp-keepalive", "300", int(0, INT), [], "Seconds of silence before TCP probes a client. 0 never probes.";
    timeout: u64, "timeout", "0", int(0, INT), [], "Seconds after which an idle client is dropped. 0 keeps it.";
    maxclients: usize, "maxclients", "10000", int(1, u32::MAX.into()), [], "How many clients may be connected at once.";
    proto_max_bulk_len: usize, "proto-max-bulk-len", "512mb", Size(1 << 20, HUGE), [], "The longest argument, and the longest string.";
    client_query_buffer_limit: usize, "client-query-buffer-limit", "1gb", Size(1 << 20, HUGE), [], "How much unprocessed input one client may have.";
    client_output_buffer_limit: OutputLimits, "client-output-buffer-limit", "normal 0 0 0 replica 256mb 64mb 60 pubsub 32mb 8mb 60", LimitsByClass, [], "How much unsent output a client of each class may have: ever, and for that many seconds. 0 is no limit.";

    // Security
    protected_mode: bool, "protected-mode", "yes", YesNo, [], "Serve only clients on this host while there is no password.";
    requirepass: Vec<u8>, "requirepass", "", WORD, [SENSITIVE], "The password of the user `default`.";
    aclfile: Option<PathBuf>, "aclfile", "", Or("", Anywhere), [IMMUTABLE], "A file of users, read at start-up and by `ACL LOAD`, and written by `ACL SAVE`.";
    acl_pubsub_default: ChannelAccess, "acl-pubsub-default", "resetchannels", ChannelAccess::SYNTAX, [], "Whether a new user or selector may use every channel, or none.";
    acllog_max_len: usize, "acllog-max-len", "128", int(0, LONG), [], "How many refusals `ACL LOG` keeps.";
    enable_debug_command: Access, "enable-debug-command", "no", Access::SYNTAX, [IMMUTABLE], "Who may run `DEBUG`.";
    enable_protected_configs: Access, "enable-protected-configs", "no", Access::SYNTAX, [IMMUTABLE], "Who may change protected settings.";

    // TLS
    tls_port: u16, "tls-port", "0", int(0, 65535), [IMMUTABLE], "The port for TLS, on the addresses of `bind`. 0 turns it off.";
    tls_cert_file: Option<PathBuf>, "tls-cert-file", "", Or("", Anywhere), [], "The server's certificate and any intermediates, in PEM. Setting any `tls-*` again rereads the files.";
    tls_key_file: Option<PathBuf>, "tls-key-file", "", Or("", Anywhere), [], "Its private key, in PEM.";
    tls_key_file_pass: Vec<u8>, "tls-key-file-pass", "", WORD, [SENSITIVE], "That key's password, if it is encrypted PKCS #8.";
    tls_client_cert_file: Option<PathBuf>, "tls-client-cert-file", "", Or("", Anywhere), [], "Another certificate to show when this server dials out.";
    tls_client_key_file: Option<PathBuf>, "tls-client-key-file", "", Or("", Anywhere), [], "Its private key.";
    tls_client_key_file_pass: Vec<u8>, "tls-client-key-file-pass", "", WORD, [SENSITIVE], "That key's password.";
    tls_ca_cert_file: Option<PathBuf>, "tls-ca-cert-file", "", Or("", Anywhere), [], "The authorities that vouch for clients and other servers.";
    tls_ca_cert_dir: Option<PathBuf>, "tls-ca-cert-dir", "", Or("", Anywhere), [], "A directory of more of them, as `openssl rehash` leaves it.";
    tls_auth_clients: TlsAuthClients, "tls-auth-clients", "yes", TlsAuthClients::SYNTAX, [], "Whether a client must show a certificate.";
    tls_auth_clients_user: CertifiedUser, "tls-auth-clients-user", "off", CertifiedUser::SYNTAX, [], "`CN` logs a client in as the user that its certificate's common name names.";
    tls_replication: bool, "tls-replication", "no", YesNo, [], "Dial primaries, and a sentinel's servers, over TLS.";
    tls_cluster: bool, "tls-cluster", "no", YesNo, [IMMUTABLE], "Use TLS on the cluster bus and for `MIGRATE`.";
    tls_protocols: Vec<u8>, "tls-protocols", "", WORD, [], "`TLSv1.2`, `TLSv1.3` or both, which is the default.";
    tls_ciphers: Vec<u8>, "tls-ciphers", "", WORD, [], "The suites for TLS 1.2, as an OpenSSL list.";
    tls_ciphersuites: Vec<u8>, "tls-ciphersuites", "", WORD, [], "The suites for TLS 1.3.";
    tls_prefer_server_ciphers: bool, "tls-prefer-server-ciphers", "no", YesNo, [], "Choose a suite in the server's order, not the client's.";
    tls_session_caching: bool, "tls-session-caching", "yes", YesNo, [], "Let clients resume sessions.";
    tls_session_cache_size: usize, "tls-session-cache-size", "20480", int(0, 1 << 24), [], "How many sessions are kept.";
    tls_session_cache_timeout: i64, "tls-session-cache-timeout", "300", int(0, INT), [], "For how many seconds.";

    // The process
    workers: Option<usize>, "workers", "auto", Or("auto", int(1, 64)), [IMMUTABLE], "How many workers, each with a shard. `auto` is one for each core that the process may use.";
    io_threads: usize, "io-threads", "1", int(1, 128), [IMMUTABLE], "Above 1, that many threads read and write sockets in place of the workers.";
    io_backend: IoBackend, "io-backend", "auto", IoBackend::SYNTAX, [IMMUTABLE], "`auto` is io_uring where the kernel allows it, and epoll elsewhere.";
    server_cpulist: Vec<usize>, "server-cpulist" | "server_cpulist", "", CpuList, [IMMUTABLE], "The CPUs to pin workers to.";
    hz: u32, "hz", "10", clamped(1, 500), [], "How many times a second to do upkeep, such as removing expired keys.";
    dir: PathBuf, "dir", ".", Directory, [PROTECTED], "The working directory: data files are here, and relative paths start here.";
    daemonize: bool, "daemonize", "no", YesNo, [IMMUTABLE], "Go into the background once the ports are open, unless systemd is supervising.";
    supervised: Supervised, "supervised", "no", Supervised::SYNTAX, [IMMUTABLE], "Tell systemd when the data is loaded, and when the server stops. `auto` does so if systemd is listening.";
    pidfile: Option<PathBuf>, "pidfile", "", Or("", Anywhere), [IMMUTABLE], "A file to hold the process's ID while it runs.";
    oom_score_adj: OomScoring, "oom-score-adj", "no", OomScoring::SYNTAX, [], "Set how readily the kernel kills the server when memory runs out. `yes` is `relative`, to the score that it started with.";
    oom_score_adj_values: [i32; 3], "oom-score-adj-values", "0 200 800", OomScores, [], "That score for a primary, and for a replica. The third is not used.";
    loglevel: LogLevel, "loglevel", "notice", LogLevel::SYNTAX, [], "The least that is worth logging.";
    logfile: Option<PathBuf>, "logfile", "", Or("", Anywhere), [IMMUTABLE], "A file to log to in place of standard output.";
    syslog_enabled: bool, "syslog-enabled", "no", YesNo, [IMMUTABLE], "Log to syslog as well.";
    syslog_ident: Vec<u8>, "syslog-ident", "redis", WORD, [IMMUTABLE], "The program's name there.";
    syslog_facility: SyslogFacility, "syslog-facility", "local0", SyslogFacility::SYNTAX, [IMMUTABLE], "Its facility.";

    // Keys and values
    databases: usize, "databases", "16", int(1, 65535), [IMMUTABLE], "How many databases `SELECT` chooses from.";
    notify_keyspace_events: KeyspaceEvents, "notify-keyspace-events", "", EventLetters, [], "Which changes to keys are published, and on which channels.";
    hash_max_listpack_entries: usize, "hash-max-listpack-entries" | "hash-max-ziplist-entries", "512", int(0, LONG), [], "The most fields in a packed hash.";
    hash_max_listpack_value: usize, "hash-max-listpack-value" | "hash-max-ziplist-value", "64", Size(0, HUGE), [], "The longest field or value in a packed hash.";
    list_max_listpack_size: i64, "list-max-listpack-size" | "list-max-ziplist-size", "-2", int(-INT - 1, INT), [], "The most elements in a packed list; -1 to -5 limit it to 4, 8, 16, 32 or 64 KiB instead.";
    set_max_intset_entries: usize, "set-max-intset-entries", "512", int(0, LONG), [], "The most members in a packed set of integers.";
    set_max_listpack_entries: usize, "set-max-listpack-entries", "128", int(0, LONG), [], "The most members in any other packed set.";
    set_max_listpack_value: usize, "set-max-listpack-value", "64", int(0, LONG), [], "The longest member in a packed set.";
    zset_max_listpack_entries: usize, "zset-max-listpack-entries" | "zset-max-ziplist-entries", "128", int(0, LONG), [], "The most members in a packed sorted set.";
    zset_max_listpack_value: usize, "zset-max-listpack-value" | "zset-max-ziplist-value", "64", Size(0, HUGE), [], "The longest member in a packed sorted set.";
    hll_sparse_max_bytes: usize, "hll-sparse-max-bytes", "3000", Size(0, HUGE), [], "The size at which a HyperLogLog turns dense.";
    stream_node_max_entries: usize, "stream-node-max-entries", "100", int(0, LONG), [], "The most entries in one node of a stream. 0 is no limit.";
    stream_node_max_bytes: usize, "stream-node-max-bytes", "4096", Size(0, HUGE), [], "The size at which a node of a stream is full. 0 is no limit.";
    stream_idmp_duration: u64, "stream-idmp-duration", "100", int(1, 86400), [], "Seconds for which a new stream remembers an idempotent ID.";
    stream_idmp_maxsize: usize, "stream-idmp-maxsize", "100", int(1, 10000), [], "How many idempotent IDs a new stream remembers for each producer.";

    // Persistence
    save: Vec<SavePoint>, "save", "3600 1 300 100 60 10000", SavePoints, [CUMULATIVE], "Take a snapshot after so many seconds, given so many changes. `\"\"` never does.";
    dbfilename: PathBuf, "dbfilename", "dump.rdb", InDir("dbfilename"), [PROTECTED], "The snapshot's file.";
    rdbcompression: bool, "rdbcompression", "yes", YesNo, [], "Compress long strings in snapshots.";
    rdbchecksum: bool, "rdbchecksum", "yes", YesNo, [IMMUTABLE], "End a snapshot with a checksum.";
    stop_writes_on_bgsave_error: bool, "stop-writes-on-bgsave-error", "yes", YesNo, [], "While `save` is set and the last background save has failed, refuse writes.";
    rdb_key_save_delay: u64, "rdb-key-save-delay", "0", int(0, INT), [HIDDEN], "For tests: microseconds to wait for each key that is saved in the background.";
    key_load_delay: u64, "key-load-delay", "0", int(0, INT), [HIDDEN], "For tests: microseconds to wait for each key that is read from a snapshot.";
    appendonly: bool, "appendonly", "no", YesNo, [], "Record every write in the append-only file.";
    appendfsync: AppendFsync, "appendfsync", "everysec", AppendFsync::SYNTAX, [], "When to sync that file: each second, before each reply, or when the kernel likes.";
    appenddirname: PathBuf, "appenddirname", "appendonlydir", InDir("appenddirname"), [IMMUTABLE], "The directory that holds its parts.";
    appendfilename: PathBuf, "appendfilename", "appendonly.aof", InDir("appendfilename"), [IMMUTABLE], "What the names of those parts start with.";
    auto_aof_rewrite_percentage: u64, "auto-aof-rewrite-percentage", "100", int(0, INT), [], "Rewrite it when it has grown by this much since the last rewrite. 0 never does.";
    auto_aof_rewrite_min_size: usize, "auto-aof-rewrite-min-size", "64mb", Size(0, HUGE), [], "But not while it is smaller than this.";
    aof_load_truncated: bool, "aof-load-truncated", "yes", YesNo, [], "Start even if it ends inside a command or a transaction, and cut that off.";
    aof_timestamp_enabled: bool, "aof-timestamp-enabled", "no", YesNo, [], "Note the time in it each second, for `redis-check-aof --truncate-to-timestamp`.";

    // Replication
    replicaof: Option<Endpoint>, "replicaof" | "slaveof", "", Primary, [IMMUTABLE], "The primary to follow. The command `REPLICAOF` changes it.";
    masteruser: Vec<u8>, "masteruser" | "primaryuser", "", WORD, [SENSITIVE], "The user to log in to the primary as.";
    masterauth: Vec<u8>, "masterauth" | "primaryauth", "", WORD, [SENSITIVE], "The password for the primary.";
    replica_read_only: bool, "replica-read-only" | "slave-read-only", "yes", YesNo, [], "A replica refuses its own clients' writes.";
    replica_serve_stale_data: bool, "replica-serve-stale-data" | "slave-serve-stale-data", "yes", YesNo, [], "A replica goes on answering while its link is down.";
    replica_priority: u32, "replica-priority" | "slave-priority", "100", int(0, INT), [], "Sentinel promotes the replica with the lowest, and never one with 0.";
    replica_announced: bool, "replica-announced", "yes", YesNo, [], "Sentinel tells clients about this replica.";
    replica_announce_ip: Vec<u8>, "replica-announce-ip" | "slave-announce-ip", "", WORD, [], "The host that a replica gives its primary, in place of the address that it dials from.";
    replica_announce_port: u16, "replica-announce-port" | "slave-announce-port", "0", int(0, 65535), [], "Likewise its port.";
    repl_backlog_size: usize, "repl-backlog-size", "1mb", Size(1, HUGE), [], "How much of the stream is kept for replicas that come back.";
    repl_backlog_ttl: u64, "repl-backlog-ttl", "3600", int(0, LONG), [], "Seconds without a replica after which a primary stops keeping it. 0 is never.";
    repl_diskless_sync: bool, "repl-diskless-sync", "yes", YesNo, [], "Send a snapshot to replicas as it is made, not through a file.";
    repl_diskless_load: DisklessLoad, "repl-diskless-load", "disabled", DisklessLoad::SYNTAX, [], "For a replica with no memory for two datasets: `swapdb` holds both regardless, `flushdb` drops the old one at once, and the others first save the snapshot to a file.";
    repl_diskless_sync_delay: u64, "repl-diskless-sync-delay", "5", int(0, INT), [], "Seconds to wait for more replicas to share that snapshot.";
    repl_diskless_sync_max_replicas: usize, "repl-diskless-sync-max-replicas", "0", int(0, INT), [], "With this many, it starts at once. 0 is no such number.";
    repl_ping_replica_period: u64, "repl-ping-replica-period" | "repl-ping-slave-period", "10", int(1, INT), [], "Seconds between the pings that a primary puts in its stream.";
    repl_timeout: u64, "repl-timeout", "60", int(1, INT), [], "Seconds of silence after which either side gives up a link.";
    min_replicas_to_write: usize, "min-replicas-to-write" | "min-slaves-to-write", "0", int(0, INT), [], "A primary refuses writes while it has fewer good replicas.";
    min_replicas_max_lag: u64, "min-replicas-max-lag" | "min-slaves-max-lag", "10", int(0, INT), [], "A good replica has been heard from within so many seconds.";
    shutdown_on_sigterm: StopOptions, "shutdown-on-sigterm", "default", StopWords, [], "The options of `SHUTDOWN` with which `SIGTERM` stops the server.";
    shutdown_on_sigint: StopOptions, "shutdown-on-sigint", "default", StopWords, [], "Likewise for `SIGINT`.";
    shutdown_timeout: u64, "shutdown-timeout", "10", int(0, INT), [], "Seconds for which a server that is stopping waits for its replicas to catch up.";

    // Cluster
    cluster_enabled: bool, "cluster-enabled", "no", YesNo, [IMMUTABLE], "Be a node of a cluster.";
    cluster_config_file: PathBuf, "cluster-config-file", "nodes.conf", Anywhere, [IMMUTABLE], "Where the node keeps its ID and what it knows of the others.";
    cluster_port: u16, "cluster-port", "0", int(0, 65535), [IMMUTABLE], "The port of the cluster bus. 0 is the clients' port plus 10000.";
    cluster_node_timeout: i64, "cluster-node-timeout", "15000", int(0, INT), [], "Milliseconds that a node may be out of reach before it counts as down.";
    cluster_require_full_coverage: bool, "cluster-require-full-coverage", "yes", YesNo, [], "Serve no slot while any has no working primary.";
    cluster_allow_reads_when_down: bool, "cluster-allow-reads-when-down", "no", YesNo, [], "Serve reads while the cluster is down.";
    cluster_allow_pubsubshard_when_down: bool, "cluster-allow-pubsubshard-when-down", "yes", YesNo, [], "Serve shard channels while the cluster is down.";
    cluster_replica_no_failover: bool, "cluster-replica-no-failover" | "cluster-slave-no-failover", "no", YesNo, [], "This replica replaces its primary only when told to.";
    cluster_replica_validity_factor: i64, "cluster-replica-validity-factor" | "cluster-slave-validity-factor", "10", int(0, INT), [], "A replica that has been without its primary for more than about this many time-outs does not replace it. 0 is no limit.";
    cluster_allow_replica_migration: bool, "cluster-allow-replica-migration", "yes", YesNo, [], "Let this node move to a primary that has lost its replicas, or that has taken its last slot.";
    cluster_migration_barrier: usize, "cluster-migration-barrier", "1", int(0, INT), [], "How many working replicas one that moves must leave behind.";
    cluster_link_sendbuf_limit: usize, "cluster-link-sendbuf-limit", "0", Size(0, usize::MAX), [], "How much unsent output closes a link of the bus. 0 is no limit.";
    cluster_preferred_endpoint_type: EndpointType, "cluster-preferred-endpoint-type", "ip", EndpointType::SYNTAX, [], "How redirections and `CLUSTER SLOTS` name a node.";
    cluster_announce_ip: String, "cluster-announce-ip", "", Name::Ip, [], "The address that others reach this node at, if it is behind NAT.";
    cluster_announce_port: u16, "cluster-announce-port", "0", int(0, 65535), [], "Likewise for `port`.";
    cluster_announce_tls_port: u16, "cluster-announce-tls-port", "0", int(0, 65535), [], "Likewise for `tls-port`.";
    cluster_announce_bus_port: u16, "cluster-announce-bus-port", "0", int(0, 65535), [], "Likewise for the bus's port.";
    cluster_announce_hostname: String, "cluster-announce-hostname", "", Name::Host, [], "The name that clients are given for this node.";
    cluster_announce_human_nodename: String, "cluster-announce-human-nodename", "", Name::Node, [], "A name for people, which every node's `nodes.conf` shows.";

    // Memory
    tracking_table_max_keys: usize, "tracking-table-max-keys", "1000000", int(0, LONG), [], "How many keys are tracked for clients' caches. Past it, some are invalidated. 0 is no limit.";
    maxmemory: usize, "maxmemory", "0", Size(0, usize::MAX), [], "The memory past which keys are evicted or writes refused. 0 is no limit. If it is not given, it is 70% of any limit that the cgroup has.";
    maxmemory_policy: MaxmemoryPolicy, "maxmemory-policy", "noeviction", MaxmemoryPolicy::SYNTAX, [], "Which keys are evicted.";
    maxmemory_samples: usize, "maxmemory-samples", "5", int(1, 64), [], "How many keys are compared for each that is evicted.";
    maxmemory_clients: ClientBudget, "maxmemory-clients", "0", BytesOrPercent, [], "The memory that the buffers of all clients may hold, past which the largest are closed. 0 is no limit.";
    lfu_log_factor: u32, "lfu-log-factor", "10", int(0, INT), [], "The higher, the more uses it takes to raise a key's count under an LFU policy.";
    lfu_decay_time: u32, "lfu-decay-time", "1", int(0, INT), [], "Minutes without a use that lower that count by one. 0 never lowers it.";

    // Statistics
    metrics_port: u16, "metrics-port", "0", int(0, 65535), [IMMUTABLE], "An HTTP port for `/metrics` and `/ready`, on the addresses of `bind`. 0 turns it off.";
    slowlog_log_slower_than: i64, "slowlog-log-slower-than" | "commandlog-execution-slower-than", "10000", int(-1, LONG), [], "Microseconds that a command must take to reach the slow log. -1 logs none.";
    slowlog_max_len: usize, "slowlog-max-len" | "commandlog-slow-execution-max-len", "128", int(0, LONG), [], "How many commands the slow log keeps.";
    slowlog_entry_max_argc: usize, "slowlog-entry-max-argc", "32", int(2, INT), [], "How many of a slow command's words it keeps.";
    slowlog_entry_max_string_len: usize, "slowlog-entry-max-string-len", "128", int(1, INT), [], "How many bytes of each word it keeps.";
    latency_tracking: bool, "latency-tracking", "yes", YesNo, [], "Keep a histogram of each command's duration.";
    latency_tracking_info_percentiles: Vec<f64>, "latency-tracking-info-percentiles", "50 99 99.9", Percentiles, [], "Which percentiles of those `INFO latencystats` shows.";
    latency_monitor_threshold: u64, "latency-monitor-threshold", "0", int(0, LONG), [], "Milliseconds that an event must take for `LATENCY` to record it. 0 records none.";

    // Scripts
    busy_reply_threshold: u64, "busy-reply-threshold" | "lua-time-limit", "5000", int(0, LONG), [], "Milliseconds that a script may run before other clients are told `BUSY`.";
}
