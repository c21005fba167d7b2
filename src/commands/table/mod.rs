//! Every command by name, with what is worked out from its row once, at start.

mod implied;
mod names;
mod unknown;

use std::ops::Deref;

use self::names::Names;
pub use self::unknown::is_lacking;
use self::unknown::{unknown_command, unknown_subcommand};
use super::prelude::*;
use super::{Found, KeySpec, Row};
use crate::config::Directive;
use crate::util::bytes;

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

impl Commands {
    /// Builds the table, which lasts as long as the process.
    pub fn new<'a>(families: impl IntoIterator<Item = &'a [Row]>) -> Self {
        let mut rows: Vec<Row> = families.into_iter().flatten().copied().collect();
        implied::add_rows(&mut rows);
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
                route: implied::route(&row),
                subcommands: table.all.iter().copied().filter(is_child).collect(),
                row: Row {
                    flags: implied::flags(&row),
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
            let command = match self.for_clients.get(old) {
                Some(command) => command,
                None if is_lacking(old) => continue,
                None => return Err(fault("no such command")),
            };
            self.for_clients.remove(command);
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

fn subcommand(parent: &Command, word: &[u8]) -> Option<&'static Command> {
    let is_it = |child: &&Command| {
        child.name.as_bytes()[parent.name.len() + 1..].eq_ignore_ascii_case(word)
    };
    parent.subcommands.iter().copied().find(is_it)
}

fn parent_name(name: &'static str) -> Option<&'static str> {
    name.split_once('|').map(|(parent, _)| parent)
}
