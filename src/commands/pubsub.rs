//! Publish and subscribe.
//!
//! Subscriptions change with every shard held, so a publisher, or a keyspace notification, needs
//! only its own shard to see exactly those that precede it in the order.

use super::Topic;
use super::prelude::*;
use crate::shard::is_clustered;
use crate::util::glob;

commands! {
    "subscribe channel [channel ...]",
        -2, [Pubsub, DenyOom, NoScript, Loading, Stale, WhileSubscribed, AllShards, Barrier], [], [],
        |db, args, out| subscribe(db, Topic::Channel, args, out), "Listen to channels.";
    "psubscribe pattern [pattern ...]",
        -2, [Pubsub, DenyOom, NoScript, Loading, Stale, WhileSubscribed, AllShards, Barrier], [], [],
        |db, args, out| subscribe(db, Topic::Pattern, args, out), "Listen to the channels that match patterns.";
    "ssubscribe channel [channel ...]",
        -2, [Pubsub, DenyOom, NoScript, Loading, Stale, WhileSubscribed, AllShards, Barrier], [keys(1, -1, 1, &[NotKey])], [],
        ssubscribe, "Listen to shard channels.";
    "unsubscribe [channel ...]",
        -1, [Pubsub, NoScript, Loading, Stale, WhileSubscribed, AllShards, Barrier], [], [],
        |db, args, out| unsubscribe(db, Topic::Channel, args, out), "Stop listening to channels.";
    "punsubscribe [pattern ...]",
        -1, [Pubsub, NoScript, Loading, Stale, WhileSubscribed, AllShards, Barrier], [], [],
        |db, args, out| unsubscribe(db, Topic::Pattern, args, out), "Stop listening to patterns.";
    "sunsubscribe [channel ...]",
        -1, [Pubsub, NoScript, Loading, Stale, WhileSubscribed, AllShards, Barrier], [keys(1, -1, 1, &[NotKey])], [],
        |db, args, out| unsubscribe(db, Topic::ShardChannel, args, out), "Stop listening to shard channels.";
    "publish channel message",
        3, [Pubsub, Loading, Stale, Fast, MayReplicate, ByChannel], [], [],
        |db, args, out| publish(db, Topic::Channel, args, out), "Send a message to a channel's listeners.";
    "spublish channel message",
        3, [Pubsub, Loading, Stale, Fast, MayReplicate], [key(1, &[NotKey])], [],
        |db, args, out| publish(db, Topic::ShardChannel, args, out), "Send a message to a shard channel's listeners.";
    "pubsub|channels [pattern]",
        -2, [Pubsub, Loading, Stale], [], [],
        |db, args, out| channels(db, Topic::Channel, args, out), "List the channels that have listeners.";
    "pubsub|shardchannels [pattern]",
        -2, [Pubsub, Loading, Stale], [], [],
        |db, args, out| channels(db, Topic::ShardChannel, args, out), "List the shard channels that have listeners.";
    "pubsub|numsub [channel ...]",
        -2, [Pubsub, Loading, Stale], [], [],
        |db, args, out| numsub(db, Topic::Channel, args, out), "Count the listeners of channels.";
    "pubsub|shardnumsub [channel ...]",
        -2, [Pubsub, Loading, Stale], [], [],
        |db, args, out| numsub(db, Topic::ShardChannel, args, out), "Count the listeners of shard channels.";
    "pubsub|numpat",
        2, [Pubsub, Loading, Stale], [], [], numpat, "Count the patterns that have listeners.";
}

/// SUBSCRIBE channel [channel ...], and likewise PSUBSCRIBE
fn subscribe(db: &mut Db, topic: Topic, names: Args, out: Reply) -> Result {
    let mut channels = db.host().channels.write();
    out.with(|writer| {
        for name in names {
            channels.subscribe(db.client(), topic, name);
            confirm(db, topic, Some(name), writer);
        }
    })
}

/// SSUBSCRIBE shardchannel [shardchannel ...]
fn ssubscribe(db: &mut Db, names: Args, out: Reply) -> Result {
    if !db.can_block() {
        return Err(Error::new(
            "ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client",
        ));
    }
    subscribe(db, Topic::ShardChannel, names, out)
}

/// UNSUBSCRIBE [channel ...], and likewise PUNSUBSCRIBE and SUNSUBSCRIBE
fn unsubscribe(db: &mut Db, topic: Topic, names: Args, out: Reply) -> Result {
    let mut channels = db.host().channels.write();
    let all = names
        .is_empty()
        .then(|| db.client().profile.lock().subscriptions[topic as usize].clone());
    out.with(|writer| {
        if all.as_ref().is_some_and(|all| all.is_empty()) {
            confirm(db, topic, None, writer);
        }
        for name in names.chain(all.iter().flatten().map(|name| &**name)) {
            channels.unsubscribe(db.client(), topic, name);
            confirm(db, topic, Some(name), writer);
        }
    })
}

/// Tells the client how many subscriptions it has now. Shard channels are counted apart.
fn confirm(db: &mut Db, topic: Topic, name: Option<&[u8]>, writer: &mut Writer) {
    let counts = db
        .client()
        .profile
        .lock()
        .subscriptions
        .each_ref()
        .map(|names| names.len());
    let [channels, patterns, shard_channels] = counts;
    db.caller.is_subscribed = counts != [0; 3];
    let count = if topic == Topic::ShardChannel {
        shard_channels
    } else {
        channels + patterns
    };
    writer.push(3).put(db.command().name).put(name).put(count);
}

/// PUBLISH channel message, and likewise SPUBLISH
fn publish(db: &mut Db, topic: Topic, mut args: Args, out: Reply) -> Result {
    let (channel, message, name) = (args.bytes()?, args.bytes()?, db.command().name);
    if !is_clustered() {
        db.relay(|record| _ = record.arg(name).arg(channel).arg(message));
    } else if !db.caller.is_replaying {
        db.forward(topic, channel, message);
    }
    out.value(db.publish(topic, channel, message))
}

/// PUBSUB CHANNELS [pattern], and likewise SHARDCHANNELS
fn channels(db: &mut Db, topic: Topic, mut args: Args, out: Reply) -> Result {
    let pattern = args.next();
    if !args.is_empty() {
        return Err(Error::SUBCOMMAND_SYNTAX);
    }
    let channels = db.host().channels.read();
    let names = channels.of(topic).keys().map(|name| &**name);
    out.array(names.filter(|name| pattern.is_none_or(|pattern| glob::matches(pattern, name))))
}

/// PUBSUB NUMSUB [channel ...], and likewise SHARDNUMSUB
fn numsub(db: &mut Db, topic: Topic, names: Args, out: Reply) -> Result {
    let channels = db.host().channels.read();
    out.with(|writer| {
        writer.array(names.len() * 2);
        for name in names {
            let audience = channels.of(topic).get(name);
            writer
                .put(name)
                .put(audience.map_or(0, |audience| audience.addresses().len()));
        }
    })
}

/// PUBSUB NUMPAT
fn numpat(db: &mut Db, _: Args, out: Reply) -> Result {
    out.value(db.host().channels.read().of(Topic::Pattern).len())
}
