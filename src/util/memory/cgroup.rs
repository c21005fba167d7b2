//! The limit on memory that a container or a service manager has set.

use std::fs;
use std::path::Path;

/// `None` unless it is below what the machine has.
pub fn limit() -> Option<usize> {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let limit = memory_limit(&membership, Path::new("/sys/fs/cgroup"));
    limit.filter(|&limit| limit < super::installed())
}

/// The lowest limit of the groups that `membership` names and of those above them. A container
/// may see its own group at `root`, whatever its name.
fn memory_limit(membership: &str, root: &Path) -> Option<usize> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (controllers, "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let read = |group: &Path| {
            let text = fs::read_to_string(root.join(mount).join(group).join(file));
            text.ok()?.trim().parse().ok()
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups.filter_map(read).min()
    };
    membership.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_lowest_limit_in_either_version() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("system.slice/memory.max", "3000\n"),
            ("system.slice/baton.service/memory.max", "max\n"),
            ("user.slice/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "2000\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        for (membership, limit) in [
            ("0::/system.slice/baton.service\n", Some(3000)),
            ("0::/user.slice\n", None),
            ("5:cpu:/\n4:memory:/docker/unseen\n0::/\n", Some(2000)),
            ("", None),
        ] {
            assert_eq!(memory_limit(membership, root.path()), limit, "{membership}");
        }
    }
}
