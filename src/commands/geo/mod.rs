//! Places in a sorted set, whose scores are geohashes. Every sorted set command works on it too.

pub mod search;

use smallvec::SmallVec;

use crate::commands::Keyword;
use crate::commands::prelude::*;
use crate::types::SortedSet;
use crate::types::geo::Point;

commands! {
    "geoadd key [NX | XX] [CH] longitude latitude member [longitude latitude member ...]",
        -5, [Write, DenyOom], [key(1, &[Rw, Update])], [Geo], geoadd, "Put places on a map.";
    "geopos key [member ...]",
        -2, [Readonly, ByElement], [key(1, &[Ro, Read])], [Geo], geopos, "Read the coordinates of places.";
    "geohash key [member ...]",
        -2, [Readonly, ByElement], [key(1, &[Ro, Read])], [Geo], geohash, "Read the standard geohashes of places.";
    "geodist key member member [M | KM | FT | MI]",
        -4, [Readonly, ByElement], [key(1, &[Ro, Read])], [Geo], geodist, "Measure how far apart two places are.";
}

/// GEOADD key [NX|XX] [CH] longitude latitude member [longitude latitude member ...]
fn geoadd(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    let (mut adds, mut moves, mut counts_moves) = (true, true, false);
    loop {
        match &*Keyword::new(args.get(0).ok_or(Error::SYNTAX)?) {
            b"NX" => moves = false,
            b"XX" => adds = false,
            b"CH" => counts_moves = true,
            _ => break,
        }
        args.next();
    }
    if !args.len().is_multiple_of(3) || !(adds || moves) {
        return Err(Error::SYNTAX);
    }
    let places = (0..args.len() / 3).map(|_| Ok((parse_point(&mut args)?.score(), args.bytes()?)));
    let places: SmallVec<[_; 8]> = places.collect::<Result<_>>()?;

    let limits = db.config().into();
    let mut map = db.write_or_create::<SortedSet>(key)?;
    let (mut added, mut moved) = (0, 0);
    for (score, member) in places {
        let decide = |old: Option<f64>| (if old.is_some() { moves } else { adds }).then_some(score);
        match map.update(member, limits, decide) {
            None => added += usize::from(adds),
            Some(old) => moved += usize::from(moves && old != score),
        }
    }
    map.changed(Event::sorted_set("zadd"), added + moved);
    out.value(if counts_moves { added + moved } else { added })
}

/// GEOPOS key [member ...]
fn geopos(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let map = db.read::<SortedSet>(args.key()?)?;
    out.with(|writer| {
        writer.array(args.len());
        for member in args {
            match locate(map, member) {
                Some(point) => writer.put(point),
                None => writer.null_array(),
            };
        }
    })
}

/// GEOHASH key [member ...]
fn geohash(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let map = db.read::<SortedSet>(args.key()?)?;
    out.array(args.map(|member| locate(map, member).map(|point| Bulk(point.geohash()))))
}

/// GEODIST key member member [M|KM|FT|MI]
fn geodist(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, from, to) = (args.key()?, args.bytes()?, args.bytes()?);
    let Unit(metres) = match args.len() {
        0 => Unit(1.0),
        1 => args.parse()?,
        _ => return Err(Error::SYNTAX),
    };
    let map = db.read::<SortedSet>(key)?;
    let ends = locate(map, from).zip(locate(map, to));
    out.value(ends.map(|(from, to)| Distance(from.distance(to) / metres)))
}

fn locate(map: Option<&SortedSet>, member: &[u8]) -> Option<Point> {
    map?.score(member).map(Point::from_score)
}

fn parse_point(args: &mut Args) -> Result<Point> {
    let (longitude, latitude) = (args.parse()?, args.parse()?);
    Point::new(longitude, latitude).ok_or_else(|| {
        format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}").into()
    })
}

impl Encode for Point {
    fn encode(self, writer: &mut Writer) {
        writer.put((Double(self.longitude), Double(self.latitude)));
    }
}

/// A unit of length, in metres.
#[derive(Clone, Copy)]
struct Unit(f64);

impl FromArg for Unit {
    fn from_arg(arg: &[u8]) -> Result<Self> {
        match &*Keyword::new(arg) {
            b"M" => Ok(Self(1.0)),
            b"KM" => Ok(Self(1000.0)),
            b"FT" => Ok(Self(0.3048)),
            b"MI" => Ok(Self(1609.34)),
            _ => Err(Error::new(
                "ERR unsupported unit provided. please use M, KM, FT, MI",
            )),
        }
    }
}

/// A length on the Earth, which is sent as text with four decimals in either protocol.
struct Distance(f64);

impl Encode for Distance {
    fn encode(self, writer: &mut Writer) {
        const DECIMALS: usize = 4;
        let mut buffer = itoa::Buffer::new();
        let digits = buffer
            .format((self.0 * 1e4).round_ties_even() as u64)
            .as_bytes();
        let mut text = SmallVec::<[u8; 24]>::new();
        text.resize((DECIMALS + 1).saturating_sub(digits.len()), b'0');
        text.extend_from_slice(digits);
        text.insert(text.len() - DECIMALS, b'.');
        writer.bulk(&text);
    }
}
