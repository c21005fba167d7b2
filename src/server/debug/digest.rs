//! A fingerprint of the data that is the same in Baton and Redis, however each has stored it.
//!
//! Parts in no order are combined by XOR of their SHA-1s. Parts in order are chained, by hashing the
//! sum again after each. Only the presence of a deadline counts, not its time.

use sha1::{Digest as _, Sha1};

use crate::commands::prelude::*;
use crate::rdb;
use crate::types::stream::Id;
use crate::types::{Hash, List, Set, SortedSet, Stream};
use crate::util::number::DoubleText;
use crate::util::time::NEVER;

#[derive(Clone, Copy, Default)]
pub struct Digest([u8; 20]);

pub fn of_dataset(db: &Db) -> Digest {
    let mut sum = Digest::default();
    for index in 0..db.config().databases as u16 {
        let parts = db.parts(index);
        let mut entries = parts.flat_map(|part| part.keys.table().iter()).peekable();
        if entries.peek().is_some() {
            sum = sum.then(u32::from(index).to_be_bytes());
        }
        let of_entry = |entry: &Entry| Digest::default().then(entry.key()).then_value(entry).0;
        sum = entries.map(of_entry).fold(sum, Digest::with);
    }
    sum
}

pub fn of_value(entry: Option<&Entry>) -> Digest {
    entry
        .into_iter()
        .fold(Digest::default(), Digest::then_value)
}

impl Digest {
    /// Adds a part whose place does not matter.
    fn with(self, part: impl AsRef<[u8]>) -> Self {
        let hash = Sha1::digest(part);
        Self(std::array::from_fn(|at| self.0[at] ^ hash[at]))
    }

    /// Adds a part whose place does.
    fn then(self, part: impl AsRef<[u8]>) -> Self {
        Self(Sha1::digest(self.with(part).0).into())
    }

    fn marked(self, applies: bool, mark: &str) -> Self {
        if applies { self.with(mark) } else { self }
    }

    fn then_value(self, entry: &Entry) -> Self {
        // Redis's number for the type comes first.
        let typed = |number: u32| self.then(number.to_be_bytes());
        let pair = |one: &[u8], other: &[u8]| Self::default().then(one).then(other);
        let sum = if let Some(string) = entry.as_string() {
            typed(0).then(&*string)
        } else if let Some(list) = entry.get::<List>() {
            list.iter().fold(typed(1), Self::then)
        } else if let Some(set) = entry.get::<Set>() {
            set.iter().fold(typed(2), |sum, member| sum.with(&*member))
        } else if let Some(set) = entry.get::<SortedSet>() {
            set.iter().fold(typed(3), |sum, (member, score)| {
                sum.with(pair(member, DoubleText::new(score).as_bytes()).0)
            })
        } else if let Some(hash) = entry.get::<Hash>() {
            hash.iter().fold(typed(4), |sum, field| {
                let is_timed = field.deadline != NEVER;
                sum.with(
                    pair(field.name, field.value)
                        .marked(is_timed, "!!hexpire!!")
                        .0,
                )
            })
        } else if let Some(stream) = entry.get::<Stream>() {
            let entries = stream.log().range(Id::MIN, Id::MAX);
            entries.fold(typed(6), |sum, entry| {
                let sum = sum.then(format!("{}.{}", entry.id.ms, entry.id.seq));
                entry.fields().fold(sum, |sum, (name, value)| {
                    sum.then(name).then(value.bytes(&mut itoa::Buffer::new()))
                })
            })
        } else {
            typed(5).then(rdb::dump(entry, false))
        };
        sum.marked(entry.deadline().is_some(), "!!expire!!")
    }
}

impl Encode for Digest {
    fn encode(self, writer: &mut Writer) {
        writer.put(Status(&hex::encode(self.0)));
    }
}
