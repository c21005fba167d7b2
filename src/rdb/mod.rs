//! Values to and from Redis's bytes: the RDB format, and the payloads of `DUMP`.
//!
//! ```text
//! file     [REDIS0010] [aux]... [function]... ([select] [record]...)... [end] [checksum]
//! record   [deadline?] [usage?] [type] [key] [value]
//! payload  [type] [value] [version] [checksum]
//! ```
//!
//! Loading has two halves, so that it can use every core. A [`Reader`] only finds where records
//! end, and hands them out as raw [`Batch`]es. Any number of [`Decoder`]s turn those into entries.
//!
//! Every encoding that Redis and Valkey have written is read, and nothing read is trusted: values
//! are rebuilt element by element, and memory is taken only for bytes that have arrived. Writing
//! uses the oldest encoding that loses nothing, so that as many servers as possible can load it.
//!
//! Files, sockets and threads are the caller's business.

mod bloom;
mod checksum;
mod code;
mod decode;
mod dialect;
mod encode;
mod error;
mod input;
mod legacy;
mod listpack;
mod lzf;
mod module;
mod output;
mod payload;
mod reader;
mod record;
mod skip;
mod stream;
#[cfg(test)]
mod tests;
mod texts;

pub use bloom::{bloom_from_header, bloom_header};
pub use checksum::Checksum;
pub use code::Version;
pub use decode::Decoder;
pub use dialect::Dialect;
pub use encode::{
    HEADER_LEN, stream_entry, version_for, write_aux, write_entry, write_footer, write_function,
    write_header, write_select, write_sizes, write_usage,
};
pub use error::{Cause, Error};
pub use payload::{Payload, dump, dump_functions};
pub use reader::{Item, Reader};
pub use record::{Batch, Loaded, Usage};

type Result<T, E = Cause> = std::result::Result<T, E>;
