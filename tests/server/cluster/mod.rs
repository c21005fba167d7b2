//! Clusters of real servers: redirections, moving slots, failover, and the bus's defences.

mod formats;
mod migrate;
mod simulation;
mod world;

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::{Client, PATIENCE, Port, Server, Setup, Value, eventually};

/// The slots of the hash tags `{b}` and `{a}`, which the first node and the second have.
const B: u16 = 3300;
const A: u16 = 15495;

struct Node {
    server: Server,
    bus: Port,
    client: Client,
    id: String,
}

impl Node {
    fn start(more: &[&str]) -> Self {
        let bus = Port::reserve();
        let port = bus.address().port().to_string();
        let args = [
            ["--cluster-enabled", "yes"],
            ["--cluster-port", &port],
            ["--repl-diskless-sync-delay", "0"],
            ["--shutdown-timeout", "0"],
        ];
        let server = Setup::ANY.start(&[args.as_flattened(), more].concat());
        let mut client = server.connect();
        let id = client.run("CLUSTER MYID").text().into();
        Self {
            server,
            bus,
            client,
            id,
        }
    }

    #[track_caller]
    fn run(&mut self, line: &str) -> Value {
        self.client.run(line)
    }

    #[track_caller]
    fn ok(&mut self, line: &str) {
        assert_eq!(self.run(line), Value::ok(), "{line}");
    }

    #[track_caller]
    fn await_text(&mut self, line: &str, part: &str) {
        assert!(
            eventually(|| self.run(line).text().contains(part)),
            "{line} lacks {part}"
        );
    }

    fn meet(&mut self, other: &mut Self) {
        let (port, bus) = (other.server.address().port(), other.bus.address().port());
        self.ok(&format!("CLUSTER MEET 127.0.0.1 {port} {bus}"));
        self.await_text("CLUSTER NODES", &other.id);
        other.await_text("CLUSTER NODES", &self.id);
    }

    fn redirection(&self, kind: &str, slot: u16) -> Value {
        Value::error(&format!("{kind} {slot} {}", self.server.address()))
    }
}

fn pair(more: &[&str]) -> (Node, Node) {
    let (mut one, mut other) = (Node::start(more), Node::start(more));
    one.ok("CLUSTER ADDSLOTSRANGE 0 8191");
    other.ok("CLUSTER ADDSLOTSRANGE 8192 16383");
    one.meet(&mut other);
    for node in [&mut one, &mut other] {
        node.await_text("CLUSTER INFO", "cluster_state:ok");
    }
    (one, other)
}

#[track_caller]
fn assert_refused(reply: Value, part: &str) {
    assert!(
        matches!(reply, Value::Error(_)) && format!("{reply:?}").contains(part),
        "{reply:?} is not {part}"
    );
}

#[test]
fn a_request_is_served_only_where_its_slot_is() {
    let (mut one, other) = pair(&[]);
    let moved = other.redirection("MOVED", A);
    one.ok("MSET {b}1 x {b}2 y");
    for line in [
        "GET a",
        "MGET {a}1 {a}2",
        "WATCH a",
        "EVAL 'return 1' 1 a",
        "SPUBLISH a x",
        "BLPOP a 0",
    ] {
        assert_eq!(one.run(line), moved, "{line}");
    }
    for index in 0..20 {
        assert_refused(one.run(&format!("DEL b key:{index}")), "CROSSSLOT");
    }
    for (kind, host) in [("hostname", "?"), ("ip", "127.0.0.1")] {
        one.ok(&format!(
            "CONFIG SET cluster-preferred-endpoint-type {kind}"
        ));
        assert_refused(one.run("GET a"), &format!("MOVED {A} {host}:"));
    }
    let refusals = [
        ("SELECT 1", "not allowed in cluster mode"),
        ("SWAPDB 0 0", "not allowed in cluster mode"),
        ("MOVE b 1", "not allowed in cluster mode"),
        ("COPY b {b}3 DB 1", "not allowed in cluster mode"),
        ("REPLICAOF NO ONE", "not allowed in cluster mode"),
        ("SORT b BY weight:*", "BY option of SORT denied"),
        ("SORT b BY {b}* GET {a}*", "GET option of SORT denied"),
        ("CLUSTER ADDSLOTS 1", "Slot 1 is already busy"),
        ("CLUSTER DELSLOTS 1 1", "Slot 1 specified multiple times"),
        (
            "EVAL 'return redis.call(\"GET\", \"a\")' 0",
            "non local key",
        ),
        (
            "EVAL \"#!lua flags=no-cluster\\nreturn 1\" 0",
            "Can not run script on cluster",
        ),
        (
            "EVAL \"#!lua\\nreturn redis.call('GET', 'c')\" 1 b",
            "do not hash to the same slot",
        ),
    ];
    for (line, part) in refusals {
        assert_refused(one.run(line), part);
    }
    assert_eq!(
        one.run("EVAL 'return redis.call(\"INCR\", \"c\")' 1 b"),
        Value::Int(1)
    );

    let replies = one.client.pipeline(&[
        "MULTI", "GET a", "EXEC", "MULTI", "DEL {b}1", "DEL c", "EXEC",
    ]);
    assert_eq!(replies[1], moved);
    assert_refused(replies[2].clone(), "EXECABORT");
    assert_refused(replies[6].clone(), "CROSSSLOT");
    assert_eq!(
        one.run(&format!("CLUSTER COUNTKEYSINSLOT {B}")),
        Value::Int(2)
    );
    assert_eq!(one.run("SCAN 0 COUNT 100").items()[1].items().len(), 3);

    one.ok(&format!("CLUSTER DELSLOTS {B}"));
    assert_refused(one.run("GET b"), "CLUSTERDOWN Hash slot not served");
    assert_refused(one.run("GET c"), "CLUSTERDOWN The cluster is down");
    one.ok("CONFIG SET cluster-allow-reads-when-down yes");
    assert_eq!(one.run("GET c"), Value::bulk("1"));
    assert_refused(one.run("DEL c"), "only accepts read commands");
}

#[test]
fn a_slot_moves_key_by_key_and_takes_its_waiters_and_subscribers_along() {
    let (mut source, mut target) = pair(&[]);
    let (mut waiter, mut listener) = (source.server.connect(), source.server.connect());
    source.ok("MSET {b}1 x {b}2 y");
    waiter.send("BLPOP {b}jobs 0");
    listener.run("SSUBSCRIBE b");
    source.client.await_info("blocked_clients", "1");
    target.ok(&format!("CLUSTER SETSLOT {B} IMPORTING {}", source.id));
    source.ok(&format!("CLUSTER SETSLOT {B} MIGRATING {}", target.id));
    let migrate = format!(
        "MIGRATE 127.0.0.1 {} \"\" 0 9000 KEYS",
        target.server.address().port()
    );
    source.ok(&format!("{migrate} {{b}}1"));

    let (ask, back) = (target.redirection("ASK", B), source.redirection("MOVED", B));
    assert_eq!(
        source.client.pipeline(&["GET {b}1", "GET {b}2"]),
        [ask.clone(), Value::bulk("y")]
    );
    assert_refused(source.run("MGET {b}1 {b}2"), "TRYAGAIN");
    assert_eq!(
        source.client.pipeline(&["MULTI", "GET {b}1", "EXEC"])[2],
        ask
    );
    let replies = target
        .client
        .pipeline(&["GET {b}1", "ASKING", "GET {b}1", "GET {b}1"]);
    assert_eq!(replies, [back.clone(), Value::ok(), Value::bulk("x"), back]);
    assert_refused(
        target
            .client
            .pipeline(&["ASKING", "MGET {b}1 {b}2"])
            .remove(1),
        "TRYAGAIN",
    );
    let replies = target
        .client
        .pipeline(&["ASKING", "MULTI", "GET {b}1", "GET {b}1", "EXEC"]);
    assert_eq!(replies[4].items().len(), 2);

    let finish = format!("CLUSTER SETSLOT {B} NODE {}", target.id);
    assert_refused(source.run(&finish), "still hold keys");
    assert_eq!(
        source.run(&format!("CLUSTER GETKEYSINSLOT {B} 9")).items(),
        [Value::bulk("{b}2")]
    );
    source.ok(&format!("{migrate} {{b}}2"));
    target.ok(&finish);
    source.ok(&finish);
    assert_eq!(waiter.read(), target.redirection("MOVED", B));
    assert_eq!(
        listener.read().items(),
        [Value::bulk("sunsubscribe"), Value::bulk("b"), Value::Int(0)]
    );
    assert_eq!(listener.run("GET b"), target.redirection("MOVED", B));
    assert_eq!(target.run("EXISTS {b}1 {b}2"), Value::Int(2));

    // A slot that is taken by force leaves no keys behind.
    target.ok("SET a 1");
    assert!(eventually(|| {
        source.run("CLUSTER BUMPEPOCH");
        source.ok(&format!("CLUSTER SETSLOT {A} NODE {}", source.id));
        target.run("DBSIZE") == Value::Int(2)
    }));
}

#[test]
fn a_replica_serves_reads_takes_over_without_loss_and_remembers_its_role() {
    let ((mut primary, mut other), mut replica) = (pair(&[]), Node::start(&[]));
    replica.meet(&mut primary);
    replica.meet(&mut other);
    replica.ok(&format!("CLUSTER REPLICATE {}", primary.id));
    replica.client.await_info("master_link_status", "up");
    replica.await_text("CLUSTER INFO", "cluster_state:ok");
    for node in [&mut primary, &mut other] {
        node.await_text("CLUSTER NODES", "slave");
    }
    assert_eq!(
        primary.client.pipeline(&["INCR b", "WAIT 1 0"]),
        [Value::Int(1), Value::Int(1)]
    );
    let moved = primary.redirection("MOVED", B);
    let replies =
        replica
            .client
            .pipeline(&["GET b", "READONLY", "GET b", "INCR b", "READWRITE", "GET b"]);
    assert_eq!(
        replies,
        [
            moved.clone(),
            Value::ok(),
            Value::bulk("1"),
            moved.clone(),
            Value::ok(),
            moved
        ]
    );

    let mut listener = replica.server.connect();
    listener.pipeline(&["SUBSCRIBE news", "SSUBSCRIBE b"]);
    primary
        .client
        .pipeline(&["PUBLISH news 1", "SPUBLISH b 2", "PUBLISH news 3"]);
    assert_eq!(
        [(); 3].map(|()| listener.read().items()[2].int()),
        [1, 2, 3]
    );

    let mut queuer = primary.server.connect();
    queuer.pipeline(&["MULTI", "INCR b"]);
    replica.ok("CLUSTER FAILOVER");
    let mut last = 1;
    while let Value::Int(count) = primary.run("INCR b") {
        last = count;
    }
    assert_eq!(primary.run("INCR b"), replica.redirection("MOVED", B));
    assert_eq!(queuer.run("EXEC"), replica.redirection("MOVED", B));
    assert!(eventually(
        || replica.run("GET b") == Value::bulk(last.to_string())
    ));

    primary.server.restart();
    let mut client = primary.server.connect();
    assert_eq!(client.run("CLUSTER MYID").text(), primary.id);
    client.await_info("master_link_status", "up");
}

#[test]
fn a_write_that_races_a_promotion_is_redirected_or_served() {
    let mut nodes = [(); 2].map(|()| Node::start(&["--io-threads", "2"]));
    let [primary, replica] = &mut nodes;
    primary.ok("CLUSTER ADDSLOTSRANGE 0 16383");
    replica.meet(primary);
    replica.ok(&format!("CLUSTER REPLICATE {}", primary.id));
    for round in 1..=10 {
        let heir = &mut nodes[round % 2];
        heir.client.await_info("role", "slave");
        heir.client.await_info("master_link_status", "up");
        let mut writer = heir.server.connect();
        heir.client.send("CLUSTER FAILOVER TAKEOVER");
        assert!(eventually(|| {
            let replies = writer.pipeline(&["INCR b"; 500]);
            assert!(!format!("{replies:?}").contains("READONLY"));
            matches!(replies[499], Value::Int(_))
        }));
        assert_eq!(heir.client.read(), Value::ok());
    }
}

#[test]
fn a_replica_that_has_not_synced_does_not_take_over() {
    let [mut primary, mut replica] = [(); 2].map(|()| Node::start(&[]));
    primary.ok("CONFIG SET repl-diskless-sync-delay 600");
    primary.ok("CLUSTER ADDSLOTSRANGE 0 16383");
    assert!(eventually(|| primary.run("SET b 1") == Value::ok()));
    replica.meet(&mut primary);
    replica.ok(&format!("CLUSTER REPLICATE {}", primary.id));
    primary.await_text("CLUSTER NODES", "slave");
    assert!(eventually(|| replica.run("CLUSTER FAILOVER") == Value::ok()));
    assert!(eventually(|| primary
        .server
        .log()
        .contains("Pausing writes")));
    // It is answered when the failover has ended, one way or the other.
    assert!(eventually(|| primary.run("INCR b") == Value::Int(2)));
    assert_eq!(replica.client.info("role"), "slave");

    let shard = replica.run("CLUSTER MYSHARDID");
    replica.ok("CLUSTER RESET SOFT");
    assert_ne!(replica.run("CLUSTER MYSHARDID"), shard);
}

#[test]
fn slots_are_ranked_by_their_keys_and_stray_keys_are_trimmed() {
    let mut node = Node::start(&["--cluster-require-full-coverage", "no"]);
    node.ok(&format!("CLUSTER ADDSLOTS 7 {B} {A}"));
    assert!(eventually(|| node.run("MSET {a}1 x {a}2 y") == Value::ok()));
    node.ok("SET b 1");
    let mut stats = |filter: &str| {
        let rows = node.run(&format!("CLUSTER SLOT-STATS {filter}"));
        let row = |row: &Value| (row.items()[0].int() as u16, row.items()[1].items()[1].int());
        Vec::from_iter(rows.items().iter().map(row))
    };
    assert_eq!(stats("SLOTSRANGE 0 9000"), [(7, 0), (B, 1)]);
    assert_eq!(stats("ORDERBY key-count"), [(A, 2), (B, 1), (7, 0)]);
    assert_eq!(stats("ORDERBY KEY-COUNT ASC LIMIT 2"), [(7, 0), (B, 1)]);
    for (line, part) in [
        ("CLUSTER SLOT-STATS SLOTSRANGE 2 1", "greater than"),
        (
            "CLUSTER SLOT-STATS ORDERBY cpu-usec",
            "Unrecognized sort metric",
        ),
        (
            "CLUSTER SLOT-STATS ORDERBY key-count LIMIT 0",
            "Limit has to lie",
        ),
        (
            "CLUSTER SLOT-STATS ORDERBY key-count ASC DESC",
            "Multiple filters",
        ),
        ("CLUSTER SYNCSLOTS CONF NODE-ID x", "key by key"),
        ("TRIMSLOTS RANGES 2 1 2", "invalid number of ranges"),
        ("TRIMSLOTS RANGES 1 9000 16383", "slot 15495 is served"),
    ] {
        assert_refused(node.run(line), part);
    }
    node.ok(&format!("CLUSTER DELSLOTS {A}"));
    node.ok("TRIMSLOTS RANGES 1 9000 16383");
    assert_eq!(node.run("KEYS *").items(), [Value::bulk("b")]);
}

#[test]
fn a_node_that_is_stuck_is_suspected_but_one_that_is_busy_is_not() {
    let args = [
        "--cluster-node-timeout",
        "1500",
        "--busy-reply-threshold",
        "10",
    ];
    let (mut one, mut other) = pair(&args);
    let mut scripted = other.server.connect();
    scripted.send("EVAL 'while true do end' 0");
    assert!(eventually(|| other.run("PING") != Value::status("PONG")));
    std::thread::sleep(std::time::Duration::from_secs(5));
    assert!(!one.run("CLUSTER NODES").text().contains("fail?"));
    other.ok("SCRIPT KILL");
    scripted.read();

    other.client.send("DEBUG SLEEP 60");
    one.await_text("CLUSTER NODES", "fail?");
}

#[test]
fn publishers_that_outrun_the_bus_wait_and_lose_nothing() {
    const COUNT: usize = 20_000;
    let (mut one, other) = pair(&[]);
    let mut listener = other.server.connect();
    listener.run("SUBSCRIBE news");
    // A script is the surest way to be faster than the bus.
    let flood = format!("EVAL \"for n = 1, {COUNT} do redis.call('PUBLISH', 'news', n) end\" 0");
    assert_eq!(one.run(&flood), Value::Nil);
    one.ok("SET b 1");
    let stats = one.run("CLUSTER INFO");
    let sent = (stats.text().lines())
        .find_map(|line| line.strip_prefix("cluster_stats_messages_publish_sent:"));
    assert!(sent.unwrap().parse::<usize>().unwrap() > COUNT - 3000);
    for number in 1..=COUNT {
        assert_eq!(listener.read().items()[2].text(), number.to_string());
    }
}

#[test]
fn garbage_on_the_bus_closes_its_link_and_nothing_else() {
    let (mut one, _other) = pair(&[]);
    let zeros = [&b"RCmb\0\0\x08\xd0"[..], &[0; 2248]].concat();
    for garbage in [
        &b"GET / HTTP/1.1\r\n"[..],
        b"RCmb\xff\xff\xff\xff",
        b"RCmb\0\0\0\x08",
        &zeros,
    ] {
        let mut link = TcpStream::connect(one.bus.address()).unwrap();
        link.set_read_timeout(Some(PATIENCE / 2)).unwrap();
        link.write_all(garbage).unwrap();
        assert_eq!(link.read(&mut [0]).unwrap(), 0);
    }
    one.ok("SET b 1");
    assert_eq!(one.run("CLUSTER SLOTS").items().len(), 2);
}

#[test]
fn two_servers_cannot_share_one_identity() {
    let (node, bus) = (Node::start(&[]), Port::reserve());
    let (file, port) = (
        node.server.dir().join("nodes.conf"),
        bus.address().port().to_string(),
    );
    let args = [
        "--cluster-enabled",
        "yes",
        "--cluster-port",
        &port,
        "--cluster-config-file",
        file.to_str().unwrap(),
    ];
    let mut twin = Server::new(Setup::ANY, &args);
    twin.spawn();
    assert!(!twin.wait().success());
    assert!(twin.log().contains("another server is using it"));
}

#[test]
fn the_bus_runs_over_tls() {
    let file = |name| format!("{}/tests/tls/{name}", env!("CARGO_MANIFEST_DIR"));
    let (certificate, key, authority) = (file("server.crt"), file("server.key"), file("ca.crt"));
    let ports = [Port::reserve(), Port::reserve()];
    let [mut one, mut other] = ports.each_ref().map(|port| {
        let port = port.address().port().to_string();
        let args = [
            ["--tls-cluster", "yes"],
            ["--tls-port", &port],
            ["--tls-cert-file", &certificate],
            ["--tls-key-file", &key],
            ["--tls-ca-cert-file", &authority],
        ];
        Node::start(args.as_flattened())
    });
    one.meet(&mut other);
    // They met by the wrong port, and each dials again when it learns the right one.
    one.await_text("CLUSTER NODES", &format!("{}@", other.server.address()));
    let is_linked = |nodes: Value| !nodes.text().contains("disconnected");
    assert!(eventually(|| is_linked(one.run("CLUSTER NODES"))));
    let mut listener = other.server.connect();
    listener.run("SUBSCRIBE news");
    let message = "x".repeat(1 << 20);
    one.client.call(&["PUBLISH", "news", &message]);
    assert!(listener.read().items()[2].text() == message);
}
