//! `nodes.conf` on the disk: replaced whole or not at all, and used by one server at a time.
//!
//! What a node has promised is synced at once. The rest waits for the next tick, because resharding
//! changes the file several times for each slot.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{NodeId, View};
use crate::util::file;

const MODE: u32 = 0o770;

/// The file's text, and the part of it that other nodes rely on.
pub struct Draft {
    text: String,
    promises: Promises,
}

/// A node's ID, its primary, and its epochs: the current one, its claims', and its last vote's.
type Promises = (NodeId, Option<NodeId>, [u64; 3]);

impl Draft {
    pub fn of(view: &View) -> Self {
        let myself = view.myself();
        let epochs = [
            view.current_epoch,
            myself.config_epoch,
            view.last_vote_epoch,
        ];
        Self {
            text: view.to_file(),
            promises: (myself.id, myself.primary, epochs),
        }
    }
}

pub struct NodesFile {
    path: PathBuf,
    /// Held open for its lock. Two servers with one file would be one node in two places.
    locked: File,
    synced: Option<Promises>,
    /// The directory, while the last save is yet to be synced.
    unsynced: Option<File>,
}

impl NodesFile {
    /// Returns its text too, which is empty if there was no file.
    pub fn open(path: &Path) -> io::Result<(Self, String)> {
        let (path, mut text) = (std::path::absolute(path)?, String::new());
        let mut locked = lock(&path)?;
        locked.read_to_string(&mut text)?;
        let (synced, unsynced) = (None, None);
        Ok((
            Self {
                path,
                locked,
                synced,
                unsynced,
            },
            text,
        ))
    }

    pub fn save(&mut self, Draft { text, promises }: Draft) -> io::Result<()> {
        self.unsynced = match self.synced.replace(promises) == Some(promises) {
            true => Some(file::replace_unsynced(&self.path, text.as_bytes(), MODE)?),
            false => file::replace(&self.path, text.as_bytes(), MODE).map(|()| None)?,
        };
        self.locked = lock(&self.path)?;
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        match self.unsynced.take() {
            Some(directory) => self.locked.sync_all().and_then(|()| directory.sync_all()),
            None => Ok(()),
        }
    }
}

fn lock(path: &Path) -> io::Result<File> {
    let file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(io::Error::other("another server is using it")),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Address, Node, NodeFlags};

    #[test]
    fn a_vote_is_synced_at_once_and_a_moving_slot_later() {
        let directory = tempfile::tempdir().unwrap();
        let (mut file, _) = NodesFile::open(&directory.path().join("nodes.conf")).unwrap();
        let id = NodeId::random(&mut fastrand::Rng::new());
        let mut view = View::new(Node::new(id, NodeFlags::MYSELF, Address::default(), 0));
        let mut is_synced_at_once = |view: &View| {
            file.save(Draft::of(view)).unwrap();
            assert_eq!(std::fs::read_to_string(&file.path).unwrap(), view.to_file());
            file.unsynced.is_none()
        };
        assert!(is_synced_at_once(&view));
        view.importing.insert(1, id);
        assert!(!is_synced_at_once(&view));
        view.last_vote_epoch += 1;
        assert!(is_synced_at_once(&view));
    }
}
