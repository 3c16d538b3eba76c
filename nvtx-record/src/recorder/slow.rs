//! The slow path: all that an event may have to do before it can be written.

use super::current;
use super::desk::{Desk, OUTDATED, Stream};
use super::log::{Admission, Log};
use super::process::{self, Process};
use super::seat::Seat;
use super::space::{Chunk, Size};
use super::{Loggable, prologue, system};
use crate::format::v2::{Commit, Loss, chunk, header};
use nvtx_sys::__private::os::KeptError;
use std::sync::atomic::Ordering::*;

/// A thread gets large chunks once it has filled this many small ones.
const SMALL_CHUNKS_FIRST: u32 = 2;

/// A thread's visit to the log, with its desk marked busy.
struct Visit<'a> {
    process: &'static Process,
    seat: &'a Seat,
    desk: &'a Desk,
    log: &'a Log,
}

#[cold]
#[inline(never)]
pub(super) fn record<E: Loggable>(event: E) -> E::Answer {
    if !current::is_recording() {
        current::tidy_up();
        return E::UNRECORDED;
    }
    let _error = KeptError::new();
    let answer = loop {
        let Some((process, seat)) =
            Process::current().and_then(|process| Some((process, Seat::own(process)?)))
        else {
            current::with_log(|log| {
                log.count_lost(Loss::NO_MEMORY.with_error(system::OUT_OF_MEMORY))
            });
            return E::UNRECORDED;
        };
        let desk = occupy_a_desk(seat);
        // The stamp is read first, so that a later change of the log makes it outdated.
        let stamp = process::identity().map_or(OUTDATED, |identity| identity.stamp.load(SeqCst));
        let answer = match current::hold(&desk.log) {
            Some(log) => Visit {
                process,
                seat,
                desk,
                log,
            }
            .record(event, stamp),
            None => Some(E::UNRECORDED),
        };
        if let Some(answer) = desk.leave(answer) {
            break answer;
        }
    };
    current::tidy_up();
    answer
}

#[inline(never)]
fn occupy_a_desk(seat: &Seat) -> &Desk {
    loop {
        let desk = seat.desk();
        if !desk.occupy() {
            system::without_signals(|| seat.desk().is_busy().then(|| seat.move_on()));
        } else if desk.is_taken() {
            desk.leave(Some(()));
        } else {
            desk.stamp.set(OUTDATED);
            return desk;
        }
    }
}

/// Finishes a thread's move to a new desk, whose own stream was `displaced`. Signals are blocked.
pub(super) fn settle_interruption(desk: &Desk, displaced: Stream) {
    current::with_log(|log| {
        let stream = desk.stream.get();
        if stream.recording == log.number && !stream.chunk.is_none() {
            stream.chunk.word(chunk::FINAL).set(desk.state.get().0);
        }
        desk.clock.reset(log.origin);
        desk.shortest_trigger.set(log.shortest_trigger());
        if displaced.recording == log.number
            && displaced.holds_chunk
            && let Some(process) = Process::current()
        {
            log.release(process, displaced.chunk);
        }
    });
}

impl Visit<'_> {
    /// `None` if the desk was taken meanwhile.
    fn record<E: Loggable>(&self, event: E, stamp: u64) -> Option<E::Answer> {
        let (desk, log) = (self.desk, self.log);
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
            desk.must_fit.set(
                attempt == 2 || attempt == 1 && desk.stream.get().chunk.size == log.largest_chunk(),
            );
            let answer = event.write(desk, desk.clock.last_reading());
            desk.must_fit.set(false);
            if answer.is_some() {
                if admission == Admission::Open && process::forks_show_in_stamp() {
                    desk.stamp.set(stamp);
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
        if !desk.stream.get().chunk.is_none() {
            desk.undisturbed(|| self.stop_writing())?;
        }
        let answer = event.skip(desk);
        if desk.was_seen() {
            log.count_lost(outcome.err().unwrap_or(Loss::TOO_LARGE));
        }
        Some(answer)
    }

    /// Reads the clock, and says what the recording takes at that time.
    #[inline(never)]
    fn admit(&self) -> Option<Admission> {
        if self.desk.stream.get().recording != self.log.number {
            self.desk.undisturbed(|| self.join())?;
        }
        let admission = self.log.admission(self.desk.clock.read());
        if admission == Admission::Over {
            current::end(self.log);
        }
        Some(admission)
    }

    /// Starts the desk afresh in this recording. What it had in another is no longer mapped.
    fn join(&self) {
        let (desk, log) = (self.desk, self.log);
        let process_serial = log.serial_of(self.process);
        let chunk = Chunk::NONE;
        desk.stream.set(Stream {
            recording: log.number,
            process_serial,
            thread_serial: 0,
            chunk,
            holds_chunk: false,
            filled: 0,
        });
        desk.write_to(chunk, Commit::default());
        desk.clock.reset(log.origin);
        desk.shortest_trigger.set(log.shortest_trigger());
        desk.scopes.clear();
        desk.ranges.clear();
    }

    /// Sees to it that there is a chunk which knows the thread and the time.
    #[inline(never)]
    fn prepare(&self) -> Option<Result<(), Loss>> {
        let desk = self.desk;
        let is_announced =
            desk.stream.get().thread_serial != 0 || desk.undisturbed(|| self.announce_thread())?;
        let has_time = || desk.clock.is_near_zero() || prologue::write_time(desk).is_some();
        if is_announced && desk.can_write() && has_time() {
            Some(Ok(()))
        } else {
            self.change_chunk(false, true)
        }
    }

    /// A new thread goes on in the chunk that the seat's last owner left, if that has room.
    fn announce_thread(&self) -> bool {
        let (desk, state) = (self.desk, self.desk.state.get());
        let thread_serial = self.log.word(header::LAST_THREAD).add(1) as u32;
        desk.stream.set(Stream {
            thread_serial,
            ..desk.stream.get()
        });
        desk.state.set(state.with(0, 0, -(state.depth() as isize)));
        desk.scopes.clear();
        let is_announced = prologue::write_thread(desk, self.seat, self.process).is_some();
        if !is_announced {
            desk.stop_appending();
        }
        is_announced
    }

    #[inline(never)]
    fn change_chunk(&self, needs_large: bool, renews_time: bool) -> Option<Result<(), Loss>> {
        let (desk, log) = (self.desk, self.log);
        if let Some(loss) = log.recent_failure(desk.clock.time_of_last_reading()) {
            return Some(Err(loss));
        }
        desk.undisturbed(|| {
            let stream = desk.stream.get();
            let is_busy =
                stream.filled >= SMALL_CHUNKS_FIRST && log.can_spare_large_chunk(self.process);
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
                desk.clock.read();
            }
            self.continue_in(new, stream);
            Ok(())
        })
    }

    /// Signals are blocked.
    #[inline(never)]
    fn continue_in(&self, new: Chunk, stream: Stream) {
        let (desk, log, state) = (self.desk, self.log, self.desk.state.get());
        let (new, seed) = log.set_up(new, stream.chunk.sequence);
        let filled = stream
            .filled
            .saturating_add((!stream.chunk.is_none() && desk.can_write()).into());
        desk.stream.set(Stream {
            chunk: new,
            holds_chunk: true,
            filled,
            ..stream
        });
        desk.write_to(new, Commit::first(seed, state.depth()));
        desk.labels.clear(new.size);
        // The smallest chunk has room for all three.
        prologue::write_thread(desk, self.seat, self.process);
        prologue::write_open_ranges(
            desk,
            stream.chunk.words(state.used()),
            new.size as usize / 4 / 3,
        );
        prologue::write_time(desk);
        if !stream.chunk.is_none() {
            stream
                .chunk
                .word(chunk::CONTINUED)
                .set(desk.clock.time_of_last_reading());
        }
        self.let_go_of(stream);
    }

    /// Gives up the chunk, so that a ring or pool in which every chunk is held can move again.
    /// Whatever is written next then begins a chunk, which tells the reader what was missed.
    /// Signals are blocked.
    fn stop_writing(&self) {
        let stream = self.desk.stream.get();
        let chunk = Chunk {
            sequence: stream.chunk.sequence,
            ..Chunk::NONE
        };
        self.desk.stream.set(Stream {
            chunk,
            holds_chunk: false,
            ..stream
        });
        self.desk.write_to(chunk, self.desk.state.get());
        self.let_go_of(stream);
    }

    /// Lets go of a stream's chunk, and of any that an interrupted call has since finished with.
    fn let_go_of(&self, old: Stream) {
        let idle = self
            .seat
            .desks()
            .filter(|desk| desk.is_taken() && !desk.is_busy());
        let left = idle.map(|desk| {
            desk.stream.replace(Stream {
                holds_chunk: false,
                ..desk.stream.get()
            })
        });
        for stream in left
            .chain([old])
            .filter(|stream| stream.holds_chunk && stream.recording == self.log.number)
        {
            self.log.release(self.process, stream.chunk);
        }
    }
}
