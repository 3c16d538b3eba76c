//! How a call site reads the gate.

use crate::gate::protocol::{ASK, CLOSED};
use crate::gate::{self, gate};
use crate::loader;
use core::num::NonZeroU32;
use core::sync::atomic::{AtomicU32, Ordering, Ordering::*};

/// Proof that a tool's initialisation has returned, and the way to its slots.
///
/// It carries the epoch. A handle that the tool gives is good for one epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attached(NonZeroU32);

impl Attached {
    /// The tool, if it wants events. If not, this is one load and a branch. The first call runs the
    /// search.
    #[inline(always)]
    pub fn get() -> Option<Self> {
        // On x86 a load with acquire ordering costs nothing more, so one load serves.
        const IS_ONE_LOAD: bool = cfg!(any(target_arch = "x86", target_arch = "x86_64"));
        let first = unless_closed(if IS_ONE_LOAD { Acquire } else { Relaxed })?;
        let value = if IS_ONE_LOAD {
            first.get()
        } else {
            gate().main.load(Acquire)
        };
        Self::from_gate(value).or_else(look_again)
    }

    /// `None` if the gate is closed, else a value to compare with [`Ready`].
    #[inline(always)]
    pub fn peek() -> Option<NonZeroU32> {
        unless_closed(Relaxed)
    }

    /// The tool, even if it wants no events just now. This is for what it must hear of regardless:
    /// names, registrations, and the closing of what it saw open.
    #[inline(always)]
    pub fn present() -> Option<Self> {
        if cfg!(nvtx_disable) || !loader::is_tool_present() {
            return None;
        }
        Self::from_gate(gate().epoch())
    }

    /// For a guard that knows it opened a range, and so needs no look at the gate to close it.
    ///
    /// # Safety
    /// `get` must have given a tool before this call. Use the result only to read slots, and never
    /// to register anything or to look a handle up: it carries a made-up epoch.
    #[allow(unsafe_code)]
    #[inline(always)]
    pub const unsafe fn assume() -> Self {
        Self(NonZeroU32::MAX)
    }

    /// A number of 2 or more, which rises in a forked child.
    #[inline(always)]
    pub fn epoch(self) -> u32 {
        self.0.get()
    }

    /// A number that is never 0, and changes when our recorder begins another recording.
    #[inline]
    pub fn recording(self) -> u32 {
        gate::recording()
    }

    #[inline(always)]
    fn from_gate(value: u32) -> Option<Self> {
        if value <= ASK {
            return None;
        }
        NonZeroU32::new(value).map(Self)
    }
}

/// What a call site does when the gate says `ASK`. The first one runs the search for a tool.
#[cold]
#[inline(never)]
fn look_again() -> Option<Attached> {
    // A call site may stand between a failed system call and the look at its error.
    let _error = nvtx_support::os::ErrnoGuard::new();
    loader::is_tool_present();
    loader::update_gate();
    gate::refresh();
    #[cfg(all(feature = "attach", target_os = "linux"))]
    crate::attach::hand_over();
    #[cfg(not(all(feature = "attach", target_os = "linux")))]
    gate::tell_listener();
    Attached::from_gate(gate().true_value())
}

#[inline(always)]
fn unless_closed(ordering: Ordering) -> Option<NonZeroU32> {
    if cfg!(nvtx_disable) {
        return None;
    }
    let value = NonZeroU32::new(gate().main.load(ordering))?;
    cold();
    Some(value)
}

/// Tells the optimiser to lay the calling branch out of line.
#[cold]
#[inline]
pub(crate) fn cold() {}

/// Remembers that something was prepared in this epoch. One comparison with the gate then proves
/// both that and that a tool wants events.
#[derive(Debug, Default)]
pub struct Ready(AtomicU32);

impl Ready {
    /// Nothing is prepared yet.
    pub const fn new() -> Self {
        Self(AtomicU32::new(CLOSED))
    }

    /// Publishes all that this thread has prepared.
    pub fn set(&self, tool: Attached) {
        self.0.store(tool.epoch(), Release);
    }

    /// The tool, if the gate's value is the epoch that was prepared for.
    #[inline(always)]
    pub fn check(&self, gate: NonZeroU32) -> Option<Attached> {
        (self.0.load(Acquire) == gate.get()).then_some(Attached(gate))
    }
}
