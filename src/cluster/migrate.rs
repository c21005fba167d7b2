//! `MIGRATE`: moving keys to another server, in a cluster or outside one.
//!
//! The step keeps its shards while it talks to the target, for no longer than the time-out at a
//! stretch, so no client sees a key in both places or in neither. A key is deleted only once the
//! target has said that it has it: a failure may leave a copy there, but loses nothing.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::commands::prelude::*;
use crate::commands::{Begin, Find, Found};
use crate::rdb;
use crate::resp::{Protocol, Replies};
use crate::shard::is_clustered;
use crate::tls::Tls;

commands! {
    "migrate host port key database timeout [COPY] [REPLACE] [AUTH password | AUTH2 username password] [KEYS key [key ...]]",
        -6, [Write], [
        key(3, &[Rw, Read, Delete]).found_by(|argv, found| find_keys(argv, false, found)),
        spec(Begin::Keyword("KEYS", -2), Find::Range { last: -1, step: 1, limit: 0 }, &[Rw, Read, Delete, Incomplete])
            .found_by(|argv, found| find_keys(argv, true, found))
    ], [Keyspace, Dangerous], migrate, "Move keys to another server.";
}

const MAX_KEPT: usize = 64;
const KEEP_FOR: Duration = Duration::from_secs(10);
/// So many keys are sent before their replies are read, which therefore fit the socket's buffer.
const WINDOW: usize = 128;
const WRITE_BYTES: usize = 64 << 10;
const MAX_REPLY: u64 = 4096;

/// A service of the host: connections kept for the next `MIGRATE`, as resharding sends thousands.
#[derive(Default)]
pub struct Targets(Mutex<Vec<Target>>);

impl Targets {
    pub fn close_idle(&self) {
        self.0
            .lock()
            .retain(|target| target.used.elapsed() < KEEP_FOR);
    }

    fn take(&self, name: &Name) -> Option<Target> {
        self.0
            .lock()
            .extract_if(.., |target| target.name == *name)
            .next()
    }

    fn keep(&self, target: Target) {
        let mut kept = self.0.lock();
        kept.truncate(MAX_KEPT - 1);
        kept.insert(
            0,
            Target {
                used: Instant::now(),
                ..target
            },
        );
    }
}

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// The host, the port and the credentials. A connection that has logged in is not lent to others.
type Name = Vec<Vec<u8>>;

struct Target {
    name: Name,
    stream: BufReader<Box<dyn Stream>>,
    /// The same socket, for its options.
    socket: TcpStream,
    unsent: Replies,
    /// The one that is selected, once it has logged in.
    database: Option<i64>,
    used: Instant,
}

impl Target {
    fn queue(&mut self, words: &[&[u8]]) -> Outcome {
        Writer::new(&mut self.unsent, Protocol::Resp2).put(Array(words.iter().copied()));
        if self.unsent.size() < WRITE_BYTES {
            Ok(())
        } else {
            self.flush()
        }
    }

    fn flush(&mut self) -> Outcome {
        let (unsent, stream) = (std::mem::take(&mut self.unsent), self.stream.get_mut());
        let sent = unsent
            .pieces(0)
            .try_for_each(|piece| stream.write_all(piece));
        sent.and_then(|()| stream.flush()).map_err(Failure::Writing)
    }
}

struct Options<'a> {
    copies: bool,
    replaces: bool,
    credentials: Args<'a>,
    /// Those after `KEYS`.
    listed: Option<Args<'a>>,
}

impl<'a> Options<'a> {
    /// `args` are all that follow the command's name.
    fn parse(args: Args<'a>) -> Result<Self> {
        let mut options = Self {
            copies: false,
            replaces: false,
            credentials: Args::default(),
            listed: None,
        };
        let mut rest = args.after(5);
        while options.listed.is_none()
            && let Some(option) = rest.keyword()
        {
            match &*option {
                b"COPY" => options.copies = true,
                b"REPLACE" => options.replaces = true,
                b"AUTH" => options.credentials = rest.split_off(1).ok_or(Error::SYNTAX)?,
                b"AUTH2" => options.credentials = rest.split_off(2).ok_or(Error::SYNTAX)?,
                b"KEYS" if args.get(2) == Some(b"") => options.listed = Some(rest),
                b"KEYS" => {
                    return Err(Error::new(
                        "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string",
                    ));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }
}

fn find_keys(argv: Args, wants_listed: bool, found: &mut dyn FnMut(Found)) {
    match (
        Options::parse(argv.after(1))
            .ok()
            .and_then(|options| options.listed),
        wants_listed,
    ) {
        (Some(keys), true) => {
            (argv.len() - keys.len()..argv.len()).for_each(|at| found(Found::Key(at)))
        }
        (None, false) => found(Found::Key(3)),
        _ => {}
    }
}

enum Failure {
    Refused(Vec<u8>),
    Connecting,
    Writing(io::Error),
    Reading(io::Error),
}

/// MIGRATE host port (key | "") database timeout [COPY] [REPLACE] [AUTH password] [AUTH2 user password] [KEYS key ...]
fn migrate(db: &mut Db, args: Args, out: Reply) -> Result {
    let options = Options::parse(args)?;
    let (timeout, database): (i64, i64) = (args.after(4).parse()?, args.after(3).parse()?);
    let named = options
        .listed
        .or(args.after(2).split_off(1))
        .unwrap_or_default();
    let mut seen = std::collections::HashSet::new();
    let keys = Vec::from_iter(
        named
            .keys()
            .filter(|&key| seen.insert(key.bytes()) && db.entry(key).is_some()),
    );
    if keys.is_empty() {
        return out.status("NOKEY");
    }
    let mut transfer = Transfer {
        db,
        name: args
            .take(2)
            .chain(options.credentials)
            .map(Vec::from)
            .collect(),
        timeout: Duration::from_millis(if timeout > 0 { timeout as u64 } else { 1000 }),
        database,
        options: &options,
        is_answered: false,
        moved: Vec::new(),
    };
    let outcome = transfer.run(&keys);

    let moved = transfer.moved;
    if !options.copies && !moved.is_empty() {
        for &key in &moved {
            let mut slot = db.slot(key);
            let existed = slot.remove();
            slot.changed(Event::DEL, existed.into());
        }
        db.journal(|record| _ = record.arg("DEL").args(moved));
    }
    outcome.map_err(|failure| match failure {
        Failure::Refused(text) => {
            Error::joined(&[b"ERR Target instance replied with error: ", &text])
        }
        Failure::Connecting => Error::new("IOERR error or timeout connecting to the client"),
        Failure::Writing(_) => Error::new("IOERR error or timeout writing to target instance"),
        Failure::Reading(_) => Error::new("IOERR error or timeout reading to target instance"),
    })?;
    out.ok()
}

struct Transfer<'t, 'd, 'k> {
    db: &'t Db<'d>,
    name: Name,
    timeout: Duration,
    database: i64,
    options: &'t Options<'k>,
    /// Whether the target has said anything.
    is_answered: bool,
    /// The keys that it has taken.
    moved: Vec<Key<'k>>,
}

type Outcome<T = ()> = std::result::Result<T, Failure>;

impl<'k> Transfer<'_, '_, 'k> {
    fn run(&mut self, keys: &[Key<'k>]) -> Outcome {
        if let Some(kept) = self.db.host().service::<Targets>().take(&self.name) {
            match self.converse(kept, keys) {
                // The target may have closed it while it was idle.
                Err(Failure::Writing(error) | Failure::Reading(error))
                    if !self.is_answered && error.kind() != ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
        }
        self.converse(self.connect().or(Err(Failure::Connecting))?, keys)
    }

    fn connect(&self) -> io::Result<Target> {
        let [host, port] = [0, 1].map(|word| String::from_utf8_lossy(&self.name[word]));
        let mut addresses = (&*host, port.parse().map_err(io::Error::other)?).to_socket_addrs()?;
        let socket =
            addresses.find_map(|address| TcpStream::connect_timeout(&address, self.timeout).ok());
        let socket = socket.ok_or(ErrorKind::NotConnected)?;
        socket.set_nodelay(true)?;
        let stream: Box<dyn Stream> = match self.db.config().tls_cluster {
            true => Box::new(
                self.db
                    .host()
                    .service::<Tls>()
                    .connect(socket.try_clone()?)?,
            ),
            false => Box::new(socket.try_clone()?),
        };
        Ok(Target {
            name: self.name.clone(),
            stream: BufReader::new(stream),
            unsent: Replies::default(),
            socket,
            database: None,
            used: Instant::now(),
        })
    }

    fn converse(&mut self, mut target: Target, keys: &[Key<'k>]) -> Outcome {
        let timeout = Some(self.timeout);
        (target
            .socket
            .set_read_timeout(timeout)
            .and(target.socket.set_write_timeout(timeout)))
        .map_err(Failure::Writing)?;

        // No key is sent before these succeed, or it could land in the wrong database.
        if target.database.is_none() && !self.options.credentials.is_empty() {
            let words = [&b"AUTH"[..]].into_iter().chain(self.options.credentials);
            self.demand(&mut target, &Vec::from_iter(words))?;
        }
        if target.database.replace(self.database) != Some(self.database) {
            self.demand(
                &mut target,
                &[b"SELECT", self.database.to_string().as_bytes()],
            )?;
        }
        let mut refusal = None;
        for window in keys.chunks(WINDOW) {
            window
                .iter()
                .try_for_each(|&key| self.restore(&mut target, key))?;
            target.flush()?;
            for &key in window {
                match self.hear(&mut target)? {
                    None => self.moved.push(key),
                    Some(text) => _ = refusal.get_or_insert(text),
                }
            }
        }
        refusal.map_or(Ok(()), |text| Err(Failure::Refused(text)))?;
        self.db.host().service::<Targets>().keep(target);
        Ok(())
    }

    fn demand(&mut self, target: &mut Target, words: &[&[u8]]) -> Outcome {
        target.queue(words).and_then(|()| target.flush())?;
        self.hear(target)?
            .map_or(Ok(()), |text| Err(Failure::Refused(text)))
    }

    fn restore(&self, target: &mut Target, key: Key) -> Outcome {
        let entry = self.db.peek(key).expect("time stands still in a step");
        let ttl = entry
            .deadline()
            .map_or(0, |deadline| deadline.saturating_sub(self.db.now()).max(1))
            .to_string();
        let payload = rdb::dump(entry, self.db.config().rdbcompression);
        let command = if is_clustered() {
            "RESTORE-ASKING"
        } else {
            "RESTORE"
        };
        let words = [
            command.as_bytes(),
            key.bytes(),
            ttl.as_bytes(),
            &payload,
            b"REPLACE",
        ];
        target.queue(&words[..4 + usize::from(self.options.replaces)])
    }

    /// The next reply's text, unless it is `OK`.
    fn hear(&mut self, target: &mut Target) -> Outcome<Option<Vec<u8>>> {
        let mut line = Vec::new();
        (&mut target.stream)
            .take(MAX_REPLY)
            .read_until(b'\n', &mut line)
            .map_err(Failure::Reading)?;
        self.is_answered |= !line.is_empty();
        match line.strip_suffix(b"\r\n") {
            Some(b"+OK") => Ok(None),
            Some([b'-', text @ ..]) => Ok(Some(text.into())),
            _ => Err(Failure::Reading(ErrorKind::InvalidData.into())),
        }
    }
}
