//! The wire protocol: requests in, replies out. It knows nothing of commands.

mod encode;
mod incoming;
mod input;
mod replies;
mod request;
mod writer;

pub use self::encode::{Array, Bulk, Double, Encode, Null, NullArray, Status};
pub use self::incoming::{Incoming, Unreadable};
pub use self::input::{ADOPT_FROM, Input, Offer};
pub use self::replies::{Replies, SHARE_FROM};
pub use self::request::{Limits, MAX_INPUT, Parser, ProtocolError, Span};
pub use self::writer::{Protocol, Writer};
