//! The slow path: all that an event may have to do before it can be written.

use super::current;
use crate::encode::{Record, prologue};
use crate::log::{Admission, Chunk, Log, Size};
use crate::system;
use crate::thread::{Busy, Cursor, ProcessState, Session, ThreadState, Writer, fork_state, forks};
use nvtx_record_format::v3::{Loss, header};
use nvtx_support::os::ErrnoGuard;
use std::sync::atomic::Ordering::*;

/// A thread gets large chunks once it has filled this many small ones.
const SMALL_CHUNKS_FIRST: u32 = 2;
/// A small chunk may lack the room to repeat more open scopes.
const DEEPEST_IN_SMALL_CHUNK: usize = 16;

#[cold]
#[inline(never)]
pub(super) fn record<E: Record>(event: E) -> E::Answer {
    let mut answer = E::UNRECORDED;
    if current::is_recording() {
        let _errno = ErrnoGuard::new();
        match record_on_own_thread(event) {
            Some(recorded) => answer = recorded,
            None => {
                let loss = Loss::NO_MEMORY.with_error(system::OUT_OF_MEMORY);
                current::with_log(|log| log.count_lost(loss));
            }
        }
    }
    current::tidy_up();
    answer
}

/// `None` if there is no memory for the thread's state.
fn record_on_own_thread<E: Record>(event: E) -> Option<E::Answer> {
    loop {
        let process = ProcessState::current()?;
        let thread = process.own_thread(settle)?;
        let mut busy = occupy_a_writer(thread);
        // It is read first, so that a later change of the log makes it outdated.
        let generation = fork_state()?.generation.load(SeqCst);
        let answer = match current::open(&mut busy, process.member()) {
            Ok(Some(session)) => SlowPath {
                process,
                thread,
                session,
                log: session.log(),
                generation,
            }
            .record(event),
            Ok(None) => Some(E::UNRECORDED),
            Err(()) => None,
        };
        if let Some(answer) = busy.leave(answer) {
            return Some(answer);
        }
    }
}

#[inline(never)]
fn occupy_a_writer(thread: &ThreadState) -> Busy<'_> {
    loop {
        let writer = thread.writer();
        match writer.occupy() {
            Some(busy) if writer.is_taken() => _ = busy.leave(Some(())),
            Some(busy) => return busy,
            None => system::without_signals(|| {
                if thread.writer().is_busy() {
                    thread.move_on(settle);
                }
            }),
        }
    }
}

/// Finishes a thread's move to a new writer.
pub(super) fn settle(writer: &Writer, displaced: Cursor) {
    if let Some(process) = ProcessState::current() {
        current::with_log(|log| writer.settle(log, process.member(), displaced));
    }
}

/// A method that gives `None` has found the writer taken by an interrupting call.
struct SlowPath<'a> {
    process: &'static ProcessState,
    thread: &'a ThreadState,
    session: Session<'a>,
    log: &'a Log,
    /// The process's, from before the session was opened.
    generation: u64,
}

impl SlowPath<'_> {
    fn record<E: Record>(&self, event: E) -> Option<E::Answer> {
        let (session, log) = (self.session, self.log);
        let admission = self.admit();
        let is_before_end = |start| log.settings().until.is_none_or(|until| start < until);
        let written = match admission {
            Admission::Open => self.write(event)?,
            Admission::Finishing if event.own_start().is_some_and(is_before_end) => {
                self.write(event)?
            }
            Admission::Full => Err(log.cause_of_stop()),
            _ => return Some(E::UNRECORDED),
        };
        match written {
            Ok(answer) => {
                if admission == Admission::Open && !forks::is_under_way() {
                    // SAFETY: see the field.
                    unsafe { session.mark_current(self.generation) };
                }
                Some(answer)
            }
            Err(_) if event.domain().is_some_and(|domain| !log.keeps(domain)) => {
                Some(E::UNRECORDED)
            }
            Err(loss) => {
                self.stop_writing()?;
                let answer = event.skip(session);
                if E::IS_COUNTED && session.was_seen() {
                    log.count_lost(loss);
                }
                Some(answer)
            }
        }
    }

    /// Tries the present chunk, then a new one, then a large one.
    fn write<E: Record>(&self, event: E) -> Option<Result<E::Answer, Loss>> {
        let session = self.session;
        for attempt in 0..3 {
            let ready = match attempt {
                0 => self.prepare()?,
                _ => self.next_chunk(attempt == 2, E::OPENS)?,
            };
            if let Err(loss) = ready {
                return Some(Err(loss));
            }
            if E::IS_TIMED && prologue::write_cpu_time(session, E::OPENS).is_none() {
                continue;
            }
            let is_largest = session.cursor().chunk_size() == self.log.largest_chunk();
            session.set_must_fit(attempt == 2 || attempt == 1 && is_largest);
            let answer = event.write(session, session.clock().last_reading());
            session.set_must_fit(false);
            if let Some(answer) = answer {
                return Some(Ok(answer));
            }
        }
        Some(Err(Loss::TOO_LARGE))
    }

    /// Reads the clock, and says what the recording takes at that time.
    #[inline(never)]
    fn admit(&self) -> Admission {
        let admission = self.log.admission(self.session.clock().read());
        if admission == Admission::Over {
            current::end(self.log);
        }
        admission
    }

    /// Sees to it that there is a chunk which knows the thread and the time.
    #[inline(never)]
    fn prepare(&self) -> Option<Result<(), Loss>> {
        let session = self.session;
        if session.cursor().thread_serial == 0 {
            session.undisturbed(|| self.announce_thread())?;
        }
        let has_time = || session.clock().is_near_zero() || prologue::write_time(session).is_some();
        if session.can_write() && has_time() {
            Some(Ok(()))
        } else {
            self.next_chunk(false, true)
        }
    }

    /// A new thread goes on in the chunk that an ended one left, if that has room.
    fn announce_thread(&self) {
        let session = self.session;
        session.begin_thread(self.log.word(header::LAST_THREAD).add(1) as u32);
        if !session.can_write() {
            return;
        }
        self.thread.refresh_name();
        session.clock().read();
        if prologue::write_thread(session, self.thread, self.process).is_none() {
            session.stop_appending();
        }
    }

    #[inline(never)]
    fn next_chunk(&self, needs_large: bool, renews_time: bool) -> Option<Result<(), Loss>> {
        let (session, log, member) = (self.session, self.log, self.process.member());
        if let Some(loss) = log.recent_failure(session.clock().time_of_last_reading()) {
            return Some(Err(loss));
        }
        session.undisturbed(|| {
            let is_hot = session.cursor().filled >= SMALL_CHUNKS_FIRST;
            let is_deep = session.state().depth() > DEEPEST_IN_SMALL_CHUNK;
            let size = if needs_large || (is_hot || is_deep) && log.can_spare_large_chunk(member) {
                Size::Large
            } else {
                Size::Small
            };
            match log.claim(member, size) {
                // SAFETY: it is freshly claimed.
                Ok(new) => unsafe { self.continue_in(new, renews_time) },
                Err(loss) => {
                    // Other processes notice a full log within milliseconds.
                    if loss == Loss::SIZE_LIMIT {
                        current::outdate_writers();
                    }
                    return Err(loss);
                }
            }
            Ok(())
        })
    }

    /// # Safety
    /// As for `Session::change_chunk`.
    #[inline(never)]
    unsafe fn continue_in(&self, new: Chunk, renews_time: bool) {
        let (session, thread) = (self.session, self.thread);
        // Reading a name takes system calls, and programs set their names early.
        let is_early = session.cursor().filled <= SMALL_CHUNKS_FIRST;
        // The smallest chunk has room for all of this.
        let begin = |old: &[u32]| {
            if is_early {
                thread.refresh_name();
            }
            prologue::write_thread(session, thread, self.process);
            prologue::write_title(session);
            // All that was slow, and is no part of a range that is about to open.
            if renews_time {
                session.clock().read();
            }
            prologue::write_open_scopes(session, old);
            prologue::write_time(session);
        };
        // SAFETY: the caller's contract.
        unsafe { session.change_chunk(self.process.member(), Some(new), thread.writers(), begin) };
    }

    /// Gives up the chunk, so that a ring or pool in which every chunk is held can move again.
    /// Whatever is written next then begins a chunk, which tells the reader what was missed.
    #[inline(never)]
    fn stop_writing(&self) -> Option<()> {
        let (session, member) = (self.session, self.process.member());
        if session.cursor().chunk_size() == 0 {
            return Some(());
        }
        // SAFETY: there is no new chunk.
        session.undisturbed(|| unsafe {
            session.change_chunk(member, None, self.thread.writers(), |_| ());
        })
    }
}
