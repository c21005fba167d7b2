//! Copying a Bloom filter in pieces: first a header, then its layers' bytes, end to end.
//!
//! The cursor that comes with a piece is one more than the offset at which the piece ends. The
//! header ends at offset zero, so its cursor is 1.

use super::NOT_FOUND;
use crate::commands::prelude::*;
use crate::rdb;
use crate::types::Bloom;

commands! {
    "bf.scandump key cursor",
        3, [Readonly, Fast], [key(1, &[Ro, Read])], [Bloom], scan_dump, "Read the next piece of a Bloom filter.";
    "bf.loadchunk key cursor piece",
        4, [Write, DenyOom], [key(1, &[Rw, Update])], [Bloom], load_chunk, "Store a piece that BF.SCANDUMP gave.";
}

const HEADER_CURSOR: i64 = 1;
/// About a megabyte.
const PAGES_PER_PIECE: usize = 256;
const BAD_DATA: Error = Error::new("ERR received bad data");

/// BF.SCANDUMP key cursor
fn scan_dump(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let filter = db.read::<Bloom>(args.key()?)?.ok_or(NOT_FOUND)?;
    let cursor: i64 = args.parse_or(Error::new("Second argument must be numeric"))?;
    if cursor == 0 {
        return out.value((HEADER_CURSOR, Bulk(rdb::bloom_header(filter))));
    }
    let Some((layer, offset)) = offset_at(cursor, 0).and_then(|start| filter.locate(start)) else {
        return out.value((0, Bulk(b"")));
    };
    let pages = filter.layers()[layer].bits().pieces_from(offset);
    let piece = pages.take(PAGES_PER_PIECE).collect::<Vec<_>>().concat();
    out.value((cursor + piece.len() as i64, Bulk(piece)))
}

/// BF.LOADCHUNK key cursor piece
fn load_chunk(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    let cursor = args.parse_or(Error::new("ERR Second argument must be numeric"))?;
    let (piece, mut slot) = (args.bytes()?, db.slot(key));
    if cursor == HEADER_CURSOR && !slot.exists() {
        let filter = rdb::bloom_from_header(piece).or(Err(BAD_DATA))?;
        slot.put(Entry::collection(key.bytes(), filter, None));
        slot.changed(Event::SILENT, 1);
        return out.ok();
    }
    let mut filter = slot.write::<Bloom>()?.ok_or(NOT_FOUND)?;
    let (layer, offset) = (filter.locate(offset_at(cursor, piece.len()).ok_or(BAD_DATA)?))
        .ok_or(Error::new("ERR invalid offset - no link found"))?;
    if offset + piece.len() > filter.layers()[layer].bits().byte_len() {
        return Err(Error::new("ERR invalid chunk - Too big for current filter"));
    }
    filter.overwrite(layer, offset, piece);
    filter.changed(Event::SILENT, 1);
    out.ok()
}

/// The offset that lies `back` bytes before a cursor.
fn offset_at(cursor: i64, back: usize) -> Option<usize> {
    usize::try_from(cursor).ok()?.checked_sub(back + 1)
}
