//! Rebuilds a stream of any revision, with the nodes that it had.

use super::{DELETED, SHARES_NAMES, UNKNOWN};
use crate::rdb::code::Type;
use crate::rdb::error::ensure;
use crate::rdb::input::{Input, Source};
use crate::rdb::skip::each;
use crate::rdb::texts::Texts;
use crate::rdb::{Cause, Result, listpack};
use crate::types::stream::{Counters, Group, Id, Log, NodeLimits, Producers, Refusal};
use crate::types::stream::{Value, Window};
use crate::types::{Collection, Stream};
use crate::util::time::Millis;

const BAD_NODE: &str = "a node of a stream is damaged";
/// Shared names are stored once but read for every entry. A node may come to this many times its
/// size that way, which is ten times what Redis's default limits allow.
const MAX_GROWTH: usize = 1024;

/// `window` is for revisions that store none.
pub fn read(input: &mut Input, revision: Type, window: Window) -> Result<Stream> {
    let mut stream = Stream::new(window);
    each(input, |input| {
        let base = (*input.string()?)
            .try_into()
            .map_err(|_| Cause::Damaged(BAD_NODE))?;
        node(
            &mut stream,
            u128::from_be_bytes(base).into(),
            &input.string()?,
        )
    })?;

    let len = input.length()?;
    ensure(len == stream.len() as u64, "a stream's length is wrong")?;
    let mut counters = Counters {
        last_id: id(input)?,
        max_deleted_id: Id::MIN,
        entries_added: len,
    };
    if revision >= Type::StreamWithCounters {
        let _first_id = id(input)?;
        (counters.max_deleted_id, counters.entries_added) = (id(input)?, input.length()?);
    }
    let is_set = stream.set_counters(counters).is_ok();
    ensure(is_set, "a stream has an entry beyond its last ID")?;

    each(input, |input| {
        let (name, group) = (input.string()?, group(input, revision, stream.log())?);
        ensure(stream.add_group(&name, group), "a stream repeats a group")
    })?;
    if revision >= Type::StreamWithProducers {
        producers(input, stream.producers_mut())?;
    }
    Ok(stream)
}

fn node(stream: &mut Stream, base: Id, bytes: &[u8]) -> Result<()> {
    let elements = listpack::parse(bytes)?;
    let mut rest = Elements(&elements);
    let (live, deleted, shared_count) = (rest.count()?, rest.count()?, rest.count()?);
    let shared = Texts::of(rest.take(shared_count)?);
    ensure(rest.integer()? == 0 && live > 0, BAD_NODE)?;
    let shared_len: usize = shared.iter().map(|name| name.len()).sum();
    let mut budget = bytes.len() * MAX_GROWTH;

    let (mut live_seen, mut deleted_seen, mut names) = (0, 0, Texts::default());
    while !rest.0.is_empty() {
        let before = rest.0.len();
        let flags = rest.integer()?;
        let ms = base.ms.wrapping_add_signed(rest.integer()?);
        let id = Id::new(ms, base.seq.wrapping_add_signed(rest.integer()?));
        let shares = flags & SHARES_NAMES != 0;
        let stored = if shares {
            shared_count
        } else {
            2 * rest.count()?
        };
        let fields = rest.take(stored)?;
        ensure(
            stored > 0 && before - rest.0.len() == rest.count()?,
            BAD_NODE,
        )?;
        if flags & DELETED != 0 {
            deleted_seen += 1;
            continue;
        }

        // The first entry closes the node before it, and the others join it.
        let limits = NodeLimits {
            entries: usize::from(live_seen == 0),
            bytes: 0,
        };
        let appended = if shares {
            budget = (budget.checked_sub(shared_len)).ok_or(Cause::Unsupported(
                "a stream node that grows over 1024-fold",
            ))?;
            stream.append(id, shared.iter().zip(fields.iter().copied()), limits)
        } else {
            let pairs = fields.as_chunks().0;
            names.clear();
            pairs.iter().for_each(|&[name, _]| names.push(name));
            let values = pairs.iter().map(|&[_, value]| value);
            stream.append(id, names.iter().zip(values), limits)
        };
        appended.map_err(|refusal| match refusal {
            Refusal::TooLarge => Cause::Damaged("a stream's entry has over 1 GiB"),
            _ => Cause::Damaged("a stream's IDs are out of order"),
        })?;
        live_seen += 1;
    }
    ensure((live_seen, deleted_seen) == (live, deleted), BAD_NODE)
}

/// What is left of a node's listpack.
struct Elements<'a>(&'a [Value<'a>]);

impl<'a> Elements<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [Value<'a>]> {
        self.0.split_off(..count).ok_or(Cause::Damaged(BAD_NODE))
    }

    fn integer(&mut self) -> Result<i64> {
        match self.take(1)? {
            &[Value::Int(integer)] => Ok(integer),
            _ => Err(Cause::Damaged(BAD_NODE)),
        }
    }

    fn count(&mut self) -> Result<usize> {
        (self.integer()?.try_into()).map_err(|_| Cause::Damaged(BAD_NODE))
    }
}

/// A pending entry. Who holds it is stored later than the rest.
struct Pending {
    id: Id,
    time: Millis,
    count: u64,
    /// The index of its consumer.
    owner: Option<usize>,
}

fn group(input: &mut Input, revision: Type, log: &Log) -> Result<Group> {
    const BAD_PENDING: &str = "a group and its consumers disagree on what is pending";
    let last_delivered = id(input)?;
    let entries_read = match revision >= Type::StreamWithCounters {
        true => Some(input.length()?).filter(|&read| read != UNKNOWN),
        false => log.entries_up_to(last_delivered),
    };
    let mut group = Group::new(last_delivered, entries_read);

    let mut pending = input.list(|input| {
        Ok(Pending {
            id: raw_id(input)?,
            time: input.time()?,
            count: input.length()?,
            owner: None,
        })
    })?;
    let is_ordered = pending.is_sorted_by(|one, next| one.id < next.id);
    ensure(is_ordered, "a group's pending entries are out of order")?;
    let find_unowned = |pending: &[Pending], id: Id| {
        let index = pending.binary_search_by_key(&id, |entry| entry.id).ok();
        (index.filter(|&index| pending[index].owner.is_none())).ok_or(Cause::Damaged(BAD_PENDING))
    };

    let mut consumers = Vec::new();
    each(input, |input| {
        let (name, seen_at) = (input.string()?, input.time()?.max(0));
        let active_at = match revision >= Type::StreamWithActivity {
            true => Some(input.time()?).filter(|&time| time >= 0),
            false => Some(seen_at),
        };
        ensure(
            group.add_consumer(&name, seen_at, active_at),
            "a group repeats a consumer",
        )?;
        consumers.push(name);
        each(input, |input| {
            let index = find_unowned(&pending, raw_id(input)?)?;
            pending[index].owner = Some(consumers.len() - 1);
            Ok(())
        })
    })?;

    let mut restore = |entry: &Pending| {
        let owner = entry.owner.map(|index| &*consumers[index]);
        let restored = group.restore_delivery(entry.id, owner, entry.time, entry.count);
        ensure(restored.is_ok(), BAD_PENDING)
    };
    (pending.iter().filter(|entry| entry.owner.is_some())).try_for_each(&mut restore)?;
    if revision >= Type::StreamWithReleases {
        each(input, |input| {
            restore(&pending[find_unowned(&pending, raw_id(input)?)?])
        })?;
    }
    ensure(group.pending_len() == pending.len(), BAD_PENDING)?;
    Ok(group)
}

fn producers(input: &mut Input, producers: &mut Producers) -> Result<()> {
    let window = Window::new(input.length()?, input.length()?);
    producers.set_window(window.ok_or(Cause::Damaged("a stream's IDMP limits are out of range"))?);
    each(input, |input| {
        let producer = input.string()?;
        each(input, |input| {
            // At time zero nothing has lapsed. The stream forgets what has when it is next used.
            let is_new = producers.record(&producer, &input.string()?, id(input)?, 0);
            ensure(is_new, "a producer repeats a message")
        })
    })?;
    producers.recorded = input.length()?.max(producers.recorded);
    producers.duplicates = input.length()?;
    Ok(())
}

fn id(input: &mut Input) -> Result<Id> {
    Ok(Id::new(input.length()?, input.length()?))
}

fn raw_id(input: &mut Input) -> Result<Id> {
    Ok(u128::from_be_bytes(input.array()?).into())
}
