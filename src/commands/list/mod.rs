//! The list commands: those that work at the ends, those that reach inside, and the moves.

pub mod ends;
pub mod inside;
pub mod moves;
