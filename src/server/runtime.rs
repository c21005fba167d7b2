//! What commands can ask of the threads.

use std::sync::OnceLock;

use bytes::Bytes;

use super::{logging, oom, process};
use crate::cluster::Cluster;
use crate::commands::{Address, Chore, Client, Db, Runtime};
use crate::config::{Config, UpdateError};
use crate::engine::{Engine, Inbox, Mail};
use crate::net::{self, Door};
use crate::persist::Persistence;
use crate::replication::Replication;
use crate::resp::Replies;
use crate::session;
use crate::tls::{Contexts, Tls};

pub struct ServerRuntime {
    pub inboxes: &'static [Inbox],
    pub door: &'static Door,
    pub metrics_door: Option<&'static Door>,
    pub first_worker: usize,
    /// It is made from the host, which has this.
    pub engine: &'static OnceLock<&'static Engine>,
}

impl Runtime for ServerRuntime {
    fn submit(&self, chore: Chore) {
        self.inboxes[self.first_worker + chore.shards.first()].post(Mail::Chore(chore));
    }

    fn answer(&self, to: Address, reply: Replies) {
        self.inboxes[to.thread as usize].post(Mail::Answer(to, reply));
    }

    fn send(&self, to: Address, bytes: Bytes) {
        self.inboxes[to.thread as usize].post(Mail::Stream(to, bytes));
    }

    fn dismiss(&self, client: Address) {
        self.inboxes[client.thread as usize].post(Mail::Dismiss(client));
    }

    fn disconnect(&self, client: Address) {
        self.inboxes[client.thread as usize].post(Mail::Disconnect(client));
    }

    fn describe(&self, db: &Db, client: &Client) -> String {
        session::describe(db, client)
    }

    fn turn_loop(&self) {
        net::turn_current_loop();
    }

    fn wake_loops(&self) {
        self.inboxes.iter().for_each(Inbox::wake);
    }

    fn release_replies(&self) {
        self.engine.wait().retire();
    }

    fn reconfigure(&self, db: &mut Db, new: &Config) -> Result<(), UpdateError> {
        let old = db.host().config.load_full();
        let outcome = self.rebind(&old, new).and_then(|()| self.apply(db, new));
        if outcome.is_err()
            && let Err(error) = self.rebind(new, &old)
        {
            log::warn!("The old addresses cannot be had again: {error}");
        }
        outcome
    }
}

impl ServerRuntime {
    fn rebind(&self, old: &Config, new: &Config) -> Result<(), UpdateError> {
        if (new.port, &new.bind) == (old.port, &old.bind) {
            return Ok(());
        }
        let name: &[u8] = if new.port == old.port {
            b"bind"
        } else {
            b"port"
        };
        for door in [self.door].into_iter().chain(self.metrics_door) {
            door.rebind(new)
                .map_err(|cause| UpdateError::refused(name, cause))?;
        }
        log::info!("Listening on {}", self.door.names());
        Ok(())
    }

    fn apply(&self, db: &mut Db, new: &Config) -> Result<(), UpdateError> {
        let old = db.config();
        let most = process::most_clients(self.engine.wait().feed_thread());
        if new.maxclients > most {
            let cause = format!(
                "The operating system is not able to handle the specified number of clients, try with {most}"
            );
            return Err(UpdateError::refused(b"maxclients", cause));
        }
        let reloaded = (new.tls_edits != old.tls_edits)
            .then(|| Contexts::load(new))
            .transpose();
        let reloaded = reloaded.map_err(|cause| UpdateError::refused(b"tls-*", cause))?;
        if new.dir != old.dir {
            std::env::set_current_dir(&new.dir)
                .map_err(|error| UpdateError::refused(b"dir", error))?;
        }
        if new.tcp_keepalive != old.tcp_keepalive {
            let refused = |error| UpdateError::refused(b"tcp-keepalive", error);
            self.door
                .set_keepalive(new.tcp_keepalive)
                .map_err(refused)?;
        }
        Persistence::of(db.host()).reconfigure(db, new)?;
        if let Some(contexts) = reloaded {
            db.host().service::<Tls>().install(contexts);
        }
        Replication::of(db.host()).reconfigure(db, new);
        Cluster::reconfigure(db);
        logging::configure(new);
        oom::adjust_score(new);
        Ok(())
    }
}
