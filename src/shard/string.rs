//! String values: a long one as its entry holds it, and any one as it is borrowed from there.

use std::ops::Deref;

use bytes::Bytes;
use triomphe::Arc;

use crate::resp::{Encode, Writer};
use crate::util::memory::size_class;

/// One word. Replies and snapshots share it instead of copying it.
#[derive(Clone)]
pub struct LongString(Arc<Contents>);

enum Contents {
    Own(Vec<u8>),
    /// Nearly all of the buffer that its request was read into.
    Adopted(Bytes),
}

impl LongString {
    pub fn own(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Contents::Own(bytes)))
    }

    pub fn adopt(bytes: Bytes) -> Self {
        Self(Arc::new(Contents::Adopted(bytes)))
    }

    /// The bytes, padded with zeros to at least `min_len`, and copied first if they are shared.
    pub(super) fn make_mut(&mut self, min_len: usize) -> &mut [u8] {
        if !self.0.is_unique() || matches!(*self.0, Contents::Adopted(_)) {
            *self = Self::own(self.as_ref().to_vec());
        }
        let Some(Contents::Own(bytes)) = Arc::get_mut(&mut self.0) else {
            unreachable!("made so above");
        };
        if min_len > bytes.capacity() {
            // A quarter to spare keeps appending linear without doubling a large value.
            bytes.reserve_exact(min_len.max(bytes.len() + bytes.len() / 4) - bytes.len());
        }
        bytes.resize(min_len.max(bytes.len()), 0);
        bytes
    }

    pub(super) fn heap_size(&self) -> usize {
        let block = match &*self.0 {
            Contents::Own(bytes) => bytes.capacity(),
            Contents::Adopted(bytes) => bytes.len(),
        };
        size_of::<(usize, Contents)>() + size_class(block)
    }
}

impl AsRef<[u8]> for LongString {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        match &*self.0 {
            Contents::Own(bytes) => bytes,
            Contents::Adopted(bytes) => bytes,
        }
    }
}

/// The bytes of a string value. As a reply, a long one is shared instead of copied.
#[derive(Clone, Copy, Default)]
pub struct Str<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) shared: Option<&'a LongString>,
}

impl<'a> Str<'a> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }
}

impl Deref for Str<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl Encode for Str<'_> {
    #[inline]
    fn encode(self, writer: &mut Writer) {
        match self.shared {
            Some(long) => writer.shared(Bytes::from_owner(long.clone())),
            None => writer.bulk(self.bytes),
        };
    }
}
