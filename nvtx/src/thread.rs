//! Thread names.
#![allow(unsafe_code)]

use crate::text::{Source, contain};
use core::cell::Cell;
use nvtx_sys::Attached;

thread_local! {
    /// The epoch in which this thread was last named. A forked child's thread has a new id.
    static NAMED: Cell<u32> = const { Cell::new(0) };
}

/// Whether the thread has been named in this epoch.
#[inline(always)]
pub fn is_thread_named() -> bool {
    Attached::peek().is_some_and(|gate| gate.get() == NAMED.get())
}

/// Gives the thread its Rust name, unless it has been named.
#[inline(always)]
pub fn name_thread_by_default(tool: Attached) {
    #[cold]
    fn name(tool: Attached) {
        NAMED.set(tool.epoch());
        // `current` panics in the last destructors of a thread.
        if let Some(thread) = contain(std::thread::current)
            && let Some(name) = thread.name()
        {
            send(tool, Source::Str(name));
        }
    }
    if NAMED.get() != tool.epoch() {
        name(tool);
    }
}

#[inline(never)]
pub(crate) fn send(tool: Attached, name: Source<'_>) {
    NAMED.set(tool.epoch());
    if let Some(send) = tool.nvtxNameOsThreadA() {
        // SAFETY: the name is a C string that lives through the call.
        name.with_c_string(|name| unsafe { send(nvtx_sys::os::thread_id(), name) });
    }
}
