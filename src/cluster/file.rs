//! `nodes.conf` on the disk: replaced whole or not at all, and used by one server at a time.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::util::file;

pub struct NodesFile {
    path: PathBuf,
    /// Held open for its lock. Two servers with one file would be one node in two places.
    locked: File,
}

impl NodesFile {
    /// Returns its text too, which is empty if there was no file.
    pub fn open(path: &Path) -> io::Result<(Self, String)> {
        let (path, mut text) = (std::path::absolute(path)?, String::new());
        let mut locked = lock(&path)?;
        locked.read_to_string(&mut text)?;
        Ok((Self { path, locked }, text))
    }

    /// Returns once the text is on the disk.
    pub fn save(&mut self, text: &str) -> io::Result<()> {
        file::replace(&self.path, text.as_bytes(), 0o770)?;
        self.locked = lock(&self.path)?;
        Ok(())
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
