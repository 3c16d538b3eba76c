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
use super::prologue::Opening;
use super::writer::Writer;
use super::{Record, values};
use crate::format::v2::{SPAN, UNTRACKED, header, kind, long_head};
use nvtx_tool::__private::{Call, DomainId, Values};
use nvtx_tool::Fault;
use std::cell::Cell;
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
/// How many of a thread's open ranges its next chunk can repeat. The oldest are opening.
const CAPACITY: usize = 1024;

#[repr(C)]
pub(super) struct Ranges {
    next_id: Cell<u64>,
    len: Cell<usize>,
    /// The starts to let by before the full list is searched again for ranges that have ended.
    backoff: Cell<usize>,
    /// The ranges that were started at this writer, among them all that are still open.
    started: [Cell<(u64, Opening)>; CAPACITY],
}

impl Ranges {
    pub(super) fn clear(&self) {
        self.next_id.set(0);
        self.len.set(0);
    }

    pub(super) fn copy_from(&self, other: &Self) {
        self.next_id.set(0);
        self.len.set(other.len.get());
        for (ours, theirs) in self.started.iter().zip(other.listed()) {
            ours.set(theirs.get());
        }
    }

    pub(super) fn listed(&self) -> &[Cell<(u64, Opening)>] {
        &self.started[..self.len.get().min(CAPACITY)]
    }

    /// Drops the ranges that have ended from the list. Signals must be blocked.
    pub(super) fn prune(&self, writer: &Writer) {
        let open = self
            .listed()
            .iter()
            .map(Cell::get)
            .filter(|&(id, _)| writer.log().range_slot(id).load(Relaxed) == id);
        self.len.set(
            self.started
                .iter()
                .zip(open)
                .map(|(place, range)| place.set(range))
                .count(),
        );
    }

    #[inline(always)]
    fn add(&self, writer: &Writer, id: u64, opening: Opening) {
        if self.len.get() == CAPACITY {
            self.make_room(writer);
        }
        if let Some(place) = self.started.get(self.len.get()) {
            place.set((id, opening));
            std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
            self.len.set(self.len.get() + 1);
        }
    }

    #[cold]
    #[inline(never)]
    fn make_room(&self, writer: &Writer) {
        if self.backoff.replace(self.backoff.get().saturating_sub(1)) == 0 {
            writer.undisturbed(|| self.prune(writer));
            self.backoff.set(if self.len.get() > CAPACITY - 64 {
                64
            } else {
                0
            });
        }
    }

    /// Most ranges end on their own thread, in the reverse order of their starts.
    #[inline(always)]
    fn remove_if_last(&self, id: u64) {
        if self
            .started
            .get(self.len.get().wrapping_sub(1))
            .is_some_and(|last| last.get().0 == id)
        {
            self.len.set(self.len.get() - 1);
        }
    }
}

impl Writer {
    #[inline(always)]
    fn id_origin(&self) -> u64 {
        let cursor = self.cursor.get();
        (u64::from(cursor.recording - 1) + ORIGINS_A_PROCESS * u64::from(cursor.process_serial - 1))
            & ORIGIN_MASK
    }

    /// A new id with these flags, entered in the table if that has room.
    #[inline(always)]
    fn new_range_id(&self, flags: u64) -> u64 {
        let mut id = 0;
        for _ in 0..ID_TRIES {
            let mut number = self.ranges.next_id.get();
            if number.is_multiple_of(ID_BLOCK) {
                number = (self.log().word(header::LAST_RANGE).add(ID_BLOCK) % (1 << COUNTING_BITS))
                    .max(1);
            }
            self.ranges.next_id.set(number + 1);
            id = number | self.id_origin() << COUNTING_BITS | flags;
            if self
                .log()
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
    fn is_open(&self, id: u64) -> bool {
        id >> COUNTING_BITS & ORIGIN_MASK == self.id_origin()
            && (id & UNTRACKED != 0 || self.log().range_slot(id).load(Relaxed) == id)
    }

    #[inline(always)]
    fn forget_range(&self, id: u64) {
        if id & UNTRACKED == 0 {
            self.log().range_slot(id).store(0, Relaxed);
        }
    }
}

/// For a span, it has the tag and the parent's id that stand in place of values.
#[derive(Clone, Copy)]
pub(super) struct Start<'a>(pub(super) Call<'a>, pub(super) Option<(u32, u64)>);

impl Record for Start<'_> {
    type Answer = u64;
    const UNRECORDED: u64 = 0;
    const OPENS: bool = true;

    #[inline(always)]
    fn copied(&self) -> Self {
        Self(self.0.copied(), self.1)
    }

    #[inline(always)]
    fn write(self, writer: &Writer, time: u32) -> Option<u64> {
        let Found::At(label) = labels::find(writer, &self.0)? else {
            return Some(Self::UNRECORDED);
        };
        let has_triggers = writer.shortest_trigger.get() != u64::MAX;
        let trigger = has_triggers
            .then(|| writer.trigger_for(label, self.0.domain))
            .flatten();
        let span = if self.1.is_some() { SPAN } else { 0 };
        let id = writer.new_range_id(trigger.map_or(span, |_| WATCHED | span));

        let values_at = writer.state.get().used() + START_WORDS;
        let written = append_start(writer, [time, label, id as u32, (id >> 32) as u32], self);
        // If the record does not count, the event is written again, and takes a new id then.
        if written.is_none() || !writer.was_seen() {
            writer.forget_range(id);
            return None;
        }

        let time = writer.clock.absolute(time);
        let values_len = (writer.state.get().used() - values_at) as u32;
        if let Some(trigger) = trigger.filter(|_| id & WATCHED != 0) {
            let watch = time << TRIGGER_BITS | u64::from(trigger);
            writer.log().watch_slot(id).store(watch, Relaxed);
        }
        let label_and_len = label | values_len << 16;
        writer
            .ranges
            .add(writer, id, Opening::new(time, label_and_len, values_at));
        Some(id)
    }

    /// With an id, its end comes to us too, and is counted or recorded.
    fn skip(self, writer: &Writer) -> u64 {
        UNTRACKED | writer.id_origin() << COUNTING_BITS
    }

    fn domain(self) -> Option<DomainId> {
        Some(self.0.domain)
    }
}

/// The two commonest kinds of start have a fixed size, and are written without a loop.
#[inline(always)]
fn append_start(writer: &Writer, body: [u32; 4], Start(call, span): Start<'_>) -> Option<()> {
    let [time, label, id_low, id_high] = body;
    let scalar = match call.values {
        Values::Number(number) => Some(values::encode(number)),
        _ => None,
    };
    if let Some(scalar) = span.or(scalar) {
        let scalar @ [tag, low, high] = values::scalar(scalar);
        let head = long_head(kind::START, size_of_val(&body) + size_of_val(&scalar));
        return writer.append([head, time, label, id_low, id_high, tag, low, high], 0);
    }
    match call.values {
        Values::None => {
            let head = long_head(kind::START, size_of_val(&body));
            writer.append([head, time, label, id_low, id_high], 0)
        }
        values => writer.append_with(0, |encoder| {
            encoder.record(kind::START, |encoder| {
                values::write(writer, encoder.words(body), values)
            })
        }),
    }
}

#[derive(Clone, Copy)]
pub(super) struct End<'a>(pub(super) u64, pub(super) Values<'a>);

impl Record for End<'_> {
    type Answer = ();
    const UNRECORDED: () = ();

    #[inline(always)]
    fn copied(&self) -> Self {
        Self(self.0, self.1.copied())
    }

    #[inline(always)]
    fn write(self, writer: &Writer, time: u32) -> Option<()> {
        let Self(id, values) = self;
        if !writer.is_open(id) {
            writer.count_fault_unless_late(Fault::UnknownEnd);
            return Some(());
        }
        let body = [time, id as u32, (id >> 32) as u32];
        match values {
            Values::None => {
                let head = long_head(kind::END, size_of_val(&body));
                writer.append([head, body[0], body[1], body[2]], 0)?
            }
            _ => writer.append_with(0, |encoder| {
                encoder.record(kind::END, |encoder| {
                    values::write(writer, encoder.words(body), values)
                })
            })?,
        }
        // An end that is to be written again must find its range still open.
        if writer.was_seen() {
            if id & WATCHED != 0 {
                let watch = writer.log().watch_slot(id).load(Relaxed);
                let end = writer.clock.absolute(time) << TRIGGER_BITS;
                let length = end.saturating_sub(watch) >> TRIGGER_BITS;
                writer.log().fire_if_longer(watch as u8, length);
            }
            writer.forget_range(id);
            writer.ranges.remove_if_last(id);
        }
        Some(())
    }

    fn skip(self, writer: &Writer) {
        if writer.is_open(self.0) {
            writer.forget_range(self.0);
        }
    }

    fn domain(self) -> Option<DomainId> {
        None
    }
}
