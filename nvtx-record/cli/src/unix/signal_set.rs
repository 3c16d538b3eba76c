//! Sets of signals, and taking blocked signals one at a time. All of this may be used after `fork`.

use std::ffi::c_int;

#[derive(Clone, Copy)]
pub(super) struct SignalSet(libc::sigset_t);

/// A signal that was taken.
#[derive(Clone, Copy)]
pub(super) struct Signal {
    pub(super) number: c_int,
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

    pub(super) fn all_but(signals: &[c_int]) -> Self {
        // SAFETY: the calls write only the set.
        Self::made_by(|set| unsafe {
            libc::sigfillset(set);
            signals
                .iter()
                .map(|&signal| libc::sigdelset(set, signal))
                .sum()
        })
    }

    /// Changes this thread's mask, as `SIG_BLOCK` and its like say, and gives the old one.
    pub(super) fn mask(&self, how: c_int) -> Self {
        // SAFETY: the call reads one set and writes the other.
        Self::made_by(|old| unsafe { libc::pthread_sigmask(how, &raw const self.0, old) })
    }

    /// Waits for one of these signals, which must be blocked. `None` if the wait was interrupted.
    #[cfg(target_os = "linux")]
    pub(super) fn take(&self) -> Option<Signal> {
        // SAFETY: a `siginfo_t` may be zeros, and has a value if it was queued.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let number = libc::sigwaitinfo(&raw const self.0, &raw mut info);
            (number > 0).then(|| Signal {
                number,
                value: (info.si_code == libc::SI_QUEUE).then(|| info.si_value()),
            })
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn take(&self) -> Option<Signal> {
        let mut number = 0;
        // SAFETY: the call reads the set and writes the number.
        (unsafe { libc::sigwait(&raw const self.0, &raw mut number) } == 0)
            .then_some(Signal { number })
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

    /// Real-time signals queue up. Of any other, several that wait at once count as one.
    pub(super) fn can_merge(self) -> bool {
        self.number < 32
    }
}

pub(super) fn is_pending(signal: c_int) -> bool {
    // SAFETY: the calls only write and read the set.
    unsafe {
        let pending = SignalSet::made_by(|set| libc::sigpending(set));
        libc::sigismember(&raw const pending.0, signal) == 1
    }
}

/// Takes the blocked signal if it is waiting, and says whether it was.
pub(super) fn take_if_pending(signal: c_int) -> bool {
    is_pending(signal) && SignalSet::of(signal).take().is_some()
}

/// Lets the signal act on this process, though it may be blocked.
pub(super) fn raise_unblocked(signal: c_int) {
    let old = SignalSet::of(signal).mask(libc::SIG_UNBLOCK);
    // SAFETY: the call takes only a number.
    unsafe { libc::raise(signal) };
    old.mask(libc::SIG_SETMASK);
}
