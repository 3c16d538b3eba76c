//! The predefined clocks that we can read ourselves.
#![allow(unsafe_code)]

use super::{Line, now};
use crate::Unsupported;
use nvtx_support::os;
use nvtx_sys::*;
use std::sync::OnceLock;
use std::time::SystemTime;

const SECOND: i64 = 1_000_000_000;
/// The seconds from each clock's epoch to 1970, with the 27 leap seconds since then if it counts
/// them.
const UTC_LEAD: i64 = 27;
const TAI_LEAD: i64 = UTC_LEAD + 378_691_210;
const GPS_LEAD: i64 = UTC_LEAD - 315_964_809;
const FILETIME_LEAD: i64 = 11_644_473_600;

/// How a clock of this `NVTX_TIMESTAMP_TYPE_*` maps to ours. `sample` is one of its times, which
/// settles what C++ libraries disagree on.
pub(super) fn line(kind: u64, sample: i64) -> Result<Line, Unsupported> {
    const OURS: Line = Line {
        from: 0,
        to: 0,
        slope: 1.0,
    };
    // Microsoft's library counts wall time in 100 ns, and the others in 1 ns.
    let cpp_wall = |lead| nearest(sample, [wall(lead, SECOND), wall(lead, SECOND / 100)]);
    Ok(match kind {
        nvtx_sys::__private::CLOCK => Line {
            slope: SECOND as f64 / os::ticks_per_second() as f64,
            ..OURS
        },
        NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED | NVTX_TIMESTAMP_TYPE_CPP_STEADY_CLOCK => OURS,
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_COARSE if cfg!(unix) => OURS,
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME
        | NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME_COARSE
        | NVTX_TIMESTAMP_TYPE_C_TIMESPEC_GET => wall(0, SECOND),
        NVTX_TIMESTAMP_TYPE_C_TIME => wall(0, 1),
        NVTX_TIMESTAMP_TYPE_WIN_GSTAFT | NVTX_TIMESTAMP_TYPE_WIN_GSTAFTP => {
            wall(FILETIME_LEAD, SECOND / 100)
        }
        NVTX_TIMESTAMP_TYPE_CPP_SYSTEM_CLOCK => cpp_wall(0),
        NVTX_TIMESTAMP_TYPE_CPP_UTC_CLOCK => cpp_wall(UTC_LEAD),
        NVTX_TIMESTAMP_TYPE_CPP_TAI_CLOCK => cpp_wall(TAI_LEAD),
        NVTX_TIMESTAMP_TYPE_CPP_GPS_CLOCK => cpp_wall(GPS_LEAD),
        // GCC's library makes it the system clock, and the others the steady one.
        NVTX_TIMESTAMP_TYPE_CPP_HIGH_RESOLUTION_CLOCK => nearest(sample, [OURS, wall(0, SECOND)]),
        #[cfg(target_os = "linux")]
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_RAW => {
            beside_ours(|| read(libc::CLOCK_MONOTONIC_RAW))
        }
        #[cfg(target_os = "linux")]
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_BOOTTIME => {
            beside_ours(|| read(libc::CLOCK_BOOTTIME))
        }
        NVTX_TIMESTAMP_TYPE_CPU_TSC => cycle_line().ok_or(Unsupported::CycleCounter)?,
        NVTX_TIMESTAMP_TYPE_NONE => return Err(Unsupported::UnsyncedClock),
        NVTX_TIMESTAMP_TYPE_CPU_TSC_NONVIRTUALIZED => {
            return Err(Unsupported::PhysicalCycleCounter);
        }
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_PROCESS_CPUTIME_ID => {
            return Err(Unsupported::ProcessCpuTime);
        }
        NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_THREAD_CPUTIME_ID => {
            return Err(Unsupported::ThreadCpuTime);
        }
        NVTX_TIMESTAMP_TYPE_C_CLOCK => return Err(Unsupported::CClock),
        NVTX_TIMESTAMP_TYPE_CPP_FILE_CLOCK => return Err(Unsupported::FileClock),
        NVTX_TIMESTAMP_TYPE_GPU_GLOBALTIMER => return Err(Unsupported::GpuTimer),
        _ => return Err(Unsupported::ForeignClock),
    })
}

/// The line of a clock that began at this `NVTX_TIMER_START_*`, if that is a date.
pub(super) fn from_epoch(start: u64, ticks_per_second: i64) -> Option<Line> {
    match start {
        NVTX_TIMER_START_UNIX_EPOCH => Some(wall(0, ticks_per_second)),
        NVTX_TIMER_START_WIN_FILETIME => Some(wall(FILETIME_LEAD, ticks_per_second)),
        _ => None,
    }
}

/// The one by which the time is nearer to now.
fn nearest(time: i64, [first, second]: [Line; 2]) -> Line {
    let distance = |line: Line| {
        line.at(time)
            .map_or(u64::MAX, |time| time.abs_diff(now() as i64))
    };
    if distance(first) <= distance(second) {
        first
    } else {
        second
    }
}

/// Wall time that was `lead` seconds in 1970. The line begins at a whole second, which any rate can
/// count.
fn wall(lead: i64, ticks_per_second: i64) -> Line {
    let read = || {
        SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_nanos() as i64
    };
    let Line {
        from: nanos, to, ..
    } = beside_ours(read);
    let from = (nanos / SECOND + lead).saturating_mul(ticks_per_second);
    Line {
        from,
        to: to - nanos % SECOND,
        slope: SECOND as f64 / ticks_per_second as f64,
    }
}

/// Reads another clock between two readings of ours, and again if the thread was held up in
/// between.
pub(super) fn beside_ours(mut read: impl FnMut() -> i64) -> Line {
    const QUICK: u64 = 2_000;
    let mut attempt = || {
        let (before, from, after) = (now(), read(), now());
        (
            after - before,
            Line {
                from,
                to: before.midpoint(after) as i64,
                slope: 1.0,
            },
        )
    };
    let first = attempt();
    let second = if first.0 > QUICK { attempt() } else { first };
    if second.0 < first.0 {
        second.1
    } else {
        first.1
    }
}

#[cfg(target_os = "linux")]
#[allow(clippy::unnecessary_cast)]
fn read(clock: libc::clockid_t) -> i64 {
    // SAFETY: a `timespec` is numbers, and the call only writes to it.
    unsafe {
        let mut now: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(clock, &raw mut now);
        now.tv_sec as i64 * SECOND + now.tv_nsec as i64
    }
}

/// The cycle counter and our clock at one early moment, from which the counter's rate follows.
static ORIGIN: OnceLock<Line> = OnceLock::new();

pub(crate) fn start() {
    if cycles().is_some() {
        ORIGIN.get_or_init(cycles_now);
    }
}

fn cycles_now() -> Line {
    beside_ours(|| cycles().unwrap_or(0) as i64)
}

fn cycle_line() -> Option<Line> {
    /// Over less than so many nanoseconds, the rate would be off by more than a thousandth.
    const SHORTEST: i64 = 200_000;
    let first = ORIGIN.get()?;
    let last = std::iter::repeat_with(cycles_now).find(|last| last.to - first.to >= SHORTEST)?;
    Some(Line {
        slope: (last.to - first.to) as f64 / last.from.saturating_sub(first.from).max(1) as f64,
        ..last
    })
}

/// The processor's cycle counter, where there is one that we can read.
#[inline(always)]
pub fn cycles() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return Some(unsafe { std::arch::x86_64::_rdtsc() });
    #[cfg(not(target_arch = "x86_64"))]
    None
}
