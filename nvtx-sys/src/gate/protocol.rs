//! The two gates, and the steps by which threads keep them right.
//!
//! | The main gate | A call site |
//! |---|---|
//! | `CLOSED` (0) | does nothing |
//! | `ASK` (1) | refreshes the gate, and goes by what that leaves there |
//! | an epoch (2 or more) | sends its event, with handles of that epoch |
//!
//! The main gate is only a cache. Its true value follows from the *inputs* and the epoch.
//!
//! - Whoever changes an input then calls `refresh`, or stores `ASK`.
//! - `refresh` stores the true value and then works it out again, until the two agree. So of two
//!   changes that race, the thread that stores last has seen both.
//! - `ASK` is never wrong, so anyone may store it: the recorder from a signal handler, and
//!   `nvtx-record attach` from outside the process.
//! - A site that reads a stale value sends one event too many or too few. Its guard closes just
//!   what it opened.
//!
//! Pushes and pops with no guard read the *pairing gate*. It may be 0 only while the main gate is
//! closed and no thread has such a push open. Whoever ends either condition does so first, and then
//! stores `OPEN`. Whoever closes it first leaves a token there, then checks both conditions, and
//! closes only if the token is still there. So either the check sees the change, or `OPEN`
//! overwrites the token.
//!
//! The file takes all that it needs from `sync`, so that loom can check it as it stands.

use super::sync::{AtomicU32, Ordering::*};

/// The main gate's value while no events are wanted.
pub const CLOSED: u32 = 0;
/// The main gate's value that makes the next call site look again.
pub const ASK: u32 = 1;
/// The pairing gate's value while pushes and pops must be tracked.
pub const OPEN: u32 = 1;
const FIRST_EPOCH: u32 = 2;

/// The bits of [`Gate::inputs`].
pub mod input {
    /// The search for a tool has ended.
    pub const SEARCHED: u32 = 1;
    /// A tool's initialisation has returned.
    pub const HAS_TOOL: u32 = 1 << 1;
    /// The program has switched its events off.
    pub const SWITCHED_OFF: u32 = 1 << 2;
    /// The tool is our recorder, and has no recording.
    pub const IDLE: u32 = 1 << 3;
    /// One of those two has been set at some time.
    pub const HAS_PAUSED: u32 = 1 << 4;
    /// The tool is not our recorder.
    pub const OTHER_TOOL: u32 = 1 << 5;
    /// The environment has switched NVTX off.
    pub const DISABLED: u32 = 1 << 6;
    /// A tool was named, but could not be used.
    pub const TOOL_FAILED: u32 = 1 << 7;
}

/// A count of threads that have a push open, on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct OpenPushes(pub(crate) AtomicU32);

/// `nvtx-record attach` reads and writes the public members from outside.
#[repr(C)]
pub struct Gate {
    /// The word that every call site reads.
    pub main: AtomicU32,
    /// The word that pushes and pops with no guard read.
    pub pairing: AtomicU32,
    /// Bits of [`input`].
    pub inputs: AtomicU32,
    /// It rises only in a forked child.
    epoch: AtomicU32,
    /// Counts the tokens, from 2.
    next_token: AtomicU32,
}

/// loom's atomics have no `const` constructor.
macro_rules! constructor {
    ($($constant:ident)?) => {
        pub(crate) $($constant)? fn new() -> Self {
            Self {
                main: AtomicU32::new(ASK),
                pairing: AtomicU32::new(OPEN),
                inputs: AtomicU32::new(0),
                epoch: AtomicU32::new(FIRST_EPOCH),
                next_token: AtomicU32::new(2),
            }
        }
    };
}

impl Gate {
    #[cfg(not(loom))]
    constructor!(const);
    #[cfg(loom)]
    constructor!();

    #[inline]
    pub(crate) fn has(&self, input: u32) -> bool {
        self.inputs.load(SeqCst) & input != 0
    }

    #[inline]
    pub(crate) fn epoch(&self) -> u32 {
        self.epoch.load(SeqCst)
    }

    /// What the main gate ought to hold.
    #[inline]
    pub(crate) fn true_value(&self) -> u32 {
        let inputs = self.inputs.load(SeqCst);
        if inputs & input::SEARCHED == 0 {
            ASK
        } else if inputs & (input::HAS_TOOL | input::SWITCHED_OFF | input::IDLE) == input::HAS_TOOL
        {
            self.epoch()
        } else {
            CLOSED
        }
    }

    /// Sets or clears `SWITCHED_OFF` or `IDLE`. It only stores, so it is safe anywhere.
    pub(crate) fn set_paused(&self, reason: u32, is_paused: bool) {
        if is_paused {
            self.inputs.fetch_or(reason | input::HAS_PAUSED, SeqCst);
        } else {
            self.inputs.fetch_and(!reason, SeqCst);
        }
        self.ask();
    }

    /// Makes the next call site of either kind look again.
    pub(crate) fn ask(&self) {
        self.main.store(ASK, SeqCst);
        self.pairing.store(OPEN, SeqCst);
    }

    /// Brings both gates up to date.
    pub(crate) fn refresh(&self, open_pushes: &[OpenPushes]) {
        loop {
            let value = self.true_value();
            self.main.store(value, SeqCst);
            if value == CLOSED {
                self.close_pairing_if_unused(open_pushes);
            } else {
                self.pairing.store(OPEN, SeqCst);
            }
            if self.true_value() == value {
                return;
            }
        }
    }

    /// A thread is about to send its first open push.
    #[inline]
    pub(crate) fn add_open_push(&self, count: &OpenPushes) {
        count.0.fetch_add(1, SeqCst);
        if self.pairing.load(SeqCst) != OPEN {
            self.pairing.store(OPEN, SeqCst);
        }
    }

    /// A thread has popped its last.
    #[inline]
    pub(crate) fn remove_open_push(&self, count: &OpenPushes, open_pushes: &[OpenPushes]) {
        count.0.fetch_sub(1, SeqCst);
        if self.main.load(SeqCst) == CLOSED {
            self.close_pairing_if_unused(open_pushes);
        }
    }

    #[cold]
    pub(crate) fn close_pairing_if_unused(&self, open_pushes: &[OpenPushes]) {
        // The command writes only `OPEN`, and a token's low byte is 2.
        let token = self.next_token.fetch_add(1 << 8, Relaxed);
        let token_if_open = |pairing| (pairing != 0).then_some(token);
        let is_open = self.pairing.fetch_update(SeqCst, SeqCst, token_if_open);
        if is_open.is_err() || self.main.load(SeqCst) != CLOSED {
            return;
        }
        // With no tool nobody can have a push open, and the counts' page stays untouched.
        let is_unused =
            !self.has(input::HAS_TOOL) || open_pushes.iter().all(|count| count.0.load(SeqCst) == 0);
        if is_unused {
            let _ = self.pairing.compare_exchange(token, 0, SeqCst, Relaxed);
        }
    }

    /// For a forked child, where the tool may no longer know the parent's handles.
    pub(crate) fn next_epoch(&self) {
        let epoch = self.epoch.fetch_add(1, SeqCst) + 1;
        let replace_epoch = |main| (main > ASK).then_some(epoch);
        let _ = self.main.fetch_update(SeqCst, SeqCst, replace_epoch);
    }
}
