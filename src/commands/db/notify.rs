//! Publishing messages, and the keyspace notifications that are made of them.

use super::Db;
use crate::commands::{Audience, Event, Notice, Topic};
use crate::config::KeyspaceEvents;
use crate::resp::{Array, Protocol, Writer};
use crate::shard::Key;
use crate::util::glob;

impl Db<'_> {
    /// Sends `message` to a channel or a shard channel, and counts the deliveries.
    pub fn publish(&mut self, topic: Topic, channel: &[u8], message: &[u8]) -> usize {
        let channels = self.host.channels.read();
        let mut deliveries = 0;
        if let Some(audience) = channels.of(topic).get(channel) {
            let kind: &[u8] = if topic == Topic::Channel {
                b"message"
            } else {
                b"smessage"
            };
            deliveries += self.push(audience, &[kind, channel, message]);
        }
        if topic == Topic::Channel {
            for (pattern, audience) in channels.of(Topic::Pattern) {
                if glob::matches(pattern, channel) {
                    deliveries += self.push(audience, &[b"pmessage", pattern, channel, message]);
                }
            }
        }
        deliveries
    }

    fn push(&mut self, audience: &Audience, parts: &[&[u8]]) -> usize {
        let mut writer = Writer::new(&mut self.effects.notices.text, Protocol::Resp2);
        let start = writer.end() + 1;
        writer.put(Array(parts.iter().copied()));
        let (to, text) = (audience.clone(), start..writer.end());
        self.post(Notice::Message { to, text });
        audience.addresses().len()
    }

    /// Sends a keyspace notification, and does nothing else.
    #[inline]
    pub fn notify(&mut self, event: Event, key: Key) {
        self.notify_fields(event, key, std::iter::empty);
    }

    #[inline]
    pub(super) fn notify_fields<'f, I: Iterator<Item = &'f [u8]>>(
        &mut self,
        event: Event,
        key: Key,
        fields: impl FnOnce() -> I,
    ) {
        if self.config().notify_keyspace_events.intersects(event.class) && self.has_listeners() {
            self.publish_event(
                event.name.as_bytes(),
                key.bytes(),
                &fields().collect::<Vec<_>>(),
            );
        }
    }

    fn has_listeners(&self) -> bool {
        let channels = self.host.channels.read();
        !channels.of(Topic::Channel).is_empty() || !channels.of(Topic::Pattern).is_empty()
    }

    fn publish_event(&mut self, event: &[u8], key: &[u8], fields: &[&[u8]]) {
        if !self.host.channels.read().has_listeners() {
            return;
        }
        let wanted = self.config().notify_keyspace_events;
        let mut digits = itoa::Buffer::new();
        let database = digits.format(self.caller.database).as_bytes();
        let mut send = |class, space: &str, subject: &[&[u8]], message: &[&[u8]]| {
            if wanted.contains(class) {
                let mut channel = [b"__", space.as_bytes(), b"@", database, b"__:"].concat();
                subject
                    .iter()
                    .for_each(|part| channel.extend_from_slice(part));
                self.publish(Topic::Channel, &channel, &message.concat());
            }
        };
        send(KeyspaceEvents::KEYSPACE, "keyspace", &[key], &[event]);
        send(KeyspaceEvents::KEYEVENT, "keyevent", &[event], &[key]);
        if fields.is_empty() {
            return;
        }

        let with_len = |name: &[u8]| [format!("{}:", name.len()).as_bytes(), name].concat();
        let list = fields
            .iter()
            .map(|field| with_len(field))
            .collect::<Vec<_>>()
            .join(&b',');
        send(
            KeyspaceEvents::SUBKEYSPACE,
            "subkeyspace",
            &[key],
            &[event, b"|", &list],
        );
        send(
            KeyspaceEvents::SUBKEYEVENT,
            "subkeyevent",
            &[event],
            &[&with_len(key), b"|", &list],
        );
        // A line feed separates the key from the field, so the key must have none.
        for field in fields.iter().filter(|_| !key.contains(&b'\n')) {
            send(
                KeyspaceEvents::SUBKEYSPACE_ITEM,
                "subkeyspaceitem",
                &[key, b"\n", field],
                &[event],
            );
        }
        send(
            KeyspaceEvents::SUBKEYSPACE_EVENT,
            "subkeyspaceevent",
            &[event, b"|", key],
            &[&list],
        );
    }
}
