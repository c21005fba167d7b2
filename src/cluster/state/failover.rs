//! Replacing a primary with one of its replicas, and lending a replica to a primary that has none.
//!
//! A replica whose primary has failed waits a moment, longer for each sibling that has more data,
//! and then asks the primaries for their votes in a new epoch. Each has one vote an epoch, so at
//! most one replica gets a majority, and with it an epoch that outranks its primary's claims.
//!
//! In a manual failover the primary pauses writes first, and the replica stands once it has caught
//! up, so nothing is lost.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, State};
use crate::cluster::message::{Body, Header, Marks};
use crate::cluster::{Node, NodeFlags, NodeId};
use crate::util::time::Millis;

const MANUAL_TIMEOUT: Millis = 5000;
/// The least that a replica waits, so that the voters have heard of the failure too.
const ELECTION_DELAY: Millis = 500;
const DELAY_PER_RANK: Millis = 1000;
/// For how long a primary must lack replicas before it is lent one, so that a failover can settle.
const MIGRATION_DELAY: Millis = 5000;

pub struct Election {
    /// When votes are asked for, or were.
    starts: Millis,
    /// How many siblings are ahead.
    rank: usize,
    /// Set once votes have been asked for.
    epoch: Option<u64>,
    votes: BTreeSet<NodeId>,
}

pub struct Manual {
    deadline: Millis,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    // The primary's side
    Pausing(NodeId),
    Paused(NodeId),
    // The replica's side
    AwaitingOffset,
    CatchingUp(u64),
    Standing,
}

impl State {
    pub(super) fn tend_failover(&mut self) {
        if self
            .manual
            .as_ref()
            .is_some_and(|manual| manual.deadline < self.now)
        {
            log::warn!("The manual failover has timed out");
            self.end_manual();
        }
        if let Some(Stage::Paused(heir)) = self.stage()
            && self.view.get(heir).is_some()
        {
            self.ping(heir);
        }
        let Some(primary) = self.view.myself().primary else {
            return;
        };
        match self.view[primary].primary {
            // A replica of a replica would never be asked to take over.
            Some(head) if head != self.my_id() && self.view[head].is(NodeFlags::PRIMARY) => {
                self.follow(head)
            }
            _ => {
                self.campaign();
                if self.ticks.is_multiple_of(10) {
                    self.consider_migrating();
                }
            }
        }
    }

    pub(super) fn campaign(&mut self) {
        // Until it has synced, its offset is another history's, and says nothing of this one's data.
        if let Some(Stage::CatchingUp(offset)) = self.stage()
            && self.progress.silence.is_some()
            && self.progress.offset >= offset
        {
            self.advance(Stage::Standing);
        }
        let is_manual = self.stage() == Some(Stage::Standing);
        let Some(primary) = self.primary_to_replace(is_manual) else {
            self.election.take_if(|election| election.epoch.is_none());
            return;
        };
        let (now, rank) = (self.now, if is_manual { 0 } else { self.rank(primary) });
        let patience = (2 * self.settings.node_timeout).max(2000);
        self.election
            .take_if(|election| now - election.starts > 2 * patience);
        if self.election.is_none() {
            self.announce_to(|node| node.primary == Some(primary));
        }
        let election = self.election.get_or_insert_with(|| Election {
            starts: now
                + if is_manual {
                    0
                } else {
                    ELECTION_DELAY + self.rng.i64(0..ELECTION_DELAY)
                },
            rank: 0,
            epoch: None,
            votes: BTreeSet::new(),
        });
        if election.epoch.is_none() && rank > election.rank {
            election.starts += (rank - election.rank) as Millis * DELAY_PER_RANK;
            election.rank = rank;
        }
        match election.epoch {
            _ if !(0..=patience).contains(&(now - election.starts)) => {}
            None => {
                let epoch = self.view.current_epoch.saturating_add(1);
                log::info!("Asking for votes to replace {primary}, in epoch {epoch}");
                (self.view.current_epoch, election.epoch) = (epoch, Some(epoch));
                self.output.must_save = true;
                self.send(self.peers(|_| true), Body::VoteRequest);
            }
            Some(epoch) if election.votes.len() >= self.view.majority() => {
                let myself = self.view.myself_mut();
                myself.config_epoch = myself.config_epoch.max(epoch);
                self.take_over(primary);
            }
            Some(_) => {}
        }
    }

    fn primary_to_replace(&self, is_manual: bool) -> Option<NodeId> {
        let primary = &self.view[self.view.myself().primary?];
        let is_fresh = (self.settings.max_silence)
            .is_none_or(|most| self.progress.silence.is_some_and(|silence| silence <= most));
        let is_due = primary.is(NodeFlags::FAILED) && self.settings.may_fail_over && is_fresh;
        (!primary.slots.is_empty() && (is_manual || is_due)).then_some(primary.id)
    }

    fn rank(&self, primary: NodeId) -> usize {
        let is_ahead = |node: &&Node| {
            !node.is(NodeFlags::MYSELF | NodeFlags::NO_FAILOVER)
                && node.offset > self.progress.offset
        };
        self.view.replicas_of(primary).filter(is_ahead).count()
    }

    pub(super) fn take_over(&mut self, primary: NodeId) {
        log::info!("This node has replaced {primary} as the primary");
        let (me, slots) = (self.my_id(), self.view[primary].slots.clone());
        self.make_primary(me);
        self.assign(&slots, Some(me));
        (self.election, self.serves_from, self.must_announce) = (None, self.now, true);
        self.end_manual();
    }

    pub(super) fn consider_vote(&mut self, request: &Header) {
        let (epoch, candidate) = (self.view.current_epoch, request.sender);
        let Some(primary) = self.view[candidate]
            .primary
            .map(|primary| &self.view[primary])
        else {
            return;
        };
        let is_granted = self.view.myself().is_voter()
            && request.current_epoch == epoch
            && self.view.last_vote_epoch < epoch
            && (primary.is(NodeFlags::FAILED) || request.marks.contains(Marks::FORCE_VOTE))
            // A sibling that has just won must have the time to say so.
            && primary.voted_at.is_none_or(|at| self.now - at >= 2 * self.settings.node_timeout)
            && self.later_owner(&request.slots, request.config_epoch).is_none();
        let verdict = if is_granted { "Voting" } else { "Not voting" };
        log::info!(
            "{verdict} for {candidate} in epoch {}",
            request.current_epoch
        );
        if is_granted {
            let primary = primary.id;
            self.view[primary].voted_at = Some(self.now);
            (self.view.last_vote_epoch, self.output.must_save) = (epoch, true);
            self.send_to(candidate, Body::Vote);
        }
    }

    pub(super) fn count_vote(&mut self, vote: &Header) {
        if let Some(election) = &mut self.election
            && election
                .epoch
                .is_some_and(|epoch| vote.current_epoch >= epoch)
            && self.view[vote.sender].is_voter()
        {
            election.votes.insert(vote.sender);
            self.campaign();
        }
    }

    pub(super) fn begin_manual(&mut self, stage: Stage) {
        self.end_manual();
        let deadline = self.now + MANUAL_TIMEOUT;
        (self.manual, self.election) = (Some(Manual { deadline, stage }), None);
    }

    pub(super) fn begin_handing_over(&mut self, heir: NodeId) {
        if self.view[heir].primary == Some(self.my_id()) {
            log::info!("Pausing writes, so that {heir} can take over");
            self.begin_manual(Stage::Pausing(heir));
            self.act(Action::PauseWrites(2 * MANUAL_TIMEOUT));
        }
    }

    pub(super) fn confirm_pause(&mut self) {
        if let Some(Stage::Pausing(heir)) = self.stage() {
            self.advance(Stage::Paused(heir));
            self.tend_failover();
        }
    }

    pub(super) fn note_pause(&mut self, header: &Header) {
        if self.stage() == Some(Stage::AwaitingOffset)
            && header.marks.contains(Marks::PAUSED)
            && self.view.myself().primary == Some(header.sender)
        {
            self.advance(Stage::CatchingUp(header.offset));
            self.campaign();
        }
    }

    pub(super) fn end_manual(&mut self) {
        if let Some(Stage::Pausing(_) | Stage::Paused(_)) =
            self.manual.take().map(|manual| manual.stage)
        {
            self.act(Action::ResumeWrites);
        }
    }

    pub(super) fn manual_marks(&self, body: &Body) -> Marks {
        match (self.stage(), body) {
            (Some(Stage::Paused(_)), _) => Marks::PAUSED,
            (Some(Stage::Standing), Body::VoteRequest) => Marks::FORCE_VOTE,
            _ => Marks::empty(),
        }
    }

    fn stage(&self) -> Option<Stage> {
        self.manual.as_ref().map(|manual| manual.stage)
    }

    fn advance(&mut self, stage: Stage) {
        self.manual
            .iter_mut()
            .for_each(|manual| manual.stage = stage);
    }

    /// Every replica works out the same mover: the lowest ID among those of the richest primaries.
    fn consider_migrating(&mut self) {
        let is_working = |node: &&Node| !node.is(NodeFlags::FAILED);
        let mut replicas = BTreeMap::<NodeId, Vec<NodeId>>::new();
        for node in self.view.nodes().filter(is_working) {
            node.primary
                .inspect(|primary| replicas.entry(*primary).or_default().push(node.id));
        }
        let mut orphan = None;
        for node in self.view.nodes.values_mut() {
            let is_orphan = node.is_voter()
                && node.is(NodeFlags::WANTS_REPLICA)
                && !node.is(NodeFlags::FAILED)
                && !replicas.contains_key(&node.id);
            node.orphaned_at = is_orphan.then(|| node.orphaned_at.unwrap_or(self.now));
            if node
                .orphaned_at
                .is_some_and(|since| self.now - since > MIGRATION_DELAY)
            {
                orphan = Some(node.id);
            }
        }
        let most = replicas.values().map(Vec::len).max().unwrap_or(0);
        let mover = replicas
            .values()
            .filter(|ids| ids.len() == most)
            .flatten()
            .min();
        let siblings = self
            .view
            .replicas_of(self.view.head_of(self.view.myself()).id);
        let answering = siblings.filter(|node| !node.is(NodeFlags::DOWN)).count();
        if let Some(orphan) = orphan
            && self.settings.may_migrate
            && self.is_up
            && mover == Some(&self.my_id())
            && answering > self.settings.migration_barrier.max(1)
        {
            self.follow(orphan);
        }
    }
}
