//! Containing a panic, which every crate does in the same way.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs code so that a panic in it goes no further.
#[inline(always)]
pub fn contain<R>(code: impl FnOnce() -> R) -> Option<R> {
    #[cold]
    fn discard(panic: Box<dyn core::any::Any + Send>) {
        // The value that was thrown may panic again when dropped.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(panic))).map_err(core::mem::forget);
    }
    catch_unwind(AssertUnwindSafe(code)).map_err(discard).ok()
}
