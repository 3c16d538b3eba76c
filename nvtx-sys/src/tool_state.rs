//! Whether there is a tool: the search at the first call, and attaching one later.
//!
//! The once is undecided, then closed or open. It goes from closed to open if the search found
//! nothing and a tool attaches later, and never changes once open. Only the thread that holds the
//! once changes it, so a tool is initialised once, and is whole before any thread sees it.

use crate::control::{self, control_block};
use crate::injection::Injection;
use crate::once::{CLOSED, OPEN, Once, UNDECIDED};
use crate::search::{self, Found};
use crate::status::{ToolSource, ToolStatus};
use crate::{extension, gate, os};
use core::sync::atomic::Ordering::*;
use once_cell::race::{OnceBox, OnceRef};

static SEARCH: Once = Once::new();

/// The outcome that can no longer change. It stays unset while a tool may attach late.
static SETTLED: OnceRef<'static, ToolStatus> = OnceRef::new();
/// Why the search passed a tool over, if it did.
static IGNORED: OnceBox<ToolStatus> = OnceBox::new();

/// `None` until the search has ended.
#[inline(always)]
pub(crate) fn known() -> Option<bool> {
    Some(SEARCH.gate.load(Acquire))
        .filter(|&state| state != UNDECIDED)
        .map(|state| state == OPEN)
}

/// Runs the search if nothing has yet.
#[inline(always)]
pub(crate) fn is_tool_present() -> bool {
    #[cold]
    #[inline(never)]
    fn search() -> bool {
        decide(None);
        known() == Some(true)
    }
    match SEARCH.gate.load(Acquire) {
        CLOSED => false,
        state => state == OPEN || search(),
    }
}

/// Whether there is no tool now, but one may yet attach.
pub fn may_attach_later() -> bool {
    !cfg!(nvtx_disable) && !is_tool_present() && SETTLED.get().is_none()
}

/// Searches if nobody has, and otherwise attaches `own` if nothing is settled. Says whether this
/// call attached `own`.
fn decide(own: Option<Found>) -> bool {
    // The first NVTX call may stand between a failed system call and the look at its error.
    let _error = os::ErrnoGuard::new();
    let mut own_attached = false;
    SEARCH.decide(|state, interrupted| {
        let found = match own {
            _ if state == OPEN || (state == CLOSED && SETTLED.get().is_some()) => return state,
            None if state == CLOSED => return state,
            _ if interrupted => Err(ToolStatus::Interrupted),
            Some(own) if state == CLOSED => Ok(own),
            own => search::find(own),
        };
        let outcome = found.map_or_else(|reason| reason, initialize);
        log(&outcome);
        own_attached = matches!(outcome, ToolStatus::Attached(ToolSource::Program(_)));
        remember(outcome);
        // In a child forked just before the once opened, the tool is whole and this opens it.
        if matches!(SETTLED.get(), Some(ToolStatus::Attached(_))) {
            OPEN
        } else {
            CLOSED
        }
    });
    own_attached
}

fn initialize((injection, source): Found) -> ToolStatus {
    // The tool keeps pointers to our slots, perhaps even if it refuses.
    os::pin_this_library();
    if !injection.initialize() {
        return ToolStatus::Refused(source);
    }
    os::on_fork(None, None, gate::next_epoch);
    ToolStatus::Attached(source)
}

/// With no tool this allocates nothing, so a plugin that is loaded and closed leaves nothing
/// behind.
fn remember(outcome: ToolStatus) {
    let obstacle = match &outcome {
        ToolStatus::NotFound | ToolStatus::Ignored(_) => control::NO_OBSTACLE,
        ToolStatus::Attached(_) if extension::recorder().is_some() => control::NO_OBSTACLE,
        ToolStatus::Attached(_) => control::OTHER_TOOL,
        ToolStatus::Disabled(_) => control::DISABLED,
        _ => control::TOOL_FAILED,
    };
    control_block().obstacle.store(obstacle, Release);
    match search::DISABLED.iter().find(|known| **known == outcome) {
        Some(disabled) => _ = SETTLED.set(disabled),
        None if outcome == ToolStatus::NotFound => {}
        None if matches!(outcome, ToolStatus::Ignored(_)) => _ = IGNORED.set(Box::new(outcome)),
        None => _ = SETTLED.set(Box::leak(Box::new(outcome))),
    }
}

/// Prints a line on standard error if `NVTX_LOG` asks for it.
pub fn log(message: &dyn core::fmt::Display) {
    if search::switched_on("NVTX_LOG") {
        os::write_to_stderr(&format!("nvtx: {message}\n"));
    }
}

/// Says which tool is attached, or why none is. Runs the search if nothing has yet.
pub fn status() -> ToolStatus {
    if cfg!(nvtx_disable) {
        return ToolStatus::Disabled("--cfg nvtx_disable");
    }
    gate::Attached::get();
    if known().is_none() {
        return ToolStatus::Initializing;
    }
    SETTLED
        .get()
        .or(IGNORED.get())
        .cloned()
        .unwrap_or(ToolStatus::NotFound)
}

/// Attaches a tool that lives in this program, for good.
///
/// It may come before the first NVTX call or, if the search found nothing, at any time after. It
/// serves this copy of the crate alone.
///
/// # Errors
/// The status, if the environment's tool or an earlier one took precedence, NVTX is disabled, or
/// this tool refused.
pub fn attach(name: &'static str, injection: Injection) -> Result<(), ToolStatus> {
    if cfg!(nvtx_disable) || !decide(Some((injection, ToolSource::Program(name)))) {
        return Err(status());
    }
    gate::refresh();
    Ok(())
}
