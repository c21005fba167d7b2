//! The payloads of `DUMP` and `FUNCTION DUMP`: stored bytes, then a version and a checksum.

use super::code::opcode;
use super::error::ensure;
use super::input::{Input, Source};
use super::output::Output;
use super::{Cause, Checksum, Decoder, Result, Version, code::Type, encode, write_function};
use crate::shard::Entry;
use crate::util::time::Millis;

/// An entry's value, without its key or deadline.
pub fn dump(entry: &Entry, compress: bool) -> Vec<u8> {
    // Enough for most values, which then never move.
    let mut bytes = Vec::with_capacity(4096);
    let version = encode::value(&mut Output::new(&mut bytes, compress), entry, None);
    sealed(bytes, version)
}

/// The source code of some libraries.
pub fn dump_functions<'a>(codes: impl Iterator<Item = &'a [u8]>, compress: bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    for code in codes {
        write_function(&mut bytes, code, compress);
    }
    sealed(bytes, Version::FUNCTIONS)
}

fn sealed(mut bytes: Vec<u8>, version: Version) -> Vec<u8> {
    bytes.extend(version.0.to_le_bytes());
    bytes.extend(Checksum::of(&bytes).value().to_le_bytes());
    bytes
}

/// A payload whose version is known and whose checksum is right.
pub struct Payload<'a> {
    body: &'a [u8],
    version: Version,
}

impl<'a> Payload<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let (summed, stored) = bytes.split_last_chunk().ok_or(Cause::Truncated)?;
        let (body, version) = summed.split_last_chunk().ok_or(Cause::Truncated)?;
        let version = Version(u16::from_le_bytes(*version));
        if !version.is_known() {
            return Err(Cause::UnknownVersion(version));
        }
        if !Checksum::of(summed).agrees_with(u64::from_le_bytes(*stored)) {
            return Err(Cause::WrongChecksum);
        }
        Ok(Self { body, version })
    }

    /// The value that [`dump`] was given, under `key`.
    pub fn entry(&self, decoder: &Decoder, key: &[u8], deadline: Option<Millis>) -> Result<Entry> {
        let mut input = Input(self.body);
        let value_type = Type::new(input.byte()?, self.version)?;
        let entry = decoder.value(&mut input, value_type, key, deadline)?;
        ensure(input.0.is_empty(), "bytes follow the value")?;
        entry.ok_or(Cause::Damaged("a collection is empty"))
    }

    /// The source code that [`dump_functions`] was given.
    pub fn functions(&self) -> Result<Vec<Vec<u8>>> {
        let (mut input, mut codes) = (Input(self.body), Vec::new());
        while let Some(&code) = input.0.split_off_first() {
            match code {
                opcode::FUNCTION => codes.push(input.string()?.to_vec()),
                opcode::DRAFT_FUNCTION => return Err(Cause::DRAFT_FUNCTION),
                _ => return Err(Cause::UnknownType(code)),
            }
        }
        Ok(codes)
    }
}
