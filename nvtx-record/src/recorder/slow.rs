//! The slow path: all that an event may have to do before it can be written.

use super::current;
use super::log::{Admission, Log};
use super::process::{self, ProcessState};
use super::space::{Chunk, Size};
use super::thread_state::ThreadState;
use super::writer::{Cursor, OUTDATED, Writer};
use super::{Record, prologue, system};
use crate::format::v2::{Commit, Loss, chunk, header};
use nvtx_sys::__private::os::ErrnoGuard;
use std::sync::atomic::Ordering::*;

/// A thread gets large chunks once it has filled this many small ones.
const SMALL_CHUNKS_FIRST: u32 = 2;

/// A thread's visit to the log, with its writer marked busy.
struct SlowPath<'a> {
    process: &'static ProcessState,
    thread_state: &'a ThreadState,
    writer: &'a Writer,
    log: &'a Log,
}

#[cold]
#[inline(never)]
pub(super) fn record<E: Record>(event: E) -> E::Answer {
    if !current::is_recording() {
        current::tidy_up();
        return E::UNRECORDED;
    }
    let _error = ErrnoGuard::new();
    let answer = loop {
        let Some((process, thread_state)) =
            ProcessState::current().and_then(|process| Some((process, ThreadState::own(process)?)))
        else {
            current::with_log(|log| {
                log.count_lost(Loss::NO_MEMORY.with_error(system::OUT_OF_MEMORY))
            });
            return E::UNRECORDED;
        };
        let writer = occupy_a_writer(thread_state);
        // The generation is read first, so that a later change of the log makes it outdated.
        let generation =
            process::fork_state().map_or(OUTDATED, |fork_state| fork_state.generation.load(SeqCst));
        let answer = match current::protect(&writer.log) {
            Some(log) => SlowPath {
                process,
                thread_state,
                writer,
                log,
            }
            .record(event, generation),
            None => Some(E::UNRECORDED),
        };
        if let Some(answer) = writer.leave(answer) {
            break answer;
        }
    };
    current::tidy_up();
    answer
}

#[inline(never)]
fn occupy_a_writer(thread_state: &ThreadState) -> &Writer {
    loop {
        let writer = thread_state.writer();
        if !writer.occupy() {
            system::without_signals(|| {
                thread_state
                    .writer()
                    .is_busy()
                    .then(|| thread_state.move_on())
            });
        } else if writer.is_taken() {
            writer.leave(Some(()));
        } else {
            writer.generation.set(OUTDATED);
            return writer;
        }
    }
}

/// Finishes a thread's move to a new writer, whose own position was `displaced`. Signals are blocked.
pub(super) fn settle_interruption(writer: &Writer, displaced: Cursor) {
    current::with_log(|log| {
        let cursor = writer.cursor.get();
        if cursor.recording == log.number && !cursor.chunk.is_none() {
            cursor.chunk.word(chunk::FINAL).set(writer.state.get().0);
        }
        writer.clock.reset(log.origin);
        writer.shortest_trigger.set(log.shortest_trigger());
        if displaced.recording == log.number
            && displaced.holds_chunk
            && let Some(process) = ProcessState::current()
        {
            log.release(process, displaced.chunk);
        }
    });
}

impl SlowPath<'_> {
    /// `None` if the writer was taken meanwhile.
    fn record<E: Record>(&self, event: E, generation: u64) -> Option<E::Answer> {
        let (writer, log) = (self.writer, self.log);
        let admission = self.admit()?;
        let is_wanted = match admission {
            Admission::Open | Admission::Full => true,
            Admission::Finishing => event
                .own_start()
                .is_some_and(|start| log.settings.until.is_none_or(|until| start < until)),
            Admission::NotYet | Admission::Over => false,
        };
        if !is_wanted {
            return Some(E::UNRECORDED);
        }
        let mut outcome = if admission == Admission::Full {
            Err(Loss::SIZE_LIMIT)
        } else {
            self.prepare()?
        };
        for attempt in 0..3 {
            let Ok(()) = outcome else { break };
            writer.must_fit.set(
                attempt == 2
                    || attempt == 1 && writer.cursor.get().chunk.size == log.largest_chunk(),
            );
            let answer = event.write(writer, writer.clock.last_reading());
            writer.must_fit.set(false);
            if answer.is_some() {
                if admission == Admission::Open && process::forks_show_in_generation() {
                    writer.generation.set(generation);
                }
                return answer;
            }
            outcome = if attempt == 2 {
                Err(Loss::TOO_LARGE)
            } else {
                self.change_chunk(attempt == 1, E::OPENS)?
            };
        }
        if event.domain().is_some_and(|domain| !log.keeps(domain)) {
            return Some(E::UNRECORDED);
        }
        if !writer.cursor.get().chunk.is_none() {
            writer.undisturbed(|| self.stop_writing())?;
        }
        let answer = event.skip(writer);
        if writer.was_seen() {
            log.count_lost(outcome.err().unwrap_or(Loss::TOO_LARGE));
        }
        Some(answer)
    }

    /// Reads the clock, and says what the recording takes at that time.
    #[inline(never)]
    fn admit(&self) -> Option<Admission> {
        if self.writer.cursor.get().recording != self.log.number {
            self.writer.undisturbed(|| self.join())?;
        }
        let admission = self.log.admission(self.writer.clock.read());
        if admission == Admission::Over {
            current::end(self.log);
        }
        Some(admission)
    }

    /// Starts the writer afresh in this recording. What it had in another is no longer mapped.
    fn join(&self) {
        let (writer, log) = (self.writer, self.log);
        let process_serial = log.serial_of(self.process);
        let chunk = Chunk::NONE;
        writer.cursor.set(Cursor {
            recording: log.number,
            process_serial,
            thread_serial: 0,
            chunk,
            holds_chunk: false,
            filled: 0,
        });
        writer.write_to(chunk, Commit::default());
        writer.clock.reset(log.origin);
        writer.shortest_trigger.set(log.shortest_trigger());
        writer.scopes.clear();
        writer.ranges.clear();
    }

    /// Sees to it that there is a chunk which knows the thread and the time.
    #[inline(never)]
    fn prepare(&self) -> Option<Result<(), Loss>> {
        let writer = self.writer;
        let is_announced = writer.cursor.get().thread_serial != 0
            || writer.undisturbed(|| self.announce_thread())?;
        let has_time = || writer.clock.is_near_zero() || prologue::write_time(writer).is_some();
        if is_announced && writer.can_write() && has_time() {
            Some(Ok(()))
        } else {
            self.change_chunk(false, true)
        }
    }

    /// A new thread goes on in the chunk that the thread state's last owner left, if that has room.
    fn announce_thread(&self) -> bool {
        let (writer, state) = (self.writer, self.writer.state.get());
        let thread_serial = self.log.word(header::LAST_THREAD).add(1) as u32;
        writer.cursor.set(Cursor {
            thread_serial,
            ..writer.cursor.get()
        });
        writer
            .state
            .set(state.with(0, 0, -(state.depth() as isize)));
        writer.scopes.clear();
        let is_announced =
            prologue::write_thread(writer, self.thread_state, self.process).is_some();
        if !is_announced {
            writer.stop_appending();
        }
        is_announced
    }

    #[inline(never)]
    fn change_chunk(&self, needs_large: bool, renews_time: bool) -> Option<Result<(), Loss>> {
        let (writer, log) = (self.writer, self.log);
        if let Some(loss) = log.recent_failure(writer.clock.time_of_last_reading()) {
            return Some(Err(loss));
        }
        writer.undisturbed(|| {
            let cursor = writer.cursor.get();
            let is_busy =
                cursor.filled >= SMALL_CHUNKS_FIRST && log.can_spare_large_chunk(self.process);
            let new = log.claim(
                self.process,
                if needs_large || is_busy {
                    Size::Large
                } else {
                    Size::Small
                },
            )?;
            // Getting a chunk is slow, and is no part of a range that is about to open.
            if renews_time {
                writer.clock.read();
            }
            self.continue_in(new, cursor);
            Ok(())
        })
    }

    /// Signals are blocked.
    #[inline(never)]
    fn continue_in(&self, new: Chunk, cursor: Cursor) {
        let (writer, log, state) = (self.writer, self.log, self.writer.state.get());
        let (new, seed) = log.set_up(new, cursor.chunk.sequence);
        let filled = cursor
            .filled
            .saturating_add((!cursor.chunk.is_none() && writer.can_write()).into());
        writer.cursor.set(Cursor {
            chunk: new,
            holds_chunk: true,
            filled,
            ..cursor
        });
        writer.write_to(new, Commit::first(seed, state.depth()));
        writer.labels.clear(new.size);
        // The smallest chunk has room for all three.
        prologue::write_thread(writer, self.thread_state, self.process);
        prologue::write_open_ranges(
            writer,
            cursor.chunk.words(state.used()),
            new.size as usize / 4 / 3,
        );
        prologue::write_time(writer);
        if !cursor.chunk.is_none() {
            cursor
                .chunk
                .word(chunk::CONTINUED)
                .set(writer.clock.time_of_last_reading());
        }
        self.let_go_of(cursor);
    }

    /// Gives up the chunk, so that a ring or pool in which every chunk is held can move again.
    /// Whatever is written next then begins a chunk, which tells the reader what was missed.
    /// Signals are blocked.
    fn stop_writing(&self) {
        let cursor = self.writer.cursor.get();
        let chunk = Chunk {
            sequence: cursor.chunk.sequence,
            ..Chunk::NONE
        };
        self.writer.cursor.set(Cursor {
            chunk,
            holds_chunk: false,
            ..cursor
        });
        self.writer.write_to(chunk, self.writer.state.get());
        self.let_go_of(cursor);
    }

    /// Lets go of a position's chunk, and of any that an interrupted call has since finished with.
    fn let_go_of(&self, old: Cursor) {
        let idle = self
            .thread_state
            .writers()
            .filter(|writer| writer.is_taken() && !writer.is_busy());
        let left = idle.map(|writer| {
            writer.cursor.replace(Cursor {
                holds_chunk: false,
                ..writer.cursor.get()
            })
        });
        for cursor in left
            .chain([old])
            .filter(|cursor| cursor.holds_chunk && cursor.recording == self.log.number)
        {
            self.log.release(self.process, cursor.chunk);
        }
    }
}
