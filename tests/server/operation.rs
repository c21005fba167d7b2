//! The server as an operator runs it: its file, its ports, its log, and its service manager.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixDatagram;

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Client, PATIENCE, Port, Server, Setup, Value, each_setup, eventually};

fn server(args: &[&str]) -> Server {
    Server::new(Setup::all()[0], args)
}

#[test]
fn a_rewritten_file_brings_back_settings_and_users() {
    let mut server = server(&[]);
    let (file, link) = (
        server.dir().join("real.conf"),
        server.dir().join("link.conf"),
    );
    fs::write(&file, "# Ours.\nhz 20\nuser gone on nopass\n").unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o664)).unwrap();
    symlink(&file, &link).unwrap();
    server.config_file = Some(link);
    server.start();
    let replies = server.connect().pipeline(&[
        "CONFIG SET hz 30 requirepass \"two\\nwords #\"",
        "ACL SETUSER ann on >secret \"~it's:*\" +get \"(+set ~draft:*)\"",
        "ACL DELUSER gone",
        "CONFIG REWRITE",
        "ACL LIST",
    ]);
    assert_eq!(replies[3], Value::ok());
    let text = fs::read_to_string(&file).unwrap();
    assert!(
        text.starts_with("# Ours.\nhz 30\n")
            && !text.contains("secret")
            && !text.contains("user default"),
        "{text}"
    );
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o660
    );

    server.restart();
    let mut client = server.connect();
    assert_eq!(client.run("AUTH \"two\\nwords #\""), Value::ok());
    assert_eq!(client.run("ACL LIST"), replies[4]);
    assert_eq!(client.info("hz"), "30");
    assert!(!server.log().contains("words"));

    fs::write(&file, "half an edit").unwrap();
    assert!(matches!(client.run("CONFIG REWRITE"), Value::Error(_)));
    assert_eq!(fs::read_to_string(&file).unwrap(), "half an edit");
}

#[test]
fn the_port_can_be_changed_and_a_failure_changes_nothing() {
    each_setup(|setup| {
        let (server, port) = (setup.start(&[]), Port::reserve());
        let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = server.connect();
        let refusal = client.run(&format!(
            "CONFIG SET port {}",
            taken.local_addr().unwrap().port()
        ));
        assert!(matches!(refusal, Value::Error(text) if text.contains("Cannot listen")));
        assert_eq!(server.connect().run("PING"), Value::status("PONG"));

        assert_eq!(
            client.run(&format!("CONFIG SET port {}", port.address().port())),
            Value::ok()
        );
        assert_eq!(
            Client::tcp(port.address()).unwrap().run("PING"),
            Value::status("PONG")
        );
        assert!(Client::tcp(server.address()).is_err());
    });
}

#[test]
fn a_daemon_listens_by_the_time_its_parent_ends() {
    /// Stops it even if the test fails.
    struct Daemon(Pid);
    impl Drop for Daemon {
        fn drop(&mut self) {
            kill_process(self.0, Signal::TERM).unwrap();
        }
    }

    let mut server = server(&["--daemonize", "yes", "--pidfile", "pid", "--logfile", "log"]);
    server.spawn();
    assert!(server.wait().success());
    let pid = server.connect().info("process_id");
    let daemon = Daemon(Pid::from_raw(pid.parse().unwrap()).unwrap());
    assert_eq!(
        fs::read_to_string(server.dir().join("pid")).unwrap().trim(),
        pid
    );
    drop(daemon);
    assert!(eventually(|| !server.dir().join("pid").exists()));

    // As in "41:M 02 Jan 2027 10:33:26.731 * Ready to accept connections".
    let log = fs::read_to_string(server.dir().join("log")).unwrap();
    let line = log
        .lines()
        .find_map(|line| line.split_once(" * Ready to accept connections"));
    let time = line.unwrap().0.strip_prefix(&format!("{pid}:M ")).unwrap();
    jiff::civil::DateTime::strptime("%d %b %Y %H:%M:%S%.3f", time).unwrap();
}

#[test]
fn systemd_hears_of_the_start_and_the_stop() {
    let mut server = server(&[
        "--supervised",
        "auto",
        "--daemonize",
        "yes",
        "--pidfile",
        "pid",
    ]);
    let path = server.dir().join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let heard = || {
        let mut message = [0; 256];
        let len = manager.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..len]).into_owned()
    };
    server.environment.push(("NOTIFY_SOCKET", path.into()));
    server.start();
    assert!(heard().starts_with("READY=1\n"));
    assert_eq!(server.connect().info("process_supervised"), "systemd");
    assert!(server.stop(Signal::TERM).success());
    assert!(heard().starts_with("STOPPING=1"));
}

#[test]
fn the_kernel_is_told_to_kill_a_replica_sooner() {
    let server = Setup::ANY.start(&["--oom-score-adj-values", "900 950 1000"]);
    let file = format!("/proc/{}/oom_score_adj", server.pid());
    let (score, mut client) = (|| std::fs::read_to_string(&file).unwrap(), server.connect());
    let inherited = score();
    client.call(&["CONFIG", "SET", "oom-score-adj", "absolute"]);
    assert_eq!(score(), "900\n");
    let primary = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = primary.local_addr().unwrap().port().to_string();
    client.call(&["REPLICAOF", "127.0.0.1", &port]);
    assert_eq!(score(), "950\n");
    client.call(&["CONFIG", "SET", "oom-score-adj", "no"]);
    assert_eq!(score(), inherited);
}
