//! What the gate's value is worked out from, and the functions that change that.

use super::{Attached, refresh};
use crate::control::{ASK, control_block};
use crate::once::{CLOSED, OPEN};
use crate::{pairing, tool_state};
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};

/// They are one static with a value that is not zero, so that the first call touches no new page
/// for them.
pub(super) struct Inputs {
    /// It rises only in a forked child.
    pub(super) epoch: AtomicU32,
    /// The program's own switch.
    is_switched_off: AtomicBool,
    /// Set while the tool is our recorder, and has no recording.
    is_tool_idle: AtomicBool,
    /// Whether either of those has ever been set.
    has_paused: AtomicBool,
    /// Counts the changes to them.
    pub(super) changes: AtomicU32,
    pub(super) recordings: AtomicU32,
    /// Whether the gate was open when `notice` last told of it.
    pub(super) was_open: AtomicBool,
}

pub(super) static INPUTS: Inputs = Inputs {
    epoch: AtomicU32::new(OPEN),
    is_switched_off: AtomicBool::new(false),
    is_tool_idle: AtomicBool::new(false),
    has_paused: AtomicBool::new(false),
    changes: AtomicU32::new(0),
    recordings: AtomicU32::new(1),
    was_open: AtomicBool::new(false),
};

/// What the gate ought to hold.
pub(super) fn true_value() -> u32 {
    let is_wanted = || !INPUTS.is_switched_off.load(SeqCst) && !INPUTS.is_tool_idle.load(SeqCst);
    match tool_state::known() {
        None => ASK,
        Some(true) if is_wanted() => INPUTS.epoch.load(SeqCst),
        Some(_) => CLOSED,
    }
}

/// Whether events are wanted, for code that a change of the gate calls. It never calls that code
/// back.
pub fn wants_events() -> bool {
    Attached::present().is_some() && true_value() > ASK
}

/// Flips the program's own switch.
pub fn set_enabled(is_enabled: bool) {
    if !cfg!(nvtx_disable) {
        INPUTS.has_paused.fetch_or(!is_enabled, SeqCst);
        INPUTS.is_switched_off.store(!is_enabled, SeqCst);
        INPUTS.changes.fetch_add(1, SeqCst);
        control_block()
            .is_switched_off
            .store((!is_enabled).into(), Relaxed);
        tool_state::is_tool_present();
        refresh();
    }
}

/// Whether the program's own switch is on.
pub fn is_enabled() -> bool {
    !INPUTS.is_switched_off.load(SeqCst)
}

pub(crate) fn has_paused() -> bool {
    INPUTS.has_paused.load(Relaxed)
}

/// The recorder's word on whether it has a recording. It only stores, so it is safe anywhere.
pub(crate) extern "C" fn set_recording(is_recording: bool) {
    INPUTS.has_paused.fetch_or(!is_recording, SeqCst);
    if is_recording && INPUTS.is_tool_idle.load(SeqCst) {
        let _ = INPUTS
            .recordings
            .fetch_update(Relaxed, Relaxed, |count| Some(count.wrapping_add(1).max(1)));
    }
    INPUTS.is_tool_idle.store(!is_recording, SeqCst);
    INPUTS.changes.fetch_add(1, SeqCst);
    // A call site may close both gates between any two of these.
    pairing::open();
    control_block().gate.store(ASK, SeqCst);
    pairing::open();
    control_block().gate.store(ASK, SeqCst);
}

/// Runs in a forked child, where the tool may no longer know the parent's handles.
pub(crate) extern "C" fn next_epoch() {
    let epoch = INPUTS.epoch.fetch_add(1, SeqCst) + 1;
    let _ = control_block()
        .gate
        .fetch_update(SeqCst, SeqCst, |gate| (gate > ASK).then_some(epoch));
}
