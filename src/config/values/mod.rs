//! The types of settings that are more than a number or a path, each with its syntax.

mod addresses;
mod buffers;
mod choices;
mod numbers;
mod saving;

pub use self::addresses::*;
pub use self::buffers::*;
pub use self::choices::*;
pub(super) use self::numbers::*;
pub use self::saving::*;
