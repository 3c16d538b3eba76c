//! A thread's place in the log.

use super::clock::Clock;
use super::encoder::Encoder;
use super::labels::Labels;
use super::log::Log;
use super::ranges::Ranges;
use super::scopes::Scopes;
use super::space::Chunk;
use super::system;
use crate::format::v2::{Commit, chunk};
use nvtx_sys::__private::os;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering::*, compiler_fence};

/// A generation that no process ever has.
pub(super) const OUTDATED: u64 = u64::MAX;

/// All zeros is a writer that has not been used. Only its thread, and that thread's signal handlers,
/// touch the cells. Other threads read `busy` and `log`.
#[repr(C)]
pub(super) struct Writer {
    busy: AtomicBool,
    /// Set when an interrupting call has moved the thread to another writer.
    is_taken: AtomicBool,
    /// Whether an event is to leave out values rather than ask for a larger chunk.
    pub(super) must_fit: Cell<bool>,
    pub(super) generation: Cell<u64>,
    pub(super) process_generation: Cell<*const AtomicU64>,
    /// The chunk's words, and how many of them may be written: none while there is no chunk.
    words: Cell<*mut u32>,
    limit: Cell<usize>,
    /// The one word whose store commits an event, for a signal handler. The chunk has a copy.
    pub(super) state: Cell<Commit>,
    pub(super) clock: Clock,
    /// The log that this writer may be using while it is busy.
    pub(super) log: AtomicPtr<Log>,
    /// No range that is shorter than this sets off a trigger.
    pub(super) shortest_trigger: Cell<u64>,
    /// The state as the interrupting call found it.
    state_when_taken: Cell<Commit>,
    pub(super) cursor: Cell<Cursor>,
    pub(super) scopes: Scopes,
    pub(super) labels: Labels,
    pub(super) ranges: Ranges,
}

/// What passes from one chunk to the next, and with the thread from one writer to another.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    /// The number of the recording that all this belongs to, or 0.
    pub(super) recording: u32,
    pub(super) process_serial: u32,
    /// 0 if the thread has not been announced in this recording.
    pub(super) thread_serial: u32,
    pub(super) chunk: Chunk,
    /// Whether this writer is to let go of the chunk. One that was interrupted keeps that duty.
    pub(super) holds_chunk: bool,
    /// How many chunks in a row the thread has filled.
    pub(super) filled: u32,
}

impl Writer {
    /// Marks the writer busy. False if it already is, because this call has interrupted another.
    #[inline(always)]
    pub(super) fn occupy(&self) -> bool {
        let is_free = !self.busy.load(Relaxed);
        if is_free {
            self.busy.store(true, Relaxed);
            compiler_fence(SeqCst);
        }
        is_free
    }

    /// Marks the writer idle. Gives the answer back unless the event has to be written again.
    #[inline(always)]
    pub(super) fn leave<A>(&self, answer: Option<A>) -> Option<A> {
        compiler_fence(SeqCst);
        if self.is_taken() {
            let is_whole = self.leave_taken();
            return answer.filter(|_| is_whole);
        }
        // An interruption here finds the event whole, so it needs no second look.
        self.busy.store(false, Release);
        answer
    }

    /// Whether the last commit counts: any call that has interrupted this one came after it.
    #[inline(always)]
    pub(super) fn was_seen(&self) -> bool {
        !self.is_taken() || self.state.get() == self.state_when_taken.get()
    }

    #[cold]
    #[inline(never)]
    fn leave_taken(&self) -> bool {
        self.generation.set(OUTDATED);
        let is_whole = self.was_seen();
        compiler_fence(SeqCst);
        self.busy.store(false, Release);
        is_whole
    }

    pub(super) fn is_busy(&self) -> bool {
        self.busy.load(Acquire)
    }

    #[inline(always)]
    pub(super) fn is_taken(&self) -> bool {
        self.is_taken.load(Relaxed)
    }

    /// Whether nothing has happened that the slow path has to deal with.
    #[inline(always)]
    pub(super) fn is_current(&self) -> bool {
        // SAFETY: `make_ready` pointed it at the fork_state, which lasts, before the writer was handed
        // out.
        self.generation.get() == unsafe { (*self.process_generation.get()).load(Relaxed) }
    }

    /// Only for a writer that is busy and up to date, which keeps the log from being freed.
    #[inline(always)]
    pub(super) fn log(&self) -> &Log {
        // SAFETY: see above.
        unsafe { &*self.log.load(Relaxed) }
    }

    /// Counts the closing of a range that is not open, unless it may have opened unrecorded.
    #[cold]
    pub(super) fn count_fault_unless_late(&self, fault: nvtx_tool::Fault) {
        if !self.log().settings.is_late && os::process_id() == self.log().creator {
            self.log().count_fault(fault);
        }
    }

    /// Readies an idle or abandoned writer for a thread to move to.
    pub(super) fn make_ready(&self, process_generation: &'static AtomicU64) {
        self.process_generation.set(process_generation);
        self.generation.set(OUTDATED);
        self.is_taken.store(false, Relaxed);
        self.vacate();
    }

    /// Marks it idle, because the call that was here will never go on.
    pub(super) fn vacate(&self) {
        self.busy.store(false, Release);
    }

    /// Moves the thread here from the writer of a call that was interrupted. Signals must be blocked.
    pub(super) fn take_over(&self, old: &Self) {
        let state = old.state.get();
        old.state_when_taken.set(state);
        old.is_taken.store(true, Relaxed);
        old.generation.set(OUTDATED);
        self.cursor.set(Cursor {
            holds_chunk: false,
            filled: 0,
            ..old.cursor.get()
        });
        self.state.set(state);
        self.words.set(old.words.get());
        self.stop_appending();
        self.scopes.copy_from(&old.scopes, state.depth());
        self.ranges.copy_from(&old.ranges);
    }

    /// Runs `work` with signals blocked, unless the writer has been taken.
    pub(super) fn undisturbed<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        system::without_signals(|| (!self.is_taken()).then(work))
    }

    /// Makes the writer write to a chunk from `state` on, or with no chunk, nowhere.
    pub(super) fn write_to(&self, chunk: Chunk, state: Commit) {
        self.words.set(chunk.start.cast());
        // The last word stays unused, so that the count fits its 16 bits.
        self.limit.set((chunk.size as usize / 4).saturating_sub(1));
        self.state.set(state);
    }

    /// Keeps the chunk only for the next one to repeat its open ranges from.
    pub(super) fn stop_appending(&self) {
        self.limit.set(0);
    }

    #[inline(always)]
    pub(super) fn can_write(&self) -> bool {
        self.limit.get() > 0
    }

    /// The words that have been committed.
    #[inline(always)]
    pub(super) fn written(&self) -> &[u32] {
        if self.can_write() {
            // SAFETY: a writer that can write has a chunk, and these words of it are no longer
            // changed.
            unsafe { std::slice::from_raw_parts(self.words.get(), self.state.get().used()) }
        } else {
            &[]
        }
    }

    /// Appends a record of a few words, and moves the top of the stack by `deeper`.
    #[inline(always)]
    pub(super) fn append<const N: usize>(&self, record: [u32; N], deeper: isize) -> Option<()> {
        self.append_first(N, record, deeper)
    }

    /// The same for a record of `len` words, which the array has with zeros after them.
    #[inline(always)]
    pub(super) fn append_first<const N: usize>(
        &self,
        len: usize,
        record: [u32; N],
        deeper: isize,
    ) -> Option<()> {
        let state = self.state.get();
        if state.used() + N > self.limit.get() {
            return None;
        }
        // SAFETY: the chunk is this thread's, and has the room.
        unsafe {
            self.words
                .get()
                .add(state.used())
                .cast::<[u32; N]>()
                .write(record.map(u32::to_le))
        };
        self.commit(state.with(
            len.min(N),
            record.into_iter().fold(0, u32::wrapping_add),
            deeper,
        ));
        Some(())
    }

    /// Appends the record that `fill` encodes, if it fits.
    #[inline(always)]
    pub(super) fn append_with<R>(
        &self,
        deeper: isize,
        fill: impl FnOnce(&mut Encoder<'_>) -> R,
    ) -> Option<R> {
        let state = self.state.get();
        let room = self
            .limit
            .get()
            .checked_sub(state.used())
            .filter(|&room| room > 0)?;
        // SAFETY: the chunk is this thread's, and nothing else refers to its words after the last
        // commit.
        let mut encoder = Encoder::new(unsafe {
            std::slice::from_raw_parts_mut(self.words.get().add(state.used()), room)
        });
        let result = fill(&mut encoder);
        let (len, sum) = encoder.finish()?;
        self.commit(state.with(len, sum, deeper));
        Some(result)
    }

    #[inline(always)]
    fn commit(&self, state: Commit) {
        compiler_fence(SeqCst);
        self.state.set(state);
        compiler_fence(SeqCst);
        // SAFETY: a chunk is aligned, and begins with its header, whose words are only used as
        // atomics.
        unsafe { AtomicU64::from_ptr(self.words.get().cast::<u64>().add(chunk::COMMIT)) }
            .store(state.0.to_le(), Release);
    }
}
