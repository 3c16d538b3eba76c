//! The one word that every call site reads, and the attachment that changes it.

use crate::handshake::Injection;
use crate::latch::{CLOSED, Latch, OPEN, UNDECIDED};
use crate::os;
use crate::search::{self, Found};
use crate::status::{ToolSource, ToolStatus};
use core::num::NonZeroU32;
use core::sync::atomic::{AtomicU32, Ordering::*};
use once_cell::race::{OnceBox, OnceRef};

static LATCH: Latch = Latch::new();

/// The outcome that can no longer change. It stays unset while a tool may attach late.
static SETTLED: OnceRef<'static, ToolStatus> = OnceRef::new();
/// Why the search passed a tool over, if it did.
static IGNORED: OnceBox<ToolStatus> = OnceBox::new();
static ON_ATTACH: OnceRef<'static, fn()> = OnceRef::new();

/// Proof that a tool's initialisation has returned, and the way to its slots.
///
/// It carries the epoch, which rises in each forked child. A handle is good for one epoch.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attached(NonZeroU32);

impl Attached {
    /// With no tool this is one relaxed load and a branch. The first call runs the search.
    #[inline(always)]
    pub fn get() -> Option<Self> {
        Self::peek()?;
        Self::from_gate(LATCH.gate.load(Acquire)).or_else(first_call)
    }

    /// `None` if there is surely no tool, else a value to compare with [`Ready`].
    #[inline(always)]
    pub fn peek() -> Option<NonZeroU32> {
        if cfg!(nvtx_disable) {
            return None;
        }
        let gate = NonZeroU32::new(LATCH.gate.load(Relaxed))?;
        cold();
        Some(gate)
    }

    /// For a guard that knows it opened a range, and so needs no look at the gate to close it.
    ///
    /// # Safety
    /// A tool must be attached, and `get` must have said so before this call. Its epoch is void.
    #[allow(unsafe_code)]
    #[inline(always)]
    pub const unsafe fn assume() -> Self {
        Self(NonZeroU32::MAX)
    }

    #[inline(always)]
    pub fn epoch(self) -> u32 {
        self.0.get()
    }

    #[inline(always)]
    fn from_gate(gate: u32) -> Option<Self> {
        NonZeroU32::new(gate).filter(|_| gate > UNDECIDED).map(Self)
    }
}

/// Remembers that something was prepared in this epoch. One comparison with the gate then proves
/// both that and the tool's presence.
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
fn cold() {}

#[cold]
#[inline(never)]
fn first_call() -> Option<Attached> {
    decide(None);
    Attached::from_gate(LATCH.gate.load(Acquire))
}

/// Searches if nobody has, and otherwise attaches `own` if nothing is settled. Says whether this
/// call attached `own`.
fn decide(own: Option<Found>) -> bool {
    // The first NVTX call may stand between a failed system call and the look at its error.
    let _error = os::KeptError::new();
    let mut own_attached = false;
    LATCH.decide(|gate, interrupted| {
        let found = match own {
            _ if gate > UNDECIDED || (gate == CLOSED && SETTLED.get().is_some()) => return gate,
            None if gate == CLOSED => return gate,
            _ if interrupted => Err(ToolStatus::Interrupted),
            Some(own) if gate == CLOSED => Ok(own),
            own => search::find(own),
        };
        let outcome = found.map_or_else(|reason| reason, initialize);
        log(&outcome);
        own_attached = matches!(outcome, ToolStatus::Attached(ToolSource::Program(_)));
        match outcome {
            // This allocates nothing, so a plugin that is loaded and closed leaves nothing behind.
            ToolStatus::NotFound => {}
            ToolStatus::Ignored(_) => drop(IGNORED.set(Box::new(outcome))),
            _ => {
                _ = SETTLED.set(
                    search::DISABLED
                        .iter()
                        .find(|known| **known == outcome)
                        .unwrap_or_else(|| Box::leak(Box::new(outcome))),
                )
            }
        }
        // In a child forked just before the gate opened, the tool is whole and this opens it.
        match SETTLED.get() {
            Some(ToolStatus::Attached(_)) => OPEN,
            _ => CLOSED,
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
    os::on_fork(None, None, next_epoch);
    ToolStatus::Attached(source)
}

extern "C" fn next_epoch() {
    let _ = LATCH.gate.fetch_update(Relaxed, Relaxed, |gate| (gate > UNDECIDED).then_some(gate + 1));
}

/// Prints a line on standard error if `NVTX_LOG` asks for it.
#[doc(hidden)]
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
    Attached::get();
    if LATCH.gate.load(Acquire) == UNDECIDED {
        return ToolStatus::Initializing;
    }
    SETTLED.get().or(IGNORED.get()).cloned().unwrap_or(ToolStatus::NotFound)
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
    if let Some(notify) = ON_ATTACH.get() {
        notify();
    }
    Ok(())
}

/// Sets the one function that runs after [`attach`] succeeds; the `tracing` layer wakes by it.
#[doc(hidden)]
pub fn on_attach(notify: &'static fn()) {
    let _ = ON_ATTACH.set(notify);
}
