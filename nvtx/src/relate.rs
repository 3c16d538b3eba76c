//! What only our recorder is told: the lives of spans, and how events are related. See
//! `nvtx_sys::offer`.
#![allow(unsafe_code)]

use crate::call::{CallKind, Start, attributes};
use crate::domain::Target;
use crate::payload::set::OwnedPayload;
use crate::payload::{Attach, IntoPayload};
use crate::{Domain, Event};
use nvtx_sys::__private::{Attached, offer};
use nvtx_sys::nvtxEventAttributes_t;

/// Does nothing under another tool.
#[inline(always)]
pub fn link(tool: Attached, kind: u32, domain: &'static Domain, id: u64, other: u64) {
    if let Some(recorder) = offer::recorder() {
        // SAFETY: the handle is the recorder's, and there are no attributes.
        unsafe {
            (recorder.link)(
                kind,
                domain.target(tool).handle,
                id,
                other,
                core::ptr::null(),
            )
        }
    }
}

/// Gives a span the event's payload as more fields.
pub fn add_fields<P: IntoPayload>(tool: Attached, span: u64, event: Event<'_, P>) {
    let (Some(recorder), target) = (offer::recorder(), event.domain.target(tool)) else {
        return;
    };
    event
        .payload
        .attach(target, &mut attributes(), |attributes| {
            // SAFETY: the handle is the recorder's, and `attach` keeps the payload alive.
            unsafe { (recorder.link)(offer::link::FIELDS, target.handle, span, 0, attributes) }
        });
}

/// Begins a span's life, without the event's payload, and gives its id or 0. The tool must be the
/// recorder.
#[inline(always)]
pub fn begin_span<P>(tool: Attached, event: Event<'_, P>, parent: u64, is_range_too: bool) -> u64 {
    let kind = if is_range_too {
        offer::PAYLOAD_TYPE_LIFETIME
    } else {
        offer::PAYLOAD_TYPE_SPAN
    };
    Start::deliver(tool, event.payload(Parent(kind, parent))).map_or(0, |(_, id)| id)
}

/// Ends it.
#[inline(always)]
pub fn end_span(id: u64) {
    if let Some(tool) = Attached::present() {
        crate::guard::end(tool, Domain::global(), id);
    }
}

#[derive(Clone, Copy)]
struct Parent(i32, u64);

impl Attach for Parent {
    #[inline(always)]
    fn attach<R>(
        self,
        _: Target,
        attributes: &mut nvtxEventAttributes_t,
        send: impl FnOnce(&mut nvtxEventAttributes_t) -> R,
    ) -> R {
        (attributes.payloadType, attributes.payload.ullValue) = (self.0, self.1);
        send(attributes)
    }

    fn keep(self) -> OwnedPayload {
        OwnedPayload::default()
    }
}
