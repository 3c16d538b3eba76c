//! Turns the records of format 2 into events. `None` means that a record makes no sense.
//!
//! A pop does not name its domain, so this keeps a copy of each thread's stack. After a gap, the
//! next chunk's list of open ranges puts that right.

use super::cursor::Cursor;
use super::index::Listed;
use super::labels::Sites;
use crate::model::{Events, Label, Link, Opening, ThreadHeader};
use nvtx_record_format::v2::link;
use nvtx_record_format::v2::{DEEP, NO_TIME, SPAN, STACK_CAPACITY, chunk, half, kind, short};
use nvtx_tool::__private::Half;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// The name of an event's scalar payload.
const PAYLOAD: &str = "payload";

pub(super) struct Parser<'a, E> {
    pub(super) events: &'a mut E,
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
}

#[derive(Default)]
struct Thread {
    serial: Option<u32>,
    /// Each open range's domain and recorded time. `None` for one whose push is missing.
    stack: Vec<Option<(u32, u64)>>,
    /// The time of its last event. Its next cannot be earlier, whatever the clock's error.
    time: u64,
    is_past_cut: bool,
}

#[derive(Default)]
struct ChunkState {
    labels: Vec<Rc<Label>>,
    /// For each place in the chunk, one more than the index of the label that is defined there.
    label_at: Vec<u16>,
    zero: u64,
    /// Its first time.
    beginning: Option<u64>,
    /// While the list of open ranges after a gap is read: how deep it says that the stack is, and
    /// how much of our copy it has confirmed.
    mending: Option<(usize, usize)>,
    follows_gap: bool,
}

impl<'a, E: Events> Parser<'a, E> {
    pub(super) fn new(events: &'a mut E, cut: u64) -> Self {
        let (loose_ends, threads, thread, chunk, sites) = Default::default();
        Self {
            events,
            cut,
            too_late: 0,
            last_time: 0,
            loose_ends,
            threads,
            thread,
            chunk,
            sites,
        }
    }

    pub(super) fn chunk(&mut self, listed: &Listed, records: &[u8]) -> Option<()> {
        self.chunk.labels.clear();
        self.chunk.label_at.clear();
        self.chunk.label_at.resize(listed.used() / 4, 0);
        self.chunk.follows_gap = listed.previous != 0 && !self.loose_ends.remove(&listed.previous);
        (self.chunk.mending, self.chunk.beginning) = (None, None);
        let mut rest = Cursor(records);
        if rest
            .0
            .first()
            .is_some_and(|&first| u32::from(first) != short::LONG | kind::THREAD << 2)
        {
            return None;
        }
        while let Some(first) = rest.word() {
            match first & 3 {
                short::POP => self.pop_top(first >> 2),
                short::LONG => {
                    let place = (chunk::HEADER_BYTES + records.len() - rest.0.len()) / 4 - 1;
                    self.long_record(first >> 2 & 0x3F, rest.take(first >> 8)?, place)?;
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

    /// An event's time. Here `None` is no fault: it is after `self.cut`, so the event is left out.
    #[inline(always)]
    fn time(&mut self, since: u32) -> Option<u64> {
        let time = self
            .chunk
            .zero
            .saturating_add(since.into())
            .max(self.thread.time);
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
        Some(Opening {
            label: Rc::clone(&self.chunk.labels[usize::from(index)]),
            time,
            fields: values.fields(scalar_name)?,
        })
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
            kind::NAME => self.define(place, Label::new(body.as_text()?, 0, "", 0, "")),
            kind::LABEL => {
                let label = self.sites.label(body)?;
                self.define(place, label);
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
            kind::DEEP_PUSH | kind::POP_AT | kind::START | kind::END => {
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
                self.events.push(opening);
            }
            kind::POP_AT => {
                let (domain, position, stack) =
                    (body.word()?, body.word()?, &mut self.thread.stack);
                let was_pushed = position == DEEP
                    || (position as usize) < stack.len()
                        && stack.remove(position as usize).is_some();
                if was_pushed {
                    self.events.pop(domain, time, body.fields(PAYLOAD)?);
                }
            }
            kind::START => {
                let (label, id) = (body.word()?, body.long()?);
                let opening = self.opening(label, time, body, PAYLOAD)?;
                self.start(id, opening, false);
            }
            kind::END => match body.long()? {
                id if id & SPAN != 0 => self.events.close_span(id, time),
                id => self.events.end(id, time, body.fields(PAYLOAD)?),
            },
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

    fn start(&mut self, id: u64, opening: Opening, is_repeat: bool) {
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
            link::FIELDS => Link::Fields(id, body.fields(PAYLOAD)?),
            link::LAUNCH => Link::Launch(id),
            link::DEVICE => Link::Device(id),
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

    fn define(&mut self, place: usize, label: Label) {
        self.chunk.labels.push(label.into());
        self.chunk.label_at[place] = self.chunk.labels.len() as u16;
    }

    fn change_thread(&mut self, mut body: Cursor<'_>) -> Option<()> {
        let (process_serial, process_id, parent_id) = (body.word()?, body.word()?, body.word()?);
        let (serial, thread_id) = (body.word()?, body.word()?);
        let (depth, undisturbed) = (body.word()? as usize, body.word()? as usize);
        // Each claim of depth takes memory, which a forged log must not multiply.
        let depth = Some(depth).filter(|&depth| depth <= STACK_CAPACITY)?;
        let (is_name_given, name) = (body.word()? != 0, body.text()?);
        self.last_time = self.last_time.max(self.thread.time);
        if self.thread.serial != Some(serial) {
            let next = self.threads.remove(&serial).unwrap_or_default();
            let mut last = std::mem::replace(
                &mut self.thread,
                Thread {
                    serial: Some(serial),
                    ..next
                },
            );
            // The unknown ranges at the top are put back when the thread speaks again.
            last.stack.truncate(
                last.stack
                    .iter()
                    .rposition(Option::is_some)
                    .map_or(0, |top| top + 1),
            );
            last.stack.shrink_to_fit();
            self.threads
                .extend(last.serial.map(|serial| (serial, last)));
        }
        let thread_serial = serial.into();
        self.events.thread(ThreadHeader {
            process_serial,
            process_id,
            parent_id,
            thread_serial,
            thread_id,
            name,
            is_name_given,
        });
        // Past the cut nothing is read, so what was open then stays open.
        if self.thread.is_past_cut {
            self.chunk.follows_gap = false;
            return Some(());
        }
        if self.chunk.follows_gap {
            self.chunk.mending = Some((depth, 0));
        } else {
            self.set_stack(undisturbed.min(depth), depth);
        }
        Some(())
    }

    /// Keeps the first `kept` of the thread's ranges, and fills up to `depth` with unknown ones.
    fn set_stack(&mut self, kept: usize, depth: usize) {
        let lost = self
            .thread
            .stack
            .drain(kept.min(self.thread.stack.len())..)
            .rev()
            .flatten();
        for (domain, _) in lost {
            self.events.lose_pop(domain, self.thread.time);
        }
        self.thread.stack.resize(depth, None);
    }

    /// Takes in a range that is open after a gap. We may know it from before the gap.
    fn mend(&mut self, position: usize, mut opening: Opening) -> Option<()> {
        let (depth, confirmed) = self
            .chunk
            .mending
            .filter(|&(depth, confirmed)| (confirmed..depth).contains(&position))?;
        let entry = Some((opening.label.domain_id, opening.time));
        if self.thread.stack.get(position) != Some(&entry) {
            self.set_stack(confirmed, position);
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
            self.set_stack(confirmed, depth);
        }
        self.chunk.follows_gap = false;
    }
}
