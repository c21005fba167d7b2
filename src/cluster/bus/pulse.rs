//! Keeps the bus from vouching for a server that serves nobody.
//!
//! The bus has a thread of its own, and would go on answering pings while a dead disk or a stuck
//! command holds every shard. No replica would then take over. So a step is sent through the engine
//! now and then, and while it is overdue the bus says nothing.

use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use crate::commands::{Conditions, Host, Readers};

/// Between two steps, and how long one may take.
const PERIOD: Duration = Duration::from_millis(200);

pub struct Pulse {
    sent: Instant,
    retired: Receiver<()>,
}

impl Pulse {
    pub fn send(host: &Host) -> Self {
        let (done, retired) = crossbeam_channel::bounded(1);
        host.submit(host.all_shards(), move |db| {
            db.mark_journal(Readers::empty(), move || _ = done.send(()));
        });
        let sent = Instant::now();
        Self { sent, retired }
    }

    /// Returns at once, unless the server is stuck. One that tells its clients `BUSY` is not.
    pub fn check(&mut self, host: &Host) {
        while self.sent.elapsed() >= PERIOD && !host.conditions().intersects(Conditions::BUSY) {
            if self.retired.recv_timeout(PERIOD).is_ok() {
                *self = Self::send(host);
            }
        }
    }
}
