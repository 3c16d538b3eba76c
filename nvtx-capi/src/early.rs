//! What the C library keeps while it has no tool, so that `nvtx-record attach` can still show
//! names.

use core::ffi::{CStr, c_char, c_void};
use core::ptr::without_provenance_mut;
use nvtx_support::os;
use nvtx_sys::__private::extension::{self, early};
use nvtx_sys::__private::may_attach_later;
use nvtx_sys::wchar_t;

/// No string lies this low. With no tool, a client may have passed a number there and come to no
/// harm.
const LOWEST_ADDRESS: usize = 1 << 16;

pub(crate) trait Unit: Sized {
    /// `from` must be a terminated string.
    unsafe fn read(from: *const Self) -> String;
}

impl Unit for c_char {
    unsafe fn read(from: *const Self) -> String {
        // SAFETY: the caller's contract.
        unsafe { CStr::from_ptr(from) }.to_string_lossy().into()
    }
}

impl Unit for wchar_t {
    unsafe fn read(from: *const Self) -> String {
        // SAFETY: the caller's contract. Only Linux gets here, where a unit is a character.
        let units = (0..)
            .map(|index| unsafe { from.add(index).read() })
            .take_while(|&unit| unit != 0);
        units
            .map(|unit| char::from_u32(unit as u32).unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect()
    }
}

/// The text, if it is worth keeping for a recording that may come.
unsafe fn to_keep<U: Unit>(text: *const U, may_come: bool) -> Option<String> {
    // SAFETY: the caller passes what the C function requires.
    (cfg!(target_os = "linux") && text.addr() >= LOWEST_ADDRESS && may_come)
        .then(|| unsafe { U::read(text) })
}

/// The handle of a domain or string: the tool's, or else one that the recorder can ask us about.
pub(crate) unsafe fn handle<U: Unit>(from_tool: *mut c_void, text: *const U) -> *mut c_void {
    // SAFETY: as above.
    let kept = unsafe { to_keep(text, may_attach_later()) };
    kept.map_or(from_tool, |text| {
        without_provenance_mut(early::handle_for(&text))
    })
}

pub(crate) unsafe fn name_category<U: Unit>(domain: *mut c_void, id: u32, name: *const U) {
    // SAFETY: as above.
    if let Some(name) = unsafe { to_keep(name, may_attach_later()) } {
        early::name_category(early::text_of(domain.addr()).unwrap_or(""), id, &name);
    }
}

/// The recorder itself keeps only the name that a thread gives itself.
pub(crate) unsafe fn name_thread<U: Unit>(thread: u32, name: *const U) {
    let may_come =
        may_attach_later() || extension::recorder().is_some() && thread != os::thread_id();
    // SAFETY: as above.
    if let Some(name) = unsafe { to_keep(name, may_come) } {
        early::name_thread(thread, &name);
    }
}
