//! The bytes that a client has sent, and how a long value is kept without being copied out of them.

use bytes::Bytes;

use super::Span;

/// From this length on, a value that is alone in its buffer is not copied: its key adopts the buffer.
pub const ADOPT_FROM: usize = 32 << 10;

/// Bytes received, of which those before `start` have been planned.
#[derive(Default)]
pub struct Input {
    pub bytes: Vec<u8>,
    pub start: usize,
}

impl Input {
    /// Gives up the planned bytes, if they are little more than one of the last `words`.
    #[inline]
    pub fn offer(&mut self, words: &[Span]) -> Option<Offer> {
        let is_value = |word: &Span| fills(word.len as usize, self.start);
        let is_worth_it = self.start >= ADOPT_FROM
            && self.bytes.len() - self.start < self.start / 4
            && words.iter().rev().take(16).any(is_value);
        is_worth_it.then(|| {
            let rest = self.bytes.split_off(std::mem::take(&mut self.start));
            let mut planned = std::mem::replace(&mut self.bytes, rest);
            planned.shrink_to_fit();
            Offer(planned.into())
        })
    }
}

/// Requests whose buffer is up for adoption.
#[derive(Clone)]
pub struct Offer(Bytes);

impl Offer {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// A lasting reference to `value`, if it lies in this buffer and nearly fills it.
    pub fn adopt(&self, value: &[u8]) -> Option<Bytes> {
        let is_inside = self.0.as_ptr_range().contains(&value.as_ptr());
        (is_inside && fills(value.len(), self.0.len())).then(|| self.0.slice_ref(value))
    }
}

/// An adopted buffer wastes at most a part in 32.
fn fills(value: usize, buffer: usize) -> bool {
    value >= buffer - buffer / 32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_value_that_fills_its_buffer_adopts_it() {
        let len = 2 * ADOPT_FROM;
        let mut input = Input {
            bytes: [vec![1; len], vec![2; 9]].concat(),
            start: len,
        };
        assert!(input.offer(&[Span::new(0, len / 2); 2]).is_none());
        let offer = input.offer(&[Span::new(30, len - 32)]).unwrap();
        assert_eq!((&*input.bytes, input.start), (&[2; 9][..], 0));

        let value = &offer.bytes()[30..len - 2];
        assert_eq!(offer.adopt(value).unwrap().as_ptr(), value.as_ptr());
        assert_eq!(offer.adopt(&value[len / 2..]), None);
        assert_eq!(offer.adopt(&Vec::from(value)), None);
    }
}
