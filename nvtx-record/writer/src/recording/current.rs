//! Which log is being written, and when one that has ended can be unmapped. `protocol` has the
//! rules.

use crate::log::{Log, Member};
use crate::protocol;
use crate::system;
use crate::thread::{Busy, ProcessState, Session, fork_state};
use nvtx_record_format::v3::{header, phase};
use nvtx_support::os::ErrnoGuard;
use nvtx_tool::__private::for_each_client;
use std::io;
use std::ptr::{from_ref, null_mut};
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::*, fence};

/// It comes from a box.
static CURRENT: AtomicPtr<Log> = AtomicPtr::new(null_mut());
/// Logs that have ended and are not freed yet. Swapping one out makes it the caller's. If there are
/// more, as when many calls were jumped out of, those stay mapped.
static ENDED: [AtomicPtr<Log>; 16] = [const { AtomicPtr::new(null_mut()) }; 16];
/// How many of them are still mapped.
static STILL_MAPPED: AtomicU32 = AtomicU32::new(0);
/// How often later events may still try to unmap them. A call that was jumped out of never lets go.
static TRIES_LEFT: AtomicU32 = AtomicU32::new(0);

#[inline]
pub(super) fn is_recording() -> bool {
    !CURRENT.load(Acquire).is_null()
}

/// See [`Busy::open`].
pub(super) fn open<'a>(busy: &'a mut Busy<'_>, member: &Member) -> Result<Option<Session<'a>>, ()> {
    // SAFETY: this module follows the protocol.
    unsafe { busy.open(&CURRENT, member) }
}

/// Uses the current log without a writer.
pub(super) fn with_log<R>(work: impl FnOnce(&Log) -> R) -> Option<R> {
    if !is_recording() {
        return None;
    }
    let readers = ProcessState::current()?.readers();
    // A handler that jumped out of this would leave a reader for ever.
    system::without_signals(|| {
        readers.fetch_add(1, SeqCst);
        // SAFETY: no log is unmapped while there is a reader, and this one was current after we came.
        let result = unsafe { CURRENT.load(SeqCst).as_ref() }.map(work);
        readers.fetch_sub(1, SeqCst);
        result
    })
}

/// Opens or closes the clients' gates. Another thread may begin or end a recording meanwhile.
pub(super) fn tell_clients() {
    loop {
        let was_recording = is_recording();
        for_each_client(|client| (client.set_recording)(was_recording));
        if is_recording() == was_recording {
            return;
        }
    }
}

/// Makes a log the current one, unless there is one.
pub(super) fn begin(log: Log) -> io::Result<()> {
    free_ended();
    let log = Box::into_raw(Box::new(log));
    if CURRENT
        .compare_exchange(null_mut(), log, SeqCst, SeqCst)
        .is_err()
    {
        // SAFETY: nobody else has seen the box.
        drop(unsafe { Box::from_raw(log) });
        return Err(io::ErrorKind::ResourceBusy.into());
    }
    outdate_writers();
    tell_clients();
    Ok(())
}

pub(super) fn outdate_writers() {
    // In a forked child the generation has to rise above the parent's first.
    if let Some(forks) = ProcessState::current().and(fork_state()) {
        forks.outdate_writers();
    }
}

/// Ends the recording, if it is still this one.
pub(super) fn end(log: &Log) {
    let address = CURRENT.load(SeqCst);
    let Some(forks) = ProcessState::current().and(fork_state()) else {
        return;
    };
    if address.cast_const() != from_ref(log) {
        return;
    }
    // On a full disk the store may fault, and only the current log is rescued.
    log.word(header::PHASE).set(phase::OVER);
    if !protocol::retire(&CURRENT, address, forks) {
        return;
    }
    tell_clients();
    fence(SeqCst);
    // With no fence we could never know that the writers have left, so the log stays mapped.
    if system::can_fence() && log.has_same_filters() && system::fence_all_threads() {
        STILL_MAPPED.fetch_add(1, SeqCst);
        TRIES_LEFT.store(1000, Relaxed);
        if !put_among_ended(address) {
            STILL_MAPPED.fetch_sub(1, SeqCst);
        }
    }
}

fn put_among_ended(log: *mut Log) -> bool {
    let put = |place: &AtomicPtr<Log>| place.compare_exchange(null_mut(), log, Release, Relaxed);
    ENDED.iter().any(|place| put(place).is_ok())
}

/// Takes each ended log in turn, and puts it back if `keep` says so.
fn retain_ended(keep: impl Fn(*mut Log) -> bool) {
    for place in &ENDED {
        let log = place.swap(null_mut(), Acquire);
        if !log.is_null() && keep(log) {
            put_among_ended(log);
        }
    }
}

/// An event's try at unmapping the ended logs.
#[inline]
pub(super) fn tidy_up() {
    let use_a_try = || TRIES_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
    if STILL_MAPPED.load(Relaxed) > 0 && use_a_try().is_ok() {
        let _errno = ErrnoGuard::new();
        system::without_signals(unmap_if_unused);
    }
}

/// Unmaps the ended logs that no thread is using. Says whether none is left mapped. It frees
/// nothing, so an event may call it.
#[inline]
pub(super) fn unmap_if_unused() -> bool {
    if STILL_MAPPED.load(SeqCst) > 0
        && let Some(process) = ProcessState::current()
    {
        retain_ended(|log| {
            let is_used = process
                .threads()
                .writers()
                .any(|writer| writer.is_using(log));
            // SAFETY: the log is ours to deal with, and no thread can come to use it any more.
            if !is_used && process.readers().load(SeqCst) == 0 && unsafe { (*log).unmap() } {
                STILL_MAPPED.fetch_sub(1, SeqCst);
            }
            true
        });
    }
    STILL_MAPPED.load(SeqCst) == 0
}

fn free_ended() {
    unmap_if_unused();
    // SAFETY: it came from a box, and nothing uses a log that has been unmapped.
    retain_ended(|log| unsafe {
        let is_mapped = (*log).is_mapped();
        if !is_mapped {
            drop(Box::from_raw(log));
        }
        is_mapped
    });
}
