//! Removing entries.

use super::ids;
use super::trim::{TrimOptions, accept_references, record_exactly};
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::{Deletion, References};

commands! {
    "xtrim key <MAXLEN | MINID> [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]",
        -4, [Write], [key(1, &[Rw, Delete])], [Stream], xtrim, "Drop the oldest entries of a stream.";
    "xdel key id [id ...]",
        -3, [Write, Fast], [key(1, &[Rw, Delete])], [Stream], xdel, "Take entries out of a stream.";
    "xdelex key [KEEPREF | DELREF | ACKED] IDS count id [id ...]",
        -5, [Write, Fast], [key(1, &[Rw, Delete])], [Stream], xdelex, "Take entries out of a stream, minding the groups that need them.";
    "xackdel key group [KEEPREF | DELREF | ACKED] IDS count id [id ...]",
        -6, [Write, Fast], [key(1, &[Rw, Update, Delete])], [Stream], xackdel, "Acknowledge entries, and take them out of the stream.";
}

const XDEL: Event = Event::stream("xdel");

// What XDELEX and XACKDEL say of each ID.
const NOT_FOUND: i64 = -1;
const DELETED: i64 = 1;
const STILL_NEEDED: i64 = 2;

/// XTRIM key <MAXLEN | MINID> [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]
fn xtrim(db: &mut Db, mut args: Args, out: Reply) -> Result {
    const NO_THRESHOLD: Error =
        Error::new("ERR syntax error, XTRIM must be called with a trimming strategy");
    let (key, mut options) = (args.key()?, TrimOptions::default());
    while let Some(option) = args.keyword() {
        if !options.accept(&option, &mut args)? {
            return Err(Error::SYNTAX);
        }
    }
    if !options.is_given() {
        return options.check_limit_has_threshold().and(Err(NO_THRESHOLD));
    }
    let trim = options.finish(db)?.ok_or(NO_THRESHOLD)?;
    let Some(mut stream) = db.write::<Stream>(key)? else {
        return out.value(0);
    };
    let (trimmed, left) = (stream.trim(trim), stream.len());
    if trimmed.count > 0 {
        stream.slot().journal(|record| {
            record_exactly(record.arg("XTRIM").arg(key), trim.references, trimmed, left);
        });
    }
    stream.changed(Event::stream("xtrim"), trimmed.count);
    out.value(trimmed.count)
}

/// XDEL key id [id ...]
fn xdel(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let Some(mut stream) = db.write::<Stream>(args.key()?)? else {
        return out.value(0);
    };
    let ids = ids::parse_all(args)?.into_iter();
    let deleted = ids
        .filter(|&id| stream.delete(id, References::Keep) == Deletion::Deleted)
        .count();
    stream.changed(XDEL, deleted);
    out.value(deleted)
}

/// XDELEX key [KEEPREF | DELREF | ACKED] IDS count id [id ...]
fn xdelex(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let stream = db.write::<Stream>(args.key()?)?;
    let (references, ids) = parse_options(args)?;
    let Some(mut stream) = stream else {
        return out.array(ids.map(|_| NOT_FOUND));
    };
    let (mut deleted, mut unlisted) = (0, 0);
    let replied = out.array(ids::parse_all(ids)?.into_iter().map(|id| {
        let deletion = stream.delete(id, references);
        deleted += usize::from(deletion == Deletion::Deleted);
        unlisted += usize::from(deletion == Deletion::Unlisted);
        match deletion {
            Deletion::Deleted => DELETED,
            Deletion::StillNeeded => STILL_NEEDED,
            Deletion::Unlisted | Deletion::Missing => NOT_FOUND,
        }
    }));
    match deleted {
        0 => stream.changed_quietly(unlisted),
        _ => stream.changed(XDEL, deleted),
    }
    replied
}

/// XACKDEL key group [KEEPREF | DELREF | ACKED] IDS count id [id ...]
fn xackdel(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (stream, group) = (db.write::<Stream>(args.key()?)?, args.bytes()?);
    let (references, ids) = parse_options(args)?;
    let Some(mut stream) = stream.filter(|stream| stream.group(group).is_some()) else {
        return out.array(ids.map(|_| NOT_FOUND));
    };
    let (mut acknowledged, len) = (0, stream.len());
    let replied = out.array(ids::parse_all(ids)?.into_iter().map(|id| {
        if !stream
            .group_mut(group)
            .is_some_and(|(group, _)| group.acknowledge(id))
        {
            return NOT_FOUND;
        }
        acknowledged += 1;
        match stream.delete(id, references) {
            Deletion::StillNeeded => STILL_NEEDED,
            _ => DELETED,
        }
    }));
    if stream.len() < len {
        stream.changed(XDEL, acknowledged);
    } else {
        stream.changed_quietly(acknowledged);
    }
    replied
}

/// Returns the IDs unread: Redis looks at them only once it has found the stream.
fn parse_options(mut args: Args) -> Result<(References, Args)> {
    const BAD_COUNT: Error = Error::new("ERR Number of IDs must be a positive integer");
    const TOO_FEW: Error =
        Error::new("ERR The `numids` parameter must match the number of arguments");
    let (mut references, mut ids) = (None, None);
    while let Some(option) = args.keyword() {
        if &*option == b"IDS" {
            let count = args.at_least(1, BAD_COUNT)?;
            ids = Some(args.split_off(count).ok_or(TOO_FEW)?);
        } else if !accept_references(&mut references, &option) {
            return Err(Error::SYNTAX);
        }
    }
    let ids = ids.ok_or(Error::new("ERR IDS option is required"))?;
    Ok((references.unwrap_or_default(), ids))
}
