//! `ACL LOG`: the latest refusals, with repeats counted together.

use std::collections::VecDeque;

use super::Reason;
use crate::commands::Client;
use crate::commands::prelude::*;

commands! {
    "acl|log [count | RESET]",
        -2, [Admin, NoScript, Loading, Stale, AllShards, Barrier], [], [], log, "List the latest refusals, or forget them.";
}

/// A refusal is a repeat of one of this many newest, if that was seen within so long.
const REPEAT_DEPTH: usize = 10;
const REPEAT_WITHIN: Millis = 60_000;
/// A refused key may be as long as any string. The log keeps this much of it.
const LONGEST_NAME: usize = 4096;

/// Where a command came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    TopLevel,
    Transaction,
    Script,
}

#[derive(PartialEq, Eq)]
struct Refusal {
    reason: Reason,
    context: Context,
    user: Box<[u8]>,
    object: Box<[u8]>,
}

struct Series {
    refusal: Refusal,
    id: u64,
    count: u64,
    first: Millis,
    last: Millis,
    last_client: String,
}

#[derive(Default)]
pub struct Log {
    /// The newest first.
    series: VecDeque<Series>,
    next_id: u64,
}

/// Counts and logs that `user` was refused `object`: a command's name, a key or a channel.
#[cold]
pub fn add(
    db: &Db,
    client: &Client,
    reason: Reason,
    context: Context,
    (user, object): (&[u8], &[u8]),
) {
    let stats = db.stats();
    let counter = match reason {
        Reason::Command => &stats.denied_commands,
        Reason::Key => &stats.denied_keys,
        Reason::Channel => &stats.denied_channels,
        Reason::Password => &stats.denied_logins,
        Reason::Certificate => &stats.denied_certificates,
    };
    counter.add(1);
    let [user, object] = [user, object].map(|name| name[..name.len().min(LONGEST_NAME)].into());
    let refusal = Refusal {
        reason,
        context,
        user,
        object,
    };
    let (last, last_client) = (db.now(), db.host().runtime.describe(db, client));
    let log = &mut *db.host().acl.log.lock();
    let is_repeated = |old: &Series| old.refusal == refusal && last - old.last <= REPEAT_WITHIN;
    let earlier = log.series.iter().take(REPEAT_DEPTH).position(is_repeated);
    let (id, count, first) = match earlier.and_then(|at| log.series.remove(at)) {
        Some(old) => (old.id, old.count + 1, old.first),
        None => (log.next_id, 1, last),
    };
    log.next_id = log.next_id.max(id + 1);
    log.series.push_front(Series {
        refusal,
        id,
        count,
        first,
        last,
        last_client,
    });
    log.series.truncate(db.config().acllog_max_len);
}

/// ACL LOG [count | RESET]
fn log(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let mut log = db.host().acl.log.lock();
    let count = match args.len() {
        0 => 10,
        1 if args.accept("RESET") => {
            log.series.clear();
            return out.ok();
        }
        1 => args.parse::<i64>()?.try_into().unwrap_or(0),
        _ => return Err(Error::SUBCOMMAND_SYNTAX),
    };
    let newest = log.series.iter().take(count);
    out.with(|writer| {
        _ = writer.each(Writer::array, newest, |it, writer| {
            it.write(db.now(), writer)
        })
    })
}

impl Series {
    fn write(&self, now: Millis, writer: &mut Writer) {
        let context = match self.refusal.context {
            Context::TopLevel => "toplevel",
            Context::Transaction => "multi",
            Context::Script => "lua",
        };
        let age = (now - self.last).max(0) as f64 / 1000.0;
        writer.map(10).put("count").put(self.count);
        writer.put("reason").put(self.refusal.reason.name());
        writer.put("context").put(context);
        writer.put("object").bulk(&self.refusal.object);
        writer.put("username").bulk(&self.refusal.user);
        writer.put("age-seconds").double(age);
        writer.put("client-info").bulk(self.last_client.as_bytes());
        writer.put("entry-id").put(self.id);
        writer.put("timestamp-created").put(self.first);
        writer.put("timestamp-last-updated").put(self.last);
    }
}
