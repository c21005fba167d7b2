//! Moves bytes between sockets and a loop, on io_uring or on epoll. Both report the same events.

mod buffer_ring;
mod epoll;
mod uring;

use std::io::{self, IoSlice};
use std::os::fd::BorrowedFd;
use std::time::Duration;

pub use self::epoll::Epoll;
pub use self::uring::Uring;
use super::intake::Intake;
use crate::resp::Replies;

/// A connection is named by its slot.
pub enum Event<'a> {
    /// Someone is at the door.
    Knock,
    Received(usize, &'a [u8]),
    /// In place of `Received`, for [`Intake::Direct`].
    Readable(usize),
    /// Nothing more comes until `receive` is called again.
    ReceiveEnded(usize, End),
    /// Everything has been sent, or never will be. The buffer comes back.
    Sent(usize, Replies, io::Result<()>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// As asked, or for reasons of the back end's own.
    Stopped,
    /// The peer has no more to say, but may still be listening.
    Finished,
    Failed,
}

/// A socket must stay open, and its slot its own, until its receive has ended and its send is back.
pub trait Backend {
    fn name(&self) -> &'static str;

    /// Reports one knock, once `door` is readable.
    fn watch_door(&mut self, door: BorrowedFd<'static>);

    fn receive(&mut self, slot: usize, socket: BorrowedFd, intake: Intake);

    fn stop_receiving(&mut self, slot: usize, socket: BorrowedFd);

    /// Queues a send for the next `poll`. A socket has one at a time.
    fn send(&mut self, slot: usize, socket: BorrowedFd, replies: Replies);

    /// How much of that send the kernel has yet to take.
    fn unsent(&self, slot: usize) -> usize;

    /// Does what is queued, and reports events. If there are none it waits for `patience`, where
    /// `None` is for ever, or until the bell rings.
    fn poll(&mut self, patience: Option<Duration>, report: &mut dyn FnMut(Event));
}

/// A send that is under way.
struct Outgoing {
    replies: Replies,
    sent: usize,
}

impl Outgoing {
    fn unsent(&self) -> usize {
        self.replies.size() - self.sent
    }

    /// The next pieces, as many as one system call takes.
    fn pieces(&self) -> impl Iterator<Item = IoSlice<'_>> {
        self.replies
            .pieces(self.sent)
            .take(libc::UIO_MAXIOV as usize)
            .map(IoSlice::new)
    }
}

/// The entry for `slot`, in a table that grows as need be.
fn grown<T: Default>(table: &mut Vec<T>, slot: usize) -> &mut T {
    if slot >= table.len() {
        table.resize_with(slot + 1, T::default);
    }
    &mut table[slot]
}
