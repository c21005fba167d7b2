//! Replies to Lua values, and back.
//!
//! | Reply | Lua |
//! |---|---|
//! | integer, bulk string, array | number, string, table |
//! | RESP2's nulls; RESP3's null and booleans | `false`; `nil` and booleans |
//! | status, error | `{ok = text}`, `{err = text}` |
//! | double, big number | `{double = n}`, `{big_number = text}` |
//! | map, set | `{map = {key = value}}`, `{set = {member = true}}` |
//! | verbatim string | `{verbatim_string = {format = "txt", string = text}}` |

use super::library::DEEPEST;
use super::lua::{Error, Result, Slot, Stack, Value, scan_number};
use crate::resp::{Protocol, Writer};
use crate::util::number::parse_i64;

/// Marks an error that the statistics have already counted, as the reply to a nested command.
const COUNTED: &str = "ignore_error_stats_update";

/// An error reply.
pub struct Failure {
    pub text: Vec<u8>,
    pub counted: bool,
}

impl Failure {
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        Self {
            text: [b"ERR ", text.as_ref()].concat(),
            counted: false,
        }
    }

    /// The error that the table in `slot` stands for, if it has an `err` field.
    pub fn of_table(lua: &mut Stack, table: Slot) -> Option<Self> {
        let text = match lua.push_field(table, "err") {
            Value::String(text) => Some(without_line_ends(text).to_vec()),
            _ => None,
        };
        lua.pop();
        let text = text?;
        let counted = lua.push_field(table, COUNTED) == Value::Boolean(true);
        lua.pop();
        Some(Self { text, counted })
    }
}

fn without_line_ends(mut text: &[u8]) -> &[u8] {
    while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    text
}

/// Pushes `{err = text}`. A single word is a message, not a code, and gets the code `ERR`.
pub fn push_error(lua: &mut Stack, text: &[u8]) -> Slot {
    let code: &[u8] = if text.contains(&b' ') { b"" } else { b"ERR " };
    push_tagged(lua, "err", |lua| {
        lua.push_string([code, without_line_ends(text)].concat())
    })
}

/// Pushes a table with the one field `tag`, whose value `push` pushes.
pub fn push_tagged(lua: &mut Stack, tag: &str, push: impl FnOnce(&mut Stack)) -> Slot {
    let table = lua.push_table(0, 1);
    push(lua);
    lua.set_field(table, tag);
    table
}

/// Takes the first reply off `resp`, which the server itself wrote, and pushes it.
pub fn push_reply(lua: &mut Stack, resp: &mut &[u8]) -> Result<()> {
    if !lua.reserve(6) {
        return Err(too_deep());
    }
    lua.afford(0)?;
    let end = resp
        .iter()
        .position(|&byte| byte == b'\r')
        .expect("a whole reply");
    let (kind, line) = (resp[0], &resp[1..end]);
    *resp = &resp[end + 2..];
    let integer = || parse_i64(line).expect("a whole number");
    let len = || integer() as usize;
    match kind {
        b':' => lua.push_number(integer() as f64),
        b'$' | b'*' if line == b"-1" => lua.push_boolean(false),
        b'$' => lua.push_string(take_string(resp, len())),
        b'*' | b'>' => {
            let table = lua.push_table(len(), 0);
            for index in 1..=len() {
                push_reply(lua, resp)?;
                lua.set_item(table, index);
            }
        }
        b'+' => _ = push_tagged(lua, "ok", |lua| lua.push_string(line)),
        b'-' => {
            let table = push_error(lua, line);
            lua.push_boolean(true);
            lua.set_field(table, COUNTED);
        }
        b'#' => lua.push_boolean(line == b"t"),
        b'(' => _ = push_tagged(lua, "big_number", |lua| lua.push_string(line)),
        b',' => {
            let (number, _) = scan_number(line).expect("a double");
            push_tagged(lua, "double", |lua| lua.push_number(number));
        }
        b'=' => {
            let text = take_string(resp, len());
            push_tagged(lua, "verbatim_string", |lua| {
                let fields = push_tagged(lua, "string", |lua| lua.push_string(&text[4..]));
                lua.push_string(&text[..3]);
                lua.set_field(fields, "format");
            });
        }
        b'%' | b'~' => {
            let wrapper = lua.push_table(0, 1);
            let entries = lua.push_table(0, 0);
            for _ in 0..len() {
                push_reply(lua, resp)?;
                match kind {
                    b'%' => push_reply(lua, resp)?,
                    _ => lua.push_boolean(true),
                }
                lua.set_entry(entries)?;
            }
            lua.set_field(wrapper, if kind == b'%' { "map" } else { "set" });
        }
        // Attributes are not shown to scripts.
        b'|' => {
            for _ in 0..2 * len() {
                push_reply(lua, resp)?;
                lua.pop();
            }
            push_reply(lua, resp)?;
        }
        _ => lua.push_nil(),
    }
    Ok(())
}

fn take_string<'r>(resp: &mut &'r [u8], len: usize) -> &'r [u8] {
    let (string, rest) = resp.split_at(len);
    *resp = &rest[2..];
    string
}

fn too_deep() -> Error {
    Error::reply("reached lua stack limit")
}

/// Writes a script's result.
pub struct Replier {
    /// What the script asked for with `redis.setresp`, which decides what its booleans mean.
    pub protocol: Protocol,
    /// Where the reply began.
    pub start: usize,
}

impl Replier {
    #[inline]
    pub fn write(&self, lua: &mut Stack, slot: Slot, depth: usize, out: &mut Writer) -> Result<()> {
        match lua.get(slot) {
            Value::String(bytes) => out.bulk(bytes),
            Value::Number(number) => out.int(truncated(number)),
            Value::Boolean(boolean) if self.protocol == Protocol::Resp3 => out.boolean(boolean),
            Value::Boolean(true) => out.int(1),
            Value::Table => return self.write_table(lua, slot, depth + 1, out),
            _ => out.null(),
        };
        Ok(())
    }

    fn write_table(
        &self,
        lua: &mut Stack,
        table: Slot,
        depth: usize,
        out: &mut Writer,
    ) -> Result<()> {
        if depth > DEEPEST || !lua.reserve(5) {
            return Err(too_deep());
        }
        lua.poll_now_and_then()?;
        let top = lua.top();
        if !self.write_tagged(lua, table, depth, out)? {
            self.write_counted(Writer::array, out, |out, count| {
                while lua.push_item(table, *count + 1) != Value::Nil {
                    self.write_member(lua, lua.top(), depth, out)?;
                    lua.pop();
                    *count += 1;
                }
                Ok(())
            })?;
        }
        lua.truncate(top);
        Ok(())
    }

    /// Writes a table that stands for something other than an array, or returns false.
    fn write_tagged(
        &self,
        lua: &mut Stack,
        table: Slot,
        depth: usize,
        out: &mut Writer,
    ) -> Result<bool> {
        if let Some(failure) = Failure::of_table(lua, table) {
            out.error(&failure.text);
            return Ok(true);
        }
        for tag in [
            "ok",
            "double",
            "big_number",
            "verbatim_string",
            "map",
            "set",
        ] {
            let inner = lua.top() + 1;
            match (lua.push_field(table, tag), tag) {
                (Value::String(text), "ok") => _ = out.status(text),
                (Value::Number(number), "double") => _ = out.double(number),
                (Value::String(digits), "big_number") => {
                    let flat = |&byte: &u8| if b"\r\n".contains(&byte) { b' ' } else { byte };
                    out.big_number(&digits.iter().map(flat).collect::<Vec<_>>());
                }
                (Value::Table, "map" | "set") => {
                    let header = if tag == "map" {
                        Writer::map
                    } else {
                        Writer::set
                    };
                    self.write_counted(header, out, |out, count| {
                        let visit = |lua: &mut Stack, key, value| {
                            *count += 1;
                            self.write_member(lua, key, depth, out)?;
                            if tag == "map" {
                                self.write_member(lua, value, depth, out)?;
                            }
                            Ok(true)
                        };
                        lua.for_each(inner, visit).map(drop)
                    })?;
                }
                (value, _) => {
                    if value != Value::Table
                        || tag != "verbatim_string"
                        || !write_verbatim(lua, inner, out)
                    {
                        lua.truncate(inner - 1);
                        continue;
                    }
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn write_counted<'w>(
        &self,
        header: for<'h> fn(&'h mut Writer<'w>, usize) -> &'h mut Writer<'w>,
        out: &mut Writer<'w>,
        members: impl FnOnce(&mut Writer, &mut usize) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        out.counted(header, |out| {
            let mut count = 0;
            outcome = members(out, &mut count);
            count
        });
        outcome
    }

    /// Tables that share members can stand for a reply of any size, so it counts as memory.
    fn write_member(
        &self,
        lua: &mut Stack,
        slot: Slot,
        depth: usize,
        out: &mut Writer,
    ) -> Result<()> {
        lua.afford(out.size() - self.start)?;
        self.write(lua, slot, depth, out)
    }
}

fn write_verbatim(lua: &mut Stack, fields: Slot, out: &mut Writer) -> bool {
    let mut format = *b"   ";
    let Value::String(given) = lua.push_field(fields, "format") else {
        return false;
    };
    format
        .iter_mut()
        .zip(given)
        .for_each(|(byte, given)| *byte = *given);
    let Value::String(text) = lua.push_field(fields, "string") else {
        return false;
    };
    out.verbatim(&format, text);
    true
}

/// As Redis on x86-64 does it, where all that is out of range becomes the least integer.
fn truncated(number: f64) -> i64 {
    if number < i64::MAX as f64 {
        number as i64
    } else {
        i64::MIN
    }
}
