//! Eviction, the limits on memory, and defragmenting.

use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use crate::harness::{Client, Setup, Value, each_setup, eventually};

const MIB: usize = 1 << 20;

fn figure(client: &mut Client, field: &str) -> usize {
    client.info(field).parse().unwrap()
}

/// Runs `template` for each number, which `#` stands for.
fn for_each(client: &mut Client, numbers: Range<usize>, template: &str) -> Vec<Value> {
    let lines = Vec::from_iter(numbers.map(|n| template.replace('#', &n.to_string())));
    let chunks = lines.chunks(50);
    chunks.flat_map(|lines| client.pipeline(lines)).collect()
}

fn surviving(client: &mut Client, numbers: Range<usize>, key: &str) -> i64 {
    let found = for_each(client, numbers, &format!("EXISTS {key}"));
    found.iter().map(Value::int).sum()
}

/// Sets the limit so many bytes from what is in use, and returns it.
fn limit_to(client: &mut Client, room: isize) -> usize {
    let limit = figure(client, "used_memory").strict_add_signed(room);
    client.run(&format!("CONFIG SET maxmemory {limit}"));
    limit
}

fn is_oom(reply: &Value) -> bool {
    reply.to_string().starts_with("(error) OOM")
}

#[test]
fn each_policy_evicts_what_it_values_least() {
    // Keys are stored with a deadline; then this is done to those that should stay.
    for (policy, favour) in [
        ("allkeys-lru", "STRLEN kept:#"),
        ("allkeys-lfu", "STRLEN kept:#"),
        ("allkeys-lrm", "SETBIT kept:# 0 1"),
        ("volatile-lru", "STRLEN kept:#"),
        ("volatile-lfu", "STRLEN kept:#"),
        ("volatile-lrm", "PERSIST kept:#"),
        ("volatile-random", "PERSIST kept:#"),
        ("volatile-ttl", "EXPIRE kept:# 9000"),
    ] {
        let server = Setup::ANY.start(&[
            "--maxmemory-policy",
            policy,
            "--lfu-decay-time",
            "0",
            "--lfu-log-factor",
            "0",
        ]);
        let client = &mut server.connect();
        limit_to(client, 100 << 20);
        for (database, key) in [(1, "kept:#"), (0, "other:#")] {
            client.run(&format!("SELECT {database}"));
            for_each(client, 0..300, &format!("SETRANGE {key} 8000 x"));
            for_each(client, 0..300, &format!("EXPIRE {key} 1000"));
        }
        sleep(Duration::from_millis(20));
        client.run("SELECT 1");
        for_each(client, 0..300, favour);
        limit_to(client, -(MIB as isize));
        assert!(
            eventually(|| figure(client, "evicted_keys") >= 100),
            "{policy}"
        );
        assert_eq!(surviving(client, 0..300, "kept:#"), 300, "{policy}");
    }
}

#[test]
fn writes_to_one_shard_take_room_from_all() {
    each_setup(|setup| {
        let server = setup.start(&["--maxmemory-policy", "allkeys-lru"]);
        let client = &mut server.connect();
        let limit = limit_to(client, 4 << 20);
        for_each(client, 0..3000, "SETRANGE old:# 900 x");
        let replies = for_each(client, 0..20_000, "SETRANGE {hot}:# 900 x");
        assert!(!replies.iter().any(is_oom));
        assert!(surviving(client, 0..3000, "old:#") < 300);
        assert!(eventually(
            || figure(client, "used_memory") < limit + MIB / 16
        ));
        assert!(figure(client, "used_memory") > limit - MIB / 2);
    });
}

#[test]
fn large_writes_wait_for_small_keys_to_go() {
    let server = Setup::ANY.start(&["--maxmemory-policy", "allkeys-lru"]);
    let client = &mut server.connect();
    for_each(client, 0..40_000, "SETRANGE small:# 90 x");
    let limit = limit_to(client, 0);
    for n in 0..8 {
        assert_eq!(
            client.run(&format!("SETRANGE large:{n} 499999 x")).int(),
            500_000
        );
        assert!(figure(client, "used_memory") < limit + 2 * MIB);
    }
}

#[test]
fn a_full_server_refuses_only_growth_until_a_deletion() {
    each_setup(|setup| {
        let server = setup.start(&[]);
        let client = &mut server.connect();
        // Large enough to be freed in the background.
        for_each(client, 0..5000, &format!("SADD hog #{}", "x".repeat(200)));
        limit_to(client, -(MIB as isize / 2));
        assert!(for_each(client, 0..20, "SET key:# 1").iter().all(is_oom));
        assert!(is_oom(
            &client.run("EVAL \"return redis.call('SET', 'k', 1)\" 0")
        ));
        assert_eq!(client.run("SCARD hog").int(), 5000);
        assert_eq!(client.pipeline(&["DEL hog", "SET key 1"])[1], Value::ok());
    });
}

#[test]
fn a_flush_during_a_snapshot_makes_room() {
    let server = Setup::ANY.start(&["--rdbcompression", "no", "--rdb-key-save-delay", "200"]);
    let client = &mut server.connect();
    for_each(client, 0..3000, "SETRANGE old:# 10000 x");
    limit_to(client, -(MIB as isize));
    client.pipeline(&["BGSAVE", "FLUSHALL"]);
    let replies = for_each(client, 0..2000, "SETRANGE new:# 10000 x");
    assert!(!replies.iter().any(is_oom));
}

#[test]
fn a_write_does_not_wait_for_ever_for_a_snapshot_that_has_stalled() {
    let args = ["--rdbcompression", "no", "--rdb-key-save-delay", "60000000"];
    let server = Setup::ANY.start(&args);
    let client = &mut server.connect();
    for_each(client, 0..6000, "SETRANGE old:# 10000 x");
    client.pipeline(&["BGSAVE", "FLUSHALL", "CONFIG SET maxmemory 20mb"]);
    assert!(is_oom(&client.run("SET new 1")));
}

#[test]
fn an_eviction_is_announced_journaled_and_seen_by_watchers() {
    let args = "--appendonly yes --notify-keyspace-events Ee --maxmemory-policy volatile-lru";
    let mut server = Setup::ANY.start(&Vec::from_iter(args.split(' ')));
    let [mut client, mut watcher, mut listener] = [(); 3].map(|()| server.connect());
    client.pipeline(&["SET lasting 1", "SET doomed 1 EX 1000"]);
    watcher.run("WATCH doomed");
    listener.run("SUBSCRIBE __keyevent@0__:evicted");

    client.pipeline(&["CLIENT PAUSE 100000 WRITE", "CONFIG SET maxmemory 1"]);
    assert_eq!(client.run("EXISTS doomed").int(), 1);
    client.run("CLIENT UNPAUSE");
    assert_eq!(listener.read().items()[2], Value::bulk("doomed"));
    assert!(is_oom(&client.run("SET another 1")));
    client.run("CONFIG SET maxmemory 0");
    assert_eq!(
        watcher.pipeline(&["MULTI", "EXEC"])[1].to_string(),
        "(nil array)"
    );

    server.restart();
    assert_eq!(
        server.connect().run("KEYS *").items(),
        [Value::bulk("lasting")]
    );
}

#[test]
fn the_client_that_holds_the_most_is_closed() {
    let server = Setup::ANY.start(&["--maxmemory-clients", "1mb"]);
    let [mut client, mut hoarder, mut exempt] = [(); 3].map(|()| server.connect());
    let unfinished = [&b"*2\r\n$4\r\nECHO\r\n$9000000\r\n"[..], &[b'x'; MIB]].concat();
    exempt.run("CLIENT NO-EVICT ON");
    exempt.write(&unfinished);
    assert!(eventually(
        || figure(&mut client, "mem_clients_normal") > MIB
    ));
    // The server may hang up before it has all been sent.
    _ = std::io::Write::write_all(&mut hoarder.socket(), &unfinished);
    assert_eq!(hoarder.read(), Value::Closed);
    assert_eq!(figure(&mut client, "evicted_clients"), 1);
    assert_eq!(figure(&mut client, "connected_clients"), 2);
}

#[test]
fn gaps_are_closed_and_nothing_else_changes() {
    let padding = "x".repeat(900);
    let cases = [
        ("SET k# @", "DEL k#", "GET k#"),
        ("RPUSH k# @", "DEL k#", "LINDEX k# 0"),
        ("HSET big # @", "HDEL big #", "HGET big #"),
        ("SADD big #@", "SREM big #@", "SISMEMBER big #@"),
        ("ZADD big # #@", "ZREM big #@", "ZSCORE big #@"),
    ];
    for (add, remove, read) in cases {
        let [add, remove, read] = [add, remove, read].map(|it| it.replace('@', &padding));
        let server = Setup::ANY.start(&[]);
        let client = &mut server.connect();
        // Each slab keeps one block in four.
        let numbered = |digit| add.replace('#', &format!("#{digit}"));
        let four = Vec::from_iter((0..4).map(numbered));
        for n in 0..1500 {
            client.pipeline(&Vec::from_iter(
                four.iter().map(|it| it.replace('#', &n.to_string())),
            ));
        }
        let before = for_each(client, 0..1500, &read.replace('#', "#0"));
        for digit in 1..4 {
            for_each(client, 0..1500, &remove.replace('#', &format!("#{digit}")));
        }
        let is_compact = || {
            figure(client, "active_defrag_hits") > 500
                && figure(client, "allocator_frag_bytes") < 2 * MIB
        };
        assert!(eventually(is_compact), "{:.20}", add);
        assert!(for_each(client, 0..1500, &read.replace('#', "#0")) == before);
    }
}

#[test]
fn resident_memory_falls_after_a_flush() {
    let server = Setup::ANY.start(&[]);
    let (client, empty) = (&mut server.connect(), server.resident());
    for_each(client, 0..10_000, "SETRANGE key:# 8000 x");
    assert!(server.resident() > empty + 70 * MIB);
    client.run("FLUSHALL");
    assert!(eventually(|| server.resident() < empty + 16 * MIB));
}
