//! A library with its own copy of `nvtx`, and no entry point of a tool.
#![allow(unsafe_code)]

static SHARED: nvtx::Domain = nvtx::Domain::new("shared");

/// Calls `inside` from within a range.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_work(inside: extern "C" fn()) {
    nvtx::scope!(domain: SHARED, "plugin");
    inside();
}
