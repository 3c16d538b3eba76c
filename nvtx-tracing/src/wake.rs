//! Wakes the layer when a tool wants events, and puts it to sleep when none does.

use crate::{filter, probe, stored};
use nvtx::ToolStatus;
use nvtx::sys::__private::{on_change, wants_events};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Looks for a tool if nothing has yet, and follows it from now on.
pub(crate) fn follow_the_tool() {
    on_change(&(tool_changed as fn()));
    if wants_events() {
        filter::choose();
    }
}

fn tool_changed() {
    if wants_events() {
        filter::choose();
        stored::warn_recorder();
    }
    probe::refresh();
}

/// Prepares the program for `nvtx-record attach`. Call it as soon as the subscriber is set, and
/// before a model is loaded.
///
/// ```
/// nvtx_tracing::allow_attach();
/// ```
///
/// It does two things:
///
/// - Spans that are made from now on and then stored, as candle's are, can be seen by a recording
///   that begins later. For that, each span's call site stays on until some dozens of its spans
///   have closed.
/// - On Linux it starts a thread that looks for the command's request ten times a second, because
///   an idle layer passes no call site of `nvtx`'s. A forked child does not have the thread.
///
/// It does nothing where NVTX is disabled, and when called again.
pub fn allow_attach() {
    static IS_ALLOWED: AtomicBool = AtomicBool::new(false);
    let status = nvtx::status().tool;
    let can_have_tool = matches!(
        status,
        ToolStatus::Attached(_) | ToolStatus::NotFound | ToolStatus::Ignored(_)
    );
    if !can_have_tool || IS_ALLOWED.swap(true, Relaxed) {
        return;
    }
    stored::begin_keeping();
    probe::refresh();

    #[cfg(all(feature = "attach", target_os = "linux"))]
    if !matches!(status, ToolStatus::Attached(_)) || nvtx::__private::recorder::is_present() {
        let thread = std::thread::Builder::new().name("nvtx-attach".into());
        let _ = thread.spawn(|| nvtx::sys::__private::serve_for_ever());
    }
}
