//! Who is subscribed to what.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::{Address, Client};

/// The three kinds of thing to subscribe to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];
}

/// The subscribers of one name at one instant. A message carries a clone, so publishing costs the
/// shard the same for any number of them.
#[derive(Clone, Default)]
pub struct Audience(Arc<Members>);

#[derive(Clone, Default)]
struct Members {
    addresses: IndexSet<Address, foldhash::fast::RandomState>,
    /// A bit for each thread that has, or had, any of them.
    threads: u128,
}

impl Audience {
    pub fn addresses(&self) -> impl ExactSizeIterator<Item = Address> {
        self.0.addresses.iter().copied()
    }

    pub fn threads(&self) -> u128 {
        self.0.threads
    }

    pub fn add(&mut self, address: Address) {
        let members = Arc::make_mut(&mut self.0);
        members.addresses.insert(address);
        members.threads |= 1 << address.thread;
    }

    pub fn remove(&mut self, address: Address) {
        Arc::make_mut(&mut self.0).addresses.swap_remove(&address);
    }
}

type Audiences = IndexMap<Box<[u8]>, Audience, foldhash::fast::RandomState>;

/// Each client's [`super::Profile`] holds the same facts the other way round.
#[derive(Default)]
pub struct Channels([Audiences; 3]);

impl Channels {
    pub fn of(&self, topic: Topic) -> &Audiences {
        &self.0[topic as usize]
    }

    /// Whether anything that is published, but for on a shard channel, could reach anyone.
    pub fn has_listeners(&self) -> bool {
        !(self.of(Topic::Channel).is_empty() && self.of(Topic::Pattern).is_empty())
    }

    pub fn subscribe(&mut self, client: &Client, topic: Topic, name: &[u8]) {
        if client.profile.lock().subscriptions[topic as usize].insert(name.into()) {
            self.0[topic as usize]
                .entry(name.into())
                .or_default()
                .add(client.address());
        }
    }

    pub fn unsubscribe(&mut self, client: &Client, topic: Topic, name: &[u8]) {
        let audiences = &mut self.0[topic as usize];
        if client.profile.lock().subscriptions[topic as usize].swap_remove(name)
            && let Some(audience) = audiences.get_mut(name)
        {
            audience.remove(client.address());
            if audience.addresses().len() == 0 {
                audiences.swap_remove(name);
            }
        }
    }

    pub fn unsubscribe_from_all(&mut self, client: &Client) {
        for topic in Topic::ALL {
            let names = client.profile.lock().subscriptions[topic as usize].clone();
            names
                .iter()
                .for_each(|name| self.unsubscribe(client, topic, name));
        }
    }
}
