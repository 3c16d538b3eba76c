//! A number computed once in each epoch, such as the handle that a tool gives for a site's name.
//!
//! # States
//!
//! | `state` | Means | Who may change it, and to what |
//! |---|---|---|
//! | 0, or of an earlier epoch, busy or not | There is no value yet | Any thread, to `epoch` with `BUSY`, by a compare-exchange |
//! | `epoch` with `BUSY` | The `worker` is computing | Only that thread, to `epoch` |
//! | `epoch` | `value` is good | Nobody, until a fork raises the epoch |
//!
//! # Why that is safe
//!
//! One compare-exchange wins, so the tool is asked once. The worker stores the value before it
//! releases the state, and a reader acquires the state before it loads the value. A thread that
//! finds the state busy waits, but never for itself, as when the tool calls back, and never for
//! long. It then gets `None`, and sends its event without the handle. A forked child never waits
//! for a thread that it does not have, because the state is of an earlier epoch.
//!
//! The file takes all that it needs from `sync`, so that loom can check it as it stands.

use crate::sync::{AtomicU32, AtomicU64, Ordering::*, pause, thread_id};

/// Set in the state while a thread computes.
const BUSY: u32 = 1 << 31;

/// How long a thread waits for another's registration, which might be waiting for this thread.
const TIMEOUT_MS: u32 = 1000;

/// In place of the worker once a wait has run out, so that later calls do not each wait again.
const STALLED: u32 = u32::MAX;

/// A number that is computed once in each epoch.
#[derive(Debug, Default)]
pub struct OncePerEpoch {
    state: AtomicU32,
    worker: AtomicU32,
    value: AtomicU64,
}

impl OncePerEpoch {
    /// One with no value yet.
    #[cfg(not(loom))]
    pub const fn new() -> Self {
        Self {
            state: AtomicU32::new(0),
            worker: AtomicU32::new(0),
            value: AtomicU64::new(0),
        }
    }

    /// The value, which is computed now if need be. `None` if another call is still computing it.
    #[inline(always)]
    pub fn get(&self, epoch: u32, compute: impl FnOnce() -> u64) -> Option<u64> {
        self.current(epoch)
            .or_else(move || self.compute(epoch, compute))
    }

    /// The value, if this epoch has one.
    #[inline(always)]
    pub fn current(&self, epoch: u32) -> Option<u64> {
        (self.state.load(Acquire) == epoch).then(|| self.last())
    }

    /// The last value of any epoch, or 0.
    #[inline(always)]
    pub fn last(&self) -> u64 {
        self.value.load(Relaxed)
    }

    #[cold]
    #[inline(never)]
    fn compute(&self, epoch: u32, compute: impl FnOnce() -> u64) -> Option<u64> {
        if self.claim(epoch)? {
            self.value.store(compute(), Relaxed);
            self.worker.store(0, Relaxed);
            self.state.store(epoch, Release);
        }
        Some(self.last())
    }

    /// True if this thread is to compute the value, false if another has.
    fn claim(&self, epoch: u32) -> Option<bool> {
        let mut attempts = 0;
        loop {
            let state = self.state.load(Acquire);
            if state == epoch {
                return Some(false);
            }
            if state != epoch | BUSY {
                if self
                    .state
                    .compare_exchange(state, epoch | BUSY, Acquire, Relaxed)
                    .is_ok()
                {
                    self.worker.store(thread_id(), Relaxed);
                    return Some(true);
                }
            } else if [thread_id(), STALLED].contains(&self.worker.load(Relaxed)) {
                return None;
            } else if !pause(&mut attempts, TIMEOUT_MS) {
                self.worker.store(STALLED, Relaxed);
            }
        }
    }
}
