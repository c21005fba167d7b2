//! `cjson.encode`.

use std::io::Write;

use super::{ARRAY_MARK, OFF, ON, Settings};
use crate::script::library::DEEPEST;
use crate::script::lua::{Error, Result, Slot, Stack, Value, print_number};

pub fn encode(lua: &mut Stack) -> Result {
    super::expect_one_argument(lua)?;
    let mut encoder = Encoder {
        settings: super::settings(lua),
        out: Vec::with_capacity(256),
    };
    encoder.value(lua, 1, 0)?;
    lua.push_string(encoder.out);
    Ok(1)
}

struct Encoder {
    settings: Settings,
    out: Vec<u8>,
}

impl Encoder {
    fn value(&mut self, lua: &mut Stack, slot: Slot, depth: usize) -> Result<()> {
        lua.afford(self.out.len())?;
        match lua.get(slot) {
            Value::Nil | Value::Null => self.out.extend(b"null"),
            Value::Boolean(true) => self.out.extend(b"true"),
            Value::Boolean(false) => self.out.extend(b"false"),
            Value::Number(number) => self.number(number)?,
            Value::String(bytes) => self.string(lua, bytes)?,
            Value::Table => self.table(lua, slot, depth + 1)?,
            other => return Err(refusal(other, "type not supported")),
        }
        Ok(())
    }

    fn number(&mut self, number: f64) -> Result<()> {
        match self.settings.encode_invalid_numbers {
            _ if number.is_finite() => self.print(number),
            OFF => return Err(refusal(Value::Number(number), "must not be NaN or Inf")),
            ON if number.is_nan() => self.out.extend(b"nan"),
            ON => self.print(number),
            _ => self.out.extend(b"null"),
        }
        Ok(())
    }

    fn print(&mut self, number: f64) {
        self.out
            .extend_from_slice(&print_number(number, self.settings.precision));
    }

    fn string(&mut self, lua: &Stack, mut bytes: &[u8]) -> Result<()> {
        self.out.push(b'"');
        let is_special = |byte: &u8| matches!(byte, ..b' ' | b'"' | b'\\' | b'/' | 0x7f);
        while let Some(special) = bytes.iter().position(is_special) {
            lua.afford(self.out.len())?;
            self.out.extend(&bytes[..special]);
            match bytes[special] {
                0x08 => self.out.extend(b"\\b"),
                0x0c => self.out.extend(b"\\f"),
                b'\t' => self.out.extend(b"\\t"),
                b'\n' => self.out.extend(b"\\n"),
                b'\r' => self.out.extend(b"\\r"),
                byte @ (b'"' | b'\\' | b'/') => self.out.extend([b'\\', byte]),
                byte => _ = write!(self.out, "\\u{byte:04x}"),
            }
            bytes = &bytes[special + 1..];
        }
        self.out.extend(bytes);
        self.out.push(b'"');
        Ok(())
    }

    fn table(&mut self, lua: &mut Stack, table: Slot, depth: usize) -> Result<()> {
        if depth > DEEPEST.min(self.settings.encode_depth as usize) || !lua.reserve(5) {
            return Err(Error::message(format!(
                "Cannot serialise, excessive nesting ({depth})"
            )));
        }
        lua.poll_now_and_then()?;
        match self.array_length(lua, table)? {
            Some(len) => self.array(lua, table, len, depth),
            None => self.object(lua, table, depth),
        }
    }

    /// How many items the table has, if it is to be written as an array.
    fn array_length(&self, lua: &mut Stack, table: Slot) -> Result<Option<usize>> {
        if let Some(metatable) = lua.push_metatable(table) {
            let marked = lua.push_field(metatable, ARRAY_MARK).is_true();
            lua.truncate(metatable - 1);
            if marked {
                return Ok(Some(lua.len(table)));
            }
        }
        let (mut items, mut last) = (0, 0);
        let only_indexes = lua.for_each(table, |lua, key, _| {
            let index = lua.get(key).as_index();
            (items, last) = (items + 1, last.max(index.unwrap_or(0)));
            Ok(index.is_some())
        })?;
        let Settings {
            sparse_ratio,
            sparse_safe,
            sparse_as_object,
            ..
        } = self.settings;
        let sparse =
            sparse_ratio > 0 && last > (items * sparse_ratio as usize).max(sparse_safe as usize);
        if only_indexes && sparse && sparse_as_object == OFF {
            return Err(refusal(Value::Table, "excessively sparse array"));
        }
        Ok((only_indexes && !sparse && items > 0).then_some(last))
    }

    fn array(&mut self, lua: &mut Stack, table: Slot, len: usize, depth: usize) -> Result<()> {
        lua.afford(len)?;
        self.out.push(b'[');
        for index in 1..=len {
            self.out.extend((index > 1).then_some(b','));
            lua.push_item(table, index);
            self.value(lua, lua.top(), depth)?;
            lua.pop();
        }
        self.out.push(b']');
        Ok(())
    }

    fn object(&mut self, lua: &mut Stack, table: Slot, depth: usize) -> Result<()> {
        self.out.push(b'{');
        let start = self.out.len();
        lua.for_each(table, |lua, key, value| {
            self.out.extend((self.out.len() > start).then_some(b','));
            match lua.get(key) {
                Value::String(name) => self.string(lua, name)?,
                Value::Number(number) => {
                    self.out.push(b'"');
                    self.number(number)?;
                    self.out.push(b'"');
                }
                other => return Err(refusal(other, "table key must be a number or string")),
            }
            self.out.push(b':');
            self.value(lua, value, depth).map(|()| true)
        })?;
        self.out.push(b'}');
        Ok(())
    }
}

fn refusal(value: Value, reason: &str) -> Error {
    Error::message(format!("Cannot serialise {}: {reason}", value.type_name()))
}
