//! The macros as plain functions, for code that cannot use a macro.
//!
//! Each takes an [`Event`] or a bare [`Name`]. They have a module of their own so that importing a
//! macro brings no function of the same name with it.

use crate::call::send;
use crate::call::{Mark, Push, Start};
use crate::{Event, IntoPayload, Name, RangeGuard, ScopeGuard};

/// Marks a moment: the function form of [`mark!`](crate::mark!).
#[inline(always)]
pub fn mark<'a, P: IntoPayload>(event: impl Into<Event<'a, P>>) {
    send(Mark, event);
}

/// Starts a range that ends with its guard: the function form of [`range!`](crate::range!).
#[inline(always)]
pub fn range<'a, P: IntoPayload>(event: impl Into<Event<'a, P>>) -> RangeGuard {
    send(Start, event)
}

/// Runs `work` inside a push/pop range: the function form of [`scope!`](crate::scope!).
///
/// ```
/// let sum = nvtx::plain::scope("sum", || (1..=4).sum::<u32>());
/// assert_eq!(sum, 10);
/// ```
#[inline(always)]
pub fn scope<'a, P: IntoPayload, R>(event: impl Into<Event<'a, P>>, work: impl FnOnce() -> R) -> R {
    let _guard = push(event);
    work()
}

/// Opens a push/pop range until its guard is dropped, where neither a block nor a closure fits.
#[inline(always)]
pub fn push<'a, P: IntoPayload>(event: impl Into<Event<'a, P>>) -> ScopeGuard {
    send(Push, event)
}

/// Names the current thread: the function form of [`name_thread!`](crate::name_thread!).
///
/// With no tool, the first 128 bytes of the name are kept for a recording that begins later.
#[inline(always)]
pub fn name_thread<'a>(name: impl Into<Name<'a>>) {
    if !cfg!(nvtx_disable) {
        crate::thread::name(name.into().source());
    }
}
