//! Counts of what became of the device ranges.

use super::shared::Shared;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
pub(super) use nvtx_sys::__private::extension::DeviceCount;
use std::time::Duration;

/// For each `DeviceCount`: how often, and the most nanoseconds.
static COUNTS: [[AtomicU64; 2]; 6] = [const { [AtomicU64::new(0), AtomicU64::new(0)] }; 6];

/// Counts it for [`stats`], and for our recorder's summary.
pub(super) fn count(what: DeviceCount, nanos: f64) {
    let [count, worst] = &COUNTS[what as usize];
    worst.fetch_max(nanos as u64, Relaxed);
    count.fetch_add(1, Relaxed);
    crate::recorder::count_device_range(what, nanos as u64);
}

pub(super) fn count_completed(doubt: f64) {
    if doubt > 1e6 {
        count(DeviceCount::Doubtful, doubt);
    }
    count(DeviceCount::Completed, doubt);
}

/// What became of the device ranges so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Timed and given to the tool.
    pub completed: u64,
    /// Those of the completed that may lie over a millisecond from their true place.
    pub doubtful: u64,
    /// The furthest that any completed range may lie from its true place.
    pub worst_doubt: Duration,
    /// The GPU's stamps that came before an earlier one on their stream. If there are any, the
    /// lengths of ranges may be out too.
    pub backwards: u64,
    /// Open, or waiting for the GPU or for its clock to be known.
    pub pending: u64,
    /// Only launch ranges, because the stream was being captured into a graph.
    pub captured: u64,
    /// Only launch ranges, because [`MAX_PENDING`](super::MAX_PENDING) were pending.
    pub overflowed: u64,
    /// Only launch ranges, because the driver failed or could not be used.
    pub failed: u64,
}

/// Counts what became of the device ranges so far.
pub fn stats() -> Stats {
    let count = |what: DeviceCount| COUNTS[what as usize][0].load(Relaxed);
    let worst_doubt = COUNTS[DeviceCount::Completed as usize][1].load(Relaxed);
    Stats {
        completed: count(DeviceCount::Completed),
        doubtful: count(DeviceCount::Doubtful),
        worst_doubt: Duration::from_nanos(worst_doubt),
        backwards: count(DeviceCount::Backwards),
        pending: Shared::existing().map_or(0, |shared| shared.lock().pending() as u64),
        captured: count(DeviceCount::Captured),
        overflowed: count(DeviceCount::Overflowed),
        failed: count(DeviceCount::Failed),
    }
}
