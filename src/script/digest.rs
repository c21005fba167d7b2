//! A script's name: the SHA-1 of its source, in lower-case hexadecimal.

use sha1::{Digest as _, Sha1};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest([u8; 40]);

impl Digest {
    pub fn of(source: &[u8]) -> Self {
        let mut digits = [0; 40];
        hex::encode_to_slice(Sha1::digest(source), &mut digits).expect("two digits a byte");
        Self(digits)
    }

    /// A name as a client gave it, in either case.
    #[inline]
    pub fn parse(name: &[u8]) -> Option<Self> {
        let mut digest = Self(name.try_into().ok()?);
        digest.0.make_ascii_lowercase();
        Some(digest)
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
