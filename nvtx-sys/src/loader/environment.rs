//! Reads the environment for the search, on whichever thread makes the first call.
//!
//! C's `getenv` could race with another thread's `set_var`, so variables are read through std, which
//! takes a lock and allocates if one is set. With no tool the search must not allocate, because the
//! call may come from inside an allocator. So the two variables that may be set then are noted when
//! the program is loaded.

use std::borrow::Cow;
use std::ffi::OsStr;

/// The environment variable that names a tool's library in this process.
pub const PATH_VARIABLE: &str = if size_of::<usize>() == 4 {
    "NVTX_INJECTION32_PATH"
} else {
    "NVTX_INJECTION64_PATH"
};

/// A variable that is not empty.
pub(super) fn variable(name: &str) -> Option<Cow<'static, OsStr>> {
    #[cfg(all(target_os = "linux", not(nvtx_disable)))]
    if let Some(value) = at_load::variable(name) {
        return Some(value.into());
    }
    let value = std::env::var_os(name)?;
    (!value.is_empty()).then_some(value.into())
}

/// Whether a variable is set to anything but nothing or `0`.
#[inline(never)]
pub(super) fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| *value != *"0")
}

#[cfg(all(target_os = "linux", not(nvtx_disable)))]
#[allow(unsafe_code)]
mod at_load {
    use core::ffi::{CStr, c_char};
    use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    const NAMES: [&CStr; 2] = [c"NVTX_DISABLE", c"XDG_RUNTIME_DIR"];
    static VALUES: [AtomicPtr<c_char>; 2] = [const { AtomicPtr::new(core::ptr::null_mut()) }; 2];

    #[used]
    #[unsafe(link_section = ".init_array")]
    static NOTE: extern "C" fn() = note;

    extern "C" fn note() {
        for (name, value) in NAMES.iter().zip(&VALUES) {
            // SAFETY: the name is a C string, and none of this copy of std's threads runs yet.
            value.store(unsafe { libc::getenv(name.as_ptr()) }, Relaxed);
        }
    }

    /// `None` for a value that was off then, since the program may have set it since.
    pub(super) fn variable(name: &str) -> Option<&'static OsStr> {
        let index = NAMES
            .iter()
            .position(|known| known.to_bytes() == name.as_bytes())?;
        let value = VALUES[index].load(Relaxed);
        if value.is_null() {
            return None;
        }
        // SAFETY: the strings that a process is started with are never freed.
        match unsafe { CStr::from_ptr(value) }.to_bytes() {
            b"" | b"0" => None,
            bytes => Some(OsStr::from_bytes(bytes)),
        }
    }
}
