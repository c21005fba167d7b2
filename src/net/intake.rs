//! How a connection's bytes come in.
//!
//! Short requests come through the back end's buffers and are copied from there, which takes no
//! system call of their own and costs an idle connection no memory. For a client that sends much at
//! once, that copy is the larger cost, so its socket is read straight into its own buffer. That buffer
//! is sized to fit a long value, whose key can then adopt it: the kernel's copy is the only one.

use std::ops::Range;

use rustix::io::Errno;
use rustix::net::RecvFlags;
use socket2::Socket;

use crate::resp::{ADOPT_FROM, Input};

/// From this many bytes at once, reading directly pays for its system call.
const BULKY: usize = 16 << 10;
/// After this many smaller reads in a row, a connection goes back to the back end's buffers.
const PATIENCE: u8 = 16;
/// The least room to read into: enough to learn the length of a value.
const LEAST_ROOM: usize = 4 << 10;
/// No further read is begun after this many bytes, so that other clients get their turn.
const TURN_BYTES: usize = 256 << 10;
/// For the options that may follow a value.
const SLACK: usize = 128;
/// A declared length reserves at most this many times what has arrived.
const TRUST: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intake {
    Copied,
    Direct,
}

/// What a connection has lately sent.
#[derive(Default)]
pub struct Appetite {
    patience: u8,
    /// The size of the last bulky read, which the next is likely to match.
    last: usize,
}

impl Appetite {
    #[inline]
    pub fn intake(&self) -> Intake {
        match self.patience {
            0 => Intake::Copied,
            _ => Intake::Direct,
        }
    }

    #[inline]
    pub fn note(&mut self, bytes: usize) {
        match bytes {
            BULKY.. => (self.patience, self.last) = (PATIENCE, bytes),
            _ => self.patience = self.patience.saturating_sub(1),
        }
    }

    /// Appends what the socket has, and says how much that was. `awaited` finds the string that the
    /// first unplanned request is in the middle of. The end of the stream is left to the back end.
    pub fn read(
        &mut self,
        socket: &Socket,
        input: &mut Input,
        awaited: impl Fn(&Input) -> Option<Range<usize>>,
    ) -> usize {
        let before = input.bytes.len();
        loop {
            let value = awaited(input).filter(|value| is_adoptable(value, input.start));
            let bytes = &mut input.bytes;
            match &value {
                Some(value) => bytes.reserve_exact(room_for(value, bytes.len())),
                None if bytes.is_empty() && self.last < TURN_BYTES => {
                    bytes.reserve_exact(self.last + SLACK);
                }
                None => bytes.reserve(LEAST_ROOM),
            }
            let room = rustix::buffer::spare_capacity(bytes);
            match rustix::net::recv(socket, room, RecvFlags::DONTWAIT) {
                Ok((1.., _)) => {}
                Err(Errno::AGAIN | Errno::INTR) => break,
                Ok(_) | Err(_) => {
                    self.patience = 0;
                    return bytes.len() - before;
                }
            }
            let is_whole = value.is_some_and(|value| bytes.len() >= value.end);
            if is_whole || bytes.len() < bytes.capacity() || bytes.len() - before >= TURN_BYTES {
                break;
            }
        }
        self.note(input.bytes.len() - before);
        input.bytes.len() - before
    }
}

/// Whether it is long, and far longer than the part of its request before it. The buffer of a request
/// with many long strings grows by doubling instead.
fn is_adoptable(value: &Range<usize>, request_start: usize) -> bool {
    value.len() >= ADOPT_FROM.max(value.start - request_start)
}

/// The sizes step up to the exact one, so that growing copies only a small part of the value.
fn room_for(value: &Range<usize>, arrived: usize) -> usize {
    let mut size = value.end + SLACK;
    while size > TRUST * arrived.max(BULKY) {
        size = size.div_ceil(TRUST);
    }
    size - arrived
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declared_length_is_trusted_step_by_step() {
        let (value, mut arrived, mut sizes) = (30..512 << 20, 100, Vec::new());
        while arrived < value.end {
            arrived += room_for(&value, arrived);
            sizes.push(arrived >> 10);
        }
        assert_eq!(sizes, [128, 2 << 10, 32 << 10, 512 << 10]);
    }
}
