//! Finding the places in a circle or a box.
//!
//! `GEOSEARCH` names its area with options, and the older `GEORADIUS` commands by position. Each
//! handler fills in what is its own of a [`Query`], and the rest is shared.

use super::{Distance, Unit, locate, parse_point};
use crate::commands::prelude::*;
use crate::commands::{Access, Begin, Find, Found, KeySpec, key_specs};
use crate::types::SortedSet;
use crate::types::geo::{Area, Point, Shape};
use crate::util::order::sort_first;

commands! {
    "geosearch key <FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> [COUNT count [ANY]] [ASC | DESC] [WITHCOORD] [WITHDIST] [WITHHASH]",
        -7, [Readonly], [key(1, &[Ro, Read])], [Geo], geosearch, "Find the places in a circle or a box.";
    "geosearchstore destination source <FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> [COUNT count [ANY]] [ASC | DESC] [STOREDIST]",
        -8, [Write, DenyOom], [key(1, &[Ow, Update]), key(2, &[Ro, Read])], [Geo], geosearchstore, "Store the places in a circle or a box.";
    "georadius key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]",
        -6, [Write, DenyOom], [key(1, &[Ro, Read]), destination::<6, false>(), destination::<6, true>()], [Geo], georadius::<true>, "Find or store the places near a point.";
    "georadius_ro key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC]",
        -6, [Readonly], [key(1, &[Ro, Read])], [Geo], georadius::<false>, "Find the places near a point.";
    "georadiusbymember key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]",
        -5, [Write, DenyOom], [key(1, &[Ro, Read]), destination::<5, false>(), destination::<5, true>()], [Geo], georadiusbymember::<true>, "Find or store the places near another.";
    "georadiusbymember_ro key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC]",
        -5, [Readonly], [key(1, &[Ro, Read])], [Geo], georadiusbymember::<false>, "Find the places near another.";
}

/// GEOSEARCH key FROMMEMBER member | FROMLONLAT longitude latitude
///     BYRADIUS radius unit | BYBOX width height unit
///     [ASC|DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]
fn geosearch(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    let map = db.read::<SortedSet>(key)?;
    let query = Query::default().parse(args, map, Dialect::Search)?;
    query.reply(map, out)
}

/// GEOSEARCHSTORE destination key ... [STOREDIST], otherwise as GEOSEARCH
fn geosearchstore(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (destination, key) = (args.key()?, args.key()?);
    let query = Query {
        destination: Some(destination),
        ..Query::default()
    };
    let query = query.parse(args, db.read::<SortedSet>(key)?, Dialect::SearchStore)?;
    query.run(db, key, "geosearchstore", out)
}

/// GEORADIUS key longitude latitude radius unit [WITHCOORD] [WITHDIST] [WITHHASH]
///     [COUNT count [ANY]] [ASC|DESC] [STORE key | STOREDIST key]
fn georadius<const MAY_STORE: bool>(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    let map = db.read::<SortedSet>(key)?;
    let (centre, extent) = (
        Centre::Given(parse_point(&mut args)?),
        parse_circle(&mut args)?,
    );
    let query = Query {
        centre: Some(centre),
        extent: Some(extent),
        ..Query::default()
    };
    let query = query.parse(
        args,
        map,
        Dialect::Radius {
            may_store: MAY_STORE,
        },
    )?;
    query.run(db, key, "georadiusstore", out)
}

/// GEORADIUSBYMEMBER key member radius unit ..., otherwise as GEORADIUS
fn georadiusbymember<const MAY_STORE: bool>(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let key = args.key()?;
    let map = db.read::<SortedSet>(key)?;
    let centre = Centre::of_member(map, args.bytes()?)?;
    // Redis does not read the radius if there is no map to search.
    let extent = map.map(|_| parse_circle(&mut { args })).transpose()?;
    let query = Query {
        centre: Some(centre),
        extent,
        ..Query::default()
    };
    let query = query.parse(
        args.after(2),
        map,
        Dialect::Radius {
            may_store: MAY_STORE,
        },
    )?;
    query.run(db, key, "georadiusstore", out)
}

/// Which options a command has.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Search,
    SearchStore,
    Radius { may_store: bool },
}

#[derive(Clone, Copy)]
enum Centre {
    Given(Point),
    /// `None` if there is no map.
    Member(Option<Point>),
}

impl Centre {
    fn of_member(map: Option<&SortedSet>, member: &[u8]) -> Result<Self> {
        match locate(map, member) {
            None if map.is_some() => Err(Error::new("ERR could not decode requested zset member")),
            point => Ok(Self::Member(point)),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Nearest,
    Farthest,
}

#[derive(Default)]
struct Query<'a> {
    centre: Option<Centre>,
    /// The unit is also that of the distances found.
    extent: Option<(Shape, Unit)>,
    order: Option<Order>,
    count: Option<usize>,
    /// Any `count` places will do, not only the nearest.
    any: bool,
    with_distance: bool,
    with_hash: bool,
    with_point: bool,
    destination: Option<Key<'a>>,
    stores_distance: bool,
}

struct Place<'m> {
    member: &'m [u8],
    score: f64,
    distance: f64,
}

impl<'a> Query<'a> {
    fn parse(
        mut self,
        mut args: Args<'a>,
        map: Option<&SortedSet>,
        dialect: Dialect,
    ) -> Result<Self> {
        let names_area = matches!(dialect, Dialect::Search | Dialect::SearchStore);
        while let Some(option) = args.keyword() {
            match (&*option, args.len()) {
                (b"WITHDIST", _) => self.with_distance = true,
                (b"WITHHASH", _) => self.with_hash = true,
                (b"WITHCOORD", _) => self.with_point = true,
                (b"ASC", _) => self.order = Some(Order::Nearest),
                (b"DESC", _) => self.order = Some(Order::Farthest),
                (b"ANY", _) => self.any = true,
                (b"COUNT", _) => match args.parse::<i64>()? {
                    ..=0 => return Err(Error::new("ERR COUNT must be > 0")),
                    count => self.count = Some(count as usize),
                },
                (b"STOREDIST", _) if dialect == Dialect::SearchStore => self.stores_distance = true,
                (b"STORE" | b"STOREDIST", _)
                    if dialect == (Dialect::Radius { may_store: true }) =>
                {
                    self.destination = Some(Key::new(args.bytes()?));
                    self.stores_distance = &*option == b"STOREDIST";
                }
                _ if names_area => self.parse_area(&option, &mut args, map)?,
                _ => return Err(Error::SYNTAX),
            }
        }
        self.check(dialect).map(|()| self)
    }

    /// An option may be repeated, but not mixed with its alternative.
    fn parse_area(
        &mut self,
        option: &[u8],
        args: &mut Args,
        map: Option<&SortedSet>,
    ) -> Result<()> {
        let shape = self.extent.map(|(shape, _)| shape);
        match (option, args.len(), self.centre, shape) {
            (b"FROMMEMBER", 1.., None | Some(Centre::Member(_)), _) => {
                self.centre = Some(Centre::of_member(map, args.bytes()?)?);
            }
            (b"FROMLONLAT", 2.., None | Some(Centre::Given(_)), _) => {
                self.centre = Some(Centre::Given(parse_point(args)?));
            }
            (b"BYRADIUS", 2.., _, None | Some(Shape::Circle { .. })) => {
                self.extent = Some(parse_circle(args)?);
            }
            (b"BYBOX", 3.., _, None | Some(Shape::Box { .. })) => {
                self.extent = Some(parse_box(args)?)
            }
            _ => return Err(Error::SYNTAX),
        }
        Ok(())
    }

    fn check(&self, dialect: Dialect) -> Result<()> {
        let (command, storing) = match dialect {
            Dialect::Search => (Some("GEOSEARCH"), ""),
            Dialect::SearchStore => (Some("GEOSEARCHSTORE"), "GEOSEARCHSTORE"),
            Dialect::Radius { .. } => (None, "STORE option in GEORADIUS"),
        };
        let complaint = match command {
            _ if self.destination.is_some() && self.details() > 0 => {
                format!("{storing} is not compatible with WITHDIST, WITHHASH and WITHCOORD options")
            }
            Some(command) if self.centre.is_none() => {
                format!("exactly one of FROMMEMBER or FROMLONLAT can be specified for {command}")
            }
            Some(command) if self.extent.is_none() => {
                format!("exactly one of BYRADIUS and BYBOX can be specified for {command}")
            }
            _ if self.any && self.count.is_none() => {
                "the ANY argument requires COUNT argument".into()
            }
            _ => return Ok(()),
        };
        Err(format!("ERR {complaint}").into())
    }

    /// How many things are said of each place besides its name.
    fn details(&self) -> usize {
        usize::from(self.with_distance) + usize::from(self.with_hash) + usize::from(self.with_point)
    }

    /// Searches the map at `key`, which has been read, and stores the places or replies with them.
    fn run(&self, db: &mut Db, key: Key, event: &'static str, out: Reply) -> Result {
        let map = db.peek(key).and_then(Entry::get);
        let Some(destination) = self.destination else {
            return self.reply(map, out);
        };
        let entry = |place: Place<'_>| {
            if self.stores_distance {
                place.distance
            } else {
                place.score
            }
        };
        let entries = self
            .find(map)
            .into_iter()
            .map(|place| (place.member, entry(place)));
        let stored = SortedSet::from_entries(entries.collect(), db.config().into())
            .expect("the ranges of an area are disjoint, and distances are numbers");
        let len = stored.len();
        db.store(destination, stored, Event::sorted_set(event));
        out.value(len)
    }

    fn reply(&self, map: Option<&SortedSet>, out: Reply) -> Result {
        let places = self.find(map);
        out.with(|writer| {
            writer.array(places.len());
            for place in places {
                if self.details() > 0 {
                    writer.array(1 + self.details());
                }
                writer.bulk(place.member);
                if self.with_distance {
                    writer.put(Distance(place.distance));
                }
                if self.with_hash {
                    writer.int(place.score as i64);
                }
                if self.with_point {
                    writer.put(Point::from_score(place.score));
                }
            }
        })
    }

    fn find<'m>(&self, map: Option<&'m SortedSet>) -> Vec<Place<'m>> {
        let (
            Some(map),
            Some(Centre::Given(centre) | Centre::Member(Some(centre))),
            Some((shape, Unit(metres))),
        ) = (map, self.centre, self.extent)
        else {
            return Vec::new();
        };
        let (area, count) = (Area { centre, shape }, self.count.unwrap_or(usize::MAX));
        let (cells, gauge) = (area.score_ranges().into_iter(), area.gauge());
        let candidates = cells.flat_map(|scores| map.range(map.ranks_by_score(scores)));
        let inside = candidates.filter_map(|(member, score)| {
            let distance = gauge(Point::from_score(score))? / metres;
            Some(Place {
                member,
                score,
                distance,
            })
        });
        let places = inside.take(if self.any { count } else { usize::MAX });
        let implied = (self.count.is_some() && !self.any).then_some(Order::Nearest);
        match self.order.or(implied) {
            None => places.collect(),
            Some(Order::Nearest) => {
                sort_first(places, count, |a, b| a.distance.total_cmp(&b.distance))
            }
            Some(Order::Farthest) => {
                sort_first(places, count, |a, b| b.distance.total_cmp(&a.distance))
            }
        }
    }
}

fn parse_circle(args: &mut Args) -> Result<(Shape, Unit)> {
    let radius: f64 = args.parse_or(Error::new("ERR need numeric radius"))?;
    if radius < 0.0 {
        return Err(Error::new("ERR radius cannot be negative"));
    }
    let unit @ Unit(metres) = args.parse()?;
    Ok((
        Shape::Circle {
            radius: radius * metres,
        },
        unit,
    ))
}

fn parse_box(args: &mut Args) -> Result<(Shape, Unit)> {
    let width: f64 = args.parse_or(Error::new("ERR need numeric width"))?;
    let height: f64 = args.parse_or(Error::new("ERR need numeric height"))?;
    if width < 0.0 || height < 0.0 {
        return Err(Error::new("ERR height or width cannot be negative"));
    }
    let unit @ Unit(metres) = args.parse()?;
    Ok((
        Shape::Box {
            width: width * metres,
            height: height * metres,
        },
        unit,
    ))
}

/// The key after `STORE`, or after `STOREDIST`, among the options that start at `FROM`.
const fn destination<const FROM: usize, const IS_DISTANCE: bool>() -> KeySpec {
    let word = if IS_DISTANCE { "STOREDIST" } else { "STORE" };
    let one = Find::Range {
        last: 0,
        step: 1,
        limit: 0,
    };
    let access = &[Access::Ow, Access::Update];
    key_specs::spec(Begin::Keyword(word, FROM as i32), one, access).found_by(|argv, found| {
        // Only the last of either counts.
        let (mut args, mut last) = (argv.after(FROM), None);
        while let Some(option) = args.keyword() {
            if matches!(&*option, b"STORE" | b"STOREDIST") && args.next().is_some() {
                last = Some((argv.len() - args.len() - 1, &*option == b"STOREDIST"));
            }
        }
        if let Some((at, _)) = last.filter(|&(_, is_distance)| is_distance == IS_DISTANCE) {
            found(Found::Key(at));
        }
    })
}
