//! Signals and permissions on Unix.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

const PASSED_ON: [c_int; 7] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];

static CHILD: AtomicI32 = AtomicI32::new(0);
/// A signal that came before there was a child to give it to.
static EARLY: AtomicI32 = AtomicI32::new(0);

extern "C" fn pass_on(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel gives a valid `info`, and `kill` may be called in a handler.
    unsafe {
        // The terminal sends its keys' signals to the child too, and no process is their sender.
        let from_terminal =
            matches!(signal, libc::SIGINT | libc::SIGQUIT) && (*info).si_pid() == 0 && (*info).si_code != 0;
        match CHILD.load(SeqCst) {
            0 => EARLY.store(signal, SeqCst),
            _ if from_terminal => {}
            child => _ = libc::kill(child, signal),
        }
    }
}

/// Sets the handler of each signal that we were not told to ignore, as by `nohup`.
fn handle_signals(handler: libc::sighandler_t) {
    for signal in PASSED_ON {
        // SAFETY: a zeroed `sigaction` is valid, and the handler fits `SA_SIGINFO`.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(signal, null(), &raw mut action) == 0 && action.sa_sigaction != libc::SIG_IGN {
                (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_RESTART);
                libc::sigaction(signal, &raw const action, null_mut());
            }
        }
    }
}

/// Runs the program, and passes on the signals that we get meanwhile. `started` is called once it runs.
pub(crate) fn run_to_end(command: &mut Command, started: impl FnOnce()) -> io::Result<ExitStatus> {
    handle_signals(pass_on as *const () as libc::sighandler_t);
    // If this came to us ignored, the kernel would discard the program's status.
    // SAFETY: the call takes only numbers.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let status = command.spawn().and_then(|mut child| {
        CHILD.store(child.id() as i32, SeqCst);
        if let signal @ 1.. = EARLY.load(SeqCst) {
            // SAFETY: the call takes only numbers.
            unsafe { libc::kill(child.id() as i32, signal) };
        }
        survive_file_size_limit();
        started();
        child.wait()
    });
    handle_signals(libc::SIG_DFL);
    status
}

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
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

/// Makes the folder, or checks that the one there is the user's alone.
pub(crate) fn make_private_folder(folder: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = folder.symlink_metadata()?;
    // SAFETY: the call takes nothing.
    if !metadata.is_dir() || metadata.uid() != unsafe { libc::geteuid() } || metadata.mode() & 0o077 != 0 {
        return Err(io::Error::other("it is not private to you: name a new folder, or one of yours with mode 700"));
    }
    Ok(())
}

/// The folders to try for one run's copy of the library, best first.
pub(crate) fn places_for_code(log: &Path) -> Vec<std::path::PathBuf> {
    [std::env::temp_dir(), log.into()].into_iter().filter(|folder| allows_code(folder)).collect()
}

/// False for a file system that is mounted `noexec`.
fn allows_code(folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    const NO_CODE: libc::c_ulong = libc::ST_NOEXEC;
    #[cfg(not(target_os = "linux"))]
    const NO_CODE: libc::c_ulong = 0;
    let Ok(folder) = CString::new(folder.as_os_str().as_bytes()) else { return false };
    // SAFETY: a zeroed `statvfs` is valid, and the call only writes to it.
    unsafe {
        let mut about: libc::statvfs = std::mem::zeroed();
        libc::statvfs(folder.as_ptr(), &raw mut about) == 0 && about.f_flag & NO_CODE == 0
    }
}
