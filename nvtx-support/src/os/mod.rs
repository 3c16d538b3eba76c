//! All that differs between operating systems, chosen once.
#![allow(unsafe_code)]

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
#[cfg_attr(not(any(unix, windows)), path = "bare.rs")]
mod system;
pub use system::*;

#[cfg(any(unix, windows))]
#[cfg_attr(unix, path = "unix_library.rs")]
#[cfg_attr(windows, path = "windows_library.rs")]
mod library;
#[cfg(any(unix, windows))]
pub use library::Library;
