//! The client's side of the extension.

use super::early;
use super::tables::{ClientTable, Header, RecorderTable, Text};
use crate::gate;
use nvtx_support::{contain, cut_text, os};
use once_cell::race::OnceRef;

pub(crate) static CLIENT: ClientTable = ClientTable {
    header: Header::of::<ClientTable>(),
    rust_thread_name,
    early_thread_name,
    early_category_name,
    early_text,
    connect,
    set_recording: gate::set_recording,
};

static RECORDER: OnceRef<'static, RecorderTable> = OnceRef::new();

/// The tool's table, if the tool is our recorder and of this release.
#[inline]
pub fn recorder() -> Option<&'static RecorderTable> {
    RECORDER.get()
}

unsafe extern "C" fn connect(recorder: *const Header) {
    // SAFETY: the recorder passes its table, and its library is never unloaded.
    if let Some(table) = unsafe { Header::check(recorder) } {
        let _ = RECORDER.set(table);
    }
}

/// # Safety
/// The buffer must have `size` bytes.
unsafe fn copy_out(name: &str, buffer: *mut u8, size: usize) -> usize {
    let name = cut_text(name, size);
    // SAFETY: the caller's contract, and the name is no longer.
    unsafe { buffer.copy_from_nonoverlapping(name.as_ptr(), name.len()) };
    name.len()
}

unsafe extern "C" fn rust_thread_name(buffer: *mut u8, size: usize) -> usize {
    // `current` panics in the last destructors of a thread.
    if os::may_ask_std_for_thread()
        && let Some(thread) = contain(std::thread::current)
        && let Some(name) = thread.name()
    {
        // SAFETY: the tool gives a buffer of that size.
        return unsafe { copy_out(name, buffer, size) };
    }
    0
}

unsafe extern "C" fn early_thread_name(buffer: *mut u8, size: usize) -> usize {
    // SAFETY: the tool gives a buffer of that size.
    early::with_own_name(|name| unsafe { copy_out(name, buffer, size) })
}

fn as_answer(text: Option<&'static str>) -> Text {
    text.map_or(Text::NONE, |text| Text::of(text.as_bytes()))
}

unsafe extern "C" fn early_category_name(domain: Text, id: u32) -> Text {
    // SAFETY: the tool's text lives through the call.
    let domain = unsafe { domain.bytes() }.unwrap_or_default();
    as_answer(early::category_name(domain, id))
}

extern "C" fn early_text(handle: usize) -> Text {
    as_answer(early::text_of(handle))
}
