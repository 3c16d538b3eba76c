//! Start/end ranges: their ids, and which of them are open.
//!
//! A table has the id of each open range, at that id modulo its length. It tells a stray end from a
//! true one. It also tells the thread that started a range whether to repeat it in its next chunk,
//! and the reader of a ring whether an end was overwritten or never came.
//!
//! | An id's bits | Hold |
//! |---|---|
//! | 0 to 39 | A count |
//! | 40 to 59 | Its origin, which tells recordings and forked processes apart |
//! | 60 | `SPAN`: the range is a span's lifetime |
//! | 61 | `WATCHED`: a trigger watches it |
//! | 62 | `UNTRACKED`: the table had no room for it |

use super::labels::{self, Found};
use super::record::Record;
use super::{triggers, values};
use crate::thread::Opening;
use crate::thread::Session;
use nvtx_record_format::v2::{SPAN, UNTRACKED, header, kind, long_head};
use nvtx_tool::__private::{Call, DomainId, Values};
use nvtx_tool::Fault;
use std::sync::atomic::Ordering::Relaxed;

/// A thread takes ids from the log this many at a time.
const ID_BLOCK: u64 = 64;
/// After so many ids whose places in the table are taken, a range goes without one.
const ID_TRIES: u64 = 2 * ID_BLOCK;
const COUNTING_BITS: u32 = 40;
const ORIGIN_MASK: u64 = (1 << 20) - 1;
/// How far apart the origins of processes lie, so that each has many recordings before it meets the
/// next one's. As a prime, it visits every origin before it comes round.
const ORIGINS_A_PROCESS: u64 = 1021;
const WATCHED: u64 = 1 << 61;
/// A watched range keeps its start above so many bits, which hold its trigger's number.
const TRIGGER_BITS: u32 = 8;
/// A start's record has a head, the time, the label and the id's two halves before its values.
const START_WORDS: usize = 5;

/// Drops the ranges that have ended from the thread's list. Signals must be blocked.
pub(super) fn prune(session: Session<'_>) {
    let is_open = |id| session.log().range_slot(id).load(Relaxed) == id;
    session.ranges().retain(is_open);
}

#[inline(always)]
fn id_origin(session: Session<'_>) -> u64 {
    let cursor = session.cursor();
    (u64::from(cursor.recording - 1) + ORIGINS_A_PROCESS * u64::from(cursor.process_serial - 1))
        & ORIGIN_MASK
}

/// A new id with these flags, entered in the table if that has room.
#[inline(always)]
fn new_id(session: Session<'_>, flags: u64) -> u64 {
    let (log, mut id) = (session.log(), 0);
    let new_block = || (log.word(header::LAST_RANGE).add(ID_BLOCK) % (1 << COUNTING_BITS)).max(1);
    for _ in 0..ID_TRIES {
        let number = session.ranges().take_number(ID_BLOCK, new_block);
        id = number | id_origin(session) << COUNTING_BITS | flags;
        if log
            .range_slot(id)
            .compare_exchange(0, id, Relaxed, Relaxed)
            .is_ok()
        {
            return id;
        }
    }
    id & !WATCHED | UNTRACKED
}

#[inline(always)]
fn is_open(session: Session<'_>, id: u64) -> bool {
    id >> COUNTING_BITS & ORIGIN_MASK == id_origin(session)
        && (id & UNTRACKED != 0 || session.log().range_slot(id).load(Relaxed) == id)
}

#[inline(always)]
fn forget(session: Session<'_>, id: u64) {
    if id & UNTRACKED == 0 {
        session.log().range_slot(id).store(0, Relaxed);
    }
}

/// For a span, it has the tag and the parent's id that stand in place of values.
#[derive(Clone, Copy)]
pub(crate) struct Start<'a>(pub(crate) Call<'a>, pub(crate) Option<(u32, u64)>);

impl Record for Start<'_> {
    type Answer = u64;
    const UNRECORDED: u64 = 0;
    const OPENS: bool = true;

    #[inline(always)]
    fn copied(&self) -> Self {
        Self(self.0.copied(), self.1)
    }

    #[inline(always)]
    fn write(self, session: Session<'_>, time: u32) -> Option<u64> {
        let Found::At(label) = labels::find(session, &self.0)? else {
            return Some(Self::UNRECORDED);
        };
        let has_triggers = session.shortest_trigger() != u64::MAX;
        let trigger = has_triggers
            .then(|| triggers::watching(session, label, self.0.domain))
            .flatten();
        let span = if self.1.is_some() { SPAN } else { 0 };
        let id = new_id(session, trigger.map_or(span, |_| WATCHED | span));

        let values_at = session.state().used() + START_WORDS;
        let written = append_start(session, [time, label, id as u32, (id >> 32) as u32], self);
        // If the record does not count, the event is written again, and takes a new id then.
        if written.is_none() || !session.was_seen() {
            forget(session, id);
            return None;
        }

        let time = session.clock().absolute(time);
        let values_len = (session.state().used() - values_at) as u32;
        if let Some(trigger) = trigger
            && id & WATCHED != 0
        {
            let watch = time << TRIGGER_BITS | u64::from(trigger);
            session.log().watch_slot(id).store(watch, Relaxed);
        }
        let label_and_len = label | values_len << 16;
        session
            .ranges()
            .add(id, Opening::new(time, label_and_len, values_at), || {
                _ = session.undisturbed(|| prune(session));
            });
        Some(id)
    }

    /// With an id, its end comes to us too, and is counted or recorded.
    fn skip(self, session: Session<'_>) -> u64 {
        UNTRACKED | id_origin(session) << COUNTING_BITS
    }

    fn domain(self) -> Option<DomainId> {
        Some(self.0.domain)
    }
}

/// The two commonest kinds of start have a fixed size, and are written without a loop.
#[inline(always)]
fn append_start(session: Session<'_>, body: [u32; 4], Start(call, span): Start<'_>) -> Option<()> {
    let [time, label, id_low, id_high] = body;
    let scalar = match call.values {
        Values::Number(number) => Some(values::encode(number)),
        _ => None,
    };
    if let Some(scalar) = span.or(scalar) {
        let scalar @ [tag, low, high] = values::scalar(scalar);
        let head = long_head(kind::START, size_of_val(&body) + size_of_val(&scalar));
        return session.append([head, time, label, id_low, id_high, tag, low, high], 0);
    }
    match call.values {
        Values::None => {
            let head = long_head(kind::START, size_of_val(&body));
            session.append([head, time, label, id_low, id_high], 0)
        }
        values => session.append_with(0, |encoder| {
            encoder.record(kind::START, |encoder| {
                values::write(session, encoder.words(body), values)
            })
        }),
    }
}

#[derive(Clone, Copy)]
pub(crate) struct End<'a>(pub(crate) u64, pub(crate) Values<'a>);

impl Record for End<'_> {
    type Answer = ();
    const UNRECORDED: () = ();

    #[inline(always)]
    fn copied(&self) -> Self {
        Self(self.0, self.1.copied())
    }

    #[inline(always)]
    fn write(self, session: Session<'_>, time: u32) -> Option<()> {
        let Self(id, values) = self;
        if !is_open(session, id) {
            session.log().count_fault_unless_late(Fault::UnknownEnd);
            return Some(());
        }
        let body = [time, id as u32, (id >> 32) as u32];
        match values {
            Values::None => {
                let head = long_head(kind::END, size_of_val(&body));
                session.append([head, body[0], body[1], body[2]], 0)?
            }
            _ => session.append_with(0, |encoder| {
                encoder.record(kind::END, |encoder| {
                    values::write(session, encoder.words(body), values)
                })
            })?,
        }
        // An end that is to be written again must find its range still open.
        if session.was_seen() {
            if id & WATCHED != 0 {
                let watch = session.log().watch_slot(id).load(Relaxed);
                let end = session.clock().absolute(time) << TRIGGER_BITS;
                let length = end.saturating_sub(watch) >> TRIGGER_BITS;
                session.log().fire_if_longer(watch as u8, length);
            }
            forget(session, id);
            session.ranges().remove_if_last(id);
        }
        Some(())
    }

    fn skip(self, session: Session<'_>) {
        if is_open(session, self.0) {
            forget(session, self.0);
            // A start that was dropped has no count.
            if self.0 % (1 << COUNTING_BITS) != 0 {
                session.log().word(header::DROPPED_CLOSINGS).add(1);
            }
        }
    }

    fn domain(self) -> Option<DomainId> {
        None
    }
}
