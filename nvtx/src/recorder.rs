//! All that this crate says to our own recorder beyond NVTX (`nvtx-sys/src/extension`).
//!
//! Under any other tool each function does the plain thing, or nothing. So no other module needs to
//! know which tool there is.
#![allow(unsafe_code)]

use crate::domain::{Domain, Target};
use crate::text::Source;
use core::ffi::c_int;
use nvtx_sys::__private::Attached;
use nvtx_sys::__private::extension::{self, RecorderTable, Text};
use nvtx_sys::{nvtxRangeId_t, nvtxStringHandle_t};

/// Marks, pushes or starts, with the site of a computed name.
pub type AtSite<A> = unsafe extern "C" fn(&RecorderEvent<'_>) -> A;
pub(crate) type RecorderEvent<'a> = extension::Event<'a>;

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

#[inline]
pub(crate) fn mark_at_site() -> Option<AtSite<()>> {
    Some(extension::recorder()?.mark)
}

#[inline]
pub(crate) fn push_at_site() -> Option<AtSite<c_int>> {
    Some(extension::recorder()?.push)
}

#[inline]
pub(crate) fn start_at_site() -> Option<AtSite<nvtxRangeId_t>> {
    Some(extension::recorder()?.start)
}

/// The recorder, unless `NVTX_PLAIN` keeps us to the plain functions.
#[inline(always)]
pub(crate) fn as_tool(tool: Attached) -> Option<&'static RecorderTable> {
    tool.nvtxDomainRangePushEx()?;
    extension::recorder()
}

/// The same, even if it wants no events just now.
#[inline(always)]
pub(crate) fn for_events() -> Option<(&'static RecorderTable, Attached)> {
    let tool = Attached::present()?;
    Some((as_tool(tool)?, tool))
}

/// Whether the recorder could write a new span's first entry briefly.
#[inline(always)]
pub(crate) fn write_first_poll(span: u64) -> bool {
    extension::recorder().is_some_and(|recorder| (recorder.push_new_span)(span))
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
pub fn spans_were_unseen() {
    if let Some(recorder) = extension::recorder() {
        (recorder.spans_were_unseen)();
    }
}

/// The domain's innermost push launches a device range. Gives a number for that, which is 0 under
/// other tools, or `None` if the recording would not take the range.
#[cfg(feature = "cuda")]
pub(crate) fn launch(domain: &'static Domain) -> Option<u64> {
    use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
    static LAUNCHES: AtomicU64 = AtomicU64::new(1);
    let Some((recorder, tool)) = for_events() else {
        return Some(0);
    };
    let number = LAUNCHES.fetch_add(1, Relaxed);
    (recorder.launch)(domain.target(tool).handle, number).then_some(number)
}

/// The thread's next deferred range is the device range of this launch, by this thread.
#[cfg(feature = "cuda")]
pub(crate) fn device_range(domain: &'static Domain, launch: u64, thread: u64) {
    if let Some((recorder, tool)) = for_events() {
        (recorder.device_range)(domain.target(tool).handle, launch, thread);
    }
}

/// Counts what became of a device range.
#[cfg(feature = "cuda")]
pub(crate) fn count_device_range(what: extension::DeviceCount, nanos: u64) {
    if let Some(recorder) = extension::recorder() {
        (recorder.count_device_range)(what, nanos);
    }
}

/// Says how many device ranges are yet to be submitted. Gives whether a recording waits for them.
#[cfg(feature = "cuda")]
pub(crate) fn set_pending(count: u64) -> bool {
    extension::recorder().is_some_and(|recorder| (recorder.set_pending)(count))
}
