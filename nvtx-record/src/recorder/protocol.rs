//! The steps of the protocol that several threads or processes race on. The file takes all that it
//! needs from `sync`, so that loom can check it as it stands.

use super::sync::{AtomicPtr, AtomicU32, AtomicU64, Ordering::*};

/// What must not survive a fork. It lies in a page that the kernel zeroes in a child.
///
/// The generation only ever rises, and each new process raises it above all that its ancestors had. So a
/// writer that was up to date in the parent never seems so in a child.
pub(super) struct ForkState<P> {
    pub(super) process: AtomicPtr<P>,
    pub(super) generation: AtomicU64,
}

impl<P> ForkState<P> {
    /// This process's own state, made now if it has none. `fork_generation` counts those made here and in
    /// the ancestors, so it must lie in ordinary memory.
    pub(super) fn current(
        &self,
        fork_generation: &AtomicU32,
        is_own: impl Fn(*mut P) -> bool,
        make: impl FnOnce() -> Option<*mut P>,
    ) -> Option<*mut P> {
        let known = self.process.load(Acquire);
        if !known.is_null() && is_own(known) {
            return Some(known);
        }
        let fresh = make()?;
        self.generation.fetch_max(
            u64::from(fork_generation.fetch_add(1, Relaxed) + 1) << 32,
            SeqCst,
        );
        Some(
            self.process
                .compare_exchange(known, fresh, AcqRel, Acquire)
                .err()
                .unwrap_or(fresh),
        )
    }

    /// Sends every thread to the slow path at its next event.
    pub(super) fn outdate_writers(&self) {
        self.generation.fetch_add(1, SeqCst);
    }
}

/// The id of the thread that has a thread state.
pub(super) struct Owner(pub(super) AtomicU32);

impl Owner {
    /// Takes the thread state if its owner has ended. A thread with no thread state that finds its own id here has
    /// been given the id of one that ended.
    pub(super) fn take_over(&self, thread: u32, has_ended: impl FnOnce(u32) -> bool) -> bool {
        let owner = self.0.load(Acquire);
        (owner == thread || has_ended(owner))
            && self
                .0
                .compare_exchange(owner, thread, AcqRel, Relaxed)
                .is_ok()
    }
}

/// Makes a ring's or pool's slot the caller's, if `is_free` says that of its state. All that the
/// last holder wrote then comes before all that the caller will.
pub(super) fn take_slot(state: &AtomicU64, holder: u64, is_free: impl FnOnce(u64) -> bool) -> bool {
    let before = state.load(Relaxed);
    is_free(before)
        && state
            .compare_exchange(before, holder, Acquire, Relaxed)
            .is_ok()
}

pub(super) fn give_up_slot(state: &AtomicU64, sealed: u64) {
    state.store(sealed, Release);
}
