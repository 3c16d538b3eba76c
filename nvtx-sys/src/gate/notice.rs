//! Tells the `tracing` layer that the gate has opened or closed, so that it can wake or sleep.

use super::Attached;
use super::inputs::{INPUTS, true_value};
use crate::control::ASK;
use core::sync::atomic::Ordering::SeqCst;
use once_cell::race::OnceRef;

/// A thread that flips the switch without pause must not keep another telling for ever.
const MAX_TELLINGS: u32 = 16;

static LISTENER: OnceRef<'static, fn()> = OnceRef::new();

/// Sets the one function that runs after the gate has opened or closed.
pub fn on_change(listener: &'static fn()) {
    Attached::get();
    let _ = LISTENER.set(listener);
}

/// Another thread may change the gate meanwhile, and finish telling before we do. So we tell again
/// until nothing has changed during a telling. Says whether it came to that.
pub(super) fn tell_until_settled() -> bool {
    let mut has_told = false;
    for _ in 0..MAX_TELLINGS {
        let changes = INPUTS.changes.load(SeqCst);
        let is_open = true_value() > ASK;
        if (INPUTS.was_open.swap(is_open, SeqCst) != is_open || has_told)
            && let Some(listener) = LISTENER.get()
        {
            crate::support::panic::contain(listener);
            has_told = true;
        }
        if INPUTS.changes.load(SeqCst) == changes && (true_value() > ASK) == is_open {
            return true;
        }
    }
    false
}
