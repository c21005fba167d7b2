//! Primaries and replicas: syncing, resuming, changing roles, and peers that misbehave.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use rustix::process::{Signal, WaitOptions, kill_process, waitpid};

use crate::harness::{
    Client, PATIENCE, Server, Setup, Value, each_setup, encode, eventually, words,
};
use crate::persistence::{SAMPLE, contents, run_all};

const ID: &str = "0123456789012345678901234567890123456789";

fn start(setup: Setup, args: &[&str]) -> Server {
    let prompt = [
        "--repl-diskless-sync-delay",
        "0",
        "--repl-ping-replica-period",
        "600",
    ];
    setup.start(&[&prompt, args].concat())
}

fn point(replica: &Server, port: u16) {
    assert_eq!(
        replica
            .connect()
            .run(&format!("REPLICAOF 127.0.0.1 {port}")),
        Value::ok()
    );
}

fn follow(replica: &Server, primary: &Server) {
    point(replica, primary.address().port());
    replica.connect().await_info("master_link_status", "up");
}

/// A primary with some data, and its replica.
fn pair(args: &[&str]) -> (Server, Server) {
    let (primary, replica) = (start(Setup::ANY, args), start(Setup::ANY, args));
    run_all(&mut primary.connect(), SAMPLE);
    follow(&replica, &primary);
    (primary, replica)
}

#[track_caller]
fn assert_converges(primary: &Server, replica: &Server) {
    let place = |server: &Server| {
        ["master_replid", "master_repl_offset"].map(|it| server.connect().info(it))
    };
    assert!(eventually(|| place(primary) == place(replica)));
    assert_eq!(contents(replica), contents(primary));
}

/// How many full and partial syncs it has served.
fn syncs(server: &Server) -> [u32; 2] {
    ["sync_full", "sync_partial_ok"].map(|field| server.connect().info(field).parse().unwrap())
}

#[track_caller]
fn assert_refused(reply: Value, code: &str) {
    assert!(
        matches!(&reply, Value::Error(text) if text.starts_with(code)),
        "{reply:?}"
    );
}

/// Returns once every thread of the server has stopped.
fn freeze(server: &Server) {
    kill_process(server.pid(), Signal::STOP).unwrap();
    waitpid(Some(server.pid()), WaitOptions::UNTRACED).unwrap();
}

fn fill(client: &mut Client, keys: usize, size: usize) {
    let value: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(b'a'..=b'z'))
        .take(size)
        .collect();
    for key in 0..keys {
        assert_eq!(
            client.call(&[b"SET", format!("bulk:{key}").as_bytes(), &value]),
            Value::ok()
        );
    }
}

#[test]
fn a_chain_syncs_under_load_and_shows_only_whole_transactions() {
    each_setup(|setup| {
        let [top, middle, end] =
            [setup, Setup::ANY, setup].map(|setup| start(setup, &["--repl-backlog-size", "32mb"]));
        run_all(&mut top.connect(), SAMPLE);
        fill(&mut top.connect(), 30, 50_000);
        run_all(&mut middle.connect(), &["SET stale 1"]);
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                let (mut client, began) = (top.connect(), std::time::Instant::now());
                let transfer = [
                    "MULTI", "SELECT 2", "INCR x", "SELECT 3", "INCR one", "INCR two", "EXEC",
                    "INCR y",
                ];
                while !is_over.load(Relaxed) && began.elapsed() < PATIENCE {
                    run_all(&mut client, &transfer);
                    thread::sleep(Duration::from_millis(1));
                }
            });
            follow(&middle, &top);
            follow(&end, &middle);
            let mut reader = end.connect();
            reader.run("SELECT 3");
            for round in 1..=3 {
                for _ in 0..50 {
                    let pair = reader.run("MGET one two");
                    assert_eq!(pair.items()[0], pair.items()[1]);
                }
                assert_eq!(reader.run("CLIENT KILL TYPE master"), Value::Int(1));
                assert!(eventually(|| syncs(&middle) == [1, round]));
                reader.await_info("master_link_status", "up");
            }
            is_over.store(true, Relaxed);
        });
        assert_converges(&top, &middle);
        assert_converges(&top, &end);
    });
}

#[test]
fn replicas_that_arrive_together_share_a_snapshot_by_socket_or_by_file() {
    for diskless in ["yes", "no"] {
        let args = [
            "--repl-diskless-sync",
            diskless,
            "--repl-diskless-sync-delay",
            "600",
            "--repl-diskless-sync-max-replicas",
            "2",
        ];
        let [primary, one, two] = [(); 3].map(|()| start(Setup::ANY, &args));
        run_all(&mut primary.connect(), SAMPLE);
        point(&one, primary.address().port());
        follow(&two, &primary);
        assert_converges(&primary, &one);
        assert_converges(&primary, &two);
        if diskless == "yes" {
            assert_eq!(primary.log().matches("Starting BGSAVE for SYNC").count(), 1);
        }
    }
}

#[test]
fn a_replica_that_has_missed_more_than_the_backlog_starts_over() {
    let (primary, replica) = pair(&["--repl-backlog-size", "20kb"]);
    let mut client = primary.connect();
    freeze(&replica);
    assert_eq!(client.run("CLIENT KILL TYPE replica"), Value::Int(1));
    fill(&mut client, 10, 20_000);
    kill_process(replica.pid(), Signal::CONT).unwrap();
    assert_converges(&primary, &replica);
    assert_eq!(syncs(&primary), [2, 0]);
    assert_eq!(client.info("sync_partial_err"), "1");
}

#[test]
fn roles_swap_inside_transactions_with_no_full_sync() {
    let (old, new) = pair(&[]);
    assert_converges(&old, &new);
    let mut waiter = old.connect();
    waiter.send("BLPOP nothing 0");
    old.connect().await_info("blocked_clients", "1");
    run_all(
        &mut new.connect(),
        &["MULTI", "REPLICAOF NO ONE", "EXEC", "SET after 1"],
    );
    let demotion = format!("REPLICAOF 127.0.0.1 {}", new.address().port());
    let replies = old
        .connect()
        .pipeline(&["MULTI", &demotion, "EXEC", "SET late 1"]);
    assert_refused(replies[3].clone(), "READONLY");
    assert_refused(waiter.read(), "UNBLOCKED");
    assert_eq!(waiter.read(), Value::Closed);
    assert_converges(&new, &old);
    assert_eq!(syncs(&new), [0, 1]);
    assert_eq!(
        old.connect().run("ROLE").items()[3],
        Value::bulk("connected")
    );
    assert!(
        old.connect()
            .run("HELLO")
            .items()
            .contains(&Value::bulk("replica"))
    );
    assert_refused(
        old.connect()
            .run("EVAL \"return redis.call('SET', 'k', 1)\" 0"),
        "READONLY",
    );
}

#[test]
fn failover_loses_no_acknowledged_write() {
    let (old, new) = pair(&[]);
    let acknowledged = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut client = old.connect();
            (0..100_000)
                .take_while(|_| matches!(client.run("INCR count"), Value::Int(_)))
                .count()
        });
        assert!(eventually(|| old.connect().run("GET count") != Value::Nil));
        assert_eq!(old.connect().run("FAILOVER"), Value::ok());
        writer.join().unwrap()
    });
    new.connect().await_info("role", "master");
    assert_eq!(
        new.connect().run("GET count"),
        Value::bulk(acknowledged.to_string())
    );
    assert_converges(&new, &old);
    assert_eq!(syncs(&new), [0, 1]);
}

#[test]
fn a_failover_that_times_out_or_is_aborted_lets_writes_go_on() {
    let (primary, replica) = pair(&[]);
    let mut client = primary.connect();
    freeze(&replica);
    run_all(&mut client, &["SET a 1", "FAILOVER TIMEOUT 50", "SET a 2"]);
    let forced = format!(
        "FAILOVER TO 127.0.0.1 {} TIMEOUT 1 FORCE",
        replica.address().port()
    );
    run_all(&mut client, &[forced]);
    client.await_info("master_failover_state", "failover-in-progress");
    run_all(&mut client, &["FAILOVER ABORT", "SET a 3"]);
    kill_process(replica.pid(), Signal::CONT).unwrap();
    assert_converges(&primary, &replica);
}

#[test]
fn info_tells_what_a_stalled_replica_costs_and_how_long_a_shutdown_will_wait_for_it() {
    let (primary, replica) = pair(&["--shutdown-timeout", "600"]);
    let (mut client, mut stopper) = (primary.connect(), primary.connect());
    freeze(&replica);
    fill(&mut client, 300, 100_000);
    let mut figure = |field| client.info(field).parse::<usize>().unwrap();
    assert!(eventually(|| figure("mem_clients_slaves") > 10 << 20));
    assert!(figure("mem_total_replication_buffers") < 40 << 20);
    stopper.send("SHUTDOWN");
    assert!(eventually(|| client
        .run("INFO server")
        .text()
        .contains("shutdown_in_milliseconds:59")));
    assert_eq!(client.run("SHUTDOWN ABORT"), Value::ok());
}

#[test]
fn either_side_resumes_after_a_clean_restart() {
    let mut primary = start(Setup::ANY, &["--save", "3600 1"]);
    let port = primary.address().port().to_string();
    let mut replica = start(
        Setup::ANY,
        &["--save", "3600 1", "--replicaof", "127.0.0.1", &port],
    );
    replica.connect().await_info("master_link_status", "up");
    let mut client = primary.connect();
    run_all(&mut client, &["SELECT 4", "SET a 1", "WAIT 1 0"]);
    replica.stop(Signal::TERM);
    run_all(&mut client, &["SET b 2"]);
    replica.start();
    assert_converges(&primary, &replica);
    assert_eq!(syncs(&primary), [1, 1]);

    run_all(
        &mut client,
        &["DEBUG SET-ACTIVE-EXPIRE 0", "SET brief 1 PX 1"],
    );
    primary.restart();
    assert_converges(&primary, &replica);
    assert_eq!(syncs(&primary), [0, 1]);
    assert!(eventually(|| replica
        .connect()
        .pipeline(&["SELECT 4", "DBSIZE"])[1]
        == Value::Int(2)));
}

#[test]
fn waits_count_only_replicas_that_have_the_write() {
    let (primary, mut replica) = pair(&["--appendonly", "yes"]);
    let (mut client, both) = (primary.connect(), |local, replicas| {
        [Value::Int(local), Value::Int(replicas)]
    });
    assert_eq!(client.pipeline(&["SET a 1", "WAIT 1 0"])[1], Value::Int(1));
    assert_eq!(replica.connect().run("GET a"), Value::bulk("1"));
    assert_eq!(client.run("WAITAOF 1 1 0").items(), both(1, 1));
    freeze(&replica);
    assert_eq!(client.pipeline(&["SET b 2", "WAIT 1 50"])[1], Value::Int(0));
    assert_eq!(client.run("WAITAOF 1 0 0").items(), both(1, 0));

    // What it confirmed, the snapshot included, is in its own files.
    client.run("DEL b");
    let expected = contents(&primary);
    drop(primary);
    replica.stop(Signal::KILL);
    replica.start();
    assert_eq!(contents(&replica), expected);
}

#[test]
fn a_replica_hides_what_has_expired_until_its_primary_deletes_it() {
    let (primary, replica) = pair(&[]);
    let (mut client, mut reader) = (primary.connect(), replica.connect());
    let writes = [
        "DEBUG SET-ACTIVE-EXPIRE 0",
        "FLUSHALL",
        "SET k v PX 300",
        "HSET h a 1 b 2",
        "HPEXPIRE h 300 FIELDS 1 a",
        "WAIT 1 0",
    ];
    run_all(&mut client, &writes);
    assert!(eventually(
        || reader.pipeline(&["GET k", "HGET h a"]) == [Value::Nil, Value::Nil]
    ));
    assert_eq!(
        reader.pipeline(&["DBSIZE", "HLEN h"]),
        [Value::Int(2), Value::Int(2)]
    );
    run_all(&mut client, &["GET k", "HGET h a", "WAIT 1 0"]);
    assert_eq!(
        reader.pipeline(&["DBSIZE", "HLEN h"]),
        [Value::Int(1), Value::Int(1)]
    );
}

#[test]
fn a_writable_replica_expires_its_own_keys_and_not_its_primarys() {
    let (primary, replica) = pair(&["--replica-read-only", "no"]);
    let (mut client, mut local) = (primary.connect(), replica.connect());
    run_all(&mut client, &["DEBUG SET-ACTIVE-EXPIRE 0", "SELECT 9"]);
    run_all(&mut local, &["SELECT 9", "SET taken 1 EX 600"]);
    run_all(
        &mut client,
        &["SET theirs 1 PX 50", "SET taken 1 PX 50", "WAIT 1 0"],
    );
    let writes = (0..2000).map(|key| format!("SET own:{key} 1 PX 60"));
    run_all(&mut local, &Vec::from_iter(writes));
    run_all(
        &mut local,
        &["HSETEX fields PX 60 FIELDS 1 a 1", "SET lasting 1 EX 600"],
    );
    assert!(eventually(|| local.run("DBSIZE").int() <= 3));
    thread::sleep(Duration::from_millis(300));
    assert_eq!(local.run("DBSIZE"), Value::Int(3));
}

#[test]
fn a_link_needs_the_password_and_both_sides_can_refuse_without_it() {
    let primary = start(Setup::ANY, &["--min-replicas-to-write", "1"]);
    let replica = start(
        Setup::ANY,
        &[
            "--replica-serve-stale-data",
            "no",
            "--masterauth",
            "wrong",
            "--masteruser",
            "copy",
        ],
    );
    let (mut client, mut reader) = (primary.connect(), replica.connect());
    run_all(
        &mut client,
        &[
            "ACL SETUSER copy on >secret +psync +replconf +ping",
            "CONFIG SET requirepass other",
        ],
    );
    point(&replica, primary.address().port());
    assert!(eventually(|| replica
        .log()
        .contains("masterauth was refused")));
    assert_refused(client.run("SET k v"), "NOREPLICAS");
    assert_refused(reader.run("GET k"), "MASTERDOWN");
    run_all(&mut reader, &["CONFIG SET masterauth secret"]);
    assert!(eventually(|| client.run("SET k v") == Value::ok()));
    assert!(eventually(|| reader.run("GET k") == Value::bulk("v")));
    assert!(!replica.log().contains("secret"));
}

#[test]
fn a_stalled_replica_is_dropped_and_holds_up_no_write() {
    for asks_early in [true, false] {
        let primary = start(
            Setup::ANY,
            &[
                "--client-output-buffer-limit",
                "replica 2mb 0 0",
                "--rdbcompression",
                "no",
            ],
        );
        let (mut client, mut deaf) = (primary.connect(), primary.connect());
        // It stalls in the stream, or in the middle of its snapshot.
        fill(&mut client, if asks_early { 0 } else { 600 }, 60_000);
        deaf.send("SYNC");
        assert!(eventually(|| primary
            .log()
            .contains("Starting BGSAVE for SYNC")));
        fill(&mut client, 600, 60_000);
        client.await_info("connected_slaves", "0");
        client.await_info("rdb_bgsave_in_progress", "0");
    }
}

#[test]
fn a_flush_during_a_stalled_sync_makes_room_and_evicts_nothing() {
    let args = [
        "--rdbcompression",
        "no",
        "--maxmemory-policy",
        "allkeys-lru",
    ];
    let primary = start(Setup::ANY, &args);
    let (mut client, mut deaf) = (primary.connect(), primary.connect());
    fill(&mut client, 6000, 10_000);
    deaf.send("SYNC");
    client.await_info("rdb_bgsave_in_progress", "1");
    client.pipeline(&["FLUSHALL", "CONFIG SET maxmemory 30mb"]);
    fill(&mut client, 500, 10_000);
    assert_eq!(client.run("DBSIZE"), Value::Int(500));
}

#[test]
fn what_a_full_sync_brought_survives_a_crash() {
    let (primary, mut replica) = pair(&["--save", "3600 1"]);
    let mut client = replica.connect();
    assert!(eventually(|| replica.dir().join("dump.rdb").exists()));
    assert_eq!(client.run("REPLICAOF NO ONE"), Value::ok());
    replica.stop(Signal::KILL);
    replica.start();
    assert_eq!(contents(&replica), contents(&primary));
}

#[test]
fn a_snapshot_is_in_the_dialect_that_was_asked_for() {
    let primary = start(Setup::ANY, &[]);
    run_all(&mut primary.connect(), SAMPLE);
    for (version, header) in [("8.1.0", "REDIS0010"), ("9.1.0", "VALKEY080")] {
        let mut link = TcpStream::connect(primary.address()).unwrap();
        link.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(link, "REPLCONF rdb-only 1 version {version}\r\nSYNC\r\n").unwrap();
        let (mut link, mut snapshot) = (BufReader::new(link), Vec::new());
        let length = link
            .by_ref()
            .lines()
            .map(Result::unwrap)
            .find(|line| line.starts_with('$'));
        link.read_to_end(&mut snapshot).unwrap();
        assert_eq!(length, Some(format!("${}", snapshot.len())));
        assert!(snapshot.starts_with(header.as_bytes()));

        let mut copy = Server::new(Setup::ANY, &[]);
        std::fs::write(copy.dir().join("dump.rdb"), snapshot).unwrap();
        copy.start();
        assert_eq!(contents(&copy), contents(&primary));
    }
}

#[test]
fn a_replica_short_of_memory_drops_its_old_data_first_and_evicts_nothing() {
    let primary = start(Setup::ANY, &[]);
    let replica = start(
        Setup::ANY,
        &["--maxmemory", "1", "--maxmemory-policy", "allkeys-random"],
    );
    run_all(&mut primary.connect(), SAMPLE);
    follow(&replica, &primary);
    assert!(replica.log().contains("no memory for two datasets"));
    fill(&mut primary.connect(), 20, 1000);
    assert_converges(&primary, &replica);
}

#[test]
fn a_replica_that_dies_after_dropping_its_data_still_has_it_in_its_append_only_file() {
    let primary = start(Setup::ANY, &[]);
    let mut replica = start(Setup::ANY, &["--appendonly", "yes"]);
    run_all(&mut primary.connect(), SAMPLE);
    let setting = "CONFIG SET maxmemory 1 key-load-delay 60000000";
    run_all(&mut replica.connect(), &["SET old 1", setting]);
    point(&replica, primary.address().port());
    assert!(eventually(|| replica
        .log()
        .contains("Loading DB in memory")));
    thread::sleep(Duration::from_millis(500));
    replica.stop(Signal::KILL);
    replica.start();
    assert_eq!(replica.connect().run("GET old"), Value::bulk("1"));
}

#[test]
fn a_replica_that_is_slow_to_load_is_not_dropped_while_it_sends_empty_lines() {
    let primary = start(Setup::ANY, &["--repl-timeout", "2"]);
    let (mut client, mut link) = (primary.connect(), primary.connect());
    link.send("PSYNC ? -1");
    assert!(eventually(|| primary.log().contains("succeeded")));
    for _ in 0..30 {
        link.write(b"\n");
        thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(client.info("connected_slaves"), "1");
    client.await_info("connected_slaves", "0");
}

#[test]
fn a_replica_that_may_be_redis_7_0_gets_streams_in_a_form_that_it_reads() {
    let primary = start(Setup::ANY, &[]);
    let writes = [
        "XGROUP CREATE jobs all 0 MKSTREAM",
        "XGROUP CREATECONSUMER jobs all idle",
    ];
    run_all(&mut primary.connect(), &writes);
    for (capability, value_type) in [("psync2", 19), ("rdb-channel-repl", 21)] {
        let mut link = TcpStream::connect(primary.address()).unwrap();
        link.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(link, "REPLCONF capa {capability}\r\nSYNC\r\n").unwrap();
        let mut link = BufReader::new(link);
        let mut lines = link.by_ref().lines().map(Result::unwrap);
        let len = lines.find_map(|line| line.strip_prefix('$')?.parse().ok());
        let mut snapshot = vec![0; len.unwrap()];
        link.read_exact(&mut snapshot).unwrap();
        let record = snapshot.windows(6).find(|it| it.ends_with(b"\x04jobs"));
        assert_eq!(record.unwrap()[0], value_type);

        let mut copy = Server::new(Setup::ANY, &[]);
        std::fs::write(copy.dir().join("dump.rdb"), snapshot).unwrap();
        copy.start();
        assert_eq!(
            copy.connect().run("XINFO CONSUMERS jobs all").items().len(),
            1
        );
    }
}

/// Plays a primary up to the replica's `PSYNC`, which is returned with the connection.
fn greet(listener: &TcpListener) -> (TcpStream, String) {
    let mut link = BufReader::new(listener.accept().unwrap().0);
    link.get_ref().set_read_timeout(Some(PATIENCE)).unwrap();
    loop {
        let mut lines = link.by_ref().lines().map(Result::unwrap);
        let count: usize = lines.next().unwrap()[1..].parse().unwrap();
        let command = lines
            .take(2 * count)
            .skip(1)
            .step_by(2)
            .collect::<Vec<_>>()
            .join(" ");
        if command.starts_with("PSYNC") {
            return (link.into_inner(), command);
        }
        link.get_mut().write_all(b"+OK\r\n").unwrap();
    }
}

#[test]
fn a_broken_snapshot_or_stream_is_never_served() {
    let (donor, replica) = (start(Setup::ANY, &[]), start(Setup::ANY, &[]));
    run_all(&mut donor.connect(), &["MSET new 1 newer 2", "SAVE"]);
    let snapshot = std::fs::read(donor.dir().join("dump.rdb")).unwrap();
    let offer = format!("\n+FULLRESYNC {ID} 100\r\n\n${}\r\n", snapshot.len());
    let (mut reader, listener) = (replica.connect(), TcpListener::bind("127.0.0.1:0").unwrap());
    run_all(&mut reader, &["SET old 1"]);
    point(&replica, listener.local_addr().unwrap().port());
    let one = || Value::bulk("1");

    let (mut link, _) = greet(&listener);
    link.write_all(&[offer.as_bytes(), &snapshot[..snapshot.len() - 4]].concat())
        .unwrap();
    reader.await_info("master_sync_in_progress", "1");
    drop(link);
    let (mut link, _) = greet(&listener);
    assert_eq!(reader.run("MGET old new").items(), [one(), Value::Nil]);

    // Half of a transaction has no effect, on the data or on the offset.
    let [whole, multi, half] =
        ["SET whole 1", "MULTI", "SET half 1"].map(|line| encode(&words(line)));
    link.write_all(&[offer.as_bytes(), &snapshot, &whole, &multi, &half].concat())
        .unwrap();
    reader.await_info("slave_repl_offset", &(100 + whole.len()).to_string());
    drop(link);
    let (mut link, psync) = greet(&listener);
    assert_eq!(psync, format!("PSYNC {ID} {}", 101 + whole.len()));
    assert_eq!(
        reader.run("MGET old new whole half").items(),
        [Value::Nil, one(), one(), Value::Nil]
    );

    link.write_all(&[b"+CONTINUE\r\n", &encode(&words("NOSUCH k"))[..]].concat())
        .unwrap();
    assert_eq!(greet(&listener).1, "PSYNC ? -1");
    assert_eq!(reader.info("master_link_status"), "down");
    assert!(replica.log().contains("cannot apply its primary's stream"));
}

#[test]
fn a_replica_short_of_memory_keeps_its_old_data_until_the_snapshot_has_arrived() {
    let donor = start(Setup::ANY, &[]);
    run_all(&mut donor.connect(), &["SET new 1", "SAVE"]);
    let snapshot = std::fs::read(donor.dir().join("dump.rdb")).unwrap();
    let framings = [(snapshot.len().to_string(), ""), (format!("EOF:{ID}"), ID)];
    for (framing, mark) in framings {
        let (replica, listener) = (
            start(Setup::ANY, &[]),
            TcpListener::bind("127.0.0.1:0").unwrap(),
        );
        let mut reader = replica.connect();
        run_all(&mut reader, &["SET old 1", "CONFIG SET maxmemory 1"]);
        point(&replica, listener.local_addr().unwrap().port());
        let offer = format!("+FULLRESYNC {ID} 0\r\n${framing}\r\n");
        let whole = [offer.as_bytes(), &snapshot, mark.as_bytes()].concat();

        let (mut link, _) = greet(&listener);
        link.write_all(&whole[..whole.len() - 1]).unwrap();
        let mut sign_of_life = [0];
        link.read_exact(&mut sign_of_life).unwrap();
        assert_eq!(&sign_of_life, b"\n");
        drop(link);
        let (mut link, _) = greet(&listener);
        assert_eq!(reader.run("KEYS *").items(), [Value::bulk("old")]);
        link.write_all(&whole).unwrap();
        reader.await_info("master_link_status", "up");
        assert_eq!(reader.run("KEYS *").items(), [Value::bulk("new")]);
    }
}

#[test]
fn a_primarys_news_of_moving_slots_does_not_break_the_link() {
    let (replica, listener) = (
        start(Setup::ANY, &[]),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let mut reader = replica.connect();
    run_all(&mut reader, &["SAVE"]);
    let snapshot = std::fs::read(replica.dir().join("dump.rdb")).unwrap();
    point(&replica, listener.local_addr().unwrap().port());
    let (mut link, _) = greet(&listener);
    write!(link, "+FULLRESYNC {ID} 0\r\n${}\r\n", snapshot.len()).unwrap();
    let stream = [
        &format!("CLUSTER SETSLOT 1 MIGRATING {ID}"),
        "CLUSTER SYNCSLOTS CONF ASM-TASK any",
        "SET after 1",
    ];
    let stream = stream.map(|line| encode(&words(line))).concat();
    link.write_all(&[&snapshot[..], &stream].concat()).unwrap();
    reader.await_info("slave_repl_offset", &stream.len().to_string());
    assert_eq!(reader.info("master_link_status"), "up");
}
