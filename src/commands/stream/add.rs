//! Adding entries, and the settings that govern it.

use std::ops::RangeInclusive;

use super::ids::NewId;
use super::trim::{TrimOptions, record_exactly};
use super::{changed_quietly, write_or_create};
use crate::commands::Keyword;
use crate::commands::prelude::*;
use crate::types::Stream;
use crate::types::stream::{Counters, Id, NodeLimits, Refusal, Trim, Window, content_name};

commands! {
    "xadd key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [IDMPAUTO producer | IDMP producer message] [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> field value [field value ...]",
        -5, [Write, DenyOom, Fast, ByElement], [key(1, &[Rw, Update])], [Stream], xadd, "Add an entry to the end of a stream.";
    "xidmprecord key producer message id",
        5, [Write, DenyOom, Fast], [key(1, &[Rw, Update])], [Stream], xidmprecord, "Note which idempotent message an entry came from.";
    "xcfgset key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]",
        -2, [Write, Fast], [key(1, &[Rw, Update])], [Stream], xcfgset, "Choose how long a stream recognises duplicate messages.";
    "xsetid key last-id [ENTRIESADDED count] [MAXDELETEDID id]",
        -3, [Write, DenyOom, Fast], [key(1, &[Rw, Update])], [Stream], xsetid, "Overwrite a stream's last ID and counters.";
}

const XADD: Event = Event::stream("xadd");

struct AddOptions<'a> {
    may_create: bool,
    /// The producer, and the message's name unless that is to come from its fields.
    idempotent: Option<(&'a [u8], Option<&'a [u8]>)>,
    trim: Option<Trim>,
    id: NewId,
}

impl<'a> AddOptions<'a> {
    /// Takes all that comes before the fields.
    fn parse(db: &Db, args: &mut Args<'a>) -> Result<Self> {
        let (mut may_create, mut idempotent, mut id) = (true, None, NewId::Auto);
        let mut trim = TrimOptions::default();
        while let Some(arg) = args.next().filter(|&arg| arg != b"*") {
            match &*Keyword::new(arg) {
                b"NOMKSTREAM" => may_create = false,
                b"IDMPAUTO" if args.get(0).is_some() => {
                    refuse_repeat(idempotent.is_some())?;
                    idempotent = Some((name(args, "IDMPAUTO", "producer")?, None));
                }
                b"IDMP" if args.len() > 1 => {
                    refuse_repeat(idempotent.is_some())?;
                    let producer = name(args, "IDMP", "producer")?;
                    idempotent = Some((producer, Some(name(args, "IDMP", "idempotent")?)));
                }
                option if trim.accept(option, args)? => {}
                _ => {
                    id = NewId::from_arg(arg)?;
                    break;
                }
            }
        }
        if idempotent.is_some() && id != NewId::Auto && !db.caller.is_replaying {
            return Err(Error::new(
                "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
            ));
        }
        Ok(Self {
            may_create,
            idempotent,
            trim: trim.finish(db)?,
            id,
        })
    }
}

fn refuse_repeat(is_repeat: bool) -> Result<()> {
    if is_repeat {
        return Err(Error::new(
            "ERR syntax error, IDMP/IDMPAUTO specified multiple times",
        ));
    }
    Ok(())
}

fn name<'a>(args: &mut Args<'a>, option: &str, kind: &str) -> Result<&'a [u8]> {
    let name = args.next().filter(|name| !name.is_empty());
    name.ok_or_else(|| format!("ERR syntax error, {option} requires a non-empty {kind} ID").into())
}

/// XADD key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [IDMPAUTO producer | IDMP producer message]
/// [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> field value [field value ...]
fn xadd(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    let options = AddOptions::parse(db, &mut args)?;
    if args.is_empty() || !args.len().is_multiple_of(2) {
        return Err(Error::arity("xadd"));
    }
    if options.id == NewId::Exactly(Id::MIN) {
        return Err(Error::new(
            "ERR The ID specified in XADD must be greater than 0-0",
        ));
    }
    let (now, is_replaying, config) = (db.now(), db.caller.is_replaying, db.config());
    let limits = NodeLimits::from(config);
    let mut guard = write_or_create(db, key)?;
    if guard.is_new() && !options.may_create {
        return out.null();
    }
    let stream = &mut *guard;

    let hashed;
    let idempotent = match options.idempotent {
        Some((producer, Some(message))) => Some((producer, message)),
        Some((producer, None)) => {
            hashed = content_name(args.pairs());
            Some((producer, &hashed[..]))
        }
        None => None,
    };
    // Redis journals a duplicate with its `*`, and all else with an ID. A replay goes by that
    // verdict, because its own memory of the message may have lapsed sooner or later.
    if let Some((producer, message)) = idempotent.filter(|_| options.id == NewId::Auto) {
        let original = stream.producers().find(producer, message, now);
        if original.is_some() || is_replaying {
            let duplicates = &mut stream.producers_mut().duplicates;
            *duplicates = duplicates.saturating_add(1);
            // For the same reason, a record of this could add an entry on Redis.
            guard.slot().journal(|_| {});
            guard.changed_quietly(1);
            return out.value(original);
        }
    }

    let last_id = stream.log().counters().last_id;
    let id = options.id.after(last_id, now);
    stream
        .append(id, args.pairs(), limits)
        .map_err(|refusal| match refusal {
            Refusal::TooLarge => Error::new("ERR Elements are too large to be stored"),
            _ if last_id == Id::MAX => Error::new(
                "ERR The stream has exhausted the last possible ID, unable to add more items",
            ),
            _ => Error::new(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            ),
        })?;
    match idempotent {
        Some((producer, message)) => _ = stream.producers_mut().record(producer, message, id, now),
        None => stream.producers_mut().forget_lapsed(now),
    }
    let trimmed = options
        .trim
        .map(|trim| (trim.references, stream.trim(trim)));
    let trimmed = trimmed.filter(|(_, trimmed)| trimmed.count > 0);
    let surviving_message = idempotent.filter(|_| stream.log().get(id).is_some());

    let (id, left) = (&*id.text(), stream.len());
    guard.slot().journal(|record| {
        record.arg("XADD").arg(key);
        if let Some((references, trimmed)) = trimmed {
            record_exactly(record, references, trimmed, left);
        }
        record.arg(id).args(args);
    });
    if let Some((producer, message)) = surviving_message {
        guard.slot().journal(|record| {
            _ = record
                .arg("XIDMPRECORD")
                .arg(key)
                .args([producer, message, id])
        });
    }
    if trimmed.is_some() {
        guard.slot().notify(XADD);
        guard.changed(Event::stream("xtrim"), 1);
    } else {
        guard.changed(XADD, 1);
    }
    out.value(id)
}

/// XIDMPRECORD key producer message id
fn xidmprecord(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, producer, message, id) = (args.key()?, args.bytes()?, args.bytes()?, args.parse()?);
    if producer.is_empty() {
        return Err(Error::new("ERR producer ID must be non-empty"));
    }
    if message.is_empty() {
        return Err(Error::new("ERR idempotent ID must be non-empty"));
    }
    let now = db.now();
    let mut stream = db.write::<Stream>(key)?.ok_or(Error::NO_SUCH_KEY)?;
    stream
        .log()
        .get(id)
        .ok_or(Error::new("ERR No such message in stream"))?;
    if stream
        .producers()
        .find(producer, message, now)
        .is_some_and(|known| known != id)
    {
        return Err(Error::new(
            "ERR IID already exists for this producer with a different stream ID",
        ));
    }
    let is_new = stream.producers_mut().record(producer, message, id, now);
    stream.changed_quietly(is_new.into());
    out.ok()
}

/// XCFGSET key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]
fn xcfgset(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let mut stream = db.write::<Stream>(args.key()?)?.ok_or(Error::NO_SUCH_KEY)?;
    let (mut seconds, mut size) = (None, None);
    while let Some(option) = args.keyword() {
        let value = args.bytes()?;
        match &*option {
            b"IDMP-DURATION" => set_once(
                &mut seconds,
                value,
                "IDMP-DURATION",
                Window::SECONDS,
                "seconds",
            )?,
            b"IDMP-MAXSIZE" => {
                set_once(&mut size, value, "IDMP-MAXSIZE", Window::SIZES, "entries")?
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    seconds
        .or(size)
        .ok_or(Error::new("ERR At least one parameter must be specified"))?;
    let old = stream.producers().window();
    let new = Window::new(seconds.unwrap_or(old.seconds()), size.unwrap_or(old.size()));
    let changed = stream.producers_mut().set_window(new.unwrap_or(old));
    stream.changed_quietly(changed.into());
    out.ok()
}

fn set_once(
    setting: &mut Option<u64>,
    value: &[u8],
    name: &str,
    range: RangeInclusive<u64>,
    unit: &str,
) -> Result<()> {
    if setting.is_some() {
        return Err(format!("ERR {name} specified multiple times").into());
    }
    let value = u64::try_from(i64::from_arg(value)?)
        .ok()
        .filter(|value| range.contains(value));
    let (min, max) = range.into_inner();
    *setting =
        Some(value.ok_or_else(|| format!("ERR {name} must be between {min} and {max} {unit}"))?);
    Ok(())
}

/// XSETID key last-id [ENTRIESADDED count] [MAXDELETEDID id]
fn xsetid(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let too_small = |than| {
        Error::from(format!(
            "ERR The ID specified in XSETID is smaller than {than}"
        ))
    };
    let (key, last_id) = (args.key()?, args.parse::<Id>()?);
    let (mut entries_added, mut max_deleted_id) = (None, Id::MIN);
    while let Some(option) = args.keyword() {
        match &*option {
            b"ENTRIESADDED" => {
                let count = u64::try_from(args.parse::<i64>()?);
                entries_added =
                    Some(count.or(Err(Error::new("ERR entries_added must be positive")))?);
            }
            b"MAXDELETEDID" => max_deleted_id = args.parse()?,
            _ => return Err(Error::SYNTAX),
        }
        if last_id < max_deleted_id {
            return Err(too_small("the provided max_deleted_entry_id"));
        }
    }
    let mut stream = db.write::<Stream>(key)?.ok_or(Error::NO_SUCH_KEY)?;
    let old = stream.log().counters();
    if last_id < old.max_deleted_id {
        return Err(too_small("current max_deleted_entry_id"));
    }
    let is_id_too_small = stream.log().last().is_some_and(|entry| last_id < entry.id);
    if !is_id_too_small && entries_added.is_some_and(|added| added < stream.len() as u64) {
        return Err(Error::new(
            "ERR The entries_added specified in XSETID is smaller than the target stream length",
        ));
    }
    if max_deleted_id == Id::MIN {
        max_deleted_id = old.max_deleted_id;
    }
    let entries_added = entries_added.unwrap_or(old.entries_added);
    let counters = Counters {
        last_id,
        max_deleted_id,
        entries_added,
    };
    stream
        .set_counters(counters)
        .map_err(|_| too_small("the target stream top item"))?;
    changed_quietly(stream, "xsetid");
    out.ok()
}
