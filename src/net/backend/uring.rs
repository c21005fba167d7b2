//! The io_uring back end, for Linux 6.1 and later.
//!
//! Receives are multishot: armed once, they report again and again. One system call a
//! turn makes all the sends and collects all that has arrived. The kernel does that work only when
//! asked (`DEFER_TASKRUN`) and raises a flag when it has some, so polling takes no system call.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};

use super::buffer_ring::{self, BufferRing};
use super::{Backend, End, Event, Intake, Outgoing, grown};
use crate::resp::Replies;

const SUBMISSIONS: u32 = 512;
const COMPLETIONS: u32 = 4096;

// What a completion is for: the low byte of its user data. The rest is a slot.
const DOOR: u8 = 0;
const RECEIVE: u8 = 1;
const SEND: u8 = 2;
const CANCEL: u8 = 3;
const BELL: u8 = 4;

/// Owns all that the kernel may touch for one send. None of it moves when the struct does.
struct Sending {
    socket: Fd,
    outgoing: Outgoing,
    /// For replies in several pieces.
    message: Option<(Box<libc::msghdr>, Vec<libc::iovec>)>,
}

pub struct Uring {
    ring: IoUring,
    buffers: BufferRing,
    /// By slot.
    sends: Vec<Option<Sending>>,
    completions: Vec<cqueue::Entry>,
    bell: BorrowedFd<'static>,
}

impl Uring {
    /// Only the calling thread may use it.
    pub fn new(bell: BorrowedFd<'static>) -> io::Result<Self> {
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .setup_submit_all()
            .setup_cqsize(COMPLETIONS)
            .build(SUBMISSIONS)?;
        let buffers = BufferRing::register(&ring)?;
        let mut uring = Self {
            ring,
            buffers,
            sends: Vec::new(),
            completions: Vec::new(),
            bell,
        };
        uring.watch_bell();
        Ok(uring)
    }

    fn watch_bell(&mut self) {
        let poll = opcode::PollAdd::new(Fd(self.bell.as_raw_fd()), libc::POLLIN as u32).multi(true);
        // SAFETY: a poll refers to no memory.
        unsafe { self.push(poll.build(), BELL, 0) };
    }

    /// # Safety
    /// Any memory that `entry` refers to stays valid until its completion is handled.
    unsafe fn push(&mut self, entry: squeue::Entry, kind: u8, slot: usize) {
        let entry = entry.user_data(user_data(kind, slot));
        // SAFETY: as the caller promised.
        while unsafe { self.ring.submission().push(&entry) }.is_err() {
            check(self.ring.submit());
        }
    }

    /// Sends what is left of the slot's replies.
    fn continue_sending(&mut self, slot: usize) {
        let sending = self.sends[slot].as_mut().expect("a send under way");
        let Outgoing { replies, sent } = &sending.outgoing;
        let entry = if replies.is_contiguous() {
            let rest = &replies.bytes()[*sent..];
            let len = rest.len().min(i32::MAX as usize) as u32;
            opcode::Send::new(sending.socket, rest.as_ptr(), len)
                .flags(libc::MSG_NOSIGNAL)
                .build()
        } else {
            let raw = |piece: io::IoSlice| libc::iovec {
                iov_base: piece.as_ptr().cast_mut().cast(),
                iov_len: piece.len(),
            };
            let mut pieces: Vec<_> = sending.outgoing.pieces().map(raw).collect();
            // SAFETY: all zeros is an empty header.
            let mut header: Box<libc::msghdr> = Box::new(unsafe { std::mem::zeroed() });
            (header.msg_iov, header.msg_iovlen) = (pieces.as_mut_ptr(), pieces.len() as _);
            let (header, _) = sending.message.insert((header, pieces));
            opcode::SendMsg::new(sending.socket, &raw const **header)
                .flags(libc::MSG_NOSIGNAL as u32)
                .build()
        };
        // SAFETY: `sends` owns the bytes and the header, and changes neither until the completion.
        // `Drop` leaks them.
        unsafe { self.push(entry, SEND, slot) };
    }

    fn complete(&mut self, completion: &cqueue::Entry, report: &mut dyn FnMut(Event)) {
        let (kind, slot) = (
            completion.user_data() as u8,
            (completion.user_data() >> 8) as usize,
        );
        let (result, is_armed) = (completion.result(), cqueue::more(completion.flags()));
        let error = || io::Error::from_raw_os_error(-result);
        match kind {
            RECEIVE => {
                if let Some(id) = cqueue::buffer_select(completion.flags()) {
                    let pass_on = |bytes: &[u8]| report(Event::Received(slot, bytes));
                    // SAFETY: each completion is handled once.
                    unsafe { self.buffers.consume(id, result.max(0) as usize, pass_on) };
                } else if result > 0 {
                    report(Event::Readable(slot));
                }
                if -result == libc::ENOBUFS {
                    self.buffers.offer_another();
                }
                let end = match -result {
                    _ if is_armed => return,
                    0 => End::Finished,
                    ..0 | libc::ENOBUFS | libc::ECANCELED => End::Stopped,
                    _ => End::Failed,
                };
                report(Event::ReceiveEnded(slot, end));
            }
            SEND => {
                let outgoing = &mut self.sends[slot]
                    .as_mut()
                    .expect("a send under way")
                    .outgoing;
                outgoing.sent += result.max(0) as usize;
                if result >= 0 && outgoing.unsent() > 0 {
                    return self.continue_sending(slot);
                }
                let replies = self.sends[slot]
                    .take()
                    .expect("found above")
                    .outgoing
                    .replies;
                report(Event::Sent(
                    slot,
                    replies,
                    if result < 0 { Err(error()) } else { Ok(()) },
                ));
            }
            DOOR => report(Event::Knock),
            BELL if !is_armed => self.watch_bell(),
            _ => {}
        }
    }
}

impl Backend for Uring {
    fn name(&self) -> &'static str {
        "io_uring"
    }

    fn watch_door(&mut self, door: BorrowedFd<'static>) {
        let poll = opcode::PollAdd::new(Fd(door.as_raw_fd()), libc::POLLIN as u32);
        // SAFETY: a poll refers to no memory.
        unsafe { self.push(poll.build(), DOOR, 0) };
    }

    fn receive(&mut self, slot: usize, socket: BorrowedFd, intake: Intake) {
        let socket = Fd(socket.as_raw_fd());
        let entry = match intake {
            Intake::Copied => opcode::RecvMulti::new(socket, buffer_ring::GROUP).build(),
            // A multishot poll would not report bytes that the last read left behind.
            Intake::Direct => opcode::PollAdd::new(socket, libc::POLLIN as u32).build(),
        };
        // SAFETY: it refers only to the buffer ring, which is never freed.
        unsafe { self.push(entry, RECEIVE, slot) };
    }

    fn stop_receiving(&mut self, slot: usize, _: BorrowedFd) {
        let cancel = opcode::AsyncCancel::new(user_data(RECEIVE, slot));
        // SAFETY: a cancellation refers to no memory.
        unsafe { self.push(cancel.build(), CANCEL, slot) };
    }

    fn send(&mut self, slot: usize, socket: BorrowedFd, replies: Replies) {
        let place = grown(&mut self.sends, slot);
        assert!(place.is_none(), "a second send on one socket");
        let outgoing = Outgoing { replies, sent: 0 };
        *place = Some(Sending {
            socket: Fd(socket.as_raw_fd()),
            outgoing,
            message: None,
        });
        self.continue_sending(slot);
    }

    fn unsent(&self, slot: usize) -> usize {
        self.sends
            .get(slot)
            .and_then(Option::as_ref)
            .map_or(0, |sending| sending.outgoing.unsent())
    }

    fn poll(&mut self, patience: Option<Duration>, report: &mut dyn FnMut(Event)) {
        let queue = self.ring.submission();
        let has_work = !queue.is_empty() || queue.taskrun() || queue.cq_overflow();
        drop(queue);
        check(match patience {
            Some(Duration::ZERO) if has_work => self.ring.submit(),
            Some(Duration::ZERO) => Ok(0),
            Some(patience) => {
                let patience = Timespec::from(patience);
                self.ring
                    .submitter()
                    .submit_with_args(1, &SubmitArgs::new().timespec(&patience))
            }
            None => self.ring.submit_and_wait(1),
        });
        let mut completions = std::mem::take(&mut self.completions);
        completions.extend(self.ring.completion());
        completions
            .drain(..)
            .for_each(|completion| self.complete(&completion, report));
        self.completions = completions;
    }
}

impl Drop for Uring {
    fn drop(&mut self) {
        // The kernel closes a ring in its own time, and may read these until then.
        std::mem::take(&mut self.sends).leak();
    }
}

fn user_data(kind: u8, slot: usize) -> u64 {
    (slot as u64) << 8 | u64::from(kind)
}

/// Errors that only mean "try again" are let pass. Any other means that the ring is beyond use.
fn check(entered: io::Result<usize>) {
    if let Err(error) = entered {
        let passing = [libc::EINTR, libc::ETIME, libc::EBUSY, libc::EAGAIN];
        assert!(
            error
                .raw_os_error()
                .is_some_and(|code| passing.contains(&code)),
            "io_uring: {error}"
        );
    }
}
