//! The forms of a snapshot that is sent to a replica. They differ only in the header, in hashes whose
//! fields expire, which Valkey and Redis added after they had parted, and in streams' consumers.

use std::io::{self, Write};

use super::code::{Type, VALKEY_TIMED_HASH};
use super::output::Output;
use super::{Version, stream, stream_entry, write_entry, write_header};
use crate::shard::Entry;
use crate::types::{Collection, Hash, Stream};
use crate::util::time::NEVER;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Redis,
    /// For a server that may be Redis 7.0, which cannot read when a consumer was last active.
    Redis7,
    /// That of Valkey 9 and later.
    Valkey,
}

/// A value that a dialect writes in a way of its own.
enum Form<'a> {
    ValkeyHash(&'a Hash),
    StreamWithoutActivity(&'a Stream),
}

impl Dialect {
    /// For a stream that cannot go back to amend it.
    pub fn header(self) -> Vec<u8> {
        let mut header = Vec::new();
        match self {
            Self::Redis | Self::Redis7 => write_header(&mut header, Version::FUNCTIONS),
            Self::Valkey => header.extend(format!("VALKEY{:03}", Version::VALKEY).bytes()),
        }
        header
    }

    /// See [`write_entry`].
    #[inline]
    pub fn write_entry(self, out: &mut Vec<u8>, entry: &Entry, compress: bool) -> Version {
        match self.own_form(entry) {
            Some(form) => form.write(&mut Output::new(out, compress), entry),
            None => write_entry(out, entry, compress),
        }
    }

    /// See [`stream_entry`].
    pub fn stream_entry(
        self,
        sink: &mut impl Write,
        entry: &Entry,
        compress: bool,
    ) -> io::Result<Version> {
        match self.own_form(entry) {
            Some(form) => Output::stream(sink, compress, |out| form.write(out, entry)),
            None => stream_entry(sink, entry, compress),
        }
    }

    #[inline]
    fn own_form(self, entry: &Entry) -> Option<Form<'_>> {
        match self {
            Self::Redis => None,
            Self::Redis7 => (entry.get())
                .filter(|it| stream::revision(it) == Type::StreamWithActivity)
                .map(Form::StreamWithoutActivity),
            Self::Valkey => (entry.get::<Hash>())
                .filter(|hash| hash.due() != NEVER)
                .map(Form::ValkeyHash),
        }
    }
}

impl Form<'_> {
    fn write(&self, out: &mut Output, entry: &Entry) -> Version {
        super::encode::deadline(out, entry);
        match self {
            Self::ValkeyHash(hash) => timed_hash(out, entry, hash),
            Self::StreamWithoutActivity(value) => {
                let revision = Type::StreamWithCounters;
                out.byte(revision as u8);
                out.string(entry.key());
                stream::write(out, value, revision);
                revision.version()
            }
        }
    }
}

fn timed_hash(out: &mut Output, entry: &Entry, hash: &Hash) -> Version {
    out.byte(VALKEY_TIMED_HASH);
    out.string(entry.key());
    out.count(hash.len());
    for field in hash.iter() {
        out.string(field.name);
        out.string(field.value);
        out.time(if field.deadline == NEVER {
            -1
        } else {
            field.deadline
        });
    }
    Version::VALKEY
}
