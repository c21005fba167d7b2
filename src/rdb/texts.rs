//! The strings of a collection, between the input and the value that is built from them.
//!
//! Most are borrowed from the input. Those that were stored as integers, or compressed, are spelled
//! out in one buffer.

use std::ops::Range;

use super::Result;
use super::input::{Input, Text};
use crate::types::stream::Value;

#[derive(Default)]
pub struct Texts<'a> {
    places: Vec<Place<'a>>,
    spelled: Vec<u8>,
}

enum Place<'a> {
    Input(&'a [u8]),
    Spelled(Range<usize>),
}

impl<'a> Texts<'a> {
    /// With room for some of the `count` strings that the input claims to have.
    pub fn expecting(count: u64) -> Self {
        Self {
            places: Vec::with_capacity(count.min(1024) as usize),
            spelled: Vec::new(),
        }
    }

    pub fn of(values: &[Value<'a>]) -> Self {
        let mut texts = Self::expecting(values.len() as u64);
        values.iter().for_each(|&value| texts.push(value));
        texts
    }

    /// Reads `count` strings.
    pub fn several(input: &mut Input<'a>, count: u64) -> Result<Self> {
        let mut texts = Self::expecting(count);
        (0..count).try_for_each(|_| texts.read(input))?;
        Ok(texts)
    }

    #[inline(always)]
    pub fn read(&mut self, input: &mut Input<'a>) -> Result<()> {
        match input.short_string() {
            Some(bytes) => self.places.push(Place::Input(bytes)),
            None => self.read_any(input)?,
        }
        Ok(())
    }

    #[inline(always)]
    pub fn push(&mut self, value: Value<'a>) {
        match value {
            Value::Bytes(bytes) => self.places.push(Place::Input(bytes)),
            Value::Int(integer) => self.spell(itoa::Buffer::new().format(integer).as_bytes()),
        }
    }

    pub fn clear(&mut self) {
        self.places.clear();
        self.spelled.clear();
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.places.iter().map(|place| self.at(place))
    }

    #[inline]
    pub fn pairs(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> + Clone {
        let pairs = self.places.as_chunks().0.iter();
        pairs.map(|[one, other]| (self.at(one), self.at(other)))
    }

    #[inline]
    fn at(&self, place: &Place<'a>) -> &[u8] {
        match place {
            Place::Input(bytes) => bytes,
            Place::Spelled(range) => &self.spelled[range.clone()],
        }
    }

    fn read_any(&mut self, input: &mut Input<'a>) -> Result<()> {
        match input.string()? {
            Text::Borrowed(bytes) => self.places.push(Place::Input(bytes)),
            other => self.spell(&other),
        }
        Ok(())
    }

    #[inline]
    fn spell(&mut self, text: &[u8]) {
        let start = self.spelled.len();
        self.spelled.extend_from_slice(text);
        self.places.push(Place::Spelled(start..self.spelled.len()));
    }
}
