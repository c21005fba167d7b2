//! A string that is being edited: where it lies while its length stays the same, and after that in
//! a copy with room to grow, which the caller stores when it is done.

/// What a copy can grow by without moving.
const ROOM: usize = 256;

pub enum Draft<'a> {
    InPlace(&'a mut [u8]),
    Copy(Vec<u8>),
}

impl Draft<'_> {
    pub fn copy_of(bytes: &[u8]) -> Self {
        let mut copy = Vec::with_capacity(bytes.len() + ROOM);
        copy.extend_from_slice(bytes);
        Self::Copy(copy)
    }

    /// Cuts the string short, or pads it with zeros.
    pub(super) fn resize_to(&mut self, len: usize) {
        if let Self::InPlace(bytes) = self
            && bytes.len() != len
        {
            *self = Self::copy_of(bytes);
        }
        if let Self::Copy(bytes) = self {
            bytes.resize(len, 0);
        }
    }
}

impl AsRef<[u8]> for Draft<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::InPlace(bytes) => bytes,
            Self::Copy(bytes) => bytes,
        }
    }
}

impl AsMut<[u8]> for Draft<'_> {
    #[inline]
    fn as_mut(&mut self) -> &mut [u8] {
        match self {
            Self::InPlace(bytes) => bytes,
            Self::Copy(bytes) => bytes,
        }
    }
}
