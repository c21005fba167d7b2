//! The small form of a hash: its fields end to end, in the order they were added.
//!
//! ```text
//! plain   [record][record]...[lengths][lengths]...
//! timed   [earliest deadline][record][deadline][record][deadline]...[lengths][lengths]...
//! record  [name][value]
//! ```
//!
//! The lengths of a name and of its value are a byte each. They lie apart from the records, so that
//! a search knows where the next record is without waiting for a load from this one. If either
//! string is too long for that, both bytes are [`LONG`] and the record begins with four-byte lengths.
//!
//! The first deadline makes a hash timed for good. The block's count is `fields << 1 | timed`.

use std::ops::Range;

use super::Field;
use crate::types::Packed;
use crate::types::prefix::Scratch;
use crate::util::bytes::same;
use crate::util::time::{Millis, NEVER};

const TIMED: usize = 1;
const ONE_FIELD: usize = 2;
const TIME: usize = size_of::<Millis>();
const LONG: u8 = u8::MAX;

type Lengths = [u8; 2];
type LongLengths = [[u8; 4]; 2];

#[inline]
pub fn len(bytes: &Packed) -> usize {
    bytes.count() / ONE_FIELD
}

#[inline]
pub fn is_timed(bytes: &Packed) -> bool {
    bytes.count() & TIMED != 0
}

/// The earliest deadline.
#[inline]
pub fn due(bytes: &Packed) -> Millis {
    time(&bytes[..time_width(bytes)])
}

#[inline]
pub fn fields(bytes: &Packed) -> impl Iterator<Item = Field<'_>> + Clone {
    records(bytes).map(|record| record.field(bytes))
}

pub fn nth(bytes: &Packed, index: usize) -> Option<Field<'_>> {
    Some(records(bytes).nth(index)?.field(bytes))
}

#[inline]
pub fn get<'a>(bytes: &'a Packed, name: &[u8]) -> Option<Field<'a>> {
    Some(find(bytes, name)?.field(bytes))
}

#[inline]
pub fn value_mut<'a>(bytes: &'a mut Packed, name: &[u8]) -> Option<&'a mut [u8]> {
    let value = find(bytes, name)?.value;
    Some(&mut bytes[value])
}

/// Packs fields whose names are distinct.
pub fn pack<'a>(fields: impl ExactSizeIterator<Item = Field<'a>> + Clone) -> Packed {
    let due = earliest(fields.clone());
    pack_as(fields, (due != NEVER).then_some(due))
}

#[inline]
pub fn insert(bytes: &mut Packed, field: Field) -> bool {
    make_room_for(bytes, field.deadline);
    let Some(old) = find(bytes, field.name) else {
        append(bytes, field);
        track_due(bytes, NEVER, field.deadline);
        return true;
    };
    if old.value.len() == field.value.len() {
        bytes[old.value.clone()].copy_from_slice(field.value);
        retime(bytes, &old, field.deadline);
        return false;
    }
    let (old_deadline, at) = (old.field(bytes).deadline, lengths_at(bytes, old.index));
    encode(field, time_width(bytes), |lengths, record| {
        bytes[at].copy_from_slice(&lengths);
        bytes.splice(old.whole, record);
    });
    track_due(bytes, old_deadline, field.deadline);
    false
}

pub fn set_deadline(bytes: &mut Packed, name: &[u8], deadline: Millis) -> bool {
    make_room_for(bytes, deadline);
    find(bytes, name)
        .inspect(|record| retime(bytes, record, deadline))
        .is_some()
}

pub fn remove(bytes: &mut Packed, name: &[u8]) -> bool {
    let Some(record) = find(bytes, name) else {
        return false;
    };
    let (deadline, lengths) = (
        record.field(bytes).deadline,
        lengths_at(bytes, record.index),
    );
    bytes.copy_within(record.whole.end..lengths.start, record.whole.start);
    bytes.splice(lengths.start - record.whole.len()..lengths.end, &[]);
    bytes.set_count(bytes.count() - ONE_FIELD);
    track_due(bytes, deadline, NEVER);
    true
}

pub fn reap(bytes: &mut Packed, now: Millis, removed: &mut dyn FnMut(&[u8])) {
    if due(bytes) < now {
        let (overdue, alive): (Vec<_>, _) = fields(bytes).partition(|field| field.deadline < now);
        overdue.iter().for_each(|field| removed(field.name));
        *bytes = timed(alive);
    }
}

/// Where a field's parts are in the block.
#[derive(Clone)]
struct Record {
    index: usize,
    /// With the deadline.
    whole: Range<usize>,
    name: Range<usize>,
    value: Range<usize>,
}

impl Record {
    #[inline]
    fn field<'a>(&self, bytes: &'a [u8]) -> Field<'a> {
        Field {
            name: &bytes[self.name.clone()],
            value: &bytes[self.value.clone()],
            deadline: time(&bytes[self.value.end..self.whole.end]),
        }
    }
}

#[inline]
fn records(bytes: &Packed) -> impl Iterator<Item = Record> + Clone {
    let time_width = time_width(bytes);
    let (column, _) = bytes[lengths_at(bytes, 0).start..].as_chunks();
    let (bytes, mut end) = (&**bytes, time_width);
    column.iter().enumerate().map(move |(index, &lengths)| {
        let start = end;
        let (name, [name_len, value_len]) = match lengths {
            [LONG, _] => (start + size_of::<LongLengths>(), long_lengths(bytes, start)),
            short => (start, Lengths::map(short, usize::from)),
        };
        let value = name + name_len;
        end = name + (name_len + value_len + time_width);
        Record {
            index,
            whole: start..end,
            name: name..value,
            value: value..value + value_len,
        }
    })
}

#[cold]
fn long_lengths(bytes: &[u8], start: usize) -> [usize; 2] {
    let (lengths, _) = bytes[start..].as_chunks();
    [0, 1].map(|at| u32::from_le_bytes(lengths[at]) as usize)
}

/// Names tend to share their beginnings, so the word that ends with a name is compared first.
#[inline(always)]
fn find(bytes: &Packed, name: &[u8]) -> Option<Record> {
    const WORD: usize = size_of::<u64>();
    let tail = &name[name.len().saturating_sub(WORD)..];
    let shift_in = |(word, mask): (u64, u64), &byte| {
        (word >> 8 | u64::from(byte) << 56, mask >> 8 | 0xff << 56)
    };
    let (wanted, mask) = match name.last_chunk() {
        Some(word) => (u64::from_le_bytes(*word), u64::MAX),
        None => tail.iter().fold((0, 0), shift_in),
    };
    let block = &**bytes;
    let may_end_at = |end: usize| {
        let word = block[..end].last_chunk();
        word.is_none_or(|word| u64::from_le_bytes(*word) & mask == wanted)
    };
    records(bytes)
        .find(|record| may_end_at(record.name.end) && same(&block[record.name.clone()], name))
}

/// Where the lengths of the field at `index` are.
#[inline]
fn lengths_at(bytes: &Packed, index: usize) -> Range<usize> {
    let start = bytes.len() - (len(bytes) - index) * size_of::<Lengths>();
    start..start + size_of::<Lengths>()
}

#[inline]
fn lengths(field: Field) -> Lengths {
    let (name, value) = (field.name.len(), field.value.len());
    match name.max(value) < LONG.into() {
        true => [name as u8, value as u8],
        false => [LONG; 2],
    }
}

/// Lends `write` a field's lengths, and the parts that, joined, are its record and deadline.
#[inline]
fn encode(field: Field, time_width: usize, write: impl FnOnce(Lengths, &[&[u8]])) {
    let (lengths, deadline) = (lengths(field), field.deadline.to_le_bytes());
    let long: LongLengths = [field.name, field.value].map(|text| (text.len() as u32).to_le_bytes());
    let parts = [long.as_flattened(), field.name, field.value, &deadline];
    write(
        lengths,
        &parts[usize::from(lengths[0] != LONG)..3 + time_width / TIME],
    );
}

#[inline]
fn append(bytes: &mut Packed, field: Field) {
    let column = lengths_at(bytes, 0).start..bytes.len();
    encode(field, time_width(bytes), |lengths, record| {
        // The block is resized once, and the column moves once.
        let size = record.iter().map(|part| part.len()).sum::<usize>();
        bytes.open(column.end, size + size_of::<Lengths>());
        bytes.copy_within(column.clone(), column.start + size);
        record.iter().fold(column.start, |at, part| {
            bytes[at..at + part.len()].copy_from_slice(part);
            at + part.len()
        });
        bytes[column.end + size..].copy_from_slice(&lengths);
    });
    bytes.set_count(bytes.count() + ONE_FIELD);
}

/// The block has room for `deadline`.
#[inline]
fn retime(bytes: &mut Packed, record: &Record, deadline: Millis) {
    let at = record.value.end..record.whole.end;
    let old = time(&bytes[at.clone()]);
    if deadline != old {
        bytes[at].copy_from_slice(&deadline.to_le_bytes());
        track_due(bytes, old, deadline);
    }
}

#[inline]
fn time_width(bytes: &Packed) -> usize {
    usize::from(is_timed(bytes)) * TIME
}

#[inline]
fn time(bytes: &[u8]) -> Millis {
    bytes.try_into().map_or(NEVER, Millis::from_le_bytes)
}

#[inline]
fn make_room_for(bytes: &mut Packed, deadline: Millis) {
    if deadline != NEVER && !is_timed(bytes) {
        *bytes = timed(fields(bytes).collect());
    }
}

#[cold]
fn timed(fields: Vec<Field>) -> Packed {
    let due = earliest(fields.iter().copied());
    pack_as(fields.iter().copied(), Some(due))
}

/// Timed, if given the earliest deadline.
fn pack_as<'a>(
    fields: impl ExactSizeIterator<Item = Field<'a>> + Clone,
    due: Option<Millis>,
) -> Packed {
    let count = fields.len() * ONE_FIELD + due.map_or(0, |_| TIMED);
    let mut bytes = Scratch::from_iter(due.into_iter().flat_map(Millis::to_le_bytes));
    let time_width = bytes.len();
    for field in fields.clone() {
        encode(field, time_width, |_, record| {
            record.iter().for_each(|part| bytes.extend_from_slice(part));
        });
    }
    fields.for_each(|field| bytes.extend_from_slice(&lengths(field)));
    Packed::new(&bytes, count)
}

/// Keeps the earliest deadline exact, now that a field's has gone from `old` to `new`.
#[inline]
fn track_due(bytes: &mut Packed, old: Millis, new: Millis) {
    let due = match due(bytes) {
        due if new < due => new,
        due if old == due && new != old => next_due(bytes, due),
        _ => return,
    };
    bytes[..TIME].copy_from_slice(&due.to_le_bytes());
}

/// The earliest deadline, which is not before `floor`. Fields that were set together share theirs.
fn next_due(bytes: &Packed, floor: Millis) -> Millis {
    let mut due = NEVER;
    for record in records(bytes) {
        due = due.min(time(&bytes[record.value.end..record.whole.end]));
        if due == floor {
            break;
        }
    }
    due
}

fn earliest<'a>(fields: impl Iterator<Item = Field<'a>>) -> Millis {
    fields.map(|field| field.deadline).min().unwrap_or(NEVER)
}
