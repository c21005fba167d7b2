//! Who is down, and whether this node may serve.
//!
//! ```text
//!      no pong for the time-out              a majority of primaries agree
//! up ───────────────────────────▶ suspected ───────────────────────────────▶ failed
//! ```
//!
//! A primary serves only while it has news of a majority of the primaries that is younger than the
//! time-out. They wait at least that long before they replace it.

use super::{Action, State};
use crate::cluster::message::Body;
use crate::cluster::{Node, NodeFlags, NodeId};
use crate::shard::SLOTS;
use crate::util::time::Millis;

pub const TICK: Millis = 100;
/// For how long a primary that has just started refuses to serve.
pub const START_DELAY: Millis = 2000;
/// Ticks that are further apart mean that this node was not running.
const STALL: Millis = 1000;

impl State {
    pub(super) fn tick(&mut self) {
        self.ticks += 1;
        let now = self.now;
        self.forgotten.retain(|_, until| *until > now);
        self.suspects.clear();
        if now - std::mem::replace(&mut self.last_tick, now) > STALL {
            self.excuse_all();
        }
        // Backwards, because removing a node moves the last into its place.
        for index in (1..self.view.nodes.len()).rev() {
            self.look_after(index);
        }
        if self.ticks.is_multiple_of(10) {
            self.ping_one_at_random();
            self.close_strangers();
        }
        self.tend_failover();
        self.review_service();
    }

    /// Others are not to blame for the time that this node stood still.
    fn excuse_all(&mut self) {
        for node in self.view.nodes.values_mut() {
            node.ping_sent = node.ping_sent.map(|_| self.now);
            if node.is(NodeFlags::HANDSHAKE) {
                node.last_heard = self.now;
            }
        }
    }

    fn look_after(&mut self, index: usize) {
        let (now, timeout) = (self.now, self.settings.node_timeout);
        let node = &mut self.view.nodes[index];
        let (id, silence) = (node.id, now - node.last_heard);
        node.reports.retain(|(_, at)| now - at <= 2 * timeout);
        if node.is(NodeFlags::HANDSHAKE) && silence > timeout.max(1000) {
            return self.remove(id);
        }
        if node.is(NodeFlags::NO_ADDRESS) {
            // It cannot be pinged, but it must not pass for being up.
            node.ping_sent.get_or_insert(now);
        }
        let overdue = node.ping_sent.map(|sent| silence.min(now - sent));
        let is_due = overdue.is_none() && now - node.pong_received > timeout / 2;
        let has_lapsed = overdue.is_some_and(|overdue| overdue > timeout)
            && !node.is(NodeFlags::DOWN | NodeFlags::HANDSHAKE);
        if has_lapsed || node.is(NodeFlags::SUSPECTED) {
            self.suspects.push(id);
        }
        match node.outbound {
            None if node.is(NodeFlags::NO_ADDRESS) => {}
            None => self.dial(id),
            Some(_) if is_due => self.ping(id),
            // The fault may be the connection's, so another is tried before the node is blamed.
            Some(link)
                if overdue > Some(timeout / 2) && now - self.links[&link].opened > timeout =>
            {
                self.close(Some(link));
            }
            Some(_) => {}
        }
        if has_lapsed {
            log::debug!("Node {id} does not answer");
            self.view[id].flags |= NodeFlags::SUSPECTED;
            self.seek_agreement(id);
            // Its replicas can then find a majority at once, without waiting for gossip.
            if self.view.myself().is_voter() {
                self.announce_to(|node| node.primary == Some(id));
            }
        }
    }

    fn dial(&mut self, id: NodeId) {
        let link = self.add_link(Some(id), None);
        self.view[id].outbound = Some(link);
        self.act(Action::Dial(link, self.view[id].address));
        self.ping(id);
    }

    /// Of a few nodes, the one that has been quiet for longest.
    fn ping_one_at_random(&mut self) {
        let nodes = &self.view.nodes;
        let picks = (0..5).map(|_| &nodes[self.rng.usize(..nodes.len())]);
        let idle = picks.filter(|node| node.is_connected && node.ping_sent.is_none());
        if let Some(node) = idle.min_by_key(|node| node.pong_received) {
            self.ping(node.id);
        }
    }

    /// Lets no connection that never proves to be a member's stay for good.
    fn close_strangers(&mut self) {
        let oldest = self.now - 2 * self.settings.node_timeout.max(1000);
        let stale = self
            .links
            .iter()
            .filter(|(_, link)| link.node.is_none() && link.opened < oldest);
        for link in Vec::from_iter(stale.map(|(id, _)| *id)) {
            self.close(Some(link));
        }
    }

    pub(super) fn note_pong(&mut self, id: NodeId) {
        let node = &mut self.view[id];
        (node.pong_received, node.ping_sent, node.is_connected) = (self.now, None, true);
        node.flags -= NodeFlags::SUSPECTED;
        // A primary's replicas are first given the time to replace it.
        let is_pardoned =
            !node.is_voter() || self.now - node.failed_at > 2 * self.settings.node_timeout;
        if node.is(NodeFlags::FAILED) && is_pardoned {
            log::info!("Node {id} is back");
            node.flags -= NodeFlags::FAILED;
            self.changed();
        }
    }

    pub(super) fn note_report(&mut self, id: NodeId, reporter: NodeId) {
        if self.view[reporter].is_voter() {
            let reports = &mut self.view[id].reports;
            reports.retain(|(earlier, _)| *earlier != reporter);
            reports.push((reporter, self.now));
            self.seek_agreement(id);
        }
    }

    fn seek_agreement(&mut self, id: NodeId) {
        let node = &self.view[id];
        let agreed = node.reports.len() + usize::from(self.view.myself().is_voter());
        if node.is(NodeFlags::SUSPECTED) && agreed >= self.view.majority() {
            self.mark_failed(id);
            self.send(self.peers(|_| true), Body::Fail(id));
        }
    }

    pub(super) fn mark_failed(&mut self, id: NodeId) {
        if let Some(node) = self.view.nodes.get_mut(&id)
            && !node.is(NodeFlags::FAILED | NodeFlags::MYSELF)
        {
            log::warn!("Node {id} has failed");
            node.flags = (node.flags - NodeFlags::SUSPECTED) | NodeFlags::FAILED;
            node.failed_at = self.now;
            self.changed();
        }
    }

    /// Decides whether the cluster is in service.
    pub fn review_service(&mut self) {
        let (is_primary, timeout) = (!self.view.is_replica(), self.settings.node_timeout);
        // This is next decided a tick from now, so news must last until then.
        let oldest = self.now - (timeout - TICK).max(timeout / 2 + 2 * TICK);
        let is_in_touch = |node: &Node| {
            let is_recent = node.last_heard.max(node.pong_received) > oldest;
            node.is(NodeFlags::MYSELF) || !node.is(NodeFlags::DOWN) && (is_recent || !is_primary)
        };
        let (mut voters, mut in_touch, mut covered) = (0, 0, 0);
        for node in self.view.nodes().filter(|node| node.is_voter()) {
            voters += 1;
            in_touch += usize::from(is_in_touch(node));
            covered += if node.is(NodeFlags::FAILED) {
                0
            } else {
                node.slots.len()
            };
        }
        let has_majority = in_touch > voters / 2;
        if !has_majority && voters > 0 {
            self.serves_from = self.serves_from.max(self.now + timeout.clamp(500, 5000));
        }
        let is_up = has_majority
            && (covered == SLOTS || !self.settings.requires_full_coverage)
            && (self.is_up || !is_primary || self.now >= self.serves_from);
        if is_up != self.is_up {
            log::info!(
                "The cluster is {}",
                if is_up { "in service" } else { "down" }
            );
            (self.is_up, self.output.must_reroute) = (is_up, true);
        }
    }
}
