//! Moving an element from one list to another, or round one list.
//!
//! The push comes before the pop. So a destination of the wrong type fails with nothing lost, and
//! a list of one that moves to itself is never empty, and keeps its deadline.

use smallvec::SmallVec;

use super::ends::PUSHES;
use crate::commands::pop::{self, Queue};
use crate::commands::prelude::*;
use crate::types::List;
use crate::types::list::End;

commands! {
    "lmove source destination <LEFT | RIGHT> <LEFT | RIGHT>",
        5, [Write, DenyOom], [key(1, &[Rw, Read, Delete]), key(2, &[Rw, Insert])], [List], lmove, "Move an element from an end of one list to an end of another.";
    "rpoplpush source destination",
        3, [Write, DenyOom], [key(1, &[Rw, Read, Delete]), key(2, &[Rw, Insert])], [List], lmove, "Move the back element of one list to the front of another.";
    "blmove source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout",
        6, [Write, DenyOom, Blocking], [key(1, &[Rw, Read, Delete]), key(2, &[Rw, Insert])], [List], blmove, "Move an element between the ends of two lists, waiting if need be.";
    "brpoplpush source destination timeout",
        4, [Write, DenyOom, Blocking], [key(1, &[Rw, Read, Delete]), key(2, &[Rw, Insert])], [List], blmove, "Move the back element of one list to the front of another, waiting if need be.";
}

/// LMOVE source destination LEFT | RIGHT LEFT | RIGHT, and RPOPLPUSH source destination
fn lmove(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (source, destination) = (args.key()?, args.key()?);
    Route::parse(args)?.run(db, source, destination, out)
}

/// BLMOVE and BRPOPLPUSH: the same, and then a timeout.
fn blmove(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (source, destination) = (args.key()?, args.key()?);
    let timeout = args.next_back().ok_or(Error::SYNTAX)?;
    let route = Route::parse(args)?;
    let timeout = Timeout::seconds(timeout, db.now())?;
    if db.can_block() && db.write::<List>(source)?.is_none() {
        let destination = destination.to_owned();
        return db.block([source], timeout, Move { destination, route }, out);
    }
    route.run(db, source, destination, out)
}

/// The end to pop from and the end to push to. `RPOPLPUSH` names none.
#[derive(Clone, Copy)]
struct Route(Option<[End; 2]>);

impl Route {
    fn parse(mut args: Args) -> Result<Self> {
        if args.is_empty() {
            return Ok(Self(None));
        }
        let from = pop::parse_end::<List>(&mut args)?;
        Ok(Self(Some([from, pop::parse_end::<List>(&mut args)?])))
    }

    fn run(self, db: &mut Db, source: Key, destination: Key, out: Reply) -> Result {
        let [from, to] = self.0.unwrap_or([End::Back, End::Front]);
        let limit = db.config().into();
        let element = db.write::<List>(source)?;
        let element =
            element.and_then(|list| list.peek(from).map(SmallVec::<[u8; 256]>::from_slice));
        let Some(element) = element else {
            return out.null();
        };
        let mut list = db.write_or_create::<List>(destination)?;
        list.push(to, &element, limit);
        list.touched(PUSHES[to as usize]);
        db.journal(|record| {
            let ends = self.0.iter().flatten().map(|&end| List::ENDS[end as usize]);
            record.arg(if self.0.is_some() {
                "lmove"
            } else {
                "rpoplpush"
            });
            record
                .arg(source.bytes())
                .arg(destination.bytes())
                .args(ends);
        });
        if let Some(list) = db.write::<List>(source)? {
            pop::finish(list, from, 1);
        }
        out.value(&element[..])
    }
}

/// A move that waits for its source.
struct Move {
    destination: OwnedKey,
    route: Route,
}

impl Wait for Move {
    fn can_serve(&self, db: &Db, source: Key) -> bool {
        pop::holds::<List>(db, source)
    }

    fn serve(&self, db: &mut Db, source: Key, out: Reply) -> Result {
        self.route.run(db, source, self.destination.key(), out)
    }

    fn destination(&self) -> Option<Key<'_>> {
        Some(self.destination.key())
    }
}
