//! Writes the parts of a file.
//!
//! Collections are written element by element. Every release loads those forms, and packs what its
//! own limits allow. The exception is a small set of integers, whose packed form has never changed.

use std::io::{self, Write};

use super::code::{Type, opcode};
use super::output::Output;
use super::{Checksum, Usage, Version, bloom, stream};
use crate::shard::{Entry, Kind, Stored};
use crate::types::{Collection, Hash, List, Set, SortedSet};
use crate::util::time::{Millis, NEVER};

pub const HEADER_LEN: usize = 9;

/// Appends [`HEADER_LEN`] bytes.
pub fn write_header(out: &mut Vec<u8>, version: Version) {
    out.extend(format!("REDIS{version:04}").bytes());
}

pub fn write_aux(out: &mut Vec<u8>, name: &str, value: impl AsRef<[u8]>) {
    let mut out = Output::new(out, false);
    out.byte(opcode::AUX);
    out.string(name.as_bytes());
    out.string(value.as_ref());
}

/// Appends a library's source code, and returns the lowest version that holds it.
pub fn write_function(out: &mut Vec<u8>, code: &[u8], compress: bool) -> Version {
    let mut out = Output::new(out, compress);
    out.byte(opcode::FUNCTION);
    out.string(code);
    Version::FUNCTIONS
}

/// Names the database of the records that follow. It may be repeated.
pub fn write_select(out: &mut Vec<u8>, database: usize) {
    let mut out = Output::new(out, false);
    out.byte(opcode::SELECT);
    out.count(database);
}

/// Says how many keys the selected database has, and how many of those have a deadline.
pub fn write_sizes(out: &mut Vec<u8>, keys: usize, with_deadline: usize) {
    let mut out = Output::new(out, false);
    out.byte(opcode::TABLE_SIZES);
    out.count(keys);
    out.count(with_deadline);
}

/// Says how the key of the next record was used.
pub fn write_usage(out: &mut Vec<u8>, usage: Usage) {
    let mut out = Output::new(out, false);
    match usage {
        Usage::Frequency(frequency) => out.bytes(&[opcode::FREQUENCY, frequency]),
        Usage::IdleSeconds(seconds) => {
            out.byte(opcode::IDLE);
            out.length(seconds);
        }
    }
}

/// Ends a file. `before` sums all of it up to this footer, or is `None` for no checksum.
pub fn write_footer(out: &mut Vec<u8>, before: Option<Checksum>) {
    let sum = before.map_or(0, |mut checksum| {
        checksum.update(&[opcode::END]);
        checksum.value()
    });
    out.push(opcode::END);
    out.extend(sum.to_le_bytes());
}

/// Appends a key's record, and returns the lowest version that holds it.
#[inline]
pub fn write_entry(out: &mut Vec<u8>, entry: &Entry, compress: bool) -> Version {
    record(&mut Output::new(out, compress), entry)
}

/// Like [`write_entry`], but in pieces of bounded size, for a value of any size.
pub fn stream_entry(sink: &mut impl Write, entry: &Entry, compress: bool) -> io::Result<Version> {
    Output::stream(sink, compress, |out| record(out, entry))
}

/// A version that holds `entry`, found without visiting its elements. It is the lowest, unless a
/// large hash has lately lost its last deadline.
#[inline]
pub fn version_for(entry: &Entry) -> Version {
    match entry.kind() {
        Kind::Hash if typed::<Hash>(entry).due() != NEVER => Version::FIELD_DEADLINES,
        Kind::Stream => stream::revision(typed(entry)).version(),
        _ => Version::BASE,
    }
}

#[inline]
fn record(out: &mut Output, entry: &Entry) -> Version {
    deadline(out, entry);
    value(out, entry, Some(entry.key()))
}

#[inline]
pub(super) fn deadline(out: &mut Output, entry: &Entry) {
    if let Some(deadline) = entry.deadline() {
        out.byte(opcode::DEADLINE);
        out.time(deadline);
    }
}

/// Writes the type, the key if given, and the value.
#[inline]
pub(super) fn value(out: &mut Output, entry: &Entry, key: Option<&[u8]>) -> Version {
    let mut begin = |value_type: Type| {
        out.byte(value_type as u8);
        if let Some(key) = key {
            out.string(key);
        }
        value_type.version()
    };
    let version;
    match entry.kind() {
        Kind::String => {
            version = begin(Type::String);
            out.string(&entry.as_string().unwrap_or_default());
        }
        Kind::List => {
            version = begin(Type::List);
            list(out, typed(entry));
        }
        Kind::Set => {
            let integers = typed::<Set>(entry).integer_array();
            version = begin(integers.map_or(Type::Set, |_| Type::SetIntset));
            match integers {
                Some((width, slots)) => intset(out, width, slots),
                None => set(out, typed(entry)),
            }
        }
        Kind::SortedSet => {
            version = begin(Type::SortedSet);
            sorted_set(out, typed(entry));
        }
        Kind::Hash => {
            let earliest = earliest_deadline(typed(entry));
            version = begin(earliest.map_or(Type::Hash, |_| Type::TimedHash));
            hash(out, typed(entry), earliest);
        }
        Kind::Bloom => {
            version = begin(Type::Module);
            bloom::write(out, typed(entry));
        }
        Kind::Stream => {
            let revision = stream::revision(typed(entry));
            version = begin(revision);
            stream::write(out, typed(entry), revision);
        }
    }
    version
}

#[inline]
fn typed<T: Stored>(entry: &Entry) -> &T {
    entry.get().expect("the type that its kind names")
}

fn list(out: &mut Output, list: &List) {
    out.count(list.len());
    list.iter().for_each(|element| out.string(element));
}

fn set(out: &mut Output, set: &Set) {
    out.count(set.len());
    set.for_each(|member| out.string(member));
}

fn intset(out: &mut Output, width: usize, slots: &[u8]) {
    let head = [width, slots.len() / width].map(|number| (number as u32).to_le_bytes());
    out.count(size_of_val(&head) + slots.len());
    out.bytes(head.as_flattened());
    out.bytes(slots);
}

fn sorted_set(out: &mut Output, set: &SortedSet) {
    out.count(set.len());
    // Redis builds its skip list fastest from the highest down.
    for (member, score) in set.iter().rev() {
        out.string(member);
        out.bytes(&score.to_le_bytes());
    }
}

fn earliest_deadline(hash: &Hash) -> Option<Millis> {
    if hash.due() == NEVER {
        return None;
    }
    let deadlines = hash.iter().map(|field| field.deadline);
    deadlines.min().filter(|&earliest| earliest != NEVER)
}

fn hash(out: &mut Output, hash: &Hash, earliest: Option<Millis>) {
    if let Some(earliest) = earliest {
        out.time(earliest);
    }
    out.count(hash.len());
    for field in hash.iter() {
        match (earliest, field.deadline) {
            (None, _) => {}
            (Some(_), NEVER) => out.length(0),
            (Some(earliest), deadline) => out.length(deadline.abs_diff(earliest) + 1),
        }
        out.string(field.name);
        out.string(field.value);
    }
}
