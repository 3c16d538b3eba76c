//! Runs the program so that it gets each signal just as it would without us: once, and with its own
//! settings.

use super::signal_set::{Signal, SignalSet, is_pending, raise_unblocked, take_if_pending};
use super::witness::Witness;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// No system has a signal with a higher number.
const LAST_SIGNAL: libc::c_int = 128;

static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust ignores `SIGPIPE` before `main` begins, so what we were given has to be read earlier than
/// that.
#[used]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func")
)]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: a `sigaction` may be zeros, and the call only writes it.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, std::ptr::null(), &raw mut action);
            action
        };
        WAS_SIGPIPE_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
    }
    note
};

/// Runs the program, and passes on the signals that we get meanwhile. `started` is given its id
/// once it runs. This process must have no other thread yet.
pub(crate) fn run_to_end(
    command: &mut Command,
    started: impl FnOnce(u32),
) -> io::Result<ExitStatus> {
    // The terminal stops a whole job with these two, and we are to stop with it.
    let relayed = SignalSet::all_but(&[libc::SIGTTIN, libc::SIGTTOU]);
    let old_mask = relayed.mask(libc::SIG_BLOCK);
    // If this stayed ignored, the kernel would discard the program's status.
    // SAFETY: the call takes only numbers.
    let old_sigchld = unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let old_sigpipe = if WAS_SIGPIPE_IGNORED.load(Relaxed) {
        libc::SIG_IGN
    } else {
        libc::SIG_DFL
    };
    // SAFETY: these calls may be made between `fork` and `exec`.
    unsafe {
        command.pre_exec(move || {
            libc::signal(libc::SIGCHLD, old_sigchld);
            libc::signal(libc::SIGPIPE, old_sigpipe);
            old_mask.mask(libc::SIG_SETMASK);
            Ok(())
        })
    };
    let witness = Witness::start();
    let status = command.spawn().and_then(|program| {
        super::survive_file_size_limit();
        started(program.id());
        Relay { program, witness }.until_end(&relayed)
    });
    // What ended the program must not go on to end the conversion.
    (1..=LAST_SIGNAL).for_each(|signal| while take_if_pending(signal) {});
    old_mask.mask(libc::SIG_SETMASK);
    status
}

struct Relay {
    program: Child,
    /// Without one, every signal is passed on.
    witness: Option<Witness>,
}

impl Relay {
    fn until_end(mut self, relayed: &SignalSet) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.program.try_wait()? {
                return Ok(status);
            }
            if let Some(signal) = relayed
                .take()
                .filter(|signal| signal.number != libc::SIGCHLD)
            {
                self.pass_on(signal);
            }
        }
    }

    fn pass_on(&mut self, signal: Signal) {
        let program = self.program.id() as libc::pid_t;
        // SAFETY: the calls take only numbers.
        let is_in_our_group = unsafe { libc::getpgid(program) == libc::getpgrp() };
        if !(self.was_sent_to_group(signal) && is_in_our_group) {
            signal.send_to(program);
        }
        if signal.number == libc::SIGTSTP && !is_pending(libc::SIGCONT) {
            raise_unblocked(libc::SIGTSTP);
        }
    }

    fn was_sent_to_group(&mut self, signal: Signal) -> bool {
        let Some(witness) = self
            .witness
            .as_mut()
            .filter(|witness| !witness.is_stopped())
        else {
            return false;
        };
        let Some(has_got) = witness.has_got(signal.number) else {
            self.witness = None;
            return false;
        };
        // In a burst, the witness may have counted as one what we count as two.
        while has_got && signal.can_merge() && take_if_pending(signal.number) {
            witness.has_got(signal.number);
        }
        has_got
    }
}
