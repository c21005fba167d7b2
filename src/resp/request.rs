//! Finds the arguments of a request where they lie, without copying them.
//!
//! A request is either an array of bulk strings or an inline line of words. Nothing is stored for a
//! request until all of it has arrived, so a declared length costs no memory. Meanwhile the parser
//! remembers how far it has checked, so a request that arrives in pieces is read twice at most.

use std::fmt;
use std::ops::Range;

use smallvec::SmallVec;

use crate::util::number::parse_i64;
use crate::util::words;

/// The longest inline request, and the longest line that declares a length.
const MAX_LINE: usize = 64 << 10;
/// A [`Span`] reaches no further into its buffer.
pub const MAX_INPUT: usize = u32::MAX as usize;

/// Where an argument lies in its buffer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: u32,
    pub len: u32,
    /// Zero, until someone who knows that this is a key keeps its hash here.
    pub hash: u64,
}

impl Span {
    #[inline]
    pub fn new(start: usize, len: usize) -> Self {
        let (start, len) = (start as u32, len as u32);
        Self {
            start,
            len,
            hash: 0,
        }
    }

    #[inline]
    pub fn of(self, buffer: &[u8]) -> &[u8] {
        &buffer[self.start as usize..self.start as usize + self.len as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_bulk: usize,
    /// A client that has yet to log in may send only what logging in takes.
    pub authenticated: bool,
}

impl Limits {
    /// For input that the server trusts, such as its own files.
    pub const NONE: Self = Self {
        max_bulk: MAX_INPUT,
        authenticated: true,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProtocolError {
    InlineTooBig,
    UnbalancedQuotes,
    CountTooBig,
    InvalidCount,
    UnauthenticatedCount,
    ExpectedBulk(u8),
    LengthTooBig,
    InvalidLength,
    UnauthenticatedLength,
}

impl fmt::Display for ProtocolError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Protocol error: ")?;
        f.write_str(match self {
            Self::InlineTooBig => "too big inline request",
            Self::UnbalancedQuotes => "unbalanced quotes in request",
            Self::CountTooBig => "too big mbulk count string",
            Self::InvalidCount => "invalid multibulk length",
            Self::UnauthenticatedCount => "unauthenticated multibulk length",
            Self::ExpectedBulk(got) => return write!(f, "expected '$', got '{}'", *got as char),
            Self::LengthTooBig => "too big bulk count string",
            Self::InvalidLength => "invalid bulk length",
            Self::UnauthenticatedLength => "unauthenticated bulk length",
        })
    }
}

type Result<T> = std::result::Result<T, ProtocolError>;

/// The state of one stream of requests.
#[derive(Clone, Default)]
pub struct Parser {
    /// How many bytes of an unfinished request are known to be good.
    checked: usize,
    /// How many of its arguments follow them.
    missing: usize,
}

impl Parser {
    /// Reads the request at `start`, and appends its arguments, if it has any, to `args`. Returns
    /// where it ends, or `None` if the rest has yet to come; the next call must then be about the
    /// same request. Inline requests are unquoted in place. `input` is at most [`MAX_INPUT`] long.
    #[inline]
    pub fn parse(
        &mut self,
        input: &mut [u8],
        start: usize,
        limits: Limits,
        args: &mut Vec<Span>,
    ) -> Result<Option<usize>> {
        match input.get(start) {
            None => Ok(None),
            Some(b'*') => {
                let first = args.len();
                let end = self.array(input, start, limits, args);
                if !matches!(end, Ok(Some(_))) {
                    args.truncate(first);
                }
                end
            }
            Some(_) => self.inline(input, start, args),
        }
    }

    /// Where the string will lie, line end included, that the request at `start` is in the middle of.
    /// It looks only a few words ahead, and its length is as declared, unchecked.
    pub fn awaited(&self, input: &[u8], start: usize) -> Option<Range<usize>> {
        let number = |at, mark| {
            let line = declared(input, at, ProtocolError::LengthTooBig).ok()?;
            let (number, end) = line.filter(|_| input[at] == mark)?;
            Some((u32::try_from(number?).ok()? as usize, end))
        };
        let (missing, mut at) = match self.missing {
            0 => number(start, b'*')?,
            missing => (missing, start + self.checked),
        };
        for _ in 0..missing.min(8) {
            let (len, from) = number(at, b'$')?;
            at = from + len + 2;
            if at > input.len() {
                return Some(from..at);
            }
        }
        None
    }

    #[inline]
    fn array(
        &mut self,
        input: &[u8],
        start: usize,
        limits: Limits,
        args: &mut Vec<Span>,
    ) -> Result<Option<usize>> {
        if self.missing > 0 && !self.has_arrived(input, start, limits)? {
            return Ok(None);
        }
        let Some((count, mut at)) = declared(input, start, ProtocolError::CountTooBig)? else {
            return Ok(None);
        };
        let count = match count {
            Some(11..=0x7fff_ffff) if !limits.authenticated => {
                return Err(ProtocolError::UnauthenticatedCount);
            }
            Some(count @ ..=0x7fff_ffff) => count.max(0) as usize,
            _ => return Err(ProtocolError::InvalidCount),
        };
        for missing in (1..=count).rev() {
            let Some((arg, end)) = bulk(input, at, limits)? else {
                (self.checked, self.missing) = (at - start, missing);
                return Ok(None);
            };
            args.push(arg);
            at = end;
        }
        Ok(Some(at))
    }

    #[cold]
    fn has_arrived(&mut self, input: &[u8], start: usize, limits: Limits) -> Result<bool> {
        while self.missing > 0 {
            let Some((_, end)) = bulk(input, start + self.checked, limits)? else {
                return Ok(false);
            };
            (self.checked, self.missing) = (end - start, self.missing - 1);
        }
        self.checked = 0;
        Ok(true)
    }

    fn inline(
        &mut self,
        input: &mut [u8],
        start: usize,
        args: &mut Vec<Span>,
    ) -> Result<Option<usize>> {
        let rest = &mut input[start..];
        let Some(newline) = memchr::memchr(b'\n', &rest[self.checked..]) else {
            self.checked = rest.len();
            let is_too_big = rest.len() > MAX_LINE;
            return if is_too_big {
                Err(ProtocolError::InlineTooBig)
            } else {
                Ok(None)
            };
        };
        let len = std::mem::take(&mut self.checked) + newline;
        let (first, mut text) = (args.len(), SmallVec::<[u8; 256]>::new());
        let line = &rest[..len];
        let split = words::split(line.strip_suffix(b"\r").unwrap_or(line), |word| {
            args.push(Span::new(start + text.len(), word.len()));
            text.extend_from_slice(word);
        });
        if split.is_err() {
            args.truncate(first);
            return Err(ProtocolError::UnbalancedQuotes);
        }
        rest[..text.len()].copy_from_slice(&text);
        Ok(Some(start + len + 1))
    }
}

/// Reads the bulk string at `at`, and says where it ends.
#[inline(always)]
fn bulk(input: &[u8], at: usize, limits: Limits) -> Result<Option<(Span, usize)>> {
    let Some((len, start)) = declared(input, at, ProtocolError::LengthTooBig)? else {
        return Ok(None);
    };
    if input[at] != b'$' {
        return Err(ProtocolError::ExpectedBulk(input[at]));
    }
    let len = len.and_then(|len| usize::try_from(len).ok());
    let len = len.filter(|&len| len <= limits.max_bulk);
    let len = len.ok_or(ProtocolError::InvalidLength)?;
    if len > 16 << 10 && !limits.authenticated {
        return Err(ProtocolError::UnauthenticatedLength);
    }
    // Like Redis, take the two bytes after the string for a line end without looking at them.
    let end = start + len + 2;
    Ok((end <= input.len()).then_some((Span::new(start, len), end)))
}

/// Reads a line such as `$5`: its number if it is one, and where the line ends.
#[inline(always)]
fn declared(
    input: &[u8],
    at: usize,
    too_big: ProtocolError,
) -> Result<Option<(Option<i64>, usize)>> {
    let digit = |digit: u8| i64::from(digit - b'0');
    match input[at..] {
        [_, one @ b'0'..=b'9', b'\r', _, ..] => Ok(Some((Some(digit(one)), at + 4))),
        [_, ten @ b'1'..=b'9', one @ b'0'..=b'9', b'\r', _, ..] => {
            Ok(Some((Some(digit(ten) * 10 + digit(one)), at + 5)))
        }
        ref rest => match rest
            .iter()
            .take(MAX_LINE + 1)
            .position(|&byte| byte == b'\r')
        {
            Some(end) if end + 2 <= rest.len() => {
                Ok(Some((rest.get(1..end).and_then(parse_i64), at + end + 2)))
            }
            None if rest.len() > MAX_LINE => Err(too_big),
            _ => Ok(None),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::ProtocolError::*;
    use super::*;

    /// The requests in `input` when it arrives `step` bytes at a time, each with `|` between words.
    fn requests(input: &[u8], step: usize, limits: Limits) -> Result<Vec<String>> {
        let (mut parser, mut buffer, mut start) = (Parser::default(), Vec::new(), 0);
        let (mut args, mut found) = (Vec::new(), Vec::new());
        for piece in input.chunks(step) {
            buffer.extend_from_slice(piece);
            while let Some(end) = parser.parse(&mut buffer, start, limits, &mut args)? {
                let words: Vec<_> = args.drain(..).map(|arg| arg.of(&buffer)).collect();
                found.push(String::from_utf8(words.join(&b'|')).unwrap());
                start = end;
            }
            assert!(args.is_empty());
        }
        Ok(found)
    }

    #[test]
    fn reads_the_same_however_the_bytes_arrive() {
        let long = "x".repeat(123);
        let input = format!(
            "*2\r\n$3\r\nGET\r\n$10\r\na\r\n$1\r\nb c\r\n*0\r\n*-1\r\n\r\n\
             set 'a b' \"\\x41\\n\"\nPING\r\n*3\r\n$0\r\n\r\n$123\r\n{long}\r\n$1\r\n*\r\n*1\r\n$5"
        );
        let last = format!("|{long}|*");
        let expected = [
            "GET|a\r\n$1\r\nb c",
            "",
            "",
            "",
            "set|a b|A\n",
            "PING",
            &last,
        ];
        for step in 1..=input.len() {
            assert_eq!(
                requests(input.as_bytes(), step, Limits::NONE).unwrap(),
                expected
            );
        }
    }

    #[test]
    fn knows_which_string_it_is_in_the_middle_of() {
        let request = b"*2\r\n$1\r\na\r\n$3\r\nxyz\r\n";
        let mut parser = Parser::default();
        for len in 0..=request.len() {
            let mut input = request[..len].to_vec();
            let expected = [8..11, 15..20].into_iter().find(|it| it.contains(&len));
            assert_eq!(parser.awaited(&input, 0), expected);
            assert_eq!(Parser::default().awaited(&input, 0), expected);
            _ = parser.parse(&mut input, 0, Limits::NONE, &mut Vec::new());
        }
    }

    #[test]
    fn names_what_is_malformed() {
        let limits = Limits {
            max_bulk: 20_000,
            authenticated: false,
        };
        let endless = |start: &str| format!("{start}{}", "1".repeat(MAX_LINE + 1));
        for (input, error) in [
            ("*x\r\n", InvalidCount),
            ("*01\r\n", InvalidCount),
            ("*2147483648\r\n", InvalidCount),
            ("*11\r\n", UnauthenticatedCount),
            ("*1\r\nPING\r\n", ExpectedBulk(b'P')),
            ("*1\r\n\r\n", ExpectedBulk(b'\r')),
            ("*1\r\n$-1\r\n", InvalidLength),
            ("*1\r\n$20001\r\n", InvalidLength),
            ("*1\r\n$16385\r\n", UnauthenticatedLength),
            ("SET \"open\r\n", UnbalancedQuotes),
            (&endless(""), InlineTooBig),
            (&endless("*"), CountTooBig),
            (&endless("*1\r\n$"), LengthTooBig),
        ] {
            for step in [1 + input.len() / 9, input.len()] {
                assert_eq!(requests(input.as_bytes(), step, limits), Err(error));
            }
        }
    }
}
