//! Settings that are one of a few words.

use std::fmt;

use crate::config::syntax::OneOf;

/// Declares an enum together with the name that each variant has in a config file.
macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { $($variant),+ }

        impl $name {
            pub(in crate::config) const SYNTAX: OneOf<Self> = OneOf(&[$(($text, Self::$variant)),+]);
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $text),+ })
            }
        }
    )+};
}

choices! {
    /// Who may do something dangerous.
    Access { No = "no", Yes = "yes", Local = "local" }

    /// The channels that a new user may use.
    ChannelAccess { All = "allchannels", None = "resetchannels" }

    /// Which part of a client's certificate names its user.
    CertifiedUser { CommonName = "CN", Off = "off" }

    /// The least that is worth logging.
    LogLevel { Debug = "debug", Verbose = "verbose", Notice = "notice", Warning = "warning", Nothing = "nothing" }

    /// Where syslog files the log.
    SyslogFacility {
        User = "user", Local0 = "local0", Local1 = "local1", Local2 = "local2", Local3 = "local3",
        Local4 = "local4", Local5 = "local5", Local6 = "local6", Local7 = "local7",
    }

    /// Which service manager is told when the server is ready.
    Supervised { No = "no", Systemd = "systemd", Auto = "auto" }

    /// What `oom-score-adj-values` are measured from.
    OomScoring { No = "no", Yes = "yes", Relative = "relative", Absolute = "absolute" }

    /// How sockets are read and written.
    IoBackend { Auto = "auto", Uring = "uring", Epoll = "epoll" }

    /// Whether a TLS client must show a certificate.
    TlsAuthClients { No = "no", Yes = "yes", Optional = "optional" }

    /// When the append-only file is synced.
    AppendFsync { EverySec = "everysec", Always = "always", No = "no" }

    /// How a cluster tells clients where a node is.
    EndpointType { Ip = "ip", Hostname = "hostname", Unknown = "unknown-endpoint" }

    /// What a replica does with a snapshot that does not fit beside its old data.
    DisklessLoad { Disabled = "disabled", OnEmptyDb = "on-empty-db", Swapdb = "swapdb", Flushdb = "flushdb" }

    /// Which keys make room when memory is full.
    MaxmemoryPolicy {
        VolatileLru = "volatile-lru",
        VolatileLfu = "volatile-lfu",
        VolatileRandom = "volatile-random",
        VolatileTtl = "volatile-ttl",
        VolatileLrm = "volatile-lrm",
        AllKeysLru = "allkeys-lru",
        AllKeysLfu = "allkeys-lfu",
        AllKeysRandom = "allkeys-random",
        AllKeysLrm = "allkeys-lrm",
        NoEviction = "noeviction",
    }
}

impl MaxmemoryPolicy {
    /// Whether only keys that have a deadline are evicted.
    #[inline]
    pub fn spares_lasting_keys(self) -> bool {
        use MaxmemoryPolicy::*;
        matches!(
            self,
            VolatileLru | VolatileLfu | VolatileRandom | VolatileTtl | VolatileLrm
        )
    }
}

impl Access {
    /// `local` says whether the client came over loopback or a Unix socket.
    pub fn allows(self, local: bool) -> bool {
        self == Self::Yes || (self == Self::Local && local)
    }
}
