//! The directory of the append-only file, which one process at a time may have.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use super::manifest::{Manifest, Part};
use crate::config::Config;
use crate::persist::disk::{self, Disk, Draft};

pub struct Directory {
    pub path: PathBuf,
    /// What the name of each file starts with.
    pub stem: OsString,
    _lock: File,
}

impl Directory {
    /// Creates it if need be, and locks it. A process that was just killed may take a moment to let
    /// go, which `patience` allows for.
    pub fn open(config: &Config, patience: Duration) -> io::Result<Self> {
        let path = config.dir.join(&config.appenddirname);
        if !path.is_dir() {
            DirBuilder::new().mode(0o700).create(&path)?;
            disk::sync_directory_of(&path)?;
        }
        let (lock, began) = (File::open(&path)?, Instant::now());
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) if began.elapsed() < patience => {
                    thread::sleep(Duration::from_millis(2));
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(io::Error::other("another process is using it"));
                }
                // Some network file systems lock only files that are open for writing.
                Err(TryLockError::Error(error)) => {
                    log::warn!("Cannot lock {}: {error}", path.display());
                    break;
                }
            }
        }
        Ok(Self {
            path,
            stem: config.appendfilename.clone().into(),
            _lock: lock,
        })
    }

    pub fn path_of(&self, part: &Part) -> PathBuf {
        self.path.join(&part.name)
    }

    pub fn manifest_path(&self) -> PathBuf {
        self.path.join(self.name(".manifest"))
    }

    /// Where a new base is written.
    pub fn base_draft_path(&self) -> PathBuf {
        self.path.join(self.name(".base.temp"))
    }

    pub fn next_base(&self, manifest: &Manifest) -> Part {
        self.part_after(manifest.base.as_ref(), "base.rdb")
    }

    pub fn next_increment(&self, manifest: &Manifest) -> Part {
        self.part_after(manifest.increments.last(), "incr.aof")
    }

    pub fn read_manifest(&self) -> io::Result<Option<Manifest>> {
        match fs::read(self.manifest_path()) {
            Ok(text) => Manifest::parse(&text).map(Some).map_err(io::Error::other),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The files that it lists must exist.
    pub fn write_manifest(&self, disk: &Disk, manifest: &Manifest) -> io::Result<()> {
        let mut draft = Draft::create(disk, self.path.join(self.name(".manifest.temp")))?;
        draft.write_all(manifest.to_text().as_bytes())?;
        draft.sync()?;
        draft.commit(&self.manifest_path())
    }

    /// Removes the files of the manifest's history. One that cannot be removed stays listed.
    pub fn remove_history(&self, disk: &Disk, manifest: &mut Manifest) -> io::Result<()> {
        let listed = manifest.history.len();
        manifest.history.retain(|part| {
            let warn = |error: &_| log::warn!("Cannot remove {}: {error}", part.name.display());
            disk::remove(&self.path_of(part)).inspect_err(warn).is_err()
        });
        match manifest.history.len() < listed {
            true => self.write_manifest(disk, manifest),
            false => Ok(()),
        }
    }

    fn part_after(&self, last: Option<&Part>, suffix: &str) -> Part {
        let sequence = last.map_or(1, |last| last.sequence + 1);
        let name = self.name(&format!(".{sequence}.{suffix}"));
        Part { name, sequence }
    }

    fn name(&self, suffix: &str) -> OsString {
        OsString::from_iter([&*self.stem, suffix.as_ref()])
    }
}
