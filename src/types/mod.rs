//! The data structures that values are made of. They know nothing of keys, clients or RESP.

mod address;
pub mod bitmap;
pub mod bloom;
mod collection;
mod compact;
pub mod geo;
pub mod hash;
pub mod hyperloglog;
mod limits;
pub mod list;
mod packed;
mod prefix;
pub mod set;
pub mod sorted_set;
pub mod stream;
pub mod table;
mod thin;

pub use self::address::Address;
pub use self::bloom::Bloom;
pub use self::collection::Collection;
pub use self::compact::{Compact, Form};
pub use self::hash::Hash;
pub use self::list::List;
pub use self::packed::Packed;
pub use self::set::Set;
pub use self::sorted_set::SortedSet;
pub use self::stream::Stream;
pub use self::table::Table;
pub use self::thin::Thin;
