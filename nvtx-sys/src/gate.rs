//! The gate: the one word that every call site reads.
//!
//! | Its value | A call site |
//! |---|---|
//! | `CLOSED` (0) | does nothing |
//! | `ASK` (1) | calls `look_again`, and goes on by what that leaves in the gate |
//! | an epoch (2 or more) | sends its event, with handles of that epoch |
//!
//! The gate holds no fact of its own. It is worked out from three: whether a tool is present, which
//! never changes back (`presence`); whether events are wanted; and the epoch, which rises only in a
//! forked child. Whoever changes one of those calls `refresh` afterwards, and that stores until the
//! gate agrees with them. So changes that race end in the right value.
//!
//! Anyone may store `ASK` at any time, since that only makes the next call site refresh. It is the
//! first value, it is how the recorder speaks from inside a signal handler, and it is all that
//! `nvtx-record attach` does to the gate from outside the process.

use crate::control::CONTROL;
use crate::latch::{CLOSED, OPEN};
use crate::{os, pairing, presence, request};
use core::num::NonZeroU32;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use once_cell::race::OnceRef;

pub(crate) const ASK: u32 = 1;

static EPOCH: AtomicU32 = AtomicU32::new(OPEN);
static IS_SWITCHED_OFF: AtomicBool = AtomicBool::new(false);
/// Set while the tool is our recorder, and has no recording.
static IS_TOOL_IDLE: AtomicBool = AtomicBool::new(false);
/// Whether either has ever been set.
static HAS_PAUSED: AtomicBool = AtomicBool::new(false);
static RECORDINGS: AtomicU32 = AtomicU32::new(1);

static ON_CHANGE: OnceRef<'static, fn()> = OnceRef::new();
/// Whether the gate was open when `ON_CHANGE` was last told.
static WAS_OPEN: AtomicBool = AtomicBool::new(false);
/// Counts the changes to whether events are wanted.
static CHANGES: AtomicU32 = AtomicU32::new(0);
/// A thread that flips the switch without pause must not keep another telling for ever.
const MAX_TELLINGS: u32 = 16;

/// Proof that a tool's initialisation has returned, and the way to its slots.
///
/// It carries the epoch. A handle is good for one epoch.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attached(NonZeroU32);

impl Attached {
    /// The tool, if it wants events. If not, this is one relaxed load and a branch. The first call
    /// runs the search.
    #[inline(always)]
    pub fn get() -> Option<Self> {
        Self::peek()?;
        Self::from_gate(CONTROL.gate.load(Acquire)).or_else(look_again)
    }

    /// `None` if the gate is closed, else a value to compare with [`Ready`].
    #[inline(always)]
    pub fn peek() -> Option<NonZeroU32> {
        if cfg!(nvtx_disable) {
            return None;
        }
        let gate = NonZeroU32::new(CONTROL.gate.load(Relaxed))?;
        cold();
        Some(gate)
    }

    /// The tool, even if it wants no events just now. This is for what it must hear of regardless:
    /// names, registrations, and the closing of what it saw open.
    #[inline(always)]
    pub fn present() -> Option<Self> {
        (!cfg!(nvtx_disable) && presence::is_tool_present()).then(|| Self::from_gate(EPOCH.load(Relaxed)))?
    }

    /// For a guard that knows it opened a range, and so needs no look at the gate to close it.
    ///
    /// # Safety
    /// `get` must have given a tool before this call. The result may be used only to read slots: its
    /// epoch is none that a handle was ever made in.
    #[allow(unsafe_code)]
    #[inline(always)]
    pub const unsafe fn assume() -> Self {
        Self(NonZeroU32::MAX)
    }

    #[inline(always)]
    pub fn epoch(self) -> u32 {
        self.0.get()
    }

    /// A number that is never 0, and changes when our recorder begins another recording.
    #[inline]
    pub fn recording(self) -> u32 {
        RECORDINGS.load(Relaxed)
    }

    #[inline(always)]
    fn from_gate(gate: u32) -> Option<Self> {
        NonZeroU32::new(gate).filter(|_| gate > ASK).map(Self)
    }
}

/// Remembers that something was prepared in this epoch. One comparison with the gate then proves
/// both that and that a tool wants events.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Ready(AtomicU32);

impl Ready {
    pub const fn new() -> Self {
        Self(AtomicU32::new(CLOSED))
    }

    pub fn set(&self, tool: Attached) {
        self.0.store(tool.epoch(), Release);
    }

    #[inline(always)]
    pub fn check(&self, gate: NonZeroU32) -> Option<Attached> {
        (self.0.load(Acquire) == gate.get()).then_some(Attached(gate))
    }
}

/// Tells the optimiser to lay the calling branch out of line.
#[cold]
#[inline]
pub(crate) fn cold() {}

#[cold]
#[inline(never)]
fn look_again() -> Option<Attached> {
    // A call site may stand between a failed system call and the look at its error.
    let _error = os::KeptError::new();
    presence::is_tool_present();
    // The other threads go on at once, while this one deals with any request.
    store_gate();
    request::serve();
    refresh();
    Attached::from_gate(true_value())
}

/// What the gate ought to hold.
fn true_value() -> u32 {
    match presence::known() {
        None => ASK,
        Some(true) if !IS_SWITCHED_OFF.load(SeqCst) && !IS_TOOL_IDLE.load(SeqCst) => EPOCH.load(SeqCst),
        Some(_) => CLOSED,
    }
}

fn store_gate() {
    loop {
        let value = true_value();
        CONTROL.gate.store(value, SeqCst);
        if value == CLOSED {
            pairing::close_if_unused()
        } else {
            pairing::open()
        }
        if true_value() == value {
            return;
        }
    }
}

/// Brings the gate up to date, and tells the `tracing` layer if it has opened or closed.
pub(crate) fn refresh() {
    store_gate();
    // Another thread may change it meanwhile, and finish telling before we do.
    let mut has_told = false;
    for _ in 0..MAX_TELLINGS {
        let changes = CHANGES.load(SeqCst);
        let is_open = true_value() > ASK;
        if (WAS_OPEN.swap(is_open, SeqCst) != is_open || has_told)
            && let Some(notify) = ON_CHANGE.get()
        {
            crate::contain(notify);
            has_told = true;
        }
        if CHANGES.load(SeqCst) == changes && (true_value() > ASK) == is_open {
            return;
        }
    }
    // The next call site settles it.
    CONTROL.gate.store(ASK, SeqCst);
}

/// Whether events are wanted, for code that a change of the gate calls. It never calls that code back.
#[doc(hidden)]
pub fn wants_events() -> bool {
    Attached::present().is_some() && true_value() > ASK
}

/// Sets the one function that runs after the gate has opened or closed. The `tracing` layer wakes by it.
#[doc(hidden)]
pub fn on_change(notify: &'static fn()) {
    Attached::get();
    let _ = ON_CHANGE.set(notify);
}

/// The program's own switch.
#[doc(hidden)]
pub fn set_enabled(is_enabled: bool) {
    if !cfg!(nvtx_disable) {
        HAS_PAUSED.fetch_or(!is_enabled, SeqCst);
        IS_SWITCHED_OFF.store(!is_enabled, SeqCst);
        CHANGES.fetch_add(1, SeqCst);
        CONTROL.is_switched_off.store((!is_enabled).into(), Relaxed);
        presence::is_tool_present();
        refresh();
    }
}

#[doc(hidden)]
pub fn is_enabled() -> bool {
    !IS_SWITCHED_OFF.load(SeqCst)
}

pub(crate) fn has_paused() -> bool {
    HAS_PAUSED.load(Relaxed)
}

/// The recorder's word on whether it has a recording. It only stores, so it is safe anywhere.
pub(crate) extern "C" fn set_recording(is_recording: bool) {
    HAS_PAUSED.fetch_or(!is_recording, SeqCst);
    if is_recording && IS_TOOL_IDLE.load(SeqCst) {
        let _ = RECORDINGS.fetch_update(Relaxed, Relaxed, |count| Some(count.wrapping_add(1).max(1)));
    }
    IS_TOOL_IDLE.store(!is_recording, SeqCst);
    CHANGES.fetch_add(1, SeqCst);
    // A call site may close both gates between any two of these.
    pairing::open();
    CONTROL.gate.store(ASK, SeqCst);
    pairing::open();
    CONTROL.gate.store(ASK, SeqCst);
}

/// Runs in a forked child, where the tool may no longer know the parent's handles.
pub(crate) extern "C" fn next_epoch() {
    EPOCH.fetch_add(1, SeqCst);
    let _ = CONTROL.gate.fetch_update(SeqCst, SeqCst, |gate| (gate > ASK).then(|| EPOCH.load(SeqCst)));
}
