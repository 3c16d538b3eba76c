//! The gate: the one word that every call site reads. `protocol` says how it is kept right.

pub mod protocol;

use core::ffi::c_void;
use core::sync::atomic::{self as sync, AtomicBool, AtomicPtr, AtomicU32, Ordering::*};
use once_cell::race::OnceRef;
use protocol::{ASK, Gate, OpenPushes, input};

/// How many slots each of the two core modules has.
pub(crate) const CORE_SLOTS: usize = 16;

/// In one static, a call site reaches the gate and a slot through one address. Its first value is
/// not zero, so the first call touches no new page for it.
#[repr(C)]
pub(crate) struct Shared {
    pub(crate) gate: Gate,
    /// Counts the recordings, from 1.
    recordings: AtomicU32,
    /// Counts the changes that the listener is to hear of.
    changes: AtomicU32,
    /// That count when the listener was last told, and whether the gate was open then.
    changes_told: AtomicU32,
    was_open: AtomicBool,
    listener: OnceRef<'static, fn()>,
    pub(crate) core_slots: [[AtomicPtr<c_void>; CORE_SLOTS]; 2],
}

pub(crate) static SHARED: Shared = Shared {
    gate: Gate::new(),
    recordings: AtomicU32::new(1),
    changes: AtomicU32::new(0),
    changes_told: AtomicU32::new(0),
    was_open: AtomicBool::new(false),
    listener: OnceRef::new(),
    core_slots: [const { [const { AtomicPtr::new(core::ptr::null_mut()) }; CORE_SLOTS] }; 2],
};

/// There are many counts, so that threads seldom share one.
pub(crate) static OPEN_PUSHES: [OpenPushes; 32] = [const { OpenPushes(AtomicU32::new(0)) }; 32];

/// It is a function because Rust 1.88 lets no constant refer to an atomic.
#[inline(always)]
pub(crate) const fn gate() -> &'static Gate {
    &SHARED.gate
}

pub(crate) fn refresh() {
    gate().refresh(&OPEN_PUSHES);
}

/// Whether a tool wants events, by the inputs alone. Unlike a call site, it never does any work.
#[inline]
pub fn wants_events() -> bool {
    !cfg!(nvtx_disable) && gate().true_value() > ASK
}

/// Whether the program's own switch is on.
pub fn is_enabled() -> bool {
    !gate().has(input::SWITCHED_OFF)
}

pub(crate) fn set_switch(is_enabled: bool) {
    SHARED.changes.fetch_add(1, SeqCst);
    gate().set_paused(input::SWITCHED_OFF, !is_enabled);
}

/// The recorder says whether it has a recording. It only stores, so it is safe anywhere.
pub(crate) extern "C" fn set_recording(is_recording: bool) {
    if is_recording && gate().has(input::IDLE) {
        let next = |count: u32| Some(count.wrapping_add(1).max(1));
        let _ = SHARED.recordings.fetch_update(Relaxed, Relaxed, next);
        SHARED.changes.fetch_add(1, SeqCst);
    }
    gate().set_paused(input::IDLE, !is_recording);
}

/// A number that is never 0, and changes when our recorder begins another recording.
#[inline]
pub fn recording() -> u32 {
    SHARED.recordings.load(Relaxed)
}

/// Sets the one function that runs after the gate has opened or closed: the `tracing` layer's.
pub(crate) fn set_listener(listener: &'static fn()) {
    if SHARED.listener.set(listener).is_ok() {
        SHARED.was_open.store(wants_events(), SeqCst);
        SHARED
            .changes_told
            .store(SHARED.changes.load(SeqCst), SeqCst);
    }
}

/// Whether the listener has yet to hear of a change. One recording may follow another unnoticed, so
/// an open gate is news after any change.
pub(crate) fn has_news() -> bool {
    let is_open = wants_events();
    let has_changed = SHARED.changes.load(SeqCst) != SHARED.changes_told.load(SeqCst);
    SHARED.listener.get().is_some()
        && (is_open != SHARED.was_open.load(SeqCst) || is_open && has_changed)
}

/// Runs the listener if it has news. It allocates and takes locks, so this is not for a call site.
///
/// Another thread may change the gate meanwhile, and finish telling before we do. So we tell again
/// until nothing has changed during a telling.
pub(crate) fn tell_listener() {
    /// A thread that flips the switch without pause must not keep another here for ever.
    const MAX_TELLINGS: u32 = 16;
    let Some(listener) = SHARED.listener.get() else {
        return;
    };
    if !has_news() {
        return;
    }
    for _ in 0..MAX_TELLINGS {
        let (changes, is_open) = (SHARED.changes.load(SeqCst), wants_events());
        SHARED.changes_told.store(changes, SeqCst);
        SHARED.was_open.store(is_open, SeqCst);
        nvtx_support::contain(listener);
        if SHARED.changes.load(SeqCst) == changes && wants_events() == is_open {
            return;
        }
    }
    // The next call site has it tried again.
    SHARED.was_open.store(!wants_events(), SeqCst);
    gate().ask();
}
