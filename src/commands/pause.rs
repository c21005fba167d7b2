//! Holding clients' commands back for a while, without refusing them.

use std::time::{Duration, Instant};

use super::{Conditions, Host};

/// Each reason has a pause of its own, and the strictest is in force.
#[derive(Clone, Copy)]
pub enum Reason {
    Asked,
    /// `FAILOVER` or `SHUTDOWN`.
    Failover,
    ClusterFailover,
    /// Clients publish faster than the cluster bus sends.
    BusBehind,
}

const REASONS: usize = Reason::BusBehind as usize + 1;

/// By [`Reason`]: what is paused, and until when.
#[derive(Default)]
pub struct Pauses([Option<(Conditions, Option<Instant>)>; REASONS]);

impl Host {
    /// Pauses `what`, which is `PAUSED_WRITES` or `PAUSED_ALL`. A pause for the same reason is only
    /// ever made longer and stricter. Commands already planned still run: see [`super::Db::fence`].
    pub fn pause(&self, reason: Reason, what: Conditions, time: Duration) {
        let end = Instant::now().checked_add(time);
        self.edit_pauses(|pauses| {
            let (before, old_end) = pauses[reason as usize].unwrap_or((what, end));
            pauses[reason as usize] = Some((
                what | before,
                end.zip(old_end).map(|(new, old)| new.max(old)),
            ));
        });
    }

    pub fn unpause(&self, reason: Reason) {
        self.edit_pauses(|pauses| pauses[reason as usize] = None);
    }

    /// The conditions, once any pause that is over has been lifted.
    #[inline]
    pub fn current_conditions(&self) -> Conditions {
        if self.conditions().intersects(Conditions::PAUSED) {
            self.edit_pauses(|_| ());
        }
        self.conditions()
    }

    fn edit_pauses(
        &self,
        edit: impl FnOnce(&mut [Option<(Conditions, Option<Instant>)>; REASONS]),
    ) {
        let (pauses, now) = (&mut self.pauses.lock().0, Instant::now());
        for pause in pauses.iter_mut() {
            pause.take_if(|(_, end)| end.is_some_and(|end| end <= now));
        }
        edit(pauses);
        let paused = pauses
            .iter()
            .flatten()
            .fold(Conditions::empty(), |all, (what, _)| all | *what);
        self.set_condition(paused, true);
        self.set_condition(Conditions::PAUSED - paused, false);
    }
}
