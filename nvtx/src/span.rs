//! The events of a `tracing` span, for `nvtx-tracing`. Only our recorder knows spans, and any other
//! tool sees just their entries.
#![allow(unsafe_code)]

use crate::call::{Action, Push};
use crate::domain::Target;
use crate::payload::IntoPayload;
use crate::recorder::{self, RecorderEvent};
use crate::{Domain, Event, ScopeGuard};
use nvtx_sys::__private::Attached;

/// Passes on an event whose pointers and handles are valid.
#[inline(always)]
fn with_event<P: IntoPayload, R>(
    target: Target,
    event: Event<'_, P>,
    send: impl FnOnce(&RecorderEvent<'_>) -> R,
) -> R {
    event.with_attributes(
        target,
        #[inline(always)]
        |attributes, site| send(&recorder::event(target, attributes, site)),
    )
}

/// Tells of a new span. Gives the span's id, or 0.
#[inline(always)]
pub fn open_span<P: IntoPayload>(event: Event<'_, P>, parent: u64, is_range_too: bool) -> u64 {
    let Some((recorder, tool)) = recorder::for_events() else {
        return 0;
    };
    with_event(event.domain.target(tool), event, |event| {
        // SAFETY: the event is valid.
        unsafe { (recorder.open_span)(event, parent, is_range_too) }
    })
}

/// Closes a span that `open_span` gave an id.
#[inline]
pub fn close_span(span: u64) {
    if let Some(tool) = Attached::present() {
        crate::guard::end(tool, Domain::global(), span);
    }
}

/// Pushes an entry of a span, under any tool. The span's id may be 0.
#[inline(always)]
pub fn push_span<P: IntoPayload>(event: Event<'_, P>, span: u64, is_caused: bool) -> ScopeGuard {
    let Some(tool) = Attached::get() else {
        return ScopeGuard::default();
    };
    let Some((recorder, _)) = recorder::for_events() else {
        return Push.perform(tool, event);
    };
    let target = event.domain.target(tool);
    with_event(target, event, |event| {
        // SAFETY: the event is valid.
        unsafe { (recorder.push_span)(event, span, is_caused) }
    });
    ScopeGuard::opened(target.domain)
}

/// Pushes an entry with the event that `open_span` was given, if that can be done briefly.
#[inline(always)]
pub fn push_new_span(domain: &'static Domain, span: u64) -> Option<ScopeGuard> {
    let tool = Attached::get()?;
    recorder::write_first_poll(span).then(|| ScopeGuard::opened(domain.target(tool).domain))
}

/// Gives a span the event's payload as more fields. They are early if it has not been entered.
pub fn add_fields<P: IntoPayload>(span: u64, event: Event<'_, P>, is_early: bool) {
    if let Some((recorder, tool)) = recorder::for_events() {
        with_event(event.domain.target(tool), event, |event| {
            // SAFETY: the event is valid.
            unsafe { (recorder.add_fields)(event, span, is_early) }
        });
    }
}
