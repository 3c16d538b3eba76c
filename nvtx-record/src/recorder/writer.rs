//! One thread's writing. A chunk defines every label that it uses, so it can be read alone and the
//! recorder's memory does not grow with the number of names.

use super::body::Body;
use super::chunk::Chunk;
use super::clock::Clock;
use super::log::Log;
use super::system;
use crate::format::{Head, UNIT, chunk::HEADER_BYTES, kind};
use nvtx_tool::{Category, Domain, Event};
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

/// Lets `record` write on this thread, and counts the event as dropped if it cannot.
#[inline(always)]
pub(super) fn with(log: &'static Log, record: impl FnOnce(&mut Writer) -> Option<()>) {
    #[cold]
    fn without_thread_local(log: &'static Log, record: impl FnOnce(&mut Writer) -> Option<()>) -> Option<()> {
        record(&mut Writer::new(log))
    }
    let mut record = Some(record);
    let written = WRITER.try_with(|writer| {
        let mut writer = writer.try_borrow_mut().ok()?;
        // After a fork, the writer's chunk is the parent's.
        let writer = match &mut *writer {
            Some(writer) if std::ptr::eq(writer.log, log) => writer,
            other => Writer::replace(other, log),
        };
        record.take()?(writer)
    });
    if written.unwrap_or_else(|_| without_thread_local(log, record.take()?)).is_none() {
        log.count_dropped();
    }
}

/// Unmaps this thread's chunk.
#[cfg(feature = "convert")]
pub(super) fn release() {
    let _ = WRITER
        .try_with(|writer| writer.try_borrow_mut().map(|mut writer| writer.as_mut().map(|writer| writer.chunk = None)));
}

/// What many events have in common.
#[derive(Clone, Copy)]
pub(super) struct Label<'a> {
    pub(super) domain: Domain,
    pub(super) name: &'a str,
    pub(super) category: Option<Category>,
    pub(super) color: Option<u32>,
}

impl<'a> Label<'a> {
    #[inline(always)]
    pub(super) fn of(event: &Event<'a>) -> Self {
        Self { domain: event.domain, name: event.name, category: event.category, color: event.color }
    }

    /// The colour and category. The upper half of the second changes when the category is renamed.
    #[inline(always)]
    fn words(self) -> [u64; 2] {
        let category = |category: Category| {
            u64::from(category.id) | category.name.map_or(0, |name| (name.as_ptr().addr() as u64) << 32)
        };
        [self.color.map_or(0, |color| 1 << 32 | u64::from(color)), self.category.map_or(0, category)]
    }

    #[inline(always)]
    fn slot(self) -> u8 {
        let name = self.name.as_bytes();
        let ends = match (name.first_chunk(), name.last_chunk()) {
            (Some(&first), Some(&last)) => u64::from_le_bytes(first) ^ u64::from_le_bytes(last).rotate_left(29),
            _ => name.iter().fold(0, |ends, &byte| ends << 8 | u64::from(byte)),
        };
        let [color, category] = self.words();
        let mixed = ends ^ name.len() as u64 ^ u64::from(self.domain.id) << 16 ^ color << 24 ^ category;
        (mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8
    }

    /// Whether the chunk's definition of the slot is this label.
    #[inline(always)]
    fn is_defined(self, chunk: &Chunk, slot: u8) -> bool {
        let at = chunk.labels[usize::from(slot)] as usize;
        let Some((fixed, rest)) = chunk.bytes()[at..].split_first_chunk::<32>().filter(|_| at != 0) else {
            return false;
        };
        let word = |index: usize| u64::from_le_bytes(fixed.as_chunks().0[index]);
        Head::unpack(word(0)).number == self.domain.id
            && [word(1), word(2)] == self.words()
            && word(3) == self.name.len() as u64
            && rest.starts_with(self.name.as_bytes())
    }

    fn category_name(self) -> &'static str {
        self.category.and_then(|category| category.name).unwrap_or("")
    }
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

    #[cold]
    fn replace<'a>(place: &'a mut Option<Self>, log: &'static Log) -> &'a mut Self {
        if let Some(stale) = place {
            stale.chunk = None;
        }
        place.insert(Self::new(log))
    }

    /// Writes a record with the present time. `slot` counts only if there is no label.
    #[inline(always)]
    pub(super) fn timed(&mut self, kind: u8, label: Option<Label<'_>>, slot: u8, body: &[u64]) -> Option<()> {
        let slot = label.map_or(slot, Label::slot);
        let time = self.clock.now().max(self.thread.time);
        self.thread.time = time;
        let is_ready = |chunk: &Chunk| {
            chunk.room() > 8 * body.len()
                && time.wrapping_sub(chunk.time) <= u32::MAX.into()
                && label.is_none_or(|label| label.is_defined(chunk, slot))
        };
        if !self.chunk.as_deref().is_some_and(is_ready) {
            self.prepare(kind, label, slot, body.len())?;
        }
        let (chunk, time) = (self.chunk.as_mut()?, self.thread.time);
        let since = time - std::mem::replace(&mut chunk.time, time);
        chunk.append(kind, slot, since as u32, body);
        Some(())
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
        let written = self.timed(kind, label, slot, &encode(&mut body).0);
        self.body = body;
        written
    }

    /// Makes room for a record, and writes the label and time that it depends on.
    #[cold]
    #[inline(never)]
    fn prepare(&mut self, kind: u8, label: Option<Label<'_>>, slot: u8, words: usize) -> Option<()> {
        let texts = label.map_or(0, |label| label.name.len() + label.domain.name.len() + label.category_name().len());
        let needed = OVERHEAD + texts + 8 * words;
        if self.chunk.as_ref().is_none_or(|chunk| chunk.room() < needed) {
            self.change_chunk(needed)?;
            // Getting a chunk is slow, and is no part of the range that is about to open.
            if matches!(kind, kind::PUSH | kind::START) {
                self.thread.time = self.clock.now().max(self.thread.time);
            }
        }
        let chunk = self.chunk.as_mut()?;
        if let Some(label) = label.filter(|label| !label.is_defined(chunk, slot)) {
            self.body.0.clear();
            self.body.words(&label.words()).text(label.name).text(label.domain.name).text(label.category_name());
            chunk.labels[usize::from(slot)] = chunk.used() as u32;
            chunk.append(kind::LABEL, slot, label.domain.id, &self.body.0);
        }
        if self.thread.time.wrapping_sub(chunk.time) > u32::MAX.into() {
            chunk.time = self.thread.time;
            chunk.append(kind::TIME, 0, 0, &[chunk.time]);
        }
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
        if let Some(chunk) = self.chunk.take() {
            self.log.give_spare(chunk);
        }
    }
}
