//! Puts the replies of a retired batch back in request order, with its notices between them.

use std::ops::Range;

use super::batch::{Merge, wide};
use super::{Batch, Fences};
use crate::commands::{Chore, Notice, Notices};
use crate::resp::{Protocol, Replies, SHARE_FROM, Writer};
use crate::util::number::parse_i64;

/// The connections of the loop that a batch came from, by token.
pub trait Recipients {
    fn output(&mut self, token: usize) -> &mut Replies;

    /// A notice from a step of that connection's, or from a chore.
    fn notice(&mut self, from: Option<usize>, notice: &Notice, text: &Replies);

    /// A chore that must get its ticket before any of this batch's replies leaves.
    fn follow_up(&mut self, chore: Chore);

    /// The connection has all its replies, and gets its input back.
    fn finish(&mut self, token: usize, input: Vec<u8>);
}

impl Batch {
    /// Hands everything over, and leaves the batch empty.
    pub fn deliver(&mut self, fences: &Fences, recipients: &mut impl Recipients) {
        self.fetch_results();
        let notices = self.notices.take();
        for (_, notice) in notices.iter().flat_map(|notices| &notices.items) {
            match notice {
                Notice::Fence => fences.outwait_planners(),
                Notice::FollowUp(chore) => chore
                    .lock()
                    .take()
                    .into_iter()
                    .for_each(|chore| recipients.follow_up(chore)),
                _ => {}
            }
        }
        let mut notices = notices.as_deref().map(Unread::new).unwrap_or_default();
        let chores = self
            .shares
            .first()
            .map_or(self.steps.len(), |share| share.steps.start as usize);
        let mut literals_start = 0;
        self.write_replies(0..chores, &mut literals_start, &mut Replies::default());
        notices.hand_over(chores, None, recipients);

        for index in 0..self.shares.len() {
            let share = &self.shares[index];
            let (token, mut steps, literals_end) =
                (share.token, wide(&share.steps), share.literals_end);
            while !steps.is_empty() {
                let end = steps.end.min(notices.next_step().saturating_add(1));
                // A push must not land inside the reply of a split command.
                let end = (end..steps.end)
                    .find(|&next| !self.steps[next].continues())
                    .unwrap_or(steps.end);
                self.write_replies(
                    steps.start..end,
                    &mut literals_start,
                    recipients.output(token),
                );
                notices.hand_over(end, Some(token), recipients);
                steps.start = end;
            }
            if literals_start < literals_end {
                recipients
                    .output(token)
                    .extend_from(&self.literals, literals_start..literals_end);
                literals_start = literals_end;
            }
            let input = self.shares[index].input as usize;
            recipients.finish(token, std::mem::take(&mut self.buffers[input]).reclaim());
        }
        self.clear();
    }

    fn write_replies(
        &mut self,
        steps: Range<usize>,
        literals_start: &mut usize,
        out: &mut Replies,
    ) {
        let (mut steps, mut sum) = (&self.steps[steps], 0);
        while let Some(step) = steps.split_off_first() {
            if *literals_start < step.literals_end {
                out.extend_from(&self.literals, *literals_start..step.literals_end);
                *literals_start = step.literals_end;
            }
            // Replies that lie side by side in their part are copied as one.
            let adjoins = |next: &&super::batch::Step| {
                (step.merge, next.merge) == (Merge::Whole, Merge::Whole)
                    && (next.part, next.literals_end) == (step.part, step.literals_end)
            };
            let more = steps.iter().take_while(adjoins).count();
            steps = &steps[more..];

            let output = self.parts[usize::from(step.part)].output.get_mut();
            let start = output
                .delivered
                .checked_sub(1)
                .map_or(0, |last| output.ends[last]);
            output.delivered += 1 + more;
            let (replies, end) = (&mut output.replies, output.ends[output.delivered - 1]);
            let is_all = start == 0 && output.delivered == output.ends.len();
            match step.merge {
                Merge::Whole if is_all && end >= SHARE_FROM && out.is_empty() => {
                    std::mem::swap(out, replies);
                }
                Merge::Whole => out.extend_from(replies, start..end),
                Merge::Element => out.extend_from(replies, start + b"*1\r\n".len()..end),
                Merge::Addend | Merge::Sum => {
                    sum +=
                        parse_i64(&replies.bytes()[start + 1..end - 2]).expect("an integer reply");
                    if step.merge == Merge::Sum {
                        Writer::new(out, Protocol::Resp2).int(std::mem::take(&mut sum));
                    }
                }
                Merge::Dropped => {}
            }
        }
    }
}

/// The notices that are still to be handed over.
#[derive(Default)]
struct Unread<'a> {
    items: &'a [(u32, Notice)],
    text: Option<&'a Replies>,
}

impl<'a> Unread<'a> {
    fn new(notices: &'a Notices) -> Self {
        Self {
            items: &notices.items,
            text: Some(&notices.text),
        }
    }

    #[inline]
    fn next_step(&self) -> usize {
        self.items
            .first()
            .map_or(usize::MAX, |(step, _)| *step as usize)
    }

    /// Hands over those of the steps before `end`.
    #[inline]
    fn hand_over(&mut self, end: usize, from: Option<usize>, recipients: &mut impl Recipients) {
        while self.next_step() < end
            && let (Some((_, notice)), Some(text)) = (self.items.split_off_first(), self.text)
        {
            recipients.notice(from, notice, text);
        }
    }
}
