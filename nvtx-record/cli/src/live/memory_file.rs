//! The memory files that a program makes at our request.
#![allow(unsafe_code)]

use super::process::Target;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;

/// The kernel's number for the mount that a descriptor's file is on. No file system is asked.
fn mount_of(file: &File) -> io::Result<String> {
    let about = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd()))?;
    about
        .lines()
        .find(|line| line.starts_with("mnt_id:"))
        .map(String::from)
        .ok_or(io::ErrorKind::Unsupported.into())
}

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// Opens one of the process's descriptors, but only if it is an empty memory file.
///
/// The process chose the number, and could have anything there: a file that only we may write, or a
/// device. So it is first opened as a mere reference, which does nothing, and checked through that.
pub(super) fn open(process: &Target, descriptor: i32) -> io::Result<File> {
    let reference = File::options()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(process.path(&format!("fd/{descriptor}")))?;
    // SAFETY: the name is a C string, and the new descriptor is nobody else's.
    let sample = unsafe {
        File::from_raw_fd(checked(
            libc::syscall(libc::SYS_memfd_create, c"sample".as_ptr(), 1) as _,
        )?)
    };
    let path = format!("/proc/self/fd/{}", reference.as_raw_fd());
    let is_ours = std::fs::read_link(&path)?
        .to_string_lossy()
        .starts_with("/memfd:nvtx-record-");
    if !is_ours || mount_of(&reference)? != mount_of(&sample)? || reference.metadata()?.len() != 0 {
        return Err(io::Error::other(
            "the process offered something other than an empty memory file",
        ));
    }
    File::options()
        .read(true)
        .write(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
}

/// Fixes its size, so that neither side can make the other fault. With `and_contents`, those too.
pub(super) fn seal(file: &File, and_contents: bool) -> io::Result<()> {
    let seals = libc::F_SEAL_SHRINK
        | libc::F_SEAL_GROW
        | libc::F_SEAL_SEAL
        | if and_contents { libc::F_SEAL_WRITE } else { 0 };
    // SAFETY: the call takes only numbers.
    checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) }).map(drop)
}

/// Frees the memory of all but the first `kept` bytes, in our time and not the program's.
pub(super) fn free_after(file: &File, kept: u32) {
    let len = file
        .metadata()
        .map_or(0, |metadata| metadata.len())
        .saturating_sub(kept.into());
    let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
    // SAFETY: the call takes only numbers.
    unsafe { libc::fallocate64(file.as_raw_fd(), mode, kept.into(), len as i64) };
}
