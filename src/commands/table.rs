//! Every command by name, with what is worked out from its row once, at start.

use std::ops::Deref;

use hashbrown::HashTable;

use super::prelude::*;
use super::{Begin, Category, Find, Flag, Flags, Found, KeySpec, Row};
use crate::config::Directive;
use crate::util::bytes;

const COLLECTIONS: [Category; 7] = {
    use Category::*;
    [List, Set, Hash, SortedSet, Stream, Geo, Bloom]
};

const QUEUES: [Category; 3] = [Category::List, Category::SortedSet, Category::Stream];

/// Which shards a command needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    None,
    /// That of the argument at this position.
    At(usize),
    /// Those of the keys that a search finds.
    Keys,
    All,
}

pub struct Command {
    row: Row,
    /// Its index in [`Commands::all`].
    pub id: usize,
    /// How many words its name has.
    pub words: usize,
    pub route: Route,
    pub subcommands: Vec<&'static Command>,
}

impl Deref for Command {
    type Target = Row;

    #[inline]
    fn deref(&self) -> &Row {
        &self.row
    }
}

impl Command {
    /// The last word of its name.
    pub fn own_name(&self) -> &'static str {
        self.name.rsplit('|').next().unwrap_or(self.name)
    }

    #[inline]
    pub fn check_arity(&self, words: usize) -> Result<()> {
        let wanted = self.arity.unsigned_abs() as usize;
        let fits = words == wanted || self.arity < 0 && words > wanted;
        if fits {
            Ok(())
        } else {
            Err(Error::arity(self.name))
        }
    }

    /// Searches `argv` for keys, and says under which specification it found each.
    #[inline]
    pub fn search_keys(&self, argv: Args, mut found: impl FnMut(&'static KeySpec, Found)) {
        for spec in self.keys {
            spec.search(argv, |what| found(spec, what));
        }
    }
}

pub struct Commands {
    all: Vec<&'static Command>,
    /// As clients call them, after `rename-command`.
    for_clients: Names,
    /// By their own names, which the journal uses. New names work too, for a journal of Redis's.
    for_journals: Names,
}

#[derive(Clone, Default)]
struct Names(HashTable<(Sketch, &'static Command, &'static [u8])>);

impl Names {
    fn insert(&mut self, name: &'static [u8], command: &'static Command) {
        let sketch = Sketch::of(name);
        self.0
            .insert_unique(sketch.hash(), (sketch, command, name), |entry| {
                entry.0.hash()
            });
    }

    #[inline(always)]
    fn get(&self, name: &[u8]) -> Option<&'static Command> {
        let sketch = Sketch::of(name);
        let is_it = |(known, _, whole): &(Sketch, &Command, &[u8])| {
            *known == sketch && (name.len() <= 16 || whole.eq_ignore_ascii_case(name))
        };
        self.0.find(sketch.hash(), is_it).map(|entry| entry.1)
    }
}

impl Commands {
    /// Builds the table, which lasts as long as the process.
    pub fn new<'a>(families: impl IntoIterator<Item = &'a [Row]>) -> Self {
        let mut rows: Vec<Row> = families.into_iter().flatten().copied().collect();
        add_implied_rows(&mut rows);
        // Subcommands come first, so that their parents can refer to them.
        rows.sort_by_key(|row| (!row.name.contains('|'), row.name));
        assert!(
            rows.windows(2).all(|pair| pair[0].name != pair[1].name),
            "a repeated command"
        );

        let mut table = Self {
            all: Vec::new(),
            for_clients: Names::default(),
            for_journals: Names::default(),
        };
        for row in rows {
            let is_child = |other: &&Command| parent_name(other.name) == Some(row.name);
            let command: &Command = Box::leak(Box::new(Command {
                id: table.all.len(),
                words: row.name.split('|').count(),
                route: route(&row),
                subcommands: table.all.iter().copied().filter(is_child).collect(),
                row: Row {
                    flags: implied_flags(&row),
                    ..row
                },
            }));
            table.all.push(command);
            if command.words == 1 {
                table.for_journals.insert(row.name.as_bytes(), command);
            }
        }
        table.for_clients = table.for_journals.clone();
        table
    }

    /// Applies the `rename-command` directives. A new name may be a secret, so no error repeats it.
    pub fn renamed(mut self, directives: &[Directive]) -> std::result::Result<Self, String> {
        for Directive { place, words } in directives {
            let fault = |cause| format!("{place}: rename-command: {cause}");
            let [old, new] = &words[..] else {
                return Err(fault("takes a command, and a new name or \"\""));
            };
            let command = (self.for_clients.get(old)).ok_or_else(|| fault("no such command"))?;
            self.for_clients.0.retain(|entry| entry.1.id != command.id);
            if new.is_empty() {
                continue;
            }
            if self.for_clients.get(new).is_some() {
                return Err(fault("a command already has the new name"));
            }
            let new = new.clone().leak();
            self.for_clients.insert(new, command);
            if self.for_journals.get(new).is_none() {
                self.for_journals.insert(new, command);
            }
        }
        Ok(self)
    }

    /// Commands and subcommands.
    pub fn all(&self) -> &[&'static Command] {
        &self.all
    }

    /// A command by its name in any case, or a subcommand by a name such as `client|list`.
    pub fn named(&self, name: &[u8]) -> Option<&'static Command> {
        match memchr::memchr(b'|', name) {
            Some(bar) => subcommand(self.for_journals.get(&name[..bar])?, &name[bar + 1..]),
            None => self.for_journals.get(name),
        }
    }

    /// The command that `argv`, which is not empty, asks for. Its arity is not checked.
    #[inline(always)]
    pub fn find(&self, argv: Args) -> Result<&'static Command> {
        self.find_for(argv, false)
    }

    /// Likewise, for a caller that may be replaying a journal.
    #[inline(always)]
    pub fn find_for(&self, argv: Args, is_replaying: bool) -> Result<&'static Command> {
        let names = if is_replaying {
            &self.for_journals
        } else {
            &self.for_clients
        };
        let name = argv.get(0).unwrap_or_default();
        let command = names.get(name).ok_or_else(|| unknown_command(argv))?;
        match argv.get(1) {
            Some(word) if !command.subcommands.is_empty() => {
                subcommand(command, word).ok_or_else(|| unknown_subcommand(command, word))
            }
            _ => Ok(command),
        }
    }

    /// Like [`Self::find_for`], and quicker if the name is spelled as it was the last time.
    #[inline(always)]
    pub fn find_again(
        &self,
        argv: Args,
        is_replaying: bool,
        last: &mut LastFound,
    ) -> Result<&'static Command> {
        let name = argv.get(0).unwrap_or_default();
        let spelling = (name.len(), bytes::ends(name));
        if let Some((_, command)) = last.0.filter(|(known, _)| *known == spelling) {
            return Ok(command);
        }
        let command = self.find_for(argv, is_replaying)?;
        if name.len() <= 16 && command.words == 1 && command.subcommands.is_empty() {
            last.0 = Some((spelling, command));
        }
        Ok(command)
    }
}

#[derive(Default)]
pub struct LastFound(Option<(Spelling, &'static Command)>);

/// A name's length and its [`bytes::ends`].
type Spelling = (usize, (u64, u64));

/// A name's length, and its first and last bytes in lower case: all of them, up to 16.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Sketch(usize, u64, u64);

impl Sketch {
    #[inline(always)]
    fn of(name: &[u8]) -> Self {
        const ONES: u64 = u64::MAX / 255;
        let lower = |word: u64| {
            let at_least = |byte: u8| (word & (ONES * 0x7f)) + ONES * u64::from(0x80 - byte);
            word | (at_least(b'A') & !at_least(b'Z' + 1) & !word & (ONES << 7)) >> 2
        };
        let (head, tail) = bytes::ends(name);
        Self(name.len(), lower(head), lower(tail))
    }

    #[inline(always)]
    fn hash(self) -> u64 {
        let mixed = (self.1 ^ self.2.rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mixed ^ mixed >> 43
    }
}

fn subcommand(parent: &Command, word: &[u8]) -> Option<&'static Command> {
    let is_it = |child: &&Command| {
        child.name.as_bytes()[parent.name.len() + 1..].eq_ignore_ascii_case(word)
    };
    parent.subcommands.iter().copied().find(is_it)
}

fn parent_name(name: &'static str) -> Option<&'static str> {
    name.split_once('|').map(|(parent, _)| parent)
}

fn route(row: &Row) -> Route {
    match row.keys {
        _ if row.flags.has(Flag::AllShards) => Route::All,
        _ if row.flags.has(Flag::ByChannel) => Route::At(1),
        [] => Route::None,
        [only] => match only.fixed_position() {
            Some(position) if position < row.arity.unsigned_abs() as usize => Route::At(position),
            _ => Route::Keys,
        },
        _ => Route::Keys,
    }
}

fn implied_flags(row: &Row) -> Flags {
    let is_plain = |spec: &KeySpec| {
        matches!(
            (spec.begin, spec.find),
            (Begin::Index(_), Find::Range { .. })
        )
    };
    let when = |condition: bool, flag| {
        if condition {
            Flags::of(&[flag])
        } else {
            Flags::default()
        }
    };
    (row.flags)
        .union(when(!row.keys.iter().all(is_plain), Flag::MovableKeys))
        .union(when(
            COLLECTIONS.iter().any(|&category| row.is_in(category)),
            Flag::OnCollections,
        ))
        .union(when(
            row.flags.has(Flag::DenyOom) && QUEUES.iter().any(|&category| row.is_in(category)),
            Flag::Feeds,
        ))
        .union(when(row.flags.has(Flag::Blocking), Flag::Barrier))
}

/// Gives every subcommand a parent, and every parent a `HELP`.
fn add_implied_rows(rows: &mut Vec<Row>) {
    for child in rows.clone() {
        let Some(parent) = parent_name(child.name) else {
            continue;
        };
        let help_name = format!("{parent}|help");
        let mut implied = Row {
            name: parent,
            syntax: "",
            arity: -2,
            flags: Flags::default(),
            keys: &[],
            categories: &[],
            handler: |db, _, _| Err(Error::arity(db.command().name)),
            summary: "A group of subcommands.",
        };
        if rows.iter().all(|row| row.name != parent) {
            rows.push(implied);
        }
        if rows.iter().all(|row| row.name != help_name) {
            (implied.name, implied.arity, implied.handler) = (help_name.leak(), 2, help);
            implied.flags = Flags::of(&[Flag::Loading, Flag::Stale]);
            implied.categories = child.categories;
            implied.summary = "List the subcommands.";
            rows.push(implied);
        }
    }
}

/// HELP, under any parent
fn help(db: &mut Db, _: Args, out: Reply) -> Result {
    let parent = parent_name(db.command().name).unwrap_or_default();
    let children = db.host().commands.named(parent.as_bytes());
    let children = children.iter().flat_map(|parent| &parent.subcommands);
    let title = format!(
        "{} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
        parent.to_uppercase()
    );
    let about = |child: &&Command| [child.usage(), format!("    {}", child.summary)];
    let lines: Vec<String> = [title]
        .into_iter()
        .chain(children.flat_map(about))
        .collect();
    out.array(lines.iter().map(|line| Status(line)))
}

/// At most `limit` bytes, and none from a NUL on, as Redis quotes a client's words.
fn excerpt(word: &[u8], limit: usize) -> &[u8] {
    let word = &word[..word.len().min(limit)];
    &word[..memchr::memchr(0, word).unwrap_or(word.len())]
}

#[cold]
fn unknown_command(mut argv: Args) -> Error {
    let name = excerpt(argv.next().unwrap_or_default(), 128);
    let mut quoted = Vec::new();
    for arg in argv {
        let Some(room @ 1..) = 128_usize.checked_sub(quoted.len()) else {
            break;
        };
        quoted.extend([b"'", excerpt(arg, room), b"' "].concat());
    }
    let lead = if quoted.is_empty() {
        ""
    } else {
        ", with args beginning with: "
    };
    Error::joined(&[
        b"ERR unknown command '",
        name,
        b"'",
        lead.as_bytes(),
        &quoted,
    ])
}

#[cold]
fn unknown_subcommand(parent: &Command, word: &[u8]) -> Error {
    let advice = format!("'. Try {} HELP.", parent.name.to_uppercase());
    Error::joined(&[
        b"ERR unknown subcommand '",
        excerpt(word, 128),
        advice.as_bytes(),
    ])
}
