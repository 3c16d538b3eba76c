//! Counts of what became of the device ranges.

use super::shared::Shared;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

static COMPLETED: AtomicU64 = AtomicU64::new(0);
static DOUBTFUL: AtomicU64 = AtomicU64::new(0);
static WORST_DOUBT_NANOS: AtomicU64 = AtomicU64::new(0);
pub(super) static CAPTURED: AtomicU64 = AtomicU64::new(0);
pub(super) static OVERFLOWED: AtomicU64 = AtomicU64::new(0);
pub(super) static FAILED: AtomicU64 = AtomicU64::new(0);

pub(super) fn count_completed(doubt: Duration) {
    DOUBTFUL.fetch_add((doubt > Duration::from_millis(1)).into(), Relaxed);
    WORST_DOUBT_NANOS.fetch_max(doubt.as_nanos() as u64, Relaxed);
    COMPLETED.fetch_add(1, Relaxed);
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
    Stats {
        completed: COMPLETED.load(Relaxed),
        doubtful: DOUBTFUL.load(Relaxed),
        worst_doubt: Duration::from_nanos(WORST_DOUBT_NANOS.load(Relaxed)),
        pending: Shared::existing().map_or(0, |shared| shared.lock().pending() as u64),
        captured: CAPTURED.load(Relaxed),
        overflowed: OVERFLOWED.load(Relaxed),
        failed: FAILED.load(Relaxed),
    }
}
