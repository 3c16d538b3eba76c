//! The exports through which a test watches the double and injects errors.

use crate::gpu::{self, CALLS};
use std::ffi::{CStr, CString, c_char};

/// The names of this thread's calls since it last asked. The string is leaked.
#[unsafe(no_mangle)]
extern "C" fn double_take_calls() -> *const c_char {
    CString::new(CALLS.take()).unwrap().into_raw()
}

/// Fails the next call of this name. With an empty name the error is sticky.
#[unsafe(no_mangle)]
unsafe extern "C" fn double_fail(name: *const c_char, code: i32) {
    match CStr::from_ptr(name).to_str().unwrap() {
        "" => gpu::lock().sticky = Some(code),
        name => gpu::lock().fail_once = Some((name.into(), code)),
    }
}

#[unsafe(no_mangle)]
extern "C" fn double_kernel(index: usize, times: &mut [u64; 2]) {
    *times = gpu::lock().kernels[index];
}

/// Events ever made, events alive, created streams alive, and retains of contexts.
#[unsafe(no_mangle)]
extern "C" fn double_counts(counts: &mut [u64; 4]) {
    let gpu = gpu::lock();
    *counts = [
        gpu.events_made,
        gpu.events.len() as u64,
        gpu.streams.range(..1 << 40).count() as u64,
        gpu.retained.iter().sum::<u32>().into(),
    ];
}

#[unsafe(no_mangle)]
extern "C" fn double_stamp(index: usize) -> u64 {
    gpu::lock().stamps[index]
}

#[unsafe(no_mangle)]
extern "C" fn double_probes(counts: &mut [u64; 2]) {
    *counts = gpu::lock().probes;
}
