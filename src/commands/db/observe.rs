//! Shows commands to operators: all of them to `MONITOR`, and the slow ones in the slow log.

use std::io::Write;
use std::time::Duration;

use super::{Blocked, Call, Db};
use crate::commands::slowlog::SlowCommand;
use crate::commands::{Args, Category, Conditions, Flag, Notice};
use crate::config::{self, Config, Setting};
use crate::resp::Replies;
use crate::shard::Interest;
use crate::util::time;

const REDACTED: &[u8] = b"(redacted)";

/// A command that takes this many ticks is observed. It is one comparison for all the others.
pub(super) fn threshold(host: &crate::commands::Host, config: &Config) -> u64 {
    if host
        .conditions()
        .intersects(Conditions::MONITORED | Conditions::KEYS_SURVEYED)
    {
        return 0;
    }
    let slow = u64::try_from(config.slowlog_log_slower_than).ok();
    let spike = Some(config.latency_monitor_threshold.saturating_mul(1000)).filter(|&it| it > 0);
    let least = slow.into_iter().chain(spike).min();
    least.map_or(u64::MAX, |micros| host.ticks_in(micros))
}

impl Db<'_> {
    /// Sets a condition under which every command is observed, from the next on.
    pub fn observe_all_for(&mut self, condition: Conditions) {
        self.host.set_condition(condition, true);
        self.observed_from = 0;
    }

    /// The command's reply is what `replies` has from `start` on.
    #[cold]
    pub(super) fn observe(&mut self, call: &Call, ticks: u64, replies: &Replies, start: usize) {
        if self.host.conditions().contains(Conditions::KEYS_SURVEYED) && !self.is_in_script() {
            let shard = self.held.iter().next().unwrap_or(0);
            let reply_bytes = replies.size_from(start);
            self.host
                .hot_keys
                .count(self, shard, call, ticks, reply_bytes);
        }
        let micros = self.host.clock.delta_as_nanos(0, ticks) / 1000;
        let is_slow =
            u64::try_from(self.config().slowlog_log_slower_than).is_ok_and(|limit| micros >= limit);
        if !call.is_counted {
            return;
        }
        let is_fast = call.command.flags.has(Flag::Fast);
        let event = if is_fast { "fast-command" } else { "command" };
        self.host.note_latency(event, Duration::from_micros(micros));
        if is_slow && !call.command.flags.has(Flag::SkipSlowlog) {
            self.log_slow(SlowCommand::new(
                shown_words(call),
                micros,
                self.client,
                self.config(),
            ));
            self.stats.note_slow(call.command.id, micros);
        }
        if !call.command.flags.has(Flag::SkipMonitor) {
            self.show_to_monitors(call);
        }
    }

    /// A command that blocked is logged once its wait ends.
    fn log_slow(&self, slow: SlowCommand) {
        let waiter = self.client.profile.lock().waiter.clone();
        if let Some(waiter) = waiter {
            // Whoever claims the waiter takes this lock afterwards.
            let mut deferred = Blocked::of(&waiter).slow.lock();
            if waiter.is_live() {
                return *deferred = Some(Box::new(slow));
            }
        }
        self.host.slow_log.lock().add(slow, self.config());
    }

    /// A script is shown when it starts, ahead of the commands that it calls.
    #[cold]
    pub(super) fn observe_start(&mut self, call: &Call) {
        if call.command.is_in(Category::Scripting) {
            self.show_to_monitors(call);
        }
    }

    /// Whether the command that is being observed was called by another.
    pub fn is_in_command(&self) -> bool {
        self.frame.command.is_some()
    }

    fn is_in_script(&self) -> bool {
        self.frame
            .command
            .is_some_and(|outer| outer.is_in(Category::Scripting))
    }

    fn show_to_monitors(&mut self, call: &Call) {
        if !self.host.conditions().contains(Conditions::MONITORED)
            || call.command.flags.has(Flag::Admin)
        {
            return;
        }
        let source = match (self.client.peer, &self.config().unixsocket) {
            _ if self.is_in_script() => "lua".into(),
            (Some(peer), _) => peer.to_string(),
            (None, path) => format!("unix:{}", path.clone().unwrap_or_default().display()),
        };
        let (now, database) = (time::since_epoch(), self.caller.database);
        let mut line = format!(
            "{}.{:06} [{database} {source}]",
            now.as_secs(),
            now.subsec_micros()
        )
        .into_bytes();
        for word in shown_words(call) {
            line.extend(b" \"");
            for &byte in word {
                match byte {
                    b'\'' => line.push(byte),
                    0x07 => line.extend(b"\\a"),
                    0x08 => line.extend(b"\\b"),
                    _ => write!(line, "{}", byte.escape_ascii()).expect("writing to memory"),
                }
            }
            line.push(b'"');
        }
        let text = &mut self.effects.notices.text;
        let start = text.end();
        crate::resp::Writer::new(text, self.caller.protocol).status(&line);
        let (to, text) = (self.host.monitors.read().clone(), start..text.end());
        self.post(Notice::Line { to, text });
    }
}

fn shown_words<'a>(call: &Call<'a>) -> impl ExactSizeIterator<Item = &'a [u8]> {
    let (name, argv) = (call.command.name, call.argv);
    argv.enumerate().map(move |(at, word)| {
        if is_secret(name, argv, at) {
            REDACTED
        } else {
            word
        }
    })
}

/// Whether the word at `at` is, or may be, a password.
fn is_secret(command: &str, argv: Args, at: usize) -> bool {
    let follows = |word: &str, by: usize| at > by && argv.after(at - by).accept(word);
    let is_sensitive = |name| {
        Setting::find(name).is_some_and(|setting| setting.flags.contains(config::Flags::SENSITIVE))
    };
    // A command that is only asked about may be malformed, so all of its arguments are hidden.
    let is_in_quoted_command = |start: usize| {
        let holders = "AUTH HELLO MIGRATE ACL CONFIG SENTINEL COMMAND";
        at > start && holders.split(' ').any(|name| follows(name, at - start))
    };
    match command {
        "acl|dryrun" => is_in_quoted_command(3),
        "command|getkeys" | "command|getkeysandflags" => is_in_quoted_command(2),
        "auth" => at >= 1,
        "hello" => follows("AUTH", 1) || follows("AUTH", 2),
        "migrate" => follows("AUTH", 1) || follows("AUTH2", 1) || follows("AUTH2", 2),
        "acl|setuser" | "acl|getuser" | "acl|deluser" => at >= 2,
        "config|set" => at >= 3 && argv.get(at - 1).is_some_and(is_sensitive),
        "sentinel|set" | "sentinel|config" => {
            follows("auth-pass", 1) || follows("sentinel-pass", 1)
        }
        _ => false,
    }
}
