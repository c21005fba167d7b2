//! `XREAD` and `XREADGROUP`: reading what is new in several streams, and waiting until something is.

use super::consumer::{Member, visit};
use super::reader::{Options, Position, Reader, Sources};
use super::waiting::Waiting;
use crate::commands::prelude::*;
use crate::commands::{Access, Begin, Find, Found, KeySpec, key_specs};
use crate::types::Stream;
use crate::types::stream::Id;

commands! {
    "xread [COUNT count] [BLOCK ms] STREAMS key [key ...] id [id ...]",
        -4, [Readonly, Blocking, BlocksOnRequest], [streams_from(1)], [Stream],
        |db, args, out| read(db, args, false, out), "Read the entries after given IDs, or wait for some.";
    "xreadgroup GROUP group consumer [COUNT count] [BLOCK ms] [CLAIM min-idle] [NOACK] STREAMS key [key ...] id [id ...]",
        -7, [Write, Blocking, BlocksOnRequest], [streams_from(4)], [Stream],
        |db, args, out| read(db, args, true, out), "Take a group's next entries for one consumer, or wait for some.";
}

const fn streams_from(position: i32) -> KeySpec {
    let half = Find::Range {
        last: -1,
        step: 1,
        limit: 2,
    };
    key_specs::spec(
        Begin::Keyword("STREAMS", position),
        half,
        &[Access::Ro, Access::Read],
    )
    .found_by(find_streams)
}

/// Steps over the options, since a group or a consumer may be called `STREAMS` too.
fn find_streams(argv: Args, found: &mut dyn FnMut(Found)) {
    let mut rest = argv.after(1);
    while let Some(option) = rest.keyword() {
        rest = rest.after(match &*option {
            b"NOACK" => 0,
            b"BLOCK" | b"COUNT" | b"CLAIM" => 1,
            b"GROUP" => 2,
            b"STREAMS" if !rest.is_empty() && rest.len().is_multiple_of(2) => {
                let first = argv.len() - rest.len();
                return (first..first + rest.len() / 2).for_each(|at| found(Found::Key(at)));
            }
            _ => break,
        });
    }
    found(Found::Malformed);
}

/// XREAD [COUNT count] [BLOCK ms] STREAMS key [key ...] id [id ...]
///
/// XREADGROUP GROUP group consumer [COUNT count] [BLOCK ms] [CLAIM min-idle] [NOACK] STREAMS ...
fn read(db: &mut Db, mut args: Args, in_group: bool, out: Reply) -> Result {
    let mut options = Options {
        count: usize::MAX,
        no_ack: false,
        min_idle: None,
    };
    let (mut member, mut timeout) = (None, None);
    loop {
        match (&*args.keyword().ok_or(Error::SYNTAX)?, args.len()) {
            (option @ b"CLAIM", 1..) | (option @ b"GROUP", 2..) | (option @ b"NOACK", _)
                if !in_group =>
            {
                let hint = b" option is only supported by XREADGROUP. You called XREAD instead.";
                return Err(Error::joined(&[b"ERR The ", option, hint]));
            }
            (b"CLAIM", 1..) => options.min_idle = Some(parse_min_idle(&mut args)?),
            (b"GROUP", 2..) => {
                member = Some(Member {
                    group: args.bytes()?,
                    consumer: args.bytes()?,
                })
            }
            (b"NOACK", _) => options.no_ack = true,
            (b"BLOCK", 1..) => timeout = Some(Timeout::milliseconds(args.bytes()?, db.now())?),
            (b"COUNT", 1..) => {
                let count = args.parse::<i64>()?;
                options.count = if count > 0 {
                    count as usize
                } else {
                    usize::MAX
                };
            }
            (b"STREAMS", 1..) => break,
            _ => return Err(Error::SYNTAX),
        }
    }
    if !args.len().is_multiple_of(2) {
        let (name, ids) = (
            db.command().name,
            if in_group {
                "ID or '>'"
            } else {
                "ID, '+', or '$'"
            },
        );
        let rule = format!("for each stream key an {ids} must be specified.");
        return Err(format!("ERR Unbalanced '{name}' list of streams: {rule}").into());
    }
    if in_group && member.is_none() {
        return Err(Error::new("ERR Missing GROUP option for XREADGROUP"));
    }

    let (reader, now) = (Reader { member, options }, db.now());
    let (mut sources, mut is_ready) = (Sources::new(), false);
    for (key, id) in args.keys().zip(args.after(args.len() / 2)) {
        let stream = db.read::<Stream>(key)?;
        reader.check_group(key, stream)?;
        let position = Position::parse(id, stream, in_group)?;
        is_ready |= stream.is_some_and(|stream| reader.is_ready(stream, position, now));
        sources.push((key, position));
    }
    if is_ready {
        return reader.reply(db, &sources, out);
    }
    // A consumer is created, and is seen, even if there is nothing for it.
    for &(key, _) in &sources {
        if let Some(member) = member
            && let Some(stream) = db.write::<Stream>(key)?
        {
            visit(stream, member, now, |_, _| {});
        }
    }
    match timeout.filter(|_| db.can_block()) {
        Some(timeout) => {
            let wait = Waiting::new(reader, &sources);
            db.block(sources.iter().map(|(key, _)| *key), timeout, wait, out)
        }
        None => out.null_array(),
    }
}

fn parse_min_idle(args: &mut Args) -> Result<Millis> {
    match args.parse_or(Error::new(
        "ERR min-idle-time is not an integer or out of range",
    ))? {
        ..0 => Err(Error::new("ERR min-idle-time must be a positive integer")),
        min_idle => Ok(min_idle),
    }
}

impl Position {
    fn parse(arg: &[u8], stream: Option<&Stream>, in_group: bool) -> Result<Self> {
        Ok(match (arg, in_group) {
            (b"$", false) => Self::After(stream.map_or(Id::MIN, |it| it.log().counters().last_id)),
            (b"+", false) => Self::LastEntry,
            (b">", true) => Self::Undelivered,
            (&[sign @ (b'$' | b'+')], true) => {
                let sign = char::from(sign);
                return Err(Error::from(format!(
                    "ERR The {sign} ID is meaningless in the context of XREADGROUP: you want to \
                     read the history of this consumer by specifying a proper ID, or use the > ID \
                     to get new messages. The {sign} ID would just return an empty result set."
                )));
            }
            (b">", false) => {
                return Err(Error::new(
                    "ERR The > ID can be specified only when calling XREADGROUP using the GROUP \
                     <group> <consumer> option.",
                ));
            }
            _ => match Id::from_arg(arg)? {
                Id::MAX if in_group => Self::Undelivered,
                id => Self::After(id),
            },
        })
    }
}
