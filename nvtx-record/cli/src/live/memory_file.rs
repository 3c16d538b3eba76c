//! The memory files that a program makes at our request.

use super::target::Target;
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

/// The kernel's number for the mount that a descriptor's file is on. No file system is asked.
fn mount_of(file: &impl AsRawFd) -> io::Result<String> {
    let about = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd()))?;
    let line = about.lines().find(|line| line.starts_with("mnt_id:"));
    Ok(line.ok_or(io::ErrorKind::Unsupported)?.into())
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
    let sample = memfd_create("sample", MemfdFlags::CLOEXEC)?;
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

/// Fixes its size, so that neither side can make the other fault, and with `also` more than that.
pub(super) fn seal(file: &File, also: SealFlag) -> io::Result<()> {
    let size = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL;
    fcntl(file, FcntlArg::F_ADD_SEALS(size | also))?;
    Ok(())
}
