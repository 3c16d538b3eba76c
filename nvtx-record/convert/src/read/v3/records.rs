//! Turns the records of formats 2 and 3 into events. `None` means that a record makes no sense.
//!
//! After a gap, the next chunk's list of open ranges puts our copy of the thread's stack right.

use super::cursor::{Cursor, Shape};
use super::index::Listed;
use super::labels::Sites;
use super::open_ranges::OpenRanges;
use super::thread::Thread;
use crate::model::{Events, Label, Link, Opening, ThreadHeader};
use nvtx_record_format::v3::link;
use nvtx_record_format::v3::{
    DEEP, NO_TIME, NextStart, SPAN, STACK_CAPACITY, body_len, chunk, half, kind, long_head, short,
};
use nvtx_tool::__private::Half;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// The name of an event's scalar payload.
const PAYLOAD: &str = "payload";

pub(super) struct Parser<'a, 't, E> {
    pub(super) events: &'a mut E,
    /// Format 2 has none, and its records of those kinds are skipped.
    has_brief_records: bool,
    /// Events after this time are left out, and counted.
    cut: u64,
    pub(super) too_late: u64,
    pub(super) last_time: u64,
    /// The chunks that have been read and not yet continued.
    loose_ends: HashSet<u64>,
    /// By serial number, all but the current one.
    threads: HashMap<u32, Thread>,
    thread: Thread,
    chunk: ChunkState,
    sites: Sites,
    open_ranges: OpenRanges<'t>,
    /// A ring has all events after this time.
    overwritten: u64,
    /// The ids of the starts that have been given ahead of their chunks.
    old_starts: HashSet<u64>,
}

#[derive(Default)]
struct ChunkState {
    labels: Vec<(Rc<Label>, Shape)>,
    /// For each place in the chunk, one more than the index of the label that is defined there.
    label_at: Vec<u16>,
    zero: u64,
    /// Its first time.
    beginning: Option<u64>,
    /// While the list of open ranges after a gap is read: how deep it says that the stack is, and
    /// how much of our copy it has confirmed.
    mending: Option<(usize, usize)>,
    /// Whether the chunk before it is missing, and whether any of its thread's events are.
    follows_gap: bool,
    lacks_events: bool,
}

/// What the brief records refer to.
#[derive(Clone, Copy)]
struct LastStart<'r> {
    id: u64,
    /// As it was recorded.
    time: u64,
    label: u32,
    values: Cursor<'r>,
}

struct ThreadRecord<'a> {
    header: ThreadHeader<'a>,
    depth: usize,
    /// How many of the outermost ranges have stayed open while events were dropped.
    undisturbed: usize,
    /// How many ranges are open beyond the writer's stack.
    deep: u32,
    has_dropped: bool,
}

impl<'a> ThreadRecord<'a> {
    fn read(mut body: Cursor<'a>) -> Option<Self> {
        let (process_serial, process_id, parent_id) = (body.word()?, body.word()?, body.word()?);
        let (serial, thread_id) = (body.word()?, body.word()?);
        let (depth, undisturbed) = (body.word()? as usize, body.word()? as usize);
        // Each claim of depth takes memory, which a forged log must not multiply.
        if depth > STACK_CAPACITY {
            return None;
        }
        let header = ThreadHeader {
            process_serial,
            process_id,
            parent_id,
            thread_serial: serial.into(),
            thread_id,
            is_name_given: body.word()? != 0,
            name: body.text()?,
        };
        // Format 2 ends here.
        Some(Self {
            header,
            depth,
            undisturbed,
            deep: body.word().unwrap_or(0),
            has_dropped: body.word().map_or(undisturbed < depth, |flag| flag != 0),
        })
    }
}

/// The place in its chunk of the record whose first word has just been taken.
fn place_in(records: &[u8], rest: Cursor<'_>) -> usize {
    (chunk::HEADER_BYTES + records.len() - rest.0.len()) / 4 - 1
}

impl<'a, 't, E: Events> Parser<'a, 't, E> {
    pub(super) fn new(
        events: &'a mut E,
        open_ranges: OpenRanges<'t>,
        overwritten: u64,
        cut: u64,
        version: u32,
    ) -> Self {
        let (loose_ends, threads, thread, chunk, sites, old_starts) = Default::default();
        Self {
            events,
            has_brief_records: version > 2,
            cut,
            too_late: 0,
            last_time: 0,
            loose_ends,
            threads,
            thread,
            chunk,
            sites,
            open_ranges,
            overwritten,
            old_starts,
        }
    }

    /// Gives how many open push/pop ranges lack their pushes.
    pub(super) fn finish(mut self) -> (u64, OpenRanges<'t>) {
        self.thread.put_aside();
        let threads = self.threads.values().chain([&self.thread]);
        (threads.map(Thread::unknown).sum(), self.open_ranges)
    }

    fn forget_labels(&mut self, listed: &Listed) {
        self.chunk.labels.clear();
        self.chunk.label_at.clear();
        self.chunk.label_at.resize(listed.used() / 4, 0);
    }

    /// Gives only the starts among these records, and their spans' fields.
    pub(super) fn old_starts(&mut self, listed: &Listed, records: &[u8]) -> Option<()> {
        self.forget_labels(listed);
        let (mut rest, mut has_thread) = (Cursor(records), false);
        while let Some(first) = rest.word() {
            let kind = first >> 2 & 0x3F;
            if first & 3 != short::LONG {
                if first & 3 != short::POP {
                    let second = rest.word()?;
                    rest.take(4 * (second >> 16))?;
                }
                continue;
            }
            if kind == kind::CARRIED {
                continue;
            }
            let place = place_in(records, rest);
            let mut body = rest.take(self.body_len(first))?;
            match kind {
                kind::THREAD => {
                    self.events.thread(ThreadRecord::read(body)?.header);
                    has_thread = true;
                }
                _ if !has_thread => return None,
                kind::TIME => self.chunk.zero = body.long()?,
                kind::NAME | kind::NAME_AT_SITE | kind::LABEL => {
                    self.long_record(kind, body, place)?
                }
                kind::START => {
                    let time = self.chunk.zero.saturating_add(body.word()?.into());
                    let (label, id) = (body.word()?, body.long()?);
                    if self.old_starts.insert(id) {
                        let opening = self.opening(label, time, body, PAYLOAD)?;
                        self.start(id, opening, true);
                    }
                }
                kind::LINK if body.clone().word()? == link::FIELDS => self.link(body)?,
                _ => {}
            }
        }
        Some(())
    }

    /// No chunk that is yet to be read has an event before `next_beginning`.
    pub(super) fn chunk(
        &mut self,
        listed: &Listed,
        records: &[u8],
        next_beginning: u64,
    ) -> Option<()> {
        /// The replay is told after so many records, so that what it holds back stays in the cache.
        const BATCH: u32 = 256;
        self.forget_labels(listed);
        self.chunk.follows_gap = listed.previous != 0 && !self.loose_ends.remove(&listed.previous);
        (self.chunk.mending, self.chunk.beginning) = (None, None);
        let mut rest = Cursor(records);
        let begins_with = |records: Cursor<'_>, kind| {
            records
                .0
                .first()
                .is_none_or(|&first| u32::from(first) == long_head(kind, 0))
        };
        if !records.is_empty() && begins_with(rest, kind::CARRIED) {
            let head = rest.word()?;
            rest.take(head >> 8)?;
        }
        if !begins_with(rest, kind::THREAD) {
            return None;
        }
        let (mut last_start, mut count) = (None, 0);
        while let Some(first) = rest.word() {
            count += 1;
            if count % BATCH == 0 && self.chunk.mending.is_none() {
                self.events.settle(self.thread.time.min(next_beginning));
            }
            match first & 3 {
                short::POP => self.pop_top(first >> 2),
                short::LONG => {
                    let (place, body) = (place_in(records, rest), rest.take(self.body_len(first))?);
                    match first >> 2 & 0x3F {
                        kind::NEXT_START.. if !self.has_brief_records => {}
                        kind::START | kind::NEXT_START => {
                            last_start = Some(self.start_record(first, body, last_start)?)
                        }
                        kind::FIRST_POLL | kind::LAST_END => {
                            self.brief_record(first, last_start?)?
                        }
                        kind => self.long_record(kind, body, place)?,
                    }
                }
                short => {
                    let second = rest.word()?;
                    self.push_or_mark(
                        short,
                        first >> 2,
                        second & 0xFFFF,
                        rest.take(4 * (second >> 16))?,
                    )?;
                }
            }
        }
        self.last_time = self.last_time.max(self.thread.time);
        self.loose_ends.insert(listed.sequence);
        Some(())
    }

    #[inline(always)]
    fn body_len(&self, head: u32) -> u32 {
        if self.has_brief_records {
            body_len(head)
        } else {
            head >> 8
        }
    }

    /// An event's time. Here `None` is no fault: it is after `self.cut`, so the event is left out.
    #[inline(always)]
    fn time(&mut self, since: u32) -> Option<u64> {
        self.reach(self.chunk.zero.saturating_add(since.into()))
    }

    #[inline(always)]
    fn reach(&mut self, recorded: u64) -> Option<u64> {
        let time = recorded.max(self.thread.time);
        self.thread.is_past_cut |= time > self.cut;
        if self.thread.is_past_cut {
            self.too_late += 1;
            return None;
        }
        self.thread.time = time;
        Some(time)
    }

    #[inline(always)]
    fn opening(
        &self,
        label: u32,
        time: u64,
        values: Cursor<'_>,
        scalar_name: &str,
    ) -> Option<Opening> {
        let index = self.chunk.label_at.get(label as usize)?.checked_sub(1)?;
        let (label, shape) = &self.chunk.labels[usize::from(index)];
        let fields = if shape.is_empty() {
            values.fields(scalar_name)?
        } else {
            values.shaped_fields(shape)?
        };
        Some(Opening {
            label: Rc::clone(label),
            time,
            fields,
        })
    }

    #[inline(always)]
    fn start_record<'r>(
        &mut self,
        head: u32,
        mut body: Cursor<'r>,
        last: Option<LastStart<'_>>,
    ) -> Option<LastStart<'r>> {
        let recorded = self.chunk.zero.saturating_add(body.word()?.into());
        let (label, id) = if head >> 2 & 0x3F == kind::START {
            (body.word()?, body.long()?)
        } else {
            let NextStart { label, step, .. } = NextStart::of(head);
            (label, last?.id.wrapping_add(step))
        };
        if let Some(time) = self.reach(recorded)
            && (self.old_starts.is_empty() || !self.old_starts.contains(&id))
        {
            let opening = self.opening(label, time, body, PAYLOAD)?;
            self.start(id, opening, false);
        }
        Some(LastStart {
            id,
            time: recorded,
            label,
            values: body,
        })
    }

    #[inline(always)]
    fn brief_record(&mut self, head: u32, last: LastStart<'_>) -> Option<()> {
        let recorded = last.time.saturating_add((head >> 8).into());
        let Some(time) = self.reach(recorded) else {
            return Some(());
        };
        if head >> 2 & 0x3F == kind::LAST_END {
            return self.end(last.id, time, Cursor(&[]));
        }
        let mut opening = self.opening(last.label, time, last.values, PAYLOAD)?;
        opening.take_parent();
        let (domain, span) = (opening.label.domain_id, last.id);
        self.thread.stack.push(Some((domain, recorded)));
        self.events.push(opening);
        self.events.link(
            domain,
            time,
            Link::Poll {
                span,
                is_caused: false,
            },
        );
        Some(())
    }

    #[inline(always)]
    fn end(&mut self, id: u64, time: u64, values: Cursor<'_>) -> Option<()> {
        self.open_ranges.see(id, false, true);
        if id & SPAN != 0 {
            self.events.close_span(id, time);
        } else {
            self.events.end(id, time, values.fields(PAYLOAD)?);
        }
        Some(())
    }

    #[inline(always)]
    fn push_or_mark(
        &mut self,
        short: u32,
        since: u32,
        label: u32,
        values: Cursor<'_>,
    ) -> Option<()> {
        let Some(time) = self.time(since) else {
            return Some(());
        };
        let opening = self.opening(label, time, values, PAYLOAD)?;
        if short == short::PUSH {
            self.thread.stack.push(Some((
                opening.label.domain_id,
                self.chunk.zero.saturating_add(since.into()),
            )));
            self.events.push(opening);
        } else {
            self.events.mark(opening);
        }
        Some(())
    }

    #[inline(always)]
    fn pop_top(&mut self, since: u32) {
        if let Some(time) = self.time(since)
            && let Some(Some((domain, _))) = self.thread.stack.pop()
        {
            self.events.pop(domain, time, Vec::new());
        }
    }

    fn long_record(&mut self, kind: u32, mut body: Cursor<'_>, place: usize) -> Option<()> {
        match kind {
            kind::THREAD => self.change_thread(body)?,
            kind::TIME => {
                self.chunk.zero = body.long()?;
                self.chunk.beginning.get_or_insert(self.chunk.zero);
                self.finish_mending();
            }
            kind::NAME | kind::NAME_AT_SITE | kind::LABEL => {
                let (label, shape) = self.sites.definition(kind, body)?;
                self.chunk.labels.push((label.into(), shape));
                self.chunk.label_at[place] = self.chunk.labels.len() as u16;
            }
            kind::LINK => self.link(body)?,
            kind::OPEN_SCOPE if self.chunk.follows_gap => {
                let position = body.word()? as usize;
                let opening = self.opening(body.word()?, body.long()?, body, PAYLOAD)?;
                self.mend(position, opening)?;
            }
            kind::OPEN_RANGE if self.chunk.follows_gap => {
                let id = body.long()?;
                let opening = self.opening(body.word()?, body.long()?, body, PAYLOAD)?;
                self.start(id, opening, true);
            }
            kind::DEEP_PUSH | kind::POP_AT | kind::END => {
                if let Some(time) = self.time(body.word()?) {
                    self.timed_record(kind, time, body)?;
                }
            }
            kind::DEFERRED => {
                let (label, start, end, track) =
                    (body.word()?, body.long()?, body.long()?, body.text()?);
                let opening = self.opening(label, start, body, PAYLOAD)?;
                self.events
                    .deferred(opening, (end != NO_TIME).then_some(end.max(start)), track);
            }
            kind::SAMPLE => {
                let (label, time, unit, scope) =
                    (body.word()?, body.long()?, body.text()?, body.text()?);
                let opening = self.opening(label, time, body, "")?;
                self.events.sample(opening, unit, scope);
            }
            kind::CPU_TIME => {
                let time = self.chunk.zero.saturating_add(body.word()?.into());
                if time <= self.cut {
                    self.events.cpu_time(time, body.long()?);
                }
            }
            kind::HALF => self.half(body)?,
            kind::TITLE => self.events.name_process(body.text()?),
            kind::THREAD_NAME => self.events.name_thread(body.word()?, body.text()?),
            // A list of open ranges that we have no need of, or a kind that a later release added.
            _ => {}
        }
        Some(())
    }

    /// The records that the writer's `scopes` and `ranges` write with a whole word of
    /// time.
    fn timed_record(&mut self, kind: u32, time: u64, mut body: Cursor<'_>) -> Option<()> {
        match kind {
            kind::DEEP_PUSH => {
                let opening = self.opening(body.word()?, time, body, PAYLOAD)?;
                self.thread.deep.push(opening.label.domain_id);
                self.events.push(opening);
            }
            kind::POP_AT => {
                let (domain, position) = (body.word()?, body.word()?);
                let was_pushed = if position == DEEP {
                    self.thread.pop_deep()
                } else {
                    let (stack, position) = (&mut self.thread.stack, position as usize);
                    position < stack.len() && stack.remove(position).is_some()
                };
                if was_pushed {
                    self.events.pop(domain, time, body.fields(PAYLOAD)?);
                }
            }
            kind::END => self.end(body.long()?, time, body)?,
            _ => return None,
        }
        Some(())
    }

    fn half(&mut self, mut body: Cursor<'_>) -> Option<()> {
        let (which, label, time, id, track) = (
            body.word()?,
            body.word()?,
            body.long()?,
            body.long()?,
            body.text()?,
        );
        let which = match which {
            half::PUSH => Half::Push,
            half::POP | half::POP_IN_BATCH => Half::Pop {
                is_in_batch: which == half::POP_IN_BATCH,
            },
            half::START => Half::Start(id),
            half::END => Half::End(id),
            half::LOST_PUSH => Half::LostPush,
            half::LOST_POP => Half::LostPop,
            _ => return None,
        };
        let opening = self.opening(label, time, body, PAYLOAD)?;
        self.events.half(which, opening, track);
        Some(())
    }

    /// When the last chunk began, or 0.
    pub(super) fn beginning(&self) -> u64 {
        self.chunk.beginning.unwrap_or(0)
    }

    #[inline(always)]
    fn start(&mut self, id: u64, opening: Opening, is_repeat: bool) {
        self.open_ranges
            .see(id, true, opening.time > self.overwritten);
        if id & SPAN != 0 {
            self.events.open_span(id, opening, is_repeat)
        } else {
            self.events.start(id, opening, is_repeat)
        }
    }

    /// A poll's link ends after its first id. A link is no event of the program's, so none is
    /// counted as too late.
    fn link(&mut self, mut body: Cursor<'_>) -> Option<()> {
        let (kind, domain, id) = (body.word()?, body.word()?, body.long()?);
        let (other, since) = if body.0.is_empty() {
            (0, 0)
        } else {
            (body.long()?, body.word()?)
        };
        let link = match kind {
            link::POLL | link::CAUSED_POLL => Link::Poll {
                span: id,
                is_caused: kind == link::CAUSED_POLL,
            },
            link::ENTER | link::EXIT => Link::Entry {
                span: id,
                is_entered: kind == link::ENTER,
            },
            link::FOLLOWS => Link::Follows {
                span: id,
                cause: other,
            },
            link::FIELDS => Link::Fields {
                span: id,
                fields: body.fields(PAYLOAD)?,
                is_early: other == 1,
            },
            link::LAUNCH => Link::Launch(id),
            link::DEVICE => Link::Device {
                launch: id,
                thread: other,
            },
            _ => return Some(()),
        };
        if !self.thread.is_past_cut {
            self.events.link(
                domain,
                self.chunk
                    .zero
                    .saturating_add(since.into())
                    .max(self.thread.time),
                link,
            );
        }
        Some(())
    }

    fn change_thread(&mut self, body: Cursor<'_>) -> Option<()> {
        let record = ThreadRecord::read(body)?;
        let serial = record.header.thread_serial as u32;
        self.last_time = self.last_time.max(self.thread.time);
        if self.thread.serial != Some(serial) {
            let next = self.threads.remove(&serial).unwrap_or_default();
            let mut last = std::mem::replace(&mut self.thread, next);
            self.thread.serial = Some(serial);
            last.put_aside();
            self.threads
                .extend(last.serial.map(|serial| (serial, last)));
        }
        self.events.thread(record.header);
        // Past the cut nothing is read, so what was open then stays open.
        if self.thread.is_past_cut {
            self.chunk.follows_gap = false;
            return Some(());
        }
        self.chunk.lacks_events = self.chunk.follows_gap || record.has_dropped;
        if self.chunk.lacks_events {
            self.thread.forget_deep(record.deep, self.events);
        }
        if self.chunk.follows_gap {
            self.chunk.mending = Some((record.depth, 0));
        } else {
            let kept = record.undisturbed.min(record.depth);
            self.thread.set_stack(kept, record.depth, self.events);
        }
        Some(())
    }

    /// Takes in a range that is open after a gap. We may know it from before the gap.
    fn mend(&mut self, position: usize, mut opening: Opening) -> Option<()> {
        let (depth, confirmed) = self
            .chunk
            .mending
            .filter(|&(depth, confirmed)| (confirmed..depth).contains(&position))?;
        let entry = Some((opening.label.domain_id, opening.time));
        if self.thread.stack.get(position) != Some(&entry) {
            self.thread.set_stack(confirmed, position, self.events);
            self.thread.time = opening.time.max(self.thread.time);
            opening.time = self.thread.time;
            self.thread.stack.push(entry);
            self.events.push(opening);
        }
        self.chunk.mending = Some((depth, position + 1));
        Some(())
    }

    fn finish_mending(&mut self) {
        if let Some((depth, confirmed)) = self.chunk.mending.take() {
            self.thread.set_stack(confirmed, depth, self.events);
        }
        if std::mem::take(&mut self.chunk.lacks_events) {
            self.events.gap(self.chunk.zero);
        }
        self.chunk.follows_gap = false;
    }
}
