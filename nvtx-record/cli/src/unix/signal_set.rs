//! Sets of signals, and taking blocked signals one at a time. All of this may be used after `fork`.

use std::ffi::c_int;

#[derive(Clone, Copy)]
pub(super) struct SignalSet(libc::sigset_t);

/// A signal that was taken.
#[derive(Clone, Copy)]
pub(super) struct Signal {
    pub(super) number: c_int,
    /// The process that sent it, or 0 if the kernel did or that is not known.
    pub(super) sender: libc::pid_t,
    /// What `sigqueue` sent with it.
    #[cfg(target_os = "linux")]
    value: Option<libc::sigval>,
}

impl SignalSet {
    fn made_by(fill: impl FnOnce(*mut libc::sigset_t) -> c_int) -> Self {
        // SAFETY: a `sigset_t` may be zeros, and then it is empty.
        let mut set = unsafe { std::mem::zeroed() };
        fill(&raw mut set);
        Self(set)
    }

    pub(super) fn of(signal: c_int) -> Self {
        // SAFETY: the call writes only the set.
        Self::made_by(|set| unsafe { libc::sigaddset(set, signal) })
    }

    pub(super) fn all() -> Self {
        // SAFETY: the call writes only the set.
        Self::made_by(|set| unsafe { libc::sigfillset(set) })
    }

    /// Changes this thread's mask, as `SIG_BLOCK` and its like say, and gives the old one.
    pub(super) fn mask(&self, how: c_int) -> Self {
        // SAFETY: the call reads one set and writes the other.
        Self::made_by(|old| unsafe { libc::pthread_sigmask(how, &raw const self.0, old) })
    }

    /// Waits for one of these signals, which must be blocked. `None` if the wait was interrupted.
    pub(super) fn take(&self) -> Option<Signal> {
        self.take_within(None)
    }

    /// For a signal that was seen to be waiting. `SIGCONT` and the stop signals cancel each other,
    /// so it may have gone since.
    fn take_now(&self) -> Option<Signal> {
        // SAFETY: a `timespec` is numbers.
        self.take_within(Some(&unsafe { std::mem::zeroed() }))
    }

    #[cfg(target_os = "linux")]
    fn take_within(&self, limit: Option<&libc::timespec>) -> Option<Signal> {
        let limit = limit.map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: a `siginfo_t` may be zeros. It has a sender if a process sent it, and a value if
        // it was queued.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let number = libc::sigtimedwait(&raw const self.0, &raw mut info, limit);
            let has_sender = matches!(info.si_code, libc::SI_USER | libc::SI_QUEUE);
            (number > 0).then(|| Signal {
                number,
                sender: if has_sender { info.si_pid() } else { 0 },
                value: (info.si_code == libc::SI_QUEUE).then(|| info.si_value()),
            })
        }
    }

    /// Not every system can limit the wait.
    #[cfg(not(target_os = "linux"))]
    fn take_within(&self, _: Option<&libc::timespec>) -> Option<Signal> {
        let mut number = 0;
        // SAFETY: the call reads the set and writes the number.
        (unsafe { libc::sigwait(&raw const self.0, &raw mut number) } == 0)
            .then_some(Signal { number, sender: 0 })
    }
}

impl Signal {
    pub(super) fn send_to(self, process: libc::pid_t) {
        // SAFETY: the calls take only numbers.
        unsafe {
            #[cfg(target_os = "linux")]
            if let Some(value) = self.value {
                libc::sigqueue(process, self.number, value);
                return;
            }
            libc::kill(process, self.number);
        }
    }

    /// Whether it stops a process that has not asked otherwise. `SIGSTOP` cannot be taken.
    pub(super) fn is_stop(self) -> bool {
        matches!(self.number, libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU)
    }

    /// Real-time signals queue up. Of any other, several that wait at once count as one.
    pub(super) fn can_merge(self) -> bool {
        self.number < 32
    }
}

/// The lowest signal from `first` on that is blocked and waiting.
fn first_pending(first: c_int) -> Option<c_int> {
    /// No system has a signal with a higher number.
    const LAST_SIGNAL: c_int = 128;
    // SAFETY: the calls only write and read the set.
    unsafe {
        let pending = SignalSet::made_by(|set| libc::sigpending(set));
        (first..=LAST_SIGNAL).find(|&signal| libc::sigismember(&raw const pending.0, signal) == 1)
    }
}

pub(super) fn is_pending(signal: c_int) -> bool {
    first_pending(signal) == Some(signal)
}

/// Takes the blocked signal if it is waiting.
pub(super) fn take_if_pending(signal: c_int) -> Option<Signal> {
    is_pending(signal).then(|| SignalSet::of(signal).take_now())?
}

/// Takes any blocked signal that is waiting.
pub(super) fn take_any_pending() -> Option<Signal> {
    SignalSet::of(first_pending(1)?).take_now()
}

/// Whether a child of this process is stopped.
pub(super) fn is_stopped(child: libc::pid_t) -> bool {
    // SAFETY: a `siginfo_t` may be zeros, and the call only writes it.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let options = libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT;
        libc::waitid(libc::P_PID, child as libc::id_t, &raw mut info, options) == 0
            && info.si_pid() != 0
    }
}

/// Lets the signal act on this process, though it may be blocked.
pub(super) fn raise_unblocked(signal: c_int) {
    let old = SignalSet::of(signal).mask(libc::SIG_UNBLOCK);
    // SAFETY: the call takes only a number.
    unsafe { libc::raise(signal) };
    old.mask(libc::SIG_SETMASK);
}
