//! The events of a `tracing` span, for `nvtx-tracing`. Only our recorder knows spans, and any other
//! tool sees just their entries.
#![allow(unsafe_code)]

use crate::call::{Action, Push};
use crate::payload::IntoPayload;
use crate::recorder;
use crate::{Domain, Event, ScopeGuard};
use nvtx_sys::__private::Attached;

/// Tells of a new span. Gives the span's id, or 0.
#[inline(always)]
pub fn open_span<P: IntoPayload>(
    tool: Attached,
    event: Event<'_, P>,
    parent: u64,
    is_range_too: bool,
) -> u64 {
    let Some(recorder) = recorder::as_tool(tool) else {
        return 0;
    };
    event.with_attributes(event.domain.target(tool), |event| {
        // SAFETY: the event is valid.
        unsafe { (recorder.open_span)(event, parent, is_range_too) }
    })
}

/// Closes a span that `open_span` gave an id.
#[inline]
pub fn close_span(span: u64) {
    if recorder::is_present() {
        // SAFETY: a tool has opened the span, and only its slot is read.
        crate::guard::end(unsafe { Attached::assume() }, Domain::global(), span);
    }
}

/// Pushes an entry of a span, under any tool. The span's id may be 0.
#[inline(always)]
pub fn push_span<P: IntoPayload>(event: Event<'_, P>, span: u64, is_caused: bool) -> ScopeGuard {
    let Some(tool) = Attached::get() else {
        return ScopeGuard::default();
    };
    let Some(recorder) = recorder::as_tool(tool) else {
        return Push.perform(tool, event);
    };
    let target = event.domain.target(tool);
    event.with_attributes(target, |event| {
        // SAFETY: the event is valid.
        unsafe { (recorder.push_span)(event, span, is_caused) }
    });
    ScopeGuard::opened(target.domain)
}

/// Pushes an entry with the event that `open_span` was given, if that can be done briefly.
#[inline(always)]
pub fn push_new_span(tool: Attached, domain: &'static Domain, span: u64) -> Option<ScopeGuard> {
    let domain = domain.target(tool).domain;
    recorder::write_first_poll(span).then(|| ScopeGuard::opened(domain))
}

/// Gives a span the event's payload as more fields. They are early if it has not been entered.
pub fn add_fields<P: IntoPayload>(span: u64, event: Event<'_, P>, is_early: bool) {
    if let Some((recorder, tool)) = recorder::for_events() {
        event.with_attributes(event.domain.target(tool), |event| {
            // SAFETY: the event is valid.
            unsafe { (recorder.add_fields)(event, span, is_early) }
        });
    }
}
