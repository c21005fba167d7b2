//! The slow log: the latest commands that took longer than `slowlog-log-slower-than`.

use std::collections::VecDeque;

use super::prelude::*;
use super::{Client, Host};
use crate::config::Config;
use crate::util::time;

// They hold every shard so that they see all of their own pipeline's commands.
commands! {
    "slowlog|get [count]",
        -2, [Admin, Loading, Stale, AllShards], [], [], get, "List the latest slow commands.";
    "slowlog|len",
        2, [Admin, Loading, Stale, AllShards], [], [], len, "Count the commands in the slow log.";
    "slowlog|reset",
        2, [Admin, Loading, Stale, AllShards], [], [], reset, "Empty the slow log.";
}

pub(super) struct SlowCommand {
    id: u64,
    unix_seconds: u64,
    micros: u64,
    words: Vec<Vec<u8>>,
    peer: String,
    client_name: Vec<u8>,
}

#[derive(Default)]
pub struct SlowLog {
    /// The newest first.
    commands: VecDeque<SlowCommand>,
    next_id: u64,
}

impl SlowCommand {
    pub fn new<'a>(
        all: impl ExactSizeIterator<Item = &'a [u8]>,
        micros: u64,
        client: &Client,
        config: &Config,
    ) -> Self {
        let (count, longest) = (all.len(), config.slowlog_entry_max_string_len);
        let shortened = |word: &[u8]| match word.len().checked_sub(longest) {
            Some(more @ 1..) => [
                &word[..longest],
                format!("... ({more} more bytes)").as_bytes(),
            ]
            .concat(),
            _ => word.to_vec(),
        };
        let kept = if count > config.slowlog_entry_max_argc {
            config.slowlog_entry_max_argc - 1
        } else {
            count
        };
        let mut words: Vec<_> = all.take(kept).map(shortened).collect();
        words.extend(
            (kept < count).then(|| format!("... ({} more arguments)", count - kept).into_bytes()),
        );
        Self {
            id: 0,
            unix_seconds: time::since_epoch().as_secs(),
            micros,
            words,
            peer: client.peer_name(config),
            client_name: client.profile.lock().name.clone(),
        }
    }
}

impl SlowLog {
    pub(super) fn add(&mut self, command: SlowCommand, config: &Config) {
        self.commands.push_front(SlowCommand {
            id: self.next_id,
            ..command
        });
        self.next_id += 1;
        self.commands.truncate(config.slowlog_max_len);
    }
}

impl Host {
    pub fn count_slow_commands(&self) -> usize {
        self.slow_log.lock().commands.len()
    }

    /// The ID and the microseconds of the slow log's newest entry.
    pub fn last_slow_command(&self) -> Option<(u64, u64)> {
        self.slow_log
            .lock()
            .commands
            .front()
            .map(|slow| (slow.id, slow.micros))
    }
}

/// SLOWLOG GET [count]
fn get(db: &mut Db, mut args: Args, out: Reply) -> Result {
    const BAD_COUNT: Error = Error::new("ERR count should be greater than or equal to -1");
    let count = match args.len() {
        0 => 10,
        1 if args.accept("-1") => usize::MAX,
        1 => args.at_least(0, BAD_COUNT)?,
        _ => return Err(Error::SUBCOMMAND_SYNTAX),
    };
    let log = db.host().slow_log.lock();
    out.with(|writer| {
        writer.each(
            Writer::array,
            log.commands.iter().take(count),
            |slow, writer| {
                writer
                    .array(6)
                    .put(slow.id)
                    .put(slow.unix_seconds)
                    .put(slow.micros);
                writer
                    .put(Array(&slow.words))
                    .put(&slow.peer)
                    .put(&slow.client_name);
            },
        );
    })
}

/// SLOWLOG LEN
fn len(db: &mut Db, _: Args, out: Reply) -> Result {
    out.value(db.host().count_slow_commands())
}

/// SLOWLOG RESET
fn reset(db: &mut Db, _: Args, out: Reply) -> Result {
    db.host().slow_log.lock().commands.clear();
    out.ok()
}
