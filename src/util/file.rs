//! Replacing a small file so that a crash leaves the old one or the new one.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

/// A link is followed. The file keeps its owner, if the process may give it, and the bits of its mode
/// that are also in `widest`, as it may now hold a password. A new file is the owner's only.
pub fn replace(path: &Path, contents: &[u8], widest: u32) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let directory = path.parent().unwrap_or(&path);
    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    if let Ok(old) = fs::metadata(&path) {
        let file = draft.as_file();
        let has_group = fchown(file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(file, None, Some(old.gid())))
            .is_ok();
        let kept = if has_group { widest } else { widest & 0o700 };
        file.set_permissions(Permissions::from_mode(old.mode() & kept))?;
    }
    draft.write_all(contents)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    File::open(directory)?.sync_all()
}
