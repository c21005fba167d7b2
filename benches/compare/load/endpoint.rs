//! The ways to reach a server: TCP, a Unix socket, or TLS over TCP.

use std::io::{BufRead, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::LazyLock;

use baton::config::Config;
use baton::tls::{Contexts, Tls};
use rustls::ClientConnection;
use socket2::Socket;

use super::Replies;
use crate::harness::PATIENCE;

pub const CERTIFICATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tls/server.crt");
pub const KEY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tls/server.key");
const AUTHORITY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tls/ca.crt");

/// The client that a replica would use: it checks the certificate's authority, but not its name.
static TLS: LazyLock<Tls> = LazyLock::new(|| {
    let mut config = Config::default();
    config.tls_replication = true;
    config.tls_cert_file = Some(CERTIFICATE.into());
    config.tls_key_file = Some(KEY.into());
    config.tls_ca_cert_file = Some(AUTHORITY.into());
    let tls = Tls::default();
    tls.install(Contexts::load(&config).unwrap());
    tls
});

pub enum Endpoint {
    Tcp(SocketAddr),
    Unix(PathBuf),
    Tls(SocketAddr),
}

impl Endpoint {
    /// Returns once any handshake is over.
    pub fn connect(&self) -> Stream {
        let mut stream = match self {
            Endpoint::Tcp(address) | Endpoint::Tls(address) => {
                Stream::tcp(TcpStream::connect(address).unwrap())
            }
            Endpoint::Unix(path) => Stream::plain(UnixStream::connect(path).unwrap().into()),
        };
        if let Endpoint::Tls(_) = self {
            let mut tls = TLS.client(Ipv4Addr::LOCALHOST.into()).unwrap();
            tls.set_buffer_limit(None);
            tls.complete_io(&mut stream.socket).unwrap();
            stream.tls = Some(Box::new(tls));
        }
        stream
    }
}

/// A connection. Whoever moves its bytes passes them through [`Stream::seal`] and [`Stream::open`].
pub struct Stream {
    pub socket: Socket,
    tls: Option<Box<ClientConnection>>,
}

impl Stream {
    pub fn tcp(stream: TcpStream) -> Stream {
        stream.set_nodelay(true).unwrap();
        Stream::plain(stream.into())
    }

    fn plain(socket: Socket) -> Stream {
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Stream { socket, tls: None }
    }

    /// Turns requests into the bytes to send.
    pub fn seal(&mut self, bytes: &mut Vec<u8>) {
        let Some(tls) = &mut self.tls else { return };
        tls.writer().write_all(bytes).unwrap();
        bytes.clear();
        while tls.wants_write() {
            tls.write_tls(bytes).unwrap();
        }
    }

    /// Shows `read` the replies in the bytes received.
    pub fn open(&mut self, mut bytes: &[u8], mut read: impl FnMut(&[u8])) {
        let Some(tls) = &mut self.tls else {
            return read(bytes);
        };
        while tls.read_tls(&mut bytes).unwrap() > 0 {
            tls.process_new_packets().unwrap();
            let mut reader = tls.reader();
            while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
                let len = chunk.len();
                read(chunk);
                reader.consume(len);
            }
            // To rustls, reading from an empty slice would be a hang-up.
            if bytes.is_empty() {
                break;
            }
        }
    }

    /// Sends without a ring, and blocks.
    pub fn send(&mut self, mut request: Vec<u8>) {
        self.seal(&mut request);
        self.socket.write_all(&request).unwrap();
    }

    /// Blocks until so many replies have come, and returns them.
    pub fn receive(&mut self, mut owed: usize) -> Vec<u8> {
        let (mut replies, mut all, mut buffer) = (Replies::default(), Vec::new(), [0; 4096]);
        while owed > 0 {
            let len = self.socket.read(&mut buffer).unwrap();
            assert!(len > 0, "the server closed a connection");
            self.open(&buffer[..len], |bytes| {
                owed -= replies.count(bytes);
                all.extend_from_slice(bytes);
            });
        }
        all
    }
}
