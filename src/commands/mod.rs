//! The commands, and everything that a command can see. Nothing here knows of threads.
//!
//! A command is one row and one handler, in its family's file (`string/basic.rs` is a good one to
//! read first). Dispatch, arity checks, `COMMAND`, ACLs and routing all read the row.
//!
//! ```text
//! fn handler(db: &mut Db, args: Args, out: Reply) -> Result
//! ```
//!
//! - [`Args`] is what follows the command's name. It borrows from the request.
//! - [`Db`] is the way to every value. Each key that the row declares is within its reach, and
//!   touching any other is a bug that aborts the server: see [`KeySpec`].
//! - [`Reply`] is consumed by writing, so nobody answers twice. What was written before an `Err` is
//!   taken back, but changes are not, so fail before the first one.
//!
//! A family's folder or file exports `ROWS`, and is named in [`FAMILIES`].

pub mod acl;
mod args;
mod bitmap;
mod bloom;
mod channels;
mod client;
mod config;
mod db;
mod deadline;
mod effects;
mod error;
mod event;
mod gate;
mod geo;
mod hash;
mod host;
mod hotkeys;
mod hyperloglog;
mod indexes;
mod introspection;
mod key_spec;
mod keys;
mod latency;
pub mod list;
pub mod memory;
mod pause;
mod pop;
mod pubsub;
mod random;
mod reply;
pub mod routing;
mod row;
pub mod scan;
mod set;
mod slowlog;
mod sort;
pub mod sorted_set;
mod stats;
mod stopwatch;
mod stream;
mod string;
mod table;
pub mod tracking;

pub use self::args::{Args, ArgsBuffer, FromArg, Keyword};
pub use self::channels::{Audience, Channels, Topic};
pub use self::client::{Address, Caller, Client, ClientKind, Greeting, Profile, Replying, Status};
pub use self::db::{Blocked, Call, Db, KEY_RUN, Probe, Record, Slot, Timeout, Wait, Write};
pub use self::effects::{Effects, JournalRecord, Marker, Notice, Notices, Readers};
pub use self::error::{Error, Result};
pub use self::event::Event;
pub use self::gate::Conditions;
pub use self::host::{Chore, Host, Runtime, Services};
pub use self::key_spec::{Access, Begin, Find, Found, KeySpec, key_specs};
pub use self::keys::basic::encoding_of;
pub use self::keys::dump::open_payload;
pub use self::latency::Distribution;
pub use self::pause::Reason as PauseReason;
pub use self::reply::{Replied, Reply};
pub(crate) use self::row::commands;
pub use self::row::{Category, Flag, Flags, Handler, Row};
pub use self::stats::{ClientGauges, CommandStats, Counter, Stats};
pub use self::table::{Command, Commands, LastFound, Route};

/// The rows of this folder. `server` adds those of the folders below.
pub const FAMILIES: &[&[Row]] = &[
    // One line for each file that has rows.
    acl::admin::ROWS,
    acl::auth::ROWS,
    acl::log::ROWS,
    bitmap::ROWS,
    bitmap::field::ROWS,
    bloom::ROWS,
    bloom::create::ROWS,
    bloom::transfer::ROWS,
    config::ROWS,
    geo::ROWS,
    geo::search::ROWS,
    hotkeys::ROWS,
    hyperloglog::ROWS,
    hash::expiry::ROWS,
    hash::read::ROWS,
    hash::write::ROWS,
    introspection::ROWS,
    keys::basic::ROWS,
    keys::database::ROWS,
    keys::dump::ROWS,
    keys::expiry::ROWS,
    keys::transfer::ROWS,
    latency::ROWS,
    list::ends::ROWS,
    list::inside::ROWS,
    list::moves::ROWS,
    memory::report::ROWS,
    pubsub::ROWS,
    slowlog::ROWS,
    sorted_set::algebra::ROWS,
    sorted_set::ends::ROWS,
    sorted_set::members::ROWS,
    sorted_set::ranges::ROWS,
    sort::ROWS,
    set::algebra::ROWS,
    set::members::ROWS,
    stream::add::ROWS,
    stream::claim::ROWS,
    stream::delete::ROWS,
    stream::group::ROWS,
    stream::info::ROWS,
    stream::pending::ROWS,
    stream::range::ROWS,
    stream::read::ROWS,
    string::basic::ROWS,
    string::counter::ROWS,
    string::increx::ROWS,
    string::lcs::ROWS,
    string::range::ROWS,
    tracking::client::ROWS,
];

/// What nearly every file of commands needs.
pub mod prelude {
    pub(crate) use super::commands;
    pub use super::{Args, Db, Error, Event, FromArg, Reply, Result, Timeout, Wait};
    pub use crate::resp::{Array, Bulk, Double, Encode, Null, NullArray, Status, Writer};
    pub use crate::shard::{Entry, Key, Kind, OwnedKey};
    pub use crate::types::Collection;
    pub use crate::util::time::Millis;
}
