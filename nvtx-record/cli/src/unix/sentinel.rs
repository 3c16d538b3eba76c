//! Tells a signal that was sent to this command alone from one that was sent to its whole process
//! group.
//!
//! The kernel does not say which it was. So a small process stays in the group with every signal
//! blocked, and is asked about each signal that we get. If it has that one too, so has the program.

use super::signal_set::{Signal, SignalSet, is_stopped, take_if_pending};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// It answers at once, unless someone has stopped it.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Any other answer is the signal's sender.
const NOT_GOT: i32 = -1;

pub(super) struct Sentinel {
    process: libc::pid_t,
    socket: UnixStream,
}

impl Sentinel {
    /// This process must have no other thread yet.
    pub(super) fn start() -> Option<Self> {
        let (socket, its_socket) = UnixStream::pair().ok()?;
        socket.set_read_timeout(Some(TIMEOUT)).ok()?;
        // SAFETY: with no other thread, the child may do anything.
        match unsafe { libc::fork() } {
            ..0 => None,
            0 => {
                drop(socket);
                serve(its_socket)
            }
            process => Some(Self { process, socket }),
        }
    }

    /// Whether it has got this signal from the same sender since it was last asked. `None` if it
    /// does not answer.
    pub(super) fn has_got(&mut self, signal: Signal) -> Option<bool> {
        // `SIGSTOP` cannot be blocked, so it may have been stopped with the group.
        if is_stopped(self.process) {
            return Some(false);
        }
        loop {
            let mut answer = [0; 4];
            self.socket.write_all(&[signal.number as u8]).ok()?;
            self.socket.read_exact(&mut answer).ok()?;
            match i32::from_ne_bytes(answer) {
                NOT_GOT => return Some(false),
                sender if sender == signal.sender => return Some(true),
                // That one never reached the command, as with `pkill -P`.
                _ => {}
            }
        }
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        // SAFETY: the calls take only numbers, and the id is ours until we have waited for it.
        unsafe {
            libc::kill(self.process, libc::SIGKILL);
            libc::waitpid(self.process, std::ptr::null_mut(), 0);
        }
    }
}

/// Answers until the command has gone.
fn serve(mut socket: UnixStream) -> ! {
    SignalSet::all().mask(libc::SIG_BLOCK);
    take_another_name();
    let mut question = [0];
    while socket.read_exact(&mut question).is_ok() {
        let got = take_if_pending(question[0].into());
        let answer = got.map_or(NOT_GOT, |signal| signal.sender);
        let _ = socket.write_all(&answer.to_ne_bytes());
    }
    // SAFETY: the call takes only a number.
    unsafe { libc::_exit(0) }
}

/// `pkill nvtx-record` must not reach the sentinel, or the program would be thought to have had the
/// signal.
#[cfg(target_os = "linux")]
fn take_another_name() {
    const NAME: &std::ffi::CStr = c"signal sentinel";
    unsafe extern "C" {
        static program_invocation_name: *mut u8;
    }
    let arguments: Vec<_> = std::env::args_os().collect();
    // SAFETY: the first argument is a C string, and the next string on the stack follows each. One
    // is wiped only if it is the argument that we expect there, and this process has no more use
    // for those.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, NAME.as_ptr());
        let (start, mut len) = (program_invocation_name, 0);
        for argument in &arguments {
            if std::ffi::CStr::from_ptr(start.add(len).cast()).to_bytes()
                != argument.as_encoded_bytes()
            {
                break;
            }
            len += argument.len() + 1;
        }
        start.write_bytes(0, len);
        start.copy_from(
            NAME.as_ptr().cast(),
            NAME.count_bytes().min(len.saturating_sub(1)),
        );
    }
}

#[cfg(not(target_os = "linux"))]
fn take_another_name() {}
