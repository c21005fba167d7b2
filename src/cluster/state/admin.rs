//! What an operator can ask of a node. A refusal is in the words that Redis's tools expect.

use super::State;
use super::failover::Stage;
use super::gossip::FORGET_FOR;
use crate::cluster::message::Body;
use crate::cluster::{Address, Node, NodeFlags, NodeId, Slots};
use crate::commands::{Error, Result};

pub enum SlotChange<'a> {
    Migrating(&'a [u8]),
    Importing(&'a [u8]),
    Stable,
    Node(&'a [u8]),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failover {
    /// With the primary's help, losing nothing.
    Agreed,
    /// Without the primary.
    Force,
    /// Without an election either.
    Takeover,
}

impl State {
    /// The member with this ID.
    pub fn named(&self, name: &[u8]) -> Result<&Node> {
        let node = NodeId::parse(name).and_then(|id| self.view.get(id));
        node.filter(|node| !node.is(NodeFlags::HANDSHAKE))
            .ok_or_else(|| Error::joined(&[b"ERR Unknown node ", name]))
    }

    pub fn count_reports(&self, name: &[u8]) -> Result<usize> {
        Ok(self.named(name)?.reports.len())
    }

    pub fn meet(&mut self, address: Address) {
        self.begin_handshake(address, NodeFlags::MEET);
    }

    pub fn forget(&mut self, name: &[u8]) -> Result<()> {
        match NodeId::parse(name) {
            Some(id) if id == self.my_id() => {
                Err(Error::new("ERR I tried hard but I can't forget myself..."))
            }
            Some(id) if Some(id) == self.view.myself().primary => {
                Err(Error::new("ERR Can't forget my master!"))
            }
            Some(id) if self.view.get(id).is_some() => {
                self.banish(id, FORGET_FOR);
                Ok(())
            }
            Some(id) if self.forgotten.contains_key(&id) => Ok(()),
            _ => self.named(name).map(drop),
        }
    }

    /// Takes slots that have no owner.
    pub fn add_slots(&mut self, slots: &Slots) -> Result<()> {
        if self.view.is_replica() {
            return Err(Error::new("ERR Only a master can be given slots"));
        }
        self.view.importing.retain(|slot, _| !slots.contains(*slot));
        self.assign(slots, Some(self.my_id()));
        Ok(())
    }

    /// Leaves slots without an owner, in this node's view.
    pub fn remove_slots(&mut self, slots: &Slots) {
        self.view.importing.retain(|slot, _| !slots.contains(*slot));
        self.assign(slots, None);
    }

    /// For a primary.
    pub fn set_slot(&mut self, slot: u16, change: SlotChange, has_keys: bool) -> Result<()> {
        let is_mine = self.view.myself().slots.contains(slot);
        let primary = |node: &Node| match node.is(NodeFlags::REPLICA) {
            true => Err(Error::new("ERR Target node is not a master")),
            false => Ok(node.id),
        };
        let peer = |name| {
            let unknown = |_| Error::joined(&[b"ERR I don't know about node ", name]);
            primary(self.named(name).map_err(unknown)?)
        };
        match change {
            SlotChange::Migrating(_) if !is_mine => {
                return Err(format!("ERR I'm not the owner of hash slot {slot}").into());
            }
            SlotChange::Importing(_) if is_mine => {
                return Err(format!("ERR I'm already the owner of hash slot {slot}").into());
            }
            SlotChange::Migrating(name) => {
                _ = peer(name).map(|to| self.view.migrating.insert(slot, to))?
            }
            SlotChange::Importing(name) => {
                _ = peer(name).map(|from| self.view.importing.insert(slot, from))?
            }
            SlotChange::Stable => {
                self.view.migrating.remove(&slot);
                self.view.importing.remove(&slot);
            }
            SlotChange::Node(name) => {
                self.hand_slot(slot, primary(self.named(name)?)?, has_keys)?
            }
        }
        self.changed();
        Ok(())
    }

    fn hand_slot(&mut self, slot: u16, owner: NodeId, has_keys: bool) -> Result<()> {
        let is_leaving = self.view.myself().slots.contains(slot) && owner != self.my_id();
        if is_leaving && has_keys {
            let cause = "while I still hold keys for this hash slot.";
            return Err(
                format!("ERR Can't assign hashslot {slot} to a different node {cause}").into(),
            );
        }
        if !has_keys {
            self.view.migrating.remove(&slot);
        }
        self.assign(&Slots::run(slot..=slot), Some(owner));
        if is_leaving && self.view.myself().slots.is_empty() && self.settings.may_migrate {
            self.follow(owner);
        }
        if owner == self.my_id() && self.view.importing.remove(&slot).is_some() {
            self.bump_epoch();
            self.must_announce = true;
        }
        Ok(())
    }

    /// Takes the highest epoch, unless this node has it already. Says whether it did.
    pub fn bump_epoch(&mut self) -> bool {
        let own = self.view.myself().config_epoch;
        let is_behind = own == 0 || own != self.view.highest_epoch();
        if is_behind {
            self.take_next_epoch();
        }
        is_behind
    }

    pub fn set_config_epoch(&mut self, epoch: u64) -> Result<()> {
        if self.view.nodes.len() > 1 {
            return Err(Error::new(
                "ERR The user can assign a config epoch only when the node does not know any other node.",
            ));
        }
        if self.view.myself().config_epoch != 0 {
            return Err(Error::new("ERR Node config epoch is already non-zero"));
        }
        self.view.myself_mut().config_epoch = epoch;
        self.view.current_epoch = self.view.highest_epoch();
        self.changed();
        Ok(())
    }

    pub fn replicate(&mut self, name: &[u8], has_keys: bool) -> Result<()> {
        let (primary, myself) = (self.named(name)?, self.view.myself());
        let refusal = if primary.id == myself.id {
            "ERR Can't replicate myself"
        } else if primary.is(NodeFlags::REPLICA) {
            "ERR I can only replicate a master, not a replica."
        } else if !myself.slots.is_empty() || has_keys && myself.is(NodeFlags::PRIMARY) {
            "ERR To set a master the node must be empty and without assigned slots."
        } else {
            self.follow(primary.id);
            return Ok(());
        };
        Err(Error::new(refusal))
    }

    pub fn fail_over(&mut self, how: Failover) -> Result<()> {
        let not_replica = Error::new("ERR You should send CLUSTER FAILOVER to a replica");
        let primary = &self.view[self.view.myself().primary.ok_or(not_replica)?];
        let (id, is_down) = (
            primary.id,
            primary.is(NodeFlags::FAILED) || !primary.is_connected,
        );
        match how {
            Failover::Agreed if is_down => {
                return Err(Error::new(
                    "ERR Master is down or failed, please use CLUSTER FAILOVER FORCE",
                ));
            }
            Failover::Agreed => {
                self.begin_manual(Stage::AwaitingOffset);
                self.send_to(id, Body::HandOver);
            }
            Failover::Force => {
                self.begin_manual(Stage::Standing);
                self.campaign();
            }
            Failover::Takeover => {
                self.take_next_epoch();
                self.take_over(id);
            }
        }
        Ok(())
    }

    /// Leaves the cluster. A hard reset also takes a new ID, and starts the epochs again.
    pub fn reset(&mut self, is_hard: bool) {
        self.end_manual();
        self.make_primary(self.my_id());
        for id in Vec::from_iter(self.view.nodes.keys().skip(1).copied()) {
            self.remove(id);
        }
        self.assign(&self.view.assigned(), None);
        self.view.migrating.clear();
        self.view.importing.clear();
        self.forgotten.clear();
        self.election = None;
        // It may join again, and must not pass for a member of its old shard.
        self.view.myself_mut().shard = NodeId::random(&mut self.rng);
        if is_hard {
            let (id, address) = (NodeId::random(&mut self.rng), self.view.myself().address);
            let flags = NodeFlags::MYSELF | NodeFlags::PRIMARY;
            self.view = super::View::new(Node::new(id, flags, address, self.now));
            self.describe_myself();
        }
    }
}
