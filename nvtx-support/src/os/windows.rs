//! Windows.

use core::ffi::c_void;
use core::ptr::NonNull;
use std::io::Write;

pub use std::process::id as process_id;

#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn GetCurrentThreadId() -> u32;
    safe fn GetLastError() -> u32;
    safe fn SetLastError(code: u32);
    safe fn QueryPerformanceCounter(ticks: &mut i64) -> i32;
    safe fn QueryPerformanceFrequency(ticks: &mut i64) -> i32;
    fn VirtualAlloc(address: *mut c_void, size: usize, kind: u32, access: u32) -> *mut c_void;
    fn VirtualFree(address: *mut c_void, size: usize, kind: u32) -> i32;
    fn GetModuleHandleExW(flags: u32, name: *const c_void, module: &mut *mut c_void) -> i32;
}

/// Reads the clock behind `Instant`.
#[inline]
pub fn ticks() -> i64 {
    let mut ticks = 0;
    QueryPerformanceCounter(&mut ticks);
    ticks
}

/// The rate of [`ticks`].
#[inline]
pub fn ticks_per_second() -> i64 {
    let mut ticks = 1;
    QueryPerformanceFrequency(&mut ticks);
    ticks
}

/// The id that profilers know this thread by.
pub fn thread_id() -> u32 {
    GetCurrentThreadId()
}

/// Windows has no set-user-ID programs.
pub fn is_privileged() -> bool {
    false
}

/// Keeps the library that holds this code loaded for the rest of the process.
pub fn pin_this_library() {
    const PIN: u32 = 1;
    const FROM_ADDRESS: u32 = 4;
    // SAFETY: with `FROM_ADDRESS` the name is any address inside the module.
    unsafe {
        GetModuleHandleExW(
            PIN | FROM_ADDRESS,
            pin_this_library as *const c_void,
            &mut core::ptr::null_mut(),
        )
    };
}

/// Windows does not fork.
pub fn on_fork(
    _before: Option<extern "C" fn()>,
    _in_parent: Option<extern "C" fn()>,
    _in_child: extern "C" fn(),
) {
}

/// Windows stops the other threads before it shuts libraries down, so there is nothing to prepare.
pub fn on_exit(_: extern "C" fn()) {}

/// Writes to standard error, and ignores a failure.
pub fn write_to_stderr(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Puts the thread's last error back when dropped.
pub struct ErrnoGuard(u32);

impl ErrnoGuard {
    /// Notes the present error.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(GetLastError())
    }
}

impl Drop for ErrnoGuard {
    fn drop(&mut self) {
        SetLastError(self.0);
    }
}

/// Zeroed pages, straight from the system.
pub fn map_pages(size: usize) -> Option<NonNull<u8>> {
    const RESERVE_AND_COMMIT: u32 = 0x3000;
    const READ_AND_WRITE: u32 = 4;
    let _error = ErrnoGuard::new();
    // SAFETY: the system chooses an address that nothing uses.
    NonNull::new(
        unsafe {
            VirtualAlloc(
                core::ptr::null_mut(),
                size,
                RESERVE_AND_COMMIT,
                READ_AND_WRITE,
            )
        }
        .cast(),
    )
}

/// # Safety
/// The pages must be from one call of [`map_pages`] with this size, and no longer in use.
pub unsafe fn unmap_pages(start: NonNull<u8>, _size: usize) {
    const RELEASE: u32 = 0x8000;
    // SAFETY: the caller's contract.
    unsafe { VirtualFree(start.as_ptr().cast(), 0, RELEASE) };
}

/// Windows keeps a thread's whole name, so there is no need to ask std.
pub fn may_ask_std_for_thread() -> bool {
    false
}

/// Windows counts a thread's CPU time too coarsely to be of use.
pub fn thread_cpu_time() -> Option<core::time::Duration> {
    None
}
