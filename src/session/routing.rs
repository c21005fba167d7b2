//! A session's part in a cluster's redirections. `commands/routing.rs` has the rules.

use super::{Planner, Session};
use crate::commands::routing::{Asker, Leave, SlotMap, Words};
use crate::commands::{Args, Command, Conditions, Flags, Result};

impl Session {
    /// Comes before each request. `ASKING` holds for one, or for a whole transaction.
    #[inline]
    pub(super) fn pass_on_asking(&mut self) {
        let leave = &mut self.caller.leave;
        if leave.intersects(Leave::ASKING | Leave::ASKING_NEXT) && !self.multi.is_open() {
            leave.set(Leave::ASKING, leave.contains(Leave::ASKING_NEXT));
            leave.remove(Leave::ASKING_NEXT);
        }
    }

    /// Refuses a command that is another node's to serve, whatever keys exist.
    #[inline(never)]
    pub(super) fn check_slot(
        &self,
        command: &Command,
        argv: Args,
        planner: &Planner,
    ) -> Result<()> {
        self.slot_of(std::iter::once((command, argv)), planner)
            .map(drop)
    }

    /// Judges again a command that the server's conditions refuse, because a redirection comes first.
    #[cold]
    pub(super) fn admit_on_node(
        &self,
        command: &Command,
        argv: Args,
        flags: Flags,
        planner: &Planner,
    ) -> Result<()> {
        const OF_A_REPLICA: Conditions = Conditions::READ_ONLY.union(Conditions::STALE);
        let slot = match command.name {
            "exec" => self.slot_of(self.multi.queue().requests(), planner)?,
            _ => self.slot_of(std::iter::once((command, argv)), planner)?,
        };
        // The conditions may be from before a promotion that the map already shows.
        let map = planner.host.routing.map();
        match slot.and_then(|slot| map.owner(slot)) {
            Some(SlotMap::MYSELF) => (planner.conditions - OF_A_REPLICA).admit(flags),
            _ => planner.conditions.admit(flags),
        }
    }

    fn slot_of<'a>(
        &self,
        commands: impl Iterator<Item = Words<'a>> + Clone,
        planner: &Planner,
    ) -> Result<Option<u16>> {
        let asker = Asker {
            caller: self.caller,
            config: planner.config,
            exists: None,
        };
        let verdict = planner.host.routing.judge(commands, asker);
        verdict.map_err(|refusal| refusal.error(&self.client, planner.config))
    }

    /// A client loses its shard channels when their slots leave, without having asked.
    pub(super) fn recount_subscriptions(&mut self) {
        let subscriptions = &self.client.profile.lock().subscriptions;
        self.caller.is_subscribed = subscriptions.iter().any(|names| !names.is_empty());
    }
}
