//! The thread that does what the sentinel decides. It waits for nothing but its links and the disk.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender};

use super::{CRASH_POINTS, Service, State, lock, look_up, now};
use crate::commands::{Host, Topic};
use crate::link::Links;
use crate::resp::{Array, Incoming, Protocol, Replies, Unreadable, Writer};
use crate::sentinel::{Action, Event, Input, LinkId, Output};
use crate::server::threads;
use crate::tls::Tls;
use crate::util::time::Millis;

/// Between attempts to save, while they fail.
const SAVE_RETRY: Millis = 1000;

/// Redis's exit status for `SENTINEL SIMULATE-FAILURE`.
const SIMULATED_CRASH: i32 = 99;

struct Driver {
    host: &'static Host,
    links: Links,
    /// What the sentinel has yet to be told.
    inputs: Vec<Input>,
    /// From the threads that look up names.
    lookups: (Sender<Input>, Receiver<Input>),
    next_save: Millis,
}

pub fn run(host: &'static Host, links: Links) {
    let mut driver = Driver {
        host,
        links,
        inputs: Vec::new(),
        lookups: crossbeam_channel::unbounded(),
        next_save: 0,
    };
    let mut next_tick = now();
    loop {
        driver.wait(next_tick - now());
        let state = &mut *lock(host);
        if now() >= next_tick {
            next_tick = now() + state.sentinel.tick_delay();
            driver.inputs.push(Input::Tick);
            let events = state.scripts.tend(state.sentinel.timing(), now());
            driver.publish(events);
        }
        while driver.turn(state) {}
    }
}

impl Driver {
    fn wait(&mut self, at_most: Millis) {
        self.links
            .wait(Duration::from_millis(at_most.max(0) as u64));
        let failed = self.links.advance(|id, input| {
            loop {
                match Incoming::take(input) {
                    Ok(reply) => self.inputs.push(Input::Heard(id, reply)),
                    Err(Unreadable::Incomplete) => return Ok(()),
                    Err(Unreadable::Malformed) => {
                        return Err(io::Error::other("a malformed reply"));
                    }
                }
            }
        });
        (failed.iter()).for_each(|(id, error)| self.lose(*id, error));
        self.inputs.extend(self.lookups.1.try_iter());
    }

    /// Tells the sentinel the news, and does what it then asks. Says whether there may be more.
    fn turn(&mut self, state: &mut State) -> bool {
        state.sentinel.at(now());
        (self.inputs.drain(..)).for_each(|input| state.sentinel.step(input));
        let Output {
            actions,
            events,
            scripts,
        } = state.sentinel.take_output();
        let is_fatal = |event: &Event| {
            let mut points = CRASH_POINTS.iter().enumerate();
            points.any(|(bit, point)| state.crashes >> bit & 1 == 1 && point.1 == event.channel)
        };
        if events.iter().any(is_fatal) {
            self.save(state);
            log::warn!("Ending now, as SENTINEL SIMULATE-FAILURE asked");
            std::process::exit(SIMULATED_CRASH);
        }
        // Requests for votes leave before the disk is waited for, so that a rival has less time to stand.
        let mut written = BTreeSet::new();
        (actions.into_iter()).for_each(|action| self.perform(action, &mut written));
        for id in written {
            if let Some(Err(error)) = self.links.get(id).map(|link| link.flush()) {
                self.lose(id, &error);
            }
        }
        let has_saved = self.save(state);
        self.publish(events);
        scripts
            .into_iter()
            .for_each(|words| state.scripts.add(words));
        has_saved || !self.inputs.is_empty()
    }

    /// Says whether it had something to save, and did.
    fn save(&mut self, state: &mut State) -> bool {
        if state.sentinel.is_saved() || now() < self.next_save {
            return false;
        }
        let saved = state.save(self.host).inspect_err(|error| {
            log::warn!("{error}. It casts no vote until it can");
            self.next_save = now() + SAVE_RETRY;
        });
        saved.is_ok()
    }

    fn perform(&mut self, action: Action, written: &mut BTreeSet<LinkId>) {
        match action {
            Action::Dial(id, peer) => {
                let uses_tls = self.host.config.load().tls_replication;
                match self
                    .links
                    .dial(id, peer, uses_tls.then(|| self.host.service::<Tls>()))
                {
                    Ok(near) => self.inputs.push(Input::Dialled(id, near.ip())),
                    Err(error) => self.lose(id, &error),
                }
            }
            Action::Send(id, words) => {
                let mut request = Replies::contiguous();
                Writer::new(&mut request, Protocol::Resp2).put(Array(words));
                if let Some(link) = self.links.get(id) {
                    link.send(Bytes::copy_from_slice(request.bytes()));
                    written.insert(id);
                }
            }
            Action::Close(id) => self.links.close(id),
            // On a thread each, so that a name that hangs holds up no other. They are few at a time.
            Action::Resolve(name) => {
                let (host, answers) = (self.host, self.lookups.0.clone());
                let failure = Input::Resolved(name.clone(), None);
                let resolve = move || {
                    _ = answers.send(Input::Resolved(name.clone(), look_up(&name)));
                    host.service::<Service>().ring();
                };
                if threads::spawn("baton-resolve".into(), resolve).is_err() {
                    self.inputs.push(failure);
                }
            }
        }
    }

    fn lose(&mut self, id: LinkId, error: &io::Error) {
        log::debug!("A link has failed: {error}");
        self.links.close(id);
        self.inputs.push(Input::Closed(id));
    }

    fn publish(&self, events: Vec<Event>) {
        if events.is_empty() {
            return;
        }
        for Event {
            level,
            channel,
            text,
        } in &events
        {
            log::log!(*level, "{channel} {text}");
        }
        self.host.submit(self.host.all_shards(), move |db| {
            for Event { channel, text, .. } in events {
                db.publish(Topic::Channel, channel.as_bytes(), text.as_bytes());
            }
        });
    }
}
