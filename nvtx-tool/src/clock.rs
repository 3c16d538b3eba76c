//! The tool's clock, and times on other clocks converted to it.
#![allow(unsafe_code)]

use nvtx_sys::*;
use std::time::SystemTime;

/// Nanoseconds on the system's monotonic clock, which all processes of a machine share.
#[inline]
pub fn now() -> u64 {
    from_ticks(os::ticks())
}

#[inline]
fn from_ticks(ticks: i64) -> u64 {
    match os::ticks_per_second() {
        1_000_000_000 => ticks.max(0) as u64,
        rate => (i128::from(ticks.max(0)) * 1_000_000_000 / i128::from(rate)) as u64,
    }
}

/// Converts a time on the clock with this `NVTX_TIMESTAMP_TYPE_*`.
pub(crate) fn convert(clock: u64, time: i64) -> Option<u64> {
    let by_offset = |other_now: i64| now().saturating_add_signed(time.saturating_sub(other_now));
    match clock {
        os::CLOCK => Some(from_ticks(time)),
        NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED | NVTX_TIMESTAMP_TYPE_CPP_STEADY_CLOCK => Some(time.max(0) as u64),
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME | NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME_COARSE => {
            Some(by_offset(SystemTime::UNIX_EPOCH.elapsed().ok()?.as_nanos() as i64))
        }
        #[cfg(target_os = "linux")]
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_RAW => Some(by_offset(read(libc::CLOCK_MONOTONIC_RAW))),
        #[cfg(target_os = "linux")]
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_BOOTTIME => Some(by_offset(read(libc::CLOCK_BOOTTIME))),
        NVTX_TIMESTAMP_TYPE_CPU_TSC => {
            let (&(first_cycles, first), (cycles, last)) = (ORIGIN.get()?, (cycles()?, now()));
            let slope = (last - first) as f64 / cycles.saturating_sub(first_cycles).max(1) as f64;
            Some(last.saturating_add_signed((time.saturating_sub(cycles as i64) as f64 * slope) as i64))
        }
        _ => None,
    }
}

#[cfg(target_os = "linux")]
#[allow(clippy::unnecessary_cast)]
fn read(clock: libc::clockid_t) -> i64 {
    // SAFETY: a `timespec` is numbers, and the call only writes to it.
    unsafe {
        let mut now: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(clock, &raw mut now);
        now.tv_sec as i64 * 1_000_000_000 + now.tv_nsec as i64
    }
}

/// The cycle counter and our clock at one early moment, from which the counter's rate follows.
static ORIGIN: std::sync::OnceLock<(u64, u64)> = std::sync::OnceLock::new();

pub(crate) fn start() {
    if let Some(cycles) = cycles() {
        ORIGIN.get_or_init(|| (cycles, now()));
    }
}

/// The processor's cycle counter, where there is one that we can read.
#[doc(hidden)]
#[inline(always)]
pub fn cycles() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return Some(unsafe { std::arch::x86_64::_rdtsc() });
    #[cfg(not(target_arch = "x86_64"))]
    None
}
