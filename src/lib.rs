//! Baton: a multithreaded, sharded, io_uring server that replaces Redis.
//!
//! `docs/architecture.md` follows one request through these modules.

pub mod cluster;
pub mod commands;
pub mod config;
pub mod engine;
pub mod link;
pub mod net;
pub mod persist;
pub mod rdb;
pub mod replication;
pub mod resp;
pub mod script;
pub mod sentinel;
pub mod server;
pub mod session;
pub mod shard;
pub mod tls;
pub mod types;
pub mod util;
