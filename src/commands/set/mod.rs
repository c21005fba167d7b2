//! The set commands: those on the members of one set, and those that combine sets.

pub mod algebra;
pub mod members;
