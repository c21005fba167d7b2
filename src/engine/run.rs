//! Runs steps on the shards that are held.

use super::batch::{Work, wide};
use super::lookahead::{Lookahead, Lookups, MAX_WORDS};
use super::{Batch, Request};
use crate::commands::{Call, Db, Error, Host, Reply};
use crate::resp::{Replies, Writer};
use crate::shard::{Shard, ShardSet};

impl Batch {
    /// Runs the steps at `indexes`, of which there are some, with the `shards` of `held`, lowest first.
    pub(super) fn run<'a>(
        &'a self,
        host: &'a Host,
        thread: usize,
        indexes: &[u32],
        (held, shards): (ShardSet, &mut dyn Iterator<Item = &'a mut Shard>),
    ) {
        let (config, began) = (host.config.load(), host.clock.raw());
        let output = &mut *self.parts[held.first()].output.lock();
        if thread != self.origin {
            self.fetch_steps(indexes, output);
        }
        let shards = shards.map(|shard| &mut *shard);
        let mut db = Db::new(
            host,
            thread,
            self.time,
            (held, shards),
            &mut output.effects,
            &config,
        );
        db.offers = &self.offers;
        let mut lookahead = Lookahead::new(self, indexes.len(), |at| {
            let step = &self.steps[indexes[at] as usize];
            (step.lookups, step.caller.database)
        });
        for (position, &index) in indexes.iter().enumerate() {
            lookahead.advance(position, &db);
            db.shares_readings = position + 1 < indexes.len();
            let step = &self.steps[index as usize];
            let client = self
                .shares
                .get(step.share as usize)
                .map(|share| &share.client);
            db.step(index, client, step.caller, |db| {
                self.work(&step.work, db, &mut output.replies)
            });
            output.ends.push(output.replies.end());
        }
        db.finish_timing();
        db.renew_empty_offers();
        output.ticks += host.clock.raw().saturating_sub(began);
    }

    #[inline(always)]
    fn work(&self, work: &Work, db: &mut Db, replies: &mut Replies) {
        match work {
            Work::Call(request) => {
                let call = self.call(request);
                if db.serves(&call, replies) {
                    db.call(call, replies);
                }
            }
            _ => self.other_work(work, db, replies),
        }
    }

    /// Kept out of line, so that the loop above has its registers for plain commands.
    #[inline(never)]
    fn other_work(&self, work: &Work, db: &mut Db, replies: &mut Replies) {
        match work {
            Work::Call(_) => unreachable!("handled by the caller"),
            Work::Piece(request, words) => _ = db.call(self.piece(request, words), replies),
            Work::Watch(request, words, watch) => {
                let call = self.piece(request, words);
                db.call_with(call, replies, |db, replies| {
                    call.operands.keys().for_each(|key| db.watch(key, watch));
                    Reply::new(replies, db.caller.protocol).ok().map(drop)
                });
            }
            Work::Exec(request, queued, watch) => {
                let words = (self.queued[wide(queued)].iter())
                    .map(|request| (request.command, self.call(request).argv));
                if !db.serves_all(request.command, words, replies) {
                    return watch.iter().for_each(|watch| watch.end());
                }
                db.call_with(self.call(request), replies, |db, replies| {
                    let may_run = watch.as_ref().is_none_or(|watch| watch.holds(db.now()));
                    watch.as_ref().inspect(|watch| watch.end());
                    let queued = &self.queued[wide(queued)];
                    let mut writer = Writer::new(replies, db.caller.protocol);
                    if may_run {
                        writer.array(queued.len());
                        self.run_queued(queued, db, replies);
                    } else {
                        writer.null_array();
                    }
                    Ok(())
                });
            }
            Work::Refusal(request, text) => {
                db.call_with(self.call(request), replies, |_, _| Err(Error::new(text)));
            }
            Work::Chore(job) => job.lock().take().expect("a step runs once")(db),
        }
    }

    #[inline(always)]
    fn run_queued(&self, queued: &[Request], db: &mut Db, replies: &mut Replies) {
        let words: usize = queued.iter().map(|request| request.spans.len()).sum();
        let (is_long, database) = (words > MAX_WORDS as usize, db.caller.database);
        let lookups = |at: usize| (Lookups::of(&queued[at]), database);
        let mut lookahead = Lookahead::new(self, if is_long { queued.len() } else { 0 }, lookups);
        // The reading at the end of `EXEC` will do for them.
        db.shares_readings = true;
        for (position, request) in queued.iter().enumerate() {
            lookahead.advance(position, db);
            db.call_queued(self.call(request), replies);
        }
    }

    #[inline]
    fn piece(&self, request: &Request, words: &std::ops::Range<u32>) -> Call<'_> {
        let call = self.call(request);
        let operands = call
            .argv
            .after(words.start as usize)
            .split_off(words.len())
            .unwrap_or_default();
        Call {
            operands,
            is_counted: words.start == 1,
            ..call
        }
    }
}
