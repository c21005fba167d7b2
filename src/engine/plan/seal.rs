//! Deals a batch's steps out to the shards, once it has them all.

use std::ops::Range;

use crate::commands::Flag;
use crate::engine::batch::{Joint, Step, Stop, Work, wide};
use crate::engine::{Batch, Request};
use crate::shard::ShardSet;

impl Batch {
    /// Makes a push hold every shard if more of its pipeline follows. A waiter that spans shards is
    /// then served by that push, before the pipeline's next command, as one thread would serve it.
    #[cold]
    pub(in crate::engine) fn serialise_pushes(&mut self, all: ShardSet) {
        let feeds = |request: &Request| request.command.flags.has(Flag::Feeds);
        for share in &self.shares {
            let Some((_, followed)) = self.steps[wide(&share.steps)].split_last_mut() else {
                continue;
            };
            for step in followed {
                let is_push = match &step.work {
                    Work::Call(request) => feeds(request),
                    Work::Exec(_, queued, _) => self.queued[wide(queued)].iter().any(feeds),
                    _ => false,
                };
                if is_push {
                    (step.shards, self.shards) = (all, all);
                }
            }
        }
    }

    /// Deals the steps out to the shards.
    pub(in crate::engine) fn seal(&mut self) {
        let joint_steps = self.steps.iter().filter(|step| step.shards.has_several());
        let arrivals: usize = if self.shards.has_several() {
            joint_steps.map(|step| step.shards.len()).sum()
        } else {
            0
        };
        // A shard's arrival at a joint costs about as much as a command or two.
        let is_dense = arrivals * 2 >= self.steps.len();
        // A chore for one shard must hold no other, as it works on the one that it holds.
        let joins = |step: &Step| {
            step.shards.has_several() || is_dense && !matches!(step.work, Work::Chore(_))
        };
        let mut index = 0;
        while let Some(step) = self.steps.get(index) {
            if !joins(step) {
                self.parts[usize::from(step.part)].steps.push(index as u32);
                index += 1;
                continue;
            }
            let run = self.steps[index..].iter().take_while(|step| joins(step));
            let (len, shards) = run.fold((0, ShardSet::NONE), |(len, all), step| {
                (len + 1, all | step.shards)
            });
            self.add_joint(index as u32..(index + len) as u32, shards);
            index += len;
        }
    }

    fn add_joint(&mut self, steps: Range<u32>, shards: ShardSet) {
        for step in &mut self.steps[wide(&steps)] {
            step.part = shards.first() as u8;
        }
        for shard in shards.iter() {
            let part = &mut self.parts[shard];
            part.stops.push(Stop {
                after: part.steps.len() as u32,
                joint: self.joints.len() as u32,
            });
        }
        let start = self.joint_steps.len() as u32;
        self.joint_steps.extend(steps);
        let steps = start..self.joint_steps.len() as u32;
        let parked = self.spare_parking.pop().unwrap_or_default();
        self.joints.push(Joint {
            steps,
            shards,
            parked,
        });
    }
}
