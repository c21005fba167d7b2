//! A replica's socket to its primary.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use super::Attempt;
use super::source::KEEPALIVE;
use crate::commands::Host;
use crate::config::{Config, Endpoint};
use crate::tls::Tls;

/// A read gives up after this long, so that the link's thread can look at the time.
const BEAT: Duration = Duration::from_millis(100);
const MAX_LINE: u64 = 4096;

trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

/// What is being read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Handshake,
    /// There is nothing to acknowledge yet, so reads show the primary that this replica is alive.
    Snapshot,
    /// A read returns after one beat, with `WouldBlock`.
    Stream,
}

/// Reading fails with `TimedOut` after `repl-timeout` of silence.
pub struct Wire<'a> {
    stream: Box<dyn Duplex>,
    host: &'a Host,
    attempt: &'a Attempt,
    last_heard: Instant,
    last_keepalive: Instant,
    pub purpose: Purpose,
}

impl<'a> Wire<'a> {
    pub fn dial(
        primary: &Endpoint,
        host: &'a Host,
        config: &Config,
        attempt: &'a Attempt,
    ) -> io::Result<Self> {
        let timeout = Duration::from_secs(config.repl_timeout);
        let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
        for address in (&*primary.host, primary.port).to_socket_addrs()? {
            let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
            attempt.hold(socket.try_clone()?)?;
            outcome = (socket.connect_timeout(&address.into(), timeout)).map(|()| socket);
            if outcome.is_ok() {
                break;
            }
        }
        let socket = TcpStream::from(outcome?);
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(BEAT))?;
        socket.set_write_timeout(Some(timeout))?;
        attempt.introduce(&socket)?;
        let stream: Box<dyn Duplex> = match config.tls_replication {
            true => Box::new(host.service::<Tls>().connect(socket)?),
            false => Box::new(socket),
        };
        Ok(Self {
            stream,
            host,
            attempt,
            last_heard: Instant::now(),
            last_keepalive: Instant::now(),
            purpose: Purpose::Handshake,
        })
    }

    pub fn say(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        // The first write over TLS reads the handshake, which may take more than a beat.
        while !bytes.is_empty() {
            match self.stream.write(bytes) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => bytes = &bytes[written..],
                Err(error) => self.bear(error)?,
            }
        }
        self.stream.flush()
    }

    /// Sends an empty line, if one is due.
    pub fn keep_alive(&mut self) {
        if self.last_keepalive.elapsed() >= KEEPALIVE {
            self.last_keepalive = Instant::now();
            // What has arrived is worth loading even if the primary has gone.
            _ = self.say(b"\n");
        }
    }

    /// Passes over an error that only says that nothing has happened yet.
    fn bear(&self, error: io::Error) -> io::Result<()> {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::Interrupted => {
                if self.last_heard.elapsed().as_secs() < self.host.config.load().repl_timeout {
                    return Ok(());
                }
                let silence = "nothing has come from the primary within repl-timeout";
                Err(io::Error::new(ErrorKind::TimedOut, silence))
            }
            _ => Err(error),
        }
    }
}

impl Read for Wire<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.attempt.check()?;
            if self.purpose == Purpose::Snapshot {
                self.keep_alive();
            }
            match self.stream.read(buffer) {
                Ok(0) => return Err(io::Error::other("the connection was closed")),
                Ok(len) => {
                    self.last_heard = Instant::now();
                    self.attempt.note_received(len, self.last_heard);
                    return Ok(len);
                }
                Err(error) => self.bear(error)?,
            }
            if self.purpose == Purpose::Stream {
                return Err(ErrorKind::WouldBlock.into());
            }
        }
    }
}

/// The next line, without its end.
pub fn read_line(source: impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    source.take(MAX_LINE).read_until(b'\n', &mut line)?;
    if line.pop() != Some(b'\n') {
        return Err(io::Error::other("a line of the handshake has no end"));
    }
    line.pop_if(|byte| *byte == b'\r');
    Ok(line)
}
