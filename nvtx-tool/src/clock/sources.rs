//! Timer sources: the functions by which a client lets us read its clocks. Each reading becomes a
//! sync point between that clock and ours.
#![allow(unsafe_code)]

use super::points::Point;
use super::{now, system};
use crate::registry::{DomainId, Table};
use nvtx_support::arena;
use nvtx_sys::*;
use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::*};

/// The least nanoseconds between two readings. Nearer ones would give a poor rate.
const INTERVAL: u64 = 2_000_000;

static SOURCES: Table<Source> = Table::new();

/// A client's function that reads its clock.
#[derive(Clone, Copy)]
pub(crate) enum Provider {
    Plain(unsafe extern "C" fn() -> i64),
    /// With the exposed address of its data.
    WithData(unsafe extern "C" fn(*mut c_void) -> i64, usize),
}

#[derive(Default)]
struct Source {
    /// The latest provider, in lasting memory, or null if that may not be called again.
    provider: AtomicPtr<Provider>,
    last_read: AtomicU64,
}

/// Maps a clock to ours by reading it now, and again as times are converted through it.
///
/// A provider that is unsafe after teardown is read only now. The client's own exit handlers run
/// before any of ours, so we cannot tell when its teardown has begun.
///
/// # Safety
/// The provider must be safe to call now. Unless the flags say otherwise, it must stay so until the
/// clock is given another.
pub(super) unsafe fn add(
    domain: DomainId,
    clock: u64,
    flags: u64,
    provider: Provider,
    has_rate: bool,
    add_point: impl Fn(Point),
) -> Option<()> {
    let source = SOURCES.get_or_insert(domain, clock, Source::default())?;
    let is_lasting = flags & NVTX_TIMER_SOURCE_UNSAFE_CALL_AFTER_PROCESS_TEARDOWN == 0;
    let kept = is_lasting.then(|| arena::keep(provider)).flatten();
    let kept = kept.map_or(std::ptr::null_mut(), std::ptr::from_mut);
    source.provider.store(kept, Release);

    // With no stated rate, it takes a second reading to convert anything.
    let readings = if has_rate { 1 } else { 2 };
    for reading in 0..readings {
        while reading > 0 && now() < source.last_read.load(Relaxed) + INTERVAL {
            std::hint::spin_loop();
        }
        // SAFETY: the caller's contract.
        add_point(unsafe { read(provider) });
        source.last_read.store(now(), Relaxed);
    }
    Some(())
}

pub(super) fn has_source(domain: DomainId, clock: u64) -> bool {
    SOURCES.get(domain, clock).is_some()
}

/// Takes a fresh reading, if the clock has a source and the last one is old enough.
pub(super) fn read_if_due(domain: DomainId, clock: u64) -> Option<Point> {
    let source = SOURCES.get(domain, clock)?;
    let (time, last) = (now(), source.last_read.load(Relaxed));
    let is_due = time.saturating_sub(last) >= INTERVAL;
    if is_due
        && source
            .last_read
            .compare_exchange(last, time, Relaxed, Relaxed)
            .is_ok()
    {
        // SAFETY: the pointer is null or leads to lasting memory, and `add` was promised that the
        // latest provider can be called.
        return Some(unsafe { read(*source.provider.load(Acquire).as_ref()?) });
    }
    None
}

/// # Safety
/// The provider must be safe to call.
unsafe fn read(provider: Provider) -> Point {
    // SAFETY: the caller's contract.
    let line = system::beside_ours(|| unsafe {
        match provider {
            Provider::Plain(read) => read(),
            Provider::WithData(read, data) => read(std::ptr::with_exposed_provenance_mut(data)),
        }
    });
    Point {
        from: line.from,
        to: line.to,
        slope: None,
    }
}
