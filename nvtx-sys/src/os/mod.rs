//! All that differs between operating systems, chosen once.
#![allow(unsafe_code)]

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
#[cfg_attr(not(any(unix, windows)), path = "bare.rs")]
mod system;
pub use system::*;

#[cfg(any(unix, windows))]
mod library;
#[cfg(any(unix, windows))]
pub use library::Library;

#[cfg_attr(
    not(all(
        any(target_os = "linux", target_os = "android", target_os = "freebsd"),
        any(
            target_arch = "x86",
            target_arch = "x86_64",
            target_arch = "arm",
            target_arch = "aarch64"
        ),
    )),
    path = "not_linked.rs"
)]
mod linked;
pub(crate) use linked::linked_tool;

/// The size and alignment of C's `long double`, which Rust has no type for.
pub(crate) const LONG_DOUBLE: (u16, u16) = if cfg!(any(
    target_env = "msvc",
    target_arch = "arm",
    all(
        target_arch = "aarch64",
        any(target_vendor = "apple", windows)
    )
)) {
    (8, 8)
} else if cfg!(target_arch = "x86") {
    (12, 4)
} else {
    (16, 16)
};
