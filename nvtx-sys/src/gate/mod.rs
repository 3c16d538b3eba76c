//! The gate: the one word that every call site reads.
//!
//! # States
//!
//! | Its value | A call site |
//! |---|---|
//! | `CLOSED` (0) | does nothing |
//! | `ASK` (1) | calls `look_again`, and goes on by what that leaves in the gate |
//! | an epoch (2 or more) | sends its event, with handles of that epoch |
//!
//! # Who may change it
//!
//! The gate holds no input of its own. Its true value is worked out from the `inputs`: whether a tool
//! is present, whether events are wanted, and the epoch.
//!
//! - Whoever changes a input calls `refresh` afterwards.
//! - Anyone may store `ASK` at any time. It is the first value, it is how the recorder speaks from
//!   inside a signal handler, and it is all that `nvtx-record attach` does to the gate from outside
//!   the process.
//! - A forked child replaces an epoch with the next.
//!
//! # Why that is safe
//!
//! `refresh` stores the true value and then works it out again, until the two agree. So of two
//! changes that race, the thread that stores last has seen both. `ASK` is never wrong, since it
//! only makes the next call site refresh. An epoch is stored only after the tool's initialisation
//! has returned, and is loaded with acquire ordering before any slot is used. A site that reads a
//! stale value sends one event too many or too few, and its guard closes just what it opened.
//!
//! Call sites are in `attached`, the inputs and their setters in `inputs`, and the `tracing` layer's
//! notice in `notice`.

mod attached;
mod inputs;
mod notice;
mod shortcut;

pub(crate) use attached::cold;
pub use attached::{Attached, Ready};
pub(crate) use inputs::{has_paused, next_epoch, set_recording};
pub use inputs::{is_enabled, set_enabled, wants_events};
pub use notice::on_change;
pub use shortcut::Shortcut;

use crate::control::{ASK, control_block};
use crate::once::CLOSED;
use crate::{os, pairing, request, tool_state};
use core::sync::atomic::Ordering::SeqCst;
use inputs::true_value;

/// What a call site does when the gate says `ASK`. The first one runs the search for a tool.
#[cold]
#[inline(never)]
fn look_again() -> Option<Attached> {
    // A call site may stand between a failed system call and the look at its error.
    let _error = os::ErrnoGuard::new();
    tool_state::is_tool_present();
    // The other threads go on at once, while this one deals with any request.
    store_true_value();
    request::serve();
    refresh();
    Attached::from_gate(true_value())
}

/// Brings the gate up to date, and tells the `tracing` layer if it has opened or closed.
pub(crate) fn refresh() {
    store_true_value();
    if !notice::tell_until_settled() {
        // The next call site tries again.
        control_block().gate.store(ASK, SeqCst);
    }
}

fn store_true_value() {
    loop {
        let value = true_value();
        control_block().gate.store(value, SeqCst);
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
