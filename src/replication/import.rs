//! A replica's side of a full sync: the primary's snapshot takes the place of its data.
//!
//! The primary may die at any byte, and this replica be promoted. So the old data is kept until all
//! of the new has arrived: beside it if memory allows, and otherwise by way of a file. Only
//! `repl-diskless-load flushdb` gives that up.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::handshake::Framing;
use super::history::{History, Position};
use super::wire::{Purpose, Wire};
use super::{Attempt, Phase, export};
use crate::commands::{Conditions, Host};
use crate::config::DisklessLoad;
use crate::persist::{Dataset, Persistence};
use crate::util::memory;

/// Loads the snapshot that comes next on the wire, which holds the stream up to `end`.
pub fn load(
    attempt: &Arc<Attempt>,
    wire: &mut BufReader<Wire>,
    end: Position,
    framing: Framing,
) -> io::Result<()> {
    let host = attempt.replication.host;
    log::info!("Full resync from master: {}:{}", end.id, end.offset);
    if let Framing::Length(len) = framing {
        attempt.snapshot_len.store(len, Relaxed);
    }
    attempt.received.store(wire.buffer().len() as u64, Relaxed);
    attempt.enter(Phase::Loading)?;
    wire.get_mut().purpose = Purpose::Snapshot;

    let import = Import {
        attempt,
        end,
        framing,
    };
    let choice = host.config.load().repl_diskless_load;
    if choice == DisklessLoad::Swapdb || has_room_for_a_copy(host) {
        import.beside_old_data(wire)
    } else if choice == DisklessLoad::Flushdb {
        import.after_dropping_old_data(wire)
    } else {
        let mut file = Persistence::of(host).scratch_file()?;
        copy_framed(wire, framing, &mut file)?;
        file.rewind()?;
        let (capacity, wire) = (wire.capacity(), wire.get_mut());
        import.after_dropping_old_data(BufReader::with_capacity(capacity, Saved { file, wire }))
    }
}

/// The primary's data is taken to be about as large as this server's.
fn has_room_for_a_copy(host: &Host) -> bool {
    let (used, limit) = (memory::used(), host.config.load().maxmemory);
    (limit == 0 || used <= limit / 2) && memory::available().is_none_or(|free| used <= free)
}

struct Import<'a> {
    attempt: &'a Arc<Attempt>,
    end: Position,
    framing: Framing,
}

impl Import<'_> {
    fn beside_old_data(&self, source: impl BufRead) -> io::Result<()> {
        let host = self.attempt.replication.host;
        log::info!("MASTER <-> REPLICA sync: Loading DB in memory");
        let dataset = read_framed(source, self.framing, |from| Dataset::read(from, host))?;
        let (keys, database) = (dataset.keys, export::stream_database(&dataset, host));
        let database = database.ok_or_else(|| io::Error::other("`databases` is too low"))?;
        self.install(dataset, History::starting_at(self.end, database))?;
        // Otherwise a crash would bring the old data back, and once promoted, hand it to replicas.
        host.was_replaced.store(true, Relaxed);
        log::info!("MASTER <-> REPLICA sync: Finished with success, {keys} keys");
        Ok(())
    }

    fn after_dropping_old_data(&self, source: impl BufRead) -> io::Result<()> {
        let host = self.attempt.replication.host;
        log::warn!("There is no memory for two datasets, so the old one goes first");
        // With no data it is like a replica that has never synced, which a cluster does not elect.
        (self.attempt).edit(|state| {
            state
                .upstream
                .iter_mut()
                .for_each(|it| it.status.since = None)
        })?;
        host.set_condition(Conditions::LOADING, true);
        let dropped = self.install(Dataset::default(), History::unknown(0));
        let outcome = dropped.and_then(|()| self.beside_old_data(source));
        host.set_condition(Conditions::LOADING, false);
        outcome
    }

    /// Replaces the data and its history, in one step, and waits for that to retire.
    fn install(&self, dataset: Dataset, history: History) -> io::Result<()> {
        let (attempt, (done, outcome)) = (self.attempt.clone(), crossbeam_channel::bounded(1));
        let host = attempt.replication.host;
        host.submit(host.all_shards(), move |db| {
            let installed = attempt.check().and_then(|()| {
                (Persistence::of(db.host()).replace_data(db, dataset)).map_err(io::Error::other)
            });
            attempt.replication.on_retiring(db, move |state| {
                if installed.is_ok() {
                    state.replace_history(history);
                }
                _ = done.send(installed);
            });
        });
        outcome.recv().expect("every chore runs")
    }
}

/// A snapshot that has all arrived, whose sender waits to hear that it has been loaded.
struct Saved<'w, 'a> {
    file: File,
    wire: &'w mut Wire<'a>,
}

impl Read for Saved<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wire.keep_alive();
        self.file.read(buffer)
    }
}

/// Copies a snapshot and its mark, unread. A primary sends nothing after a mark until it is answered.
fn copy_framed(source: &mut impl BufRead, framing: Framing, to: &mut impl Write) -> io::Result<()> {
    let mark = match framing {
        Framing::Length(len) => return io::copy(&mut source.take(len), to).map(drop),
        Framing::Mark(mark) => mark,
    };
    let mut tail = Vec::new();
    while !tail.ends_with(&mark) {
        let bytes = source.fill_buf()?;
        let len = bytes.len();
        if len == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        to.write_all(bytes)?;
        tail.drain(..tail.len().saturating_sub(mark.len()));
        tail.extend_from_slice(&bytes[len.saturating_sub(mark.len())..]);
        source.consume(len);
    }
    Ok(())
}

/// Has `load` read one snapshot, and checks that it ends where its framing says.
fn read_framed<T>(
    mut source: impl BufRead,
    framing: Framing,
    load: impl FnOnce(&mut dyn BufRead) -> Result<T, String>,
) -> io::Result<T> {
    let (loaded, ends_well) = match framing {
        Framing::Length(len) => {
            let mut snapshot = source.take(len);
            let loaded = load(&mut snapshot).map_err(io::Error::other)?;
            (loaded, snapshot.limit() == 0)
        }
        Framing::Mark(mark) => {
            let (loaded, mut end) = (load(&mut source).map_err(io::Error::other)?, mark);
            source.read_exact(&mut end)?;
            (loaded, end == mark)
        }
    };
    let misfit = || io::Error::other("the snapshot does not end where the primary said");
    ends_well.then_some(loaded).ok_or_else(misfit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_found_however_it_is_cut() {
        let mark = [b'7'; 40];
        let whole = [&[b'7'; 39][..], b"snapshot", &mark].concat();
        for piece in 1..=whole.len() {
            let copy = |bytes, to: &mut Vec<u8>| {
                let mut source = BufReader::with_capacity(piece, bytes);
                copy_framed(&mut source, Framing::Mark(mark), to)
            };
            let mut file = Vec::new();
            copy(&whole[..], &mut file).unwrap();
            assert_eq!(file, whole);
            assert!(copy(&whole[..whole.len() - 1], &mut file).is_err());
        }
    }
}
