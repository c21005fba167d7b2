//! `maxmemory`: one budget for the process, reviewed once for each batch.
//!
//! A loop that finds the process over its limit puts a slice of eviction at the head of the batch
//! that it is planning. So the deletions have their place in the order, ahead of the commands that
//! needed the room, and no thread has to be woken. The slice goes to a shard drawn in proportion to
//! the keys that each has to give, wherever the writes are going.
//!
//! | Over the limit, and | Commands that may add data |
//! |---|---|
//! | eviction keeps up | run |
//! | eviction is falling behind, or deleted values are still being freed | wait |
//! | no shard has anything to give | are refused |

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};

use arrayvec::ArrayVec;
use crossbeam_utils::CachePadded;

use crate::commands::{Chore, Conditions, Host};
use crate::shard::{Ageing, MAX_SHARDS, ShardSet, Tally};
use crate::util::time::{self, Millis};
use crate::util::{background, memory};

/// With no more keys than this, a shard's are no fair sample, so a slice compares all shards.
const FEW_KEYS: usize = 1024;
/// Writers wait once eviction has lost this fraction of the limit, or [`LEAST_MARGIN`], to them.
const MARGIN: usize = 64;
const LEAST_MARGIN: usize = 256 << 10;
/// Large values that wait for a snapshot may take the process this fraction over the limit.
const PINNED_SHARE: usize = 4;
/// Writers wait no longer for a snapshot that has stopped moving.
const STALL: Millis = 1000;

/// What a shard last said that it has to give.
#[derive(Default)]
struct Offer {
    keys: AtomicUsize,
    /// That of its last victim.
    rank: AtomicU64,
    /// Until when it is expected to free flushed keys, which go as a snapshot saves them.
    frees_until: AtomicI64,
}

pub struct Budget {
    /// `maxmemory`, where it costs least to read.
    limit: AtomicUsize,
    offers: Box<[CachePadded<Offer>]>,
    /// An excess that is not the writers' doing, as when the limit was lowered. It only shrinks.
    inherited: AtomicUsize,
    is_behind: AtomicBool,
    /// What waits to be sent to replicas.
    for_replicas: AtomicUsize,
    pub ageing: Ageing,
}

impl Budget {
    pub fn new(limit: usize, shards: usize) -> Self {
        Self {
            limit: AtomicUsize::new(limit),
            offers: (0..shards).map(|_| CachePadded::default()).collect(),
            inherited: AtomicUsize::new(usize::MAX),
            is_behind: AtomicBool::new(false),
            for_replicas: AtomicUsize::new(0),
            ageing: Ageing::default(),
        }
    }

    #[inline]
    pub fn has_offer(&self, shard: usize) -> bool {
        self.offers[shard].keys.load(Relaxed) > 0
    }

    pub fn offer_keys(&self, shard: usize, keys: usize) {
        self.offers[shard].keys.store(keys, Relaxed);
    }

    /// Records what a slice has evicted, and the rank of its last victim.
    pub fn note_victims(&self, shard: usize, rank: u64, tally: &Tally) {
        self.offers[shard].rank.store(rank, Relaxed);
        let keys = self.offers.iter().map(|offer| offer.keys.load(Relaxed));
        self.ageing.note_victims(tally, keys.sum());
    }

    pub fn note_retention(&self, shard: usize, retains_keys: bool) {
        let until = if retains_keys { time::now() + STALL } else { 0 };
        self.offers[shard].frees_until.store(until, Relaxed);
    }

    fn frees_flushed_keys_after(&self, time: Millis) -> bool {
        (self.offers.iter()).any(|offer| offer.frees_until.load(Relaxed) > time)
    }

    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
        self.inherit_excess();
    }

    /// Lets writers go on while whatever excess there is now is worked off.
    fn inherit_excess(&self) {
        self.inherited.store(usize::MAX, Relaxed);
        self.is_behind.store(false, Relaxed);
    }

    /// Records the excess that a slice of eviction has left. Writers get at most half of what it
    /// `freed`, or a flood of them could keep an inherited excess for ever.
    pub fn note_slice(&self, freed: usize, excess: usize, limit: usize) {
        let inherited = self
            .inherited
            .load(Relaxed)
            .saturating_sub(freed / 2)
            .min(excess);
        self.inherited.store(inherited, Relaxed);
        let is_behind = excess.saturating_sub(inherited) > LEAST_MARGIN.max(limit / MARGIN);
        self.is_behind.store(is_behind, Relaxed);
    }

    /// The shards that should give next, if any can.
    fn givers(&self) -> Option<ShardSet> {
        let keys = self.offers.iter().map(|offer| offer.keys.load(Relaxed));
        let keys: ArrayVec<usize, MAX_SHARDS> = keys.collect();
        let total = Some(keys.iter().sum::<usize>()).filter(|&total| total > 0)?;
        if total <= FEW_KEYS {
            return Some(ShardSet::all(keys.len()));
        }
        let draw = || {
            let (ticket, mut passed) = (fastrand::usize(..total), 0);
            let holds_ticket = |keys: &usize| {
                passed += keys;
                ticket < passed
            };
            keys.iter().position(holds_ticket).expect("below the total")
        };
        // The better of two spares a shard whose keys are all in use. Now and then the first is taken
        // regardless, so that no rank stays out of date.
        let rank = |shard: usize| self.offers[shard].rank.load(Relaxed);
        let (first, second) = (draw(), draw());
        let prefers_second = rank(second) > rank(first) && fastrand::u8(..8) > 0;
        Some(ShardSet::one(if prefers_second { second } else { first }))
    }
}

impl Host {
    /// The bytes in use that evicting would only add to, and that therefore do not count.
    pub fn memory_not_counted(&self) -> usize {
        let most_pinned = self.budget.limit.load(Relaxed) / PINNED_SHARE;
        let pinned = self.snapshot_pinned.load(Relaxed).min(most_pinned);
        self.snapshot_backlog.load(Relaxed) + pinned + self.budget.for_replicas.load(Relaxed)
    }

    /// Whether writers may have to wait for a snapshot to be done with flushed keys.
    pub fn needs_flushed_room(&self) -> bool {
        self.budget.limit.load(Relaxed) != 0 && self.budget.frees_flushed_keys_after(0)
    }

    pub fn note_replica_buffers(&self, bytes: usize) {
        self.budget.for_replicas.store(bytes, Relaxed);
    }

    /// By how many bytes the process is over `limit`, which is not zero.
    #[inline]
    pub fn memory_excess(&self, limit: usize) -> usize {
        memory::used().saturating_sub(limit.saturating_add(self.memory_not_counted()))
    }

    /// Returns `conditions` with those about memory brought up to date, and the chore, if any, that
    /// the batch which is being planned should start with.
    #[inline]
    pub fn review_memory(&self, conditions: Conditions) -> (Conditions, Option<Chore>) {
        let limit = self.budget.limit.load(Relaxed);
        let is_over = limit != 0 && self.memory_excess(limit) > 0;
        let (verdict, chore) = match is_over {
            true => self.relieve(conditions),
            false => (Conditions::empty(), None),
        };
        // Scripts are judged when they run, so they need this one published.
        let is_out = verdict.contains(Conditions::OUT_OF_MEMORY);
        if is_out != conditions.contains(Conditions::OUT_OF_MEMORY) {
            self.set_condition(Conditions::OUT_OF_MEMORY, is_out);
        }
        ((conditions - Conditions::OUT_OF_MEMORY) | verdict, chore)
    }

    fn relieve(&self, conditions: Conditions) -> (Conditions, Option<Chore>) {
        if !conditions.allows_eviction() {
            self.budget.inherit_excess();
            return (Conditions::empty(), None);
        }
        if self.budget.frees_flushed_keys_after(time::now()) {
            return (Conditions::MAKING_ROOM, None);
        }
        let Some(shards) = self.budget.givers() else {
            return match background::pending() > 0 {
                false => (Conditions::OUT_OF_MEMORY, None),
                true => (Conditions::MAKING_ROOM, None),
            };
        };
        let mut verdict = Conditions::empty();
        verdict.set(Conditions::MAKING_ROOM, self.budget.is_behind.load(Relaxed));
        let run = Box::new(|db: &mut crate::commands::Db| db.evict_slice());
        (verdict, Some(Chore { shards, run }))
    }
}
