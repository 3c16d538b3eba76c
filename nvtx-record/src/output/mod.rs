//! Writes a trace or a summary so that nothing is destroyed on the way.
//!
//! A file is written apart, and takes the old one's place only once it is whole. A pipe, a device
//! or one of our own descriptors is written to as it is: never emptied, and opened only once.
#![allow(unsafe_code)]

mod claim;

pub use claim::{Claim, with_tag};

use crate::Error;
use nvtx_sys::__private::hash_of;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Where a path leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// A file that may not exist yet, with no link and no `..` in its path.
    File(PathBuf),
    /// A pipe or a device.
    Stream(PathBuf),
    /// A descriptor of this process's, as `/dev/stdout` and `/dev/fd/3` name them.
    Descriptor(i32),
}

impl Destination {
    /// Follows links, also to a file that is yet to be made.
    pub fn of(path: &Path) -> io::Result<Self> {
        const MAX_LINKS: usize = 40;
        let own_descriptors =
            ["/proc/self/fd", "/dev/fd"].map(|folder| Path::new(folder).canonicalize().ok());
        let last_byte = path.as_os_str().as_encoded_bytes().last();
        if last_byte.is_some_and(|&byte| std::path::is_separator(byte.into())) {
            return Err(ErrorKind::IsADirectory.into());
        }
        let mut path = std::path::absolute(path)?;
        // Windows has devices such as NUL in no folder.
        if cfg!(windows) && path.as_os_str().as_encoded_bytes().starts_with(br"\\.\") {
            return Ok(Self::Stream(path));
        }
        for _ in 0..MAX_LINKS {
            let (folder, name) = path
                .parent()
                .zip(path.file_name())
                .ok_or(ErrorKind::IsADirectory)?;
            let folder = folder.canonicalize()?;
            let number = name.to_str().and_then(|name| name.parse().ok());
            if let Some(number) =
                number.filter(|_| cfg!(unix) && own_descriptors.contains(&Some(folder.clone())))
            {
                return path.symlink_metadata().map(|_| Self::Descriptor(number));
            }
            let resolved = folder.join(name);
            match resolved.symlink_metadata() {
                Ok(found) if found.is_symlink() => path = folder.join(resolved.read_link()?),
                Ok(found) if found.is_dir() => return Err(ErrorKind::IsADirectory.into()),
                Ok(found) if !found.is_file() => return Ok(Self::Stream(resolved)),
                _ => return Ok(Self::File(resolved)),
            }
        }
        Err(io::Error::other("it is a loop of links"))
    }

    /// Checks that it can be written, and changes nothing.
    pub fn checked(path: &Path) -> Result<Self, Error> {
        let check = |destination: Self| match &destination {
            // The reader of a pipe would take its closing for the end.
            Self::Stream(_) => Ok(destination),
            _ => Output::open(&destination).map(|_| destination),
        };
        Self::of(path)
            .and_then(check)
            .map_err(Error::io("write", path))
    }

    /// The file that a descriptor is open on stands for it.
    fn path(&self) -> Option<PathBuf> {
        match self {
            Self::File(path) | Self::Stream(path) => Some(path.clone()),
            Self::Descriptor(number) => Path::new("/dev/fd")
                .join(number.to_string())
                .read_link()
                .ok(),
        }
    }

    /// Whether writing both would lose or mix them. Nothing can be lost in `/dev/null`.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (self == other || self.path().is_some() && self.path() == other.path())
            && *self != Self::Stream("/dev/null".into())
    }

    /// Refuses one of a log's files, and a new one that would be read as part of that log.
    pub fn refuse_if_in(&self, log: &Path) -> Result<(), Error> {
        let Some((path, log)) = self.path().zip(log.canonicalize().ok()) else {
            return Ok(());
        };
        let is_a_part = path.parent() == Some(&log)
            && path
                .extension()
                .is_some_and(|end| end == crate::format::EXTENSION);
        if path == log || is_a_part {
            return Err(Error::io("write", &path)(io::Error::other(
                "that is the log itself",
            )));
        }
        Ok(())
    }
}

/// An output that is being written. Dropping it leaves a file at its destination as it was.
#[derive(Debug)]
pub struct Output {
    file: File,
    draft: Option<Draft>,
}

#[derive(Debug)]
struct Draft {
    destination: PathBuf,
    /// Its name beside the destination, which on Linux it gets only when it is whole. So however
    /// the process ends, no half of it is left.
    path: PathBuf,
    has_name: bool,
}

impl Output {
    /// A pipe with no reader yet waits for one.
    pub fn open(destination: &Destination) -> io::Result<Self> {
        match destination {
            Destination::File(path) => Self::draft_for(path),
            Destination::Stream(path) => Ok(Self {
                file: File::options().write(true).open(path)?,
                draft: None,
            }),
            Destination::Descriptor(number) => Ok(Self {
                file: duplicate(*number)?,
                draft: None,
            }),
        }
    }

    fn draft_for(destination: &Path) -> io::Result<Self> {
        static DRAFTS: AtomicU32 = AtomicU32::new(0);
        if is_part_of_a_log(destination) {
            return Err(io::Error::other(
                "that is the log itself, or another recording's",
            ));
        }
        // A file that may not be written is not to be replaced either.
        let old = match File::options().append(true).open(destination) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened?.metadata()?),
        };
        let unique = hash_of((
            std::process::id(),
            DRAFTS.fetch_add(1, Relaxed),
            nvtx_tool::now(),
        ));
        let path = destination.with_file_name(format!(".nvtx-{unique:016x}.part"));
        let (file, has_name) = match destination.parent().and_then(nameless_file_in) {
            Some(file) => (file, false),
            None => (File::create_new(&path)?, true),
        };
        let _ = old.map(|old| file.set_permissions(old.permissions()));
        Ok(Self {
            file,
            draft: Some(Draft {
                destination: destination.into(),
                path,
                has_name,
            }),
        })
    }

    /// What to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Puts a file in its place, and gives its name, which the claim decides.
    pub fn finish(self, claim: &Claim) -> io::Result<PathBuf> {
        let Some(mut draft) = self.draft else {
            return Ok(claim.path().into());
        };
        if !draft.has_name {
            give_name(&self.file, &draft.path)?;
            draft.has_name = true;
        }
        drop(self.file);
        claim.settle(&draft.destination, |place| {
            match std::fs::rename(&draft.path, place) {
                // A file that is mounted into a container can only be written over, and a name
                // beside a link may be on another file system.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::ResourceBusy | ErrorKind::CrossesDevices
                    ) =>
                {
                    std::fs::copy(&draft.path, place).map(drop)
                }
                renamed => renamed,
            }
        })
    }
}

/// Whether it is a file of any log, or would be read as one.
fn is_part_of_a_log(file: &Path) -> bool {
    let ends_in = |path: &Path, ending: &str| path.extension().is_some_and(|end| end == ending);
    let is_named_so = ends_in(file, crate::format::EXTENSION)
        && file
            .parent()
            .is_some_and(|folder| ends_in(folder, "nvtxlog"));
    let mut start = [0; 8];
    let was_read = File::open(file).and_then(|mut file| file.read_exact(&mut start));
    is_named_so || was_read.is_ok() && start == *crate::format::MAGIC
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.has_name {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

#[cfg(unix)]
fn duplicate(number: i32) -> io::Result<File> {
    // SAFETY: the calls take only numbers, and the new descriptor is nobody else's.
    unsafe {
        if libc::fcntl(number, libc::F_GETFL) & libc::O_ACCMODE == libc::O_RDONLY {
            return Err(io::Error::other("it is open only for reading"));
        }
        match libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) {
            ..0 => Err(io::Error::last_os_error()),
            copy => Ok(std::os::fd::FromRawFd::from_raw_fd(copy)),
        }
    }
}

#[cfg(not(unix))]
fn duplicate(_: i32) -> io::Result<File> {
    Err(ErrorKind::Unsupported.into())
}

/// Not every file system has these, and naming one later takes `/proc`.
#[cfg(target_os = "linux")]
fn nameless_file_in(folder: &Path) -> Option<File> {
    use std::os::unix::fs::OpenOptionsExt;
    let file = File::options()
        .write(true)
        .custom_flags(libc::O_TMPFILE)
        .open(folder)
        .ok();
    file.filter(|_| Path::new("/proc/self/fd").exists())
}

#[cfg(target_os = "linux")]
fn give_name(file: &File, path: &Path) -> io::Result<()> {
    use std::ffi::CString;
    let from = CString::new(format!(
        "/proc/self/fd/{}",
        std::os::fd::AsRawFd::as_raw_fd(file)
    ))?;
    let to = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: both are C strings.
    match unsafe {
        libc::linkat(
            libc::AT_FDCWD,
            from.as_ptr(),
            libc::AT_FDCWD,
            to.as_ptr(),
            libc::AT_SYMLINK_FOLLOW,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(target_os = "linux"))]
fn nameless_file_in(_: &Path) -> Option<File> {
    None
}

#[cfg(not(target_os = "linux"))]
fn give_name(_: &File, _: &Path) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}
