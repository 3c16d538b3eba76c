//! Whether the program may have made spans while our `tracing` layer was taking none.
//!
//! Making a disabled span calls nothing, so all that can be known is whether there was time for it.

use nvtx_support::os::thread_cpu_time;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

/// Setting a subscriber takes less of the thread's time than this, and loading a model takes more.
const BRIEF_CPU_MICROS: u64 = 2_000;
/// Another thread may be the one that loads it.
const BRIEF_MICROS: u64 = 100_000;

/// When spans first went unseen, or 0.
static SINCE: AtomicU64 = AtomicU64::new(0);
/// The thread's CPU time then.
static CPU_SINCE: AtomicU64 = AtomicU64::new(0);

fn now() -> u64 {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed();
    since_1970.unwrap_or_default().as_micros() as u64
}

fn cpu_time() -> u64 {
    thread_cpu_time().unwrap_or_default().as_micros() as u64
}

/// A layer or subscriber of ours is in service, and takes no spans.
pub fn note() {
    if SINCE.compare_exchange(0, now(), Relaxed, Relaxed).is_ok() {
        CPU_SINCE.store(cpu_time(), Relaxed);
    }
}

/// Ends a recording. The CPU time of that is our own, in which no span is made.
pub fn uncounted<R>(end_recording: impl FnOnce() -> R) -> R {
    let was_whole = !may_be_missing();
    let result = end_recording();
    if was_whole {
        CPU_SINCE.store(cpu_time(), Relaxed);
    }
    result
}

/// The program is about to have its spans seen. If it has had no time to make any, none is missing.
pub fn forget_if_brief() {
    if now().abs_diff(SINCE.load(Relaxed)) < BRIEF_MICROS
        && cpu_time().abs_diff(CPU_SINCE.load(Relaxed)) < BRIEF_CPU_MICROS
    {
        SINCE.store(0, Relaxed);
    }
}

/// Whether spans that are still open may have been made unseen.
pub fn may_be_missing() -> bool {
    SINCE.load(Relaxed) != 0
}
