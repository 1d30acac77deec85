//! The process's own limits: descriptors and the allocator.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Kept for the journal, the metadata, directory syncs, links and the admin port.
const RESERVED_FILES: usize = 160;

/// More open segment files than this bring no gain.
const MAX_SEGMENT_FILES: usize = 16_384;

const MAX_WATCHERS: usize = 1024;

/// How many descriptors each use may take, so that neither can starve the other.
pub struct FileShares {
    pub segments: usize,
    pub connections: usize,
    /// Those that wait for readiness on the admin port.
    pub watchers: usize,
}

pub fn share_out_files() -> FileShares {
    let limit = getrlimit(Resource::Nofile);
    let raised = Rlimit { current: limit.maximum, ..limit };
    let granted = setrlimit(Resource::Nofile, raised).map_or(limit, |()| raised).current;
    let usable =
        granted.map_or(usize::MAX, |count| count as usize).saturating_sub(RESERVED_FILES).max(48);
    let segments = (usable / 3).min(MAX_SEGMENT_FILES);
    let watchers = (usable / 16).min(MAX_WATCHERS);
    FileShares { segments, connections: usable - segments - watchers, watchers }
}

/// By default glibc maps and unmaps every request-sized buffer, which costs more than receiving
/// into it, and reserves 64 MiB of address space for each thread.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
pub fn tune_allocator() {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let settings = [
        (libc::M_ARENA_MAX, cores as i32),
        (libc::M_MMAP_THRESHOLD, 8 << 20),
        (libc::M_TRIM_THRESHOLD, 16 << 20),
    ];
    for (setting, value) in settings {
        // SAFETY: `mallopt` takes two integers, and no other thread has been started yet.
        unsafe { libc::mallopt(setting, value) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn tune_allocator() {}
