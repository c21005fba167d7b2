//! Shares the machine's cores between a server and its load.
//!
//! A process inherits the cores of the thread that starts it, so [`confine`] serves for both.

use std::sync::LazyLock;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Read once, before any thread is confined.
static ALLOWED: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let allowed = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU)
        .filter(|&core| allowed.is_set(core))
        .collect()
});

/// What the server gets.
#[derive(Clone, Copy, PartialEq)]
pub enum Cores {
    One,
    Half,
    /// Nothing is pinned, and the load competes with the server.
    All,
}

impl Cores {
    pub fn server(self) -> &'static [usize] {
        match self {
            Cores::One => &ALLOWED[..1],
            Cores::Half => &ALLOWED[..(ALLOWED.len() / 2).max(1)],
            Cores::All => &ALLOWED,
        }
    }

    pub fn load(self) -> &'static [usize] {
        match self {
            Cores::All => &ALLOWED,
            _ if ALLOWED.len() == 1 => &ALLOWED,
            _ => &ALLOWED[ALLOWED.len() / 2..],
        }
    }

    /// Enough threads that the load is not what limits the server.
    pub fn load_threads(self) -> usize {
        match self {
            Cores::One => self.load().len().min(2),
            Cores::Half => self.load().len(),
            Cores::All => Cores::Half.load().len(),
        }
    }

    /// One for each core that the load leaves, up to the most that Redis accepts.
    pub fn io_threads(self) -> usize {
        let cores = if self == Cores::All {
            Cores::Half
        } else {
            self
        };
        cores.server().len().min(128)
    }
}

/// Keeps the calling thread, and all that it starts, on these cores.
pub fn confine(cores: &[usize]) {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    sched_setaffinity(None, &set).unwrap();
}
