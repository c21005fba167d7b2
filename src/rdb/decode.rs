//! Rebuilds values from their stored forms, packed or not as this server's own limits say.

use super::code::Type;
use super::error::ensure;
use super::input::{Input, MAX_STRING_LEN, Source, Text};
use super::record::{Head, error_in};
use super::skip::each;
use super::texts::Texts;
use super::{Batch, Cause, Error, Loaded, Result, Version, bloom, legacy, listpack, stream};
use crate::config::Config;
use crate::shard::{Entry, Stored};
use crate::types::hash::{self, Field};
use crate::types::stream::{Value, Window};
use crate::types::{Hash, List, Set, SortedSet, list, set, sorted_set};
use crate::util::number::parse_f64_loosely;
use crate::util::time::{Millis, NEVER};

/// In place of the length of a score's text. The two infinities follow it.
pub const NAN_SCORE: u8 = 253;
/// The latest deadline of a field that Redis loads.
const MAX_FIELD_DEADLINE: Millis = (1 << 48) - 1;
/// The kinds of node in a list of listpacks.
const ONE_ELEMENT: u64 = 1;
const LISTPACK: u64 = 2;
/// How many elements of a plain list are read before they are stored.
const LIST_RUN: usize = 512;

#[derive(Clone, Copy)]
pub struct Decoder {
    hash: hash::Limits,
    list: list::Limit,
    set: set::Limits,
    sorted_set: sorted_set::Limits,
    /// For streams stored without one.
    window: Window,
}

impl Decoder {
    pub fn new(config: &Config) -> Self {
        Self {
            hash: config.into(),
            list: config.into(),
            set: config.into(),
            sorted_set: config.into(),
            window: config.into(),
        }
    }

    /// The keys of a batch, up to the first error.
    ///
    /// A collection with no elements is no key, and is left out. Some releases of Redis saved such.
    pub fn entries(&self, batch: &Batch) -> impl Iterator<Item = Result<Loaded, Error>> {
        let mut input = Input(&batch.bytes);
        let offset_of = |rest: &[u8]| batch.offset + (batch.bytes.len() - rest.len()) as u64;
        std::iter::from_fn(move || {
            while let record @ [_, ..] = input.0 {
                match self.record(&mut input, batch.version, offset_of(record)) {
                    Ok(None) => {}
                    Ok(Some(loaded)) => return Some(Ok(loaded)),
                    Err(cause) => {
                        let offset = offset_of(std::mem::take(&mut input.0));
                        return Some(Err(error_in(record, offset, cause)));
                    }
                }
            }
            None
        })
    }

    #[inline]
    fn record(&self, input: &mut Input, version: Version, offset: u64) -> Result<Option<Loaded>> {
        let head = Head::read(input)?;
        let key = input.string()?;
        let entry = self.value(input, head.value_type(version)?, &key, head.deadline)?;
        Ok(entry.map(|entry| Loaded {
            entry,
            usage: head.usage,
            offset,
        }))
    }

    /// `None` if the value is empty.
    #[inline]
    pub(super) fn value(
        &self,
        input: &mut Input,
        value_type: Type,
        key: &[u8],
        deadline: Option<Millis>,
    ) -> Result<Option<Entry>> {
        if value_type != Type::String {
            return self.collection(input, value_type, key, deadline);
        }
        Ok(Some(match input.string()? {
            Text::Inflated(value) => Entry::owned_string(key, value, deadline),
            value => Entry::string(key, &value, deadline),
        }))
    }

    fn collection(
        &self,
        input: &mut Input,
        stored: Type,
        key: &[u8],
        deadline: Option<Millis>,
    ) -> Result<Option<Entry>> {
        fn entry<T: Stored>(key: &[u8], value: T, deadline: Option<Millis>) -> Option<Entry> {
            let is_spent = T::VANISHES_WHEN_EMPTY && value.is_empty();
            (!is_spent).then(|| Entry::collection(key, value, deadline))
        }
        use Type::*;
        Ok(match stored {
            String => return self.value(input, stored, key, deadline),
            List | ListZiplist | ListOfZiplists | ListOfListpacks => {
                entry(key, self.list(input, stored)?, deadline)
            }
            Set | SetIntset | SetListpack => entry(key, self.set(input, stored)?, deadline),
            SortedSet | SortedSetOfText => {
                entry(key, self.plain_sorted_set(input, stored)?, deadline)
            }
            SortedSetZiplist | SortedSetListpack => {
                entry(key, self.packed_sorted_set(input, stored)?, deadline)
            }
            Hash | DraftTimedHash | TimedHash | ValkeyTimedHash => {
                entry(key, self.plain_hash(input, stored)?, deadline)
            }
            HashZipmap
            | HashZiplist
            | HashListpack
            | DraftTimedHashListpack
            | TimedHashListpack => entry(key, self.packed_hash(input, stored)?, deadline),
            Stream | StreamWithCounters | StreamWithActivity | StreamWithProducers
            | StreamWithReleases => entry(key, stream::read(input, stored, self.window)?, deadline),
            Module => entry(key, bloom::read(input)?, deadline),
        })
    }

    fn list(&self, input: &mut Input, stored: Type) -> Result<List> {
        let mut list = List::default();
        let mut push_node = |input: &mut Input, is_packed: bool| {
            let node = input.string()?;
            match is_packed {
                true => list.append(Texts::of(&unpack(stored, &node)?).iter(), self.list),
                false => list.append([&*node].into_iter(), self.list),
            }
            Ok(())
        };
        match stored {
            Type::ListZiplist => push_node(input, true)?,
            Type::ListOfZiplists => each(input, |input| push_node(input, true))?,
            Type::ListOfListpacks => each(input, |input| match input.length()? {
                kind @ (ONE_ELEMENT | LISTPACK) => push_node(input, kind == LISTPACK),
                _ => Err(Cause::Damaged("a list has a node of an unknown kind")),
            })?,
            _ => {
                let count = input.length()?;
                for done in (0..count).step_by(LIST_RUN) {
                    let run = (count - done).min(LIST_RUN as u64);
                    list.append(Texts::several(input, run)?.iter(), self.list);
                }
            }
        }
        Ok(list)
    }

    fn set(&self, input: &mut Input, stored: Type) -> Result<Set> {
        if stored == Type::SetIntset {
            let integers = legacy::intset(&input.string()?)?;
            return Ok(Set::from_integers(&integers, self.set));
        }
        let packed;
        let members = if stored == Type::Set {
            let count = input.length()?;
            Texts::several(input, count)?
        } else {
            packed = input.string()?;
            Texts::of(&unpack(stored, &packed)?)
        };
        Set::from_members(members.iter(), self.set).ok_or(Cause::Damaged("a set repeats a member"))
    }

    fn plain_sorted_set(&self, input: &mut Input, stored: Type) -> Result<SortedSet> {
        let count = input.length()?;
        let mut members = Texts::expecting(count);
        let scores = input.several(count, |input| {
            members.read(input)?;
            score(input, stored)
        })?;
        self.sorted_set(&members, scores)
    }

    fn packed_sorted_set(&self, input: &mut Input, stored: Type) -> Result<SortedSet> {
        let packed = input.string()?;
        let elements = unpack(stored, &packed)?;
        let mut members = Texts::expecting(elements.len() as u64 / 2);
        let mut scores = Vec::with_capacity(elements.len() / 2);
        for entry in tuples(&elements, 2)? {
            members.push(entry[0]);
            scores.push(match entry[1] {
                Value::Int(score) => score as f64,
                Value::Bytes(text) => parse_score(text)?,
            });
        }
        self.sorted_set(&members, scores)
    }

    fn sorted_set(&self, members: &Texts, scores: Vec<f64>) -> Result<SortedSet> {
        let has_nan = scores.iter().any(|score| score.is_nan());
        ensure(!has_nan, "a score is not a number")?;
        SortedSet::from_entries(members.iter().zip(scores).collect(), self.sorted_set)
            .ok_or(Cause::Damaged("a sorted set repeats a member"))
    }

    fn plain_hash(&self, input: &mut Input, stored: Type) -> Result<Hash> {
        // Redis counts deadlines from just before the earliest, so that zero can mean none.
        let epoch = match stored {
            Type::TimedHash => i128::from(input.time()?) - 1,
            _ => 0,
        };
        let count = input.length()?;
        let mut texts = Texts::expecting(count.saturating_mul(2));
        let deadlines = input.several(count, |input| {
            let mut deadline = NEVER;
            if matches!(stored, Type::TimedHash | Type::DraftTimedHash) {
                deadline = field_deadline(epoch, input.length()?.into())?;
            }
            texts.read(input)?;
            texts.read(input)?;
            if stored == Type::ValkeyTimedHash {
                deadline = match input.time()? {
                    -1 => NEVER,
                    time => time.clamp(1, MAX_FIELD_DEADLINE),
                };
            }
            Ok(deadline)
        })?;
        self.hash(&texts, &deadlines)
    }

    fn packed_hash(&self, input: &mut Input, stored: Type) -> Result<Hash> {
        if stored == Type::TimedHashListpack {
            let _earliest_deadline = input.time()?;
        }
        let is_timed = matches!(
            stored,
            Type::TimedHashListpack | Type::DraftTimedHashListpack
        );
        let packed = input.string()?;
        let elements = unpack(stored, &packed)?;
        let mut texts = Texts::expecting(elements.len() as u64);
        let mut deadlines = Vec::with_capacity(elements.len() / 2);
        for field in tuples(&elements, 2 + usize::from(is_timed))? {
            let deadline = match field.get(2) {
                None => NEVER,
                Some(&Value::Int(time)) => field_deadline(0, time.into())?,
                Some(Value::Bytes(_)) => Err(Cause::Damaged("a field's deadline is not a number"))?,
            };
            texts.push(field[0]);
            texts.push(field[1]);
            deadlines.push(deadline);
        }
        self.hash(&texts, &deadlines)
    }

    fn hash(&self, texts: &Texts, deadlines: &[Millis]) -> Result<Hash> {
        let fields = texts.pairs().zip(deadlines);
        let fields = fields.map(|((name, value), &deadline)| Field::new(name, value, deadline));
        let fits = |field: Field| field.name.len() + field.value.len() <= MAX_STRING_LEN;
        ensure(fields.clone().all(fits), "a field has 4 GiB or more")?;
        Hash::from_fields(fields, self.hash).ok_or(Cause::Damaged("a hash repeats a field"))
    }
}

/// Splits a packed collection into its elements.
fn unpack(stored: Type, bytes: &[u8]) -> Result<Vec<Value<'_>>> {
    use Type::*;
    match stored {
        HashZipmap => legacy::zipmap(bytes),
        ListZiplist | ListOfZiplists | SortedSetZiplist | HashZiplist => legacy::ziplist(bytes),
        _ => listpack::parse(bytes),
    }
}

fn tuples<T>(elements: &[T], width: usize) -> Result<impl Iterator<Item = &[T]>> {
    ensure(
        elements.len().is_multiple_of(width),
        "a packed value lacks its last element",
    )?;
    Ok(elements.chunks_exact(width))
}

fn score(input: &mut Input, stored: Type) -> Result<f64> {
    if stored == Type::SortedSet {
        return input.array().map(f64::from_le_bytes);
    }
    match input.byte()? {
        len @ ..NAN_SCORE => parse_score(input.bytes(len.into())?),
        code => Ok([f64::NAN, f64::INFINITY, f64::NEG_INFINITY][usize::from(code - NAN_SCORE)]),
    }
}

fn parse_score(text: &[u8]) -> Result<f64> {
    parse_f64_loosely(text).ok_or(Cause::Damaged("a score is not a number"))
}

fn field_deadline(epoch: i128, stored: i128) -> Result<Millis> {
    match Millis::try_from(epoch + stored) {
        _ if stored == 0 => Ok(NEVER),
        Ok(deadline @ 0..=MAX_FIELD_DEADLINE) => Ok(deadline),
        _ => Err(Cause::Damaged("a field's deadline is out of range")),
    }
}
