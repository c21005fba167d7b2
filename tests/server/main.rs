//! Tests that start a server and talk to it over a socket. `tests/README.md` explains them.
//!
//! They are modules of one binary because each further binary would cost another link.

pub mod harness;

mod access;
mod bad_input;
mod blocking;
mod cache;
mod cluster;
mod connections;
mod histories;
mod layers;
mod lifecycle;
mod long_values;
mod manual;
mod memory;
mod observability;
mod operation;
mod persistence;
mod replication;
mod scripts;
mod sentinel;
mod tls;
mod tracking;
mod transcripts;
