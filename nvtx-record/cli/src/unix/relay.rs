//! Runs the program so that it gets each signal just as it would without us: once, and with its own
//! settings.

use super::sentinel::Sentinel;
use super::signal_set::{
    Signal, SignalSet, is_pending, is_stopped, take_any_pending, take_if_pending,
};
use std::collections::VecDeque;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A sender that goes through the processes one by one, as Slurm and systemd do, gets this long to
/// reach the sentinel.
const GRACE: Duration = Duration::from_millis(10);
/// How often new signals are looked for while others are held.
const POLL: Duration = Duration::from_micros(500);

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
    let old_mask = SignalSet::all().mask(libc::SIG_BLOCK);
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
    let sentinel = Sentinel::start();
    let status = command.spawn().and_then(|program| {
        super::survive_file_size_limit();
        started(program.id());
        let relay = Relay {
            program,
            sentinel,
            held: VecDeque::new(),
            stop: None,
            has_sent_stop: false,
        };
        relay.until_end()
    });
    // What ended the program must not go on to end the conversion.
    while take_any_pending().is_some() {}
    old_mask.mask(libc::SIG_SETMASK);
    status
}

struct Relay {
    program: Child,
    /// Without one, every signal is passed on.
    sentinel: Option<Sentinel>,
    /// The signals that the sentinel has not had yet, each with the time at which it is passed on.
    held: VecDeque<(Signal, Instant)>,
    /// The stop signal that we got, until the job is continued.
    stop: Option<libc::c_int>,
    /// Whether we have passed one on. It may have overtaken the group's `SIGCONT`.
    has_sent_stop: bool,
}

impl Relay {
    fn until_end(mut self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.program.try_wait()? {
                return Ok(status);
            }
            let signal = if self.held.is_empty() {
                self.stop_with_program();
                SignalSet::all().take()
            } else {
                take_any_pending()
            };
            match signal {
                // The kernel says that the program has ended or stopped.
                Some(Signal {
                    number: libc::SIGCHLD,
                    sender: 0,
                    ..
                }) => {}
                Some(signal) => self.receive(signal),
                None => std::thread::sleep(POLL),
            }
            self.pass_on_what_is_due();
        }
    }

    fn id(&self) -> libc::pid_t {
        self.program.id() as libc::pid_t
    }

    fn receive(&mut self, signal: Signal) {
        // Stopping and continuing cancel each other here, as they do in the kernel.
        if signal.is_stop() {
            self.stop = Some(signal.number);
            self.held.retain(|(held, _)| held.number != libc::SIGCONT);
        } else if signal.number == libc::SIGCONT {
            self.stop = None;
            self.held.retain(|(held, _)| !held.is_stop());
        }
        let has_reached_program = self.has_reached_program(signal);
        if signal.number == libc::SIGCONT && std::mem::take(&mut self.has_sent_stop) {
            signal.send_to(self.id());
        } else if !has_reached_program {
            self.held.push_back((signal, Instant::now() + GRACE));
        }
    }

    fn pass_on_what_is_due(&mut self) {
        while let Some(&(signal, due)) = self.held.front()
            && due <= Instant::now()
        {
            self.held.pop_front();
            let is_cancelled = signal.is_stop() && is_pending(libc::SIGCONT);
            if !is_cancelled && !self.has_reached_program(signal) {
                self.has_sent_stop |= signal.is_stop();
                signal.send_to(self.id());
            }
        }
    }

    /// Whether it was sent to our whole group, and the program is in that.
    fn has_reached_program(&mut self, signal: Signal) -> bool {
        let Some(sentinel) = &mut self.sentinel else {
            return false;
        };
        let Some(has_got) = sentinel.has_got(signal) else {
            self.sentinel = None;
            return false;
        };
        // In a burst, the sentinel may have counted as one what we count as two.
        while has_got
            && signal.can_merge()
            && let Some(again) = take_if_pending(signal.number)
        {
            sentinel.has_got(again);
        }
        // SAFETY: the calls take only numbers.
        has_got && unsafe { libc::getpgid(self.id()) == libc::getpgrp() }
    }

    /// A shell sees the job stop only if we do. A program that handles the signal goes on, and then
    /// so do we.
    fn stop_with_program(&mut self) {
        let is_due = |_: &_| is_stopped(self.id()) && !is_pending(libc::SIGCONT);
        let Some(stop) = self.stop.filter(is_due) else {
            return;
        };
        self.stop = None;
        // It is raised while it is blocked, so that any later `SIGCONT` cancels it. An earlier one
        // shows in the program.
        // SAFETY: the call takes only a number.
        unsafe { libc::raise(stop) };
        if is_stopped(self.id()) {
            SignalSet::of(stop)
                .mask(libc::SIG_UNBLOCK)
                .mask(libc::SIG_SETMASK);
        } else {
            take_if_pending(stop);
        }
    }
}
