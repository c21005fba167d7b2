//! Listeners and I/O loops. They move bytes, and know nothing of what commands mean.
//!
//! ```text
//! back end ──events──▶ clients ──queue──▶ event loop ──batch──▶ engine
//! (io_uring, epoll) ◀──sends── clients ◀──────── inbox ◀──retired───┘
//! ```
//!
//! Every thread runs the same loop. By default the workers have the connections. With `io-threads`,
//! threads that own no shard have them, and the workers' loops only wait for long work.

mod admission;
mod backend;
mod balance;
mod clients;
mod connection;
mod door;
mod event_loop;
mod gathering;
mod intake;
mod listener;
mod pace;
mod portion;

use std::io;

pub use self::admission::is_shut_out;
pub use self::backend::Backend;
use self::backend::{Epoll, Uring};
pub use self::balance::Loads;
pub use self::door::Door;
pub use self::event_loop::{EventLoop, turn_current_loop};
pub use self::listener::Listener;
use crate::config::IoBackend;
use crate::engine::{Engine, Inbox};

/// What the loops share.
pub struct Network {
    pub engine: &'static Engine,
    pub door: &'static Door,
    /// Of the loops that have connections, which are the first threads.
    pub loads: Loads,
}

/// Opens a back end for the calling thread. With it comes the reason, if io_uring was refused.
pub fn open_backend(
    choice: IoBackend,
    inbox: &'static Inbox,
) -> io::Result<(Box<dyn Backend>, Option<io::Error>)> {
    let refusal = match (choice != IoBackend::Epoll).then(|| Uring::new(inbox.bell())) {
        Some(Ok(uring)) => return Ok((Box::new(uring), None)),
        Some(Err(error)) if choice == IoBackend::Uring => return Err(error),
        refusal => refusal.and_then(Result::err),
    };
    Ok((Box::new(Epoll::new(inbox.bell())?), refusal))
}
