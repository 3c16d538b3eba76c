//! What `nvtx` 1.3 offered beside guards: unguarded ranges with `i32` depths and ids, and the six
//! hidden functions that published crates call.

mod ids;

use crate::call::send;
use crate::call::{Action, CallKind, Push, Start};
use crate::event::Event;
use crate::payload::IntoPayload;
use crate::{Domain, guard};
use core::fmt::Display;
use nvtx_sys::__private::Attached;
use nvtx_sys::NVTX_NO_PUSH_POP_TRACKING;

/// The action of `range_push!`.
#[derive(Clone, Copy)]
pub struct PushUnguarded;

/// The action of `range_start!`.
#[derive(Clone, Copy)]
pub struct StartUnguarded;

impl Action for PushUnguarded {
    type Output = i32;

    #[inline(always)]
    fn perform<P: IntoPayload>(self, tool: Attached, event: Event<'_, P>) -> i32 {
        Push::deliver(tool, event).map_or(NVTX_NO_PUSH_POP_TRACKING, |(_, depth)| depth)
    }
}

impl Action for StartUnguarded {
    type Output = i32;

    #[inline(always)]
    fn perform<P: IntoPayload>(self, tool: Attached, event: Event<'_, P>) -> i32 {
        let Some((_, id)) = Start::deliver(tool, event) else {
            return 0;
        };
        ids::narrow(id).unwrap_or_else(|| {
            // Nobody could end it later.
            guard::end(tool, Domain::global(), id);
            0
        })
    }
}

/// What `range_push!` expanded to in 1.3.
#[inline]
pub fn _range_push<M: Display>(message: M) -> i32 {
    crate::range_push!("{message}")
}

/// What `range_pop!` expands to.
#[inline]
pub fn _range_pop() -> i32 {
    Attached::for_pop(0).map_or(NVTX_NO_PUSH_POP_TRACKING, |tool| {
        guard::pop(tool, Domain::global())
    })
}

/// What `range_start!` expanded to in 1.3.
#[inline]
pub fn _range_start<M: Display>(message: M) -> i32 {
    send(StartUnguarded, format_args!("{message}"))
}

/// What `range_end!` expands to.
#[inline]
pub fn _range_end(id: i32) -> i32 {
    // A range that reached the tool is ended even if events have been switched off since.
    if id != 0
        && let Some(tool) = Attached::present()
        && let Some(id) = ids::widen(id)
    {
        guard::end(tool, Domain::global(), id);
    }
    0
}

/// What `mark!` expanded to in 1.3.
#[inline]
pub fn _mark<M: Display>(message: M) {
    crate::mark!("{message}");
}

/// What `name_thread!` expanded to in 1.3.
#[inline]
pub fn _name_thread<M: Display>(name: M) {
    crate::name_thread!("{name}");
}
