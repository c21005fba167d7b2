//! Keeps the kernel from killing the process, and the data with it, when memory runs out.

use std::{fs, io};

use parking_lot::Mutex;

use crate::config::{Config, OomScoring};
use crate::util::memory::cgroup;

/// The rest is for gaps between values, snapshots, and the kernel's buffers.
const PERCENT_FOR_DATA: usize = 70;

/// A reply of `OOM` is better than death, so a cgroup's limit gives `maxmemory` its default.
pub fn default_maxmemory(config: &mut Config) {
    if let Some(limit) = cgroup::limit().filter(|_| !config.names_maxmemory) {
        config.maxmemory = limit / 100 * PERCENT_FOR_DATA;
        log::info!(
            "maxmemory is {}, which is {PERCENT_FOR_DATA}% of the cgroup's limit; the policy is {}",
            config.maxmemory,
            config.maxmemory_policy
        );
    }
}

/// Tells the kernel how readily to choose this process. Lowering that takes privilege, and failing to
/// is no reason not to serve, nor to refuse a promotion.
pub fn adjust_score(config: &Config) {
    if let Err(error) = write_score(config) {
        log::warn!("oom-score-adj has no effect: {error}");
    }
}

fn write_score(config: &Config) -> io::Result<()> {
    const FILE: &str = "/proc/self/oom_score_adj";
    /// The score that the process had when the setting was turned on.
    static INHERITED: Mutex<Option<i32>> = Mutex::new(None);
    let (mut kept, is_on) = (INHERITED.lock(), config.oom_score_adj != OomScoring::No);
    let inherited = match *kept {
        Some(score) => score,
        None if is_on => fs::read_to_string(FILE)?
            .trim()
            .parse()
            .map_err(io::Error::other)?,
        None => return Ok(()),
    };
    *kept = is_on.then_some(inherited);
    let own = config.oom_score_adj_values[usize::from(config.replicaof.is_some())];
    let score = match config.oom_score_adj {
        OomScoring::No => inherited,
        OomScoring::Yes | OomScoring::Relative => inherited + own,
        OomScoring::Absolute => own,
    };
    fs::write(FILE, score.clamp(-1000, 1000).to_string())
}
