//! A session's part in a cluster's redirections. `commands/routing.rs` has the rules.

use super::{Planner, Session};
use crate::commands::routing::{Asker, Leave};
use crate::commands::{Args, Command, Conditions, Result};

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
        let asker = Asker {
            caller: self.caller,
            config: planner.config,
            exists: None,
        };
        let routing = &planner.host.routing;
        // Otherwise the step judges the transaction, but a replica refuses its writes before that.
        let is_refused = || planner.conditions.contains(Conditions::READ_ONLY);
        let verdict = match command.name == "exec" && is_refused() {
            true => routing.judge(self.multi.queue().requests(), asker),
            false => routing.judge(std::iter::once((command, argv)), asker),
        };
        verdict
            .map(drop)
            .map_err(|refusal| refusal.error(&self.client, planner.config))
    }

    /// A client loses its shard channels when their slots leave, without having asked.
    pub(super) fn recount_subscriptions(&mut self) {
        let subscriptions = &self.client.profile.lock().subscriptions;
        self.caller.is_subscribed = subscriptions.iter().any(|names| !names.is_empty());
    }
}
