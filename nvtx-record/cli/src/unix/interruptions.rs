//! Lets the command tidy up before Ctrl-C or its like ends it.

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

static CAUGHT: AtomicI32 = AtomicI32::new(0);

/// While this lives, the first such signal is only noted. A second one ends the command.
pub(crate) struct Interruptions(Vec<(Signal, SigAction)>);

fn set_action(signal: Signal, action: &SigAction) -> Option<SigAction> {
    // SAFETY: our one handler only stores to an atomic, and any other action was there before.
    unsafe { sigaction(signal, action) }.ok()
}

impl Interruptions {
    pub(crate) fn catch() -> Self {
        extern "C" fn note(signal: libc::c_int) {
            CAUGHT.store(signal, Relaxed);
        }
        CAUGHT.store(0, Relaxed);
        let flags = SaFlags::SA_RESTART | SaFlags::SA_RESETHAND;
        let action = SigAction::new(SigHandler::Handler(note), flags, SigSet::empty());
        let mut before = Vec::new();
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
            match set_action(signal, &action) {
                // Under `nohup`, a closed terminal is to end nothing.
                Some(old)
                    if signal == Signal::SIGHUP && matches!(old.handler(), SigHandler::SigIgn) =>
                {
                    set_action(signal, &old);
                }
                old => before.extend(old.map(|old| (signal, old))),
            }
        }
        Self(before)
    }

    pub(crate) fn has_come(&self) -> bool {
        CAUGHT.load(Relaxed) != 0
    }

    /// Lets one that has come do what it would have done.
    pub(crate) fn pass_on(self) {
        drop(self);
        let _ = Signal::try_from(CAUGHT.load(Relaxed)).map(raise);
    }
}

impl Drop for Interruptions {
    fn drop(&mut self) {
        for (signal, action) in &self.0 {
            set_action(*signal, action);
        }
    }
}
