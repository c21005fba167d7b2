//! The hash commands.
//!
//! An overdue field stays in its hash until upkeep reaps it or a command names it, so that no
//! command pays for a million fields that expired at once. Until then, as in Redis, `HLEN`, `HSET`
//! and `HDEL` count it, but nothing returns it or builds on it: commands that name fields go through
//! [`Db::read_hash`] or [`Db::hash_slot`], and those that list them skip the overdue.

pub mod expiry;
mod options;
pub mod read;
pub mod write;

use smallvec::SmallVec;

use crate::commands::Write;
use crate::commands::prelude::*;
use crate::types::Hash;

const HSET: Event = Event::hash("hset");
const HDEL: Event = Event::hash("hdel");

/// The fields that a command has changed.
type Names<'a> = SmallVec<[&'a [u8]; 16]>;

/// [`Write::changed`], with the fields' names for those who listen for them.
#[inline]
fn changed<'a>(
    mut hash: Write<Hash>,
    event: Event,
    names: impl IntoIterator<Item = &'a [u8], IntoIter: ExactSizeIterator>,
) {
    let names = names.into_iter();
    let count = names.len();
    if count > 0 {
        hash.slot().notify_fields(event, || names);
        hash.changed(Event::SILENT, count);
    }
}

/// Reports fields as deleted, and journals that in place of the running command.
fn deleted(mut hash: Write<Hash>, names: Names) {
    let key = hash.slot().key();
    if !names.is_empty() {
        hash.slot()
            .journal(|record| _ = record.arg("HDEL").arg(key).args(&names));
    }
    changed(hash, HDEL, names);
}

#[inline]
fn value<'h>(hash: Option<&'h Hash>, name: &[u8]) -> Option<&'h [u8]> {
    Some(hash?.get(name)?.value)
}
