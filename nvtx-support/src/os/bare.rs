//! Targets with no loader, such as WebAssembly. The search finds nothing there.

use core::ffi::{CStr, c_void};
use core::ptr::NonNull;
use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;

/// There is no clock that a tool could share.
pub fn ticks() -> i64 {
    0
}

/// The rate of [`ticks`].
pub fn ticks_per_second() -> i64 {
    1
}

/// There is only one process.
pub fn process_id() -> u32 {
    1
}

/// The address of a thread-local tells threads apart.
pub fn thread_id() -> u32 {
    thread_local!(static PLACE: u8 = const { 0 });
    PLACE.with(|place| core::ptr::from_ref(place).addr() as u32)
}

/// No process is here.
pub fn is_privileged() -> bool {
    false
}

/// A loaded library, of which there can be none.
pub enum Library {}

impl Library {
    /// It always fails.
    pub fn open(_: &std::path::Path) -> Result<Self, String> {
        Err("this platform cannot load libraries".into())
    }

    /// It always fails.
    pub fn open_system(name: &str) -> Result<Self, String> {
        Self::open(name.as_ref())
    }

    /// It always fails.
    pub fn already_loaded(name: &str) -> Result<Self, String> {
        Self::open(name.as_ref())
    }

    /// There is no library to ask.
    pub fn symbol(&self, _: &CStr) -> Result<*mut c_void, String> {
        match *self {}
    }
}

/// Nothing is ever unloaded here.
pub fn pin_this_library() {}

/// There is no `fork` here.
pub fn on_fork(
    _before: Option<extern "C" fn()>,
    _in_parent: Option<extern "C" fn()>,
    _in_child: extern "C" fn(),
) {
}

/// There are no exit handlers here.
pub fn on_exit(_: extern "C" fn()) {}

/// Writes to standard error, and ignores a failure.
pub fn write_to_stderr(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// There is no `errno` to put back.
pub struct ErrnoGuard;

impl ErrnoGuard {
    /// Notes nothing.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self
    }
}

const PAGE: usize = 4096;

/// Zeroed memory from the system's allocator, since there are no pages to ask for.
pub fn map_pages(size: usize) -> Option<NonNull<u8>> {
    // SAFETY: no caller asks for zero bytes.
    NonNull::new(unsafe { System.alloc_zeroed(Layout::from_size_align(size, PAGE).ok()?) })
}

/// # Safety
/// The memory must be from one call of [`map_pages`] with this size, and no longer in use.
pub unsafe fn unmap_pages(start: NonNull<u8>, size: usize) {
    // SAFETY: the caller's contract, by which this layout was accepted before.
    unsafe {
        System.dealloc(
            start.as_ptr(),
            Layout::from_size_align_unchecked(size, PAGE),
        )
    };
}

/// There is no need to here.
pub fn may_ask_std_for_thread() -> bool {
    false
}

/// There is no such clock.
pub fn thread_cpu_time() -> Option<core::time::Duration> {
    None
}
