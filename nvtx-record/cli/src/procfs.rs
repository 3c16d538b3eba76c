//! What `/proc` says of other processes. Where there is none, nothing is known.

use procfs_core::FromRead;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// A name in such a file may be any bytes.
pub(crate) fn read_text(path: impl AsRef<Path>) -> std::io::Result<String> {
    Ok(String::from_utf8_lossy(&std::fs::read(path)?).into())
}

/// The processes in `/proc`, or the threads in a process's `task`.
pub(crate) fn ids_in(folder: impl AsRef<Path>) -> impl Iterator<Item = u32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

#[derive(Clone)]
pub(crate) struct Process {
    pub(crate) id: u32,
    /// At most 15 bytes of it.
    pub(crate) name: String,
    pub(crate) parent: u32,
    /// When it began, in hundredths of a second since the boot.
    pub(crate) start: u64,
}

impl Process {
    pub(crate) fn of(id: u32) -> Option<Self> {
        let stat = procfs_core::process::Stat::from_file(format!("/proc/{id}/stat")).ok()?;
        Some(Self {
            id,
            name: stat.comm,
            parent: stat.ppid as u32,
            start: stat.starttime,
        })
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        ids_in("/proc").filter_map(Self::of)
    }

    /// Its parent, its grandparent and so on.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        /// Ids that are used again meanwhile could make a loop.
        const MAX_DEPTH: usize = 64;
        std::iter::successors(Self::of(self.parent), |last| Self::of(last.parent)).take(MAX_DEPTH)
    }

    /// At most two hundredths of a second too early.
    pub(crate) fn began(&self) -> Option<SystemTime> {
        let now = SystemTime::now();
        let uptime = procfs_core::Uptime::from_file("/proc/uptime").ok()?.uptime;
        let age = uptime + 0.01 - self.start as f64 / 100.0;
        now.checked_sub(Duration::try_from_secs_f64(age).ok()?)
    }

    /// A variable's value when the process began.
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        let environment = read_text(format!("/proc/{}/environ", self.id)).ok()?;
        let mut entries = environment.split('\0');
        entries.find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.into()))
    }
}

/// The id of the newest process or thread.
#[cfg(target_os = "linux")]
pub(crate) fn newest_id() -> Option<u32> {
    use std::os::unix::fs::FileExt;
    static FILE: std::sync::LazyLock<Option<std::fs::File>> =
        std::sync::LazyLock::new(|| std::fs::File::open("/proc/loadavg").ok());
    let mut line = [0; 128];
    let len = FILE.as_ref()?.read_at(&mut line, 0).ok()?;
    str::from_utf8(&line[..len])
        .ok()?
        .split_whitespace()
        .last()?
        .parse()
        .ok()
}

/// That of this thread, in nanoseconds.
#[cfg(target_os = "linux")]
pub(crate) fn own_cpu_time() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
