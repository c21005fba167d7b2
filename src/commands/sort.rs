//! `SORT`: the elements of a list, set or sorted set, by their own values or by other keys'.
//!
//! A `BY` or `GET` pattern makes a key's name from each element, so no plan can know those keys. A
//! command with such a pattern runs with every shard, and any other with only those that it names.
//!
//! `ALPHA` compares bytes, as Redis does in the C locale.

use std::cmp::Ordering;
use std::ops::Range;

use memchr::{memchr, memmem};
use smallvec::SmallVec;

use crate::commands::prelude::*;
use crate::commands::{Begin, Find, Found};
use crate::shard::{hash_tag, is_clustered, slot_of};
use crate::types::{List, Set, SortedSet, sorted_set};
use crate::util::number::parse_f64;

commands! {
    "sort key [BY pattern] [LIMIT offset count] [GET pattern ...] [ASC | DESC] [ALPHA] [STORE destination]",
        -2, [Write, DenyOom], [
        key(1, &[Ro, Read]),
        spec(Begin::Unknown, Find::Unknown, &[Ro, Read]).found_by(find_patterns),
        spec(Begin::Unknown, Find::Unknown, &[Ow, Update]).found_by(find_destination)
    ], [Set, SortedSet, List, Dangerous], sort::<true>, "Put a collection's elements in order, and return or store them.";
    "sort_ro key [BY pattern] [LIMIT offset count] [GET pattern ...] [ASC | DESC] [ALPHA]",
        -2, [Readonly], [
        key(1, &[Ro, Read]),
        spec(Begin::Unknown, Find::Unknown, &[Ro, Read]).found_by(find_patterns)
    ], [Set, SortedSet, List, Dangerous], sort::<false>, "Put a collection's elements in order, and return them.";
}

const NOT_A_NUMBER: Error = Error::new("ERR One or more scores can't be converted into double");

/// Strings end to end. They are copied, since looking up a pattern may expire keys and so move values.
#[derive(Default)]
struct Copies {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Copies {
    fn reserve(&mut self, count: usize) {
        self.ends.reserve(count);
        self.bytes.reserve(8 * count);
    }

    #[inline]
    fn push(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len());
    }

    fn fill<'t>(&mut self, texts: impl ExactSizeIterator<Item = &'t [u8]>) -> Vec<&[u8]> {
        self.reserve(texts.len());
        texts.for_each(|text| self.push(text));
        self.all()
    }

    fn all(&self) -> Vec<&[u8]> {
        let mut start = 0;
        let text = |&end: &usize| &self.bytes[std::mem::replace(&mut start, end)..end];
        self.ends.iter().map(text).collect()
    }
}

/// SORT key [BY pattern] [LIMIT offset count] [GET pattern ...] [ASC|DESC] [ALPHA] [STORE key]
fn sort<const MAY_STORE: bool>(db: &mut Db, mut args: Args, out: Reply) -> Result {
    let (key, options) = (args.key()?, Options::parse(args, MAY_STORE)?);
    let roaming = [
        ("BY", options.by.names_keys()),
        ("GET", !options.gets.is_empty()),
    ];
    if let Some((option, _)) = roaming.into_iter().find(|(_, is_given)| *is_given)
        && !db.may_read_any_key(key, options.destination.and_then(|at| args.get(at)))
    {
        let cause = "denied due to insufficient ACL permissions.";
        return Err(format!("ERR {option} option of SORT {cause}").into());
    }
    if is_clustered() && !db.caller.is_replaying {
        options.stay_in_slot(key.slot())?;
    }
    let mut copies = Copies::default();
    let elements = arrange(db, key, &options, &mut copies)?;
    let gets = if options.gets.is_empty() {
        &[Pattern::Element][..]
    } else {
        &options.gets
    };
    let len = elements.len() * gets.len();
    let lookups = elements
        .iter()
        .flat_map(|element| gets.iter().map(move |get| (get, element)));

    let Some(destination) = options.destination.and_then(|at| args.get(at)) else {
        return out.with(|writer| {
            writer.array(len);
            lookups.for_each(|(get, element)| _ = writer.put(get.look_up(db, element)));
        });
    };
    let mut values = Copies::default();
    lookups.for_each(|(get, element)| values.push(get.look_up(db, element).unwrap_or_default()));
    let mut list = List::default();
    list.append(values.all().into_iter(), db.config().into());
    db.store(Key::new(destination), list, Event::list("sortstore"));
    out.value(len)
}

/// The elements that `LIMIT` selects, in their final order.
fn arrange<'c>(
    db: &mut Db,
    key: Key,
    options: &Options,
    copies: &'c mut Copies,
) -> Result<Vec<&'c [u8]>> {
    // A set's order differs from server to server, and a replica must store the same list.
    let needs_fixed_order = options.destination.is_some() || db.is_nested();
    let Some(entry) = db.entry(key) else {
        return Ok(Vec::new());
    };
    // Without sorting, only the selected part is read.
    let (part, is_reversed) = match options.keeps_order {
        true => (options.limit.clone(), options.is_descending),
        false => (0..usize::MAX, false),
    };
    let indexes = |len: usize| match is_reversed {
        true => len.saturating_sub(part.end)..len.saturating_sub(part.start),
        false => part.start.min(len)..part.end.min(len),
    };
    let mut elements = if let Some(list) = entry.get::<List>() {
        copies.fill(list.range(indexes(list.len())))
    } else if let Some(set) = entry.get::<SortedSet>() {
        copies.fill(set.range(indexes(set.len())).map(|(member, _)| member))
    } else if let Some(set) = entry.get::<Set>() {
        copies.reserve(set.len());
        set.for_each(|member| copies.push(member));
        let mut members = copies.all();
        if needs_fixed_order && (options.keeps_order || options.is_alpha) {
            members.sort_unstable();
        } else if is_reversed {
            members.reverse(); // `DESC` does nothing to an order that means nothing.
        }
        members[indexes(set.len())].to_vec()
    } else {
        return Err(Error::WRONG_TYPE);
    };
    if is_reversed {
        elements.reverse();
    }
    if options.keeps_order {
        return Ok(elements);
    }
    sort_elements(db, &elements, options)
}

fn sort_elements<'e>(
    db: &mut Db,
    elements: &[&'e [u8]],
    options: &Options,
) -> Result<Vec<&'e [u8]>> {
    let by = options.by;
    if !options.is_alpha {
        let mut are_numbers = true;
        let weigh = |&element: &&'e [u8]| {
            let weight = by.look_up(db, element).map_or(Some(0.0), parse_f64);
            are_numbers &= weight.is_some();
            (element, weight.unwrap_or_default())
        };
        let weighed = elements.iter().map(weigh).collect();
        let sorted = options.select(weighed, |&a, &b| options.orient(sorted_set::compare(a, b)));
        return are_numbers.then_some(sorted).ok_or(NOT_A_NUMBER);
    }
    if !by.names_keys() {
        let weighed = elements.iter().map(|&element| (element, ())).collect();
        return Ok(options.select(weighed, |a, b| options.orient(a.0.cmp(b.0))));
    }
    // Elements of equal weight stay in the order they came in, whichever the direction.
    let weigh = |(at, &element): (usize, &&'e [u8])| {
        let weight = by
            .look_up(db, element)
            .map(SmallVec::<[u8; 16]>::from_slice);
        (element, (weight, at))
    };
    let weighed = elements.iter().enumerate().map(weigh).collect();
    Ok(options.select(weighed, |(_, a), (_, b)| {
        options.orient(a.0.cmp(&b.0)).then(a.1.cmp(&b.1))
    }))
}

struct Options<'a> {
    by: Pattern<'a>,
    /// Some `BY` has no `*`, which is the way to ask for no sorting.
    keeps_order: bool,
    gets: SmallVec<[Pattern<'a>; 4]>,
    limit: Range<usize>,
    is_descending: bool,
    is_alpha: bool,
    /// Its position among the options.
    destination: Option<usize>,
}

impl<'a> Options<'a> {
    fn parse(mut args: Args<'a>, may_store: bool) -> Result<Self> {
        let len = args.len();
        let mut options = Self {
            by: Pattern::Element,
            keeps_order: false,
            gets: SmallVec::new(),
            limit: 0..usize::MAX,
            is_descending: false,
            is_alpha: false,
            destination: None,
        };
        while let Some(option) = args.keyword() {
            match (&*option, args.len()) {
                (b"ASC", _) => options.is_descending = false,
                (b"DESC", _) => options.is_descending = true,
                (b"ALPHA", _) => options.is_alpha = true,
                (b"LIMIT", 2..) => {
                    let start = usize::try_from(args.parse::<i64>()?).unwrap_or(0);
                    let count = usize::try_from(args.parse::<i64>()?).unwrap_or(usize::MAX);
                    options.limit = start..start.saturating_add(count);
                }
                (b"BY", _) => {
                    options.by = Pattern::new(args.bytes()?);
                    options.keeps_order |= !options.by.names_keys();
                }
                (b"GET", _) => options.gets.push(Pattern::new(args.bytes()?)),
                (b"STORE", 1..) if may_store => {
                    options.destination = Some(len - args.len());
                    args.next();
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    /// Refuses a pattern whose keys a cluster might have in another slot.
    fn stay_in_slot(&self, slot: u16) -> Result<()> {
        let strays = |pattern: &Pattern| match pattern {
            Pattern::Key { prefix, .. } => hash_tag(prefix).is_none() || slot_of(prefix) != slot,
            _ => false,
        };
        let option = match (strays(&self.by), self.gets.iter().any(strays)) {
            (true, _) => "BY",
            (_, true) => "GET",
            _ => return Ok(()),
        };
        let cause = "keys formed by the pattern may be in different slots.";
        Err(format!("ERR {option} option of SORT denied in Cluster mode when {cause}").into())
    }

    #[inline]
    fn orient(&self, order: Ordering) -> Ordering {
        if self.is_descending {
            order.reverse()
        } else {
            order
        }
    }

    /// Sorts elements with their weights, as far as the limit needs, and applies it.
    fn select<E, W>(
        &self,
        mut weighed: Vec<(E, W)>,
        compare: impl Fn(&(E, W), &(E, W)) -> Ordering,
    ) -> Vec<E> {
        if self.limit.end < weighed.len() {
            weighed.select_nth_unstable_by(self.limit.end, &compare);
            weighed.truncate(self.limit.end);
        }
        weighed.sort_unstable_by(compare);
        let selected = weighed.into_iter().skip(self.limit.start);
        selected.map(|(element, _)| element).collect()
    }
}

/// What to look up for each element.
#[derive(Clone, Copy)]
enum Pattern<'a> {
    /// `#`
    Element,
    /// `prefix*suffix` for a string, or `prefix*suffix->field` for a field of a hash.
    Key {
        prefix: &'a [u8],
        suffix: &'a [u8],
        field: Option<&'a [u8]>,
    },
    /// Anything without a `*`.
    Nothing,
}

impl<'a> Pattern<'a> {
    fn new(text: &'a [u8]) -> Self {
        let Some(star) = memchr(b'*', text) else {
            return if text == b"#" {
                Self::Element
            } else {
                Self::Nothing
            };
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        let arrow = memmem::find(rest, b"->").filter(|arrow| arrow + 2 < rest.len());
        let suffix = &rest[..arrow.unwrap_or(rest.len())];
        Self::Key {
            prefix,
            suffix,
            field: arrow.map(|arrow| &rest[arrow + 2..]),
        }
    }

    fn names_keys(&self) -> bool {
        matches!(self, Self::Key { .. })
    }

    /// A key of the wrong type is as good as missing.
    #[inline]
    fn look_up<'v>(&self, db: &'v mut Db, element: &'v [u8]) -> Option<&'v [u8]> {
        match *self {
            Self::Element => Some(element),
            Self::Nothing => None,
            Self::Key {
                prefix,
                suffix,
                field,
            } => {
                let mut name = SmallVec::<[u8; 128]>::from_slice(prefix);
                name.extend_from_slice(element);
                name.extend_from_slice(suffix);
                let key = Key::new(&name);
                match field {
                    Some(field) => Some(db.read_hash(key, [field]).ok()??.get(field)?.value),
                    None => Some(db.entry(key)?.as_string()?.bytes()),
                }
            }
        }
    }
}

fn find_patterns(argv: Args, found: &mut dyn FnMut(Found)) {
    if let Ok(options) = Options::parse(argv.after(2), true)
        && options
            .gets
            .iter()
            .chain([&options.by])
            .any(Pattern::names_keys)
    {
        found(Found::Anywhere);
    }
}

fn find_destination(argv: Args, found: &mut dyn FnMut(Found)) {
    if let Ok(Options {
        destination: Some(at),
        ..
    }) = Options::parse(argv.after(2), true)
    {
        found(Found::Key(2 + at));
    }
}
