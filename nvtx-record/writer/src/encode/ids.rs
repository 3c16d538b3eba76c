//! The ids of start/end ranges, and which of them are open.
//!
//! A table has the id of each open range, at that id modulo its length. It tells a stray end from a
//! true one. It also tells a ring which starts to carry, and the reader of a ring whether an end was
//! overwritten or never came.
//!
//! | An id's bits | Hold |
//! |---|---|
//! | 0 to 39 | A count |
//! | 40 to 59 | Its origin, which tells recordings and forked processes apart |
//! | 60 | `SPAN`: the range is a span's lifetime |
//! | 61 | `WATCHED`: a trigger watches it |
//! | 62 | `UNTRACKED`: the table had no room for it |
//! | 63 | `WATCHED_SCOPE`: it is no start/end range |

use crate::thread::Session;
use nvtx_record_format::v3::{UNTRACKED, header};
use std::sync::atomic::Ordering::Relaxed;

pub(super) const WATCHED: u64 = 1 << 61;

/// A thread takes counts from the log this many at a time.
const BLOCK: u64 = 64;
/// After so many places that are taken, it jumps so many blocks ahead. That number is odd and not
/// near a power of two, so a few jumps leave any stretch of old ranges.
const TRIES_BEFORE_JUMP: u32 = 4;
const JUMP: u64 = 1265;
const MAX_JUMPS: u32 = 64;
/// One place in so many is kept for the ranges that triggers watch.
const RESERVED_EVERY: u64 = 16;
const COUNTING_BITS: u32 = 40;
const ORIGIN_MASK: u64 = (1 << 20) - 1;

/// The origin, in its place in an id.
#[inline(always)]
fn origin(session: Session<'_>) -> u64 {
    (u64::from(session.cursor().id_origin) & ORIGIN_MASK) << COUNTING_BITS
}

/// A new id with these flags, entered in the table if that has room.
#[inline(always)]
pub(super) fn open(session: Session<'_>, flags: u64) -> u64 {
    let count = session.next_range().get();
    let id = count | origin(session) | flags;
    if !count.is_multiple_of(RESERVED_EVERY) && enter(session, id) {
        session.next_range().set(count + 1);
        return id;
    }
    search(session, flags)
}

#[inline(always)]
fn enter(session: Session<'_>, id: u64) -> bool {
    let slot = session.log().range_slot(id);
    slot.compare_exchange(0, id, Relaxed, Relaxed).is_ok()
}

#[inline(never)]
fn search(session: Session<'_>, flags: u64) -> u64 {
    let (log, next) = (session.log(), session.next_range());
    let new_block =
        |blocks| log.word(header::LAST_RANGE).add(blocks * BLOCK) % (1 << COUNTING_BITS);
    if next.get().is_multiple_of(BLOCK) {
        next.set(new_block(1));
    }
    // Only a ring has a use for an id in the table that is worth a long search.
    let jumps = if log.is_ring() { MAX_JUMPS } else { 0 };
    let mut id = 0;
    for jump in 0..=jumps {
        if jump > 0 {
            next.set(new_block(JUMP));
        }
        for _ in 0..TRIES_BEFORE_JUMP {
            let count = next.replace(next.get() + 1);
            let is_reserved = count.is_multiple_of(RESERVED_EVERY) && flags & WATCHED == 0;
            if count != 0 && !is_reserved {
                id = count | origin(session) | flags;
                if log.range_slot(id).load(Relaxed) == 0 && enter(session, id) {
                    return id;
                }
            }
            if next.get().is_multiple_of(BLOCK) {
                next.set(new_block(1));
            }
        }
    }
    if log.is_ring() {
        log.word(header::UNTRACKED_OPEN).add(1);
    }
    id & !WATCHED | UNTRACKED
}

/// The id of a start that was dropped. With it, the end comes to us too.
pub(super) fn of_dropped(session: Session<'_>) -> u64 {
    UNTRACKED | origin(session)
}

pub(super) fn is_of_dropped(id: u64) -> bool {
    id.is_multiple_of(1 << COUNTING_BITS)
}

#[inline(always)]
pub(super) fn is_open(session: Session<'_>, id: u64) -> bool {
    id & ORIGIN_MASK << COUNTING_BITS == origin(session)
        && (id & UNTRACKED != 0 || session.log().has_open(id))
}

/// With an `end`, the range may fire a trigger.
#[inline(always)]
pub(super) fn close(session: Session<'_>, id: u64, end: Option<u64>) {
    if id & (WATCHED | UNTRACKED) == 0 {
        session.log().range_slot(id).store(0, Relaxed);
    } else {
        close_unusual(session, id, end);
    }
}

#[inline(never)]
fn close_unusual(session: Session<'_>, id: u64, end: Option<u64>) {
    let log = session.log();
    if id & UNTRACKED == 0 {
        log.unwatch(id, end);
        log.range_slot(id).store(0, Relaxed);
    } else if log.is_ring() && !is_of_dropped(id) {
        log.word(header::UNTRACKED_OPEN)
            .update(|count| count.saturating_sub(1));
    }
}
