//! Numbers to and from text, spelled as Redis spells them.
//!
//! Clients compare these texts and rely on which ones are refused, so each form has one home:
//!
//! | Form | Read by | Written by |
//! |---|---|---|
//! | integer | [`parse_i64`], [`parse_u64`] | `itoa` |
//! | double (scores) | [`parse_f64`], [`parse_f64_loosely`] | [`DoubleText`] |
//! | x87 extended (`INCRBYFLOAT`) | [`LongDouble::parse`] | [`LongDouble::text`] |
//! | measurement (`INFO`) | | [`Rounded`] |

mod double;
mod grisu;
mod integer;
mod long_double;
mod rounded;

pub use double::{DoubleText, parse_f64, parse_f64_loosely};
pub use integer::{parse_i64, parse_u64, parse_u64_loosely};
pub use long_double::LongDouble;
pub use rounded::Rounded;

/// Splits off one leading sign, and says whether it was a minus.
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// C's white space, which unlike Rust's includes the vertical tab.
fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}
