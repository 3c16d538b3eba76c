//! Thread names.
#![allow(unsafe_code)]

use crate::text::Source;
use core::cell::Cell;
use nvtx_support::contain;
use nvtx_support::os;
use nvtx_sys::__private::extension::early;
use nvtx_sys::__private::{Attached, may_attach_later};

/// In place of an epoch, for a thread that was named before there was a tool.
const NAMED_EARLY: u32 = u32::MAX;

thread_local! {
    /// The epoch in which this thread was last named. A forked child's thread has a new id.
    static NAMED: Cell<u32> = const { Cell::new(0) };
}

/// Gives the thread its Rust name, unless it has been named.
#[inline]
pub fn name_thread_by_default(tool: Attached) {
    #[cold]
    fn name(tool: Attached) {
        let has_name = NAMED.replace(tool.epoch()) == NAMED_EARLY && crate::recorder::is_present();
        // `current` panics in the last destructors of a thread.
        if !has_name
            && let Some(thread) = contain(std::thread::current)
            && let Some(name) = thread.name()
        {
            send(tool, Source::Str(name));
        }
    }
    if NAMED.get() != tool.epoch() {
        name(tool);
    }
}

/// Whether there is a tool to hear of names, even if it wants no events just now.
#[inline(always)]
pub fn is_tool_present() -> bool {
    Attached::present().is_some()
}

#[inline(never)]
pub(crate) fn name(name: Source<'_>) {
    match Attached::present() {
        Some(tool) => send(tool, name),
        None if may_attach_later() => {
            name.with_str(early::name_own_thread);
            NAMED.set(NAMED_EARLY);
        }
        None => {}
    }
}

#[inline(never)]
fn send(tool: Attached, name: Source<'_>) {
    NAMED.set(tool.epoch());
    if let Some(send) = tool.nvtxNameOsThreadA() {
        // SAFETY: the name is a C string that lives through the call.
        name.with_c_string(|name| unsafe { send(os::thread_id(), name) });
    }
}
