//! One client's state, and the commands about it. It sees bytes in, and never a socket.

mod admission;
mod client;
mod connection;
mod feed;
mod plan;
mod routing;
mod transaction;

use std::ops::Range;
use std::sync::Arc;

pub use self::client::list::describe;
pub use self::feed::Feed;
pub use self::plan::{Pause, Planner};
use self::transaction::Multi;
use crate::commands::acl::Guard;
use crate::commands::{Caller, Client, Command, Host, LastFound, Row, Status};
use crate::replication::Replication;
use crate::resp::{Input, Parser};

pub const FAMILIES: &[&[Row]] = &[
    client::ROWS,
    client::control::ROWS,
    client::list::ROWS,
    connection::ROWS,
    transaction::ROWS,
];

pub struct Session {
    pub client: Arc<Client>,
    pub caller: Caller,
    /// The name that its TLS certificate has just proved.
    pub certified_name: Option<String>,
    guard: Guard,
    parser: Parser,
    multi: Multi,
    /// While a transaction is open: how much of the planned input is its.
    open_bytes: usize,
    last_command: Option<&'static Command>,
    last_found: LastFound,
    commands: usize,
    shares: usize,
}

impl Session {
    pub fn new(client: Arc<Client>) -> Self {
        Self {
            client,
            caller: Caller::default(),
            certified_name: None,
            guard: Guard::default(),
            parser: Parser::default(),
            multi: Multi::default(),
            open_bytes: 0,
            last_command: None,
            last_found: LastFound::default(),
            commands: 0,
            shares: 0,
        }
    }

    /// The memory held by requests that wait for `EXEC`.
    pub fn queued_bytes(&self) -> usize {
        self.multi.queued_bytes()
    }

    /// Whether pushes may be on their way to this client's present address.
    pub fn is_listening(&self) -> bool {
        self.caller.is_subscribed
            || self.caller.is_monitor
            || self.caller.is_replica
            || !self.caller.tracking.is_empty()
    }

    #[inline]
    pub fn is_watching(&self) -> bool {
        self.multi.is_watching()
    }

    #[inline]
    pub fn must_log_in(&self) -> bool {
        self.guard.must_log_in() && !self.caller.is_replaying
    }

    /// See [`Parser::awaited`].
    pub fn awaited(&self, input: &Input) -> Option<Range<usize>> {
        self.parser.awaited(&input.bytes, input.start)
    }

    /// Fills in what the session knows.
    #[inline]
    pub fn describe(&self, status: &mut Status) {
        (status.caller, status.last_command) = (self.caller, self.last_command);
        (status.commands, status.shares) = (self.commands, self.shares);
        self.multi.describe(status);
    }

    /// Withdraws the client from everything, once it has no step left in the order.
    pub fn close(self, host: &Host) {
        if self.caller.is_subscribed {
            host.channels.write().unsubscribe_from_all(&self.client);
        }
        if self.caller.is_monitor {
            host.set_monitoring(&self.client, false);
        }
        if !self.caller.tracking.is_empty() {
            host.tracking.stop(self.client.id);
        }
        host.clients.remove(&self.client.id);
        if self.caller.is_replica {
            Replication::of(host).detach(self.client.id);
        }
    }
}
