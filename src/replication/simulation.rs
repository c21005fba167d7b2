//! Servers joined in memory, running the real [`Source`] and [`Handshake`] through delays, partitions,
//! restarts and changes of role. A failure prints the seed that replays it.
//!
//! A server's data is a hash of every write that it has applied, in order. A write is one line.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::handshake::{self, Handshake};
use super::history::{History, Id, Position};
use super::source::{Action, Request, Source};
use crate::commands::{Address, Greeting};
use crate::config::Config;
use crate::rdb::Dialect;

const SERVERS: usize = 4;
/// How many bytes a link carries in one turn, at most.
const BURST: usize = 30_000;

struct Server {
    source: Source,
    data: u64,
    primary: Option<usize>,
    link: Option<Link>,
    /// What a restart brings back.
    saved: Option<(Position, u64)>,
    wants_snapshot: bool,
    is_isolated: bool,
}

struct Link {
    address: Address,
    stage: Stage,
    in_transit: VecDeque<u8>,
    /// The start of a line.
    received: Vec<u8>,
}

enum Stage {
    Greeting(Handshake),
    Loading(Position),
    Streaming,
}

struct World {
    seed: u64,
    rng: Rng,
    now: Instant,
    config: Config,
    servers: Vec<Server>,
    /// For each ID, the data from each offset on, as its writer had it.
    truth: HashMap<String, Vec<(u64, u64)>>,
    links: u64,
    /// Those that went on from their offset.
    resumed: u64,
}

fn mix(data: u64, line: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(line, data)
}

impl World {
    fn new(seed: u64) -> Self {
        fastrand::seed(seed);
        let (mut rng, now, mut config) = (Rng::with_seed(seed), Instant::now(), Config::default());
        config.repl_backlog_size = rng.usize(1..60_000);
        config.repl_diskless_sync_delay = rng.u64(0..2);
        config.client_output_buffer_limit.replica.hard = 100_000;
        (config.repl_timeout, config.repl_ping_replica_period) = (5, 1);
        let server = |index| {
            let mut source = Source::new(now);
            source.is_relaying = index > 0;
            Server {
                source,
                data: 0,
                primary: (index > 0).then_some(index / 2),
                link: None,
                saved: None,
                wants_snapshot: false,
                is_isolated: false,
            }
        };
        Self {
            seed,
            rng,
            now,
            config,
            servers: (0..SERVERS).map(server).collect(),
            truth: HashMap::new(),
            links: 0,
            resumed: 0,
        }
    }

    /// Something that nobody asked the protocol about.
    fn disturb(&mut self) {
        let (index, other) = (self.rng.usize(..SERVERS), self.rng.usize(..SERVERS));
        let server = &mut self.servers[index];
        match self.rng.u8(..200) {
            0..80 => self.write(index),
            80..83 => self.hang_up(index),
            83 => server.is_isolated = true,
            84..88 => server.is_isolated = false,
            88..92 => server.saved = (server.source.history.position()).zip(Some(server.data)),
            92 => self.restart(index),
            93 => self.follow(index, None),
            94 if index != other => self.follow(index, Some(other)),
            95 => server.source.ask_for_acknowledgements(),
            _ => {}
        }
    }

    fn write(&mut self, index: usize) {
        let longest = if self.rng.u8(..8) == 0 { 20_000 } else { 40 };
        let line = format!(
            "W{}{}\n",
            self.rng.u32(..),
            ".".repeat(self.rng.usize(..longest))
        );
        let server = &mut self.servers[index];
        if server.primary.is_none() {
            server.data = mix(server.data, line.as_bytes());
            server.source.append(line.into(), &self.config);
        }
    }

    fn follow(&mut self, index: usize, primary: Option<usize>) {
        self.hang_up(index);
        let server = &mut self.servers[index];
        server.source.is_relaying = primary.is_some();
        if std::mem::replace(&mut server.primary, primary).is_some() && primary.is_none() {
            server.source.branch(Id::random());
        }
    }

    fn restart(&mut self, index: usize) {
        self.hang_up(index);
        let server = &mut self.servers[index];
        let saved = server
            .saved
            .map(|(end, data)| (History::starting_at(end, 0), data));
        let (history, data) = saved.unwrap_or((History::unknown(0), 0));
        server.data = data;
        server.source.replace_history(history);
        if server.primary.is_none() && server.saved.is_some() {
            server.source.branch(Id::random());
        }
    }

    fn hang_up(&mut self, index: usize) {
        if let Some((link, primary)) =
            (self.servers[index].link.take()).zip(self.servers[index].primary)
        {
            self.servers[primary].source.detach(link.address.id);
        }
    }

    /// Lets time pass, and every server do a bit of its work.
    fn turn(&mut self) {
        self.now += Duration::from_millis(self.rng.u64(..200));
        for index in 0..SERVERS {
            self.servers[index].source.tick(&self.config, self.now);
            if self.servers[index].wants_snapshot && self.rng.bool() {
                self.send_snapshot(index);
            }
            self.carry_out(index);
            self.check(index);
            let Some(primary) = self.servers[index].primary else {
                continue;
            };
            if !self.servers[index].is_isolated && !self.servers[primary].is_isolated {
                self.receive(index, primary);
            }
        }
    }

    fn send_snapshot(&mut self, index: usize) {
        let server = &mut self.servers[index];
        server.wants_snapshot = false;
        let snapshot = format!("$EOF:{}\r\n{}\n", Id::NONE, server.data);
        let delivery = server.source.begin_snapshot(Dialect::Redis, &self.config);
        for to in delivery.into_iter().flat_map(|delivery| delivery.to) {
            server.source.send_snapshot(to, snapshot.clone().into());
            server.source.end_snapshot(to, true, self.now);
        }
    }

    fn carry_out(&mut self, index: usize) {
        for action in std::mem::take(&mut self.servers[index].source.actions) {
            let (to, bytes) = match action {
                Action::Send(to, bytes) => (to, Some(bytes)),
                Action::Drop(to, _) | Action::Dismiss(to) => (to, None),
                Action::Snapshot(_) => {
                    self.servers[index].wants_snapshot = true;
                    continue;
                }
            };
            let link = &mut self.servers[to.slot as usize].link;
            match (link.as_mut().filter(|link| link.address == to), bytes) {
                (Some(link), Some(bytes)) => link.in_transit.extend(&bytes[..]),
                (Some(_), None) => *link = None,
                (None, _) => {}
            }
        }
    }

    fn receive(&mut self, index: usize, primary: usize) {
        let Some(link) = &mut self.servers[index].link else {
            return self.dial(index);
        };
        let len = link.in_transit.len().min(self.rng.usize(..BURST));
        let mut bytes = std::mem::take(&mut link.received);
        bytes.extend_from_slice(&link.in_transit.make_contiguous()[..len]);
        link.in_transit.drain(..len);
        let mut rest = &bytes[..];
        while let Some(end) = memchr::memchr(b'\n', rest) {
            self.hear(index, primary, rest.split_off(..=end).unwrap());
        }
        let offset = self.servers[index].source.history.end.offset;
        if let Some(link) = &mut self.servers[index].link {
            link.received = rest.to_vec();
            if matches!(link.stage, Stage::Streaming) {
                let id = link.address.id;
                (self.servers[primary].source).acknowledge(id, offset, None, self.now);
            }
        }
    }

    fn dial(&mut self, index: usize) {
        let server = &mut self.servers[index];
        let (handshake, _) =
            Handshake::begin(&self.config, server.source.history.position(), false);
        self.links += 1;
        server.link = Some(Link {
            address: Address {
                id: self.links,
                thread: 0,
                slot: index as u32,
            },
            stage: Stage::Greeting(handshake),
            in_transit: VecDeque::from(*b"+PONG\r\n"),
            received: Vec::new(),
        });
    }

    fn hear(&mut self, index: usize, primary: usize, line: &[u8]) {
        let Server {
            source,
            data,
            link: Some(link),
            ..
        } = &mut self.servers[index]
        else {
            return;
        };
        match &mut link.stage {
            Stage::Streaming => {
                if line.starts_with(b"W") {
                    *data = mix(*data, line);
                }
                source.append(line.to_vec().into(), &self.config);
            }
            Stage::Loading(end) => {
                *data = str::from_utf8(line).unwrap().trim().parse().unwrap();
                source.replace_history(History::starting_at(*end, 0));
                link.stage = Stage::Streaming;
            }
            Stage::Greeting(talk) => match talk.hear(line.trim_ascii_end()) {
                handshake::Action::Listen => {}
                handshake::Action::Say(command) => self.answer(index, primary, &command),
                handshake::Action::Load(end, _) => link.stage = Stage::Loading(end),
                handshake::Action::Resume(id) => {
                    source.resume_as(id);
                    link.stage = Stage::Streaming;
                    self.resumed += 1;
                }
                handshake::Action::HangUp(_) => self.hang_up(index),
            },
        }
    }

    fn answer(&mut self, index: usize, primary: usize, command: &[u8]) {
        let is_streaming = |link: &Link| matches!(link.stage, Stage::Streaming);
        let Server {
            primary: above,
            link,
            ..
        } = &self.servers[primary];
        let can_serve = above.is_none() || link.as_ref().is_some_and(is_streaming);
        let link = self.servers[index].link.as_mut().unwrap();
        let words: Vec<_> = str::from_utf8(command)
            .unwrap()
            .lines()
            .step_by(2)
            .collect();
        match words[1..] {
            ["PSYNC", id, next] if can_serve => {
                let from = Position::asked_for(id.as_bytes(), next.parse().unwrap());
                let greeting = Greeting {
                    knows_marks: true,
                    knows_new_ids: true,
                    is_recent: true,
                    ..Greeting::default()
                };
                let (replica, request) = ((link.address, greeting), Request::Psync(from));
                (self.servers[primary].source).attach(replica, request, &self.config, self.now);
            }
            ["PSYNC", ..] => link.in_transit.extend(b"-NOMASTERLINK\r\n"),
            _ => link.in_transit.extend(b"+OK\r\n"),
        }
    }

    /// A replica has the data that the writer of its ID had at its offset.
    fn check(&mut self, index: usize) {
        for writer in self
            .servers
            .iter()
            .filter(|server| server.primary.is_none())
        {
            let end = writer.source.history.end;
            let states = self.truth.entry(end.id.to_string()).or_default();
            if states.last().is_none_or(|last| last.1 != writer.data) {
                states.push((end.offset, writer.data));
            }
        }
        let server = &self.servers[index];
        if let Some(end) = server.source.history.position() {
            let states = &self.truth[&end.id.to_string()];
            let earlier = states.partition_point(|state| state.0 <= end.offset);
            // Before its first byte, a stream is the one that it branched from.
            if let Some((_, data)) = states[..earlier].last() {
                assert_eq!(server.data, *data, "diverged, seed {}", self.seed);
            }
        }
    }
}

#[test]
fn no_replica_diverges_and_all_catch_up() {
    let (mut links, mut resumed) = (0, 0);
    for seed in 0..20 {
        let mut world = World::new(seed);
        for _ in 0..1500 {
            world.disturb();
            world.check(0);
            world.turn();
        }
        let primary = world.rng.usize(..SERVERS);
        for index in 0..SERVERS {
            world.servers[index].is_isolated = false;
            world.follow(index, (index != primary).then_some(primary));
        }
        world.check(0);
        world.write(primary);
        (0..150).for_each(|_| world.turn());
        let data: Vec<_> = world.servers.iter().map(|server| server.data).collect();
        assert_eq!(data, [data[primary]; SERVERS], "stuck, seed {seed}");
        assert_eq!(
            world.servers[primary].source.count(|_| true),
            SERVERS - 1,
            "seed {seed}"
        );
        (links, resumed) = (links + world.links, resumed + world.resumed);
    }
    assert!(
        resumed > 100 && links > resumed + 100,
        "{resumed} of {links} links resumed"
    );
}
