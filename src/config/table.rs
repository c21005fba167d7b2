//! The table's entry, and the macros that turn rows into entries.

use std::sync::LazyLock;

use super::Config;
use super::syntax::{Cause, Syntax};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u8 {
        /// Fixed once the server has started.
        const IMMUTABLE = 1 << 0;
        /// `CONFIG SET` needs leave from `enable-protected-configs`.
        const PROTECTED = 1 << 1;
        /// The value must stay out of logs.
        const SENSITIVE = 1 << 2;
        /// At start-up, a second mention adds to the first instead of replacing it.
        const CUMULATIVE = 1 << 3;
        /// `CONFIG GET` shows it only when it is named in full.
        const HIDDEN = 1 << 4;
    }
}

/// What a setting does to Baton.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// What its description says.
    Full,
    /// Nothing, and no client can tell: it tunes a mechanism that Baton does not have.
    Ignored,
    /// It would ask for a behaviour that Baton lacks, so only its default is accepted.
    DefaultOnly,
}

type Reader = dyn Fn(&mut Config, &[u8]) -> Result<(), Cause> + Send + Sync;
type Shower = dyn Fn(&Config) -> Vec<u8> + Send + Sync;

/// One entry of the table.
pub struct Setting {
    /// Today's name, then older ones.
    pub names: &'static [&'static str],
    pub default: &'static str,
    pub flags: Flags,
    pub support: Support,
    /// The values allowed, in Markdown.
    pub values: String,
    pub doc: &'static str,
    pub(super) is_list: bool,
    read: Box<Reader>,
    show: Box<Shower>,
}

/// The columns that every row has, whatever its support.
pub(super) struct Row<S> {
    pub names: &'static [&'static str],
    pub default: &'static str,
    pub syntax: S,
    pub flags: Flags,
}

static TABLE: LazyLock<Vec<Setting>> = LazyLock::new(|| {
    let lists = [
        super::settings::table(),
        super::inert::ignored(),
        super::inert::default_only(),
    ];
    lists.into_iter().flatten().collect()
});

impl Setting {
    pub fn all() -> &'static [Setting] {
        &TABLE
    }

    /// The setting with this name, old or new, in any case.
    pub fn find(name: &[u8]) -> Option<&'static Setting> {
        let matches = |known: &&str| known.as_bytes().eq_ignore_ascii_case(name);
        TABLE
            .iter()
            .find(|setting| setting.names.iter().any(matches))
    }

    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    /// The value in `config`, as `CONFIG GET` gives it.
    pub fn show(&self, config: &Config) -> Vec<u8> {
        (self.show)(config)
    }

    /// Reads the words that follow the name. After an error, `config` may be partly changed.
    pub(super) fn set(&self, config: &mut Config, words: &[&[u8]]) -> Result<(), Cause> {
        match words.len() {
            0 if !self.flags.contains(Flags::CUMULATIVE) => Err("a value is missing".into()),
            2.. if !self.is_list => Err("takes one value: quote one that has spaces, \
                                         and give a comment its own line"
                .into()),
            _ => (self.read)(config, &words.join(&b' ')),
        }
    }
}

impl<S: Syntax> Row<S> {
    /// An entry for a field of `Config`.
    pub fn field(
        self,
        doc: &'static str,
        get: fn(&Config) -> &S::Value,
        get_mut: fn(&mut Config) -> &mut S::Value,
    ) -> Setting {
        self.entry(
            Support::Full,
            doc,
            move |row, config, text| row.syntax.amend(get_mut(config), text),
            move |row, config| row.syntax.show(get(config)),
        )
    }

    /// An entry with no field. Its value is kept as text, if it is allowed to leave the default.
    pub fn inert(self, support: Support) -> Setting {
        let read = move |row: &Self, config: &mut Config, text: &[u8]| {
            let value = row.syntax.show(&row.syntax.parse(text)?);
            if value == row.default.as_bytes() {
                config.remembered.remove(row.names[0]);
            } else if support == Support::Ignored {
                config.remembered.insert(row.names[0], value);
            } else {
                let default = row.default;
                return Err(
                    format!("Baton does not support this; only \"{default}\" is accepted").into(),
                );
            }
            Ok(())
        };
        self.entry(support, "", read, |row, config| {
            let remembered = config.remembered.get(row.names[0]);
            remembered.cloned().unwrap_or(row.default.into())
        })
    }

    fn entry(
        self,
        support: Support,
        doc: &'static str,
        read: impl Fn(&Self, &mut Config, &[u8]) -> Result<(), Cause> + Send + Sync + 'static,
        show: impl Fn(&Self, &Config) -> Vec<u8> + Send + Sync + 'static,
    ) -> Setting {
        // The table lasts as long as the process.
        let row: &'static Self = Box::leak(Box::new(self));
        Setting {
            names: row.names,
            default: row.default,
            flags: row.flags,
            support,
            values: row.syntax.describe(),
            doc,
            is_list: S::LIST,
            read: Box::new(move |config, text| read(row, config, text)),
            show: Box::new(move |config| show(row, config)),
        }
    }
}

macro_rules! row {
    ($($name:literal)|+, $default:literal, $syntax:expr, [$($flag:ident),*]) => {
        $crate::config::table::Row {
            names: &[$($name),+],
            default: $default,
            syntax: $syntax,
            flags: $crate::config::Flags::empty() $(| $crate::config::Flags::$flag)*,
        }
    };
}

/// Declares `Config`, its defaults and its part of the table.
macro_rules! settings {
    ($($field:ident: $type:ty, $($name:literal)|+, $default:literal, $syntax:expr, $flags:tt, $doc:literal;)+) => {
        /// The value of every setting.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Config {
            $(#[doc = $doc] pub $field: $type,)+
            /// The file named on the command line, as an absolute path.
            pub file: Option<std::path::PathBuf>,
            /// How often a `tls-*` setting has been set. Even the same value asks for the files to be reread.
            pub tls_edits: u64,
            /// The `user` lines that the server started with.
            pub users: Vec<$crate::config::Directive>,
            /// Likewise its `rename-command` lines.
            pub renames: Vec<$crate::config::Directive>,
            /// Whether the operator has named `maxmemory`, if only to say that there is no limit.
            pub names_maxmemory: bool,
            /// The directory from which that file's relative paths began.
            pub(super) started_in: std::path::PathBuf,
            /// Whether it was given `--sentinel`.
            pub is_sentinel: bool,
            /// The `sentinel` lines that it started with, or is to write.
            pub sentinel: Vec<$crate::config::Directive>,
            /// The ignored settings that are not at their defaults.
            pub(super) remembered: std::collections::BTreeMap<&'static str, Vec<u8>>,
        }

        impl Default for Config {
            fn default() -> Self {
                Self {
                    $($field: $syntax.parse($default.as_bytes()).expect("a default fits its syntax"),)+
                    file: None,
                    started_in: Default::default(),
                    users: Vec::new(),
                    renames: Vec::new(),
                    names_maxmemory: false,
                    is_sentinel: false,
                    sentinel: Vec::new(),
                    tls_edits: 0,
                    remembered: Default::default(),
                }
            }
        }

        pub(super) fn table() -> Vec<$crate::config::Setting> {
            vec![$(
                $crate::config::table::row!($($name)|+, $default, $syntax, $flags)
                    .field($doc, |config| &config.$field, |config| &mut config.$field)
            ),+]
        }
    };
}

/// Makes entries of rows that have no field.
macro_rules! inert {
    ($support:expr; $($($name:literal)|+, $default:literal, $syntax:expr, $flags:tt;)+) => {
        vec![$($crate::config::table::row!($($name)|+, $default, $syntax, $flags).inert($support)),+]
    };
}

pub(super) use {inert, row, settings};
