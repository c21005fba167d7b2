//! Evicting keys, a slice at a time. `memory/budget.rs` says when, and `shard/victims.rs` which.

use super::Db;
use crate::commands::Event;
use crate::config::{KeyspaceEvents, MaxmemoryPolicy};
use crate::shard::{COARSENING_PERIOD, Key, Tally, Victim};
use crate::util::background;

const EVICTED: Event = Event::new(KeyspaceEvents::EVICTED, "evicted");

const SLICE_MICROS: u64 = 500;
/// During a pass, defragmenting gets this many times as long as evicting takes. The pass then ends
/// before a tenth of the keys have gone, however fast they go, and that bounds the new gaps.
const DEFRAG_SHARE: u64 = 6;
/// How many elements tell the size of a large value.
const SIZE_SAMPLES: usize = 8;

impl Db<'_> {
    /// Evicts from the shards held, until the process is within its limit or the time is up.
    pub fn evict_slice(&mut self) {
        let (host, limit) = (self.host, self.config().maxmemory);
        if limit == 0 || !host.conditions().allows_eviction() {
            return;
        }
        // What waits to be freed may be all the room that is needed.
        let freed = match background::pending() {
            0 => self.evict(host.memory_excess(limit)),
            _ => 0,
        };
        self.publish_offers();
        let excess = host.memory_excess(limit);
        host.budget.note_slice(freed, excess, limit);
        if excess > 0 {
            // Any batch brings another review, so this one need do nothing.
            host.submit(self.held, |_| ());
        }
    }

    /// Returns the bytes freed, counted by the values' own sizes. Reading the total again would count
    /// the journal's records and the notifications, and have each eviction call for another.
    fn evict(&mut self, bytes: usize) -> usize {
        let host = self.host;
        let is_defragmenting = host.resident.defragmenting().contains(self.held.first());
        let micros = SLICE_MICROS / if is_defragmenting { DEFRAG_SHARE } else { 1 };
        let (began, allowed) = (host.clock.raw(), host.ticks_in(micros));
        let spent = || host.clock.raw().saturating_sub(began);
        let (mut freed, mut last, mut tally) = (0, None, Tally::default());
        while freed < bytes
            && (freed == 0 || spent() < allowed)
            && let Some((shard, victim)) = self.worst_victim()
        {
            last = Some(victim.rank);
            freed += self.in_database(victim.database, |db| {
                db.remove_victim(shard, &victim, &mut tally)
            });
        }
        host.note_latency("eviction-cycle", host.clock.delta(0, spent()));
        if let Some(rank) = last {
            host.budget.note_victims(self.held.first(), rank, &tally);
        }
        if is_defragmenting {
            self.owe_defragmenting(spent().min(allowed) * DEFRAG_SHARE);
        }
        if host.resident.note_evicted(freed, self.config().maxmemory) {
            host.resident.survey(self.now, host.all_shards());
        }
        freed
    }

    fn worst_victim(&mut self) -> Option<(usize, Victim)> {
        let (meter, samples) = (self.meter, self.config().maxmemory_samples);
        let shards = self.shards.iter_mut().enumerate();
        shards
            .filter_map(|(index, shard)| Some((index, shard.victim(&meter, samples)?)))
            .max_by_key(|(_, victim)| (victim.rank, fastrand::u32(..)))
    }

    /// Returns the bytes that it held.
    fn remove_victim(&mut self, shard: usize, victim: &Victim, tally: &mut Tally) -> usize {
        let entry = self.database_mut(shard).keys.remove(victim.place);
        let (key, size) = (Key::new(entry.key()), entry.heap_size(SIZE_SAMPLES));
        let (counter, event) = match entry.is_expired(self.now) {
            true => (&self.stats.expired_keys, super::expiry::EXPIRED),
            false => (&self.stats.evicted_keys, EVICTED),
        };
        counter.add(1);
        self.meter.tally(&entry, tally);
        self.record(|record| _ = record.arg("DEL").arg(key));
        self.notify(event, key);
        self.touch(shard, key);
        entry.discard();
        size
    }

    /// Says how many keys each shard held has to give.
    pub(super) fn publish_offers(&self) {
        let policy = self.config().maxmemory_policy;
        for (index, shard) in self.held.iter().zip(&self.shards) {
            self.host.budget.offer_keys(index, shard.evictable(policy));
        }
    }

    /// For the end of a run of steps. An offer may be out of date, but it must not be wrongly empty,
    /// or a write would be refused.
    #[inline]
    pub fn renew_empty_offers(&self) {
        let config = self.config();
        if config.maxmemory != 0
            && config.maxmemory_policy != MaxmemoryPolicy::NoEviction
            && !self.held.iter().all(|at| self.host.budget.has_offer(at))
        {
            self.publish_offers();
        }
    }

    /// Starts afresh, because the limit or the policy may have changed.
    pub(super) fn reconsider_eviction(&mut self) {
        self.shards.iter_mut().for_each(|it| it.forget_victims());
        self.publish_offers();
        self.host.budget.set_limit(self.config().maxmemory);
    }

    /// The part of upkeep that concerns eviction.
    pub(super) fn keep_records_of_use(&mut self) {
        self.publish_offers();
        self.shards[0].forget_victims();
        let turns = (COARSENING_PERIOD / 1000) as usize * self.config().hz as usize;
        for database in &mut self.shards[0].databases {
            let count = database.keys.table().len().div_ceil(turns);
            database.keys.coarsen(count, &self.meter);
        }
    }
}
