//! Whether there is a tool: the search at the first call, and attaching one later.
//!
//! The state goes from `UNDECIDED` to `NO_TOOL` or `HAS_TOOL`, and from `NO_TOOL` to `HAS_TOOL` if
//! the search found nothing and a tool attaches later. One thread at a time changes it, so a tool is
//! initialised once, and is whole before any thread sees it.

mod driver;
mod environment;
mod handshake;
mod injection;
mod linked;
mod search;
mod status;

pub use driver::CUDA_DRIVER;
pub use environment::PATH_VARIABLE;
pub use handshake::C_TYPES;
pub(crate) use handshake::offer_memory;
pub use injection::Injection;
#[cfg(all(feature = "attach", target_os = "linux"))]
pub(crate) use search::injection;
pub use status::{ToolSource, ToolStatus};

use crate::extension;
use crate::gate::protocol::input;
use crate::gate::{self, gate};
use core::sync::atomic::Ordering::SeqCst;
use nvtx_support::{Once, os};
use once_cell::race::{OnceBox, OnceRef};
use search::Found;

const UNDECIDED: u32 = 0;
const NO_TOOL: u32 = 1;
const HAS_TOOL: u32 = 2;

static STATE: Once = Once::new();

/// The outcome that can no longer change. It stays unset while a tool may attach late.
static SETTLED: OnceRef<'static, ToolStatus> = OnceRef::new();
/// Why the search passed a tool over, if it did.
static IGNORED: OnceBox<ToolStatus> = OnceBox::new();

/// Runs the search if nothing has yet.
#[inline(always)]
pub(crate) fn is_tool_present() -> bool {
    #[cold]
    #[inline(never)]
    fn search() -> bool {
        decide(None, true);
        STATE.state() == HAS_TOOL
    }
    match STATE.state() {
        NO_TOOL => false,
        state => state == HAS_TOOL || search(),
    }
}

/// Gives the gate the outcome of the search, if there is one. Any thread may, any number of times.
pub(crate) fn update_gate() {
    let inputs = match STATE.state() {
        UNDECIDED => return,
        NO_TOOL => match SETTLED.get() {
            None => 0,
            Some(ToolStatus::Disabled(_)) => input::DISABLED,
            Some(_) => input::TOOL_FAILED,
        },
        _ if extension::recorder().is_some() => input::HAS_TOOL,
        _ => input::HAS_TOOL | input::OTHER_TOOL,
    };
    gate().inputs.fetch_or(input::SEARCHED | inputs, SeqCst);
}

/// Whether there is no tool now, but one may yet attach.
pub fn may_attach_later() -> bool {
    !cfg!(nvtx_disable) && !is_tool_present() && SETTLED.get().is_none()
}

/// Searches if nobody has, and otherwise attaches `own` if nothing is settled. Says whether this
/// call attached `own`.
///
/// A tool keeps pointers to our slots, perhaps even if it refuses. So unless it is our recorder,
/// which is told when we go, this library must stay loaded.
fn decide(own: Option<Found>, must_stay_loaded: bool) -> bool {
    // The first NVTX call may stand between a failed system call and the look at its error.
    let _error = os::ErrnoGuard::new();
    let mut has_attached_own = false;
    STATE.update(|state, was_interrupted| {
        let found = match own {
            _ if state == HAS_TOOL || state == NO_TOOL && SETTLED.get().is_some() => return state,
            None if state == NO_TOOL => return state,
            _ if was_interrupted => Err(ToolStatus::Interrupted),
            Some(own) if state == NO_TOOL => Ok(own),
            own => search::find(own),
        };
        if found.is_ok() && must_stay_loaded {
            os::pin_this_library();
        }
        let outcome = found.map_or_else(|reason| reason, initialize);
        log(&outcome);
        has_attached_own = matches!(outcome, ToolStatus::Attached(ToolSource::Program(_)));
        remember(outcome);
        // In a child forked just before the state was stored, the tool is whole and this stores it.
        if matches!(SETTLED.get(), Some(ToolStatus::Attached(_))) {
            HAS_TOOL
        } else {
            NO_TOOL
        }
    });
    update_gate();
    has_attached_own
}

fn initialize((injection, source): Found) -> ToolStatus {
    extern "C" fn next_epoch() {
        gate().next_epoch();
    }
    if !injection.initialize() {
        return ToolStatus::Refused(source);
    }
    os::on_fork(None, None, next_epoch);
    ToolStatus::Attached(source)
}

/// With no tool this allocates nothing, so a plugin that is loaded and closed leaves nothing
/// behind.
fn remember(outcome: ToolStatus) {
    match outcome {
        ToolStatus::NotFound => {}
        ToolStatus::Ignored(_) => _ = IGNORED.set(Box::new(outcome)),
        ToolStatus::Disabled(search::BY_VARIABLE) => _ = SETTLED.set(&search::DISABLED),
        _ => _ = SETTLED.set(Box::leak(Box::new(outcome))),
    }
}

/// Prints a line on standard error if `NVTX_LOG` asks for it.
pub fn log(message: &dyn core::fmt::Display) {
    if environment::is_on("NVTX_LOG") {
        os::write_to_stderr(&format!("nvtx: {message}\n"));
    }
}

/// Says which tool is attached, or why none is. Runs the search if nothing has yet.
pub fn status() -> ToolStatus {
    if cfg!(nvtx_disable) {
        return ToolStatus::Disabled("--cfg nvtx_disable");
    }
    is_tool_present();
    if STATE.state() == UNDECIDED {
        return ToolStatus::Initializing;
    }
    let known = SETTLED.get().or(IGNORED.get());
    known.cloned().unwrap_or(ToolStatus::NotFound)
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
    if cfg!(nvtx_disable) || !decide(Some((injection, ToolSource::Program(name))), true) {
        return Err(status());
    }
    refresh();
    Ok(())
}

/// Attaches the recorder that `nvtx-record attach` has sent. Says whether that worked.
#[cfg(all(feature = "attach", target_os = "linux"))]
pub(crate) fn attach_recorder(injection: Injection) -> bool {
    let source = ToolSource::Program("nvtx-record attach");
    decide(Some((injection, source)), false)
}

/// Brings the gate up to date, and tells the `tracing` layer of any change. It may allocate and
/// take locks, so it is not for a call site.
pub fn refresh() {
    is_tool_present();
    update_gate();
    gate::refresh();
    gate::tell_listener();
}

/// Flips the program's own switch.
pub fn set_enabled(is_enabled: bool) {
    if !cfg!(nvtx_disable) {
        gate::set_switch(is_enabled);
        refresh();
    }
}

/// Sets the one function that runs after the gate has opened or closed.
pub fn on_change(listener: &'static fn()) {
    if !cfg!(nvtx_disable) {
        is_tool_present();
        update_gate();
        gate::set_listener(listener);
    }
}
