//! A consumer group: how far it has read, and which deliveries still await acknowledgement.
//!
//! A pending entry is indexed three ways: by ID, by the age of its delivery (for claiming the
//! idlest first), and under its consumer. `XNACK` *releases* an entry: it stays pending, has no
//! consumer, and counts as older than any that has one.
//!
//! Invariant: the three indexes agree, because only `assign`, `file`, `acknowledge` and `unlink`
//! touch them.

use triomphe::Arc;

use super::tree::Tree;
use super::{Id, Log, Name, Refusal};
use crate::util::time::Millis;

#[derive(Clone)]
pub struct Group {
    pub last_delivered: Id,
    /// How many entries had ever been added up to `last_delivered`, if known.
    pub entries_read: Option<u64>,
    consumers: Tree<Name, Arc<Consumer>>,
    pending: Tree<Id, Delivery>,
    by_age: Tree<Age, Id>,
    released: usize,
    next_serial: u64,
}

#[derive(Clone)]
pub struct Consumer {
    /// When it last tried to read or claim.
    pub seen_at: Millis,
    /// When it last succeeded.
    pub active_at: Option<Millis>,
    name: Name,
    pending: Tree<Id, ()>,
}

/// What is known of a pending entry.
#[derive(Clone)]
pub struct Delivery {
    owner: Option<Name>,
    age: Age,
    count: u64,
}

/// The time of a delivery, and a serial number that keeps those of one millisecond in order.
type Age = (Millis, u64);

const RELEASED: Millis = -1;

impl Delivery {
    /// The consumer that holds the entry; none if it was released.
    pub fn owner(&self) -> Option<&[u8]> {
        self.owner.as_deref()
    }

    /// Zero if the entry was released.
    pub fn time(&self) -> Millis {
        self.age.0.max(0)
    }

    pub fn idle_time(&self, now: Millis) -> Millis {
        (now - self.time()).max(0)
    }

    /// A released entry is idle enough for anyone.
    pub fn is_idle(&self, min_idle: Millis, now: Millis) -> bool {
        self.owner.is_none() || self.idle_time(now) >= min_idle
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The count after one more delivery. Replies hold signed numbers, so it stops there.
    pub fn next_count(&self) -> u64 {
        self.count.saturating_add(1).min(i64::MAX as u64)
    }
}

impl Consumer {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    pub fn pending_from(&self, start: Id) -> impl Iterator<Item = Id> {
        self.pending.iter_from(start).map(|(id, ())| *id)
    }
}

impl Group {
    pub fn new(last_delivered: Id, entries_read: Option<u64>) -> Self {
        Self {
            last_delivered,
            entries_read,
            consumers: Tree::default(),
            pending: Tree::default(),
            by_age: Tree::default(),
            released: 0,
            next_serial: 0,
        }
    }

    /// Moves past `id`, which is the entry of `log` that follows `last_delivered`.
    pub fn advance(&mut self, log: &Log, id: Id) {
        let from = self.last_delivered;
        self.entries_read = match self.entries_read {
            Some(read) if from >= log.first_id() && !log.has_gap_from(from) => read.checked_add(1),
            unchanged if log.counters().entries_added == 0 => unchanged,
            _ => log.entries_up_to(id),
        };
        self.last_delivered = id;
    }

    /// How many entries of `log` are yet to be delivered, unless deletions hide that.
    pub fn lag(&self, log: &Log) -> Option<i64> {
        let counters = log.counters();
        if counters.entries_added == 0 || log.is_empty() {
            return Some(0);
        }
        if self.last_delivered.max(counters.max_deleted_id) < log.first_id() {
            return Some(log.len() as i64);
        }
        let counted = self
            .entries_read
            .filter(|_| !log.has_gap_from(self.last_delivered));
        let read = counted.or_else(|| log.entries_up_to(self.last_delivered))?;
        Some(counters.entries_added.wrapping_sub(read) as i64)
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    /// In order of name.
    pub fn consumers(&self) -> impl Iterator<Item = &Consumer> {
        self.consumers.iter().map(|(_, consumer)| &**consumer)
    }

    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name).map(|consumer| &**consumer)
    }

    pub fn consumer_mut(&mut self, name: &[u8]) -> Option<&mut Consumer> {
        self.consumers.get_mut(name).map(Arc::make_mut)
    }

    /// Returns false, and changes nothing, if the name is taken.
    pub fn add_consumer(
        &mut self,
        name: &[u8],
        seen_at: Millis,
        active_at: Option<Millis>,
    ) -> bool {
        let is_new = self.consumer(name).is_none();
        if is_new {
            let name = Name::from(name);
            let consumer = Consumer {
                seen_at,
                active_at,
                name: name.clone(),
                pending: Tree::default(),
            };
            self.consumers.insert(name, Arc::new(consumer));
        }
        is_new
    }

    /// Forgets a consumer and its pending entries, and returns how many those were.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let consumer = self.consumers.remove(name)?;
        for id in consumer.pending_from(Id::MIN) {
            self.acknowledge(id);
        }
        Some(consumer.pending_len())
    }

    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    pub fn delivery(&self, id: Id) -> Option<&Delivery> {
        self.pending.get(&id)
    }

    pub fn pending_from(&self, start: Id) -> impl Iterator<Item = (Id, &Delivery)> {
        self.pending
            .iter_from(start)
            .map(|(id, delivery)| (*id, delivery))
    }

    pub fn last_pending(&self) -> Option<Id> {
        self.pending.last().map(|(id, _)| *id)
    }

    /// The pending entries with their delivery times, idlest first. The first `released_len`
    /// are the released ones, in order of release.
    pub fn pending_by_age(&self) -> impl Iterator<Item = (Id, Millis)> {
        self.by_age
            .iter()
            .map(|((time, _), id)| (*id, (*time).max(0)))
    }

    pub fn released_len(&self) -> usize {
        self.released
    }

    /// Makes `id` pending for a consumer, whoever had it before. Returns false, and changes
    /// nothing, if there is no such consumer.
    pub fn assign(&mut self, id: Id, consumer: &[u8], time: Millis, count: u64) -> bool {
        let Some(holder) = self.consumers.get_mut(consumer).map(Arc::make_mut) else {
            return false;
        };
        let owner = Some(holder.name.clone());
        let was_held = holder.pending.insert(id, ()).is_some();
        self.file(id, owner, time.max(0), count, was_held);
        true
    }

    /// Makes `id` pending for nobody.
    pub fn release(&mut self, id: Id, count: u64) {
        self.released += 1;
        self.file(id, None, RELEASED, count, false);
    }

    /// Adds a pending entry read from a file. Its owner must have been added already; released
    /// entries must come in order of release.
    pub fn restore_delivery(
        &mut self,
        id: Id,
        owner: Option<&[u8]>,
        time: Millis,
        count: u64,
    ) -> Result<(), Refusal> {
        match owner {
            _ if self.delivery(id).is_some() => return Err(Refusal::Duplicate),
            Some(owner) if self.assign(id, owner, time, count) => {}
            Some(_) => return Err(Refusal::NoSuchConsumer),
            None => self.release(id, count),
        }
        Ok(())
    }

    /// Returns whether `id` was pending.
    pub fn acknowledge(&mut self, id: Id) -> bool {
        let delivery = self.pending.remove(&id);
        delivery
            .inspect(|delivery| self.unlink(id, delivery))
            .is_some()
    }

    /// Indexes by ID and by age an entry that its owner has listed, and `stays` with if it had before.
    fn file(&mut self, id: Id, owner: Option<Name>, time: Millis, count: u64, stays: bool) {
        let age = (time, self.next_serial);
        self.next_serial += 1;
        match self.pending.insert(id, Delivery { owner, age, count }) {
            Some(old) if stays => _ = self.by_age.remove(&old.age),
            Some(old) => self.unlink(id, &old),
            None => {}
        }
        self.by_age.insert(age, id);
    }

    fn unlink(&mut self, id: Id, delivery: &Delivery) {
        self.by_age.remove(&delivery.age);
        self.released -= usize::from(delivery.owner.is_none());
        if let Some(consumer) = delivery.owner().and_then(|owner| self.consumer_mut(owner)) {
            consumer.pending.remove(&id);
        }
    }

    pub(super) fn heap_size(&self, samples: usize) -> usize {
        let consumers = self.consumers.heap_size(samples, |name, consumer| {
            name.len() + size_of::<Consumer>() + consumer.pending.chunk_size()
        });
        size_of::<Self>() + consumers + self.pending.chunk_size() + self.by_age.chunk_size()
    }
}
