//! `INCREX`: count within bounds and set the deadline in one step, as a rate limiter does.

use super::counter::{INCRBY, INCRBYFLOAT};
use super::options::Expiry;
use crate::commands::deadline::{self, Unit};
use crate::commands::prelude::*;
use crate::util::number::LongDouble;

commands! {
    "increx key [BYINT amount | BYFLOAT amount] [LBOUND min] [UBOUND max] [SATURATE] [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | PERSIST] [ENX]",
        -2, [Write, DenyOom, Fast], [key(1, &[Rw, Read, Update])], [String], increx, "Add to a number within bounds, and set its deadline.";
}

/// What differs between counting in integers and in floats.
trait Number: Copy + PartialOrd + From<i64> + FromArg {
    const EVENT: Event;
    /// How an error says that a word is no such number.
    const IS_NOT: &str;
    const STEP_OVERFLOWS: Error;

    fn limits() -> (Self, Self);
    fn plus(self, other: Self) -> Option<Self>;
    fn minus(self, other: Self) -> Option<Self>;
    fn with_text(self, take: impl FnOnce(&[u8]));
    fn write(self, writer: &mut Writer);

    fn named(name: &str, text: &[u8]) -> Result<Self> {
        Self::from_arg(text).map_err(|_| format!("ERR {name} {}", Self::IS_NOT).into())
    }
}

impl Number for i64 {
    const EVENT: Event = INCRBY;
    const IS_NOT: &str = "is not an integer or out of range";
    const STEP_OVERFLOWS: Error = Error::new("ERR applied increment would overflow");

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn with_text(self, take: impl FnOnce(&[u8])) {
        take(itoa::Buffer::new().format(self).as_bytes());
    }

    fn write(self, writer: &mut Writer) {
        writer.int(self);
    }
}

impl Number for LongDouble {
    const EVENT: Event = INCRBYFLOAT;
    const IS_NOT: &str = "is not a valid float";
    const STEP_OVERFLOWS: Error = Error::new("ERR applied increment would be Infinity");

    fn limits() -> (Self, Self) {
        (-Self::largest(), Self::largest())
    }

    fn plus(self, other: Self) -> Option<Self> {
        Some(self + other).filter(|sum| sum.is_finite())
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.plus(-other)
    }

    fn with_text(self, take: impl FnOnce(&[u8])) {
        take(&self.text());
    }

    fn write(self, writer: &mut Writer) {
        writer.double_text(&self.text());
    }
}

enum Amount {
    Int(i64),
    Float(LongDouble),
}

#[derive(Default)]
struct Options<'a> {
    amount: Option<Amount>,
    /// Bounds are read once the amount has said which kind of number they are.
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturates: bool,
    time: Option<(Unit, &'a [u8])>,
    persists: bool,
    /// `ENX`: a key that has a deadline keeps it.
    keeps_deadline: bool,
}

impl<'a> Options<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self> {
        let mut it = Self::default();
        while let Some(option) = args.keyword() {
            let has_expiry = it.persists || it.time.is_some();
            match &*option {
                b"BYINT" if it.amount.is_none() => {
                    it.amount = Some(Amount::Int(Number::named("Increment", args.bytes()?)?));
                }
                b"BYFLOAT" if it.amount.is_none() => {
                    let amount = LongDouble::named("Increment", args.bytes()?)?;
                    if !amount.is_finite() {
                        return Err(Error::new("ERR BYFLOAT increment cannot be Infinity"));
                    }
                    it.amount = Some(Amount::Float(amount));
                }
                b"LBOUND" if it.lower.is_none() => it.lower = Some(args.bytes()?),
                b"UBOUND" if it.upper.is_none() => it.upper = Some(args.bytes()?),
                b"SATURATE" if !it.saturates => it.saturates = true,
                b"ENX" if !it.keeps_deadline && !it.persists => it.keeps_deadline = true,
                b"PERSIST" if !it.keeps_deadline && !has_expiry => it.persists = true,
                name if let Some(unit) = Unit::named(name)
                    && !has_expiry =>
                {
                    it.time = Some((unit, args.bytes()?));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(it)
    }

    fn bounds<N: Number>(&self) -> Result<(N, N)> {
        let (min, max) = N::limits();
        let lower = self
            .lower
            .map_or(Ok(min), |text| N::named("LBOUND", text))?;
        let upper = self
            .upper
            .map_or(Ok(max), |text| N::named("UBOUND", text))?;
        if lower > upper {
            return Err(Error::new("ERR LBOUND can't be greater than UBOUND"));
        }
        Ok((lower, upper))
    }

    fn expiry(&self, db: &Db) -> Result<Expiry> {
        match self.time {
            Some((unit, amount)) => unit.parse(db, amount).map(Expiry::At),
            None if self.keeps_deadline => Err(Error::new("ERR ENX flag requires an expiration")),
            None if self.persists => Ok(Expiry::Clear),
            None => Ok(Expiry::Keep),
        }
    }
}

/// INCREX key [BYINT amount | BYFLOAT amount] [LBOUND min] [UBOUND max] [SATURATE]
///     [EX seconds | PX milliseconds | EXAT time | PXAT time | PERSIST] [ENX]
fn increx(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    let options = Options::parse(args)?;
    match options.amount {
        None => add(db, key, 1, &options, out),
        Some(Amount::Int(amount)) => add(db, key, amount, &options, out),
        Some(Amount::Float(amount)) => add(db, key, amount, &options, out),
    }
}

fn add<N: Number>(db: &mut Db, key: Key, amount: N, options: &Options, out: Reply) -> Result {
    let ((lower, upper), mut expiry) = (options.bounds::<N>()?, options.expiry(db)?);
    let reply = |value: N, step: N| {
        out.with(|writer| {
            value.write(writer.array(2));
            step.write(writer);
        })
    };

    let (mut slot, zero) = (db.slot(key), N::from(0));
    let old = slot.string()?.map_or(Ok(zero), |text| N::from_arg(&text))?;
    if old.plus(zero).is_none() {
        return Err(Error::new("ERR value cannot be Infinity"));
    }
    let new = match old.plus(amount) {
        Some(sum) if lower <= sum && sum <= upper => sum,
        _ if !options.saturates => return reply(old, zero),
        Some(sum) if sum > upper => upper,
        None if amount >= zero => upper,
        _ => lower,
    };
    let replied = reply(new, new.minus(old).ok_or(N::STEP_OVERFLOWS)?);

    let had_deadline = slot.deadline().is_some();
    if options.keeps_deadline && had_deadline {
        expiry = Expiry::Keep;
    }
    let event = match expiry {
        Expiry::At(time) if slot.is_past(time) => {
            deadline::expire_at_once(slot);
            return replied;
        }
        Expiry::At(_) => Event::EXPIRE,
        Expiry::Clear if had_deadline => deadline::PERSIST,
        Expiry::Clear | Expiry::Keep => Event::SILENT,
    };
    new.with_text(|text| {
        slot.update_string(text);
        slot.set_deadline(expiry.deadline_for(&slot));
        expiry.journal_set(&mut slot, text);
    });
    slot.notify(N::EVENT);
    slot.changed(event, 1);
    replied
}
