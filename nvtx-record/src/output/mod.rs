//! Writes a trace or a summary so that nothing is destroyed on the way.
//!
//! A file is written apart, and takes the old one's place only once it is whole. A pipe, a device
//! or one of our own descriptors is written to as it is: never emptied, and opened only once.

mod claim;

pub use claim::{Claim, with_tag};

use crate::Error;
use nvtx_record_format::is_name_of_a_part;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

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
            if let Some(number) = number
                && own_descriptors.contains(&Some(folder.clone()))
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
        let is_a_part = path.parent() == Some(&log) && is_name_of_a_part(&path);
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
    /// For a file: the hidden one beside it that is written first, and its own path.
    draft: Option<(TempPath, PathBuf)>,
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
        let (file, draft) = tempfile::Builder::new()
            .prefix(".nvtx-")
            .suffix(".part")
            .make_in(destination.parent().unwrap_or(destination), |path| {
                File::create_new(path)
            })?
            .into_parts();
        if let Some(old) = old {
            let _ = file.set_permissions(old.permissions());
        }
        Ok(Self {
            file,
            draft: Some((draft, destination.into())),
        })
    }

    /// What to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Puts a file in its place, and gives its name, which the claim decides.
    pub fn finish(self, claim: &Claim) -> io::Result<PathBuf> {
        let Some((draft, destination)) = self.draft else {
            return Ok(claim.path().into());
        };
        drop(self.file);
        claim.settle(&destination, |place| {
            match std::fs::rename(&draft, place) {
                // A file that is mounted into a container can only be written over, and a name
                // beside a link may be on another file system.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::ResourceBusy | ErrorKind::CrossesDevices
                    ) =>
                {
                    std::fs::copy(&draft, place).map(drop)
                }
                renamed => renamed,
            }
        })
    }
}

/// Whether it is a file of any log, or would be read as one.
fn is_part_of_a_log(file: &Path) -> bool {
    let folders_ending = file.parent().and_then(Path::extension).unwrap_or_default();
    let is_named_so = folders_ending == "nvtxlog" && is_name_of_a_part(file);
    let mut start = [0; 8];
    let was_read = File::open(file).and_then(|mut file| file.read_exact(&mut start));
    is_named_so || was_read.is_ok() && start == *nvtx_record_format::MAGIC
}

#[cfg(unix)]
fn duplicate(number: i32) -> io::Result<File> {
    use rustix::fs::{OFlags, fcntl_getfl};
    // SAFETY: the user has named this descriptor, and `Destination::of` has found it open.
    #[allow(unsafe_code)]
    let descriptor = unsafe { std::os::fd::BorrowedFd::borrow_raw(number) };
    if fcntl_getfl(descriptor)? & OFlags::RWMODE == OFlags::RDONLY {
        return Err(io::Error::other("it is open only for reading"));
    }
    Ok(descriptor.try_clone_to_owned()?.into())
}

#[cfg(not(unix))]
fn duplicate(_: i32) -> io::Result<File> {
    Err(ErrorKind::Unsupported.into())
}
