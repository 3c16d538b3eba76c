//! Signals and permissions on Unix. Passing signals on uses the C library directly, because nix has
//! no real-time signals, and does not say who sent one.
#![allow(unsafe_code)]

mod interruptions;
mod relay;
mod sentinel;
mod signal_set;

pub(crate) use interruptions::Interruptions;
pub(crate) use relay::run_to_end;

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, Signal, signal};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

/// Past a limit on file sizes, writing the trace is then an error and not our death.
pub(crate) fn survive_file_size_limit() {
    // SAFETY: the call takes only numbers.
    let _ = unsafe { signal(Signal::SIGXFSZ, SigHandler::SigIgn) };
}

/// Ends this process with the program's exit code, or by the signal that killed it.
pub(crate) fn exit_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // A core of ours would replace the program's.
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        // SAFETY: the call takes only numbers.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
        signal_set::raise_unblocked(signal);
    }
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

/// Makes the folder, or checks that the one there is the user's alone.
pub(crate) fn make_private_folder(folder: &Path) -> io::Result<()> {
    nvtx_record_format::private_folder()
        .recursive(true)
        .create(folder)?;
    let (metadata, user) = (folder.symlink_metadata()?, nix::unistd::geteuid());
    if !metadata.is_dir() || metadata.uid() != user.as_raw() || metadata.mode() & 0o077 != 0 {
        return Err(io::Error::other(
            "it is not private to you: name a new folder, or one of yours with mode 700",
        ));
    }
    Ok(())
}

/// The folders to try for one run's copy of the library, best first.
pub(crate) fn places_for_code(log: &Path) -> Vec<PathBuf> {
    let mut folders = vec![std::env::temp_dir(), log.into()];
    folders.retain(|folder| allows_code(folder));
    folders
}

/// False for a file system that is mounted `noexec`.
fn allows_code(folder: &Path) -> bool {
    let about = nix::sys::statvfs::statvfs(folder);
    #[cfg(target_os = "linux")]
    if about.is_ok_and(|about| {
        about
            .flags()
            .contains(nix::sys::statvfs::FsFlags::ST_NOEXEC)
    }) {
        return false;
    }
    about.is_ok()
}

/// Frees all of a log but its header, which says that the recording is over. A program may keep the
/// file mapped.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn free_chunks(log: &File) {
    #[cfg(target_os = "linux")]
    if let Ok(metadata) = log.metadata() {
        use nix::fcntl::{FallocateFlags, fallocate};
        let mode = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        let header = nvtx_record_format::v3::header::BYTES;
        let len = metadata
            .len()
            .try_into()
            .unwrap_or(libc::off_t::MAX - header as libc::off_t);
        let _ = fallocate(log, mode, header as _, len);
    }
}

/// Whether there is no such process any more.
pub(crate) fn has_ended(process: u32) -> bool {
    let id = nix::unistd::Pid::from_raw(process.clamp(1, i32::MAX as u32) as i32);
    nix::sys::signal::kill(id, None) == Err(nix::errno::Errno::ESRCH)
}
