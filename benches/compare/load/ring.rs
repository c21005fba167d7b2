//! A fixed set of sockets on one io_uring: one system call a turn sends and receives for all.
//!
//! Each socket has a multishot receive that draws on a shared ring of buffers, and at most one
//! send in flight. Bytes queue in an outbox, which trades places with the buffer being sent.

use std::io::Error;
use std::mem;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use io_uring::types::{BufRingEntry, CancelBuilder, Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};

use super::Stream;

const BUFFERS: u16 = 256;
const BUFFER_LEN: usize = 16 * 1024;
const BUFFER_GROUP: u16 = 0;
/// Marks a send's user data. The rest of it is the socket's index.
const SEND: u64 = 1 << 63;

/// Owns all that the kernel may still touch. `Drop` cancels before freeing.
pub struct Ring {
    uring: IoUring,
    buffers: Buffers,
    sockets: Vec<Socket>,
    /// Sockets whose outbox may hold something.
    dirty: Vec<usize>,
    completions: Vec<cqueue::Entry>,
}

struct Socket {
    stream: Stream,
    outbox: Vec<u8>,
    /// Lent to the kernel, and left alone, whenever it is not empty.
    sending: Vec<u8>,
    sent: usize,
}

impl Ring {
    pub fn new(streams: impl Iterator<Item = Stream>) -> Ring {
        let socket = |stream: Stream| Socket {
            stream,
            outbox: Vec::new(),
            sending: Vec::new(),
            sent: 0,
        };
        let sockets: Vec<_> = streams.map(socket).collect();
        // Room for a send and a receive on every socket.
        let entries = (2 * sockets.len()).max(BUFFERS.into()) as u32;
        let uring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .build(entries);
        let uring = uring.expect("the load generator needs io_uring, and Linux 6.1 or later");
        let buffers = Buffers::new();
        // SAFETY: the list is page-aligned, and outlives every receive: `Drop` cancels them.
        let registered = unsafe {
            let list = buffers.list as u64;
            uring
                .submitter()
                .register_buf_ring_with_flags(list, BUFFERS, BUFFER_GROUP, 0)
        };
        registered.unwrap();
        let mut ring = Ring {
            uring,
            buffers,
            sockets,
            dirty: Vec::new(),
            completions: Vec::new(),
        };
        (0..ring.sockets.len()).for_each(|index| ring.start_receiving(index));
        ring
    }

    /// What is appended here goes out on the next turn.
    pub fn outbox(&mut self, index: usize) -> &mut Vec<u8> {
        self.dirty.push(index);
        &mut self.sockets[index].outbox
    }

    /// Sends, waits, and gives `received` each arrival with its socket's index and outbox. No bytes
    /// means that the peer hung up. Returns false if nothing happened in time.
    pub fn turn(
        &mut self,
        patience: Duration,
        mut received: impl FnMut(usize, &[u8], &mut Vec<u8>),
    ) -> bool {
        while let Some(index) = self.dirty.pop() {
            let socket = &mut self.sockets[index];
            if socket.sending.is_empty() && !socket.outbox.is_empty() {
                socket.stream.seal(&mut socket.outbox);
                mem::swap(&mut socket.sending, &mut socket.outbox);
                self.start_sending(index);
            }
        }
        let timeout = Timespec::from(patience);
        match self
            .uring
            .submitter()
            .submit_with_args(1, &SubmitArgs::new().timespec(&timeout))
        {
            Err(error) if error.raw_os_error() == Some(libc::ETIME) => return false,
            Err(error) if error.raw_os_error() != Some(libc::EINTR) => panic!("io_uring: {error}"),
            _ => {}
        }
        let mut completions = mem::take(&mut self.completions);
        completions.extend(self.uring.completion());
        for done in completions.drain(..) {
            let index = (done.user_data() & !SEND) as usize;
            let len = match done.result() {
                code if code == -libc::ENOBUFS => None,
                code if code < 0 => panic!("connection: {}", Error::from_raw_os_error(-code)),
                len => Some(len as usize),
            };
            if done.user_data() & SEND != 0 {
                self.finish_sending(index, len.unwrap_or(0));
                continue;
            }
            if let Some(len) = len {
                let Socket { stream, outbox, .. } = &mut self.sockets[index];
                match cqueue::buffer_select(done.flags()) {
                    Some(id) => self.buffers.lend(id, len, |bytes| {
                        stream.open(bytes, |bytes| received(index, bytes, outbox))
                    }),
                    None => received(index, &[], outbox),
                }
                self.dirty.push(index);
            }
            if !cqueue::more(done.flags()) && len != Some(0) {
                self.start_receiving(index);
            }
        }
        self.completions = completions;
        true
    }

    fn start_receiving(&mut self, index: usize) {
        let fd = Fd(self.sockets[index].stream.socket.as_raw_fd());
        self.push(
            opcode::RecvMulti::new(fd, BUFFER_GROUP)
                .build()
                .user_data(index as u64),
        );
    }

    fn start_sending(&mut self, index: usize) {
        let Socket {
            stream,
            sending,
            sent,
            ..
        } = &self.sockets[index];
        let rest = &sending[*sent..];
        let len = u32::try_from(rest.len()).unwrap_or(u32::MAX);
        let send = opcode::Send::new(Fd(stream.socket.as_raw_fd()), rest.as_ptr(), len);
        self.push(send.build().user_data(index as u64 | SEND));
    }

    fn finish_sending(&mut self, index: usize, len: usize) {
        let socket = &mut self.sockets[index];
        socket.sent += len;
        if socket.sent < socket.sending.len() {
            return self.start_sending(index);
        }
        socket.sending.clear();
        socket.sent = 0;
        self.dirty.push(index);
    }

    fn push(&mut self, entry: squeue::Entry) {
        // SAFETY: an entry names only a socket, its `sending` bytes and the buffers. `self` keeps
        // them all in place until the entry completes or `Drop` has cancelled it.
        unsafe { self.uring.submission().push(&entry) }.expect("the queue has room for all");
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // Fails only when there was nothing to cancel.
        let _ = self
            .uring
            .submitter()
            .register_sync_cancel(None, CancelBuilder::any());
    }
}

/// The list from which the kernel takes buffers, and the buffers themselves.
#[repr(C, align(65536))]
struct Memory {
    list: [BufRingEntry; BUFFERS as usize],
    bytes: [[u8; BUFFER_LEN]; BUFFERS as usize],
}

/// Reached only through raw pointers, since the kernel writes to it meanwhile.
struct Buffers {
    /// The start of a [`Memory`].
    list: *mut BufRingEntry,
    tail: u16,
}

impl Buffers {
    fn new() -> Buffers {
        let list = Box::into_raw(Box::<Memory>::new_zeroed()).cast();
        let mut buffers = Buffers { list, tail: 0 };
        (0..BUFFERS).for_each(|id| buffers.provide(id));
        buffers
    }

    /// Shows `read` the buffer that a completion named, then gives it back to the kernel.
    fn lend(&mut self, id: u16, len: usize, read: impl FnOnce(&[u8])) {
        // SAFETY: the kernel has put `len` bytes there, and stays out until it is provided again.
        read(unsafe { &(&*self.buffer(id))[..len] });
        self.provide(id);
    }

    fn buffer(&self, id: u16) -> *mut [u8; BUFFER_LEN] {
        // SAFETY: `list` points at a live `Memory`, and the index is checked.
        unsafe { &raw mut (*self.list.cast::<Memory>()).bytes[usize::from(id)] }
    }

    fn provide(&mut self, id: u16) {
        // SAFETY: the slot is inside the list. The kernel reads the list only during this thread's
        // own system calls (`DEFER_TASKRUN`), so never while this reference lives.
        let entry = unsafe { &mut *self.list.add(usize::from(self.tail % BUFFERS)) };
        entry.set_addr(self.buffer(id) as u64);
        entry.set_len(BUFFER_LEN as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the tail is an aligned `u16` inside the list's first entry.
        let tail = unsafe { AtomicU16::from_ptr(BufRingEntry::tail(self.list).cast_mut()) };
        tail.store(self.tail, Ordering::Release);
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `Box::into_raw`, and all zeros are a valid `Memory`.
        drop(unsafe { Box::from_raw(self.list.cast::<Memory>()) });
    }
}
