//! Signals and permissions on Unix.
#![allow(unsafe_code)]

mod relay;
mod sentinel;
mod signal_set;

pub(crate) use relay::run_to_end;

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

/// Past a limit on file sizes, writing the trace is then an error and not our death.
pub(crate) fn survive_file_size_limit() {
    // SAFETY: the call takes only numbers.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// Ends this process with the program's exit code, or by the signal that killed it.
pub(crate) fn exit_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // SAFETY: these calls take only numbers. A core of ours would replace the program's.
        unsafe {
            libc::setrlimit(
                libc::RLIMIT_CORE,
                &libc::rlimit {
                    rlim_cur: 0,
                    rlim_max: 0,
                },
            );
            libc::signal(signal, libc::SIG_DFL);
        }
        signal_set::raise_unblocked(signal);
    }
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

/// Makes the folder, or checks that the one there is the user's alone.
pub(crate) fn make_private_folder(folder: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let metadata = folder.symlink_metadata()?;
    // SAFETY: the call takes nothing.
    let user = unsafe { libc::geteuid() };
    if !metadata.is_dir() || metadata.uid() != user || metadata.mode() & 0o077 != 0 {
        return Err(io::Error::other(
            "it is not private to you: name a new folder, or one of yours with mode 700",
        ));
    }
    Ok(())
}

/// The folders to try for one run's copy of the library, best first.
pub(crate) fn places_for_code(log: &Path) -> Vec<std::path::PathBuf> {
    [std::env::temp_dir(), log.into()]
        .into_iter()
        .filter(|folder| allows_code(folder))
        .collect()
}

/// False for a file system that is mounted `noexec`.
fn allows_code(folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    const NO_CODE: libc::c_ulong = libc::ST_NOEXEC;
    #[cfg(not(target_os = "linux"))]
    const NO_CODE: libc::c_ulong = 0;
    let Ok(folder) = CString::new(folder.as_os_str().as_bytes()) else {
        return false;
    };
    // SAFETY: a zeroed `statvfs` is valid, and the call only writes to it.
    unsafe {
        let mut about: libc::statvfs = std::mem::zeroed();
        libc::statvfs(folder.as_ptr(), &raw mut about) == 0 && about.f_flag & NO_CODE == 0
    }
}
