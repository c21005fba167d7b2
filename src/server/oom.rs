//! Keeps the kernel from killing the process, and the data with it, when memory runs out.

use std::sync::OnceLock;
use std::{fs, io};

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
    static INHERITED: OnceLock<i32> = OnceLock::new();
    let inherited = match INHERITED.get() {
        Some(&score) => score,
        None if config.oom_score_adj == OomScoring::No => return Ok(()),
        None => {
            let score = fs::read_to_string(FILE)?
                .trim()
                .parse()
                .map_err(io::Error::other)?;
            *INHERITED.get_or_init(|| score)
        }
    };
    let own = config.oom_score_adj_values[usize::from(config.replicaof.is_some())];
    let score = match config.oom_score_adj {
        OomScoring::No => inherited,
        OomScoring::Yes | OomScoring::Relative => inherited + own,
        OomScoring::Absolute => own,
    };
    fs::write(FILE, score.clamp(-1000, 1000).to_string())
}
