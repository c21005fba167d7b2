//! The epoll back end, for where io_uring is missing or forbidden.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags};

use super::{Backend, End, Event, Intake, Outgoing, grown};
use crate::resp::Replies;

const BELL: u64 = u64::MAX;
const DOOR: u64 = u64::MAX - 1;
/// How often one socket is served in one poll, so that a busy one starves no other.
const ATTEMPTS: usize = 16;

#[derive(Default)]
struct Socket {
    fd: RawFd,
    receiving: Option<Intake>,
    outgoing: Option<Outgoing>,
    /// What epoll was last told to watch for.
    watched: Option<EventFlags>,
}

impl Socket {
    fn fd(&self) -> BorrowedFd<'_> {
        // SAFETY: it is used only while a receive or a send is under way, when the loop keeps it open.
        unsafe { BorrowedFd::borrow_raw(self.fd) }
    }
}

pub struct Epoll {
    epoll: OwnedFd,
    knows_door: bool,
    /// By slot.
    sockets: Vec<Socket>,
    to_send: Vec<usize>,
    ended: Vec<(usize, End)>,
    ready: Vec<epoll::Event>,
    buffer: Box<[u8]>,
}

impl Epoll {
    pub fn new(bell: BorrowedFd<'static>) -> io::Result<Self> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        epoll::add(
            &epoll,
            bell,
            EventData::new_u64(BELL),
            EventFlags::IN | EventFlags::ET,
        )?;
        Ok(Self {
            epoll,
            knows_door: false,
            sockets: Vec::new(),
            to_send: Vec::new(),
            ended: Vec::new(),
            ready: Vec::with_capacity(1024),
            buffer: vec![0; 64 << 10].into(),
        })
    }

    /// Tells epoll what the socket waits for, if that has changed.
    fn watch(&mut self, slot: usize) -> io::Result<()> {
        let socket = &mut self.sockets[slot];
        let mut flags = EventFlags::empty();
        flags.set(EventFlags::IN, socket.receiving.is_some());
        flags.set(EventFlags::OUT, socket.outgoing.is_some());
        let (wanted, data) = (
            Some(flags).filter(|flags| !flags.is_empty()),
            EventData::new_u64(slot as u64),
        );
        match (socket.watched, wanted) {
            (before, after) if before == after => {}
            (None, _) => epoll::add(&self.epoll, socket.fd(), data, flags)?,
            (_, None) => epoll::delete(&self.epoll, socket.fd())?,
            _ => epoll::modify(&self.epoll, socket.fd(), data, flags)?,
        }
        socket.watched = wanted;
        Ok(())
    }

    fn end_receive(&mut self, slot: usize, end: End) {
        if self.sockets[slot].receiving.take().is_some() {
            let end = if self.watch(slot).is_ok() {
                end
            } else {
                End::Failed
            };
            self.ended.push((slot, end));
        }
    }

    fn read(&mut self, slot: usize, report: &mut dyn FnMut(Event)) {
        for _ in 0..ATTEMPTS {
            match rustix::net::recv(
                self.sockets[slot].fd(),
                &mut *self.buffer,
                RecvFlags::DONTWAIT,
            ) {
                Ok((0, _)) => return self.end_receive(slot, End::Finished),
                Ok((len, _)) => {
                    report(Event::Received(slot, &self.buffer[..len]));
                    if len < self.buffer.len() {
                        return;
                    }
                }
                Err(Errno::AGAIN | Errno::INTR) => return,
                Err(_) => return self.end_receive(slot, End::Failed),
            }
        }
    }

    fn write(&mut self, slot: usize, report: &mut dyn FnMut(Event)) {
        let Some(mut outgoing) = self.sockets[slot].outgoing.take() else {
            return;
        };
        let (fd, flags) = (
            self.sockets[slot].fd(),
            SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
        );
        let written = if outgoing.replies.is_contiguous() {
            rustix::net::send(fd, &outgoing.replies.bytes()[outgoing.sent..], flags)
        } else {
            let pieces: Vec<_> = outgoing.pieces().collect();
            rustix::net::sendmsg(fd, &pieces, &mut SendAncillaryBuffer::default(), flags)
        };
        let mut result = match written {
            Err(Errno::AGAIN | Errno::INTR) => Ok(()),
            written => written
                .map(|len| outgoing.sent += len)
                .map_err(io::Error::from),
        };
        if result.is_ok() && outgoing.unsent() > 0 {
            self.sockets[slot].outgoing = Some(outgoing);
            let Err(error) = self.watch(slot) else { return };
            (outgoing, result) = (
                self.sockets[slot].outgoing.take().expect("put there above"),
                Err(error),
            );
        }
        report(Event::Sent(
            slot,
            outgoing.replies,
            result.and(self.watch(slot)),
        ));
    }
}

impl Backend for Epoll {
    fn name(&self) -> &'static str {
        "epoll"
    }

    fn watch_door(&mut self, door: BorrowedFd<'static>) {
        let (data, flags) = (
            EventData::new_u64(DOOR),
            EventFlags::IN | EventFlags::ONESHOT,
        );
        let watched = match std::mem::replace(&mut self.knows_door, true) {
            true => epoll::modify(&self.epoll, door, data, flags),
            false => epoll::add(&self.epoll, door, data, flags),
        };
        watched.expect("the door can be watched");
    }

    fn receive(&mut self, slot: usize, socket: BorrowedFd, intake: Intake) {
        let state = grown(&mut self.sockets, slot);
        (state.fd, state.receiving) = (socket.as_raw_fd(), Some(intake));
        if self.watch(slot).is_err() {
            self.end_receive(slot, End::Failed);
        }
    }

    fn stop_receiving(&mut self, slot: usize, _: BorrowedFd) {
        self.end_receive(slot, End::Stopped);
    }

    fn send(&mut self, slot: usize, socket: BorrowedFd, replies: Replies) {
        let state = grown(&mut self.sockets, slot);
        (state.fd, state.outgoing) = (socket.as_raw_fd(), Some(Outgoing { replies, sent: 0 }));
        self.to_send.push(slot);
    }

    fn unsent(&self, slot: usize) -> usize {
        self.sockets
            .get(slot)
            .and_then(|socket| socket.outgoing.as_ref())
            .map_or(0, Outgoing::unsent)
    }

    fn poll(&mut self, patience: Option<Duration>, report: &mut dyn FnMut(Event)) {
        let has_news = !self.to_send.is_empty() || !self.ended.is_empty();
        for index in 0..self.to_send.len() {
            self.write(self.to_send[index], report);
        }
        self.to_send.clear();

        // Older kernels take only whole milliseconds, in 31 bits.
        let patience = if has_news {
            Some(Duration::ZERO)
        } else {
            patience.map(|time| time.min(Duration::from_secs(60)))
        };
        let patience = patience.map(|time| Timespec {
            tv_sec: time.as_secs() as _,
            tv_nsec: time.subsec_nanos().into(),
        });
        let mut ready = std::mem::take(&mut self.ready);
        match epoll::wait(&self.epoll, spare_capacity(&mut ready), patience.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => panic!("epoll: {error}"),
        }
        for epoll::Event { flags, data, .. } in ready.drain(..) {
            let index = data.u64() as usize;
            match data.u64() {
                BELL => {}
                DOOR => report(Event::Knock),
                _ => {
                    let receiving = self.sockets[index].receiving;
                    match receiving.filter(|_| flags != EventFlags::OUT) {
                        Some(Intake::Copied) => self.read(index, report),
                        Some(Intake::Direct) => report(Event::Readable(index)),
                        None => {}
                    }
                    if flags != EventFlags::IN {
                        self.write(index, report);
                    }
                }
            }
        }
        self.ready = ready;
        self.ended
            .drain(..)
            .for_each(|(slot, end)| report(Event::ReceiveEnded(slot, end)));
    }
}
