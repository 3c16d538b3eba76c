//! Lets one thread at a time change a state, as when it looks for a tool.
//!
//! | `holder` | Means | A thread that comes |
//! |---|---|---|
//! | 0 | Nobody is changing the state | takes over with a compare-exchange |
//! | this process's id | One of its threads is | waits, but not for long, and not if it is that thread |
//! | another id | A thread of the parent was, when it forked | takes over, and is told of that |
//!
//! The holder stores the state with release ordering, so whoever sees the state sees all that led
//! to it.
//!
//! std's `Once` would hang a forked child whose holder was left behind in the parent, and a holder
//! that comes back through the tool or the allocator. The file takes all that it needs from `sync`,
//! so that loom can check it as it stands.

use crate::sync::{AtomicBool, AtomicU32, Ordering::*, pause, process_id, thread_local};
use core::cell::Cell;

/// How long a thread waits for another, which might be waiting for this thread.
const TIMEOUT_MS: u32 = 10_000;

thread_local! {
    static IS_HOLDER: Cell<bool> = const { Cell::new(false) };
}

/// A state that begins as 0.
#[derive(Default)]
pub struct Once {
    state: AtomicU32,
    /// The process whose thread is changing the state, or 0.
    pub(crate) holder: AtomicU32,
    /// Set once a wait has run out, so that later calls do not each wait again.
    has_timed_out: AtomicBool,
}

impl Once {
    /// One whose state is 0.
    #[cfg(not(loom))]
    pub const fn new() -> Self {
        Self {
            state: AtomicU32::new(0),
            holder: AtomicU32::new(0),
            has_timed_out: AtomicBool::new(false),
        }
    }

    /// The state, with all that was done before it was set.
    #[inline(always)]
    pub fn state(&self) -> u32 {
        self.state.load(Acquire)
    }

    /// Runs `change` alone and stores the state that it returns, unless this thread is in such a
    /// call already or another takes too long.
    ///
    /// `change` gets the present state, and whether a fork cut an earlier change short.
    pub fn update(&self, change: impl FnOnce(u32, bool) -> u32) {
        if IS_HOLDER.with(Cell::get) {
            return;
        }
        let process = process_id();
        let mut attempts = 0;
        let was_interrupted = loop {
            let holder = self.holder.load(Relaxed);
            if holder != process
                && self
                    .holder
                    .compare_exchange(holder, process, Acquire, Relaxed)
                    .is_ok()
            {
                break holder != 0;
            }
            if self.has_timed_out.load(Relaxed) || !pause(&mut attempts, TIMEOUT_MS) {
                return self.has_timed_out.store(true, Relaxed);
            }
        };
        IS_HOLDER.with(|is_holder| is_holder.set(true));
        let before = self.state.load(Relaxed);
        let after = change(before, was_interrupted);
        if after != before {
            self.state.store(after, Release);
        }
        IS_HOLDER.with(|is_holder| is_holder.set(false));
        self.holder.store(0, Release);
    }
}
