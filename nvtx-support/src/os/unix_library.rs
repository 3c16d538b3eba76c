//! Shared libraries on Unix. They are never unloaded.
//!
//! It calls the C library itself, because libloading would add 10 KB to every program.

use core::ffi::{CStr, c_int, c_void};
use core::ptr::NonNull;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A shared library, which is never unloaded.
pub struct Library(NonNull<c_void>);

/// The loader's words for its last failure on this thread.
fn last_error() -> String {
    // SAFETY: the answer is null, or a C string that lasts until this thread's next such call.
    unsafe {
        let message = libc::dlerror();
        if message.is_null() {
            return "it is null".into();
        }
        CStr::from_ptr(message).to_string_lossy().into()
    }
}

impl Library {
    fn open_with(path: &Path, flags: c_int) -> Result<Self, String> {
        let mut path = path.as_os_str().as_bytes().to_vec();
        path.push(0);
        // SAFETY: the path is terminated. Running the library's initialisers is what the user asked
        // for by naming it.
        let handle = unsafe { libc::dlopen(path.as_ptr().cast(), libc::RTLD_LAZY | flags) };
        NonNull::new(handle).map(Self).ok_or_else(last_error)
    }

    /// Loads it, or gives the loader's message.
    pub fn open(path: &Path) -> Result<Self, String> {
        Self::open_with(path, 0)
    }

    /// Loads one of the system's own.
    pub fn open_system(name: &str) -> Result<Self, String> {
        Self::open(name.as_ref())
    }

    /// One that the process has loaded already.
    pub fn already_loaded(name: &str) -> Result<Self, String> {
        Self::open_with(name.as_ref(), libc::RTLD_NOLOAD)
    }

    /// The address of an export, which is never null.
    pub fn symbol(&self, name: &CStr) -> Result<*mut c_void, String> {
        // SAFETY: the handle is open, and the name is a C string.
        let address = unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) };
        if address.is_null() {
            return Err(format!("no {}: {}", name.to_string_lossy(), last_error()));
        }
        Ok(address)
    }
}
