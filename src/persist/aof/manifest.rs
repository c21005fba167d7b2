//! The list of the files that make up the append-only file, a line for each:
//!
//! ```text
//! file appendonly.aof.2.base.rdb seq 2 type b
//! file appendonly.aof.3.incr.aof seq 3 type i
//! ```

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crate::util::number::parse_i64;
use crate::util::words;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub name: OsString,
    pub sequence: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    pub base: Option<Part>,
    /// Oldest first.
    pub increments: Vec<Part>,
    /// Files that are to be removed.
    pub history: Vec<Part>,
}

impl Manifest {
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let mut manifest = Self::default();
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        for (number, line) in (1..).zip(text.split(|&byte| byte == b'\n')) {
            let line = line.trim_ascii();
            if !(line.is_empty() || line.starts_with(b"#")) {
                let in_line = |cause| format!("line {number}: {cause}");
                manifest.add_line(line).map_err(in_line)?;
            }
        }
        if manifest.parts().next().is_none() {
            return Err("it lists no file".into());
        }
        Ok(manifest)
    }

    fn add_line(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let mut found = Vec::new();
        words::split(line, |word| found.push(word.to_vec())).map_err(|_| "a quote is open")?;
        let (pairs, []) = found.as_chunks() else {
            return Err("a field has no value");
        };
        let field = |wanted: &[u8]| {
            let mut fields = pairs.iter();
            let pair = fields.find(|[name, _]| name.eq_ignore_ascii_case(wanted));
            pair.map(|[_, value]| &value[..])
                .ok_or("it must have the fields file, seq and type")
        };
        let name = field(b"file")?;
        if name.is_empty() || name.contains(&b'/') {
            return Err("the file must be a name, not a path");
        }
        let sequence = parse_i64(field(b"seq")?).and_then(|number| u64::try_from(number).ok());
        let part = Part {
            name: OsString::from_vec(name.into()),
            sequence: sequence.ok_or("seq is not a whole number")?,
        };
        let follows = |last: &Part| last.sequence < part.sequence;
        match field(b"type")? {
            b"b" if self.base.is_none() => self.base = Some(part),
            b"b" => return Err("there is a second base"),
            b"i" if self.increments.last().is_none_or(follows) => self.increments.push(part),
            b"i" => return Err("seq is out of order"),
            b"h" => self.history.push(part),
            _ => return Err("the type is unknown"),
        }
        Ok(())
    }

    /// The files to load, in order.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.base.iter().chain(&self.increments)
    }

    /// Adds to the history those of `old` that are not to be loaded.
    pub fn retire(&mut self, old: impl IntoIterator<Item = Part>) {
        for part in old {
            if self.parts().all(|kept| kept.name != part.name) {
                self.history.push(part);
            }
        }
    }

    pub fn to_text(&self) -> String {
        let line = |kind, Part { name, sequence }: &Part| {
            let name = name.as_bytes().escape_ascii().to_string();
            let quote = if name.contains([' ', '\\']) { "\"" } else { "" };
            format!("file {quote}{name}{quote} seq {sequence} type {kind}\n")
        };
        let base = self.base.iter().map(|part| line('b', part));
        let history = self.history.iter().map(|part| line('h', part));
        let increments = self.increments.iter().map(|part| line('i', part));
        base.chain(history).chain(increments).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_and_redis_write() {
        let clean = "file \"a b\\n\\xff\\\"\" seq 2 type b\nfile c seq 3 type i\n";
        let edited = "\u{feff}# mine\r\nFILE \"a b\\n\\xff\\\"\"\tseq 2 type b\r\n\r\n\
                      type i seq 3 file c startoffset 17";
        for text in [clean, edited] {
            assert_eq!(Manifest::parse(text.as_bytes()).unwrap().to_text(), clean);
        }
    }

    #[test]
    fn says_what_is_wrong() {
        for (text, cause) in [
            ("# nothing\n", "it lists no file"),
            ("file a seq 1", "line 1: it must have"),
            ("file a seq 1 type", "line 1: a field has no value"),
            ("file ../a seq 1 type b", "line 1: the file must be a name"),
            ("file a seq -1 type b", "line 1: seq is not"),
            ("file a seq 1 type x", "line 1: the type is unknown"),
            (
                "file a seq 1 type b\nfile b seq 2 type b",
                "line 2: there is",
            ),
            (
                "file a seq 2 type i\nfile b seq 2 type i",
                "line 2: seq is out",
            ),
        ] {
            let error = Manifest::parse(text.as_bytes()).unwrap_err();
            assert!(error.starts_with(cause), "{text}: {error}");
        }
    }
}
