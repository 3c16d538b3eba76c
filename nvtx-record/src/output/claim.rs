//! Keeps runs that happen at the same time from replacing each other's outputs.
//!
//! A run notes what is at its output's name when it begins, and in the end replaces only that. If
//! another run has written there meanwhile, it takes a name of its own. Looking and renaming happen
//! under a lock, which is a file made exclusively, since that works on network file systems too.

use nvtx_support::hash_of;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// A lock is held for a few system calls, so one this old was left by a process that died.
const ABANDONED: Duration = Duration::from_secs(60);
const OPEN_ELSEWHERE_TIMEOUT: Duration = Duration::from_secs(2);

/// The name that an output is to get, and what it may replace there.
#[derive(Clone, Debug)]
pub struct Claim {
    path: PathBuf,
    may_replace: MayReplace,
    /// What goes into the name if that is taken.
    tag: String,
    /// What this rank left under that tagged name in an earlier job.
    may_replace_tagged: MayReplace,
}

#[derive(Clone, Debug)]
enum MayReplace {
    Anything,
    Nothing,
    Only(FileVersion),
}

/// Tells one version of a file from the next.
#[derive(Clone, Debug, PartialEq)]
struct FileVersion {
    modified: SystemTime,
    len: u64,
    inode: u64,
}

impl FileVersion {
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&metadata);
        #[cfg(not(unix))]
        let inode = 0;
        Some(Self {
            modified: metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH),
            len: metadata.len(),
            inode,
        })
    }
}

impl Claim {
    /// For an output that replaces whatever is there in the end.
    pub fn replacing(path: &Path) -> Self {
        Self {
            path: path.into(),
            may_replace: MayReplace::Anything,
            tag: String::new(),
            may_replace_tagged: MayReplace::Nothing,
        }
    }

    /// For an output that replaces only the file that is there now, and not even that if it was
    /// written after `job_began`. The ranks of a job count as running at one time, however late one
    /// of them starts.
    pub fn new(path: &Path, job_began: Option<SystemTime>) -> Self {
        let older = FileVersion::of(path)
            .filter(|version| job_began.is_none_or(|began| version.modified < began));
        let tag = nvtx_record_format::ranks::own().map_or_else(
            || std::process::id().to_string(),
            |rank| format!("rank{rank}"),
        );
        let earlier_jobs = FileVersion::of(&with_tag(path, &tag))
            .filter(|version| job_began.is_some_and(|began| version.modified < began));
        Self {
            path: path.into(),
            may_replace: older.map_or(MayReplace::Nothing, MayReplace::Only),
            tag,
            may_replace_tagged: earlier_jobs.map_or(MayReplace::Nothing, MayReplace::Only),
        }
    }

    /// The name that was asked for.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Has `put` move the output to `file`, which is where the path leads, or else to a free name
    /// beside the path. Gives the name that it got.
    pub(super) fn settle(
        &self,
        file: &Path,
        put: impl Fn(&Path) -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        if put_if(file, &self.may_replace, &put)? {
            return Ok(self.path.clone());
        }
        let mut attempt = 1;
        loop {
            let tag = if attempt == 1 {
                self.tag.clone()
            } else {
                format!("{}-{attempt}", self.tag)
            };
            let other = with_tag(&self.path, &tag);
            let may_replace = if attempt == 1 {
                &self.may_replace_tagged
            } else {
                &MayReplace::Nothing
            };
            let is_file_or_free = other
                .symlink_metadata()
                .map_or(true, |found| found.is_file());
            if is_file_or_free && put_if(&other, may_replace, &put)? {
                return Ok(other);
            }
            attempt += 1;
        }
    }
}

/// `NAME-TAG.EXTENSION`.
pub fn with_tag(path: &Path, tag: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{tag}"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

/// Says whether it did. Windows refuses to replace a file, or to make one that was just removed,
/// while another process has that open, as other runs and virus scanners do for a moment.
fn put_if(
    file: &Path,
    may_replace: &MayReplace,
    put: impl Fn(&Path) -> io::Result<()>,
) -> io::Result<bool> {
    let began = Instant::now();
    loop {
        match try_put_if(file, may_replace, &put) {
            Err(error)
                if cfg!(windows)
                    && error.kind() == ErrorKind::PermissionDenied
                    && began.elapsed() < OPEN_ELSEWHERE_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            outcome => return outcome,
        }
    }
}

fn try_put_if(
    file: &Path,
    may_replace: &MayReplace,
    put: impl Fn(&Path) -> io::Result<()>,
) -> io::Result<bool> {
    let expected = match may_replace {
        MayReplace::Anything => return put(file).map(|()| true),
        MayReplace::Nothing => None,
        MayReplace::Only(version) => Some(version),
    };
    let lock = file.with_file_name(format!(".nvtx-{:016x}.lock", hash_of(file.file_name())));
    if FileVersion::of(&lock)
        .is_some_and(|lock| lock.modified.elapsed().is_ok_and(|age| age > ABANDONED))
    {
        let _ = std::fs::remove_file(&lock);
    }
    match File::create_new(&lock) {
        Ok(_) => {}
        // Another run is putting its output there right now.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
        Err(error) => return Err(error),
    }
    let is_free = FileVersion::of(file).is_none_or(|found| Some(&found) == expected);
    let outcome = if is_free {
        put(file).map(|()| true)
    } else {
        Ok(false)
    };
    let _ = std::fs::remove_file(&lock);
    outcome
}

#[cfg(all(test, windows))]
mod tests {
    use super::*;
    use std::cell::Cell;

    #[test]
    fn a_file_that_is_open_elsewhere_for_a_moment_is_still_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let (old, new) = (folder.path().join("old"), folder.path().join("new"));
        std::fs::write(&old, "old").unwrap();
        std::fs::write(&new, "new").unwrap();
        let reader = Cell::new(File::open(&old).ok());
        let name = Claim::new(&old, None).settle(&old, |place| {
            let _open_until_after_the_first_try = reader.take();
            std::fs::rename(&new, place)
        });
        assert_eq!(name.unwrap(), old);
        assert_eq!(std::fs::read(&old).unwrap(), b"new");
    }
}
