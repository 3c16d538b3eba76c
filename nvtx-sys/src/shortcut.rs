//! One comparison in place of two, for the sites where each instruction counts.
//!
//! Before a site calls the tool, it must know that it was prepared in this epoch, and that the
//! tool's slot is not empty. A [`Shortcut`] remembers the function's address less the epoch. While
//! the slot less the gate's value is still that number, both are as they were.
//!
//! An empty slot never passes: it holds 0 or 1, so its difference is not positive, and only
//! positive ones are remembered. Slot and gate could both change by the same few bytes. The site
//! would then still call the function that is in the slot now, with a handle that the same tool
//! gave earlier.
//!
//! The slot is read even while the gate says `ASK`, when another thread may be letting the tool fill
//! it. No shortcut has been set by then, so what was read is thrown away. Our tools store to a slot
//! atomically for this reason. Any other tool meets the same early read in a client written in C.

use crate::attached::Attached;
use crate::slots::Module;
use core::ffi::c_void;
use core::num::NonZeroU32;
use core::sync::atomic::{AtomicI64, Ordering::*};

/// Remembers that a site was prepared in an epoch, for a function of the core module.
#[derive(Debug)]
pub struct Shortcut(AtomicI64);

impl Shortcut {
    /// One that nothing passes, because no address is this far from an epoch.
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(AtomicI64::new(i64::MIN))
    }

    /// Publishes all that this thread knows to be prepared, for the function now in `slot`.
    pub fn set(&self, tool: Attached, slot: usize) {
        let difference = (in_slot(slot).addr() as i64).wrapping_sub(tool.epoch().into());
        if difference > 0 {
            self.0.store(difference, Release);
        }
    }

    /// The function in `slot`, if neither it nor the gate's value has changed since [`Self::set`].
    #[inline(always)]
    pub fn check(&self, gate: NonZeroU32, slot: usize) -> Option<*mut c_void> {
        let function = in_slot(slot);
        let expected = self.0.load(Acquire).wrapping_add(gate.get().into());
        (function.addr() as i64 == expected).then_some(function)
    }
}

#[inline(always)]
fn in_slot(slot: usize) -> *mut c_void {
    Module::Core.slots()[slot].load(Relaxed)
}
