//! The disk and the limit on open files.

use std::path::Path;

use bytesize::ByteSize;
use rustix::fs::{Access, access, statvfs};
use rustix::process::{Resource, getrlimit};

use super::Finding;
use crate::config::Config;

/// With fewer, a site of a usual size runs short of connections, or keeps reopening segments.
const ENOUGH_FILES: u64 = 16_384;

pub fn check(config: &Config) -> Vec<Finding> {
    vec![disk(&config.instance.data_dir, config.flow.min_free_disk), files()]
}

fn disk(dir: &Path, min_free: u64) -> Finding {
    let subject = format!("the data directory {}", dir.display());
    // A start makes it.
    let existing = dir.ancestors().find(|it| it.exists()).unwrap_or(Path::new("."));
    let disk = match access(existing, Access::WRITE_OK).and_then(|()| statvfs(existing)) {
        Ok(disk) => disk,
        Err(error) => {
            let found = format_args!("cannot be written: {}", std::io::Error::from(error));
            return Finding::failure(
                subject,
                found,
                "give it to the instance's user, or correct instance.data_dir",
            );
        }
    };
    let (free, size) = (disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize);
    let found = format!("has {} free of {}", ByteSize(free), ByteSize(size));
    let cure = "free some space, grow the disk, or shorten some topics' retention";
    if free <= min_free {
        let found = format_args!(
            "{found}, and flow.min_free_disk is {}, so no records are taken",
            ByteSize(min_free)
        );
        Finding::failure(subject, found, cure)
    } else if is_in_memory(existing) {
        let found = "is in memory, so a restart of the machine loses every record";
        Finding::warning(subject, found, "set instance.data_dir to a directory on a disk")
    } else if free - min_free < size / 20 {
        Finding::warning(subject, found, cure)
    } else {
        Finding::ok(subject, found)
    }
}

#[cfg(target_os = "linux")]
fn is_in_memory(dir: &Path) -> bool {
    rustix::fs::statfs(dir).is_ok_and(|it| it.f_type == libc::TMPFS_MAGIC)
}

#[cfg(not(target_os = "linux"))]
fn is_in_memory(_: &Path) -> bool {
    false
}

/// An instance raises its soft limit to the hard one.
fn files() -> Finding {
    const SUBJECT: &str = "open files";
    match getrlimit(Resource::Nofile).maximum {
        Some(limit) if limit < ENOUGH_FILES => {
            let found =
                format_args!("the limit is {limit}, and under two thirds of those are for clients");
            let cure = format_args!(
                "raise the hard limit to {ENOUGH_FILES} or more, with LimitNOFILE or `ulimit -Hn`"
            );
            Finding::warning(SUBJECT, found, cure)
        }
        Some(limit) => Finding::ok(SUBJECT, format_args!("the limit is {limit}")),
        None => Finding::ok(SUBJECT, "there is no limit"),
    }
}
