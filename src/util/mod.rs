//! Small tools that know nothing of the rest of the server.

pub mod background;
pub mod bytes;
pub mod cpu;
pub mod file;
pub mod glob;
pub mod hash;
pub mod memory;
pub mod number;
pub mod order;
pub mod simd;
pub mod time;
pub mod words;

/// The release whose behaviour Baton has, and which it reports to clients and in files.
pub const REDIS_VERSION: &str = "8.8.0";
