//! Limits on clients' buffers.

use std::time::{Duration, Instant};

use crate::config::syntax::{Cause, Syntax, bytes, join, number, split};

/// The memory that all clients together may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientBudget {
    Bytes(usize),
    /// Of `maxmemory`.
    Percent(usize),
}

pub(in crate::config) struct BytesOrPercent;

impl Syntax for BytesOrPercent {
    type Value = ClientBudget;

    fn parse(&self, text: &[u8]) -> Result<ClientBudget, Cause> {
        match (text.strip_suffix(b"%").and_then(number), bytes(text)) {
            (Some(0), _) => Ok(ClientBudget::Bytes(0)),
            (Some(percent @ ..=100), _) => Ok(ClientBudget::Percent(percent)),
            (Some(_), _) => Err("percentage argument must be less or equal to 100".into()),
            (None, Some(bytes)) => Ok(ClientBudget::Bytes(bytes)),
            (None, None) => Err("argument must be a memory or percent value".into()),
        }
    }

    fn show(&self, value: &ClientBudget) -> Vec<u8> {
        match value {
            ClientBudget::Bytes(bytes) => bytes.to_string().into(),
            ClientBudget::Percent(percent) => format!("{percent}%").into(),
        }
    }

    fn describe(&self) -> String {
        "bytes, or a percentage of `maxmemory` such as `5%`".into()
    }
}

/// A client is dropped when its unsent replies pass `hard` bytes, or stay past `soft` bytes for
/// `soft_seconds`. Zero bytes means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard: usize,
    pub soft: usize,
    pub soft_seconds: u64,
}

impl OutputLimit {
    /// Whether so many `unsent` bytes are too many, or have been for too long. `over_since` is kept
    /// from one call to the next.
    pub fn is_exceeded(
        self,
        unsent: usize,
        over_since: &mut Option<Instant>,
        now: Instant,
    ) -> bool {
        let is_over = |limit: usize| limit != 0 && unsent >= limit;
        let since = over_since.take().unwrap_or(now);
        *over_since = is_over(self.soft).then_some(since);
        is_over(self.hard)
            || is_over(self.soft) && now - since > Duration::from_secs(self.soft_seconds)
    }
}

/// The output limit of each class of client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub replica: OutputLimit,
    pub pubsub: OutputLimit,
}

pub(in crate::config) struct LimitsByClass;

impl Syntax for LimitsByClass {
    type Value = OutputLimits;
    const LIST: bool = true;

    fn parse(&self, text: &[u8]) -> Result<OutputLimits, Cause> {
        let mut limits = OutputLimits::default();
        self.amend(&mut limits, text).map(|()| limits)
    }

    /// Classes that are not named keep their limits.
    fn amend(&self, limits: &mut OutputLimits, text: &[u8]) -> Result<(), Cause> {
        let fault = |what| format!("{what} in buffer limit configuration.").into();
        let words = split(text)?;
        let (groups @ [_, ..], []) = words.as_chunks() else {
            return Err(fault("Wrong number of arguments"));
        };
        for [class, hard, soft, seconds] in groups {
            let limit = match class.to_ascii_lowercase().as_slice() {
                b"normal" => &mut limits.normal,
                b"replica" | b"slave" => &mut limits.replica,
                b"pubsub" => &mut limits.pubsub,
                _ => return Err(fault("Invalid client class specified")),
            };
            let (Some(hard), Some(soft), Some(soft_seconds)) =
                (bytes(hard), bytes(soft), number(seconds))
            else {
                return Err(fault("Error in hard, soft or soft_seconds setting"));
            };
            *limit = OutputLimit {
                hard,
                soft,
                soft_seconds,
            };
        }
        Ok(())
    }

    fn show(&self, limits: &OutputLimits) -> Vec<u8> {
        let classes = [
            ("normal", limits.normal),
            ("slave", limits.replica),
            ("pubsub", limits.pubsub),
        ];
        let group = |(
            class,
            OutputLimit {
                hard,
                soft,
                soft_seconds,
            },
        )| { format!("{class} {hard} {soft} {soft_seconds}") };
        join(classes.map(group), " ").into()
    }

    fn describe(&self) -> String {
        "class, hard limit, soft limit, seconds".into()
    }
}
