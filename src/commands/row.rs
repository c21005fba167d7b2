//! The facts about a command, declared once.

use super::{Args, Db, KeySpec, Reply, Result};

pub type Handler = fn(&mut Db, Args, Reply) -> Result;

#[derive(Clone, Copy)]
pub struct Row {
    /// In lower case. A subcommand is `client|list`; its parent and the parent's `HELP` are implied.
    pub name: &'static str,
    /// How its arguments are written, for `HELP`, the manual and redis-cli's hints: words to be sent as
    /// they are in `UPPER` case, values in `lower` case, `[what is optional]` and `<one | of these>`.
    /// A group that ends in `...` may repeat. No handler depends on it.
    pub syntax: &'static str,
    /// The number of words, the name included. If negative, at least that many.
    pub arity: i32,
    pub flags: Flags,
    pub keys: &'static [KeySpec],
    /// Those that do not follow from the flags.
    pub categories: &'static [Category],
    pub handler: Handler,
    pub summary: &'static str,
}

/// Declares a file's `ROWS`.
///
/// ```text
/// "name syntax",
///     arity, [Flag, ...], [KeySpec, ...], [Category, ...], handler, "Summary.";
/// ```
macro_rules! commands {
    ($($usage:literal, $arity:literal, [$($flag:ident),*], [$($key:expr),*], [$($category:ident),*],
       $handler:expr, $summary:literal;)+) => {
        pub const ROWS: &[$crate::commands::Row] = &[$(
            $crate::commands::Row {
                name: $crate::commands::Row::split_usage($usage).0,
                syntax: $crate::commands::Row::split_usage($usage).1,
                arity: $arity,
                flags: $crate::commands::Flags::of(&[$($crate::commands::Flag::$flag),*]),
                keys: &[$({
                    #[allow(unused_imports)]
                    use $crate::commands::{Access::*, key_specs::*};
                    $key
                }),*],
                categories: &[$($crate::commands::Category::$category),*],
                handler: $handler,
                summary: $summary,
            }
        ),+];
    };
}
pub(crate) use commands;

/// An enum, and the names under which clients know some of its variants.
macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($(#[$about:meta])* $variant:ident $(= $name:literal)?,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type {
            $($(#[$about])* $variant,)+
        }

        impl $type {
            pub const NAMES: &[(Self, &str)] = &[$($((Self::$variant, $name),)?)+];
        }
    };
}
pub(super) use named;

named! {
    /// Redis's flags, in the order that `COMMAND` shows them, and then Baton's own.
    Flag {
        Write = "write",
        Readonly = "readonly",
        DenyOom = "denyoom",
        Admin = "admin",
        Pubsub = "pubsub",
        NoScript = "noscript",
        Blocking = "blocking",
        Loading = "loading",
        Stale = "stale",
        SkipMonitor = "skip_monitor",
        SkipSlowlog = "skip_slowlog",
        Asking = "asking",
        Fast = "fast",
        NoAuth = "no_auth",
        NoMandatoryKeys = "no_mandatory_keys",
        NoAsyncLoading = "no_async_loading",
        NoMulti = "no_multi",
        MovableKeys = "movablekeys",
        AllowBusy = "allow_busy",
        MayReplicate,
        Protected,
        /// Fails, as writes do, while the disk does.
        HealthCheck,
        /// May be sent by a RESP2 client that has subscriptions.
        WhileSubscribed,
        /// Acts on the transaction, so `MULTI` does not simply queue it.
        Unqueued,

        /// Runs holding every shard, so it may touch any key, and change what all commands read.
        /// With neither this nor keys, a command runs on the spot, ahead of its pipeline.
        AllShards,
        /// Runs in order on the shard of its first argument, which is not a key.
        ByChannel,
        /// Changes `db.caller` or what the server allows, so the client's next command is not
        /// planned until this one is done. [`Flag::Blocking`] implies it.
        Barrier,
        /// It is [`Flag::Blocking`], but no barrier unless one of its words is `BLOCK`.
        BlocksOnRequest,
        /// Can run once for each key, and the replies, arrays of one, be joined.
        SplitArray,
        /// Likewise, with replies that are added up.
        SplitSum,
        /// Likewise, with replies that are all `OK`.
        SplitOk,
        /// It is quick when its request is small. [`Flag::Fast`] implies it, unless it can block.
        Brief,
        /// Its second argument is an element to look up, which is worth prefetching.
        ByElement,
        /// It reads or writes whole strings. The row's categories imply it.
        OnStrings,
        /// Its keys hold more than strings. The row's categories imply it.
        OnCollections,
        /// It adds to a type that clients block on. The row's flags and categories imply it.
        Feeds,
        /// Likewise for its last argument.
        ByLastElement,
    }
}

named! {
    /// The ACL categories.
    Category {
        Keyspace = "keyspace",
        Read = "read",
        Write = "write",
        Set = "set",
        SortedSet = "sortedset",
        List = "list",
        Hash = "hash",
        String = "string",
        Array = "array",
        Bitmap = "bitmap",
        HyperLogLog = "hyperloglog",
        Geo = "geo",
        Stream = "stream",
        Pubsub = "pubsub",
        Admin = "admin",
        Fast = "fast",
        Slow = "slow",
        Blocking = "blocking",
        Dangerous = "dangerous",
        Connection = "connection",
        Transaction = "transaction",
        Scripting = "scripting",
        Bloom = "bloom",
    }
}

impl Category {
    /// The headings under which manuals list commands: that of the first category that applies.
    pub const GROUPS: &[(Self, &str)] = &[
        (Self::String, "string"),
        (Self::Bitmap, "bitmap"),
        (Self::HyperLogLog, "hyperloglog"),
        (Self::Hash, "hash"),
        (Self::List, "list"),
        (Self::Set, "set"),
        (Self::SortedSet, "sorted-set"),
        (Self::Geo, "geo"),
        (Self::Stream, "stream"),
        (Self::Bloom, "bf"),
        (Self::Pubsub, "pubsub"),
        (Self::Scripting, "scripting"),
        (Self::Transaction, "transactions"),
        (Self::Keyspace, "generic"),
        (Self::Connection, "connection"),
    ];

    /// Whether its commands' keys hold more than strings.
    pub fn is_of_collections(self) -> bool {
        use Category::*;
        matches!(self, List | Set | Hash | SortedSet | Stream | Geo | Bloom)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(u64);

impl Flags {
    pub const fn of(flags: &[Flag]) -> Self {
        match flags {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u8 | Self::of(rest).0),
        }
    }

    #[inline]
    pub const fn has(self, flag: Flag) -> bool {
        self.0 & 1 << flag as u8 != 0
    }

    #[inline]
    pub const fn has_any(self, flags: Self) -> bool {
        self.0 & flags.0 != 0
    }

    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub const fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Row {
    /// The name, and the syntax that follows it.
    pub const fn split_usage(usage: &str) -> (&str, &str) {
        let mut end = 0;
        while end < usage.len() && usage.as_bytes()[end] != b' ' {
            end += 1;
        }
        let (name, syntax) = usage.split_at(end);
        (name, syntax.trim_ascii_start())
    }

    pub fn is_in(&self, category: Category) -> bool {
        let has = |flag| self.flags.has(flag);
        let is_declared = |category| self.categories.contains(&category);
        is_declared(category)
            || match category {
                Category::Write => has(Flag::Write),
                Category::Read => has(Flag::Readonly) && !is_declared(Category::Scripting),
                Category::Admin | Category::Dangerous => has(Flag::Admin),
                Category::Pubsub => has(Flag::Pubsub),
                Category::Blocking => has(Flag::Blocking),
                Category::Fast => has(Flag::Fast),
                Category::Slow => !self.is_in(Category::Fast),
                _ => false,
            }
    }
}
