//! A thread's place in the log.
//!
//! A [`Writer`] may outlive the log that it points into. So it can be written with only through a
//! [`Session`], which exists only while that log is sure to stay mapped.

use super::encoder::Encoder;
use super::label_table::LabelTable;
use super::open_ranges::{LastStart, Stack};
use crate::clock::Clock;
use crate::log::{Chunk, Log, Member};
use crate::protocol::Hazard;
use crate::system;
use nvtx_record_format::v3::{Commit, Mode, chunk};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering::*, compiler_fence};

/// A generation that no process ever has.
const OUTDATED: u64 = u64::MAX;
/// How far apart the id origins of processes lie, so that each has many recordings before it meets
/// the next one's. As a prime, it visits every origin before it comes round.
const ORIGINS_A_PROCESS: u32 = 1021;

/// All zeros is a writer that has not been used. Only its thread, and that thread's signal
/// handlers, touch the cells. Other threads read `hazard`.
#[repr(C)]
pub(crate) struct Writer {
    hazard: Hazard<Log>,
    /// Set when an interrupting call has moved the thread to another writer.
    is_taken: AtomicBool,
    must_fit: Cell<bool>,
    generation: Cell<u64>,
    process_generation: Cell<Option<&'static AtomicU64>>,
    /// The chunk's words, and how many of them may be written: none while there is no chunk.
    words: Cell<*mut u32>,
    limit: Cell<usize>,
    /// The one word whose store commits an event, for a signal handler. The chunk has a copy.
    state: Cell<Commit>,
    clock: Clock,
    has_triggers: Cell<bool>,
    /// The count for the next id of a start/end range.
    next_range: Cell<u64>,
    last_start: Cell<LastStart>,
    /// The state as the interrupting call found it.
    state_when_taken: Cell<Commit>,
    cursor: Cell<Cursor>,
    stack: Stack,
    labels: LabelTable,
}

/// What passes from one chunk to the next, and with the thread from one writer to another.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor {
    /// The number of the recording that all this belongs to, or 0.
    pub(crate) recording: u32,
    pub(crate) process_serial: u32,
    /// Tells the ids of this process's ranges in this recording from those of others.
    pub(crate) id_origin: u32,
    /// 0 if the thread has not been announced in this recording.
    pub(crate) thread_serial: u32,
    /// How many chunks in a row the thread has filled.
    pub(crate) filled: u32,
    /// It is held by this writer, or by one of the same thread that was interrupted.
    chunk: Chunk,
    holds_chunk: bool,
    /// Whether a call that we take to have been jumped out of might still write to the chunk.
    may_be_in_use: bool,
}

impl Cursor {
    /// 0 if there is no chunk.
    pub(crate) fn chunk_size(self) -> u32 {
        self.chunk.size()
    }
}

impl Writer {
    /// Marks the writer busy. `None` if it already is, because this call has interrupted another.
    #[inline(always)]
    pub(crate) fn occupy(&self) -> Option<Busy<'_>> {
        self.hazard.enter().then_some(Busy(self))
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.hazard.is_busy()
    }

    pub(crate) fn is_using(&self, log: *mut Log) -> bool {
        self.hazard.is_using(log)
    }

    #[inline(always)]
    pub(crate) fn is_taken(&self) -> bool {
        self.is_taken.load(Relaxed)
    }

    /// Whether the last commit counts: any call that has interrupted this one came after it.
    #[inline(always)]
    fn was_seen(&self) -> bool {
        !self.is_taken() || self.state.get() == self.state_when_taken.get()
    }

    /// Readies an idle or abandoned writer for a thread to move to.
    pub(super) fn make_ready(&self, process_generation: &'static AtomicU64) {
        self.process_generation.set(Some(process_generation));
        self.generation.set(OUTDATED);
        self.is_taken.store(false, Relaxed);
        self.vacate();
    }

    /// Marks it idle, because the call that was here will never go on.
    pub(super) fn vacate(&self) {
        self.hazard.leave();
    }

    /// A new thread has it.
    pub(super) fn change_thread(&self) {
        self.update_cursor(|cursor| (cursor.thread_serial, cursor.filled) = (0, 0));
    }

    fn update_cursor(&self, change: impl FnOnce(&mut Cursor)) -> Cursor {
        let mut cursor = self.cursor.get();
        change(&mut cursor);
        self.cursor.replace(cursor)
    }

    /// Moves the thread here from the writer of a call that was interrupted, and gives the cursor
    /// that was here. Signals must be blocked.
    pub(super) fn take_over(&self, old: &Self, was_busy: bool) -> Cursor {
        let state = old.state.get();
        old.state_when_taken.set(state);
        old.is_taken.store(true, Relaxed);
        old.generation.set(OUTDATED);
        let (mut displaced, mut cursor) = (self.cursor.get(), old.cursor.get());
        displaced.may_be_in_use |= was_busy;
        // The chunk that this writer held may be the one that the thread's open ranges are still in.
        let is_same = displaced.recording == cursor.recording && displaced.chunk == cursor.chunk;
        cursor.holds_chunk = is_same && std::mem::take(&mut displaced.holds_chunk);
        cursor.may_be_in_use = is_same && displaced.may_be_in_use;
        cursor.filled = 0;
        self.cursor.set(cursor);
        self.state.set(state);
        self.words.set(old.words.get());
        self.limit.set(0);
        self.stack.copy_from(&old.stack, state.depth());
        self.next_range.set(0);
        displaced
    }

    /// Finishes `take_over` with the current log. Signals must be blocked.
    pub(crate) fn settle(&self, log: &Log, member: &Member, displaced: Cursor) {
        let cursor = self.cursor.get();
        if cursor.recording == log.number() && cursor.chunk_size() > 0 {
            // SAFETY: a cursor's chunk is held, and this one is of that log.
            unsafe { cursor.chunk.word(chunk::FINAL) }.set(self.state.get().0);
        }
        self.clock.reset(log.origin());
        self.has_triggers.set(log.has_triggers());
        let_go(log, member, displaced);
    }

    /// For a forked child, if the call that forked had interrupted this writer's. That call may go
    /// on, and must not reach the parent's chunk. Says whether it might use a log.
    pub(crate) fn disown(&self, current: Option<&Log>) -> bool {
        if !self.is_busy() || self.hazard.log().is_null() {
            return false;
        }
        let cursor = self.update_cursor(|cursor| cursor.holds_chunk = false);
        // In a ring or pool the child may claim the same chunk later, so it has to stay shared.
        if let Some(log) = current
            && log.number() == cursor.recording
            && log.mode() == Mode::Grow
            && cursor.chunk_size() > 0
        {
            // SAFETY: the chunk is part of that log, and no thread of this process has it.
            unsafe {
                system::replace_with_zeros(cursor.chunk.start(), cursor.chunk_size() as usize)
            };
        }
        true
    }
}

/// Releases the chunk of a cursor that no writer has any more, if it was the holder.
fn let_go(log: &Log, member: &Member, cursor: Cursor) {
    if cursor.holds_chunk && cursor.recording == log.number() {
        // SAFETY: only one cursor holds a chunk, and the thread's writer has moved to another.
        unsafe { log.release(member, cursor.chunk, cursor.may_be_in_use) };
    }
}

/// A writer that the present call has marked busy.
#[must_use]
pub(crate) struct Busy<'a>(&'a Writer);

impl Busy<'_> {
    /// `None` if something has happened that the slow path has to deal with.
    #[inline(always)]
    pub(crate) fn resume(&self) -> Option<Session<'_>> {
        let writer = self.0;
        // SAFETY: `make_ready` set it before the writer was handed out.
        let process_generation = unsafe { writer.process_generation.get().unwrap_unchecked() };
        // Ending a recording changes the generation, so the writer's log is still protected.
        (writer.generation.get() == process_generation.load(Relaxed)).then_some(Session(writer))
    }

    /// Protects the current log, and joins it if it is new to the writer. `Ok(None)` if there is no
    /// log, and `Err` if the writer has been taken.
    ///
    /// # Safety
    /// `current` must be null or a log that is unmapped only by the rules of `protocol`.
    pub(crate) unsafe fn open(
        &mut self,
        current: &AtomicPtr<Log>,
        member: &Member,
    ) -> Result<Option<Session<'_>>, ()> {
        let writer = self.0;
        writer.generation.set(OUTDATED);
        if writer.hazard.protect(current).is_null() {
            return Ok(None);
        }
        let session = Session(writer);
        if writer.cursor.get().recording != session.log().number() {
            session.undisturbed(|| session.join(member)).ok_or(())?;
        }
        Ok(Some(session))
    }

    /// Marks the writer idle. Gives the answer back unless the event has to be written again.
    #[inline(always)]
    pub(crate) fn leave<A>(self, answer: Option<A>) -> Option<A> {
        compiler_fence(SeqCst);
        if self.0.is_taken() {
            return if self.leave_taken() { answer } else { None };
        }
        // An interruption here finds the event whole, so it needs no second look.
        self.0.hazard.leave();
        answer
    }

    #[cold]
    #[inline(never)]
    fn leave_taken(self) -> bool {
        self.0.generation.set(OUTDATED);
        let is_whole = self.0.was_seen();
        compiler_fence(SeqCst);
        self.0.hazard.leave();
        is_whole
    }
}

/// A busy writer whose log, and whose chunk in that, are mapped.
#[derive(Clone, Copy)]
pub(crate) struct Session<'a>(&'a Writer);

/// What the encoders use.
impl<'a> Session<'a> {
    #[inline(always)]
    pub(crate) fn log(self) -> &'a Log {
        // SAFETY: `Busy` makes a session only while its hazard protects a log.
        unsafe { &*self.0.hazard.log() }
    }

    #[inline(always)]
    pub(crate) fn clock(self) -> &'a Clock {
        &self.0.clock
    }

    #[inline(always)]
    pub(crate) fn stack(self) -> &'a Stack {
        &self.0.stack
    }

    #[inline(always)]
    pub(crate) fn labels(self) -> &'a LabelTable {
        &self.0.labels
    }

    #[inline(always)]
    pub(crate) fn next_range(self) -> &'a Cell<u64> {
        &self.0.next_range
    }

    #[inline(always)]
    pub(crate) fn last_start(self) -> &'a Cell<LastStart> {
        &self.0.last_start
    }

    #[inline(always)]
    pub(crate) fn cursor(self) -> Cursor {
        self.0.cursor.get()
    }

    /// How far the chunk is written, and how deep the stack is.
    #[inline(always)]
    pub(crate) fn state(self) -> Commit {
        self.0.state.get()
    }

    /// Moves the top of the stack, for an event that is dropped.
    pub(crate) fn change_depth(self, deeper: isize) {
        self.0.state.set(self.state().with(0, 0, deeper));
    }

    #[inline(always)]
    pub(crate) fn has_triggers(self) -> bool {
        self.0.has_triggers.get()
    }

    /// Notes that the chunk is about to get a record that a ring may have to carry.
    #[inline(always)]
    pub(crate) fn note_start(self) {
        if self.can_write() {
            let continued = self
                .0
                .words
                .get()
                .cast::<u64>()
                .wrapping_add(chunk::CONTINUED);
            // SAFETY: there is a chunk, which begins with words that are only used as atomics.
            unsafe { AtomicU64::from_ptr(continued) }.store(chunk::HAS_STARTS.to_le(), Relaxed);
        }
    }

    /// Whether an event is to leave out values rather than ask for a larger chunk.
    pub(crate) fn must_fit(self) -> bool {
        self.0.must_fit.get()
    }

    /// Whether the last commit counts: any call that has interrupted this one came after it.
    #[inline(always)]
    pub(crate) fn was_seen(self) -> bool {
        self.0.was_seen()
    }

    /// Runs `work` with signals blocked, unless the writer has been taken.
    pub(crate) fn undisturbed<R>(self, work: impl FnOnce() -> R) -> Option<R> {
        system::without_signals(|| (!self.0.is_taken()).then(work))
    }

    #[inline(always)]
    pub(crate) fn can_write(self) -> bool {
        self.0.limit.get() > 0
    }

    /// Passes on the words that have been committed.
    #[inline(always)]
    pub(crate) fn with_written<R>(self, read: impl FnOnce(&[u32]) -> R) -> R {
        if !self.can_write() {
            return read(&[]);
        }
        // SAFETY: a writer that can write has a chunk, and these words of it no longer change.
        read(unsafe { std::slice::from_raw_parts(self.0.words.get(), self.state().used()) })
    }

    /// Appends a record of a few words, and moves the top of the stack by `deeper`.
    #[inline(always)]
    pub(crate) fn append<const N: usize>(self, record: [u32; N], deeper: isize) -> Option<()> {
        self.append_first(N, record, deeper)
    }

    /// The same for a record of `len` words, which the array has with zeros after them.
    #[inline(always)]
    pub(crate) fn append_first<const N: usize>(
        self,
        len: usize,
        record: [u32; N],
        deeper: isize,
    ) -> Option<()> {
        let state = self.state();
        if state.used() + N > self.0.limit.get() {
            return None;
        }
        // SAFETY: the chunk is this thread's, and has the room.
        unsafe {
            let end = self.0.words.get().add(state.used());
            end.cast::<[u32; N]>().write(record.map(u32::to_le));
            let sum = record.into_iter().fold(0, u32::wrapping_add);
            self.commit(state.with(len.min(N), sum, deeper));
        }
        Some(())
    }

    /// Appends the record that `fill` encodes, if it fits.
    #[inline(always)]
    pub(crate) fn append_with<R>(
        self,
        deeper: isize,
        fill: impl FnOnce(&mut Encoder<'_>) -> R,
    ) -> Option<R> {
        let (state, limit) = (self.state(), self.0.limit.get());
        if state.used() >= limit {
            return None;
        }
        // SAFETY: the chunk is this thread's, and nothing else refers to its words after the last
        // commit.
        unsafe {
            let end = self.0.words.get().add(state.used());
            let mut encoder =
                Encoder::new(std::slice::from_raw_parts_mut(end, limit - state.used()));
            let result = fill(&mut encoder);
            let (len, sum) = encoder.finish()?;
            self.commit(state.with(len, sum, deeper));
            Some(result)
        }
    }

    /// # Safety
    /// There must be a chunk.
    #[inline(always)]
    unsafe fn commit(self, state: Commit) {
        compiler_fence(SeqCst);
        self.0.state.set(state);
        compiler_fence(SeqCst);
        // SAFETY: a chunk is aligned, and begins with words that are only used as atomics.
        unsafe { AtomicU64::from_ptr(self.0.words.get().cast::<u64>().add(chunk::COMMIT)) }
            .store(state.0.to_le(), Release);
    }
}

/// What the slow path uses.
impl Session<'_> {
    /// Starts the writer afresh in this recording. What it had in another is no longer mapped.
    fn join(self, member: &Member) {
        let (writer, log) = (self.0, self.log());
        let process_serial = log.serial_of(member);
        let first_origin = ORIGINS_A_PROCESS.wrapping_mul(process_serial - 1);
        writer.cursor.set(Cursor {
            recording: log.number(),
            process_serial,
            id_origin: first_origin.wrapping_add(log.number() - 1),
            ..Cursor::default()
        });
        self.write_to(Chunk::default(), Commit::default());
        writer.clock.reset(log.origin());
        writer.has_triggers.set(log.has_triggers());
        writer.stack.clear();
        writer.next_range.set(0);
    }

    /// Lets later events skip the slow path.
    ///
    /// # Safety
    /// `generation` must have been the process's before this session was opened.
    pub(crate) unsafe fn mark_current(self, generation: u64) {
        self.0.generation.set(generation);
    }

    pub(crate) fn set_must_fit(self, must_fit: bool) {
        self.0.must_fit.set(must_fit);
    }

    /// The next records are those of a thread that has nothing open.
    pub(crate) fn begin_thread(self, serial: u32) {
        self.0.update_cursor(|cursor| cursor.thread_serial = serial);
        self.change_depth(-(self.state().depth() as isize));
        self.0.stack.clear();
        self.0.clock.set_has_cpu_time(false);
    }

    /// Keeps the chunk only for the next one to repeat its open ranges from.
    pub(crate) fn stop_appending(self) {
        self.0.limit.set(0);
    }

    fn write_to(self, chunk: Chunk, state: Commit) {
        self.0.words.set(chunk.start().cast());
        // The last word stays unused, so that the count fits its 16 bits.
        let words = chunk.size() as usize / 4;
        self.0.limit.set(words.saturating_sub(1));
        self.0.state.set(state);
        self.0.last_start.update(|last| LastStart { id: 0, ..last });
    }

    /// Moves to another chunk, or to none. `begin` writes its first records, and is given the words
    /// of the old one. `others` are the thread's writers.
    ///
    /// # Safety
    /// `new` must be freshly claimed from this session's log, and this must run in `undisturbed`.
    pub(crate) unsafe fn change_chunk<'w>(
        self,
        member: &Member,
        new: Option<Chunk>,
        others: impl Iterator<Item = &'w Writer>,
        begin: impl FnOnce(&[u32]),
    ) {
        let (log, state, old) = (self.log(), self.state(), self.cursor());
        // SAFETY: the caller's contract, and the old chunk is held until the end of this function.
        unsafe {
            let (chunk, first) = match new {
                Some(new) => log.set_up(new, old.chunk, state.depth()),
                None => (old.chunk.emptied(), state),
            };
            let was_filled = new.is_some() && self.can_write();
            self.0.cursor.set(Cursor {
                chunk,
                holds_chunk: new.is_some(),
                may_be_in_use: false,
                filled: old.filled.saturating_add(was_filled.into()),
                ..old
            });
            self.write_to(chunk, first);
            if new.is_some() {
                self.0.labels.clear(chunk.size());
                begin(old.chunk.words(state.used()));
                if old.chunk_size() > 0 {
                    let now = self.clock().time_of_last_reading();
                    let continued = old.chunk.word(chunk::CONTINUED);
                    continued.update(|flag| now & !chunk::HAS_STARTS | flag & chunk::HAS_STARTS);
                }
            }
        }
        // An interrupted call may have finished with its chunk since.
        for writer in others.filter(|writer| writer.is_taken() && !writer.is_busy()) {
            let left = writer.update_cursor(|cursor| cursor.holds_chunk = false);
            let_go(log, member, left);
        }
        let_go(log, member, old);
    }
}
