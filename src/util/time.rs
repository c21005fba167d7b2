//! Wall-clock time, as deadlines count it.

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

/// Later than any time that will come.
pub const NEVER: Millis = Millis::MAX;

pub fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub fn now() -> Millis {
    since_epoch().as_millis() as Millis
}

/// Like [`now`] at its first call, but setting the system's clock never moves it. It runs while the
/// machine is suspended.
pub fn steady() -> Millis {
    static BOOT: OnceLock<Millis> = OnceLock::new();
    let up = clock_gettime(ClockId::Boottime);
    let up = up.tv_sec * 1000 + up.tv_nsec / 1_000_000;
    up + BOOT.get_or_init(|| now() - up)
}
