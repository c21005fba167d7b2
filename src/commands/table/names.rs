//! Finds a command by its name, in any case, without a loop over the name's bytes.

use hashbrown::HashTable;

use super::Command;
use crate::util::bytes;

#[derive(Clone, Default)]
pub struct Names(HashTable<(Sketch, &'static Command, &'static [u8])>);

impl Names {
    pub fn insert(&mut self, name: &'static [u8], command: &'static Command) {
        let sketch = Sketch::of(name);
        self.0
            .insert_unique(sketch.hash(), (sketch, command, name), |entry| {
                entry.0.hash()
            });
    }

    pub fn remove(&mut self, command: &Command) {
        self.0.retain(|entry| entry.1.id != command.id);
    }

    #[inline(always)]
    pub fn get(&self, name: &[u8]) -> Option<&'static Command> {
        let sketch = Sketch::of(name);
        let is_it = |(known, _, whole): &(Sketch, &Command, &[u8])| {
            *known == sketch && (name.len() <= 16 || whole.eq_ignore_ascii_case(name))
        };
        self.0.find(sketch.hash(), is_it).map(|entry| entry.1)
    }
}

/// A name's length, and its first and last bytes in lower case: all of them, up to 16.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Sketch(usize, u64, u64);

impl Sketch {
    #[inline(always)]
    fn of(name: &[u8]) -> Self {
        const ONES: u64 = u64::MAX / 255;
        let lower = |word: u64| {
            let at_least = |byte: u8| (word & (ONES * 0x7f)) + ONES * u64::from(0x80 - byte);
            word | (at_least(b'A') & !at_least(b'Z' + 1) & !word & (ONES << 7)) >> 2
        };
        let (head, tail) = bytes::ends(name);
        Self(name.len(), lower(head), lower(tail))
    }

    #[inline(always)]
    fn hash(self) -> u64 {
        let mixed = (self.1 ^ self.2.rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ mixed >> 43
    }
}
