//! Gets a log's file from `nvtx-record run`, for a process that may not make one in the log's
//! folder. It may be another user's, or see that folder read-only.

use std::ffi::{OsStr, OsString, c_int};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

const VARIABLE: &str = "NVTX_RECORD_SOCKET";
/// The command may have been stopped.
const TIMEOUT: Duration = Duration::from_secs(2);

/// A process with more seccomp filters than the command might be killed for opening a socket. So the
/// variable begins with the command's count. `None` if the kernel does not tell this thread's.
fn prefix() -> Option<String> {
    let status = std::fs::read("/proc/thread-self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let value = |key| status.lines().find_map(|line| line.strip_prefix(key));
    match value("Seccomp:").map(str::trim) {
        None | Some("0") => Some("0:".into()),
        Some(_) => Some(format!("{}:", value("Seccomp_filters:")?.trim())),
    }
}

/// The environment variable that leads a child to this socket, and its value.
pub fn handout_variable(socket: &Path) -> Option<(&'static str, OsString)> {
    let mut value = OsString::from(prefix()?);
    value.push(socket);
    Some((VARIABLE, value))
}

/// An empty file in the log's folder.
pub(super) fn ask() -> Option<File> {
    let value = std::env::var_os(VARIABLE)?;
    let socket = value.as_bytes().strip_prefix(prefix()?.as_bytes())?;
    let stream = UnixStream::connect(OsStr::from_bytes(socket)).ok()?;
    stream.set_read_timeout(Some(TIMEOUT)).ok()?;
    crate::system::without_signals(|| receive_file(&stream))
}

fn receive_file(stream: &UnixStream) -> Option<File> {
    /// A control message with room for one descriptor.
    #[repr(C)]
    struct Control {
        header: libc::cmsghdr,
        descriptor: c_int,
    }
    let mut byte = 0_u8;
    let mut data = libc::iovec {
        iov_base: (&raw mut byte).cast(),
        iov_len: 1,
    };
    // SAFETY: both structs may be zeros, and the call writes only to the buffers that it is given.
    // A descriptor that arrives is new, so nothing else owns it.
    unsafe {
        let (mut message, mut control): (libc::msghdr, Control) = std::mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
        message.msg_control = (&raw mut control).cast();
        message.msg_controllen = size_of::<Control>() as _;
        let len = libc::recvmsg(stream.as_raw_fd(), &raw mut message, libc::MSG_CMSG_CLOEXEC);
        let has_descriptor = len == 1
            && message.msg_flags & libc::MSG_CTRUNC == 0
            && control.header.cmsg_type == libc::SCM_RIGHTS;
        has_descriptor.then(|| File::from_raw_fd(control.descriptor))
    }
}
