//! What `XREAD` and `XREADGROUP` take from each stream, whether at once or after a wait.

use smallvec::SmallVec;

use super::consumer::{Member, Visit, visit};
use super::ids::Ids;
use super::{Fields, no_key_or_group};
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::{Group, Id, Log};

#[derive(Clone, Copy)]
pub struct Options {
    pub count: usize,
    pub no_ack: bool,
    /// Pending entries that have been idle for this long are claimed first.
    pub min_idle: Option<Millis>,
}

/// Where in a stream to read.
#[derive(Clone, Copy)]
pub enum Position {
    /// For a consumer, this means among its own pending entries.
    After(Id),
    /// `+`
    LastEntry,
    /// `>`
    Undelivered,
}

pub type Sources<K> = SmallVec<[(K, Position); 2]>;

impl Position {
    /// The first ID that a reader outside any group wants, if `log` has anything for it.
    fn start(self, log: &Log) -> Option<Id> {
        let last = log.last()?.id;
        match self {
            Self::After(id) => id.successor().filter(|&start| start <= last),
            _ => Some(last),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub member: Option<Member<'a>>,
    pub options: Options,
}

impl Reader<'_> {
    pub fn check_group(self, key: Key, stream: Option<&Stream>) -> Result<()> {
        match self.member {
            Some(Member { group, .. }) if stream.and_then(|it| it.group(group)).is_none() => Err(
                no_key_or_group(key, group, " in XREADGROUP with GROUP option"),
            ),
            _ => Ok(()),
        }
    }

    /// Whether `stream` has a place in the reply.
    pub fn is_ready(self, stream: &Stream, position: Position, now: Millis) -> bool {
        match self.member {
            Some(member) => stream
                .group(member.group)
                .is_some_and(|group| self.options.has_share(group, stream.log(), position, now)),
            None => position.start(stream.log()).is_some(),
        }
    }

    /// Reads from those of `sources` that are ready. There must be one.
    pub fn reply(mut self, db: &mut Db, sources: &[(Key, Position)], out: Reply) -> Result {
        out.with(|writer| {
            let header = if writer.is_resp3() {
                Writer::map
            } else {
                Writer::array
            };
            writer.counted(header, |writer| {
                sources
                    .iter()
                    .filter(|(key, position)| self.read_one(db, *key, *position, writer))
                    .count()
            });
        })
    }

    /// Returns whether the stream was ready.
    fn read_one(&mut self, db: &mut Db, key: Key, position: Position, writer: &mut Writer) -> bool {
        let (now, options, before) = (db.now(), self.options, writer.end());
        let write_key = |writer: &mut Writer| {
            if !writer.is_resp3() {
                writer.array(2);
            }
            writer.bulk(key.bytes());
        };
        if let Some(member) = self.member
            && let Ok(Some(stream)) = db.write::<Stream>(key)
        {
            visit(stream, member, now, |visit, log| {
                if !options.has_share(visit.group, log, position, now) {
                    return;
                }
                write_key(writer);
                if let Position::After(id) = position {
                    read_history(visit, log, id, options.count, writer);
                    // As in Redis, this switches claiming off for the streams that follow too.
                    self.options.min_idle = None;
                } else {
                    writer.counted_array(|writer| {
                        let claimed = claim_idle(visit, log, options, writer);
                        claimed + read_new(visit, log, options, options.count - claimed, writer)
                    });
                }
            });
        } else if let Some(log) = db.peek(key).and_then(Entry::get).map(Stream::log)
            && let Some(start) = position.start(log)
        {
            write_key(writer);
            writer.put(Array(log.range(start, Id::MAX).take(options.count)));
        }
        writer.end() > before
    }
}

impl Options {
    fn has_share(self, group: &Group, log: &Log, position: Position, now: Millis) -> bool {
        matches!(position, Position::After(_))
            || log
                .last()
                .is_some_and(|entry| entry.id > group.last_delivered)
            || self.claimable(group, log, now).next().is_some()
    }

    /// The pending entries that `CLAIM` takes, idlest first.
    fn claimable(self, group: &Group, log: &Log, now: Millis) -> impl Iterator<Item = Id> {
        let idle = self.min_idle.into_iter().flat_map(move |min_idle| {
            group
                .pending_by_age()
                .take_while(move |(_, time)| (now - time).max(0) >= min_idle)
        });
        let mut find = log.finder();
        idle.map(|(id, _)| id).filter(move |&id| find(id).is_some())
    }
}

fn read_history(visit: &mut Visit, log: &Log, after: Id, count: usize, writer: &mut Writer) {
    let source = visit.group.consumer(visit.consumer).zip(after.successor());
    let ids: Ids = source
        .into_iter()
        .flat_map(|(it, start)| it.pending_from(start))
        .take(count)
        .collect();
    writer.array(ids.len());
    let mut find = log.finder();
    for id in ids {
        if let Some((entry, delivery)) = find(id).zip(visit.group.delivery(id)) {
            visit.redeliver(id, delivery.next_count());
            writer.put(entry);
        } else {
            writer.put((id, NullArray));
        }
    }
}

fn claim_idle(visit: &mut Visit, log: &Log, options: Options, writer: &mut Writer) -> usize {
    let ids: Ids = options
        .claimable(visit.group, log, visit.now)
        .take(options.count)
        .collect();
    let mut find = log.finder();
    for &id in &ids {
        if let Some((entry, delivery)) = find(id).zip(visit.group.delivery(id)) {
            writer.put((
                id,
                Fields(entry),
                delivery.idle_time(visit.now),
                delivery.count(),
            ));
            visit.deliver(id, delivery.next_count());
        }
    }
    ids.len()
}

fn read_new(
    visit: &mut Visit,
    log: &Log,
    options: Options,
    count: usize,
    writer: &mut Writer,
) -> usize {
    let Some(start) = visit.group.last_delivered.successor() else {
        return 0;
    };
    let mut read = 0;
    for entry in log.range(start, Id::MAX).take(count) {
        visit.group.advance(log, entry.id);
        if !options.no_ack {
            visit.deliver(entry.id, 1);
        }
        match options.min_idle {
            Some(_) => writer.put((entry.id, Fields(entry), 0, 0)),
            None => writer.put(entry),
        };
        read += 1;
    }
    read
}
