//! Names that are not in the table: the errors for them, and those that settings may use all the same.

use super::Command;
use crate::commands::prelude::*;

/// Commands, and ACL categories after `@`, that Redis 8.8, the modules that it ships with, or Valkey
/// have and Baton lacks. A name that ends in a dot stands for all that begin with it.
const LACKING: &str = "\
    arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset \
    arnext arop arring arscan arseek arset \
    vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim \
    cluster|migration cluster|slot-stats cluster|syncslots sflush trimslots \
    bf.debug cf. cms. ft. _ft. json. search. tdigest. timeseries. topk. ts. \
    @cms @cuckoo @json @search @tdigest @timeseries @topk \
    client|capa client|import-source clusterscan commandlog delifeq script|show \
    cluster|cancelslotmigrations cluster|flushslot cluster|getslotmigrations cluster|migrateslots";

/// Whether a file that was written for Redis could rightly name this command, or a part of it. To
/// allow, forbid or rename it then changes nothing, whereas any other unknown name is a mistake.
pub fn is_lacking(name: &[u8]) -> bool {
    let name = name.to_ascii_lowercase();
    LACKING
        .split(' ')
        .any(|known| match name.strip_prefix(known.as_bytes()) {
            None => false,
            Some([]) => !known.ends_with('.'),
            Some(rest) => {
                let has_parts = known.ends_with('.') || rest[0] == b'|' && !known.starts_with('@');
                has_parts && rest.iter().all(u8::is_ascii_graphic)
            }
        })
}

/// At most `limit` bytes, and none from a NUL on, as Redis quotes a client's words.
fn excerpt(word: &[u8], limit: usize) -> &[u8] {
    let word = &word[..word.len().min(limit)];
    &word[..memchr::memchr(0, word).unwrap_or(word.len())]
}

#[cold]
pub fn unknown_command(mut argv: Args) -> Error {
    let name = excerpt(argv.next().unwrap_or_default(), 128);
    let mut quoted = Vec::new();
    for arg in argv {
        let Some(room @ 1..) = 128_usize.checked_sub(quoted.len()) else {
            break;
        };
        quoted.extend([b"'", excerpt(arg, room), b"' "].concat());
    }
    let lead = if quoted.is_empty() {
        ""
    } else {
        ", with args beginning with: "
    };
    Error::joined(&[
        b"ERR unknown command '",
        name,
        b"'",
        lead.as_bytes(),
        &quoted,
    ])
}

#[cold]
pub fn unknown_subcommand(parent: &Command, word: &[u8]) -> Error {
    let advice = format!("'. Try {} HELP.", parent.name.to_uppercase());
    Error::joined(&[
        b"ERR unknown subcommand '",
        excerpt(word, 128),
        advice.as_bytes(),
    ])
}
