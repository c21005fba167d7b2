//! Connections to other servers, for a plain thread that keeps many and must wait for none.
//!
//! The thread calls [`Links::wait`], and then [`Links::advance`]. Bytes may be
//! sent at any time: they wait for the connection, and for the TLS handshake. What the bytes mean,
//! and when to give up on a silent peer, is the thread's business.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

use bytes::{Buf, Bytes};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};

use crate::tls::Tls;

/// The most that is read from one link in a turn, so that a flood on one starves no other.
const TURN_BYTES: usize = 256 << 10;
/// Of whatever only ends a wait. No link has it.
const ALARM: Token = Token(usize::MAX);

/// Its user numbers them.
pub struct Links {
    poll: Poll,
    events: Events,
    open: BTreeMap<usize, Link>,
    /// Those that may have something to read, or room to write.
    ready: BTreeSet<usize>,
}

pub struct Link {
    socket: TcpStream,
    tls: Option<Box<rustls::Connection>>,
    /// A broadcast's bytes are shared between links.
    output: VecDeque<Bytes>,
    unsent: usize,
    /// What has arrived, and is yet to be understood. The user bounds it.
    input: Vec<u8>,
}

impl Links {
    /// With them comes the means for other threads to end a wait.
    pub fn new() -> io::Result<(Self, Waker)> {
        let poll = Poll::new()?;
        let waker = Waker::new(poll.registry(), ALARM)?;
        let links = Self {
            poll,
            events: Events::with_capacity(1024),
            open: BTreeMap::new(),
            ready: BTreeSet::new(),
        };
        Ok((links, waker))
    }

    /// Has a new connection to `listener` end a wait.
    pub fn heed(&self, listener: &mut TcpListener) -> io::Result<()> {
        (self.poll.registry()).register(listener, ALARM, Interest::READABLE)
    }

    /// Starts to connect, and returns the near address. A refusal may come now or later.
    pub fn dial(
        &mut self,
        id: usize,
        peer: SocketAddr,
        tls: Option<&Tls>,
    ) -> io::Result<SocketAddr> {
        let tls = tls.map(|tls| tls.client(peer.ip())).transpose()?;
        let socket = TcpStream::connect(peer)?;
        let near = socket.local_addr()?;
        self.add(id, socket, tls.map(Into::into)).map(|()| near)
    }

    /// Takes over a connection that a listener has accepted. Over TLS, the peer must prove itself.
    pub fn adopt(&mut self, id: usize, socket: TcpStream, tls: Option<&Tls>) -> io::Result<()> {
        let tls = tls.map(Tls::server_for_peers).transpose()?;
        self.add(id, socket, tls.map(Into::into))
    }

    fn add(
        &mut self,
        id: usize,
        mut socket: TcpStream,
        tls: Option<rustls::Connection>,
    ) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let interest = Interest::READABLE | Interest::WRITABLE;
        (self.poll.registry()).register(&mut socket, Token(id), interest)?;
        let link = Link {
            socket,
            tls: tls.map(Box::new),
            output: VecDeque::new(),
            unsent: 0,
            input: Vec::new(),
        };
        self.open.insert(id, link);
        Ok(())
    }

    pub fn close(&mut self, id: usize) {
        self.open.remove(&id);
    }

    pub fn get(&mut self, id: usize) -> Option<&mut Link> {
        self.open.get_mut(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Link)> {
        self.open.iter().map(|(id, link)| (*id, link))
    }

    /// Waits for news, for at most `patience`. Says whether a waker or a listener may have some.
    pub fn wait(&mut self, patience: Duration) -> bool {
        let patience = if self.ready.is_empty() {
            patience
        } else {
            Duration::ZERO
        };
        if let Err(error) = self.poll.poll(&mut self.events, Some(patience)) {
            assert_eq!(
                error.kind(),
                ErrorKind::Interrupted,
                "epoll failed: {error}"
            );
        }
        (self.ready).extend(self.events.iter().map(|event| event.token().0));
        self.ready.remove(&ALARM.0)
    }

    /// Reads and writes what it can without waiting, and has `understand` take from the input of
    /// each link that had news. Closes the links on which anything fails, and returns them.
    pub fn advance(
        &mut self,
        mut understand: impl FnMut(usize, &mut &[u8]) -> io::Result<()>,
    ) -> Vec<(usize, io::Error)> {
        let mut failed = Vec::new();
        for id in std::mem::take(&mut self.ready) {
            let Some(link) = self.open.get_mut(&id) else {
                continue;
            };
            // A peer's last words count, although its link has ended.
            let received = link.receive();
            let mut rest = &link.input[..];
            let understood = understand(id, &mut rest);
            if rest.len() < link.input.len() {
                link.input = rest.to_vec();
            }
            match understood
                .and(received)
                .and_then(|has_more| link.flush().map(|()| has_more))
            {
                Ok(has_more) => self.ready.extend(has_more.then_some(id)),
                Err(error) => {
                    self.close(id);
                    failed.push((id, error));
                }
            }
        }
        failed
    }
}

impl Link {
    /// Queues bytes, which leave at the next flush.
    pub fn send(&mut self, bytes: Bytes) {
        self.unsent += bytes.len();
        self.output.push_back(bytes);
    }

    /// How many of the queued bytes have yet to leave. The user bounds them.
    pub fn unsent(&self) -> usize {
        self.unsent
    }

    /// Sends as much as the socket takes. The rest follows as the links advance.
    pub fn flush(&mut self) -> io::Result<()> {
        match self.send_all() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            outcome => outcome,
        }
    }

    /// Says whether more may be waiting.
    fn receive(&mut self) -> io::Result<bool> {
        let (mut chunk, enough) = ([0; 16 << 10], self.input.len() + TURN_BYTES);
        while self.input.len() < enough {
            match self.read(&mut chunk) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(len) => self.input.extend_from_slice(&chunk[..len]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn read(&mut self, chunk: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else {
            return self.socket.read(chunk);
        };
        loop {
            match tls.reader().read(chunk) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    tls.read_tls(&mut self.socket)?
                }
                outcome => return outcome,
            };
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }

    fn send_all(&mut self) -> io::Result<()> {
        loop {
            while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
                tls.write_tls(&mut self.socket)?;
            }
            let pieces = Vec::from_iter(self.output.iter().take(64).map(|it| IoSlice::new(it)));
            let mut len = match &mut self.tls {
                _ if pieces.is_empty() => 0,
                Some(tls) => tls.writer().write_vectored(&pieces)?,
                None => self.socket.write_vectored(&pieces)?,
            };
            // TLS takes only so much until its handshake is done.
            if len == 0 {
                return Ok(());
            }
            self.unsent -= len;
            while let Some(sent) = self.output.pop_front_if(|piece| piece.len() <= len) {
                len -= sent.len();
            }
            if let Some(piece) = self.output.front_mut() {
                piece.advance(len);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::tls::Contexts;

    fn credentials() -> Tls {
        let file = |name| Some(format!("{}/tests/tls/{name}", env!("CARGO_MANIFEST_DIR")).into());
        let mut config = Config::default();
        config.tls_replication = true;
        (config.tls_cert_file, config.tls_key_file) = (file("server.crt"), file("server.key"));
        config.tls_ca_cert_file = file("ca.crt");
        let tls = Tls::default();
        tls.install(Contexts::load(&config).unwrap());
        tls
    }

    #[test]
    fn bytes_sent_before_the_connection_arrive_whole_and_the_end_is_noticed() {
        let message: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
        for tls in [None, Some(&credentials())] {
            let (mut links, _waker) = Links::new().unwrap();
            let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            links.dial(0, listener.local_addr().unwrap(), tls).unwrap();
            links.get(0).unwrap().send(message.clone().into());
            let far = listener.accept().unwrap().0;
            far.set_nonblocking(true).unwrap();
            links.adopt(1, TcpStream::from_std(far), tls).unwrap();

            let (mut heard, mut failed) = (Vec::new(), Vec::new());
            while failed.is_empty() {
                links.wait(Duration::from_secs(30));
                failed = links.advance(|_, input| input.read_to_end(&mut heard).map(drop));
                if heard.len() == message.len() {
                    links.close(1);
                }
            }
            assert!(heard == message && failed[0].0 == 0);
        }
    }
}
