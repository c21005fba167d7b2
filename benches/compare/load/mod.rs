//! A load generator that costs less than the servers it measures.
//!
//! An *op* is one run of a [`Template`]. Each connection sends `depth` ops, waits for all their
//! replies, and sends again. Three things keep that cheap: a request is a copy with a few digits
//! overwritten, a reply is counted and never built, and one system call moves every connection's
//! bytes.
//!
//! With an [`Audience`], an op is done only when it has been delivered, and the senders hold back
//! until then. Otherwise they would be measuring how fast a backlog can grow.

mod endpoint;
mod limit;
mod replies;
mod ring;
mod template;

use std::collections::VecDeque;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use crate::cores::Cores;
use crate::harness::PATIENCE;
use endpoint::Stream;
pub use endpoint::{CERTIFICATE, Endpoint, KEY};
pub use limit::Limit;
use replies::Replies;
use ring::Ring;
use template::Numbers;
pub use template::{Template, parse_count};

#[derive(Clone)]
pub struct Traffic {
    pub template: Template,
    pub connections: usize,
    pub depth: usize,
    pub audience: Option<Audience>,
    /// Each connection sends once, and is then replaced.
    pub reconnects: bool,
}

/// So many further connections, and the command that they send.
#[derive(Clone)]
pub enum Audience {
    /// They send it once, and all of them receive every op.
    Subscribers(usize, Template),
    /// They send it again after each reply, and one of them receives each op.
    Consumers(usize, Template),
}

pub enum Stop<'a> {
    After(Duration),
    When(&'a dyn Fn() -> bool),
    /// After one op for each of these, which `<n>` stands for.
    Numbers(Range<u64>),
}

#[derive(Default)]
pub struct Outcome {
    pub ops: u64,
    pub elapsed: Duration,
    /// The generator's own, on its busiest thread.
    pub cpu: Duration,
    /// For each send, the time to its last reply.
    pub waits: Vec<Duration>,
}

/// Spreads the traffic over as many threads as `cores` calls for.
pub fn drive_on(cores: Cores, server: &Endpoint, traffic: &Traffic, time: Duration) -> Outcome {
    let threads = match traffic.audience {
        Some(_) => 1,
        None => cores.load_threads().min(traffic.connections),
    };
    thread::scope(|scope| {
        let shares = (0..threads).map(|index| {
            let connections = (traffic.connections + index) / threads;
            let share = Traffic {
                connections,
                ..traffic.clone()
            };
            scope.spawn(move || match share.reconnects {
                true => drive_briefly(server, &share, time),
                false => drive(server, &share, Stop::After(time)),
            })
        });
        let mut total = Outcome::default();
        for share in shares.collect::<Vec<_>>() {
            let share = share.join().expect("the load ran to its end");
            total.ops += share.ops;
            total.elapsed = total.elapsed.max(share.elapsed);
            total.cpu = total.cpu.max(share.cpu);
            total.waits.extend(share.waits);
        }
        total
    })
}

/// Runs the traffic on this thread. Panics on an error reply, a hang-up or a long silence.
pub fn drive(server: &Endpoint, traffic: &Traffic, stop: Stop) -> Outcome {
    let range = match &stop {
        Stop::Numbers(range) => range.clone(),
        Stop::After(_) | Stop::When(_) => 0..u64::MAX,
    };
    let mut run = Run::connect(server, traffic, range.start);
    let mut unsent = range.end.saturating_sub(range.start);
    let (start, cpu_before) = (Instant::now(), thread_cpu_time());
    loop {
        let now = Instant::now();
        let enough = match stop {
            Stop::After(time) => now - start > time,
            Stop::When(holds) => holds(),
            Stop::Numbers(_) => false,
        };
        if enough && run.sent > 0 {
            unsent = 0;
        }
        unsent -= run.send(unsent, now);
        if unsent == 0 && run.idle.len() == traffic.connections && run.undelivered() == 0 {
            let cpu = thread_cpu_time() - cpu_before;
            return Outcome {
                ops: run.sent,
                elapsed: now - start,
                cpu,
                waits: run.waits,
            };
        }
        run.receive();
    }
}

/// Traffic that reconnects. It has no use for the ring, whose sockets are fixed.
fn drive_briefly(server: &Endpoint, traffic: &Traffic, time: Duration) -> Outcome {
    let (start, cpu_before) = (Instant::now(), thread_cpu_time());
    let (mut outcome, mut numbers, mut open) =
        (Outcome::default(), Numbers::new(0), VecDeque::new());
    loop {
        while open.len() < traffic.connections && (outcome.ops == 0 || start.elapsed() < time) {
            let (opened, mut stream, mut request) = (Instant::now(), server.connect(), Vec::new());
            (0..traffic.depth).for_each(|_| traffic.template.render(&mut numbers, &mut request));
            stream.send(request);
            open.push_back((opened, stream));
        }
        let Some((opened, mut stream)) = open.pop_front() else {
            break;
        };
        stream.receive(traffic.depth * traffic.template.commands());
        // A reset leaves nothing in TIME_WAIT, which would use up the ports within a second.
        stream.socket.set_linger(Some(Duration::ZERO)).unwrap();
        outcome.ops += traffic.depth as u64;
        outcome.waits.push(opened.elapsed());
    }
    (outcome.elapsed, outcome.cpu) = (start.elapsed(), thread_cpu_time() - cpu_before);
    outcome
}

/// In the ring, the senders come first and the audience after them.
struct Run<'a> {
    traffic: &'a Traffic,
    ring: Ring,
    numbers: Numbers,
    links: Vec<Link>,
    /// Senders that are owed nothing.
    idle: Vec<usize>,
    sent: u64,
    /// Replies and pushes that the audience has received.
    deliveries: u64,
    waits: Vec<Duration>,
}

struct Link {
    replies: Replies,
    owed: usize,
    sent_at: Instant,
}

impl<'a> Run<'a> {
    fn connect(server: &Endpoint, traffic: &'a Traffic, first_number: u64) -> Run<'a> {
        let (size, greeting) = match &traffic.audience {
            Some(Audience::Subscribers(size, it) | Audience::Consumers(size, it)) => {
                (*size, Some(it))
            }
            None => (0, None),
        };
        let all = 0..traffic.connections + size;
        let link = |_| Link {
            replies: Replies::default(),
            owed: 0,
            sent_at: Instant::now(),
        };
        let mut run = Run {
            traffic,
            ring: Ring::new(all.clone().map(|_| server.connect())),
            numbers: Numbers::new(first_number),
            links: all.clone().map(link).collect(),
            idle: (0..traffic.connections).collect(),
            sent: 0,
            deliveries: 0,
            waits: Vec::new(),
        };
        if let Some(greeting) = greeting {
            for member in traffic.connections..all.end {
                greeting.render(&mut run.numbers, run.ring.outbox(member));
            }
        }
        if let Some(Audience::Subscribers(..)) = traffic.audience {
            while run.deliveries < size as u64 {
                run.receive();
            }
            run.deliveries = 0;
        }
        run
    }

    /// Ops that were sent and have yet to reach the audience.
    fn undelivered(&self) -> u64 {
        match self.traffic.audience {
            Some(Audience::Subscribers(size, _)) => self.sent - self.deliveries / size as u64,
            Some(Audience::Consumers(..)) => self.sent - self.deliveries,
            None => 0,
        }
    }

    /// Queues up to `most` ops on idle connections, and says how many.
    fn send(&mut self, most: u64, now: Instant) -> u64 {
        let Traffic {
            template,
            connections,
            depth,
            ..
        } = self.traffic;
        let (before, window) = (self.sent, (connections * depth) as u64);
        loop {
            let ops = (most - (self.sent - before)).min(*depth as u64);
            let has_room = ops > 0 && self.undelivered() + ops <= window;
            let Some(sender) = self.idle.pop_if(|_| has_room) else {
                return self.sent - before;
            };
            let outbox = self.ring.outbox(sender);
            (0..ops).for_each(|_| template.render(&mut self.numbers, outbox));
            let link = &mut self.links[sender];
            (link.owed, link.sent_at) = (ops as usize * template.commands(), now);
            self.sent += ops;
        }
    }

    fn receive(&mut self) {
        let already_idle = self.idle.len();
        let heard = self.ring.turn(PATIENCE, |index, bytes, outbox| {
            assert!(!bytes.is_empty(), "the server closed a connection");
            let link = &mut self.links[index];
            let count = link.replies.count(bytes);
            if index < self.traffic.connections {
                link.owed = link
                    .owed
                    .checked_sub(count)
                    .expect("no more replies than requests");
                self.idle.extend((link.owed == 0).then_some(index));
                return;
            }
            self.deliveries += count as u64;
            if let Some(Audience::Consumers(_, command)) = &self.traffic.audience {
                (0..count).for_each(|_| command.render(&mut self.numbers, outbox));
            }
        });
        assert!(heard, "the server stopped answering");
        let (now, answered) = (Instant::now(), &self.idle[already_idle..]);
        self.waits.extend(
            answered
                .iter()
                .map(|&sender| now - self.links[sender].sent_at),
        );
    }
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}
