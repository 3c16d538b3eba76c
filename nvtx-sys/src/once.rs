//! Lets one thread at a time decide whether there is a tool, and publishes the decision.
//!
//! # States
//!
//! | `holder` | Means | A thread that comes to decide |
//! |---|---|---|
//! | 0 | Nobody is deciding | takes it with a compare-exchange |
//! | this process's id | One of its threads is | waits, but not for long, and not if it is that thread |
//! | another id | A thread of the parent was, when it forked | takes it, and is told of that |
//!
//! Only the holder changes `gate`, from `UNDECIDED` to `CLOSED` or `OPEN`, or from `CLOSED` to
//! `OPEN`. It stores that with release ordering, so whoever loads `OPEN` with acquire ordering sees
//! the whole tool.
//!
//! An ordinary lock would hang a forked child whose holder was left behind in the parent, and a
//! holder that re-enters through the tool or the allocator. The file takes all that it needs from
//! `sync`, so that loom can check it as it stands.

use crate::sync::{AtomicBool, AtomicU32, Ordering::*, pause, process_id, thread_local};
use core::cell::Cell;

/// The once's value when there is no tool.
pub(crate) const CLOSED: u32 = 0;
/// Its value until the search ends.
pub(crate) const UNDECIDED: u32 = 1;
/// Its value once a tool is attached.
pub(crate) const OPEN: u32 = 2;

/// How long a thread waits for another's initialisation, which might be waiting for this thread.
const TIMEOUT_MS: u32 = 10_000;

thread_local! {
    static DECIDING: Cell<bool> = const { Cell::new(false) };
}

pub(crate) struct Once {
    pub(crate) gate: AtomicU32,
    /// The process whose thread is deciding, or 0.
    pub(crate) holder: AtomicU32,
    /// Set once a wait has run out, so that later calls do not each wait again.
    pub(crate) stalled: AtomicBool,
}

impl Once {
    #[cfg(not(loom))]
    pub(crate) const fn new() -> Self {
        Self {
            gate: AtomicU32::new(UNDECIDED),
            holder: AtomicU32::new(0),
            stalled: AtomicBool::new(false),
        }
    }

    /// Runs `decide` alone and stores the gate value it returns, unless this thread is deciding
    /// already or another takes too long.
    ///
    /// `decide` gets the present gate value, and whether a fork cut an earlier decision short.
    pub(crate) fn decide(&self, decide: impl FnOnce(u32, bool) -> u32) {
        if DECIDING.with(Cell::get) {
            return;
        }
        let process = process_id();
        let mut attempts = 0;
        let interrupted = loop {
            let holder = self.holder.load(Relaxed);
            if holder != process
                && self
                    .holder
                    .compare_exchange(holder, process, Acquire, Relaxed)
                    .is_ok()
            {
                break holder != 0;
            }
            if self.stalled.load(Relaxed) || !pause(&mut attempts, TIMEOUT_MS) {
                return self.stalled.store(true, Relaxed);
            }
        };
        DECIDING.with(|deciding| deciding.set(true));
        let before = self.gate.load(Relaxed);
        let after = decide(before, interrupted);
        if after != before {
            self.gate.store(after, Release);
        }
        DECIDING.with(|deciding| deciding.set(false));
        self.holder.store(0, Release);
    }
}
