//! Which shards a request needs. Its row says which words are keys, and their hashes pick the shards.

use crate::commands::{Args, Command, Found, Route};
use crate::resp::Span;
use crate::shard::{Key, ShardSet};

/// Finds the shards that a request needs, and keeps the hash of each key in its span.
#[inline(always)]
pub fn route(command: &Command, buffer: &[u8], spans: &mut [Span], shards: usize) -> ShardSet {
    match command.route {
        Route::None => ShardSet::NONE,
        Route::At(position) => shard_of(&mut spans[position], buffer, shards),
        Route::All | Route::Keys => route_by_search(command, buffer, spans, shards),
    }
}

#[inline(always)]
fn shard_of(span: &mut Span, buffer: &[u8], shards: usize) -> ShardSet {
    let key = Key::new(span.of(buffer));
    span.hash = key.hash();
    ShardSet::one(key.shard(shards))
}

/// A command that holds every shard still has its keys hashed, so that they are prefetched.
fn route_by_search(
    command: &Command,
    buffer: &[u8],
    spans: &mut [Span],
    shards: usize,
) -> ShardSet {
    let mut positions = smallvec::SmallVec::<[usize; 32]>::new();
    let all = ShardSet::all(shards);
    let mut needed = if command.route == Route::All {
        all
    } else {
        ShardSet::NONE
    };
    command.search_keys(Args::new(buffer, spans), |_, found| match found {
        Found::Key(position) => positions.push(position),
        Found::Anywhere | Found::Malformed => needed = all,
    });
    for &position in &positions {
        needed |= shard_of(&mut spans[position], buffer, shards);
    }
    if needed.is_empty() {
        ShardSet::one(0)
    } else {
        needed
    }
}
