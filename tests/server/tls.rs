//! TLS on every setup: who is let in, large replies, and new certificates without a restart.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use baton::config::Config;
use baton::tls::{Contexts, Tls};

use crate::harness::{Port, Server, Setup, Value, each_setup, encode};

fn file(name: &str) -> String {
    format!("{}/tests/tls/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn start(setup: Setup, more: &[&str]) -> (Server, Port) {
    let port = Port::reserve();
    let (number, certificate) = (port.address().port().to_string(), file("server.crt"));
    let (key, authority) = (file("server-encrypted.key"), file("ca.crt"));
    let args = [
        ["--tls-port", &number],
        ["--tls-cert-file", &certificate],
        ["--tls-key-file", &key],
        ["--tls-key-file-pass", "sesame"],
        ["--tls-ca-cert-file", &authority],
    ];
    (setup.start(&[args.as_flattened(), more].concat()), port)
}

type Stream = rustls::StreamOwned<rustls::ClientConnection, TcpStream>;

fn connect(port: &Port, holder: &str, authority: &str) -> io::Result<Stream> {
    let mut config = Config::default();
    config.tls_replication = true;
    config.tls_cert_file = Some(file(&format!("{holder}.crt")).into());
    config.tls_key_file = Some(file(&format!("{holder}.key")).into());
    config.tls_ca_cert_file = Some(file(&format!("{authority}.crt")).into());
    let tls = Tls::default();
    tls.install(Contexts::load(&config).unwrap());
    tls.connect(TcpStream::connect(port.address())?)
}

/// Sends `requests` and then QUIT, as the holder of a certificate, and returns the replies.
fn talk(port: &Port, holder: &str, authority: &str, requests: &[u8]) -> io::Result<Vec<u8>> {
    let mut stream = connect(port, holder, authority)?;
    stream.write_all(&[requests, b"QUIT\r\n"].concat())?;
    let mut replies = Vec::new();
    // This fails unless the server closes as TLS asks.
    stream.read_to_end(&mut replies).map(|_| replies)
}

#[test]
fn a_replica_links_over_tls() {
    let args = [
        "--tls-replication",
        "yes",
        "--repl-diskless-sync-delay",
        "0",
    ];
    let ((primary, port), (replica, own_port)) =
        (start(Setup::ANY, &args), start(Setup::ANY, &args));
    let (mut client, mut reader) = (primary.connect(), replica.connect());
    let value: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..))
        .take(6 << 20)
        .collect();
    client.call(&[&b"SET"[..], b"before", &value]);
    reader.run(&format!("REPLICAOF 127.0.0.1 {}", port.address().port()));
    reader.await_info("master_link_status", "up");
    assert_eq!(
        client.pipeline(&["COPY before after", "WAIT 1 0"])[1],
        Value::Int(1)
    );
    assert!(reader.run("GET after") == Value::bulk(value));
    assert!(
        client
            .info("slave0")
            .contains(&format!("port={},", own_port.address().port()))
    );
}

#[test]
fn large_and_small_replies_arrive_in_order() {
    each_setup(|setup| {
        let (_server, port) = start(setup, &[]);
        let value: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
        let requests = [
            encode(&[&b"SET"[..], b"k", &value]),
            b"GET k\r\nPING\r\nGET k\r\n".into(),
        ];
        let bulk = [&b"$3000000\r\n"[..], &value, b"\r\n"].concat();
        let expected = [&b"+OK\r\n"[..], &bulk, b"+PONG\r\n", &bulk, b"+OK\r\n"].concat();
        assert!(talk(&port, "server", "ca", &requests.concat()).unwrap() == expected);
    });
}

#[test]
fn only_those_whom_the_authority_vouches_for_are_served() {
    for version in ["TLSv1.2", "TLSv1.3"] {
        let (server, port) = start(Setup::all()[0], &["--tls-protocols", version]);
        for holder in ["forged", "forged-v1", "expired-v1", "impostor"] {
            assert!(
                talk(&port, holder, "ca", b"INCR n\r\n").is_err(),
                "{holder}"
            );
        }
        let mut plain = TcpStream::connect(port.address()).unwrap();
        plain.write_all(b"INCR n\r\n").unwrap();
        plain.read_to_end(&mut Vec::new()).unwrap();
        assert_eq!(
            talk(&port, "v1", "ca", b"INCR n\r\n").unwrap(),
            b":1\r\n+OK\r\n"
        );
        assert_eq!(server.connect().run("GET n"), Value::bulk("1"));
    }
}

#[test]
fn new_certificates_apply_at_once_and_bad_ones_change_nothing() {
    let (server, port) = start(Setup::all()[0], &[]);
    let mut admin = server.connect();
    let (certificate, key) = (file("impostor.crt"), file("impostor.key"));
    let mismatched = admin.call(&["CONFIG", "SET", "tls-cert-file", &certificate]);
    assert!(matches!(mismatched, Value::Error(text) if text.contains("is not the key of")));
    assert!(talk(&port, "v1", "ca", b"").is_ok());

    let both = [
        "CONFIG",
        "SET",
        "tls-cert-file",
        &certificate,
        "tls-key-file",
        &key,
    ];
    assert_eq!(admin.call(&both), Value::ok());
    assert!(talk(&port, "v1", "ca", b"").is_err());
    assert!(talk(&port, "v1", "impostor", b"").is_ok());
}

#[test]
fn a_certificate_logs_in_the_user_that_it_names() {
    let args = ["--tls-auth-clients-user", "CN", "--requirepass", "sesame"];
    let (server, port) = start(Setup::all()[0], &args);
    let mut admin = server.connect();
    admin.run("AUTH sesame");
    let who = |holder| talk(&port, holder, "ca", b"ACL WHOAMI\r\n").unwrap();
    admin.run("ACL SETUSER ann +acl|whoami");
    assert!(who("v1").starts_with(b"-NOAUTH"));
    admin.run("ACL SETUSER ann on");
    assert_eq!(who("v1"), b"$3\r\nann\r\n+OK\r\n");
    assert!(who("server").starts_with(b"-NOAUTH"));
    assert_eq!(admin.info("acl_access_denied_tls_cert"), "2");
    admin.run("CONFIG SET tls-auth-clients-user off");
    assert!(who("v1").starts_with(b"-NOAUTH"));
}

#[test]
fn a_handshake_takes_one_round_trip_and_the_quick_key_exchange() {
    let (_server, port) = start(Setup::ANY, &[]);
    let mut stream = connect(&port, "server", "ca").unwrap();
    stream.conn.complete_io(&mut stream.sock).unwrap();
    let group = stream.conn.negotiated_key_exchange_group().unwrap();
    assert_eq!(group.name(), rustls::NamedGroup::X25519);
    assert_eq!(
        stream.conn.handshake_kind(),
        Some(rustls::HandshakeKind::Full)
    );
}
