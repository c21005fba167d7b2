//! An engine with data in it, and an I/O loop with memory in place of its sockets.

use std::fs::File;
use std::io::{Seek, Write};
use std::sync::Arc;

use baton::commands::{
    Address, Chore, Client, Db, Effects, Host, Notice, Readers, Runtime, Services,
};
use baton::config::{Config, UpdateError};
use baton::engine::{Batch, Engine, Inbox, Mail, Recipients, Sink, TICKETS_PER_THREAD};
use baton::resp::{Input, Protocol, Replies, Writer};
use baton::script::Scripts;
use baton::session::{Planner, Session};
use baton::shard::ShardSet;
use baton::util::time;
use bytes::Bytes;
use smallvec::SmallVec;

pub const KEYS: u32 = 1_000_000;
/// Each connection sends up to so many ops at once.
const DEPTH: usize = 16;
pub const LARGEST_BATCH: usize = 1024;
const DIGITS: usize = 6;

/// Commands, encoded once. In their text, `;` parts them and `#` stands for a key's number.
pub struct Op {
    encoded: Vec<u8>,
    holes: Vec<usize>,
}

impl Op {
    pub fn new(text: &str) -> Op {
        let mut encoded = Replies::default();
        for command in text.replace('#', &format!("{:0>DIGITS$}", '#')).split(';') {
            let mut writer = Writer::new(&mut encoded, Protocol::Resp2);
            writer.array(command.split(' ').count());
            command.split(' ').for_each(|word| _ = writer.put(word));
        }
        let encoded = encoded.bytes().to_vec();
        let holes = memchr::memchr_iter(b'#', &encoded).collect();
        Op { encoded, holes }
    }

    /// Any key after the first is drawn at random.
    fn render(&self, first_key: u32, out: &mut Vec<u8>) {
        let (start, mut first_key) = (out.len(), Some(first_key));
        out.extend_from_slice(&self.encoded);
        for hole in &self.holes {
            let mut key = first_key.take().unwrap_or_else(|| fastrand::u32(..KEYS));
            for digit in out[..=start + hole].iter_mut().rev().take(DIGITS) {
                (*digit, key) = (b'0' + (key % 10) as u8, key / 10);
            }
        }
    }
}

/// The keys of a batch, one for each op.
#[derive(Clone, Copy)]
pub enum Keys {
    Any(usize),
    OnePerShard,
}

pub struct Rig {
    pub engine: &'static Engine,
    keys_by_shard: Vec<Vec<u32>>,
}

impl Rig {
    pub fn new(shards: usize, threads: usize) -> Rig {
        let inboxes = (0..=threads.max(shards)).map(|_| Inbox::new().unwrap());
        let inboxes = Vec::from_iter(inboxes).leak();
        let host = Box::leak(Box::new(Host::new(
            Config::default(),
            baton::server::command_table(),
            (shards, inboxes.len()),
            Box::new(NoServer),
            Services::default().with(Scripts::default()),
        )));
        host.acl.start(&host.commands, &host.config.load()).unwrap();
        let journal = Box::leak(Box::new(Journal(tempfile::tempfile().unwrap())));
        let engine = Engine::new(host, inboxes, vec![(Readers::AOF, journal)]);

        let (mut filler, set) = (Loop::new(engine, 0), Op::new(crate::SET));
        let mut keys_by_shard = vec![Vec::new(); shards];
        for key in 0..KEYS {
            filler.receive(&set, [key].into_iter());
            let batch = filler.plan();
            let needed = filler.submit(batch);
            keys_by_shard[needed.first()].push(key);
            filler.drive(needed);
            filler.deliver();
        }
        Rig {
            engine,
            keys_by_shard,
        }
    }

    pub fn shards(&self) -> usize {
        self.engine.host.shards
    }

    /// Draws them from about so many.
    pub fn keys(&self, keys: Keys, among: u32) -> impl Iterator<Item = u32> {
        let (any, by_shard) = match keys {
            Keys::Any(count) => (count, &[][..]),
            Keys::OnePerShard => (0, &self.keys_by_shard[..]),
        };
        let share = among as usize / self.shards();
        let each = by_shard
            .iter()
            .map(move |keys| keys[fastrand::usize(..share.min(keys.len()))]);
        (0..any).map(move |_| fastrand::u32(..among)).chain(each)
    }
}

/// The stages of `net::EventLoop`'s turn, one call each.
pub struct Loop {
    engine: &'static Engine,
    pub thread: usize,
    connections: Connections,
    /// Connections with requests to plan.
    ready: Vec<usize>,
    spare_batches: SmallVec<[Box<Batch>; TICKETS_PER_THREAD]>,
    effects: Effects,
    mail: Vec<Mail>,
}

impl Loop {
    pub fn new(engine: &'static Engine, thread: usize) -> Loop {
        let tokens = 0..TICKETS_PER_THREAD * LARGEST_BATCH / DEPTH;
        let connection = |_| {
            (
                Session::new(Arc::default()),
                Input::default(),
                Replies::default(),
            )
        };
        let batch = |_| Batch::new(thread, engine.host.shards);
        Loop {
            engine,
            thread,
            connections: Connections {
                all: tokens.clone().map(connection).collect(),
                idle: tokens.collect(),
            },
            ready: Vec::new(),
            spare_batches: (0..TICKETS_PER_THREAD).map(batch).collect(),
            effects: Effects::default(),
            mail: Vec::new(),
        }
    }

    /// Has idle connections send an op for each key.
    pub fn receive(&mut self, op: &Op, keys: impl Iterator<Item = u32>) {
        for (index, key) in keys.enumerate() {
            if index % DEPTH == 0 {
                self.ready.push(self.connections.idle.pop().unwrap());
            }
            let (_, input, _) = &mut self.connections.all[self.ready[index / DEPTH]];
            op.render(key, &mut input.bytes);
        }
    }

    pub fn plan(&mut self) -> Box<Batch> {
        let (host, mut batch) = (self.engine.host, self.spare_batches.pop().unwrap());
        let _planning = self.engine.fences.begin_planning(self.thread);
        let mut planner = Planner {
            host,
            thread: self.thread,
            config: &host.config.load(),
            conditions: host.current_conditions(),
            now: time::now(),
            batch: &mut batch,
            effects: &mut self.effects,
        };
        for token in self.ready.drain(..) {
            let (session, input, _) = &mut self.connections.all[token];
            let buffer = planner.batch.open_share();
            session.plan(input, buffer, &mut planner);
            assert_eq!(
                input.start,
                input.bytes.len(),
                "a share takes a whole pipeline"
            );
            planner
                .batch
                .close_share(buffer, &session.client, token, input);
        }
        batch
    }

    /// Steps are said to take no time, so that no owner is woken.
    pub fn submit(&self, batch: Box<Batch>) -> ShardSet {
        self.engine.submit(batch, 0)
    }

    pub fn drive(&self, shards: ShardSet) {
        self.engine.drive(self.thread, shards);
    }

    /// Delivers the batches that have retired, and says whether there were any.
    pub fn deliver(&mut self) -> bool {
        self.engine.inboxes[self.thread].collect(&mut self.mail);
        let has_mail = !self.mail.is_empty();
        for mail in self.mail.drain(..) {
            let Mail::Retired(mut batch) = mail else {
                unreachable!("nobody sends other mail")
            };
            batch.deliver(&self.engine.fences, &mut self.connections);
            self.spare_batches.push(batch);
        }
        has_mail
    }

    /// Delivers until so many batches are spare.
    pub fn await_batches(&mut self, spare: usize) {
        // A shard that was handed back may have no thread for an owner, so they are all tried.
        // Doing that often would keep taking their cache lines from those who hold them.
        const SPINS_PER_TRY: usize = 256;
        for spins in 1.. {
            self.deliver();
            if self.spare_batches.len() >= spare {
                return;
            }
            std::hint::spin_loop();
            if spins % SPINS_PER_TRY == 0 {
                self.drive(self.engine.host.all_shards());
            }
        }
    }
}

struct Connections {
    all: Vec<(Session, Input, Replies)>,
    idle: Vec<usize>,
}

impl Recipients for Connections {
    fn output(&mut self, token: usize) -> &mut Replies {
        &mut self.all[token].2
    }

    fn notice(&mut self, _: Option<usize>, _: &Notice, _: &Replies) {
        unreachable!("nobody listens or blocks")
    }

    fn follow_up(&mut self, _: Chore) {
        unreachable!("nobody blocks")
    }

    fn finish(&mut self, token: usize, mut bytes: Vec<u8>) {
        let (_, input, output) = &mut self.all[token];
        assert!(
            output.bytes()[0] != b'-',
            "{}",
            output.bytes().escape_ascii()
        );
        output.clear();
        bytes.clear();
        *input = Input { bytes, start: 0 };
        self.idle.push(token);
    }
}

/// Appends to a file as the AOF does, and never syncs.
struct Journal(File);

impl Sink for Journal {
    fn append(&self, commands: &Replies) -> u64 {
        const MOST_BYTES: u64 = 64 << 20;
        let mut file = &self.0;
        file.write_all(commands.bytes()).unwrap();
        if file.stream_position().unwrap() > MOST_BYTES {
            file.set_len(0).and_then(|()| file.rewind()).unwrap();
        }
        0
    }

    fn settled(&self) -> u64 {
        0
    }
}

/// The commands that are measured ask nothing of the server around the engine.
struct NoServer;

#[rustfmt::skip]
impl Runtime for NoServer {
    fn submit(&self, _: Chore) { unreachable!() }
    fn answer(&self, _: Address, _: Replies) { unreachable!() }
    fn send(&self, _: Address, _: Bytes) { unreachable!() }
    fn dismiss(&self, _: Address) { unreachable!() }
    fn disconnect(&self, _: Address) { unreachable!() }
    fn describe(&self, _: &Db, _: &Client) -> String { unreachable!() }
    fn turn_loop(&self) { unreachable!() }
    fn wake_loops(&self) { unreachable!() }
    fn release_replies(&self) { unreachable!() }
    fn reconfigure(&self, _: &mut Db, _: &Config) -> Result<(), UpdateError> { unreachable!() }
}
