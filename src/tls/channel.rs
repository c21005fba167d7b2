//! One client's TLS state, between its socket's bytes and its session's. It does no I/O, so it is
//! the same on both back ends.

use std::io::{self, BufRead, ErrorKind, Write};

use rustls::ServerConnection;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use crate::resp::Replies;

/// About this much is encrypted for one send, so that a huge reply holds up nobody.
const SLICE: usize = 256 << 10;

pub struct Channel {
    state: ServerConnection,
    /// Replies that are being encrypted, and how far that has come.
    plain: Replies,
    encrypted: usize,
}

impl Channel {
    pub fn new(mut state: ServerConnection) -> Box<Self> {
        state.set_buffer_limit(None);
        Box::new(Self {
            state,
            plain: Replies::default(),
            encrypted: 0,
        })
    }

    pub fn is_handshaking(&self) -> bool {
        self.state.is_handshaking()
    }

    /// That of the client's certificate. Only once the handshake is over has the client proved it.
    pub fn common_name(&self) -> Option<String> {
        let certificate = Certificate::from_der(self.state.peer_certificates()?.first()?).ok()?;
        let name = certificate.tbs_certificate().subject().common_name().ok()?;
        name.map(String::from)
    }

    /// Appends what `wire` holds to `plain`. After an error there may be an alert to send.
    pub fn decrypt(&mut self, mut wire: &[u8], plain: &mut Vec<u8>) -> io::Result<()> {
        // Nothing more is read once the client has said that it is closing.
        while !wire.is_empty() && self.state.read_tls(&mut wire)? > 0 {
            self.state.process_new_packets().map_err(io::Error::other)?;
            let mut reader = self.state.reader();
            loop {
                let len = match reader.fill_buf() {
                    Ok([]) => break,
                    Ok(chunk) => plain.write(chunk)?,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(error) => return Err(error),
                };
                reader.consume(len);
            }
        }
        Ok(())
    }

    /// The bytes of replies that it has taken and not yet encrypted.
    pub fn backlog(&self) -> usize {
        self.plain.size() - self.encrypted
    }

    pub fn has_output(&self) -> bool {
        self.backlog() > 0 || self.state.wants_write()
    }

    /// Appends the next bytes to send to `wire`, taking `output` when earlier replies are done.
    pub fn encrypt(&mut self, output: &mut Replies, wire: &mut Replies) {
        const IN_MEMORY: &str = "neither buffer has a limit";
        if self.backlog() == 0 {
            std::mem::swap(&mut self.plain, output);
        }
        let mut room = SLICE;
        for piece in self.plain.pieces(self.encrypted) {
            let piece = &piece[..piece.len().min(room)];
            self.state.writer().write_all(piece).expect(IN_MEMORY);
            room -= piece.len();
            if room == 0 {
                break;
            }
        }
        self.encrypted += SLICE - room;
        if self.backlog() == 0 {
            if self.plain.capacity() > SLICE {
                self.plain = Replies::default()
            } else {
                self.plain.clear()
            }
            self.encrypted = 0;
        }
        while self.state.wants_write() {
            self.state.write_tls(&mut Appender(wire)).expect(IN_MEMORY);
        }
    }

    /// Queues the alert that tells the client that nothing was cut off. It does so only once.
    pub fn close(&mut self) {
        self.state.send_close_notify();
    }
}

struct Appender<'a>(&'a mut Replies);

impl Write for Appender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
