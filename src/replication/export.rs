//! Snapshots as replication sees them: sent to replicas, and stamped with their place in the stream.
//!
//! A snapshot is sent at the pace of the slowest replica that shares it, but only for as long as no
//! client has to wait for that. Past that point it piles up in the replica's output buffer, whose
//! limit drops the replica.

use std::io::{self, BufWriter, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use bytes::Bytes;
use crossbeam_channel::Receiver;

use super::Replication;
use super::history::{History, Id, Position};
use super::source::Delivery;
use crate::commands::{Address, Db, Host, Readers};
use crate::engine::MAX_SNAPSHOT_BACKLOG;
use crate::persist::{Aux, Dataset, Lineage, Persistence, REPLICATION_ID, Snapshot};
use crate::util::number::parse_i64;

const OFFSET: &str = "repl-offset";
const DATABASE: &str = "repl-stream-db";

const CHUNK_BYTES: usize = 128 << 10;
/// How much of a snapshot a replica's connection may hold unsent.
const WINDOW_BYTES: usize = 4 << 20;
/// How often a transfer that waits looks at whether it should.
const REVIEW: Duration = Duration::from_millis(1);

fn stamp(position: Position, database: u16) -> Aux {
    vec![
        (DATABASE, database.to_string()),
        (REPLICATION_ID, position.id.to_string()),
        (OFFSET, position.offset.to_string()),
    ]
}

fn stamp_of(history: &History) -> Aux {
    let position = history.position();
    position.map_or_else(Aux::new, |position| stamp(position, history.database))
}

/// The database that is selected where the snapshot ends, if this server has it.
pub fn stream_database(dataset: &Dataset, host: &Host) -> Option<u16> {
    let index = dataset.fact(DATABASE).and_then(parse_i64).unwrap_or(0);
    let index = u16::try_from(index.max(0)).ok();
    index.filter(|&index| usize::from(index) < host.config.load().databases)
}

impl Lineage for Replication {
    fn stamp(&'static self, db: &mut Db) -> Receiver<Aux> {
        let (done, outcome) = crossbeam_channel::bounded(1);
        self.on_retiring(db, move |state| {
            _ = done.send(stamp_of(&state.source.history))
        });
        outcome
    }

    fn stamp_if_still(&self) -> Aux {
        let state = self.state.lock();
        match state.is_still() {
            true => stamp_of(&state.source.history),
            false => Aux::new(),
        }
    }

    fn resume_from(&'static self, db: &mut Db, dataset: &Dataset) {
        let id = dataset.fact(REPLICATION_ID).and_then(Id::parse);
        let offset = dataset.fact(OFFSET).and_then(parse_i64);
        let (Some(id), Some(Ok(offset)), Some(database)) = (
            id,
            offset.map(u64::try_from),
            stream_database(dataset, self.host),
        ) else {
            return;
        };
        let mut history = History::starting_at(Position { id, offset }, database);
        if db.config().replicaof.is_none() {
            // It may have written more under that ID than the snapshot holds.
            history.branch(Id::random());
            self.host.set_journal_reader(Readers::REPLICAS, true);
        }
        self.on_retiring(db, |state| state.replace_history(history));
    }

    fn export(&'static self, db: &mut Db, snapshot: Snapshot) -> Box<dyn FnOnce() + Send> {
        let dialect = snapshot.preface.style.dialect;
        let (begun, delivery) = crossbeam_channel::bounded(1);
        self.on_retiring(db, move |state| {
            _ = begun.send(state.source.begin_snapshot(dialect, &state.config))
        });
        Box::new(move || {
            if let Some(delivery) = delivery.recv().expect("every step retires")
                && let Err(error) = self.deliver(snapshot, &delivery)
            {
                log::warn!("Cannot send a snapshot to replicas: {error}");
                let why = "its snapshot has failed";
                self.edit(|state| {
                    (state.source).drop_where(why, |r| delivery.to.contains(&r.address))
                });
            }
        })
    }
}

impl Replication {
    fn deliver(&self, mut snapshot: Snapshot, delivery: &Delivery) -> io::Result<()> {
        let target = if delivery.is_streamed {
            "replicas sockets"
        } else {
            "disk"
        };
        log::info!("Starting BGSAVE for SYNC with target: {target}");
        (snapshot.preface.aux).extend(stamp(delivery.position, delivery.database));
        if !delivery.has_functions {
            snapshot.preface.libraries.clear();
        }
        let mut transfer = Transfer {
            replication: self,
            to: delivery.to.iter().map(|&to| (to, Arc::default())).collect(),
            chunk: Vec::new(),
        };
        if delivery.is_streamed {
            let mark = Id::random();
            write!(transfer, "$EOF:{mark}\r\n")?;
            transfer.flush()?;
            snapshot.stream_into(&mut transfer, delivery.has_keys)?;
            write!(transfer, "{mark}")?;
        } else {
            let mut file = BufWriter::new(Persistence::of(self.host).scratch_file()?);
            snapshot.stream_into(&mut file, delivery.has_keys)?;
            let mut file = file.into_inner()?;
            write!(transfer, "${}\r\n", file.stream_position()?)?;
            file.rewind()?;
            io::copy(&mut file, &mut transfer)?;
        }
        // The last bytes are never empty, and go under the same lock that lets an answer to them in.
        let last = Bytes::from(transfer.chunk);
        self.edit(|state| {
            for &(to, _) in &transfer.to {
                state.source.send_snapshot(to, last.clone());
                state
                    .source
                    .end_snapshot(to, delivery.is_streamed, Instant::now());
                log::info!(
                    "Synchronization with replica client id #{} succeeded",
                    to.id
                );
            }
        });
        Ok(())
    }
}

/// Writes to the connections of replicas.
struct Transfer<'a> {
    replication: &'a Replication,
    /// Each with the bytes that it has yet to be sent.
    to: Vec<(Address, Arc<AtomicUsize>)>,
    chunk: Vec<u8>,
}

/// A chunk on its way to one replica. It is dropped once the kernel has all of it.
struct InFlight {
    chunk: Bytes,
    unsent: Arc<AtomicUsize>,
    writer: Thread,
}

impl AsRef<[u8]> for InFlight {
    fn as_ref(&self) -> &[u8] {
        &self.chunk
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.unsent.fetch_sub(self.chunk.len(), Relaxed);
        self.writer.unpark();
    }
}

impl Transfer<'_> {
    fn wait_for_room(&self) {
        let (host, began) = (self.replication.host, Instant::now());
        let config = host.config.load_full();
        let limit = config.replica_output_limit();
        let limits = [limit.hard, limit.soft]
            .into_iter()
            .filter(|&limit| limit > 0);
        let window = limits.fold(WINDOW_BYTES, |window, limit| window.min(limit / 2));
        // The others must not time out while they wait for one that has stalled.
        let patience = Duration::from_secs(config.repl_timeout) / self.to.len().clamp(1, 2) as u32;
        for (to, unsent) in &self.to {
            while unsent.load(Relaxed) > window
                && host.snapshot_backlog.load(Relaxed) < MAX_SNAPSHOT_BACKLOG / 2
                && !host.needs_flushed_room()
            {
                if began.elapsed() > patience {
                    let why = "it has stopped taking its snapshot";
                    let is_meant = |replica: &mut super::source::Replica| replica.address == *to;
                    return (self.replication).edit(|state| state.source.drop_where(why, is_meant));
                }
                thread::park_timeout(REVIEW);
            }
        }
    }
}

impl Write for Transfer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.chunk.len() == CHUNK_BYTES {
            self.flush()?;
        }
        let taken = bytes.len().min(CHUNK_BYTES - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.wait_for_room();
        let chunk = Bytes::from(std::mem::replace(
            &mut self.chunk,
            Vec::with_capacity(CHUNK_BYTES),
        ));
        self.replication.edit(|state| {
            self.to.retain(|(to, unsent)| {
                unsent.fetch_add(chunk.len(), Relaxed);
                let owner = InFlight {
                    chunk: chunk.clone(),
                    unsent: unsent.clone(),
                    writer: thread::current(),
                };
                state.source.send_snapshot(*to, Bytes::from_owner(owner))
            });
        });
        match self.to.is_empty() {
            true => Err(io::Error::other("no replica is left to take it")),
            false => Ok(()),
        }
    }
}
