//! Watches and disturbs the CUDA double, from a program that has it as its driver.

use crate::function;
use std::ffi::{CStr, c_char};

/// The file name that cudarc finds the double under.
pub const FILE: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so"
};

/// The driver calls that this thread has made since it last asked.
pub fn take_calls() -> Vec<&'static str> {
    // SAFETY: that is the export's type, and it leaks the string.
    let calls = unsafe {
        CStr::from_ptr(function::<extern "C" fn() -> *const c_char>(
            FILE,
            c"double_take_calls",
        )())
    };
    calls.to_str().unwrap().split_whitespace().collect()
}

/// Fails the next call of this name. With an empty name the error is sticky.
pub fn fail(call: &CStr, code: i32) {
    // SAFETY: that is the export's type.
    unsafe {
        function::<extern "C" fn(*const c_char, i32)>(FILE, c"double_fail")(call.as_ptr(), code)
    }
}

/// When the kernel with this number starts and ends, on the CPU's monotonic clock.
pub fn kernel(index: usize) -> [u64; 2] {
    let mut times = [0; 2];
    // SAFETY: that is the export's type.
    unsafe {
        function::<extern "C" fn(usize, &mut [u64; 2])>(FILE, c"double_kernel")(index, &mut times)
    };
    times
}

/// When the GPU stamped the program's record with this number, on the CPU's monotonic clock.
pub fn stamp(index: usize) -> u64 {
    // SAFETY: that is the export's type.
    unsafe { function::<extern "C" fn(usize) -> u64>(FILE, c"double_stamp")(index) }
}

/// What the program holds in the driver.
#[derive(Debug, Default, PartialEq)]
#[repr(C)]
pub struct Counts {
    /// Events that were ever created.
    pub events_made: u64,
    /// Events that exist.
    pub events: u64,
    /// Created streams that exist.
    pub streams: u64,
    /// Retains of contexts that were not released.
    pub contexts: u64,
}

/// Counts what the program holds.
pub fn counts() -> Counts {
    let mut counts = Counts::default();
    // SAFETY: that is the export's type.
    unsafe { function::<extern "C" fn(&mut Counts)>(FILE, c"double_counts")(&mut counts) };
    counts
}

/// How many probes the collector has recorded, and how many streams it has made for them.
pub fn probes() -> [u64; 2] {
    let mut counts = [0; 2];
    // SAFETY: that is the export's type.
    unsafe { function::<extern "C" fn(&mut [u64; 2])>(FILE, c"double_probes")(&mut counts) };
    counts
}
