//! All that this crate says to our own recorder beyond NVTX (`nvtx-sys/src/extension`).
//!
//! Under any other tool each function does the plain thing, or nothing. So no other module needs to
//! know which tool there is.
#![allow(unsafe_code)]

use crate::call::{Action, CallKind, Push};
use crate::domain::Target;
use crate::payload::IntoPayload;
use crate::text::Source;
use crate::{Domain, Event, ScopeGuard};
use nvtx_sys::__private::Attached;
use nvtx_sys::__private::extension::{self, RecorderTable, Text};
use nvtx_sys::{nvtxEventAttributes_t, nvtxStringHandle_t};

/// Whether the tool is our recorder.
#[inline]
pub fn is_present() -> bool {
    extension::recorder().is_some()
}

/// Whether the tool is our recorder, and has no recording just now.
pub(crate) fn is_idle() -> bool {
    extension::recorder().is_some_and(|recorder| !(recorder.is_recording)())
}

/// The recording's filter for `tracing`, if it has one.
pub fn filter() -> Option<String> {
    let recorder = extension::recorder()?;
    let mut text = vec![0; 1 << 16];
    // SAFETY: the pointer and size are those of one buffer.
    let len = unsafe { (recorder.filter)(text.as_mut_ptr(), text.len()) };
    text.truncate(len);
    String::from_utf8(text).ok().filter(|text| !text.is_empty())
}

/// Registers a name. Only our recorder is told its origin, which may be empty.
pub(crate) fn register_name(target: Target, name: &str, origin: &str) -> nvtxStringHandle_t {
    match extension::recorder() {
        Some(recorder) if !origin.is_empty() => Source::Str(name).with_str(|name| {
            let (name, origin) = (Text::of(name.as_bytes()), Text::of(origin.as_bytes()));
            // SAFETY: the handle is the recorder's, and the texts live through the call.
            unsafe { (recorder.register_name)(target.handle, name, origin) }
        }),
        _ => target.register(Source::Str(name)),
    }
}

/// Sends an event with a computed name and its site. `None` if the tool takes no sites.
///
/// # Safety
/// What the attributes point to must be valid, and their handles and `site` must be `target`'s.
#[inline]
pub(crate) unsafe fn send_at_site<C: CallKind>(
    target: Target,
    attributes: &nvtxEventAttributes_t,
    site: nvtxStringHandle_t,
) -> Option<C::Answer> {
    let event = extension::Event {
        domain: target.handle,
        attributes,
        site,
    };
    // SAFETY: the caller's contract.
    Some(unsafe { C::at_site(extension::recorder()?)(&event) })
}

/// The recorder, unless `NVTX_PLAIN` keeps us to the plain functions.
#[inline]
fn for_events() -> Option<(&'static RecorderTable, Attached)> {
    let (recorder, tool) = (extension::recorder()?, Attached::present()?);
    tool.nvtxDomainRangePushEx()?;
    Some((recorder, tool))
}

/// Passes on an event whose pointers and handles are valid.
#[inline(always)]
fn with_event<P: IntoPayload, R>(
    target: Target,
    event: Event<'_, P>,
    send: impl FnOnce(&extension::Event<'_>) -> R,
) -> R {
    event.with_attributes(
        target,
        #[inline(always)]
        |attributes, site| {
            send(&extension::Event {
                domain: target.handle,
                attributes,
                site,
            })
        },
    )
}

/// Tells of a new span, without the event's payload. Gives the span's id, or 0.
#[inline(always)]
pub fn open_span<P>(event: Event<'_, P>, parent: u64, is_range_too: bool) -> u64 {
    let Some((recorder, tool)) = for_events() else {
        return 0;
    };
    with_event(event.domain.target(tool), event.payload(()), |event| {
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
    let Some((recorder, _)) = for_events() else {
        return Push.perform(tool, event);
    };
    let target = event.domain.target(tool);
    with_event(target, event, |event| {
        // SAFETY: the event is valid.
        unsafe { (recorder.push_span)(event, span, is_caused) }
    });
    ScopeGuard::opened(target.domain)
}

/// Gives a span the event's payload as more fields.
pub fn add_fields<P: IntoPayload>(span: u64, event: Event<'_, P>) {
    if let Some((recorder, tool)) = for_events() {
        with_event(event.domain.target(tool), event, |event| {
            // SAFETY: the event is valid.
            unsafe { (recorder.add_fields)(event, span) }
        });
    }
}

/// A span whose entries make no push is entered, or left. Its id may be 0.
pub fn set_entered(domain: &'static Domain, span: u64, is_entered: bool) {
    if span != 0
        && let Some((recorder, tool)) = for_events()
    {
        (recorder.set_entered)(domain.target(tool).handle, span, is_entered);
    }
}

/// A span follows from another. Either id may be 0.
pub fn follows(domain: &'static Domain, span: u64, cause: u64) {
    if span != 0
        && cause != 0
        && let Some((recorder, tool)) = for_events()
    {
        (recorder.follows)(domain.target(tool).handle, span, cause);
    }
}

/// Spans were disabled for a time before this recording.
pub fn spans_were_unseen(only_briefly: bool) {
    if let Some(recorder) = extension::recorder() {
        (recorder.spans_were_unseen)(only_briefly);
    }
}

/// The domain's innermost push launches a device range. Gives a number for that, or 0.
#[cfg(feature = "cuda")]
pub(crate) fn launch(domain: &'static Domain) -> u64 {
    use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
    static LAUNCHES: AtomicU64 = AtomicU64::new(1);
    let Some((recorder, tool)) = for_events() else {
        return 0;
    };
    let number = LAUNCHES.fetch_add(1, Relaxed);
    (recorder.launch)(domain.target(tool).handle, number);
    number
}

/// The thread's next deferred range is the device range of this launch.
#[cfg(feature = "cuda")]
pub(crate) fn device_range(domain: &'static Domain, launch: u64) {
    if let Some((recorder, tool)) = for_events() {
        (recorder.device_range)(domain.target(tool).handle, launch);
    }
}

/// Says how many device ranges are yet to be submitted. Gives whether a recording waits for them.
#[cfg(feature = "cuda")]
pub(crate) fn set_pending(count: u64) -> bool {
    extension::recorder().is_some_and(|recorder| (recorder.set_pending)(count))
}
