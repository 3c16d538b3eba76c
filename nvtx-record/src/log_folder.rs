//! Where a log goes.

use crate::Error;
use crate::output::Destination;
use nvtx_record_format::settings::Settings;
use nvtx_record_writer::{check_folder, is_copy_on_write};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// A new folder `NAME-PID.nvtxlog`, which only its owner may read. Dropping this removes it.
#[derive(Debug)]
pub struct LogFolder {
    path: PathBuf,
    /// If the folder is not where users look for it, this leads there.
    link: Option<PathBuf>,
    /// Only this process removes it, or with 0, none.
    owner: u32,
}

impl LogFolder {
    /// Checks that the trace can be written, without changing it, and makes a folder for copies of
    /// logs: in `chosen`, or else beside the trace.
    pub fn for_copies(trace: &Path, chosen: Option<&Path>) -> Result<Self, Error> {
        let is_file = matches!(Destination::checked(trace)?, Destination::File(_));
        match chosen {
            Some(parent) => {
                std::fs::create_dir_all(parent).map_err(Error::io("create", parent))?;
                Self::inside(parent, trace)
            }
            None if is_file => Self::inside(trace.parent().unwrap_or(trace), trace),
            None => Self::inside(&std::env::temp_dir(), trace),
        }
    }

    /// The same for logs that programs map. Unless a folder is `chosen`, a ring goes into memory if
    /// there is plenty, and any log goes elsewhere if the trace's file system cannot map it safely.
    /// If that takes it into memory, the size limit is lowered, unless the user has set it.
    pub fn for_recording(
        trace: &Path,
        chosen: Option<&Path>,
        settings: &mut Settings,
    ) -> Result<Self, Error> {
        let usual = Self::for_copies(trace, chosen)?;
        let mappable = check_folder(&usual.path);
        let mut others = Vec::new();
        if chosen.is_none() && settings.ring.is_some_and(has_memory_for) {
            others.push(PathBuf::from(IN_MEMORY));
        }
        if chosen.is_none() && (mappable.is_err() || usual.is_copy_on_write()) {
            let mut temporary = [std::env::temp_dir(), "/var/tmp".into(), IN_MEMORY.into()];
            // A disk has more room.
            temporary.sort_by_key(|folder| free_memory_in(folder).is_some());
            // A container's /dev/shm is too small to be worth leaving a disk for.
            let has_room =
                |folder: &PathBuf| free_memory_in(folder).is_none_or(|free| free >> 30 > 0);
            let temporary = temporary
                .into_iter()
                .filter(|folder| mappable.is_err() || has_room(folder));
            others.extend(temporary);
        }
        for parent in others {
            if let Ok(mut other) = Self::inside(&parent, trace)
                && !other.is_copy_on_write()
                && check_folder(&other.path).is_ok()
            {
                if let Some(free) = free_memory_in(&other.path)
                    && settings.max_bytes.is_none()
                {
                    settings.max_bytes = Some(settings.size_limit().min(free / 4));
                }
                let link = usual.path.clone();
                drop(usual);
                if link_folder(&other.path, &link).is_ok() {
                    other.link = Some(link);
                }
                return Ok(other);
            }
        }
        let explain = |error: io::Error| {
            let remedy = "a log needs a file system with shared mappings";
            io::Error::new(error.kind(), format!("{error}; {remedy}"))
        };
        mappable
            .map_err(explain)
            .map_err(Error::io("record in", &usual.path))?;
        Ok(usual)
    }

    fn inside(parent: &Path, trace: &Path) -> Result<Self, Error> {
        /// A longer name would leave no room in a file's name for the rest.
        const LONGEST_STEM: usize = 200;
        let stem = trace.file_stem().filter(|stem| stem.len() <= LONGEST_STEM);
        let owner = std::process::id();
        let mut number = owner;
        loop {
            let mut name = stem.unwrap_or("nvtx".as_ref()).to_owned();
            name.push(format!("-{number}.nvtxlog"));
            let path = parent.join(name);
            let path = std::path::absolute(&path).map_err(Error::io("create", &path))?;
            match nvtx_record_format::private_folder().create(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                Err(error) => return Err(Error::io("create", &path)(error)),
                Ok(()) => {
                    return Ok(Self {
                        path,
                        link: None,
                        owner,
                    });
                }
            }
        }
    }

    /// A recording on such a file system stops for good once that has been full.
    fn is_copy_on_write(&self) -> bool {
        std::fs::File::open(&self.path).is_ok_and(|folder| is_copy_on_write(&folder))
    }

    /// It is absolute.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Leaves the log for later, beside the trace if it can be copied there. Gives its path.
    pub fn keep(mut self) -> PathBuf {
        if let Some(link) = self.link.clone()
            && let Ok(mut copy) = Self::inside(link.parent().unwrap_or(&link), &link)
            && nvtx_record_convert::copy_log(&self.path, &copy.path).is_ok()
        {
            drop(self);
            copy.owner = 0;
            return match std::fs::rename(&copy.path, &link) {
                Ok(()) => link,
                Err(_) => copy.path.clone(),
            };
        }
        self.owner = 0;
        self.path.clone()
    }
}

impl Drop for LogFolder {
    fn drop(&mut self) {
        if self.owner == std::process::id() {
            let _ = std::fs::remove_dir_all(&self.path);
            let _ = self.link.as_ref().map(std::fs::remove_file);
        }
    }
}

const IN_MEMORY: &str = "/dev/shm";

/// Each process has a ring of its own, and the program may need that file system too.
fn has_memory_for(ring: u64) -> bool {
    free_memory_in(IN_MEMORY.as_ref()).is_some_and(|free| free / 16 >= ring)
}

/// `None` unless the folder is on a tmpfs.
#[cfg(target_os = "linux")]
#[allow(
    clippy::unnecessary_cast,
    reason = "the types differ between platforms"
)]
fn free_memory_in(folder: &Path) -> Option<u64> {
    const TMPFS: u32 = 0x0102_1994;
    let about = rustix::fs::statfs(folder).ok()?;
    let free = (about.f_bavail as u64).saturating_mul(about.f_bsize as u64);
    (about.f_type as u32 == TMPFS).then_some(free)
}

#[cfg(not(target_os = "linux"))]
fn free_memory_in(_: &Path) -> Option<u64> {
    None
}

fn link_folder(folder: &Path, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(folder, link);
    #[cfg(windows)]
    return std::os::windows::fs::symlink_dir(folder, link);
}
