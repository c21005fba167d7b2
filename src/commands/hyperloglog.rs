//! Counting distinct elements. A sketch is a string, edited where it lies.

use crate::commands::prelude::*;
use crate::commands::{Keyword, Slot};
use crate::types::hyperloglog::{Draft, EMPTY, Invalid, Run, Sketch, Union};

commands! {
    "pfadd key [element ...]",
        -2, [Write, DenyOom, Fast], [key(1, &[Rw, Insert])], [HyperLogLog], pfadd, "Show elements to a HyperLogLog.";
    "pfcount key [key ...]",
        -2, [Readonly, MayReplicate], [keys(1, -1, 1, &[Rw, Read])], [HyperLogLog], pfcount, "Estimate how many distinct elements some HyperLogLogs have seen.";
    "pfmerge destination [key ...]",
        -2, [Write, DenyOom], [key(1, &[Rw, Read, Insert]), keys(2, -1, 1, &[Ro, Read])], [HyperLogLog], pfmerge, "Fold HyperLogLogs into one.";
    "pfdebug <ENCODING | DECODE | TODENSE | GETREG> key",
        3, [Write, DenyOom, Admin], [key(2, &[Rw, Read])], [HyperLogLog], pfdebug, "Look inside a HyperLogLog.";
    "pfselftest",
        1, [Admin], [], [HyperLogLog], pfselftest, "Check HyperLogLog's estimates on this processor.";
}

const PFADD: Event = Event::string("pfadd");

/// PFADD key [element ...]
fn pfadd(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let sparse_max = db.config().hll_sparse_max_bytes;
    let mut slot = db.slot(args.key()?);
    let mut changes = usize::from(!slot.exists());
    // Damage may come to light only after some elements are in, and those must be journaled.
    let added = edit(&mut slot, |sketch| {
        args.try_for_each(|element| {
            sketch
                .add(element, sparse_max)
                .map(|raised| changes += usize::from(raised))
        })
    })?;
    slot.changed(PFADD, changes);
    added?;
    out.value(changes > 0)
}

/// PFCOUNT key [key ...]
fn pfcount(db: &mut Db, mut args: Args, out: Reply) -> Result {
    if args.len() > 1 {
        let mut union = Union::default();
        include_all(db, args, &mut union)?;
        return out.value(union.count());
    }
    let key = args.key()?;
    let Some(sketch) = read(db, key)? else {
        return out.value(0);
    };
    if let Some(count) = sketch.cached_count() {
        return out.value(count);
    }
    let count = sketch.count()?;
    let mut slot = db.slot(key);
    edit(&mut slot, |sketch| sketch.cache_count(count))?;
    slot.changed(Event::SILENT, 1);
    out.value(count)
}

/// PFMERGE destination [key ...]
fn pfmerge(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let sparse_max = db.config().hll_sparse_max_bytes;
    let mut union = Union::default();
    include_all(db, args, &mut union)?;
    let mut slot = db.slot(args.key()?);
    edit(&mut slot, |sketch| sketch.store(&union, sparse_max))??;
    slot.changed(PFADD, 1);
    out.ok()
}

/// PFDEBUG ENCODING|DECODE|TODENSE|GETREG key
fn pfdebug(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (name, key) = (args.bytes()?, args.key()?);
    let mut slot = db.slot(key);
    if !slot.exists() {
        return Err(Error::new("ERR The specified key does not exist"));
    }
    let sketch = Sketch::new(slot.string()?.unwrap_or_default().bytes())?;
    let was_sparse = !sketch.is_dense();
    let replied = match &*Keyword::new(name) {
        b"ENCODING" => return out.status(if was_sparse { "sparse" } else { "dense" }),
        b"DECODE" => {
            let runs = sketch
                .runs()
                .ok_or(Error::new("ERR HLL encoding is not sparse"))?;
            let words = runs.map(|run| match run {
                Run::Zeros(len) => format!("z:{len} "),
                Run::LongZeros(len) => format!("Z:{len} "),
                Run::Ranks { rank, len } => format!("v:{rank},{len} "),
            });
            return out.value(words.collect::<String>().trim_end());
        }
        b"TODENSE" => {
            edit(&mut slot, |sketch| sketch.make_dense())??;
            out.value(was_sparse)
        }
        b"GETREG" => {
            let union = Union::of(&sketch)?;
            edit(&mut slot, |sketch| sketch.make_dense())??;
            out.array(union.ranks())
        }
        _ => {
            return Err(Error::joined(&[
                b"ERR Unknown PFDEBUG subcommand '",
                name,
                b"'",
            ]));
        }
    };
    slot.changed(Event::SILENT, was_sparse.into());
    replied
}

/// PFSELFTEST
///
/// Runs the vector instructions chosen for this processor against the plain sparse code.
fn pfselftest(_: &mut Db, _: Args, out: Reply) -> Result {
    const ELEMENTS: u64 = 4000;
    let (mut sparse, mut dense) = (
        Sketch::new(Draft::copy_of(EMPTY))?,
        Sketch::new(Draft::copy_of(EMPTY))?,
    );
    for element in 0..ELEMENTS {
        sparse.add(&element.to_le_bytes(), usize::MAX)?;
        dense.add(&element.to_le_bytes(), 0)?;
    }
    let count = dense.count()?;
    if count != sparse.count()? || count.abs_diff(ELEMENTS) > ELEMENTS / 20 {
        return Err(format!("ERR TESTFAILED {ELEMENTS} elements were counted as {count}").into());
    }
    out.ok()
}

fn read<'d>(db: &'d mut Db, key: Key) -> Result<Option<Sketch<&'d [u8]>>> {
    let string = db.read_string(key)?;
    Ok(string
        .map(|string| Sketch::new(string.bytes()))
        .transpose()?)
}

fn include_all(db: &mut Db, keys: Args, union: &mut Union) -> Result<()> {
    for key in keys.keys() {
        if let Some(sketch) = read(db, key)? {
            union.include(&sketch)?;
        }
    }
    Ok(())
}

/// Lends `change` the sketch in a slot, which is an empty one if the key is new.
#[inline]
fn edit<R>(slot: &mut Slot, change: impl FnOnce(&mut Sketch<Draft>) -> R) -> Result<R> {
    let mut sketch = if slot.exists() {
        Sketch::new(Draft::InPlace(slot.string_mut(0)?))?
    } else {
        let mut empty = Sketch::new(Draft::copy_of(EMPTY))?;
        empty.forget_count();
        empty
    };
    let outcome = change(&mut sketch);
    if let Draft::Copy(bytes) = sketch.into_inner() {
        slot.update_string(&bytes);
    }
    Ok(outcome)
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::new(match invalid {
            Invalid::NotASketch => "WRONGTYPE Key is not a valid HyperLogLog string value.",
            Invalid::Corrupt => "INVALIDOBJ Corrupted HLL object detected",
        })
    }
}
