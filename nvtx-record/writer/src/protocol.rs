//! The steps that several threads or processes race on. The file takes all that it needs from
//! `sync`, so that loom can check it as it stands.
//!
//! # The end of a recording
//!
//! | A writer | Whoever ends the recording |
//! |---|---|
//! | marks itself busy | clears the current log, and raises the generation |
//! | `light_fence` | has the kernel run a fence on every thread |
//! | goes on with its log if its generation is the process's | unmaps the log if no busy writer has it |
//!
//! So one of the two sees the other. A writer that is out of date finds the log with `protect`.

use super::sync::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::*, fence, light_fence};

/// Says which log a writer may be using.
#[repr(C)]
pub(crate) struct Hazard<L> {
    is_busy: AtomicBool,
    log: AtomicPtr<L>,
}

impl<L> Hazard<L> {
    #[cfg(loom)]
    pub(crate) fn new() -> Self {
        Self {
            is_busy: AtomicBool::new(false),
            log: AtomicPtr::new(core::ptr::null_mut()),
        }
    }

    /// False if it is busy already. Only its own thread calls this.
    #[inline(always)]
    pub(crate) fn enter(&self) -> bool {
        if self.is_busy.load(Relaxed) {
            return false;
        }
        self.is_busy.store(true, Relaxed);
        light_fence();
        true
    }

    #[inline(always)]
    pub(crate) fn leave(&self) {
        self.is_busy.store(false, Release);
    }

    /// The current log or null. It stays mapped until `leave`.
    pub(crate) fn protect(&self, current: &AtomicPtr<L>) -> *mut L {
        loop {
            let log = current.load(Acquire);
            self.log.store(log, Release);
            fence(SeqCst);
            if current.load(Acquire) == log {
                return log;
            }
        }
    }

    /// What `protect` last gave.
    #[inline(always)]
    pub(crate) fn log(&self) -> *mut L {
        self.log.load(Relaxed)
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.is_busy.load(Acquire)
    }

    /// It is good only after `retire` and a fence on every thread.
    pub(crate) fn is_using(&self, log: *mut L) -> bool {
        self.is_busy() && self.log.load(Acquire) == log
    }
}

/// Makes `log` no longer the current one. False if another thread has done that.
pub(crate) fn retire<L, P>(current: &AtomicPtr<L>, log: *mut L, forks: &ForkState<P>) -> bool {
    let null = core::ptr::null_mut();
    let was_current = current.compare_exchange(log, null, SeqCst, SeqCst).is_ok();
    if was_current {
        forks.outdate_writers();
    }
    was_current
}

/// What must not survive a fork. It is zeroed in a child.
///
/// The generation only ever rises, and each new process raises it above all that its ancestors had.
/// So a writer that was up to date in the parent never seems so in a child.
pub(crate) struct ForkState<P> {
    pub(crate) process: AtomicPtr<P>,
    pub(crate) generation: AtomicU64,
}

impl<P> ForkState<P> {
    /// This process's own state, made now if it has none. `states_made` counts those made here and
    /// in the ancestors, so it must lie in ordinary memory.
    pub(crate) fn current(
        &self,
        states_made: &AtomicU32,
        is_own: impl Fn(*mut P) -> bool,
        make: impl FnOnce() -> Option<*mut P>,
    ) -> Option<*mut P> {
        let known = self.process.load(Acquire);
        if !known.is_null() && is_own(known) {
            return Some(known);
        }
        let fresh = make()?;
        let count = states_made.fetch_add(1, Relaxed) + 1;
        self.generation.fetch_max(u64::from(count) << 32, SeqCst);
        match self.process.compare_exchange(known, fresh, AcqRel, Acquire) {
            Ok(_) => Some(fresh),
            Err(other) => Some(other),
        }
    }

    /// Sends every thread to the slow path at its next event.
    pub(crate) fn outdate_writers(&self) {
        self.generation.fetch_add(1, SeqCst);
    }
}

/// The id of the thread that has a thread state.
pub(crate) struct Owner(pub(crate) AtomicU32);

impl Owner {
    /// Takes the state if its owner has ended. A thread with no state that finds its own id here has
    /// been given the id of one that ended.
    pub(crate) fn take_over(&self, thread: u32, has_ended: impl FnOnce(u32) -> bool) -> bool {
        let owner = self.0.load(Acquire);
        if owner != thread && !has_ended(owner) {
            return false;
        }
        let taken = self.0.compare_exchange(owner, thread, AcqRel, Relaxed);
        taken.is_ok()
    }
}

/// Makes a ring's or pool's slot the caller's, if `is_free` says that of its state. All that the
/// last holder wrote then comes before all that the caller will.
pub(crate) fn take_slot(state: &AtomicU64, holder: u64, is_free: impl FnOnce(u64) -> bool) -> bool {
    let before = state.load(Relaxed);
    is_free(before)
        && state
            .compare_exchange(before, holder, Acquire, Relaxed)
            .is_ok()
}

pub(crate) fn give_up_slot(state: &AtomicU64, sealed: u64) {
    state.store(sealed, Release);
}
