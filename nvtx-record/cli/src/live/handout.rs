//! Lets `nvtx-record run` record processes that cannot write to the log's folder, such as those of
//! another user. They connect to a socket, and are sent a new file in that folder.
//!
//! The socket's name is the key. It is only in the program's environment.

use nix::sys::socket::{ControlMessage, MsgFlags, getsockopt, sendmsg, sockopt::PeerCredentials};
use std::fs::{Permissions, set_permissions};
use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub(crate) struct Handout(UnixListener);

impl Handout {
    /// Makes the socket beside the library, whose folder must still be private. Afterwards anybody
    /// can read the library, and nobody else can change or list the folder.
    pub(crate) fn offer(library: &Path, program: &mut Command) -> io::Result<Self> {
        let mut key = [0; 8];
        rustix::rand::getrandom(&mut key, rustix::rand::GetRandomFlags::empty())?;
        // Anybody can see in /proc/net/unix which name a socket had first.
        let first = library.with_file_name("socket");
        let secret = library.with_file_name(format!("{:x}", u64::from_ne_bytes(key)));
        let listener = UnixListener::bind(&first)?;
        std::fs::rename(first, &secret)?;
        let folder = library.with_file_name("");
        for (path, mode) in [(&*secret, 0o666), (library, 0o644), (&folder, 0o711)] {
            set_permissions(path, Permissions::from_mode(mode))?;
        }
        program.envs(nvtx_record_writer::handout_variable(&secret));
        Ok(Self(listener))
    }

    /// Serves until this process ends.
    pub(crate) fn serve(self, log: PathBuf) {
        std::thread::spawn(move || {
            for stream in self.0.incoming() {
                // `Unreached` names a process that gets nothing.
                if stream.and_then(|stream| send_file(&stream, &log)).is_err() {
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        });
    }
}

fn send_file(stream: &UnixStream, log: &Path) -> io::Result<()> {
    let process = getsockopt(stream, PeerCredentials)?.pid() as u32;
    let (file, path) = nvtx_record_writer::create_file(log, process)?;
    let descriptors = [file.as_raw_fd()];
    let sent = sendmsg::<()>(
        stream.as_raw_fd(),
        &[IoSlice::new(&[0])],
        &[ControlMessage::ScmRights(&descriptors)],
        MsgFlags::MSG_NOSIGNAL,
        None,
    );
    if sent.is_err() {
        std::fs::remove_file(path)?;
    }
    Ok(())
}
