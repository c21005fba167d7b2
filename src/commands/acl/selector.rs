//! A selector: one set of commands, keys and channels. A request needs one that allows all of it.

use indexmap::{IndexMap, IndexSet};

use super::pattern::Pattern;
use super::rules::{Fault, Vocabulary, is_one_word};
use super::{Denial, Reason};
use crate::commands::table::is_lacking;
use crate::commands::{Access, Args, Category, Command, Flag, Found, KeySpec, Route};

bitflags::bitflags! {
    /// What may be done with a key's value. Any right is enough to ask whether the key exists.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Rights: u8 {
        const READ = 1 << 0;
        const WRITE = 1 << 1;
    }
}

impl Rights {
    fn needed_for(access: &[Access]) -> Self {
        let needs = |access: &Access| match access {
            Access::Read => Self::READ,
            Access::Insert | Access::Update | Access::Delete => Self::WRITE,
            _ => Self::empty(),
        };
        access.iter().map(needs).collect()
    }

    /// Reads what follows `%`, and returns the pattern too.
    fn parse(rule: &[u8]) -> Result<(Self, &[u8]), Fault> {
        let mut parts = rule.splitn(2, |&byte| byte == b'~');
        let rights = match &*parts.next().unwrap_or_default().to_ascii_uppercase() {
            b"R" => Self::READ,
            b"W" => Self::WRITE,
            b"RW" | b"WR" => Self::all(),
            _ => return Err(Fault::Syntax),
        };
        Ok((rights, parts.next().unwrap_or_default()))
    }
}

#[derive(Clone)]
pub struct Selector {
    /// By command ID.
    commands: Box<[bool]>,
    /// The IDs of commands that are allowed only with certain first arguments.
    first_arguments: IndexMap<usize, IndexSet<Box<[u8]>>>,
    /// Whether the command rules start from `+@all`.
    starts_from_all: bool,
    /// The command rules since then, less those that a later one made pointless.
    command_rules: IndexMap<Box<[u8]>, bool>,
    /// `None` allows all.
    keys: Option<IndexMap<Pattern, Rights>>,
    channels: Option<IndexSet<Pattern>>,
}

impl Selector {
    pub fn new(vocabulary: Vocabulary) -> Self {
        Self {
            commands: vec![false; vocabulary.commands.all().len()].into(),
            first_arguments: IndexMap::new(),
            starts_from_all: false,
            command_rules: IndexMap::new(),
            keys: Some(IndexMap::new()),
            channels: (!vocabulary.opens_channels).then(IndexSet::new),
        }
    }

    pub fn apply(&mut self, rule: &[u8], vocabulary: Vocabulary) -> Result<(), Fault> {
        let lower = rule.to_ascii_lowercase();
        match &*lower {
            b"allkeys" | b"~*" => self.keys = None,
            b"resetkeys" => self.keys = Some(IndexMap::new()),
            b"allchannels" | b"&*" => self.channels = None,
            b"resetchannels" => self.channels = Some(IndexSet::new()),
            b"allcommands" | b"+@all" => self.start_from(true),
            b"nocommands" | b"-@all" => self.start_from(false),
            [mark @ (b'~' | b'%'), ..] => {
                let keys = self.keys.as_mut().ok_or(Fault::AfterAllKeys)?;
                let (rights, pattern) = match mark {
                    b'~' => (Rights::all(), &rule[1..]),
                    _ => Rights::parse(&rule[1..])?,
                };
                *keys.entry(Pattern::new(pattern)?).or_insert(rights) |= rights;
            }
            [b'&', ..] => {
                let channels = self.channels.as_mut().ok_or(Fault::AfterAllChannels)?;
                channels.insert(Pattern::new(&rule[1..])?);
            }
            [sign @ (b'+' | b'-'), name @ ..] => {
                self.change_commands(name, *sign == b'+', vocabulary)?;
                self.command_rules.shift_remove(name);
                self.command_rules.insert(name.into(), *sign == b'+');
            }
            _ => return Err(Fault::Syntax),
        }
        Ok(())
    }

    fn start_from(&mut self, all: bool) {
        self.commands.fill(all);
        self.starts_from_all = all;
        self.first_arguments.clear();
        self.command_rules.clear();
    }

    fn change_commands(
        &mut self,
        name: &[u8],
        allows: bool,
        Vocabulary { commands, .. }: Vocabulary,
    ) -> Result<(), Fault> {
        if let Some(category) = name.strip_prefix(b"@").and_then(Category::named) {
            let members = commands.all().iter().filter(|it| it.is_in(category));
            members.for_each(|command| self.set_command(command, allows));
            return Ok(());
        }
        if let Some(command) = commands.named(name) {
            self.set_command(command, allows);
            let is_part = |rule: &[u8]| matches!(rule.strip_prefix(name), Some([b'|', ..]));
            self.command_rules.retain(|rule, _| !is_part(rule));
            return Ok(());
        }
        if is_lacking(name) {
            return Ok(());
        }
        let bar = memchr::memrchr(b'|', name).filter(|_| allows);
        let (parent, argument) = name.split_at(bar.ok_or(Fault::UnknownName)?);
        let (parent, argument) = (commands.named(parent), &argument[1..]);
        match parent.ok_or(Fault::UnknownName)? {
            parent if parent.words > 1 => Err(Fault::ArgumentOfSubcommand),
            _ if argument.is_empty() || !is_one_word(argument) => Err(Fault::Syntax),
            parent if !parent.subcommands.is_empty() => Err(Fault::UnknownName),
            parent => {
                let arguments = self.first_arguments.entry(parent.id).or_default();
                arguments.insert(argument.into());
                Ok(())
            }
        }
    }

    fn set_command(&mut self, command: &Command, allows: bool) {
        self.commands[command.id] = allows;
        self.first_arguments.swap_remove(&command.id);
        for child in &command.subcommands {
            self.commands[child.id] = allows;
        }
    }

    pub fn allows_everything(&self) -> bool {
        self.keys.is_none() && self.channels.is_none() && !self.commands.contains(&false)
    }

    #[inline]
    pub fn check(&self, command: &Command, argv: Args) -> Result<(), Denial> {
        let denial = |reason, position| Err(Denial { reason, position });
        if !self.commands[command.id] && !self.excepts(command, argv.get(1)) {
            return denial(Reason::Command, 0);
        }
        if command.flags.has(Flag::Pubsub) {
            let refused = self.refused_channel(command, argv);
            return refused.map_or(Ok(()), |at| denial(Reason::Channel, at));
        }
        if self.keys.is_none() {
            return Ok(());
        }
        let refuses = |spec: &KeySpec, at| {
            let key = argv.get(at).unwrap_or_default();
            !self.allows_key(key, || spec.access_for(argv))
                && !spec.access.contains(&Access::NotKey)
        };
        let mut refused = None;
        if let (Route::At(at), [spec]) = (command.route, command.keys) {
            refused = refuses(spec, at).then_some(at);
        } else {
            // A command that finds keys for itself asks `Db::may_read_any_key`.
            command.search_keys(argv, |spec, found| match found {
                Found::Key(at) if refused.is_none() && refuses(spec, at) => refused = Some(at),
                _ => {}
            });
        }
        refused.map_or(Ok(()), |at| denial(Reason::Key, at))
    }

    /// Like [`Self::check`], for a command that is under way and whose words are gone. It takes from
    /// `source` and may store in `destination`, at positions 0 and 1. If it `roams`, it also reads keys
    /// that it does not name.
    pub fn check_move(
        &self,
        command: &Command,
        (source, destination): (&[u8], Option<&[u8]>),
        roams: bool,
    ) -> Result<(), Denial> {
        let refuses = |key: Option<&[u8]>, spec: Option<&KeySpec>| {
            key.zip(spec)
                .is_some_and(|(key, spec)| !self.allows_key(key, || spec.access))
        };
        let is_allowed = match roams {
            true => {
                self.may_read_any_key()
                    && (self.commands[command.id] || self.excepts(command, Some(source)))
            }
            false => self.commands[command.id] || self.first_arguments.contains_key(&command.id),
        };
        let (reason, position) = if !is_allowed {
            (Reason::Command, 0)
        } else if refuses(Some(source), command.keys.first()) {
            (Reason::Key, 0)
        } else if refuses(destination, command.keys.last()) {
            (Reason::Key, 1)
        } else {
            return Ok(());
        };
        Err(Denial { reason, position })
    }

    /// Whether a command that is not allowed as such may run all the same.
    #[cold]
    fn excepts(&self, command: &Command, first: Option<&[u8]>) -> bool {
        let mut allowed = self.first_arguments.get(&command.id).into_iter().flatten();
        command.flags.has(Flag::NoAuth)
            || first.is_some_and(|first| allowed.any(|word| word.eq_ignore_ascii_case(first)))
    }

    #[inline]
    fn allows_key(&self, key: &[u8], access: impl Fn() -> &'static [Access]) -> bool {
        self.keys.as_ref().is_none_or(|patterns| {
            patterns.iter().any(|(pattern, rights)| {
                pattern.matches(key)
                    && (rights.is_all() || rights.contains(Rights::needed_for(access())))
            })
        })
    }

    fn may_read_any_key(&self) -> bool {
        let is_enough = |(pattern, rights): (&Pattern, &Rights)| {
            pattern.text() == b"*" && rights.contains(Rights::READ)
        };
        (self.keys.as_ref()).is_none_or(|patterns| patterns.iter().any(is_enough))
    }

    fn refused_channel(&self, command: &Command, argv: Args) -> Option<usize> {
        let count = match command.name {
            "publish" | "spublish" => 1,
            "subscribe" | "ssubscribe" | "psubscribe" => argv.len(),
            _ => 0,
        };
        let is_pattern = command.name == "psubscribe";
        let mut names = argv.enumerate().skip(1).take(count);
        let refused = names.find(|(_, name)| !self.allows_channel(name, is_pattern));
        refused.map(|(position, _)| position)
    }

    /// A pattern is allowed only by the very same pattern.
    pub fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        self.channels.as_ref().is_none_or(|patterns| {
            patterns.iter().any(|pattern| match is_pattern {
                true => pattern.text() == name,
                false => pattern.matches(name),
            })
        })
    }

    pub fn command_rules(&self) -> Vec<Vec<u8>> {
        let signed = |allows, name: &[u8]| [if allows { b"+" } else { b"-" }, name].concat();
        let rules = self.command_rules.iter();
        std::iter::once(signed(self.starts_from_all, b"@all"))
            .chain(rules.map(|(name, &allows)| signed(allows, name)))
            .collect()
    }

    pub fn key_rules(&self) -> Vec<Vec<u8>> {
        let Some(patterns) = &self.keys else {
            return vec![b"~*".into()];
        };
        let rule = |(pattern, &rights): (&Pattern, &Rights)| {
            let mark = match rights {
                Rights::READ => "%R~",
                Rights::WRITE => "%W~",
                // No other pattern may follow a plain `~*`.
                _ if pattern.text() == b"*" && patterns.len() > 1 => "%RW~",
                _ => "~",
            };
            [mark.as_bytes(), pattern.text()].concat()
        };
        patterns.iter().map(rule).collect()
    }

    pub fn channel_rules(&self) -> Vec<Vec<u8>> {
        let rule = |pattern: &Pattern| [b"&", pattern.text()].concat();
        match &self.channels {
            Some(patterns) => patterns.iter().map(rule).collect(),
            None => vec![b"&*".into()],
        }
    }

    /// Rules that make this selector from a new one, whatever `acl-pubsub-default` is.
    pub fn rules(&self) -> Vec<u8> {
        let mut rules = self.key_rules();
        rules.extend(self.channels.is_some().then(|| b"resetchannels".into()));
        rules.extend(self.channel_rules());
        rules.extend(self.command_rules());
        rules.join(&b' ')
    }
}
