//! Which log is being written, and when one that has ended can be unmapped.
//!
//! A thread says which log it is about to use in its writer, which it has marked busy, and then
//! checks that this is still the current one. Ending a recording goes the other way round: it
//! changes the current log and the generation, and then looks at the writers. So one of the two sees the
//! other.
//!
//! The short way has no fence between marking the writer and reading the generation, because that would
//! cost as much as the rest of the event. In its place, the writers are not trusted until `SETTLING`
//! after the change: a processor makes a store visible within a thousandth of that, or when it
//! switches threads.

use super::log::Log;
use super::process::{self, ProcessState};
use crate::format::v2::{header, phase};
use nvtx_sys::__private::os;
use std::ptr::{from_ref, null_mut};
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::*};
use std::time::{Duration, Instant};

const SETTLING: Duration = Duration::from_micros(200);

static CURRENT: AtomicPtr<Log> = AtomicPtr::new(null_mut());
/// Logs that have ended and are not freed yet. Swapping one out makes it the caller's. If there are
/// more, as when many calls were jumped out of, those stay mapped.
static ENDED: [AtomicPtr<Log>; 16] = [const { AtomicPtr::new(null_mut()) }; 16];
/// How many of them are still mapped.
static STILL_MAPPED: AtomicU32 = AtomicU32::new(0);

/// How often later events may still try to unmap them. A call that was jumped out of never lets go.
static TRIES_LEFT: AtomicU32 = AtomicU32::new(0);

/// An event's try at unmapping the ended logs.
#[inline]
pub(super) fn tidy_up() {
    if STILL_MAPPED.load(Relaxed) > 0
        && TRIES_LEFT
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
            .is_ok()
    {
        let _error = os::ErrnoGuard::new();
        super::system::without_signals(unmap_if_unused);
    }
}

#[inline]
pub(super) fn is_recording() -> bool {
    !CURRENT.load(Acquire).is_null()
}

/// The current log, which stays mapped for as long as the writer that `hazard` belongs to is busy.
pub(super) fn protect(hazard: &AtomicPtr<Log>) -> Option<&Log> {
    loop {
        let log = CURRENT.load(SeqCst);
        hazard.store(log, SeqCst);
        if CURRENT.load(SeqCst) == log {
            // SAFETY: it was current after the hazard was set, so `unmap_if_unused` sees that.
            return unsafe { log.as_ref() };
        }
    }
}

/// Uses the current log without a writer.
pub(super) fn with_log<R>(work: impl FnOnce(&Log) -> R) -> Option<R> {
    let readers = &is_recording().then(ProcessState::current)??.readers;
    // A handler that jumped out of this would leave a reader for ever.
    super::system::without_signals(|| {
        readers.fetch_add(1, SeqCst);
        // SAFETY: no log is unmapped while there is a reader, and this one was current after we
        // came.
        let result = unsafe { CURRENT.load(SeqCst).as_ref() }.map(work);
        readers.fetch_sub(1, SeqCst);
        result
    })
}

/// Makes a log the current one, unless there is one.
pub(super) fn begin(log: Log) -> Result<(), Box<Log>> {
    free_ended();
    let log = Box::into_raw(Box::new(log));
    if CURRENT
        .compare_exchange(null_mut(), log, SeqCst, SeqCst)
        .is_err()
    {
        // SAFETY: nobody else has seen the box.
        return Err(unsafe { Box::from_raw(log) });
    }
    outdate_writers();
    super::control::tell_clients();
    Ok(())
}

pub(super) fn outdate_writers() {
    // In a forked child the generation has to rise above the parent's first.
    if let Some(fork_state) = ProcessState::current().and(process::fork_state()) {
        fork_state.outdate_writers();
    }
}

/// Ends the recording, if it is still this one. The caller must be holding the log.
pub(super) fn end(log: &Log) {
    let address = from_ref(log).cast_mut();
    if CURRENT
        .compare_exchange(address, null_mut(), SeqCst, SeqCst)
        .is_err()
    {
        return;
    }
    outdate_writers();
    log.word(header::PHASE).set(phase::OVER);
    super::control::tell_clients();
    let ended = Instant::now();
    while ended.elapsed() < SETTLING {
        std::hint::spin_loop();
    }
    STILL_MAPPED.fetch_add(1, SeqCst);
    TRIES_LEFT.store(1000, Relaxed);
    if !put_among_ended(address) {
        STILL_MAPPED.fetch_sub(1, SeqCst);
    }
}

fn put_among_ended(log: *mut Log) -> bool {
    ENDED.iter().any(|place| {
        place
            .compare_exchange(null_mut(), log, Release, Relaxed)
            .is_ok()
    })
}

/// Takes each ended log in turn, and puts it back unless `deal` has freed it.
fn for_each_ended(deal: impl Fn(*mut Log) -> Option<*mut Log>) {
    for log in ENDED
        .iter()
        .map(|place| place.swap(null_mut(), Acquire))
        .filter(|log| !log.is_null())
    {
        deal(log).map(put_among_ended);
    }
}

/// Unmaps the ended logs that no thread is using. Says whether none is left mapped. It frees
/// nothing, so an event may call it.
#[inline]
pub(super) fn unmap_if_unused() -> bool {
    if STILL_MAPPED.load(SeqCst) > 0
        && let Some(process) = ProcessState::current()
    {
        for_each_ended(|log| {
            let is_used = process
                .thread_states
                .writers()
                .any(|writer| writer.is_busy() && writer.log.load(SeqCst) == log);
            // SAFETY: the log is ours to deal with, and no thread can come to use it any more.
            if !is_used && process.readers.load(SeqCst) == 0 && unsafe { (*log).unmap() } {
                STILL_MAPPED.fetch_sub(1, SeqCst);
            }
            Some(log)
        });
    }
    STILL_MAPPED.load(SeqCst) == 0
}

fn free_ended() {
    unmap_if_unused();
    // SAFETY: it came from a box, and nothing uses a log that has been unmapped.
    for_each_ended(|log| unsafe {
        if (*log).region.is_mapped() {
            return Some(log);
        }
        drop(Box::from_raw(log));
        None
    });
}
