//! One thread's writing. A chunk defines every label that it uses, so it can be read alone and the
//! recorder's memory does not grow with the number of names.

use super::body::Body;
use super::chunk::Chunk;
use super::clock::Clock;
use super::label::Label;
use super::log::Log;
use super::system;
use crate::format::{UNIT, chunk::HEADER_BYTES, kind};
use std::cell::{Cell, RefCell};

/// A thread's first chunk is one unit, since most threads write little. Later ones have this size.
const BUSY_CHUNK: u64 = 4 * UNIT;
/// Room for the records that may come before an event's own, texts aside.
const OVERHEAD: usize = 256;

thread_local! {
    static WRITER: RefCell<Option<Writer>> = const { RefCell::new(None) };
    /// What a writer leaves for calls from the thread's last destructors.
    static LEFT: Cell<Option<(&'static Log, Thread)>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
struct Thread {
    /// Unlike its id, this is never reused.
    serial: u64,
    /// The offset of its latest chunk.
    offset: u64,
    time: u64,
}

pub(super) struct Writer {
    log: &'static Log,
    thread: Thread,
    chunk: Option<Box<Chunk>>,
    clock: Clock,
    body: Body,
}

/// Writes one event.
pub(super) trait Record: Fn(&mut Writer) -> Option<()> + Copy {}
impl<F: Fn(&mut Writer) -> Option<()> + Copy> Record for F {}

/// Lets `record` write on this thread, and counts the event as dropped if it cannot.
#[inline(always)]
pub(super) fn with(log: &'static Log, record: impl Record) {
    let written = WRITER.try_with(
        #[inline(always)]
        |writer| match &mut *writer.try_borrow_mut().ok()? {
            // After a fork, the writer's chunk is the parent's.
            Some(writer) if std::ptr::eq(writer.log, log) => record(writer),
            other => in_new_writer(other, log, record),
        },
    );
    if written.unwrap_or_else(|_| in_new_writer(&mut None, log, record)).is_none() {
        log.count_dropped();
    }
}

#[cold]
#[inline(never)]
fn in_new_writer(place: &mut Option<Writer>, log: &'static Log, record: impl Record) -> Option<()> {
    if let Some(stale) = place {
        stale.chunk = None;
    }
    record(place.insert(Writer::new(log)))
}

/// Unmaps this thread's chunk.
#[cfg(feature = "convert")]
pub(super) fn release() {
    let _ = WRITER
        .try_with(|writer| writer.try_borrow_mut().map(|mut writer| writer.as_mut().map(|writer| writer.chunk = None)));
}

impl Writer {
    fn new(log: &'static Log) -> Self {
        let thread = match LEFT.get() {
            Some((same, thread)) if std::ptr::eq(same, log) => thread,
            _ => Thread {
                serial: log.next_thread.fetch_add(1, std::sync::atomic::Ordering::Relaxed),
                offset: 0,
                time: 0,
            },
        };
        Self { log, thread, chunk: None, clock: Clock::new(log.origin), body: Body::default() }
    }

    /// Writes a record with the present time. `slot` counts only if there is no label.
    #[inline(always)]
    pub(super) fn timed(&mut self, kind: u8, label: Option<&Label<'_>>, slot: u8, body: &[u64]) -> Option<()> {
        let time = self.clock.now().max(self.thread.time);
        self.thread.time = time;
        if let Some(chunk) = &mut self.chunk
            && chunk.room() > 8 * body.len()
            && let Ok(since) = u32::try_from(time.wrapping_sub(chunk.time))
            && let Some(slot) = match label {
                Some(label) => label.slot_in(chunk),
                None => Some(slot),
            }
        {
            chunk.time = time;
            chunk.append(kind, slot, since, body);
            return Some(());
        }
        self.prepare_and_write(kind, label.copied(), slot, body)
    }

    /// The same, with a body to encode.
    #[inline(never)]
    pub(super) fn timed_with(
        &mut self,
        kind: u8,
        label: Option<Label<'_>>,
        slot: u8,
        encode: impl FnOnce(&mut Body) -> &mut Body,
    ) -> Option<()> {
        let mut body = std::mem::take(&mut self.body);
        body.0.clear();
        let written = self.timed(kind, label.as_ref(), slot, &encode(&mut body).0);
        self.body = body;
        written
    }

    /// Makes room for a record, and first writes the label and time that it depends on.
    #[cold]
    #[inline(never)]
    fn prepare_and_write(&mut self, kind: u8, label: Option<Label<'_>>, slot: u8, body: &[u64]) -> Option<()> {
        let texts = label.map_or(0, |label| label.name.len() + label.domain.name.len() + label.category_name().len());
        let needed = OVERHEAD + texts + 8 * body.len();
        if self.chunk.as_ref().is_none_or(|chunk| chunk.room() < needed) {
            self.change_chunk(needed)?;
            // Getting a chunk is slow, and is no part of the range that is about to open.
            if matches!(kind, kind::PUSH | kind::START) {
                self.thread.time = self.clock.now().max(self.thread.time);
            }
        }
        let chunk = self.chunk.as_mut()?;
        let slot =
            label.map_or(slot, |label| label.slot_in(chunk).unwrap_or_else(|| label.define(chunk, &mut self.body)));
        if self.thread.time.wrapping_sub(chunk.time) > u32::MAX.into() {
            chunk.time = self.thread.time;
            chunk.append(kind::TIME, 0, 0, &[chunk.time]);
        }
        let since = self.thread.time - std::mem::replace(&mut chunk.time, self.thread.time);
        chunk.append(kind, slot, since as u32, body);
        Some(())
    }

    fn change_chunk(&mut self, needed: usize) -> Option<()> {
        let is_first = self.chunk.take().is_none();
        if self.log.is_stopped() {
            return None;
        }
        let spare =
            is_first.then(|| self.log.take_spare(self.thread.offset)).flatten().filter(|spare| spare.room() >= needed);
        let size = ((needed + HEADER_BYTES) as u64).next_multiple_of(UNIT);
        let mut chunk =
            spare.or_else(|| self.log.new_chunk(size, if is_first { size } else { size.max(BUSY_CHUNK) }))?;
        self.body.0.clear();
        self.body.words(&[self.thread.serial]).text(&system::thread_name());
        chunk.append(kind::THREAD, 0, nvtx_tool::thread_id(), &self.body.0);
        self.thread.offset = chunk.offset;
        self.chunk = Some(chunk);
        Some(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        LEFT.set(Some((self.log, self.thread)));
        if let Some(chunk) = self.chunk.take().filter(|_| !self.log.is_stopped()) {
            self.log.give_spare(chunk);
        }
    }
}
