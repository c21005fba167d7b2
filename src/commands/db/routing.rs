//! A cluster's slots, as a step sees them: whether a request is served here, what a slot holds, and
//! who must be told when one leaves.

use std::sync::Arc;

use super::{Blocked, Call, Db};
use crate::commands::routing::{Asker, Leave, Refusal, SlotMap, Words};
use crate::commands::{Audience, Command, Flag, Notice, Readers, Topic};
use crate::resp::{Protocol, Replies, Writer};
use crate::shard::{Entry, Key, is_clustered, slot_hash, slot_of};
use crate::types::Table;

impl Db<'_> {
    /// Whether a client's command may run here. If not, its reply is appended to `replies`.
    #[inline(always)]
    pub fn serves(&self, call: &Call, replies: &mut Replies) -> bool {
        let words = (call.command, call.argv);
        !is_clustered()
            || self.host.routing.is_plainly_local(words)
            || self.serves_all(call.command, std::iter::once(words), replies)
    }

    /// Likewise for `commands` together, which `outer` runs.
    #[inline(never)]
    pub fn serves_all<'w>(
        &self,
        outer: &Command,
        commands: impl Iterator<Item = Words<'w>> + Clone,
        replies: &mut Replies,
    ) -> bool {
        let Err(refusal) = self.judge_slot(commands) else {
            return true;
        };
        let error = refusal.error(self.client, self.config());
        self.stats.commands[outer.id].rejected.add(1);
        self.stats.count_error(error.text());
        Writer::new(replies, self.caller.protocol).error(error.text());
        false
    }

    /// The slot of the commands' keys, if they have any and may run here.
    pub fn judge_slot<'w>(
        &self,
        commands: impl Iterator<Item = Words<'w>> + Clone,
    ) -> Result<Option<u16>, Refusal> {
        if !is_clustered() {
            return Ok(None);
        }
        let (caller, config, exists) = (self.caller, self.config(), |key: Key| {
            self.peek(key).is_some()
        });
        self.host.routing.judge(
            commands,
            Asker {
                caller,
                config,
                exists: Some(&exists),
            },
        )
    }

    /// Sends a message that a client has published on to the other nodes, in the order's order.
    pub fn forward(&mut self, topic: Topic, channel: &[u8], message: &[u8]) {
        if let Some(forward) = self.host.routing.forwarder.get().cloned() {
            let (channel, message) = (channel.to_vec(), message.to_vec());
            self.mark_journal(Readers::empty(), move || forward(topic, channel, message));
        }
    }

    /// How many keys a slot has, counting those that expired but are not yet removed.
    pub fn slot_size(&self, slot: u16) -> usize {
        self.table_with(slot).lane_len(slot_hash(slot))
    }

    /// Likewise the keys themselves.
    pub fn slot_keys(&self, slot: u16) -> impl Iterator<Item = &[u8]> {
        self.table_with(slot).lane(slot_hash(slot)).map(Entry::key)
    }

    fn table_with(&self, slot: u16) -> &Table<Entry> {
        let shard = self.locate_hash(slot_hash(slot));
        self.shards[shard].databases[0].keys.table()
    }

    fn locate_hash(&self, hash: u64) -> usize {
        // A hash of zero would be worked out afresh, and only the lowest bits matter.
        self.locate(Key::with_hash(&[], hash | 1 << 63))
    }

    /// Puts a new map in force. The step must hold every shard.
    pub fn set_slot_map(&mut self, map: SlotMap) {
        debug_assert!(self.holds_all());
        if *self.host.routing.map() != map {
            self.redirect_waiters(&map);
            self.end_foreign_subscriptions(&map);
            self.host.routing.publish(map);
        }
    }

    fn redirect_waiters(&mut self, map: &SlotMap) {
        let mut waiters = Vec::new();
        for shard in &mut self.shards {
            let queues = &mut shard.databases[0].waiters;
            for key in Vec::from_iter(queues.keys().map(Key::to_owned)) {
                let queue = queues.of(key.key()).into_iter().flatten();
                waiters.extend(queue.map(|waiter| (key.key().slot(), Arc::clone(waiter))));
            }
        }
        for (slot, waiter) in waiters {
            let Blocked {
                caller,
                command,
                client,
                ..
            } = Blocked::of(&waiter);
            let reads_replica =
                caller.leave.contains(Leave::READONLY) && !command.flags.has(Flag::Write);
            let refusal = match map.owner(slot) {
                _ if !map.is_up => Refusal::Down,
                _ if map.importing.contains(&slot) || reads_replica && map.is_in_shard(slot) => {
                    continue;
                }
                Some(SlotMap::MYSELF) => continue,
                Some(owner) => map.redirect("MOVED", slot, owner),
                None => Refusal::Unserved,
            };
            if let Some(known) = self.host.client(client.id as i64)
                && let Some(blocked) = Blocked::claim(&waiter, self.host)
            {
                blocked.count(self.stats, self.config());
                let error = refusal.error(&known, self.config());
                self.stats.count_error(error.text());
                let mut writer = Writer::new(&mut self.effects.notices.text, caller.protocol);
                let text = writer.end()..writer.error(error.text()).end();
                self.post(Notice::Answer { to: *client, text });
            }
        }
    }

    /// Unsubscribes everyone from the shard channels that other nodes now have.
    fn end_foreign_subscriptions(&mut self, map: &SlotMap) {
        const TOPIC: Topic = Topic::ShardChannel;
        let mut channels = self.host.channels.write();
        let foreign = channels
            .of(TOPIC)
            .iter()
            .filter(|(name, _)| !map.is_in_shard(slot_of(name)));
        for (name, audience) in
            Vec::from_iter(foreign.map(|(name, all)| (name.clone(), all.clone())))
        {
            for client in audience
                .addresses()
                .filter_map(|address| self.host.client(address.id as i64))
            {
                channels.unsubscribe(&client, TOPIC, &name);
                let left = client.profile.lock().subscriptions[TOPIC as usize].len();
                let mut writer = Writer::new(&mut self.effects.notices.text, Protocol::Resp2);
                // As with any message, the first byte is left to the client's protocol.
                let text = writer.end() + 1..writer.put(("sunsubscribe", &*name, left)).end();
                let mut to = Audience::default();
                to.add(client.address());
                self.post(Notice::Message { to, text });
            }
        }
    }
}
