//! What survives a restart, a crash and a damaged file.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use baton::persist::read_commands;
use rustix::process::{Resource, Rlimit, Signal, prlimit};

use crate::harness::{BATON, Client, Server, Setup, Value, each_setup, encode, eventually, words};

const AOF: &[&str] = &["--appendonly", "yes"];
const TAIL: &str = "appendonlydir/appendonly.aof.1.incr.aof";
const MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";

/// A bit of everything, and nothing that depends on chance or on the time.
pub const SAMPLE: &[&str] = &[
    "SET text hello",
    "SET number 12345 PXAT 9000000000000",
    "SETRANGE long 300 end",
    "RPUSH list a 1 b",
    "SADD integers 3 1 2",
    "ZADD scores 1.5 ann -inf bob",
    "HSET hash name ann age 30",
    "HPEXPIREAT hash 9000000000000 FIELDS 1 age",
    "XADD stream 1-1 field value",
    "XGROUP CREATE stream readers 0",
    "FUNCTION LOAD \"#!lua name=lib\\nredis.register_function('one', function() return 1 end)\"",
    "SELECT 5",
    "MSET a 1 b 2 c 3",
    "SELECT 0",
];

pub fn run_all(client: &mut Client, lines: &[impl AsRef<str>]) {
    for reply in client.pipeline(lines) {
        assert!(!matches!(reply, Value::Error(_)), "{reply:?}");
    }
}

/// Every key with its value and its deadline, and the functions.
pub fn contents(server: &Server) -> BTreeMap<String, Vec<Value>> {
    let (mut client, mut found) = (server.connect(), BTreeMap::new());
    for database in 0..16 {
        client.run(&format!("SELECT {database}"));
        for key in client.run("KEYS *").items().iter().map(Value::text) {
            let read = match client.run(&format!("TYPE {key}")).text() {
                "string" => "GET @",
                "list" => "LRANGE @ 0 -1",
                "set" => "SORT_RO @ ALPHA",
                "zset" => "ZRANGE @ 0 -1 WITHSCORES",
                "hash" => "HGETALL @; HPEXPIRETIME @ FIELDS 1 age",
                _ => "XRANGE @ - +; XINFO GROUPS @",
            };
            let lines = format!("{read}; PEXPIRETIME @").replace('@', key);
            let lines: Vec<_> = lines.split("; ").collect();
            found.insert(format!("{database} {key}"), client.pipeline(&lines));
        }
    }
    found.insert(String::new(), client.pipeline(&["FUNCTION LIST WITHCODE"]));
    found
}

fn crash_and_restart(server: &mut Server) {
    server.stop(Signal::KILL);
    server.start();
}

fn resp(lines: &[&str]) -> Vec<u8> {
    lines.iter().flat_map(|line| encode(&words(line))).collect()
}

fn assert_refused(reply: Value, start: &str) {
    assert!(
        matches!(&reply, Value::Error(text) if text.starts_with(start)),
        "{reply:?}"
    );
}

fn check(path: &Path) -> (bool, String) {
    let output = Command::new(BATON).arg("--check").arg(path).output();
    let output = output.unwrap();
    let text = [output.stdout, output.stderr].concat();
    (output.status.success(), String::from_utf8(text).unwrap())
}

#[test]
fn a_snapshot_holds_the_instant_of_its_command() {
    each_setup(|setup| {
        let mut server = setup.start(&[]);
        let client = &mut server.connect();
        run_all(client, SAMPLE);
        let fill = (0..3000).map(|index| format!("RPUSH big {index}"));
        run_all(client, &Vec::from_iter(fill));
        let before = contents(&server);
        // One write, so that these run before the cursors have moved.
        run_all(
            client,
            &[
                "BGSAVE",
                "APPEND text !",
                "PERSIST number",
                "LPOP big 10",
                "RENAME list other",
                "PEXPIREAT hash 1",
                "SET new key",
                "SWAPDB 0 5",
                "INCR a",
                "FLUSHALL",
                "SET b late",
            ],
        );
        client.await_info("rdb_bgsave_in_progress", "0");
        crash_and_restart(&mut server);
        assert_eq!(contents(&server), before);
    });
}

#[test]
fn a_snapshot_ends_among_commands_that_hold_every_shard() {
    let server = Setup::ANY.start(&[]);
    let client = &mut server.connect();
    let value = "v".repeat(20_000);
    for key in 0..300 {
        client.call(&["SET", &key.to_string(), &value]);
    }
    client.run("BGSAVE");
    assert!(eventually(|| {
        run_all(client, &["DBSIZE"; 2000]);
        client.info("rdb_bgsave_in_progress") == "0"
    }));
    let (is_good, report) = check(&server.dir().join("dump.rdb"));
    assert!(is_good && report.contains("300 keys"), "{report}");
}

#[test]
fn stopping_saves_if_the_settings_say_so() {
    let mut server = Setup::ANY.start(&["--save", "3600 1"]);
    run_all(&mut server.connect(), SAMPLE);
    let before = contents(&server);
    server.restart();
    assert_eq!(contents(&server), before);

    let client = &mut server.connect();
    client.run("SET unsaved 1");
    client.send("SHUTDOWN NOSAVE");
    assert!(server.wait().success());
    server.start();
    assert_eq!(contents(&server), before);

    run_all(
        &mut server.connect(),
        &["SET unsaved 2", "CONFIG SET shutdown-on-sigterm nosave"],
    );
    server.restart();
    assert_eq!(contents(&server), before);

    let client = &mut server.connect();
    client.run("FLUSHALL");
    assert!(eventually(
        || client.info("rdb_changes_since_last_save") == "0"
    ));
    crash_and_restart(&mut server);
    assert_eq!(server.connect().run("DBSIZE"), Value::Int(0));
}

#[test]
fn a_snapshot_remembers_how_keys_were_used() {
    let mut server =
        Setup::ANY.start(&["--maxmemory-policy", "allkeys-lfu", "--lfu-decay-time", "0"]);
    let client = &mut server.connect();
    run_all(client, &["SET hot 1", "GET hot", "GET hot", "SAVE"]);
    let frequency = client.run("OBJECT FREQ hot");
    assert!(frequency.int() > 5);
    crash_and_restart(&mut server);
    assert_eq!(server.connect().run("OBJECT FREQ hot"), frequency);
}

#[test]
fn a_save_point_starts_a_snapshot() {
    let server = Setup::ANY.start(&["--save", "1 2"]);
    let client = &mut server.connect();
    client.run("MSET a 1 b 2");
    client.await_info("rdb_changes_since_last_save", "0");
    let (is_good, report) = check(&server.dir().join("dump.rdb"));
    assert!(is_good && report.contains("2 keys"), "{report}");
}

#[test]
fn the_journal_has_effects_and_whole_commands() {
    let server = Setup::ANY.start(AOF);
    run_all(
        &mut server.connect(),
        &[
            "SADD s only",
            "SPOP s",
            "GET s",
            "PUBLISH news hello",
            "MULTI",
            "INCR a",
            "SELECT 2",
            "INCR b",
            "EXEC",
            "EVAL \"redis.call('incr', 'c')\" 0",
        ],
    );
    let expected = resp(&[
        "SELECT 0",
        "sadd s only",
        "SREM s only",
        "MULTI",
        "incr a",
        "SELECT 2",
        "incr b",
        "EXEC",
        "incr c",
    ]);
    let written = fs::read(server.dir().join(TAIL)).unwrap();
    assert_eq!(
        written.escape_ascii().to_string(),
        expected.escape_ascii().to_string()
    );
    for (path, mode) in [("appendonlydir", 0o700), (TAIL, 0o600), (MANIFEST, 0o600)] {
        let permissions = fs::metadata(server.dir().join(path)).unwrap().permissions();
        assert_eq!(permissions.mode() & 0o777, mode, "{path}");
    }
}

#[test]
fn nothing_expires_while_the_journal_is_replayed() {
    let mut server = Server::new(Setup::ANY, AOF);
    let old = resp(&[
        "SET kept 1 PXAT 5",
        "INCR kept",
        "PERSIST kept",
        "RPUSH gone a",
        "PEXPIREAT gone 5",
        "RPUSH gone b",
        "BLPOP nothing 0",
    ]);
    fs::write(server.dir().join("appendonly.aof"), old).unwrap();
    server.start();
    // The second start reads the old file from its new place.
    for _ in 0..2 {
        let replies = server.connect().pipeline(&["GET kept", "EXISTS gone"]);
        assert_eq!(replies, [Value::bulk("2"), Value::Int(0)]);
        crash_and_restart(&mut server);
    }
}

#[test]
fn a_file_cut_at_any_byte_keeps_its_whole_commands() {
    let pieces: [(&[u8], u64); 5] = [
        (&resp(&["SELECT 0"]), 1),
        (b"#TS:1700000000\r\n", 0),
        (&resp(&["SET a \"*1\\r\\n$4\\r\\nEXEC\\r\\n\""]), 1),
        (&resp(&["MULTI", "INCR b", "SELECT 1", "INCR c", "EXEC"]), 3),
        (&resp(&["DEL a"]), 1),
    ];
    let (file, commands) = (
        pieces.map(|(bytes, _)| bytes).concat(),
        baton::server::command_table(),
    );
    for cut in 0..=file.len() as u64 {
        let mut whole = (0, 0);
        for (bytes, count) in pieces {
            match whole.0 + bytes.len() as u64 {
                end if end <= cut => whole = (end, whole.1 + count),
                _ => break,
            }
        }
        let extent = read_commands(&file[..cut as usize], 0, &commands, |_| Ok(())).unwrap();
        assert_eq!(((extent.whole, extent.commands), extent.len), (whole, cut));
    }
}

#[test]
fn a_torn_transaction_is_dropped_and_later_writes_are_kept() {
    let mut server = Setup::ANY.start(AOF);
    let tail = server.dir().join(TAIL);
    for (round, cut) in (0..).zip([1, 14, 20, 40, 60]) {
        run_all(
            &mut server.connect(),
            &["MULTI", "INCR a", "INCR b", "EXEC"],
        );
        server.stop(Signal::KILL);
        let bytes = fs::read(&tail).unwrap();
        fs::write(&tail, &bytes[..bytes.len() - cut]).unwrap();
        assert!(!check(&tail).0);
        server.start();
        let replies = server.connect().pipeline(&["EXISTS a b", "INCR rounds"]);
        assert_eq!(replies, [Value::Int(0), Value::Int(round + 1)]);
        crash_and_restart(&mut server);
    }
}

#[test]
fn a_kill_under_load_loses_nothing_that_was_acknowledged() {
    each_setup(|setup| {
        let policy = ["always", "everysec"][setup.workers % 2];
        let mut server = setup.start(&["--appendonly", "yes", "--appendfsync", policy]);
        for round in 0..3 {
            let (told, mut payers) = (AtomicI64::new(0), Vec::new());
            payers.resize_with(3, || server.connect());
            thread::scope(|scope| {
                for mut payer in payers {
                    let told = &told;
                    let pay =
                        "EVAL \"redis.call('decr', 'from') return redis.call('incr', 'to')\" 0";
                    scope.spawn(move || {
                        while let Ok(Value::Int(paid)) = payer.try_run(pay) {
                            told.fetch_max(paid, Relaxed);
                        }
                    });
                }
                let mut client = server.connect();
                let start = client.run("INCRBY to 0").int();
                let has_paid = eventually(|| told.load(Relaxed) > start + 20);
                if round > 0 {
                    client.run("BGREWRITEAOF");
                }
                if round > 1 {
                    client.await_info("aof_rewrite_in_progress", "0");
                }
                server.stop(Signal::KILL);
                assert!(has_paid);
            });
            server.start();
            let kept = server.connect().pipeline(&["INCRBY to 0", "INCRBY from 0"]);
            let (to, from, told) = (kept[0].int(), kept[1].int(), told.into_inner());
            assert!(
                to == -from && (told..=told + 3).contains(&to),
                "{to} {from} {told}"
            );
        }
    });
}

#[test]
fn the_append_only_file_starts_from_a_snapshot_and_can_be_switched() {
    let mut server = Setup::ANY.start(&[]);
    run_all(&mut server.connect(), &[SAMPLE, &["SAVE"]].concat());
    let before = contents(&server);
    server.args.extend(AOF.iter().map(|&arg| arg.into()));
    crash_and_restart(&mut server);
    fs::remove_file(server.dir().join("dump.rdb")).unwrap();
    crash_and_restart(&mut server);
    assert_eq!(contents(&server), before);

    let client = &mut server.connect();
    for switch in ["no", "yes", "no", "yes"] {
        run_all(
            client,
            &[&format!("CONFIG SET appendonly {switch}"), "INCR n"],
        );
    }
    assert_eq!(client.run("WAITAOF 1 0 0").items()[0], Value::Int(1));
    client.await_info("aof_rewrite_in_progress", "0");
    client.run("INCR n");
    crash_and_restart(&mut server);
    assert_eq!(server.connect().run("GET n"), Value::bulk("5"));
}

#[test]
fn a_file_that_has_grown_is_rewritten() {
    let args = [AOF, &["--auto-aof-rewrite-min-size", "2000"]].concat();
    let server = Setup::ANY.start(&args);
    let client = &mut server.connect();
    run_all(client, &["INCR n"; 200]);
    assert!(eventually(|| !server.dir().join(TAIL).exists()));
    let (is_good, report) = check(&server.dir().join(MANIFEST));
    assert!(
        is_good && report.contains("2.base.rdb: good, with 1 keys"),
        "{report}"
    );
}

#[test]
fn an_old_file_that_outlives_its_rewrite_goes_with_the_next() {
    let server = Setup::ANY.start(AOF);
    let (client, old) = (&mut server.connect(), server.dir().join(TAIL));
    let mut rewrite = || {
        client.run("BGREWRITEAOF");
        client.await_info("aof_rewrite_in_progress", "0");
    };
    // A directory is not removed, just as if the process had been killed first.
    fs::remove_file(&old).unwrap();
    fs::create_dir(&old).unwrap();
    rewrite();
    fs::remove_dir(&old).unwrap();
    fs::write(&old, "").unwrap();
    rewrite();
    assert!(!old.exists());
    let manifest = fs::read_to_string(server.dir().join(MANIFEST)).unwrap();
    assert!(!manifest.contains("type h"), "{manifest}");
}

#[test]
fn a_second_process_is_refused() {
    let first = Setup::ANY.start(AOF);
    let mut second = Server::new(Setup::ANY, &["--dir", first.dir().to_str().unwrap()]);
    second.start();
    let reply = second.connect().run("CONFIG SET appendonly yes");
    assert_refused(reply, "ERR CONFIG SET failed");
    second.stop(Signal::KILL);
    second.args.extend(AOF.iter().map(|&arg| arg.into()));
    second.spawn();
    assert_eq!(second.wait().code(), Some(1));
    assert!(second.log().contains("another process is using it"));
}

#[test]
fn damage_stops_the_start_and_is_left_as_it_was() {
    let mut server = Setup::ANY.start(AOF);
    server.connect().run("SET a 1");
    server.stop(Signal::TERM);
    let tail = server.dir().join(TAIL);
    let good = fs::read(&tail).unwrap();
    let place = format!("at byte {}: ", good.len());
    for (damage, expected) in [
        (
            b"SET b 2\r\n".to_vec(),
            format!("{place}expected a command"),
        ),
        (
            resp(&["JSON.SET b . 2"]),
            format!("{place}ERR unknown command"),
        ),
        (
            b"*2\r\n$3\r\nDEL\r\n$0\r\nb\r\n".to_vec(),
            format!("{place}the lengths"),
        ),
        (resp(&["SELECT 16"]), "select failed".into()),
        (
            resp(&["MULTI", "LPUSH a 1", "EXEC"]),
            "lpush failed: WRONGTYPE".into(),
        ),
    ] {
        let damaged = [&good[..], &damage, &good].concat();
        fs::write(&tail, &damaged).unwrap();
        server.spawn();
        assert_eq!(server.wait().code(), Some(1));
        assert!(server.log().contains(&expected), "{expected}");
        assert_eq!(fs::read(&tail).unwrap(), damaged);
    }
    fs::remove_file(server.dir().join(MANIFEST)).unwrap();
    server.spawn();
    assert_eq!(server.wait().code(), Some(1));
}

#[test]
fn a_manifest_lost_just_after_a_rewrite_stops_the_start() {
    let mut server = Setup::ANY.start(AOF);
    run_all(&mut server.connect(), &["SET a 1", "BGREWRITEAOF"]);
    assert!(eventually(|| !server.dir().join(TAIL).exists()));
    server.stop(Signal::KILL);
    fs::remove_file(server.dir().join(MANIFEST)).unwrap();
    server.spawn();
    assert_eq!(server.wait().code(), Some(1));
}

#[test]
fn strings_longer_than_the_limit_are_replayed() {
    let mut server = Setup::ANY.start(&[AOF, &["--proto-max-bulk-len", "1mb"]].concat());
    let raise = "CONFIG SET proto-max-bulk-len 4mb";
    let lines = [raise, "SETRANGE k 2000000 x", "APPEND k y"];
    run_all(&mut server.connect(), &lines);
    crash_and_restart(&mut server);
    assert_eq!(server.connect().run("STRLEN k"), Value::Int(2_000_002));
}

#[test]
fn a_snapshot_of_large_values_does_not_empty_a_full_cache() {
    let server = Setup::ANY.start(&["--maxmemory", "100mb", "--rdbcompression", "no"]);
    let client = &mut server.connect();
    client.run("CONFIG SET maxmemory-policy allkeys-lru rdb-key-save-delay 20000");
    for key in 0..30 {
        if key == 27 {
            client.run("BGSAVE");
        }
        client.run(&format!("SETRANGE {key} 4000000 x"));
    }
    // Each request that finds the server over its limit evicts.
    for _ in 0..100 {
        client.run("GET missing");
    }
    client.await_info("rdb_bgsave_in_progress", "0");
    assert!(client.run("DBSIZE").int() >= 15);
}

#[test]
fn a_full_disk_refuses_writes_until_there_is_room() {
    let mut server = Setup::ANY.start(&[AOF, &["--save", "3600 1"]].concat());
    let limit = |server: &Server, current| {
        let maximum = None;
        prlimit(
            Some(server.pid()),
            Resource::Fsize,
            Rlimit { current, maximum },
        )
        .unwrap();
    };
    let client = &mut server.connect();
    run_all(client, &["CONFIG SET rdbcompression no", "SAVE"]);
    let saved = fs::read(server.dir().join("dump.rdb")).unwrap();
    limit(&server, Some(50_000));
    client.call(&["SET", "big", &"x".repeat(60_000)]);
    assert_refused(
        client.run("SET small 1"),
        "MISCONF Errors writing to the AOF",
    );
    assert_eq!(client.run("STRLEN big"), Value::Int(60_000));
    assert_refused(
        client.run("SHUTDOWN NOSAVE"),
        "ERR Errors trying to SHUTDOWN",
    );
    client.run("BGSAVE");
    client.await_info("rdb_last_bgsave_status", "err");
    assert_eq!(fs::read(server.dir().join("dump.rdb")).unwrap(), saved);

    limit(&server, None);
    client.await_info("aof_last_write_status", "ok");
    assert_refused(
        client.run("SET small 1"),
        "MISCONF Redis is configured to save",
    );
    run_all(client, &["SAVE", "SET small 1"]);
    crash_and_restart(&mut server);
    assert_eq!(server.connect().run("EXISTS big small"), Value::Int(2));
}

#[test]
fn clients_are_told_to_wait_while_it_loads_and_stopping_saves_nothing() {
    let mut server = Setup::ANY.start(&["--save", "3600 1"]);
    run_all(&mut server.connect(), SAMPLE);
    server.stop(Signal::TERM);
    let saved = fs::read(server.dir().join("dump.rdb")).unwrap();
    server
        .args
        .extend(["--key-load-delay", "9000000"].map(String::from));
    server.spawn();
    assert!(eventually(|| Client::tcp(server.address()).is_ok()));
    let client = &mut server.connect();
    assert_refused(client.run("GET text"), "LOADING");
    assert_eq!(client.info("loading_total_bytes"), saved.len().to_string());
    assert!(server.stop(Signal::TERM).success());
    assert_eq!(fs::read(server.dir().join("dump.rdb")).unwrap(), saved);
}

/// `RECORD=1` writes them anew. Keep the old ones when the format changes.
#[test]
fn the_files_of_version_0_1_still_load() {
    let kept = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/files/0.1");
    let base = "appendonlydir/appendonly.aof.1.base.rdb";
    let copy = |from: &Path, to: &Path| {
        fs::create_dir_all(to.join("appendonlydir")).unwrap();
        for name in ["dump.rdb", MANIFEST, base, TAIL] {
            fs::copy(from.join(name), to.join(name)).unwrap();
        }
    };
    let fresh = Setup::ANY.start(AOF);
    run_all(&mut fresh.connect(), &[SAMPLE, &["SAVE"]].concat());
    if std::env::var_os("RECORD").is_some() {
        copy(fresh.dir(), &kept);
    }
    for args in [&[], AOF] {
        let mut server = Server::new(Setup::ANY, args);
        copy(&kept, server.dir());
        server.start();
        assert_eq!(contents(&server), contents(&fresh));
    }
}
