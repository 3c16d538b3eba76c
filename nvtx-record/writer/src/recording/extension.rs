//! The recorder's side of our extension of NVTX (`nvtx-sys/src/extension`).

use super::fast::record;
use super::{control, current};
use crate::encode::events::{Link, Mark};
use crate::encode::ranges::Start;
use crate::encode::scopes::Push;
use crate::encode::spans::{FirstPoll, PollLink};
use nvtx_record_format::v3::{ORIGIN_FOLLOWS, flag, header, link, tag};
use nvtx_support::{cut_text, scratch};
use nvtx_sys::__private::extension::{DeviceCount, Event, Header, RecorderTable, Text};
use nvtx_sys::{nvtxDomainHandle_t, nvtxStringHandle_t};
use nvtx_tool::__private::{DomainId, Values, register_string, with_call};
use std::ffi::c_int;

pub(super) static TABLE: RecorderTable = RecorderTable {
    header: Header::of::<RecorderTable>(),
    is_recording: control::is_recording,
    begin: control::begin,
    finish: control::finish,
    disconnect,
    filter,
    register_name,
    mark,
    push,
    start,
    open_span,
    push_span,
    push_new_span,
    set_entered,
    add_fields,
    follows,
    spans_were_unseen,
    launch,
    device_range,
    count_device_range,
    set_pending,
};

extern "C" fn disconnect(client: *const Header) {
    nvtx_tool::__private::remove_client(client);
}

unsafe extern "C" fn filter(buffer: *mut u8, size: usize) -> usize {
    let copied = current::with_log(|log| {
        let filter = cut_text(&log.settings().filter, size);
        // SAFETY: the client gives a buffer of that size.
        unsafe { buffer.copy_from_nonoverlapping(filter.as_ptr(), filter.len()) };
        filter.len()
    });
    copied.unwrap_or(0)
}

/// The log keeps the two as one text.
unsafe extern "C" fn register_name(
    domain: nvtxDomainHandle_t,
    name: Text,
    origin: Text,
) -> nvtxStringHandle_t {
    // SAFETY: the client's texts live through the call.
    let [name, origin] = [name, origin].map(|text| unsafe { text.bytes() }.unwrap_or_default());
    let parts = [name, ORIGIN_FOLLOWS.as_bytes(), origin];
    let handle = scratch::with_joined(&parts, |joined| {
        register_string(DomainId::of(domain), str::from_utf8(joined).ok()?)
    });
    std::ptr::without_provenance_mut(handle.flatten().unwrap_or(0))
}

unsafe extern "C" fn mark(event: &Event<'_>) {
    // SAFETY: the client's event is valid for the call.
    unsafe { with_call(event, |call| record(Mark(call))) }
}

unsafe extern "C" fn push(event: &Event<'_>) -> c_int {
    // SAFETY: as above.
    unsafe { push_in(event, 0) }
}

/// # Safety
/// The event must be valid.
#[inline(never)]
unsafe fn push_in(event: &Event<'_>, span: u64) -> c_int {
    // SAFETY: the caller's contract.
    unsafe {
        with_call(
            event,
            #[inline(always)]
            |call| record(Push(call, span)),
        )
    }
}

unsafe extern "C" fn start(event: &Event<'_>) -> u64 {
    // SAFETY: as above.
    unsafe { with_call(event, |call| record(Start(call, None))) }
}

unsafe extern "C" fn open_span(event: &Event<'_>, parent: u64, is_range_too: bool) -> u64 {
    let tag = if is_range_too {
        tag::LIFETIME
    } else {
        tag::SPAN
    };
    // SAFETY: as above.
    unsafe {
        with_call(
            event,
            #[inline(always)]
            |call| record(Start(call, Some((tag, parent)))),
        )
    }
}

unsafe extern "C" fn push_span(event: &Event<'_>, span: u64, is_caused: bool) {
    // SAFETY: as above.
    unsafe { push_in(event, span) };
    if span != 0 {
        record(PollLink {
            kind: if is_caused {
                link::CAUSED_POLL
            } else {
                link::POLL
            },
            domain: DomainId::of(event.domain),
            span,
        });
    }
}

extern "C" fn push_new_span(span: u64) -> bool {
    span != 0 && record(FirstPoll(span))
}

unsafe extern "C" fn add_fields(event: &Event<'_>, span: u64, is_early: bool) {
    // SAFETY: as above.
    unsafe {
        with_call(event, |call| {
            record_link(
                link::FIELDS,
                event.domain,
                [span, is_early.into()],
                call.values,
            );
        });
    }
}

extern "C" fn set_entered(domain: nvtxDomainHandle_t, span: u64, is_entered: bool) {
    let kind = if is_entered { link::ENTER } else { link::EXIT };
    record_link(kind, domain, [span, 0], Values::None);
}

extern "C" fn follows(domain: nvtxDomainHandle_t, span: u64, cause: u64) {
    record_link(link::FOLLOWS, domain, [span, cause], Values::None);
}

extern "C" fn launch(domain: nvtxDomainHandle_t, number: u64) -> bool {
    record_link(link::LAUNCH, domain, [number, 0], Values::None);
    current::with_log(|log| log.is_taking_events()) == Some(true)
}

extern "C" fn device_range(domain: nvtxDomainHandle_t, number: u64, lane: u64) {
    record_link(link::DEVICE, domain, [number, lane], Values::None);
}

extern "C" fn count_device_range(what: DeviceCount, nanos: u64) {
    current::with_log(|log| {
        let pair = header::DEVICE_COUNTS.start + 2 * what as usize;
        log.word(pair).add(1);
        log.word(pair + 1).update(|worst| worst.max(nanos));
    });
}

fn record_link(kind: u32, domain: nvtxDomainHandle_t, ids: [u64; 2], values: Values<'_>) {
    record(Link {
        kind,
        domain: DomainId::of(domain),
        ids,
        values,
    });
}

extern "C" fn spans_were_unseen() {
    current::with_log(|log| {
        log.word(header::FLAGS)
            .update(|flags| flags | flag::SPANS_UNSEEN)
    });
}

extern "C" fn set_pending(count: u64) -> bool {
    current::with_log(|log| log.set_pending(count)).unwrap_or(false)
}
